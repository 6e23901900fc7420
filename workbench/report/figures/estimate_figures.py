"""Figures of the estimates: the forest plot, each parameter's curves, and why MLE and posterior differ."""

import math
import textwrap

import numpy as np
from matplotlib.axes import Axes

from workbench.report.figures.canvas import (
    FAINT,
    INK,
    LIKELIHOOD,
    POSTERIOR,
    PRIOR,
    WALD,
    Panel,
    finished,
    logarithmic,
    panel,
    short,
)
from workbench.report.findings.disagreement import MATTERS, Difference
from workbench.report.names.quantity_names import short_name
from workbench.report.tables.model_tables import labels_of
from workbench.results.records.base import Interval
from workbench.results.records.report_data import ParameterCurves
from workbench.results.records.run_results import ModelResult, Results

MOST_STRIPS = 24

type Bar = tuple[float, float | None, Interval | None, str]  # height, point, interval and colour


def forest(results: Results) -> list[Panel]:
    """A strip for each quantity, since each has its own units, with a row for each model that has it."""
    quantities = dict.fromkeys(
        (label, d)
        for d in (False, True)
        for model in results.models
        for label in labels_of(model, d)
        if not (d and label in model.asides)
    )
    strips = []
    for label, derived in list(quantities)[:MOST_STRIPS]:
        models = [model for model in results.models if label in labels_of(model, derived)]
        bars = [bar for row, model in enumerate(models) for bar in _bars(model, label, derived, -row)]
        names = [model.name for model in models] if len(results.models) > 1 else []
        strips.append(interval_strip(short_name(models[0], label), bars, names, len(models)))
    return [strip for strip in strips if strip]


def _bars(model: ModelResult, label: str, derived: bool, height: float) -> list[Bar]:
    bars: list[Bar] = []
    if estimate := (model.mle.derived if derived else model.mle.parameters).get(label):
        wald = None if derived and estimate.profile else estimate.wald
        bars.append((height + 0.25, estimate.estimate if wald else None, wald, WALD))
        kind, ends = estimate.best_interval or ("wald", None)
        bars.append((height, estimate.best_estimate, estimate.profile if kind == "wald" else ends, LIKELIHOOD))
    if model.posterior and (summary := (model.posterior.derived if derived else model.posterior.parameters).get(label)):
        bars.append((height - 0.25, summary.mean, summary.robust or summary.interval, POSTERIOR))
    return bars


def interval_strip(
    title: str, bars: list[Bar], names: list[str], rows: int, ratios: bool = False, x: str = "", with_zero: bool = False
) -> Panel | None:
    """An interval that runs to infinity ends in an arrow."""
    values = [v for _, point, ends, _ in bars for v in (point, *(ends or ())) if v is not None and math.isfinite(v)]
    values = [v for v in values if v > 0] + [1.0] if ratios else values
    if not values:
        return None
    values += [0.0] * (with_zero and not ratios)
    axes = panel(title, 0.72 + 0.36 * rows, 0.2, x)
    on_log = ratios or 0 < 200 * min(values) < max(values)
    low, high = (np.log if on_log else np.asarray)([min(values), max(values)])
    margin = 0.1 * (high - low) or 1.0
    limits = (np.exp if on_log else np.asarray)([low - margin, high + margin])
    axes.set(xlim=limits, ylim=(0.5 - rows, 0.5))
    if on_log:
        logarithmic(axes)
    axes.axvline(float(ratios), color=FAINT, linewidth=0.9, zorder=0)
    for height, point, ends, colour in bars:
        if ends and None not in ends:
            shown = np.clip(np.array(ends, dtype=float), *limits)
            axes.plot(shown, [height] * 2, color=colour, linewidth=1.8, solid_capstyle="butt")
            for end, drawn, arrow in zip(ends, shown, "<>", strict=True):
                if end != drawn:
                    axes.plot(drawn, height, arrow, color=colour, clip_on=False)
        if point is not None and limits[0] < point < limits[1]:
            axes.plot(point, height, "o", color=colour, markeredgecolor="white", markeredgewidth=0.6, markersize=5)
    name_rows(axes, names)
    return finished(axes, f"Estimates and intervals: {title}")


def name_rows(axes: Axes, names: list[str], lines: int = 2) -> None:
    labels = [textwrap.fill(short(name, 200), 24, max_lines=lines, placeholder="…") for name in names]
    axes.set_yticks(-np.arange(len(names)), labels)
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)


def curves(title: str, item: ParameterCurves, scale: str) -> Panel | None:
    if not (item.profile or item.quadratic or item.posterior):
        return None
    axes = panel(title, 2.0, 0.2, scale + " (log axis)" * item.logarithmic)
    # The prior shares the posterior's scale, so its height shows how little or how much of it lies here.
    peak = max((np.nanmax(curve.y, initial=1e-300) for curve in (item.posterior, item.prior) if curve), default=1.0)
    if item.prior and item.posterior:
        peak = min(peak, 1.5 * float(np.nanmax(item.posterior.y)))
        axes.fill_between(item.posterior.x, np.array(item.posterior.y) / peak, color=POSTERIOR, alpha=0.12, linewidth=0)
    for curve, height, colour, dashes in (
        (item.prior, peak, PRIOR, ":"),
        (item.posterior, peak, POSTERIOR, "-"),
        (item.quadratic, 1.0, WALD, "--"),
        (item.profile, 1.0, LIKELIHOOD, "-"),
    ):
        if curve:
            axes.plot(curve.x, np.array(curve.y) / height, dashes, color=colour)
            axes.set_xlim(curve.x[0], curve.x[-1])
    axes.set_ylim(0, 1.06)
    if item.logarithmic:
        logarithmic(axes)
    name_rows(axes, [])
    return finished(axes, f"Profile likelihood, prior and posterior of {title}")


def shifts(title: str, found: list[Difference]) -> Panel:
    """From the MLE, an arrow for the prior's pull and then one for the skew."""
    found = sorted(found, key=lambda d: not d.matters)[:MOST_STRIPS]
    axes = panel(title, 0.75 + 0.3 * len(found), 0.2, "Standard errors from the MLE")
    axes.axvspan(-MATTERS, MATTERS, color=FAINT, alpha=0.45, linewidth=0)
    axes.axvline(0, color=LIKELIHOOD, linewidth=0.9)
    rows, pulls, skews = -np.arange(len(found)), np.array([d.pull for d in found]), np.array([d.skew for d in found])
    axes.hlines(rows + 0.12, 0, pulls, color=PRIOR, linewidth=3.5)
    axes.hlines(rows - 0.12, pulls, pulls + skews, color=POSTERIOR, linewidth=3.5)
    axes.plot(pulls + skews, rows - 0.12, "o", color=INK, markersize=3.5)
    reach = 1.12 * max(0.5, *np.abs(pulls), *np.abs(pulls + skews))
    axes.set(xlim=(-reach, reach), ylim=(0.4 - len(found), 0.6))
    name_rows(axes, [short_name(d.model, d.label) for d in found])
    return finished(axes, "The prior's pull and the posterior's skew")
