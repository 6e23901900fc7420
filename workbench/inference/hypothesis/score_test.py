"""Rao's score test of further parameters, from the score U and the information I where those are zero.

The statistic is UᵀI⁻¹U over all the parameters, less the same over the fitted ones alone. That second term is zero at
their exact maximum, and subtracting it means that they need only be near it, as in Neyman's C(α) test.

Under sampling or propensity weights, I is not the variance of U. The added parameters' score, less its regression on
the fitted ones', is then a total whose covariance the weighting gives (Rao, Scott and Skinner, 1998).
"""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc, fdtrc

from workbench.common.arrays import Array
from workbench.likelihood.weighting import Weighting
from workbench.optimize.curvature import Curvature

_SINGULAR = 1e-10  # a relative eigenvalue of the information, below which a direction is left out


def score_test(score: Array, information: Array, fitted: Array, added: Array) -> float:
    """Return the p value, or NaN if the added parameters are all combinations of the fitted ones.

    Parameters
    ----------
    fitted, added
        The positions in `score` of the parameters of the smaller model, and of those that are tested.
    """

    def quadratic_form_and_rank(axes: Array) -> tuple[float, int]:
        factor = Curvature(information[np.ix_(axes, axes)], _SINGULAR).covariance_factor
        return ((score[axes] @ factor) ** 2).sum(), factor.shape[1]

    larger_form, larger_rank = quadratic_form_and_rank(np.append(fitted, added))
    smaller_form, smaller_rank = quadratic_form_and_rank(fitted)
    df = larger_rank - smaller_rank
    if df <= 0:
        return np.nan
    return float(chdtrc(df, max(larger_form - smaller_form, 0.0)))


def weighted_score_test(scores: Array, information: Array, weighting: Weighting, fitted: Array, added: Array) -> float:
    """Return the p value under a weighting, given each row's weighted score. The rest is as for `score_test`."""
    of_fitted = Curvature(information[np.ix_(fitted, fitted)], _SINGULAR).covariance_factor
    slopes = of_fitted @ (of_fitted.T @ information[np.ix_(fitted, added)])
    left = information[np.ix_(added, added)] - information[np.ix_(added, fitted)] @ slopes
    sizes = np.sqrt(np.maximum(information.diagonal()[added], np.finfo(float).tiny))
    shares, axes = np.linalg.eigh(left / np.outer(sizes, sizes))
    is_new = shares > _SINGULAR
    whitening = axes[:, is_new] / np.sqrt(shares[is_new]) / sizes[:, None]
    test = zero_totals_test((scores[:, added] - scores[:, fitted] @ slopes) @ whitening, weighting)
    return np.nan if test is None else test.p


class TotalsTest(NamedTuple):
    """Wald's test that some totals are zero."""

    statistic: float
    df: int
    p: float


def zero_totals_test(contributions: Array, weighting: Weighting) -> TotalsTest | None:
    """Test that each column's total is zero in the population, or return None if their covariance is singular.

    The columns must be of similar scale. With q totals and d degrees of freedom, the statistic times (d − q + 1)/(dq)
    is referred to F(q, d − q + 1), as Hotelling's T² is (Korn and Graubard, 1990).
    """
    count, design_df = contributions.shape[1], weighting.degrees_of_freedom
    if not 0 < count <= design_df:
        return None
    # The statistic is the squared length of the shortest combination of the parts that gives the totals.
    parts = weighting.parts(contributions)
    combination, _, rank, _ = np.linalg.lstsq(parts.T, contributions.sum(axis=0), np.sqrt(_SINGULAR))
    if rank < count:
        return None
    statistic = float(combination @ combination)
    if np.isinf(design_df):
        return TotalsTest(statistic, count, float(chdtrc(count, statistic)))
    denominator_df = design_df - count + 1
    p = fdtrc(count, denominator_df, statistic * denominator_df / (design_df * count))
    return TotalsTest(statistic, count, float(p))
