"""Figures of the fit and of the computation: observed against expected, the search's path, and the chains."""

import numpy as np
from markupsafe import Markup
from matplotlib.ticker import MaxNLocator

from workbench.report.canvas import FAINT, INK, LIKELIHOOD, POSTERIOR, PRIOR, WALD, logarithmic, panel, short, svg
from workbench.results.exhibits import Agreement, Curve, Discrimination, ParameterCurves, SearchPath, SeparationPlot

_DROPS = (-1000, -300, -100, -30, -12, -6, -3, -1, -0.25)
_MOST_TRACES = 4


def rootogram(title: str, item: Agreement, band: str) -> Markup:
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
    return svg(axes, f"Observed and expected frequencies of {item.outcome}")


def by_fitted_value(title: str, item: Agreement, band: str) -> Markup:
    axes = panel(title, left=0.62, x=f"Expected {item.outcome}", y="Observed mean")
    everything = np.array([*item.observed, *item.expected, *item.low, *item.high])
    ends = [np.nanmin(everything), np.nanmax(everything)]
    axes.plot(ends, ends, color=LIKELIHOOD, linewidth=0.9)
    if item.low:
        axes.vlines(item.expected, item.low, item.high, color=band, linewidth=1.2, alpha=0.8)
    axes.plot(item.expected, item.observed, "o", color=INK)
    return svg(axes, f"Observed against expected {item.outcome}, in groups of rows")


def residual_quantiles(title: str, curve: Curve) -> Markup:
    axes = panel(title, x="Expected, if the model is right", y="Quantile residual")
    axes.plot([curve.x[0], curve.x[-1]], [curve.x[0], curve.x[-1]], color=LIKELIHOOD, linewidth=0.9)
    axes.plot(curve.x, curve.y, "o", color=INK, markersize=2.2)
    return svg(axes, "The quantile residuals against the normal's quantiles")


def discrimination(title: str, item: Discrimination) -> list[Markup]:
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
        figures.append(svg(axes, f"{kind} curve"))
    return figures


def separation(title: str, item: SeparationPlot) -> Markup:
    axes = panel(title, x="Position along the separating direction", y="Outcome")
    certain, position = np.array(item.separated), np.array(item.position)
    outcome = np.array(item.outcome) + np.random.default_rng(0).uniform(-0.04, 0.04, len(certain))
    axes.axvline(0, color=FAINT)
    axes.plot(position[~certain], outcome[~certain], "o", color=PRIOR, alpha=0.6, markeredgewidth=0)
    axes.plot(position[certain], outcome[certain], "o", color=POSTERIOR, alpha=0.8, markeredgewidth=0)
    axes.yaxis.set_major_locator(MaxNLocator(4, integer=True))
    return svg(axes, "The rows along the direction that separates their outcomes")


def search_path(title: str, search: SearchPath) -> Markup:
    """Over the likelihood itself where there are one or two parameters; else the gap that remains at each step."""
    surface, values = search.surface, np.array(search.values)
    if surface is None:
        axes = panel(title, left=0.65, x="Step", y="Log-likelihood still to gain")
        path = np.array([np.arange(len(values)), np.maximum(values.max() - values, 1e-10)])
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    elif len(surface.axes) == 1:
        axes = panel(title, left=0.65, x=surface.labels[0], y="Log-likelihood − maximum")
        axes.plot(surface.axes[0], surface.values, color=WALD, linewidth=1)
        path = np.array([surface.path[0], values - values.max()])
    else:
        axes = panel(title, left=0.65, x=surface.labels[0], y=surface.labels[1])
        heights = np.array(surface.values).reshape(len(surface.axes[1]), -1)
        axes.contour(*surface.axes, np.maximum(heights, -1e6), _DROPS, colors=WALD, linewidths=0.7, linestyles="solid")
        path = np.array(surface.path)
    first = search.newton_from
    axes.plot(*path[:, :first], "o-" if first < 200 else "-", color=PRIOR, linewidth=0.9, markersize=2.5)
    axes.plot(*path[:, first:], "o-", color=LIKELIHOOD, linewidth=0.9, markersize=3)
    axes.plot(*path[:, 0], "s", color=INK, markerfacecolor="white")
    if surface is None:
        logarithmic(axes, "y")
    return svg(axes, "The optimiser's path")


def traces(title: str, curves: tuple[ParameterCurves, ...]) -> Markup:
    shown = [item for item in curves if item.traces][:_MOST_TRACES]
    if not shown:
        return Markup()
    axes = panel(title, 0.75 + 0.45 * len(shown), 0.9, "Draws, chain after chain")
    for row, item in enumerate(shown):
        chains = np.log(item.traces) if item.logarithmic else np.array(item.traces)
        heights = 0.85 * ((chains - chains.min()) / (np.ptp(chains) or 1.0) - 0.5) - row
        for i, chain in enumerate(heights):
            axes.plot(i + np.linspace(0.02, 0.98, len(chain)), chain, color=POSTERIOR, linewidth=0.4)
    axes.set_xticks(np.arange(len(chains)) + 0.5, [str(i + 1) for i in range(len(chains))])
    axes.set_yticks(-np.arange(len(shown)), [short(item.label, 12) for item in shown])
    axes.tick_params(length=0)
    axes.spines["left"].set_visible(False)
    return svg(axes, "Traces of the chains")
