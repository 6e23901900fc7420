"""This module chooses how far to go along Newton's step, and finds a way off a saddle point.

The full step is tried first. It is shortened until it gains or, far from the maximum, lengthened while that gains more.
Before that, bounded coordinates are damped as in the Levenberg-Marquardt method, by adding to the diagonal of the
information: one long step in the log of a spread could land on a plateau, where no slope leads back.
"""

import numpy as np

from workbench.common.arrays import Array
from workbench.likelihood.term import Objective, Point
from workbench.optimize.convergence import LOGLIK_NOISE, ROUNDING_MARGIN, SAME_LOGLIK
from workbench.optimize.curvature import Curvature

MOST_ROUNDING = 0.3  # the most that is ever allowed for rounding, in standard errors

_LONGEST_BOUNDED_STEP = 3.0  # on the unconstrained scale
_VALUE_NOISE = 1e-13  # the relative error of a log-likelihood
_TRUST_GRADIENT = 1e-5  # the Newton decrement below which a step need not gain
_FAR = 30  # the Newton decrement above which a longer step may be tried
_UNDERSHOT = 0.55  # a gain, as a share of the decrement, that suggests a longer step; a quadratic gives a half
_LONGEST_MULTIPLE = 16  # of Newton's step
_WORTH_DOUBLING = 1  # a gain in log-likelihood
_MOST_SHORTENINGS = 60
_HALVINGS = 6  # after which the step is cut to an eighth each time
_LENGTHS_OFF_SADDLE = 4.0 ** np.arange(1, -8, -1)


def take_step(
    objective: Objective, point: Point, curvature: Curvature, step: Array, bounded: Array, decrement: float
) -> Point | None:
    """Return the next point along Newton's step, with its Hessian, or None if no length of the step gains.

    Parameters
    ----------
    point, curvature
        Where the step begins, and the curvature there.
    step, decrement
        Newton's full step, and its product with the gradient.
    bounded
        Whether each coordinate's step must be limited.
    """
    step = _damped(step, curvature, point.gradient, bounded)
    trial = objective.evaluate(point.x + step, 2)
    if not (trial.finite and trial.value >= point.value - _allowed_loss(point, decrement)):
        return _shortened(objective, point, step)
    if decrement > _FAR and trial.value - point.value > _UNDERSHOT * decrement:
        return _lengthened(objective, point, step, trial)
    return trial


def _damped(step: Array, curvature: Curvature, gradient: Array, bounded: Array) -> Array:
    """Return the step with the bounded coordinates that would leap damped. The others keep their full step."""
    would_leap = bounded & (np.abs(step) > _LONGEST_BOUNDED_STEP)
    if not would_leap.any():
        return step
    positive_definite = curvature.vectors * np.abs(curvature.values) @ curvature.vectors.T
    information = positive_definite * curvature.scale * curvature.scale[:, None]
    damping = np.diag(would_leap * np.abs(gradient) / _LONGEST_BOUNDED_STEP)
    step = Curvature(information + damping).step(gradient)
    return step / max(1.0, float(np.abs(step[bounded]).max()) / _LONGEST_BOUNDED_STEP)


def _allowed_loss(point: Point, decrement: float) -> float:
    """Return how much a full step may seem to lose.

    Close to the maximum, rounding in the value outweighs the gain, and the gradient is the better guide.
    """
    noise = ROUNDING_MARGIN * min(point.rounding, MOST_ROUNDING)
    if decrement < max(_TRUST_GRADIENT, noise):
        return SAME_LOGLIK + _VALUE_NOISE * abs(point.value) + noise
    return 0.0


def _lengthened(objective: Objective, point: Point, step: Array, full_step: Point) -> Point:
    """Return the point that is reached by doubling the step for as long as that gains."""
    length = 1.0
    best_value = full_step.value
    while length < _LONGEST_MULTIPLE:
        value = objective.evaluate(point.x + 2 * length * step, 0).value
        if not value > best_value + _WORTH_DOUBLING:
            break
        length *= 2
        best_value = value
    if length == 1:
        return full_step
    further = objective.evaluate(point.x + length * step, 2)
    return further if further.finite else full_step


def _shortened(objective: Objective, point: Point, step: Array) -> Point | None:
    """Return the first point that gains as the step is cut back, or None if there is none."""
    length = 1.0
    for attempt in range(_MOST_SHORTENINGS):
        length /= 2 if attempt < _HALVINGS else 8
        x = point.x + length * step
        if np.array_equal(x, point.x):
            break
        if objective.evaluate(x, 0).value > point.value:
            trial = objective.evaluate(x, 2)
            if trial.finite:
                return trial
    return None


def leave_saddle(objective: Objective, point: Point, curvature: Curvature) -> Point | None:
    """Return a higher point in the direction that curves upward most, or None if there is no such point."""
    if not curvature.is_saddle:
        return None
    for length in _LENGTHS_OFF_SADDLE:
        for sign in (1, -1):
            trial = objective.evaluate(point.x + sign * length * curvature.directions[:, 0], 2)
            if trial.finite and trial.value > point.value + LOGLIK_NOISE:
                return trial
    return None
