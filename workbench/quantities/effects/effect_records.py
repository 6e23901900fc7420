"""What a model's record holds of its named effects: their comparisons, their meaning, and the data's own figures."""

from collections.abc import Iterator
from math import inf

import numpy as np

from workbench.fitting.derived.average_effects import comparisons_of
from workbench.fitting.derived.exposures import Exposure, subgroups_of
from workbench.fitting.fit import Fit
from workbench.formula.regression import Regression
from workbench.quantities.counts import UnitCounter
from workbench.quantities.effects.observed_figures import ObservedEffects
from workbench.quantities.effects.positivity import unexposed_rows
from workbench.quantities.predictors import Predictors
from workbench.results.records.base import Interval, extended, updated
from workbench.results.records.descriptions import MEASURES
from workbench.results.records.regression_results import (
    Comparison,
    NamedEffect,
    NumberNeeded,
    RegressionResult,
    describe_quantities,
)

_ROUNDING = 1e-9


def with_named_effects(
    result: RegressionResult,
    fit: Fit,
    predictors: Predictors | None,
    units: UnitCounter,
    level: float,
) -> RegressionResult:
    regression = fit.regression
    assert regression
    exposures = fit.exposures
    effects = [effect for exposure in exposures for effect in _effects(regression, exposure, predictors, units)]
    are_risks = MEASURES[regression.outcome.scale].mean == "risk" and _lie_within_a_risks_range(effects, fit)
    if are_risks:
        effects = [_as_risks(effect, regression, fit) for effect in effects]
    result = updated(result, effects=tuple(effects))
    quantities = describe_quantities(result, are_risks)
    observed = ObservedEffects(regression, units, level, is_robust=fit.mle.record.sandwich is not None)
    return extended(updated(result, quantities=quantities), observed=observed.of(exposures, quantities))


def _effects(
    regression: Regression, exposure: Exposure, predictors: Predictors | None, units: UnitCounter
) -> Iterator[NamedEffect]:
    """One for each level of the outcome, if it has levels."""
    by, positions = regression.question.by, np.arange(regression.design.length)
    test, parts = (predictors.interaction(exposure.column, by) if predictors and by else None) or (None, ())
    unexposed = unexposed_rows(regression, exposure)
    counts = {name: units.count(np.isin(positions, rows)) for name, rows in subgroups_of(regression).items()}
    whole = units.count(positions >= 0)
    for outcome in regression.response.levels or [None]:
        yield extended(
            NamedEffect(
                column=exposure.column,
                reference=next(iter(exposure.values)),
                is_amount=exposure.is_amount,
                comparisons=tuple(
                    extended(c, units=whole if c.subgroup is None else counts[c.subgroup])
                    for c in comparisons_of(regression, exposure, outcome)
                ),
            ),
            outcome=outcome,
            by=by,
            interaction=test,
            interaction_parts=parts,
            unexposed=unexposed,
        )


def _lie_within_a_risks_range(effects: list[NamedEffect], fit: Fit) -> bool:
    """An identity or a log link can take the mean of a yes/no outcome beyond it."""
    labels = (label for effect in effects for c in effect.comparisons for label in (c.reference_mean, c.mean))
    means = (estimate.estimate for label in labels if (estimate := fit.mle.record.derived.get(label)))
    return all(-_ROUNDING <= mean <= 1 + _ROUNDING for mean in means if mean is not None)


def _as_risks(effect: NamedEffect, regression: Regression, fit: Fit) -> NamedEffect:
    """With the event that they are risks of and, where there is just one, the numbers needed to treat."""
    response, time = regression.response, regression.question.time
    if effect.outcome is not None:
        return extended(effect, event=f"{response.label} = {effect.outcome}")
    event = response.event_text or "the event"
    if regression.outcome.scale != "probability":
        event += f" by time {time:g}"
    return extended(effect, event=event, comparisons=tuple(_with_numbers_needed(c, fit) for c in effect.comparisons))


def _with_numbers_needed(comparison: Comparison, fit: Fit) -> Comparison:
    estimate = fit.mle.record.derived.get(comparison.difference)
    if estimate and (reported := estimate.reported):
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
    of_low = 1 / low if low else inf
    of_high = 1 / high if high else -inf
    parts = ((-inf, of_low), (of_high, inf)) if low < 0 < high else ((of_high, of_low),)
    return NumberNeeded(estimate=1 / difference if difference else inf, interval=parts)
