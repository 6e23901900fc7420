"""This module decomposes the observed information I = −H, for Newton's step, the covariance and the null space.

With S the diagonal matrix of √|Iⱼⱼ|,

    S⁻¹ I S⁻¹ = V Λ Vᵀ.

The scaling gives a unit diagonal, so that no result depends on a parameter's units. The step divides by |Λ| in place of
Λ, which turns it uphill where the surface curves upward: see Nocedal and Wright (2006), Numerical Optimization,
section 3.4.
"""

from functools import cached_property

import numpy as np

from workbench.common.arrays import Array
from workbench.likelihood.term import Point

_PRECISION = 1e-12  # an eigenvalue that counts as zero, as a share of the largest
_UNDERFLOW = 1e-290  # information too small to scale by
_ZERO_SLOPE = 1e-8  # along a scaled eigenvector


class Curvature:
    """The eigendecomposition of an information matrix that has been scaled to a unit diagonal.

    Attributes
    ----------
    information
        The matrix as it was given.
    scale
        The diagonal of S.
    values, vectors
        The eigenvalues in ascending order, and the eigenvectors as columns.
    tolerance, is_flat
        The size up to which an eigenvalue counts as zero, and whether each one does.
    """

    def __init__(self, information: Array, precision: float = _PRECISION) -> None:
        diagonal = np.abs(information.diagonal())
        self.information = information
        self.scale: Array = np.sqrt(np.where(diagonal > _UNDERFLOW, diagonal, 1.0))
        self.values, self.vectors = np.linalg.eigh(information / self.scale / self.scale[:, None])
        self.tolerance = precision * np.abs(self.values).max(initial=1.0)
        self.is_flat: Array = np.abs(self.values) <= self.tolerance

    @classmethod
    def at(cls, point: Point) -> "Curvature":
        """Return the curvature at a point that has its Hessian."""
        return cls(-point.hessian, point.precision)

    @property
    def is_saddle(self) -> bool:
        """Return whether the surface curves upward in some direction."""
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
        slopes = gradient @ self.directions
        slopes[self.is_flat & (np.abs(slopes) < _ZERO_SLOPE)] = 0.0
        return np.asarray(self.directions @ (slopes / np.maximum(np.abs(self.values), self.tolerance)))

    def change_to(self, other: "Curvature") -> float:
        """Return the largest entry of the change of information, in coordinates in which this one is the identity."""
        factor = self.covariance_factor
        relative_change = factor.T @ (other.information - self.information) @ factor
        return float(np.abs(relative_change).max(initial=0.0))
