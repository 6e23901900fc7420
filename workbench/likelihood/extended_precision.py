"""Extended precision, for a fit so close that the sixteen digits of a double leave its residuals only a few."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from workbench.common.arrays import Array, Matrix
from workbench.likelihood.density import Density
from workbench.likelihood.rowwise.linear_predictor import Block, Design
from workbench.likelihood.rowwise.row_term import RowTerm

_MOST_CELLS = 2_000_000
_TYPED_DIGITS = 15


def extended(density: Density, x: Array) -> Density | None:
    """The same density with its rows worked out in long doubles; None where that is not possible or too slow."""
    terms = density.row_terms
    if not terms or density.length * len(x) > _MOST_CELLS:
        return None
    found = replace(density, terms=tuple(map(_extended_term, terms)))
    try:
        found.evaluate(x, 2)
    except TypeError:  # SciPy's special functions take no long doubles
        return None
    return found


def _extended_term(term: RowTerm) -> RowTerm:
    designs = tuple(
        Design(
            tuple(Block(b.columns, _widened(b.matrix)) for b in design.blocks), _widened(design.offset), design.length
        )
        for design in term.designs
    )
    return replace(term, designs=designs, data=tuple(map(_widened, term.data)), precision=np.longdouble)


def _widened(values: Matrix) -> Matrix:
    """Numbers of up to fifteen digits were typed as decimals, and those are what they stand for: 0.1 is a tenth."""
    if not sparse.issparse(values) and values.dtype.kind == "f":
        decimals = np.char.mod(f"%.{_TYPED_DIGITS}g", values)
        if np.array_equal(decimals.astype(float), values):
            return decimals.astype(np.longdouble)
    return values.astype(np.longdouble)
