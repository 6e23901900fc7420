"""Times to an event that are only known to lie within intervals, as when it is found at a visit."""

from dataclasses import dataclass

import numpy as np

from workbench.common.arrays import Array


@dataclass(frozen=True, eq=False)
class Intervals:
    """Each row's event came after `left` and no later than `right` or, where the two are equal, just then."""

    left: Array  # 0 if it is only known to have come by `right`
    right: Array  # infinite if it had not come by `left`

    @property
    def is_exact(self) -> Array:
        return np.asarray(self.left == self.right)

    @property
    def has_event(self) -> Array:
        """Whether each row is known to have had the event."""
        return np.asarray(np.isfinite(self.right))

    @property
    def kinds(self) -> dict[str, Array]:
        """The rows that have each kind of time."""
        is_bounded = self.has_event & ~self.is_exact
        return {
            "exact": self.is_exact,
            "left_censored": is_bounded & (self.left == 0),
            "interval_censored": is_bounded & (self.left > 0),
            "right_censored": ~self.has_event,
        }

    @property
    def middles(self) -> Array:
        """A time above 0 that stands for each interval: its middle or, if it has no end, its start."""
        middles = np.where(self.has_event, (self.left + self.right) / 2, self.left)
        return np.where(middles > 0, middles, middles.max())
