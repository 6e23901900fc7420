"""The coordinates z in which NUTS moves. Each map gives x and the log of its Jacobian, and JAX can trace it."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from workbench.common.arrays import Array


class Linear(NamedTuple):
    origin: Array
    columns: Array | None

    def moved(self, z: Any) -> tuple[Any, Any]:
        return self.origin + (z if self.columns is None else self.columns @ z), 0.0


class Level(NamedTuple):
    """A block of a sparse triangular factor: each of its values is its own scaled z, less a sum of earlier values."""

    scales: Array
    multipliers: Array  # a matrix, or its entries
    places: tuple[Array, Array] | None

    def after(self, earlier: Any, z: Any) -> Any:
        if self.places is None:
            return self.scales * z - self.multipliers @ earlier
        rows, columns = self.places
        return (self.scales * z).at[rows].add(-self.multipliers * earlier[columns], indices_are_sorted=True)


class Scatter(NamedTuple):
    """Standard normal z, given the latents' covariance at the mode."""

    root: Array  # of the latents that are eliminated last; if they are very many, only its diagonal
    levels: tuple[Level, ...]
    order: Array

    def of(self, z: Any) -> Any:
        last = z[: len(self.root)]
        values = self.root @ last if self.root.ndim == 2 else self.root * last
        for level in self.levels:
            own = level.after(values, z[len(values) : len(values) + len(level.scales)])
            values = z.__array_namespace__().concat([values, own])
        return values[self.order]


class Hierarchy(NamedTuple):
    """The latents are measured from their mode given the parameters, in units of their spread given those.

    A latent's precision is that of its own distribution plus that which the data add, each log-linear in the
    parameters. So a centred and a non-centred model become the same, and a gaussian one with intercepts becomes round.
    """

    parameters: Linear
    population: Linear  # the latents' mode with no data
    pull: Linear  # of the data away from that, at the mode's precision
    log_own: Linear  # precision, as a share of the whole at the mode
    log_added: Linear
    scatter: Scatter

    def moved(self, z: Any) -> tuple[Any, Any]:
        numpy, own = z.__array_namespace__(), z[: len(self.parameters.origin)]
        parameters, population, pull, log_own, log_added = (line.moved(own)[0] for line in self[:-1])
        log_precision = numpy.logaddexp(log_own, log_added)
        shift = pull * numpy.exp((log_added - self.log_added.origin) / 2 - log_precision)
        latents = population + shift + self.scatter.of(z[len(own) :]) * numpy.exp(-log_precision / 2)
        return numpy.concat([parameters, latents]), -log_precision.sum() / 2


@dataclass(frozen=True, eq=False)
class Frame:
    axes: Linear | Hierarchy
    starts: list[Array]  # in z; the chains take them in turn
    is_shaped: bool = True

    @classmethod
    def unshaped(cls, origin: Array) -> "Frame":
        return cls(Linear(origin, None), [np.zeros(len(origin))], is_shaped=False)
