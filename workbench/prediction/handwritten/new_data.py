"""New values for a model's `pm.Data`, given by name as `pm.set_data` takes them."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from workbench.common.arrays import Array
from workbench.common.errors import InputError, suggestion
from workbench.common.words import listing
from workbench.data import Table, as_table
from workbench.graph.nodes import value_ancestors
from workbench.graph.reading.model_graph import ModelGraph
from workbench.prediction.handwritten.from_graph import means_of
from workbench.prediction.handwritten.new_rows import as_columns


def rows_and_settings(graph: ModelGraph, given: Mapping[str, Any]) -> tuple[Table, dict[str, Array]]:
    """Sort new values of pm.Data into those that have one for each row, and the rest.

    Returns
    -------
    rows
        A table of the first kind. It has the fitted rows if none of that kind is given.
    settings
        The rest, by name.

    Raises
    ------
    InputError
        If a name is unknown, a shape is wrong, or the new rows lack an input.
    """
    fitted = {data.name: values for data, values in graph.declaration.data.items()}
    needed = {tensor.name for tensor in value_ancestors(means_of(graph).values())}
    _check_names(graph.compiled.name, given, fitted)
    count = graph.compiled.outcomes[0].is_mass.size
    row_axes = {name: values.shape.index(count) for name, values in fitted.items() if count in values.shape}
    new = {name: _like_fitted(name, values, fitted[name], row_axes.get(name)) for name, values in given.items()}
    by_row = {name: new[name] for name in row_axes if name in new} or {name: fitted[name] for name in row_axes}
    if lacking := [name for name in row_axes if name in needed and name not in by_row]:
        raise InputError(
            f"New rows need new values of every pm.Data that has one for each row. Give {listing(lacking)} too."
        )
    _check_lengths({name: values.shape[row_axes[name]] for name, values in by_row.items()})
    columns: dict[str, Array] = {}
    for name, values in by_row.items():
        columns |= as_columns(name, values, row_axes[name])
    table = as_table(pd.DataFrame(columns or {"row": np.arange(count)}), new_rows=True)
    return table, {name: values for name, values in new.items() if name not in row_axes}


def _check_names(model: str, given: Mapping[str, Any], fitted: dict[str, Array]) -> None:
    for name in given:
        if name not in fitted:
            advice = f"It has {listing(fitted)}." if fitted else "Wrap its inputs in pm.Data, and fit it again."
            raise InputError(f"{model} has no pm.Data called {name}.{suggestion(str(name), fitted)} {advice}")


def _check_lengths(lengths: dict[str, int]) -> None:
    if len(set(lengths.values())) > 1:
        each = listing(f"{name} has {length:,}" for name, length in lengths.items())
        raise InputError(f"The new values differ in their number of rows: {each}. Give each the same rows.")


def _like_fitted(name: str, values: Any, fitted: Array, row_axis: int | None) -> Array:
    """Return new values as an array of the fitted shape, but for the number of rows."""
    try:
        new = np.asarray(values, float)
    except (TypeError, ValueError):
        raise InputError(f"The new values of {name} are not an array of numbers. Give it numbers.") from None
    wanted = [None if axis == row_axis else size for axis, size in enumerate(fitted.shape)]
    if new.ndim != len(wanted) or any(size not in (None, given) for size, given in zip(wanted, new.shape, strict=True)):
        shape = ", ".join("rows" if size is None else str(size) for size in wanted)
        raise InputError(f"The new values of {name} have the shape {new.shape}, and the model needs ({shape}).")
    if row_axis is not None:  # its cells are checked later, as a table's are
        return new
    if not np.isfinite(new).all():
        raise InputError(f"The new values of {name} are not all finite, and every row needs them. Fill them in.")
    is_whole = fitted.dtype.kind != "f" and (new == new.astype(fitted.dtype)).all()
    return new.astype(fitted.dtype) if is_whole else new
