"""Subtotals that stand together, or share a label, away from the rows that they sum.

Whichever rows each one sums, all of them add up to what the other rows add up to.
"""

from collections.abc import Iterator

import numpy as np

from workbench.arrays import Array
from workbench.tables.arithmetic import SAMPLE, step
from workbench.tables.survey import Survey

_MOST_LEVELS = 200
_MOST_ROWS = 100_000  # beyond which only rows that are called totals are tried


def halves(survey: Survey, rows: Array) -> Iterator[tuple[Array, float]]:
    """Sets of rows that hold half of a column's sum, each with the bits of evidence in its numbers."""
    columns = [np.nan_to_num(column[rows]) for column in survey.numbers] if len(rows) <= _MOST_ROWS else []
    sets = [marked[rows] for marked in survey.marked()]
    for column in (column for column in columns if column.min() >= 0 < column.max()):
        sets += _holding_half(survey, rows, column)
    for is_in in {found.tobytes(): found for found in sets}.values():
        if 1 < is_in.sum() <= len(rows) / 3:
            yield rows[is_in], _bits(survey, rows[is_in], rows[~is_in])


def _holding_half(survey: Survey, rows: Array, column: Array) -> Iterator[Array]:
    half, positions = column.sum() / 2, np.arange(len(rows))
    for labels in (labels for labels in survey.labels if len(labels.texts) <= _MOST_LEVELS):
        codes = labels.codes[rows] + 1
        yield from (codes == code for code in np.flatnonzero(_agree(np.bincount(codes, column), half)))
    for order in (positions, positions[::-1]):
        yield from (order <= end for end in np.flatnonzero(_agree(np.cumsum(column[order]), half))[:1])


def _agree(sums: Array, expected: float) -> Array:
    return np.isclose(sums, expected, rtol=1e-9, atol=0)


def _bits(survey: Survey, own: Array, others: Array) -> float:
    """A sum varies by chance as its terms do, so a design's equal sizes count for nothing."""
    agreeing = [
        np.nan_to_num(column[own[:SAMPLE]])
        for column in survey.numbers
        if (total := np.nansum(column[own])) > 0 and _agree(np.nansum(column[others]), total)
    ]
    bits = sorted(
        np.log2(max(values.std() * np.sqrt(len(own)) / step(values), 1.0)) for values in agreeing if values.any()
    )
    return float(sum(bits[::-1][: np.linalg.matrix_rank(agreeing)])) if bits else 0.0
