"""Each term's second and third derivatives in the latent variables, kept sparse."""

from functools import lru_cache
from itertools import combinations_with_replacement
from typing import Protocol, cast

import numpy as np
from scipy import sparse

from workbench.arrays import Array
from workbench.density.design import Design
from workbench.density.rowwise import RowTerm
from workbench.density.term import Term, weighted
from workbench.errors import InputError
from workbench.latent.elimination import pairs_by_row

_MOST_ENTRIES = 60_000_000


class Smooth(Term, Protocol):
    """A general term's higher derivatives, of its weighted sum."""

    @property
    def coordinates(self) -> Array: ...

    def hessian_times(self, x: Array, v: Array, weights: Array | None) -> Array: ...

    def third_times(self, x: Array, a: Array, v: Array, weights: Array | None) -> Array:
        """The gradient of aᵀ·Hessian·v."""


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
        if (
            sum(np.diff(self.latent[i].indptr) @ np.diff(self.latent[j].indptr).astype(float) for i, j in self.pairs)
            > _MOST_ENTRIES
        ):
            raise InputError("Each row depends on too many latent variables for them to be integrated out. Use fewer.")
        entries = []
        for i, j in self.pairs:
            a, b = self.latent[i], self.latent[j]
            left, right = pairs_by_row(a.indptr, b.indptr)
            owner, values = np.repeat(np.arange(length), np.diff(a.indptr))[left], a.data[left] * b.data[right]
            sides = [(a.indices[left], b.indices[right]), (b.indices[right], a.indices[left])][: 1 + (i != j)]
            keys = np.concatenate([rows.astype(np.int64) * self.count + columns for rows, columns in sides])
            entries.append((keys, np.tile(owner, len(sides)), np.tile(values, len(sides))))
        keys = np.unique(np.concatenate([np.empty(0, np.int64), *(entry[0] for entry in entries)]))
        self.rows, self.columns = np.divmod(keys, self.count)
        # From the rows' second derivatives by a pair of predictors to the Hessian's entries.
        self.spreads = [
            sparse.csr_array((v, (np.searchsorted(keys, k), owner)), (len(keys), length)) for k, owner, v in entries
        ]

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
        entries = sum(
            (s @ second for s, second in zip(self.spreads, found[len(self.latent) :], strict=True)),
            np.zeros(len(self.rows)),
        )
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
        return self._contracted(
            term, x, {pair: entries @ s for pair, s in zip(self.pairs, self.spreads, strict=True)}, weights
        )


_row_part = lru_cache(maxsize=16)(_RowPart)


class _GeneralPart:
    """Latents that share no neighbour have one colour, and one Hessian product gives all their columns."""

    def __init__(self, term: Smooth, x: Array, size: int) -> None:
        self.size, count = size, len(x) - size
        generic = x + np.random.default_rng(0).uniform(-0.05, 0.05, len(x))
        neighbours = {
            int(j) - size: np.flatnonzero(term.hessian_times(generic, (np.arange(len(x)) == j) * 1.0, None)[size:])
            for j in term.coordinates[term.coordinates >= size]
        }
        self.rows = np.concatenate([np.empty(0, int), *neighbours.values()])
        self.columns = np.repeat(np.array(list(neighbours), int), [len(rows) for rows in neighbours.values()])
        self.colours, seen = np.full(count, -1), [set[int]() for _ in range(count)]
        for column, rows in neighbours.items():
            taken = set[int]().union(*(seen[row] for row in rows))
            self.colours[column] = next(colour for colour in range(count) if colour not in taken)
            for row in rows:
                seen[row].add(self.colours[column])
        self.probes = [np.pad((self.colours == colour) * 1.0, (size, 0)) for colour in range(self.colours.max() + 1)]

    def inner(self, term: Term, x: Array, weights: Array | None) -> tuple[float, Array, Array]:
        point = term.evaluate(x, 1, weights)
        products = np.array([cast(Smooth, term).hessian_times(x, probe, weights) for probe in self.probes]).reshape(
            -1, len(x)
        )
        return point.value, point.gradient[self.size :], products[self.colours[self.columns], self.size + self.rows]

    def hessian_times(self, term: Term, x: Array, v: Array, weights: Array | None) -> Array:
        return cast(Smooth, term).hessian_times(x, np.pad(v, (self.size, 0)), weights)

    def trace_gradient(self, term: Term, x: Array, entries: Array, weights: Array | None) -> Array:
        factors = np.zeros((len(self.probes), len(x)))
        factors[self.colours[self.columns], self.size + self.rows] = entries
        thirds = (cast(Smooth, term).third_times(x, a, v, weights) for a, v in zip(factors, self.probes, strict=True))
        return sum(thirds, np.zeros(len(x)))
