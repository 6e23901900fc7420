"""Estimate each predictor's effect in a model of its own, for an export to set beside the adjusted effect."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from workbench.fitting.derived.exposures import exposures_of
from workbench.fitting.fit import Fit
from workbench.formula.builder import RegressionDeclaration, declare
from workbench.formula.language.terms import Formula, FormulaTerm
from workbench.formula.language.usage import columns_of, usages_of
from workbench.formula.language.variables import Factor, as_factor
from workbench.formula.meaning.contrasts import combinations_of
from workbench.formula.regression import Regression
from workbench.quantities.counts import UnitCounter, tally
from workbench.quantities.predictor_contrasts import Contrasts
from workbench.results.records.base import extended
from workbench.results.records.predictor_results import Contrast
from workbench.results.records.report_data import Crude, Tally

_MOST_COLUMNS = 20  # that get a row in the table, those of the named effects first
_MOST_WORK = 3_000_000  # rows × models, beyond those of the named effects
_COST_OF_GROUPS = 100  # how many times dearer random effects make a fit
_MOST_LEVELS = 25  # of a factor whose levels are counted
_MANY_ROWS = 500  # from which a full model with one regular maximum vouches for its submodels

_INTERCEPT: FormulaTerm = ()

type _ContrastsByColumn = dict[str, tuple[Contrast, ...]]


class CrudeFits:
    """The models of one predictor in a run. Each is fitted once, however many of the run's models have it."""

    def __init__(self) -> None:
        self._contrasts: dict[object, tuple[Contrast, ...]] = {}
        self._work = 0

    def contrasts(self, name: str, full: Fit, regression: Regression, may_fit: bool) -> tuple[Contrast, ...]:
        """Return a column's unadjusted contrasts. A named effect's are always fitted, and others as the work allows."""
        formula = _formula_with_only(regression.formula, name)
        if formula is None:
            return ()
        key = (name, replace(formula, text="", dot=()), regression.family, regression.link)
        if key not in self._contrasts:
            if name not in regression.question.effects:
                cost = regression.design.length * (_COST_OF_GROUPS if regression.groupings else 1)
                if not may_fit or self._work + cost > _MOST_WORK:
                    return ()
                self._work += cost
            self._contrasts[key] = _crude_contrasts(formula, name, regression, full).get(name, ())
        return self._contrasts[key]


def crude_estimates(full: Fit, fits: CrudeFits, may_fit: bool) -> Iterator[tuple[str, Crude]]:
    """Yield each predictor's name with its counts and, as far as the work allows, its unadjusted contrasts."""
    regression = full.regression
    if not regression or not full.mle.maximum:
        return
    named = regression.question.effects
    usages = usages_of(regression.formula)
    units = UnitCounter(regression)
    named_first = [name for name in usages if name in named] + [name for name in usages if name not in named]
    for name in named_first[:_MOST_COLUMNS]:
        crude = Crude(variable=usages[name].variables[0].label, tallies=_tallies(regression, name, units))
        if not usages[name].is_curve:
            crude = extended(crude, contrasts=fits.contrasts(name, full, regression, may_fit))
        yield name, crude


def _crude_contrasts(formula: Formula, name: str, regression: Regression, full: Fit) -> _ContrastsByColumn:
    """Return the contrasts under a formula that has only this one of the full regression's predictors."""
    effects = {column: values for column, values in regression.question.effects.items() if column == name}
    question = replace(regression.question, effects=effects, by=())
    if formula == regression.formula and question.propensity is None:
        return _contrasts(replace(regression, question=question), full)
    alone = regression.with_formula(formula, question).without_propensity()  # whose weights would adjust it
    if not combinations_of(usages_of(formula)[name], alone.design, alone.variables, None):
        return {}  # it has too many levels for contrasts
    declaration = _declared(alone, full)
    options = replace(full.options, sample=False, optimizer="newton", derive=())
    # Where the likelihood may have another peak, every profile is also a search for it, so none is left out.
    profiled = _slopes(alone) if declaration.is_unimodal else None
    return _contrasts(alone, full.alike(declaration, options, profiled))


def _slopes(alone: Regression) -> set[str]:
    """Return the labels of all the coefficients but the constants."""
    return {alone.coefficients[i] for linear in alone.linear for i in np.delete(linear.positions, linear.constant)}


def _declared(alone: Regression, full: Fit) -> RegressionDeclaration:
    """Return the declaration of the smaller model, with what the full fit has shown to be true of it."""
    assert full.regression and full.mle.maximum
    maximum = full.mle.maximum
    # A named effect sets the reference of the contrasts, and its averages are not needed.
    without_effects = replace(alone, question=replace(alone.question, effects={}))
    declaration = declare(alone.formula.text, without_effects)
    is_aggregated = full.regression.response.trials is not None or full.regression.exposures is not None
    return replace(
        declaration,
        is_unimodal=full.regression.design.length >= _MANY_ROWS and maximum.is_regular and not maximum.lower_maxima,
        # Rows of trials or of person-time vary with the columns that were dropped, which leaves the events independent.
        has_independent_events=is_aggregated and not full.mle.record.sandwich,
    )


def _contrasts(alone: Regression, fitted: Fit) -> _ContrastsByColumn:
    summariser = fitted.summariser
    if summariser is None:
        return {}
    return Contrasts(alone, fitted.model, exposures_of(alone), summariser, fitted.mle.record.parameters).by_column()


def _formula_with_only(formula: Formula, name: str) -> Formula | None:
    """Return the formula with no other predictor in any of its parts, or None if no term would be left.

    The offsets, strata and random intercepts stay, since they belong to the study's design.
    """
    terms = _terms_of_only(formula, name)
    if not terms:
        return None
    random = []
    for term in formula.random:
        effects = tuple(effect for effect in term.effects if columns_of(effect) in ((), (name,)))
        if effects:
            random.append(replace(term, effects=effects))
    further = []
    for part in formula.further:
        part_terms = _terms_of_only(part, name)
        if part_terms or part.offsets:
            further.append(replace(part, terms=(_INTERCEPT, *part_terms)))
    return replace(formula, terms=(_INTERCEPT, *terms), random=tuple(random), further=tuple(further))


def _terms_of_only(formula: Formula, name: str) -> list[FormulaTerm]:
    """Return the terms that are of this column alone, and any strata."""
    return [
        term for term in formula.terms if columns_of(term) == (name,) or (len(term) == 1 and term[0].text == "strata")
    ]


def _tallies(regression: Regression, name: str, units: UnitCounter) -> dict[str, Tally]:
    """Return the counts at each level of a factor, or at each value of a number that has only two."""
    usage = usages_of(regression.formula)[name]
    variable = regression.variables[usage.variables[0]]
    if not isinstance(variable, Factor):
        if usage.is_curve or not ((variable == variable.min()) | (variable == variable.max())).all():
            return {}
        factor = as_factor(variable)
        variable = Factor(factor.codes, [f"{float(level):g}" for level in factor.levels])
    if len(variable.levels) > _MOST_LEVELS:
        return {}
    is_observed = regression.is_observed(usage.variables[0].columns)
    return {
        level: tally(regression, units, is_observed & (variable.codes == code))
        for code, level in enumerate(variable.levels)
    }
