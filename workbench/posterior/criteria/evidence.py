"""The log marginal likelihood, its Monte Carlo error, and how it moves with the width of the priors."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logsumexp

from workbench.common.arrays import Array
from workbench.likelihood.density import Density
from workbench.likelihood.model import CompiledModel
from workbench.likelihood.term import Point, added
from workbench.posterior.arviz import array_stats
from workbench.posterior.draws import Draws, efficiency
from workbench.posterior.samplers.independence_metropolis import weights_are_sound
from workbench.posterior.samplers.modes import regular_mode
from workbench.posterior.samplers.proposal import Proposal, Target, adapted, weighted_draws


class Evidence(NamedTuple):
    value: float
    error: float


def log_evidence(posterior: Density, draws: Draws, rng: np.random.Generator) -> Evidence:
    return _bridge(posterior, draws, rng) if draws.log_weights is None else _mean_weight(draws.log_weights)


def _mean_weight(log_weights: Array) -> Evidence:
    error = np.sqrt(max(1 / efficiency(log_weights) - 1, 0.0) / len(log_weights))
    return Evidence(float(logsumexp(log_weights) - np.log(len(log_weights))), float(error))


def evidence_by_importance(
    target: Target, start: Array, bounded: Array, rng: np.random.Generator, costly: bool = False
) -> Evidence | None:
    mode = regular_mode(target, start, bounded)
    if mode is None:
        return None
    proposal = adapted(target, Proposal.at_mode(mode), rng, costly)[0]
    _, log_weights = weighted_draws(target, proposal, 2000 if costly else 8000, rng)
    return _mean_weight(log_weights) if weights_are_sound(log_weights) else None


def _bridge(posterior: Density, draws: Draws, rng: np.random.Generator) -> Evidence:
    """Meng and Wong's optimal bridge. Half of each chain shapes the proposal, and the other half estimates."""
    shaping, kept = np.array_split(draws.chains, 2, axis=1)
    shaping, size = shaping.reshape(-1, shaping.shape[-1]), shaping.shape[-1]
    root = np.linalg.qr((shaping - shaping.mean(axis=0)) / np.sqrt(len(shaping)), mode="r").T
    proposal, points = Proposal(shaping.mean(axis=0), root, 30.0 + 10 * size), kept.reshape(-1, size)
    at_draws = posterior.totals(points) - proposal.log_density(points)
    _, at_proposals = weighted_draws(posterior, proposal, len(points), rng)
    value = float(np.median(at_draws))
    for _ in range(200):
        up, down = expit(at_proposals - value), expit(value - at_draws)
        value += float(np.log(up.mean() / down.mean()))
    effective = float(array_stats.ess(down.reshape(len(kept), -1), method="mean"))
    return Evidence(
        value, float(np.sqrt(up.var() / up.mean() ** 2 / len(up) + down.var() / down.mean() ** 2 / effective))
    )


@dataclass(frozen=True, eq=False)
class _Stretched:
    """The posterior under a prior stretched about its mode, on the unconstrained scale. It still sums to one."""

    likelihood: Density
    prior: Density
    centre: Array
    factor: float

    def log_prior(self, points: Array) -> Array:
        shrunk = self.centre + (points[:, : len(self.centre)] - self.centre) / self.factor
        return np.asarray(self.prior.totals(shrunk) - len(self.centre) * np.log(self.factor))

    def totals(self, points: Array) -> Array:
        return np.asarray(self.likelihood.totals(points) + self.log_prior(points))

    def evaluate(self, x: Array, order: int) -> Point:
        _, value, gradient, hessian, _ = self.prior.evaluate(self.centre + (x - self.centre) / self.factor, order)
        prior = Point(x, value - len(x) * np.log(self.factor), gradient / self.factor, hessian / self.factor**2)
        return added(x, [self.likelihood.evaluate(x, order), prior], order)


def under_stretched_priors(
    model: CompiledModel, draws: Draws, evidence: float, factors: tuple[float, ...], rng: np.random.Generator
) -> list[float | None]:
    """By reweighting the draws where they cover the new posterior, and by sampling it afresh where they do not."""
    prior = model.prior + model.log_jacobian
    mode = regular_mode(prior, model.start[: model.size], model.bounded)
    centre, found = model.start[: model.size] if mode is None else mode.x, list[float | None]()
    for factor in factors:
        target = _Stretched(model.likelihood, prior, centre, factor)
        log_ratios = target.log_prior(draws.points) - prior.totals(draws.points)
        if efficiency(log_ratios) > 0.3 and weights_are_sound(log_ratios):
            found.append(evidence + _mean_weight(log_ratios).value)
        else:
            start, costly = draws.points.mean(axis=0), not model.likelihood.is_rowwise
            fresh = evidence_by_importance(target, start, model.bounded, rng, costly) if model.kind.sums_rows else None
            found.append(fresh and fresh.value)
    return found
