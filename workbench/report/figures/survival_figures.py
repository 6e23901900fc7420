"""Kaplan and Meier's curves under the fitted ones, and hazard ratios over time."""

from workbench.common.words import capitalised
from workbench.report.figures.canvas import FAINT, INK, LIKELIHOOD, WALD, Panel, finished, panel, short
from workbench.results.records.report_data import Drift, SurvivalPlot

_COLOURS = (LIKELIHOOD, "#d1600f", "#2a8a5b", "#8a4fa8", "#555555")
_LINE = 0.15  # inches, for each row of numbers at risk


def survival_curves(title: str, plot: SurvivalPlot) -> Panel:
    extra = _LINE * (len(plot.groups) + 2) + 0.08
    axes = panel(title + f", by {plot.by}" * bool(plot.by), 2.3 + extra, 0.85)
    (left, bottom, width, height), inches = axes.get_position().bounds, axes.figure.get_figheight()  # type: ignore[union-attr]
    axes.set_position((left, bottom + extra / inches, width, height - extra / inches))

    def write(line: int, x: float | None, text: str, colour: str) -> None:
        offset, side = (-60 if x is None else 0, -26 - 72 * _LINE * line), "left" if x is None else "center"
        axes.annotate(
            text, (x or 0, 0), offset, ("data", "axes fraction"), "offset points", color=colour, size=7.5, ha=side
        )

    write(0, (plot.ticks[0] + plot.ticks[-1]) / 2, short(capitalised(plot.time), 50), INK)
    write(1, None, "Number at risk", INK)
    for line, (group, colour) in enumerate(zip(plot.groups, _COLOURS, strict=False), 2):
        axes.step(group.observed.x, group.observed.y, where="post", color=colour, linewidth=1.5, alpha=0.6)
        if group.fitted:
            axes.plot(group.fitted.x, group.fitted.y, "--", color=colour, linewidth=0.9)
        write(line, None, short(group.label, 10), colour)
        for tick, count in zip(plot.ticks, group.at_risk, strict=True):
            write(line, tick, f"{count:,}" if count < 10_000 else f"{count / 1000:.0f}k", colour)
    lowest = min(min(group.observed.y) for group in plot.groups)
    axes.set(
        xlim=(0, None),
        ylim=(0 if lowest < 0.55 else 1 - 1.3 * (1 - lowest), 1 + 0.02 * (1 - lowest)),
        xticks=plot.ticks,
    )
    axes.text(
        -0.2, 0.5, "Free of the event", transform=axes.transAxes, rotation=90, va="center", ha="center", color=INK
    )
    return finished(axes, "Kaplan and Meier's curves and the fitted ones, with the numbers at risk")


def drift(title: str, item: Drift) -> Panel:
    axes, curve = panel(title, 2.0, 0.66, "Time", "Log hazard ratio"), item.curve
    axes.axhline(0, color=FAINT, linewidth=0.9)
    axes.axhline(item.overall, color=LIKELIHOOD, linewidth=1.1)
    axes.vlines(curve.x, curve.low, curve.high, color=WALD, linewidth=1.6)
    axes.plot(curve.x, curve.mean, "o", color=INK)
    return finished(axes, f"The log hazard ratio of {curve.predictor} over time")
