"""From the maximum on the unconstrained scale to each variable as it was declared."""

from dataclasses import dataclass
from enum import Enum, auto
from itertools import pairwise

import numpy as np
from scipy.special import expit, logit

from workbench.common.arrays import Array
from workbench.inference.irregular.boundary import Boundary
from workbench.inference.irregular.separation import Separation
from workbench.inference.mle.maximum import Maximum
from workbench.inference.uncertainty import Uncertainty
from workbench.likelihood.model import Range, Transform, Variable
from workbench.likelihood.term import Quantity

_FAR = np.array([2e2, 2e4, 2e6])  # distances along a separating direction
_NEARER = 4.0 ** np.arange(-6, 6)  # likewise, from the point at which the supremum is reached
_SAME_LIMIT = 1e-5  # relative
_CONSTANT = 1e-14  # an SE, as a share of the value
_RUNS_OFF, _LEAVES = 1e-3, 1e5  # standard errors that a value moves on its way to an edge: an infinite one, or any
_CERTAIN = 40.0  # the margin at which a separated row's outcome is
_ROUNDING = 1e-9  # of a limit, as a share of the way to it
_NEARLY_ROUND = 1e-7  # likewise


class State(Enum):
    REGULAR = auto()
    EDGE = auto()  # at the end of its range
    SEPARATED = auto()
    UNIDENTIFIED = auto()


@dataclass(frozen=True, eq=False)
class PointEstimate:
    variable: Variable
    index: int
    value: float  # NaN where there is none
    state: State
    gradient: Array
    se: float = np.nan
    edge: Boundary | None = None
    is_limit: bool = False  # of a nonlinear quantity under separation

    @property
    def label(self) -> str:
        return self.variable.labels[self.index]

    @property
    def limits(self) -> Range | None:
        return self.variable.ranges[self.index] if self.variable.ranges else None


def estimates_of(variable: Variable, maximum: Maximum) -> list[PointEstimate]:
    """Standard errors are by the delta method, with every edge held."""
    term, x = variable.values, maximum.x
    values, gradients = term.rows(x), term.jacobian(x)
    errors = np.linalg.norm(gradients @ maximum.covariance_factor, axis=1)
    errors[errors < _CONSTANT * np.abs(values)] = 0.0  # a constant, such as the diagonal of a correlation matrix
    unseen = maximum.moves_along(gradients, maximum.null_space)
    found = [
        PointEstimate(variable, i, np.nan, State.UNIDENTIFIED, gradients[i])
        if unseen[i] or not np.isfinite(values[i] + errors[i])
        else PointEstimate(variable, i, float(values[i]), State.REGULAR, gradients[i], float(errors[i]))
        for i in range(term.length)
    ]
    for edge in maximum.optimum.boundaries:
        limits, movement = _limits(term, maximum, edge.direction, edge.depths[-1])
        at_edge = (movement > _RUNS_OFF * errors) & np.isinf(limits) | (movement > _LEAVES * errors) & (movement > 0)
        for i in np.flatnonzero(at_edge):
            found[i] = PointEstimate(variable, int(i), float(limits[i]), State.EDGE, gradients[i], edge=edge)
    if separation := maximum.separation:
        limits, _ = _limits(term, maximum, separation.direction, _CERTAIN)
        freed = maximum.moves_along(gradients, separation.space) & ~maximum.moves_along(gradients, separation.aliased)
        is_curved = not variable.coordinates and not term.is_linear and separation.far is None
        for i in np.flatnonzero(freed):
            if is_curved:
                found[i] = _in_the_limit(variable, int(i), maximum, separation)
                continue
            limit = np.nan if np.isnan(separation.sign_of(gradients[i])) else limits[i]
            found[i] = PointEstimate(variable, int(i), float(limit), State.SEPARATED, gradients[i])
    return found


def _in_the_limit(variable: Variable, index: int, maximum: Maximum, separation: Separation) -> PointEstimate:
    """It has a value only if every way to the supremum gives the same one."""
    term, x = variable.values, maximum.x
    value, *others = (_limit_along(term, index, maximum, way) for way in separation.ways)
    value = value if np.allclose(others, value, rtol=_SAME_LIMIT, atol=0) else np.nan
    ends = variable.ranges[index] if variable.ranges else ()
    value = next((end for end in ends if np.isclose(value, end, rtol=_CONSTANT * 100, atol=0)), value)
    return PointEstimate(variable, index, value, State.SEPARATED, term.jacobian(x)[index], is_limit=True)


def _limit_along(term: Quantity, index: int, maximum: Maximum, way: Array) -> float:
    """One value's limit in that direction, or NaN if it has none."""
    values = term.rows(maximum.x + np.outer(_FAR, way))[:, index]
    if not np.isnan(values).any():
        return _limit(values)
    # So far out a rate underflows, and a hurdle's mean is 0/0. The last values that have their digits show the limit.
    values = term.rows(maximum.limit_point + np.outer(_NEARER, way))[:, index]
    values = values[np.logical_and.accumulate(np.isfinite(values))]
    return _limit(values[-len(_FAR) :]) if len(values) >= len(_FAR) else np.nan


def _limit(values: Array) -> float:
    """Of values at distances that grow by a constant factor."""
    for near, far in pairwise(values):
        if np.isclose(near, far, rtol=_SAME_LIMIT / 100, atol=0):
            return float(near)
    growth = abs(values[-1] / values[-2])
    return float(np.sign(values[-1]) * np.inf) if growth > 2 else 0.0 if growth < 0.5 else np.nan


def uncertainty_of(maximum: Maximum) -> Uncertainty:
    """By the observed information. A coefficient that has run off to infinity is as undetermined as a flat one."""
    runaway = [edge.direction for edge in maximum.optimum.boundaries if not maximum.model.bounded[edge.axis]]
    flats = np.column_stack([maximum.null_space, *runaway])
    # At a barrier the curvature is that of the other rows, away from their own maximum, so it gives no interval.
    blind = maximum.covariance_factor if maximum.is_at_barrier else None
    return Uncertainty(maximum.x, maximum.covariance_factor, flats, inestimable=blind, limit=maximum.limit)


def _limits(term: Quantity, maximum: Maximum, direction: Array, depth: float) -> tuple[Array, Array]:
    """Each value's limit along a direction, and how far it moves on the way there."""
    inner, here, further, furthest = term.rows(maximum.x + np.outer([-1, 0, 1, 3], depth * direction))
    movement = np.abs(here - inner)
    diverges = ~(np.abs(furthest - further) <= 0.5 * np.abs(further - here) + _ROUNDING * movement)
    return np.where(diverges, np.sign(further - here) * np.inf, tidy(furthest, movement)), movement


def tidy(limit: Array, scale: Array) -> Array:
    """A limit that was approached and not reached, as the round number that it is."""
    rounded = np.round(limit, 6)
    return np.where(np.abs(limit - rounded) <= _NEARLY_ROUND * scale, rounded + 0.0, limit)


def coordinate_of(estimate: PointEstimate) -> int | None:
    """The unconstrained coordinate that alone determines it through a transform, if there is one."""
    variable = estimate.variable
    return variable.coordinates[estimate.index] if variable.transform is Transform.ELEMENTWISE else None


def declared(estimate: PointEstimate, maximum: Maximum, unconstrained: Array) -> Array:
    """Values of that coordinate, on the declared scale."""
    points = np.tile(maximum.x, (len(unconstrained), 1))
    points[:, coordinate_of(estimate)] = np.clip(unconstrained, -1e300, 1e300)
    values = estimate.variable.values.rows(points)[:, estimate.index]
    return np.where(np.abs(values) > 1e290, values * np.inf, values)


def wald_interval(estimate: PointEstimate, maximum: Maximum, z: float) -> tuple[float, float]:
    """Built where the parameter is unconstrained and mapped back, so that it stays inside the range."""
    sides, axis = np.array([-z, z]), coordinate_of(estimate)
    if axis is None:
        ends = within(estimate.limits, np.array(estimate.value), sides * estimate.se)
    else:
        ends = declared(estimate, maximum, maximum.x[axis] + sides * np.linalg.norm(maximum.covariance_factor[axis]))
    return float(ends.min()), float(ends.max())


def within(limits: Range | None, value: Array, reach: Array) -> Array:
    """value + reach, to first order: on the log of an SD, the logit of a share, and Fisher's z of a correlation."""
    if limits is None:
        return np.asarray(value + reach)
    low, high = limits
    slope = (value - low) * (1 - (value - low) / (high - low))
    return np.where(slope > 0, _from_line(limits, _to_line(limits, value) + reach / slope), value + reach)


def _to_line(limits: Range, value: Array) -> Array:
    low, high = limits
    return np.asarray(np.log(value - low) if np.isinf(high) else logit((value - low) / (high - low)))


def _from_line(limits: Range, line: Array) -> Array:
    low, high = limits
    return np.asarray(low + (np.exp(line) if np.isinf(high) else (high - low) * expit(line)))
