"""An order of a small table's rows that depends on no accident of how the table or the formula was written.

Random numbers that are dealt out in this order give the same draws whatever the order of the rows, the units, the
names and the reference levels. A model enters only through its projection matrix H = QQᵀ, where Q is an orthonormal
basis of its column space, since no recoding changes H. Rows are sorted by facts such as their outcome, then by their
leverage Hᵢᵢ, and then by their fitted value for a fixed function of those facts.
"""

import numpy as np
from scipy.linalg import orth

from workbench.common.arrays import Array

_DIGITS = 8  # of a sort key that rounding errors leave alone
_ALIASED = 1e-8  # a singular value, as a share of the largest


def column_space(designs: list[Array], axes: Array) -> Array:
    """Return orthonormal columns that span what the linear predictors can be, as the parameters move along `axes`."""
    columns = np.hstack([design @ axes for design in designs])
    return np.asarray(orth(columns, _ALIASED))


def canonical_order(marks: list[Array], spaces: list[Array], strata: Array | None = None) -> Array:
    """Return the rows' positions, in the canonical order.

    Parameters
    ----------
    marks
        Facts about each row other than its predictors, such as its outcome.
    spaces
        The `column_space` of each model.
    strata
        A code for each row. The rows of each stratum then come together.
    """
    by_marks = _ranks(marks)
    keys = [by_marks]
    for space in spaces:
        leverages = (space**2).sum(axis=1)
        # The cosine only scrambles the ranks, so that different sets of them are unlikely to have the same sum.
        fitted = space @ (space.T @ np.cos(by_marks))
        keys += [leverages.round(_DIGITS), fitted.round(_DIGITS)]
    ranks = _ranks(keys)
    if strata is None:
        return np.argsort(ranks, kind="stable")
    # Strata are ordered by what they hold. Their codes, which are accidents, only keep identical ones apart.
    contents = np.bincount(strata, np.cos(ranks)).round(_DIGITS)
    return np.lexsort((ranks, strata, contents[strata]))


def _ranks(keys: list[Array]) -> Array:
    """Return each row's rank by these keys, the first key first. Equal rows share a rank."""
    _, ranks = np.unique(np.column_stack(keys), axis=0, return_inverse=True)
    return ranks
