"""Whether a model's inputs are columns of the fitted table as they stand there, whichever rows it took."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from workbench.common.arrays import Array
from workbench.common.errors import InputError
from workbench.common.words import listing
from workbench.data import Table
from workbench.likelihood.model import Outcome
from workbench.prediction.handwritten.new_rows import EXAMPLE

_MANY_VALUES = 10  # more than an unrelated column would share with the outcome by chance
_NOT_IN_COLUMN = -1  # the code of a model's value that no cell has, even to rounding
_NOT_A_NUMBER = -2  # the code of a cell without a number


class _Coded(NamedTuple):
    """A model's values and a column's, with the same code for the same number."""

    in_model: Array
    in_table: Array

    @property
    def is_identical(self) -> bool:
        return np.array_equal(self.in_model, self.in_table)


def proven_inputs(model: str, inputs: Mapping[str, Array], outcome: Outcome, table: Table) -> set[str]:
    """Return the inputs that the fitted table shows to be unchanged, under their own names or under others.

    Raises
    ------
    InputError
        If an input differs from the column of its name by more than the choice and the order of the rows.
    """
    frame = table.spelt_as(inputs).frame
    named = {name: _coded(values, frame[name]) for name, values in inputs.items() if name in frame.columns}
    if changed := _changed_inputs(named, outcome, frame):
        raise InputError(
            f"{listing((f'pm.Data({name!r})' for name in changed), last='or')} in {model} is not that column as it "
            f"stands in the table, so new rows would be on another scale. Pass it in unchanged, {EXAMPLE}, and "
            "transform it inside the model."
        )

    def is_some_column(values: Array) -> bool:
        return len(frame) == len(values) and any(_coded(values, frame[column]).is_identical for column in frame)

    return {name for name, values in inputs.items() if name in named or is_some_column(values)}


def _changed_inputs(named: dict[str, _Coded], outcome: Outcome, frame: pd.DataFrame) -> list[str]:
    differing = [name for name, coded in named.items() if not coded.is_identical]
    with_other_values = [name for name in differing if not _are_rows_of_table([named[name]])]
    if with_other_values or not differing:
        return with_other_values
    # 1 - treated has the same values as treated. Only the rest of each row tells it from a change of order.
    inputs = list(named.values())
    whole_rows = [[*inputs, coded] for coded in _outcome_columns(outcome, frame)] or [inputs]
    return [] if any(map(_are_rows_of_table, whole_rows)) else differing


def _outcome_columns(outcome: Outcome, frame: pd.DataFrame) -> Iterator[_Coded]:
    """Yield the columns that hold the outcome, as far as that can be told."""
    is_distinctive = len(outcome.values) == len(frame) or len(np.unique(outcome.values)) > _MANY_VALUES
    for name in frame.columns:
        if name == outcome.name or is_distinctive:
            coded = _coded(outcome.values, frame[name])
            if _are_rows_of_table([coded]):
                yield coded


def _coded(values: Array, column: pd.Series) -> _Coded:
    numbers = pd.to_numeric(column, errors="coerce").to_numpy(float, na_value=np.nan)
    if values.dtype == np.float32:
        numbers = numbers.astype(np.float32).astype(float)
    distinct = np.unique(numbers[~np.isnan(numbers)])
    if not distinct.size:
        return _Coded(np.full(len(values), _NOT_IN_COLUMN), np.full(len(numbers), _NOT_A_NUMBER))
    halfway = (distinct[1:] + distinct[:-1]) / 2
    nearest = np.searchsorted(halfway, values)
    is_in_column = np.isclose(values, distinct[nearest], rtol=1e-12, atol=0)  # a spreadsheet keeps 15 digits
    return _Coded(
        np.where(is_in_column, nearest, _NOT_IN_COLUMN),
        np.where(np.isnan(numbers), _NOT_A_NUMBER, np.searchsorted(halfway, numbers)),
    )


def _are_rows_of_table(columns: list[_Coded]) -> bool:
    """Return whether the model's rows are among the table's.

    Each may be taken once, unless the model has more rows than the table and so must have repeated some.
    """
    in_model = pd.DataFrame(np.column_stack([coded.in_model for coded in columns]))
    in_table = pd.DataFrame(np.column_stack([coded.in_table for coded in columns]))
    needed = in_model.value_counts()
    available = in_table.value_counts().reindex(needed.index, fill_value=0)
    return bool((available >= (1 if len(in_model) > len(in_table) else needed)).all())
