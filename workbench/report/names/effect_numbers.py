"""A quantity's figures as text, for the sentences and the table alike."""

from dataclasses import dataclass
from typing import NamedTuple

from workbench.report.names.numbers import ABSENT, brief, figure, fixed, interval, time_text
from workbench.results.records.base import Interval, IntervalKind
from workbench.results.records.regression_results import Comparison, NumberNeeded, RegressionResult, SurvivalGroup
from workbench.results.records.run_results import ModelResult


@dataclass(frozen=True)
class Figure:
    """A value with the interval that leads."""

    value: float | None = None
    ends: Interval | None = None
    kind: IntervalKind | None = None

    def scaled(self, times: float) -> "Figure":
        value, low, high = (None if v is None else times * v for v in (self.value, *(self.ends or (None, None))))
        return Figure(value, self.ends and (low, high), self.kind)

    def texts(self, times: float = 1.0) -> tuple[str, str]:
        """In percent, to a tenth or as finely as the interval needs."""
        value, ends = self.scaled(times).value, self.scaled(times).ends
        low, high = ends or (None, None)
        if times == 1 or low is None or high is None or not high > low:
            return brief(value, ends), interval(ends)
        error = min(10.0, 10 * (high - low))
        return figure(value, error), interval(ends, error)

    def cell(self, times: float = 1.0) -> str:
        value, ends = self.texts(times)
        return ABSENT if self.value is None else value + f" ({ends})" * bool(self.ends)


def at_mle(model: ModelResult, label: str) -> Figure:
    if (estimate := model.mle.derived.get(label) or model.mle.parameters.get(label)) is None:
        return Figure()
    if reported := estimate.reported:
        return Figure(reported.estimate, reported.interval, reported.kind)
    return Figure(estimate.estimate)


def in_posterior(model: ModelResult, label: str) -> Figure:
    """The median, and where the sandwich leads the interval that is rescaled to it."""
    summary = (own.derived.get(label) or own.parameters.get(label)) if (own := model.posterior) else None
    if summary is None or summary.centre is None:
        return Figure()
    return Figure(summary.centre, summary.reported_interval, "robust" if summary.robust else None)


def as_observed(regression: RegressionResult, label: str) -> Figure:
    figure = regression.observed.figures.get(label) if regression.observed else None
    return Figure(figure.estimate, figure.interval) if figure else Figure()


def chance_of_less(model: ModelResult, comparison: Comparison) -> float | None:
    """The posterior probability that the mean is lower than under the reference."""
    summary = model.posterior.derived.get(comparison.reported_contrast) if model.posterior else None
    if summary is None or summary.leading_p_positive is None or not summary.sd:
        return None
    return 1 - summary.leading_p_positive


def rounded_number(needed: float | None) -> str:
    """The size of a number needed to treat."""
    return fixed(size := abs(needed or 0.0), int(size < 9.95))


def one_in(needed: float | None) -> str:
    return f"one {'more' if (needed or 0) > 0 else 'fewer'} in {rounded_number(needed)}"


def needed_range(needed: NumberNeeded) -> str:
    if len(needed.interval) == 2:
        return f"{one_in(needed.interval[0][1])}, through no difference, to {one_in(needed.interval[1][0])}"
    return " to ".join(map(rounded_number, sorted(abs(end or 0.0) for end in needed.interval[0])))


class NumbersNeeded(NamedTuple):
    """A comparison's number needed to treat, by each method that gives one."""

    mle: NumberNeeded | None = None
    posterior: NumberNeeded | None = None


def numbers_needed(model: ModelResult, comparison: Comparison) -> NumbersNeeded:
    """Return a comparison's numbers needed to treat. Only a difference of risks has any."""
    difference = model.regression.quantities.get(comparison.difference) if model.regression else None
    if difference is None or difference.scale != "risk":
        return NumbersNeeded()
    return NumbersNeeded(comparison.number_needed, comparison.posterior_number_needed if model.posterior else None)


def median_time_text(group: SurvivalGroup) -> str:
    """Return a group's median time to the event."""
    return "withheld" if group.is_withheld else time_text(group.median)
