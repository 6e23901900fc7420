"""Figures of times to an event: Kaplan–Meier curves under the fitted ones, and hazard ratios over time."""

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from workbench.common.words import capitalised
from workbench.report.figures.canvas import FAINT, INK, LIKELIHOOD, WALD, Panel, finished, new_axes, shortened
from workbench.results.records.report_data import Drift, SurvivalPlot

_GROUP_COLOURS = (LIKELIHOOD, "#d1600f", "#2a8a5b", "#8a4fa8", "#555555")
_LINE_HEIGHT = 0.15  # inches, for each line of text beneath the axes
_HEADING_LINES = 2  # the name of the time, and "Number at risk"
_POINTS_PER_INCH = 72


def survival_curves(title: str, plot: SurvivalPlot) -> Panel:
    """Return each group's Kaplan–Meier curve and fitted curve, above a table of the numbers at risk."""
    table_height = _LINE_HEIGHT * (len(plot.groups) + _HEADING_LINES) + 0.08
    axes = new_axes(f"{title}, by {plot.by}" if plot.by else title, height=2.3 + table_height, left=0.85)
    _raise_bottom(axes, table_height)
    _write_beneath(axes, 0, (plot.ticks[0] + plot.ticks[-1]) / 2, shortened(capitalised(plot.time), 50), INK)
    _write_beneath(axes, 1, None, "Number at risk", INK)
    for line, (group, colour) in enumerate(zip(plot.groups, _GROUP_COLOURS, strict=False), _HEADING_LINES):
        axes.step(group.observed.x, group.observed.y, where="post", color=colour, linewidth=1.5, alpha=0.6)
        if group.fitted:
            axes.plot(group.fitted.x, group.fitted.y, "--", color=colour, linewidth=0.9)
        _write_beneath(axes, line, None, shortened(group.label, 10), colour)
        for time, count in zip(plot.ticks, group.at_risk, strict=True):
            _write_beneath(axes, line, time, f"{count:,}" if count < 10_000 else f"{count / 1000:.0f}k", colour)
    # Where the event is rare, the axis shows only the top of the scale.
    lowest = min(min(group.observed.y) for group in plot.groups)
    bottom = 0 if lowest < 0.55 else 1 - 1.3 * (1 - lowest)
    axes.set(xlim=(0, None), ylim=(bottom, 1 + 0.02 * (1 - lowest)), xticks=plot.ticks)
    axes.text(
        -0.2, 0.5, "Free of the event", transform=axes.transAxes, rotation=90, va="center", ha="center", color=INK
    )
    return finished(axes, "Kaplan and Meier's curves and the fitted ones, with the numbers at risk")


def _raise_bottom(axes: Axes, inches: float) -> None:
    assert isinstance(axes.figure, Figure)
    share = inches / axes.figure.get_figheight()
    left, bottom, width, height = axes.get_position().bounds
    axes.set_position((left, bottom + share, width, height - share))


def _write_beneath(axes: Axes, line: int, time: float | None, text: str, colour: str) -> None:
    """Write on a line beneath the axes: centred at a time or, with none, in the left margin."""
    drop = -26 - _POINTS_PER_INCH * _LINE_HEIGHT * line
    axes.annotate(
        text,
        xy=(time or 0, 0),
        xycoords=("data", "axes fraction"),
        xytext=(-60 if time is None else 0, drop),
        textcoords="offset points",
        color=colour,
        size=7.5,
        ha="left" if time is None else "center",
    )


def hazard_ratio_over_time(title: str, drift: Drift) -> Panel:
    """Return a log hazard ratio in successive stretches of time, beside its one fitted value."""
    curve = drift.curve
    axes = new_axes(title, height=2.0, left=0.66, x_label="Time", y_label="Log hazard ratio")
    axes.axhline(0, color=FAINT, linewidth=0.9)
    axes.axhline(drift.overall, color=LIKELIHOOD, linewidth=1.1)
    axes.vlines(curve.x, curve.low, curve.high, color=WALD, linewidth=1.6)
    axes.plot(curve.x, curve.mean, "o", color=INK)
    return finished(axes, f"The log hazard ratio of {curve.predictor} over time")
