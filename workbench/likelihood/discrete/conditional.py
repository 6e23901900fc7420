"""The discrete latents given the data and the continuous coordinates, which the sums over their states give exactly."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from workbench.common.arrays import Array
from workbench.likelihood.discrete.derivatives import mean_gradient
from workbench.likelihood.discrete.state_blocks import Sums
from workbench.likelihood.discrete.summed_term import SummedTerm
from workbench.likelihood.term import Point, weighted


def likeliest_values(term: SummedTerm, x: Array) -> Array:
    """Return the latents' values in each set's most probable state."""
    values = np.empty(term.discrete.count)
    for sums in term.sums_at(x):
        latents, likeliest = _values_in(sums, sums.shares.argmax(axis=1))
        values[latents] = likeliest[0]
    return values


def _values_in(sums: Sums, states: Array) -> tuple[Array, Array]:
    """Return a block's latents, and their values at each point, given each set's state there."""
    block = sums.block
    return block.by_latent(np.moveaxis(block.values[:, states, np.arange(len(block.sets))], 0, 1))


class DrawnValues(NamedTuple):
    """One draw of the latents at each of some points."""

    values: Array  # by point and latent
    are_sums_settled: bool  # at all the points


def drawn_values(term: SummedTerm, points: Array, rng: np.random.Generator) -> DrawnValues:
    """Return a draw of the latents at each point, by inverting the distribution function of each set's states."""
    values = np.empty((len(points), term.discrete.count))
    are_settled = True
    for block in term.blocks:
        for tile, sums in block.sweep(points):
            are_settled &= bool(sums.is_settled.all())
            shifted = sums.block.shifted(rng)
            at_random = sums if shifted is sums.block else shifted.sums(points[tile])
            cumulative = at_random.shares.cumsum(axis=1)
            thresholds = rng.random(at_random.log_totals.shape) * cumulative[:, -1]
            latents, drawn = _values_in(at_random, (cumulative < thresholds[:, None]).sum(axis=1))
            values[tile, latents] = drawn
    return DrawnValues(values, are_settled)


class Marginals(NamedTuple):
    """Each latent's distribution."""

    means: Array
    probabilities: Array  # of the lowest few values of its range, by latent and value


def marginals(term: SummedTerm, points: Array, value_count: int, weights: Array | None = None) -> Marginals:
    """Return the latents' distributions averaged over these points, with the probabilities of so many values.

    `weights` has each point's part in the average, by point and set. By default they are alike.
    """
    discrete = term.discrete
    means, probabilities = np.zeros(discrete.count), np.zeros((value_count, discrete.count))
    for block in term.blocks:
        for tile, sums in block.sweep(points):
            parts = 1 / len(points) if weights is None else weights[tile][:, None, block.sets]
            shares = (sums.shares * parts).sum(axis=0)
            latents, values = sums.block.by_latent(sums.block.values.transpose(1, 0, 2))
            _, latent_shares = sums.block.by_latent(
                np.broadcast_to(shares[:, None], (len(shares), *block.latents.shape))
            )
            means[latents] += (latent_shares * values).sum(axis=0)
            is_value = values - discrete.low[latents] == np.arange(value_count)[:, None, None]
            probabilities[:, latents] += (latent_shares * is_value).sum(axis=1)
    return Marginals(means, probabilities.T)


@dataclass(frozen=True, eq=False)
class RowsGivenOthers:
    """The log density of each row of data given all the other rows, with the discrete latents summed out.

    It is the set's log-likelihood less that of the set without the row. Leave-one-out cross-validation needs this,
    since a class that a row rules out is in none of the draws, and no reweighting can bring it back.
    """

    term: SummedTerm

    def rows(self, x: Array) -> Array:
        """Return the values at one point or, if `x` is a matrix of points, a row of values for each."""
        points = np.atleast_2d(x)
        values = np.empty((len(points), self.term.data_rows))

        def keep(positions: Array, sums: Sums) -> None:
            rows, sets, ranks = sums.block.ranked_rows
            values[positions[:, None], rows] = sums.log_totals[:, 0, sets] - sums.log_totals[:, 1 + ranks, sets]

        self.term.sweep(points, keep, without_each_row=True)
        return values.reshape(*x.shape[:-1], -1)


class ExchangedClasses:
    """The joint log density, averaged over the states with their shares at x, once two classes have exchanged those.

    In each of `latents`, the class at position `lower` of its range changes places with the next.
    """

    def __init__(self, term: SummedTerm, x: Array, latents: Array, lower: int) -> None:
        self._parts = []
        for sums in term.sums_at(x):
            block = sums.block
            shares = sums.shares.reshape(*block.lengths, len(block.sets))
            for place, is_exchanged in enumerate(np.isin(block.latents, latents)):
                if is_exchanged.any():
                    order = np.arange(block.lengths[place])
                    order[[lower, lower + 1]] = lower + 1, lower
                    shares = np.where(is_exchanged, shares.take(order, axis=place), shares)
            self._parts.append((block, shares.reshape(sums.shares.shape)))

    def evaluate(self, x: Array) -> Point:
        """Return the value and the gradient."""
        value = sum(weighted(block.log_terms(x[None]), shares).sum() for block, shares in self._parts)
        gradient = sum(mean_gradient(block, x, shares, np.ones(len(block.sets))) for block, shares in self._parts)
        return Point(x, float(value), np.asarray(gradient))
