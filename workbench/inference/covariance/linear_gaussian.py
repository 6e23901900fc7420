"""The exact t and F distributions of a linear gaussian model."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import fdtrc

from workbench.common.arrays import Array
from workbench.inference.mle.maximum import Maximum
from workbench.inference.uncertainty import Uncertainty
from workbench.likelihood.rowwise.row_term import RowTerm

_PROPORTIONAL = 1e-9  # how far the rows' variances may be from a common factor


@dataclass(frozen=True, eq=False)
class LinearGaussian:
    observations: int
    residual_df: int
    is_coefficient: Array  # of each coordinate

    def of(self, by_model: Uncertainty) -> Uncertainty:
        """Student's t, which rests on RSS/(n − p) where the MLE has RSS/n."""
        return replace(
            by_model,
            covariance_factor=by_model.covariance_factor * np.sqrt(self.observations / self.residual_df),
            df=self.residual_df,
        )

    def f_test(self, statistic: float, df: int) -> float:
        """G = n·log(RSS₀/RSS₁), so F is a function of G."""
        return float(fdtrc(df, self.residual_df, np.expm1(statistic / self.observations) * self.residual_df / df))


def linear_gaussian(maximum: Maximum) -> LinearGaussian | None:
    """A mean that is linear in unbounded coefficients, and a variance that is known up to one free factor."""
    model, x = maximum.model, maximum.x
    if not model.kind.sums_rows or maximum.optimum.boundaries or len(model.likelihood.terms) != 1 or not model.outcomes:
        return None
    mean, variance, observations = model.outcomes[0].mean, model.outcomes[0].variance, model.observations
    if model.outcomes[0].family != "normal" or not isinstance(mean, RowTerm) or not isinstance(variance, RowTerm):
        return None
    coefficients, spread = (
        np.isin(np.arange(model.size), [j for i in term.expr.predictors for j in term.designs[i].columns])
        for term in (mean, variance)
    )
    if not mean.is_linear or spread.sum() != 1 or (coefficients & (spread | model.bounded)).any() or not observations:
        return None
    few = variance.take(slice(0, None, 1 + variance.length // 1000))
    ratios = few.rows(x + 0.3 * spread) / few.rows(x)
    residual_df = observations - (maximum.rank - 1)
    if np.ptp(ratios) > _PROPORTIONAL * ratios.max() or residual_df < 1:
        return None
    return LinearGaussian(observations, residual_df, coefficients)
