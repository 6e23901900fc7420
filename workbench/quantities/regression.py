"""What is said of a formula's model beyond its coefficients: ratios, tests of terms, named effects and risks."""

from collections.abc import Iterator

import numpy as np

from workbench.fitting.fitted import Fitted
from workbench.formula.families import FAMILIES
from workbench.formula.regression import Regression
from workbench.formula.usage import columns_of, usages_of
from workbench.options import Options
from workbench.quantities.effects import comparisons_of, number_needed
from workbench.quantities.exposures import exposures_of
from workbench.quantities.mean_surface import MeanSurface, effect, risks_of
from workbench.quantities.parameters import parameters_of
from workbench.quantities.points import points_score
from workbench.quantities.predictors import Predictors
from workbench.results.records import Estimate, ModelResult, Summary
from workbench.results.regression import Comparison, Measure, NamedEffect, RegressionResult


def regression_result(fit: Fitted, regression: Regression, options: Options) -> RegressionResult:
    memory, family, intervals = regression.variables.memory, FAMILIES[regression.family], fit.mle.intervals
    references = {
        node.label: str(memory[f"levels of {node}"][0])
        for piece in regression.design.pieces
        for node in piece.term
        if f"levels of {node}" in memory and f"{node.label}[T." in piece.labels[0]
    }
    ratio, predictors = (
        family.ratios.get(regression.link),
        Predictors(fit, regression, intervals) if intervals else None,
    )
    if regression.family == "poisson" and regression.response.event and regression.offset is None:
        ratio = "risk ratio"
    result = RegressionResult(
        formula=regression.formula.text,
        family=regression.family,
        link=regression.link,
        references=references,
        chosen_priors=tuple(regression.chosen),
    ).adding(
        event=regression.response.event if family.is_binary else None,
        ratio_name=ratio,
        ratios=_ratios(fit, regression, options.level) if ratio else None,
        effects=tuple(_named_effects(fit, regression, predictors)) or None,
        case_control=regression.question.case_control or None,
        offsets=columns_of(regression.formula.offsets) or None,
        has_groups=bool(regression.groupings) or None,
    )
    if predictors:
        by_column = predictors.by_column()
        overlaps = predictors.overlaps(by_column, options.level)
        result = result.adding(terms=predictors.term_tests(), predictors=by_column, overlaps=overlaps or None)
    if not intervals or not family.is_binary or regression.question.case_control:
        return result
    surface = MeanSurface(fit, regression, intervals)
    return result.adding(
        risks=tuple(risks_of(surface)),
        score=points_score(surface) if regression.link == "logit" and not regression.groupings else None,
        risk_rows=len(surface.frame) if regression.design.length > len(surface.frame) else None,
    )


def _ratios(fit: Fitted, regression: Regression, level: float) -> dict[str, Measure]:
    """None for the constant, which is no ratio, or for a piece of a curve, which cannot change alone."""
    design, draws, ratios = regression.design, fit.posterior.draws if fit.posterior else None, {}
    values = None if draws is None else parameters_of(fit.model, regression).rows(draws.points)
    curved = {term for usage in usages_of(regression.formula).values() if usage.is_curve for term in usage.terms}
    straight = design.columns_of([piece for piece in design.pieces if piece.term not in curved])
    for i in np.setdiff1d(straight, regression.centring.constant):
        if estimate := fit.mle.record.parameters.get(label := regression.coefficients[i]):
            ends = estimate.best_interval[1] if estimate.best_interval else estimate.profile
            value, *bounds = np.exp(np.array([estimate.best_estimate, *(ends or (None, None))], float))
            ratios[label] = effect(value, bounds, None if values is None else np.exp(values[:, i]), level)
    return ratios


def _named_effects(fit: Fitted, regression: Regression, predictors: Predictors | None) -> Iterator[NamedEffect]:
    by = regression.question.by
    for exposure in exposures_of(regression):
        comparisons = comparisons_of(regression, exposure)
        yield NamedEffect(
            column=exposure.column,
            reference=next(iter(exposure.values)),
            is_amount=exposure.is_amount,
            comparisons=tuple(_with_numbers_needed(c, fit) if regression.response.event else c for c in comparisons),
        ).adding(
            event=regression.response.event,
            by=by,
            interaction=predictors.interaction(exposure.column, by) if predictors and by else None,
        )


def _with_numbers_needed(comparison: Comparison, fit: Fitted) -> Comparison:
    estimate = fit.mle.record.derived.get(comparison.difference)
    summary = fit.posterior.record.derived.get(comparison.difference) if fit.posterior else None
    _, ends = (estimate and estimate.best_interval) or (None, None)
    return comparison.adding(
        number_needed=estimate and number_needed(estimate.best_estimate, ends),
        posterior_number_needed=summary and number_needed(summary.median, summary.robust or summary.interval),
    )


def with_withheld(record: ModelResult) -> ModelResult:
    """The means, differences and ratios that a case-control sample cannot give are there, as null."""
    labels = [label for e in record.named_effects for c in e.comparisons if c.odds_ratio for label in c.labels]
    if not labels:
        return record
    mle, posterior = record.mle, record.posterior
    no_estimate = Estimate(estimate=None, se=None, profile=None)
    no_summary = Summary(mean=None, sd=None, interval=(None, None), p_positive=None)
    return record.adding(
        mle=mle.adding(derived=dict.fromkeys(labels, no_estimate) | mle.derived),
        posterior=posterior and posterior.adding(derived=dict.fromkeys(labels, no_summary) | posterior.derived),
    )
