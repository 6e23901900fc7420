"""Work out the crude figures at each value of a named effect, which the report sets beside the model's.

This module chooses the estimator that suits the outcome. The estimators and their intervals are in `two_groups` and,
for a time to an event, in `observed_times`.
"""

from collections.abc import Iterator

import numpy as np

from workbench.common.arrays import Array
from workbench.fitting.derived.average_effects import why_no_averages
from workbench.fitting.derived.exposures import Exposure
from workbench.formula.families.catalogue import FAMILIES
from workbench.formula.regression import Regression
from workbench.inference.descriptive import two_groups
from workbench.inference.descriptive.two_groups import CrudeFigure, GroupEstimate
from workbench.quantities.counts import UnitCounter
from workbench.quantities.observed_times import ObservedGroups, ObservedRows, as_record, curve_tests
from workbench.results.records.base import extended
from workbench.results.records.descriptions import QuantityDescription
from workbench.results.records.effect_results import Observed, ObservedGroup, rmst_difference_label, rmst_label
from workbench.results.records.observed_results import CurveTests, ObservedFigure


class ObservedEffects:
    """The crude counts and contrasts of a regression's rows.

    `is_robust` says that the model reports robust standard errors. Its outcomes then vary more than the family allows,
    or were not trusted not to, so the crude figures estimate their variance from the data too.
    """

    def __init__(self, regression: Regression, counter: UnitCounter, groups: ObservedGroups, is_robust: bool) -> None:
        self._regression = regression
        self._counter = counter
        self._counts = regression.units.counts
        self._weights = regression.survey.weights if regression.survey else self._counts
        is_robust &= regression.question.propensity is None  # those weights are no part of a crude figure
        self._estimates_variance = is_robust or not FAMILIES[regression.family].counts_independent_events
        self._groups = groups
        self._contrasts = groups.contrasts

    def record(self, exposures: list[Exposure], quantities: dict[str, QuantityDescription]) -> Observed | None:
        """Return the counts at each value of each exposure, and the crude counterpart of each overall quantity.

        An amount, such as an age of 50, has no rows of its own. So this is None if every exposure is an amount.
        A row whose exposure or outcome was imputed is in no group.
        """
        regression = self._regression
        groups: dict[str, ObservedGroup] = {}
        figures: dict[str, ObservedFigure] = {}
        tests: dict[str, CurveTests] = {}
        for exposure in exposures:
            if exposure.is_amount:
                continue
            name = exposure.column
            column = regression.variables.frame[name]
            is_observed = regression.has_observed_outcome & regression.is_observed([name])
            rows_by_level = {
                level: is_observed & (column == value).to_numpy(bool) for level, value in exposure.values.items()
            }
            if not all(rows.any() for rows in rows_by_level.values()):
                continue
            counted = [self._group(name, level, is_in) for level, is_in in rows_by_level.items()]
            overall = {label: each for label, each in quantities.items() if each.column == name and not each.subgroup}
            if regression.response.follow_up:
                arms = {level: self._groups.of(rows) for level, rows in rows_by_level.items()}
                counted = [self._with_follow_up(group, arms, exposure.reference) for group in counted]
                figures.update(self._risks(overall, arms))
                figures.update(self._restricted_means(exposure, arms))
                tests[name] = curve_tests(regression, self._counter, name, list(rows_by_level.values()))
            elif not (regression.question.case_control or regression.response.intervals or why_no_averages(regression)):
                figures.update(self._figures(overall, rows_by_level))
            groups |= {f"{name}={group.level}": group for group in counted}
        if not groups:
            return None
        first_tests = next(iter(tests.values()), CurveTests())
        return extended(Observed(groups=groups, figures=figures), tests=tests, log_rank=first_tests.log_rank)

    def _group(self, column: str, level: str, is_in: Array) -> ObservedGroup:
        """Return the numbers of observations and of events in the marked rows, and their person-time."""
        regression = self._regression
        units = self._counter.count(is_in)
        group = ObservedGroup(column=column, level=level, n=units.observations, units=units)
        if regression.response.follow_up is not None:
            return group
        counts = self._counts * is_in
        if intervals := regression.response.intervals:
            return extended(group, events=round(counts @ intervals.has_event))
        if regression.outcome.event or regression.outcome.scale == "count_per_exposure":
            group = extended(group, events=round((counts * regression.response.values).sum()))
        if (exposures := regression.exposures) is not None:
            group = extended(group, person_time=float(counts @ exposures))
        return group

    def _with_follow_up(self, group: ObservedGroup, arms: dict[str, ObservedRows], reference: str) -> ObservedGroup:
        """Return the group with what its follow-up shows, and the ratio of its rate to the reference's."""
        arm = arms[group.level]
        group = extended(arm.described(group), events=arm.events, median=arm.median)
        reference_rate = arms[reference].rate
        if group.level == reference or not arm.rate or not reference_rate:
            return group
        return extended(group, rate_ratio=as_record(self._contrasts.ratio(arm.rate, reference_rate)))

    def _risks(
        self, quantities: dict[str, QuantityDescription], arms: dict[str, ObservedRows]
    ) -> Iterator[tuple[str, ObservedFigure]]:
        """Yield the label and the crude figure of each risk by a time, and of each contrast of two."""
        for label, quantity in quantities.items():
            arm, reference = arms[quantity.level], arms[quantity.reference or quantity.level]
            if quantity.scale != "risk" or not arm.risk or not reference.risk:
                continue
            if quantity.contrast == "value":
                yield label, arm.risk_record()
            elif arm.starts_with(reference):
                yield label, as_record(self._contrast(quantity, arm.risk, reference.risk))

    def _restricted_means(
        self, exposure: Exposure, arms: dict[str, ObservedRows]
    ) -> Iterator[tuple[str, ObservedFigure]]:
        """Yield the label and the crude figure of each restricted mean, and of its difference from the reference's."""
        at_reference = arms[exposure.reference].restricted_mean
        for level, arm in arms.items():
            if arm.restricted_mean is None:
                continue
            yield rmst_label(exposure.column, level), as_record(self._contrasts.with_interval(arm.restricted_mean))
            if at_reference and level != exposure.reference:
                difference = self._contrasts.difference(arm.restricted_mean, at_reference)
                yield rmst_difference_label(exposure.column, level, exposure.reference), as_record(difference)

    def _figures(
        self, quantities: dict[str, QuantityDescription], rows_by_level: dict[str, Array]
    ) -> Iterator[tuple[str, ObservedFigure]]:
        """Yield each quantity's label with its crude figure, where the data give one."""
        estimates: dict[tuple[str, str | None, bool], GroupEstimate | None] = {}

        def estimate_at(level: str, quantity: QuantityDescription) -> GroupEstimate | None:
            key = (level, quantity.outcome_level, quantity.scale == "rate")
            if key not in estimates:
                estimates[key] = self._estimate(rows_by_level[level], quantity)
            return estimates[key]

        for label, quantity in quantities.items():
            at_level = estimate_at(quantity.level, quantity)
            at_reference = estimate_at(quantity.reference or quantity.level, quantity)
            if at_level and at_reference:
                yield label, as_record(self._contrast(quantity, at_level, at_reference))

    def _estimate(self, is_in: Array, quantity: QuantityDescription) -> GroupEstimate | None:
        """Return the risk, the rate or the mean of the marked rows, whichever the quantity is made from."""
        regression = self._regression
        response = regression.response
        time = regression.question.time
        counts = self._weights * is_in
        if quantity.outcome_level is not None:
            has_level = response.values == response.levels.index(quantity.outcome_level)
            return two_groups.proportion(counts * has_level, counts)
        if regression.outcome.scale == "probability_by_time":  # no time is censored
            return two_groups.proportion(counts * (response.values <= time), counts)
        if response.trials is not None and self._estimates_variance:
            return two_groups.mean(response.values, counts, response.trials)
        if regression.outcome.scale == "probability":
            return two_groups.proportion(counts * response.values, regression.population_sizes * is_in)
        if quantity.scale == "rate" and (exposures := regression.exposures) is not None:
            if self._estimates_variance:
                return two_groups.mean(response.values, counts, exposures)
            return two_groups.poisson_rate(counts * response.values, counts * exposures)
        return two_groups.mean(response.values, counts)

    def _contrast(
        self, quantity: QuantityDescription, at_level: GroupEstimate, at_reference: GroupEstimate
    ) -> CrudeFigure:
        if quantity.contrast == "value":
            return self._contrasts.value(at_level)
        if quantity.contrast == "difference":
            return self._contrasts.difference(at_level, at_reference)
        if quantity.scale == "geometric_mean":
            of_logs = self._contrasts.difference(at_level, at_reference)
            return _exponentiated(of_logs, self._regression.outcome.log_base or np.e)
        return self._contrasts.ratio(at_level, at_reference)


def _exponentiated(of_logs: CrudeFigure, base: float) -> CrudeFigure:
    """Return the ratio of geometric means that a difference of mean logarithms implies, by the delta method."""
    ratio = base**of_logs.estimate
    ends = (base ** min(of_logs.interval), base ** max(of_logs.interval)) if of_logs.interval else None
    return CrudeFigure(ratio, ratio * abs(np.log(base)) * of_logs.se, ends)
