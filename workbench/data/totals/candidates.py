"""The places where totals stand, each with the rows that they would sum."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from workbench.common.arrays import Array
from workbench.data.totals.arithmetic import EXACT, ROUGH, SAMPLE, Agreement, Parts, compare
from workbench.data.totals.numeric_view import Survey

_MOST_LEVELS = 200
_MOST_ROWS = 100_000  # beyond which subtotals away from their groups are sought only if they are marked
_MOST_CHAINED = 8  # columns
_MOST_ALONE = 12  # named rows that are each tried as a lone subtotal


@dataclass(frozen=True, eq=False)
class Candidate:
    positions: Array
    agreements: list[Agreement]  # of each row, or of all together
    what: str = "subtotals of groups"
    search: float | None = None  # the digits that would agree by chance, where the parts were chosen so as to fit


def candidates(survey: Survey, rows: Array) -> Iterator[Candidate]:
    """Among `rows`, the positions of those that are still in the table."""
    columns = [column if len(rows) == survey.length else column[rows] for column in survey.numbers]
    amounts = [np.where(np.isnan(column), 0.0, column) if np.isnan(column).any() else column for column in columns]
    marks = [mark for mark in (mark[rows] for mark in survey.marks()) if 0 < 2 * mark.sum() <= len(rows)]
    yield from _grand_totals(survey, rows, columns, amounts)
    amounts = [column for column in amounts if column.min() >= 0 < column.max()]
    for direction in (slice(None), slice(None, None, -1)):  # a subtotal stands below its group, or above
        for mark in marks:
            yield from _marked_subtotals(survey, rows[direction], np.flatnonzero(mark[direction]))
        for column in amounts[:_MOST_CHAINED]:
            yield from _chained_subtotals(survey, rows[direction], column[direction])
    for is_in in (*marks, *_halves(survey, rows, amounts)):
        if 1 < is_in.sum() <= len(rows) / 3 and any(_holds_about_half(column, is_in) for column in amounts):
            agreement = compare(survey.rows(rows[is_in]), Parts.of(survey.rows(rows[~is_in])))
            yield Candidate(rows[is_in], [agreement], search=0.0)


def _holds_about_half(column: Array, is_in: Array) -> bool:
    return bool(np.isclose(2 * column[is_in].sum(), column.sum(), rtol=ROUGH, atol=0))


def _grand_totals(survey: Survey, rows: Array, columns: list[Array], amounts: list[Array]) -> Iterator[Candidate]:
    """The first row, the last, and any that holds about half of a column's sum."""
    sums = np.array([column.sum() for column in amounts])
    counts = np.array([len(rows) - np.isnan(column).sum() for column in columns])
    indices = {0, len(rows) - 1}
    for column, total in zip(amounts, sums, strict=True):
        if np.isclose(2 * column.max(), total, rtol=ROUGH, atol=0):
            indices.add(int(np.argmax(column)))
    for index in sorted(indices):
        own = survey.rows(rows[[index]])
        nearby = rows[max(index - SAMPLE, 0) : index + SAMPLE]
        sample = survey.rows(nearby[nearby != rows[index]])
        others = Parts(sample, sums - np.nan_to_num(own[0]), counts - ~np.isnan(own[0]))
        search = None if index in (0, len(rows) - 1) or survey.are_named(rows[[index]]) else np.log10(len(sample))
        yield Candidate(rows[[index]], [compare(own, others)], "the sum of the other rows", search)


def _marked_subtotals(survey: Survey, order: Array, ends: Array) -> Iterator[Candidate]:
    """Marked rows that each close the group since the last, or else one that closes only the few rows before it."""
    starts = np.append(0, ends[:-1] + 1)
    # One that follows another sums a higher level, and is found once the lower is gone.
    starts, ends = starts[starts < ends], ends[starts < ends]
    if len(ends) and (ends - starts).max() > 1:
        yield from _groups(survey, order, starts, ends, were_sought=False)
    if len(ends) > _MOST_ALONE or not survey.are_named(order[ends]):
        return
    for start, end in zip(starts, ends, strict=True):
        before = survey.rows(order[max(start, end - SAMPLE) : end])
        is_sum = np.isclose(np.nancumsum(before[::-1], axis=0), survey.rows(order[[end]]), rtol=1e-3, atol=0)
        length = int(np.argmax(is_sum.sum(axis=1))) + 1
        yield from _groups(survey, order, np.array([end - length]), np.array([end]), were_sought=True)


def _chained_subtotals(survey: Survey, order: Array, column: Array) -> Iterator[Candidate]:
    """Rows with no mark, where a column can be cut into groups that each end in their sum.

    A sum says where its group starts, and the row before that is the next sum. A grand total may stand at either end.
    """
    before = np.append(0.0, np.cumsum(column))
    for last in (len(column) - 1, len(column) - 2):
        starts, ends, repeats = [last + 1], list[int](), 0
        while starts[-1] > 1 and repeats <= 10 + len(ends) / 2:
            end = starts[-1] - 1
            wanted, error = before[end] - column[end], 1e-12 * before[end]
            start = int(np.searchsorted(before, wanted - error))  # zeros at the head of a group belong to it
            if start == end or abs(before[start] - wanted) > error:
                break
            repeats += int(np.count_nonzero(column[start:end]) < 2)
            starts.append(start)
            ends.append(end)
        if starts[-1] <= 1 < len(ends):
            yield from _groups(survey, order, np.array(starts[1:]), np.array(ends), were_sought=True)


def _groups(survey: Survey, order: Array, starts: Array, ends: Array, were_sought: bool) -> Iterator[Candidate]:
    """The rows at `ends` as one candidate, unless one of them has nothing of its group's sum or mean."""
    agreements = []
    for start, end in zip(starts, ends, strict=True):
        agreements.append(compare(survey.rows(order[[end]]), Parts.of(survey.rows(order[start:end]))))
        if agreements[-1].numbers and not (agreements[-1].rough or agreements[-1].means):
            return
    what = "subtotals of groups" if len(ends) > 1 else "the sum of the rows beside it"
    search = float(2 * np.log10(ends - starts).sum()) if were_sought else None
    yield Candidate(order[ends], agreements, what, search)


def _halves(survey: Survey, rows: Array, amounts: list[Array]) -> Iterator[Array]:
    """Masks of a level, or a run at either end, that holds half of a column's sum, as subtotals do together."""
    if len(rows) > _MOST_ROWS:
        return
    levels = [labels.codes[rows] + 1 for labels in survey.labels if len(labels.texts) <= _MOST_LEVELS]
    for column in amounts:
        half = column.sum() / 2
        for codes in levels:
            for code in np.flatnonzero(np.isclose(np.bincount(codes, column), half, rtol=EXACT, atol=0)):
                yield codes == code
        for end in np.flatnonzero(np.isclose(np.cumsum(column), half, rtol=EXACT, atol=0))[:1]:
            yield np.arange(len(rows)) <= end
            yield np.arange(len(rows)) > end
