"""A binary outcome's ROC and calibration curves on the fitted rows, at the MLE and by leave-one-out.

This is apart from `risk_curves` because a `Fit` brings PyMC, which the validation of a saved run does without.
"""

from workbench.common.arrays import random_stream
from workbench.diagnostics.performance.risk_curves import RankedRisks, calibration_curve, roc_curve
from workbench.fitting.fit import Fit
from workbench.inference.descriptive.binary_scores import EventCounts, fitted_risks, risks
from workbench.results.records.base import updated
from workbench.results.records.report_data import Discrimination

_MOST_ROWS = 2_000_000  # a sample of more gives the same curves, and sorting takes several copies
# Among rows that are alike, leaving one out ranks every event last. So LOO's curves need risks that mostly differ.
_FEW_DISTINCT_RISKS = 20


def discrimination(fit: Fit) -> Discrimination | None:
    """Return the curves, or None unless the model gives differing risks of one outcome that has both its values."""
    model, maximum = fit.model, fit.mle.maximum
    if maximum is None or model.kind.rows_have_latents or len(model.likelihood.terms) != 1 or not model.outcomes:
        return None
    outcome = model.outcomes[0]
    if not outcome.is_binary or outcome.mean is None:
        return None
    fitted, tally = fitted_risks(model, maximum.limit_point)
    if len(fitted) > _MOST_ROWS and not model.kind.is_partitioned:  # whose bins are few, and far from equal
        rows = random_stream(0, "curves").integers(len(fitted), size=_MOST_ROWS)
        tally = EventCounts(tally.events[rows], tally.non_events[rows])
        fitted = fitted[rows]
    ranked = RankedRisks.of(fitted, tally)
    if len(ranked.risks) < 2 or not ranked.has_both_outcomes:
        return None
    curves = Discrimination(roc=roc_curve(ranked), calibration=calibration_curve(ranked))
    loo = fit.posterior.loo if fit.posterior else None
    if not loo or loo.predictions is None or loo.unsound or len(ranked.risks) <= _FEW_DISTINCT_RISKS:
        return curves
    left_out = RankedRisks.of(risks(outcome, loo.predictions), tally)
    return updated(curves, roc_loo=roc_curve(left_out), calibration_loo=calibration_curve(left_out))
