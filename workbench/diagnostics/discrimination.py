"""For a binary outcome: the ROC curve and a smooth calibration curve, at the MLE and by LOO."""

from typing import Any

import numpy as np

from workbench.arrays import Array
from workbench.fitting.fitted import Fitted
from workbench.inference.scores import Tally, by_risk, risks
from workbench.results.exhibits import Curve, Discrimination

_POINTS = 200
_SPAN = 0.7  # of the observations, in each local fit


def discrimination(fit: Fitted) -> Discrimination | None:
    model, maximum = fit.model, fit.mle.maximum
    if model.latents or len(model.likelihood.terms) != 1 or not model.outcomes or maximum is None:
        return None
    outcome = model.outcomes[0]
    if not outcome.is_binary or outcome.mean is None:
        return None
    tally, fitted = Tally.of(outcome, model.likelihood.weights), risks(outcome, outcome.mean.rows(maximum.far))
    ranked = by_risk(fitted, tally)
    if len(ranked[0]) < 2 or not tally.events.any() or not tally.others.any():
        return None
    curves: dict[str, Any] = {"roc": _roc(*ranked), "calibration": _calibration(*ranked)}
    loo = fit.posterior.loo if fit.posterior else None
    # Among rows that are alike, leaving one out ranks every event last; curves need risks that mostly differ.
    if loo and loo.predictions is not None and not loo.unsound and len(ranked[0]) > 20:
        left_out = by_risk(risks(outcome, loo.predictions), tally)
        curves |= {"roc_loo": _roc(*left_out), "calibration_loo": _calibration(*left_out)}
    return Discrimination(**curves)


def _roc(_: Array, events: Array, others: Array) -> Curve:
    x, y = (np.append(0, np.cumsum(counts[::-1])) / counts.sum() for counts in (others, events))
    kept = np.unique(np.searchsorted(x + y, np.linspace(0, x[-1] + y[-1], 2 * _POINTS)))
    return Curve(x=x[kept], y=y[kept])


def _calibration(risk: Array, events: Array, others: Array) -> Curve:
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
        return Curve(x=x, y=y)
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
    return Curve(x=grid, y=np.clip(smooth, 0, 1))
