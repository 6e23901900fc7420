"""A fitted parameter's integrated likelihood: how much work it gets, and its check against the posterior's draws."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.integrate import cumulative_trapezoid
from scipy.interpolate import BPoly
from scipy.special import expit, log_expit, softmax

from workbench.common.arrays import Array, random_stream
from workbench.fitting.fit import Fit
from workbench.likelihood.density import Density
from workbench.likelihood.model import CompiledModel
from workbench.likelihood.term import Objective, Point
from workbench.optimize.objectives import Sum
from workbench.posterior.integrated_likelihood import Effort, Integrand, Start, integrated_likelihood
from workbench.posterior.samplers.marginal_metropolis import groups_integrated
from workbench.posterior.samplers.proposal import Target
from workbench.results.records.prior_curves import IntegratedLikelihood, PriorScale

# The work
_FEW_ROWS, _MANY_ROWS = 100, 5000
_MOST_ROWS_ON_A_LATTICE = 2000  # from which the sampler's integrals take short cuts that hold only near the mode
_SAMPLED_CELLS = 200_000  # rows × points, at one node
_FEWEST_POINTS, _MOST_POINTS = 8, 1024
_CELLS_FOR_ALL = 3_000_000  # rows × parameters × curves
_COST_OF_TIED_ROWS = 2  # as in a risk set
_MOST_PARAMETERS = 200
_MOST_JOINT_VALUES = 100  # in one row of a multivariate outcome, whose covariance is factorised at every point

# The reach of a curve, on each side
_REACH_IN_SDS = 40
_FURTHEST_LOG = 6.0  # of a positive parameter or of a share's odds, from the posterior's mean

# The check
_CHECKED_SHARES = np.array([0.025, 0.16, 0.5, 0.84, 0.975])
_MOST_MONTE_CARLO_ERRORS = 4
_TRIAL_WIDTHS = (1.5, 3.0, 100.0)  # of normal priors, in posterior SDs
_LITTLE_NOISE = 0.1  # in the log-likelihood, across the draws


class Marginal(NamedTuple):
    """The quantity whose prior is to be replaced, on the scale on which the new prior is normal."""

    direction: Array  # its gradient in the model's coordinates, in which it is linear
    scale: PriorScale
    prior_row: int  # its own factor, among the rows of the model's prior
    draws: Array
    log_priors: Array  # of that factor, at each draw
    efficiency: float


def affordable_curves(model: CompiledModel) -> int:
    """Return how many parameters may have an integrated likelihood, for the work to stay a small part of the fit's."""
    pairs = zip(model.outcomes, model.likelihood.terms, strict=False)  # any potentials come last
    joint_values = max((outcome.values.size / max(term.length, 1) for outcome, term in pairs), default=1)
    if model.size > _MOST_PARAMETERS or joint_values > _MOST_JOINT_VALUES:
        return 0
    if model.kind.is_costly:
        return 1 if model.likelihood.length > _MANY_ROWS else 2
    cells = model.likelihood.length * model.size * (1 if model.likelihood.is_rowwise else _COST_OF_TIED_ROWS)
    return max(1, _CELLS_FOR_ALL // cells)


def checked_likelihood(fit: Fit, marginal: Marginal, points: Array) -> IntegratedLikelihood | None:
    """Return the quantity's integrated likelihood, or None if it cannot be followed or the draws contradict it."""
    model = fit.model
    x = points[:, : model.size]
    if not np.allclose(x @ marginal.direction, marginal.draws, atol=1e-6 * marginal.draws.std()):
        return None  # the model has a transform of its own
    start = Start(x.mean(axis=0), marginal.draws.std(), _wanted_ends(marginal))
    rng = random_stream(fit.options.seed, "integrated likelihood")
    with np.errstate(all="ignore"):
        integrand = _integrand(model, marginal, start.x, rng)
        curve = integrated_likelihood(integrand, start, _effort(model, integrand.target), rng)
    return curve if curve and _agrees_with_draws(curve, marginal) else None


def is_as_good_as_draws(curve: IntegratedLikelihood, draws: Array) -> bool:
    """Return whether the curve spans the draws, and has so little noise there that they could add nothing."""
    if curve.nodes[0] > draws.min() or curve.nodes[-1] < draws.max():
        return False
    return all(np.ptp(np.interp(draws, curve.nodes, errors)) < _LITTLE_NOISE for errors in curve.errors)


def _effort(model: CompiledModel, target: Target) -> Effort:
    rows = model.likelihood.length
    most_nodes = 10 if rows > _MANY_ROWS or (model.kind.is_costly and rows > _FEW_ROWS) else 20
    if isinstance(target, _OneAtATime):
        return Effort(most_nodes, (4 * _FEWEST_POINTS,) if rows <= _FEW_ROWS else (_FEWEST_POINTS, 4 * _FEWEST_POINTS))
    points = int(np.clip(_SAMPLED_CELLS // rows, _FEWEST_POINTS, _MOST_POINTS))
    return Effort(most_nodes, (points - points % _FEWEST_POINTS,))


def _wanted_ends(marginal: Marginal) -> tuple[float, float]:
    """Return ends that lie far beyond the draws and, for an effect, as far again beyond no effect."""
    mean = float(marginal.draws.mean())
    reach = _REACH_IN_SDS * float(marginal.draws.std())
    if marginal.scale != "identity":
        reach = min(reach, _FURTHEST_LOG)
        return mean - reach, mean + reach
    return min(mean - reach, -abs(mean)), max(mean + reach, abs(mean))


def log_prior_of_others(model: CompiledModel, marginal: Marginal) -> Objective:
    """Return the log prior on the model's coordinates, with a flat one in place of the quantity's own."""
    inverse_jacobian = _InverseJacobian(marginal.direction, marginal.scale)
    return Sum(_other_factors(model, marginal) + model.log_jacobian, inverse_jacobian)


def log_integrand(model: CompiledModel, marginal: Marginal) -> Objective:
    """Return the log of the likelihood times the other parameters' prior."""
    return Sum(model.objective(), log_prior_of_others(model, marginal))


def _other_factors(model: CompiledModel, marginal: Marginal) -> Density:
    return model.prior.with_weights(model.prior.row_weights * (np.arange(model.prior.length) != marginal.prior_row))


def _integrand(model: CompiledModel, marginal: Marginal, x: Array, rng: np.random.Generator) -> Integrand:
    other_priors = _other_factors(model, marginal)
    others = other_priors + model.log_jacobian
    objective = log_integrand(model, marginal)
    closed_form = model.kind.closed_form(model)
    if closed_form is not None:
        return Integrand(objective, closed_form + others, marginal.direction, model.bounded)
    target: Target = _OneAtATime(model.objective(), others)
    if model.kind.is_gaussian_integral and model.likelihood.length < _MOST_ROWS_ON_A_LATTICE:
        mode = Sum(model.objective(), model.prior + model.log_jacobian).evaluate(x, 2)
        integrated = groups_integrated(replace(model, prior=other_priors), mode, rng)
        if integrated and integrated.nodes is None:
            target = integrated
    return Integrand(objective, target, marginal.direction, model.bounded)


@dataclass(frozen=True, eq=False)
class _OneAtATime:
    """A log posterior whose likelihood cannot score many points at once."""

    likelihood: Objective
    prior: Density

    def totals(self, points: Array) -> Array:
        logliks = np.array([self.likelihood.evaluate(x, 0).value for x in points])
        return np.asarray(np.where(np.isnan(logliks), -np.inf, logliks) + self.prior.totals(points))


@dataclass(frozen=True, eq=False)
class _InverseJacobian:
    """Minus the log Jacobian of a parameter's own transform, which belongs to its prior and not to its likelihood."""

    direction: Array
    scale: PriorScale

    def evaluate(self, x: Array, order: int) -> Point:
        u = float(self.direction @ x)
        value, slope, curvature = 0.0, 0.0, 0.0
        if self.scale == "log":
            value, slope = -u, -1.0
        elif self.scale == "logit":
            value, slope, curvature = -log_expit(u) - log_expit(-u), 2 * expit(u) - 1, 2 * expit(u) * expit(-u)
        return Point(x, value, slope * self.direction, curvature * np.outer(self.direction, self.direction))


def _agrees_with_draws(curve: IntegratedLikelihood, marginal: Marginal) -> bool:
    """Return whether the curve and the reweighted draws give one posterior, under a prior that suits the draws."""
    order = np.argsort(marginal.draws)
    draws, log_priors = marginal.draws[order], marginal.log_priors[order]

    def log_normal(values: Array, width: float) -> Array:
        return np.asarray(-(((values - draws.mean()) / (width * draws.std())) ** 2) / 2)

    weights_by_width = {width: softmax(log_normal(draws, width) - log_priors) for width in _TRIAL_WIDTHS}
    width, weights = min(weights_by_width.items(), key=lambda item: item[1] @ item[1])
    quantiles = draws[np.searchsorted(np.cumsum(weights), _CHECKED_SHARES).clip(max=len(draws) - 1)]
    if quantiles[0] < curve.nodes[0] or quantiles[-1] > curve.nodes[-1]:
        return False

    grid = np.linspace(draws[0], draws[-1], 1000)
    quintics = BPoly.from_derivatives(curve.nodes, np.column_stack([curve.values, curve.slopes, curve.curvatures]))
    logliks = quintics(grid.clip(curve.nodes[0], curve.nodes[-1]))
    masses = cumulative_trapezoid(softmax(logliks + log_normal(grid, width)), initial=0)
    shares = np.interp(quantiles, grid, masses / masses[-1])
    monte_carlo_errors = np.sqrt(_CHECKED_SHARES * (1 - _CHECKED_SHARES) * (weights @ weights) / marginal.efficiency)
    return bool((np.abs(shares - _CHECKED_SHARES) < _MOST_MONTE_CARLO_ERRORS * monte_carlo_errors).all())
