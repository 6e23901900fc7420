"""Independence Metropolis-Hastings, with proposals from an adapted Laplace approximation (Tierney, 1994).

A chain at x moves to the proposal x′ with probability min(1, w(x′) / w(x)), where w is the posterior's density over
the proposal's. No proposal depends on where the chain is. So all are evaluated at once, in blocks, and the chain is
then a quick pass over their weights. It needs no gradient and no compiler, and its weights also give the evidence.

The adaptation ends before the chains begin, so they are exact. But they stick wherever the proposal is too thin. The
sampler therefore declines unless both its importance weights and its chains pass their checks, and NUTS takes over.
"""

from typing import NamedTuple

import numpy as np

from workbench.common.arrays import Array
from workbench.likelihood.density import Density
from workbench.likelihood.term import Point
from workbench.posterior.draws import CHAIN_LENGTH, CHAINS, LEAST_ESS, MOST_RHAT, WANTED_ESS, Draws
from workbench.posterior.importance_weights import LEAST_EFFICIENCY, efficiency, weights_are_sound
from workbench.posterior.samplers.large_tables import SeriesPosterior
from workbench.posterior.samplers.proposal import AnyProposal, Proposal, Target, adapted, refined, weighted_draws

METHOD = "independence Metropolis"

_BURN_IN = 20
_THINNING_MULTIPLES = (1, 3)  # in the first attempt, and in the second

# The chains are thinned so that each kept draw has this many effective proposals behind it.
_PROPOSALS_PER_DRAW = 4
_COSTLY_PROPOSALS_PER_DRAW = 0.7
_COSTLY_ROWS = 5000

# On a huge table with a very efficient proposal, shorter chains reach the wanted ESS.
_HUGE_ROWS = 1_000_000
_HIGH_EFFICIENCY = 0.8
_SHORT_CHAIN_LENGTH = 600

_SHORTEST_CHAIN_LENGTH = 300  # at which R-hat seldom passes its limit by chance


class _Attempt(NamedTuple):
    length: int  # of each chain, once it is thinned
    thinning: int
    least_ess: float


def independence_metropolis(
    posterior: Target,
    mode: Point,
    rng: np.random.Generator,
    wanted: int | None = None,
    costly: bool = False,
    least_per_draw: float = 0.0,
    share: int | None = None,
) -> Draws | None:
    """Return draws from a posterior with one mode, or None if they would not be reliable.

    Parameters
    ----------
    posterior
        Its unnormalised log density.
    mode
        Its mode, with the Hessian.
    wanted
        The number of draws in each chain, if not the usual. However few, chains of the usual length are checked.
    costly
        Whether to spare evaluations. They are spared anyway for many rows, or rows that depend on one another.
    least_per_draw
        The effective proposals that each draw is to have behind it, even if they are spared.
    share
        The number of draws that each chain is to add to a mixture of posteriors, if that is their use. Evaluations are
        then spared, and chains are tried first that are just long enough to be checked.
    """
    rows, costly = 0, costly or share is not None
    density = posterior.series.exact if isinstance(posterior, SeriesPosterior) else posterior
    if isinstance(density, Density):
        rows = density.length
        costly = costly or rows > _COSTLY_ROWS or not density.is_rowwise

    first = Proposal.at_mode(mode)
    proposal, pilot_efficiency = adapted(posterior, first, rng, costly)
    if pilot_efficiency < LEAST_EFFICIENCY:
        return None
    proposals_per_draw = max(_COSTLY_PROPOSALS_PER_DRAW if costly else _PROPOSALS_PER_DRAW, least_per_draw)
    least_thinning = int(np.ceil(proposals_per_draw / pilot_efficiency))
    length = max(_usual_length(rows, pilot_efficiency), wanted or 0)

    attempts = [_Attempt(length, least_thinning * multiple, WANTED_ESS) for multiple in _THINNING_MULTIPLES]
    if share is not None and share < length:
        attempts.insert(0, _Attempt(max(share, _SHORTEST_CHAIN_LENGTH), least_thinning, LEAST_ESS))

    for length, thinning, least_ess in attempts:
        points, log_weights = weighted_draws(posterior, proposal, CHAINS * (_BURN_IN + length * thinning), rng)
        if weights_are_sound(log_weights):
            kept = run_chains(log_weights, rng)[:, _BURN_IN::thinning]
            draws = _as_draws(points, log_weights, kept, proposal)
            if draws.mixing.ess >= least_ess and draws.mixing.rhat <= MOST_RHAT:
                return _as_draws(points, log_weights, kept[:, :wanted], proposal) if wanted else draws
        if efficiency(log_weights) < LEAST_EFFICIENCY:
            break
        # An attempt that fails has shown where the proposal is thin.
        better = refined(first, points, log_weights, rng, may_mix=True)
        if better is None:
            break
        proposal = better
    return None


def _usual_length(rows: int, pilot_efficiency: float) -> int:
    if rows > _HUGE_ROWS and pilot_efficiency > _HIGH_EFFICIENCY:
        return _SHORT_CHAIN_LENGTH
    return CHAIN_LENGTH


def run_chains(log_weights: Array, rng: np.random.Generator) -> Array:
    """Return which proposal each chain is at after each step. The chains take equal runs of the proposals."""
    steps = len(log_weights) // CHAINS
    as_list = log_weights.tolist()  # a loop reads Python's floats much faster than NumPy's
    return np.array([_run_chain(as_list, range(chain * steps, (chain + 1) * steps), rng) for chain in range(CHAINS)])


def _run_chain(log_weights: list[float], candidates: range, rng: np.random.Generator) -> list[int]:
    log_uniforms = np.log(rng.random(len(candidates))).tolist()
    current = candidates[0]
    visited = []
    for candidate, log_uniform in zip(candidates, log_uniforms, strict=True):
        if log_weights[candidate] > log_weights[current] + log_uniform:
            current = candidate
        visited.append(current)
    return visited


def _as_draws(points: Array, log_weights: Array, kept: Array, proposal: AnyProposal) -> Draws:
    """Return the proposals that `kept` names, by chain and draw."""
    log_posterior = log_weights[kept.ravel()] + proposal.log_density(points[kept.ravel()])
    return Draws(
        chains=points[kept],
        method=METHOD,
        statistics={"lp": log_posterior.reshape(kept.shape)},
        log_weights=log_weights,
        log_posterior=log_posterior,
        proposal_indices=kept,
    )
