"""Leaving out a row or a group that moves a hierarchy's posterior too far for its draws to serve."""

from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from workbench.common.arrays import Array
from workbench.likelihood.marginal.lattice import Lattice
from workbench.posterior.samplers.independence_metropolis import weights_are_sound
from workbench.posterior.samplers.marginal_metropolis import GroupsIntegrated
from workbench.posterior.samplers.proposal import Proposal, Proposing, Scored, adapted, refined, weighted_draws

_MOST, _MOST_ROWS = 12, 20_000  # posteriors to draw afresh, and their rows in all
_DRAWS, _ATTEMPTS = 4000, 5


class Without(NamedTuple):
    """The posterior without one set of latents and its rows, or with only `rest` in their place."""

    whole: GroupsIntegrated
    number: int
    rest: Lattice | None = None

    def totals(self, points: Array) -> Array:
        totals, whole = self.whole.totals(points), self.whole
        assert whole.latest
        rest = self.rest.integrals(points, whole.nodes, whole.rng).each[:, 0] if self.rest else 0.0
        return np.where(np.isfinite(totals), totals - whole.latest.each[:, self.number] + rest, -np.inf)


def may_redraw(whole: GroupsIntegrated, count: int) -> bool:
    return 0 < count <= _MOST and whole.model.likelihood.length * count <= _MOST_ROWS


def redrawn(whole: GroupsIntegrated, points: Array, lesser: list[Without]) -> Array:
    """The log predictive density of what each lacks, as a ratio of evidences. NaN where that fails too."""
    points = points[:, : whole.model.size]
    start = Proposal(points.mean(axis=0), 1.3 * np.linalg.cholesky(np.atleast_2d(np.cov(points.T))), 5.0)

    def log_evidence(target: Scored) -> float:
        proposal: Proposing | None = adapted(target, start, whole.rng, True)[0]
        for _ in range(_ATTEMPTS):
            if proposal is None:
                break
            drawn, log_weights = weighted_draws(target, proposal, _DRAWS, whole.rng)
            if weights_are_sound(log_weights):
                return float(logsumexp(log_weights))
            proposal = refined(start, drawn, log_weights, True, whole.rng)
        return np.nan

    with_all = log_evidence(whole)
    return np.array([with_all - log_evidence(target) for target in lesser])
