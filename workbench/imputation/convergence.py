"""Judge whether the tables have forgotten their common start, and so are independent.

After k sweeps, a statistic whose correlation from one sweep to the next is ρ has the correlation ρᵏ with its start.
ρ is about the fraction of missing information (Schafer, 1997, Analysis of Incomplete Multivariate Data, chapter 4).
"""

from math import ceil, log

import numpy as np

from workbench.common.arrays import Array

LEAST_SWEEPS = 5
MOST_SWEEPS = 200
NEGLIGIBLE = 0.05  # a correlation with the start
_BY_CHANCE = 2.0  # standard errors, of the greatest of several correlations


def persistence(statistics: Array, shares_staying: Array) -> float:
    """Return the greatest ρ: of any statistic, or of a column's values, which stay where the candidates are too few.

    Both arrays are by table, sweep and statistic or column.
    """
    tables, sweeps, _ = statistics.shape
    # About the later sweeps' mean, a drift that all the tables share counts too.
    deviations = statistics - statistics[:, sweeps // 2 :].mean(axis=(0, 1))
    correlations = [_greatest_slope(deviations, 1), shares_staying.mean(axis=(0, 1)).max()]

    # A slow part of a statistic may hide behind a quick one, and shows at a longer lag.
    lag = sweeps // 2
    beyond_chance = _greatest_slope(deviations, lag) - _BY_CHANCE / np.sqrt(tables)
    if beyond_chance > 0:
        correlations.append(beyond_chance ** (1 / lag))
    return float(min(max(correlations), 1.0))


def _greatest_slope(deviations: Array, lag: int) -> float:
    """Return the greatest slope of any statistic on its own value so many sweeps before."""
    before, after = deviations[:, :-lag], deviations[:, lag:]
    products, squares = (before * after).sum(axis=(0, 1)), (before**2).sum(axis=(0, 1))
    return float((products[squares > 0] / squares[squares > 0]).max(initial=0.0))


def sweeps_needed(correlation: float) -> int:
    """Return after how many sweeps the correlation with the start is negligible, or the most that are taken."""
    if correlation**MOST_SWEEPS >= NEGLIGIBLE:
        return MOST_SWEEPS
    return LEAST_SWEEPS if correlation**LEAST_SWEEPS <= NEGLIGIBLE else ceil(log(NEGLIGIBLE) / log(correlation))
