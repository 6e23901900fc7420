"""The peaks of a parameter's integrated likelihood, where the model has several.

Its curve follows one peak and the draws may have seen only that one, as when a prior says which class of a mixture is
which. Another prior can give weight to the others, and the page must know when it does.
"""

import numpy as np

from workbench.common.arrays import Array
from workbench.inference.mle.maximum import Maximum
from workbench.likelihood.term import Objective, Point
from workbench.optimize.curvature import Curvature
from workbench.posterior.samplers.modes import is_distinct, log_mass, regular_mode
from workbench.results.records.prior_curves import Peak

_MOST_STARTS = 4  # beside the maximum


def likelihood_peaks(
    maximum: Maximum, integrand: Objective, direction: Array, posterior_mean: Array
) -> tuple[Peak, ...]:
    """Return the integrand's peaks along a direction, with the posterior's own first, or none if it has only one."""
    standard_errors = np.linalg.norm(maximum.covariance_factor, axis=1)
    others = [x for x in (*maximum.ties, *maximum.lower_points) if (np.abs(x - maximum.x) > standard_errors).any()]
    if not others:
        return ()
    modes: list[Point] = []
    for start in (posterior_mean, maximum.x, *others[:_MOST_STARTS]):
        mode = regular_mode(integrand, start, maximum.model.bounded)
        if mode is not None and is_distinct(mode, modes):
            modes.append(mode)
    if len(modes) < 2:
        return ()
    return tuple(
        Peak(
            place=float(direction @ mode.x),
            sd=float(np.linalg.norm(direction @ Curvature.at(mode).covariance_factor)),
            log_mass=log_mass(mode) - log_mass(modes[0]),
        )
        for mode in modes
    )
