"""Maxima at infinity on the unconstrained scale, which is where the edges of a parameter's range lie.

An edge is held at a point so far out that the log-likelihood has reached its limit, and Newton goes on in the other
coordinates. It is let go again if a point further in does better.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import qr

from workbench.common.arrays import Array
from workbench.likelihood.term import Objective, Point
from workbench.optimize.convergence import LOGLIK_NOISE
from workbench.optimize.curvature import Curvature
from workbench.optimize.newton import Ascent, newton

_IDLE = 1e-7  # a change in log-likelihood that is no change
_BETTER = 1e-11  # a relative gain in log-likelihood for which an edge is let go
_OUTWARD_STEP = 0.1  # of a bounded coordinate at a level point, which suggests an edge
_PLATEAU = 1e-5  # the information of a bounded coordinate that may be on one
_STILL_SHARE = 1e-6  # a step that is only rounding, as a share of the way travelled
_STILL_STEP = 1e-9  # likewise, in standard errors
_INVOLVED = 1e-3  # a coordinate's part in a flat direction, as a share of the largest
_LOWER_INSIDE = 0.01  # the fall in log-likelihood that tells an edge from a flat direction
_AT_LIMIT = 1e-14  # a relative gain at which to go no further out
_NEAR_LIMIT = 1e-7  # a relative gain that still counts as levelling off
_WELL_INSIDE = 0.05  # in log-likelihood, from the limit
_DEEPEST = 200  # the furthest to look inward, on the unconstrained scale
_COLLAPSED = 1e-7  # the information on an edge, as a share of that inside


@dataclass(frozen=True, eq=False)
class Boundary:
    direction: Array  # outward
    axis: int  # the coordinate that is held
    depths: tuple[float, ...]  # distances back from the far point, the last of them well inside
    noise: float
    idle: tuple[int, ...] = ()  # coordinates that no longer matter out there

    @property
    def is_single(self) -> bool:
        return bool(np.count_nonzero(self.direction) == 1)


@dataclass(frozen=True, eq=False)
class Optimum:
    x: Array
    value: float
    level: bool
    converged: bool
    boundaries: tuple[Boundary, ...]
    free: Array  # the coordinates that are not held
    point: Point  # with derivatives by the free coordinates
    path: list[Point]

    @property
    def inside(self) -> Array:
        """A point near the maximum at which no edge has flattened the surface."""
        return self.x - sum(edge.depths[-1] * edge.direction for edge in self.boundaries)


@dataclass(frozen=True, eq=False)
class Restricted:
    """An objective in some of its coordinates, the others held."""

    objective: Objective
    origin: Array
    free: Array

    def lift(self, z: Array) -> Array:
        x = self.origin.copy()
        x[self.free] = z
        return x

    def evaluate(self, z: Array, order: int) -> Point:
        x, value, gradient, hessian, precision = self.objective.evaluate(self.lift(z), order)
        if len(z) < len(x) and order:
            gradient, hessian = gradient[self.free], hessian[self.free][:, self.free] if order > 1 else hessian
        return Point(z, value, gradient, hessian, precision)


def climb(
    objective: Objective,
    start: Array,
    bounded: Array,
    edges: tuple[Boundary, ...] = (),
    fixed: tuple[int, ...] = (),
    value_only: bool = False,
) -> Optimum:
    """The maximum, inside or on edges. With `value_only`, a level point will do without a verdict on where it lies."""
    x, path, patient = start, [], False
    for _ in range(2 * len(start) + 8):
        is_free = np.ones(len(x), bool)
        is_free[[*fixed, *(axis for edge in edges for axis in (edge.axis, *edge.idle))]] = False
        restricted = Restricted(objective, x, np.flatnonzero(is_free))
        ascent = newton(restricted, x[is_free], bounded[is_free], patient)
        x = restricted.lift(ascent.point.x)
        path += [Point(restricted.lift(point.x), point.value) for point in ascent.path]
        optimum = Optimum(x, ascent.point.value, ascent.level, False, edges, restricted.free, ascent.point, path)
        if not ascent.level:
            return optimum
        if release := better_inside(objective, optimum):
            x, edges, patient = release[1], tuple(edge for edge in edges if edge is not release[0]), True
            continue
        found = _next_edge(objective, optimum, ascent, bounded, whole_step=patient and not value_only)
        if not found and ascent.settled and not value_only:
            found = _edge_on_plateau(objective, optimum, bounded, fixed)
        if found:
            x, edges = found[1], (*edges, found[0])
        elif edges and (idle := _idle_axes(objective, optimum, bounded)):
            edges = (*edges[:-1], replace(edges[-1], idle=edges[-1].idle + idle))
        elif ascent.settled or (patient and value_only):
            return replace(optimum, converged=ascent.settled)
        elif patient:
            return optimum
        else:
            patient = True
    return replace(optimum, level=False)


def better_inside(objective: Objective, optimum: Optimum) -> tuple[Boundary, Array] | None:
    for edge in optimum.boundaries:
        points = [optimum.x - depth * edge.direction for depth in edge.depths[::-2]]
        values = np.nan_to_num([objective.evaluate(point, 0).value for point in points], nan=-np.inf)
        if values.max() > optimum.value + 3 * edge.noise + _BETTER * (1 + abs(optimum.value)):
            return edge, points[values.argmax()]
    return None


def _idle_axes(objective: Objective, optimum: Optimum, bounded: Array) -> tuple[int, ...]:
    """Bounded parameters that several edges together have left without any effect."""

    def is_idle(axis: int) -> bool:
        points = (np.where(np.arange(len(optimum.x)) == axis, value, optimum.x) for value in (-3.0, 0.0, 3.0))
        return all(abs(objective.evaluate(point, 0).value - optimum.value) < _IDLE for point in points)

    faint = optimum.free[bounded[optimum.free] & (np.abs(optimum.point.hessian.diagonal()) < _IDLE)]
    return tuple(int(axis) for axis in faint if is_idle(axis))


def _next_edge(
    objective: Objective, optimum: Optimum, ascent: Ascent, bounded: Array, whole_step: bool
) -> tuple[Boundary, Array] | None:
    axes = np.eye(len(optimum.x))
    step = axes[:, optimum.free] @ ascent.step
    candidates = [(j, np.sign(step[j]) * axes[j]) for j in np.flatnonzero(bounded & (np.abs(step) > _OUTWARD_STEP))]
    candidates.sort(key=lambda candidate: -abs(step[candidate[0]]))
    # A search that leapt onto a plateau sees no slope there to say which way is out.
    information = np.abs(ascent.point.hessian.diagonal())
    for j in optimum.free[bounded[optimum.free] & (information < _PLATEAU)]:
        candidates += [(j, axes[j]), (j, -axes[j])]
    if whole_step and not ascent.settled and step.any():
        # Coordinates that have converged still move by rounding error.
        step[np.abs(step) < _STILL_SHARE * np.abs(optimum.x - optimum.path[0].x)] = 0.0
        step[optimum.free[np.abs(ascent.step) * np.sqrt(information) < _STILL_STEP]] = 0.0
        leading = optimum.free[np.argmax(np.abs(step[optimum.free]) * np.sqrt(information))]
        # Along a step that is all but zero, any likelihood would seem to have levelled off.
        if bounded[leading] and 0 < abs(step[leading]) < _OUTWARD_STEP:
            step /= abs(step[leading])
        candidates.append((leading, step))
    for axis, direction in candidates:
        if found := _edge_along(objective, optimum, int(axis), direction):
            return found
    return None


def _edge_on_plateau(
    objective: Objective, optimum: Optimum, bounded: Array, fixed: tuple[int, ...]
) -> tuple[Boundary, Array] | None:
    """Positive parameters that ran off together, so far that the likelihood looks flat. Further in, it is lower."""
    if optimum.boundaries or bounded[optimum.free].sum() < 2 or (flats := curvature_of(optimum)[1]).shape[1] != 1:
        return None
    axis = int(np.argmax(np.abs(flats)))
    along = np.where(np.abs(flats[:, 0]) > _INVOLVED * abs(flats[axis, 0]), flats[:, 0] / flats[axis, 0], 0.0)
    for direction in (along, -along) if bounded[along != 0].all() else ():
        if found := _edge_along(objective, optimum, axis, direction):
            inside = found[1] - found[0].depths[-1] * direction
            profile = climb(objective, inside, bounded, fixed=(*fixed, axis), value_only=True)
            if profile.level and profile.value < optimum.value - _LOWER_INSIDE:
                return found
    return None


def _edge_along(objective: Objective, optimum: Optimum, axis: int, direction: Array) -> tuple[Boundary, Array] | None:
    def value_at(distance: float) -> float:
        return objective.evaluate(optimum.x + distance * direction, 0).value

    # Outward, until the gains have shrunk to nothing or have turned into noise.
    distances, value, gain = [0.0], value_at(0.0), np.inf
    while len(distances) < 150 and abs(gain) > _AT_LIMIT * (1 + abs(value)):
        distance = distances[-1] + max(1.0, distances[-1] / 5)
        further = value_at(distance)
        if not abs(further - value) < abs(gain):
            break
        distances.append(distance)
        value, gain = further, further - value
    allowance = _NEAR_LIMIT * (10 + abs(value))
    if not abs(gain) < allowance or value < optimum.value - 3 * abs(gain) - LOGLIK_NOISE:
        return None
    # Inward, until the edge no longer hides anything, or as far as half of all that this direction can change.
    inward = [(0.0, value_at(0.0))]
    while abs(inward[-1][1] - value) < _WELL_INSIDE and inward[-1][0] > -_DEEPEST:
        distance = inward[-1][0] - max(1.0, -inward[-1][0] / 5)
        inward.append((distance, value_at(distance)))
    changes = np.array([abs(inner - value) for _, inner in inward if np.isfinite(inner)])
    if changes.max() < max(_IDLE, 10 * abs(gain)):  # that way led off a plateau, and not onto one
        return None
    last = int(np.argmax(changes >= min(_WELL_INSIDE, changes.max() / 2)))
    distances = [distance for distance, _ in inward[last:0:-1]] + distances
    far, depths = optimum.x + distances[-1] * direction, tuple(distances[-1] - d for d in reversed(distances))
    outer, inner = (np.abs(objective.evaluate(far - d * direction, 2).hessian.diagonal()) for d in (0, depths[-1]))
    if not inner[direction != 0].any():  # a step, not a slope that levels off
        return None
    idle = tuple(int(j) for j in optimum.free if j != axis and outer[j] < _COLLAPSED * inner[j])
    return Boundary(direction, axis, depths, abs(gain), idle), far


def axes_to_hold(directions: Array) -> list[int]:
    """One coordinate for each of these columns, such that holding them all stops every move that the columns span."""
    pivots = qr(directions.T, mode="r", pivoting=True)[1]
    return [int(axis) for axis in pivots[: directions.shape[1]]]


def curvature_of(optimum: Optimum) -> tuple[Array, Array, Array]:
    """A root of the covariance, the flat directions and each coordinate's scale, in all coordinates."""
    curvature, axes = Curvature.at(optimum.point), np.eye(len(optimum.x))
    idle = [axis for edge in optimum.boundaries for axis in edge.idle]
    flats = np.hstack([axes[:, optimum.free] @ curvature.directions[:, curvature.is_flat], axes[:, idle]])
    scale = np.ones(len(axes))
    scale[optimum.free] = curvature.scale
    return axes[:, optimum.free] @ curvature.covariance_factor, flats, scale
