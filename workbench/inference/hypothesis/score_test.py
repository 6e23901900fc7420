"""Rao's score test of further parameters, from the score U and the information I where those are zero.

The statistic is UᵀI⁻¹U over all the parameters, less the same over the fitted ones alone. That second term is zero at
their exact maximum, and subtracting it means that they need only be near it, as in Neyman's C(α) test.
"""

import numpy as np
from scipy.special import chdtrc

from workbench.common.arrays import Array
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
