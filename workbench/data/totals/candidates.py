"""This module proposes rows that may be totals, each with the rows that it would sum.

Throughout, `rows` holds the positions in the table of the rows that are still in it. For subtotals it is searched once
downwards and once upwards, so the code need only look for a subtotal that follows its group. `starts` and `ends` index
`rows`: a group is `rows[start:end]`, and its subtotal is `rows[end]`.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from workbench.common.arrays import Array
from workbench.data.totals.arithmetic import (
    EXACT_TOLERANCE,
    ROUGH_TOLERANCE,
    SAMPLE_ROWS,
    Agreement,
    Parts,
    measure_agreement,
)
from workbench.data.totals.numeric_view import NumericView

# These bound the time that the search takes.
_MAX_LEVELS = 200  # of a column in which one level may mark the subtotals
_MAX_ROWS_FOR_UNMARKED = 100_000  # beyond which subtotals away from their groups are sought only if they are marked
_MAX_CHAINED_COLUMNS = 8
_MAX_LONE_SUBTOTALS = 12  # named rows that are each tried alone

_SUBTOTALS = "subtotals of groups"


@dataclass(frozen=True, eq=False)
class Candidate:
    """A candidate is a row, or a set of rows, that may be totals.

    Attributes
    ----------
    positions
        The rows' positions in the table.
    agreements
        How well each row adds up, or how well all do together.
    description
        What a note calls the rows if they are left out.
    search_digits
        The digits that would agree by chance, because the rows or their parts were chosen so as to fit. It is None
        where nothing was chosen so.
    """

    positions: Array
    agreements: list[Agreement]
    description: str
    search_digits: float | None


def find_candidates(view: NumericView, rows: Array) -> Iterator[Candidate]:
    """Yield every candidate among `rows`: grand totals, subtotals beside their groups, and subtotals anywhere."""
    columns = view.numbers if len(rows) == view.row_count else [column[rows] for column in view.numbers]
    zero_filled = [_zero_filled(column) for column in columns]
    yield from _grand_totals(view, rows, columns, zero_filled)

    amounts = [column for column in zero_filled if column.min() >= 0 and column.max() > 0]
    marks = [mark[rows] for mark in view.marks()]
    marks = [mark for mark in marks if 0 < mark.sum() <= len(rows) / 2]
    for direction in (slice(None), slice(None, None, -1)):
        for mark in marks:
            yield from _marked_subtotals(view, rows[direction], np.flatnonzero(mark[direction]))
        for column in amounts[:_MAX_CHAINED_COLUMNS]:
            yield from _chained_subtotals(view, rows[direction], column[direction])

    # Wherever subtotals stand, together they hold half of a column's sum.
    for is_subtotal in (*marks, *_exact_halves(view, rows, amounts)):
        is_small_set = 1 < is_subtotal.sum() <= len(rows) / 3
        if is_small_set and any(_is_about_half(column[is_subtotal].sum(), column.sum()) for column in amounts):
            parts = Parts.of(view.numbers_at(rows[~is_subtotal]))
            agreement = measure_agreement(view.numbers_at(rows[is_subtotal]), parts)
            yield Candidate(rows[is_subtotal], [agreement], _SUBTOTALS, search_digits=0.0)


def _zero_filled(column: Array) -> Array:
    is_missing = np.isnan(column)
    return np.where(is_missing, 0.0, column) if is_missing.any() else column


def _is_about_half(part: float, whole: float) -> bool:
    return bool(np.isclose(2 * part, whole, rtol=ROUGH_TOLERANCE, atol=0))


def _grand_totals(
    view: NumericView, rows: Array, columns: list[Array], zero_filled: list[Array]
) -> Iterator[Candidate]:
    """Yield the first row, the last, and any that holds about half of a column's sum."""
    sums = np.array([column.sum() for column in zero_filled])
    counts = np.array([len(rows) - np.isnan(column).sum() for column in columns])
    first_and_last = {0, len(rows) - 1}
    indices = set(first_and_last)
    for column, column_sum in zip(zero_filled, sums, strict=True):
        if _is_about_half(column.max(), column_sum):
            indices.add(int(np.argmax(column)))
    for index in sorted(indices):
        positions = rows[[index]]
        total = view.numbers_at(positions)
        nearby = rows[max(index - SAMPLE_ROWS, 0) : index + SAMPLE_ROWS]
        sample = view.numbers_at(nearby[nearby != rows[index]])
        parts = Parts(sample, sums - np.nan_to_num(total[0]), counts - ~np.isnan(total[0]))
        is_expected_here = index in first_and_last or view.are_named(positions)
        search_digits = None if is_expected_here else np.log10(len(sample))
        yield Candidate(positions, [measure_agreement(total, parts)], "the sum of the other rows", search_digits)


def _marked_subtotals(view: NumericView, rows: Array, ends: Array) -> Iterator[Candidate]:
    """Yield the marked rows as sums of all the rows between them, and then each as the sum of the few before it."""
    starts = np.append(0, ends[:-1] + 1)
    # A marked row that follows another is a sum of subtotals, and is found once those are gone.
    has_group = starts < ends
    starts, ends = starts[has_group], ends[has_group]
    if len(ends) > 0 and (ends - starts).max() > 1:
        yield from _subtotals_of_groups(view, rows, starts, ends, were_sought=False)
    if len(ends) > _MAX_LONE_SUBTOTALS or not view.are_named(rows[ends]):
        return
    for start, end in zip(starts, ends, strict=True):
        preceding = view.numbers_at(rows[max(start, end - SAMPLE_ROWS) : end])
        sums_of_last_rows = np.nancumsum(preceding[::-1], axis=0)
        agrees = np.isclose(sums_of_last_rows, view.numbers_at(rows[[end]]), rtol=1e-3, atol=0)
        best_length = int(np.argmax(agrees.sum(axis=1))) + 1
        yield from _subtotals_of_groups(view, rows, np.array([end - best_length]), np.array([end]), were_sought=True)


def _chained_subtotals(view: NumericView, rows: Array, column: Array) -> Iterator[Candidate]:
    """Yield rows with no mark, if a column can be cut into groups that each end in their sum."""
    sum_before = np.append(0.0, np.cumsum(column))
    for last in (len(column) - 1, len(column) - 2):  # a grand total may follow the last subtotal
        starts, ends = _cut_into_groups(column, sum_before, last)
        # A grand total may also precede the first group.
        if len(ends) > 1 and starts[-1] <= 1:
            yield from _subtotals_of_groups(view, rows, np.array(starts), np.array(ends), were_sought=True)


def _cut_into_groups(column: Array, sum_before: Array, last: int) -> tuple[list[int], list[int]]:
    """Return the starts and ends of groups, working back from a subtotal at `last` for as long as they add up.

    A subtotal says where its group starts, and the row before that is the next subtotal.
    """
    starts: list[int] = []
    ends: list[int] = []
    trivial_groups = 0  # whose sum repeats one number; a constant column would give nothing else
    end = last
    while end > 0 and trivial_groups <= 10 + len(ends) / 2:
        sum_before_group = sum_before[end] - column[end]
        tolerance = 1e-12 * sum_before[end]
        start = int(np.searchsorted(sum_before, sum_before_group - tolerance))  # zeros at its head belong to a group
        if start == end or abs(sum_before[start] - sum_before_group) > tolerance:
            break
        if np.count_nonzero(column[start:end]) < 2:
            trivial_groups += 1
        starts.append(start)
        ends.append(end)
        end = start - 1
    return starts, ends


def _subtotals_of_groups(
    view: NumericView, rows: Array, starts: Array, ends: Array, were_sought: bool
) -> Iterator[Candidate]:
    """Yield the rows at `ends` as one candidate, unless one of them is nowhere near its group's sum or mean.

    `were_sought` says that the groups were chosen so as to fit.
    """
    agreements = []
    for start, end in zip(starts, ends, strict=True):
        agreement = measure_agreement(view.numbers_at(rows[[end]]), Parts.of(view.numbers_at(rows[start:end])))
        if agreement.compared > 0 and agreement.rough == 0 and agreement.means == 0:
            return
        agreements.append(agreement)
    description = _SUBTOTALS if len(ends) > 1 else "the sum of the rows beside it"
    search_digits = float(2 * np.log10(ends - starts).sum()) if were_sought else None
    yield Candidate(rows[ends], agreements, description, search_digits)


def _exact_halves(view: NumericView, rows: Array, amounts: list[Array]) -> Iterator[Array]:
    """Yield a mask for each level of a factor, and each run of rows at either end, that has half of a column's sum."""
    if len(rows) > _MAX_ROWS_FOR_UNMARKED:
        return
    factors = [labels.codes[rows] + 1 for labels in view.labels if len(labels.spellings) <= _MAX_LEVELS]
    for column in amounts:
        half = column.sum() / 2
        for codes in factors:
            sum_by_level = np.bincount(codes, column)
            for code in np.flatnonzero(np.isclose(sum_by_level, half, rtol=EXACT_TOLERANCE, atol=0)):
                yield codes == code
        is_halfway = np.isclose(np.cumsum(column), half, rtol=EXACT_TOLERANCE, atol=0)
        if is_halfway.any():
            is_in_first_half = np.arange(len(rows)) <= np.argmax(is_halfway)
            yield is_in_first_half
            yield ~is_in_first_half
