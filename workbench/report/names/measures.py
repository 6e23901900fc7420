"""What each figure of an effect is called on its scale. Sentences, tables and figures all take their words here."""

from typing import NamedTuple

from workbench.common.words import capitalised, counted, listing
from workbench.report.names.effect_numbers import at_mle
from workbench.report.names.formula_words import formula_words
from workbench.report.names.quantity_names import event_words, scale_words
from workbench.results.records.descriptions import QuantityDescription, Scale, Units
from workbench.results.records.regression_results import Comparison, NamedEffect, RegressionResult
from workbench.results.records.run_results import ModelResult


class _Words(NamedTuple):
    value: str
    difference: str
    ratio: str


_WORDS: dict[Scale, _Words] = {
    "risk": _Words("risk", "risk difference", "risk ratio"),
    "rate": _Words("rate", "rate difference", "rate ratio"),
    "mean": _Words("mean", "difference in means", "ratio of means"),
    "geometric_mean": _Words("geometric mean", "", "ratio of geometric means"),
    "odds": _Words("odds", "", "odds ratio"),
}
_ON_THE_LINK = {"identity": "mean", "cloglog": "complementary log-log", "log_time": "log of the scale"}


def measure_name(quantity: QuantityDescription) -> str:
    return str(getattr(_WORDS[quantity.scale], quantity.contrast))


def value_name(quantity: QuantityDescription) -> str:
    """What it is a difference or a ratio of."""
    return _WORDS[quantity.scale].value


def is_in_percent(quantity: QuantityDescription) -> bool:
    return quantity.scale == "risk" and quantity.contrast != "ratio"


def factor_of(quantity: QuantityDescription) -> float:
    """By which it is multiplied to be printed."""
    return 100.0 if is_in_percent(quantity) else 1.0


def row_title(quantity: QuantityDescription) -> str:
    title = capitalised(measure_name(quantity))
    if quantity.contrast == "value":
        return f"{title} at {quantity.level}, %" if is_in_percent(quantity) else f"{title} at {quantity.level}"
    return f"{title}, % points" if is_in_percent(quantity) else title


def main_quantity(regression: RegressionResult, effect: NamedEffect) -> QuantityDescription:
    """The description of the one figure that stands for each of the effect's comparisons."""
    return regression.quantities[effect.comparisons[0].reported_contrast]


def reported_labels(model: ModelResult, comparison: Comparison) -> list[str]:
    """The two values, their difference and their ratio, as far as each has a meaning."""
    assert model.regression
    if comparison.odds_ratio:
        return [comparison.odds_ratio]
    labels = [*comparison.reported_values, comparison.reported_contrast]
    if (ratio := model.regression.quantities.get(comparison.ratio)) is None:
        return labels
    figures = (at_mle(model, label) for label in comparison.reported_values)
    may_be_negative = any((value or 0.0) < 0 for figure in figures for value in (figure.value, *(figure.ends or ())))
    return labels if may_be_negative and ratio.scale != "geometric_mean" else [*labels, comparison.ratio]


def effect_outcome(regression: RegressionResult, effect: NamedEffect) -> str:
    """What the effect's values are the risk, the rate or the mean of."""
    words, scale = formula_words(regression), main_quantity(regression, effect).scale
    if effect.outcome is not None:
        return f"{words.outcome} = {effect.outcome}"
    if scale == "rate":
        return f"{words.outcome} per unit of {words.exposure}"
    if scale == "mean":
        return words.outcome
    event = event_words(regression) or words.outcome
    return event if regression.time is None else f"{event} by time {regression.time:g}"


def measure_of(regression: RegressionResult) -> str:
    """What a predictor's contrast is."""
    scale = regression.described_outcome.link_scale
    return regression.ratio_name or f"change in the {_ON_THE_LINK.get(scale) or scale_words(scale)}"


def measure_with_outcome(regression: RegressionResult) -> str:
    """Such as "odds ratio of died = 1"."""
    measure, event = measure_of(regression), event_words(regression)
    if regression.family == "categorical":
        return f"{measure}, each outcome against {regression.levels[0]}"
    if regression.described_outcome.competing is not None:
        measure = f"cause-specific {measure}"
    if regression.described_outcome.scale in ("log_measurement", "transformed"):
        return f"{measure} of {formula_words(regression).outcome}"
    if regression.described_outcome.link_scale == "log_time":  # a ratio of times, and not of the event
        return f"{measure} for {event}" if regression.survival else measure
    return f"{measure} of {event}" if event and regression.ratio_name else measure


def conditioning(regression: RegressionResult) -> str | None:
    """Under random effects and a link, a contrast holds within a group, and differs from the population's own."""
    if not regression.has_groups or regression.link == "identity":
        return None
    return f"subject-specific, for a given {listing(formula_words(regression).groupings)}"


def unit_counts(units: Units) -> str:
    """Such as "n = 120" or, of grouped rows, "patient n = 65; 120 rows". No count is parted from its name."""
    if not units.groups:
        return f"n\u00a0=\u00a0{units.observations:,}"
    groups = (f"{name} n\u00a0=\u00a0{count:,}" for name, count in units.groups.items())
    return "; ".join(
        [*groups, counted(units.observations, "row" if units.observations == units.rows else "observation")]
    )


def group_counts(units: Units) -> str:
    """Such as "128 groups by patient"."""
    return listing(f"{counted(count, 'group')} by {name}" for name, count in units.groups.items())


def counted_unit(regression: RegressionResult | None) -> str:
    """Return what a model's n counts. Under frequency weights, a row stands for several observations."""
    return "observation" if regression and regression.weights else "row"
