"""A sparse Cholesky factorisation, with the entries of the inverse that the gradient of a log-determinant needs.

Variables that share no entry are eliminated together, a level at a time, until what is left is small or dense.
Random intercepts take one level and slopes two, so the work is in proportion to the groups.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import linalg, sparse

from workbench.common.arrays import Array, Matrix
from workbench.common.errors import InputError
from workbench.size_limits import MAX_COUPLED_LATENTS

_DENSE_UP_TO = 40
_MOST_PAIRS = 20_000_000


def pairs_by_row(first: Array, second: Array) -> tuple[Array, Array]:
    """Every pair of an entry of one CSR matrix with an entry in the same row of another, given their row pointers."""
    widths = np.repeat(np.diff(second), np.diff(first))
    left = np.repeat(np.arange(first[-1]), widths)
    within = np.arange(len(left)) - np.repeat(np.cumsum(widths) - widths, widths)
    return left, np.repeat(second[:-1], np.diff(first))[left] + within


class Pattern:
    """Where a symmetric matrix has entries. A matrix is then a vector of values, in row-major order."""

    def __init__(self, size: int, keys: Array) -> None:
        """A key is row · size + column."""
        self.size, self.keys = size, np.union1d(keys, np.arange(size) * (size + 1))
        self.rows, self.columns = np.divmod(self.keys, max(size, 1))
        self.diagonal = np.flatnonzero(self.rows == self.columns)

    def positions(self, rows: Array, columns: Array) -> Array:
        return np.searchsorted(self.keys, rows.astype(np.int64) * self.size + columns)

    def matrix(self, values: Array) -> Matrix:
        return sparse.csr_array((values, (self.rows, self.columns)), (self.size, self.size))

    @cached_property
    def level(self) -> "_Level | None":
        """How to eliminate some variables, or None if the matrix is better treated as dense."""
        if self.size <= _DENSE_UP_TO:
            return None
        degrees, off = np.bincount(self.rows) - 1, self.rows != self.columns
        rows, columns = self.rows[off], self.columns[off]
        rank = degrees + np.random.default_rng(0).random(self.size)
        chosen, is_open = np.zeros(self.size, bool), np.ones(self.size, bool)
        for _ in range(4):  # Luby's rounds: a variable joins if it has fewer neighbours than any open neighbour has
            beaten = np.bincount(rows, is_open[columns] & (rank[columns] < rank[rows]), self.size) > 0
            chosen |= is_open & ~beaten
            is_open &= ~chosen & (np.bincount(rows, chosen[columns], self.size) == 0)
        order = np.flatnonzero(chosen)[np.argsort(rank[chosen])]
        chosen[order[np.cumsum(degrees[order] ** 2) > _MOST_PAIRS]] = False
        if chosen.sum() > self.size / 20:
            return _Level(self, chosen)
        if self.size > MAX_COUPLED_LATENTS:
            raise InputError(
                f"{self.size:,} latent variables are all tied to each other, and the limit is {MAX_COUPLED_LATENTS:,}. "
                "Drop or coarsen one of the crossed grouping factors."
            )
        return None


class _Level:
    def __init__(self, pattern: Pattern, chosen: Array) -> None:
        self.chosen, self.rest = np.flatnonzero(chosen), np.flatnonzero(~chosen)
        rows, columns, size = pattern.rows, pattern.columns, len(self.rest)
        number = np.where(chosen, np.cumsum(chosen), np.cumsum(~chosen)) - 1
        self.links = np.flatnonzero(chosen[rows] & ~chosen[columns])
        self.mirrors = pattern.positions(columns[self.links], rows[self.links])
        self.owners, self.neighbours = number[rows[self.links]], number[columns[self.links]]
        self.pointers = np.searchsorted(self.owners, np.arange(len(self.chosen) + 1))
        self.left, self.right = pairs_by_row(self.pointers, self.pointers)
        self.kept = np.flatnonzero(~chosen[rows] & ~chosen[columns])
        kept_keys = number[rows[self.kept]] * size + number[columns[self.kept]]
        fill_keys = self.neighbours[self.left] * size + self.neighbours[self.right]
        self.next = Pattern(size, np.concatenate([kept_keys, fill_keys]))
        self.kept_at, self.fill_at = (
            np.searchsorted(self.next.keys, kept_keys),
            np.searchsorted(self.next.keys, fill_keys),
        )


@dataclass(frozen=True, eq=False)
class _Dense:
    pattern: Pattern
    upper: Array

    @property
    def log_pivots(self) -> Array:
        return np.asarray(2 * np.log(self.upper.diagonal()))

    def solve(self, b: Array) -> Array:
        return np.asarray(linalg.cho_solve((self.upper, False), b, check_finite=False))

    def correlate(self, z: Array) -> Array:
        return np.asarray(linalg.solve_triangular(self.upper, z, check_finite=False))

    @cached_property
    def inverse(self) -> Array:
        return self.solve(np.eye(self.pattern.size))[self.pattern.rows, self.pattern.columns]


@dataclass(frozen=True, eq=False)
class Eliminated:
    pattern: Pattern
    level: _Level
    pivots: Array
    multipliers: Matrix
    rest: "Cholesky"

    @cached_property
    def _transposed(self) -> Matrix:
        return self.multipliers.T

    def _joined(self, own: Array, rest: Array) -> Array:
        whole = np.empty((self.pattern.size, *own.shape[1:]))
        whole[self.level.chosen], whole[self.level.rest] = own, rest
        return whole

    @property
    def log_pivots(self) -> Array:
        """One for each variable. Their sum over any set that is independent of the rest is its log-determinant."""
        return self._joined(np.log(self.pivots), self.rest.log_pivots)

    def solve(self, b: Array) -> Array:
        own = b[self.level.chosen]
        rest = self.rest.solve(b[self.level.rest] - self._transposed @ own)
        return self._joined((own.T / self.pivots).T - self.multipliers @ rest, rest)

    def correlate(self, z: Array) -> Array:
        """Standard normal z, given the inverse of the matrix as its covariance."""
        rest = self.rest.correlate(z[self.level.rest])
        return self._joined((z[self.level.chosen].T / np.sqrt(self.pivots)).T - self.multipliers @ rest, rest)

    @cached_property
    def inverse(self) -> Array:
        """On the pattern only, by Takahashi's recursion."""
        level, multipliers, rest = self.level, self.multipliers.data, self.rest.inverse
        links = -np.bincount(level.left, multipliers[level.right] * rest[level.fill_at], len(multipliers))
        inverse = np.empty(len(self.pattern.keys))
        inverse[level.kept], inverse[level.links], inverse[level.mirrors] = rest[level.kept_at], links, links
        own = 1 / self.pivots - np.bincount(level.owners, multipliers * links, len(self.pivots))
        inverse[self.pattern.diagonal[level.chosen]] = own
        return inverse


type Cholesky = _Dense | Eliminated


def factorised(pattern: Pattern, values: Array) -> Cholesky | None:
    """None unless the matrix is positive definite."""
    level = pattern.level
    if level is None:
        matrix = np.zeros((pattern.size, pattern.size))
        matrix[pattern.rows, pattern.columns] = values
        try:
            return _Dense(pattern, np.linalg.cholesky(matrix, upper=True))
        except np.linalg.LinAlgError:
            return None
    pivots, links = values[pattern.diagonal[level.chosen]], values[level.links]
    if not (pivots > 0).all():
        return None
    multipliers = links / pivots[level.owners]
    reduced = -np.bincount(level.fill_at, multipliers[level.left] * links[level.right], len(level.next.keys)) * 1.0
    reduced[level.kept_at] += values[level.kept]
    rest = factorised(level.next, reduced)
    matrix = sparse.csr_array((multipliers, level.neighbours, level.pointers), (len(pivots), level.next.size))
    return rest and Eliminated(pattern, level, pivots, matrix, rest)
