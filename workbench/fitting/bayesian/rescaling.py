"""Widen a posterior's intervals where the model's own standard errors are not to be trusted.

With H the information, J the variance of the scores and Π the prior's precision, the posterior has the covariance
P⁻¹ = (H + Π)⁻¹, while its centre errs with the covariance P⁻¹(J + Π)P⁻¹. Where the model holds, J = H and they agree.
Where robust standard errors are reported, the draws are stretched from the first covariance to the second, and each
quantity gets a second interval from the stretched draws.

Under sampling or propensity weights, what is sampled is a pseudo-posterior, whose spread has no meaning until it is
stretched (Williams and Savitsky, 2021). So the stretched draws take the place of the sampler's, once and for all.

For the reasoning, see Müller (2013), "Risk of Bayesian inference in misspecified models, and the sandwich covariance
matrix". The matrices here are in whitened coordinates, in which H is the identity.
"""

from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from workbench.common.arrays import Array
from workbench.common.confidence import critical_z, equal_tails
from workbench.common.words import listing
from workbench.fitting.frequentist.mle_fit import MleFit
from workbench.fitting.frequentist.summariser import Summariser
from workbench.inference.mle.estimates import PointEstimate, State
from workbench.inference.uncertainty import Uncertainty
from workbench.likelihood.model import Transform
from workbench.likelihood.term import Objective
from workbench.results.records.base import extended, updated
from workbench.results.records.posterior_results import Posterior, Summary

if TYPE_CHECKING:
    from workbench.posterior.draws import Draws


class _Covariances(NamedTuple):
    posterior: Array  # P⁻¹
    of_error: Array  # P⁻¹(J + Π)P⁻¹

    def widening(self, direction: Array) -> float:
        """Return the ratio of the error's standard deviation to the posterior's, along a whitened direction."""
        return float(np.sqrt(direction @ self.of_error @ direction / (direction @ self.posterior @ direction)))


def rescaled_draws(draws: "Draws", mle: MleFit, confidence_level: float) -> tuple["Draws", list[str]]:
    """Return the draws of a pseudo-posterior, rescaled to the sandwich, with a sentence if that cannot be done."""
    summariser = mle.summariser
    if summariser is None:
        return draws, ["Its spread ignores the weights: with no maximum, there is no sandwich to rescale it to."]
    assert summariser.robust
    chains = _stretched(draws.points, summariser, confidence_level).reshape(draws.chains.shape)
    rescaled = replace(draws, chains=chains, log_weights=None, log_posterior=None)
    if unscaled := [estimate.label for estimate in mle.estimates if not _can_be_rescaled(estimate, summariser.robust)]:
        return rescaled, [f"It cannot be rescaled for {listing(unscaled, 4)}, for want of a robust standard error."]
    return rescaled, []


def with_rescaled(posterior: Posterior, points: Array, mle: MleFit, confidence_level: float) -> Posterior:
    """Return the posterior's record with robust intervals from these draws, if robust standard errors are reported."""
    summariser = mle.summariser
    if summariser is None or summariser.robust is None:
        return posterior
    covariances = _covariances(summariser, confidence_level)
    estimates = rescalable(mle)
    if summariser.is_robust_only_if_wider:
        records = mle.record.parameters | mle.record.derived
        estimates = [estimate for estimate in estimates if records[estimate.label].robust]
    by_label = {estimate.label: estimate for estimate in estimates}

    stretched_points = stretched(points, summariser, confidence_level)
    variables = {estimate.variable for estimate in estimates}
    stretched_values = {variable: variable.values.rows(stretched_points) for variable in variables}

    def rescaled(label: str, summary: Summary) -> Summary:
        if label not in by_label:
            return summary
        estimate = by_label[label]
        values = stretched_values[estimate.variable][:, estimate.index]
        if np.isnan(values).any():
            return summary
        if estimate.se > 0 and not estimate.variable.has_steps and not summariser.is_only_robust:
            direction = estimate.gradient @ summariser.maximum.covariance_factor
            summary = extended(summary, too_narrow=covariances.widening(direction))
        return with_robust_interval(summary, values, confidence_level)

    return updated(
        posterior,
        parameters={label: rescaled(label, summary) for label, summary in posterior.parameters.items()},
        derived={label: rescaled(label, summary) for label, summary in posterior.derived.items()},
    )


def rescalable(mle: MleFit) -> list[PointEstimate]:
    """Return the estimates whose draws can be stretched, of a fit that reports robust standard errors."""
    assert mle.summariser and mle.summariser.robust
    robust = mle.summariser.robust
    return [estimate for estimate in (*mle.estimates, *mle.derived) if _can_be_rescaled(estimate, robust)]


def with_robust_interval(summary: Summary, values: Array, confidence_level: float) -> Summary:
    """Return a quantity's summary with its robust interval, given its values at the stretched draws."""
    low, high = np.quantile(values, equal_tails(confidence_level)).tolist()
    return extended(summary, robust=(low, high), p_positive_robust=float(np.mean(values > 0)))


def stretched(points: Array, summariser: Summariser, confidence_level: float) -> Array:
    """Return a fit's draws at the robust covariance. Those of a pseudo-posterior have it already."""
    return points if summariser.is_only_robust else _stretched(points, summariser, confidence_level)


def _stretched(points: Array, summariser: Summariser, confidence_level: float) -> Array:
    """Return the draws, stretched about their mean to the robust covariance.

    Of all the linear maps that do so, it is the one that moves them least. The latent variables, and directions that
    the likelihood does not fix, stay as they are.
    """
    maximum = summariser.maximum
    size = maximum.model.size
    free = maximum.optimum.free
    factor = maximum.covariance_factor
    covariances = _covariances(summariser, confidence_level)

    whitened = (points - points.mean(axis=0))[:, free] @ -maximum.optimum.point.hessian @ factor[free]
    half = _matrix_power(covariances.posterior, 0.5)
    inverse_half = _matrix_power(covariances.posterior, -0.5)
    stretch = inverse_half @ _matrix_power(half @ covariances.of_error @ half, 0.5) @ inverse_half
    parameters = points[:, :size] + (whitened @ stretch - whitened) @ factor.T
    return np.hstack([parameters, points[:, size:]])


def spreads_under(prior: Objective, summariser: Summariser, direction: Array) -> tuple[float, float]:
    """Return the SDs of the posterior and of its centre's error, along a direction and under another log prior."""
    whitened = direction @ summariser.maximum.covariance_factor
    covariances = _covariances(summariser, summariser.confidence_level, prior)
    of_posterior, of_error = (float(np.sqrt(whitened @ matrix @ whitened)) for matrix in covariances)
    return of_posterior, of_error


def _can_be_rescaled(estimate: PointEstimate, robust: Uncertainty) -> bool:
    if estimate.state is not State.REGULAR or estimate.variable.transform is Transform.CIRCULAR:
        return False
    if estimate.variable.has_steps:  # no slope shows which directions it moves in, so all must have a robust variance
        return not robust.null_space.size and (robust.inestimable is None or not robust.inestimable.size)
    return bool(robust.standard_errors(estimate.gradient[None])[0] > 0)


def _covariances(summariser: Summariser, confidence_level: float, prior: Objective | None = None) -> _Covariances:
    """Return the two covariances under a log prior, which by default is the model's own."""
    maximum = summariser.maximum
    sandwich, robust = summariser.sandwich, summariser.robust
    assert sandwich and robust
    model, factor = maximum.model, maximum.covariance_factor
    # With few clusters a robust interval uses Student's t, so J is enlarged to give the draws the same width.
    t_inflation = (robust.critical_value(confidence_level) / critical_z(confidence_level)) ** 2
    score_variance = t_inflation * sandwich.covariance_factor @ sandwich.covariance_factor.T

    if prior is None:
        prior = model.prior + model.log_jacobian
    prior_curvature = -factor.T @ prior.evaluate(maximum.x, 2).hessian @ factor
    prior_precision = _matrix_power(np.nan_to_num(prior_curvature), 1.0)
    posterior = np.linalg.inv(np.eye(len(prior_precision)) + prior_precision)
    return _Covariances(posterior, posterior @ (score_variance + prior_precision) @ posterior)


def _matrix_power(matrix: Array, exponent: float) -> Array:
    """Return a power of a symmetric matrix, taking any negative eigenvalue to be zero."""
    eigenvalues, eigenvectors = np.linalg.eigh(matrix)
    return np.asarray(eigenvectors * np.maximum(eigenvalues, 0.0) ** exponent @ eigenvectors.T)
