"""The quick sampler: independence Metropolis from the Laplace approximation.

All proposals are scored at once, in blocks, and the Metropolis rule then corrects them exactly. It declines unless
its importance weights and its chains both pass their checks.
"""

import numpy as np

from workbench.arrays import Array
from workbench.density.density import Density
from workbench.density.term import Point
from workbench.posterior.draws import CHAINS, MOST_RHAT, WANTED_ESS, Draws, efficiency, smoothed
from workbench.posterior.proposal import Proposal, adapted, weighted_draws

METHOD = "independence Metropolis"
_LEAST_EFFICIENCY = 0.1
_COSTLY = 5000  # rows, from which every proposal counts
_BURN_IN = 20


def independence_metropolis(posterior: Density, mode: Point, rng: np.random.Generator) -> Draws | None:
    costly = posterior.length > _COSTLY or not posterior.row_terms
    proposal, expected = adapted(posterior, Proposal.at_mode(mode), rng, costly)
    if expected < _LEAST_EFFICIENCY:
        return None
    thinning = int(np.ceil(0.7 / expected if costly else 4 / expected))
    length = 600 if posterior.length > 1_000_000 and expected > 0.8 else 1000
    steps = _BURN_IN + length * thinning
    points, log_weights = weighted_draws(posterior, proposal, CHAINS * steps, rng)
    if not weights_are_sound(log_weights):
        return None
    visited = np.array([_walk(log_weights, range(c * steps, (c + 1) * steps), rng) for c in range(CHAINS)])
    kept = visited[:, _BURN_IN::thinning]
    log_posterior = log_weights[kept.ravel()] + proposal.log_density(points[kept.ravel()])
    draws = Draws(points[kept], METHOD, log_weights=log_weights, log_posterior=log_posterior)
    ess, rhat = draws.mixing
    return draws if ess >= WANTED_ESS and rhat <= MOST_RHAT else None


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
