"""The scale on which a quantity with a bounded range is free: the log of a spread, or the logit of a share."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from workbench.common.arrays import Array


class Scale(NamedTuple):
    """A rising map from a range, either of whose ends may be infinite, to the whole line."""

    low: float = -np.inf
    high: float = np.inf

    def forward(self, values: Array) -> Array:
        """Return values on the free scale."""
        low, high = self
        if np.isinf(high):
            return values if np.isinf(low) else np.log(values - low)
        return np.asarray(-np.log(high - values) if np.isinf(low) else logit((values - low) / (high - low)))

    def inverse(self, free: Array) -> Array:
        """Return values on the declared scale."""
        low, high = self
        if np.isinf(high):
            return free if np.isinf(low) else low + np.exp(free)
        return np.asarray(high - np.exp(-free) if np.isinf(low) else low + (high - low) * expit(free))

    def slopes(self, values: Array) -> Array:
        """Return the derivative of each declared value by its free one."""
        low, high = self
        if np.isinf(high):
            return np.ones_like(values) if np.isinf(low) else values - low
        return high - values if np.isinf(low) else (values - low) * (high - values) / (high - low)
