"""Summarise each quantity's draws: its centre and interval, and how far the prior has moved it from the MLE."""

import numpy as np

from workbench.common.arrays import Array
from workbench.common.confidence import equal_tails
from workbench.likelihood.model import CompiledModel, Transform, Variable
from workbench.posterior.criteria.power_scaling import power_scaling
from workbench.posterior.draws import Draws, ess_and_rhat
from workbench.posterior.samplers.angles import unwrapped
from workbench.results.records.base import none_if_nan, updated
from workbench.results.records.mle_results import Estimate
from workbench.results.records.posterior_results import Summary


def summaries_of(
    variable: Variable,
    draws: Draws,
    estimates: dict[str, Estimate],
    at_mode: dict[str, float],
    confidence_level: float,
) -> dict[str, Summary]:
    """Return the posterior summary of each element of a variable, by its label.

    Parameters
    ----------
    estimates, at_mode
        The maximum likelihood estimates and the values at the posterior's mode, by label. Either may lack any label.
    """
    values = variable.values.rows(draws.points)
    mles = [estimates.get(label) or Estimate(estimate=None, se=None) for label in variable.labels]
    modes = np.array([at_mode.get(label, np.nan) for label in variable.labels])
    if variable.transform is Transform.CIRCULAR:
        values, modes = unwrapped(values, modes, np.array([mle.estimate for mle in mles], float))
    return {
        label: summary_of(values[:, i], modes[i], mles[i], confidence_level) for i, label in enumerate(variable.labels)
    }


def summary_of(values: Array, mode: float, mle: Estimate | None, confidence_level: float) -> Summary:
    """Return the summary of one quantity's draws. Its value at the mode may be NaN."""
    mean = values.mean()
    summary = Summary(
        mean=mean,
        sd=values.std(ddof=1),
        interval=tuple(np.quantile(values, equal_tails(confidence_level))),
        mode=mode,
        median=float(np.median(values)),
        p_positive=None if np.isnan(values).any() else float(np.mean(values > 0)),
    )
    se = mle.standard_error if mle else None
    if not mle or not se or mle.estimate is None:
        return summary
    return updated(summary, prior_pull=none_if_nan((mode - mle.estimate) / se), skew=none_if_nan((mean - mode) / se))


def parameter_summaries(
    model: CompiledModel,
    draws: Draws,
    as_sampled: Draws,
    estimates: dict[str, Estimate],
    at_mode: dict[str, float],
    confidence_level: float,
) -> dict[str, Summary]:
    """Return the summaries of all the parameters, each with its mixing and its sensitivity to the prior and the data.

    Those are judged on the draws `as_sampled`, before any rescaling. The other arguments are as for `summaries_of`.
    """
    log_prior = model.prior.totals(as_sampled.points)
    log_likelihood = _log_likelihood(model, as_sampled, log_prior)
    summaries = {}
    for variable in model.parameters:
        by_chain = variable.values.rows(as_sampled.points).reshape(*draws.chains.shape[:2], -1)
        ess, rhat = ess_and_rhat(by_chain)
        to_prior = power_scaling(by_chain, log_prior)
        to_likelihood = power_scaling(by_chain, log_likelihood)
        by_label = summaries_of(variable, draws, estimates, at_mode, confidence_level)
        for i, (label, summary) in enumerate(by_label.items()):
            summaries[label] = updated(
                summary,
                ess=none_if_nan(ess[i]),
                rhat=none_if_nan(rhat[i]),
                prior_sensitivity=none_if_nan(to_prior[i]),
                likelihood_sensitivity=none_if_nan(to_likelihood[i]),
            )
    return summaries


def _log_likelihood(model: CompiledModel, draws: Draws, log_prior: Array) -> Array:
    """Return the log-likelihood of each draw. What the sampler has kept may spare a pass over the rows for each."""
    if draws.by_set is not None:
        return np.asarray(draws.by_set.sum(axis=1))
    if draws.log_posterior is None:
        return model.likelihood.totals(draws.points)
    latents_and_jacobian = (model.latent_density + model.log_jacobian).totals(draws.points)
    return np.asarray(draws.log_posterior - log_prior - latents_and_jacobian)
