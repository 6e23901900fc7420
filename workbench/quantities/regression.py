"""What is said of a formula's model beyond its coefficients: ratios, tests of terms, named effects and risks."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import product

import numpy as np

from workbench.arrays import Array
from workbench.density.composed import function_of
from workbench.density.expression import predictor
from workbench.density.model import Variable
from workbench.fitting.fitted import Fitted
from workbench.fitting.parameters import parameters_of
from workbench.formula.families import FAMILIES, OF_COUNTS, Kind
from workbench.formula.regression import Regression
from workbench.formula.usage import columns_of, usages_of
from workbench.inference.profile_points import HigherPointError
from workbench.options import Options
from workbench.quantities.effects import comparisons_of, number_needed, why_no_averages
from workbench.quantities.exposures import exposures_of
from workbench.quantities.mean_surface import MeanSurface, effect, risks_of
from workbench.quantities.points import points_score
from workbench.quantities.predictors import MOST_TESTS, Predictors
from workbench.quantities.survival import survival_of
from workbench.results.records import Estimate, ModelResult, Summary
from workbench.results.regression import Comparison, Measure, NamedEffect, RegressionResult, TinySets
from workbench.words import written

_MANY_SETS, _TINY = 10, 10  # sets, and observations in each on average


def regression_result(fit: Fitted, regression: Regression, options: Options) -> RegressionResult:
    memory, family, intervals = regression.variables.memory, FAMILIES[regression.family], fit.mle.intervals
    references = {
        node.label: str(memory[f"levels of {node}"][0])
        for own in regression.linear
        for piece in own.design.pieces
        for node in piece.term
        if f"levels of {node}" in memory and f"{node.label}[T." in piece.labels[0]
    }
    ratio, predictors = (
        family.ratios.get(regression.link),
        Predictors(fit, regression, intervals) if intervals else None,
    )
    if regression.family == "poisson" and regression.response.event and regression.offset is None:
        ratio = "risk ratio"
    if family.kind is Kind.TIME and not regression.follow_up:  # it may be a cost or a concentration
        ratio = "ratio of medians"
    if "psi" in regression.formula.parts:
        ratio = OF_COUNTS
    result = RegressionResult(
        formula=regression.formula.text,
        family=regression.family,
        link=regression.link,
        references=references,
        chosen_priors=tuple(regression.chosen),
    ).adding(
        event=regression.response.event
        if family.is_binary or regression.kind is not Kind.NUMBER or regression.response.trials is not None
        else None,
        ratio_name=ratio,
        ratios=_ratios(fit, regression, options.level) if ratio else None,
        effects=tuple(_named_effects(fit, regression, predictors)) or None,
        case_control=regression.question.case_control or None,
        offsets=columns_of(regression.formula.offsets) or None,
        levels=regression.response.levels or None,
        meanings={name: family.further[name].meaning for name in regression.formula.parts if name} or None,
        hazard_ratios=_hazard_ratios(fit, regression, options.level),
        survival=survival_of(regression, options.level),
        time=regression.targets.time,
        withheld=_why_withheld(fit, regression),
        tiny_sets=_tiny_sets(regression),
        weights=regression.weight_column,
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


def _with_a_ratio(regression: Regression) -> Iterator[tuple[int, str]]:
    """Not the constant, which is no ratio, or a piece of a curve, which cannot change alone."""
    design = regression.design
    curved = {term for usage in usages_of(regression.formula).values() if usage.is_curve for term in usage.terms}
    straight = design.columns_of([piece for piece in design.pieces if piece.term not in curved])
    for own in (own for own in regression.linear if not own.parameter):
        yield from ((i, regression.coefficients[i]) for i in own.positions[np.setdiff1d(straight, own.constant)])


def _ratio(estimate: Estimate, draws: Array | None, level: float) -> Measure:
    """From its logarithm."""
    ends = estimate.best_interval[1] if estimate.best_interval else estimate.profile
    value, *bounds = np.exp(np.array([estimate.best_estimate, *(ends or (None, None))], float))
    return effect(value, bounds, None if draws is None else np.exp(draws), level)


def _ratios(fit: Fitted, regression: Regression, level: float) -> dict[str, Measure]:
    draws, estimates = fit.posterior.draws if fit.posterior else None, fit.mle.record.parameters
    values = None if draws is None else parameters_of(fit.model, regression).rows(draws.points)
    return {
        label: _ratio(estimates[label], None if values is None else values[:, i], level)
        for i, label in _with_a_ratio(regression)
        if label in estimates
    }


def _hazard_ratios(fit: Fitted, regression: Regression, level: float) -> dict[str, Measure] | None:
    """Where hazards are proportional and the coefficients are of times: exp(−shape·coefficient)."""
    family, intervals = FAMILIES[regression.family], fit.mle.intervals
    if family.kind is not Kind.TIME or family.law != "cloglog" or regression.formula.further or not intervals:
        return None
    draws, sources, found = fit.posterior.draws if fit.posterior else None, fit.model.sources, {}
    log_ratio = -(predictor(0) * family.shape(*map(predictor, range(1, 1 + len(family.further)))))
    for _, label in list(_with_a_ratio(regression))[:MOST_TESTS]:
        values = function_of(
            log_ratio, [(sources[name][0].values, sources[name][1]) for name in (label, *family.further)]
        )
        with suppress(HigherPointError):
            estimate = intervals.of_variable(Variable.scalar(f"the hazard ratio of {label}", values))
            found[label] = _ratio(estimate, values.rows(draws.points)[:, 0] if draws else None, level)
    return found or None


def _tiny_sets(regression: Regression) -> TinySets | None:
    """With a coefficient for each set, an odds ratio from pairs tends to the square of the true one."""
    terms, memory = regression.formula.terms, regression.variables.memory
    has_strata_form = FAMILIES[regression.family].is_binary or regression.kind is Kind.COX
    for (node,) in (term for term in terms if len(term) == 1 and has_strata_form):
        count = len(memory.get(f"levels of {node}", ()))
        if count >= _MANY_SETS and regression.sizes.sum() <= _TINY * count and regression.response.trials is None:
            others = [":".join(map(str, term)) for term in terms if term and term != (node,)]
            others += [*map(str, regression.formula.offsets), *(f"strata({own})" for own in regression.formula.strata)]
            right = " + ".join([*others, f"strata({', '.join(map(written, node.columns))})"])
            return TinySets(column=node.label, count=count, formula=f"{regression.formula.outcome} ~ {right}")
    return None


def _why_withheld(fit: Fitted, regression: Regression) -> str | None:
    if not any(exposures_of(regression)) or not fit.mle.maximum:
        return None
    if (reason := why_no_averages(regression)) or regression.kind is not Kind.COX:
        return reason
    if (baseline := fit.targets.baseline) is None:
        return "A Cox model's baseline hazard needs finite coefficients."
    if len(np.unique(baseline.strata)) < len(baseline.ends):
        return "A stratum has no event, so a Cox model says nothing of its risk. Merge it with another."
    if np.isnan(baseline.at(regression.question.time or 0.0)[0]).any():
        return (
            f"A Cox model says nothing of the risk before the first event or after the last follow-up"
            f"{' of any stratum. The shortest' if regression.strata else ', which'} ends at {baseline.ends.min():g}. "
            "Choose another --time, or a parametric family."
        )
    return None


def _named_effects(fit: Fitted, regression: Regression, predictors: Predictors | None) -> Iterator[NamedEffect]:
    by, response = regression.question.by, regression.response
    for exposure, outcome in product(exposures_of(regression), response.levels or [None]):
        comparisons = comparisons_of(regression, exposure, outcome)
        yield NamedEffect(
            column=exposure.column,
            reference=next(iter(exposure.values)),
            is_amount=exposure.is_amount,
            comparisons=tuple(_with_numbers_needed(c, fit) if regression.event else c for c in comparisons),
        ).adding(
            event=regression.event if outcome is None else f"{response.label} = {outcome}",
            outcome=outcome,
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
    """The means, differences and ratios that the design cannot give are there, as null."""
    regression, labels = record.regression, record.effect_labels
    if not labels or not regression or not (regression.case_control or regression.withheld):
        return record
    mle, posterior = record.mle, record.posterior
    no_estimate = Estimate(estimate=None, se=None, profile=None)
    no_summary = Summary(mean=None, sd=None, interval=(None, None), p_positive=None)
    return record.adding(
        mle=mle.adding(derived=dict.fromkeys(labels, no_estimate) | mle.derived),
        posterior=posterior and posterior.adding(derived=dict.fromkeys(labels, no_summary) | posterior.derived),
    )
