"""This module holds the draws from a posterior, and the measures of how far to trust them.

Those are the bulk effective sample size (ESS) and the rank-normalised split R-hat, as ArviZ computes them. See
Vehtari, Gelman, Simpson, Carpenter and Bürkner (2021), who also recommend `LEAST_ESS` and `MOST_RHAT`.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from workbench.common.arrays import Array
from workbench.likelihood.term import Point
from workbench.posterior.arviz import array_stats

CHAINS = 4
CHAIN_LENGTH = 1000  # draws that a chain keeps, unless the user asks for another number
WANTED_ESS = 1000  # what the samplers aim at
LEAST_ESS = 400  # below which a posterior is called unreliable
MOST_RHAT = 1.01

# To check thousands of latents would take longer than to draw them. The parameters are the first coordinates.
FIRST_CHECKED = 50
_EVENLY_CHECKED = 300


class NoDrawsError(Exception):
    """The posterior cannot be sampled. The message tells the user why."""


class NoStartError(NoDrawsError):
    """No chain found a point of finite density."""

    def __str__(self) -> str:
        return "No chain found a point of finite posterior density to start from. Check the data, or set initval."


class Mixing(NamedTuple):
    """The worst of the coordinates' convergence diagnostics."""

    ess: float  # the least
    rhat: float  # the highest


@dataclass(frozen=True, eq=False)
class Draws:
    """Draws of a model's unconstrained coordinates, with whatever the sampler learnt that can spare later work.

    Attributes
    ----------
    chains
        The draws, by chain, draw and coordinate.
    method
        The sampler's name, as the results give it.
    statistics
        The sampler's statistics under ArviZ's names, each by chain and draw.
    log_weights
        The log importance weight of every proposal, accepted or not, if the proposals were independent.
    log_posterior
        That of each of `points`, if the sampler kept it.
    proposal_indices
        Which of the independent proposals each draw is, by chain and draw.
    by_set
        Each set of latents' log-likelihood with those latents integrated out, by point and set.
    markov_size
        How many leading coordinates form the Markov chain, if the rest are drawn afresh given those.
    mode
        The mode with its Hessian, if that gives a better covariance than the draws can, as in hundreds of dimensions.
    elpd_without
        Gives each of the numbered rows' log predictive density when it is left out, or NaN, if the sampler has a surer
        way to that than reweighting the draws.
    """

    chains: Array
    method: str
    statistics: dict[str, Array] = field(default_factory=dict)
    log_weights: Array | None = None
    log_posterior: Array | None = None
    proposal_indices: Array | None = None
    by_set: Array | None = None
    markov_size: int | None = None
    mode: Point | None = None
    elpd_without: Callable[[Array], Array] | None = None

    @property
    def points(self) -> Array:
        """Return a row for each draw, with one chain after another."""
        return self.chains.reshape(self.chains.shape[0] * self.chains.shape[1], self.chains.shape[-1])

    def thinned(self, step: int) -> "Draws":
        """Return every `step`-th draw of each chain, with its statistics and without the optional fields."""
        statistics = {name: values[:, ::step] for name, values in self.statistics.items()}
        return Draws(self.chains[:, ::step], self.method, statistics)

    @property
    def divergences(self) -> int:
        """Return the number of draws that followed a divergent transition."""
        return int(np.sum(self.statistics.get("diverging", 0)))

    @property
    def saturated(self) -> int:
        """Return the number of trajectories that were cut short at the greatest depth of tree."""
        return int(np.sum(self.statistics.get("reached_max_treedepth", 0)))

    @cached_property
    def mixing(self) -> Mixing:
        """Return the least ESS and the highest R-hat. Of many coordinates, the first and an even spread are checked."""
        ess, rhat = self.mixing_by_coordinate
        return Mixing(float(np.nanmin(ess, initial=np.inf)), float(np.nanmax(rhat, initial=1.0)))

    @cached_property
    def mixing_by_coordinate(self) -> tuple[Array, Array]:
        """Return the ESS and the R-hat of each coordinate that is checked."""
        size = self.markov_size or self.chains.shape[-1]
        first = np.arange(min(size, FIRST_CHECKED))
        evenly_spread = np.arange(0, size, 1 + size // _EVENLY_CHECKED)
        return ess_and_rhat(self.chains[..., np.union1d(first, evenly_spread)])


def ess_and_rhat(chains: Array) -> tuple[Array, Array]:
    """Return each quantity's bulk ESS and its R-hat, from values by chain, draw and quantity."""
    by_quantity = np.moveaxis(chains, -1, 0)
    return np.asarray(array_stats.ess(by_quantity)), np.asarray(array_stats.rhat(by_quantity))
