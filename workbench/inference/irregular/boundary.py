"""This module finds a maximum that may lie on the boundary of a parameter's range, such as a variance of zero.

On the unconstrained scale a boundary is at infinity, and the log-likelihood levels off on the way there. So a boundary
is held at a finite point so far out that the limit has been reached, and Newton's method goes on in the other
coordinates. It is released if a point further in does better. This is an active-set method (Nocedal and Wright, 2006,
Numerical Optimization, chapter 16), in which the boundaries are the active constraints.

An axis is the number of a coordinate.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.linalg import qr

from workbench.common.arrays import Array
from workbench.inference.irregular.plateau import NO_CHANGE, find_plateau
from workbench.likelihood.term import Objective, Point
from workbench.optimize.convergence import ZERO_ENTRY, Ascent, Stop
from workbench.optimize.curvature import Curvature
from workbench.optimize.newton import newton
from workbench.optimize.objectives import Restricted

_WORTH_RELEASING = 1e-11  # a relative gain in log-likelihood for which a boundary is released
_OUTWARD_STEP = 0.1  # a bounded coordinate's step that, at a stationary point, suggests a boundary
_PLATEAU_INFORMATION = 1e-5  # a bounded coordinate with less information may be on a plateau
_STILL_SHARE = 1e-6  # a step that is only rounding, as a share of the way travelled
_STILL_STEP = 1e-9  # a step that is only rounding, in standard errors
_INVOLVED = 1e-3  # a coordinate's part in a flat direction, as a share of the largest part
_LOWER_INSIDE = 0.01  # the fall in log-likelihood that tells a boundary from a flat direction
_COLLAPSED = 1e-7  # an idle coordinate's information on a boundary, as a share of its information inside
_IDLE_PROBES = (-3.0, 0.0, 3.0)  # values at which a coordinate must make no difference, to be idle


@dataclass(frozen=True, eq=False)
class Boundary:
    """A direction in which the log-likelihood has risen to a limit."""

    direction: Array  # outward
    axis: int  # the coordinate that is held
    depths: tuple[float, ...]  # ascending distances back from the point that is held; the last is well inside
    noise: float  # how uncertain the limit is
    idle: tuple[int, ...] = ()  # coordinates that no longer matter out there, as a correlation beside a zero SD

    @property
    def is_single(self) -> bool:
        """Return whether only one coordinate goes to infinity."""
        return bool(np.count_nonzero(self.direction) == 1)


@dataclass(frozen=True, eq=False)
class Optimum:
    """Where a climb ended and why, with the boundaries that it holds."""

    x: Array
    value: float
    stop: Stop
    boundaries: tuple[Boundary, ...]
    free: Array  # the numbers of the coordinates that are not held
    point: Point  # in the free coordinates, with its derivatives
    path: list[Point]

    @property
    def converged(self) -> bool:
        """Return whether this is a confirmed local maximum, with its boundaries held."""
        return self.stop is Stop.CONVERGED

    @property
    def is_stationary(self) -> bool:
        """Return whether the point is stationary. Its value can then be used, even if it has not converged."""
        return self.stop.is_stationary

    @property
    def inside(self) -> Array:
        """Return a point near the maximum at which no boundary has flattened the surface."""
        return self.x - sum(boundary.depths[-1] * boundary.direction for boundary in self.boundaries)

    def unconfirmed(self) -> "Optimum":
        """Return the same point, no longer counted as converged."""
        return replace(self, stop=Stop.UNCONFIRMED) if self.converged else self


class BoundaryMove(NamedTuple):
    """A boundary to hold or to release, and the point from which the climb goes on."""

    boundary: Boundary
    x: Array


class _Ray(NamedTuple):
    """A direction in which a boundary may lie, and the coordinate that would be held there."""

    axis: int
    direction: Array


class FullCurvature(NamedTuple):
    """The curvature at an optimum in all the coordinates, of which the held ones have no variance."""

    covariance_factor: Array
    null_space: Array  # the flat directions, and the idle coordinates
    scale: Array  # the square root of each free coordinate's information, and 1 for the others


def climb(
    objective: Objective,
    start: Array,
    bounded: Array,
    boundaries: tuple[Boundary, ...] = (),
    fixed: tuple[int, ...] = (),
    value_only: bool = False,
) -> Optimum:
    """Return the local maximum that is reached from `start`, whether it is inside or on boundaries.

    Parameters
    ----------
    bounded
        Whether each coordinate reaches the boundary of a range as it goes to infinity.
    boundaries
        Boundaries on which `start` already lies. They may be released.
    fixed
        Coordinates that keep their values throughout.
    value_only
        Whether a stationary point will do, with no further work to establish where the maximum lies.
    """
    x = start
    path: list[Point] = []
    patient = False  # at first, Newton's method stops at any sign of a boundary
    for _ in range(2 * len(start) + 8):  # enough to hold and release every coordinate
        restricted = Restricted(objective, x, free_axes(len(x), boundaries, fixed))
        ascent = newton(restricted, x[restricted.free], bounded[restricted.free], patient)
        x = restricted.lift(ascent.point.x)
        path += [Point(restricted.lift(point.x), point.value) for point in ascent.path]
        optimum = Optimum(x, ascent.point.value, ascent.stop, boundaries, restricted.free, ascent.point, path)
        if not optimum.is_stationary:
            return optimum

        release = better_inside(objective, optimum)
        if release is not None:
            x = release.x
            boundaries = tuple(boundary for boundary in boundaries if boundary is not release.boundary)
            patient = True
            continue

        hold = _boundary_ahead(objective, optimum, ascent, bounded, try_whole_step=patient and not value_only)
        if hold is None and optimum.converged and not value_only:
            hold = _boundary_along_flat_direction(objective, optimum, bounded, fixed)
        if hold is not None:
            x = hold.x
            boundaries = (*boundaries, hold.boundary)
            continue

        idle = _idle_axes(objective, optimum, bounded)
        if idle:
            boundaries = (*boundaries[:-1], replace(boundaries[-1], idle=boundaries[-1].idle + idle))
        elif optimum.converged or patient:
            return optimum
        else:
            patient = True
    return replace(optimum, stop=Stop.ITERATION_LIMIT)


def free_axes(size: int, boundaries: tuple[Boundary, ...], fixed: tuple[int, ...] = ()) -> Array:
    """Return the numbers of the coordinates that are neither fixed, nor held or left idle by a boundary."""
    is_free = np.ones(size, bool)
    is_free[list(fixed)] = False
    for boundary in boundaries:
        is_free[[boundary.axis, *boundary.idle]] = False
    return np.flatnonzero(is_free)


def better_inside(objective: Objective, optimum: Optimum) -> BoundaryMove | None:
    """Return a boundary that has a higher point inside it, with that point, or None if no boundary has."""
    for boundary in optimum.boundaries:
        points = [optimum.x - depth * boundary.direction for depth in boundary.depths[::-2]]
        values = np.nan_to_num([objective.evaluate(point, 0).value for point in points], nan=-np.inf)
        if values.max() > optimum.value + 3 * boundary.noise + _WORTH_RELEASING * (1 + abs(optimum.value)):
            return BoundaryMove(boundary, points[values.argmax()])
    return None


def _idle_axes(objective: Objective, optimum: Optimum, bounded: Array) -> tuple[int, ...]:
    """Return the bounded coordinates that several boundaries together have left without any effect."""
    if not optimum.boundaries:
        return ()

    def is_idle(axis: int) -> bool:
        points = (np.where(np.arange(len(optimum.x)) == axis, probe, optimum.x) for probe in _IDLE_PROBES)
        return all(abs(objective.evaluate(point, 0).value - optimum.value) < NO_CHANGE for point in points)

    has_no_curvature = np.abs(optimum.point.hessian.diagonal()) < NO_CHANGE
    return tuple(int(axis) for axis in optimum.free[bounded[optimum.free] & has_no_curvature] if is_idle(axis))


def _boundary_ahead(
    objective: Objective, optimum: Optimum, ascent: Ascent, bounded: Array, try_whole_step: bool
) -> BoundaryMove | None:
    """Return a boundary for which Newton's method was heading, or None.

    Single coordinates are tried first. The direction of the whole step finds coordinates that run off together.
    """
    step = np.eye(len(optimum.x))[:, optimum.free] @ ascent.step
    rays = _coordinate_rays(optimum, step, bounded)
    if try_whole_step and not optimum.converged and step.any():
        rays.append(_ray_of_whole_step(optimum, step, bounded))
    for ray in rays:
        move = _boundary_along(objective, optimum, ray)
        if move is not None:
            return move
    return None


def _coordinate_rays(optimum: Optimum, step: Array, bounded: Array) -> list[_Ray]:
    """Return the rays of single bounded coordinates that may be running off, the likeliest first."""
    unit_vectors = np.eye(len(step))
    moving = np.flatnonzero(bounded & (np.abs(step) > _OUTWARD_STEP))
    fastest_first = sorted(moving, key=lambda axis: abs(step[axis]), reverse=True)
    rays = [_Ray(int(axis), np.sign(step[axis]) * unit_vectors[axis]) for axis in fastest_first]

    # A search that leapt onto a plateau sees no slope there to say which way is out.
    is_on_plateau = np.abs(optimum.point.hessian.diagonal()) < _PLATEAU_INFORMATION
    for axis in optimum.free[bounded[optimum.free] & is_on_plateau]:
        rays += [_Ray(int(axis), unit_vectors[axis]), _Ray(int(axis), -unit_vectors[axis])]
    return rays


def _ray_of_whole_step(optimum: Optimum, step: Array, bounded: Array) -> _Ray:
    """Return the ray along Newton's step. It holds the coordinate that moves by the most standard errors."""
    free = optimum.free
    scale = np.sqrt(np.abs(optimum.point.hessian.diagonal()))

    # Coordinates that have converged still move by rounding error.
    direction = step.copy()
    direction[np.abs(step) < _STILL_SHARE * np.abs(optimum.x - optimum.path[0].x)] = 0.0
    direction[free[np.abs(step[free]) * scale < _STILL_STEP]] = 0.0

    axis = int(free[np.argmax(np.abs(direction[free]) * scale)])
    # Along a step that is all but zero, any likelihood would seem to have levelled off.
    if bounded[axis] and 0 < abs(direction[axis]) < _OUTWARD_STEP:
        direction /= abs(direction[axis])
    return _Ray(axis, direction)


def _boundary_along_flat_direction(
    objective: Objective, optimum: Optimum, bounded: Array, fixed: tuple[int, ...]
) -> BoundaryMove | None:
    """Return the boundary of positive parameters that ran off together, so far that the likelihood looks flat.

    It differs from a direction that is truly flat in that the profile is lower further in.
    """
    if optimum.boundaries or bounded[optimum.free].sum() < 2:
        return None
    null_space = curvature_of(optimum).null_space
    if null_space.shape[1] != 1:
        return None
    flat = null_space[:, 0]
    axis = int(np.argmax(np.abs(flat)))
    along = np.where(np.abs(flat) > _INVOLVED * abs(flat[axis]), flat / flat[axis], 0.0)
    if not bounded[along != 0].all():
        return None
    for direction in (along, -along):
        move = _boundary_along(objective, optimum, _Ray(axis, direction))
        if move is None:
            continue
        inside = move.x - move.boundary.depths[-1] * direction
        profile = climb(objective, inside, bounded, fixed=(*fixed, axis), value_only=True)
        if profile.is_stationary and profile.value < optimum.value - _LOWER_INSIDE:
            return move
    return None


def _boundary_along(objective: Objective, optimum: Optimum, ray: _Ray) -> BoundaryMove | None:
    """Return the boundary at the end of this ray, or None unless the log-likelihood rises to a limit along it."""

    def value_at(distance: float) -> float:
        return objective.evaluate(optimum.x + distance * ray.direction, 0).value

    plateau = find_plateau(value_at, least=optimum.value)
    if plateau is None:
        return None
    furthest = plateau.distances[-1]
    far_point = optimum.x + furthest * ray.direction
    depths = tuple(furthest - distance for distance in reversed(plateau.distances))

    def information_at(depth: float) -> Array:
        return np.abs(objective.evaluate(far_point - depth * ray.direction, 2).hessian.diagonal())

    on_boundary = information_at(0)
    inside = information_at(depths[-1])
    if not inside[ray.direction != 0].any():  # a jump, and not a slope that levels off
        return None
    has_collapsed = on_boundary < _COLLAPSED * inside
    idle = tuple(int(axis) for axis in optimum.free if axis != ray.axis and has_collapsed[axis])
    return BoundaryMove(Boundary(ray.direction, ray.axis, depths, plateau.noise, idle), far_point)


def axes_to_hold(directions: Array) -> list[int]:
    """Return one coordinate for each column, such that holding them all stops every move that the columns span."""
    _, pivots = qr(directions.T, mode="r", pivoting=True)
    return [int(axis) for axis in pivots[: directions.shape[1]]]


def curvature_of(optimum: Optimum) -> FullCurvature:
    """Return the covariance factor, the null space and the coordinates' scales at an optimum."""
    curvature = Curvature.at(optimum.point)
    unit_vectors = np.eye(len(optimum.x))
    embedding = unit_vectors[:, optimum.free]
    idle = [axis for boundary in optimum.boundaries for axis in boundary.idle]
    flat = curvature.directions[:, curvature.is_flat]
    flat[np.abs(curvature.vectors[:, curvature.is_flat]) < ZERO_ENTRY] = 0.0  # or rounding would pass for a slope
    null_space = np.hstack([embedding @ flat, unit_vectors[:, idle]])
    scale = np.ones(len(optimum.x))
    scale[optimum.free] = curvature.scale
    return FullCurvature(embedding @ curvature.covariance_factor, null_space, scale)
