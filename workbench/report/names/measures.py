"""This module names an effect's quantities on their scale, and a sample's units, for sentences, tables and figures."""

from typing import NamedTuple

from workbench.common.words import capitalised, counted, listing
from workbench.formula.families.catalogue import FAMILIES
from workbench.report.names.effect_numbers import IntervalEstimate, at_mle
from workbench.report.names.formula_words import formula_words
from workbench.report.names.quantity_names import event_words, scale_words
from workbench.results.records.base import updated
from workbench.results.records.descriptions import ROWS, QuantityDescription, Scale, Units
from workbench.results.records.effect_results import Comparison, NamedEffect
from workbench.results.records.model_results import ModelResult
from workbench.results.records.regression_results import RegressionResult


class _Words(NamedTuple):
    value: str
    difference: str
    ratio: str


_WORDS: dict[Scale, _Words] = {
    "risk": _Words("risk", "risk difference", "risk ratio"),
    "rate": _Words("rate", "rate difference", "rate ratio"),
    "mean": _Words("mean", "difference in means", "ratio of means"),
    "geometric_mean": _Words("geometric mean", "", "ratio of geometric means"),
    "restricted_mean": _Words("restricted mean time", "difference in restricted mean time", ""),
    "odds": _Words("odds", "", "odds ratio"),
}
_ON_THE_LINK = {"identity": "mean", "cloglog": "complementary log-log", "log_time": "log of the scale"}


def measure_name(quantity: QuantityDescription) -> str:
    """Return what a quantity is called, such as "risk" or "rate ratio"."""
    return str(getattr(_WORDS[quantity.scale], quantity.contrast))


def value_name(quantity: QuantityDescription) -> str:
    """Return what a quantity is a difference or a ratio of, such as "risk"."""
    return _WORDS[quantity.scale].value


def is_in_percent(quantity: QuantityDescription) -> bool:
    """Return whether a quantity is printed as a percentage, as risks and their differences are."""
    return quantity.scale == "risk" and quantity.contrast != "ratio"


def factor_of(quantity: QuantityDescription) -> float:
    """Return the factor by which a quantity is multiplied to be printed."""
    return 100.0 if is_in_percent(quantity) else 1.0


def row_title(quantity: QuantityDescription) -> str:
    """Return a quantity's name for the row of a table, with its unit."""
    title = capitalised(measure_name(quantity))
    if quantity.contrast == "value":
        return f"{title} at {quantity.level}, %" if is_in_percent(quantity) else f"{title} at {quantity.level}"
    return f"{title}, % points" if is_in_percent(quantity) else title


def main_quantity(regression: RegressionResult, effect: NamedEffect) -> QuantityDescription:
    """Return the description of the one quantity that stands for each of an effect's comparisons."""
    return regression.quantities[effect.comparisons[0].reported_contrast]


def reported_labels(model: ModelResult, comparison: Comparison) -> list[str]:
    """Return the labels of a comparison's two values, difference and ratio, as far as each has a meaning."""
    assert model.regression
    if comparison.odds_ratio:
        return [comparison.odds_ratio]
    labels = [*comparison.reported_values, comparison.reported_contrast]
    ratio = model.regression.quantities.get(comparison.ratio)
    if ratio is None:
        return labels
    may_be_negative = any(_may_be_negative(at_mle(model, label)) for label in comparison.reported_values)
    if may_be_negative and ratio.scale != "geometric_mean":
        return labels
    return [*labels, comparison.ratio]


def _may_be_negative(estimate: IntervalEstimate) -> bool:
    return any(number is not None and number < 0 for number in (estimate.value, *(estimate.ends or ())))


def effect_outcome(regression: RegressionResult, effect: NamedEffect) -> str:
    """Return what an effect's values are the risk, the rate or the mean of."""
    words = formula_words(regression)
    scale = main_quantity(regression, effect).scale
    if effect.outcome is not None:
        return f"{words.outcome} = {effect.outcome}"
    if scale == "rate":
        return f"{words.outcome} per unit of {words.exposure}"
    if scale == "mean":
        return words.outcome
    event = event_words(regression) or words.outcome
    return event if regression.time is None else f"{event} by {words.time(regression.time)}"


def measure_of(regression: RegressionResult) -> str:
    """Return what a predictor's contrast is, such as "odds ratio" or "change in the mean"."""
    scale = regression.described_outcome.link_scale
    return regression.ratio_name or f"change in the {_ON_THE_LINK.get(scale) or scale_words(scale)}"


def qualified_measure(regression: RegressionResult) -> str:
    """Return a contrast's measure, which is called cause-specific where another event competes."""
    measure = measure_of(regression)
    return f"cause-specific {measure}" if regression.described_outcome.is_cause_specific else measure


def measure_with_outcome(regression: RegressionResult) -> str:
    """Return a contrast's measure with what it is of, such as "odds ratio of died = 1"."""
    measure = qualified_measure(regression)
    event = event_words(regression)
    if FAMILIES[regression.family].kind.has_reference_level:
        return f"{measure}, each outcome against {regression.levels[0]}"
    if regression.described_outcome.scale in ("log_measurement", "transformed"):
        return f"{measure} of {formula_words(regression).outcome}"
    if regression.described_outcome.link_scale == "log_time":  # a ratio of times, and not of the event
        return f"{measure} for {event}" if regression.is_time_to_event else measure
    return f"{measure} of {event}" if event and regression.ratio_name else measure


def adjusted_for(regression: RegressionResult, effect: str | None = None) -> list[str]:
    """Return the main formula's predictors, but for an effect's own. One of only a spread or a shape adjusts none."""
    return [
        name
        for name, predictor in regression.predictors.items()
        if name != effect and not (predictor.is_stratum or predictor.is_only_further)
    ]


def is_adjusted(regression: RegressionResult) -> bool:
    """Return whether a predictor's effect is given with others held fixed."""
    return len(adjusted_for(regression)) > 1


def adjustment_word(regression: RegressionResult, effect: str | None = None) -> str:
    """Return what is said before a contrast's measure, such as "adjusted ", or nothing if it is crude."""
    has_covariates = is_adjusted(regression) if effect is None else bool(adjusted_for(regression, effect))
    if regression.propensity:
        return "propensity-weighted and adjusted " if has_covariates else "propensity-weighted "
    return "adjusted " if has_covariates else ""


def conditioning(regression: RegressionResult) -> str | None:
    """Return the words which say that a model's contrasts apply within a group, or None if none are needed.

    With random effects and a link other than the identity, such a contrast differs from that of the population.
    """
    if not regression.has_groups or regression.link == "identity":
        return None
    return f"subject-specific, for a given {listing(formula_words(regression).groupings)}"


def units_in_words(regression: RegressionResult | None, units: Units) -> Units:
    """Return the counts with each grouping under its label."""
    if regression is None:
        return units
    return updated(units, groups={formula_words(regression).term(name): count for name, count in units.groups.items()})


def unit_counts(units: Units) -> str:
    """Return a sample's size, such as "n = 120" or, of grouped rows, "patient n = 65; 120 rows".

    Non-breaking spaces keep each count with its name.
    """
    if not units.groups:
        return f"n\u00a0=\u00a0{units.observations:,}"
    counts = [f"{name} n\u00a0=\u00a0{count:,}" for name, count in units.groups.items()]
    counts.append(counted(units.observations, "row" if units.observations == units.rows else "observation"))
    return "; ".join(counts)


def group_counts(units: Units) -> str:
    """Return the numbers of groups for a sentence, such as "128 groups by patient"."""
    return listing(f"{counted(count, 'group')} by {name}" for name, count in units.groups.items())


def counted_rows(regression: RegressionResult | None, count: float) -> str:
    """Return a number of a model's observations, such as "228 patients".

    --label "rows=…" gives the word. Otherwise they are patients if the model takes each for one whole follow-up, or
    for one person who may benefit, and else rows.
    """
    plural = None
    if regression and ROWS in regression.labels:
        plural = regression.labels[ROWS]
    elif regression and _rows_are_patients(regression):
        return counted(count, "patient")
    return counted(count, counted_unit(regression), plural)


def _rows_are_patients(regression: RegressionResult) -> bool:
    if regression.units is None or regression.units.groups or regression.offsets or regression.meta_analysis:
        return False
    if regression.follow_up_totals:
        return not regression.follow_up_totals.has_late_entry
    return regression.is_time_to_event or regression.better is not None


def timed_events(regression: RegressionResult) -> int | None:
    """Return the number of events, if the outcome is a time to one."""
    if regression.intervals:
        return regression.intervals.events
    return regression.follow_up_totals.events if regression.follow_up_totals else None


def counted_unit(regression: RegressionResult | None) -> str:
    """Return what a model's n counts. Under frequency weights, a row stands for several observations."""
    if regression and FAMILIES[regression.family].kind.has_known_errors:
        return "estimate"
    return "observation" if regression and regression.weights else "row"
