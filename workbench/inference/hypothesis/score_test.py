"""Rao's test of further parameters, from the score and the information where they are zero."""

import numpy as np
from scipy.special import chdtrc

from workbench.common.arrays import Array
from workbench.optimize.curvature import Curvature

_PRECISION = 1e-10


def score_test(score: Array, information: Array, fitted: Array, added: Array) -> float:
    """p, or NaN if the added ones bring nothing new. The fitted ones need only be near their maximum."""

    def form(axes: Array) -> Array:
        root = Curvature(information[np.ix_(axes, axes)], _PRECISION).covariance_factor
        return np.array([((score[axes] @ root) ** 2).sum(), root.shape[1]])

    statistic, df = form(np.append(fitted, added)) - form(fitted)
    return float(chdtrc(df, max(statistic, 0.0))) if df > 0 else np.nan
