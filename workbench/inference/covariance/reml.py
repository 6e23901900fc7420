"""REML for a linear gaussian mixed model, with Satterthwaite's degrees of freedom.

The criterion is the log-likelihood less ½ log det S, where S is the coefficients' information given the variances.
"""

from dataclasses import dataclass, replace
from math import inf

import numpy as np
from scipy.linalg import helmert

from workbench.common.arrays import Array
from workbench.inference.irregular.boundary import climb
from workbench.inference.mle.maximum import Maximum
from workbench.inference.uncertainty import Uncertainty
from workbench.likelihood.finite_differences import with_differenced_hessian
from workbench.likelihood.integration import GAUSSIAN
from workbench.likelihood.marginal.laplace import Marginal
from workbench.likelihood.term import Point

_SAME = 1e-9  # relative, between two Hessians of the latents
_QUADRATIC = 1e-4  # relative, between the information over a step and over twice that
_STEP = 3e-3  # of the variances, for central differences: in standard errors, and at most in their logarithms
_RANK = 1e-12  # a variance, as a share of the largest
_NOT_INVOLVED = 1e-3  # a variance's part in a restriction that was found numerically
_MOST_DF = 1e7  # beyond which they are rounding error, and t is normal


class _Restricted:
    def __init__(self, marginal: Marginal, is_coefficient: Array, steps: Array) -> None:
        self.marginal, self.is_coefficient, self.steps = marginal, is_coefficient, steps
        self._duals, count = np.linalg.pinv(steps) * steps.any(axis=1), steps.shape[1]
        # A simplex with the mean and the covariance of a standard normal: it averages a quadratic exactly.
        self._corners = helmert(count + 1) * np.sqrt(count + 1)

    def covariance(self, x: Array) -> Array:
        """Of the coefficients, along the steps."""
        mode = self.marginal.mode(x)
        assert mode is not None
        return np.linalg.inv(self.marginal.profiled(mode.x, mode.factor, self.steps)[0])

    def _at(self, x: Array, order: int) -> Point:
        point, mode = self.marginal.at(x, order)
        if mode is None:
            return point
        information, moves = self.marginal.profiled(mode.x, mode.factor, self.steps)
        if not np.isfinite(information).all() or (values_and_vectors := np.linalg.eigh(information))[0][0] <= 0:
            return self.marginal.nowhere(x)
        values, vectors = values_and_vectors
        value, joint = point.value - float(np.log(values).sum()) / 2, self.marginal.joint
        if order == 0:
            return Point(x, value)
        # REML integrates the coefficients out, so its gradient is the likelihood's, averaged over them.
        corners = mode.x + (moves @ (vectors / np.sqrt(values)) @ self._corners).T
        mean = np.mean([joint.evaluate(corner, 1).gradient[: len(x)] for corner in corners], axis=0)
        change = (mean - joint.evaluate(mode.x, 1).gradient[: len(x)]) * ~self.is_coefficient
        return Point(x, value, point.gradient + change, -self._duals.T @ information @ self._duals)

    def evaluate(self, x: Array, order: int) -> Point:
        point = self._at(x, min(order, 1))
        if order < 2 or not point.finite:
            return point
        return with_differenced_hessian(point, lambda near: self._at(near, 1).gradient, self.is_coefficient)


@dataclass(frozen=True, eq=False)
class Reml:
    maximum: Maximum  # of the restricted likelihood
    is_coefficient: Array  # of each coordinate
    root: Array  # of the coefficients' covariance, given the variances
    changes: Array  # of that covariance, on the root's columns, with one SE of the variances in each direction

    def _df(self, reach: Array) -> float:
        wobble = float(((self.changes @ reach @ reach) ** 2).sum())
        df = 2 * float(reach @ reach) ** 2 / wobble if wobble else inf
        return df if df < _MOST_DF else inf

    def uncertainty(self, gradient: Array) -> Uncertainty:
        """For the one function of the coefficients that has this gradient."""
        return Uncertainty(self.maximum.x, self.root, self.maximum.null_space, self._df(gradient @ self.root))

    def f_test(self, rows: Array, absent: Array, origin: Array | float = 0.0) -> tuple[float, float] | None:
        """p and the denominator's df, for rows·(x − origin) = 0 given that the same holds of `absent`."""
        sizes = np.abs(np.vstack([rows, absent])) / (scale := self.maximum.inner_curvature.scale)
        if (sizes[:, ~self.is_coefficient] > _NOT_INVOLVED * sizes.max(axis=1, keepdims=True)).any():
            return None
        rows, absent, gap = rows * self.is_coefficient, absent * self.is_coefficient, self.maximum.x - origin
        by_model = Uncertainty(self.maximum.x, self.root, self.maximum.null_space)
        given, both = (by_model.testable(own, scale) for own in (absent, np.vstack([absent, rows])))
        if (count := len(both) - len(given)) <= 0:
            return None
        # Satterthwaite's df depend on the basis. That of the coefficients themselves is the usual one.
        rows = rows if len(both) == len(absent) + len(rows) else both
        rows = rows - np.linalg.lstsq((given @ self.root).T, (rows @ self.root).T)[0].T @ given
        turns, errors, reaches = (part[:count] for part in _svd(rows @ self.root))
        statistic = float(((turns @ rows @ gap / errors) ** 2).sum())
        df = _pooled(np.array([self._df(reach) for reach in reaches]))
        return replace(by_model, df=df).p_value(statistic, count), df


def _svd(matrix: Array) -> tuple[Array, Array, Array]:
    left, sizes, right = np.linalg.svd(matrix, full_matrices=False)
    return left.T, sizes, right


def _pooled(dfs: Array) -> float:
    """Fai and Cornelius's: those of the F that has the mean of these independent t²."""
    if dfs.min() <= 2 or dfs.min() == inf:
        return float(dfs.min())
    return float(2 + 1 / np.mean(1 / (dfs - 2)))


def reml_of(maximum: Maximum) -> Reml | None:
    """None unless the likelihood is gaussian, with a mean that is linear in unbounded coefficients."""
    model = maximum.model
    if model.kind != GAUSSIAN or any(outcome.family != "normal" for outcome in model.outcomes):
        return None
    marginal, start = Marginal(model), maximum.optimum.inside
    is_coefficient = _leaves_the_variances(marginal, maximum)
    if not is_coefficient.any() or (is_coefficient & model.bounded).any() or (mode := marginal.mode(start)) is None:
        return None
    if not (steps := maximum.conditional_factor(is_coefficient)).size:
        return None
    near, far = (marginal.profiled(mode.x, mode.factor, reach * steps)[0] / reach**2 for reach in (1, -2))
    if not np.allclose(near, far, rtol=_QUADRATIC, atol=_QUADRATIC):
        return None
    objective = _Restricted(marginal, is_coefficient, steps)
    if not (optimum := climb(objective, start, model.bounded)).converged:
        return None
    restricted = Maximum(model, objective, optimum, [])
    root = np.linalg.cholesky(objective.covariance(optimum.x))
    whiten = np.linalg.inv(root)
    directions, errors, _ = _svd(restricted.covariance_factor * ~is_coefficient[:, None])
    changes = [np.zeros_like(root)]
    for direction, error in zip(directions[errors**2 > _RANK], errors, strict=False):
        step = _STEP * min(error, 1.0)
        # Long steps keep rounding out where the variances differ greatly, and Richardson's rule keeps their error out.
        up, down, upper, lower = (
            objective.covariance(optimum.x + reach * step * direction) for reach in (1, -1, 2, -2)
        )
        changes.append(whiten @ (8 * (up - down) - (upper - lower)) @ whiten.T * error / (12 * step))
    return Reml(restricted, is_coefficient, steps @ root, np.array(changes))


def _leaves_the_variances(marginal: Marginal, maximum: Maximum) -> Array:
    """Of each coordinate, whether it leaves the latents' Hessian as it is."""
    model = maximum.model
    x = model.start + np.random.default_rng(0).uniform(-0.3, 0.3, len(model.start))
    here = marginal.information_at(x)
    moved = (marginal.information_at(x + 0.5 * (np.arange(len(x)) == axis)) for axis in range(model.size))
    return np.array([np.allclose(there, here, rtol=_SAME, atol=0) for there in moved], bool)
