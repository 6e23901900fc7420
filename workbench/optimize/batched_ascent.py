"""This module climbs many small problems at once by Newton's method, safeguarded so that the starts may be poor.

The information's eigenvalues are replaced by their sizes, so that every step goes uphill (Nocedal and Wright, 2006,
Numerical Optimization, section 3.4), and a step that fails to gain is shortened. A problem ends when its Newton
decrement is small. That gives the value of a supremum on a boundary or along a ridge too, but does not certify a point.
"""

from collections.abc import Callable

import numpy as np

from workbench.common.arrays import Array
from workbench.optimize.batched_newton import BatchAscent

_MOST_STEPS = 60
_LONGEST_BOUNDED_STEP = 2.0
_SHORTENING = 0.25
_LEAST_EIGENVALUE = 1e-11  # of the information, once that is scaled to a unit diagonal
_ROUNDING = 1e-13  # of a value, relative to its size

type Derivatives = Callable[[Array, Array], tuple[Array, Array, Array]]


def batched_ascent(derivatives: Derivatives, start: Array, bounded: Array, tolerance: float) -> BatchAscent:
    """Climb from each row of `start`, and return where each problem ended. One that cannot begin has the value −∞.

    Parameters
    ----------
    derivatives
        `derivatives(problems, x)` returns the values, the gradients and the information matrices of those problems.
    bounded
        Whether each coordinate reaches the boundary of a range as it goes to infinity. Its steps are limited.
    tolerance
        The Newton decrement below which a problem has converged.
    """
    x = start.copy()
    value, gradient, information = derivatives(np.arange(len(x)), x)
    is_usable = _are_finite(value, gradient, information)
    value[~is_usable] = -np.inf
    converged = np.zeros(len(x), bool)
    lengths = np.ones(len(x))
    active = np.flatnonzero(is_usable)
    for _ in range(_MOST_STEPS):
        factors = covariance_factors(information[active])
        whitened = np.vecmat(gradient[active], factors)
        decrement = np.vecdot(whitened, whitened)
        step = np.matvec(factors, whitened)
        step /= np.abs(step[:, bounded] / _LONGEST_BOUNDED_STEP).max(axis=1, initial=1.0)[:, None]

        is_done = decrement < tolerance
        done, active, step = active[is_done], active[~is_done], step[~is_done]
        value[done] += decrement[is_done] / 2
        converged[done] = True
        if not active.size:
            break

        trial = x[active] + lengths[active, None] * step
        at_trial = derivatives(active, trial)
        gains = _are_finite(*at_trial) & (at_trial[0] >= value[active] - _ROUNDING * np.abs(value[active]))
        for known, new in zip((x, value, gradient, information), (trial, *at_trial), strict=True):
            known[active[gains]] = new[gains]
        lengths[active] = np.where(gains, np.minimum(1.0, 2 * lengths[active]), _SHORTENING * lengths[active])
    return BatchAscent(x, value, information, converged)


def covariance_factors(information: Array) -> Array:
    """Return for each information matrix an L such that L·Lᵀ is its inverse, once it is made positive definite."""
    scale = np.sqrt(np.abs(np.diagonal(information, axis1=1, axis2=2)))
    scale = np.where(scale > 0, scale, 1.0)
    values, vectors = np.linalg.eigh(information / scale[:, :, None] / scale[:, None, :])
    return np.asarray(vectors / scale[:, :, None] / np.sqrt(np.maximum(np.abs(values), _LEAST_EIGENVALUE))[:, None, :])


def _are_finite(value: Array, gradient: Array, information: Array) -> Array:
    return np.asarray(np.isfinite(value + gradient.sum(axis=1) + information.sum(axis=(1, 2))))
