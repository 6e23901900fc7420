"""A supremum at which some rows are certain only while the other parameters stay on their side of a barrier.

As a Weibull's shape goes to infinity in a stratum with no event, a censored row becomes certain if its time is below
exp(η), and impossible if it is above. The supremum is then a maximum under inequalities. At a large shape those rows'
own likelihood is a barrier function for them, so it is found as in an interior-point method: by a path of maxima, each
with the barrier steeper than the last.
"""

from dataclasses import dataclass, replace

import numpy as np

from workbench.common.arrays import Array
from workbench.inference.irregular.boundary import Optimum, axes_to_hold, climb
from workbench.likelihood.term import Objective
from workbench.optimize.convergence import same_loglik

_STRIDE = 2.0  # on the scale of the log of a shape
_FEWEST_STRIDES, _MOST_STRIDES = 5, 16
_CANCELLED = 1e-8  # a slope along a direction, as a share of the two lengths


@dataclass(frozen=True, eq=False)
class Barrier:
    direction: Array  # in which it steepens
    space: Array  # columns that span the directions which change no other row
    height: float = np.inf  # no log-likelihood at the barrier is above this

    def leaves_alone(self, gradients: Array) -> bool:
        """Whether quantities with these gradients, given as rows, stay as they are on the way to the limit."""
        lengths = np.outer(np.linalg.norm(gradients, axis=1), np.linalg.norm(self.space, axis=0))
        return bool((np.abs(gradients @ self.space) <= _CANCELLED * lengths).all())

    def within(self, axes: Array) -> "Barrier":
        """The same barrier in the coordinates of a subspace that holds it, given by orthonormal columns."""
        return replace(self, direction=self.direction @ axes, space=axes.T @ self.space)

    def climb(self, objective: Objective, start: Array, bounded: Array, fixed: tuple[int, ...] = ()) -> Optimum:
        """The end of the path. It is `level` only if the log-likelihood has stopped changing there."""
        held = (*fixed, *axes_to_hold(self.space))
        x = start - self.space @ np.linalg.lstsq(self.space, start * ~bounded)[0]
        optimum = climb(objective, x, bounded, fixed=held, value_only=True)
        path = []
        for stride in range(1, _MOST_STRIDES + 1):
            if not optimum.level:
                break
            path.append(optimum.x)
            before, x = optimum.value, self._next_start(objective, path)
            optimum = climb(objective, x, bounded, optimum.boundaries, held, value_only=True)
            if stride >= _FEWEST_STRIDES and abs(optimum.value - before) < same_loglik(before):
                return replace(optimum, converged=False)
        return replace(optimum, level=False, converged=False)

    def _next_start(self, objective: Objective, path: list[Array]) -> Array:
        """The last maximum with the barrier steeper, and moved on as the path has gone, if that fits better."""
        steeper = path[-1] + _STRIDE * self.direction
        if len(path) < 3:
            return steeper
        # After k strides the distance from the barrier is about (a + bk)·shrinkageᵏ, whose steps obey this recurrence.
        earlier, latest = np.diff(path[-3:], axis=0) - _STRIDE * self.direction
        shrinkage = np.exp(-_STRIDE)
        onward = steeper + 2 * shrinkage * latest - shrinkage**2 * earlier
        return onward if objective.evaluate(onward, 0).value > objective.evaluate(steeper, 0).value else steeper
