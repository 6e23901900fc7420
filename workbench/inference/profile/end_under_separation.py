"""An end of the profile interval of a nonlinear quantity under separation, such as a risk difference with no events.

It is the quantity's extreme over the points whose deviance is under z². No coordinate can be solved for to hold the
quantity, as elsewhere, since some must be free to run off to infinity.
"""

from functools import lru_cache

import numpy as np
from scipy.optimize import minimize

from workbench.common.arrays import Array
from workbench.inference.mle.estimates import PointEstimate
from workbench.inference.mle.maximum import Maximum
from workbench.likelihood.term import Objective, Point

_MOST_PARAMETERS = 200
_STARTS = (0.8, 0.2, 0.02)  # their deviances, as shares of z²
_DISTANCES = 2.0 ** np.arange(-3, 12, 0.25)
_ITERATIONS = 200
_PRECISION = 1e-11  # of the extreme, in the quantity's standard errors at the start
_OUTSIDE = 1e-6  # a deviance beyond z²
_AGREED = 1e-4  # two searches' extremes, in those standard errors
_UNBOUNDED = 1e6  # of them


def end_under_separation(estimate: PointEstimate, maximum: Maximum, quantity: Objective, sign: int, z: float) -> float:
    """NaN unless searches from two starts agree on it, and none goes further."""
    bound = (estimate.limits or (-np.inf, np.inf))[sign > 0]
    if estimate.value == bound or len(maximum.x) > _MOST_PARAMETERS:
        return bound if estimate.value == bound else np.nan
    if maximum.is_at_barrier:  # every start would be on one branch, so that their agreement would show nothing
        return np.nan
    starts, root = _starts(maximum, z), maximum.inner_curvature.covariance_factor
    if not starts:
        return np.nan
    first = quantity.evaluate(starts[0], 1)
    unit = sign * float(np.linalg.norm(first.gradient @ root))
    found = np.sort([_extreme(maximum, quantity, start, first.value, unit, z) for start in starts])[::-1]
    found = found[~np.isnan(found)]
    if found.size and found[0] > _UNBOUNDED:
        return bound
    if len(found) < 2 or found[0] - found[1] > _AGREED * (1 + abs(found[0])):
        return np.nan
    end = first.value + unit * found[0]
    nearest = min((bound, estimate.value), key=lambda value: np.nan_to_num(abs(value - end), nan=np.inf))
    return float(nearest if abs(nearest - end) < _AGREED * abs(unit) / 10 else end)


def _starts(maximum: Maximum, z: float) -> list[Array]:
    """On the way to the supremum, where the separated rows still have a slope."""
    assert maximum.separation
    points = maximum.optimum.inside + np.outer(_DISTANCES, maximum.separation.direction)
    goals, found = list(_STARTS), list[Array]()
    for x in points:
        deviance = 2 * (maximum.value - maximum.objective.evaluate(x, 0).value)
        if deviance < goals[0] * z**2:
            found.append(x)
            goals.pop(0)
            if not goals:
                break
    return found


def _extreme(maximum: Maximum, quantity: Objective, start: Array, origin: float, unit: float, z: float) -> float:
    """In units from the origin. Its arcsinh is maximised, so that a ratio which runs off does not outrun the search."""
    root = maximum.inner_curvature.covariance_factor

    @lru_cache(maxsize=2)
    def likelihood(position: bytes) -> Point:
        return maximum.objective.evaluate(start + root @ np.frombuffer(position), 1)

    def lowered(position: Array) -> tuple[float, Array]:
        point = quantity.evaluate(start + root @ position, 1)
        level = (point.value - origin) / unit
        if abs(level) > 10 * _UNBOUNDED or not point.finite:
            return -np.arcsinh(10 * _UNBOUNDED * np.nan_to_num(np.sign(level), nan=-1.0)), np.zeros(len(position))
        return -np.arcsinh(level), -point.gradient @ root / unit / np.hypot(1, level)

    slack = {
        "type": "ineq",
        "fun": lambda position: np.nan_to_num(
            z**2 / 2 + likelihood(position.tobytes()).value - maximum.value, nan=-1e9
        ),
        "jac": lambda position: likelihood(position.tobytes()).gradient @ root,
    }
    options = {"ftol": _PRECISION, "maxiter": _ITERATIONS}
    found = minimize(lowered, np.zeros(root.shape[1]), jac=True, method="SLSQP", constraints=slack, options=options)
    is_inside = 2 * (maximum.value - likelihood(found.x.tobytes()).value) < z**2 + _OUTSIDE
    return float(np.sinh(-found.fun)) if is_inside else np.nan
