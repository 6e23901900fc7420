"""The figures of `workbench validate`: a saved fit's calibration, ROC curve and decision curve on other rows."""

from matplotlib.axes import Axes

from workbench.report.figures.canvas import FAINT, INK, LIKELIHOOD, PRIOR, WALD, Panel, finished, new_axes
from workbench.report.figures.fit_figures import diagonal_ends
from workbench.results.records.cohort_scores import CohortScores
from workbench.results.records.report_data import Agreement, Curve


def cohort_figures(scores: CohortScores) -> dict[str, list[Panel]]:
    """Return the figures by kind. A kind that these scores lack has an empty list."""
    curves = scores.curves
    figures: dict[str, list[Panel]] = {"calibration": [], "roc": [], "decision": []}
    if curves.groups:
        quantity = "mean" if scores.events is None else "risk"
        figures["calibration"].append(_calibration(curves.groups, curves.calibration, quantity))
    if curves.roc:
        figures["roc"].append(_roc(curves.roc))
    if curves.net_benefit and curves.treat_all:
        figures["decision"].append(_decision_curve(curves.net_benefit, curves.treat_all))
    return figures


def _square_axes(title: str, x_label: str, y_label: str) -> Axes:
    return new_axes(title, height=2.9, left=0.66, x_label=x_label, y_label=y_label)


def _calibration(groups: Agreement, smooth: Curve | None, quantity: str) -> Panel:
    axes = _square_axes("Calibration", f"Predicted {quantity}", f"Observed {quantity}")
    ends = diagonal_ends(groups)
    axes.plot(ends, ends, color=FAINT, linewidth=1)
    axes.vlines(groups.expected, groups.low, groups.high, color=WALD, linewidth=1.2)
    if smooth:
        axes.plot(smooth.x, smooth.y, color=LIKELIHOOD, linewidth=1.2)
    axes.plot(groups.expected, groups.observed, "o", color=INK)
    return finished(axes, f"Observed against predicted {quantity}, in groups of rows")


def _roc(curve: Curve) -> Panel:
    axes = _square_axes("ROC", "False positive rate", "True positive rate")
    axes.plot([0, 1], [0, 1], color=FAINT, linewidth=1)
    axes.plot(curve.x, curve.y, color=LIKELIHOOD, linewidth=1.2)
    return finished(axes, "ROC curve")


def _decision_curve(by_model: Curve, treat_all: Curve) -> Panel:
    axes = _square_axes("Decision curve", "Risk threshold", "Net benefit")
    axes.axhline(0, color=INK, linewidth=0.9)
    axes.plot(treat_all.x, treat_all.y, "--", color=PRIOR, linewidth=1.1)
    axes.plot(by_model.x, by_model.y, color=LIKELIHOOD)
    top = max(*by_model.y, *treat_all.y, 1e-9)  # above zero, so that the axis has a range
    axes.set(xlim=(0, by_model.x[-1]), ylim=(-0.25 * top, 1.1 * top))
    return finished(axes, "Net benefit at each threshold of risk")
