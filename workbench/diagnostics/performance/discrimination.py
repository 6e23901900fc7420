"""For a binary outcome: the ROC curve and a smooth calibration curve, at the MLE and by LOO."""

from typing import Any

from workbench.common.arrays import random_stream
from workbench.diagnostics.performance.risk_curves import calibration_curve, roc_curve
from workbench.fitting.fit import Fit
from workbench.inference.descriptive.binary_scores import Tally, by_risk, risks
from workbench.results.records.report_data import Discrimination

_MOST_ROWS = 2_000_000


def discrimination(fit: Fit) -> Discrimination | None:
    model, maximum = fit.model, fit.mle.maximum
    if model.latents or len(model.likelihood.terms) != 1 or not model.outcomes or maximum is None:
        return None
    outcome = model.outcomes[0]
    if not outcome.is_binary or outcome.mean is None:
        return None
    tally, fitted = Tally.of(outcome, model.likelihood.weights), risks(outcome, outcome.mean.rows(maximum.limit_point))
    if len(fitted) > _MOST_ROWS:  # the curves would look the same, and sorting takes several copies
        rows = random_stream(0, "curves").integers(len(fitted), size=_MOST_ROWS)
        tally, fitted = Tally(tally.events[rows], tally.others[rows]), fitted[rows]
    ranked = by_risk(fitted, tally)
    if len(ranked[0]) < 2 or not tally.events.any() or not tally.others.any():
        return None
    curves: dict[str, Any] = {"roc": roc_curve(*ranked), "calibration": calibration_curve(*ranked)}
    loo = fit.posterior.loo if fit.posterior else None
    # Among rows that are alike, leaving one out ranks every event last; curves need risks that mostly differ.
    if loo and loo.predictions is not None and not loo.unsound and len(ranked[0]) > 20:
        left_out = by_risk(risks(outcome, loo.predictions), tally)
        curves |= {"roc_loo": roc_curve(*left_out), "calibration_loo": calibration_curve(*left_out)}
    return Discrimination(**curves)
