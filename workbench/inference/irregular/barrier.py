"""This module finds a supremum at which some rows are certain only while the other parameters keep to one side.

As a Weibull's shape goes to infinity in a stratum with no event, a censored row becomes certain if its time is below
exp(η), and impossible if it is above. The supremum is then a maximum under inequalities. At a large shape those rows'
own likelihood is a barrier function for them, so it is found as in an interior-point method (Fiacco and McCormick,
1968): by a path of maxima, each with the barrier steeper than the last.
"""

from dataclasses import dataclass, replace

import numpy as np

from workbench.common.arrays import Array
from workbench.inference.irregular.boundary import Optimum, axes_to_hold, climb
from workbench.inference.irregular.separation import drawn_back
from workbench.likelihood.term import Objective
from workbench.optimize.convergence import Stop, same_loglik

_STRIDE = 2.0  # on the scale of the log of a shape
_FEWEST_STRIDES = 5
_MOST_STRIDES = 16
_ORTHOGONAL = 1e-8  # a cosine between a gradient and a direction that counts as zero


@dataclass(frozen=True, eq=False)
class Barrier:
    """Rows whose likelihood becomes a wall as the parameters go to infinity in some direction."""

    direction: Array  # in which it steepens
    space: Array  # columns that span the directions which change no other row
    height: float = np.inf  # no log-likelihood at the barrier is above this

    def leaves_alone(self, gradients: Array) -> bool:
        """Return whether quantities with these gradients, given as rows, stay as they are on the way to the limit."""
        lengths = np.outer(np.linalg.norm(gradients, axis=1), np.linalg.norm(self.space, axis=0))
        return bool((np.abs(gradients @ self.space) <= _ORTHOGONAL * lengths).all())

    def within(self, axes: Array) -> "Barrier":
        """Return the same barrier in the coordinates of a subspace that holds it, given by orthonormal columns."""
        return replace(self, direction=self.direction @ axes, space=axes.T @ self.space)

    def climb(self, objective: Objective, start: Array, bounded: Array, fixed: tuple[int, ...] = ()) -> Optimum:
        """Return the end of the path of maxima.

        It never counts as converged, and counts as stationary only if the log-likelihood has stopped changing.
        """
        held = (*fixed, *axes_to_hold(self.space))
        optimum = climb(objective, drawn_back(start, self.space, bounded), bounded, fixed=held, value_only=True)
        path = []
        for stride in range(1, _MOST_STRIDES + 1):
            if not optimum.is_stationary:
                return optimum
            path.append(optimum.x)
            last_value = optimum.value
            x = self._next_start(objective, path)
            optimum = climb(objective, x, bounded, optimum.boundaries, held, value_only=True)
            if stride >= _FEWEST_STRIDES and abs(optimum.value - last_value) < same_loglik(last_value):
                return optimum.unconfirmed()
        return replace(optimum, stop=Stop.ITERATION_LIMIT)

    def _next_start(self, objective: Objective, path: list[Array]) -> Array:
        """Return the last maximum with the barrier steeper, and extrapolated along the path if that fits better."""
        steeper = path[-1] + _STRIDE * self.direction
        if len(path) < 3:
            return steeper
        # After k strides the distance from the barrier is about (a + bk)·shrinkageᵏ, whose steps obey this recurrence.
        earlier_step, latest_step = np.diff(path[-3:], axis=0) - _STRIDE * self.direction
        shrinkage = np.exp(-_STRIDE)
        extrapolated = steeper + 2 * shrinkage * latest_step - shrinkage**2 * earlier_step
        is_better = objective.evaluate(extrapolated, 0).value > objective.evaluate(steeper, 0).value
        return extrapolated if is_better else steeper
