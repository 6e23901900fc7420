"""What is said of a formula's model beyond its coefficients: ratios, tests of terms, named effects and risks."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from workbench.common.words import backticked
from workbench.fitting.derived.average_effects import why_no_averages
from workbench.fitting.derived.exposures import Exposure
from workbench.fitting.fit import Fit
from workbench.fitting.parameters import parameters_of
from workbench.formula.families.catalogue import FAMILIES, Kind
from workbench.formula.families.scales import ratio_name
from workbench.formula.language.usage import columns_of, usages_of
from workbench.formula.language.variables import Factor
from workbench.formula.meaning.parameter_descriptions import describe_parameters
from workbench.formula.regression import Regression
from workbench.quantities.counts import UnitCounter, has_survey_like_weights
from workbench.quantities.effects.effect_records import with_named_effects
from workbench.quantities.mean_surface import MeanSurface, risks_of
from workbench.quantities.points_score import points_score
from workbench.quantities.predictors import MOST_TESTS, Predictors
from workbench.quantities.quoted_figures import ratio_from_log
from workbench.quantities.survival_curves import survival_of
from workbench.results.records.base import extended, updated
from workbench.results.records.regression_results import Measure, RegressionResult, TinySets

_MANY_SETS, _TINY = 10, 10  # sets, and observations in each on average


def regression_result(fit: Fit, regression: Regression) -> RegressionResult:
    options = fit.options
    intervals, units = fit.mle.summariser, UnitCounter(regression)
    predictors = Predictors(fit, regression, intervals) if intervals else None
    result = extended(
        _description(regression, units),
        survival=survival_of(regression, options.level),
        withheld=_why_withheld(fit, regression),
        tiny_sets=_tiny_sets(regression),
    )
    if result.ratio_name:
        result = extended(result, ratios=_ratios(fit, regression, options.level))
    if fit.exposures:
        result = with_named_effects(result, fit, predictors, units, options.level)
    if predictors:
        result = _with_predictors(result, regression, predictors, options.level)
    if not intervals or not FAMILIES[regression.family].is_binary or regression.question.case_control:
        return result
    surface = MeanSurface(fit, regression, intervals)
    return extended(
        result,
        risks=tuple(risks_of(surface)),
        score=points_score(surface) if regression.link == "logit" and not regression.groupings else None,
        risk_rows=len(surface.frame) if regression.design.length > len(surface.frame) else None,
    )


def _description(regression: Regression, units: UnitCounter) -> RegressionResult:
    """What the model is and what its numbers mean, whatever the fit."""
    formula, family, parameters = regression.formula, FAMILIES[regression.family], describe_parameters(regression)
    components = (c for parameter in parameters.values() if parameter.role == "coefficient" for c in parameter.term)
    has_event = family.is_binary or regression.kind is not Kind.NUMBER or regression.response.trials is not None
    return extended(
        RegressionResult(
            formula=formula.text,
            family=regression.family,
            link=regression.link,
            references={c.variable: c.reference for c in components if c.reference is not None},
            chosen_priors=tuple(regression.chosen),
            outcome=regression.outcome,
            units=units.count(np.ones(regression.design.length, bool)),
            parameters=parameters,
        ),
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
    )


def _with_predictors(
    result: RegressionResult, regression: Regression, predictors: Predictors, level: float
) -> RegressionResult:
    by_column = predictors.by_column()
    with_a_ratio = [label for _, label in _with_a_ratio(regression)][:MOST_TESTS]
    return extended(
        updated(result, terms=predictors.term_tests(), predictors=by_column),
        overlaps=predictors.overlaps(by_column, level),
        hazard_ratios=predictors.contrasts.hazard_ratios(with_a_ratio) or None,
        effect_references=_effect_references(regression, predictors.fit.exposures),
    )


def _effect_references(regression: Regression, exposures: list[Exposure]) -> dict[str, str]:
    """By variable, the named effects' references that are not the coefficients' own."""
    references, variables = {}, regression.variables
    for exposure in exposures:
        if (row := exposure.reference_row(variables.frame)) is None:
            continue
        for node in (node for node in regression.formula.predictors if node.columns == [exposure.column]):
            if isinstance(value := variables[node], Factor):
                if value.codes[row]:
                    references[node.label] = value.levels[value.codes[row]]
            elif value.ndim == 1 and value[row] == value.max() and len(pd.unique(value)) == 2:
                references[node.label] = f"{value[row]:g}"
    return references


def _with_a_ratio(regression: Regression) -> Iterator[tuple[int, str]]:
    """Not the constant, which is no ratio, or a piece of a curve, which cannot change alone."""
    design = regression.design
    curved = {term for usage in usages_of(regression.formula).values() if usage.is_curve for term in usage.terms}
    straight = design.columns_of([piece for piece in design.pieces if piece.term not in curved])
    for own in (own for own in regression.linear if not own.parameter):
        yield from ((i, regression.coefficients[i]) for i in own.positions[np.setdiff1d(straight, own.constant)])


def _ratios(fit: Fit, regression: Regression, level: float) -> dict[str, Measure]:
    draws, estimates = fit.draws, fit.mle.record.parameters
    values = None if draws is None else parameters_of(fit.model, regression).rows(draws.points)
    return {
        label: ratio_from_log(estimates[label], None if values is None else values[:, i], level)
        for i, label in _with_a_ratio(regression)
        if label in estimates
    }


def _tiny_sets(regression: Regression) -> TinySets | None:
    """With a coefficient for each set, an odds ratio from pairs tends to the square of the true one."""
    terms, memory = regression.formula.terms, regression.variables.memory
    has_strata_form = FAMILIES[regression.family].is_binary or regression.kind is Kind.COX
    for (node,) in (term for term in terms if len(term) == 1 and has_strata_form):
        count = len(memory.get(f"levels of {node}", ()))
        if count >= _MANY_SETS and regression.sizes.sum() <= _TINY * count and regression.response.trials is None:
            others = [":".join(map(str, term)) for term in terms if term and term != (node,)]
            others += [*map(str, regression.formula.offsets), *(f"strata({own})" for own in regression.formula.strata)]
            right = " + ".join([*others, f"strata({', '.join(map(backticked, node.columns))})"])
            return TinySets(column=node.label, count=count, formula=f"{regression.formula.outcome} ~ {right}")
    return None


def _why_withheld(fit: Fit, regression: Regression) -> str | None:
    if not fit.exposures or not fit.mle.maximum:
        return None
    if (reason := why_no_averages(regression)) or regression.kind is not Kind.COX:
        return reason
    if (baseline := fit.targets.baseline) is None:
        return "A Cox model's baseline hazard needs finite coefficients."
    if len(np.unique(baseline.strata)) < len(baseline.ends):
        return (
            "A stratum has no event, so a Cox model says nothing of its risk. "
            "Use fewer strata or, if they are people, --cluster."
        )
    if np.isnan(baseline.at(regression.question.time or 0.0)[0]).any():
        return (
            f"A Cox model says nothing of the risk before the first event or after the last follow-up"
            f"{' of any stratum. The shortest' if regression.strata else ', which'} ends at {baseline.ends.min():g}. "
            "Choose another --time, or a parametric family."
        )
    return None
