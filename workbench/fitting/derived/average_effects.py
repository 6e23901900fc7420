"""The average effects of --effect and --by, by standardisation (also called G-computation).

With the exposure set to a in every row, and the other predictors zᵢ as they are, the standardised mean is

    m(a) = Σᵢ nᵢ E[y | a, zᵢ] / Σᵢ nᵢ,

where nᵢ is the size of row i, times any sampling weight. Each value is compared with the reference a₀ by m(a) − m(a₀)
and m(a) / m(a₀). These are functions of the parameters, so they get their intervals and their posterior as any
parameter does. See Hernán and Robins (2020), "Causal Inference: What If".
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from math import inf, log
from typing import NamedTuple

import numpy as np
import pandas as pd

from workbench.common.arrays import Array
from workbench.common.errors import InputError
from workbench.fitting.derived.exposures import Exposure, Subgroup, exposures_of, subgroups_of
from workbench.fitting.derived.populations import Population, population_of, with_exposure_set
from workbench.fitting.derived.restricted_means import Averager, has_restricted_means, restricted_means
from workbench.fitting.parameters import averaged
from workbench.formula.design.matrix import offset_of
from workbench.formula.families.times import surv_arguments
from workbench.formula.language.usage import columns_of
from workbench.formula.language.variables import Variables
from workbench.formula.regression import Regression
from workbench.formula.targets import Targets
from workbench.likelihood.model import CompiledModel, Variable
from workbench.likelihood.partial.follow_up import FollowUp
from workbench.likelihood.rowwise.composed import function_of
from workbench.likelihood.rowwise.expression import ZERO, ExprMath, predictor
from workbench.likelihood.term import Quantity
from workbench.results.records.base import extended
from workbench.results.records.descriptions import MEASURES, competing_events
from workbench.results.records.effect_results import Comparison, rmst_difference_label, rmst_label
from workbench.size_limits import MAX_DESIGN_CELLS, MAX_EFFECT_MEANS

_FIRST, _SECOND = predictor(0), predictor(1)  # the arguments of a `function_of`
_POSITIVE = (0.0, inf)

type MeanExposure = Callable[[Array, Array], float]  # of rows' exposures, with their sizes


class _Average(NamedTuple):
    """A mean over some rows, with the effect's column set to one value."""

    mean: Quantity  # in a case-control sample, of the log odds
    time_at_risk: float  # the mean of exp(offset), or 1 where there are no rates


class _Key(NamedTuple):
    """Which average is meant."""

    value: str  # the label of the exposure's value
    subgroup: Subgroup | None  # None for all the rows
    outcome: str | None  # its level, if it has levels


def with_effects(model: CompiledModel, regression: Regression) -> CompiledModel:
    """Return the model with the means, differences and ratios of --effect among its derived quantities."""
    if not regression.question.effects or not has_effects_when_read(regression):
        return model
    average = partial(averaged, model, regression)
    effects = effect_variables(regression, exposures_of(regression), regression.targets, average)
    return replace(model, derived=(*model.derived, *effects))


def has_effects_when_read(regression: Regression) -> bool:
    """Return whether its effects can be had before the fit."""
    return not needs_more_than_parameters(regression) and not why_no_averages(regression)


def needs_more_than_parameters(regression: Regression) -> bool:
    """Return whether a risk also rests on a baseline hazard, or on a competing event's hazard."""
    return regression.kind.needs_baseline_hazard or regression.response.competing_event is not None


def why_no_averages(regression: Regression) -> str | None:
    """Return the reason why an average over the regression's rows would mislead, or None if it would not."""
    if regression.lacks_time:
        return "A risk needs a time by which to give it. Add one, as --time 365."
    if regression.response.competing is not None:
        return competing_events(regression.response.competing)
    if (
        regression.weighting
        and regression.kind.needs_baseline_hazard
        and (regression.strata or regression.response.competing_event)
    ):
        return (
            "Under weights, the errors of a Cox model's several baselines are related in ways that are not estimated, "
            "so it gives no average risks with strata() or competing =. A parametric family, such as --family "
            "weibull, gives them."
        )
    follow_up, question = regression.follow_up, regression.question
    if not follow_up or not follow_up.has_late_entry:
        return None
    if question.has_one_row_each:
        return _why_baselines_differ_in_time(regression, follow_up)
    if question.cluster is not None:
        return (
            f"The rows of one {question.cluster} may be pieces of one person's follow-up, and an average over those is "
            "nobody's risk. For the risk of a first event, fit one row for each person."
        )
    return (
        "The rows of Surv(start, stop, event) may be pieces of one person's follow-up, and an average over those is "
        "nobody's risk. If each row is a person, show that by naming their ID with --cluster."
    )


def _why_baselines_differ_in_time(regression: Regression, follow_up: FollowUp) -> str | None:
    """Return the reason, if an effect's levels have their own baselines and one had events before another entered."""
    if not regression.kind.needs_baseline_hazard:
        return None
    first_event = follow_up.stop[follow_up.of_any_event.is_event].min(initial=inf)
    for column in columns_of(regression.formula.strata):
        if column not in regression.question.effects:
            continue
        latest_start = pd.Series(follow_up.start).groupby(regression.variables.frame[column].to_numpy()).min().max()
        if first_event <= latest_start:
            start, stop = surv_arguments(regression.formula.outcome).times
            return (
                f"Each level of {column} counts from its own earliest entry, and one had events before another had "
                f"entered, so their risks cover different times. To count from a later time T, write pmax({start}, T) "
                f'for the start, with --subset "{stop} > T".'
            )
    return None


# The comparisons, and the names of their figures.


def comparisons_of(regression: Regression, exposure: Exposure, outcome: str | None) -> Iterator[Comparison]:
    """Yield the comparison of each value with the reference, over all the rows and then within each subgroup.

    `outcome` is the level whose probability is compared, if the outcome has levels. A comparison holds only the names
    of its figures, which `effect_variables` makes.
    """
    reference, *levels = exposure.values
    column = regression.variables.frame[exposure.column]
    populations: dict[Subgroup | None, Array] = {None: np.arange(len(column))}
    for subgroup, rows in subgroups_of(regression).items():
        populations[subgroup] = rows[regression.is_observed([subgroup.column])[rows]]
    has_own_value = regression.is_observed([exposure.column])
    for population, rows in populations.items():
        seen = column.iloc[rows[has_own_value[rows]]]
        is_seen = {label: exposure.is_seen(label, seen) for label in exposure.values}
        size = round(regression.sizes[rows].sum())
        for level in levels:
            comparison = _comparison(regression, exposure, _Key(level, population, outcome), size)
            yield extended(comparison, is_extrapolated=not (is_seen[reference] and is_seen[level]))


def _comparison(regression: Regression, exposure: Exposure, key: _Key, size: int) -> Comparison:
    within = ""
    if key.subgroup is not None:
        within += f", {key.subgroup.column}={key.subgroup.level}"
    if key.outcome is not None:
        within += f", {regression.response.label}={key.outcome}"
    at_reference = f"[{exposure.column}={exposure.reference}{within}]"
    at_value = f"[{exposure.column}={key.value}{within}]"
    between = f"[{exposure.column}={key.value} vs {exposure.reference}{within}]"

    comparison = Comparison(
        level=key.value,
        n=size,
        reference_mean=f"mean{at_reference}",
        mean=f"mean{at_value}",
        difference=f"difference{between}",
        ratio=f"ratio{between}",
    )
    if regression.question.case_control:
        comparison = extended(comparison, odds_ratio=f"odds_ratio{between}")
    if MEASURES[regression.outcome.scale].has_rates:
        comparison = extended(
            comparison,
            reference_rate=f"rate{at_reference}",
            rate=f"rate{at_value}",
            rate_difference=f"rate_difference{between}",
        )
    if key.subgroup is not None:
        comparison = extended(comparison, by=key.subgroup.column, subgroup=key.subgroup.level)
    elif has_restricted_means(regression):
        comparison = extended(
            comparison,
            reference_rmst=rmst_label(exposure.column, exposure.reference),
            rmst=rmst_label(exposure.column, key.value),
            rmst_difference=rmst_difference_label(exposure.column, key.value, exposure.reference),
        )
    return comparison


def subgroup_of(comparison: Comparison) -> Subgroup | None:
    """Return the subgroup in which a comparison is made, or None if it is over all the rows."""
    if comparison.by is None or comparison.subgroup is None:
        return None
    return Subgroup(comparison.by, comparison.subgroup)


# The figures.


def _weighted_mean(values: Array, sizes: Array) -> float:
    return float(np.average(values, weights=sizes))


def effect_variables(
    regression: Regression,
    exposures: list[Exposure],
    targets: Targets,
    average: Averager,
    mean_exposure: MeanExposure = _weighted_mean,
) -> list[Variable]:
    """Return a variable for each figure of each comparison, in the coordinates that `average` gives its means."""
    variables: dict[str, Variable] = {}
    for exposure in exposures:
        averages = _averages(regression, targets, average, mean_exposure, exposure)
        for outcome in targets.levels or [None]:
            for comparison in comparisons_of(regression, exposure, outcome):
                at_reference = averages[_Key(exposure.reference, subgroup_of(comparison), outcome)]
                at_value = averages[_Key(comparison.level, subgroup_of(comparison), outcome)]
                for variable in _figures(regression, targets, comparison, at_reference, at_value):
                    variables.setdefault(variable.name, variable)  # comparisons share the reference's mean
        if has_restricted_means(regression):
            variables |= {each.name: each for each in restricted_means(regression, targets, average, exposure)}
    return list(variables.values())


def _figures(
    regression: Regression, targets: Targets, comparison: Comparison, at_reference: _Average, at_value: _Average
) -> Iterator[Variable]:
    """Yield the figures of one comparison that have a meaning on the outcome's scale."""
    both_means = [(at_value.mean, 0), (at_reference.mean, 0)]
    if comparison.odds_ratio:
        odds_ratio = function_of(ExprMath.exp(_FIRST - _SECOND), both_means)
        yield Variable.scalar(comparison.odds_ratio, odds_ratio, _POSITIVE)
        return

    reference_mean = Variable.scalar(comparison.reference_mean, at_reference.mean, targets.range)
    mean = Variable.scalar(comparison.mean, at_value.mean, targets.range)
    difference, ratio = difference_and_ratio(mean, reference_mean, comparison.difference, comparison.ratio)
    yield from (reference_mean, mean, difference)

    if base := regression.outcome.log_base:
        ratio_of_geometric_means = function_of(ExprMath.exp((_FIRST - _SECOND) * log(base)), both_means)
        yield Variable.scalar(comparison.ratio, ratio_of_geometric_means, _POSITIVE)
    elif MEASURES[regression.outcome.scale].ratio:
        yield ratio

    if comparison.reference_rate and comparison.rate and comparison.rate_difference:
        yield _rate(comparison.reference_rate, at_reference)
        yield _rate(comparison.rate, at_value)
        rate_difference = _FIRST * (1 / at_value.time_at_risk) - _SECOND * (1 / at_reference.time_at_risk)
        yield Variable.scalar(comparison.rate_difference, function_of(rate_difference, both_means))


def _rate(name: str, average: _Average) -> Variable:
    return Variable.scalar(name, function_of(_FIRST * (1 / average.time_at_risk), [(average.mean, 0)]), _POSITIVE)


def difference_and_ratio(after: Variable, before: Variable, difference: str, ratio: str) -> tuple[Variable, Variable]:
    """Return after − before and after / before, as variables with the names `difference` and `ratio`."""
    both = [(after.values, 0), (before.values, 0)]
    return (
        Variable.scalar(difference, function_of(_FIRST - _SECOND, both)),
        Variable.scalar(ratio, function_of(_FIRST / _SECOND, both), _POSITIVE if after.ranges else None),
    )


# The standardised means.


def _averages(
    regression: Regression, targets: Targets, average: Averager, mean_exposure: MeanExposure, exposure: Exposure
) -> dict[_Key, _Average]:
    """Return the standardised mean at each value of the exposure, in each subgroup and over all the rows."""
    subgroups, sizes = subgroups_of(regression), regression.population_sizes
    populations: dict[Subgroup | None, Population] = {
        subgroup: population_of(regression, exposure.column, rows) for subgroup, rows in subgroups.items()
    }
    # Subgroups that hold every row between them give the overall mean with no further pass over the rows.
    shares = _shares_of_a_partition(subgroups, sizes)
    if not shares:
        populations[None] = population_of(regression, exposure.column, np.arange(len(sizes)))
    _check_size(regression, exposure, list(populations.values()))

    averages: dict[_Key, _Average] = {}
    for label in exposure.values:
        for subgroup, population in populations.items():
            try:
                rows = with_exposure_set(regression, targets, population, exposure, label)
                by_outcome = _averaged_over(regression, targets, average, mean_exposure, rows, population.sizes)
            except InputError as error:
                raise InputError(f"--effect cannot set {exposure.column} to {label}. {error}") from None
            for outcome, mean in by_outcome.items():
                averages[_Key(label, subgroup, outcome)] = mean
        if shares:
            for outcome in by_outcome:
                by_subgroup = [averages[_Key(label, subgroup, outcome)] for subgroup in shares]
                averages[_Key(label, None, outcome)] = _pooled(by_subgroup, list(shares.values()))
    return averages


def _shares_of_a_partition(subgroups: dict[Subgroup, Array], sizes: Array) -> dict[Subgroup, float]:
    """Return each subgroup's share of the rows, for the first column of --by that leaves no row out, if any does."""
    for column in dict.fromkeys(subgroup.column for subgroup in subgroups):
        parts = {subgroup: rows for subgroup, rows in subgroups.items() if subgroup.column == column}
        if sum(map(len, parts.values())) == len(sizes):
            return {subgroup: float(sizes[rows].sum() / sizes.sum()) for subgroup, rows in parts.items()}
    return {}


def _averaged_over(
    regression: Regression,
    targets: Targets,
    average: Averager,
    mean_exposure: MeanExposure,
    rows: Variables,
    sizes: Array,
) -> dict[str | None, _Average]:
    """Return the mean over these rows, for each level of the outcome."""
    if regression.question.case_control:  # the sampling fixed the risks, and only the log odds have a meaning
        return {None: _Average(average(targets.linear_predictor(rows), sizes), 1.0)}
    offset = offset_of(regression.formula.offsets, rows) if regression.exposures is not None else None
    time_at_risk = 1.0 if offset is None else mean_exposure(np.exp(offset), sizes)
    terms = targets.means_over_new_groups(rows)
    return {outcome: _Average(average(term, sizes), time_at_risk) for outcome, term in terms.items()}


def _pooled(averages: list[_Average], shares: list[float]) -> _Average:
    """Return the mean over all the rows, from those of the subgroups and their shares of the rows."""
    total = sum((predictor(i) * share for i, share in enumerate(shares)), ZERO)
    time_at_risk = float(np.dot(shares, [average.time_at_risk for average in averages]))
    return _Average(function_of(total, [(average.mean, 0) for average in averages]), time_at_risk)


def _check_size(regression: Regression, exposure: Exposure, populations: list[Population]) -> None:
    means_in_each = len(exposure.values) * max(len(regression.response.levels), 1)
    means = means_in_each * len(populations)
    rows = means_in_each * sum(len(population.frame) for population in populations)
    if means > MAX_EFFECT_MEANS or rows * regression.design.narrow.shape[1] > MAX_DESIGN_CELLS:
        raise InputError(
            f"--effect {exposure.column} needs {means:,} means, over {rows:,} rows in all. The limits are "
            f"{MAX_EFFECT_MEANS} means and {MAX_DESIGN_CELLS:,} cells of the design. Choose fewer values or subgroups."
        )
