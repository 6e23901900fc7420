"""An end of the profile interval of a nonlinear quantity under separation, such as a risk difference with no events.

Elsewhere the quantity is held by solving for one coordinate. Here that cannot be done, since some coordinates must be
free to run off to infinity. So the end is found from the equivalent problem

    maximise ±g(θ)  subject to  2 (ℓ(θ̂) − ℓ(θ)) ≤ z²,

by sequential quadratic programming (SciPy's SLSQP), from several starts that must agree.
"""

from functools import lru_cache

import numpy as np
from scipy.optimize import minimize

from workbench.common.arrays import Array
from workbench.inference.mle.estimates import PointEstimate
from workbench.inference.mle.maximum import Maximum
from workbench.likelihood.term import Objective, Point

_MOST_PARAMETERS = 200  # beyond which SLSQP is too slow, and the end is not given
_START_DEVIANCES = (0.8, 0.2, 0.02)  # as shares of z²
_DISTANCES = 2.0 ** np.arange(-3, 12, 0.25)  # along the separating direction, at which starts are looked for
_ITERATIONS = 200
_CONSTRAINT_SLACK = 1e-6  # the deviance by which a search may end beyond z²
_FAR_OUTSIDE = -1e9  # stands for the constraint's value where the likelihood is NaN

# These are in standard errors of the quantity at the first start.
_PRECISION = 1e-11  # of an extreme
_AGREED = 1e-4  # between two searches' extremes
_UNBOUNDED = 1e6  # an extreme that is taken for infinite


def end_under_separation(estimate: PointEstimate, maximum: Maximum, quantity: Objective, sign: int, z: float) -> float:
    """Return the end on the side of `sign`. It is NaN unless two searches agree on it, and none goes further."""
    lowest, highest = estimate.limits or (-np.inf, np.inf)
    end_of_range = highest if sign > 0 else lowest
    if estimate.value == end_of_range:
        return end_of_range
    if len(maximum.x) > _MOST_PARAMETERS:
        return np.nan
    if maximum.is_at_barrier:  # every start would be on one branch, so that their agreement would show nothing
        return np.nan
    starts = _starts(maximum, z)
    if not starts:
        return np.nan

    first = quantity.evaluate(starts[0], 1)
    unit = sign * float(np.linalg.norm(first.gradient @ maximum.inner_curvature.covariance_factor))
    extremes = np.sort([_extreme(maximum, quantity, start, first.value, unit, z) for start in starts])[::-1]
    extremes = extremes[~np.isnan(extremes)]
    if extremes.size and extremes[0] > _UNBOUNDED:
        return end_of_range
    if len(extremes) < 2 or extremes[0] - extremes[1] > _AGREED * (1 + abs(extremes[0])):
        return np.nan
    end = first.value + unit * extremes[0]
    return _snapped(end, (end_of_range, estimate.value), _AGREED * abs(unit) / 10)


def _snapped(end: float, limits: tuple[float, ...], tolerance: float) -> float:
    """Return the nearest of these limits if the end is within the tolerance of it: a search only approaches one."""

    def distance(limit: float) -> float:
        return float(np.nan_to_num(abs(limit - end), nan=np.inf))

    nearest = min(limits, key=distance)
    return float(nearest if abs(nearest - end) < tolerance else end)


def _starts(maximum: Maximum, z: float) -> list[Array]:
    """Return points inside the region on the way to the supremum, where the separated rows still have a slope."""
    assert maximum.separation
    starts: list[Array] = []
    for x in maximum.optimum.inside + np.outer(_DISTANCES, maximum.separation.direction):
        deviance = 2 * (maximum.value - maximum.objective.evaluate(x, 0).value)
        if deviance < _START_DEVIANCES[len(starts)] * z**2:
            starts.append(x)
        if len(starts) == len(_START_DEVIANCES):
            break
    return starts


def _extreme(maximum: Maximum, quantity: Objective, start: Array, origin: float, unit: float, z: float) -> float:
    """Return the greatest (g − origin)/unit that a search from this start finds, or NaN if it ends outside the region.

    The arcsinh of that is what is maximised, so that a ratio which runs off does not outrun the search.
    """
    factor = maximum.inner_curvature.covariance_factor
    ceiling = 10 * _UNBOUNDED

    @lru_cache(maxsize=2)  # the constraint and its gradient are asked for separately
    def likelihood(position: bytes) -> Point:
        return maximum.objective.evaluate(start + factor @ np.frombuffer(position), 1)

    def loss_and_gradient(position: Array) -> tuple[float, Array]:
        point = quantity.evaluate(start + factor @ position, 1)
        scaled = (point.value - origin) / unit
        if abs(scaled) > ceiling or not point.finite:
            return -np.arcsinh(ceiling * np.nan_to_num(np.sign(scaled), nan=-1.0)), np.zeros(len(position))
        return -np.arcsinh(scaled), -point.gradient @ factor / unit / np.hypot(1, scaled)

    def room(position: Array) -> float:
        return float(np.nan_to_num(z**2 / 2 + likelihood(position.tobytes()).value - maximum.value, nan=_FAR_OUTSIDE))

    def room_gradient(position: Array) -> Array:
        return np.asarray(likelihood(position.tobytes()).gradient @ factor)

    result = minimize(
        loss_and_gradient,
        np.zeros(factor.shape[1]),
        jac=True,
        method="SLSQP",
        constraints={"type": "ineq", "fun": room, "jac": room_gradient},
        options={"ftol": _PRECISION, "maxiter": _ITERATIONS},
    )
    deviance = 2 * (maximum.value - likelihood(result.x.tobytes()).value)
    return float(np.sinh(-result.fun)) if deviance < z**2 + _CONSTRAINT_SLACK else np.nan
