"""The values that a family's outcome can take, and the refusal of any other."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from workbench.common.arrays import Array
from workbench.common.errors import InputError


@dataclass(frozen=True)
class Support:
    """A set of values: its name for users, a test of each value, and what to do about one outside it."""

    words: str
    holds: Callable[[Any], Any]
    advice: str = "choose another --family"

    def check(self, values: Array, label: str, family: str, where: Callable[[int], str]) -> None:
        """Refuse the first value outside the support. `label` names the values, and `where` names a row."""
        is_valid = self.holds(values)
        if is_valid.all():
            return
        position = int(np.argmin(is_valid))
        raise InputError(
            f"The {family} family takes {self.words}, but {label} is {values[position]:.15g} in "
            f"{where(position)}. {self._advice_on(values[position])}"
        )

    def _advice_on(self, value: float) -> str:
        if self is SHARE and value in (0, 1):
            return (
                "A share can truly be 0 or 1, and then needs another family. If the shares are counts out of a total, "
                "write cbind(events, non_events). Otherwise use --family gaussian --robust."
            )
        return f"If that is a mistake, correct it. Otherwise {self.advice}."


REAL = Support("finite numbers", lambda y: y == y)
BINARY = Support("0 or 1", lambda y: (y == 0) | (y == 1), "write counts out of a total as cbind(events, non_events)")
COUNT = Support(
    "whole numbers from 0 up",
    lambda y: (y >= 0) & (y % 1 == 0) & (y < 2**53),  # beyond 2⁵³ a float cannot hold every whole number
    "choose another --family. A rate is a count with offset(log(exposure))",
)
POSITIVE = Support("numbers above 0", lambda y: y > 0)
SHARE = Support("numbers strictly between 0 and 1", lambda y: (y > 0) & (y < 1), "write percentages as I(y / 100)")
