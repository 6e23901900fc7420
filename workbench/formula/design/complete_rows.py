"""Choose the rows of a table that a set of formulas can use, and say which were left out."""

from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from workbench.common.arrays import Array
from workbench.common.errors import InputError
from workbench.common.words import counted, listing
from workbench.data import Table
from workbench.formula.families.response import read_response
from workbench.formula.families.times import columns_of_open_ends
from workbench.formula.language.terms import Formula
from workbench.formula.language.usage import columns_of
from workbench.formula.language.variables import Memory, Variables
from workbench.results.records.model_results import Missing

_ROWS_NAMED = 6
_LARGEST_COUNT = 2**53  # beyond it, a float cannot hold every whole number


class NoRowsError(InputError):
    """No row of a table can be fitted."""


class Completeness(NamedTuple):
    """Which rows have a value in every one of some columns."""

    is_complete: Array
    lacking: str | None  # a phrase on the other rows, if there are any


class RowsToFit(NamedTuple):
    """The rows that all the models of a run are fitted to."""

    variables: Variables
    missing: Missing | None  # how many were lost to missing values, if any were
    notes: list[str]
    positions: Array  # of those rows in the table


def complete_rows(table: Table, columns: list[str], formulas: Sequence[Formula] = ()) -> Completeness:
    """Return which rows have a value in all these columns. An interval in the formulas' outcomes needs only one end."""
    is_complete = np.ones(len(table.frame), bool)
    gaps = []
    for name, is_missing in missing_values(table, columns, formulas):
        if is_missing.any():
            is_complete &= ~is_missing
            gaps.append(f"{name} ({int(is_missing.sum()):,})")
    if not gaps:
        return Completeness(is_complete, None)
    lacking = np.flatnonzero(~is_complete)
    numbers = [str(table.row_number(int(position))) for position in lacking[:_ROWS_NAMED]]
    named = listing(numbers, _ROWS_NAMED + 1)
    if len(lacking) > _ROWS_NAMED:
        named += ", …"
    phrase = f"{counted(len(lacking), 'row')} ({named}) with no value in {listing(gaps, last='or')}"
    return Completeness(is_complete, phrase)


def missing_values(table: Table, columns: list[str], formulas: Sequence[Formula]) -> Iterator[tuple[str, Array]]:
    """Yield each thing that a row needs, with the rows that lack it."""
    of_ends = [columns_of_open_ends(formula.outcome) for formula in formulas]
    needed: set[str] = set()
    for formula, (left, right) in zip(formulas, of_ends, strict=True):
        needed.update(columns_of((*formula.predictors, *formula.groups)))
        needed.update(set(formula.outcome.columns) - {*left, *right})
    may_be_open = {name for left, right in of_ends for name in (*left, *right)} - needed
    for name in columns:
        if name not in may_be_open:
            yield name, table.frame[name].isna().to_numpy()
    for names in dict.fromkeys((*left, *right) for left, right in of_ends if left and right):
        yield f"either of {listing(names)}", table.frame[list(names)].isna().all(axis=1).to_numpy()


def frequencies(table: Table, name: str, used: Array) -> Array:
    """Return a column of weights for every row, and refuse one that is no frequency in a row that is marked as used."""
    weights = np.asarray(pd.to_numeric(table.frame[name], errors="coerce").to_numpy(float, na_value=np.nan))
    is_count = (weights >= 0) & (np.nan_to_num(weights) % 1 == 0) & (weights < _LARGEST_COUNT)
    is_wrong = used & ~is_count
    if is_wrong.any():
        position = int(np.argmax(is_wrong))
        raise InputError(
            f"--weights are frequencies, so whole numbers from 0 up, but {name} is {table.frame[name].iloc[position]} "
            f"in {table.row(position)}. For a survey's weights, use --sampling-weights."
        )
    return weights


def sampling_weights(table: Table, name: str, used: Array) -> Array:
    """Return a survey's weight for every row, and refuse one that is no weight in a row that is marked as used."""
    weights = np.asarray(pd.to_numeric(table.frame[name], errors="coerce").to_numpy(float, na_value=np.nan))
    is_wrong = used & ~((weights >= 0) & np.isfinite(weights))
    if is_wrong.any():
        position = int(np.argmax(is_wrong))
        fix = "If that is a code for a row that was not sampled, leave its cell empty."
        if np.isnan(weights).all():
            fix = "It holds no numbers. Give the column of the survey's weights."
        raise InputError(
            f"--sampling-weights are numbers from 0 up, but {name} is {table.frame[name].iloc[position]} in "
            f"{table.row(position)}. {fix}"
        )
    if used.any() and not weights[used].any():
        raise InputError(f"--sampling-weights: {name} is 0 in every row that could be analysed. Check the column.")
    return weights


def rows_to_fit(
    table: Table,
    columns: list[str],
    formulas: Sequence[Formula],
    weight_column: str | None,
    memory: Memory | None = None,
    optional: Collection[str] = (),
    sampling_column: str | None = None,
) -> RowsToFit:
    """Return the rows that have all these columns but the `optional`, a weight above zero, and at least one trial.

    Their variables follow `memory` if one is given, and otherwise learn a new one. They have the frequencies of
    `weight_column`, and not the survey's weights of `sampling_column`.
    """
    _check_not_empty(table, "--weights", weight_column)
    _check_not_empty(table, "--sampling-weights", sampling_column)
    notes = []
    is_used, lacking = complete_rows(table, [name for name in columns if name not in optional], formulas)
    weights = frequencies(table, weight_column, is_used) if weight_column else None
    missing = None
    if lacking:
        notes.append(f"Left out of every model: {lacking}." if len(formulas) > 1 else f"Left out: {lacking}.")
        missing = missing_record(is_used, weights)
    any_weights = sampling_weights(table, sampling_column, is_used) if sampling_column else weights
    if any_weights is not None:
        is_absent = is_used & (any_weights == 0)
        if is_absent.any():
            notes.append(f"Left out: {counted(is_absent.sum(), 'row')} with a weight of 0.")
            is_used &= ~is_absent

    def variables_so_far() -> Variables:
        if not is_used.any():
            raise NoRowsError(
                f"{table.source} has no row to fit. {' '.join(notes)} Take such columns out of the formula."
            )
        return _variables(table, columns, np.flatnonzero(is_used), weights, memory)

    for formula in formulas:
        if formula.outcome.is_call("cbind"):
            has_no_trials = read_response(formula.outcome, variables_so_far()).trials == 0
            if np.any(has_no_trials):
                notes.append(f"Left out: {counted(int(np.sum(has_no_trials)), 'row')} with no trials.")
                is_used[np.flatnonzero(is_used)[has_no_trials]] = False
    return RowsToFit(variables_so_far(), missing, notes, np.flatnonzero(is_used))


def _check_not_empty(table: Table, flag: str, name: str | None) -> None:
    if name and table.frame[name].isna().all():
        raise InputError(f"{flag}: {name} is empty in every row that could be analysed. Check the column.")


def _variables(
    table: Table, columns: list[str], rows: Array, weights: Array | None, memory: Memory | None
) -> Variables:
    frame = table.frame[columns]
    name_row = Table(table.source, frame[[]], file_rows=table.file_rows).row  # which keeps no column in memory
    is_whole = len(rows) == len(frame)
    return Variables(
        frame if is_whole else frame.iloc[rows],
        memory={} if memory is None else memory,
        where=name_row if is_whole else partial(_row_among, rows, name_row),
        learning=memory is None,
        weights=None if weights is None else weights[rows],
    )


def _row_among(rows: Array, name_row: Callable[[int], str], position: int) -> str:
    return name_row(int(rows[position]))


def missing_record(is_complete: Array, weights: Array | None) -> Missing:
    """Return how many rows, or how many observations, were lost. A row that lacks its weight counts once."""
    if weights is None:
        return Missing(lost=int((~is_complete).sum()), total=len(is_complete))
    counts = np.where((weights >= 0) & (weights < _LARGEST_COUNT), weights, 1.0)
    return Missing(
        lost=round(counts[~is_complete].sum()),
        total=round(counts.sum()),
        unit="observation",
        rows=int((~is_complete).sum()),
    )
