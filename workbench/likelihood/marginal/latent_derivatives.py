"""Each term's second and third derivatives in the latent variables, kept sparse.

Laplace's method needs three things of a term f, with H its Hessian in the latents u:

- the entries of H, to find the mode and the determinant;
- the gradient of (∂f/∂u)·v, for a given vector v, to follow the mode as the parameters move;
- the gradient of Σ Aᵢⱼ·Hᵢⱼ, for a given matrix A, to differentiate the determinant. No array of third derivatives is
  ever formed.

A `Part` gives them. For a row term whose predictors have the designs Zₐ in the latents, H = Σₐ Σᵦ Zₐᵀ Wₐᵦ Zᵦ, where
Wₐᵦ holds each row's ∂²f/∂ηₐ∂ηᵦ. For any other term, H is recovered from a few products with vectors, by colouring its
columns (Curtis, Powell and Reid, 1974, On the estimation of sparse Jacobian matrices).

A row that sums a whole field, with the design v, adds w·vvᵀ to H. A few such *wide* rows are kept out of the entries,
and only their w is given, so that H stays sparse but for updates of rank one.
"""

import math
from functools import lru_cache
from itertools import combinations_with_replacement
from typing import NamedTuple, Protocol, cast, runtime_checkable

import numpy as np
from scipy import sparse

from workbench.common.arrays import Array, Matrix
from workbench.common.errors import InputError
from workbench.likelihood.marginal.sparse_cholesky import pairs_by_row
from workbench.likelihood.rowwise.linear_predictor import Design, dense
from workbench.likelihood.rowwise.row_term import Partial, RowTerm
from workbench.likelihood.term import Term, weighted
from workbench.size_limits import MAX_LATENT_PAIRS

# BLAS is the quicker way to ZᵀWZ if more than this share of its products are not zero, among more than a few latents.
_DENSE_SHARE = 0.05
_FEW_LATENTS = 10
_PROBES_AT_ONCE = 500
_WIDE_ROW = 100  # latents
_MOST_WIDE_ROWS = 8  # in a design


class Smooth(Term, Protocol):
    """What a term that is not a `RowTerm` must offer: higher derivatives of its weighted sum."""

    @property
    def coordinates(self) -> Array:
        """The coordinates of x that it depends on."""

    def in_latents(self, x: Array, directions: Array, weights: Array | None) -> tuple[float, Array, Array]:
        """Return the value, the gradient in the latents, and the Hessian in the latents times each direction."""

    def hessian_times(self, x: Array, v: Array, weights: Array | None) -> Array:
        """Return the Hessian times v, in all coordinates, for a vector v in the latents."""

    def third_times(self, x: Array, left: Array, right: Array, weights: Array | None) -> Array:
        """Return the gradient of Σ leftᵢ·H·rightᵢ, in all coordinates."""


@runtime_checkable
class KnowsItsRows(Protocol):
    """A `Smooth` term that says which coordinates enter each row, so that its Hessian need not be probed."""

    @property
    def incidence(self) -> Matrix:
        """The sparse matrix that marks them, by row and coordinate."""


class InLatents(NamedTuple):
    """A term's weighted sum at a point, with its derivatives in the latents."""

    value: float
    gradient: Array
    hessian: Array  # the entries at the part's rows and columns, and then the multiple of each of its updates


class Part(Protocol):
    """The shape of a term's dependence on the latents. It serves any term that differs only in its outcomes."""

    # The row and the column of each entry of the term's Hessian in the latents.
    rows: Array
    columns: Array

    def in_latents(self, term: Term, x: Array, weights: Array | None) -> InLatents:
        """Return the value, and the gradient and the Hessian in the latents."""

    def hessian_times(self, term: Term, x: Array, v: Array, weights: Array | None) -> Array:
        """Return the Hessian times v, in all coordinates, for a vector v in the latents."""

    def trace_gradient(self, term: Term, x: Array, entries: Array, weights: Array | None) -> Array:
        """Return the gradient, in all coordinates, of the sum of the Hessian's entries times these."""


def part_of(term: Term, x: Array, size: int) -> Part:
    """Return the `Part` for a term. The first `size` coordinates of x are parameters, and the rest are latents.

    Raises
    ------
    InputError
        If more than `MAX_LATENT_PAIRS` pairs of latents share a row.
    """
    if isinstance(term, RowTerm):
        return _cached_row_part(term.designs, term.length, size, len(x))
    return _GeneralPart(cast(Smooth, term), x, size)


def updates_of(part: Part) -> list[Array]:
    """Return the design v of each of a part's wide rows, whose updates of the Hessian are not among its entries."""
    return [row.vector for row in part.wide_rows] if isinstance(part, _RowPart) else []


class _WideRow(NamedTuple):
    """A row in which one predictor sums many latents, and no other predictor has any."""

    predictor: int
    row: int
    vector: Array  # that predictor's design in the latents


def _wide_rows(designs: dict[int, Matrix]) -> list[_WideRow]:
    """Return the wide rows of each design that has only a few."""
    counts = {index: np.diff(matrix.indptr) for index, matrix in designs.items()}
    in_all_predictors = sum(counts.values())
    wide_rows = []
    for index, count in counts.items():
        (rows,) = np.nonzero(count > _WIDE_ROW)
        if len(rows) <= _MOST_WIDE_ROWS and (count == in_all_predictors)[rows].all():
            wide_rows += [_WideRow(index, row, dense(designs[index][[row]])[0]) for row in rows]
    return wide_rows


def _without_rows(matrix: Matrix, rows: list[int]) -> Matrix:
    """Return the matrix with no entries in those rows."""
    if not rows:
        return matrix
    is_kept = ~np.isin(np.arange(matrix.shape[0]), rows)
    narrow = sparse.csr_array(matrix * is_kept[:, None])
    narrow.eliminate_zeros()
    return narrow


class _SparseCross:
    """The linear map from a weight in each row to the entries of AᵀWB, plus its transpose unless A is B.

    `keys` gives row · latents + column for each entry.
    """

    def __init__(self, a: Matrix, b: Matrix, is_square: bool) -> None:
        length, count = a.shape
        left, right = pairs_by_row(a.indptr, b.indptr)
        table_rows = np.repeat(np.arange(length), np.diff(a.indptr))[left]
        products = a.data[left] * b.data[right]
        keys = a.indices[left].astype(np.int64) * count + b.indices[right]
        if not is_square:
            keys = np.concatenate([keys, b.indices[right].astype(np.int64) * count + a.indices[left]])
            table_rows = np.tile(table_rows, 2)
            products = np.tile(products, 2)
        self.keys, entries = np.unique(keys, return_inverse=True)
        self._matrix = sparse.csr_array((products, (entries, table_rows)), (len(self.keys), length))
        self._transposed = self._matrix.T.tocsr()

    def to_entries(self, weights: Array) -> Array:
        return np.asarray(self._matrix @ weights)

    def to_rows(self, entries: Array) -> Array:
        """Apply the transpose of the map."""
        return np.asarray(self._transposed @ entries)


class _DenseCross:
    """The same map by dense products, for rows that each have many latents, as with a basis or a running sum."""

    def __init__(self, a: Matrix, b: Matrix, is_square: bool) -> None:
        used = np.union1d(a.indices, b.indices).astype(np.int64)
        self._is_square = is_square
        self._a = dense(a[:, used])
        self._b = dense(b[:, used])
        self.keys = (used[:, None] * a.shape[1] + used).ravel()

    def to_entries(self, weights: Array) -> Array:
        cross = (self._a.T * weights) @ self._b
        return np.ravel(cross if self._is_square else cross + cross.T)

    def to_rows(self, entries: Array) -> Array:
        square = entries.reshape(self._a.shape[1], -1)
        return np.asarray(np.vecdot(self._a @ (square if self._is_square else square + square.T), self._b))


def _cross(a: Matrix, b: Matrix, is_square: bool) -> _SparseCross | _DenseCross:
    """Return the quicker form of the map for these two designs."""
    pairs = np.diff(a.indptr) @ np.diff(b.indptr).astype(float)
    length = a.shape[0]
    break_even = _DENSE_SHARE * length * len(np.union1d(a.indices, b.indices)) ** 2
    break_even_for_few = _FEW_LATENTS**2 * length * _DENSE_SHARE
    if pairs > break_even > break_even_for_few:
        return _DenseCross(a, b, is_square)
    if pairs > MAX_LATENT_PAIRS:
        raise InputError(
            "Each row depends on too many latent variables for them to be integrated out: the limit is "
            f"{MAX_LATENT_PAIRS:,} pairs of them, summed over the rows. Use fewer."
        )
    return _SparseCross(a, b, is_square)


class _RowPart:
    """The `Part` of a row term. `size` counts the parameters, and `total` all the coordinates."""

    def __init__(self, designs: tuple[Design, ...], length: int, size: int, total: int) -> None:
        self._count = total - size
        # Z, the design in the latents alone, for each predictor that has any.
        self._designs = {
            index: design.as_sparse(length, total)[:, size:]
            for index, design in enumerate(designs)
            if design.columns[-1] >= size
        }
        self._transposed_designs = [matrix.T.tocsr() for matrix in self._designs.values()]
        self._singles = tuple((index,) for index in self._designs)
        self._pairs = tuple(combinations_with_replacement(self._designs, 2))
        self.wide_rows = _wide_rows(self._designs)
        rows_apart = [wide.row for wide in self.wide_rows]
        narrow = {index: _without_rows(matrix, rows_apart) for index, matrix in self._designs.items()}
        self._crosses = [_cross(narrow[a], narrow[b], a == b) for a, b in self._pairs]
        keys = np.unique(np.concatenate([np.empty(0, np.int64), *(cross.keys for cross in self._crosses)]))
        self.rows, self.columns = np.divmod(keys, self._count)
        self._positions = [np.searchsorted(keys, cross.keys) for cross in self._crosses]

    def in_latents(self, term: Term, x: Array, weights: Array | None) -> InLatents:
        assert isinstance(term, RowTerm)
        values, *derivatives = _weighted_partials(term, x, ((), *self._singles, *self._pairs), weights)
        firsts = derivatives[: len(self._singles)]
        seconds = derivatives[len(self._singles) :]
        gradient = np.zeros(self._count)
        for transposed, first in zip(self._transposed_designs, firsts, strict=True):
            gradient += transposed @ first
        entries = np.zeros(len(self.rows) + len(self.wide_rows))
        for cross, positions, second in zip(self._crosses, self._positions, seconds, strict=True):
            entries[positions] += cross.to_entries(second)
        for position, wide in enumerate(self.wide_rows, len(self.rows)):
            entries[position] = seconds[self._pairs.index((wide.predictor, wide.predictor))][wide.row]
        return InLatents(float(values.sum()), gradient, entries)

    def hessian_times(self, term: Term, x: Array, v: Array, weights: Array | None) -> Array:
        factors: dict[Partial, Array] = {(index,): matrix @ v for index, matrix in self._designs.items()}
        return _gradient_of_contraction(term, x, factors, weights)

    def trace_gradient(self, term: Term, x: Array, entries: Array, weights: Array | None) -> Array:
        factors: dict[Partial, Array] = {
            pair: cross.to_rows(entries[positions])
            for pair, cross, positions in zip(self._pairs, self._crosses, self._positions, strict=True)
        }
        for position, wide in enumerate(self.wide_rows, len(self.rows)):
            factors[wide.predictor, wide.predictor][wide.row] = entries[position]
        return _gradient_of_contraction(term, x, factors, weights)


_cached_row_part = lru_cache(maxsize=16)(_RowPart)


def _weighted_partials(term: RowTerm, x: Array, partials: tuple[Partial, ...], weights: Array | None) -> list[Array]:
    """Return each of those partial derivatives in every row, times the row's weight."""
    derivatives = term.differentiate(term.predictors(x), partials)
    return [weighted(values if values.ndim else np.full(term.length, values), weights) for values in derivatives]


def _gradient_of_contraction(term: Term, x: Array, factors: dict[Partial, Array], weights: Array | None) -> Array:
    """Return the gradient in x of Σ factor × partial derivative, summed over the rows and the partials in `factors`."""
    assert isinstance(term, RowTerm)
    indices = range(len(term.designs))
    one_order_higher = tuple(tuple(sorted((*partial, index))) for index in indices for partial in factors)
    derivatives = iter(_weighted_partials(term, x, one_order_higher, weights))
    gradient = np.zeros(len(x))
    for design in term.designs:
        slopes = np.zeros(term.length)  # by this design's predictor
        for factor in factors.values():
            slopes += next(derivatives) * factor
        for block in design.blocks:
            gradient[block.columns] += block.weighted_sum(slopes)
    return gradient


class _GeneralPart:
    """The `Part` of any other term.

    Latents that share no neighbour are given one colour. The Hessian times the sum of their unit vectors, which is
    that colour's *probe*, then holds all of their columns side by side.
    """

    def __init__(self, term: Smooth, x: Array, size: int) -> None:
        self._count = len(x) - size
        latents = term.coordinates[term.coordinates >= size] - size
        neighbours = _neighbours(term, x, latents, self._count)
        self.rows = np.concatenate([np.empty(0, int), *neighbours.values()])
        self.columns: Array = np.repeat(latents, [len(rows) for rows in neighbours.values()])
        colours = _greedy_colours(neighbours, self._count)
        self._colour_of_entry = colours[self.columns]
        self._probes = np.asarray(np.arange(colours.max() + 1)[:, None] == colours, float)

    def in_latents(self, term: Term, x: Array, weights: Array | None) -> InLatents:
        if not self._probes.size:  # the term has no latents
            return InLatents(term.evaluate(x, 0, weights).value, np.zeros(self._count), np.empty(0))
        value, gradient, products = cast(Smooth, term).in_latents(x, self._probes, weights)
        return InLatents(value, gradient, products[self._colour_of_entry, self.rows])

    def hessian_times(self, term: Term, x: Array, v: Array, weights: Array | None) -> Array:
        if not self._probes.size:
            return np.zeros(len(x))
        return cast(Smooth, term).hessian_times(x, v, weights)

    def trace_gradient(self, term: Term, x: Array, entries: Array, weights: Array | None) -> Array:
        if not self._probes.size:
            return np.zeros(len(x))
        factors = np.zeros(self._probes.shape)
        factors[self._colour_of_entry, self.rows] = entries
        return cast(Smooth, term).third_times(x, factors, self._probes, weights)


def _neighbours(term: Smooth, x: Array, latents: Array, count: int) -> dict[int, Array]:
    """Return, for each of these latents, the rows in which its column of the Hessian is not zero."""
    if not latents.size:
        return {}
    if isinstance(term, KnowsItsRows):
        by_row = term.incidence[:, -count:]
        meetings = sparse.csr_array(by_row.T @ by_row)
        return {latent: meetings.indices[meetings.indptr[latent] : meetings.indptr[latent + 1]] for latent in latents}
    generic = x + np.random.default_rng(0).uniform(-0.05, 0.05, len(x))  # at x itself, an entry may happen to be zero
    neighbours: dict[int, Array] = {}
    for batch in np.array_split(latents, math.ceil(len(latents) / _PROBES_AT_ONCE)):
        unit_vectors = np.asarray(batch[:, None] == np.arange(count), float)
        _, _, columns = term.in_latents(generic, unit_vectors, None)
        for latent, column in zip(batch.tolist(), columns, strict=True):
            neighbours[latent] = np.flatnonzero(column)
    return neighbours


def _greedy_colours(neighbours: dict[int, Array], count: int) -> Array:
    """Give each column the first colour that has none of its rows yet. A latent that the term lacks gets −1."""
    colours = np.full(count, -1)
    is_taken = np.zeros((len(neighbours), count), bool)  # by colour and row
    for column, rows in neighbours.items():
        clashes = is_taken[: colours.max() + 2, rows].any(axis=1)  # for the colours in use, and one new one
        colours[column] = np.argmin(clashes)
        is_taken[colours[column], rows] = True
    return colours
