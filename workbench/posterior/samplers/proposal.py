"""This module holds the distributions that independent proposals are drawn from, and adapts them to a posterior.

The first proposal is the Laplace approximation with Student t tails. A small share of its draws come from a much wider
distribution, which keeps the weights in check where the first is too thin: the defensive mixture of Hesterberg (1995).

If a pilot run shows that it fits poorly, it takes the mean and the covariance of the weighted draws. If that is not
enough, several such distributions are fitted to them by the EM algorithm, much as in Cappé, Douc, Guillin, Marin and
Robert (2008), Adaptive importance sampling in general mixture classes.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

import numpy as np
from scipy.special import gammaln, softmax

from workbench.common.arrays import Array
from workbench.likelihood.term import Point
from workbench.optimize.curvature import Curvature
from workbench.posterior.importance_weights import efficiency

# One proposal
_WIDE_SHARE = 0.06
_WIDE_DF = 3.0
_RIDGE = 1e-6  # keeps the covariance of a few weighted points positive definite

# A mixture
_PARTS = 4
_EM_ITERATIONS = 15
_LEAST_MEMBERSHIP = 0.01  # of every point in every part, so that no part collapses on a few
_FITTED_SHARE, _GUARD_SHARE = 0.8, 0.2  # of the fitted parts together, and of one more that guards the tails
_GUARD_WIDENING = 1.3

# Pilot runs
_PILOT_POINTS = 4000
_COSTLY_PILOT_POINTS = 1500
_FEW_DIMENSIONS = 10  # for which the shorter pilot run will do
_GLANCE_POINTS = 100  # show whether a costly target needs a pilot run at all
_MOST_REFINEMENTS = 3
_POINTS_TO_MATCH = 2  # effective points for each dimension
_POINTS_TO_MIX = 12  # effective points for each dimension of each part

# Efficiencies
_GOOD_AT_FIRST = 0.9  # above which the first proposal is kept
_GOOD_AT_FIRST_IF_COSTLY = 0.75
_GOOD_ONCE_REFINED = 0.65
_MIX_BELOW = 0.7


class Target(Protocol):
    """An unnormalised log density that can be evaluated at many points at once."""

    def totals(self, points: Array) -> Array: ...


class DifferentiableTarget(Target, Protocol):
    """A target that also has derivatives, so that its mode can be found."""

    def evaluate(self, x: Array, order: int) -> Point: ...


class _StudentT(NamedTuple):
    share: float
    df: float
    scale: float


@dataclass(frozen=True, eq=False)
class Proposal:
    """A mixture of two Student t distributions: one that fits, and a wide one that finds what the first would miss."""

    centre: Array
    covariance_factor: Array
    df: float  # of the one that fits

    @classmethod
    def nearly_normal(cls, centre: Array, covariance_factor: Array) -> "Proposal":
        """Return a proposal with light tails. The more dimensions, the more a t's tails cost, so the lighter."""
        return cls(centre, covariance_factor, df=30.0 + 10 * len(centre))

    @classmethod
    def at_mode(cls, mode: Point) -> "Proposal":
        """Return the Laplace approximation at a mode, with slightly heavier tails."""
        return cls.nearly_normal(mode.x, Curvature.at(mode).covariance_factor)

    @property
    def _components(self) -> tuple[_StudentT, _StudentT]:
        fitting = _StudentT(1 - _WIDE_SHARE, self.df, scale=1.0)
        wide = _StudentT(_WIDE_SHARE, _WIDE_DF, scale=1.0 + 1 / np.sqrt(len(self.centre)))
        return fitting, wide

    def draw(self, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """Return so many points, and their log density."""
        fitting, wide = self._components
        is_wide = rng.random(count) < wide.share
        df = np.where(is_wide, wide.df, fitting.df)
        scale = np.where(is_wide, wide.scale, fitting.scale)
        normal = rng.standard_normal((count, len(self.centre)))
        z = normal * (scale * np.sqrt(df / rng.chisquare(df)))[:, None]
        return self.centre + z @ self.covariance_factor.T, self._log_density_of_standardised(z)

    def log_density(self, points: Array) -> Array:
        """Return the normalised log density at each row of points."""
        return self._log_density_of_standardised(self._standardised(points).T)

    def _standardised(self, points: Array) -> Array:
        """Return a column for each point, in the coordinates in which this proposal is spherical."""
        return np.linalg.solve(self.covariance_factor, (points - self.centre).T)

    def _log_density_of_standardised(self, z: Array) -> Array:
        size = len(self.centre)
        squared_distance = (z**2).sum(axis=1)
        of_components = [
            np.log(share)
            + gammaln((df + size) / 2)
            - gammaln(df / 2)
            - size / 2 * np.log(df * np.pi * scale**2)
            - (df + size) / 2 * np.log1p(squared_distance / scale**2 / df)
            for share, df, scale in self._components
        ]
        return np.asarray(np.logaddexp(*of_components) - np.linalg.slogdet(self.covariance_factor).logabsdet)

    def matched(self, points: Array, weights: Array) -> "Proposal":
        """Return a heavier-tailed proposal with the weighted points' mean and covariance.

        Those are worked out in this proposal's standardised coordinates, where they are well conditioned.
        """
        size = len(self.centre)
        z = self._standardised(points)
        covariance = np.atleast_2d(np.cov(z, aweights=weights, ddof=0)) + _RIDGE * np.eye(size)
        centre = self.centre + self.covariance_factor @ np.average(z, axis=1, weights=weights)
        return Proposal(centre, self.covariance_factor @ np.linalg.cholesky(covariance), df=5.0 + size)


@dataclass(frozen=True, eq=False)
class Mixture:
    """Several proposals, which together follow a posterior that is skewed or bent."""

    parts: tuple[Proposal, ...]
    shares: Array

    @classmethod
    def fitted(cls, whole: Proposal, points: Array, weights: Array, rng: np.random.Generator) -> "Mixture":
        """Return a mixture fitted to weighted points by the EM algorithm. `whole` is one proposal matched to them."""
        first_centres = points[rng.choice(len(points), _PARTS, replace=False, p=weights / weights.sum())]
        mixture = cls(tuple(replace(whole, centre=centre) for centre in first_centres), np.full(_PARTS, 1 / _PARTS))
        for _ in range(_EM_ITERATIONS):
            memberships = softmax(mixture._log_density_by_part(points), axis=0) + _LEAST_MEMBERSHIP
            masses = weights * memberships
            parts = tuple(whole.matched(points, mass) for mass in masses)
            mixture = cls(parts, masses.sum(axis=1) / masses.sum())
        guard = Proposal(whole.centre, _GUARD_WIDENING * whole.covariance_factor, _WIDE_DF)
        return cls((*mixture.parts, guard), np.append(_FITTED_SHARE * mixture.shares, _GUARD_SHARE))

    def draw(self, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """Return so many points in random order, and their log density."""
        by_part = []
        for part, part_count in zip(self.parts, rng.multinomial(count, self.shares), strict=True):
            part_points, _ = part.draw(part_count, rng)
            by_part.append(part_points)
        points = rng.permutation(np.vstack(by_part))
        return points, self.log_density(points)

    def log_density(self, points: Array) -> Array:
        """Return the normalised log density at each row of points."""
        return np.asarray(np.logaddexp.reduce(self._log_density_by_part(points)))

    def _log_density_by_part(self, points: Array) -> Array:
        return np.asarray(np.log(self.shares)[:, None] + [part.log_density(points) for part in self.parts])


type AnyProposal = Proposal | Mixture


class Adapted(NamedTuple):
    """A proposal, and the efficiency of its weights in a pilot run."""

    proposal: AnyProposal
    efficiency: float


def weighted_draws(target: Target, proposal: AnyProposal, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """Return so many points from the proposal, and their log importance weights."""
    points, log_density = proposal.draw(count, rng)
    return points, target.totals(points) - log_density


def adapted(target: Target, first: Proposal, rng: np.random.Generator, costly: bool) -> Adapted:
    """Return the most efficient of a first proposal and its refinements by pilot runs.

    A `costly` target has shorter pilot runs, is content with less, and goes straight to a mixture.
    """
    good_enough = _GOOD_AT_FIRST_IF_COSTLY if costly else _GOOD_AT_FIRST
    count = _COSTLY_PILOT_POINTS if costly and len(first.centre) <= _FEW_DIMENSIONS else _PILOT_POINTS
    if costly:
        _, log_weights = weighted_draws(target, first, _GLANCE_POINTS, rng)
        if efficiency(log_weights) > good_enough:
            return Adapted(first, efficiency(log_weights))

    points, log_weights = weighted_draws(target, first, count, rng)
    best = Adapted(first, efficiency(log_weights))
    for refinement in range(_MOST_REFINEMENTS):
        if best.efficiency > good_enough:
            break
        may_mix = (costly or refinement > 0) and best.efficiency < _MIX_BELOW
        proposal = refined(first, points, log_weights, rng, may_mix=may_mix)
        if proposal is None:
            break
        points, log_weights = weighted_draws(target, proposal, count, rng)
        candidate = Adapted(proposal, efficiency(log_weights))
        if candidate.efficiency > best.efficiency:
            best = candidate
        good_enough = _GOOD_ONCE_REFINED
    return best


def refined(
    first: Proposal, points: Array, log_weights: Array, rng: np.random.Generator, *, may_mix: bool
) -> AnyProposal | None:
    """Return a proposal fitted to weighted points, or None if their effective number is too small.

    `first` only gives the coordinates in which that is worked out.
    """
    size = len(first.centre)
    effective_points = efficiency(log_weights) * len(points)
    if effective_points < _POINTS_TO_MATCH * size:
        return None
    weights = np.exp(log_weights - log_weights.max())
    matched = first.matched(points, weights)
    if may_mix and effective_points > _POINTS_TO_MIX * _PARTS * size:
        return Mixture.fitted(matched, points, weights, rng)
    return matched
