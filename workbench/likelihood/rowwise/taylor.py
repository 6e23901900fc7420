"""A sum over many rows at many nearby points, by a Taylor series that is checked against the sum itself.

The more rows there are, the narrower the posterior is, and the nearer the sum f is to a polynomial across it. With
x = centre + R·z, where R is a covariance factor of the points, and d = x − centre,

    f(x) ≈ f + gᵀd + ½ dᵀHd + Σ fⱼₖₘ zⱼzₖzₘ / 6 + Σ fⱼⱼₖₘ zⱼ²zₖzₘ · (its orderings) / 24.

The third and fourth derivatives are differences of the exact Hessian along each axis of z, so the fourth derivatives
in four different axes are left out. The series is compared with the sum at the points where it is likeliest to be
wrong, and is abandoned if it fails. Points that lie far out always get the sum itself.
"""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np
from scipy.special import chdtri

from workbench.common.arrays import Array
from workbench.likelihood.term import Point

MOST_COORDINATES = 80  # the series costs two Hessians for each, and has their cube of coefficients
_FEWEST_POINTS = 400  # fewer do not repay those Hessians
_DIFFERENCE_STEP = 1.5  # in standard deviations
_SHARE_OUTSIDE = 3e-4  # of a normal distribution's points lie beyond the radius within which the series is used
_CHECKS_OF_EACH_KIND = 16


def series_radius(size: int) -> float:
    """Return the distance from the centre, in standard deviations, within which a series in `size` axes is used."""
    return float(np.sqrt(chdtri(size, _SHARE_OUTSIDE)))


class Summed(Protocol):
    """A scalar function that can be evaluated at many points at once, or at one with its derivatives."""

    def totals(self, points: Array) -> Array: ...

    def evaluate(self, x: Array, order: int) -> Point: ...


class _HigherTerms(NamedTuple):
    cubic: Array  # entry (j, k, m) multiplies zⱼzₖzₘ
    quartic: Array  # entry (j, k, m) multiplies zⱼ²zₖzₘ


@dataclass(eq=False)
class Expansion:
    """The series of a function about a centre, which stands in for the function for as long as it passes its checks."""

    exact: Summed
    centre: Array
    covariance_factor: Array  # R, in x = centre + R·z
    tolerance: float  # the largest error allowed at a point that is checked
    is_quadratic: bool = False  # whether to try the second order first, and go on to the fourth only if that fails
    has_failed: bool = field(default=False, init=False)

    @cached_property
    def _at_centre(self) -> Point:
        return self.exact.evaluate(self.centre, 2)

    def _hessians_at(self, step: float) -> Array:
        """Return the Hessian in x at that step along each axis of z."""
        axes = self.covariance_factor.T
        return np.array([self.exact.evaluate(self.centre + step * axis, 2).hessian for axis in axes])

    @cached_property
    def _higher_terms(self) -> _HigherTerms:
        factor = self.covariance_factor
        up = self._hessians_at(_DIFFERENCE_STEP)
        down = self._hessians_at(-_DIFFERENCE_STEP)
        third = factor.T @ (up - down) @ factor / (2 * _DIFFERENCE_STEP)
        fourth = factor.T @ (up + down - 2 * self._at_centre.hessian) @ factor / _DIFFERENCE_STEP**2
        # How many of the orderings of (j, j, k, m) each entry stands for.
        j, k, m = np.indices(third.shape, sparse=True)
        orderings = np.select([(j == k) & (j == m), (j == k) | (j == m), k == m], [1, 2, 3], 6)
        return _HigherTerms(third / 6, fourth * orderings / 24)

    def _beyond_quadratic(self, z: Array) -> Array:
        total = np.zeros(len(z))
        if not self.is_quadratic:
            for z_j, cubic, quartic in zip(z.T, *self._higher_terms, strict=True):
                total += z_j * (np.vecdot(z @ cubic, z) + z_j * np.vecdot(z @ quartic, z))
        return total

    def _is_worth_trying(self, count: int) -> bool:
        is_paid_for = "_higher_terms" in vars(self)
        if self.has_failed or (count < _FEWEST_POINTS and not is_paid_for):
            return False
        return 0 < self.covariance_factor.shape[1] <= MOST_COORDINATES and self._at_centre.finite

    def totals(self, points: Array) -> Array:
        """Return the function at each row of `points`: by the series where that serves, and otherwise exactly."""
        if not self._is_worth_trying(len(points)):
            return self.exact.totals(points)
        at_centre = self._at_centre
        moves = points - self.centre
        z = np.linalg.solve(self.covariance_factor, moves.T).T
        higher = self._beyond_quadratic(z)
        values = at_centre.value + np.vecdot(moves, at_centre.gradient + moves @ at_centre.hessian / 2) + higher
        squared_distances = np.vecdot(z, z)
        is_inside = squared_distances < series_radius(z.shape[1]) ** 2

        # The series is likeliest to be wrong furthest out, where its last terms are largest, and at its extremes.
        checked = _highest_by_each([squared_distances, abs(higher), values, -values], is_inside)
        exact_values = self.exact.totals(points[checked])
        agrees = np.abs(exact_values - values[checked]) <= self.tolerance
        if not agrees[is_inside[checked]].all():
            if self.is_quadratic:
                self.is_quadratic = False
            else:
                self.has_failed = True
            return self.totals(points)

        values[checked] = exact_values
        is_pending = ~is_inside
        is_pending[checked] = False
        if is_pending.any():
            values[is_pending] = self.exact.totals(points[is_pending])
        return np.asarray(values)


def _highest_by_each(measures: list[Array], is_eligible: Array) -> Array:
    """Return the indices of the points that rank highest by any of the measures, taking eligible ones first."""
    highest = [np.argsort(np.where(is_eligible, -measure, np.inf))[:_CHECKS_OF_EACH_KIND] for measure in measures]
    return np.unique(np.concatenate(highest))
