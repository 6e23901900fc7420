"""The forest plot of a subgroup analysis, as journals print it: counts, bars, estimates and tests of interaction."""

import math
import textwrap
from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.transforms import blended_transform_factory

from workbench.report.figures.canvas import (
    FULL_WIDTH,
    INK,
    LIKELIHOOD,
    PRIOR,
    Panel,
    finished,
    new_axes,
    shortened,
    text_width,
    use_log_scale,
)
from workbench.report.figures.interval_strips import draw_interval
from workbench.report.names.numbers import level_text
from workbench.report.tables.subgroup_tables import Forest, ForestBlock, ForestRow, forests
from workbench.results.records.run_results import Results

_KEY = "A square's area shows a subgroup's size, and the diamond is the overall estimate."
_MOST_FORESTS = 8
_MOST_LINES = 40  # that fit on a page. Further columns go in another figure
_FONT_SIZE = 7.5
_WIDEST_RATIO = 8  # an interval that passes this, or its reciprocal, ends in an arrow unless an estimate does too
_LETTERS_OF_LABEL = 26  # on each line, if there is room
_LETTERS_OF_HEADING = 14  # on each line

# In inches.
_LINE = 0.18
_HEADING_LINE = 0.125
_GAP = 0.13
_LETTER = 0.062  # the width of a usual one
_INDENT = 0.1
_NARROWEST_PLOT = 1.1


class _Columns(NamedTuple):
    """Where the columns stand, in inches from the left. Each column of text is aligned on its right edge."""

    labels: float
    counts: list[float]
    plot: tuple[float, float]
    estimate: float
    p: float


def subgroup_forests(results: Results) -> list[Panel]:
    """Return the forest plots of the main models' subgroup analyses."""
    coverage = level_text(results.level)
    return [
        _ForestDrawing(forest, blocks, coverage).panel()
        for forest in forests(results)[:_MOST_FORESTS]
        for blocks in _pages(forest.blocks)
        if any(row.estimate.value is not None for block in blocks for row in block.rows)
    ]


def _pages(blocks: list[ForestBlock]) -> Iterator[list[ForestBlock]]:
    page: list[ForestBlock] = []
    for block in blocks:
        if page and _line_count([*page, block]) > _MOST_LINES:
            yield page
            page = []
        page.append(block)
    yield page


def _line_count(blocks: list[ForestBlock]) -> int:
    return sum(1 + len(block.rows) for block in blocks)


def _width(texts: list[str]) -> float:
    return max(map(text_width, texts)) * _FONT_SIZE / 8


def _wrapped(text: str, letters: int = _LETTERS_OF_HEADING) -> str:
    return textwrap.fill(shortened(text, 100), letters, max_lines=3, placeholder="…")


class _ForestDrawing:
    """Draws some of a forest's columns of subgroups. The lines are at the heights 0, −1, −2 and so on."""

    def __init__(self, forest: Forest, blocks: list[ForestBlock], coverage: str) -> None:
        self.forest = forest
        self.blocks = blocks
        self.rows = [*(row for block in blocks for row in block.rows), forest.overall]
        self.no_effect = 1.0 if forest.is_ratio else 0.0
        self.count_headings = [f"{_wrapped(arm)}\n{forest.counted}" for arm in forest.arms]
        self.estimate_heading = f"{_wrapped(forest.measure, 20)}\n({coverage} CI)"
        self.p_heading = "p for\ninteraction"
        self.columns = self._columns()
        self.axes = self._axes()

    def _columns(self) -> _Columns:
        count_widths = [
            _width([heading, *(row.counts[i] for row in self.rows)]) + _GAP
            for i, heading in enumerate(self.count_headings)
        ]
        estimate = FULL_WIDTH - 0.04 - _width([self.p_heading]) - _GAP
        plot_end = estimate - _width([self.estimate_heading, *(row.text for row in self.rows)]) - _GAP
        labels = _INDENT + _width(["Subgroup", *(shortened(row.label, _LETTERS_OF_LABEL) for row in self.rows)])
        labels = min(labels, plot_end - _NARROWEST_PLOT - sum(count_widths) - _GAP)
        counts = (labels + np.cumsum(count_widths)).tolist()
        return _Columns(labels, counts, (counts[-1] + _GAP, plot_end), estimate, FULL_WIDTH - 0.04)

    def _label(self, row: ForestRow) -> str:
        """Return a subgroup's name, on as many lines as its column leaves it."""
        room = self.columns.labels - _INDENT
        label = shortened(row.label, 100)
        return label if _width([label]) <= room + _GAP / 2 else _wrapped(label, max(int(room / _LETTER), 6))

    def _height(self, row: ForestRow) -> float:
        """Return a row's height, in lines."""
        return 1 + self._label(row).count("\n") * _HEADING_LINE / _LINE

    def _axes(self) -> Axes:
        lines = len(self.blocks) + sum(map(self._height, self.rows)) + 0.5  # the overall row stands a little apart
        heading_lines = max(text.count("\n") + 1 for text in (*self.count_headings, self.estimate_heading))
        above = heading_lines * _HEADING_LINE + 0.06
        below = 0.16 if self.forest.favoured else 0.0
        height = 0.7 + above + lines * _LINE + below
        measure = f"{self.forest.measure} (log scale)" if self.forest.is_ratio else self.forest.measure
        axes = new_axes(self.forest.title, height, x_label=measure, width=FULL_WIDTH)
        figure_height = axes.figure.bbox.height / axes.figure.dpi
        left, right = self.columns.plot
        bottom = axes.get_position().y0 + below / figure_height
        axes.set_position((left / FULL_WIDTH, bottom, (right - left) / FULL_WIDTH, lines * _LINE / figure_height))
        _, x_label, _ = axes.figure.texts
        x_label.set(x=(left + right) / 2 / FULL_WIDTH, fontsize=_FONT_SIZE)
        axes.set(xlim=self._limits(), ylim=(0.5 - lines, 0.5), yticks=[])
        axes.spines["left"].set_visible(False)
        if self.forest.is_ratio:
            use_log_scale(axes)
        return axes

    def _limits(self) -> tuple[float, float]:
        """Return the ends of the axis, which holds no effect, every estimate and all but the widest intervals."""

        def drawable(values: list[float | None]) -> list[float]:
            finite = [value for value in values if value is not None and math.isfinite(value)]
            return [math.log(value) for value in finite if value > 0] if self.forest.is_ratio else finite

        points = drawable([self.no_effect, *(row.estimate.value for row in self.rows)])
        ends = drawable([end for row in self.rows for end in row.estimate.ends or ()])
        if self.forest.is_ratio:
            ends = np.clip(ends, -math.log(_WIDEST_RATIO), math.log(_WIDEST_RATIO)).tolist()
        low, high = min(points + ends), max(points + ends)
        margin = 0.06 * (high - low) or 1.0
        if self.forest.is_ratio:
            return math.exp(low - margin), math.exp(high + margin)
        return low - margin, high + margin

    def panel(self) -> Panel:
        self._headings()
        self.axes.axvline(self.no_effect, color=INK, linewidth=0.6, zorder=0)
        height = 0.0
        for block in self.blocks:
            self._text(0.06, height, shortened(block.label, 44), "left", is_bold=True)
            self._text(self.columns.p, height, block.p)
            for row in block.rows:
                middle = height - (1 + self._height(row)) / 2
                self._text(0.06 + _INDENT, middle, self._label(row), "left")
                self._figures(row, middle)
                self._bar(row, middle)
                height -= self._height(row)
            height -= 1
        self._overall(height - 0.3)
        self._favours()
        return finished(self.axes, f"{self.forest.title}, by subgroup. {_KEY} {self.forest.note.removesuffix('.')}")

    def _text(
        self, x: float, height: float, text: str, align: Literal["left", "right"] = "right", is_bold: bool = False
    ) -> None:
        """Write a text at a distance in inches from the left. One above the first line stands on that height."""
        self.axes.text(
            x / FULL_WIDTH,
            height,
            text,
            transform=blended_transform_factory(self.axes.figure.transFigure, self.axes.transData),
            ha=align,
            va="bottom" if height > 0 else "center",
            fontsize=_FONT_SIZE,
            weight="bold" if is_bold else "normal",
            color=INK,
        )

    def _headings(self) -> None:
        columns, height = self.columns, 0.75
        self._text(0.06, height, "Subgroup", "left")
        for x, heading in zip(columns.counts, self.count_headings, strict=True):
            self._text(x, height, heading)
        self._text(columns.estimate, height, self.estimate_heading)
        self._text(columns.p, height, self.p_heading)
        across = blended_transform_factory(self.axes.figure.transFigure, self.axes.transData)
        self.axes.plot([0.01, columns.p / FULL_WIDTH], [0.6] * 2, transform=across, color=INK, lw=0.6, clip_on=False)

    def _figures(self, row: ForestRow, height: float) -> None:
        for x, counts in zip(self.columns.counts, row.counts, strict=True):
            self._text(x, height, counts)
        self._text(self.columns.estimate, height, row.text)

    def _bar(self, row: ForestRow, height: float) -> None:
        """Draw a subgroup's interval, and a square whose area grows with the subgroup's size."""
        left, right = self.axes.get_xlim()
        draw_interval(self.axes, height, row.estimate.ends, LIKELIHOOD, line_width=1.0)
        value = row.estimate.value
        if value is not None and left < value < right:
            share = row.size / max(self.forest.overall.size, 1)  # no row is counted if every outcome was imputed
            side = max(2.5, 7.5 * math.sqrt(share))
            self.axes.plot(value, height, "s", color=LIKELIHOOD, markersize=side, markeredgewidth=0)

    def _overall(self, height: float) -> None:
        """Draw the overall estimate as a diamond, with a line up from it against which to judge the subgroups."""
        row = self.forest.overall
        self._text(0.06, height, row.label, "left", is_bold=True)
        self._figures(row, height)
        left, right = self.axes.get_xlim()
        value, (low, high) = row.estimate.value, row.estimate.ends or (None, None)
        if value is None or low is None or high is None or low < left or high > right:
            self._bar(row, height)
            return
        self.axes.axvline(value, color=PRIOR, linewidth=0.6, linestyle=":", zorder=0)
        self.axes.fill([low, value, high, value], height + np.array([0, 0.35, 0, -0.35]), color=LIKELIHOOD, lw=0)

    def _favours(self) -> None:
        if self.forest.favoured is None:
            return
        on_left, on_right = (shortened(arm, 32) for arm in self.forest.favoured)
        for text, align, shift in ((f"← Favours {on_left}", "right", -4), (f"Favours {on_right} →", "left", 4)):
            self.axes.annotate(
                text,
                (self.no_effect, 0),
                xycoords=("data", "axes fraction"),
                xytext=(shift, -17),
                textcoords="offset points",
                ha=align,
                va="top",
                fontsize=_FONT_SIZE,
                color=INK,
            )
