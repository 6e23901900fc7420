"""Each predictor's effect in a model of its own, to set beside the adjusted one."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np

from workbench.common.arrays import Array
from workbench.fitting.declarations import SubmodelDeclaration
from workbench.fitting.derived.exposures import exposures_of
from workbench.fitting.fit import Fit, fit, fit_graph
from workbench.fitting.frequentist.mle_fit import MleFit
from workbench.fitting.frequentist.summariser import Summariser
from workbench.formula.builder import declare
from workbench.formula.design.groupings import grouping_of
from workbench.formula.language.terms import Formula, FormulaTerm
from workbench.formula.language.usage import columns_of, usages_of
from workbench.formula.language.variables import Factor, as_factor
from workbench.formula.regression import Regression
from workbench.graph.pytensor_modes import interpreting
from workbench.inference.profile.profile_points import HigherPointError
from workbench.quantities.characteristics import events_of
from workbench.quantities.counts import UnitCounter
from workbench.quantities.predictor_contrasts import Contrasts
from workbench.results.records.base import extended
from workbench.results.records.regression_results import Contrast
from workbench.results.records.report_data import Crude, Tally

_MOST_COLUMNS = 20
_MOST_WORK = 3_000_000  # rows × models, beyond those of the named effects
_COST_OF_GROUPS = 100
_MOST_LEVELS = 25
_MANY_ROWS = 500  # from which a full model with one regular maximum vouches for its submodels

type _ContrastsByColumn = dict[str, tuple[Contrast, ...]]


def tally(regression: Regression, units: UnitCounter, is_in: Array | None = None) -> Tally:
    """The events and the observations or the exposure, in the marked rows or in all."""
    is_in = np.ones(regression.design.length, bool) if is_in is None else is_in
    sizes, events = regression.sizes * is_in, events_of(regression)
    if (exposures := regression.exposures) is not None:
        counts = Tally(total=sizes @ exposures, events=sizes @ regression.response.values, is_exposure=True)
    else:
        counts = Tally(total=sizes.sum(), events=None if events is None else float(events @ is_in))
    return extended(counts, groups=units.count(is_in).groups)


def crude_estimates(full: Fit) -> Iterator[tuple[str, Crude]]:
    """Yield each predictor's name with its counts and, as far as the work allows, its unadjusted contrasts."""
    regression = full.regression
    if not regression or not full.mle.maximum:
        return
    named = regression.question.effects
    usages = usages_of(regression.formula)
    units = UnitCounter(regression)
    cost_of_a_fit = regression.design.length * (_COST_OF_GROUPS if regression.groupings else 1)
    work = 0
    for name in sorted(usages, key=lambda name: name not in named)[:_MOST_COLUMNS]:
        crude = Crude(variable=usages[name].variables[0].label, tallies=_tallies(regression, name, units))
        alone = None if usages[name].is_curve else _alone(regression, name)
        if alone and name not in named:
            work += cost_of_a_fit
        if alone and (name in named or work <= _MOST_WORK):
            crude = extended(crude, contrasts=_crude_contrasts(alone, full).get(name, ()))
        yield name, crude


def _crude_contrasts(alone: Regression, full: Fit) -> _ContrastsByColumn:
    """Return the contrasts of a regression that has one of the full model's predictors."""
    if full.regression and alone.formula == full.regression.formula:
        return _contrasts(alone, full)
    declaration = _declared(alone, full)
    options = replace(full.options, sample=False, optimizer="newton", derive=None)
    if not options.profile or not declaration.is_unimodal:
        return _contrasts(alone, fit(declaration, options))

    # No profile is needed in the search for the maximum, so only those of the predictor's coefficients are walked.
    unprofiled = fit(declaration, replace(options, profile=False))
    summariser = unprofiled.mle.summariser
    if summariser and summariser.maximum.is_regular:
        with suppress(HigherPointError):
            return _profiled_contrasts(alone, summariser.with_profiles(), unprofiled.mle)
    return _contrasts(alone, fit_graph(unprofiled.graph, options))


def _declared(alone: Regression, full: Fit) -> SubmodelDeclaration:
    """Return the declaration of the smaller model, with what the full fit has shown to be true of it."""
    assert full.regression and full.mle.maximum
    maximum = full.mle.maximum
    # A named effect sets the reference of the contrasts, and its averages are not needed.
    without_effects = replace(alone, question=replace(alone.question, effects={}))
    with interpreting():
        declaration = declare(alone.formula.text, without_effects)
    is_aggregated = full.regression.response.trials is not None or full.regression.exposures is not None
    return SubmodelDeclaration.of(
        declaration,
        is_unimodal=full.regression.design.length >= _MANY_ROWS and maximum.is_regular and not maximum.lower_maxima,
        # Rows of trials or of person-time vary with the columns that were dropped, which leaves the events independent.
        has_independent_events=is_aggregated and not full.mle.record.sandwich,
    )


def _contrasts(alone: Regression, fitted: Fit) -> _ContrastsByColumn:
    summariser = fitted.mle.summariser
    if summariser is None:
        return {}
    return Contrasts(alone, exposures_of(alone), summariser, fitted.mle.record.parameters).by_column()


def _profiled_contrasts(alone: Regression, summariser: Summariser, mle: MleFit) -> _ContrastsByColumn:
    """Return the contrasts, with a profile interval for each coefficient but the constant."""
    slopes = {alone.coefficients[i] for linear in alone.linear for i in np.delete(linear.positions, linear.constant)}
    profiled = {estimate.label: summariser.of(estimate) for estimate in mle.estimates if estimate.label in slopes}
    return Contrasts(alone, exposures_of(alone), summariser, mle.record.parameters | profiled).by_column()


def _alone(regression: Regression, name: str) -> Regression | None:
    """With no other predictor, in any formula. The offsets, strata and random intercepts belong to the design."""
    formula, question = regression.formula, regression.question

    def kept(part: Formula) -> tuple[FormulaTerm, ...]:
        return tuple(t for t in part.terms if columns_of(t) == (name,) or (len(t) == 1 and t[0].text == "strata"))

    if not kept(formula):
        return None
    random = (
        replace(term, effects=tuple(own for own in term.effects if columns_of(own) in ((), (name,))))
        for term in formula.random
    )
    formula = replace(
        formula,
        terms=((), *kept(formula)),
        random=tuple(term for term in random if term.effects),
        further=tuple(replace(part, terms=((), *kept(part))) for part in formula.further if kept(part) or part.offsets),
    )
    return replace(
        regression,
        formula=formula,
        groupings=[grouping_of(term, regression.variables) for term in formula.random],
        chosen_priors={},
        question=replace(question, effects={k: v for k, v in question.effects.items() if k == name}, by=None),
    )


def _tallies(regression: Regression, name: str, units: UnitCounter) -> dict[str, Tally]:
    usage = usages_of(regression.formula)[name]
    value = regression.variables[usage.variables[0]]
    if not isinstance(value, Factor):
        if usage.is_curve or not ((value == value.min()) | (value == value.max())).all():
            return {}
        factor = as_factor(value)
        value = Factor(factor.codes, [f"{float(level):g}" for level in factor.levels])
    levels = value.levels if len(value.levels) <= _MOST_LEVELS else []
    return {level: tally(regression, units, value.codes == code) for code, level in enumerate(levels)}
