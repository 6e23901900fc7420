"""The cumulative hazard of a Cox model, which its partial likelihood leaves out."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from workbench.common.arrays import Array
from workbench.likelihood.partial.cox import Cox

_FEWEST_STEPS = 500  # of a stratum's, before each that thinning may pass over


class Baseline(NamedTuple):
    """From each step on, a row's log cumulative hazard is intercept + (x − mean)·β + error·ε, with ε standard normal.

    The mean is how the baseline moves with the coefficients, and ε its own chance given those.
    """

    ends: Array  # of each stratum's follow-up
    strata: Array  # of each step
    times: Array
    intercepts: Array
    errors: Array
    means: Array

    @classmethod
    def of(cls, cox: Cox, coefficients: Array) -> "Baseline":
        """A further column of the design is an offset."""
        width = len(coefficients)
        hazard, sets, follow_up = (
            cox.hazard(np.append(coefficients, np.ones(len(cox.centre) - width))),
            cox.sets,
            cox.follow_up,
        )
        steps = pd.DataFrame(np.column_stack([hazard.steps, hazard.variances, hazard.slopes[:, :width]]))
        totals, variances, slopes = np.split(steps.groupby(sets.strata).cumsum().to_numpy(), [1, 2], axis=1)
        strata = np.zeros(cox.length, int) if follow_up.strata is None else follow_up.strata
        ends, means = pd.Series(follow_up.stop).groupby(strata).max().to_numpy(), slopes / totals
        intercepts = np.log(totals[:, 0]) + hazard.log_scale + means @ coefficients
        return cls(ends, sets.strata, sets.times, intercepts, np.ravel(np.sqrt(variances) / totals), means)

    def at(self, time: float) -> tuple[Array, Array, Array]:
        """By stratum. The intercept is NaN before its first event, and after its follow-up."""
        steps = np.full(len(self.ends), -1)
        np.maximum.at(steps, self.strata[self.times <= time], np.flatnonzero(self.times <= time))
        is_known = (steps >= 0) & (time <= self.ends)
        return np.where(is_known, self.intercepts[steps], np.nan), self.errors[steps], self.means[steps]

    def thinned(self, most: int) -> "Baseline":
        """Toward so many numbers, as far as each stratum's cumulative hazard stays within a few parts in a thousand."""
        stride = 1 + (self.means.size + 4 * len(self.times)) // most
        earlier_steps = pd.Series(self.strata).groupby(self.strata).cumcount().to_numpy()
        is_kept = earlier_steps % np.minimum(stride, 1 + earlier_steps // _FEWEST_STEPS) == 0
        is_last = np.diff(self.strata, append=-1) != 0
        return Baseline(self.ends, *(values[is_kept | is_last] for values in self[1:]))
