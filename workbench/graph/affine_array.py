"""Represent an array whose elements are affine functions of the vector x: offset + X·x.

X has a row for each element of the array, in C order. Indexing, scaling and summing the array are then operations on
the rows of X, so a design matrix can be built up by following a graph one node at a time.

X is kept as a sum of blocks, each for a few columns, so that a dense block of covariates and a sparse block of group
indicators need not be joined. A block with one row, or an offset with one value, serves every element.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from math import prod

import numpy as np
from scipy import sparse

from workbench.common.arrays import Array, Matrix
from workbench.likelihood.rowwise.linear_predictor import Block, Design, dense


@dataclass(frozen=True)
class Affine:
    """An array of this shape, whose flattened elements are offset + X·x, where X is the sum of the blocks."""

    shape: tuple[int, ...]
    offset: Array
    blocks: tuple[Block, ...] = ()

    @classmethod
    def of_coordinates(cls, coordinates: range, shape: tuple[int, ...]) -> "Affine":
        """Return the array that is x[coordinates], reshaped."""
        if not coordinates:
            return cls(shape, np.zeros(1))
        identity = np.eye(1) if len(coordinates) == 1 else sparse.eye_array(len(coordinates), format="csr")
        return cls(shape, np.zeros(1), (Block(np.array(coordinates), identity),))

    @property
    def positions(self) -> Array:
        """Each element's flat position, which is its row of X."""
        return flat_positions(self.shape)

    def gather(self, positions: Array) -> "Affine":
        """Return the elements at these flat positions, in the shape of `positions`."""
        rows = positions.ravel()
        if len(rows) == prod(self.shape) and np.array_equal(rows, self.positions.ravel()):
            return Affine(positions.shape, self.offset, self.blocks)
        offset = self.offset if self.offset.size == 1 else self.offset[rows]
        return Affine(positions.shape, offset, _pruned(block.take(rows) for block in self.blocks))

    def gather_or_zero(self, positions: Array) -> "Affine":
        """Return the elements at a vector of flat positions, with zero where a position is −1."""
        (rows,) = np.nonzero(positions >= 0)
        if len(rows) == len(positions):
            return self.gather(positions)
        selector = sparse.csr_array((np.ones(len(rows)), (rows, positions[rows])), (len(positions), prod(self.shape)))
        selected = self.premultiplied(selector, positions.shape)
        return Affine(selected.shape, selected.offset, _pruned(selected.blocks))

    def broadcast(self, shape: tuple[int, ...]) -> "Affine":
        """Return the array broadcast to a shape."""
        if prod(self.shape) in (1, prod(shape)):
            return Affine(shape, self.offset, self.blocks)
        return self.gather(np.broadcast_to(self.positions, shape))

    def scaled(self, factor: Array) -> "Affine":
        """Return the elementwise product with a fixed array."""
        whole = self.broadcast(np.broadcast_shapes(self.shape, factor.shape))
        if factor.size != 1:
            factor = np.broadcast_to(factor, whole.shape)
        by_row = factor.astype(float).reshape(-1, 1)
        offset = whole.offset * by_row[:, 0] if whole.offset.any() else np.zeros(1)
        blocks = tuple(Block(block.columns, _stored_by_rows(block.matrix * by_row)) for block in whole.blocks)
        return Affine(whole.shape, offset, blocks)

    def premultiplied(self, left: Matrix, shape: tuple[int, ...]) -> "Affine":
        """Return the product of a fixed matrix with the flattened array, in the given shape."""
        size = prod(self.shape)
        blocks = []
        for block in self.blocks:
            if sparse.issparse(block.matrix) and _is_identity(block.matrix):
                product = left  # In X @ beta, the block is the user's own X, and no copy of it.
            elif block.shared:
                product = left @ np.repeat(block.matrix, size, axis=0)
            else:
                product = left @ block.matrix
            blocks.append(Block(block.columns, _stored_by_rows(product)))
        offset = left @ np.broadcast_to(self.offset, size) if self.offset.any() else np.zeros(1)
        return Affine(shape, offset, tuple(blocks))

    def summed(self, axis: tuple[int, ...] | None) -> "Affine":
        """Return the sums along some axes, or along all if `axis` is None."""
        total_positions = flat_positions(self.positions.sum(axis=axis, keepdims=True).shape)
        total_of_element = np.broadcast_to(total_positions, self.shape).ravel()
        adder = sparse.csr_array((np.ones(len(total_of_element)), (total_of_element, self.positions.ravel())))
        return self.premultiplied(adder, total_positions.sum(axis=axis).shape)

    def multiplied_along(self, axis: int, matrix: Array) -> "Affine":
        """Return the array with each of its lines along an axis premultiplied by a fixed matrix."""
        before, after = prod(self.shape[:axis]), prod(self.shape[axis + 1 :])
        shape = list(self.shape)
        shape[axis] = len(matrix)
        if before == after == 1:
            return self.premultiplied(matrix, tuple(shape))
        repeated = sparse.kron(sparse.eye_array(before), sparse.kron(matrix, sparse.eye_array(after), "csr"), "csr")
        return self.premultiplied(repeated, tuple(shape))

    def design(self) -> Design:
        """Return the flattened array as the design of a linear predictor."""
        return Design(self.blocks, self.offset, prod(self.shape)).compacted()


def flat_positions(shape: tuple[int, ...]) -> Array:
    """Return an array of this shape in which each element is its own flat position.

    An operation that only moves elements, run on this array, shows where each element of its output came from.
    """
    return np.arange(prod(shape)).reshape(shape)


def affine_sum(parts: list[Affine]) -> Affine:
    """Return the elementwise sum of several arrays, which are broadcast together."""
    shape = np.broadcast_shapes(*(part.shape for part in parts))
    parts = [part.broadcast(shape) for part in parts]
    offset = sum((part.offset for part in parts), np.zeros(1))
    return Affine(shape, offset, tuple(block for part in parts for block in part.blocks))


def _stored_by_rows(matrix: Matrix) -> Matrix:
    """Return the matrix in a form whose rows are quick to take: CSR, or dense if it is so or has only one row."""
    if sparse.issparse(matrix) and matrix.shape[0] > 1:
        return matrix.tocsr()
    return dense(matrix)


def _is_identity(matrix: Matrix) -> bool:
    return bool(matrix.shape[0] == matrix.shape[1] == matrix.nnz and (matrix.diagonal() == 1).all())


def _pruned(blocks: Iterable[Block]) -> tuple[Block, ...]:
    """Return the blocks without the columns that no row uses, and without those that then have none."""
    narrowed = map(_without_unused_columns, blocks)
    return tuple(block for block in narrowed if block.columns.size)


def _without_unused_columns(block: Block) -> Block:
    if block.shared:
        used = np.flatnonzero(block.matrix)
    elif sparse.issparse(block.matrix):
        used = np.unique(block.matrix.indices)
    elif block.matrix.any():
        return block
    else:  # as one linear predictor's block is in the rows of another, once they have been stacked
        used = np.empty(0, int)
    return Block(block.columns[used], _stored_by_rows(block.matrix[:, used]))
