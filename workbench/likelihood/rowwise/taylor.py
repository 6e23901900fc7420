"""A sum over many rows, at many points that lie close together: by its Taylor series, checked against the sum itself.

The more rows there are, the narrower the posterior, and the nearer the sum is to a polynomial across it.
"""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Protocol

import numpy as np
from scipy.special import chdtri

from workbench.common.arrays import Array
from workbench.likelihood.term import Point

MOST_COORDINATES = 80
_FEWEST_POINTS = 400
_STEP = 1.5  # standard deviations, at which the Hessian's differences are taken
_OUTSIDE = 3e-4  # of a normal's points lie beyond the series' reach
_CHECKED = 16  # points of each kind


def reach_of(size: int) -> float:
    """Of a series in so many coordinates, in standard deviations."""
    return float(np.sqrt(chdtri(size, _OUTSIDE)))


class Summed(Protocol):
    def totals(self, points: Array) -> Array: ...

    def evaluate(self, x: Array, order: int) -> Point: ...


@dataclass(eq=False)
class Expansion:
    """To the fourth order, in z where x = centre + root·z."""

    exact: Summed
    centre: Array
    root: Array
    tolerance: float
    is_quadratic: bool = False  # at first; it goes on to the fourth order if that is not enough
    has_failed: bool = field(default=False, init=False)

    @cached_property
    def _point(self) -> Point:
        return self.exact.evaluate(self.centre, 2)

    @cached_property
    def _higher(self) -> tuple[Array, Array]:
        """Third derivatives, and those fourth ones in which some axis comes twice, from the Hessian on either side."""
        up, down = (
            np.array([self.exact.evaluate(self.centre + side * axis, 2).hessian for axis in self.root.T])
            for side in (_STEP, -_STEP)
        )
        third = self.root.T @ (up - down) @ self.root / (2 * _STEP)
        fourth = self.root.T @ (up + down - 2 * self._point.hessian) @ self.root / _STEP**2
        # How many of the 24 orderings each entry stands for.
        j, k, m = np.indices(third.shape, sparse=True)
        return third / 6, fourth * np.select([(j == k) & (j == m), (j == k) | (j == m), k == m], [1, 2, 3], 6) / 24

    def _beyond_quadratic(self, z: Array) -> Array:
        total = np.zeros(len(z))
        for along, third, fourth in () if self.is_quadratic else zip(z.T, *self._higher, strict=True):
            total += along * (np.vecdot(z @ third, z) + along * np.vecdot(z @ fourth, z))
        return total

    def totals(self, points: Array) -> Array:
        size, count = self.root.shape[1], len(points)
        is_worth_it = count >= _FEWEST_POINTS or "_higher" in vars(self)
        if self.has_failed or not is_worth_it or not 0 < size <= MOST_COORDINATES or not self._point.finite:
            return self.exact.totals(points)
        moves = points - self.centre
        z = np.linalg.solve(self.root, moves.T).T
        reach, beyond = np.vecdot(z, z), self._beyond_quadratic(z)
        found = self._point.value + np.vecdot(moves, self._point.gradient + moves @ self._point.hessian / 2) + beyond
        is_inside = reach < reach_of(size) ** 2
        # Where the series is likeliest to be wrong: furthest out, where its last terms are largest, and at its ends.
        doubts = (
            np.argsort(np.where(is_inside, -own, np.inf))[:_CHECKED] for own in (reach, abs(beyond), found, -found)
        )
        checked = np.unique(np.concatenate(list(doubts)))
        values = self.exact.totals(points[checked])
        if not (np.abs(values - found[checked]) <= self.tolerance)[is_inside[checked]].all():
            self.has_failed, self.is_quadratic = not self.is_quadratic, False
            return self.totals(points)
        found[checked], is_inside[checked] = values, True
        if not is_inside.all():
            found[~is_inside] = self.exact.totals(points[~is_inside])
        return np.asarray(found)
