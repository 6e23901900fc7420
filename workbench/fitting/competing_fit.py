"""Take from the fit of a competing event's hazard what the event's cumulative incidence needs of it."""

import numpy as np

from workbench.common.arrays import Array
from workbench.fitting.frequentist.mle_fit import MleFit
from workbench.fitting.frequentist.summariser import Summariser
from workbench.fitting.parameters import parameters_of
from workbench.formula.over_time.competing_cause import CompetingCause, JointSandwich
from workbench.formula.regression import Regression
from workbench.inference.covariance.sandwich import meat_between
from workbench.likelihood.model import CompiledModel

_NO_SPREAD = 1e-5  # a singular value of a whitened sandwich's factor, as a share of the largest


def has_finite_maximum(mle: MleFit) -> bool:
    """Return whether every estimate is finite and inside its range, as the delta method across two fits needs."""
    maximum = mle.maximum
    if maximum is None or maximum.separation or mle.record.status not in ("ok", "unidentified"):
        return False
    return not any(np.isinf(estimate.value) for estimate in mle.estimates)


def competing_cause(
    event: MleFit, mle: MleFit, model: CompiledModel, regression: Regression, points: Array | None
) -> CompetingCause | None:
    """Return the competing cause, or None unless both fits have a finite maximum.

    `event` is the event's own fit. The other arguments are the competing cause's, with any sound draws as `points`.
    """
    summariser = mle.summariser
    if not (summariser and event.summariser and has_finite_maximum(event) and has_finite_maximum(mle)):
        return None
    uncertainty = summariser.as_reported(summariser.by_model, model, regression)
    return CompetingCause(
        uncertainty.point,
        uncertainty.covariance_factor,
        uncertainty.null_space,
        baseline=mle.targets(model, regression).baseline,
        sandwich=_joint_sandwich(event.summariser, summariser, uncertainty.covariance_factor),
        draws=None if points is None else parameters_of(model, regression).rows(points),
    )


def _joint_sandwich(event: Summariser, competing: Summariser, factor: Array) -> JointSandwich | None:
    """Return the competing cause's robust covariance, as the part that goes with the event's errors and the rest.

    `factor` is that of its covariance by the model, which whitens its scores.
    """
    if event.sandwich is None or competing.sandwich is None:
        return None
    between = meat_between(competing.maximum, event.maximum)
    shared = between @ np.linalg.pinv(event.sandwich.covariance_factor, _NO_SPREAD).T
    whole = competing.sandwich.covariance_factor
    variances, axes = np.linalg.eigh(whole @ whole.T - shared @ shared.T)
    own = axes * np.sqrt(np.maximum(variances, 0.0)) @ axes.T
    return JointSandwich(factor @ shared, factor @ own, factor @ competing.sandwich.inestimable)
