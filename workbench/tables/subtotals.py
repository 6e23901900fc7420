"""Rows that may each close a group of rows with its sum."""

from collections.abc import Iterator

import numpy as np

from workbench.arrays import Array
from workbench.tables.arithmetic import SAMPLE, last_digit, rounding

_MOST_COLUMNS = 8
_MOST_OUTSIDE = 2  # rows at either end that belong to no group, such as a grand total


def chains(columns: Iterator[Array]) -> Iterator[tuple[int, Array]]:
    """For each way to cut a column into groups that end in their sums: where the first starts, and those ends."""
    tried = 0
    for column in columns:
        values = np.nan_to_num(column)
        if tried == _MOST_COLUMNS:
            return
        if values.min() < 0 or len(np.unique(values[:SAMPLE])) < 3:
            continue
        tried += 1
        before, unit = np.append(0.0, np.cumsum(values)), last_digit(values[:SAMPLE])
        for last in range(len(values) - 1, len(values) - 2 - _MOST_OUTSIDE, -1):
            if chain := _chain(values, before, unit, last):
                yield chain


def _chain(values: Array, before: Array, unit: float, end: int) -> tuple[int, Array] | None:
    """Walks up from the last row. A sum says where its group starts, and the row above that is the next sum."""
    ends, start, alone = [], end + 1, 0
    while start > 1 and (found := _start(values, before, unit, start - 1)) is not None:
        ends.append(start - 1)
        alone += int(np.count_nonzero(values[found : start - 1]) < 2)
        if alone > 10 + len(ends) / 2:  # rows that merely repeat
            return None
        start = found
    return (start, np.array(ends[::-1])) if start <= _MOST_OUTSIDE and len(ends) > 1 else None


def _start(values: Array, before: Array, unit: float, end: int) -> int | None:
    wanted = before[end] - values[end]
    above = min(int(np.searchsorted(before, wanted)), end - 1)
    nearest = min(before[max(above - 1, 0)], before[above], key=lambda total: abs(total - wanted))
    start = int(np.searchsorted(before, nearest))  # zeros at the head of a group belong to it
    gap = abs(nearest - wanted)
    if gap <= 1e-12 * before[end]:
        return start
    return start if gap <= min(rounding(values[end], unit, end - start), values[end] / 20) else None
