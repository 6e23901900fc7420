"""This module names what is observed of a time to an event: its estimators, its units and its tests."""

import math
from typing import NamedTuple

from workbench.common.time_units import UNITS_IN_A_YEAR
from workbench.formula.families.catalogue import FAMILIES
from workbench.report.names.effect_numbers import IntervalEstimate
from workbench.report.names.formula_words import formula_words
from workbench.report.names.measures import counted_rows
from workbench.report.names.numbers import brief, fixed, p_phrase, time_text
from workbench.results.records.effect_results import ObservedGroup
from workbench.results.records.observed_results import CurveTest, CurveTests, ObservedFigure
from workbench.results.records.regression_results import RegressionResult

_LEAST_BASE_OF_A_RATE = 100  # person-years, or other units
_LEAST_WHOLE_PERSON_TIME = 1000  # from which it has no decimals


def estimate_of(figure: ObservedFigure | None) -> IntervalEstimate:
    """Return an observed figure with its interval, ready to be printed."""
    return IntervalEstimate(figure.estimate, figure.interval) if figure else IntervalEstimate()


def counts_from_earliest_entry(regression: RegressionResult) -> bool:
    """Return whether the model knows no hazard before the earliest entry, as a Cox model with late entry does not."""
    has_late_entry = regression.survival is not None and regression.survival.has_late_entry
    return has_late_entry and FAMILIES[regression.family].kind.needs_baseline_hazard


def earliest_entry(regression: RegressionResult) -> str:
    """Return, in words, the time from which such a model counts."""
    return "the earliest entry in their stratum" if formula_words(regression).formula.strata else "the earliest entry"


def has_competing_event(regression: RegressionResult) -> bool:
    """Return whether the formula names an event that competes with its own."""
    return regression.described_outcome.competing_event is not None


def is_cause_specific(regression: RegressionResult) -> bool:
    """Return whether another event, named or not, censors the event's hazard."""
    return regression.described_outcome.is_cause_specific


def estimator_name(regression: RegressionResult) -> str:
    """Return whose estimator gives the observed risks."""
    name = "Aalen–Johansen" if has_competing_event(regression) else "Kaplan–Meier"
    if regression.propensity:
        return f"unweighted {name}"
    return f"weighted {name}" if regression.survey else name


def rows_noun(regression: RegressionResult) -> str:
    """Return the plural for a model's observations, such as "patients"."""
    return counted_rows(regression, 2).removeprefix("2 ")


def clustering_words(regression: RegressionResult) -> str | None:
    """Return the words for the coarsest grouping, by which observed figures are clustered, if the rows have any."""
    if regression.units is None or not regression.units.groups:
        return None
    return formula_words(regression).term(next(reversed(regression.units.groups)))


def may_count_repeats(regression: RegressionResult) -> bool:
    """Return whether the rows may be pieces of people's follow-up, and so hold several events of one person."""
    survival = regression.survival
    return survival is not None and survival.has_late_entry and survival.groups[0].follow_up is None


def arms_of(regression: RegressionResult) -> dict[str, list[ObservedGroup]]:
    """Return the groups of each named effect on a time to an event, by column, with the reference first."""
    arms: dict[str, list[ObservedGroup]] = {}
    for group in regression.observed.groups.values() if regression.observed else ():
        if group.median is not None:  # which other outcomes lack, as do the runs of earlier versions
            arms.setdefault(group.column, []).append(group)
    return arms


def duration_text(regression: RegressionResult, time: float) -> str:
    """Return a length of time with its unit, if that is known."""
    unit = formula_words(regression).time_unit
    if unit is None or math.isinf(time):
        return time_text(time)
    return f"{time_text(time)} {unit.removesuffix('s') if time == 1 else unit}"


def with_time_unit(regression: RegressionResult, heading: str) -> str:
    """Return the heading of some times with their unit, if that is known."""
    unit = formula_words(regression).time_unit
    return f"{heading}, {unit}" if unit else heading


class PersonTime(NamedTuple):
    """The unit in which person-time is printed, and the round amount of it that a rate is per."""

    name: str  # such as "person-years"
    length: float  # of one, in the data's own unit
    base: int

    @classmethod
    def of(cls, regression: RegressionResult) -> "PersonTime":
        """Return person-years, if the unit of time is known. The base is one for which the overall rate is over 1."""
        assert regression.survival
        unit = formula_words(regression).time_unit
        if unit in UNITS_IN_A_YEAR:
            name, length = "person-years", UNITS_IN_A_YEAR[unit]
        else:
            name, length = f"person-{unit}" if unit else "units of person-time", 1.0
        rate = estimate_of(regression.survival.groups[0].rate).value or 1.0
        return cls(name, length, max(_LEAST_BASE_OF_A_RATE, 10 ** math.ceil(-math.log10(rate * length))))

    @property
    def per(self) -> str:
        """The words that follow a rate, such as "per 100 person-years"."""
        return f"per {self.base:,} {self.name}"

    def amount(self, person_time: float) -> str:
        """Return an amount of person-time in this unit."""
        amount = person_time / self.length
        return fixed(amount, 0) if amount >= _LEAST_WHOLE_PERSON_TIME else brief(amount)

    def rate(self, rate: ObservedFigure | None) -> IntervalEstimate:
        """Return a rate per the base."""
        return estimate_of(rate).scaled(self.base * self.length)


def tests_of(regression: RegressionResult, column: str | None) -> CurveTests:
    """Return the tests between a column's levels. Only the column of a named effect has any."""
    tests = regression.observed.tests if regression.observed else {}
    return tests.get(column or "", CurveTests())


def leading_log_rank(tests: CurveTests) -> CurveTest | None:
    """Return the log-rank test that is quoted, which is within strata if the model has any."""
    test = tests.stratified_log_rank or tests.log_rank
    return test if test and test.reported_p is not None else None


def log_rank_name(regression: RegressionResult, test: CurveTest) -> str:
    """Return a log-rank test's name in full, such as "log-rank test, stratified by site"."""
    words = formula_words(regression)
    parts = ["log-rank test of the cause-specific hazard" if is_cause_specific(regression) else "log-rank test"]
    if regression.survey:
        parts = [f"design-based {parts[0]}"]
    if regression.propensity:
        parts = [f"unweighted {parts[0]}"]
    if test.strata:
        parts.append(f"stratified by {words.variables(test.strata)}")
    if test.cluster is not None:
        parts.append(f"with a variance clustered by {words.variable(test.cluster)}")
    return ", ".join(parts)


def result_of(test: CurveTest) -> str:
    """Return a test's p-value, with its statistic where that is the one behind it."""
    assert test.reported_p is not None
    p = p_phrase(test.reported_p)
    return p if test.cluster is not None or test.p is None else f"{p} (χ² = {fixed(test.statistic)} on {test.df} df)"
