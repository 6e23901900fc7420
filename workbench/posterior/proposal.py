"""The Laplace approximation with heavier tails, as a distribution to propose from."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy.special import gammaln

from workbench.arrays import Array
from workbench.density.term import Point
from workbench.inference.curvature import Curvature
from workbench.posterior.draws import efficiency

_WIDE_SHARE = 0.06
_PILOT = 4000


class Target(Protocol):
    def evaluate(self, x: Array, order: int) -> Point: ...

    def totals(self, points: Array) -> Array: ...


@dataclass(frozen=True, eq=False)
class Proposal:
    """Two Student t distributions: one that fits, and a wide one that finds whatever the first would miss."""

    centre: Array
    root: Array
    df: float

    @classmethod
    def at_mode(cls, mode: Point) -> "Proposal":
        return cls(mode.x, Curvature.at(mode).root, 30.0 + 10 * len(mode.x))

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

    def matched(self, points: Array, log_weights: Array) -> "Proposal":
        """With the weighted points' mean and covariance, worked out where this proposal is round."""
        weights = np.exp(log_weights - log_weights.max())
        z = np.linalg.solve(self.root, (points - self.centre).T)
        spread = np.atleast_2d(np.cov(z, aweights=weights, ddof=0)) + 1e-6 * np.eye(len(z))
        centre = self.centre + self.root @ np.average(z, axis=1, weights=weights)
        return Proposal(centre, self.root @ np.linalg.cholesky(spread), 5.0 + len(z))


def weighted_draws(target: Target, proposal: Proposal, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
    points, log_density = proposal.draw(count, rng)
    return points, target.totals(points) - log_density


def adapted(target: Target, proposal: Proposal, rng: np.random.Generator, costly: bool) -> tuple[Proposal, float]:
    """The best of the proposal and its refinements by pilot runs, with its efficiency."""
    points, log_weights = weighted_draws(target, proposal, 100 if costly else _PILOT, rng)
    best = proposal, efficiency(log_weights)
    if best[1] > (0.75 if costly else 0.9):
        return best
    if costly:
        points, log_weights = weighted_draws(target, proposal, _PILOT, rng)
        best = proposal, efficiency(log_weights)
    for _ in range(3):
        if efficiency(log_weights) * _PILOT < 2 * len(proposal.centre):
            break
        proposal = proposal.matched(points, log_weights)
        points, log_weights = weighted_draws(target, proposal, _PILOT, rng)
        if efficiency(log_weights) > best[1]:
            best = proposal, efficiency(log_weights)
    return best
