"""Each term's second and third derivatives in the latent variables, kept sparse."""

from functools import lru_cache
from itertools import combinations_with_replacement
from typing import Protocol, cast

import numpy as np
from scipy import sparse

from workbench.common.arrays import Array, Matrix
from workbench.common.errors import InputError
from workbench.likelihood.marginal.sparse_cholesky import pairs_by_row
from workbench.likelihood.rowwise.linear_predictor import Design, dense
from workbench.likelihood.rowwise.row_term import RowTerm
from workbench.likelihood.term import Term, weighted
from workbench.size_limits import MAX_LATENT_PAIRS

_DENSE_SHARE = 0.05  # of the products that are not zero, from which BLAS is quicker
_PROBES_AT_ONCE = 500


class Smooth(Term, Protocol):
    """A general term's higher derivatives, of its weighted sum."""

    @property
    def coordinates(self) -> Array: ...

    def in_latents(self, x: Array, directions: Array, weights: Array | None) -> tuple[float, Array, Array]:
        """The value, the gradient in the latents, and their Hessian times each direction."""

    def hessian_times(self, x: Array, v: Array, weights: Array | None) -> Array:
        """In all coordinates, for v in the latents."""

    def third_times(self, x: Array, left: Array, right: Array, weights: Array | None) -> Array:
        """The gradient of Σ leftᵢ·Hessian·rightᵢ."""


class Part(Protocol):
    """The shape of a term's dependence on the latents. It serves any term that differs only in its outcomes."""

    rows: Array
    columns: Array

    def inner(self, term: Term, x: Array, weights: Array | None) -> tuple[float, Array, Array]:
        """The value, the gradient in the latents, and the Hessian's entries at (rows, columns)."""

    def hessian_times(self, term: Term, x: Array, v: Array, weights: Array | None) -> Array:
        """In all coordinates, for v in the latents."""

    def trace_gradient(self, term: Term, x: Array, entries: Array, weights: Array | None) -> Array:
        """In all coordinates, the gradient of the sum of the Hessian's entries times these."""


def part_of(term: Term, x: Array, size: int) -> Part:
    """`size` is the number of parameters, which come first in x."""
    if isinstance(term, RowTerm):
        return _row_part(term.designs, term.length, size, len(x))
    return _GeneralPart(cast(Smooth, term), x, size)


class _SparseSpread:
    """From the rows' second derivatives by a pair of predictors to the Hessian's entries, and back."""

    def __init__(self, a: Matrix, b: Matrix, is_square: bool) -> None:
        left, right = pairs_by_row(a.indptr, b.indptr)
        owner, values = np.repeat(np.arange(a.shape[0]), np.diff(a.indptr))[left], a.data[left] * b.data[right]
        sides = [(a.indices[left], b.indices[right]), (b.indices[right], a.indices[left])][: 2 - is_square]
        keys = np.concatenate([rows.astype(np.int64) * a.shape[1] + columns for rows, columns in sides])
        self.keys, places = np.unique(keys, return_inverse=True)
        entries = np.tile(values, len(sides)), (places, np.tile(owner, len(sides)))
        self._matrix = sparse.csr_array(entries, (len(self.keys), a.shape[0]))
        self._transposed = self._matrix.T.tocsr()

    def to_entries(self, second: Array) -> Array:
        return np.asarray(self._matrix @ second)

    def to_rows(self, entries: Array) -> Array:
        return np.asarray(self._transposed @ entries)


class _DenseSpread:
    """The same as ZᵀWZ, where each row has many latents, as with a basis or a running sum."""

    def __init__(self, a: Matrix, b: Matrix, is_square: bool) -> None:
        self._is_square, used = is_square, np.union1d(a.indices, b.indices).astype(np.int64)
        self._a, self._b = dense(a[:, used]), dense(b[:, used])
        self.keys = (used[:, None] * a.shape[1] + used).ravel()

    def to_entries(self, second: Array) -> Array:
        cross = (self._a.T * second) @ self._b
        return np.ravel(cross if self._is_square else cross + cross.T)

    def to_rows(self, entries: Array) -> Array:
        square = entries.reshape(self._a.shape[1], -1)
        return np.asarray(np.vecdot(self._a @ (square if self._is_square else square + square.T), self._b))


def _spread(a: Matrix, b: Matrix, is_square: bool) -> _SparseSpread | _DenseSpread:
    pairs = np.diff(a.indptr) @ np.diff(b.indptr).astype(float)
    if pairs > _DENSE_SHARE * a.shape[0] * len(np.union1d(a.indices, b.indices)) ** 2 > 100 * a.shape[0] * _DENSE_SHARE:
        return _DenseSpread(a, b, is_square)
    if pairs > MAX_LATENT_PAIRS:
        raise InputError("Each row depends on too many latent variables for them to be integrated out. Use fewer.")
    return _SparseSpread(a, b, is_square)


class _RowPart:
    def __init__(self, designs: tuple[Design, ...], length: int, size: int, total: int) -> None:
        self.count = total - size
        # Each predictor's design in the latents alone.
        self.latent = {
            i: design.as_sparse(length, total)[:, size:]
            for i, design in enumerate(designs)
            if design.columns[-1] >= size
        }
        self.transposed = {i: matrix.T.tocsr() for i, matrix in self.latent.items()}
        self.pairs = tuple(combinations_with_replacement(self.latent, 2))
        self.spreads = [_spread(self.latent[i], self.latent[j], i == j) for i, j in self.pairs]
        keys = np.unique(np.concatenate([np.empty(0, np.int64), *(spread.keys for spread in self.spreads)]))
        self.rows, self.columns = np.divmod(keys, self.count)
        self.places = [np.searchsorted(keys, spread.keys) for spread in self.spreads]

    @staticmethod
    def _rows(term: RowTerm, x: Array, partials: tuple[tuple[int, ...], ...], weights: Array | None) -> list[Array]:
        found = term.differentiate(term.predictors(x), partials)
        return [weighted(values if values.ndim else np.full(term.length, values), weights) for values in found]

    @staticmethod
    def _pulled_back(term: RowTerm, size: int, slopes: list[Array]) -> Array:
        total = np.zeros(size)
        for design, values in zip(term.designs, slopes, strict=True):
            for block in design.blocks:
                total[block.columns] += block.weighted_sum(values)
        return total

    def inner(self, term: Term, x: Array, weights: Array | None) -> tuple[float, Array, Array]:
        rows, *found = self._rows(cast(RowTerm, term), x, ((), *((i,) for i in self.latent), *self.pairs), weights)
        gradient = sum(
            (matrix @ slopes for matrix, slopes in zip(self.transposed.values(), found, strict=False)),
            np.zeros(self.count),
        )
        entries = np.zeros(len(self.rows))
        for spread, places, second in zip(self.spreads, self.places, found[len(self.latent) :], strict=True):
            entries[places] += spread.to_entries(second)
        return float(rows.sum()), gradient, entries

    def _contracted(self, term: Term, x: Array, factors: dict[tuple[int, ...], Array], weights: Array | None) -> Array:
        """The gradient of Σ factor × that partial derivative."""
        assert isinstance(term, RowTerm)
        partials = tuple(tuple(sorted((*partial, i))) for i in range(len(term.designs)) for partial in factors)
        found = iter(self._rows(term, x, partials, weights))
        slopes = [
            sum((next(found) * factor for factor in factors.values()), np.zeros(term.length)) for _ in term.designs
        ]
        return self._pulled_back(term, len(x), slopes)

    def hessian_times(self, term: Term, x: Array, v: Array, weights: Array | None) -> Array:
        return self._contracted(term, x, {(i,): matrix @ v for i, matrix in self.latent.items()}, weights)

    def trace_gradient(self, term: Term, x: Array, entries: Array, weights: Array | None) -> Array:
        factors = (spread.to_rows(entries[places]) for spread, places in zip(self.spreads, self.places, strict=True))
        return self._contracted(term, x, dict(zip(self.pairs, factors, strict=True)), weights)


_row_part = lru_cache(maxsize=16)(_RowPart)


class _GeneralPart:
    """Latents that share no neighbour have one colour, and one Hessian product gives all their columns."""

    def __init__(self, term: Smooth, x: Array, size: int) -> None:
        self.size, count = size, len(x) - size
        generic = x + np.random.default_rng(0).uniform(-0.05, 0.05, len(x))
        own = term.coordinates[term.coordinates >= size] - size
        neighbours: dict[int, Array] = {}
        for some in np.array_split(own, -(-len(own) // _PROBES_AT_ONCE)) if own.size else ():
            products = term.in_latents(generic, np.asarray(some[:, None] == np.arange(count), float), None)[2]
            neighbours |= dict(zip(some.tolist(), map(np.flatnonzero, products), strict=True))
        self.rows = np.concatenate([np.empty(0, int), *neighbours.values()])
        self.columns: Array = np.repeat(own, [len(rows) for rows in neighbours.values()])
        self.colours, seen = np.full(count, -1), np.zeros((len(own), count), bool)
        for column, rows in neighbours.items():
            self.colours[column] = np.argmin(seen[: self.colours.max() + 2, rows].any(axis=1))
            seen[self.colours[column], rows] = True
        self.probes = np.asarray(np.arange(self.colours.max() + 1)[:, None] == self.colours, float)

    def inner(self, term: Term, x: Array, weights: Array | None) -> tuple[float, Array, Array]:
        if not self.probes.size:
            return term.evaluate(x, 0, weights).value, np.zeros(len(x) - self.size), np.empty(0)
        value, gradient, products = cast(Smooth, term).in_latents(x, self.probes, weights)
        return value, gradient, products[self.colours[self.columns], self.rows]

    def hessian_times(self, term: Term, x: Array, v: Array, weights: Array | None) -> Array:
        return cast(Smooth, term).hessian_times(x, v, weights) if self.probes.size else np.zeros(len(x))

    def trace_gradient(self, term: Term, x: Array, entries: Array, weights: Array | None) -> Array:
        factors = np.zeros(self.probes.shape)
        factors[self.colours[self.columns], self.rows] = entries
        return cast(Smooth, term).third_times(x, factors, self.probes, weights) if factors.size else np.zeros(len(x))
