"""Work out the crude figures at each value of a named effect, which the report sets beside the model's.

This module chooses the estimator that suits the outcome. The estimators and their intervals are in `two_groups`.
"""

from collections.abc import Iterator

import numpy as np

from workbench.common.arrays import Array
from workbench.fitting.derived.average_effects import why_no_averages
from workbench.fitting.derived.exposures import Exposure
from workbench.formula.families.catalogue import FAMILIES
from workbench.formula.regression import Regression
from workbench.inference.descriptive import two_groups
from workbench.inference.descriptive.two_groups import CrudeContrasts, CrudeFigure, GroupEstimate
from workbench.likelihood.partial.follow_up import FollowUp
from workbench.quantities.counts import UnitCounter
from workbench.results.records.base import extended
from workbench.results.records.descriptions import QuantityDescription
from workbench.results.records.effect_results import Observed, ObservedFigure, ObservedGroup


class ObservedEffects:
    """The crude counts and contrasts of a regression's rows.

    `is_robust` says that the model reports robust standard errors. Its outcomes then vary more than the family allows,
    or were not trusted not to, so the crude figures estimate their variance from the data too.
    """

    def __init__(self, regression: Regression, counter: UnitCounter, confidence_level: float, is_robust: bool) -> None:
        self._regression = regression
        self._counter = counter
        self._counts = regression.units.counts
        self._estimates_variance = is_robust or not FAMILIES[regression.family].counts_independent_events
        # The coarsest grouping holds the others, where they are nested.
        coarsest_grouping = next(reversed(counter.groupings.values()), None)
        self._contrasts = CrudeContrasts(confidence_level, coarsest_grouping)

    def record(self, exposures: list[Exposure], quantities: dict[str, QuantityDescription]) -> Observed | None:
        """Return the counts at each value of each exposure, and the crude counterpart of each overall quantity.

        An amount, such as an age of 50, has no rows of its own. So this is None if every exposure is an amount.
        """
        regression = self._regression
        groups: dict[str, ObservedGroup] = {}
        figures: dict[str, ObservedFigure] = {}
        for exposure in exposures:
            if exposure.is_amount:
                continue
            column = regression.variables.frame[exposure.column]
            rows_by_level = {level: (column == value).to_numpy(bool) for level, value in exposure.values.items()}
            for level, is_in in rows_by_level.items():
                groups[f"{exposure.column}={level}"] = self._group(exposure.column, level, is_in)
            if not regression.question.case_control and not why_no_averages(regression):
                overall = {
                    label: quantity
                    for label, quantity in quantities.items()
                    if quantity.column == exposure.column and not quantity.subgroup
                }
                figures.update(self._figures(overall, rows_by_level))
        return Observed(groups=groups, figures=figures) if groups else None

    def _group(self, column: str, level: str, is_in: Array) -> ObservedGroup:
        """Return the numbers of observations and of events in the marked rows, and their person-time."""
        regression = self._regression
        units = self._counter.count(is_in)
        group = ObservedGroup(column=column, level=level, n=units.observations, units=units)
        if regression.response.follow_up is not None:
            return self._with_follow_up(group, regression.response.follow_up, is_in)
        counts = self._counts * is_in
        if regression.outcome.event or regression.outcome.scale == "count_per_exposure":
            group = extended(group, events=round((counts * regression.response.values).sum()))
        if (exposures := regression.exposures) is not None:
            group = extended(group, person_time=float(counts @ exposures))
        return group

    def _with_follow_up(self, group: ObservedGroup, follow_up: FollowUp, is_in: Array) -> ObservedGroup:
        """Return the group with its events and person-time and, if the user named a time, how it stood then."""
        counts = self._counts * is_in
        durations = follow_up.stop if follow_up.start is None else follow_up.stop - follow_up.start
        group = extended(group, events=round(counts[follow_up.is_event].sum()), person_time=float(counts @ durations))
        time = self._regression.question.time
        if time is None:
            return group
        risk = None if why_no_averages(self._regression) else two_groups.kaplan_meier_risk(follow_up, is_in, time)
        return extended(
            group,
            at_risk=round(follow_up.take(np.flatnonzero(is_in)).at_risk(np.array([time]))[0]),
            censored=round(counts[~follow_up.is_event & (follow_up.stop < time)].sum()),
            risk=_as_record(self._contrasts.value(risk)) if risk else ObservedFigure(estimate=None, se=None),
        )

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
                yield label, _as_record(self._contrast(quantity, at_level, at_reference))

    def _estimate(self, is_in: Array, quantity: QuantityDescription) -> GroupEstimate | None:
        """Return the risk, the rate or the mean of the marked rows, whichever the quantity is made from."""
        regression = self._regression
        response = regression.response
        time = regression.question.time
        counts = self._counts * is_in
        if response.follow_up and time is not None:
            return two_groups.kaplan_meier_risk(response.follow_up, is_in, time)
        if quantity.outcome_level is not None:
            has_level = response.values == response.levels.index(quantity.outcome_level)
            return two_groups.proportion(counts * has_level, counts)
        if regression.outcome.scale == "probability_by_time":  # no time is censored
            return two_groups.proportion(counts * (response.values <= time), counts)
        if response.trials is not None and self._estimates_variance:
            return two_groups.mean(response.values, counts, response.trials)
        if regression.outcome.scale == "probability":
            return two_groups.proportion(counts * response.values, regression.sizes * is_in)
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


def _as_record(figure: CrudeFigure) -> ObservedFigure:
    return ObservedFigure(estimate=figure.estimate, se=figure.se, interval=figure.interval)
