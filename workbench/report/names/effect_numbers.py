"""This module looks up a quantity's estimate and interval, and formats them, for sentences and tables alike."""

from dataclasses import dataclass, replace
from typing import NamedTuple

from workbench.report.names.numbers import ABSENT, brief, fixed, interval, precise, span, time_text, whole
from workbench.results.records.base import Interval, IntervalKind
from workbench.results.records.effect_results import Comparison, NumberNeeded
from workbench.results.records.mle_results import Estimate
from workbench.results.records.model_results import ModelResult
from workbench.results.records.regression_results import RegressionResult, SurvivalGroup


@dataclass(frozen=True)
class IntervalEstimate:
    """An estimate with the interval that is reported for it. Either may be missing."""

    value: float | None = None
    ends: Interval | None = None
    kind: IntervalKind | None = None
    is_whole: bool = False  # whether the quantity takes only whole numbers
    lacks_robust: bool = False  # whether its interval is the model's own, where the others are robust

    def scaled(self, factor: float) -> "IntervalEstimate":
        """Return the estimate and its interval multiplied by `factor`."""

        def times(number: float | None) -> float | None:
            return None if number is None else factor * number

        if self.ends is None:
            return IntervalEstimate(times(self.value), None, self.kind)
        low, high = self.ends
        return IntervalEstimate(times(self.value), (times(low), times(high)), self.kind)

    def texts(self, factor: float = 1.0) -> tuple[str, str]:
        """Return the estimate and its interval as text, multiplied by `factor`.

        A factor other than 1 makes a percentage, which is given to a tenth, or as finely as its interval needs.
        """
        if self.is_whole and factor == 1:
            return whole(self.value), span(self.ends, whole)
        scaled = self.scaled(factor)
        low, high = scaled.ends or (None, None)
        if factor == 1 or low is None or high is None or not high > low:
            return brief(scaled.value, scaled.ends), interval(scaled.ends)
        error = min(10.0, 10 * (high - low))
        return precise(scaled.value, error), interval(scaled.ends, error)

    def cell(self, factor: float = 1.0) -> str:
        """Return the estimate with its interval in brackets, for a table."""
        if self.value is None:
            return ABSENT
        value, ends = self.texts(factor)
        return f"{value} ({ends})" if self.ends else value


def takes_whole_values(model: ModelResult, label: str) -> bool:
    """Return whether a quantity is a discrete parameter, or is derived from one and has whole numbers for figures."""
    places = model.mle.places or {}
    if label in places:
        return places[label].kind == "discrete"
    estimate = model.mle.derived.get(label)
    if estimate is None or estimate.se is not None or all(place.kind != "discrete" for place in places.values()):
        return False
    figures = [estimate.estimate, *(estimate.profile or ())]
    return all(figure is not None and float(figure).is_integer() for figure in figures)


def at_mle(model: ModelResult, label: str) -> IntervalEstimate:
    """Return the reported estimate and confidence interval of a parameter or a derived quantity."""
    estimate = model.mle.derived.get(label) or model.mle.parameters.get(label)
    if estimate is None:
        return IntervalEstimate()
    is_whole = takes_whole_values(model, label)
    return replace(reported(estimate), is_whole=is_whole)


def in_posterior(model: ModelResult, label: str) -> IntervalEstimate:
    """Return the posterior median and the credible interval, which is rescaled under robust standard errors."""
    if model.posterior is None:
        return IntervalEstimate()
    summary = model.posterior.derived.get(label) or model.posterior.parameters.get(label)
    if summary is None or summary.centre is None:
        return IntervalEstimate()
    kind: IntervalKind | None = "robust" if summary.robust else None
    return IntervalEstimate(summary.centre, summary.reported_interval, kind, takes_whole_values(model, label))


def as_observed(regression: RegressionResult, label: str) -> IntervalEstimate:
    """Return a quantity as it was worked out from the data, with no model."""
    observed = regression.observed.figures.get(label) if regression.observed else None
    return IntervalEstimate(observed.estimate, observed.interval) if observed else IntervalEstimate()


def without_weights(regression: RegressionResult, label: str) -> IntervalEstimate:
    """Return a named effect's quantity as the same model gives it without its propensity weights."""
    unweighted = regression.propensity.unweighted if regression.propensity else None
    return reported(unweighted.derived.get(label) if unweighted else None)


def reported(estimate: Estimate | None) -> IntervalEstimate:
    """Return the reported estimate and confidence interval of any record."""
    if estimate is None or estimate.reported is None:
        return IntervalEstimate(estimate.estimate if estimate else None)
    chosen = estimate.reported
    return IntervalEstimate(chosen.estimate, chosen.interval, chosen.kind, lacks_robust=chosen.lacks_robust)


def chance_of_benefit(model: ModelResult, label: str) -> float | None:
    """Return the posterior probability that a difference is in the direction that --better names, if it names one."""
    posterior = model.posterior
    summary = posterior.derived.get(label) or posterior.parameters.get(label) if posterior else None
    if model.regression is None or summary is None or not summary.sd:
        return None
    return in_good_direction(model.regression, summary.reported_p_positive, rises_with_outcome=True)


def in_good_direction(regression: RegressionResult, p_positive: float | None, rises_with_outcome: bool) -> float | None:
    """Return the probability of benefit, from the probability that a difference is positive. It needs --better."""
    if regression.better is None or p_positive is None:
        return None
    is_positive_good = (regression.better == "higher") == rises_with_outcome
    return p_positive if is_positive_good else 1 - p_positive


def rounded_number(needed: float | None) -> str:
    """Return the size of a number needed to treat: to a tenth if that is under 10, and otherwise whole."""
    size = abs(needed or 0.0)
    return fixed(size, 1 if size < 9.95 else 0)


def one_in(needed: float | None) -> str:
    """Return a number needed to treat with its direction, such as "one fewer in 12"."""
    return f"one {'more' if (needed or 0) > 0 else 'fewer'} in {rounded_number(needed)}"


def needed_range(needed: NumberNeeded) -> str:
    """Return the interval of a number needed to treat.

    Where the interval of the risk difference includes zero, that of its reciprocal is two rays, which meet at infinity.
    """
    if len(needed.interval) == 2:
        (_, first_end), (second_start, _) = needed.interval
        return f"{one_in(first_end)}, through no difference, to {one_in(second_start)}"
    sizes = sorted(abs(end or 0.0) for end in needed.interval[0])
    return " to ".join(map(rounded_number, sizes))


class NumbersNeeded(NamedTuple):
    """A comparison's number needed to treat, by each method that gives one."""

    mle: NumberNeeded | None = None
    posterior: NumberNeeded | None = None


def numbers_needed(model: ModelResult, comparison: Comparison) -> NumbersNeeded:
    """Return a comparison's numbers needed to treat. Only a difference of risks has any, and only under --better."""
    regression = model.regression
    difference = regression.quantities.get(comparison.difference) if regression and regression.better else None
    if difference is None or difference.scale != "risk":
        return NumbersNeeded()
    return NumbersNeeded(comparison.number_needed, comparison.posterior_number_needed if model.posterior else None)


def median_time_text(group: SurvivalGroup) -> str:
    """Return a group's median time to the event."""
    return "withheld" if group.is_withheld else time_text(group.median)
