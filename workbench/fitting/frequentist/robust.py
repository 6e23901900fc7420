"""Decide whether robust (sandwich) standard errors are reported in place of the model's own.

They are if the user asks for them, or if the data call for them. The data do so where some contrast, within a term of
the mean, has a robust standard error at least `MUCH_LARGER` times the model's, and either the outcome is overdispersed
or so large a ratio is unlikely by chance. That chance allows for how few rows or clusters the ratio may rest on, and
for the number of terms, by Bonferroni's rule.

Contrasts are judged, and not coefficients, so that the decision does not depend on how a factor is coded.
"""

from collections.abc import Collection

import numpy as np

from workbench.common.arrays import Array
from workbench.inference.checks.dispersion import dispersion_of
from workbench.inference.covariance.design_effects import p_among_directions, p_among_levels, principal_contrasts
from workbench.inference.covariance.sandwich import effective_sizes
from workbench.inference.mle.estimates import PointEstimate, State
from workbench.inference.mle.maximum import Maximum
from workbench.inference.uncertainty import Uncertainty
from workbench.likelihood.model import CompiledModel, ModelTerm
from workbench.results.records.base import extended
from workbench.results.records.mle_results import SandwichUse

MUCH_LARGER = 1.3  # a ratio of standard errors, at which a test at 5% rejects 13% of true nulls
FEW_UNITS = 10  # a robust standard error that rests on fewer independent units is itself unreliable
_FALSE_ALARM_RATE = 0.01  # among all of a model's terms
_MOST_CHECKED = 100  # contrasts, since the effective sample size of each takes a sum over the rows
_NO_PART_IN_MEAN = 1e-8  # a parameter's effect on the mean, as a share of the largest


def use_of_sandwich(
    maximum: Maximum, robust: Uncertainty, estimates: list[PointEstimate], is_asked: bool
) -> SandwichUse | None:
    """Return the facts to report with robust standard errors, or None if those are not to be reported.

    Parameters
    ----------
    robust
        The robust uncertainty at the maximum.
    estimates
        Those of the model's parameters.
    is_asked
        Whether the user asked for robust standard errors, or named clusters.
    """
    if not is_asked and not _is_called_for(maximum, robust, estimates):
        return None
    model = maximum.model
    use = _with_clusters(SandwichUse(asked=is_asked, rows=round(model.units.sample_size)), model)
    if model.weighting:
        use = extended(use, weights=model.weighting.kind, df=robust.df if np.isfinite(robust.df) else None)

    estimates = [estimate for estimate in estimates if estimate.state is State.REGULAR and estimate.se > 0]
    gradients = np.reshape([estimate.gradient for estimate in estimates], (len(estimates), len(maximum.x)))
    ratios = np.nan_to_num(robust.standard_errors(gradients) / [estimate.se for estimate in estimates])
    judged = _largest_first(ratios, _is_in_mean(maximum, gradients) & (ratios > 0))
    if not judged.size:
        return use

    sizes = effective_sizes(maximum, gradients[judged]).units
    on_few_units = {estimates[i].label: float(size) for i, size in zip(judged, sizes, strict=True) if size < FEW_UNITS}
    # The contrast that called for them may be none of the coefficients, as between two levels that are no reference.
    worst = judged[0]
    if is_asked or ratios[worst] >= MUCH_LARGER:
        use = extended(use, worst=estimates[worst].label)
    return extended(use, thin=on_few_units)


def _is_called_for(maximum: Maximum, robust: Uncertainty, estimates: list[PointEstimate]) -> bool:
    """Return whether a contrast within some term of the mean has a far larger robust SE, and not by chance."""
    gradients = {estimate.label: estimate.gradient for estimate in estimates if estimate.state is not State.BOUNDARY}
    terms = _terms(maximum.model, gradients)
    by_term = [principal_contrasts(term, gradients, maximum, robust) for term in terms]
    contrasts = np.vstack([np.empty((0, len(maximum.x))), *by_term])
    ratios = np.nan_to_num(robust.standard_errors(contrasts))  # each contrast has a model-based SE of 1
    if ratios.max(initial=0.0) < MUCH_LARGER:
        return False

    is_in_mean = dict(zip(gradients, _is_in_mean(maximum, np.array(list(gradients.values()))), strict=True))
    is_term_of_mean = np.array([any(is_in_mean[label] for label in term.labels) for term in terms])
    contrast_counts = np.array([len(term_contrasts) for term_contrasts in by_term])
    large = _largest_first(ratios, np.repeat(is_term_of_mean, contrast_counts) & (ratios >= MUCH_LARGER))
    if not large.size:
        return False

    dispersion = dispersion_of(maximum)
    if dispersion and dispersion.is_excessive:
        return True

    df = effective_sizes(maximum, contrasts[large]).df
    dimensions_of_term = np.repeat(contrast_counts, contrast_counts)[large]
    if maximum.model.scored_units.clusters is None:
        p_values = p_among_levels(ratios[large] ** 2, df, dimensions_of_term)
    else:
        p_values = p_among_directions(ratios[large] ** 2, df, dimensions_of_term)
    terms_tested = np.count_nonzero(contrast_counts[is_term_of_mean])
    return bool(p_values.min() * terms_tested < _FALSE_ALARM_RATE)


def _largest_first(ratios: Array, is_candidate: Array) -> Array:
    """Return the positions of the candidates that have the largest ratios, in descending order of those."""
    candidates = np.flatnonzero(is_candidate)
    return candidates[np.argsort(-ratios[candidates], kind="stable")][:_MOST_CHECKED]


def _terms(model: CompiledModel, labels: Collection[str]) -> list[ModelTerm]:
    """Return the model's terms, cut down to these parameters. One that is in no term is a term of its own."""

    def kept(term_labels: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(label for label in term_labels if label in labels)

    terms = [ModelTerm(kept(term.labels), kept(term.containing)) for term in model.terms]
    in_terms = {label for term in terms for label in term.labels}
    return [*terms, *(ModelTerm((label,)) for label in labels if label not in in_terms)]


def _is_in_mean(maximum: Maximum, gradients: Array) -> Array:
    """Return which of the quantities with these gradients have a part in the outcome's mean.

    Only those are judged: heavy tails raise a spread's own robust SE, and leave the coefficients' as they are.
    """
    model = maximum.model
    means = [outcome.mean for outcome in model.outcomes if outcome.mean]
    if len(means) < len(model.likelihood.terms):  # some mean is unknown, so any quantity may be in it
        return np.ones(len(gradients), bool)
    x = maximum.with_latents(maximum.x)
    # The rows have irregular weights, so that the slopes of a centred column do not cancel.
    slopes = sum(np.abs(mean.evaluate(x, 1, np.cos(np.arange(mean.length))).gradient) for mean in means)
    standard_errors = np.linalg.norm(maximum.covariance_factor, axis=1)
    effects = np.nan_to_num(np.asarray(slopes)[: model.size] * standard_errors)
    moves_mean = effects > _NO_PART_IN_MEAN * effects.max(initial=0.0)
    return np.asarray(gradients[:, moves_mean].any(axis=1))


def _with_clusters(use: SandwichUse, model: CompiledModel) -> SandwichUse:
    clusters, count = model.scored_units.clusters, model.cluster_count
    if clusters is None or count is None:
        return use
    return extended(use, cluster=clusters.name, clusters=count.number, even_clusters=count.even)
