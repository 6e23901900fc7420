"""The observed information, scaled to a unit diagonal so that no result depends on a parameter's units."""

from functools import cached_property

import numpy as np

from workbench.common.arrays import Array
from workbench.likelihood.term import Point

_PRECISION = 1e-12  # an eigenvalue that counts as zero, as a share of the largest
_UNDERFLOW = 1e-290  # information too small to scale by
_LEVEL = 1e-8  # a scaled slope that counts as zero


class Curvature:
    def __init__(self, information: Array, precision: float = _PRECISION) -> None:
        diagonal = np.abs(information.diagonal())
        self.scale: Array = np.sqrt(np.where(diagonal > _UNDERFLOW, diagonal, 1.0))
        self.information = information
        self.values, self.vectors = np.linalg.eigh(information / self.scale / self.scale[:, None])
        self.tolerance = precision * np.abs(self.values).max(initial=1.0)
        self.is_flat: Array = np.abs(self.values) <= self.tolerance

    @classmethod
    def at(cls, point: Point) -> "Curvature":
        return cls(-point.hessian, point.precision)

    @property
    def is_saddle(self) -> bool:
        return bool(self.values.size and self.values[0] < -self.tolerance)

    @cached_property
    def directions(self) -> Array:
        return np.asarray(self.vectors / self.scale[:, None])

    @cached_property
    def covariance_factor(self) -> Array:
        """L, with L·Lᵀ the covariance. Flat directions have no part in it."""
        return np.asarray(self.directions[:, ~self.is_flat] / np.sqrt(np.abs(self.values[~self.is_flat])))

    @property
    def covariance(self) -> Array:
        return self.covariance_factor @ self.covariance_factor.T

    def step(self, gradient: Array) -> Array:
        """Newton's step, turned uphill where the surface curves upward. It ignores what is both flat and level."""
        slopes = gradient @ self.directions
        slopes[self.is_flat & (np.abs(slopes) < _LEVEL)] = 0.0
        return np.asarray(self.directions @ (slopes / np.maximum(np.abs(self.values), self.tolerance)))

    def change_to(self, other: "Curvature") -> float:
        """How far the other differs, as a share of this curvature, in the worst direction."""
        return float(
            np.abs(self.covariance_factor.T @ (other.information - self.information) @ self.covariance_factor).max(
                initial=0.0
            )
        )
