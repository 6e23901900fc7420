"""Estimate each named effect within the subgroups of each --by, as a trial's forest plot has it.

The columns are taken one at a time. A model with no interaction of the effect and a column would give all its subgroups
one ratio, so it is fitted again with that column and that interaction, to the rows that have the column. The estimates
are in the model's own measure. Where a subgroup has no single such figure, they are standardised over its rows.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from workbench.common.arrays import Array
from workbench.common.errors import InputError
from workbench.fitting.derived.average_effects import comparisons_of
from workbench.fitting.derived.exposures import Exposure, rows_by
from workbench.fitting.fit import Fit
from workbench.formula.builder import declare
from workbench.formula.language.usage import columns_of
from workbench.formula.meaning import subgroup_formulas
from workbench.formula.meaning.contrasts import Combination
from workbench.formula.regression import Regression
from workbench.quantities.effects.arm_counts import arm_counts
from workbench.quantities.effects.conditional_effects import conditional_combinations
from workbench.quantities.predictors import Predictors
from workbench.results.records.base import extended
from workbench.results.records.descriptions import QuantityDescription
from workbench.results.records.effect_results import Comparison
from workbench.results.records.mle_results import Estimate
from workbench.results.records.p_value_results import Test
from workbench.results.records.regression_results import RegressionResult
from workbench.results.records.subgroup_results import (
    SubgroupAnalysis,
    SubgroupEffect,
    SubgroupEffects,
    SubgroupModel,
    WhyNoEstimates,
)

_LARGEST_LOG = 700  # a little more overflows a float

type _Rows = dict[str | None, Array]  # the positions of each subgroup's rows; None stands for all the rows


def subgroup_analyses(full: Fit, result: RegressionResult) -> tuple[SubgroupAnalysis, ...]:
    """Return each named effect's analyses, one for each measure. `result` is the record of the model as given."""
    regression = full.regression
    if not regression or not regression.question.by or not full.mle.summariser or regression.kind.has_reference_level:
        return ()
    analysts = (_Analyst(full, regression, result, exposure) for exposure in full.exposures)
    return tuple(analysis for analyst in analysts for analysis in analyst.analyses())


@dataclass(frozen=True, eq=False)
class _Model:
    """The model from which one column's subgroups, or all the rows, get their estimates."""

    by: str | None
    source: SubgroupModel
    regression: Regression
    exposure: Exposure

    @cached_property
    def combinations(self) -> dict[str | None, list[Combination]]:
        """Each subgroup's contrasts of the coefficients. It is empty unless all the subgroups have them."""
        rows = _rows_of(self.regression, self.by)
        found = {name: conditional_combinations(self.regression, self.exposure, each) for name, each in rows.items()}
        return found if all(found.values()) else {}


def _rows_of(regression: Regression, by: str | None) -> _Rows:
    if by is None:
        return {None: np.arange(regression.design.length)}
    return dict(rows_by(regression, by).items())


class _Analyst:
    """Makes the subgroup analyses of one named effect."""

    def __init__(self, full: Fit, regression: Regression, result: RegressionResult, exposure: Exposure) -> None:
        self.full = full
        self.regression = regression
        self.result = result
        self.exposure = exposure
        is_plain_difference = regression.link == "identity" and not regression.outcome.log_base
        self.has_own_measure = bool(result.ratio_name) or is_plain_difference

    def analyses(self) -> Iterator[SubgroupAnalysis]:
        """Yield the analysis in the model's own measure and then the standardised one, as far as each has columns."""
        in_own_measure: list[SubgroupEffects] = []
        standardised: list[SubgroupEffects] = []
        for by in self.regression.question.by:
            model = self._model_for(by)
            if isinstance(model, _Model) and self.has_own_measure and model.combinations:
                in_own_measure.append(self._conditional(model))
            elif self._measure is None:
                in_own_measure.append(self._withheld(by, model if isinstance(model, str) else "no_single_ratio"))
            elif isinstance(model, _Model):
                standardised.append(self._standardised(model))
            else:
                (in_own_measure if self.has_own_measure else standardised).append(self._withheld(by, model))

        as_given = _Model(None, "as_given", self.regression, self.exposure)
        if in_own_measure:
            yield self._analysis(self._overall_conditional(as_given), in_own_measure)
        if standardised:
            yield extended(self._analysis(self._standardised(as_given), standardised), standardised=self._measure)

    def _analysis(self, overall: SubgroupEffects, subgroups: list[SubgroupEffects]) -> SubgroupAnalysis:
        exposure = self.exposure
        return SubgroupAnalysis(
            column=exposure.column, reference=exposure.reference, overall=overall, subgroups=tuple(subgroups)
        )

    # The models.

    def _model_for(self, by: str) -> _Model | WhyNoEstimates:
        """Return the model in which the effect may differ between a column's subgroups, or why there is none."""
        regression, effect = self.regression, self.exposure.column
        formula = regression.formula
        if subgroup_formulas.has_interaction(formula, effect, by):
            return _Model(by, "as_given", regression, self.exposure)
        subgroups = rows_by(regression, by)
        source: SubgroupModel
        if effect in columns_of(formula.strata):
            source, formula = "strata_added", subgroup_formulas.with_stratum(regression, by)
        elif subgroup_formulas.terms_of_only(formula, effect):
            source = "interaction_added"
            formula = subgroup_formulas.with_interaction(regression, effect, by, len(subgroups))
        else:
            return "no_main_effect"
        try:
            with_column = regression.of_rows(np.sort(np.concatenate(list(subgroups.values()))))
            return _Model(by, source, with_column.with_formula(formula, regression.question), self.exposure)
        except InputError:  # the design is too wide, or these rows lack a level that the formula names
            return "no_fit"

    def _fitted(self, model: _Model, is_standardised: bool) -> Fit | None:
        """Return the model's fit by maximum likelihood, or None if it has no maximum."""
        if model.source == "as_given":
            return self.full
        regression, exposure = model.regression, self.exposure
        question = replace(regression.question, effects={}, by=())
        if is_standardised and model.by is not None:
            question = replace(question, effects={exposure.column: tuple(exposure.values)}, by=(model.by,))
        regression = replace(regression, question=question)
        is_robust = self.full.mle.record.sandwich is not None
        options = replace(self.full.options, sample=False, optimizer="newton", derive=(), robust=is_robust)
        try:
            profiled = self._labels_to_profile(model, regression, is_standardised)
            fitted = self.full.alike(declare(regression.formula.text, regression), options, profiled)
        except InputError:
            return None
        return fitted if fitted.mle.summariser else None

    def _labels_to_profile(self, model: _Model, regression: Regression, is_standardised: bool) -> set[str]:
        """Return the labels of the figures that are shown, and of the coefficients that are contrasts by themselves."""
        if is_standardised:
            return {self._label(comparison) for comparison in comparisons_of(regression, self.exposure, None)}
        used = (np.flatnonzero(each.weights) for found in model.combinations.values() for each in found)
        return {regression.coefficients[positions[0]] for positions in used if len(positions) == 1}

    def _interaction(self, model: _Model, fitted: Fit) -> Test | None:
        if model.by is None:
            return None
        if model.source == "as_given":
            effect = next(effect for effect in self.result.effects if effect.column == self.exposure.column)
            return next(each.interaction for each in effect.subgroupings if each.column == model.by)
        interaction = _predictors_of(fitted).interaction(self.exposure.column, model.by)
        return interaction.test if interaction else None

    # In the model's own measure.

    def _overall_conditional(self, as_given: _Model) -> SubgroupEffects:
        """Return the effect over all the rows. A model that lets it vary has none, so its interactions are dropped."""
        if as_given.combinations:
            return self._conditional(as_given)
        regression, effect = self.regression, self.exposure.column
        if subgroup_formulas.terms_of_only(regression.formula, effect):
            formula = subgroup_formulas.without_interactions(regression.formula, effect)
            smaller = regression.with_formula(formula, regression.question)
            model = _Model(None, "interactions_dropped", smaller, self.exposure)
            if model.combinations:
                return self._conditional(model)
        return self._withheld(None, "no_single_ratio")

    def _conditional(self, model: _Model) -> SubgroupEffects:
        fitted = self._fitted(model, is_standardised=False)
        if fitted is None:
            return self._withheld(model.by, "no_fit")
        contrasts = _predictors_of(fitted).contrasts
        in_measure = _exp if self.result.ratio_name else _as_it_is
        effects = []
        for effect in self._counted(model.by):
            if self._has_both_arms(model.by, effect):
                combination = next(each for each in model.combinations[effect.subgroup] if each.level == effect.level)
                effect = _with_estimate(effect, contrasts.estimate_of(combination), in_measure)
            effects.append(effect)
        return extended(self._record(model.by, model.source, effects), interaction=self._interaction(model, fitted))

    # Standardised.

    def _label(self, comparison: Comparison) -> str:
        """Return the name of a comparison's ratio or, where a difference is the usual measure, of that."""
        outcome = self.regression.outcome
        is_difference = outcome.scale == "transformed" or (self.regression.link == "identity" and not outcome.log_base)
        return comparison.odds_ratio or (comparison.difference if is_difference else comparison.ratio)

    @cached_property
    def _measure(self) -> QuantityDescription | None:
        """What the standardised figures are, or None if the model gives none, or has one for each level of outcome."""
        effect = next(effect for effect in self.result.effects if effect.column == self.exposure.column)
        if self.result.withheld or effect.outcome is not None:
            return None
        return self.result.quantities.get(self._label(effect.comparisons[0]))

    def _standardised(self, model: _Model) -> SubgroupEffects:
        fitted = self._fitted(model, is_standardised=True)
        if fitted is None or fitted.regression is None:
            return self._withheld(model.by, "no_fit")
        estimates = {
            (comparison.subgroup, comparison.level): fitted.mle.record.derived.get(self._label(comparison))
            for comparison in comparisons_of(fitted.regression, self.exposure, None)
            if comparison.by == model.by
        }
        if not any(estimates.values()):
            return self._withheld(model.by, "no_risks")
        effects = []
        for effect in self._counted(model.by):
            if self._has_both_arms(model.by, effect):
                effect = _with_estimate(effect, estimates[effect.subgroup, effect.level], _as_it_is)
            effects.append(effect)
        return extended(self._record(model.by, model.source, effects), interaction=self._interaction(model, fitted))

    # The counts.

    def _counted(self, by: str | None) -> list[SubgroupEffect]:
        """Return the record of each level in each subgroup, with its counts and no estimate yet."""
        regression, exposure = self.regression, self.exposure
        _, *levels = exposure.values
        return [
            extended(
                SubgroupEffect(level=level, arms=arm_counts(regression, exposure, level, by, rows)), subgroup=subgroup
            )
            for subgroup, rows in _rows_of(regression, by).items()
            for level in levels
        ]

    def _has_both_arms(self, by: str | None, effect: SubgroupEffect) -> bool:
        """Return whether the fitted rows of a subgroup, imputed ones too, have both of the compared values."""
        exposure = self.exposure
        if exposure.is_amount:
            return True
        column = self.regression.variables.frame[exposure.column].iloc[_rows_of(self.regression, by)[effect.subgroup]]
        return exposure.is_seen(effect.level, column) and exposure.is_seen(exposure.reference, column)

    def _record(self, by: str | None, source: SubgroupModel, effects: list[SubgroupEffect]) -> SubgroupEffects:
        sizes = self.regression.sizes
        missing = sizes.sum() - sum(sizes[rows].sum() for rows in _rows_of(self.regression, by).values())
        return extended(SubgroupEffects(model=source, effects=tuple(effects)), by=by, missing=round(missing))

    def _withheld(self, by: str | None, reason: WhyNoEstimates) -> SubgroupEffects:
        return extended(self._record(by, "as_given", self._counted(by)), withheld=reason)


def _predictors_of(fitted: Fit) -> Predictors:
    assert fitted.regression
    return Predictors(replace(fitted, posterior=None), fitted.regression)


def _with_estimate(
    effect: SubgroupEffect, estimate: Estimate | None, in_measure: Callable[[float | None], float | None]
) -> SubgroupEffect:
    if estimate is None:
        return effect
    effect = extended(effect, estimate=in_measure(estimate.reported_estimate))
    if estimate.reported is None:
        return effect
    low, high = estimate.reported.interval
    return extended(effect, interval=(in_measure(low), in_measure(high)), interval_kind=estimate.reported.kind)


def _exp(value: float | None) -> float | None:
    if value is None:
        return None
    return math.exp(value) if value < _LARGEST_LOG else math.inf


def _as_it_is(value: float | None) -> float | None:
    return value
