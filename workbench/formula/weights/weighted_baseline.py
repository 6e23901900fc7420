"""The uncertainty of a Cox model's baseline hazard under sampling or propensity weights (Lin, 2000).

The error of the log baseline at a time, with the coefficients held, is a total over the rows, and so is that of the
coefficients. The weighting gives their joint covariance. A `Baseline` takes the two as independent, so the part of the
first that goes with the coefficients is moved into its slopes by them, and only the rest is its own error.

That takes a pass over the rows for each time. So it is done at the time of the risks and at a few dozen others, and
carried to the steps between them by interpolation.
"""

import numpy as np

from workbench.common.arrays import Array
from workbench.formula.families.baseline_hazard import Baseline
from workbench.likelihood.partial.cox import Cox
from workbench.likelihood.weighting import Weighting

_MOST_TIMES = 32  # in each stratum, beside that of the risks
_NO_SPREAD = 1e-5  # a singular value of the coefficients' whitened parts, as a share of the largest


def weighted_baseline(
    baseline: Baseline, cox: Cox, weighting: Weighting, factor: Array, time: float | None
) -> Baseline:
    """Return the baseline with errors that allow for the weighting.

    `factor` is that of the inverse of the coefficients' weighted information, and `time` is that of the risks.
    """
    width = len(baseline.coefficients)
    with_offset = np.append(baseline.coefficients, np.ones(len(cox.centre) - width))
    scores = cox.residuals(with_offset)[:, :width] * weighting.weights[:, None]
    whitened_parts = weighting.parts(scores @ factor)
    regress = np.linalg.pinv(whitened_parts, _NO_SPREAD)
    to_whitened = np.linalg.pinv(factor)

    errors, means = baseline.errors.copy(), baseline.means.copy()
    for stratum in np.unique(baseline.strata):
        steps = np.flatnonzero(baseline.strata == stratum)
        chosen = _chosen_steps(steps, baseline.times, time)
        positions = np.arange(len(baseline.times))[:, None]
        is_summed = (positions >= steps[0]) & (positions <= chosen)
        parts = weighting.parts(cox.hazard_influence(with_offset, is_summed))
        along_coefficients = regress @ parts
        own_errors = np.linalg.norm(parts - whitened_parts @ along_coefficients, axis=0)
        errors[steps] *= np.interp(steps, chosen, own_errors / baseline.errors[chosen])
        for column, slopes in enumerate(to_whitened.T @ along_coefficients):
            means[steps, column] -= np.interp(steps, chosen, slopes)
    intercepts = baseline.intercepts + (means - baseline.means) @ baseline.coefficients
    return baseline._replace(intercepts=intercepts, errors=errors, means=means)


def _chosen_steps(steps: Array, times: Array, time: float | None) -> Array:
    """Return some of a stratum's steps, closer together at first, with the one that is in force at the time."""
    spread = steps[np.round(np.linspace(0, 1, _MOST_TIMES) ** 2 * (len(steps) - 1)).astype(int)]
    in_force = steps[:0] if time is None else steps[times[steps] <= time][-1:]
    return np.union1d(spread, in_force)
