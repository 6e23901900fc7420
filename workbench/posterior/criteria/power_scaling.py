"""Power-scaling sensitivity (Kallioinen and others, 2024), by ArviZ: how far a quantity's posterior moves when the
prior or the likelihood is raised to a power near one."""

import numpy as np

from workbench.common.arrays import Array
from workbench.posterior.arviz import array_stats

_POWERS = (0.99, 1.01)


def power_scaling(values: Array, log_component: Array) -> Array:
    """`values` is chain × draw × quantity, and `log_component` has the log prior or likelihood of each draw."""
    if np.ptp(log_component) < 1e-9:
        return np.zeros(values.shape[-1])
    try:
        lower, upper = (np.exp(array_stats.power_scale_lw(log_component, alpha=power)) for power in _POWERS)
    except ValueError:  # ArviZ's answer to draws that repeat, and so have no tail to smooth
        lower, upper = (np.exp((power - 1) * (log_component - log_component.min())) for power in _POWERS)
    by_quantity = np.moveaxis(values, -1, 0)
    weights = (np.broadcast_to((w / w.sum()).reshape(values.shape[:2]), by_quantity.shape) for w in (lower, upper))
    return np.asarray(array_stats.power_scale_sense(by_quantity, *weights, *_POWERS))
