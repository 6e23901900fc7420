"""A linear predictor: offset + X·x, with X held as blocks of columns so that a large table is never copied."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from workbench.common.arrays import Array, Matrix

_SMALL = 200_000  # cells, below which one dense block is quickest
QR_ROWS = 8192  # in a block


class Block(NamedTuple):
    """The multipliers of x[columns]. A matrix of one row stands for the same row throughout."""

    columns: Array
    matrix: Matrix

    @property
    def shared(self) -> bool:
        return bool(self.matrix.shape[0] == 1)

    def take(self, rows: Array | slice) -> "Block":
        if self.shared:
            return self
        part = self.matrix[rows]
        return Block(self.columns, dense(part) if part.shape[0] == 1 else part)

    def weighted_sum(self, weights: Array) -> Array:
        total: Array = weights.sum() * self.matrix[0] if self.shared else _product(weights, self.matrix)
        return total

    def cross(self, other: "Block", weights: Array) -> Array:
        if self.shared:
            return np.outer(self.matrix, other.weighted_sum(weights))
        if other.shared:
            return other.cross(self, weights).T
        if self is other and isinstance(self.matrix, np.ndarray) and len(weights) > _SMALL // 100:
            sign = 1.0 if weights.min() >= 0 else -1.0 if weights.max() <= 0 else 0.0
            if sign:  # BLAS halves the work for a matrix times its own transpose
                scaled = self.matrix * np.sqrt(sign * weights)[:, None]
                return np.asarray(sign * np.dot(scaled.T, scaled))
        return dense(_product(self.matrix.T, other.matrix * weights[:, None]))


def _product(left: Matrix, right: Matrix) -> Matrix:
    # Where the result is small, @ keeps Python's lock and np.dot does not, so only np.dot lets both cores work.
    return np.dot(left, right) if isinstance(left, np.ndarray) and isinstance(right, np.ndarray) else left @ right


def dense(matrix: Matrix) -> Array:
    return np.asarray(matrix.toarray() if sparse.issparse(matrix) else matrix)


def triangle(blocks: Iterable[Array], width: int) -> Array:
    """R of the QR decomposition of a tall matrix, given a block of rows at a time."""
    found = np.zeros((width, width))
    for block in blocks:
        found = np.linalg.qr(np.vstack([found, block]), mode="r")
    return found


@dataclass(frozen=True, eq=False)
class Design:
    blocks: tuple[Block, ...]
    offset: Array  # one number, or one for each row
    length: int

    @classmethod
    def of(cls, columns: Array, matrix: Matrix) -> "Design":
        return cls((Block(columns, matrix if matrix.shape[0] > 1 else dense(matrix)),), np.zeros(1), matrix.shape[0])

    @classmethod
    def of_coordinate(cls, index: int) -> "Design":
        return cls.of(np.array([index]), np.ones((1, 1)))

    @cached_property
    def columns(self) -> Array:
        return np.unique(np.concatenate([np.empty(0, int), *(block.columns for block in self.blocks)]))

    @cached_property
    def shared(self) -> bool:
        return self.offset.size == 1 and all(block.shared for block in self.blocks)

    @cached_property
    def idle_rows(self) -> Array:
        """Where the predictor depends on no parameter, as b·dose does at a dose of zero."""
        counts = (np.asarray((block.matrix != 0).sum(axis=1)) for block in self.blocks)
        return np.asarray(sum(counts) == 0)

    def __call__(self, x: Array) -> Any:
        """The predictor at one point, or at each row of `x`. A shared predictor is one number a point."""
        parts = [matrix @ x[columns] if x.ndim == 1 else x[:, columns] @ matrix.T for columns, matrix in self.blocks]
        total = reduce(np.add, parts if self.offset.size == 1 and not self.offset[0] else [self.offset, *parts])
        return total[0] if x.ndim == 1 and self.shared else total

    def take(self, rows: Array | slice, length: int) -> "Design":
        offset = self.offset if self.offset.size == 1 else self.offset[rows]
        return Design(tuple(block.take(rows) for block in self.blocks), offset, length)

    def as_sparse(self, length: int, size: int) -> Matrix:
        """X with that many rows, and a column for every coordinate."""
        total = sparse.csr_array((length, size))
        for block in self.blocks:
            part = sparse.csr_array(block.matrix)[np.zeros(length, int) if block.shared else slice(None)]
            total = total + sparse.csr_array((part.data, block.columns[part.indices], part.indptr), total.shape)
        return total

    def as_matrix(self, length: int, size: int) -> Matrix:
        """The same, dense where most of it is filled."""
        filled = sum(block.matrix.size for block in self.blocks if not sparse.issparse(block.matrix))
        return (
            self.on(np.arange(size)) if 2 * filled > length * size and not self.shared else self.as_sparse(length, size)
        )

    def on(self, columns: Array) -> Array:
        """Those columns of X, given in ascending order, as a dense matrix."""
        total = np.zeros((1 if self.shared else self.length, len(columns)))
        for block in self.blocks:
            wanted = np.isin(block.columns, columns)
            matrix = block.matrix if wanted.all() else block.matrix[:, wanted]
            total[:, np.searchsorted(columns, block.columns[wanted])] += dense(matrix)
        return total

    def compacted(self) -> "Design":
        """The same predictor in as few blocks as is worth the copy."""
        cells = self.length * len(self.columns)
        filled = sum(b.matrix.nnz if sparse.issparse(b.matrix) else b.matrix.size for b in self.blocks)
        scattered = len(self.blocks) > 3 or any(sparse.issparse(block.matrix) for block in self.blocks)
        if self.shared or (cells <= _SMALL and len(self.columns) <= 100) or (scattered and filled > cells / 4):
            return Design((Block(self.columns, self.on(self.columns)),), self.offset, self.length)
        return self

    def rebased(self, basis: Array) -> "Design":
        """The predictor as a function of z, where x = basis·z in the leading coordinates and x = z in the rest."""
        leading = self.columns[self.columns < len(basis)]
        columns = np.flatnonzero(basis[leading].any(axis=0))
        if np.array_equal(basis[leading], np.eye(len(basis))[leading]):
            return self
        kept = []
        matrix, extent = np.zeros((1 if self.shared else self.length, len(columns))), np.zeros(len(columns))
        for block in self.blocks:
            inside = block.columns < len(basis)
            if not inside.all():
                kept.append(Block(block.columns[~inside], block.matrix[:, ~inside]))
            if inside.any():
                old = block.matrix if inside.all() else block.matrix[:, inside]
                mixing = basis[np.ix_(block.columns[inside], columns)]
                matrix += old @ mixing
                extent += _largest(old) @ np.abs(mixing)
        # What is left of an aliased column is rounding error, which must not pass for information.
        matrix[:, _largest(matrix) < 1e-10 * extent] = 0.0
        return Design((Block(columns, matrix), *kept), self.offset, self.length)


def _largest(matrix: Matrix) -> Array:
    return np.maximum(dense(matrix.max(axis=0)), -dense(matrix.min(axis=0))).ravel()
