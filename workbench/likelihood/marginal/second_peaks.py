"""Whether the latents have a second peak given the data, which an integral about their mode would leave out.

The search for the mode is begun again from points that are scattered as widely as the latents' own distribution is.
Each independent set that ends at another peak is weighed there by Laplace's method.
"""

import numpy as np

from workbench.common.arrays import Array, random_stream
from workbench.likelihood.marginal.laplace import Marginal

_SEARCHES = 8
_WIDENING = 1.5  # of the latents' own distribution
_WIDENING_GIVEN_DATA = 10.0  # of their distribution given the data, where their own has no mode
_APART = 0.01  # the squared distance of two peaks, in standard deviations
_LOG_NEGLIGIBLE_MASS = np.log(1e-3)  # relative to the mode's


def has_second_peak(marginal: Marginal, parameters: Array) -> bool:
    """Return whether, at these parameters, some set of latents has another peak with a real share of its integral."""
    mode = marginal.mode(parameters)
    if mode is None:
        return False
    own = marginal.reweighted(parameters, 0.0, 1.0)
    centre, widening = (mode, _WIDENING_GIVEN_DATA) if own is None else (own, _WIDENING)
    of_latent = marginal.structure.sets.of_latent
    precisions = mode.information[marginal.structure.pattern.diagonal]
    log_masses = marginal.by_set(mode)

    noise = random_stream(0, "second peaks").standard_normal((len(of_latent), _SEARCHES // 2))
    for move in widening * centre.factor.correlate(np.hstack([noise, -noise])).T:
        other = marginal.mode_from(centre.x + np.pad(move, (marginal.size, 0)))
        if other is not None:
            is_apart = np.bincount(of_latent, precisions * (other.x - mode.x)[marginal.size :] ** 2) > _APART
            if (marginal.by_set(other) - log_masses > _LOG_NEGLIGIBLE_MASS)[is_apart].any():
                return True
    return False
