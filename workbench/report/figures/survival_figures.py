"""Figures of times to an event: the fitted curves over the observed ones, and hazard ratios over time."""

from typing import Literal

from matplotlib.lines import Line2D

from workbench.report.figures.canvas import FAINT, INK, LIKELIHOOD, WALD, Panel, finished, new_axes, shortened
from workbench.report.figures.kaplan_meier_figure import GROUP_COLOURS
from workbench.results.records.report_data import Drift, SurvivalPlot


def fitted_curves(title: str, plot: SurvivalPlot, time_label: str) -> Panel | None:
    """Return each group's fitted curve over its observed one, or None if no curve was fitted."""
    if not any(group.fitted for group in plot.groups):
        return None
    y_label = "Cumulative incidence" if plot.competing else "Free of the event"
    axes = new_axes(title, height=2.4, left=0.66, x_label=time_label, y_label=y_label)
    keys = []
    for group, colour in zip(plot.groups, GROUP_COLOURS, strict=False):
        axes.step(group.observed.x, group.observed.y, where="post", color=colour, linewidth=1.5, alpha=0.6)
        if group.fitted:
            axes.plot(group.fitted.x, group.fitted.y, "--", color=colour, linewidth=0.9)
        keys.append(Line2D([], [], color=colour, label=shortened(group.label, 24)))
    if len(keys) > 1:
        corner: Literal["lower right", "upper right"] = "lower right" if plot.competing else "upper right"
        axes.legend(handles=keys, loc=corner, frameon=False, fontsize=7.5, handlelength=1, labelspacing=0.2)
    axes.set_xlim(left=plot.ticks[0])
    return finished(axes, "The fitted curves over the observed ones")


def hazard_ratio_over_time(title: str, drift: Drift) -> Panel:
    """Return a log hazard ratio in successive stretches of time, beside its one fitted value."""
    curve = drift.curve
    axes = new_axes(title, height=2.0, left=0.66, x_label="Time", y_label="Log hazard ratio")
    axes.axhline(0, color=FAINT, linewidth=0.9)
    axes.axhline(drift.overall, color=LIKELIHOOD, linewidth=1.1)
    axes.vlines(curve.x, curve.low, curve.high, color=WALD, linewidth=1.6)
    axes.plot(curve.x, curve.mean, "o", color=INK)
    return finished(axes, f"The log hazard ratio of {curve.predictor} over time")
