"""Figures of the fit and of the computation: observed against expected, the search's path, and the chains."""

from collections.abc import Sequence
from itertools import batched, takewhile
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from workbench.common.arrays import Array
from workbench.report.figures.canvas import (
    FAINT,
    INK,
    LIKELIHOOD,
    NEWTON,
    POSTERIOR,
    PRIOR,
    WALD,
    Panel,
    finished,
    logarithmic,
    panel,
    short,
)
from workbench.results.records.report_data import (
    Agreement,
    Curve,
    Discrimination,
    ParameterCurves,
    SearchPath,
    SeparationPlot,
    Surface,
)

_DROPS = (-1000, -300, -100, -30, -12, -6, -3, -1, -0.25)
_TRACES_IN_A_PANEL = 6
_APART = 0.05  # of the picture, for a step to be numbered


def rootogram(title: str, item: Agreement, band: str) -> Panel:
    axes = panel(title, x=item.outcome, y="Frequency (root scale)")
    places = np.arange(len(item.labels))
    axes.bar(places, np.sqrt(item.observed), color=FAINT, width=0.85)
    if item.low:
        axes.vlines(places, np.sqrt(item.low), np.sqrt(item.high), color=band, linewidth=1.2, alpha=0.8)
    axes.plot(places, np.sqrt(item.expected), "o-", color=LIKELIHOOD, markersize=3, linewidth=1)
    top = axes.get_ylim()[1]
    ticks = np.unique([float(f"{value:.1g}") for value in np.round((np.linspace(0, 0.9, 5) * top) ** 2)])
    ticks = ticks[ticks <= top**2]
    axes.set_yticks(np.sqrt(ticks), [f"{tick:g}" if tick < 1e4 else f"{tick / 1000:g}k" for tick in ticks])
    step = 1 + len(places) * (2 + max(map(len, item.labels))) // 44
    axes.set_xticks(places[::step], [short(label, 14) for label in item.labels[::step]])
    return finished(axes, f"Observed and expected frequencies of {item.outcome}")


def by_fitted_value(title: str, item: Agreement, band: str) -> Panel:
    axes = panel(title, left=0.62, x=f"Expected {item.outcome}", y="Observed mean")
    everything = np.array([*item.observed, *item.expected, *item.low, *item.high])
    ends = [np.nanmin(everything), np.nanmax(everything)]
    axes.plot(ends, ends, color=LIKELIHOOD, linewidth=0.9)
    if item.low:
        axes.vlines(item.expected, item.low, item.high, color=band, linewidth=1.2, alpha=0.8)
    axes.plot(item.expected, item.observed, "o", color=INK)
    return finished(axes, f"Observed against expected {item.outcome}, in groups of rows")


def residual_quantiles(title: str, curve: Curve) -> Panel:
    axes = panel(title, x="Expected, if the model is right", y="Quantile residual")
    axes.plot([curve.x[0], curve.x[-1]], [curve.x[0], curve.x[-1]], color=LIKELIHOOD, linewidth=0.9)
    axes.plot(curve.x, curve.y, "o", color=INK, markersize=2.2)
    return finished(axes, "The quantile residuals against the normal's quantiles")


def discrimination(title: str, item: Discrimination) -> list[Panel]:
    figures = []
    for kind, curves, x, y in (
        ("ROC", (item.roc_loo, item.roc), "False positive rate", "True positive rate"),
        ("Calibration", (item.calibration_loo, item.calibration), "Predicted risk", "Observed risk"),
    ):
        axes = panel(f"{kind}: {title}", 2.7, 0.66, x, y)
        top = max(max(*curve.x, *curve.y) for curve in curves if curve)
        axes.plot([0, top], [0, top], color=FAINT, linewidth=1)
        for curve, colour in zip(curves, (POSTERIOR, LIKELIHOOD), strict=True):
            if curve:
                axes.plot(curve.x, curve.y, "o-" if len(curve.x) < 8 else "-", color=colour, linewidth=1.2)
        figures.append(finished(axes, f"{kind} curve"))
    return figures


def separation(title: str, item: SeparationPlot) -> Panel:
    axes = panel(title, x="Position along the separating direction", y="Outcome")
    certain, position = np.array(item.separated), np.array(item.position)
    outcome = np.array(item.outcome) + np.random.default_rng(0).uniform(-0.04, 0.04, len(certain))
    axes.axvline(0, color=FAINT)
    axes.plot(position[~certain], outcome[~certain], "o", color=PRIOR, alpha=0.6, markeredgewidth=0)
    axes.plot(position[certain], outcome[certain], "o", color=POSTERIOR, alpha=0.8, markeredgewidth=0)
    axes.yaxis.set_major_locator(MaxNLocator(4, integer=True))
    return finished(axes, "The rows along the direction that separates their outcomes")


def search_paths(title: str, search: SearchPath) -> list[Panel]:
    """The search that was made and, beside it, Newton-Raphson's own from the start."""
    top = max(search.values)
    axes, path = _landscape(
        f"{title}: the search", search.surface, search.surface and search.surface.path, search.values, top
    )
    first = search.newton_from
    axes.plot(*path[:, :first], "o-" if first < 200 else "-", color=PRIOR, linewidth=0.9, markersize=2.5)
    axes.plot(*path[:, first:], "o-", color=LIKELIHOOD, linewidth=0.9, markersize=3)
    panels = [_with_start(axes, path, search.surface, "The optimiser's path")]
    if climb := search.climb:
        axes, path = _landscape(f"{title}: Newton-Raphson alone", search.surface, climb.path, climb.values, top)
        axes.plot(*path, "o-", color=NEWTON, linewidth=1, markersize=3)
        reach = np.array([[np.ptp(axes.get_xlim())], [np.ptp(axes.get_ylim())]])
        gaps = np.linalg.norm(np.diff(path, axis=1) / reach, axis=0)
        for step in takewhile(lambda step: search.surface and gaps[step - 1] > _APART, range(1, min(path.shape[1], 4))):
            axes.annotate(str(step), tuple(path[:, step]), (2, -10), textcoords="offset points", color=NEWTON)
        panels.append(_with_start(axes, path, search.surface, "Newton-Raphson's own climb"))
    return panels


def _landscape(
    title: str, surface: Surface | None, points: Any, values: Sequence[float], top: float
) -> tuple[Axes, Array]:
    """The likelihood itself where there are one or two parameters; else the gap that remains at each step."""
    if surface is None:
        axes = panel(title, left=0.65, x="Step", y="Log-likelihood still to gain")
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
        return axes, np.array([np.arange(len(values)), np.maximum(top - np.array(values), 1e-10)])
    if len(surface.axes) == 1:
        axes = panel(title, left=0.65, x=surface.labels[0], y="Log-likelihood − maximum")
        axes.plot(surface.axes[0], surface.values, color=WALD, linewidth=1)
        return axes, np.array([points[0], np.array(values) - top])
    axes = panel(title, left=0.65, x=surface.labels[0], y=surface.labels[1])
    heights = np.array(surface.values).reshape(len(surface.axes[1]), -1)
    axes.contour(*surface.axes, np.maximum(heights, -1e6), _DROPS, colors=WALD, linewidths=0.7, linestyles="solid")
    return axes, np.array(points)


def _with_start(axes: Axes, path: Array, surface: Surface | None, description: str) -> Panel:
    axes.plot(*path[:, 0], "s", color=INK, markerfacecolor="white")
    if surface is None:
        logarithmic(axes, "y")
    return finished(axes, description)


def traces(title: str, curves: Sequence[ParameterCurves], total: int) -> list[Panel]:
    """`total` is the number of parameters."""
    traced = [item for item in curves if item.traces]
    title += f" ({len(traced)} of {total:,} parameters)" * (len(traced) < total)
    return [_traces(title, shown) for shown in batched(traced, _TRACES_IN_A_PANEL)]


def _traces(title: str, shown: Sequence[ParameterCurves]) -> Panel:
    axes = panel(title, 0.75 + 0.5 * len(shown), 0.08, "Draws, chain after chain")
    for row, item in enumerate(shown):
        chains = (np.log(item.traces) if item.logarithmic else np.array(item.traces))[:, :: 1 + len(shown) // 3]
        heights = 0.62 * (chains - chains.min()) / (np.ptp(chains) or 1.0) - row
        places = np.arange(len(chains))[:, None] + np.linspace(0.02, 0.98, chains.shape[1] + 1)
        gapped = np.pad(heights, ((0, 0), (0, 1)), constant_values=np.nan)
        axes.plot(places.ravel(), gapped.ravel(), color=POSTERIOR, linewidth=0.4)
        axes.text(0, 0.68 - row, short(item.label, 52), color=INK, size=8)
    axes.set(xlim=(0, len(chains)), ylim=(0.9 - len(shown), 0.9), yticks=[])
    axes.set_xticks(np.arange(len(chains)) + 0.5, [str(i + 1) for i in range(len(chains))])
    axes.tick_params(length=0)
    axes.spines["left"].set_visible(False)
    return finished(axes, "Traces of the chains")
