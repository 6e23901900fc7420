"""A density evaluated in long doubles, for a fit that is nearly exact.

A residual y − X·x that is 10⁻ᵏ times the size of y keeps only 16 − k of a double's sixteen digits. Where that leaves
too few, the rows are worked out in the platform's long double, and only the results are rounded to doubles.
"""

from dataclasses import replace

import numpy as np
from scipy import sparse

from workbench.common.arrays import Array, Matrix
from workbench.likelihood.density import Density
from workbench.likelihood.rowwise.linear_predictor import Block, Design
from workbench.likelihood.rowwise.row_term import RowTerm

_MOST_CELLS = 2_000_000  # rows × parameters; long doubles have no BLAS, so more would be too slow
_TYPED_DIGITS = 15  # a decimal of up to this many digits can be recovered from the nearest double


def in_extended_precision(density: Density, x: Array) -> Density | None:
    """Return the same density with its rows worked out in long doubles, or None if that is impossible or too slow.

    It is tried once at x, to see whether all its functions accept long doubles.
    """
    terms = density.row_terms
    if not terms or density.length * len(x) > _MOST_CELLS:
        return None
    widened = replace(density, terms=tuple(map(_widened_term, terms)))
    try:
        widened.evaluate(x, 2)
    except TypeError:  # SciPy's special functions take no long doubles
        return None
    return widened


def _widened_term(term: RowTerm) -> RowTerm:
    designs = tuple(map(_widened_design, term.designs))
    return replace(term, designs=designs, data=tuple(map(_widened, term.data)), precision=np.longdouble)


def _widened_design(design: Design) -> Design:
    blocks = tuple(Block(block.columns, _widened(block.matrix)) for block in design.blocks)
    return Design(blocks, _widened(design.offset), design.length)


def _widened(values: Matrix) -> Matrix:
    """Return the values as long doubles.

    If all are short decimals, they were typed as such, and are read afresh: 0.1 stands for a tenth, and not for the
    double that is nearest to it.
    """
    if not sparse.issparse(values) and values.dtype.kind == "f":
        decimals = np.char.mod(f"%.{_TYPED_DIGITS}g", values)
        if np.array_equal(decimals.astype(float), values):
            return decimals.astype(np.longdouble)
    return values.astype(np.longdouble)
