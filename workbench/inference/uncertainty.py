"""This module holds an estimate's sampling distribution as one value, from which Wald intervals and tests follow.

The covariance is kept as a factor L, with V = L·Lᵀ. By the delta method, a quantity with the gradient g has the
standard error ‖gᵀL‖. Quantities with the values v and the gradients G have the Wald statistic vᵀ(G·V·Gᵀ)⁻¹v.

The observed information, the sandwich and the exact theory of gaussian models each make an `Uncertainty`, and so do
Rubin's rules.
"""

from dataclasses import dataclass, replace
from math import inf
from typing import NamedTuple

import numpy as np
from scipy.linalg import orth
from scipy.special import chdtrc, fdtrc, stdtrit

from workbench.common.arrays import Array, Matrix
from workbench.common.confidence import critical_z
from workbench.inference.irregular.limit import Limit

_CANCELLED = 1e-7  # a sum that counts as zero, as a share of its terms' sizes
_NEGLIGIBLE_VARIANCE = 0.05  # a share of a variance that may be missed; it leaves the standard error 2.5% short
_MOST_SHARE = 0.99  # of a variance between imputed tables, so that rounding leaves some degrees of freedom
_RANK_TOLERANCE = 1e-6  # a singular value that counts as zero, among gradients of unit length


class BetweenTables(NamedTuple):
    """The part of a covariance that comes from the differences between several imputed tables."""

    factor: Array
    tables: int


def pooled_df(share: Array, between_df: float, complete_df: float) -> Array:
    """Return Barnard and Rubin's (1999) degrees of freedom, where this share of a variance lies between the tables."""
    reciprocal = share**2 / between_df
    if complete_df < inf:
        reciprocal = reciprocal + (complete_df + 3) / ((complete_df + 1) * complete_df * (1 - share))
    with np.errstate(divide="ignore"):
        return np.asarray(1 / reciprocal)


@dataclass(frozen=True, eq=False)
class Uncertainty:
    """An estimate, and how far it may be from the truth.

    Throughout, directions are columns. Gradients are rows, and may be sparse.

    Attributes
    ----------
    point
        The estimate.
    covariance_factor
        L, such that L·Lᵀ is the covariance.
    null_space
        The directions in which the data do not determine the point.
    df
        The degrees of freedom of the covariance. If they are finite, t and F replace the normal and χ².
    inestimable
        The directions whose variance this estimator of the covariance cannot estimate.
    latent_factor
        A factor of the latent variables' further covariance, given the parameters.
    limit
        Under separation, the way from the point to the supremum.
    is_robust
        Whether the covariance is the sandwich.
    between
        After imputation, a part of the covariance. Each quantity then has degrees of freedom of its own, and `df` are
        those of complete data.
    """

    point: Array
    covariance_factor: Array
    null_space: Array
    df: float = inf
    inestimable: Array | None = None
    latent_factor: Matrix | None = None
    limit: Limit | None = None
    is_robust: bool = False
    between: BetweenTables | None = None

    @property
    def limit_point(self) -> Array:
        """Return the point at which every row has its fitted distribution, including the rows at a limit."""
        return self.point if self.limit is None else self.point + self.limit.step

    def standard_errors(self, gradients: Matrix) -> Array:
        """Return each quantity's standard error, or NaN where the inestimable directions have a real part in it."""
        variances = _variances(gradients, self.covariance_factor) + _variances(gradients, self.latent_factor)
        is_inestimable = _variances(gradients, self.inestimable) > _NEGLIGIBLE_VARIANCE * variances
        return np.sqrt(np.where(is_inestimable, np.nan, variances))

    def determines(self, gradients: Matrix) -> Array:
        """Return whether the data determine each quantity, which they do if it is constant along the null space."""
        slopes = np.abs(gradients @ self.null_space)
        sizes = abs(gradients) @ np.abs(self.null_space)
        return np.asarray((slopes <= _CANCELLED * sizes).all(axis=1))

    def critical_value(self, confidence_level: float) -> float:
        """Return the half-width of a two-sided interval, in standard errors."""
        if self.df == inf:
            return critical_z(confidence_level)
        return float(stdtrit(self.df, (1 + confidence_level) / 2))

    def half_widths(self, gradients: Matrix, confidence_level: float) -> Array:
        """Return half the width of each quantity's symmetric Wald interval."""
        errors = self.standard_errors(gradients)
        if self.between is None:
            return self.critical_value(confidence_level) * errors
        shares = np.divide(
            _variances(gradients, self.between.factor), errors**2, np.zeros_like(errors), where=errors > 0
        )
        return np.asarray(self.pooled_critical_values(shares, confidence_level) * errors)

    def pooled_critical_values(self, shares: Array, confidence_level: float) -> Array:
        """Return `critical_value` for quantities that have these shares of their variance between the tables."""
        assert self.between
        df = pooled_df(np.minimum(shares, _MOST_SHARE), self.between.tables - 1, self.df)
        return np.asarray(stdtrit(df, (1 + confidence_level) / 2))

    def mapped(self, point: Array, jacobian: Array) -> "Uncertainty":
        """Return the uncertainty of a vector function that has this value and this Jacobian at the estimate."""
        return replace(
            self,
            point=point,
            covariance_factor=jacobian @ self.covariance_factor,
            null_space=jacobian @ self.null_space,
            inestimable=None if self.inestimable is None else jacobian @ self.inestimable,
            limit=None if self.limit is None else self.limit.mapped(jacobian),
            between=None if self.between is None else self.between._replace(factor=jacobian @ self.between.factor),
        )

    def testable(self, gradients: Array, scale: Array) -> Array:
        """Return the gradients of as many independent combinations of these quantities as the data determine.

        `scale` is as in `wald_statistic`.
        """
        if not len(gradients):
            return gradients
        return self._testable_combinations(gradients, scale) @ gradients

    def wald_statistic(self, gradients: Array, values: Array, scale: Array) -> tuple[float, int] | None:
        """Test that some linear quantities are all zero. Combinations that the data do not determine are left out.

        Parameters
        ----------
        gradients, values
            Each quantity's gradient, and its estimate.
        scale
            What each coordinate is multiplied by to free it of its units, so that ranks can be judged.

        Returns
        -------
        The statistic and its degrees of freedom, or None if the quantities' covariance is unknown or singular.
        """
        if not len(gradients):
            return 0.0, 0
        combinations = self._testable_combinations(gradients, scale)
        gradients = combinations @ gradients
        values = combinations @ values
        errors = self.standard_errors(gradients)
        if not np.isfinite(errors).all() or not errors.all():
            return None
        # The statistic is the squared length of the shortest move, in standard errors, that accounts for the values.
        correlation_factor = gradients @ self.covariance_factor / errors[:, None]
        move, _, rank, _ = np.linalg.lstsq(correlation_factor, values / errors, _RANK_TOLERANCE)
        if rank < len(values):
            return None
        return float(move @ move), len(values)

    def p_value(self, statistic: float, df: int) -> float:
        """Return a Wald statistic's p-value: by χ², or by F where the covariance has degrees of freedom of its own."""
        if self.df == inf:
            return float(chdtrc(df, statistic))
        return float(fdtrc(df, self.df, statistic / df))

    def _testable_combinations(self, gradients: Array, scale: Array) -> Array:
        """Return the weights, a row for each, of as many independent combinations as the data determine."""
        lengths = np.linalg.norm(gradients / scale, axis=1)
        unit_gradients = gradients / lengths[:, None]
        unit_null_space = self.null_space / np.linalg.norm(self.null_space.T * scale, axis=1)
        combinations, singular_values, _ = np.linalg.svd(unit_gradients @ unit_null_space)
        undetermined_count = (singular_values > _RANK_TOLERANCE).sum()
        determined = combinations[:, undetermined_count:].T
        if len(determined):  # drop those that repeat others
            determined = orth(determined @ unit_gradients / scale, _RANK_TOLERANCE).T @ determined
        return np.asarray(determined / lengths)


def _variances(gradients: Matrix, factor: Matrix | None) -> Array:
    """Return each quantity's variance under the covariance that has this factor, or zero if there is none."""
    if factor is None:
        return np.zeros(1)
    return np.asarray(((gradients @ factor) ** 2).sum(axis=1))
