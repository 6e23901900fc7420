"""Record all that is reported of a formula's model beyond its coefficients.

That is the meaning of its numbers, its ratios, the tests of its terms, its named effects and its average risks. The
other modules of this package work each of them out, and `regression_result` gathers them.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from workbench.common.words import backticked
from workbench.fitting.competing_fit import has_finite_maximum
from workbench.fitting.derived.average_effects import why_no_averages
from workbench.fitting.derived.exposures import Exposure
from workbench.fitting.fit import Fit
from workbench.fitting.parameters import parameters_of
from workbench.formula.families.catalogue import FAMILIES
from workbench.formula.families.scales import ratio_name
from workbench.formula.language.syntax import Node
from workbench.formula.language.terms import Formula
from workbench.formula.language.usage import columns_of, usages_of
from workbench.formula.language.variables import Factor, learnt_levels
from workbench.formula.meaning.parameter_descriptions import describe_parameters
from workbench.formula.meaning.references import reference_sources
from workbench.formula.regression import Regression
from workbench.inference.descriptive.two_groups import CrudeContrasts
from workbench.quantities.counts import UnitCounter, has_survey_like_weights, interval_counts
from workbench.quantities.effects.effect_records import with_named_effects
from workbench.quantities.mean_surface import MeanSurface, risks_of
from workbench.quantities.meta_analysis import meta_analysis
from workbench.quantities.observed_times import ObservedGroups
from workbench.quantities.points_score import points_score
from workbench.quantities.predictors import MOST_TESTS, Predictors
from workbench.quantities.quoted_figures import ratio_from_log
from workbench.quantities.survival_curves import survival_of
from workbench.quantities.weight_summary import propensity_record, survey_record
from workbench.results.records.base import extended, updated
from workbench.results.records.predictor_results import Measure
from workbench.results.records.regression_results import RegressionResult, TinySets

# A factor is taken for matched sets if it has this many levels, with no more than so many observations on average.
_LEAST_SETS = 10
_LARGEST_TINY_SET = 10


def regression_result(fit: Fit, regression: Regression) -> RegressionResult:
    """Return the record of a formula's fit. One that has no maximum gets only what needs none."""
    counter = UnitCounter(regression)
    observed = ObservedGroups(regression, CrudeContrasts(fit.options.level, counter.clusters, regression.survey))
    predictors = Predictors(fit, regression) if fit.summariser else None
    result = extended(
        coefficients_result(fit, regression, counter, predictors),
        survival=survival_of(regression, observed),
        intervals=interval_counts(regression),
        withheld=_why_effects_are_withheld(fit, regression),
        tiny_sets=_tiny_sets(regression),
        survey=survey_record(regression),
        propensity=propensity_record([table.regression for table in fit.tables if table.regression]),
    )
    if regression.kind.has_known_errors:
        result = extended(result, meta_analysis=meta_analysis(fit, regression))
    if fit.exposures:
        result = with_named_effects(result, fit, predictors, counter, observed)
    if fit.summariser and FAMILIES[regression.family].is_binary and not regression.question.case_control:
        result = _with_risks(result, MeanSurface(fit))
    return result


def coefficients_result(
    fit: Fit, regression: Regression, counter: UnitCounter, predictors: Predictors | None
) -> RegressionResult:
    """Return the part of that record which is about the coefficients: their meaning, ratios, contrasts and tests."""
    result = _description(regression, counter)
    if result.ratio_name:
        result = extended(result, ratios=_ratios(fit, regression, fit.options.level))
    if predictors:
        result = _with_predictors(result, regression, predictors, fit.exposures, fit.options.level)
    return result


def _description(regression: Regression, counter: UnitCounter) -> RegressionResult:
    """Return what the model is and what its numbers mean, none of which depends on the fit."""
    formula = regression.formula
    family = FAMILIES[regression.family]
    parameters = describe_parameters(regression)
    coefficients = [parameter for parameter in parameters.values() if parameter.role == "coefficient"]
    references = {
        component.variable: component.reference
        for coefficient in coefficients
        for component in coefficient.term
        if component.reference is not None
    }
    has_event = regression.kind.is_about_an_event(family, regression.response)
    return extended(
        RegressionResult(
            formula=formula.text,
            family=regression.family,
            link=regression.link,
            references=references,
            chosen_priors=tuple(regression.chosen),
            outcome=regression.outcome,
            units=counter.count_all(),
            parameters=parameters,
        ),
        reference_sources=reference_sources(regression),
        labels=regression.question.labels,
        better=regression.question.better,
        dot=formula.dot,
        event=regression.response.event_text if has_event else None,
        ratio_name=ratio_name(formula, regression.family, regression.link, regression.outcome),
        case_control=regression.question.case_control,
        offsets=columns_of(formula.offsets),
        levels=regression.response.levels,
        meanings={name: family.further[name].meaning for name in formula.parts if name},
        time=regression.time,
        weights=regression.weight_column,
        has_survey_like_weights=has_survey_like_weights(regression),
        has_groups=bool(regression.groupings),
        imputed=tuple(name for name in regression.imputed if name in (*regression.columns, *regression.question.by)),
        has_imputed_outcome=not regression.has_observed_outcome.all(),
    )


def _with_predictors(
    result: RegressionResult,
    regression: Regression,
    predictors: Predictors,
    exposures: list[Exposure],
    confidence_level: float,
) -> RegressionResult:
    """Return the result with the tests of its terms and columns, and each column's contrasts."""
    by_column = predictors.by_column()
    with_a_ratio = [regression.coefficients[position] for position in _positions_with_a_ratio(regression)]
    return extended(
        updated(result, terms=predictors.term_tests(), predictors=by_column),
        overlaps=predictors.overlaps(by_column, confidence_level),
        hazard_ratios=predictors.contrasts.hazard_ratios(with_a_ratio[:MOST_TESTS]) or None,
        effect_references=_effect_references(regression, exposures),
    )


def _with_risks(result: RegressionResult, surface: MeanSurface) -> RegressionResult:
    """Return the result of a yes/no outcome with each predictor's average risks and, for a logit, a points score."""
    regression = surface.regression
    has_score = regression.link == "logit" and not regression.groupings and regression.question.propensity is None
    is_subsample = len(surface.frame) < regression.design.length
    return extended(
        result,
        risks=tuple(risks_of(surface)),
        score=points_score(surface) if has_score else None,
        risk_rows=len(surface.frame) if is_subsample else None,
    )


def _effect_references(regression: Regression, exposures: list[Exposure]) -> dict[str, str]:
    """Return, by variable, the named effects' references that differ from the coefficients' references."""
    references = {}
    for exposure in exposures:
        row = exposure.reference_row(regression.variables.frame)
        if row is None:
            continue
        for node in regression.formula.predictors:
            if node.columns != [exposure.column]:
                continue
            value = regression.variables[node]
            if isinstance(value, Factor):
                if value.codes[row]:
                    references[node.label] = value.levels[value.codes[row]]
            elif value.ndim == 1 and value[row] == value.max() and len(pd.unique(value)) == 2:
                references[node.label] = f"{value[row]:g}"
    return references


def _positions_with_a_ratio(regression: Regression) -> Iterator[int]:
    """Yield the positions of the main formula's coefficients whose exponentials are ratios.

    The constant is no ratio, and a piece of a curve cannot change alone.
    """
    design = regression.design
    curved = {term for usage in usages_of(regression.formula).values() if usage.is_curve for term in usage.terms}
    straight = design.columns_of([piece for piece in design.pieces if piece.term not in curved])
    for linear in regression.linear:
        if not linear.parameter:
            yield from linear.positions[np.setdiff1d(straight, linear.constant)]


def _ratios(fit: Fit, regression: Regression, confidence_level: float) -> dict[str, Measure]:
    estimates = fit.mle.record.parameters
    draws = None if fit.draws is None else parameters_of(fit.model, regression).rows(fit.draws.points)
    ratios = {}
    for position in _positions_with_a_ratio(regression):
        label = regression.coefficients[position]
        if label in estimates:
            draws_of_log = None if draws is None else draws[:, position]
            ratios[label] = ratio_from_log(estimates[label], draws_of_log, confidence_level)
    return ratios


def _tiny_sets(regression: Regression) -> TinySets | None:
    """Return a factor that gives a coefficient to each of many tiny sets, with the formula that conditions on them.

    With a coefficient for each set, an odds ratio from pairs tends to the square of the true one.
    """
    can_condition = regression.kind.can_condition_on_strata(FAMILIES[regression.family])
    if not can_condition or regression.response.trials is not None:
        return None
    main_effects = [term[0] for term in regression.formula.terms if len(term) == 1]
    for node in main_effects:
        count = len(learnt_levels(regression.variables.memory, node) or ())
        if count >= _LEAST_SETS and regression.sizes.sum() <= _LARGEST_TINY_SET * count:
            return TinySets(column=node.label, count=count, formula=_with_factor_as_strata(regression.formula, node))
    return None


def _with_factor_as_strata(formula: Formula, factor: Node) -> str:
    """Return the text of the formula with strata() in place of a factor's main effect."""
    terms = [":".join(map(str, term)) for term in formula.terms if term and term != (factor,)]
    terms += map(str, formula.offsets)
    terms += [f"strata({node})" for node in formula.strata]
    terms.append(f"strata({', '.join(map(backticked, factor.columns))})")
    return f"{formula.outcome} ~ {' + '.join(terms)}"


def _why_effects_are_withheld(fit: Fit, regression: Regression) -> str | None:
    """Return why the named effects have no averages, for the user, or None if they have."""
    if not fit.exposures or not fit.mle.maximum:
        return None
    reason = why_no_averages(regression)
    if not reason and fit.targets.is_competed and fit.targets.competing is None:
        whose = "the competing event" if has_finite_maximum(fit.mle) else "the event"
        return (
            f"A cumulative incidence needs the hazards of both causes, and that of {whose} has no finite estimate. "
            "Merge the levels that have no such event, or leave their predictor out."
        )
    if reason or not regression.kind.needs_baseline_hazard:
        return reason
    baseline = fit.targets.baseline
    if baseline is None:
        return "A Cox model's baseline hazard needs finite coefficients."
    if len(np.unique(baseline.strata)) < len(baseline.ends):
        return (
            "A stratum has no event, so a Cox model says nothing of its risk. "
            "Use fewer strata or, if they are people, --cluster."
        )
    if np.isnan(baseline.at(regression.question.time or 0.0).intercepts).any():
        whose = " of any stratum. The shortest" if regression.strata else ", which"
        return (
            "A Cox model says nothing of the risk before the first event or after the last follow-up"
            f"{whose} ends at {baseline.ends.min():g}. Choose another --time, or a parametric family."
        )
    return None
