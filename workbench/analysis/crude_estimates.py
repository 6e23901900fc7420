"""Each predictor's effect in a model of its own, to set beside the adjusted one."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np

from workbench.analysis.model_record import Stages
from workbench.common.arrays import Array
from workbench.common.progress import Progress
from workbench.fitting.fit import Fit
from workbench.formula.builder import declare
from workbench.formula.design.groupings import grouping_of
from workbench.formula.language.terms import Formula, FormulaTerm
from workbench.formula.language.usage import columns_of, usages_of
from workbench.formula.language.variables import Factor, as_factor
from workbench.formula.regression import Regression
from workbench.graph.pytensor_modes import interpreting
from workbench.inference.profile.profile_points import HigherPointError
from workbench.options import Shortcuts
from workbench.quantities.characteristics import events_of
from workbench.quantities.counts import UnitCounter
from workbench.quantities.predictors import Predictors
from workbench.results.records.base import extended, updated
from workbench.results.records.regression_results import Contrast
from workbench.results.records.report_data import Crude, Tally

_MOST_COLUMNS = 20
_MOST_WORK = 3_000_000  # rows × models, beyond those of the named effects
_COST_OF_GROUPS = 100
_MOST_LEVELS = 25
_MANY_ROWS = 500


def tally(regression: Regression, units: UnitCounter, is_in: Array | None = None) -> Tally:
    """The events and the observations or the exposure, in the marked rows or in all."""
    is_in = np.ones(regression.design.length, bool) if is_in is None else is_in
    sizes, events = regression.sizes * is_in, events_of(regression)
    if (exposures := regression.exposures) is not None:
        counts = Tally(total=sizes @ exposures, events=sizes @ regression.response.values, is_exposure=True)
    else:
        counts = Tally(total=sizes.sum(), events=None if events is None else float(events @ is_in))
    return extended(counts, groups=units.count(is_in).groups)


def crude_estimates(fit: Fit, stages: Stages) -> Iterator[tuple[str, Crude]]:
    if not (regression := fit.regression) or not fit.mle.maximum:
        return
    named, usages = regression.question.effects, usages_of(regression.formula)
    cost = regression.design.length * (_COST_OF_GROUPS if regression.groupings else 1)
    maximum, is_aggregated = fit.mle.maximum, regression.response.trials is not None or regression.exposures is not None
    shortcuts = Shortcuts(
        # Rows of trials or of person-time vary with the columns that were dropped, which leaves the events independent.
        no_sandwich=is_aggregated and not fit.mle.record.sandwich,
        no_scan=regression.design.length >= _MANY_ROWS and maximum.is_regular and not maximum.lower_maxima,
    )
    options = replace(stages.options, sample=False, optimizer="newton", shortcuts=shortcuts)
    stages, work = replace(stages, options=options, progress=Progress(), derivations=[]), 0
    units = UnitCounter(regression)
    for name in sorted(usages, key=lambda name: name not in named)[:_MOST_COLUMNS]:
        crude = Crude(variable=usages[name].variables[0].label, tallies=_tallies(regression, name, units))
        alone = None if usages[name].is_curve else _alone(regression, name)
        if alone and (name in named or (work := work + cost) <= _MOST_WORK):
            crude = extended(crude, contrasts=_contrasts(fit, alone, stages).get(name, ()))
        yield name, crude


def _contrasts(fit: Fit, alone: Regression, stages: Stages) -> dict[str, tuple[Contrast, ...]]:
    if not fit.regression or alone.formula != fit.regression.formula:
        # A named effect sets the reference of the contrasts, and its averages are not needed.
        fit = _fitted(replace(alone, question=replace(alone.question, effects={})), stages)
    return Predictors(replace(fit, posterior=None), alone, fit.mle.summariser).contrasts() if fit.mle.summariser else {}


def _fitted(regression: Regression, stages: Stages) -> Fit:
    with interpreting():
        declaration = declare(regression.formula.text, regression)
    graph, options = stages.read(declaration), stages.options
    if options.profile and options.shortcuts.no_scan:
        # Of all the profiles, only those of this column's coefficients are wanted.
        fit = replace(stages, options=replace(options, profile=False)).fit(graph)
        if (intervals := fit.mle.summariser) and intervals.maximum.is_regular:
            intervals.options = options
            wanted = {
                regression.coefficients[i] for own in regression.linear for i in np.delete(own.positions, own.constant)
            }
            with suppress(HigherPointError):
                profiled = {e.label: intervals.of(e) for e in fit.mle.estimates if e.label in wanted}
                record = updated(fit.mle.record, parameters=fit.mle.record.parameters | profiled)
                return replace(fit, mle=replace(fit.mle, record=record))
    return stages.fit(graph)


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
