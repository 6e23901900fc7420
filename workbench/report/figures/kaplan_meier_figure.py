"""The observed curves of a time to an event, as a journal prints them, above a table of the numbers at risk.

Each group has a colour and a style of line, so that the figure can be read in black and white.
"""

import re
import textwrap
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from workbench.common.words import capitalised, terminal_safe
from workbench.report.figures.canvas import FULL_WIDTH, INK, LIKELIHOOD, Panel, new_axes, text_width
from workbench.report.names.formula_words import formula_words
from workbench.report.names.imputation_words import without_imputed_rows
from workbench.report.names.numbers import level_text, p_phrase
from workbench.report.names.observed_words import leading_log_rank, may_count_repeats, tests_of
from workbench.report.names.quantity_names import competing_event_words, event_words
from workbench.results.records.base import updated
from workbench.results.records.observed_results import CurveTest, CurveTests
from workbench.results.records.regression_results import RegressionResult
from workbench.results.records.report_data import Curve, SurvivalCurve, SurvivalPlot

GROUP_COLOURS = (LIKELIHOOD, "#d1600f", "#2a8a5b", "#8a4fa8", "#222222", "#b3243c", "#0f8a9d", "#8a6d0f")
_DASHES = ((), (4, 1.5), (1, 1.2), (6, 1.5, 1, 1.5), (9, 2), (2, 2), (5, 1.2, 1, 1.2, 1, 1.2), (1, 2.5))

_MOST_GROUPS_WITH_BANDS = 2
_RARE = 0.3  # where no group's risk passes this, the curves rise from 0, which shows them on a larger scale
_LETTERS_OF_NAME = 24  # on each line of a group's name, beside its numbers at risk
_LETTERS_OF_LEGEND = 75
_LETTERS_OF_X_LABEL = 65
_LETTERS_OF_Y_LABEL = 38

# All lengths are in inches.
_PLOT_HEIGHT = 2.7
_LINE = 0.155  # of text
_TICKS = 0.22  # with their labels
_KEY = 0.42  # a sample of a line in the legend, with the space after it
_RIGHT_MARGIN = 0.25


class _Words(NamedTuple):
    """What one panel says."""

    title: str
    y_label: str
    test: str = ""


def observed_curves(
    plot: SurvivalPlot, regression: RegressionResult | None, confidence_level: float, notes: Iterable[str] = ()
) -> list[Panel]:
    """Return the Kaplan–Meier curves or, where another event competes, the cumulative incidence of each event.

    A panel's description is its caption, which ends with the notes.
    """
    event = event_words(regression) if regression else "the event"
    by = ""
    if regression and plot.by:
        column = formula_words(regression).variable(plot.by)
        by = f", by {column}"
        plot = updated(plot, groups=_named(plot.groups, column), competing=_named(plot.competing, column))
    x_label = time_label(plot, regression)
    caption = " ".join([_caption(plot, regression, confidence_level), *notes])
    draw = partial(_panel, x_label=x_label, ticks=plot.ticks, caption=caption)
    if plot.competing and regression:
        tests = _tests_of_curves(regression, plot.by)
        competitor = competing_event_words(regression)
        y_label = "Cumulative incidence (%)"
        of_event = _Words(f"Cumulative incidence of {event}{by}", y_label, _gray_text(tests.gray))
        of_competitor = _Words(
            f"Cumulative incidence of the competing event, {competitor}{by}", y_label, _gray_text(tests.competing_gray)
        )
        return [draw(of_event, plot.groups), draw(of_competitor, plot.competing)]
    title, test = f"Time to {event}{by}", _log_rank_text(regression, plot.by)
    has_label = bool(regression and _event_has_label(regression))
    if min(min(group.observed.y) for group in plot.groups) > 1 - _RARE:
        y_label = f"Cumulative risk of {event} (%)" if has_label else "Cumulative risk (%)"
        return [draw(_Words(title, y_label, test), [*map(_complement, plot.groups)])]
    y_label = f"Free of {event} (%)" if has_label else "Free of the event (%)"
    return [draw(_Words(title, y_label, test), plot.groups)]


def _named(groups: Sequence[SurvivalCurve], column: str) -> tuple[SurvivalCurve, ...]:
    """Return the groups with their column's name before their own, if those are bare numbers, like the counts."""
    if not all(re.fullmatch(r"[-−]?[\d.]+", group.label) for group in groups):
        return tuple(groups)
    return tuple(updated(group, label=f"{column} {group.label}") for group in groups)


def _caption(plot: SurvivalPlot, regression: RegressionResult | None, confidence_level: float) -> str:
    estimates = "Aalen–Johansen estimates of cumulative incidence" if plot.competing else "Kaplan–Meier estimates"
    sentences = [f"Unadjusted {estimates}, with the numbers at risk."]
    if regression and (regression.survey or regression.propensity):
        weights = "survey's" if regression.survey else "propensity"
        sentences = [
            f"{estimates} with the {weights} weights, and the unweighted numbers at risk.",
            "There are no bands, since the usual ones do not hold under weights.",
        ]
    if regression:
        sentences += without_imputed_rows(regression, [plot.by] if plot.by else [], "The curves")
        if regression.propensity and regression.imputed:
            sentences.append("The weights are those of one completed table.")
    if regression and may_count_repeats(regression):
        sentences.append("Every event counts, so if a person can have several, this is not the time to the first.")
    if any(group.censored for group in plot.groups):
        sentences.append("Ticks mark censoring.")
    if _has_bands(plot.groups):
        sentences.append(f"Shading shows pointwise {level_text(confidence_level)} confidence intervals.")
    return " ".join(sentences)


def time_label(plot: SurvivalPlot, regression: RegressionResult | None) -> str:
    """Return the title of the axis of time."""
    if regression is None:
        return capitalised(plot.time)
    words = formula_words(regression)
    label, unit = words.variable(plot.time), words.time_unit
    if not words.is_named(plot.time) and unit:
        # A column such as os_days says no more than its unit. One such as age_years does.
        is_age = re.search(r"(?<![a-z])age(?![a-z])", label, re.IGNORECASE)
        return f"{'Age' if is_age else 'Time'} ({'years' if plot.is_in_years else unit})"
    if not plot.is_in_years:
        return capitalised(label)
    if any(map(str.isdigit, label)):  # a number in it may be of days
        return "Time (years)"
    return capitalised(re.sub("days", "years", label, flags=re.IGNORECASE))


def _event_has_label(regression: RegressionResult) -> bool:
    event = regression.described_outcome.event
    return event is not None and formula_words(regression).is_named(event.variable)


def _tests_of_curves(regression: RegressionResult, by: str | None) -> CurveTests:
    """Return the tests of the curves that are drawn. Under propensity weights, those that were made are of others."""
    return CurveTests() if regression.propensity else tests_of(regression, by)


def _log_rank_text(regression: RegressionResult | None, by: str | None) -> str:
    test = leading_log_rank(_tests_of_curves(regression, by)) if regression else None
    if regression is None or test is None or test.reported_p is None:
        return ""
    variance = "cluster-robust" if test.cluster else ""
    kinds = ["stratified" if test.strata else "", "design-based" if regression.survey else variance, "log-rank"]
    return capitalised(f"{' '.join(filter(None, kinds))} {p_phrase(test.reported_p)}")


def _gray_text(test: CurveTest | None) -> str:
    return f"Gray's test, {p_phrase(test.p)}" if test and test.p is not None else ""


def _complement(group: SurvivalCurve) -> SurvivalCurve:
    """Return one minus a group's curve."""
    return SurvivalCurve(
        label=group.label,
        observed=Curve.through(group.observed.x, 1 - np.array(group.observed.y)),
        fitted=None,
        at_risk=group.at_risk,
        low=tuple(1 - np.array(group.high)),
        high=tuple(1 - np.array(group.low)),
        censored=group.censored,
    )


def _has_bands(groups: Sequence[SurvivalCurve]) -> bool:
    return len(groups) <= _MOST_GROUPS_WITH_BANDS and all(group.low for group in groups)


def _wrapped(text: str, letters: int) -> str:
    return textwrap.fill(terminal_safe(" ".join(text.split())), letters)


def _lines(text: str) -> int:
    return text.count("\n") + 1


def _style(position: int) -> dict[str, Any]:
    return {"color": GROUP_COLOURS[position], "linestyle": (0, _DASHES[position]), "linewidth": 1.3}


def _panel(words: _Words, groups: Sequence[SurvivalCurve], x_label: str, ticks: Sequence[float], caption: str) -> Panel:
    names = [_wrapped(group.label, _LETTERS_OF_NAME) for group in groups]
    x_label, y_label = _wrapped(x_label, _LETTERS_OF_X_LABEL), _wrapped(words.y_label, _LETTERS_OF_Y_LABEL)
    first_count = text_width(f"{max(group.at_risk[0] for group in groups):,}")
    left = max(max(map(text_width, names)) + first_count / 2 + 0.15, 0.45 + _LINE * _lines(y_label))
    legend = _legend_rows([group.label for group in groups] if len(groups) > 1 else [], FULL_WIDTH - left)
    above = sum(row.height for row in legend) + 0.05
    below = _TICKS + _LINE * (_lines(x_label) + 1 + sum(map(_lines, names))) + 0.12

    axes = new_axes(words.title, height=_PLOT_HEIGHT + above + below + 0.42, width=FULL_WIDTH)
    figure = axes.figure
    assert isinstance(figure, Figure)
    height = figure.get_figheight()
    plot_width = FULL_WIDTH - left - _RIGHT_MARGIN
    axes.set_position((left / FULL_WIDTH, below / height, plot_width / FULL_WIDTH, _PLOT_HEIGHT / height))
    _draw_curves(axes, groups)
    _set_scales(axes, ticks, groups)
    _write(axes, left - 0.38, below + _PLOT_HEIGHT / 2, y_label, rotation=90, ha="right", va="center", ma="center")
    _write(axes, left + plot_width / 2, below - _TICKS, x_label, ha="center", va="top")
    _draw_legend(axes, legend, left, top=below + _PLOT_HEIGHT + above)
    _write_numbers_at_risk(axes, ticks, groups, names, top=below - _TICKS - _LINE * _lines(x_label) - 0.03)
    if words.test:
        _write_test(axes, words.test, groups)
    return Panel(axes, f"{words.title}. {caption}")


def _write(axes: Axes, x: float, y: float, text: str, color: str = INK, **style: Any) -> None:
    """Write at a place that is given in inches from the figure's lower left corner."""
    figure = axes.figure
    assert isinstance(figure, Figure)
    figure.text(x / figure.get_figwidth(), y / figure.get_figheight(), text, color=color, **style)


def _height_at(group: SurvivalCurve, times: Sequence[float] | float) -> Any:
    steps = np.searchsorted(group.observed.x, times, "right") - 1
    return np.array(group.observed.y)[np.maximum(steps, 0)]


def _draw_curves(axes: Axes, groups: Sequence[SurvivalCurve]) -> None:
    for position, group in enumerate(groups):
        colour = GROUP_COLOURS[position]
        if _has_bands(groups):
            axes.fill_between(group.observed.x, group.low, group.high, step="post", color=colour, alpha=0.13, lw=0)
        axes.step(group.observed.x, group.observed.y, where="post", clip_on=False, **_style(position))
        marks = _height_at(group, group.censored)
        axes.plot(group.censored, marks, "|", color=colour, markersize=4.5, markeredgewidth=0.6, clip_on=False)


def _rises(groups: Sequence[SurvivalCurve]) -> bool:
    return groups[0].observed.y[0] == 0


def _set_scales(axes: Axes, ticks: Sequence[float], groups: Sequence[SurvivalCurve]) -> None:
    end = max(ticks[-1], *(group.observed.x[-1] for group in groups))
    axes.set_xlim(ticks[0], end + 0.01 * (end - ticks[0]))
    axes.set_xticks(ticks, [f"{tick:,.0f}" if tick >= 1e4 else f"{tick:g}" for tick in ticks])
    top = 1.0
    if _rises(groups):
        highest = max(max(group.high if _has_bands(groups) else group.observed.y) for group in groups)
        top = min(1.0, 1.1 * highest) or 1.0
    axes.set_ylim(0, top)
    axes.locator_params(axis="y", nbins=6)
    axes.yaxis.set_major_formatter(lambda share, _: f"{100 * share:g}")
    axes.tick_params(labelcolor=INK)


def _write_test(axes: Axes, text: str, groups: Sequence[SurvivalCurve]) -> None:
    """Write a test's result in a corner that the curves leave empty."""
    start, end = axes.get_xlim()
    are_high_halfway = max(_height_at(group, (start + end) / 2) for group in groups) > 0.7
    if _rises(groups):
        x, y, side = 0.02, 0.95, "left"
    elif are_high_halfway:
        x, y, side = 0.02, 0.05, "left"
    else:
        x, y, side = 0.99, 0.95, "right"
    axes.text(x, y, text, transform=axes.transAxes, ha=side, va="center", color=INK)


class _LegendRow(NamedTuple):
    names: dict[int, str]  # by the group's position

    @property
    def height(self) -> float:
        return _LINE * max(map(_lines, self.names.values()))


def _entry_width(name: str) -> float:
    return _KEY + text_width(name) + 0.25


def _legend_rows(names: list[str], width: float) -> list[_LegendRow]:
    """Return the names in as few rows as hold them whole."""
    rows: list[_LegendRow] = []
    used = np.inf
    for position, name in enumerate(names):
        text = _wrapped(name, round(_LETTERS_OF_LEGEND * width / FULL_WIDTH))
        used += _entry_width(text)
        if used > width:
            rows.append(_LegendRow({}))
            used = _entry_width(text)
        rows[-1].names[position] = text
    return rows


def _draw_legend(axes: Axes, rows: list[_LegendRow], left: float, top: float) -> None:
    figure = axes.figure
    assert isinstance(figure, Figure)
    for row in rows:
        x = left
        middle = (top - _LINE / 2 + 0.02) / figure.get_figheight()
        for position, name in row.names.items():
            ends = [x / FULL_WIDTH, (x + _KEY - 0.06) / FULL_WIDTH]
            figure.add_artist(Line2D(ends, [middle, middle], **_style(position)))
            _write(axes, x + _KEY, top, name, va="top", size=8)
            x += _entry_width(name)
        top -= row.height


def _write_numbers_at_risk(
    axes: Axes, ticks: Sequence[float], groups: Sequence[SurvivalCurve], names: list[str], top: float
) -> None:
    _write(axes, 0.03, top, "Number at risk", va="top", size=8, weight="bold")
    top -= _LINE
    box = axes.get_position()
    start, end = axes.get_xlim()
    lefts = FULL_WIDTH * (box.x0 + box.width * (np.array(ticks) - start) / (end - start))
    # Where the counts are too long to stand side by side, only every second tick has them.
    widest = text_width(f"{max(max(group.at_risk) for group in groups):,}")
    stride = 2 if len(ticks) > 1 and widest > lefts[1] - lefts[0] else 1
    for position, (group, name) in enumerate(zip(groups, names, strict=True)):
        _write(axes, 0.03, top, name, va="top", size=8, color=GROUP_COLOURS[position])
        for x, count in list(zip(lefts, group.at_risk, strict=True))[::stride]:
            _write(axes, x, top, f"{count:,}", ha="center", va="top", size=8)
        top -= _LINE * _lines(name)
