"""Draws from a posterior, and how far to trust them."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from workbench.common.arrays import Array
from workbench.posterior.arviz import array_stats

CHAINS = 4
LENGTH = 1000  # of a chain
WANTED_ESS = 1000
LEAST_ESS = 400
MOST_RHAT = 1.01
_MOST_CHECKED = 300  # coordinates


class NoStartError(Exception):
    """No chain found a point of finite density."""


@dataclass(frozen=True, eq=False)
class Draws:
    chains: Array  # chain × draw × coordinate
    method: str
    statistics: dict[str, Array] = field(default_factory=dict)  # chain × draw, under ArviZ's names
    log_weights: Array | None = None  # of all proposals, where there were any
    log_posterior: Array | None = None  # of each point, where the sampler kept it
    proposals: Array | None = None  # chain × draw: which of them each draw is
    by_set: Array | None = None  # of each point, each set of latents' log-likelihood with those integrated out
    walked: int | None = None  # the leading coordinates, where the rest are drawn afresh given those

    @property
    def points(self) -> Array:
        return self.chains.reshape(-1, self.chains.shape[-1])

    def thinned(self, step: int) -> "Draws":
        return Draws(self.chains[:, ::step], self.method, {k: v[:, ::step] for k, v in self.statistics.items()})

    @property
    def divergences(self) -> int:
        return int(np.sum(self.statistics.get("diverging", 0)))

    @property
    def saturated(self) -> int:
        """Trajectories that were cut short at the greatest depth of tree."""
        return int(np.sum(self.statistics.get("reached_max_treedepth", 0)))

    @cached_property
    def mixing(self) -> tuple[float, float]:
        """The least bulk ESS and the highest R-hat of the coordinates; of many, the first and an even spread."""
        size = self.walked or self.chains.shape[-1]
        checked = np.union1d(np.arange(min(size, 50)), np.arange(0, size, 1 + size // _MOST_CHECKED))
        ess, rhat = ess_and_rhat(self.chains[..., checked])
        return float(np.nanmin(ess, initial=np.inf)), float(np.nanmax(rhat, initial=1.0))


def ess_and_rhat(chains: Array) -> tuple[Array, Array]:
    by_quantity = np.moveaxis(chains, -1, 0)
    return np.asarray(array_stats.ess(by_quantity)), np.asarray(array_stats.rhat(by_quantity))


def efficiency(log_weights: Array) -> float:
    """The effective share of weighted draws."""
    weights = np.exp(log_weights - log_weights.max())
    return float(np.nan_to_num(weights.sum() ** 2 / (weights @ weights) / len(weights)))
