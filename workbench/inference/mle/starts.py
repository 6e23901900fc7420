"""This module chooses the points at which searches begin."""

import numpy as np

from workbench.common.arrays import Array
from workbench.likelihood.model import CompiledModel
from workbench.likelihood.term import Objective

_FLAT_PRIOR = 1e-200  # a curvature that gives no scale
_HOPELESS = 100  # a fall in log-likelihood, in multiples of its size at the centre
_MOST_SHRINKINGS = 12
_MOST_ATTEMPTS = 60
_MOST_ROWS_WITH_TWO_PEAKS = 200
_DROPS_OF_LOG_SPREADS = (0.5, 2.0, 8.0)  # from the initial point


def prior_spread(model: CompiledModel) -> Array:
    """Return each coordinate's rough scale, from its prior's curvature. It is 1 if that is flat, or it is bounded."""
    curvatures = np.nan_to_num(-model.prior.evaluate(model.start[: model.size], 2).hessian.diagonal())
    spread = np.where(curvatures > _FLAT_PRIOR, 1 / np.sqrt(np.abs(curvatures) + _FLAT_PRIOR), 1.0)
    return np.where(model.bounded, 1.0, spread)


def scattered(objective: Objective, centre: Array, spread: Array, rng: np.random.Generator) -> Array:
    """Return a random point near the centre, drawn in until the objective has a fair value and a gradient there."""
    offset = spread * rng.standard_normal(len(centre))
    at_centre = objective.evaluate(centre, 0).value
    hopeless = at_centre - _HOPELESS * (1 + abs(at_centre))
    for _ in range(_MOST_SHRINKINGS):
        point = objective.evaluate(centre + offset, 1)
        if point.finite and not point.value < hopeless:
            break
        offset /= 3
    return centre + offset


def usable_start(objective: Objective, model: CompiledModel, rng: np.random.Generator) -> Array:
    """Return PyMC's initial point or, if the likelihood has no gradient there, another at which it has one.

    The origin is tried next, and then random points around the two in turn. If all fail, PyMC's point is returned.
    """
    start = model.start[: model.size]
    if objective.evaluate(start, 1).finite:
        return start
    spread = prior_spread(model)
    origin = np.zeros_like(start)
    for attempt in range(_MOST_ATTEMPTS):
        centre = start if attempt % 2 else origin
        reach = 10.0 ** (attempt % 5 - 3)  # from 0.001 to 10 spreads
        offset = reach * spread * rng.standard_normal(len(start))
        trial = origin if attempt == 0 else centre + offset
        if objective.evaluate(trial, 1).finite:
            return trial
    return start


def starts_along_spreads(model: CompiledModel, x: Array) -> list[Array]:
    """Return the point with its spreads wide, moderate and all but zero, if the model is a small meta-analysis.

    Where a few rows have very unequal known variances, the likelihood may peak at a spread of zero and far from it.
    """
    if not model.has_known_errors or not model.bounded.any() or model.likelihood.length > _MOST_ROWS_WITH_TWO_PEAKS:
        return []
    return [np.where(model.bounded, model.start[: model.size] - drop, x) for drop in _DROPS_OF_LOG_SPREADS]
