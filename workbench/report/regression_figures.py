"""The figures that only a formula's model has."""

import numpy as np
from markupsafe import Markup

from workbench.report.canvas import LIKELIHOOD, POSTERIOR, WALD, panel, short, svg
from workbench.report.estimate_figures import MOST_STRIPS, Bar, interval_strip
from workbench.results.exhibits import EffectCurve
from workbench.results.records import ModelResult


def ratio_forest(model: ModelResult) -> Markup:
    if not model.regression or not model.regression.ratios:
        return Markup()
    ratios = dict(list(model.regression.ratios.items())[:MOST_STRIPS])
    bars: list[Bar] = [(0.13 - i, e.estimate, e.interval, LIKELIHOOD) for i, e in enumerate(ratios.values())]
    bars += [(-0.13 - i, e.posterior_median, e.posterior_interval, POSTERIOR) for i, e in enumerate(ratios.values())]
    return interval_strip(
        model.name, bars, list(ratios), len(ratios), True, f"{model.regression.ratio_name} (log scale)".capitalize()
    )


def effect_figure(title: str, item: EffectCurve, outcome: str) -> Markup:
    axes = panel(title, 2.0, 0.66, item.predictor, outcome)
    if item.labels:
        axes.vlines(item.x, item.low, item.high, color=WALD, linewidth=2.2)
        axes.plot(item.x, item.mean, "o", color=LIKELIHOOD)
        axes.set_xticks(item.x, [short(label, max(3, 42 // len(item.labels))) for label in item.labels])
        axes.set_xlim(-0.6, len(item.labels) - 0.4)
    else:
        axes.fill_between(item.x, item.low, item.high, color=WALD, alpha=0.35, linewidth=0)
        axes.plot(item.x, item.mean, color=LIKELIHOOD)
    if np.nanmin(item.low) >= 0 and np.nanmin(item.low) < 0.5 * np.nanmax(item.high):
        axes.set_ylim(0, min(axes.get_ylim()[1], 4 * float(np.nanmax(item.mean))))
    return svg(axes, f"{outcome} by {item.predictor}")
