"""The figures of a meta-analysis: the forest plot and the funnel plot.

Both are drawn on the scale of the model. Where that is a log, the ticks are labelled with the ratios. Each panel's
description is its caption, on the page and in an export.
"""

from collections.abc import Iterator

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.figure import Figure
from matplotlib.patches import Polygon
from matplotlib.ticker import MaxNLocator

from workbench.common.confidence import critical_z
from workbench.common.words import capitalised
from workbench.report.figures.canvas import (
    FAINT,
    FULL_WIDTH,
    INK,
    LIKELIHOOD,
    POSTERIOR,
    PRIOR,
    WALD,
    Panel,
    finished,
    new_axes,
    shortened,
)
from workbench.report.names.meta_words import MetaWords, i2_text, tau2_text
from workbench.report.names.numbers import fixed, level_text, p_phrase, percent
from workbench.results.records.base import Interval
from workbench.results.records.meta_results import StudyEstimate, SynthesisMethod

_MOST_DRAWN = 200  # studies
_FEWEST_IN_FUNNEL = 10

_COLOURS: dict[SynthesisMethod, str] = {
    "common": PRIOR,
    "ml": WALD,
    "reml": LIKELIHOOD,
    "robust": WALD,
    "posterior": POSTERIOR,
}
_PREDICTIONS: dict[SynthesisMethod, str] = {"reml": "REML", "posterior": "posterior"}

# Lengths are in inches, and the columns' places are shares of the width.
_ROW = 0.19
_MOST_HEIGHT_OF_ROWS = 7.4
_BELOW_ROWS = 0.62
_PLOT_LEFT, _PLOT_RIGHT, _ESTIMATES_RIGHT, _WEIGHTS_RIGHT = 0.31, 0.66, 0.9, 0.995
_ROWS_OF_UNNAMED = 18  # the height that studies share when they are too many to name
_LARGEST_SQUARE = 9.5  # points
_SMALLEST_SQUARE = 2.0


def forest_plot(meta: MetaWords, confidence_level: float) -> Panel:
    """Return each study's estimate, with a diamond for each pooled effect and a bar for each prediction interval."""
    return _Forest(meta, confidence_level).panel()


class _Forest:
    """Draws a forest plot from the top down. A row's height is −1 times the number of rows above it."""

    def __init__(self, meta: MetaWords, confidence_level: float) -> None:
        self.meta = meta
        self.coverage = level_text(confidence_level)
        record = meta.record
        self.are_named = record.are_few_enough_to_name
        self.pooled = {method: each for method, each in record.methods.items() if each.estimate is not None}
        self.predictions = {
            method: each.prediction
            for method, each in record.methods.items()
            if method in _PREDICTIONS and each.prediction
        }
        self.study_rows = record.estimates if self.are_named else _ROWS_OF_UNNAMED
        summaries = len(self.pooled) + len(self.predictions)
        self.rows = self.study_rows + (summaries + 0.5 if summaries else 0)
        self.limits = self._limits()
        self.axes = self._new_axes()

    def panel(self) -> Panel:
        self._heading()
        if self.are_named:
            self._named_studies()
        else:
            self._ranked_studies()
        self._summaries()
        self._footing()
        return Panel(self.axes, " ".join(self._caption()))

    def _caption(self) -> Iterator[str]:
        record = self.meta.record
        yield f"Forest plot of {self.meta.sample}. Squares are their estimates, with {self.coverage} CIs."
        if self.are_named and record.largest_weight is None:
            yield "A square's area follows the inverse of its variance."
        elif self.are_named:
            yield f"A square's area follows its weight{' in the REML fit' if 'reml' in record.methods else ''}."
        if self.are_named and "reml" in record.methods:
            yield "Rings are the shrunken estimates of the true effects."
        if self.pooled:
            credible = " or, for the posterior, its credible interval" if "posterior" in self.pooled else ""
            yield f"Each diamond spans a pooled effect's CI{credible}."
        if self.predictions:
            yield f"Thick bars are {self.coverage} prediction intervals for the true effect in a new study."

    def _limits(self) -> tuple[float, float]:
        """Return a range that holds every estimate and most intervals. One that is far wider gets arrows."""
        studies = self.meta.record.studies
        estimates = np.array([study.estimate for study in studies])
        intervals = [study.interval for study in studies]
        intervals += [each.interval for each in self.pooled.values() if each.interval] + [*self.predictions.values()]
        ends = np.array(intervals, float)
        reach = max(2 * float(np.median(np.diff(ends[: len(studies)]))), float(np.ptp(estimates)) / 2)
        low = max(float(np.nanmin(ends)), estimates.min() - reach)
        high = min(float(np.nanmax(ends)), estimates.max() + reach)
        if low - (high - low) < 0 < high + (high - low):  # no effect is shown, unless it is far from them all
            low, high = min(low, 0.0), max(high, 0.0)
        margin = 0.04 * (high - low)
        return low - margin, high + margin

    def _new_axes(self) -> Axes:
        row = min(_ROW, _MOST_HEIGHT_OF_ROWS / self.rows)
        above = 1.6 * _ROW
        height = above + row * (self.rows + 0.2) + _BELOW_ROWS
        figure = Figure((FULL_WIDTH, height))
        FigureCanvasSVG(figure)
        figure.text(0, 1, capitalised(self.meta.model_type), visible=False)  # the panel's title
        box = (_PLOT_LEFT, _BELOW_ROWS / height, _PLOT_RIGHT - _PLOT_LEFT, 1 - (above + _BELOW_ROWS) / height)
        axes = figure.add_axes(box)
        axes.set(xlim=self.limits, ylim=(0.4 - self.rows, 0.6), yticks=[])
        axes.spines["left"].set_visible(False)
        axes.axvline(0, color=PRIOR, linewidth=0.6)
        _label_effects(axes, self.meta)
        return axes

    def _line_of_text(self, height: float, name: str, estimate: str, weight: str = "", is_bold: bool = False) -> None:
        cells = ((0.005, "left", name), (_ESTIMATES_RIGHT, "right", estimate), (_WEIGHTS_RIGHT, "right", weight))
        for place, alignment, text in cells:
            self.axes.text(
                (place - _PLOT_LEFT) / (_PLOT_RIGHT - _PLOT_LEFT),
                height,
                text,
                transform=self.axes.get_yaxis_transform(),
                ha=alignment,
                va="center",
                size=8,
                color=INK,
                weight="bold" if is_bold else "normal",
            )

    def _heading(self) -> None:
        has_weights = self.are_named and self.meta.record.largest_weight is not None
        estimates = f"{shortened(self.meta.heading, 30)} ({self.coverage} CI)"
        self._line_of_text(1.3, "Study", estimates, "Weight" if has_weights else "", is_bold=True)

    def _named_studies(self) -> None:
        studies = self.meta.record.studies
        shares = np.array([study.se**-2 if study.weight is None else max(study.weight, 0.0) for study in studies])
        sides = np.maximum(_LARGEST_SQUARE * np.sqrt(shares / shares.max()), _SMALLEST_SQUARE)
        heights = -np.arange(len(studies))
        for height, study in zip(heights.tolist(), studies, strict=True):
            weight = "" if study.weight is None else percent(study.weight, 1)
            self._line_of_text(
                height, shortened(study.name, 30), self.meta.cell(study.estimate, study.interval), weight
            )
            self._bar(height, study.interval, INK, 0.8)
        self.axes.scatter([study.estimate for study in studies], heights, sides**2, INK, marker="s", linewidths=0)
        shrunken = np.array([study.shrunken for study in studies], float)
        self.axes.plot(shrunken, heights, "o", color=LIKELIHOOD, markerfacecolor="white", markersize=3.2, mew=0.8)

    def _ranked_studies(self) -> None:
        record = self.meta.record
        studies = _spread_by_rank(record.studies)
        heights = np.linspace(0, 1 - self.study_rows, len(studies))
        lows, highs = np.array([study.interval for study in studies], float).T
        self.axes.hlines(heights, lows, highs, color=PRIOR, linewidth=0.4)
        self.axes.plot([study.estimate for study in studies], heights, "s", color=INK, markersize=1.2)
        some = f"{len(studies)} of " if len(studies) < record.estimates else ""
        self._line_of_text(0, f"{some}{self.meta.rows(record.estimates)},", "")
        self._line_of_text(-1, "in order of their estimates", "")

    def _summaries(self) -> None:
        height = -self.study_rows - 0.5
        for method, synthesis in self.pooled.items():
            assert synthesis.estimate is not None
            text = self.meta.cell(synthesis.estimate, synthesis.interval)
            self._line_of_text(
                height, self.meta.method(method), text, is_bold=method == self.meta.record.leading_method
            )
            self._diamond(height, synthesis.estimate, synthesis.interval or (None, None), _COLOURS[method])
            height -= 1
        for method, ends in self.predictions.items():
            self._line_of_text(height, f"Prediction interval, {_PREDICTIONS[method]}", f"({self.meta.ends(ends)})")
            self._bar(height, ends, _COLOURS[method], 2.2)
            height -= 1

    def _bar(self, height: float, ends: Interval, colour: str, width: float) -> None:
        low, high = np.clip(np.array(ends, float), *self.limits)
        self.axes.plot([low, high], [height, height], color=colour, linewidth=width, solid_capstyle="butt")
        self._arrows(height, ends, colour)

    def _diamond(self, height: float, centre: float, ends: Interval, colour: str) -> None:
        low, high = np.clip(np.nan_to_num(np.array(ends, float), nan=centre), *self.limits)
        corners = [(low, height), (centre, height + 0.36), (high, height), (centre, height - 0.36)]
        self.axes.add_patch(Polygon(corners, facecolor=colour, linewidth=0, zorder=3))
        self._arrows(height, ends, colour)

    def _arrows(self, height: float, ends: Interval, colour: str) -> None:
        """Mark each end of an interval that lies beyond the axis."""
        low, high = np.array(ends, float)
        left, right = self.limits
        for is_beyond, edge, marker in ((low < left, left, "<"), (high > right, right, ">")):
            if is_beyond:
                self.axes.plot(edge, height, marker, color=colour, markersize=4, clip_on=False)

    def _footing(self) -> None:
        record, figure = self.meta.record, self.axes.get_figure(root=True)
        assert figure
        inch = 1 / figure.get_figheight()
        label = shortened(self.meta.heading, 60) + (" (log scale)" if self.meta.log_base else "")
        figure.text((_PLOT_LEFT + _PLOT_RIGHT) / 2, 0.27 * inch, label, ha="center", size=8, color=INK)
        if record.p is None:
            return
        synthesis = record.methods[record.weighting_method]
        figures = [f"Q = {fixed(record.q, 1)}, df = {record.df:,}, {p_phrase(record.p)}"]
        if synthesis.i2 is not None:
            figures.insert(0, f"I² = {i2_text(synthesis.i2)}")
        if synthesis.tau is not None:
            figures.insert(0, f"τ² = {tau2_text(synthesis.tau)}")
        subject = "Heterogeneity" if record.is_pooled else "Residual heterogeneity"
        figure.text(0.005, 0.05 * inch, f"{subject}: {'; '.join(figures)}", size=8, color=INK)


def _spread_by_rank(studies: tuple[StudyEstimate, ...]) -> list[StudyEstimate]:
    ranked = sorted(studies, key=lambda study: study.estimate)
    return [ranked[rank] for rank in np.unique(np.linspace(0, len(ranked) - 1, _MOST_DRAWN).round().astype(int))]


def _label_effects(axes: Axes, meta: MetaWords) -> None:
    """Put round numbers on the x axis, which are ratios if it is that of their logs."""
    low, high = axes.get_xlim()
    if meta.log_base is None:
        axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
        return
    to_decades = np.log10(meta.log_base)
    first, last = np.clip(sorted([low * to_decades, high * to_decades]), -300, 300)
    if last - first < 0.7:
        ratios = np.asarray(MaxNLocator(5, steps=[1, 2, 5, 10]).tick_values(10**first, 10**last))
    elif last - first < 2.2:
        ratios = np.outer(10.0 ** np.arange(np.floor(first), last), [1, 2, 5]).ravel()
    else:
        ratios = 10.0 ** np.asarray(MaxNLocator(5, integer=True).tick_values(first, last))
    ratios = ratios[(ratios >= 10**first) & (ratios <= 10**last)]
    axes.set_xticks(np.log10(ratios) / to_decades, [f"{ratio:g}" for ratio in ratios])


def funnel_plot(meta: MetaWords, confidence_level: float) -> Panel | None:
    """Return the estimates against their standard errors, or None if they are too few or have no common centre."""
    record = meta.record
    centre = record.methods["common"].estimate
    if centre is None or record.estimates < _FEWEST_IN_FUNNEL:
        return None
    estimates, errors = np.array([(study.estimate, study.se) for study in record.studies]).T
    some = f"{len(errors):,} of " if len(errors) < record.estimates else ""
    label = meta.heading + (" (log scale)" if meta.log_base else "")
    axes = new_axes(f"{some}{meta.rows(record.estimates)}", height=2.8, x_label=label, y_label="Standard error")
    bottom = 1.08 * errors.max()
    reach = critical_z(confidence_level) * bottom
    axes.fill([centre - reach, centre, centre + reach], [bottom, 0, bottom], color=FAINT, alpha=0.5, linewidth=0)
    axes.plot([centre, centre], [0, bottom], color=PRIOR, linewidth=0.7)
    axes.plot(estimates, errors, "o", color=INK, markersize=3.5 if record.are_few_enough_to_name else 1.5)
    axes.set_ylim(bottom, 0)
    _label_effects(axes, meta)
    caption = (
        f"Funnel plot. If the studies shared one effect, about {level_text(confidence_level)} of their estimates would "
        "lie in the shaded triangle, evenly on its two sides."
    )
    return finished(axes, caption)
