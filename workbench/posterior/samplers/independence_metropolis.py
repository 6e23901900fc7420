"""The quick sampler: independence Metropolis from the Laplace approximation.

All proposals are scored at once, in blocks, and the Metropolis rule then corrects them exactly. It declines unless
its importance weights and its chains both pass their checks.
"""

import numpy as np

from workbench.common.arrays import Array
from workbench.likelihood.density import Density
from workbench.likelihood.term import Point
from workbench.posterior.draws import CHAINS, LENGTH, MOST_RHAT, WANTED_ESS, Draws, efficiency
from workbench.posterior.importance_weights import smoothed
from workbench.posterior.samplers.proposal import Proposal, Proposing, Scored, adapted, refined, weighted_draws
from workbench.posterior.samplers.large_tables import Expanded

METHOD = "independence Metropolis"
_LEAST_EFFICIENCY = 0.1
_COSTLY = 5000  # rows, from which every proposal counts
_BURN_IN = 20


def independence_metropolis(
    posterior: Scored, mode: Point, rng: np.random.Generator, wanted: int | None = None, costly: bool = False
) -> Draws | None:
    """It is judged on chains of the usual length, however few draws are wanted."""
    first = Proposal.at_mode(mode)
    scored = posterior.series.exact if isinstance(posterior, Expanded) else posterior
    rows = scored.length if isinstance(scored, Density) else 0
    costly |= isinstance(scored, Density) and (rows > _COSTLY or not scored.is_rowwise)
    proposal, expected = adapted(posterior, first, rng, costly)
    if expected < _LEAST_EFFICIENCY:
        return None
    thinning = int(np.ceil(0.7 / expected if costly else 4 / expected))
    length = max(600 if rows > 1_000_000 and expected > 0.8 else LENGTH, wanted or 0)
    for effort in (1, 3):
        steps = _BURN_IN + length * thinning * effort
        points, log_weights = weighted_draws(posterior, proposal, CHAINS * steps, rng)
        if weights_are_sound(log_weights):
            visited = np.array([_walk(log_weights, range(c * steps, (c + 1) * steps), rng) for c in range(CHAINS)])
            kept = visited[:, _BURN_IN :: thinning * effort]
            ess, rhat = (draws := _kept(points, log_weights, kept, proposal)).mixing
            if ess >= WANTED_ESS and rhat <= MOST_RHAT:
                return _kept(points, log_weights, kept[:, :wanted], proposal) if wanted else draws
        # A run that fails has shown where the proposal is thin.
        if efficiency(log_weights) < _LEAST_EFFICIENCY or not (
            better := refined(first, points, log_weights, True, rng)
        ):
            break
        proposal = better
    return None


def _kept(points: Array, log_weights: Array, kept: Array, proposal: Proposing) -> Draws:
    log_posterior = log_weights[kept.ravel()] + proposal.log_density(points[kept.ravel()])
    return Draws(points[kept], METHOD, {"lp": log_posterior.reshape(kept.shape)}, log_weights, log_posterior, kept)


def weights_are_sound(log_weights: Array) -> bool:
    """A heavy tail of weights is the sign of mass that the proposal rarely visits."""
    if not np.isfinite(log_weights.max()) or efficiency(log_weights) < _LEAST_EFFICIENCY:
        return False
    largest = 1 / np.exp(log_weights - log_weights.max()).mean()  # as a multiple of the mean weight
    return bool(largest < 10 or (smoothed(log_weights)[1] < 0.7 and largest < 0.004 * len(log_weights)))


def _walk(log_weights: Array, proposals: range, rng: np.random.Generator) -> list[int]:
    """Which proposal a chain is at, step by step."""
    weights, visited, here = log_weights.tolist(), [], proposals[0]
    for candidate, threshold in zip(proposals, np.log(rng.random(len(proposals))).tolist(), strict=True):
        if weights[candidate] > weights[here] + threshold:
            here = candidate
        visited.append(here)
    return visited
