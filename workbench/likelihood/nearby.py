"""A point near a given one, at which no coefficient is zero by accident, to probe how a density is built."""

import numpy as np

from workbench.common.arrays import Array
from workbench.likelihood.density import Density
from workbench.likelihood.rowwise.linear_predictor import dense
from workbench.likelihood.rowwise.row_term import RowTerm

_REACH = 0.05


def nearby(density: Density, x: Array) -> Array:
    """Each coordinate moves so little that no linear predictor moves far, whatever the units of its columns."""
    sizes = np.ones(len(x))
    designs = (design for term in density.terms if isinstance(term, RowTerm) for design in term.designs)
    for columns, matrix in (block for design in designs for block in design.blocks if block.columns.size):
        np.maximum.at(sizes, columns, dense(abs(matrix).max(axis=0)).ravel())
    return x + np.random.default_rng(0).uniform(-_REACH, _REACH, len(x)) / sizes
