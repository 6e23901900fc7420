"""Estimate each predictor's effect on the scale of the link: a level against the reference, or one more unit.

A contrast is a linear combination of the coefficients. One that is a single coefficient takes that coefficient's
record, and any other is summarised afresh.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from workbench.common.arrays import Array
from workbench.fitting.derived.exposures import Exposure
from workbench.fitting.frequentist.summariser import WaldSummariser
from workbench.formula.design.linear import LinearPredictor
from workbench.formula.families.catalogue import FAMILIES
from workbench.formula.language.usage import Usage, usages_of
from workbench.formula.language.variables import learnt_levels
from workbench.formula.meaning.contrasts import Combination, combinations_of
from workbench.formula.regression import Regression
from workbench.inference.profile.profile_points import HigherPointError
from workbench.likelihood.model import CompiledModel, Variable
from workbench.likelihood.rowwise import expression
from workbench.likelihood.rowwise.composed import function_of
from workbench.likelihood.term import Quantity
from workbench.quantities.quoted_figures import credible_interval, ratio_from_log
from workbench.results.records.base import extended
from workbench.results.records.mle_results import Estimate
from workbench.results.records.predictor_results import Contrast, Measure

if TYPE_CHECKING:
    from workbench.posterior.draws import Draws

_MOST_COLUMNS = 100
_MOST_SUBGROUP_EFFECTS = 48  # contrasts that are not one coefficient, each of which costs a profile of its own


class Contrasts:
    """The contrasts of a fitted regression.

    Parameters
    ----------
    regression, model
        The regression, and the model that was built from it.
    exposures
        The named effects, each of which sets the reference of its column.
    summariser
        In the model's coordinates, from one fit or from several pooled. It summarises each contrast that is not just
        one coefficient.
    coefficients
        Their records, by label.
    draws
        From the posterior, if its figures are wanted too.
    stretch
        Gives those draws widened, for a contrast whose reported interval is the robust one. By default they serve.
    p_value
        Gives a contrast its p-value, from its weights and its record. By default they have none.
    """

    def __init__(
        self,
        regression: Regression,
        model: CompiledModel,
        exposures: Iterable[Exposure],
        summariser: WaldSummariser,
        coefficients: Mapping[str, Estimate],
        draws: "Draws | None" = None,
        stretch: Callable[[], Array] | None = None,
        p_value: Callable[[Array, Estimate], float | None] | None = None,
    ) -> None:
        self._regression = regression
        self._summariser = summariser
        self._coefficients = coefficients
        self._draws = draws
        self._stretch = stretch
        self._p_value = p_value
        self._usages_by_part = {name: usages_of(part) for name, part in regression.formula.parts.items()}
        frame = regression.variables.frame
        self._reference_rows = {exposure.column: exposure.reference_row(frame) for exposure in exposures}
        self._sources = {label: (variable.values, index) for label, (variable, index) in model.sources.items()}
        self._hazard_ratios: dict[str, Measure] = {}

    def by_column(self) -> dict[str, tuple[Contrast, ...]]:
        """Return each column's contrasts in the main formula: all of them, or none where there are too many."""
        regression = self._regression
        usages = self._usages_by_part[""]
        main_predictors = [linear for linear in regression.linear if not linear.parameter]
        contrasts = {}
        budget = _MOST_SUBGROUP_EFFECTS
        # A named effect comes first, so that it is never the one that goes over the budget.
        for name in sorted(usages, key=lambda name: name not in self._reference_rows)[:_MOST_COLUMNS]:
            if usages[name].modifiers and _is_constant_within_sets(name, regression):
                continue
            reference_row = self._reference_rows.get(name)
            combinations = [
                replace(_among_all_coefficients(combination, linear), outcome=linear.level)
                for combination in combinations_of(usages[name], regression.design, regression.variables, reference_row)
                for linear in main_predictors
            ]
            cost = sum(self._lone_coefficient(combination) is None for combination in combinations)
            if combinations and cost <= budget:
                contrasts[name] = tuple(map(self.of, combinations))
                budget -= cost
        return contrasts

    def in_further_formulas(self, name: str) -> Iterator[Contrast]:
        """Yield the contrasts of a named effect's column in the further formulas, against the effect's reference."""
        reference_row = self._reference_rows.get(name)
        if reference_row is None:
            return
        for linear in self._regression.linear:
            usage = self._usages_by_part[linear.parameter].get(name)
            if not linear.parameter or not usage:
                continue
            for combination in combinations_of(usage, linear.design, self._regression.variables, reference_row):
                yield extended(self.of(_among_all_coefficients(combination, linear)), part=linear.parameter)

    def hazard_ratios(self, coefficients: Iterable[str]) -> dict[str, Measure]:
        """Return the hazard ratio of each of these log time ratios, where the hazards are proportional."""
        ratios = {}
        for label in coefficients:
            log_time_ratio = function_of(expression.predictor(0), [self._sources[label]])
            if ratio := self._hazard_ratio(log_time_ratio, label):
                ratios[label] = ratio
        return ratios

    def _lone_coefficient(self, combination: Combination) -> str | None:
        """Return the label of the coefficient that the combination is, if it is just one."""
        (used,) = np.nonzero(combination.weights)
        return self._regression.coefficients[used[0]] if combination.weights[used].tolist() == [1] else None

    def _quantity(self, combination: Combination) -> Quantity:
        (used,) = np.nonzero(combination.weights)
        weights = combination.weights[used].tolist()
        total = sum((expression.predictor(i) * weight for i, weight in enumerate(weights)), expression.ZERO)
        return function_of(total, [self._sources[self._regression.coefficients[j]] for j in used])

    def _summarised(self, name: str, quantity: Quantity) -> Estimate | None:
        """Return the quantity's record, or None if its profile comes upon a higher likelihood than the fit's."""
        try:
            return self._summariser.of_variable(Variable.scalar(name, quantity))
        except HigherPointError:
            return None

    def estimate_of(self, combination: Combination) -> Estimate | None:
        """Return a combination's estimate and intervals alone. Its p-value would take a fit of its own."""
        label = self._lone_coefficient(combination)
        return self._coefficients[label] if label else self._summarised("a contrast", self._quantity(combination))

    def of(self, combination: Combination) -> Contrast:
        """Return the record of any combination of the coefficients."""
        quantity = self._quantity(combination)
        label = self._lone_coefficient(combination)
        estimate = self.estimate_of(combination)
        reported = estimate.reported if estimate else None
        contrast = extended(
            Contrast(
                variable=combination.variable,
                estimate=estimate.reported_estimate if estimate else None,
                interval=reported.interval if reported else None,
            ),
            interval_kind=reported.kind if reported else None,
            p=self._p_value(combination.weights, estimate) if self._p_value and estimate else None,
            level=combination.level,
            reference=combination.reference,
            within=combination.within,
            outcome=combination.outcome,
            coefficient=label,
            hazard_ratio=None if combination.within else self._hazard_ratio(quantity, label),
        )
        if self._draws is None:
            return contrast
        values = quantity.rows(self._draws.points)
        for_interval = quantity.rows(self._rescaled_points) if contrast.interval_kind == "robust" else values
        return extended(
            contrast,
            posterior_estimate=float(np.median(values)),
            posterior_interval=credible_interval(for_interval, self._summariser.confidence_level),
            p_positive=float(np.mean(for_interval > 0)),
        )

    def _hazard_ratio(self, log_time_ratio: Quantity, coefficient: str | None) -> Measure | None:
        """Return exp(−shape × the log time ratio), where hazards are proportional. A coefficient's is found once."""
        family = FAMILIES[self._regression.family]
        if not family.kind.predictor_is_log_time or family.law != "cloglog" or self._regression.formula.further:
            return None
        if coefficient in self._hazard_ratios:
            return self._hazard_ratios[coefficient]
        shape = family.shape(*map(expression.predictor, range(1, 1 + len(family.further))))
        sources = [(log_time_ratio, 0), *(self._sources[name] for name in family.further)]
        log_ratio = function_of(-(expression.predictor(0) * shape), sources)
        estimate = self._summarised("a hazard ratio", log_ratio)
        if estimate is None:
            return None
        draws = log_ratio.rows(self._draws.points)[:, 0] if self._draws else None
        ratio = ratio_from_log(estimate, draws, self._summariser.confidence_level)
        if coefficient is not None:
            self._hazard_ratios[coefficient] = ratio
        return ratio

    @cached_property
    def _rescaled_points(self) -> Array:
        """The draws, stretched to the width of the robust intervals."""
        assert self._draws
        return self._stretch() if self._stretch else self._draws.points


def _among_all_coefficients(combination: Combination, linear: LinearPredictor) -> Combination:
    """Return a combination of one linear predictor's coefficients, with its weights at their places among all."""
    return replace(combination, weights=np.pad(combination.weights, (linear.start, 0)))


def only_modifies(usage: Usage, regression: Regression) -> bool:
    """Return whether a column has no effect of its own, and only lets other columns' effects differ.

    So it is with period in x:factor(period), which gives x a slope in each period.
    """
    if not usage.modifiers:
        return False
    memory = regression.variables.memory
    is_factor = {node: learnt_levels(memory, node) is not None for term in usage.terms for node in term}
    is_always_a_factor = all(is_factor[node] for node in usage.variables)
    is_always_with_an_amount = not any(all(is_factor[node] for node in term) for term in usage.terms)
    return (is_always_a_factor and is_always_with_an_amount) or _is_constant_within_sets(usage.column, regression)


def _is_constant_within_sets(column: str, regression: Regression) -> bool:
    """Return whether a partial likelihood compares only rows that agree in the column.

    That is so if the column's codes have no variance within any risk set or matched set.
    """
    if not regression.kind.is_partial:
        return False
    codes = pd.factorize(regression.variables.frame[column])[0].astype(float)
    powers = np.column_stack([np.ones(len(codes)), codes, codes**2])
    if regression.follow_up:
        sets = regression.follow_up.risk_sets
        count, total, squares = (sets.over_events(powers) + sets.over_survivors(powers)).T
    else:
        assert regression.strata
        count, total, squares = (np.bincount(regression.strata.codes, power) for power in powers.T)
    return bool((squares == total / count * total).all())
