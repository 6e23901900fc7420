"""New coordinates for a regression whose columns are nearly or wholly collinear.

XᵀWX squares the condition number, so a cubic in the calendar year would look flat. With orthogonal columns the
Hessian keeps its digits, and an aliased combination becomes a column of exact zeros.
"""

from collections.abc import Iterator

import numpy as np

from workbench.common.arrays import Array
from workbench.likelihood.model import CompiledModel
from workbench.likelihood.rowwise.linear_predictor import QR_ROWS, Design, triangle

_WELL_CONDITIONED = 1e-3  # the least singular value of columns scaled to unit length
_ALIASED = 1e-10
_MOST_CELLS = 250_000_000


def conditioned(model: CompiledModel) -> CompiledModel:
    designs = [d for term in model.likelihood.row_terms for d in term.designs if not d.shared]
    used = np.unique(np.concatenate([np.empty(0, int), *(design.columns for design in designs)]))
    columns = np.intersect1d(used, np.flatnonzero(~model.bounded))
    if not 1 < len(columns) <= 200 or len(columns) * sum(design.length for design in designs) > _MOST_CELLS:
        return model
    # Evenly spread rows settle the common case without a pass over a large table.
    for stride in sorted({max(1, designs[0].length // QR_ROWS), 1}, reverse=True):
        upper = triangle(_row_blocks(designs, columns, stride), len(columns))
        if not np.isfinite(upper).all():
            return model
        norms = np.linalg.norm(upper, axis=0)
        norms[norms == 0] = 1.0
        _, singular, directions = np.linalg.svd(upper / norms)
        if singular[-1] > _WELL_CONDITIONED:
            return model
    aliased = singular < _ALIASED
    directions[aliased] = np.where(np.abs(directions[aliased]) < 1e-7, 0.0, directions[aliased])
    basis = np.eye(model.size)
    unit = np.where(aliased, 1.0, singular) / np.sqrt(designs[0].length)
    basis[np.ix_(columns, columns)] = directions.T / norms[:, None] / unit
    return model.rebased(basis)


def _row_blocks(designs: list[Design], columns: Array, stride: int) -> Iterator[Array]:
    for design in designs:
        for start in range(0, design.length, QR_ROWS * stride):
            rows = slice(start, start + QR_ROWS * stride, stride)
            yield design.take(rows, len(range(design.length)[rows])).on(columns)
