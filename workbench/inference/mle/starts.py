"""Where searches begin."""

import numpy as np

from workbench.common.arrays import Array
from workbench.likelihood.model import CompiledModel
from workbench.likelihood.term import Objective

EXTRA_STARTS = 6
_FLAT_PRIOR = 1e-200  # a curvature that gives no scale
_HOPELESS = 100  # a fall in log-likelihood, in multiples of its size at the centre


def prior_spread(model: CompiledModel) -> Array:
    """Each coordinate's rough scale."""
    diagonal = np.nan_to_num(-model.prior.evaluate(model.start[: model.size], 2).hessian.diagonal())
    spread = np.where(diagonal > _FLAT_PRIOR, 1 / np.sqrt(np.abs(diagonal) + _FLAT_PRIOR), 1.0)
    return np.where(model.bounded, 1.0, spread)


def scattered(objective: Objective, centre: Array, spread: Array, rng: np.random.Generator) -> Array:
    """A random point near the centre, drawn in until the objective has a value and derivatives there."""
    offset = spread * rng.standard_normal(len(centre))
    worst = objective.evaluate(centre, 0).value
    worst -= _HOPELESS * (1 + abs(worst))
    for _ in range(12):
        point = objective.evaluate(centre + offset, 1)
        if point.finite and not point.value < worst:
            break
        offset /= 3
    return centre + offset


def usable_start(objective: Objective, model: CompiledModel, rng: np.random.Generator) -> Array:
    """PyMC's initial point or, where the likelihood cannot be differentiated there, another."""
    start = model.start[: model.size]
    if objective.evaluate(start, 1).finite:
        return start
    for attempt in range(60):
        centre = start if attempt % 2 else np.zeros_like(start)
        trial = centre + 10.0 ** (attempt % 5 - 3) * prior_spread(model) * rng.standard_normal(len(start)) * bool(
            attempt
        )
        if objective.evaluate(trial, 1).finite:
            return trial
    return start
