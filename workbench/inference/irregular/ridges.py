"""This module recognises flat ridges that curve, as where the likelihood depends on two spreads only by σ² + τ².

The Hessian is singular only on the very crest. So a search may never converge, or may slide to the ridge's end, where a
spread is zero and every straight way back is downhill. A ridge is therefore known by its profile likelihood, which is
constant along it (Raue and others, 2009).
"""

from dataclasses import dataclass, replace

import numpy as np

from workbench.common.arrays import Array
from workbench.inference.irregular.boundary import Boundary, Optimum, axes_to_hold, climb, curvature_of
from workbench.likelihood.term import Objective, Point
from workbench.optimize.curvature import Curvature
from workbench.optimize.objectives import Restricted

_NEARLY_FLAT = 1e-4  # an eigenvalue of the scaled information
_INVOLVED = 0.1  # the least part that bounded coordinates must have in a nearly flat direction of unit length
_REGAINED = 0.5  # the share of the fall from a boundary that one Newton step must regain, to suggest a ridge
_CLEAR_FALL = 0.05  # in log-likelihood
_DEPTH_TOLERANCE = 0.25  # on the unconstrained scale
_SAME_PROFILE = 1e-5  # a change in the profile log-likelihood that counts as none
_MOST_STRIDES = 4  # in from a boundary, each of 1 on the unconstrained scale


@dataclass(frozen=True, eq=False)
class RidgeSearch:
    """The search for a curved ridge through a stationary point of an objective."""

    objective: Objective
    bounded: Array
    noise: float  # of the objective's values

    def onto_ridge(self, optimum: Optimum) -> Optimum:
        """Return a converged point well inside the ridge that `optimum` is on, or `optimum` itself if there is none."""
        for boundary in optimum.boundaries:
            is_still_held = boundary in optimum.boundaries  # an earlier turn of this loop may have released it
            if is_still_held and boundary.is_single and self._others_compensate(optimum, boundary):
                optimum = self._in_from_boundary(optimum, boundary) or optimum
        return self._on_crest(optimum) or optimum

    def crest_inside_boundaries(self, optimum: Optimum) -> Point | None:
        """Return a point, with its Hessian, on a ridge that goes on where no boundary is held. None if none does."""
        ridge_axes = self._ridge_axes(optimum)
        if not ridge_axes:
            return None
        every_axis = np.arange(len(optimum.x))
        x = optimum.x + sum(self._just_inside(optimum, boundary) - optimum.x for boundary in optimum.boundaries)
        held = (*ridge_axes, *np.setdiff1d(every_axis, optimum.free))
        crest = climb(self.objective, x, self.bounded, fixed=held)
        if not crest.converged or crest.boundaries or not self._has_flat_profiles(crest, ridge_axes, held):
            return None
        return self._flat_point(crest, every_axis, len(ridge_axes))

    def _others_compensate(self, optimum: Optimum, boundary: Boundary) -> bool:
        """Return whether the other parameters could regain most of what is lost on leaving that boundary."""
        inside = self.objective.evaluate(self._just_inside(optimum, boundary), 1)
        slopes = inside.gradient @ curvature_of(optimum).covariance_factor
        newton_gain = slopes @ slopes / 2
        return bool(newton_gain > _REGAINED * (optimum.value - inside.value))

    def _just_inside(self, optimum: Optimum, boundary: Boundary) -> Array:
        """Return about where the log-likelihood begins to fall, on the way in from that boundary.

        This is found by bisection, since the boundary's own depths are coarse and may pass a ridge by.
        """
        shallow, deep = (0.0, *boundary.depths)[-2:]
        while (deep - shallow) * abs(boundary.direction[boundary.axis]) > _DEPTH_TOLERANCE:
            middle = (shallow + deep) / 2
            if self.objective.evaluate(optimum.x - middle * boundary.direction, 0).value > optimum.value - _CLEAR_FALL:
                shallow = middle
            else:
                deep = middle
        return optimum.x - deep * boundary.direction

    def _in_from_boundary(self, optimum: Optimum, boundary: Boundary) -> Optimum | None:
        """Return a point of the ridge that ends at this boundary, or None if the boundary is a true one."""
        released = replace(optimum, boundaries=tuple(other for other in optimum.boundaries if other is not boundary))
        held = (boundary.axis, *self._ridge_axes(optimum))
        x = self._just_inside(optimum, boundary)
        on_ridge = None
        for _ in range(_MOST_STRIDES):
            profile = self._equally_high(released, x, held)
            if profile is None:
                break
            on_ridge = profile
            x = profile.x - np.sign(boundary.direction)
        return None if on_ridge is None else self._released_as_flat(on_ridge, held)

    def _on_crest(self, optimum: Optimum) -> Optimum | None:
        """Return the point with its nearly flat directions marked as flat, if the profiles along them are constant."""
        held = self._ridge_axes(optimum)
        if not held:
            return None
        curvature = Curvature.at(optimum.point)
        is_already_flat = optimum.converged and curvature.is_flat[np.abs(curvature.values) < _NEARLY_FLAT].all()
        if is_already_flat or not self._has_flat_profiles(optimum, held, held):
            return None
        on_ridge = self._equally_high(optimum, optimum.x, held)
        return None if on_ridge is None else self._released_as_flat(on_ridge, held)

    def _has_flat_profiles(self, optimum: Optimum, axes: tuple[int, ...], held: tuple[int, ...]) -> bool:
        """Return whether the profile is as high a whole stride away in each of `axes`, on one side or the other."""
        return all(
            self._equally_high(optimum, optimum.x - stride, held)
            or self._equally_high(optimum, optimum.x + stride, held)
            for stride in np.eye(len(optimum.x))[list(axes)]
        )

    def _ridge_axes(self, optimum: Optimum) -> tuple[int, ...]:
        """Return, for each nearly flat direction, the bounded coordinate that moves most along it, if any does."""
        curvature = Curvature.at(optimum.point)
        is_bounded = self.bounded[optimum.free, None]
        bounded_parts = curvature.vectors[:, np.abs(curvature.values) < _NEARLY_FLAT] * is_bounded
        basis, sizes, _ = np.linalg.svd(bounded_parts, full_matrices=False)
        moves = basis[:, sizes > _INVOLVED] / curvature.scale[:, None]
        return tuple(int(axis) for axis in optimum.free[axes_to_hold(moves * is_bounded)])

    def _equally_high(self, optimum: Optimum, x: Array, held: tuple[int, ...]) -> Optimum | None:
        """Return the maximum with `held` as they are in x, if it is as high as `optimum` and on no further boundary."""
        profile = climb(self.objective, x, self.bounded, optimum.boundaries, held)
        is_as_high = profile.converged and abs(profile.value - optimum.value) <= _SAME_PROFILE + 2 * self.noise
        if not is_as_high or len(profile.boundaries) > len(optimum.boundaries):
            return None
        return replace(profile, path=optimum.path)

    def _released_as_flat(self, on_ridge: Optimum, held: tuple[int, ...]) -> Optimum | None:
        """Return the point with `held` free again, each as one more flat direction. None if the Hessian denies that."""
        free = np.union1d(on_ridge.free, held)
        point = self._flat_point(on_ridge, free, len(held))
        return None if point is None else replace(on_ridge, free=free, point=point)

    def _flat_point(self, on_ridge: Optimum, free: Array, dimensions: int) -> Point | None:
        """Return the point in the coordinates `free`, with a precision at which a ridge of so many dimensions is flat.

        Whatever curvature the Hessian has along the ridge is its own error. The result is None if that is not small.
        """
        point = Restricted(self.objective, on_ridge.x, free).evaluate(on_ridge.x[free], 2)
        if not point.finite:
            return None
        flat_count = dimensions + int(Curvature.at(on_ridge.point).is_flat.sum())
        error = np.sort(np.abs(Curvature.at(point).values))[flat_count - 1]
        return point._replace(precision=max(point.precision, 2 * error)) if error < _NEARLY_FLAT else None
