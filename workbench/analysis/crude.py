"""Each predictor's effect in a model of its own, to set beside the adjusted one."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np

from workbench.analysis.model import Stages
from workbench.fitting.fitted import Fitted
from workbench.formula.builder import declare
from workbench.formula.families import COUNT, FAMILIES
from workbench.formula.groups import grouping_of
from workbench.formula.question import Question
from workbench.formula.regression import Regression
from workbench.formula.usage import columns_of, usages_of
from workbench.formula.variables import Factor, as_factor
from workbench.graph.modes import interpreting
from workbench.inference.profile_points import HigherPointError
from workbench.options import Shortcuts
from workbench.progress import Progress
from workbench.quantities.characteristics import events_of
from workbench.quantities.predictors import Predictors
from workbench.results.exhibits import Crude, Tally

_MOST_COLUMNS = 20
_MOST_WORK = 3_000_000  # rows × models, beyond those of the named effects
_COST_OF_GROUPS = 100
_MOST_LEVELS = 25
_MANY_ROWS = 500


def tally(regression: Regression, rows: slice | np.ndarray = slice(None)) -> Tally:
    events, offset = events_of(regression), regression.linear[0].offset
    is_rate = regression.link == "log" and FAMILIES[regression.family].support is COUNT
    if events is None and offset is not None and is_rate:
        sizes, counts = regression.sizes[rows], regression.response.values[rows]
        return Tally(total=sizes @ np.exp(offset[rows]), events=sizes @ counts, is_exposure=True)
    return Tally(total=regression.sizes[rows].sum(), events=None if events is None else events[rows].sum())


def crude_estimates(fit: Fitted, stages: Stages) -> Iterator[tuple[str, Crude]]:
    if not (regression := fit.regression) or not fit.mle.maximum:
        return
    named, usages = regression.question.effects, usages_of(regression.formula)
    cost = regression.design.length * (_COST_OF_GROUPS if regression.groupings else 1)
    maximum = fit.mle.maximum
    shortcuts = Shortcuts(
        # Rows of trials vary with the columns that were dropped, which leaves the trials independent.
        no_sandwich=regression.response.trials is not None and not fit.mle.record.sandwich,
        no_scan=regression.design.length >= _MANY_ROWS and maximum.is_regular and not maximum.lower_maxima,
    )
    options = replace(stages.options, sample=False, optimizer="newton", shortcuts=shortcuts)
    stages, work = replace(stages, options=options, progress=Progress(), derivations=[]), 0
    for name in sorted(usages, key=lambda name: name not in named)[:_MOST_COLUMNS]:
        found, alone = (
            Crude(variable=usages[name].variables[0].label, tallies=_tallies(regression, name)),
            _alone(regression, name),
        )
        if alone and (name in named or (not usages[name].is_curve and (work := work + cost) <= _MOST_WORK)):
            own = fit if alone.formula == regression.formula else _fitted(alone, stages)
            if own.regression and own.mle.intervals:
                contrasts = Predictors(replace(own, posterior=None), own.regression, own.mle.intervals).contrasts()
                derived = own.mle.record.derived if name in named else None
                found = found.adding(contrasts=contrasts.get(name), derived=derived)
        yield name, found


def _fitted(regression: Regression, stages: Stages) -> Fitted:
    with interpreting():
        declaration = declare(regression.formula.text, regression)
    graph, options = stages.read(declaration), stages.options
    if options.profile and options.shortcuts.no_scan and not regression.question.effects:
        # Of all the profiles, only those of this column's coefficients are wanted.
        fit = replace(stages, options=replace(options, profile=False)).fit(graph)
        if (intervals := fit.mle.intervals) and intervals.maximum.is_regular:
            intervals.options = options
            wanted = {
                regression.coefficients[i] for own in regression.linear for i in np.delete(own.positions, own.constant)
            }
            with suppress(HigherPointError):
                profiled = {e.label: intervals.of(e) for e in fit.mle.estimates if e.label in wanted}
                record = fit.mle.record.adding(parameters=fit.mle.record.parameters | profiled)
                return replace(fit, mle=replace(fit.mle, record=record))
    return stages.fit(graph)


def _alone(regression: Regression, name: str) -> Regression | None:
    """The offsets, strata and random intercepts stay, since they belong to the design."""
    formula, question = regression.formula, regression.question
    if not (terms := tuple(term for term in formula.terms if columns_of(term) == (name,))):
        return None
    random = (
        replace(term, effects=tuple(own for own in term.effects if columns_of(own) in ((), (name,))))
        for term in formula.random
    )
    formula = replace(formula, terms=((), *terms), random=tuple(term for term in random if term.effects), further=())
    effects = {name: question.effects[name]} if name in question.effects else {}
    return replace(
        regression,
        formula=formula,
        groupings=[grouping_of(term, regression.variables) for term in formula.random],
        chosen_priors={},
        question=Question(effects, None, question.case_control, question.time, question.has_one_row_each),
    )


def _tallies(regression: Regression, name: str) -> dict[str, Tally]:
    usage = usages_of(regression.formula)[name]
    value = regression.variables[usage.variables[0]]
    if not isinstance(value, Factor):
        if usage.is_curve or not ((value == value.min()) | (value == value.max())).all():
            return {}
        factor = as_factor(value)
        value = Factor(factor.codes, [f"{float(level):g}" for level in factor.levels])
    levels = value.levels if len(value.levels) <= _MOST_LEVELS else []
    return {level: tally(regression, value.codes == code) for code, level in enumerate(levels)}
