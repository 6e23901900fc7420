"""Curves of how predicted risks meet binary outcomes. Each takes what `by_risk` gives."""

import numpy as np

from workbench.common.arrays import Array
from workbench.results.records.report_data import Curve

_POINTS = 200
_SPAN = 0.7  # of the observations, in each local fit


def roc_curve(_: Array, events: Array, others: Array) -> Curve:
    x, y = (np.append(0, np.cumsum(counts[::-1])) / counts.sum() for counts in (others, events))
    kept = np.unique(np.searchsorted(x + y, np.linspace(0, x[-1] + y[-1], 2 * _POINTS)))
    return Curve.through(x[kept], y[kept])


def calibration_curve(risk: Array, events: Array, others: Array) -> Curve:
    """Lowess: a local straight line, with tricube weights."""
    sizes = events + others
    bins = np.unique((np.cumsum(sizes) - sizes) * 5 * _POINTS // sizes.sum(), return_inverse=True)[1]
    totals = np.bincount(bins, sizes)
    x, y = (
        np.bincount(bins, sizes * risk)[totals > 0] / totals[totals > 0],
        np.bincount(bins, events)[totals > 0] / totals[totals > 0],
    )
    totals = totals[totals > 0]
    if len(x) < 8:
        return Curve.through(x, y)
    shares = np.cumsum(totals) / totals.sum()
    low, high = x[np.searchsorted(shares, [0.005, 0.99])]
    grid, smooth = np.linspace(low, high, 50), []
    for centre in grid:
        distance = np.abs(x - centre)
        order = np.argsort(distance)
        reach = distance[order][max(3, int(np.searchsorted(np.cumsum(totals[order]), _SPAN * totals.sum())))]
        reach = max(reach, (high - low) / 2)  # risks bunch at the low end, and the few high ones would wiggle
        weights = totals * np.maximum(1 - (distance / (1.001 * reach)) ** 3, 0) ** 3
        smooth.append(np.polynomial.polynomial.polyfit((x - centre) / reach, y, 1, w=np.sqrt(weights))[0])
    return Curve.through(grid, np.clip(smooth, 0, 1))


def decision_curves(risk: Array, events: Array, others: Array) -> tuple[Curve, Curve]:
    """The net benefit of treating those at or above each threshold, and of treating all (Vickers and Elkin, 2006)."""
    total = events.sum() + others.sum()
    high = risk[np.searchsorted(np.cumsum(events + others), 0.99 * total)]
    step = 0.01 if high > 0.25 else 10 ** np.floor(np.log10(high / 25))
    thresholds = step * np.arange(1, min(np.ceil(1.2 * max(high, events.sum() / total) / step), 0.99 / step) + 0.5)
    first, odds = np.searchsorted(risk, thresholds), thresholds / (1 - thresholds)
    found, missed = (np.append(np.cumsum(counts[::-1])[::-1], 0) / total for counts in (events, others))
    return (
        Curve.through(thresholds, found[first] - odds * missed[first]),
        Curve.through(thresholds, found[0] - odds * missed[0]),
    )
