"""This module decomposes the observed information I = −H, for Newton's step, the covariance and the null space.

With S the diagonal matrix of √|Iⱼⱼ|,

    S⁻¹ I S⁻¹ = V Λ Vᵀ.

The scaling gives a unit diagonal, so that no result depends on a parameter's units. The step divides by |Λ| in place of
Λ, which turns it uphill where the surface curves upward: see Nocedal and Wright (2006), Numerical Optimization,
section 3.4. A large matrix that is clearly positive definite needs none of that, and its Cholesky factor gives the same
step ten times as quickly.
"""

from functools import cached_property

import numpy as np
from scipy.linalg import cho_solve, lapack

from workbench.common.arrays import Array
from workbench.likelihood.term import Point

_PRECISION = 1e-12  # an eigenvalue that counts as zero, as a share of the largest
_UNDERFLOW = 1e-290  # information too small to scale by
_ZERO_SLOPE = 1e-8  # along a scaled eigenvector
_LARGE = 100  # coordinates, from which a Cholesky factor is tried first
_MARGIN = 100  # by which LAPACK's estimate of the condition must clear the precision


class Curvature:
    """The eigendecomposition of an information matrix that has been scaled to a unit diagonal.

    Attributes
    ----------
    information
        The matrix as it was given.
    scale
        The diagonal of S.
    """

    def __init__(self, information: Array, precision: float = _PRECISION) -> None:
        diagonal = np.abs(information.diagonal())
        self.information = information
        self.scale: Array = np.sqrt(np.where(diagonal > _UNDERFLOW, diagonal, 1.0))
        self._precision = precision

    @classmethod
    def at(cls, point: Point) -> "Curvature":
        """Return the curvature at a point that has its Hessian."""
        return cls(-point.hessian, point.precision)

    def _scaled(self) -> Array:
        return np.asarray(self.information / self.scale / self.scale[:, None])

    @cached_property
    def _eigen(self) -> tuple[Array, Array]:
        return np.linalg.eigh(self._scaled())

    @cached_property
    def _cholesky(self) -> Array | None:
        """Return the upper factor of a large scaled matrix, or None unless that clearly has no flat direction."""
        if len(self.scale) < _LARGE:
            return None
        scaled = self._scaled()
        upper, failure = lapack.dpotrf(scaled.T)
        if failure:
            return None
        inverse_condition, _ = lapack.dpocon(upper, np.linalg.norm(scaled, 1))
        return upper if inverse_condition > _MARGIN * self._precision else None

    @property
    def values(self) -> Array:
        """Return the eigenvalues in ascending order."""
        return self._eigen[0]

    @property
    def vectors(self) -> Array:
        """Return the eigenvectors as columns."""
        return self._eigen[1]

    @cached_property
    def tolerance(self) -> float:
        """Return the size up to which an eigenvalue counts as zero."""
        return float(self._precision * np.abs(self.values).max(initial=1.0))

    @cached_property
    def is_flat(self) -> Array:
        """Return whether each eigenvalue counts as zero."""
        if self._cholesky is not None:
            return np.zeros(len(self.scale), bool)
        return np.abs(self.values) <= self.tolerance

    @property
    def is_saddle(self) -> bool:
        """Return whether the surface curves upward in some direction."""
        if self._cholesky is not None:
            return False
        return bool(self.values.size and self.values[0] < -self.tolerance)

    @cached_property
    def directions(self) -> Array:
        """Return the eigenvectors in the parameters' own units, as columns."""
        return np.asarray(self.vectors / self.scale[:, None])

    @cached_property
    def covariance_factor(self) -> Array:
        """Return L, such that L·Lᵀ is the covariance. Flat directions have no part in it."""
        is_curved = ~self.is_flat
        return np.asarray(self.directions[:, is_curved] / np.sqrt(np.abs(self.values[is_curved])))

    @property
    def covariance(self) -> Array:
        """Return the inverse of the information, or a generalised inverse if some direction is flat."""
        return self.covariance_factor @ self.covariance_factor.T

    def step(self, gradient: Array) -> Array:
        """Return Newton's step, turned uphill. It does not move in a direction with neither curvature nor slope."""
        if self._cholesky is not None:
            return np.asarray(
                cho_solve((self._cholesky, False), gradient / self.scale, check_finite=False) / self.scale
            )
        slopes = gradient @ self.directions
        slopes[self.is_flat & (np.abs(slopes) < _ZERO_SLOPE)] = 0.0
        return np.asarray(self.directions @ (slopes / np.maximum(np.abs(self.values), self.tolerance)))

    def change_to(self, other: "Curvature") -> float:
        """Return the largest entry of the change of information, in coordinates in which this one is the identity."""
        change = other.information - self.information
        if self._cholesky is not None:  # LAPACK returns the upper triangle of U⁻ᵀ·A·U⁻¹
            relative_change = np.triu(lapack.dsygst(change / self.scale / self.scale[:, None], self._cholesky)[0])
        else:
            relative_change = self.covariance_factor.T @ change @ self.covariance_factor
        return float(np.abs(relative_change).max(initial=0.0))
