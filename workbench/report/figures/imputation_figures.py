"""The figures of an imputation: the pattern of the gaps, observed beside imputed values, and the chains' sweeps."""

from collections.abc import Sequence

import numpy as np
from matplotlib.ticker import MaxNLocator

from workbench.common.words import natural_order
from workbench.report.figures.canvas import FAINT, INK, LIKELIHOOD, WALD, Panel, finished, label_rows, new_axes
from workbench.report.names.formula_words import column_words
from workbench.results.records.imputation_results import Imputation, ImputedColumn
from workbench.results.records.run_results import Results

OBSERVED, IMPUTED = WALD, LIKELIHOOD
MOST_COLUMNS = 12
_BAR_HEIGHT = 0.36


def patterns(results: Results, imputation: Imputation) -> Panel | None:
    """Return a grid with a row for each incomplete column, and a column for each of the commonest patterns."""
    if len(imputation.columns) < 2 or not imputation.patterns:
        return None
    columns = sorted(imputation.columns, key=lambda column: -column.missing)[:MOST_COLUMNS]
    axes = new_axes("Missing together", height=0.8 + 0.26 * len(columns), left=0.2, x_label="Rows with that pattern")
    is_missing = np.array([[column.name in each.columns for each in imputation.patterns] for column in columns])
    for marked, colour in ((~is_missing, FAINT), (is_missing, INK)):
        rows, places = np.nonzero(marked)
        axes.plot(places, -rows, "s", color=colour, markersize=9, clip_on=False)
    axes.set_xticks(range(len(imputation.patterns)), [f"{each.rows:,}" for each in imputation.patterns])
    axes.tick_params(axis="x", length=0, labelsize=7)
    axes.set(xlim=(-0.6, max(len(imputation.patterns), 5) - 0.4), ylim=(0.4 - len(columns), 0.6))
    label_rows(axes, [column_words(results.models[0], column.name) for column in columns])
    return finished(axes, "The commonest patterns of missing values")


def distributions(name: str, column: ImputedColumn) -> Panel | None:
    """Return the shares of a column's levels or bins, among its observed values and among its imputed ones."""
    if column.observed is None or column.imputed is None:
        return None
    observed, imputed = 100 * np.array(column.observed.shares), 100 * np.array(column.imputed.shares)
    if column.levels:
        levels = natural_order(list(column.levels))
        order, heights = [column.levels.index(level) for level in levels], -np.arange(len(levels))
        axes = new_axes(name, height=max(2.0, 0.8 + 0.3 * len(levels)), left=0.2, x_label="Share of the values (%)")
        axes.barh(heights + _BAR_HEIGHT / 2, observed[order], _BAR_HEIGHT, color=OBSERVED)
        axes.barh(heights - _BAR_HEIGHT / 2, imputed[order], _BAR_HEIGHT, color=IMPUTED)
        label_rows(axes, levels)
    else:
        edges = np.array(column.edges)
        axes = new_axes(name, height=2.0, x_label=name, y_label="Share of the values (%)")
        axes.bar(edges[:-1], observed, np.diff(edges), align="edge", color=OBSERVED, edgecolor="white", linewidth=0.5)
        axes.plot(np.repeat(edges, 2)[1:-1], np.repeat(imputed, 2), color=IMPUTED)
    return finished(axes, f"The observed (pale) and the imputed (dark) values of {name}")


def sweeps(name: str, traces: Sequence[Sequence[float]], has_levels: bool) -> Panel:
    """Return a line for each of some tables: the summary of a column's imputed values, from sweep to sweep."""
    summary = "Share of later levels" if has_levels else "Mean imputed value"
    axes = new_axes(name, height=2.0, x_label="Sweep", y_label=summary)
    for trace in traces:
        axes.plot(np.arange(1, len(trace) + 1), trace, color=IMPUTED, linewidth=0.8, alpha=0.6)
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    return finished(axes, f"The imputed values of {name}, from sweep to sweep")
