"""Estimates with their intervals, in rows on one axis. Every forest plot in the report is made of such strips."""

import math
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes

from workbench.common.arrays import Array
from workbench.report.figures.canvas import (
    FAINT,
    LIKELIHOOD,
    POSTERIOR,
    Panel,
    finished,
    label_rows,
    new_axes,
    use_log_scale,
)
from workbench.report.names.effect_numbers import IntervalEstimate
from workbench.results.records.base import Interval

MOST_ROWS = 24  # of a strip, or of strips in a forest plot
_PAIR_OFFSET = 0.13  # of the MLE above its row's middle, and of the posterior below it
_WIDE_RANGE = 200  # positive values that span a greater factor are drawn on a log scale


class Bar(NamedTuple):
    """An estimate and its interval. Either may be missing."""

    height: float  # the rows are at 0, −1, −2 and so on
    point: float | None
    ends: Interval | None
    colour: str


def paired_bars(row: int, mle: IntervalEstimate, posterior: IntervalEstimate) -> list[Bar]:
    """Return the bars of a row that has an estimate by each method."""
    return [
        Bar(_PAIR_OFFSET - row, mle.value, mle.ends, LIKELIHOOD),
        Bar(-_PAIR_OFFSET - row, posterior.value, posterior.ends, POSTERIOR),
    ]


def interval_strip(
    title: str,
    bars: list[Bar],
    row_names: list[str],
    row_count: int,
    *,
    is_ratio: bool = False,
    x_label: str = "",
    shows_zero: bool = False,
) -> Panel | None:
    """Return a strip of bars, or None if none of them has a finite value.

    Parameters
    ----------
    row_names
        A name for each row, or none at all.
    is_ratio
        Whether the axis is logarithmic and reaches 1, which is no effect.
    shows_zero
        Whether an axis that is not of ratios must reach 0.
    """
    values = [value for bar in bars for value in (bar.point, *(bar.ends or ()))]
    finite = [value for value in values if value is not None and math.isfinite(value)]
    if is_ratio:
        finite = [*(value for value in finite if value > 0), 1.0]
    elif not finite:
        return None
    elif shows_zero:
        finite.append(0.0)
    is_logarithmic = is_ratio or 0 < _WIDE_RANGE * min(finite) < max(finite)
    span = np.array([min(finite), max(finite)])
    limits = np.exp(_with_margins(np.log(span))) if is_logarithmic else _with_margins(span)

    axes = new_axes(title, height=0.72 + 0.36 * row_count, left=0.2, x_label=x_label)
    axes.set(xlim=limits, ylim=(0.5 - row_count, 0.5))
    if is_logarithmic:
        use_log_scale(axes)
    axes.axvline(1.0 if is_ratio else 0.0, color=FAINT, linewidth=0.9, zorder=0)
    for bar in bars:
        _draw_bar(axes, bar, *limits)
    label_rows(axes, row_names)
    return finished(axes, f"Estimates and intervals: {title}")


def _with_margins(span: Array) -> Array:
    low, high = span
    margin = 0.1 * (high - low) or 1.0
    return np.array([low - margin, high + margin])


def draw_interval(axes: Axes, height: float, ends: Interval | None, colour: str, line_width: float) -> None:
    """Draw an interval. One that runs off the axis, as an infinite one does, ends in an arrow."""
    if not ends or None in ends:
        return
    clipped = np.clip(np.array(ends, dtype=float), *axes.get_xlim())
    axes.plot(clipped, [height, height], color=colour, linewidth=line_width, solid_capstyle="butt")
    for end, drawn_end, arrow in zip(ends, clipped, "<>", strict=True):
        if end != drawn_end:
            axes.plot(drawn_end, height, arrow, color=colour, clip_on=False)


def _draw_bar(axes: Axes, bar: Bar, left: float, right: float) -> None:
    draw_interval(axes, bar.height, bar.ends, bar.colour, line_width=1.8)
    if bar.point is not None and left < bar.point < right:
        axes.plot(
            bar.point, bar.height, "o", color=bar.colour, markeredgecolor="white", markeredgewidth=0.6, markersize=5
        )
