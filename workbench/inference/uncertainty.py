"""How far an estimate may be from the truth, as a value. The model, the sandwich and Student's t each make one."""

from dataclasses import dataclass, replace
from math import inf

import numpy as np
from scipy.linalg import orth
from scipy.special import chdtrc, fdtrc, stdtrit

from workbench.common.arrays import Array, Matrix
from workbench.common.confidence import critical_z
from workbench.inference.irregular.limit import Limit

_CANCELLED = 1e-7  # of a sum, as a share of its terms' sizes
_UNSEEN = 0.05  # of a variance, which leaves its root 2.5% short
_RANK = 1e-6  # a singular value, among gradients of unit length


@dataclass(frozen=True, eq=False)
class Uncertainty:
    """Directions are columns. Gradients are rows, and may be sparse."""

    point: Array
    covariance_factor: Array  # of the covariance
    null_space: Array  # in which the data do not fix the point
    df: float = inf
    inestimable: Array | None = None  # in which this estimate of the covariance can see nothing
    latent_factor: Matrix | None = None  # a root of the latents' further covariance, given the parameters
    limit: Limit | None = None  # under separation

    @property
    def limit_point(self) -> Array:
        """The point at which every row has its fitted distribution, those at a limit too."""
        return self.point if self.limit is None else self.point + self.limit.step

    def standard_errors(self, gradients: Matrix) -> Array:
        """By the delta method. NaN for a quantity that the blind directions have a real part in."""
        variances = _squares(gradients, self.covariance_factor) + _squares(gradients, self.latent_factor)
        return np.sqrt(np.where(_squares(gradients, self.inestimable) > _UNSEEN * variances, np.nan, variances))

    def determines(self, gradients: Matrix) -> Array:
        moves, sizes = np.abs(gradients @ self.null_space), abs(gradients) @ np.abs(self.null_space)
        return np.asarray((moves <= _CANCELLED * sizes).all(axis=1))

    def critical_value(self, level: float) -> float:
        """An interval's reach, in standard errors."""
        return critical_z(level) if self.df == inf else float(stdtrit(self.df, (1 + level) / 2))

    def mapped(self, point: Array, jacobian: Array) -> "Uncertainty":
        """Of a function that has that value and those slopes here."""
        blind = None if self.inestimable is None else jacobian @ self.inestimable
        limit = None if self.limit is None else self.limit.mapped(jacobian)
        root, flats = jacobian @ self.covariance_factor, jacobian @ self.null_space
        return replace(self, point=point, covariance_factor=root, null_space=flats, inestimable=blind, limit=limit)

    def _independent(self, gradients: Array, scale: Array) -> Array:
        """Weights of the most independent combinations that the data fix. `scale` has each coordinate's units."""
        lengths = np.linalg.norm(gradients / scale, axis=1)
        gradients = gradients / lengths[:, None]
        flats = gradients @ (self.null_space / np.linalg.norm(self.null_space.T * scale, axis=1))
        lost, sizes, _ = np.linalg.svd(flats)
        fixed = lost[:, (sizes > _RANK).sum() :].T
        return np.asarray((orth(fixed @ gradients / scale, _RANK).T @ fixed if len(fixed) else fixed) / lengths)

    def testable(self, gradients: Array, scale: Array) -> Array:
        return self._independent(gradients, scale) @ gradients if len(gradients) else gradients

    def wald_statistic(self, gradients: Array, values: Array, scale: Array) -> tuple[float, int] | None:
        """For the hypothesis that linear quantities with these values are all zero, and its degrees of freedom.

        Combinations that the data do not fix are left out.
        """
        if not len(gradients):
            return 0.0, 0
        independent = self._independent(gradients, scale)
        gradients, values = independent @ gradients, independent @ values
        if not np.isfinite(errors := self.standard_errors(gradients)).all() or not errors.all():
            return None
        moves = gradients @ self.covariance_factor / errors[:, None]
        reach, _, rank, _ = np.linalg.lstsq(moves, values / errors, _RANK)
        return (float(reach @ reach), len(values)) if rank == len(values) else None

    def p_value(self, statistic: float, df: int) -> float:
        """Of a Wald statistic: by χ², or by F where the covariance has degrees of freedom of its own."""
        return float(chdtrc(df, statistic) if self.df == inf else fdtrc(df, self.df, statistic / df))


def _squares(gradients: Matrix, directions: Matrix | None) -> Array:
    return np.zeros(1) if directions is None else np.asarray(((gradients @ directions) ** 2).sum(axis=1))
