"""Whether a model's inputs are columns of the fitted table as they stand there, whichever rows it took."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

from workbench.common.arrays import Array
from workbench.common.errors import InputError
from workbench.common.words import listing
from workbench.data import Table
from workbench.likelihood.model import Outcome
from workbench.prediction.handwritten.new_rows import EXAMPLE

_MANY_VALUES = 10  # more than an unrelated column would share with the outcome by chance

type Coded = tuple[Array, Array]  # a model's values and a column's, with the same code for the same number


def proven_inputs(model: str, inputs: Mapping[str, Array], outcome: Outcome, table: Table) -> set[str]:
    """Those that the table shows to be unchanged. One that differs from the column of its name is refused."""
    frame = table.spelt_as(inputs).frame
    named = {name: _coded(values, frame[name]) for name, values in inputs.items() if name in frame.columns}
    moved = [name for name, (own, column) in named.items() if not np.array_equal(own, column)]
    changed = [name for name in moved if not _are_rows_of_table([named[name]])]
    if moved and not changed:
        # 1 - treated has the same values as treated. Only the rest of each row tells it from a change of order.
        beside = [[coded] for coded in _outcome_columns(outcome, frame)] or [[]]
        changed = [] if any(_are_rows_of_table([*named.values(), *other]) for other in beside) else moved
    if changed:
        raise InputError(
            f"{listing((f'pm.Data({name!r})' for name in changed), last='or')} in {model} is not that column as it "
            f"stands in the table, so new rows would be on another scale. Pass it in unchanged, {EXAMPLE}, and "
            "transform it inside the model."
        )
    renamed = {
        name
        for name in inputs.keys() - named.keys()
        if len(frame) == len(inputs[name]) and any(np.array_equal(*_coded(inputs[name], frame[c])) for c in frame)
    }
    return named.keys() | renamed


def _outcome_columns(outcome: Outcome, frame: pd.DataFrame) -> Iterator[Coded]:
    """The columns that hold the outcome, as far as that can be told."""
    is_distinctive = len(outcome.values) == len(frame) or len(np.unique(outcome.values)) > _MANY_VALUES
    for name in frame.columns:
        if (name == outcome.name or is_distinctive) and _are_rows_of_table(
            [coded := _coded(outcome.values, frame[name])]
        ):
            yield coded


def _coded(values: Array, column: pd.Series) -> Coded:
    """A value that is not in the column, even to rounding, gets -1, and a cell without a number gets -2."""
    numbers = pd.to_numeric(column, errors="coerce").to_numpy(float, na_value=np.nan)
    if values.dtype == np.float32:
        numbers = numbers.astype(np.float32).astype(float)
    distinct = np.unique(numbers[~np.isnan(numbers)])
    if not distinct.size:
        return np.full(len(values), -1), np.full(len(numbers), -2)
    halfway = (distinct[1:] + distinct[:-1]) / 2
    nearest = np.searchsorted(halfway, values)
    is_found = np.isclose(values, distinct[nearest], rtol=1e-12, atol=0)  # a spreadsheet keeps 15 digits
    return np.where(is_found, nearest, -1), np.where(np.isnan(numbers), -2, np.searchsorted(halfway, numbers))


def _are_rows_of_table(columns: list[Coded]) -> bool:
    """Each row may be taken once, unless the model has more rows than the table and so must have repeated some."""
    own, table = (pd.DataFrame(np.column_stack(side)) for side in zip(*columns, strict=True))
    needed = own.value_counts()
    available = table.value_counts().reindex(needed.index, fill_value=0)
    return bool((available >= (1 if len(own) > len(table) else needed)).all())
