"""Power-scaling sensitivity: how far a posterior moves when the prior or the likelihood is raised to a power near 1.

Under the power α, each draw has the weight p^(α − 1), where p is that component's density. The sensitivity is the rate
at which a quantity's weighted distribution moves away from its unweighted one, by the cumulative Jensen-Shannon
distance. ArviZ computes it. See Kallioinen, Paananen, Bürkner and Vehtari (2024).
"""

import numpy as np

from workbench.common.arrays import Array
from workbench.posterior.arviz import array_stats

_POWERS = (0.99, 1.01)
_CONSTANT_RANGE = 1e-9  # of a log density that varies only by rounding, as a flat prior's does


def power_scaling(values: Array, log_component: Array) -> Array:
    """Return each quantity's sensitivity to one component of the posterior.

    Parameters
    ----------
    values
        By chain, draw and quantity.
    log_component
        The log prior or the log-likelihood of each draw, with one chain after another.
    """
    if np.ptp(log_component) < _CONSTANT_RANGE:
        return np.zeros(values.shape[-1])
    by_quantity = np.moveaxis(values, -1, 0)
    lower, upper = (
        np.broadcast_to((weights / weights.sum()).reshape(values.shape[:2]), by_quantity.shape)
        for weights in _weights_under_powers(log_component)
    )
    return np.asarray(array_stats.power_scale_sense(by_quantity, lower, upper, *_POWERS))


def _weights_under_powers(log_component: Array) -> list[Array]:
    """Return the draws' unnormalised weights under each power, Pareto-smoothed where they can be."""
    try:
        return [np.exp(array_stats.power_scale_lw(log_component, alpha=power)) for power in _POWERS]
    except ValueError:  # ArviZ's answer to draws that repeat, and so have no tail to smooth
        return [np.exp((power - 1) * (log_component - log_component.min())) for power in _POWERS]
