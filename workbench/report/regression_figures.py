"""The figures that only a formula's model has."""

import numpy as np

from workbench.report.canvas import LIKELIHOOD, POSTERIOR, WALD, Panel, finished, panel, short
from workbench.report.effect_numbers import at_mle, in_posterior, percent_factor
from workbench.report.estimate_figures import Bar, interval_strip
from workbench.results.exhibits import EffectCurve
from workbench.results.records import ModelResult
from workbench.results.regression import Comparison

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


def effect_forests(model: ModelResult, is_alone: bool) -> list[Panel]:
    figures = []
    for effect in model.named_effects:
        by_level: dict[str | None, list[Comparison]] = {}
        for c in effect.comparisons:
            by_level.setdefault(c.level if effect.by else None, []).append(c)
        for level, comparisons in by_level.items():
            is_odds = bool(comparisons[0].odds_ratio)
            times, bars = 1.0 if is_odds else percent_factor(effect), list[Bar]()
            for row, c in enumerate(comparisons):
                for find, shift, colour in ((at_mle, 0.13, LIKELIHOOD), (in_posterior, -0.13, POSTERIOR)):
                    found = find(model, c.odds_ratio or c.difference).scaled(times)
                    bars.append((shift - row, found.value, found.ends, colour))
            names = [(c.subgroup or "All") if effect.by else c.level for c in comparisons]
            title = f"{effect.column} {level or ''} against {effect.reference}" + f", by {effect.by}" * bool(effect.by)
            title += f": {effect.event}" * bool(effect.outcome)
            measure = "Risk difference, % points" if effect.event else "Difference in means"
            x = "Odds ratio (log scale)" if is_odds else measure
            figures.append(
                interval_strip(title + f" in {model.name}" * (not is_alone), bars, names, len(names), is_odds, x, True)
            )
    return [figure for figure in figures if figure]
