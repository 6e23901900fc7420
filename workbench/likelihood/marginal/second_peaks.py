"""Whether the latents have a second peak given the data, which an integral about their mode would leave out.

The search for the mode is begun again from points that are scattered as widely as the latents' own distribution is.
Each independent set that ends at another peak is weighed there by Laplace's method.

Two peaks that have only just merged leave a flat top, whose curvature overstates its width without limit. A search by
Laplace's method is drawn to such parameters. They show in a density that falls far faster than that curvature says.
"""

import numpy as np

from workbench.common.arrays import Array, random_stream
from workbench.likelihood.marginal.laplace import Marginal, Mode

_SEARCHES = 8
_WIDENING = 1.5  # of the latents' own distribution
_WIDENING_GIVEN_DATA = 10.0  # of their distribution given the data, where their own has no mode
_APART = 0.01  # the squared distance of two peaks, in standard deviations
_LOG_NEGLIGIBLE_MASS = np.log(1e-3)  # relative to the mode's
_STEEP_FALL = 5.0  # times a gaussian's, and as much again in log density


def has_second_peak(marginal: Marginal, parameters: Array) -> bool:
    """Return whether, at these parameters, some set of latents has another peak that matters, or two that merge."""
    mode = marginal.mode(parameters)
    if mode is None:
        return False
    own = marginal.reweighted(parameters, 0.0, 1.0)
    centre, widening = (mode, _WIDENING_GIVEN_DATA) if own is None else (own, _WIDENING)
    of_latent = marginal.structure.sets.of_latent
    precisions = mode.information[marginal.structure.pattern.diagonal]
    log_masses = marginal.by_set(mode)

    noise = random_stream(0, "second peaks").standard_normal((len(of_latent), _SEARCHES // 2))
    if _has_flat_top(marginal, mode, noise):
        return True
    for move in widening * centre.factor.correlate(np.hstack([noise, -noise])).T:
        other = marginal.mode_from(centre.x + np.pad(move, (marginal.size, 0)))
        if other is not None:
            is_apart = np.bincount(of_latent, precisions * (other.x - mode.x)[marginal.size :] ** 2) > _APART
            if (marginal.by_set(other) - log_masses > _LOG_NEGLIGIBLE_MASS)[is_apart].any():
                return True
    return False


def _has_flat_top(marginal: Marginal, mode: Mode, noise: Array) -> bool:
    """Return whether some set falls steeply on both sides of its mode, along the columns of standard normal `noise`."""
    of_latent, of_row = marginal.structure.sets
    at_mode = marginal.joint.rows(mode.x)
    for z, move in zip(noise.T, mode.factor.correlate(noise).T, strict=True):
        sides = (mode.x + np.pad(sign * move, (marginal.size, 0)) for sign in (1, -1))
        falls = [np.bincount(of_row, at_mode - marginal.joint.rows(side), of_latent.max() + 1) for side in sides]
        if (np.minimum(*falls) > _STEEP_FALL * (1 + np.bincount(of_latent, z**2) / 2)).any():
            return True
    return False
