"""What the report's page needs to try another prior on a parameter.

That is its integrated likelihood, which the page multiplies by a new normal prior. Where there is none, or it is noisy,
the page gets the draws, which it reweights by the ratio of the new prior to the old. The normal is on a scale where the
parameter is unbounded, and starts as near to the old prior as it can.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import logit

from workbench.common.arrays import Array, float32_base64
from workbench.diagnostics.pictures.likelihood_for_priors import (
    Marginal,
    affordable_curves,
    checked_likelihood,
    is_as_good_as_draws,
    log_integrand,
    log_prior_of_others,
)
from workbench.diagnostics.pictures.likelihood_peaks import likelihood_peaks
from workbench.diagnostics.pictures.marginal_priors import UNBOUNDED, along, range_of, ties_of
from workbench.fitting.bayesian.rescaling import spreads_under
from workbench.fitting.fit import Fit
from workbench.likelihood.model import CompiledModel, Transform, Variable
from workbench.results.records.base import extended, updated
from workbench.results.records.model_results import ModelResult
from workbench.results.records.prior_curves import LivePrior, PriorScale

_MOST_DRAWS = 8000
_MOST_TRIED = 30  # parameters
_LIKE_A_NORMAL = 0.2  # the share of the log prior's SD that a parabola may leave unexplained
_WIDE = 5  # posterior SDs, for a start where the prior is nothing like a normal
_NEGLIGIBLE = 1e-3  # a density, as a share of its highest
_LINE = np.linspace(-30, 30, 3001)  # on the unconstrained scale

_SCALE_OF_RANGE: dict[tuple[float, ...], PriorScale] = {(0, UNBOUNDED): "log", (0, 1): "logit"}


class _Orientation(NamedTuple):
    """How a coefficient becomes the comparison that --effect names, where that has another reference."""

    less: str | None = None
    is_reversed: bool = False


def live_priors(fit: Fit, record: ModelResult, most: int, excluded: set[str]) -> tuple[LivePrior, ...]:
    """Return up to `most` of the parameters that matter most. `excluded` has those already given for another model."""
    draws, model = fit.draws, fit.model
    if not record.posterior or record.posterior.status != "ok" or not draws:
        return ()
    points = draws.points[:: int(np.ceil(len(draws.points) / _MOST_DRAWS))]
    elements = {
        label: (variable, index) for variable in model.parameters for index, label in enumerate(variable.labels)
    }
    labels = [label for label in dict.fromkeys(_by_interest(record)) if label in elements and label not in excluded]
    labels = labels[:_MOST_TRIED]
    if not fit.regression:  # intercepts last
        labels.sort(key=lambda label: _is_intercept(model, *elements[label]))
    offered: list[LivePrior] = []
    curves = affordable_curves(model)
    for label in labels:
        if len(offered) == most:
            break
        if prior := _live_prior(fit, record, *elements[label], points, may_integrate=len(offered) < curves):
            offered.append(prior)
    return tuple(offered)


def _by_interest(record: ModelResult) -> Iterator[str]:
    """Yield the parameters' labels. A regression's named effects come first, and then its clearest predictors."""
    assert record.posterior
    summaries, regression = record.posterior.parameters, record.regression
    if not regression:
        yield from summaries
        return
    predictors = regression.predictors
    named = [effect.column for effect in regression.effects]
    compared = {comparison.level for effect in regression.effects for comparison in effect.comparisons}
    compared |= {effect.reference for effect in regression.effects}

    def named_then_by_p(column: str) -> tuple[int, float]:
        return named.index(column) if column in named else len(named), predictors[column].reported_p or 0.0

    def main_effects_first(label: str) -> tuple[bool, int, bool, float]:
        """Within one kind of term, the levels that are compared come first, and then the furthest from zero."""
        parameter, summary = regression.parameters[label], summaries[label]
        term = parameter.term
        is_new_reference = any(regression.effect_references.get(part.variable, "") == part.level for part in term)
        levels = {part.reference if is_new_reference else part.level for part in term}
        distance = abs((summary.mean or 0.0) / (summary.sd or 1.0))
        return bool(parameter.part), len(term), compared.isdisjoint(levels), -distance

    for column in sorted(predictors, key=named_then_by_p):
        if not predictors[column].is_curve:
            yield from sorted(predictors[column].coefficients, key=main_effects_first)
    in_terms = {label for predictor in predictors.values() for label in predictor.coefficients}
    for label in summaries:
        is_baseline = label.startswith("threshold[") or (label.endswith("Intercept") and bool(in_terms))
        if label not in in_terms and not is_baseline:
            yield label


def _is_intercept(model: CompiledModel, variable: Variable, index: int) -> bool:
    """Return whether the element moves every row alike."""
    if model.kind.rows_have_latents or len(variable.labels) != len(variable.coordinates):
        return False
    here, there = along(model, variable.coordinates[index], np.arange(2.0))
    moves = (design(there) - design(here) for term in model.likelihood.row_terms for design in term.designs)
    return all(np.ptp(move) < 1e-9 for move in moves)


def _live_prior(
    fit: Fit, record: ModelResult, variable: Variable, index: int, points: Array, *, may_integrate: bool
) -> LivePrior | None:
    """Return what the page needs of one element, or None if its prior cannot be replaced."""
    assert record.posterior
    model, label = fit.model, variable.labels[index]
    summary = record.posterior.parameters[label]
    if not summary.ess or not _has_separate_prior(fit, variable, index):
        return None
    scale = _scale_of(model, variable, index)
    if scale is None:
        return None
    position = model.parameters.index(variable)
    term = model.prior.terms[position]

    def on_scale(at: Array) -> tuple[Array, Array]:
        return _transformed(scale, variable.values.rows(at)[:, index], term.rows(at)[:, index])

    values, log_priors = on_scale(points)
    if not np.isfinite(values + log_priors).all():
        return None
    if scale == "identity":
        centre, width = _nearest_parabola(values, log_priors)
    else:
        centre, width = _moments(*on_scale(along(model, variable.coordinates[index], _LINE)), values)

    direction = model.basis[variable.coordinates[index]]
    less, is_reversed = _orientation(fit, record, label) if scale == "identity" else _Orientation()
    if less:
        other, other_index = model.sources[less]
        values = values - other.values.rows(points)[:, other_index]
        direction = direction - model.basis[other.coordinates[other_index]]
    if is_reversed:
        values, direction, centre = -values, -direction, -centre

    efficiency = min(1.0, summary.ess / len(points))
    prior_row = sum(earlier.length for earlier in model.prior.terms[:position]) + index
    marginal = Marginal(direction, scale, prior_row, values, log_priors, efficiency)
    likelihood = checked_likelihood(fit, marginal, points) if may_integrate else None
    prior = LivePrior(label=label, scale=scale, origin=values.mean(), efficiency=efficiency, centre=centre, width=width)
    prior = extended(prior, less=less, is_reversed=is_reversed, likelihood=likelihood)
    prior = _with_peaks_and_spreads(prior, fit, marginal, points, is_rescaled=bool(summary.robust))
    if likelihood and not prior.peaks and is_as_good_as_draws(likelihood, values):
        return updated(prior, sd=float(values.std()))
    order = np.argsort(values)
    return updated(
        prior,
        values=float32_base64(values[order] - prior.origin),
        log_priors=float32_base64(log_priors[order] - log_priors.mean()),
    )


def _with_peaks_and_spreads(
    prior: LivePrior, fit: Fit, marginal: Marginal, points: Array, *, is_rescaled: bool
) -> LivePrior:
    """Return the record with what only the maximum likelihood fit can tell."""
    model, summariser = fit.model, fit.mle.summariser
    if summariser is None:
        return prior
    mean = points[:, : model.size].mean(axis=0)
    peaks = likelihood_peaks(summariser.maximum, log_integrand(model, marginal), marginal.direction, mean)
    spreads = (
        spreads_under(log_prior_of_others(model, marginal), summariser, marginal.direction) if is_rescaled else None
    )
    return extended(prior, peaks=peaks, standard_errors=spreads)


def _orientation(fit: Fit, record: ModelResult, label: str) -> _Orientation:
    """Return how to turn a coefficient so that it stands against the reference that the sentences use."""
    regression = record.regression
    if regression is None or len(regression.parameters[label].term) != 1:
        return _Orientation()
    parameter = regression.parameters[label]
    (component,) = parameter.term
    if component.level is None:
        for exposure in fit.exposures:
            if exposure.column == component.variable:
                reference, *compared = exposure.values.values()
                return _Orientation(is_reversed=all(value < reference for value in compared))
        return _Orientation()

    new_reference = regression.effect_references.get(component.variable)
    if new_reference is None or component.reference is None:
        return _Orientation()
    if new_reference == component.level:
        return _Orientation(is_reversed=True)
    wanted = ((updated(component, level=new_reference),), parameter.part, parameter.outcome_levels)
    for other_label, other in regression.parameters.items():
        if other.role == "coefficient" and (other.term, other.part, other.outcome_levels) == wanted:
            # A refit with this reference would not keep a prior that the user gave against the old one.
            has_default_priors = {label, other_label}.isdisjoint(regression.chosen_priors or ())
            return _Orientation(less=other_label if has_default_priors else None)
    return _Orientation()


def _has_separate_prior(fit: Fit, variable: Variable, index: int) -> bool:
    """Return whether the element has a factor of the prior to itself, which another could replace."""
    model = fit.model
    position = model.parameters.index(variable)
    if fit.graph.free[position].owner.op.ndim_supp and not fit.regression:  # a multivariate prior
        return False
    if not model.prior.terms[position].length == len(variable.labels) == len(variable.coordinates):
        return False
    return model.is_differentiable and not ties_of(model, variable, index).to_a_potential


def _scale_of(model: CompiledModel, variable: Variable, index: int) -> PriorScale | None:
    if variable.transform is Transform.IDENTITY:
        return "identity"
    if variable.transform is Transform.ELEMENTWISE:
        return _SCALE_OF_RANGE.get(tuple(range_of(model, variable, index).clip(max=UNBOUNDED).tolist()))
    return None


def _transformed(scale: PriorScale, values: Array, log_priors: Array) -> tuple[Array, Array]:
    """Return the values on that scale, and their log density there."""
    if scale == "logit":
        return logit(values), log_priors + np.log(values * (1 - values))
    if scale == "log":
        return np.log(values), log_priors + np.log(values)
    return values, log_priors


def _nearest_parabola(values: Array, log_priors: Array) -> tuple[float, float]:
    """Return the mean and the SD of the normal that matches the prior over the draws, or else of a wide one."""
    origin, spread = values.mean(), values.std()
    standardised = (values - origin) / spread
    bend, slope, _ = np.polyfit(standardised, log_priors, 2)
    unexplained = np.std(log_priors - np.polyval([bend, slope, 0], standardised))
    if bend < -1e-12 and unexplained < _LIKE_A_NORMAL * log_priors.std():
        return origin - spread * slope / (2 * bend), spread / np.sqrt(-2 * bend)
    return 0.0, _WIDE * spread + abs(origin)


def _moments(line: Array, log_priors: Array, draws: Array) -> tuple[float, float]:
    """Return the prior's own mean and SD if it dies away within the line, or else those of a wide normal."""
    weights = np.nan_to_num(np.exp(log_priors - np.nanmax(log_priors)))
    if max(weights[0], weights[-1]) > _NEGLIGIBLE:
        return draws.mean(), _WIDE * draws.std()
    centre = np.average(line, weights=weights)
    return centre, np.sqrt(np.average((line - centre) ** 2, weights=weights))
