"""An order of a small table's rows that depends on no accident of how the table or the formula was written.

Random numbers that are dealt out in it give the same draws whatever the row order, units, names and reference levels.
"""

import numpy as np
from scipy.linalg import orth

from workbench.common.arrays import Array

_DIGITS = 8  # to which rounding leaves the keys alone
_ALIASED = 1e-8  # a singular value, as a share of the largest


def column_space(designs: list[Array], axes: Array) -> Array:
    """Orthonormal columns that span what the linear predictors can be, along these axes."""
    columns = np.hstack([design @ axes for design in designs])
    return np.asarray(orth(columns, _ALIASED))


def canonical_order(marks: list[Array], spaces: list[Array], strata: Array | None = None) -> Array:
    """`marks` are facts about each row, such as its outcome, and `spaces` are the models' column spaces.

    A model enters only through its projection matrix, which no recoding changes. Each stratum's rows come together.
    """
    classes = _classes(marks)
    keys = [classes]
    for space in spaces:
        leverages, fitted = (space**2).sum(axis=1), space @ (space.T @ np.cos(classes))
        keys += [leverages.round(_DIGITS), fitted.round(_DIGITS)]
    classes = _classes(keys)
    if strata is None:
        return np.argsort(classes, kind="stable")
    contents = np.bincount(strata, np.cos(classes)).round(_DIGITS)
    return np.lexsort((classes, strata, contents[strata]))


def _classes(keys: list[Array]) -> Array:
    """Each row's rank by these keys, which equal rows share."""
    return np.unique(np.column_stack(keys), axis=0, return_inverse=True)[1]
