"""The figures that only a formula's model has: the fitted mean along a predictor, and the named effects."""

import numpy as np

from workbench.report.figures.canvas import LIKELIHOOD, WALD, Panel, finished, new_axes, shortened
from workbench.report.figures.interval_strips import Bar, interval_strip, paired_bars
from workbench.report.names.effect_numbers import at_mle, in_posterior
from workbench.report.names.formula_words import formula_words
from workbench.report.names.measures import effect_outcome, factor_of, main_quantity, row_title
from workbench.results.records.effect_results import Comparison, NamedEffect
from workbench.results.records.model_results import ModelResult
from workbench.results.records.regression_results import RegressionResult
from workbench.results.records.report_data import EffectCurve

_LETTERS_ACROSS = 34  # that fit along the x axis


def fitted_mean(title: str, curve: EffectCurve, outcome: str) -> Panel | None:
    """Return the fitted mean along one predictor. Levels whose names do not fit side by side become rows."""
    levels = curve.labels
    if levels and (max(map(len, levels)) + 1) * len(levels) > _LETTERS_ACROSS:
        bars = [Bar(-i, curve.mean[i], (curve.low[i], curve.high[i]), LIKELIHOOD) for i in range(len(levels))]
        return interval_strip(title, bars, list(levels), len(bars), x_label=outcome)
    axes = new_axes(title, height=2.0, left=0.66, x_label=curve.predictor, y_label=outcome)
    if levels:
        axes.vlines(curve.x, curve.low, curve.high, color=WALD, linewidth=2.2)
        axes.plot(curve.x, curve.mean, "o", color=LIKELIHOOD)
        axes.set_xticks(curve.x, [shortened(level, 12) for level in levels])
        axes.set_xlim(-0.6, len(levels) - 0.4)
    else:
        axes.fill_between(curve.x, curve.low, curve.high, color=WALD, alpha=0.35, linewidth=0)
        axes.plot(curve.x, curve.mean, color=LIKELIHOOD)
    # A positive mean that comes near zero is drawn from zero, and a very wide band is cut so as not to flatten it.
    if 0 <= np.nanmin(curve.low) < 0.5 * np.nanmax(curve.high):
        _, top = axes.get_ylim()
        axes.set_ylim(0, min(top, 4 * float(np.nanmax(curve.mean))))
    return finished(axes, f"{outcome} by {curve.predictor}")


def effect_forests(model: ModelResult) -> list[Panel]:
    """Return a forest plot of each named effect: of its levels or, with subgroups, one for each level.

    An effect that has a subgroup analysis leaves its subgroups to the forest plot of that.
    """
    regression = model.regression
    if regression is None or regression.withheld:
        return []
    forests = []
    for effect in regression.effects:
        has_subgroups = bool(effect.subgroupings) and not regression.subgroup_analyses
        by_level: dict[str, list[Comparison]] = {}
        for comparison in effect.comparisons if has_subgroups else effect.comparisons_by(None):
            by_level.setdefault(comparison.level if has_subgroups else "", []).append(comparison)
        forests += [_effect_forest(model, regression, effect, rows) for rows in by_level.values()]
    return [forest for forest in forests if forest]


def _effect_forest(
    model: ModelResult, regression: RegressionResult, effect: NamedEffect, comparisons: list[Comparison]
) -> Panel | None:
    quantity = main_quantity(regression, effect)
    factor = factor_of(quantity)
    bars = []
    for row, comparison in enumerate(comparisons):
        label = comparison.reported_contrast
        bars += paired_bars(row, at_mle(model, label).scaled(factor), in_posterior(model, label).scaled(factor))
    words = formula_words(regression)
    column = words.variable(effect.column)
    levels = {comparison.level for comparison in comparisons}
    compared = f"{column} {levels.pop()}" if len(levels) == 1 else f"{column}, each value"
    title = f"{compared} against {effect.reference}"
    if any(comparison.by for comparison in comparisons):
        names = [f"{words.variable(item.by)} {item.subgroup}" if item.by else "All" for item in comparisons]
    else:
        names = [comparison.level for comparison in comparisons]
    title += f": {effect_outcome(regression, effect)}"
    is_ratio = quantity.contrast == "ratio"
    x_label = f"{row_title(quantity)} (log scale)" if is_ratio else row_title(quantity)
    return interval_strip(title, bars, names, len(names), is_ratio=is_ratio, x_label=x_label, shows_zero=True)
