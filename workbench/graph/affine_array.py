"""Arrays that are affine in x."""

from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
from scipy import sparse

from workbench.common.arrays import Array
from workbench.likelihood.rowwise.linear_predictor import Block, Design, dense


@dataclass(frozen=True)
class Affine:
    """offset + X·x, with a row of X for each element of an array of this shape."""

    shape: tuple[int, ...]
    offset: Array
    blocks: tuple[Block, ...] = ()

    @classmethod
    def of_coordinates(cls, coordinates: range, shape: tuple[int, ...]) -> "Affine":
        identity = np.eye(1) if len(coordinates) == 1 else sparse.eye_array(len(coordinates), format="csr")
        return cls(shape, np.zeros(1), (Block(np.array(coordinates), identity),) if coordinates else ())

    @property
    def positions(self) -> Array:
        return np.arange(prod(self.shape)).reshape(self.shape)

    def gather(self, positions: Array) -> "Affine":
        rows = positions.ravel()
        if len(rows) == prod(self.shape) and np.array_equal(rows, self.positions.ravel()):
            return Affine(positions.shape, self.offset, self.blocks)
        blocks = (_pruned(block.take(rows)) for block in self.blocks)
        offset = self.offset if self.offset.size == 1 else self.offset[rows]
        return Affine(positions.shape, offset, tuple(block for block in blocks if block.columns.size))

    def picked(self, positions: Array) -> "Affine":
        """The elements at these positions, and zero at a position of −1."""
        (rows,) = np.nonzero(positions >= 0)
        if len(rows) == len(positions):
            return self.gather(positions)
        picking = sparse.csr_array((np.ones(len(rows)), (rows, positions[rows])), (len(positions), prod(self.shape)))
        whole = self.premultiplied(picking, positions.shape)
        return Affine(whole.shape, whole.offset, tuple(b for b in map(_pruned, whole.blocks) if b.columns.size))

    def broadcast(self, shape: tuple[int, ...]) -> "Affine":
        if prod(self.shape) in (1, prod(shape)):
            return Affine(shape, self.offset, self.blocks)
        return self.gather(np.broadcast_to(self.positions, shape))

    def scaled(self, factor: Array) -> "Affine":
        whole = self.broadcast(np.broadcast_shapes(self.shape, factor.shape))
        by_row = (factor if factor.size == 1 else np.broadcast_to(factor, whole.shape)).astype(float).reshape(-1, 1)
        blocks = (Block(columns, _by_rows(matrix * by_row)) for columns, matrix in whole.blocks)
        return Affine(whole.shape, whole.offset * by_row[:, 0] if whole.offset.any() else np.zeros(1), tuple(blocks))

    def premultiplied(self, left: Any, shape: tuple[int, ...]) -> "Affine":
        size, blocks = prod(self.shape), []
        for block in self.blocks:
            if sparse.issparse(block.matrix) and _is_identity(block.matrix):
                blocks.append(Block(block.columns, _by_rows(left)))  # X @ beta: the user's own X, not a copy
            else:
                matrix = np.repeat(block.matrix, size, axis=0) if block.shared else block.matrix
                blocks.append(Block(block.columns, _by_rows(left @ matrix)))
        offset = left @ np.broadcast_to(self.offset, size) if self.offset.any() else np.zeros(1)
        return Affine(shape, offset, tuple(blocks))

    def design(self) -> Design:
        return Design(self.blocks, self.offset, prod(self.shape)).compacted()


def _by_rows(matrix: Any) -> Any:
    return matrix.tocsr() if sparse.issparse(matrix) and matrix.shape[0] > 1 else dense(matrix)


def _repeated(matrix: Array, before: int, after: int) -> Any:
    """What multiplies one axis of an array by the matrix, given the sizes before and after that axis."""
    if before == after == 1:
        return matrix
    return sparse.kron(sparse.eye_array(before), sparse.kron(matrix, sparse.eye_array(after), "csr"), "csr")


def _is_identity(matrix: Any) -> bool:
    return bool(matrix.shape[0] == matrix.shape[1] == matrix.nnz and (matrix.diagonal() == 1).all())


def _pruned(block: Block) -> Block:
    if not sparse.issparse(block.matrix) and not block.shared:
        return block
    used = np.flatnonzero(block.matrix) if block.shared else np.unique(block.matrix.indices)
    return Block(block.columns[used], _by_rows(block.matrix[:, used]))


def _sum(parts: list[Affine]) -> Affine:
    shape = np.broadcast_shapes(*(part.shape for part in parts))
    parts = [part.broadcast(shape) for part in parts]
    return Affine(shape, sum((p.offset for p in parts), np.zeros(1)), tuple(b for p in parts for b in p.blocks))
