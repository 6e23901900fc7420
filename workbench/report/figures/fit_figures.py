"""Figures of how a model fits its own rows: observed against expected, residuals, discrimination and separation."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from workbench.report.figures.canvas import (
    FAINT,
    INK,
    LIKELIHOOD,
    POSTERIOR,
    PRIOR,
    Panel,
    finished,
    new_axes,
    shortened,
)
from workbench.results.records.report_data import Agreement, Curve, Discrimination, SeparationPlot

_LETTERS_ACROSS = 44  # that fit along a rootogram's x axis
_FEW_POINTS = 8  # a curve with fewer has each one marked
_JITTER = 0.04  # so that rows with the same outcome do not hide one another


def rootogram(title: str, frequencies: Agreement, band_colour: str) -> Panel:
    """Return the observed and expected frequency of each outcome, on a square-root scale."""
    axes = new_axes(title, x_label=frequencies.outcome, y_label="Frequency (root scale)")
    labels = frequencies.labels
    positions = np.arange(len(labels))
    axes.bar(positions, np.sqrt(frequencies.observed), color=FAINT, width=0.85)
    if frequencies.low:
        low, high = np.sqrt(frequencies.low), np.sqrt(frequencies.high)
        axes.vlines(positions, low, high, color=band_colour, linewidth=1.2, alpha=0.8)
    axes.plot(positions, np.sqrt(frequencies.expected), "o-", color=LIKELIHOOD, markersize=3, linewidth=1)
    _label_square_root_axis(axes)
    step = 1 + len(labels) * (2 + max(map(len, labels))) // _LETTERS_ACROSS
    axes.set_xticks(positions[::step], [shortened(label, 14) for label in labels[::step]])
    return finished(axes, f"Observed and expected frequencies of {frequencies.outcome}")


def _label_square_root_axis(axes: Axes) -> None:
    """Put about five evenly spaced ticks on the y axis, at counts of one significant digit."""
    _, top = axes.get_ylim()
    evenly_spaced = np.round((np.linspace(0, 0.9, 5) * top) ** 2)
    counts = np.unique([float(f"{count:.1g}") for count in evenly_spaced])
    counts = counts[counts <= top**2]
    axes.set_yticks(np.sqrt(counts), [f"{count:g}" if count < 1e4 else f"{count / 1000:g}k" for count in counts])


def diagonal_ends(groups: Agreement) -> list[float]:
    """Return the least and the greatest value to be drawn, between which the line of perfect agreement runs."""
    values = np.array([*groups.observed, *groups.expected, *groups.low, *groups.high])
    return [np.nanmin(values), np.nanmax(values)]


def by_fitted_value(title: str, groups: Agreement, band_colour: str) -> Panel:
    """Return the observed mean against the expected one, in groups of rows with like fitted values."""
    axes = new_axes(title, left=0.62, x_label=f"Expected {groups.outcome}", y_label="Observed mean")
    ends = diagonal_ends(groups)
    axes.plot(ends, ends, color=LIKELIHOOD, linewidth=0.9)
    if groups.low:
        axes.vlines(groups.expected, groups.low, groups.high, color=band_colour, linewidth=1.2, alpha=0.8)
    axes.plot(groups.expected, groups.observed, "o", color=INK)
    return finished(axes, f"Observed against expected {groups.outcome}, in groups of rows")


def residual_quantiles(title: str, quantiles: Curve) -> Panel:
    """Return the normal Q–Q plot of the quantile residuals."""
    axes = new_axes(title, x_label="Expected, if the model is right", y_label="Quantile residual")
    ends = [quantiles.x[0], quantiles.x[-1]]
    axes.plot(ends, ends, color=LIKELIHOOD, linewidth=0.9)
    axes.plot(quantiles.x, quantiles.y, "o", color=INK, markersize=2.2)
    return finished(axes, "The quantile residuals against the normal's quantiles")


def discrimination(title: str, curves: Discrimination) -> list[Panel]:
    """Return the ROC curve and the calibration curve, each at the MLE and with each row left out."""
    return [
        _against_diagonal("ROC", title, curves.roc, curves.roc_loo, "False positive rate", "True positive rate"),
        _against_diagonal(
            "Calibration", title, curves.calibration, curves.calibration_loo, "Predicted risk", "Observed risk"
        ),
    ]


def _against_diagonal(kind: str, title: str, at_mle: Curve, by_loo: Curve | None, x_label: str, y_label: str) -> Panel:
    curves = [(at_mle, LIKELIHOOD)] if by_loo is None else [(by_loo, POSTERIOR), (at_mle, LIKELIHOOD)]
    axes = new_axes(f"{kind}: {title}", height=2.7, left=0.66, x_label=x_label, y_label=y_label)
    top = max(max(*curve.x, *curve.y) for curve, _ in curves)
    axes.plot([0, top], [0, top], color=FAINT, linewidth=1)
    for curve, colour in curves:
        axes.plot(curve.x, curve.y, "o-" if len(curve.x) < _FEW_POINTS else "-", color=colour, linewidth=1.2)
    return finished(axes, f"{kind} curve")


def separation(title: str, rows: SeparationPlot) -> Panel:
    """Return each row's outcome against its position along the direction that separates the outcomes."""
    is_separated = np.array(rows.separated)
    position = np.array(rows.position)
    outcome = np.array(rows.outcome) + np.random.default_rng(0).uniform(-_JITTER, _JITTER, len(is_separated))
    axes = new_axes(title, x_label="Position along the separating direction", y_label="Outcome")
    axes.axvline(0, color=FAINT)
    axes.plot(position[~is_separated], outcome[~is_separated], "o", color=PRIOR, alpha=0.6, markeredgewidth=0)
    axes.plot(position[is_separated], outcome[is_separated], "o", color=POSTERIOR, alpha=0.8, markeredgewidth=0)
    axes.yaxis.set_major_locator(MaxNLocator(4, integer=True))
    return finished(axes, "The rows along the direction that separates their outcomes")
