"""Exact cross-validation of a row or a group that moves a hierarchy's posterior too far for its draws to be reweighted.

The predictive density of what is left out is a ratio of two evidences,

    p(left out | the rest) = p(all the data) / p(the rest).

Each is estimated by adaptive importance sampling over the parameters alone, with the latents integrated out.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from workbench.common.arrays import Array
from workbench.likelihood.marginal.lattice import Lattice
from workbench.posterior.importance_weights import weights_are_sound
from workbench.posterior.samplers.marginal_metropolis import GroupsIntegrated
from workbench.posterior.samplers.proposal import Proposal, Target, adapted, refined, weighted_draws

_MOST_POSTERIORS = 12
_MOST_ROWS = 20_000  # in all those posteriors together
_PROPOSALS = 4000
_ATTEMPTS = 5

# With less data the posterior is wider, so the first proposal is wider than the draws, and has heavy tails.
_WIDENING = 1.3
_FIRST_DF = 5.0


class ReducedPosterior(NamedTuple):
    """The posterior of the parameters without one set of latents and its rows, or without some of those rows."""

    whole: GroupsIntegrated
    set_number: int
    remainder: Lattice | None = None  # that set alone, with the rows that stay

    def totals(self, points: Array) -> Array:
        """Return the unnormalised log density at each row of points."""
        whole = self.whole
        totals = whole.totals(points)
        assert whole.latest is not None
        of_set = whole.latest.by_set[:, self.set_number]
        of_remainder: Array | float = 0.0
        if self.remainder is not None:
            of_remainder = self.remainder.integrals(points, whole.nodes, whole.rng).by_set[:, 0]
        return np.where(np.isfinite(totals), totals - of_set + of_remainder, -np.inf)


def may_redraw(whole: GroupsIntegrated, count: int) -> bool:
    """Return whether there are posteriors to draw afresh, and few enough for that to be quick."""
    return 0 < count <= _MOST_POSTERIORS and whole.model.likelihood.length * count <= _MOST_ROWS


def elpd_by_redrawing(whole: GroupsIntegrated, points: Array, reduced: list[ReducedPosterior]) -> Array:
    """Return the log predictive density of what each reduced posterior lacks, or NaN where it cannot be estimated.

    `points` are draws from the whole posterior, which shape the first proposal.
    """
    parameters = points[:, : whole.model.size]
    covariance_factor = np.linalg.cholesky(np.atleast_2d(np.cov(parameters.T)))
    first = Proposal(parameters.mean(axis=0), _WIDENING * covariance_factor, _FIRST_DF)
    with_all = _log_total_weight(whole, first, whole.rng)
    return np.array([with_all - _log_total_weight(target, first, whole.rng) for target in reduced])


def _log_total_weight(target: Target, first: Proposal, rng: np.random.Generator) -> float:
    """Return the log evidence plus log `_PROPOSALS`, which cancels in a ratio. It is NaN if no weights are sound."""
    proposal = adapted(target, first, rng, costly=True).proposal
    for _ in range(_ATTEMPTS):
        points, log_weights = weighted_draws(target, proposal, _PROPOSALS, rng)
        if weights_are_sound(log_weights):
            return float(logsumexp(log_weights))
        better = refined(first, points, log_weights, rng, may_mix=True)
        if better is None:
            break
        proposal = better
    return np.nan
