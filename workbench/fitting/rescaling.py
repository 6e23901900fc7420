"""The posterior against the sandwich.

With H the information, J the scores' variance and Π the prior's precision, the posterior has the covariance
P⁻¹ = (H + Π)⁻¹, while its centre errs with the covariance P⁻¹(J + Π)P⁻¹. Where the model holds, J = H and they agree.
"""

import numpy as np

from workbench.arrays import Array
from workbench.density.model import Transform
from workbench.fitting.mle import MleFit
from workbench.inference.estimates import State, stretched
from workbench.levels import critical_z, equal_tails
from workbench.results.records import Posterior, Summary


def with_rescaled(posterior: Posterior, points: Array, mle: MleFit, level: float) -> Posterior:
    """Where the sandwich leads, each interval is also given stretched to that covariance."""
    intervals = mle.intervals
    if not intervals or not intervals.lead or not (sandwich := intervals.sandwich) or not intervals.robust:
        return posterior
    maximum, model, robust = intervals.maximum, intervals.maximum.model, intervals.robust
    # In units of the model's standard errors, H is the identity.
    prior = -maximum.root.T @ (model.prior + model.log_jacobian).evaluate(maximum.x, 2).hessian @ maximum.root
    precisions, axes = np.linalg.eigh(np.nan_to_num(prior))
    precisions, inflation = np.maximum(precisions, 0.0), robust.critical(level) / critical_z(level)
    found: dict[str, dict[str, float | tuple[float, ...]]] = {}
    for estimate in (*mle.estimates, *mle.derived):
        variable = estimate.variable
        is_plain = estimate.state is State.REGULAR and variable.transform is not Transform.CIRCULAR
        if not is_plain or variable.has_steps or not robust.errors(estimate.gradient[None])[0] > 0:
            continue
        along = estimate.gradient @ maximum.root @ axes
        shrunk = along / (1 + precisions)
        variance = inflation**2 * np.sum((shrunk @ axes.T @ sandwich.root) ** 2) + shrunk**2 @ precisions
        factor = float(np.sqrt(variance / (shrunk @ along)))
        if not np.isnan(values := stretched(estimate, maximum, points, factor)).any():
            ends = tuple(np.quantile(values, equal_tails(level)).tolist())
            found[estimate.label] = {
                "too_narrow": factor,
                "robust": ends,
                "p_positive_robust": float(np.mean(values > 0)),
            }

    def rescaled(summaries: dict[str, Summary]) -> dict[str, Summary]:
        return {label: summary.adding(**found.get(label, {})) for label, summary in summaries.items()}

    return posterior.adding(parameters=rescaled(posterior.parameters), derived=rescaled(posterior.derived))
