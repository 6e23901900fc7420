"""Figures of the estimates: the forest plots, each parameter's curves, and why the MLE and the posterior differ."""

import numpy as np

from workbench.report.figures.canvas import (
    FAINT,
    INK,
    LIKELIHOOD,
    POSTERIOR,
    PRIOR,
    WALD,
    Panel,
    finished,
    label_rows,
    new_axes,
    use_log_scale,
)
from workbench.report.figures.interval_strips import MOST_ROWS, Bar, interval_strip, paired_bars
from workbench.report.figures.regression_figures import effect_forests
from workbench.report.findings.disagreement import NOTABLE_SHIFT, Difference
from workbench.report.names.quantity_names import short_name
from workbench.report.tables.answer import Block, answering, blocks_of
from workbench.report.tables.estimate_tables import estimate_of, listed_labels, summary_of
from workbench.results.answer_quantities import array_lengths
from workbench.results.records.model_results import ModelResult
from workbench.results.records.report_data import ParameterCurves
from workbench.results.records.run_results import Results

_MOST_ANSWER_PANELS = 6
_BAR_SPACING = 0.25  # between the Wald, the reported and the posterior intervals of one row


def answer_figures(results: Results) -> list[Panel]:
    """Return the figures that stand beside the main table."""
    strips = [strip for model in answering(results) for strip in _answer_strips(model)]
    return [strip for strip in strips[:_MOST_ANSWER_PANELS] if strip]


def _answer_strips(model: ModelResult) -> list[Panel | None]:
    """Return strips of a model's effects or, if it has none, a strip for each of its other quantities."""
    blocks = blocks_of(model)
    effects = [*effect_forests(model), *(_block_strip(block) for block in blocks if block.axis)]
    if any(effects):
        return effects
    return [
        _block_strip(Block(row.label, [row], block.subject)) for block in blocks if not block.axis for row in block.rows
    ]


def _block_strip(block: Block) -> Panel | None:
    drawn = [(row.label, row.figures) for row in block.rows if row.figures][:MOST_ROWS]
    bars = [bar for row, (_, figures) in enumerate(drawn) for bar in paired_bars(row, *figures)]
    if not block.axis:  # its one row is named by the title
        return interval_strip(block.title, bars, [], len(drawn))
    names = [label for label, _ in drawn]
    x_label = f"{block.axis} (log axis)" if block.is_ratio else block.axis
    return interval_strip(
        block.title, bars, names, len(drawn), is_ratio=block.is_ratio, x_label=x_label, shows_zero=True
    )


def forest(results: Results) -> list[Panel]:
    """Return a strip for each quantity, since each has its own units, with a row for each model that has it."""
    quantities = dict.fromkeys(
        (label, derived)
        for derived in (False, True)
        for model in results.models
        for label in listed_labels(model, derived)
        if not (derived and label in model.asides)
    )
    entries = list(quantities)
    if len(entries) > MOST_ROWS:  # long arrays must not crowd out what is shared
        lengths = {label: length for model in results.models for label, length in array_lengths(model).items()}
        entries.sort(key=lambda entry: lengths.get(entry[0], 0))
    strips = []
    for label, derived in entries[:MOST_ROWS]:
        models = [model for model in results.models if label in listed_labels(model, derived)]
        bars = [bar for row, model in enumerate(models) for bar in _forest_bars(model, label, derived, -row)]
        names = [model.name for model in models] if len(results.models) > 1 else []
        strips.append(interval_strip(short_name(models[0], label), bars, names, len(models)))
    return [strip for strip in strips if strip]


def _forest_bars(model: ModelResult, label: str, derived: bool, height: float) -> list[Bar]:
    bars = []
    if estimate := estimate_of(model, label, derived):
        if estimate.wald and not (derived and estimate.profile):
            bars.append(Bar(height + _BAR_SPACING, estimate.estimate, estimate.wald, WALD))
        reported = estimate.reported
        # Wald's interval has a bar of its own, and is not drawn twice.
        ends = reported.interval if reported and reported.kind != "wald" else estimate.profile
        bars.append(Bar(height, estimate.reported_estimate, ends, LIKELIHOOD))
    if summary := summary_of(model, label, derived):
        bars.append(Bar(height - _BAR_SPACING, summary.mean, summary.reported_interval, POSTERIOR))
    return bars


def parameter_curves(title: str, curves: ParameterCurves, x_label: str) -> Panel | None:
    """Return a parameter's profile likelihood, its quadratic approximation, its prior and its posterior.

    The prior shares the posterior's scale, so its height shows how little or how much of it lies here.
    """
    prior, posterior = curves.prior, curves.posterior
    if not (curves.profile or curves.quadratic or posterior):
        return None
    axes = new_axes(title, height=2.0, left=0.2, x_label=f"{x_label} (log axis)" if curves.logarithmic else x_label)
    peak = max((np.nanmax(density.y, initial=1e-300) for density in (posterior, prior) if density), default=1.0)
    if prior and posterior:
        peak = min(peak, 1.5 * float(np.nanmax(posterior.y)))  # a spike in the prior must not flatten the posterior
        axes.fill_between(posterior.x, np.array(posterior.y) / peak, color=POSTERIOR, alpha=0.12, linewidth=0)
    for curve, scale, colour, dashes in (
        (prior, peak, PRIOR, ":"),
        (posterior, peak, POSTERIOR, "-"),
        (curves.quadratic, 1.0, WALD, "--"),
        (curves.profile, 1.0, LIKELIHOOD, "-"),
    ):
        if curve:
            style = "steps-post" if curves.is_stepped else "default"
            axes.plot(curve.x, np.array(curve.y) / scale, dashes, color=colour, drawstyle=style)
            axes.set_xlim(curve.x[0], curve.x[-1])
    if curves.cutoff is not None:
        axes.axhline(curves.cutoff, color=LIKELIHOOD, linewidth=0.7, linestyle=":")
    axes.set_ylim(0, 1.06)
    if curves.logarithmic:
        use_log_scale(axes)
    label_rows(axes, [])
    shown = "Profile likelihood, prior" if curves.profile or curves.quadratic else "Prior"
    return finished(axes, f"{shown} and posterior of {title}")


def shifts(title: str, differences: list[Difference]) -> Panel:
    """Return the way from each MLE to its posterior mean: first the prior's pull, and then the skew."""
    notable = [difference for difference in differences if difference.matters]
    slight = [difference for difference in differences if not difference.matters]
    drawn = [*notable, *slight][:MOST_ROWS]
    heights = -np.arange(len(drawn))
    modes = np.array([difference.pull for difference in drawn])
    means = modes + np.array([difference.skew for difference in drawn])

    axes = new_axes(title, height=0.75 + 0.3 * len(drawn), left=0.2, x_label="Standard errors from the estimate")
    axes.axvspan(-NOTABLE_SHIFT, NOTABLE_SHIFT, color=FAINT, alpha=0.45, linewidth=0)
    axes.axvline(0, color=LIKELIHOOD, linewidth=0.9)
    axes.hlines(heights + 0.12, 0, modes, color=PRIOR, linewidth=3.5)
    axes.hlines(heights - 0.12, modes, means, color=POSTERIOR, linewidth=3.5)
    axes.plot(means, heights - 0.12, "o", color=INK, markersize=3.5)
    reach = 1.12 * max(0.5, *np.abs(modes), *np.abs(means))
    axes.set(xlim=(-reach, reach), ylim=(0.4 - len(drawn), 0.6))
    label_rows(axes, [short_name(difference.model, difference.label) for difference in drawn])
    return finished(axes, "The prior's pull and the posterior's skew")
