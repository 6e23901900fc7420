"""A linear predictor, η = offset + X·x, and the products with X that a gradient and a Hessian need.

X is held as blocks of columns, each dense or sparse, so that a large table is never copied. A block or a predictor is
*shared* if it is the same in every row, as an intercept or a single dispersion is. It is then stored as one row.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from workbench.common.arrays import Array, Matrix

QR_ROWS = 8192  # the rows to pass to `qr_triangle` in each block

# Up to this size, a design is quickest as one dense block.
_SMALL_CELLS = 200_000
_SMALL_COLUMNS = 100
_FEW_BLOCKS = 3  # a design in more is worth merging, if it is full enough
_SYMMETRIC_PRODUCT_ROWS = 2000  # beyond this, the symmetric form of XᵀWX repays the check of the weights' signs
_CANCELLED = 1e-10  # a column that is less than this share of the terms that were added to make it is rounding error


class Block(NamedTuple):
    """Some columns of X: the multipliers of x[columns]. A matrix of one row stands for that row throughout."""

    columns: Array
    matrix: Matrix

    @property
    def shared(self) -> bool:
        """Whether every row is the same."""
        return bool(self.matrix.shape[0] == 1)

    def take(self, rows: Array | slice) -> "Block":
        """Return the block for those rows."""
        if self.shared:
            return self
        part = self.matrix[rows]
        return Block(self.columns, dense(part) if part.shape[0] == 1 else part)

    def at_each(self, points: Array) -> Array:
        """Return X·x[columns] for each row x of `points`."""
        columns, matrix = self
        if sparse.issparse(matrix) and 2 * matrix.nnz < len(columns):  # a few rows of a long table need few columns
            used = np.unique(matrix.nonzero()[1])
            columns, matrix = columns[used], matrix[:, used]
        return np.asarray(points[:, columns] @ matrix.T)

    def weighted_sum(self, weights: Array) -> Array:
        """Return Xᵀw, for a weight w in each row."""
        total: Array = weights.sum() * self.matrix[0] if self.shared else matrix_product(weights, self.matrix)
        return total

    def cross(self, other: "Block", weights: Array) -> Array:
        """Return XᵀWY, where X is this block, Y is the other, and W has the weights on its diagonal."""
        if self.shared:
            return np.outer(self.matrix, other.weighted_sum(weights))
        if other.shared:
            return other.cross(self, weights).T
        if self is other and isinstance(self.matrix, np.ndarray) and len(weights) > _SYMMETRIC_PRODUCT_ROWS:
            sign = _common_sign(weights)
            if sign:  # BLAS halves the work for a matrix times its own transpose
                scaled = self.matrix * np.sqrt(sign * weights)[:, None]
                return np.asarray(sign * np.dot(scaled.T, scaled))
        return dense(matrix_product(self.matrix.T, other.matrix * weights[:, None]))


def _common_sign(values: Array) -> float:
    """Return 1 if none of the values is negative, −1 if none is positive, and otherwise 0."""
    if values.min() >= 0:
        return 1.0
    if values.max() <= 0:
        return -1.0
    return 0.0


def matrix_product(left: Matrix, right: Matrix) -> Matrix:
    """Return the product of two arrays, of which either may be sparse."""
    # Where the result is small, @ keeps Python's global lock and np.dot does not, so only np.dot lets threads overlap.
    if isinstance(left, np.ndarray) and isinstance(right, np.ndarray):
        return np.dot(left, right)
    return left @ right


def dense(matrix: Matrix) -> Array:
    """Return the matrix as a NumPy array. One that is dense already is not copied."""
    return np.asarray(matrix.toarray() if sparse.issparse(matrix) else matrix)


def qr_triangle(blocks: Iterable[Array], width: int) -> Array:
    """Return R of the QR decomposition of a tall matrix of `width` columns, given a block of its rows at a time."""
    upper = np.zeros((width, width))
    for block in blocks:
        upper = np.linalg.qr(np.vstack([upper, block]), mode="r")
    return upper


@dataclass(frozen=True, eq=False)
class Design:
    """A linear predictor: the offset, plus the sum over the blocks of matrix·x[columns]."""

    blocks: tuple[Block, ...]
    offset: Array  # one number, or one for each row
    length: int  # the number of rows

    @classmethod
    def of(cls, columns: Array, matrix: Matrix) -> "Design":
        """Return the predictor matrix·x[columns], with no offset."""
        block = Block(columns, matrix if matrix.shape[0] > 1 else dense(matrix))
        return cls((block,), np.zeros(1), matrix.shape[0])

    @classmethod
    def of_coordinate(cls, index: int) -> "Design":
        """Return the predictor that is x[index] in every row."""
        return cls.of(np.array([index]), np.ones((1, 1)))

    @cached_property
    def columns(self) -> Array:
        """The coordinates of x that it depends on, in ascending order."""
        return np.unique(np.concatenate([np.empty(0, int), *(block.columns for block in self.blocks)]))

    @cached_property
    def shared(self) -> bool:
        """Whether the predictor is the same in every row."""
        return self.offset.size == 1 and all(block.shared for block in self.blocks)

    @cached_property
    def constant_rows(self) -> Array:
        """Marks the rows in which the predictor depends on no parameter, as b·dose does at a dose of zero."""
        counts = (np.asarray((block.matrix != 0).sum(axis=1)) for block in self.blocks)
        return np.asarray(sum(counts) == 0)

    def __call__(self, x: Array) -> Any:
        """Return the predictor at one point, or at each row of `x`. A shared predictor is one number for each point."""
        if x.ndim == 1:
            parts = [matrix @ x[columns] for columns, matrix in self.blocks]
        else:
            parts = [block.at_each(x) for block in self.blocks]
        has_offset = self.offset.size != 1 or self.offset[0]
        total = reduce(np.add, [self.offset, *parts] if has_offset else parts)
        return total[0] if x.ndim == 1 and self.shared else total

    def take(self, rows: Array | slice, length: int) -> "Design":
        """Return the predictor for those rows, of which there are `length`."""
        offset = self.offset if self.offset.size == 1 else self.offset[rows]
        return Design(tuple(block.take(rows) for block in self.blocks), offset, length)

    def as_sparse(self, length: int, size: int) -> Matrix:
        """Return X as a sparse matrix of `length` rows, with a column for each of the `size` coordinates of x."""
        total = sparse.csr_array((length, size))
        for block in self.blocks:
            rows = np.zeros(length, int) if block.shared else slice(None)
            part = sparse.csr_array(block.matrix)[rows]
            total = total + sparse.csr_array((part.data, block.columns[part.indices], part.indptr), total.shape)
        return total

    def as_matrix(self, length: int, size: int) -> Matrix:
        """Return X as `as_sparse` does, but as a dense matrix if more than half of it is filled."""
        filled = sum(block.matrix.size for block in self.blocks if not sparse.issparse(block.matrix))
        if 2 * filled > length * size and not self.shared:
            return self.on(np.arange(size))
        return self.as_sparse(length, size)

    def on(self, columns: Array) -> Array:
        """Return those columns of X, which must be in ascending order, as a dense matrix. If shared, it has one row."""
        total = np.zeros((1 if self.shared else self.length, len(columns)))
        for block in self.blocks:
            is_wanted = np.isin(block.columns, columns)
            matrix = block.matrix if is_wanted.all() else block.matrix[:, is_wanted]
            total[:, np.searchsorted(columns, block.columns[is_wanted])] += dense(matrix)
        return total

    def compacted(self) -> "Design":
        """Return the same predictor as one dense block if that is worth the copy, and otherwise unchanged."""
        cells = self.length * len(self.columns)
        matrices = [block.matrix for block in self.blocks]
        filled = sum(matrix.nnz if sparse.issparse(matrix) else matrix.size for matrix in matrices)
        is_small = cells <= _SMALL_CELLS and len(self.columns) <= _SMALL_COLUMNS
        is_scattered = len(matrices) > _FEW_BLOCKS or any(map(sparse.issparse, matrices))
        if self.shared or is_small or (is_scattered and filled > cells / 4):
            return Design((Block(self.columns, self.on(self.columns)),), self.offset, self.length)
        return self

    def rebased(self, basis: Array) -> "Design":
        """Return the predictor as a function of z, where x = basis·z in the leading coordinates, and x = z after."""
        leading = self.columns[self.columns < len(basis)]
        if np.array_equal(basis[leading], np.eye(len(basis))[leading]):
            return self
        columns = np.flatnonzero(basis[leading].any(axis=0))
        matrix = np.zeros((1 if self.shared else self.length, len(columns)))
        uncancelled_size = np.zeros(len(columns))  # how large each new column could be, if nothing cancelled
        unchanged = []
        for block in self.blocks:
            is_leading = block.columns < len(basis)
            if not is_leading.all():
                unchanged.append(Block(block.columns[~is_leading], block.matrix[:, ~is_leading]))
            if is_leading.any():
                old = block.matrix if is_leading.all() else block.matrix[:, is_leading]
                mixing = basis[np.ix_(block.columns[is_leading], columns)]
                matrix += old @ mixing
                uncancelled_size += _largest_magnitudes(old) @ np.abs(mixing)
        # What is left of an aliased column is rounding error, which must not pass for information.
        matrix[:, _largest_magnitudes(matrix) < _CANCELLED * uncancelled_size] = 0.0
        return Design((Block(columns, matrix), *unchanged), self.offset, self.length)


def _largest_magnitudes(matrix: Matrix) -> Array:
    """Return the largest absolute value in each column, without making a copy of the matrix."""
    return np.maximum(dense(matrix.max(axis=0)), -dense(matrix.min(axis=0))).ravel()
