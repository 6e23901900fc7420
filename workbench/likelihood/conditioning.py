"""New coordinates for a regression whose columns are nearly or wholly collinear.

Forming XᵀWX squares the condition number of X, so a cubic in the calendar year would look unidentified. Scale the
columns to unit length by a diagonal N, and take the singular value decomposition X·N⁻¹ = U·S·Vᵀ. In the coordinates
z given by x = √n·N⁻¹·V·S⁻¹·z, the design is √n·U. Its columns are orthogonal, so the Hessian keeps its digits, and an
aliased combination becomes a column of exact zeros.

The decomposition is taken of the R in X = QR, which can be built from a block of rows at a time. See Golub and Van
Loan, Matrix Computations, chapter 5.
"""

from collections.abc import Iterator

import numpy as np

from workbench.common.arrays import Array
from workbench.likelihood.model import CompiledModel
from workbench.likelihood.rowwise.linear_predictor import QR_ROWS, Design, qr_triangle

_WELL_CONDITIONED = 1e-3  # a design whose least singular value is above this is left as it is
_ALIASED = 1e-10  # a singular value below this is taken to be zero
_NEGLIGIBLE_LOADING = 1e-7  # a column with less weight than this in an aliased combination is no part of it
# A larger design is left as it is, since the new one is a dense copy.
_MOST_COLUMNS = 200
_MOST_CELLS = 250_000_000


def conditioned(model: CompiledModel, basis: Array | None = None) -> CompiledModel:
    """Return the model in coordinates that make its design orthogonal, or unchanged if it has no need of them.

    Only the unbounded parameters that enter a linear predictor are mixed. A `basis` that is given is used as it is.
    """
    if basis is not None:
        return model if np.array_equal(basis, model.basis) else model.rebased(basis)
    designs = [design for term in model.likelihood.row_terms for design in term.designs if not design.shared]
    used = np.unique(np.concatenate([np.empty(0, int), *(design.columns for design in designs)]))
    columns = np.intersect1d(used, np.flatnonzero(~model.bounded))
    cells = len(columns) * sum(design.length for design in designs)
    if not 1 < len(columns) <= _MOST_COLUMNS or cells > _MOST_CELLS:
        return model

    # A sample of evenly spaced rows settles the common case without a pass over a large table.
    sample_stride = designs[0].length // QR_ROWS
    strides = [sample_stride, 1] if sample_stride > 1 else [1]
    for stride in strides:
        upper = qr_triangle(_row_blocks(designs, columns, stride), len(columns))
        if not np.isfinite(upper).all():
            return model
        norms = np.linalg.norm(upper, axis=0)
        norms[norms == 0] = 1.0
        _, singular_values, directions = np.linalg.svd(upper / norms)
        if singular_values[-1] > _WELL_CONDITIONED:
            return model

    is_aliased = singular_values < _ALIASED
    null_space = directions[is_aliased]
    directions[is_aliased] = np.where(np.abs(null_space) < _NEGLIGIBLE_LOADING, 0.0, null_space)
    scales = np.where(is_aliased, 1.0, singular_values) / np.sqrt(designs[0].length)
    basis = np.eye(model.size)
    basis[np.ix_(columns, columns)] = directions.T / norms[:, None] / scales
    return model.rebased(basis)


def _row_blocks(designs: list[Design], columns: Array, stride: int) -> Iterator[Array]:
    """Yield those columns of every `stride`-th row of each design, in dense blocks."""
    for design in designs:
        for start in range(0, design.length, QR_ROWS * stride):
            rows = slice(start, start + QR_ROWS * stride, stride)
            yield design.take(rows, len(range(design.length)[rows])).on(columns)
