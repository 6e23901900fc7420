"""Curves that set predicted risks against binary outcomes: ROC, calibration and net benefit.

The calibration curve is a local straight line with tricube weights (Cleveland, 1979). The net benefit of treating those
whose risk is at least t is (true positives − false positives · t/(1 − t)) / n (Vickers and Elkin, 2006).
"""

from typing import NamedTuple, Self

import numpy as np

from workbench.common.arrays import Array
from workbench.inference.descriptive.binary_scores import EventCounts, by_risk
from workbench.results.records.report_data import Curve

_POINTS = 200  # an ROC curve keeps this many for each axis, and the rows are smoothed in five times as many bins
_FEWEST_TO_SMOOTH = 8  # bins
_SMOOTH_POINTS = 50
_SPAN = 0.7  # of the observations, in each local fit


class RankedRisks(NamedTuple):
    """The distinct risks in ascending order, and how many observations at each had the event and had not."""

    risks: Array
    events: Array
    non_events: Array

    @classmethod
    def of(cls, risk: Array, tally: EventCounts) -> Self:
        return cls(*by_risk(risk, tally))

    @property
    def has_both_outcomes(self) -> bool:
        return bool(self.events.any() and self.non_events.any())


def roc_curve(ranked: RankedRisks) -> Curve:
    """Return the true positive rate against the false positive rate, thinned evenly along the curve."""
    x = np.append(0, np.cumsum(ranked.non_events[::-1])) / ranked.non_events.sum()
    y = np.append(0, np.cumsum(ranked.events[::-1])) / ranked.events.sum()
    kept = np.unique(np.searchsorted(x + y, np.linspace(0, x[-1] + y[-1], 2 * _POINTS)))
    return Curve.through(x[kept], y[kept])


def calibration_curve(ranked: RankedRisks) -> Curve:
    """Return the observed share of events against the predicted risk, smoothed unless the risks are few."""
    x, y, sizes = _pooled(ranked)
    if len(x) < _FEWEST_TO_SMOOTH:
        return Curve.through(x, y)
    low, high = x[np.searchsorted(np.cumsum(sizes) / sizes.sum(), [0.005, 0.99])]
    grid = np.linspace(low, high, _SMOOTH_POINTS)
    # Risks bunch at the low end, and a narrow window would wiggle among the few high ones.
    least_radius = (high - low) / 2
    smooth = [_local_line(x, y, sizes, centre, least_radius) for centre in grid]
    return Curve.through(grid, np.clip(smooth, 0, 1))


def _pooled(ranked: RankedRisks) -> tuple[Array, Array, Array]:
    """Return each bin's mean risk, its share of events and its size."""
    sizes = ranked.events + ranked.non_events
    bins = np.unique((np.cumsum(sizes) - sizes) * 5 * _POINTS // sizes.sum(), return_inverse=True)[1]
    totals = np.bincount(bins, sizes)
    is_filled = totals > 0
    totals = totals[is_filled]
    mean_risks = np.bincount(bins, sizes * ranked.risks)[is_filled] / totals
    return mean_risks, np.bincount(bins, ranked.events)[is_filled] / totals, totals


def _local_line(x: Array, y: Array, sizes: Array, centre: float, least_radius: float) -> float:
    """Return the height at `centre` of the weighted least-squares line through the points near it."""
    distance = np.abs(x - centre)
    order = np.argsort(distance)
    furthest = max(3, int(np.searchsorted(np.cumsum(sizes[order]), _SPAN * sizes.sum())))
    radius = max(distance[order][furthest], least_radius)
    weights = sizes * np.maximum(1 - (distance / (1.001 * radius)) ** 3, 0) ** 3
    return float(np.polynomial.polynomial.polyfit((x - centre) / radius, y, 1, w=np.sqrt(weights))[0])


def decision_curves(ranked: RankedRisks) -> tuple[Curve, Curve]:
    """Return the net benefit of treating those at or above each threshold, and that of treating everyone."""
    risks, events, non_events = ranked
    total = events.sum() + non_events.sum()
    high_risk = risks[np.searchsorted(np.cumsum(events + non_events), 0.99 * total)]
    step = 0.01 if high_risk > 0.25 else 10 ** np.floor(np.log10(high_risk / 25))  # a round one, with 25 or more
    steps = min(np.ceil(1.2 * max(high_risk, events.sum() / total) / step), 0.99 / step)
    thresholds = step * np.arange(1, steps + 0.5)
    odds = thresholds / (1 - thresholds)
    first_treated = np.searchsorted(risks, thresholds)
    true_positives = np.append(np.cumsum(events[::-1])[::-1], 0) / total
    false_positives = np.append(np.cumsum(non_events[::-1])[::-1], 0) / total
    return (
        Curve.through(thresholds, true_positives[first_treated] - odds * false_positives[first_treated]),
        Curve.through(thresholds, true_positives[0] - odds * false_positives[0]),
    )
