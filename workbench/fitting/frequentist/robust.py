"""Whether the sandwich leads in place of the model's own standard errors."""

from collections.abc import Collection

import numpy as np

from workbench.common.arrays import Array
from workbench.inference.checks.dispersion import dispersion_of
from workbench.inference.covariance.design_effects import p_among_directions, p_among_levels, principal_contrasts
from workbench.inference.covariance.sandwich import cluster_of_units, footing
from workbench.inference.mle.estimates import PointEstimate, State
from workbench.inference.mle.maximum import Maximum
from workbench.inference.uncertainty import Uncertainty
from workbench.likelihood.model import CompiledModel, ModelTerm
from workbench.results.records.base import extended
from workbench.results.records.run_results import SandwichUse

MUCH_LARGER = 1.3  # a ratio of standard errors, at which a test at 5% rejects 13% of true nulls
_FALSE_ALARMS = 0.01  # among all of a model's terms
FEW_UNITS = 10
_MOST_CHECKED = 100
_NO_PART = 1e-8  # in the mean, against the parameter that has most


def sandwich_lead(
    maximum: Maximum, robust: Uncertainty, estimates: list[PointEstimate], is_asked: bool
) -> SandwichUse | None:
    """The facts to report if the sandwich leads, as it does where it is asked for or the data call for it."""
    if not is_asked and not _is_called_for(maximum, robust, estimates):
        return None
    estimates = [e for e in estimates if e.state is State.REGULAR and e.se > 0]
    gradients = np.reshape([e.gradient for e in estimates], (len(estimates), len(maximum.x)))
    ratios = np.nan_to_num(robust.standard_errors(gradients) / [e.se for e in estimates])
    (judged,) = np.nonzero(_is_in_mean(maximum, gradients) & (ratios > 0))
    judged = judged[np.argsort(-ratios[judged], kind="stable")][:_MOST_CHECKED]
    units = footing(maximum, gradients[judged]).units if judged.size else np.empty(0)
    thin = {estimates[i].label: float(count) for i, count in zip(judged, units, strict=True) if count < FEW_UNITS}
    # The contrast that called for it may be none of the coefficients, as between two levels that are no reference.
    has_worst = judged.size and (is_asked or ratios[judged[0]] >= MUCH_LARGER)
    lead = SandwichUse(asked=is_asked, rows=round(maximum.model.likelihood.total_weight))
    return extended(_with_clusters(lead, maximum), worst=estimates[judged[0]].label if has_worst else None, thin=thin)


def _is_called_for(maximum: Maximum, robust: Uncertainty, estimates: list[PointEstimate]) -> bool:
    """Whether a contrast within some term of the mean has a far larger sandwich SE, and not by chance."""
    gradients = {e.label: e.gradient for e in estimates if e.state is not State.EDGE}
    terms = _terms(maximum.model, gradients)
    by_term = [principal_contrasts(term, gradients, maximum, robust) for term in terms]
    contrasts = np.vstack([np.empty((0, len(maximum.x))), *by_term])
    ratios = np.nan_to_num(robust.standard_errors(contrasts))
    if ratios.max(initial=0.0) < MUCH_LARGER:
        return False
    is_in_mean = dict(zip(gradients, _is_in_mean(maximum, np.array(list(gradients.values()))), strict=True))
    is_judged = np.array([any(is_in_mean[label] for label in term.labels) for term in terms])
    sizes = np.array([len(own) for own in by_term])
    (large,) = np.nonzero(np.repeat(is_judged, sizes) & (ratios >= MUCH_LARGER))
    if not large.size:
        return False
    if (dispersion := dispersion_of(maximum)) and dispersion.is_excessive:
        return True
    large = large[np.argsort(-ratios[large], kind="stable")][:_MOST_CHECKED]
    df, dimensions = footing(maximum, contrasts[large]).df, np.repeat(sizes, sizes)[large]
    if cluster_of_units(maximum.model) is None:
        chances = p_among_levels(ratios[large] ** 2, df, dimensions)
    else:
        chances = p_among_directions(ratios[large] ** 2, df, dimensions)
    return bool(chances.min() * np.count_nonzero(sizes[is_judged]) < _FALSE_ALARMS)


def _terms(model: CompiledModel, labels: Collection[str]) -> list[ModelTerm]:
    """The model's terms among these parameters. One that is in none, as in a hand-written model, is its own."""
    terms = [
        ModelTerm(*(tuple(label for label in own if label in labels) for own in (term.labels, term.containing)))
        for term in model.terms
    ]
    in_terms = {label for term in terms for label in term.labels}
    return [*terms, *(ModelTerm((label,)) for label in labels if label not in in_terms)]


def count_of_units(model: CompiledModel) -> int:
    return int(model.criterion.units(model).max(initial=-1)) + 1


def _is_in_mean(maximum: Maximum, gradients: Array) -> Array:
    """Heavy tails raise a spread's own sandwich SE, and leave the coefficients' as they are."""
    model = maximum.model
    means = [outcome.mean for outcome in model.outcomes if outcome.mean]
    if len(means) < len(model.likelihood.terms):
        return np.ones(len(gradients), bool)
    x = maximum.with_latents(maximum.x)
    slopes = sum(np.abs(mean.evaluate(x, 1, np.cos(np.arange(mean.length))).gradient) for mean in means)
    moves = np.nan_to_num(np.asarray(slopes)[: model.size] * np.linalg.norm(maximum.covariance_factor, axis=1))
    return np.asarray(gradients[:, moves > _NO_PART * moves.max(initial=0.0)].any(axis=1))


def _with_clusters(lead: SandwichUse, maximum: Maximum) -> SandwichUse:
    model = maximum.model
    if (clusters := cluster_of_units(model)) is None:
        return lead
    sizes = np.bincount(clusters[model.criterion.units(model)], model.likelihood.frequencies)
    name = model.clusters.name if model.clusters else "group"
    return extended(lead, cluster=name, clusters=len(sizes), even_clusters=float(sizes.sum() ** 2 / (sizes @ sizes)))
