"""The exact t and F distributions of a linear gaussian model.

With n observations and p coefficients, the MLE of the variance is RSS/n, and the unbiased estimate is RSS/(n − p). So
the classical standard errors are the MLE's times √(n/(n − p)). The likelihood ratio statistic for q restrictions is
G = n·log(RSS₀/RSS₁), and so

    F = (exp(G/n) − 1) (n − p)/q.

Such a model is recognised from its graph, so a model that is written by hand has them, just as a formula does.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import fdtrc

from workbench.common.arrays import Array
from workbench.inference.mle.maximum import Maximum
from workbench.inference.uncertainty import Uncertainty
from workbench.likelihood.rowwise.row_term import RowTerm

_TRIED_ROWS = 1000  # the most whose variances are compared
_TRIAL_MOVE = 0.3  # of the spread's coordinate
_PROPORTIONAL = 1e-9  # how far the changes of those variances may be from a common factor


@dataclass(frozen=True, eq=False)
class LinearGaussian:
    """What the exact distributions need to know of a linear gaussian model."""

    observations: int  # n
    residual_df: int  # n − p
    is_coefficient: Array  # for each coordinate

    def of(self, by_model: Uncertainty) -> Uncertainty:
        """Return the uncertainty by Student's t, given that by the observed information."""
        return replace(
            by_model,
            covariance_factor=by_model.covariance_factor * np.sqrt(self.observations / self.residual_df),
            df=self.residual_df,
        )

    def f_test(self, statistic: float, df: int) -> float:
        """Return the exact p value of the likelihood ratio statistic G, for a test of `df` restrictions."""
        return float(fdtrc(df, self.residual_df, np.expm1(statistic / self.observations) * self.residual_df / df))


def linear_gaussian(maximum: Maximum) -> LinearGaussian | None:
    """Return the exact distributions, or None if the model has none.

    It needs one normal outcome, with a mean that is linear in unbounded coefficients, and a variance that is known up
    to one free factor.
    """
    model = maximum.model
    is_plain_sum = model.kind.sums_rows or model.kind.is_partitioned
    if not is_plain_sum or maximum.optimum.boundaries or len(model.likelihood.terms) != 1 or not model.outcomes:
        return None
    outcome = model.outcomes[0]
    mean, variance = outcome.mean, outcome.variance
    if outcome.family != "normal" or not isinstance(mean, RowTerm) or not isinstance(variance, RowTerm):
        return None
    is_coefficient = _enters(mean, model.size)
    is_spread = _enters(variance, model.size)
    if not mean.is_linear or is_spread.sum() != 1 or (is_coefficient & (is_spread | model.bounded)).any():
        return None
    observations = model.observations
    if not observations:
        return None
    residual_df = observations - (maximum.rank - 1)
    if _changes_rows_unequally(variance, maximum.x, is_spread) or residual_df < 1:
        return None
    return LinearGaussian(observations, residual_df, is_coefficient)


def _enters(term: RowTerm, size: int) -> Array:
    """Return, for each of so many coordinates, whether the term depends on it."""
    columns = [column for predictor in term.expr.predictors for column in term.designs[predictor].columns]
    return np.isin(np.arange(size), columns)


def _changes_rows_unequally(variance: RowTerm, x: Array, is_spread: Array) -> bool:
    """Return whether a change of the spread multiplies different rows' variances by different factors."""
    sample = variance.take(slice(0, None, 1 + variance.length // _TRIED_ROWS))
    ratios = sample.rows(x + _TRIAL_MOVE * is_spread) / sample.rows(x)
    return bool(np.ptp(ratios) > _PROPORTIONAL * ratios.max())
