"""Rubin's (1987) rules. Of M estimates with the mean variance W within tables, and the variance B between them,

    T = W + (1 + 1/M)·B

is the variance of their mean, and λ = (T − W)/T is the share of it that the missing values cause. The degrees of
freedom are Barnard and Rubin's (1999), which never exceed those of the complete data.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.linalg import orth

from workbench.common.arrays import Array
from workbench.inference.uncertainty import BetweenTables, Uncertainty, pooled_df


class Pooled(NamedTuple):
    """One quantity over all the tables."""

    estimate: float
    se: float
    df: float
    fmi: float  # the fraction of missing information


def pooled(estimates: Array, errors: Array, complete_df: float) -> Pooled:
    """Return the pooled quantity, given each table's estimate and standard error."""
    count = len(estimates)
    between = (1 + 1 / count) * estimates.var(ddof=1)
    total = np.mean(errors**2) + between
    share = float(between / total)
    df = float(pooled_df(np.array(share), count - 1, complete_df))
    return Pooled(float(estimates.mean()), float(np.sqrt(total)), df, share + (1 - share) * 2 / (df + 3))


def mean_within(uncertainties: Sequence[Uncertainty], point: Array) -> Uncertainty:
    """Return the uncertainty that has the tables' mean covariance W, about a point.

    A direction that any table leaves undetermined is so here too.
    """
    root = np.sqrt(len(uncertainties))
    inestimable = [each.inestimable for each in uncertainties if each.inestimable is not None]
    return replace(
        uncertainties[0],
        point=point,
        covariance_factor=_compressed(np.hstack([each.covariance_factor for each in uncertainties]) / root),
        null_space=_span([each.null_space for each in uncertainties]),
        df=float(np.mean([each.df for each in uncertainties])),
        inestimable=_compressed(np.hstack(inestimable) / root) if inestimable else None,
        limit=None,
    )


def pooled_uncertainty(uncertainties: Sequence[Uncertainty], points: Array, complete_df: float) -> Uncertainty:
    """Return the uncertainty of the mean of the tables' points, whose covariance is T."""
    count = len(points)
    within = mean_within(uncertainties, points.mean(axis=0))
    between = _compressed((points - within.point).T * np.sqrt((1 + 1 / count) / (count - 1)))
    return replace(
        within,
        covariance_factor=_compressed(np.hstack([within.covariance_factor, between])),
        df=complete_df,
        between=BetweenTables(between, count),
    )


def _compressed(factor: Array) -> Array:
    """Return a factor of the same covariance that has no more columns than rows."""
    return np.asarray(np.linalg.qr(factor.T, mode="r").T) if factor.shape[1] > len(factor) else factor


def _span(null_spaces: list[Array]) -> Array:
    """Return directions that span all of these. Rounding is cleared, lest it leave every quantity undetermined."""
    widest = max(null_spaces, key=lambda space: space.shape[1])
    joined = np.hstack(null_spaces)
    if not joined.size:
        return widest
    basis = orth(joined / np.linalg.norm(joined, axis=0), 1e-6)
    return widest if basis.shape[1] == widest.shape[1] else np.where(np.abs(basis) < 1e-9, 0.0, basis)
