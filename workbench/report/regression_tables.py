"""The tables that only a formula's model has."""

import math

from workbench.report.numbers import ABSENT, brief, figure, fixed, interval, level_text, p_value
from workbench.report.tables import Table, table
from workbench.results.records import Effect, RegressionResult, Results


def _regressions(results: Results) -> list[tuple[list[list[str]], RegressionResult]]:
    """Each with the heading row that it needs, if any."""
    return [([[m.name]] * (len(results.models) > 1), m.regression) for m in results.models if m.regression]


def ratio_text(value: float | None, effect: Effect) -> str:
    """With enough digits to tell the interval's ends apart, as a ratio per dollar needs."""
    low, high = effect.interval or (None, None)
    narrow = low is not None and high is not None and math.isfinite(high) and high < 1.1 * low
    return figure(value, 10 * (high - low)) if narrow and high and low else brief(value)


def ratio_interval(ends: tuple[float | None, float | None] | None, effect: Effect) -> str:
    return ABSENT if ends is None else " to ".join("?" if end is None else ratio_text(end, effect) for end in ends)


def ratio_table(results: Results, most: int) -> Table:
    rows, level = [], level_text(results.level)
    names = {r.ratio_name for _, r in _regressions(results) if r.ratio_name and r.ratios}
    for heading, regression in _regressions(results):
        if regression.ratios:
            rows += [[f"{heading[0][0]}: {regression.ratio_name}s"]] if len(names) > 1 else heading
            rows += [
                [
                    label,
                    ratio_text(e.estimate, e),
                    ratio_interval(e.interval, e),
                    ratio_text(e.posterior_median, e),
                    ratio_interval(e.posterior_interval, e),
                ]
                for label, e in list(regression.ratios.items())[:most]
            ]
    title = names.pop().capitalize() if len(names) == 1 else "Ratio"
    return table(["Coefficient", title, f"{level} interval", "Post. median", f"Posterior {level}"], rows)


def term_table(results: Results) -> Table:
    rows = []
    for heading, regression in _regressions(results):
        rows += heading if regression.terms else []
        rows += [
            [t.term + " †" * bool(t.without), fixed(t.statistic), figure(t.df), p_value(t.p_exact), p_value(t.p)]
            for t in regression.terms or ()
        ]
    return table(["Term dropped", "G", "df", "Exact p (F)", "p"], rows)


def _points(effect: Effect, posterior: bool = False) -> str:
    value, ends = (
        (effect.posterior_median, effect.posterior_interval) if posterior else (effect.estimate, effect.interval)
    )
    if value is None or ends is None or ends[0] is None or ends[1] is None:
        return ABSENT
    width = 100 * (ends[1] - ends[0])
    return f"{figure(100 * value, 5 * width)} ({interval((100 * ends[0], 100 * ends[1]), 5 * width)})"


def _times(effect: Effect, posterior: bool = False) -> str:
    value, ends = (
        (effect.posterior_median, effect.posterior_interval) if posterior else (effect.estimate, effect.interval)
    )
    return ABSENT if value is None else f"{ratio_text(value, effect)} ({ratio_interval(ends, effect)})"


def risk_table(results: Results) -> Table:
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
        ]
        rows += [*heading, *own] if any(set(row[1:]) != {ABSENT} for row in own) else []
    return table(["Change", "Risk difference, % points", "Risk ratio", "Posterior difference", "Posterior ratio"], rows)


def coding(results: Results) -> list[str]:
    """Which outcome is the event, and which levels are the references."""
    regressions = [regression for _, regression in _regressions(results)]
    sentences = [f"The event is {regression.event}." for regression in regressions if regression.event]
    references = dict.fromkeys(f"{level} for {name}" for r in regressions for name, level in r.references.items())
    return list(dict.fromkeys(sentences + [f"Reference levels: {', '.join(references)}."] * bool(references)))
