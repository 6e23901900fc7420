"""Record what the follow-up of some rows shows with no model: rates, risks, restricted and median times, and tests."""

from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd

from workbench.common.arrays import Array
from workbench.common.confidence import critical_z
from workbench.formula.language.usage import columns_of
from workbench.formula.regression import Regression
from workbench.inference.descriptive import log_rank, two_groups
from workbench.inference.descriptive.incidence import Incidence
from workbench.inference.descriptive.time_to_event import KaplanMeier, follow_up_quartiles
from workbench.inference.descriptive.two_groups import CrudeContrasts, CrudeFigure, GroupEstimate
from workbench.likelihood.partial.follow_up import FollowUp
from workbench.quantities.counts import UnitCounter
from workbench.results.records.base import extended
from workbench.results.records.observed_results import (
    CurveTest,
    CurveTests,
    FollowUpLength,
    ObservedFigure,
    ObservedTimes,
)

_WITHHELD = ObservedFigure(estimate=None, se=None)


def as_record(figure: CrudeFigure) -> ObservedFigure:
    """Return a crude figure as it is saved."""
    return ObservedFigure(estimate=figure.estimate, se=figure.se, interval=figure.interval)


def rows_are_whole(regression: Regression) -> bool:
    """Return whether each row is one person's whole follow-up, so that one which ends with no event is censored."""
    follow_up = regression.response.follow_up
    may_be_pieces = bool(follow_up and follow_up.has_late_entry and not regression.question.has_one_row_each)
    return not may_be_pieces and regression.response.competing is None


class ObservedGroups:
    """Gives the `ObservedRows` of any marked rows. The summary and a named effect often ask for the same ones."""

    def __init__(self, regression: Regression, contrasts: CrudeContrasts) -> None:
        self.contrasts = contrasts
        self._regression = regression
        self._by_marks: dict[bytes, ObservedRows] = {}

    def of(self, is_in: Array) -> "ObservedRows":
        """Return what the marked rows show, which is worked out only once."""
        marks = is_in.tobytes()
        if marks not in self._by_marks:
            self._by_marks[marks] = ObservedRows(self._regression, is_in, self.contrasts)
        return self._by_marks[marks]


class ObservedRows:
    """The marked rows of a regression whose outcome is a Surv(...). An estimate is None if they cannot give it."""

    def __init__(self, regression: Regression, is_in: Array, contrasts: CrudeContrasts) -> None:
        assert regression.response.follow_up
        self._regression = regression
        self._whole = regression.response.follow_up.under(regression.survey)
        self._is_in = is_in
        self._contrasts = contrasts
        self._incidence = Incidence.of(self._whole, is_in)
        self._follow_up = self._incidence.follow_up
        self._has_risks = rows_are_whole(regression)
        self._time = regression.question.time if self._has_risks else None

    @property
    def events(self) -> int:
        """The number of events."""
        return round(self._follow_up.events)

    @cached_property
    def rate(self) -> GroupEstimate | None:
        """The events per unit of time at risk."""
        weights = self._whole.row_weights * self._is_in
        person_times = weights * _durations(self._whole)
        return two_groups.poisson_rate(weights * self._whole.is_event, person_times) if person_times.any() else None

    @cached_property
    def risk(self) -> GroupEstimate | None:
        """The risk of the event by the time that the user named."""
        return None if self._time is None else self._incidence.risk(self._time)

    @cached_property
    def restricted_mean(self) -> GroupEstimate | None:
        """The mean time free of the event, up to the time that the user named."""
        return None if self._time is None else self._incidence.restricted_mean(self._time)

    def starts_with(self, other: "ObservedRows") -> bool:
        """Return whether the two groups' risks cover the same time, which under late entry they may not."""
        return self._incidence.starts_with(other._incidence)

    @cached_property
    def median(self) -> ObservedFigure:
        """The median time to the event, which is infinite if it is not reached."""
        if self._incidence.has_competing_event or self._regression.response.competing is not None:
            return _WITHHELD
        curve = KaplanMeier.of(self._follow_up)
        median = curve.quantile(curve.survival)
        if _rests_on_one_row(self._follow_up, median):
            return _WITHHELD
        if self._contrasts.survey:
            return ObservedFigure(estimate=median, interval=self._woodruff_interval(curve, median))
        low, high = map(curve.quantile, curve.band(critical_z(self._contrasts.confidence_level)))
        return ObservedFigure(estimate=median, interval=(low, high))

    def _woodruff_interval(self, curve: KaplanMeier, median: float) -> tuple[float, float] | None:
        """Return the times at which the curve is as far from a half as its design allows there (Woodruff, 1952)."""
        risk = self._incidence.risk(median) if np.isfinite(median) else None
        ends = self._contrasts.with_interval(risk).interval if risk else None
        if ends is None:
            return None
        reach = (ends[1] - ends[0]) / 2
        return curve.quantile(curve.survival, 0.5 - reach), curve.quantile(curve.survival, 0.5 + reach)

    def described[Group: ObservedTimes](self, group: Group) -> Group:
        """Return a group's record with all that `ObservedTimes` holds."""
        follow_up = self._follow_up
        counts = follow_up.frequencies
        person_time = float(counts @ _durations(follow_up))
        group = extended(group, person_time=person_time, follow_up=self._length_of_follow_up)
        if self.rate:
            group = extended(group, rate=as_record(self._contrasts.rate(self.rate, self.events, person_time)))
        if follow_up.is_competing is not None:
            group = extended(group, competing_events=round(counts[follow_up.is_competing].sum()))
        time = self._regression.question.time
        if time is None:
            return group
        group = extended(
            group,
            at_risk=round(follow_up.at_risk(np.array([time]))[0]),
            censored=round(counts[~follow_up.of_any_event.is_event & (follow_up.stop < time)].sum()),
            risk=self.risk_record(),
        )
        if follow_up.has_late_entry and self._has_risks:
            group = extended(group, fewest_at_risk=self._incidence.fewest_at_risk(time))
        if follow_up.is_competing is None:
            return extended(group, rmst=self._restricted_mean_record())
        return extended(group, competing_risk=self._risk_record(self._competing_risk))

    def risk_record(self) -> ObservedFigure:
        """Return the risk with its standard error, and its interval on the log-log scale."""
        return self._risk_record(self.risk)

    @cached_property
    def _competing_risk(self) -> GroupEstimate | None:
        return None if self._time is None else self._incidence.of_competitor().risk(self._time)

    def _risk_record(self, risk: GroupEstimate | None) -> ObservedFigure:
        if risk is None:
            return _WITHHELD
        figure = self._contrasts.with_interval(risk)
        if figure.interval:
            low, high = self._incidence.limits(np.array(risk.value), np.array(figure.interval) - risk.value)
            figure = figure._replace(interval=(low, high))
        return as_record(figure)

    def _restricted_mean_record(self) -> ObservedFigure:
        mean = self.restricted_mean
        return as_record(self._contrasts.with_interval(mean)) if mean else _WITHHELD

    @cached_property
    def _length_of_follow_up(self) -> FollowUpLength | None:
        """The quartiles of follow-up, unless a row that ends with no event need not be a censored person."""
        follow_up = self._follow_up.of_any_event
        if not self._has_risks or follow_up.is_event.all():
            return None
        lower, median, upper = follow_up_quartiles(replace(follow_up, stop=_durations(follow_up), start=None))
        return FollowUpLength(median=median, quartiles=(lower, upper))


def _durations(follow_up: FollowUp) -> Array:
    return follow_up.stop if follow_up.start is None else follow_up.stop - follow_up.start


def _rests_on_one_row(follow_up: FollowUp, median: float) -> bool:
    """Return whether the curve reaches the median by an event with nobody else at risk, which takes it to zero."""
    if np.isinf(median):
        return False
    sets = follow_up.risk_sets
    weights = follow_up.frequencies
    at_risk = sets.over_events(weights) + sets.over_survivors(weights)
    return bool((at_risk[sets.times <= median] <= 1).any())


def curve_tests(regression: Regression, counter: UnitCounter, column: str, levels: list[Array]) -> CurveTests:
    """Return the tests between some levels of a column. Each of `levels` marks one's rows; other rows take no part."""
    assert regression.response.follow_up
    rows = np.any(levels, axis=0)
    groups = np.argmax(levels, axis=0)[rows]
    follow_up = regression.response.follow_up.marked(rows).pooled
    grouping = counter.coarsest_grouping
    clusters = None if grouping is None else counter.groupings[grouping][rows]

    def log_rank_test(compared: FollowUp, strata: tuple[str, ...] = ()) -> CurveTest | None:
        if regression.survey:
            wald = log_rank.weighted_log_rank(compared, groups, regression.survey.of_rows(np.flatnonzero(rows)))
            if wald is None:
                return None
            return extended(CurveTest(statistic=wald.statistic, df=wald.df, p=None, p_robust=wald.p), strata=strata)
        test = _test_record(log_rank.log_rank(compared, groups))
        if test is None:
            return None
        robust = None if clusters is None else log_rank.log_rank(compared, groups, clusters)
        return extended(test, strata=strata, cluster=grouping, p_robust=robust.p if robust else None)

    tests = extended(CurveTests(), log_rank=log_rank_test(follow_up))
    # Within strata of the compared column itself, there would be nothing to compare.
    if strata := tuple(node for node in regression.formula.strata if column not in node.columns):
        codes = pd.DataFrame({node.label: regression.variables.labels(node).codes[rows] for node in strata})
        stratified = replace(follow_up, strata=codes.groupby(list(codes)).ngroup().to_numpy())
        tests = extended(tests, stratified_log_rank=log_rank_test(stratified, columns_of(strata)))
    are_independent = clusters is None and regression.survey is None
    if follow_up.is_competing is not None and are_independent and not follow_up.has_late_entry:
        of_event, of_competitor = map(_test_record, log_rank.gray(follow_up, groups))
        tests = extended(tests, gray=of_event, competing_gray=of_competitor)
    return tests


def _test_record(test: log_rank.ChiSquared | None) -> CurveTest | None:
    return CurveTest(statistic=test.statistic, df=test.df, p=test.p) if test else None
