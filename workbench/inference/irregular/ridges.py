"""Flat ridges that curve, as where two spreads only ever add.

The Hessian is singular only on the very crest, so a search may never settle, or may slide to the ridge's end, where a
spread is zero and every straight way back is downhill. A ridge is therefore known by its profile, which stays level.
"""

from dataclasses import dataclass, replace

import numpy as np

from workbench.common.arrays import Array
from workbench.inference.irregular.boundary import Boundary, Optimum, Restricted, axes_to_hold, climb, curvature_of
from workbench.likelihood.term import Objective, Point
from workbench.optimize.curvature import Curvature

_NEARLY_FLAT = 1e-4  # an eigenvalue of the scaled information
_INVOLVED = 0.1  # the bounded coordinates' part in such a direction, of unit length
_REGAINED = 0.5  # of the fall on the straight way in from an edge, by one Newton step
_MATTERS = 0.05  # a fall in log-likelihood
_FINE = 0.25  # a step on the unconstrained scale
_LEVEL = 1e-5  # a change in the profile log-likelihood that is no change
_MOST_STRIDES = 4  # in from an edge, each of 1 on the unconstrained scale


@dataclass(frozen=True, eq=False)
class RidgeSearch:
    objective: Objective
    bounded: Array
    noise: float  # of the objective's values

    def settled(self, optimum: Optimum) -> Optimum:
        """A certified point well inside the ridge that a level search ended on. If there is no ridge, that search."""
        for edge in optimum.boundaries:
            if edge in optimum.boundaries and edge.is_single and self._others_make_up(optimum, edge):
                optimum = self._in_from_edge(optimum, edge) or optimum
        return self._on_crest(optimum) or optimum

    def off_the_edges(self, optimum: Optimum) -> Point | None:
        """The curvature on the crest of a ridge that goes on where no edge is held. None if no ridge does."""
        pivots, axes = self._suspects(optimum), np.arange(len(optimum.x))
        if not pivots:
            return None
        x = optimum.x + sum(self._just_inside(optimum, edge) - optimum.x for edge in optimum.boundaries)
        held = (*pivots, *np.setdiff1d(axes, optimum.free))
        crest = climb(self.objective, x, self.bounded, fixed=held)
        if not crest.converged or crest.boundaries or not self._is_level_in(pivots, crest, held):
            return None
        return self._flat_point(crest, axes, len(pivots))

    def _others_make_up(self, optimum: Optimum, edge: Boundary) -> bool:
        """Whether the other parameters could regain most of what is lost on leaving that edge."""
        inside = self.objective.evaluate(self._just_inside(optimum, edge), 1)
        slopes = inside.gradient @ curvature_of(optimum)[0]
        return bool(slopes @ slopes / 2 > _REGAINED * (optimum.value - inside.value))

    def _just_inside(self, optimum: Optimum, edge: Boundary) -> Array:
        """About where that edge begins to matter. Its own depths are coarse, and may pass a ridge by."""
        shallow, deep = (0.0, *edge.depths)[-2:]
        while (deep - shallow) * abs(edge.direction[edge.axis]) > _FINE:
            middle = (shallow + deep) / 2
            if self.objective.evaluate(optimum.x - middle * edge.direction, 0).value > optimum.value - _MATTERS:
                shallow = middle
            else:
                deep = middle
        return optimum.x - deep * edge.direction

    def _in_from_edge(self, optimum: Optimum, edge: Boundary) -> Optimum | None:
        """A point of the ridge that ends at this edge, or None if the edge is a true one."""
        released = replace(optimum, boundaries=tuple(other for other in optimum.boundaries if other is not edge))
        held = (edge.axis, *self._suspects(optimum))
        x, on_ridge = self._just_inside(optimum, edge), None
        for _ in range(_MOST_STRIDES):
            profile = self._as_high(released, x, held)
            if profile is None:
                break
            on_ridge, x = profile, profile.x - np.sign(edge.direction)
        return None if on_ridge is None else self._let_go(on_ridge, held)

    def _on_crest(self, optimum: Optimum) -> Optimum | None:
        """The point certified as flat, if it is all but flat in some direction and its profiles there are level."""
        held, curvature = self._suspects(optimum), Curvature.at(optimum.point)
        is_decided = optimum.converged and curvature.is_flat[np.abs(curvature.values) < _NEARLY_FLAT].all()
        if not held or is_decided or not self._is_level_in(held, optimum, held):
            return None
        on_ridge = self._as_high(optimum, optimum.x, held)
        return None if on_ridge is None else self._let_go(on_ridge, held)

    def _is_level_in(self, axes: tuple[int, ...], optimum: Optimum, held: tuple[int, ...]) -> bool:
        """Whether the profile is as high a whole stride away in each of those coordinates, on one side or the other."""
        return all(
            self._as_high(optimum, optimum.x - move, held) or self._as_high(optimum, optimum.x + move, held)
            for move in np.eye(len(optimum.x))[list(axes)]
        )

    def _suspects(self, optimum: Optimum) -> tuple[int, ...]:
        """For each direction that is all but flat, the bounded coordinate that moves most along it, if any does."""
        curvature = Curvature.at(optimum.point)
        directions = curvature.vectors[:, np.abs(curvature.values) < _NEARLY_FLAT] * self.bounded[optimum.free, None]
        spans, sizes, _ = np.linalg.svd(directions, full_matrices=False)
        moves = spans[:, sizes > _INVOLVED] / curvature.scale[:, None]
        return tuple(int(axis) for axis in optimum.free[axes_to_hold(moves * self.bounded[optimum.free, None])])

    def _as_high(self, optimum: Optimum, x: Array, held: tuple[int, ...]) -> Optimum | None:
        """The maximum with those coordinates as they are in x, if it is as high as this one and on no further edge."""
        profile = climb(self.objective, x, self.bounded, optimum.boundaries, held)
        is_level = profile.converged and abs(profile.value - optimum.value) <= _LEVEL + 2 * self.noise
        return (
            replace(profile, path=optimum.path)
            if is_level and len(profile.boundaries) <= len(optimum.boundaries)
            else None
        )

    def _let_go(self, on_ridge: Optimum, held: tuple[int, ...]) -> Optimum | None:
        """With those coordinates free again, each as one more flat direction. None if the curvature denies that."""
        free = np.union1d(on_ridge.free, held)
        point = self._flat_point(on_ridge, free, len(held))
        return None if point is None else replace(on_ridge, free=free, point=point)

    def _flat_point(self, on_ridge: Optimum, free: Array, dimensions: int) -> Point | None:
        """With derivatives by those coordinates, and a precision at which a ridge of so many dimensions is flat."""
        point = Restricted(self.objective, on_ridge.x, free).evaluate(on_ridge.x[free], 2)
        if not point.finite:
            return None
        # What the Hessian has in those directions is its own error.
        flats = dimensions + int(Curvature.at(on_ridge.point).is_flat.sum())
        error = np.sort(np.abs(Curvature.at(point).values))[flats - 1]
        return point._replace(precision=max(point.precision, 2 * error)) if error < _NEARLY_FLAT else None
