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
    """A table of those with a value for each row, which are the fitted ones if none is given; and the others."""
    fitted = {data.name: values for data, values in graph.declaration.data.items()}
    needed = {v.name for v in value_ancestors(means_of(graph).values())}
    count = graph.compiled.outcomes[0].is_mass.size
    axes = {name: values.shape.index(count) for name, values in fitted.items() if count in values.shape}
    for name in (name for name in given if name not in fitted):
        known = f"It has {listing(fitted)}." if fitted else "Wrap its inputs in pm.Data, and fit it again."
        raise InputError(f"{graph.compiled.name} has no pm.Data called {name}.{suggestion(str(name), fitted)} {known}")
    new = {name: _like(name, values, fitted[name], axes.get(name)) for name, values in given.items()}
    by_row = {name: new[name] for name in axes if name in new} or {name: fitted[name] for name in axes}
    if lacking := [name for name in axes if name in needed and name not in by_row]:
        raise InputError(
            f"New rows need new values of every pm.Data that has one for each row. Give {listing(lacking)} too."
        )
    lengths = {name: values.shape[axes[name]] for name, values in by_row.items()}
    if len(set(lengths.values())) > 1:
        said = listing(f"{name} has {length:,}" for name, length in lengths.items())
        raise InputError(f"The new values differ in their number of rows: {said}. Give each the same rows.")
    columns = {k: v for name, values in by_row.items() for k, v in as_columns(name, values, axes[name]).items()}
    table = as_table(pd.DataFrame(columns or {"row": np.arange(count)}), new_rows=True)
    return table, {name: values for name, values in new.items() if name not in axes}


def _like(name: str, values: Any, fitted: Array, row_axis: int | None) -> Array:
    try:
        new = np.asarray(values, float)
    except (TypeError, ValueError):
        raise InputError(f"The new values of {name} are not an array of numbers. Give it numbers.") from None
    wanted = [None if axis == row_axis else size for axis, size in enumerate(fitted.shape)]
    if new.ndim != len(wanted) or any(size not in (None, found) for size, found in zip(wanted, new.shape, strict=True)):
        shape = ", ".join("rows" if size is None else str(size) for size in wanted)
        raise InputError(f"The new values of {name} have the shape {new.shape}, and the model needs ({shape}).")
    if row_axis is None and not np.isfinite(new).all():
        raise InputError(f"The new values of {name} are not all finite, and every row needs them. Fill them in.")
    is_whole = fitted.dtype.kind != "f" and row_axis is None and (new == new.astype(fitted.dtype)).all()
    return new.astype(fitted.dtype) if is_whole else new
