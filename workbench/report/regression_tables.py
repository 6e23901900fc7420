"""The tables that only a formula's model has."""

import math
from collections.abc import Callable
from dataclasses import replace

from workbench.report.effect_numbers import Figure
from workbench.report.numbers import ABSENT, brief, figure, fixed, interval, level_text, p_value, span
from workbench.report.tables import LEADING_P_COLUMNS, TextTable, leading_p_cells, marked, table
from workbench.results.base import Interval
from workbench.results.records import Results
from workbench.results.regression import Contrast, Measure, Predictor, RegressionResult, Test
from workbench.words import listing

IF_CASE_CONTROL = " If the rows were chosen by their outcome, add --case-control."
SHARE_OF_EVENTS = "These risks assume that the sample's share of events is the population's." + IF_CASE_CONTROL


def _regressions(results: Results) -> list[tuple[list[list[str]], RegressionResult]]:
    """Each with the heading row that it needs, if any."""
    return [([[m.name]] * (len(results.models) > 1), m.regression) for m in results.models if m.regression]


def interval_heading(results: Results) -> str:
    is_robust = all(e.robust for model in results.models for e in model.mle.parameters.values())
    return f"{level_text(results.level)} {'sandwich ' * is_robust}interval"


def ratio_text(value: float | None, effect: Measure) -> str:
    """With enough digits to tell the interval's ends apart, as a ratio per dollar needs."""
    low, high = effect.interval or (None, None)
    narrow = low is not None and high is not None and math.isfinite(high) and high < 1.1 * low
    return figure(value, 10 * (high - low)) if narrow and high and low else brief(value)


def ratio_interval(ends: tuple[float | None, float | None] | None, effect: Measure) -> str:
    return span(ends, lambda end: ratio_text(end, effect))


def measure_of(regression: RegressionResult) -> str:
    return regression.ratio_name or f"change in the {'mean' if regression.link == 'identity' else regression.link}"


def contrast_subject(contrast: Contrast) -> str:
    subject = f"for {contrast.variable} {contrast.level} against {contrast.reference}"
    within = listing(f"{name} is {label}" for name, label in contrast.within.items())
    subject = f"per unit of {contrast.variable}" if contrast.level is None else subject
    return f"of {contrast.outcome} " * bool(contrast.outcome) + subject + f" where {within}" * bool(within)


def contrast_label(contrast: Contrast) -> str:
    """For a row of a table."""
    change = ", per unit" if contrast.level is None else f" {contrast.level} vs {contrast.reference}"
    within = "".join(f", {name} {label}" for name, label in contrast.within.items())
    return f"{contrast.outcome}: " * bool(contrast.outcome) + contrast.variable + change + within


def whole_label(name: str, predictor: Predictor) -> str:
    return f"{name}, {'as a curve' if predictor.is_curve else 'overall'}"


def figure_of(value: float | None, ends: Interval | None, is_ratio: bool) -> Figure:
    """From the link's scale."""
    return Figure(_exp(value), ends and (_exp(ends[0]), _exp(ends[1]))) if is_ratio else Figure(value, ends)


def ratio_cell(ratio: Figure) -> str:
    own = Measure(estimate=ratio.value, interval=ratio.ends)
    return (
        ABSENT
        if ratio.value is None
        else ratio_text(ratio.value, own) + f" ({ratio_interval(ratio.ends, own)})" * bool(ratio.ends)
    )


def contrast_figures(contrast: Contrast, regression: RegressionResult) -> tuple[str, str]:
    """The estimate and its interval, in the model's own measure."""
    if regression.ratio_name is None:
        return brief(contrast.estimate, contrast.interval), interval(contrast.interval)
    ends = contrast.interval and (_exp(contrast.interval[0]), _exp(contrast.interval[1]))
    ratio = Measure(estimate=_exp(contrast.estimate), interval=ends)
    return ratio_text(ratio.estimate, ratio), ratio_interval(ratio.interval, ratio)


def _exp(value: float | None) -> float | None:
    return None if value is None else math.exp(value) if value < 700 else math.inf


def subgroup_table(results: Results) -> TextTable:
    rows = []
    for model in results.models:
        if regression := model.regression:
            contrasts = [c for predictor in regression.predictors.values() for c in predictor.contrasts if c.within]
            own = [[contrast_subject(c), *contrast_figures(c, regression)] for c in contrasts]
            heading = f"{model.name}: " * (len(results.models) > 1) + measure_of(regression)
            rows += [[heading], *own] if own else []
    return table(["Effect", "Estimate", interval_heading(results)], rows)


def ratio_table(results: Results, most: int) -> TextTable:
    return _ratio_table(results, most, lambda regression: (regression.ratio_name, regression.ratios))


def hazard_ratio_table(results: Results, most: int) -> TextTable:
    """Of the models whose coefficients give ratios of times."""
    return _ratio_table(results, most, lambda regression: ("hazard ratio", regression.hazard_ratios))


def _ratio_table(
    results: Results, most: int, ratios_of: Callable[[RegressionResult], tuple[str | None, dict[str, Measure] | None]]
) -> TextTable:
    rows, level = [], level_text(results.level)
    each = [(heading, *ratios_of(regression)) for heading, regression in _regressions(results)]
    names = {name for _, name, ratios in each if name and ratios}
    for heading, name, ratios in each:
        if ratios:
            rows += [[f"{heading[0][0]}: {name}"]] if len(names) > 1 else heading
            rows += [
                [
                    label,
                    ratio_text(e.estimate, e),
                    ratio_interval(e.interval, e),
                    ratio_text(e.posterior_median, e),
                    ratio_interval(e.posterior_interval, e),
                ]
                for label, e in list(ratios.items())[:most]
            ]
    title = names.pop().capitalize() if len(names) == 1 else "Ratio"
    found = table(["Coefficient", title, interval_heading(results), "Post. median", f"Posterior {level}"], rows)
    return marked(found, results, "Posterior")


def term_table(results: Results) -> TextTable:
    rows = []
    for heading, regression in _regressions(results):
        rows += heading if regression.terms else []
        rows += [_test_row(t.term + " †" * bool(t.without), t) for t in regression.terms or ()]
        for name, predictor in regression.predictors.items():
            rows += [_test_row(f"{name}: all its terms", predictor)] * (
                len(predictor.terms) > 1 and predictor.p is not None
            )
            rows += (
                [_test_row(f"{name}: its levels made equal", predictor.equal_levels)] if predictor.equal_levels else []
            )
        rows += [_test_row(f"{listing(overlap.predictors)} together", overlap) for overlap in regression.overlaps]
    return marked(
        table(["Term dropped", "G", "df", *LEADING_P_COLUMNS, "p"], rows),
        results,
        "G",
        "REML",
        "Exact",
        "Few-groups",
        "p",
    )


def _test_row(label: str, test: Test) -> list[str]:
    return [label, fixed(test.statistic), figure(test.df), *leading_p_cells(test), p_value(test.p)]


def _points(effect: Measure, posterior: bool = False) -> str:
    value, ends = (
        (effect.posterior_median, effect.posterior_interval) if posterior else (effect.estimate, effect.interval)
    )
    if value is None or ends is None or ends[0] is None or ends[1] is None:
        return ABSENT
    width = 100 * (ends[1] - ends[0])
    return f"{figure(100 * value, 5 * width)} ({interval((100 * ends[0], 100 * ends[1]), 5 * width)})"


def _times(effect: Measure, posterior: bool = False) -> str:
    value, ends = (
        (effect.posterior_median, effect.posterior_interval) if posterior else (effect.estimate, effect.interval)
    )
    return ABSENT if value is None else f"{ratio_text(value, effect)} ({ratio_interval(ends, effect)})"


def risk_table(results: Results) -> TextTable:
    rows = []
    for heading, regression in _regressions(results):
        own = [
            [
                f"{r.predictor}: {r.change}",
                _points(r.difference),
                _times(r.ratio),
                _points(r.difference, True),
                _times(r.ratio, True),
            ]
            for r in regression.risks or ()
            if all(effect.column != r.predictor for effect in regression.effects)
        ]
        rows += [*heading, *own] if any(set(row[1:]) != {ABSENT} for row in own) else []
    columns = ["Change", "Risk difference, % points", "Risk ratio", "Posterior difference", "Posterior ratio"]
    return marked(replace(table(columns, rows), notes=(SHARE_OF_EVENTS,)), results, "Posterior")


def coding(results: Results) -> list[str]:
    """Which outcome is the event, and which levels are the references."""
    regressions = [regression for _, regression in _regressions(results)]
    sentences = [
        f"The event is {regression.event}."
        for regression in regressions
        if regression.event and regression.event != "the event"
    ]
    sentences += [
        f"Each level of the outcome stands against {r.levels[0]}." for r in regressions if r.family == "categorical"
    ]
    references = dict.fromkeys(f"{level} for {name}" for r in regressions for name, level in r.references.items())
    return list(dict.fromkeys(sentences + [f"Reference levels: {', '.join(references)}."] * bool(references)))
