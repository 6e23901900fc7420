"""Figures of a saved fit on other rows."""

import numpy as np

from workbench.report.figures.canvas import FAINT, INK, LIKELIHOOD, PRIOR, WALD, Panel, finished, panel
from workbench.results.records.cohort_scores import CohortScores
from workbench.results.records.report_data import Agreement, Curve


def figures(scores: CohortScores) -> dict[str, list[Panel]]:
    curves, what = scores.curves, "mean" if scores.events is None else "risk"
    return {
        "calibration": [_calibration(curves.groups, curves.calibration, what)] if curves.groups else [],
        "roc": [_roc(curves.roc)] if curves.roc else [],
        "decision": [_decisions(curves.net_benefit, curves.treat_all)]
        if curves.net_benefit and curves.treat_all
        else [],
    }


def _calibration(groups: Agreement, smooth: Curve | None, what: str) -> Panel:
    axes = panel("Calibration", 2.9, 0.66, f"Predicted {what}", f"Observed {what}")
    everything = np.array([*groups.observed, *groups.expected, *groups.low, *groups.high])
    axes.plot(*[[np.nanmin(everything), np.nanmax(everything)]] * 2, color=FAINT, linewidth=1)
    axes.vlines(groups.expected, groups.low, groups.high, color=WALD, linewidth=1.2)
    if smooth:
        axes.plot(smooth.x, smooth.y, color=LIKELIHOOD, linewidth=1.2)
    axes.plot(groups.expected, groups.observed, "o", color=INK)
    return finished(axes, f"Observed against predicted {what}, in groups of rows")


def _roc(curve: Curve) -> Panel:
    axes = panel("ROC", 2.9, 0.66, "False positive rate", "True positive rate")
    axes.plot([0, 1], [0, 1], color=FAINT, linewidth=1)
    axes.plot(curve.x, curve.y, color=LIKELIHOOD, linewidth=1.2)
    return finished(axes, "ROC curve")


def _decisions(model: Curve, treat_all: Curve) -> Panel:
    axes = panel("Decision curve", 2.9, 0.66, "Risk threshold", "Net benefit")
    top = max(*model.y, *treat_all.y, 1e-9)
    axes.axhline(0, color=INK, linewidth=0.9)
    axes.plot(treat_all.x, treat_all.y, "--", color=PRIOR, linewidth=1.1)
    axes.plot(model.x, model.y, color=LIKELIHOOD)
    axes.set(xlim=(0, model.x[-1]), ylim=(-0.25 * top, 1.1 * top))
    return finished(axes, "Net benefit at each threshold of risk")
