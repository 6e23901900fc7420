"""A regression's contrasts as text: what each compares, and its estimate in the model's own measure.

A contrast is saved on the scale of the link. Where the model's measure is a ratio, it is exponentiated here.
"""

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from workbench.common.words import listing
from workbench.formula.families.catalogue import FAMILIES
from workbench.report.names.effect_numbers import IntervalEstimate
from workbench.report.names.formula_words import formula_words
from workbench.report.names.numbers import ABSENT, brief, interval, p_of_test, p_value, precise, span
from workbench.report.names.quantity_names import event_words
from workbench.results.records.base import Interval
from workbench.results.records.predictor_results import Contrast, Predictor
from workbench.results.records.regression_results import RegressionResult
from workbench.results.records.run_results import Results

_LARGEST_LOG = 700  # a little more overflows a float
_NARROW_INTERVAL = 1.1  # the ratio of an interval's ends, below which three digits may not tell them apart


class ContrastSides(NamedTuple):
    """What a contrast compares, in words. The level and the reference are empty for a change of one unit."""

    variable: str
    level: str
    reference: str


def contrast_sides(regression: RegressionResult, contrast: Contrast) -> ContrastSides:
    """Return the variable, the level and the reference of a contrast, in words."""
    words = formula_words(regression)
    if contrast.level is None or contrast.reference is None:
        return ContrastSides(words.variable(contrast.variable), "", "")
    variable, level = words.level(contrast.variable, contrast.level)
    _, reference = words.level(contrast.variable, contrast.reference)
    return ContrastSides(variable, level, reference)


def _subgroup_conditions(regression: RegressionResult, contrast: Contrast, separator: str) -> list[str]:
    words = formula_words(regression)
    return [separator.join(words.level(variable, level)) for variable, level in contrast.within.items()]


def contrast_subject(regression: RegressionResult, contrast: Contrast) -> str:
    """Return a contrast as a sentence has it, such as "for smoke yes against no where sex is male"."""
    variable, level, reference = contrast_sides(regression, contrast)
    subject = f"per unit of {variable}" if contrast.level is None else f"for {variable} {level} against {reference}"
    if contrast.outcome:
        subject = f"of the outcome {contrast.outcome}, {subject}"
    subgroup = listing(_subgroup_conditions(regression, contrast, " is "))
    return f"{subject} where {subgroup}" if subgroup else subject


def contrast_label(regression: RegressionResult, contrast: Contrast) -> str:
    """Return a contrast as a table's row has it, such as "smoke yes vs no, sex male"."""
    variable, level, reference = contrast_sides(regression, contrast)
    gap = formula_words(regression).before_level(contrast.variable)
    label = f"{variable}, per unit" if contrast.level is None else f"{variable}{gap}{level} vs {reference}"
    label = ", ".join([label, *_subgroup_conditions(regression, contrast, " ")])
    owner = contrast.outcome or contrast.part
    return f"{owner}: {label}" if owner else label


def overall_label(regression: RegressionResult, column: str, predictor: Predictor) -> str:
    """Return the label of the row that has the joint test of all a predictor's terms."""
    name = formula_words(regression).variable(column)
    label = f"{name}, as a curve" if predictor.is_curve else f"{name}, overall"
    return f"{label} (with {listing(predictor.acts_on)})" if predictor.acts_on else label


def predictors_with_rows(predictors: Iterable[tuple[str, Predictor]]) -> Iterator[tuple[str, Predictor]]:
    """Yield the predictors that have an effect of their own in the main formula.

    Of two that share their coefficients, as in I(weight / height), only the first is given.
    """
    seen = set[tuple[str, ...]]()
    for name, predictor in predictors:
        if predictor.is_only_further or predictor.only_modifies:
            continue
        if predictor.contrasts and predictor.coefficients in seen:
            continue
        seen.add(predictor.coefficients)
        yield name, predictor


def has_one_row(predictor: Predictor) -> bool:
    """Return whether a predictor's test is that of its only contrast, so that the two can share a row.

    Beside any other contrast, the p-value would be misread as that contrast's.
    """
    return len(predictor.contrasts) == 1 and not predictor.acts_on


def p_of_contrast(predictor: Predictor, contrast: Contrast) -> str:
    """Return a contrast's p-value. A predictor's only contrast may have the predictor's, which can be simulated."""
    if contrast.p is None and has_one_row(predictor) and not contrast.part:
        return p_of_test(predictor.association)
    return "" if contrast.p is None else p_value(contrast.p)


def nonlinearity_label(regression: RegressionResult, predictor: Predictor) -> str:
    """Return the label of the row that tests a curve against a straight line."""
    return f"{formula_words(regression).variable(predictor.straight_in or '')}, non-linearity"


def _exp(value: float | None) -> float | None:
    if value is None:
        return None
    return math.exp(value) if value < _LARGEST_LOG else math.inf


def from_link_scale(value: float | None, ends: Interval | None, is_ratio: bool) -> IntervalEstimate:
    """Return an estimate and its interval in the model's measure: exponentiated if that is a ratio."""
    if not is_ratio:
        return IntervalEstimate(value, ends)
    if ends is None:
        return IntervalEstimate(_exp(value))
    low, high = ends
    return IntervalEstimate(_exp(value), (_exp(low), _exp(high)))


def ratio_text(value: float | None, ends: Interval | None) -> str:
    """Return a ratio with enough digits to tell `ends` apart, as a ratio per dollar needs."""
    low, high = ends or (None, None)
    if low and high and math.isfinite(high) and high < _NARROW_INTERVAL * low:
        return precise(value, 10 * (high - low))
    return brief(value)


def ratio_interval(ends: Interval | None, digits_from: Interval | None) -> str:
    """Return the interval of a ratio, with as many digits as the interval `digits_from` needs."""
    return span(ends, lambda end: ratio_text(end, digits_from))


def ratio_cell(ratio: IntervalEstimate) -> str:
    """Return a ratio with its interval in brackets."""
    if ratio.value is None:
        return ABSENT
    value = ratio_text(ratio.value, ratio.ends)
    return f"{value} ({ratio_interval(ratio.ends, ratio.ends)})" if ratio.ends else value


def contrast_texts(regression: RegressionResult, contrast: Contrast) -> tuple[str, str]:
    """Return a contrast's estimate and its interval, in the model's measure."""
    if regression.ratio_name is None:
        return brief(contrast.estimate, contrast.interval), interval(contrast.interval)
    ratio = from_link_scale(contrast.estimate, contrast.interval, is_ratio=True)
    return ratio_text(ratio.value, ratio.ends), ratio_interval(ratio.ends, ratio.ends)


def reference_levels(regression: RegressionResult) -> list[str]:
    """Return each factor's reference, such as "white for race". That of a true-or-false term goes without saying."""
    words = formula_words(regression)
    references = regression.reported_references.items()
    return [
        f"{level} for {words.variable(variable)}" for variable, level in references if level not in ("False", "True")
    ]


def coding_notes(results: Results) -> list[str]:
    """Return the sentences that say which outcome is the event, and which levels are the references."""
    regressions = [model.regression for model in results.models if model.regression]
    sentences = []
    for regression in regressions:
        if regression.described_outcome.event:
            sentences.append(f"The event is {event_words(regression)}.")
    for regression in regressions:
        if FAMILIES[regression.family].kind.has_reference_level:
            sentences.append(f"Each level of the outcome stands against {regression.levels[0]}.")
    references = dict.fromkeys(words for regression in regressions for words in reference_levels(regression))
    if references:
        sentences.append(f"Reference levels: {', '.join(references)}.")
    return list(dict.fromkeys(sentences))
