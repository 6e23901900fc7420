"""This module has two methods that need only gradients, given a covariance C that approximates (−H)⁻¹.

Both take the step C·g. They serve near a known maximum, where a Hessian costs many gradients. BFGS improves C after
each step (Nocedal and Wright, 2006, Numerical Optimization, section 6.1), and the chord method keeps it fixed.

Here convergence means only that the Newton decrement gᵀCg is below a tolerance. Neither method sees the true
curvature, so neither can confirm a maximum.
"""

from collections.abc import Callable

import numpy as np

from workbench.common.arrays import Array
from workbench.likelihood.term import Objective, Point
from workbench.optimize.convergence import Ascent, Stop

_MOST_BFGS_STEPS = 30
_LONGEST_BOUNDED_STEP = 1.0  # on the unconstrained scale, so that the coordinate cannot leap onto a plateau
_STEP_LENGTHS = 0.25 ** np.arange(6)


def bfgs(objective: Objective, first: Point, covariance: Array, bounded: Array, tolerance: float) -> Ascent:
    """Climb by BFGS, and return where the iteration ended and why.

    Parameters
    ----------
    first
        The start, with its gradient.
    covariance
        The first approximation to the inverse of the information.
    bounded
        Whether each coordinate's step must be limited.
    tolerance
        The Newton decrement, by the updated covariance, below which the iteration has converged.
    """
    point = first
    path = [Point(point.x, point.value)]
    if not point.finite:
        return Ascent(point, Stop.NOT_FINITE, path, np.zeros_like(point.x))
    for _ in range(_MOST_BFGS_STEPS):
        step = covariance @ point.gradient
        decrement = float(step @ point.gradient)
        if decrement < tolerance:
            return Ascent(Point(point.x + step, point.value + decrement / 2), Stop.CONVERGED, path, step)
        step /= max(1.0, np.abs(step[bounded]).max(initial=0.0) / _LONGEST_BOUNDED_STEP)
        higher = _backtrack(objective, point, step)
        if higher is None:
            return Ascent(point, Stop.NO_PROGRESS, path, step)
        covariance = _bfgs_update(covariance, higher.x - point.x, point.gradient - higher.gradient)
        point = higher
        path.append(Point(point.x, point.value))
    return Ascent(point, Stop.ITERATION_LIMIT, path, step)


def _backtrack(objective: Objective, point: Point, step: Array) -> Point | None:
    for length in _STEP_LENGTHS:
        trial = objective.evaluate(point.x + length * step, 1)
        if trial.finite and trial.value > point.value:
            return trial
    return None


def _bfgs_update(covariance: Array, move: Array, gradient_fall: Array) -> Array:
    """Return the covariance, changed so that it maps the fall in the gradient to the move that caused it."""
    curvature = move @ gradient_fall
    if not curvature > 0:  # the update would not be positive definite
        return covariance
    predicted_move = covariance @ gradient_fall
    half = np.outer(move, move * (1 + gradient_fall @ predicted_move / curvature) / 2 - predicted_move) / curvature
    return np.asarray(covariance + half + half.T)


def chord_method(
    gradient_at: Callable[[Array], Array | None],
    start: Array,
    covariance_factor: Array,
    *,
    tolerance: float,
    steps: int,
    contraction: float = np.inf,
    longest: float = np.inf,
) -> Ascent:
    """Take Newton's steps with one fixed covariance, and return where they ended and why.

    The function itself is never evaluated, so the points' values are NaN. Unless the iteration converges, its last
    step is taken back.

    Parameters
    ----------
    gradient_at
        Returns the gradient at a point, or None where there is none.
    covariance_factor
        L, such that L·Lᵀ is the covariance.
    tolerance
        The Newton decrement below which the iteration has converged.
    steps
        The most iterations.
    contraction
        Each step must multiply the decrement by less than this, or the iteration ends.
    longest
        The length, in standard errors, to which a longer step is cut.
    """
    x = start
    accepted = Point(start, np.nan)
    path: list[Point] = []
    step = np.zeros_like(start)
    last_decrement = np.inf
    for _ in range(steps):
        gradient = gradient_at(x)
        if gradient is None:
            return Ascent(accepted, Stop.NOT_FINITE, path, step)
        whitened = gradient @ covariance_factor
        decrement = float(whitened @ whitened)
        if not decrement < contraction * last_decrement:
            return Ascent(accepted, Stop.NO_PROGRESS if np.isfinite(decrement) else Stop.NOT_FINITE, path, step)
        accepted = Point(x, np.nan)
        path.append(accepted)
        step = covariance_factor @ whitened / max(1.0, np.sqrt(decrement) / longest)
        x = x + step
        if decrement < tolerance:
            return Ascent(Point(x, np.nan), Stop.CONVERGED, path, step)
        last_decrement = decrement
    return Ascent(accepted, Stop.ITERATION_LIMIT, path, step)
