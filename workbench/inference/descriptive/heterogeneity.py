"""How far some estimates y, with known variances v, differ by more than those variances explain.

Weighted least squares on a design X, with the weights w = 1/(v + τ²), leaves the sum of squares Q(τ²) = Σ w r². At the
true τ² it is χ² on n − p degrees of freedom. So Q(0) is Cochran's test, and the τ² that Q does not reject make the
Q-profile interval (Viechtbauer, 2007). I² is τ²/(τ² + s²), where s² is a typical variance (Higgins and Thompson, 2002).
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.linalg import orth
from scipy.optimize import brentq
from scipy.sparse.linalg import spsolve
from scipy.special import chdtrc, chdtri, ndtr, ndtri, stdtr

from workbench.common.arrays import Array

_FEWEST_FOR_EGGER = 10  # studies, below which the test has next to no power
_SAME_ERRORS = 1e-6  # a relative range of the standard errors, in which the funnel has no slope to test
_ROUNDING = 1e-13  # of the residuals, as a share of the estimates


@dataclass(frozen=True, eq=False)
class Estimates:
    """Estimates with their variances, and the design of their mean."""

    values: Array
    variances: Array
    design: Array

    @cached_property
    def _basis(self) -> Array:
        """Orthonormal columns that span the design, once its rows are divided by their standard errors."""
        weighted = self.design / np.sqrt(self.variances)[:, None]
        lengths = np.linalg.norm(weighted, axis=0)
        return np.asarray(orth(weighted[:, lengths > 0] / lengths[lengths > 0])) if lengths.any() else weighted[:, :0]

    @property
    def df(self) -> int:
        """The degrees of freedom of Q."""
        return int(len(self.values) - self._basis.shape[1])

    def q(self, tau2: float = 0.0) -> float:
        """Return the weighted sum of squared residuals, given the variance of the true effects."""
        standardised = self.values / np.sqrt(self.variances + tau2)
        basis = self._basis * np.sqrt(self.variances / (self.variances + tau2))[:, None]
        residuals = standardised - basis @ np.linalg.solve(basis.T @ basis, basis.T @ standardised)
        return float(residuals @ residuals)

    @property
    def p(self) -> float | None:
        """The p-value of Cochran's test, if it has any degrees of freedom."""
        return float(chdtrc(self.df, self.q())) if self.df else None

    @cached_property
    def typical_variance(self) -> float:
        """s² = (n − p) / Σ (1 − h)/v, where h is a row's leverage."""
        leverages = (self._basis**2).sum(axis=1)
        return self.df / float(((1 - leverages) / self.variances).sum()) if self.df else np.nan

    def i2(self, tau: Array | float) -> Array:
        """Return the share of a typical estimate's variance that is between studies."""
        return np.asarray(1 - self.typical_variance / (np.square(tau) + self.typical_variance))

    def q_profile(self, confidence_level: float) -> tuple[float, float] | None:
        """Return the interval of τ, or None if the estimates agree so well that Q rejects every τ, even zero."""
        tail = (1 - confidence_level) / 2
        high = self._tau_at(chdtri(self.df, 1 - tail))
        return (self._tau_at(chdtri(self.df, tail)), high) if high else None

    def _tau_at(self, q: float) -> float:
        if self.q() <= q:
            return 0.0
        # Q(τ²) is at most Q(0)·max(v)/τ², which bounds the root.
        highest = float(np.sqrt(self.q() * self.variances.max() / q))
        return float(brentq(lambda tau: self.q(tau**2) - q, 0.0, highest, xtol=1e-12 * highest))

    def p_egger(self) -> float | None:
        """Return the p-value of the slope of the estimates on their standard errors, by weighted least squares."""
        errors = np.sqrt(self.variances)
        if len(errors) < _FEWEST_FOR_EGGER or np.ptp(errors) < _SAME_ERRORS * errors.max():
            return None
        with_slope = Estimates(self.values, self.variances, np.column_stack([self.design, errors]))
        if with_slope.q() <= _ROUNDING**2 * (self.values**2 / self.variances).sum():  # no scatter to judge it by
            return None
        t_squared = max(self.q() - with_slope.q(), 0.0) / (with_slope.q() / with_slope.df)
        return float(2 * stdtr(with_slope.df, -np.sqrt(t_squared)))


def pooling_weights(variances: Array, groupings: list[tuple[Array, float]]) -> Array:
    """Return each row's share in the pooled effect, which is proportional to V⁻¹1.

    Each grouping is its rows' codes, with the standard deviation of its random intercepts. By Woodbury's identity,
    V⁻¹ = W − WZ(I + ZᵀWZ)⁻¹ZᵀW, so no matrix of rows by rows is formed.
    """
    weights = 1 / variances
    if groupings:
        rows = np.arange(len(variances))
        z = sparse.hstack([sparse.csr_array((np.full(len(rows), sd), (rows, codes))) for codes, sd in groupings])
        information = sparse.eye_array(z.shape[1]) + z.T @ sparse.diags_array(weights) @ z
        weights = weights * (1 - z @ spsolve(information.tocsc(), z.T @ weights))
    return np.asarray(weights / weights.sum())


def predictive_interval(means: Array, spreads: Array, confidence_level: float) -> tuple[float, float]:
    """Return the equal-tailed interval of an even mixture of normals, as of a new study's effect over the draws."""

    def quantile(share: float) -> float:
        of_each = means + ndtri(share) * spreads
        return float(brentq(lambda x: ndtr((x - means) / spreads).mean() - share, of_each.min(), of_each.max()))

    tail = (1 - confidence_level) / 2
    return quantile(tail), quantile(1 - tail)
