"""Choose the round times at which a figure of survival has its ticks, and counts those at risk."""

from typing import NamedTuple

import numpy as np

from workbench.common.arrays import Array
from workbench.common.time_units import UNITS_IN_A_YEAR
from workbench.likelihood.partial.follow_up import FollowUp

_MOST_INTERVALS = 10  # between the ticks
_LEAST_YEARS = 3  # of follow-up, for days to be shown as years
# The steps that the calendar suggests. Beyond the last of them, steps are round multiples of it.
_CALENDAR_STEPS = {
    "hours": (1, 2, 3, 6, 12, 24),
    "days": (1, 2, 7, 14, 30, 60, 90, 180),
    "weeks": (1, 2, 4, 8, 13, 26, 52),
    "months": (1, 2, 3, 6, 12),
}


class TimeAxis(NamedTuple):
    """An axis of time. Its ticks and its end are in the data's own unit."""

    ticks: Array
    end: float
    is_in_years: bool = False  # although the data are in days

    @property
    def unit(self) -> float:
        """The length of the unit in which it is drawn."""
        return UNITS_IN_A_YEAR["days"] if self.is_in_years else 1.0


def time_axis(follow_up: FollowUp, time_unit: str | None) -> TimeAxis:
    """Return the axis that runs from the first entry to the last exit. `time_unit` is such as "days", if known."""
    start = 0.0 if follow_up.start is None else float(follow_up.start.min())
    end = float(follow_up.stop.max())
    least_step = ((end - start) or 1.0) / _MOST_INTERVALS
    year = UNITS_IN_A_YEAR["days"]
    is_in_years = time_unit == "days" and end - start >= _LEAST_YEARS * year
    if is_in_years:
        step = year * _round_step(max(least_step / year, 1.0))
    elif time_unit in _CALENDAR_STEPS and least_step > 1 / 2:
        steps = _CALENDAR_STEPS[time_unit]
        step = next((each for each in steps if each >= least_step), steps[-1] * _round_step(least_step / steps[-1]))
    else:
        step = _round_step(least_step)
    last = np.floor(end / step * (1 + 1e-9))  # the end itself may be a tick
    ticks = step * np.arange(np.floor(start / step), last + 1)
    # Rounding must not put a tick just after the times that are equal to it.
    return TimeAxis(np.array([float(f"{tick:.12g}") for tick in ticks]), end, is_in_years)


def _round_step(least: float) -> float:
    """Return the first of 1, 2, 5, 10 and so on, in any decade, that is at least so large."""
    decade = 10.0 ** np.floor(np.log10(least))
    return float(next(multiple * decade for multiple in (1, 2, 5, 10) if multiple * decade >= least))
