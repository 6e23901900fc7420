"""Objectives made of others.

The likelihood with one quantity held at a value.
"""

from dataclasses import dataclass

import numpy as np

from workbench.common.arrays import Array
from workbench.likelihood.term import Objective, Point, Quantity, added


@dataclass(frozen=True, eq=False)
class Sum:
    first: Objective
    second: Objective

    def evaluate(self, x: Array, order: int) -> Point:
        return added(x, [self.first.evaluate(x, order), self.second.evaluate(x, order)], order)


_SETTLED = 1e-11  # a step of the pivot, relative to its size


@dataclass(frozen=True, eq=False)
class Linear:
    gradient: Array
    offset: float = 0.0

    def evaluate(self, x: Array, order: int) -> Point:
        return Point(x, float(self.offset + self.gradient @ x), self.gradient, np.zeros((len(x) * (order > 1),) * 2))


@dataclass(frozen=True, eq=False)
class Element:
    """One value of a quantity, as a function of the parameters."""

    term: Quantity
    index: int

    def evaluate(self, x: Array, order: int) -> Point:
        return self.term.evaluate(x, order, (np.arange(self.term.length) == self.index).astype(float))


@dataclass(frozen=True, eq=False)
class Constrained:
    """The pivot coordinate is solved for, so that the quantity keeps the value that it has at `anchor`."""

    objective: Objective
    quantity: Objective
    anchor: Point  # of the quantity, with its gradient
    pivot: int

    def project(self, x: Array) -> Array | None:
        x, anchor, pivot = x.copy(), self.anchor, self.pivot
        x[pivot] -= anchor.gradient @ (x - anchor.x) / anchor.gradient[pivot]
        if isinstance(self.quantity, Linear):
            return x
        here = self.quantity.evaluate(x, 1)
        for _ in range(40):
            miss = here.value - anchor.value
            step = np.zeros_like(x)
            step[pivot] = -miss / here.gradient[pivot]
            if abs(step[pivot]) <= _SETTLED * (abs(x[pivot]) + abs(anchor.value / anchor.gradient[pivot])) or not miss:
                return np.asarray(here.x + step) if miss else here.x
            for length in 0.25 ** np.arange(10):
                trial = self.quantity.evaluate(here.x + length * step, 1)
                if trial.finite and abs(trial.value - anchor.value) < abs(miss):
                    break
            else:
                return None
            here = trial
        return None

    def evaluate(self, x: Array, order: int) -> Point:
        on_constraint = self.project(x)
        if on_constraint is None:
            return Point(x, -np.inf, np.full(len(x), np.nan), np.full((len(x),) * 2, np.nan))
        point = self.objective.evaluate(on_constraint, order)
        if order == 0:
            return point
        held = self.quantity.evaluate(on_constraint, order)
        tangent = np.eye(len(x))
        tangent[self.pivot] -= held.gradient / held.gradient[self.pivot]
        if order > 1:
            multiplier = point.gradient[self.pivot] / held.gradient[self.pivot]
            point = point._replace(hessian=tangent.T @ (point.hessian - multiplier * held.hessian) @ tangent)
        return point._replace(gradient=point.gradient @ tangent)
