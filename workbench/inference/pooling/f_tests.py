"""Test k restrictions over M completed tables.

Let d̄ be the mean of the tables' own statistics, and d̂ the statistic of all the tables together, on the scale of one.
They differ only by what the missing values add, so

    r = (M + 1)(d̄ − d̂) / (k(M − 1))

estimates the relative increase in variance, and d̂ / (k(1 + r)) is referred to F. With likelihood ratios, and d̂ from the
mean of the tables' log-likelihoods, this is the D4 of Chan and Meng (2022). With Wald statistics under the mean
covariance, and d̂ at the mean estimate, it is the D1 of Li, Raghunathan and Rubin (1991), with D4's degrees of freedom.
"""

from math import inf
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc, chdtri, fdtrc

from workbench.common.arrays import Array
from workbench.inference.uncertainty import pooled_df

_AS_GOOD_AS_INFINITE = 1e9  # degrees of freedom


class FTest(NamedTuple):
    """A pooled test."""

    statistic: float
    df: int
    df_denominator: float

    def p_value(self, boundary: bool = False) -> float:
        """Return the upper tail or, with the null on a boundary, its mean with that of one restriction fewer."""
        if not self.statistic:
            return 1.0
        return (self._tail(self.df) + self._tail(self.df - 1)) / 2 if boundary else self._tail(self.df)

    def _tail(self, df: int) -> float:
        total = self.statistic * self.df
        if not df:
            return 0.0
        if self.df_denominator > _AS_GOOD_AS_INFINITE:
            return float(chdtrc(df, total))
        return float(fdtrc(df, self.df_denominator, total / df))

    @property
    def as_chi_square(self) -> float:
        """The likelihood ratio statistic of complete data that would have the same p-value."""
        p = self.p_value()
        return float(chdtri(self.df, p)) if p else self.statistic * self.df


def f_test(of_tables: Array, together: float, df: int, complete_df: float = inf) -> FTest:
    """Return the test, given the tables' statistics and d̂. `complete_df` is the denominator's in one table."""
    count = len(of_tables)
    increase = max((count + 1) * (of_tables.mean() - together) / (df * (count - 1)), 0.0)
    df_denominator = pooled_df(np.array(increase / (1 + increase)), df * (count - 1), complete_df)
    return FTest(float(together / (df * (1 + increase))), df, float(df_denominator))
