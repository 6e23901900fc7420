"""The Laplace approximation with heavier tails, as a distribution to propose from."""

from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
from scipy.special import gammaln, softmax

from workbench.common.arrays import Array
from workbench.likelihood.term import Point
from workbench.optimize.curvature import Curvature
from workbench.posterior.draws import efficiency

_WIDE_SHARE = 0.06
_PILOT, _COSTLY_PILOT, _GLANCE = 4000, 1500, 100
_PARTS = 4  # of a mixture
_POINTS_FOR_EACH = 12  # effective points of a pilot run, for each dimension of each part


class Scored(Protocol):
    def totals(self, points: Array) -> Array: ...


class Target(Scored, Protocol):
    def evaluate(self, x: Array, order: int) -> Point: ...


@dataclass(frozen=True, eq=False)
class Proposal:
    """Two Student t distributions: one that fits, and a wide one that finds whatever the first would miss."""

    centre: Array
    root: Array
    df: float

    @classmethod
    def at_mode(cls, mode: Point) -> "Proposal":
        return cls(mode.x, Curvature.at(mode).covariance_factor, 30.0 + 10 * len(mode.x))

    @property
    def _components(self) -> tuple[tuple[float, float, float], ...]:
        return (1 - _WIDE_SHARE, self.df, 1.0), (_WIDE_SHARE, 3.0, 1.0 + 1 / np.sqrt(len(self.centre)))

    def draw(self, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """Points, and their log density."""
        _, df, scale = np.array(self._components)[(rng.random(count) < _WIDE_SHARE).astype(int)].T
        z = rng.standard_normal((count, len(self.centre))) * (scale * np.sqrt(df / rng.chisquare(df)))[:, None]
        return self.centre + z @ self.root.T, self._log_density(z)

    def log_density(self, points: Array) -> Array:
        return self._log_density(np.linalg.solve(self.root, (points - self.centre).T).T)

    def _log_density(self, z: Array) -> Array:
        size, distance = len(self.centre), (z**2).sum(axis=1)
        parts = [
            np.log(share)
            + gammaln((df + size) / 2)
            - gammaln(df / 2)
            - size / 2 * np.log(df * np.pi * scale**2)
            - (df + size) / 2 * np.log1p(distance / scale**2 / df)
            for share, df, scale in self._components
        ]
        return np.asarray(np.logaddexp(*parts) - np.linalg.slogdet(self.root)[1])

    def matched(self, points: Array, weights: Array) -> "Proposal":
        """With the weighted points' mean and covariance, worked out where this proposal is round."""
        z = np.linalg.solve(self.root, (points - self.centre).T)
        spread = np.atleast_2d(np.cov(z, aweights=weights, ddof=0)) + 1e-6 * np.eye(len(z))
        centre = self.centre + self.root @ np.average(z, axis=1, weights=weights)
        return Proposal(centre, self.root @ np.linalg.cholesky(spread), 5.0 + len(z))


@dataclass(frozen=True, eq=False)
class Mixture:
    """Several proposals, which together follow a posterior that is skewed or bent."""

    parts: tuple[Proposal, ...]
    shares: Array

    def draw(self, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
        counts = rng.multinomial(count, self.shares)
        points = rng.permutation(np.vstack([part.draw(n, rng)[0] for part, n in zip(self.parts, counts, strict=True)]))
        return points, self.log_density(points)

    def _by_part(self, points: Array) -> Array:
        return np.asarray(np.log(self.shares)[:, None] + [part.log_density(points) for part in self.parts])

    def log_density(self, points: Array) -> Array:
        return np.asarray(np.logaddexp.reduce(self._by_part(points)))

    @classmethod
    def fitted(cls, whole: Proposal, points: Array, weights: Array, rng: np.random.Generator) -> "Mixture":
        """By the EM algorithm. Each part leans toward the whole, lest it collapse; a wide one guards the tails."""
        seeds = rng.choice(len(points), _PARTS, replace=False, p=weights / weights.sum())
        found = cls(tuple(replace(whole, centre=points[i]) for i in seeds), np.full(_PARTS, 1 / _PARTS))
        for _ in range(15):
            masses = weights * (softmax(found._by_part(points), axis=0) + 0.01)
            found = cls(tuple(whole.matched(points, mass) for mass in masses), masses.sum(axis=1) / masses.sum())
        return cls((*found.parts, replace(whole, root=1.3 * whole.root, df=3.0)), np.append(0.8 * found.shares, 0.2))


type Proposing = Proposal | Mixture


def weighted_draws(target: Scored, proposal: Proposing, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
    points, log_density = proposal.draw(count, rng)
    return points, target.totals(points) - log_density


def adapted(target: Scored, proposal: Proposal, rng: np.random.Generator, costly: bool) -> tuple[Proposing, float]:
    """The best of the proposal and its refinements by pilot runs, with its efficiency."""
    size, enough = len(proposal.centre), 0.75 if costly else 0.9
    count = _COSTLY_PILOT if costly and size <= 10 else _PILOT
    points, log_weights = weighted_draws(target, proposal, _GLANCE if costly else count, rng)
    if costly and efficiency(log_weights) <= enough:
        points, log_weights = weighted_draws(target, proposal, count, rng)
    best: tuple[Proposing, float] = proposal, efficiency(log_weights)
    for attempt in range(3):
        may_mix = bool(attempt or costly) and best[1] < 0.7
        if best[1] > enough or not (better := refined(proposal, points, log_weights, may_mix, rng)):
            break
        points, log_weights = weighted_draws(target, better, count, rng)
        best, enough = max(best, (better, efficiency(log_weights)), key=lambda pair: pair[1]), 0.65
    return best


def refined(
    first: Proposal, points: Array, log_weights: Array, may_mix: bool, rng: np.random.Generator
) -> Proposing | None:
    """Fitted to weighted points, if they are worth enough. `first` gives the scale on which that is worked out."""
    effective, size = efficiency(log_weights) * len(points), len(first.centre)
    if effective < 2 * size:
        return None
    matched = first.matched(points, weights := np.exp(log_weights - log_weights.max()))
    is_enough = effective > _POINTS_FOR_EACH * _PARTS * size
    return Mixture.fitted(matched, points, weights, rng) if may_mix and is_enough else matched
