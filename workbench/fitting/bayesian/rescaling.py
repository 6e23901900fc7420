"""The posterior against the sandwich.

With H the information, J the scores' variance and Π the prior's precision, the posterior has the covariance
P⁻¹ = (H + Π)⁻¹, while its centre errs with the covariance P⁻¹(J + Π)P⁻¹. Where the model holds, J = H and they agree.
"""

from typing import Any

import numpy as np

from workbench.common.arrays import Array
from workbench.common.confidence import critical_z, equal_tails
from workbench.fitting.frequentist.mle_fit import MleFit
from workbench.fitting.frequentist.summariser import Summariser
from workbench.inference.mle.estimates import PointEstimate, State
from workbench.inference.uncertainty import Uncertainty
from workbench.likelihood.model import Transform
from workbench.results.records.base import extended, updated
from workbench.results.records.run_results import Posterior, Summary


def with_rescaled(posterior: Posterior, points: Array, mle: MleFit, level: float) -> Posterior:
    """Where the sandwich leads, the draws are stretched to that covariance, and each quantity summarised again."""
    intervals = mle.summariser
    if not intervals or not (robust := intervals.robust):
        return posterior
    maximum, (own, wanted) = intervals.maximum, _covariances(intervals, level)
    estimates = [e for e in (*mle.estimates, *mle.derived) if _can_be_rescaled(e, robust)]
    if intervals.is_robust_only_if_wider:
        estimates = [e for e in estimates if (mle.record.parameters | mle.record.derived)[e.label].robust]
    moved = stretched(points, intervals, level)
    values = {variable: variable.values.rows(moved) for variable in {e.variable for e in estimates}}
    found: dict[str, dict[str, Any]] = {}
    for estimate in estimates:
        along, draws = estimate.gradient @ maximum.covariance_factor, values[estimate.variable][:, estimate.index]
        if not np.isnan(draws).any():
            is_smooth = estimate.se > 0 and not estimate.variable.has_steps
            too_narrow = float(np.sqrt(along @ wanted @ along / (along @ own @ along))) if is_smooth else None
            found[estimate.label] = {"too_narrow": too_narrow, **rescaled_fields(draws, level)}

    def rescaled(summaries: dict[str, Summary]) -> dict[str, Summary]:
        return {label: extended(summary, **found.get(label, {})) for label, summary in summaries.items()}

    return updated(posterior, parameters=rescaled(posterior.parameters), derived=rescaled(posterior.derived))


def rescaled_fields(values: Array, level: float) -> dict[str, Any]:
    """Of a quantity's summary, from its values at the stretched draws."""
    ends = tuple(np.quantile(values, equal_tails(level)).tolist())
    return {"robust": ends, "p_positive_robust": float(np.mean(values > 0))}


def _can_be_rescaled(estimate: PointEstimate, robust: Uncertainty) -> bool:
    if estimate.state is not State.REGULAR or estimate.variable.transform is Transform.CIRCULAR:
        return False
    if estimate.variable.has_steps:  # no slope shows which directions it moves in
        return not robust.null_space.size and (robust.inestimable is None or not robust.inestimable.size)
    return bool(robust.standard_errors(estimate.gradient[None])[0] > 0)


def _covariances(intervals: Summariser, level: float) -> tuple[Array, Array]:
    """The posterior's own, and that of its centre's error. In units of the model's standard errors, H is 1."""
    maximum, sandwich, robust = intervals.maximum, intervals.sandwich, intervals.robust
    assert sandwich and robust
    model, root = maximum.model, maximum.covariance_factor
    scores = (
        (robust.critical_value(level) / critical_z(level)) ** 2
        * sandwich.covariance_factor
        @ sandwich.covariance_factor.T
    )
    prior = -root.T @ (model.prior + model.log_jacobian).evaluate(maximum.x, 2).hessian @ root
    precision = _power(np.nan_to_num(prior), 1.0)
    own = np.linalg.inv(np.eye(len(precision)) + precision)
    return own, own @ (scores + precision) @ own


def stretched(points: Array, intervals: Summariser, level: float) -> Array:
    """About their mean, by the linear map that moves them least. What the likelihood does not fix stays as it is."""
    maximum, (own, wanted) = intervals.maximum, _covariances(intervals, level)
    size, free, root = maximum.model.size, maximum.optimum.free, maximum.covariance_factor
    whitened = (points - points.mean(axis=0))[:, free] @ -maximum.optimum.point.hessian @ root[free]
    half, inverse_half = _power(own, 0.5), _power(own, -0.5)
    stretch = inverse_half @ _power(half @ wanted @ half, 0.5) @ inverse_half
    return np.hstack([points[:, :size] + (whitened @ stretch - whitened) @ root.T, points[:, size:]])


def _power(matrix: Array, exponent: float) -> Array:
    """Of the positive part of a symmetric matrix."""
    values, axes = np.linalg.eigh(matrix)
    return np.asarray(axes * np.maximum(values, 0.0) ** exponent @ axes.T)
