"""The finite end of the profile interval of an infinite coefficient, from gradients alone.

Among hundreds of sites, some have no event. Holding such a site's coefficient brings back its own rows, and leaves the
other separated rows at their limit. So the search is over the directions in which the remaining rows are curved, and
the few that move the rows which return. It starts where those few alone take the deviance to z², and goes on as
`end_by_gradients` does. The likelihood must have one peak.
"""

import numpy as np
from scipy.linalg import null_space
from scipy.optimize import minimize

from workbench.common.arrays import Array
from workbench.inference.mle.maximum import Maximum
from workbench.inference.profile.end_by_gradients import Region, end_by_gradients
from workbench.likelihood.term import Objective, Point
from workbench.optimize.curvature import Curvature

# How far the other separated rows are sent. The first makes them certain, but a risk set's sums may underflow there.
_DISTANCES = (40.0, 20.0, 10.0, 5.0, 2.5)
_STILL_CERTAIN = 1e-7  # the most that the log-likelihood may rise, to first order, as they go as far again
_MOST_STEPS = 30  # toward the start
_NEAR_CUTOFF = 0.1  # the log of the ratio of the start's deviance to z²
_BALANCINGS = 4
_BALANCED = 0.05  # a slope of the log of the deviance
_LONGEST_STEP = 10.0  # in the coefficient's own units
_DIFFERENCE_STEP = 1e-5  # of a direction that moves the rows' predictors by 1 in root mean square


def end_of_infinite(maximum: Maximum, quantity: Objective, sign: int, z: float) -> Array | None:
    """Return the parameters at the end of a linear quantity's interval, or None if this method does not find it.

    `sign` is the side of that end, and so the opposite of the estimate's.
    """
    assert maximum.separation
    gradient = quantity.evaluate(maximum.x, 1).gradient
    held = maximum.separation.given(gradient)
    if not held.returning.size:
        return None
    outward = sign * held.toward_limit / (gradient @ held.toward_limit)
    for distance in _DISTANCES:
        to_limit = distance * held.direction
        if start := _near_cutoff(maximum, maximum.x + to_limit, outward, z):
            break
    if held.returning.shape[1] > 1:
        slopes = gradient @ held.returning
        across = held.returning @ null_space(slopes[None]) / np.linalg.norm(slopes)
        for _ in range(_BALANCINGS):  # each move to the cutoff upsets the balance, but by less than the last
            start = start and _near_cutoff(maximum, _balanced(maximum, start.x, across), outward, z)
    factor = None if start is None else _whitening(maximum, start, held.returning)
    if start is None or factor is None:
        return None
    end = end_by_gradients(Region(maximum.objective, maximum.value, start.x, factor), quantity, sign, z, reach=0.0)
    if end is None or not abs(maximum.objective.evaluate(end.x, 1).gradient @ to_limit) < _STILL_CERTAIN:
        return None
    return end.x


def _near_cutoff(maximum: Maximum, x: Array, outward: Array, z: float) -> Point | None:
    """Return a point on the line through x at which the deviance is about z².

    The deviance grows about exponentially, so Newton's method is applied to its logarithm.
    """
    for _ in range(_MOST_STEPS):
        point = maximum.objective.evaluate(x, 1)
        if not point.finite:
            return None
        fall, slope = maximum.value - point.value, -point.gradient @ outward
        step = _LONGEST_STEP
        if fall > maximum.noise and slope > 0:
            excess = np.log(2 * fall / z**2)
            if abs(excess) < _NEAR_CUTOFF:
                return point
            step = np.clip(-excess * fall / slope, -_LONGEST_STEP, _LONGEST_STEP)
        x = x + step * outward
    return None


def _balanced(maximum: Maximum, x: Array, across: Array) -> Array:
    """Return about the best point in these directions from x, which trade some returning rows against others.

    A site in which all have the event, held against a reference in which none has, brings back the rows of both.
    """

    def log_fall(position: Array) -> tuple[float, Array]:
        point = maximum.objective.evaluate(x + across @ position, 1)
        fall = max(maximum.value - point.value, maximum.noise)
        return float(np.log(fall)), -point.gradient @ across / fall

    return np.asarray(x + across @ minimize(log_fall, np.zeros(across.shape[1]), jac=True, tol=_BALANCED).x)


def _whitening(maximum: Maximum, start: Point, returning: Array) -> Array | None:
    """Return the remaining rows' covariance factor, joined by those directions and made conjugate to them.

    The information along each comes from a difference of gradients. The result is None unless all are curved.
    """
    moves = _DIFFERENCE_STEP * returning
    falls = np.array([start.gradient - maximum.objective.evaluate(start.x + move, 1).gradient for move in moves.T])
    if not np.isfinite(falls).all():
        return None
    curvature = Curvature(falls @ moves)
    if curvature.is_flat.any() or curvature.is_saddle:
        return None
    remaining = maximum.covariance_factor
    conjugate = remaining - moves @ (curvature.covariance @ (falls @ remaining))
    return np.column_stack([conjugate, moves @ curvature.covariance_factor])
