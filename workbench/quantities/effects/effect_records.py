"""Record a model's named effects: what each compares, what its figures mean, and the data's own figures beside them.

The average means and their contrasts were estimated with the fit, as derived quantities. The records here refer to
those by label.
"""

from collections.abc import Iterator
from math import inf

import numpy as np

from workbench.fitting.derived.average_effects import comparisons_of, subgroup_of, why_no_averages
from workbench.fitting.derived.exposures import Exposure, Subgroup, subgroups_of
from workbench.fitting.fit import Fit
from workbench.formula.regression import Regression
from workbench.quantities.counts import UnitCounter
from workbench.quantities.effects.conditional_effects import conditional_combinations
from workbench.quantities.effects.observed_figures import ObservedEffects
from workbench.quantities.effects.positivity import unexposed_rows
from workbench.quantities.observed_times import ObservedGroups
from workbench.quantities.predictors import Predictors
from workbench.results.records.base import Interval, extended, updated
from workbench.results.records.descriptions import MEASURES, Units
from workbench.results.records.effect_results import Comparison, NamedEffect, NumberNeeded, Subgrouping
from workbench.results.records.predictor_results import Contrast
from workbench.results.records.regression_results import RegressionResult, describe_quantities

_ROUNDING = 1e-9  # by which a risk may pass 0 or 1


def with_named_effects(
    result: RegressionResult,
    fit: Fit,
    predictors: Predictors | None,
    counter: UnitCounter,
    groups: ObservedGroups,
) -> RegressionResult:
    """Return the result with the named effects, the descriptions of their quantities, and the crude figures.

    `predictors` tests an effect's interaction with each column of --by. It is None where the fit has no maximum.
    """
    regression = fit.regression
    assert regression
    exposures = fit.exposures
    effects = [effect for exposure in exposures for effect in _effects(regression, exposure, predictors, counter)]
    are_risks = MEASURES[regression.outcome.scale].mean == "risk" and _means_lie_between_0_and_1(effects, fit)
    if are_risks:
        effects = [_as_risks(effect, regression, fit) for effect in effects]
    result = updated(result, effects=tuple(effects))
    quantities = describe_quantities(result, are_risks)
    observed = ObservedEffects(regression, counter, groups, is_robust=fit.mle.record.sandwich is not None)
    return extended(updated(result, quantities=quantities), observed=observed.record(exposures, quantities))


def _effects(
    regression: Regression, exposure: Exposure, predictors: Predictors | None, counter: UnitCounter
) -> Iterator[NamedEffect]:
    """Yield the exposure's effect, or one for each level of an outcome that has levels."""
    subgroupings = tuple(_subgrouping(exposure, by, predictors) for by in regression.question.by)
    contrasts: tuple[Contrast, ...] = ()
    if predictors and why_no_averages(regression):
        contrasts = tuple(map(predictors.contrasts.of, conditional_combinations(regression, exposure)))
    unexposed = unexposed_rows(regression, exposure)
    positions = np.arange(regression.design.length)
    units: dict[Subgroup | None, Units] = {None: counter.count_all()}
    for subgroup, rows in subgroups_of(regression).items():
        units[subgroup] = counter.count(np.isin(positions, rows) & regression.is_observed([subgroup.column]))
    for outcome in regression.response.levels or [None]:
        comparisons = tuple(
            extended(comparison, units=units[subgroup_of(comparison)])
            for comparison in comparisons_of(regression, exposure, outcome)
        )
        effect = NamedEffect(
            column=exposure.column,
            reference=exposure.reference,
            is_amount=exposure.is_amount,
            comparisons=comparisons,
        )
        if len(subgroupings) == 1:
            (only,) = subgroupings
            effect = extended(
                effect, by=only.column, interaction=only.interaction, interaction_parts=only.interaction_parts
            )
        yield extended(effect, outcome=outcome, contrasts=contrasts, subgroupings=subgroupings, unexposed=unexposed)


def _subgrouping(exposure: Exposure, by: str, predictors: Predictors | None) -> Subgrouping:
    subgrouping = Subgrouping(column=by)
    interaction = predictors.interaction(exposure.column, by) if predictors else None
    if interaction is None:
        return subgrouping
    return extended(subgrouping, interaction=interaction.test, interaction_parts=interaction.further_parameters)


def _means_lie_between_0_and_1(effects: list[NamedEffect], fit: Fit) -> bool:
    """Return whether every average could be a risk. Under an identity or a log link, one may not."""
    comparisons = [comparison for effect in effects for comparison in effect.comparisons]
    for comparison in comparisons:
        for label in (comparison.reference_mean, comparison.mean):
            mean = fit.mle.record.derived.get(label)
            if mean and mean.estimate is not None and not -_ROUNDING <= mean.estimate <= 1 + _ROUNDING:
                return False
    return True


def _as_risks(effect: NamedEffect, regression: Regression, fit: Fit) -> NamedEffect:
    """Return the effect with the event that its risks are of and, for a single event, the numbers needed to treat."""
    response = regression.response
    if effect.outcome is not None:
        return extended(effect, event=f"{response.label} = {effect.outcome}")
    event = response.event_text or "the event"
    if regression.outcome.scale != "probability" and not regression.lacks_time:
        event += f" by time {regression.question.time:g}"
    comparisons = tuple(_with_numbers_needed(comparison, fit) for comparison in effect.comparisons)
    return extended(effect, event=event, comparisons=comparisons)


def _with_numbers_needed(comparison: Comparison, fit: Fit) -> Comparison:
    estimate = fit.mle.record.derived.get(comparison.difference)
    if estimate and estimate.reported:
        reported = estimate.reported
        comparison = extended(comparison, number_needed=number_needed(reported.estimate, reported.interval))
    summary = fit.posterior.record.derived.get(comparison.difference) if fit.posterior else None
    if summary:
        comparison = extended(
            comparison, posterior_number_needed=number_needed(summary.median, summary.reported_interval)
        )
    return comparison


def number_needed(difference: float | None, ends: Interval) -> NumberNeeded | None:
    """Return the reciprocal of a risk difference, and of its interval.

    As the difference passes through zero, its reciprocal passes through infinity (Altman, 1998).
    """
    low, high = ends
    if difference is None or low is None or high is None:
        return None
    estimate = 1 / difference if difference else inf
    of_low = 1 / low if low else inf
    of_high = 1 / high if high else -inf
    if low < 0 < high:
        return NumberNeeded(estimate=estimate, interval=((-inf, of_low), (of_high, inf)))
    return NumberNeeded(estimate=estimate, interval=((of_high, of_low),))
