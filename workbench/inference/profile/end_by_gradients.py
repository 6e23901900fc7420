"""An end of a profile interval from gradients alone, starting at the end of the Wald interval.

At an end, the gradient of the log-likelihood is parallel to that of the quantity, and √D = z. Venzon and Moolgavkar
(1988), "A method for computing profile-likelihood-based confidence intervals", solve such equations together by
Newton's method. Here each step is the sum of two moves: one across the profile's path, to the maximum at the present
value of the quantity, and one along the path, to where √D is z.

No Hessian is computed. Positions are whitened by the covariance at the maximum, so that the curvature starts as the
identity, and the BFGS formula corrects it on the way (Nocedal and Wright, "Numerical Optimization").
"""

from typing import NamedTuple

import numpy as np

from workbench.common.arrays import Array
from workbench.likelihood.term import Objective, Point

_MOST_STEPS = 25
_MOST_SETBACKS = 5  # steps whose squared length is not under half the last
_FURTHEST = 6.0  # from the maximum, as a multiple of the Wald interval's reach
_LONGEST_STEP = 2.0  # standard errors
_CURVATURE_CONDITION = 0.01  # the least cosine between a move and its change of slope, for BFGS to use them
_FEW_CORRECTIONS = 2  # of the curvature, up to which a search counts as direct
_CONVERGED = 1e-7  # a squared step, in standard errors
_CONVERGED_AFTER_SETBACK = 1e-11
_FAST_CONTRACTION = 0.01  # a ratio of successive squared steps, above which `_CONVERGED` is tightened
_LEAST_CONTRACTION = 1e-9  # keeps that ratio, as a divisor, from zero


class End(NamedTuple):
    """The parameters at an end of the interval."""

    x: Array
    is_direct: bool  # every step was far shorter than the last, as where the likelihood is nearly quadratic


class Region(NamedTuple):
    """Where to search: x = origin + factor·position, in which the log-likelihood's curvature is about the identity."""

    objective: Objective
    highest: float  # its supremum
    origin: Array
    factor: Array


class _Iterate(NamedTuple):
    """A point of the search, in whitened coordinates."""

    position: Array  # in standard errors from the origin
    gradient: Array  # of the log-likelihood
    normal: Array  # the quantity's gradient, pointing outward, and of length 1 at the origin


class _Covariance:
    """The inverse of the Lagrangian's curvature: the identity, with a BFGS correction for each step."""

    def __init__(self) -> None:
        self.corrections: list[tuple[Array, Array]] = []  # each move, and the change of slope over it

    def update(self, before: _Iterate, after: _Iterate) -> None:
        """Learn from a step, unless it shows too little curvature to keep the matrix positive definite."""
        multiplier = after.gradient @ after.normal / (after.normal @ after.normal)
        move = after.position - before.position
        change = before.gradient - after.gradient + multiplier * (after.normal - before.normal)
        if move @ change > _CURVATURE_CONDITION * np.linalg.norm(move) * np.linalg.norm(change):
            self.corrections.append((move, change))

    def times(self, vector: Array) -> Array:
        """Return the product with a vector, by the two-loop recursion."""
        shares = []
        for move, change in reversed(self.corrections):
            shares.append(move @ vector / (move @ change))
            vector = vector - shares[-1] * change
        for (move, change), share in zip(self.corrections, reversed(shares), strict=True):
            vector = vector + (share - change @ vector / (move @ change)) * move
        return vector.copy()


def end_by_gradients(region: Region, quantity: Objective, sign: int, z: float, reach: float) -> End | None:
    """Return the end on the side of `sign`, or None if the search strays or does not converge quickly.

    The search starts `reach` standard errors outward of the region's origin, which is z if that is the maximum.
    """
    objective, highest, origin, factor = region
    outward = sign * quantity.evaluate(origin, 1).gradient @ factor
    standard_error = np.linalg.norm(outward)
    position = reach * outward / standard_error
    covariance = _Covariance()
    previous = None
    last_squared_step = np.inf
    setbacks = 0
    for _ in range(_MOST_STEPS):
        x = origin + factor @ position
        point = objective.evaluate(x, 1)
        normal = sign * quantity.evaluate(x, 1).gradient @ factor / standard_error
        iterate = _Iterate(position, point.gradient @ factor, normal)
        if previous is not None:
            covariance.update(previous, iterate)

        step, slope = _step_to_end(highest, point, iterate, covariance, z)
        squared_step = float(step @ step)
        if not squared_step < last_squared_step / 2:
            setbacks += 1
        has_strayed = position @ position > (_FURTHEST * z) ** 2
        if not slope < 0 or not np.isfinite(squared_step) or setbacks > _MOST_SETBACKS or has_strayed:
            return None

        position = position + step / max(1.0, np.sqrt(squared_step) / _LONGEST_STEP)
        if squared_step < _tolerance(squared_step / last_squared_step, setbacks):
            is_direct = not setbacks and len(covariance.corrections) <= _FEW_CORRECTIONS
            return End(origin + factor @ position, is_direct)
        previous = iterate
        last_squared_step = squared_step
    return None


def _step_to_end(
    highest: float, point: Point, iterate: _Iterate, covariance: _Covariance, z: float
) -> tuple[Array, float]:
    """Return the step toward the end, and the outward slope of the profile log-likelihood, which should be negative."""
    gradient, normal = iterate.gradient, iterate.normal
    along = covariance.times(normal)
    along /= along @ normal
    slope = np.float64(gradient @ along)
    across = covariance.times(gradient - slope * normal)
    # This is √D on the path, once the move across has gained what it promises.
    root_deviance = np.sqrt(2 * (highest - point.value) - gradient @ across)
    if not root_deviance > 0 and point.finite and point.value < highest:
        root_deviance = z  # too far off the path to judge, so move only across
    # Newton's step for √D = z, whose derivative along the path is −slope/√D.
    return across + along * (root_deviance - z) * root_deviance / slope, slope


def _tolerance(contraction: float, setbacks: int) -> float:
    """Return the squared step at which to stop. The more slowly the steps shrink, the more remains after the last."""
    if setbacks:
        return _CONVERGED_AFTER_SETBACK
    return _CONVERGED * min(1.0, _FAST_CONTRACTION / max(contraction, _LEAST_CONTRACTION))
