"""The figures that only a formula's model has."""

import numpy as np

from workbench.report.figures.canvas import LIKELIHOOD, POSTERIOR, WALD, Panel, finished, panel, short
from workbench.report.figures.estimate_figures import Bar, interval_strip
from workbench.report.names.effect_numbers import at_mle, in_posterior
from workbench.report.names.measures import effect_outcome, factor_of, main_quantity, row_title
from workbench.results.records.regression_results import Comparison
from workbench.results.records.report_data import EffectCurve
from workbench.results.records.run_results import ModelResult

_LETTERS_ACROSS = 34


def effect_figure(title: str, item: EffectCurve, outcome: str) -> Panel | None:
    description = f"{outcome} by {item.predictor}"
    if item.labels and (max(map(len, item.labels)) + 1) * len(item.labels) > _LETTERS_ACROSS:
        bars: list[Bar] = [(-i, item.mean[i], (item.low[i], item.high[i]), LIKELIHOOD) for i in range(len(item.labels))]
        return interval_strip(title, bars, list(item.labels), len(bars), x=outcome)
    axes = panel(title, 2.0, 0.66, item.predictor, outcome)
    if item.labels:
        axes.vlines(item.x, item.low, item.high, color=WALD, linewidth=2.2)
        axes.plot(item.x, item.mean, "o", color=LIKELIHOOD)
        axes.set_xticks(item.x, [short(label, 12) for label in item.labels])
        axes.set_xlim(-0.6, len(item.labels) - 0.4)
    else:
        axes.fill_between(item.x, item.low, item.high, color=WALD, alpha=0.35, linewidth=0)
        axes.plot(item.x, item.mean, color=LIKELIHOOD)
    if np.nanmin(item.low) >= 0 and np.nanmin(item.low) < 0.5 * np.nanmax(item.high):
        axes.set_ylim(0, min(axes.get_ylim()[1], 4 * float(np.nanmax(item.mean))))
    return finished(axes, description)


def effect_forests(model: ModelResult) -> list[Panel]:
    if not (regression := model.regression) or regression.withheld:
        return []
    figures = []
    for effect in regression.effects:
        quantity, by_level = main_quantity(regression, effect), dict[str | None, list[Comparison]]()
        is_ratio = quantity.contrast == "ratio"
        axis = f"{row_title(quantity)} (log scale)" if is_ratio else row_title(quantity)
        for c in effect.comparisons:
            by_level.setdefault(c.level if effect.by else None, []).append(c)
        for level, comparisons in by_level.items():
            bars: list[Bar] = []
            for row, c in enumerate(comparisons):
                for find, shift, colour in ((at_mle, 0.13, LIKELIHOOD), (in_posterior, -0.13, POSTERIOR)):
                    found = find(model, c.reported_contrast).scaled(factor_of(quantity))
                    bars.append((shift - row, found.value, found.ends, colour))
            names = [(c.subgroup or "All") if effect.by else c.level for c in comparisons]
            title = f"{effect.column} {level or ''} against {effect.reference}"
            if effect.by:
                title += f", by {effect.by}"
            title += f": {effect_outcome(regression, effect)}"
            figures.append(interval_strip(title, bars, names, len(names), is_ratio, axis, True))
    return [figure for figure in figures if figure]
