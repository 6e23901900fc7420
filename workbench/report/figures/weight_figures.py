"""The figures of propensity weights: how the two groups' scores overlap, and their balance before and after."""

import numpy as np
from matplotlib.ticker import FuncFormatter

from workbench.report.figures.canvas import (
    FAINT,
    INK,
    LIKELIHOOD,
    PRIOR,
    WALD,
    Panel,
    finished,
    label_rows,
    new_axes,
    shortened,
)
from workbench.report.figures.interval_strips import MOST_ROWS
from workbench.report.names.formula_words import formula_words
from workbench.report.names.weight_words import balance_names
from workbench.results.records.regression_results import RegressionResult
from workbench.results.records.weight_results import IMBALANCE, Propensity

_HEADROOM = 1.25  # above the tallest bar, for the group's name
_LETTERS_OF_NAME = 40


def overlap(regression: RegressionResult, propensity: Propensity) -> Panel:
    """Return the histograms of the two groups' scores, back to back, with their outlines under the weights."""
    exposure = formula_words(regression).variable(propensity.exposure)
    reference, compared = propensity.groups
    x_label = f"Propensity score: the chance of {exposure} {compared.level}"
    axes = new_axes("Overlap of the groups", height=2.6, x_label=x_label, y_label="Share of the group (%)")
    edges = np.linspace(0, 1, len(compared.histogram) + 1)
    tallest = 0.0
    for group, sign in ((compared, 1), (reference, -1)):
        shares, weighted = 100 * np.array(group.histogram) / group.rows, 100 * np.array(group.weighted_histogram)
        axes.bar(edges[:-1], sign * shares, np.diff(edges), align="edge", color=WALD, edgecolor="white", linewidth=0.5)
        axes.plot(np.repeat(edges, 2)[1:-1], sign * np.repeat(weighted, 2), color=LIKELIHOOD, linewidth=1.2)
        name = shortened(f"{exposure} {group.level}", _LETTERS_OF_NAME)
        axes.text(0.02, 0.5 + 0.44 * sign, name, transform=axes.transAxes, va="center", color=INK)
        tallest = max(tallest, shares.max(), weighted.max())
    axes.axhline(0, color=INK, linewidth=0.6)
    axes.set(xlim=(0, 1), ylim=(-_HEADROOM * tallest, _HEADROOM * tallest))
    axes.yaxis.set_major_formatter(FuncFormatter(lambda share, _: f"{abs(share):g}"))
    return finished(axes, "The propensity scores of each group: as they are (bars), and weighted (outline)")


def balance(regression: RegressionResult, propensity: Propensity) -> Panel:
    """Return the sizes of the largest standardised differences, before and after weighting."""
    names = balance_names(regression, propensity)
    drawn = sorted(propensity.balance, key=lambda row: -max(abs(row.before), abs(row.after)))[:MOST_ROWS]
    heights = -np.arange(len(drawn))
    before, after = np.abs([(row.before, row.after) for row in drawn]).T
    axes = new_axes("Balance", height=0.8 + 0.26 * len(drawn), left=0.2, x_label="Absolute standardised difference")
    axes.axvspan(0, IMBALANCE, color=FAINT, alpha=0.45, linewidth=0)
    axes.plot(before, heights, "o", color=PRIOR, markerfacecolor="white", clip_on=False)
    axes.plot(after, heights, "o", color=LIKELIHOOD, clip_on=False)
    axes.set(xlim=(0, 1.1 * np.nanmax([2 * IMBALANCE, *before, *after])), ylim=(0.4 - len(drawn), 0.6))
    label_rows(axes, [names[row] for row in drawn])
    return finished(
        axes, f"Standardised differences before (open) and after (filled) weighting. Shading ends at {IMBALANCE}"
    )
