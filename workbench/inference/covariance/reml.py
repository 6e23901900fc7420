"""Restricted maximum likelihood (REML) for a linear gaussian mixed model, with Satterthwaite's degrees of freedom.

With the coefficients β and the variance parameters θ, the criterion (Patterson and Thompson, 1971) is

    ℓ_R(β, θ) = ℓ(β, θ) − ½ log det S(θ),

where S = XᵀV⁻¹X is the coefficients' information given θ. No X or V is formed: S comes from differences of the joint
density's gradient, which are exact because that density is quadratic.

A combination cᵀβ has the variance v(θ) = cᵀS⁻¹c, and 2v²/var(v) degrees of freedom (Satterthwaite, 1946), with var(v)
by the delta method. An F test pools those of its independent contrasts, as in Fai and Cornelius (1996).
"""

from dataclasses import dataclass, field, replace
from math import inf
from typing import NamedTuple

import numpy as np
from scipy.linalg import helmert

from workbench.common.arrays import Array
from workbench.inference.irregular.boundary import climb
from workbench.inference.mle.maximum import Maximum
from workbench.inference.mle.starts import starts_along_spreads
from workbench.inference.uncertainty import Uncertainty
from workbench.likelihood.finite_differences import with_differenced_hessian
from workbench.likelihood.marginal.laplace import Marginal, Mode
from workbench.likelihood.term import Point

_SAME_HESSIAN = 1e-9  # a relative difference between two Hessians of the latents
_QUADRATIC = 1e-4  # a relative difference between the information over a step, and over twice that
_DIFFERENCE_STEP = 3e-3  # of the variance parameters: in standard errors, and at most so much in their logarithms
_NO_VARIANCE = 1e-12  # of an estimate of the variance parameters, in some direction
_NOT_INVOLVED = 1e-3  # a variance parameter's part in a restriction that was found numerically
_MOST_DF = 1e7  # beyond which they are rounding error, and t is normal


class FTest(NamedTuple):
    """The result of an F test."""

    p: float
    denominator_df: float


@dataclass(frozen=True, eq=False)
class Reml:
    """A fit by REML.

    Attributes
    ----------
    maximum
        That of the restricted likelihood.
    is_coefficient
        For each coordinate, whether it is in β.
    covariance_factor
        A factor of S⁻¹, the coefficients' covariance given the variance parameters.
    covariance_changes
        For each principal direction of the variance parameters, the matrix by which S⁻¹ changes over one standard
        error, in the coordinates of the factor's columns.
    inflation
        The factor by which `covariance_factor` has been widened, if it has been.
    """

    maximum: Maximum
    is_coefficient: Array
    covariance_factor: Array
    covariance_changes: Array
    inflation: float | None = field(default=None, kw_only=True)

    @property
    def with_latents(self) -> Array:
        """Return the estimates, followed by the latent variables at their mode."""
        mode = Marginal(self.maximum.model).mode(self.maximum.x)
        assert mode is not None
        return mode.x

    def uncertainty(self, gradient: Array) -> Uncertainty:
        """Return the uncertainty, with its degrees of freedom, for the one function of β that has this gradient."""
        df = self._df(gradient @ self.covariance_factor)
        return Uncertainty(self.maximum.x, self.covariance_factor, self.maximum.null_space, df)

    def f_test(self, rows: Array, absent: Array, origin: Array | float = 0.0) -> FTest | None:
        """Return the F test of rows·(x − origin) = 0, or None if that involves a variance or restricts nothing.

        Parameters
        ----------
        rows
            The gradients of the quantities that are tested.
        absent
            The gradients of those that are zero under both hypotheses, as the interactions that contain a term are in
            a type II test.
        """
        scale, factor = self.maximum.inner_curvature.scale, self.covariance_factor
        parts = np.abs(np.vstack([rows, absent])) / scale
        if (parts[:, ~self.is_coefficient] > _NOT_INVOLVED * parts.max(axis=1, keepdims=True)).any():
            return None
        rows = rows * self.is_coefficient
        absent = absent * self.is_coefficient
        by_model = Uncertainty(self.maximum.x, factor, self.maximum.null_space)
        given = by_model.testable(absent, scale)
        together = by_model.testable(np.vstack([absent, rows]), scale)
        numerator_df = len(together) - len(given)
        if numerator_df <= 0:
            return None

        # Satterthwaite's df depend on the basis. That of the coefficients is the usual one, if they are independent.
        if len(together) != len(absent) + len(rows):
            rows = together
        regression_on_given, *_ = np.linalg.lstsq((given @ factor).T, (rows @ factor).T)
        rows = rows - regression_on_given.T @ given

        # The statistic is the sum of the squared t statistics of independent contrasts.
        left, errors, whitened_contrasts = np.linalg.svd(rows @ factor, full_matrices=False)
        t_statistics = left.T[:numerator_df] @ rows @ (self.maximum.x - origin) / errors[:numerator_df]
        statistic = float((t_statistics**2).sum())
        df = _pooled_df(np.array([self._df(contrast) for contrast in whitened_contrasts[:numerator_df]]))
        return FTest(replace(by_model, df=df).p_value(statistic, numerator_df), df)

    def _df(self, whitened: Array) -> float:
        """Return Satterthwaite's 2v²/var(v) for a contrast, given its gradient times the covariance factor."""
        variance_of_variance = float(((self.covariance_changes @ whitened @ whitened) ** 2).sum())
        if not variance_of_variance:
            return inf
        df = 2 * float(whitened @ whitened) ** 2 / variance_of_variance
        return df if df < _MOST_DF else inf


def _pooled_df(dfs: Array) -> float:
    """Return the denominator's df of the F distribution whose mean is that of independent t² with these df."""
    if dfs.min() <= 2 or dfs.min() == inf:  # a t² on so few has no mean
        return float(dfs.min())
    return float(2 + 1 / np.mean(1 / (dfs - 2)))


class _RestrictedLikelihood:
    """The objective ℓ_R. `steps` are columns that span the coefficients, each about one standard error long."""

    def __init__(self, marginal: Marginal, is_coefficient: Array, steps: Array) -> None:
        self.marginal = marginal
        self.is_coefficient = is_coefficient
        self.steps = steps
        self._to_steps = np.linalg.pinv(steps) * steps.any(axis=1)
        # A simplex with the mean and the covariance of a standard normal: it averages a quadratic exactly.
        corner_count = steps.shape[1] + 1
        self._simplex = helmert(corner_count) * np.sqrt(corner_count)

    def covariance(self, x: Array) -> Array:
        """Return S⁻¹ along the steps."""
        mode = self.marginal.mode(x)
        assert mode is not None
        information, _ = self.marginal.profiled(mode.x, mode.factor, self.steps)
        return np.linalg.inv(information)

    def evaluate(self, x: Array, order: int) -> Point:
        point = self._at(x, min(order, 1))
        # At a correlation of ±1 the slope by it may not exist, though the other curvatures do.
        if order < 2 or not np.isfinite(point.value):
            return point
        return with_differenced_hessian(point, lambda near: self._at(near, 1).gradient, self.is_coefficient)

    def _at(self, x: Array, order: int) -> Point:
        """Return the value and, if `order` is 1, the gradient and the coefficients' block of the Hessian."""
        point, mode = self.marginal.at(x, order)
        if mode is None:
            return point
        information, moves = self.marginal.profiled(mode.x, mode.factor, self.steps)
        if not np.isfinite(information).all():
            return self.marginal.undefined_point(x)
        values, vectors = np.linalg.eigh(information)
        if values[0] <= 0:
            return self.marginal.undefined_point(x)
        value = point.value - float(np.log(values).sum()) / 2
        if order == 0:
            return Point(x, value)

        # REML integrates the coefficients out, so its gradient is the likelihood's, averaged over them.
        joint = self.marginal.joint
        corners = mode.x + (moves @ (vectors / np.sqrt(values)) @ self._simplex).T
        mean_gradient = np.mean([joint.evaluate(corner, 1).gradient[: len(x)] for corner in corners], axis=0)
        correction = (mean_gradient - joint.evaluate(mode.x, 1).gradient[: len(x)]) * ~self.is_coefficient
        return Point(x, value, point.gradient + correction, -self._to_steps.T @ information @ self._to_steps)


def reml_of(maximum: Maximum) -> Reml | None:
    """Return the fit by REML, starting from that by maximum likelihood.

    It is None unless the model is a gaussian mixed model with a mean that is linear in unbounded coefficients, and the
    search converges.
    """
    model = maximum.model
    if not model.kind.is_gaussian_integral or any(outcome.family != "normal" for outcome in model.outcomes):
        return None
    marginal = Marginal(model)
    start = maximum.optimum.inside
    is_coefficient = _leaves_the_variances(marginal)
    if not is_coefficient.any() or (is_coefficient & model.bounded).any():
        return None
    mode = marginal.mode(start)
    if mode is None:
        return None
    steps = maximum.conditional_factor(is_coefficient)
    if not steps.size or not _is_quadratic_along(marginal, mode, steps):
        return None

    objective = _RestrictedLikelihood(marginal, is_coefficient, steps)
    ends = [climb(objective, each, model.bounded) for each in (start, *starts_along_spreads(model, start))]
    optimum = max((end for end in ends if end.converged), key=lambda end: end.value, default=None)
    if optimum is None:
        return None
    restricted = Maximum(model, objective, optimum, [])
    factor_along_steps = np.linalg.cholesky(objective.covariance(optimum.x))
    changes = _covariance_changes(objective, restricted, factor_along_steps)
    return Reml(restricted, is_coefficient, steps @ factor_along_steps, changes)


def _leaves_the_variances(marginal: Marginal) -> Array:
    """Return, for each coordinate, whether it leaves the latents' Hessian as it is, as a coefficient does.

    That is tried at an arbitrary point, since at the model's start a zero could hide a dependence.
    """
    model = marginal.model
    x = model.start + np.random.default_rng(0).uniform(-0.3, 0.3, len(model.start))
    here = marginal.information_at(x)
    moved = (marginal.information_at(x + 0.5 * (np.arange(len(x)) == axis)) for axis in range(model.size))
    return np.array([np.allclose(there, here, rtol=_SAME_HESSIAN, atol=0) for there in moved], bool)


def _is_quadratic_along(marginal: Marginal, mode: Mode, steps: Array) -> bool:
    """Return whether the information is the same over one step forward as over two steps back."""
    forward, _ = marginal.profiled(mode.x, mode.factor, steps)
    backward, _ = marginal.profiled(mode.x, mode.factor, -2 * steps)
    return np.allclose(forward, backward / 4, rtol=_QUADRATIC, atol=_QUADRATIC)


def _covariance_changes(objective: _RestrictedLikelihood, restricted: Maximum, factor_along_steps: Array) -> Array:
    """Return `Reml.covariance_changes`, by central differences."""
    whiten = np.linalg.inv(factor_along_steps)
    factor_of_variances = restricted.covariance_factor * ~objective.is_coefficient[:, None]
    directions, errors, _ = np.linalg.svd(factor_of_variances, full_matrices=False)
    changes = [np.zeros_like(factor_along_steps)]  # so that the array has its shape even if no variance is free
    for direction, error in zip(directions.T[errors**2 > _NO_VARIANCE], errors, strict=False):
        step = _DIFFERENCE_STEP * min(error, 1.0)
        # Long steps keep rounding out where the variances differ greatly, and Richardson's rule keeps their error out.
        up, down, twice_up, twice_down = (
            objective.covariance(restricted.x + multiple * step * direction) for multiple in (1, -1, 2, -2)
        )
        changes.append(whiten @ (8 * (up - down) - (twice_up - twice_down)) @ whiten.T * error / (12 * step))
    return np.array(changes)
