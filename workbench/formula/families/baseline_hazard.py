"""The cumulative hazard of a Cox model, which its partial likelihood leaves out.

Within each stratum the baseline H(t) is a sum of steps, one at each time of an event: Breslow's (1972) estimate, with
Efron's correction for ties. It is uncertain in two ways: through the coefficients β, and by the chance of the events
themselves. Both are carried to first order. From each step on, a row with predictors x has

    log H(t | x) = intercept + (x − mean)·β + error·ε,

where −mean is the gradient of the baseline's log in β, and ε is standard normal and independent of β.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from workbench.common.arrays import Array
from workbench.likelihood.partial.cox import Cox

_MOST_SKIPPED = 0.002  # by thinning, in the log of a cumulative hazard
_NUMBERS_PER_STEP = 4  # its stratum, time, intercept and error, beside its means


class BaselineAtTime(NamedTuple):
    """The step that is in force at one time, for each stratum."""

    intercepts: Array  # NaN before the stratum's first event, and after its follow-up
    errors: Array
    means: Array


class Baseline(NamedTuple):
    """The steps of every stratum's baseline. All fields but `ends` and `coefficients` have a row for each step."""

    ends: Array  # of each stratum's follow-up
    strata: Array
    times: Array
    intercepts: Array
    errors: Array
    means: Array
    coefficients: Array  # at which it was estimated

    @classmethod
    def of(cls, cox: Cox, coefficients: Array) -> "Baseline":
        """Return the baseline at these coefficients. A further column of the model's design is an offset."""
        width = len(coefficients)
        hazard = cox.hazard(np.append(coefficients, np.ones(len(cox.centre) - width)))
        steps = pd.DataFrame(np.column_stack([hazard.steps, hazard.variances, hazard.slopes[:, :width]]))
        cumulative = steps.groupby(cox.sets.strata).cumsum().to_numpy()
        totals, variances, slopes = np.split(cumulative, [1, 2], axis=1)
        means = slopes / totals

        strata = np.zeros(cox.length, int) if cox.follow_up.strata is None else cox.follow_up.strata
        ends = np.zeros(strata.max() + 1)
        np.maximum.at(ends, strata, cox.follow_up.stop)
        return cls(
            ends=ends,
            strata=cox.sets.strata,
            times=cox.sets.times,
            intercepts=np.log(totals[:, 0]) + hazard.log_scale + means @ coefficients,
            errors=np.ravel(np.sqrt(variances) / totals),
            means=means,
            coefficients=coefficients,
        )

    def at(self, time: float) -> BaselineAtTime:
        """Return each stratum's last step up to that time."""
        has_passed = self.times <= time
        steps = np.full(len(self.ends), -1)
        np.maximum.at(steps, self.strata[has_passed], np.flatnonzero(has_passed))
        is_known = (steps >= 0) & (time <= self.ends)
        intercepts = np.where(is_known, self.intercepts[steps], np.nan)
        return BaselineAtTime(intercepts, self.errors[steps], self.means[steps])

    def thinned(self, most: int) -> "Baseline":
        """Return it with fewer steps, toward `most` numbers, keeping each hazard within a few parts in a thousand."""
        wanted_stride = 1 + (self.means.size + _NUMBERS_PER_STEP * len(self.times)) // most
        earlier_steps = pd.Series(self.strata).groupby(self.strata).cumcount().to_numpy()
        # The last steps, with few at risk, can be as large a share as the first.
        log_hazards = self.intercepts - self.means @ self.coefficients
        has_grown = np.diff(np.floor(log_hazards / _MOST_SKIPPED), prepend=-np.inf) != 0
        is_last = np.diff(self.strata, append=-1) != 0
        kept = (earlier_steps % wanted_stride == 0) | has_grown | is_last
        return self._replace(
            strata=self.strata[kept],
            times=self.times[kept],
            intercepts=self.intercepts[kept],
            errors=self.errors[kept],
            means=self.means[kept],
        )
