"""This module holds the maps from the coordinates z in which a sampler moves to the model's own coordinates x.

`whitening` works out their numbers. Each map is a named tuple of arrays, so that JAX can take it as an argument of a
compiled function, and does not copy it into the code. The values of type `Any` are JAX's arrays or its tracers.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from workbench.common.arrays import Array


class LinearMap(NamedTuple):
    """The map x = origin + matrix·z."""

    origin: Array
    matrix: Array | None  # None for the identity

    def at(self, z: Any) -> Any:
        """Return x."""
        return self.origin + (z if self.matrix is None else self.matrix @ z)

    def to_model(self, z: Any) -> tuple[Any, Any]:
        """Return x, and the log of the Jacobian determinant up to a constant."""
        return self.at(z), 0.0


class FactorBlock(NamedTuple):
    """A block of a sparse triangular factor. Each of its values is its own scaled z, less a sum of earlier values."""

    scales: Array
    multipliers: Array  # a dense matrix, or the entries of a sparse one
    places: tuple[Array, Array] | None  # the rows and the columns of those entries

    def given(self, earlier: Any, z: Any) -> Any:
        """Return the block's values, from those of all the earlier blocks and its own part of z."""
        if self.places is None:
            return self.scales * z - self.multipliers @ earlier
        rows, columns = self.places
        return (self.scales * z).at[rows].add(-self.multipliers * earlier[columns], indices_are_sorted=True)


class LatentFactor(NamedTuple):
    """A factor of the latents' covariance at the mode, applied by back substitution in their sparse Cholesky factor."""

    dense_factor: Array  # of the latents that are eliminated last; if they are very many, only its diagonal
    blocks: tuple[FactorBlock, ...]
    order: Array  # where each latent is among the values, which come block by block

    def correlate(self, z: Any) -> Any:
        """Return values that have the latents' covariance if z is standard normal."""
        first = z[: len(self.dense_factor)]
        values = self.dense_factor @ first if self.dense_factor.ndim == 2 else self.dense_factor * first
        for block in self.blocks:
            of_block = block.given(values, z[len(values) : len(values) + len(block.scales)])
            values = z.__array_namespace__().concat([values, of_block])
        return values[self.order]


class HierarchyMap(NamedTuple):
    """A map that measures the latents from their mode given the parameters, in units of their spread given those.

    A latent's precision is a + b, where its own distribution gives a and the data add b. Both are taken to be
    log-linear in the parameters, and are scaled so that a + b = 1 at the posterior's mode, where b = b₀. Then

        latents = population + pull · √(b / b₀) / (a + b) + (correlated z) / √(a + b).

    So a centred and a non-centred model become the same, and a gaussian one with intercepts becomes spherical.
    Each of the linear maps is a function of the parameters' part of z.
    """

    parameters: LinearMap
    population: LinearMap  # the latents' mode with no data
    pull: LinearMap  # how far the data draw them from that, at the mode's precision
    log_prior_precision: LinearMap  # log a
    log_data_precision: LinearMap  # log b
    latent_factor: LatentFactor

    def to_model(self, z: Any) -> tuple[Any, Any]:
        """Return x, and the log of the Jacobian determinant up to a constant."""
        xp = z.__array_namespace__()
        size = len(self.parameters.origin)
        z_parameters = z[:size]
        parameters = self.parameters.at(z_parameters)
        population = self.population.at(z_parameters)
        pull = self.pull.at(z_parameters)
        log_a = self.log_prior_precision.at(z_parameters)
        log_b = self.log_data_precision.at(z_parameters)

        log_precision = xp.logaddexp(log_a, log_b)
        shift = pull * xp.exp((log_b - self.log_data_precision.origin) / 2 - log_precision)
        latents = population + shift + self.latent_factor.correlate(z[size:]) * xp.exp(-log_precision / 2)
        return xp.concat([parameters, latents]), -log_precision.sum() / 2


class CoordinateMap(Protocol):
    """A one-to-one map from z to x, such as a `LinearMap` or a `HierarchyMap`."""

    def to_model(self, z: Any) -> tuple[Any, Any]:
        """Return x, and the log of the Jacobian determinant up to a constant."""


@dataclass(frozen=True, eq=False)
class Frame:
    """The coordinates in which a sampler moves, and where in them its chains start."""

    coordinate_map: CoordinateMap
    starts: list[Array]  # in z; the chains take them in turn
    is_shaped: bool = True  # to the posterior, so that each z has a variance of about 1

    @classmethod
    def unshaped(cls, origin: Array) -> "Frame":
        """Return the model's own coordinates, measured from `origin`, for a posterior with no known mode."""
        return cls(LinearMap(origin, None), [np.zeros(len(origin))], is_shaped=False)
