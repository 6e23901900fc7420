"""The log-likelihood of each set of discrete latents, with those latents summed out, as a `Term`.

It is a function of the continuous coordinates alone. So a model that has it for its likelihood is an ordinary one,
which may be maximised, sampled, or integrated over its random effects.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Self

import numpy as np
from scipy import sparse

from workbench.common.arrays import Array, Matrix
from workbench.common.threads import in_parallel
from workbench.likelihood.density import Density
from workbench.likelihood.discrete.derivatives import BlockDerivatives, mean_gradient, set_gradients
from workbench.likelihood.discrete.latent_sets import DiscreteLatents, coordinates_by_row
from workbench.likelihood.discrete.state_blocks import StateBlock, Sums, state_blocks_of
from workbench.likelihood.finite_differences import with_differenced_hessian
from workbench.likelihood.term import ABSENT, ROUGH_PRECISION, DenseTerm, Point, added, summing_matrix, weighted

_MANY_POINTS = 200  # from which two threads share them


class SummedTerm(DenseTerm):
    """A term with a row for each set. `Term` and `Smooth` say what its methods return.

    It remembers the windows that served at the last single point, since a search moves a little at a time. Where no
    windows within the limits of size serve, the value is too low, and its point is marked as rough.

    Parameters
    ----------
    summed
        The density of the summed rows, in all the coordinates.
    data_rows
        How many of those rows are the likelihood's.
    """

    def __init__(self, summed: Density, data_rows: int, discrete: DiscreteLatents) -> None:
        self.summed = summed
        self.data_rows = data_rows
        self.discrete = discrete
        self.blocks = state_blocks_of(summed, data_rows, discrete)

    def __copy__(self) -> Self:
        copied = object.__new__(type(self))
        copied.__dict__.update(self.__dict__, blocks=list(self.blocks))
        return copied

    @property
    def length(self) -> int:
        return self.discrete.set_count

    def rebased(self, basis: Array) -> Self:
        return type(self)(self.summed.rebased(basis), self.data_rows, self.discrete)

    # Going through the blocks

    def _each[T, R](self, work: Callable[[T], R], items: list[T]) -> list[R]:
        # A term that is run whole shares its own work among the threads.
        return list(in_parallel(work, items) if self.summed.is_rowwise else map(work, items))

    def sums_at(self, x: Array) -> list[Sums]:
        """Return each block's sums at one point."""
        all_sums = self._each(lambda block: block.settled_sums(x[None]), self.blocks)
        for index, sums in enumerate(all_sums):
            if sums.is_settled.all():
                self.blocks[index] = sums.block
        return all_sums

    def sweep(self, points: Array, use: Callable[[Array, Sums], None], without_each_row: bool = False) -> None:
        """Call `use` with the positions of some points and a block's sums there, until all are done, in any order."""

        def work(task: tuple[StateBlock, Array]) -> None:
            block, positions = task
            for tile, sums in block.sweep(points[positions], without_each_row):
                use(positions[tile], sums)

        halves = np.array_split(np.arange(len(points)), 2 if len(points) > _MANY_POINTS else 1)
        self._each(work, [(block, positions) for block in self.blocks for positions in halves])

    # Values

    def rows(self, x: Array) -> Array:
        values = np.empty((*x.shape[:-1], self.length))
        if x.ndim == 1:
            for sums in self.sums_at(x):
                values[sums.block.sets] = sums.log_totals[0]
            return values

        def keep(positions: Array, sums: Sums) -> None:
            values[positions[:, None], sums.block.sets] = sums.log_totals

        self.sweep(x, keep)
        return values

    def totals(self, points: Array, weights: Array | None = None) -> Array:
        block_of_set = np.empty(self.length, int)
        for index, block in enumerate(self.blocks):
            block_of_set[block.sets] = index
        by_block = np.empty((len(points), len(self.blocks)))

        def keep(positions: Array, sums: Sums) -> None:
            sets = sums.block.sets
            set_weights = None if weights is None else weights[sets]
            by_block[positions, block_of_set[sets[0]]] = weighted(sums.log_totals, set_weights).sum(axis=1)

        self.sweep(points, keep)
        return np.asarray(by_block.sum(axis=1))

    # Derivatives

    def evaluate(self, x: Array, order: int, weights: Array | None = None) -> Point:
        if order == 2 and not self.summed.is_rowwise:
            point = self.evaluate(x, 1, weights)
            differenced = with_differenced_hessian(point, lambda near: self.evaluate(near, 1, weights).gradient)
            return differenced._replace(precision=max(differenced.precision, point.precision))
        return added(x, self._each(partial(_point_of_block, x, order, weights), self.sums_at(x)), order)

    def jacobian(self, x: Array) -> Array:
        jacobian = np.empty((self.length, len(x)))
        for sums in self.sums_at(x):
            jacobian[sums.block.sets] = set_gradients(sums.block, x, sums.shares).T
        return jacobian

    # Derivatives in the continuous latents, for Laplace's method. The terms must go row by row.

    @property
    def incidence(self) -> Matrix:
        """The sparse matrix that marks the continuous coordinates on which each set depends."""
        discrete = self.discrete
        by_term = [coordinates_by_row(term, discrete.first + discrete.count) for term in self.summed.row_terms]
        return summing_matrix(discrete.set_of_row) @ sparse.vstack(by_term, format="csr")[:, : discrete.first]

    @property
    def coordinates(self) -> Array:
        return np.unique(self.incidence.indices)

    def _in_latents(self, x: Array, order: int, count: int) -> Iterator[tuple[Sums, BlockDerivatives]]:
        """Yield each block's sums, and its derivatives for directions in the last `count` coordinates."""
        for sums in self.sums_at(x):
            yield sums, BlockDerivatives(sums.block, x[None], sums.shares, order, range(len(x) - count, len(x)))

    def in_latents(self, x: Array, directions: Array, weights: Array | None) -> tuple[float, Array, Array]:
        count = directions.shape[1]
        value, gradient, products = 0.0, np.zeros(len(x)), np.zeros((len(directions), len(x)))
        for sums, derivatives in self._in_latents(x, 2, count):
            set_weights = _weights_of(sums.block, weights)
            value += weighted(sums.log_totals[0], set_weights).sum() if sums.is_settled.all() else np.nan
            gradient += derivatives.gradient(set_weights)
            products += derivatives.hessian_times(_padded(directions, x), set_weights)
        return value, gradient[-count:], products[:, -count:]

    def hessian_times(self, x: Array, v: Array, weights: Array | None) -> Array:
        product = np.zeros(len(x))
        for sums, derivatives in self._in_latents(x, 2, len(v)):
            product += derivatives.hessian_times(_padded(v[None], x), _weights_of(sums.block, weights))[0]
        return product

    def third_times(self, x: Array, left: Array, right: Array, weights: Array | None) -> Array:
        gradient = np.zeros(len(x))
        for sums, derivatives in self._in_latents(x, 3, left.shape[1]):
            gradient += derivatives.third_times(_padded(left, x), _padded(right, x), _weights_of(sums.block, weights))
        return gradient


def _weights_of(block: StateBlock, weights: Array | None) -> Array:
    return np.ones(len(block.sets)) if weights is None else weights[block.sets]


def _padded(directions: Array, x: Array) -> Array:
    """Return directions in the last coordinates as directions in all of x."""
    return np.hstack([np.zeros((len(directions), len(x) - directions.shape[1])), directions])


def _point_of_block(x: Array, order: int, weights: Array | None, sums: Sums) -> Point:
    block = sums.block
    set_weights = _weights_of(block, weights)
    gradient, hessian = ABSENT, ABSENT
    if order == 1:
        gradient = mean_gradient(block, x, sums.shares, set_weights)
    if order == 2:
        derivatives = BlockDerivatives(block, x[None], sums.shares, order, range(len(x)))
        products = derivatives.hessian_times(np.eye(len(x)), set_weights)
        gradient, hessian = derivatives.gradient(set_weights), (products + products.T) / 2

    point = Point(x, float(weighted(sums.log_totals[0], set_weights).sum()), gradient, hessian)
    return point if sums.is_settled.all() else point._replace(precision=ROUGH_PRECISION)
