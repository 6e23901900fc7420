"""The evidence, or marginal likelihood, Z = ∫ p(y | θ) p(θ) dθ, and how it moves with the width of the priors.

With independent proposals from q, Z is the mean of the importance weights p(y | θ) p(θ) / q(θ), which the Metropolis
samplers have already worked out. Other draws have no weights, so they go through the optimal bridge of Meng and
Wong (1996), whose error is that of Frühwirth-Schnatter (2004).
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logsumexp

from workbench.common.arrays import Array
from workbench.likelihood.density import Density
from workbench.likelihood.model import CompiledModel
from workbench.likelihood.term import Point, added
from workbench.posterior.arviz import array_stats
from workbench.posterior.draws import Draws
from workbench.posterior.importance_weights import efficiency, weights_are_sound
from workbench.posterior.samplers.modes import regular_mode
from workbench.posterior.samplers.proposal import DifferentiableTarget, Proposal, adapted, weighted_draws

_PROPOSALS = 8000
_COSTLY_PROPOSALS = 2000
_UNADAPTED_PROPOSALS = 1000
_BRIDGE_ITERATIONS = 200  # each is cheap, so there is no test of convergence
_REWEIGHTING_EFFICIENCY = 0.3  # above which the draws cover the posterior under another prior


class Evidence(NamedTuple):
    """An estimate of log Z, and its Monte Carlo standard error."""

    value: float
    error: float


def log_evidence(posterior: Density, draws: Draws, rng: np.random.Generator) -> Evidence:
    """Return the log evidence, from the sampler's importance weights if it had any, or else by bridge sampling."""
    if draws.log_weights is None:
        return _bridge_sampling(posterior, draws, rng)
    return _log_mean_weight(draws.log_weights)


def evidence_by_importance(
    target: DifferentiableTarget,
    start: Array,
    bounded: Array,
    rng: np.random.Generator,
    costly: bool = False,
    skew: Array | None = None,
) -> Evidence | None:
    """Return the log evidence of a posterior that has no draws yet, by importance sampling about its mode.

    The search for the mode begins at `start`. The result is None if there is no regular mode, or if the weights are
    unsound. A `costly` target is evaluated at fewer points. `skew` is about how far the mean lies from the mode, and
    is given where the dimensions are too many for a pilot run to find that out.
    """
    mode = regular_mode(target, start, bounded)
    if mode is None:
        return None
    first = Proposal.at_mode(mode)
    if skew is None:
        proposal = adapted(target, first, rng, costly).proposal
        count = _COSTLY_PROPOSALS if costly else _PROPOSALS
    else:
        proposal, count = replace(first, centre=mode.x + skew), _UNADAPTED_PROPOSALS
    _, log_weights = weighted_draws(target, proposal, count, rng)
    return _log_mean_weight(log_weights) if weights_are_sound(log_weights) else None


def _log_mean_weight(log_weights: Array) -> Evidence:
    squared_variation = max(1 / efficiency(log_weights) - 1, 0.0)  # the weights' variance over their squared mean
    error = np.sqrt(squared_variation / len(log_weights))
    return Evidence(float(logsumexp(log_weights) - np.log(len(log_weights))), float(error))


def _bridge_sampling(posterior: Density, draws: Draws, rng: np.random.Generator) -> Evidence:
    """Return the optimal bridge's estimate. Half of each chain shapes the proposal, and the other half estimates."""
    size = draws.chains.shape[-1]
    first_halves, second_halves = np.array_split(draws.chains, 2, axis=1)
    points = second_halves.reshape(-1, size)
    if draws.mode is None:
        proposal = _proposal_like(first_halves.reshape(-1, size))
        log_posterior = posterior.totals(points)
    else:
        proposal = replace(Proposal.at_mode(draws.mode), centre=first_halves.mean(axis=(0, 1)))
        log_posterior = draws.statistics["lp"][:, first_halves.shape[1] :].ravel()
    log_weights_of_draws = log_posterior - proposal.log_density(points)
    _, log_weights_of_proposals = weighted_draws(posterior, proposal, len(points), rng)

    # With as many proposals as draws, Z solves: mean over proposals of w/(w + Z) = mean over draws of Z/(w + Z).
    log_z = float(np.median(log_weights_of_draws))
    for _ in range(_BRIDGE_ITERATIONS):
        of_proposals = expit(log_weights_of_proposals - log_z)
        of_draws = expit(log_z - log_weights_of_draws)
        log_z += float(np.log(of_proposals.mean() / of_draws.mean()))

    effective_draws = float(array_stats.ess(of_draws.reshape(len(second_halves), -1), method="mean"))
    variance_from_proposals = of_proposals.var() / of_proposals.mean() ** 2 / len(of_proposals)
    variance_from_draws = of_draws.var() / of_draws.mean() ** 2 / effective_draws
    return Evidence(log_z, float(np.sqrt(variance_from_proposals + variance_from_draws)))


def _proposal_like(points: Array) -> Proposal:
    """Return a nearly normal proposal with the mean and the covariance of these points."""
    mean = points.mean(axis=0)
    covariance_factor = np.linalg.qr((points - mean) / np.sqrt(len(points)), mode="r").T
    return Proposal.nearly_normal(mean, covariance_factor)


@dataclass(frozen=True, eq=False)
class _StretchedPosterior:
    """The posterior under a prior that is stretched about a centre, on the unconstrained scale.

    The stretched prior still integrates to one.
    """

    likelihood: Density
    prior: Density
    centre: Array
    stretch: float

    def log_prior(self, points: Array) -> Array:
        size = len(self.centre)
        unstretched = self.centre + (points[:, :size] - self.centre) / self.stretch
        return np.asarray(self.prior.totals(unstretched) - size * np.log(self.stretch))

    def totals(self, points: Array) -> Array:
        return np.asarray(self.likelihood.totals(points) + self.log_prior(points))

    def evaluate(self, x: Array, order: int) -> Point:
        unstretched = self.prior.evaluate(self.centre + (x - self.centre) / self.stretch, order)
        prior = Point(
            x,
            unstretched.value - len(x) * np.log(self.stretch),
            unstretched.gradient / self.stretch,
            unstretched.hessian / self.stretch**2,
        )
        return added(x, [self.likelihood.evaluate(x, order), prior], order)


def under_stretched_priors(
    model: CompiledModel, draws: Draws, evidence: float, factors: tuple[float, ...], rng: np.random.Generator
) -> list[float | None]:
    """Return the log evidence with the priors made wider or narrower about their mode.

    The draws are reweighted where they cover the new posterior. Where they do not, it is sampled afresh.

    Parameters
    ----------
    evidence
        The log evidence under the model's own priors.
    factors
        Each multiplies the priors' width on the unconstrained scale.

    Returns
    -------
    list
        A log evidence for each factor, or None where it cannot be estimated.
    """
    prior = model.prior + model.log_jacobian
    start = model.start[: model.size]
    prior_mode = regular_mode(prior, start, model.bounded)
    centre = start if prior_mode is None else prior_mode.x
    likelihood = model.kind.closed_form(model)

    def under(target: _StretchedPosterior) -> float | None:
        log_ratios = target.log_prior(draws.points) - prior.totals(draws.points)
        if efficiency(log_ratios) > _REWEIGHTING_EFFICIENCY and weights_are_sound(log_ratios):
            return evidence + _log_mean_weight(log_ratios).value
        if likelihood is None:
            return None
        costly = not likelihood.is_rowwise
        mean = draws.points.mean(axis=0)
        skew = None if draws.mode is None else mean - draws.mode.x
        afresh = evidence_by_importance(target, mean, model.bounded, rng, costly, skew)
        return None if afresh is None else afresh.value

    # Reweighting reads only the prior, so without a closed form the rows merely fill the likelihood's place.
    rows = model.likelihood if likelihood is None else likelihood
    return [under(_StretchedPosterior(rows, prior, centre, factor)) for factor in factors]
