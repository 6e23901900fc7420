"""This module makes objectives out of others, so that one optimiser serves for posterior modes, profiles and tests.

`Restricted` holds some coordinates fixed and drops them, and `Held` does so and keeps them. `Constrained` holds any
smooth quantity q(x) fixed, by solving for one coordinate, the pivot p. With T the Jacobian of that solution and the
Lagrange multiplier λ = gₚ / (∂q/∂xₚ), the constrained function has the gradient Tᵀg and the Hessian Tᵀ(H − λ∇²q)T.
"""

from dataclasses import dataclass

import numpy as np

from workbench.common.arrays import Array
from workbench.likelihood.term import Objective, Point, Quantity, added

_MOST_PIVOT_STEPS = 40
_PIVOT_TOLERANCE = 1e-11  # a step of the pivot, relative to its size
_STEP_LENGTHS = 0.25 ** np.arange(10)


@dataclass(frozen=True, eq=False)
class Sum:
    """The sum of two objectives, such as a log-likelihood and a log prior."""

    first: Objective
    second: Objective

    def evaluate(self, x: Array, order: int) -> Point:
        return added(x, [self.first.evaluate(x, order), self.second.evaluate(x, order)], order)


@dataclass(frozen=True, eq=False)
class Linear:
    """The function offset + gradient·x."""

    gradient: Array
    offset: float = 0.0

    def evaluate(self, x: Array, order: int) -> Point:
        hessian_size = len(x) if order > 1 else 0
        return Point(x, float(self.offset + self.gradient @ x), self.gradient, np.zeros((hessian_size, hessian_size)))


@dataclass(frozen=True, eq=False)
class Element:
    """One value of a vector quantity, as a function of the parameters."""

    term: Quantity
    index: int

    def evaluate(self, x: Array, order: int) -> Point:
        weights = (np.arange(self.term.length) == self.index).astype(float)
        return self.term.evaluate(x, order, weights)


@dataclass(frozen=True, eq=False)
class Restricted:
    """An objective as a function of its free coordinates z. The others keep the values that they have in `origin`."""

    objective: Objective
    origin: Array
    free: Array  # the numbers of the free coordinates

    def lift(self, z: Array) -> Array:
        """Return the whole point that has these free coordinates."""
        x = self.origin.copy()
        x[self.free] = z
        return x

    def evaluate(self, z: Array, order: int) -> Point:
        x, value, gradient, hessian, precision = self.objective.evaluate(self.lift(z), order)
        if len(z) < len(x):
            if order > 0:
                gradient = gradient[self.free]
            if order > 1:
                hessian = hessian[self.free][:, self.free]
        return Point(z, value, gradient, hessian, precision)


@dataclass(frozen=True, eq=False)
class Held:
    """An objective in which some coordinates are held at `values`, though they stay in x.

    In those coordinates it is −½‖x − values‖² instead. So any search leaves them there, and the maximum and the
    curvature in the other coordinates are those of the objective with them fixed.
    """

    objective: Objective
    axes: Array
    values: Array

    def placed(self, x: Array) -> Array:
        """Return x with the held coordinates at their values."""
        placed = x.copy()
        placed[self.axes] = self.values
        return placed

    def evaluate(self, x: Array, order: int) -> Point:
        _, value, gradient, hessian, precision = self.objective.evaluate(self.placed(x), order)
        gaps = x[self.axes] - self.values
        if order > 0:
            gradient = gradient.copy()
            gradient[self.axes] = -gaps
        if order > 1:
            hessian = hessian.copy()
            hessian[self.axes] = 0.0
            hessian[:, self.axes] = 0.0
            hessian[self.axes, self.axes] = -1.0
        return Point(x, value - float(gaps @ gaps) / 2, gradient, hessian, precision)


@dataclass(frozen=True, eq=False)
class Constrained:
    """An objective on the surface where a quantity keeps the value that it has at `anchor`.

    The pivot coordinate is solved for, so an optimiser should hold it fixed.
    """

    objective: Objective
    quantity: Objective
    anchor: Point  # of the quantity, with its gradient
    pivot: int

    def project(self, x: Array) -> Array | None:
        """Return x with the pivot moved so that the constraint holds, or None if no such value is found."""
        x = x.copy()
        x[self.pivot] -= self.anchor.gradient @ (x - self.anchor.x) / self.anchor.gradient[self.pivot]
        return x if isinstance(self.quantity, Linear) else self._solve_for_pivot(x)

    def _solve_for_pivot(self, x: Array) -> Array | None:
        """Return the solution by Newton's method in the pivot alone, starting from x."""
        pivot_size = abs(x[self.pivot]) + abs(self.anchor.value / self.anchor.gradient[self.pivot])
        here = self.quantity.evaluate(x, 1)
        for _ in range(_MOST_PIVOT_STEPS):
            miss = here.value - self.anchor.value
            if miss == 0:
                return here.x
            step = np.zeros_like(x)
            step[self.pivot] = -miss / here.gradient[self.pivot]
            if abs(step[self.pivot]) <= _PIVOT_TOLERANCE * pivot_size:
                return np.asarray(here.x + step)
            nearer = self._backtrack(here.x, step, miss)
            if nearer is None:
                return None
            here = nearer
        return None

    def _backtrack(self, x: Array, step: Array, miss: float) -> Point | None:
        for length in _STEP_LENGTHS:
            trial = self.quantity.evaluate(x + length * step, 1)
            if trial.finite and abs(trial.value - self.anchor.value) < abs(miss):
                return trial
        return None

    def evaluate(self, x: Array, order: int) -> Point:
        on_constraint = self.project(x)
        if on_constraint is None:
            return Point(x, -np.inf, np.full(len(x), np.nan), np.full((len(x), len(x)), np.nan))
        point = self.objective.evaluate(on_constraint, order)
        if order == 0:
            return point
        constraint = self.quantity.evaluate(on_constraint, order)
        pivot_falls = constraint.gradient / constraint.gradient[self.pivot]  # as each coordinate rises by 1

        def along_surface(slopes: Array) -> Array:
            return np.asarray(slopes - slopes[..., [self.pivot]] * pivot_falls)

        if order > 1:
            multiplier = point.gradient[self.pivot] / constraint.gradient[self.pivot]
            hessian = along_surface(along_surface(point.hessian - multiplier * constraint.hessian).T)
            point = point._replace(hessian=hessian)
        return point._replace(gradient=along_surface(point.gradient))
