"""This module goes from the maximum, on the unconstrained scale, to each variable as it was declared.

A regular estimate has its standard error by the delta method. One that goes to a boundary, or runs off under
separation, is given its limit, which is read from its values further and further out. Wald intervals are built on an
unconstrained scale and mapped back, so that they stay inside a parameter's range.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from workbench.common.arrays import Array
from workbench.inference.irregular.boundary import Boundary
from workbench.inference.irregular.separation import Separation
from workbench.inference.mle.maximum import Maximum
from workbench.inference.uncertainty import Uncertainty
from workbench.likelihood.model import Range, Transform, Variable
from workbench.likelihood.term import EPSILON, Quantity

# Distances along a separating direction.
_CERTAIN_MARGIN = 40.0  # at which a separated row's outcome is certain
_FAR_DISTANCES = np.array([2e2, 2e4, 2e6])
_NEARER_DISTANCES = 4.0 ** np.arange(-6, 6)  # from the point at which the supremum is reached

# The standard errors by which a value must move on the way to a boundary, to count as being on it.
_MOVE_TO_INFINITE_LIMIT = 1e-3
_MOVE_TO_ANY_LIMIT = 1e5

_CONSTANT = 1e-14  # a standard error that is only rounding, as a share of the value
_SAME_LIMIT = 1e-5  # a relative difference between the limits in two directions
_DIGITS_LOST = 100  # the error of a linear predictor, as a multiple of its largest term's
_MOST_ROUNDING = 1e-3  # as a share of a value
_ROUNDING = 1e-9  # the error of a limit, as a share of the way to it
_NEARLY_ROUND = 1e-7  # a limit's distance from a round number, as a share of the way to it
_STAND_IN_FOR_INFINITY = 1e300  # since ∞ times a zero in a matrix would be NaN
_AS_GOOD_AS_INFINITE = 1e290


class State(Enum):
    """The kind of estimate that a quantity has."""

    REGULAR = auto()
    BOUNDARY = auto()  # on the boundary of its range
    SEPARATED = auto()
    UNIDENTIFIED = auto()


@dataclass(frozen=True, eq=False)
class PointEstimate:
    """The estimate of one element of a variable. Only a regular one has a standard error."""

    variable: Variable
    index: int
    value: float  # NaN where there is none
    state: State
    gradient: Array  # by the unconstrained coordinates
    se: float = np.nan
    boundary: Boundary | None = None  # the boundary that it lies on
    is_limit: bool = False  # whether it is the limit of a nonlinear quantity under separation

    @property
    def label(self) -> str:
        return self.variable.labels[self.index]

    @property
    def limits(self) -> Range | None:
        """Return the ends of the range of its possible values, if the variable records them."""
        return self.variable.ranges[self.index] if self.variable.ranges else None


class _Limits(NamedTuple):
    """What becomes of each value of a quantity along one direction."""

    values: Array
    movement: Array  # how far each moves on the way from well inside


def estimates_of(variable: Variable, maximum: Maximum) -> list[PointEstimate]:
    """Return the estimate of each element of a variable. Standard errors are taken with every boundary held."""
    values = variable.values.rows(maximum.x)
    gradients = variable.values.jacobian(maximum.x)
    errors = np.linalg.norm(gradients @ maximum.covariance_factor, axis=1)
    errors[errors < _CONSTANT * np.abs(values)] = 0.0  # a constant, such as the diagonal of a correlation matrix
    is_unidentified = maximum.moves_along(gradients, maximum.null_space)

    estimates = []
    for index in range(variable.values.length):
        value, error = float(values[index]), float(errors[index])
        if is_unidentified[index] or not np.isfinite(value + error):
            estimates.append(PointEstimate(variable, index, np.nan, State.UNIDENTIFIED, gradients[index]))
        else:
            estimates.append(PointEstimate(variable, index, value, State.REGULAR, gradients[index], error))

    # A limit overrides what the curvature said.
    for boundary in maximum.optimum.boundaries:
        for estimate in _estimates_on_boundary(variable, maximum, boundary, gradients, errors):
            estimates[estimate.index] = estimate
    if maximum.separation is not None:
        for estimate in _separated_estimates(variable, maximum, maximum.separation, gradients):
            estimates[estimate.index] = estimate
    return estimates


def uncertainty_of(maximum: Maximum) -> Uncertainty:
    """Return the uncertainty of the parameters, by the observed information."""
    # A coefficient that has run off to infinity is as undetermined as one in which the likelihood is flat.
    bounded = maximum.model.bounded
    runaways = [boundary.direction for boundary in maximum.optimum.boundaries if not bounded[boundary.axis]]
    null_space = np.column_stack([maximum.null_space, *runaways])
    # At a barrier the curvature is that of the other rows, away from their own maximum, so it gives no interval.
    inestimable = maximum.covariance_factor if maximum.is_at_barrier else None
    return Uncertainty(maximum.x, maximum.covariance_factor, null_space, inestimable=inestimable, limit=maximum.limit)


# Estimates that are limits.


def _estimates_on_boundary(
    variable: Variable, maximum: Maximum, boundary: Boundary, gradients: Array, errors: Array
) -> Iterator[PointEstimate]:
    """Yield the estimates of the elements that this boundary takes to a limit."""
    limits, movement = _limits_along(variable.values, maximum.x, boundary.direction, boundary.depths[-1])
    runs_off = np.isinf(limits) & (movement > _MOVE_TO_INFINITE_LIMIT * errors)
    is_pinned = (movement > _MOVE_TO_ANY_LIMIT * errors) & (movement > 0)
    for index in np.flatnonzero(runs_off | is_pinned):
        yield PointEstimate(
            variable, int(index), float(limits[index]), State.BOUNDARY, gradients[index], np.nan, boundary
        )


def _separated_estimates(
    variable: Variable, maximum: Maximum, separation: Separation, gradients: Array
) -> Iterator[PointEstimate]:
    """Yield the estimates of the elements that move along the separating directions."""
    limits = _limits_along(variable.values, maximum.x, separation.direction, _CERTAIN_MARGIN).values
    is_freed = maximum.moves_along(gradients, separation.space) & ~maximum.moves_along(gradients, separation.aliased)
    is_nonlinear = not variable.coordinates and not variable.values.is_linear and separation.far is None
    for index in map(int, np.flatnonzero(is_freed)):
        if is_nonlinear:
            value = _common_limit(variable, index, maximum, separation)
        elif np.isnan(separation.sign_of(gradients[index])):
            value = np.nan
        else:
            value = float(limits[index])
        yield PointEstimate(variable, index, value, State.SEPARATED, gradients[index], is_limit=is_nonlinear)


def _limits_along(quantity: Quantity, x: Array, direction: Array, depth: float) -> _Limits:
    """Return each value's limit along a direction, given that x is `depth` beyond a point that is well inside."""
    inside, here, further, furthest = quantity.rows(x + np.outer([-1, 0, 1, 3], depth * direction))
    movement = np.abs(here - inside)
    converges = np.abs(furthest - further) <= 0.5 * np.abs(further - here) + _ROUNDING * movement
    return _Limits(np.where(converges, rounded_limit(furthest, movement), np.sign(further - here) * np.inf), movement)


def rounded_limit(limit: Array, scale: Array) -> Array:
    """Return a limit that was approached and not reached as the round number that it is, if it is near one.

    `scale` is how far the value moved on its way.
    """
    rounded = np.round(limit, 6) + 0.0  # the sum turns −0 into 0
    return np.where(np.abs(limit - rounded) <= _NEARLY_ROUND * scale, rounded, limit)


def _common_limit(variable: Variable, index: int, maximum: Maximum, separation: Separation) -> float:
    """Return the limit of a nonlinear quantity if every way to the supremum gives the same one, and otherwise NaN."""
    limit, *others = (_nonlinear_limit(variable.values, index, maximum, way) for way in separation.ways)
    if not np.allclose(others, limit, rtol=_SAME_LIMIT, atol=0):
        return np.nan
    if variable.ranges:
        for end in variable.ranges[index]:
            if np.isclose(limit, end, rtol=_CONSTANT * 100, atol=0):
                return end
    return limit


def _nonlinear_limit(quantity: Quantity, index: int, maximum: Maximum, direction: Array) -> float:
    """Return one value's limit in that direction, or NaN if it has none."""
    values = quantity.rows(maximum.x + np.outer(_FAR_DISTANCES, direction))[:, index]
    if not np.isnan(values).any():
        # Where huge coefficients cancel, as a level's and the intercept do, rounding moves the second value this much.
        rounding = _DIGITS_LOST * EPSILON * _FAR_DISTANCES[1] * np.abs(direction).max()
        if np.isclose(values[0], values[1], rtol=min(rounding, _MOST_ROUNDING), atol=0):
            return float(values[0])
        return _limit_of_sequence(values)
    # So far out a rate underflows, and a hurdle's mean is 0/0. The last values that have their digits show the limit.
    values = quantity.rows(maximum.limit_point + np.outer(_NEARER_DISTANCES, direction))[:, index]
    values = values[np.logical_and.accumulate(np.isfinite(values))]
    if len(values) < len(_FAR_DISTANCES):
        return np.nan
    return _limit_of_sequence(values[-len(_FAR_DISTANCES) :])


def _limit_of_sequence(values: Array) -> float:
    """Return the limit of values that were taken at distances which grow by a constant factor, or NaN if unclear."""
    for near, far in pairwise(values):
        if np.isclose(near, far, rtol=_SAME_LIMIT / 100, atol=0):
            return float(near)
    growth = abs(values[-1] / values[-2])
    if growth > 2:
        return float(np.sign(values[-1]) * np.inf)
    return 0.0 if growth < 0.5 else np.nan


# Wald intervals.


def wald_interval(estimate: PointEstimate, maximum: Maximum, z: float) -> tuple[float, float]:
    """Return the interval that reaches z standard errors each way on an unconstrained scale."""
    sides = np.array([-z, z])
    axis = coordinate_of(estimate)
    if axis is None:
        ends = shifted_within(estimate.limits, np.array(estimate.value), sides * estimate.se)
    else:
        unconstrained_se = np.linalg.norm(maximum.covariance_factor[axis])
        ends = on_declared_scale(estimate, maximum, maximum.x[axis] + sides * unconstrained_se)
    return float(ends.min()), float(ends.max())


def coordinate_of(estimate: PointEstimate) -> int | None:
    """Return the unconstrained coordinate that alone determines the estimate through a transform, if there is one."""
    variable = estimate.variable
    return variable.coordinates[estimate.index] if variable.transform is Transform.ELEMENTWISE else None


def on_declared_scale(estimate: PointEstimate, maximum: Maximum, unconstrained: Array) -> Array:
    """Return the estimate's quantity at each of these values of its unconstrained coordinate, which may be infinite."""
    points = np.tile(maximum.x, (len(unconstrained), 1))
    points[:, coordinate_of(estimate)] = np.clip(unconstrained, -_STAND_IN_FOR_INFINITY, _STAND_IN_FOR_INFINITY)
    values = estimate.variable.values.rows(points)[:, estimate.index]
    return np.where(np.abs(values) > _AS_GOOD_AS_INFINITE, values * np.inf, values)


def wald_ends(values: Array, half_widths: Array, limits: Range | None) -> Array:
    """Return the lower and the upper ends of Wald intervals, as two rows, on a scale that keeps them within limits."""
    return shifted_within(limits, values, half_widths * np.array([[-1.0], [1.0]]))


def shifted_within(limits: Range | None, value: Array, reach: Array) -> Array:
    """Return value + reach to first order, with the step taken on a scale that keeps it within the limits.

    That scale is the log of a standard deviation, the logit of a share, and Fisher's z of a correlation.
    """
    if limits is None:
        return np.asarray(value + reach)
    low, high = limits
    slope = (value - low) * (1 - (value - low) / (high - low))  # of the value, by its unconstrained form
    if np.isinf(high):
        shifted = low + np.exp(np.log(value - low) + reach / slope)
    else:
        shifted = low + (high - low) * expit(logit((value - low) / (high - low)) + reach / slope)
    return np.where(slope > 0, shifted, value + reach)
