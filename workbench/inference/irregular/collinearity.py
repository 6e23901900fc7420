"""This module finds pairs of blocks of coefficients, such as two terms of a formula, that are nearly collinear.

With V the covariance and I its inverse, the variance inflation of a block b in its worst direction is the largest
eigenvalue of V_bb·I_bb. For one coefficient that is the usual variance inflation factor, and the product of all the
eigenvalues is the generalised one of Fox and Monette (1992). Two inflated blocks are a pair if they have a large
canonical correlation, under V or under I.
"""

from itertools import combinations

import numpy as np

from workbench.common.arrays import Array
from workbench.optimize.convergence import TINY

_INFLATED = 2.5  # a variance inflation factor
_RELATED = 0.3  # a canonical correlation
_RIDGE = 1e-13  # added to a unit diagonal, so that the matrix has an inverse


def collinear_pairs(covariance_factor: Array, blocks: list[Array]) -> list[tuple[int, int]]:
    """Return the pairs of blocks that are nearly collinear, by their positions in `blocks`.

    Parameters
    ----------
    covariance_factor
        A row for each coefficient.
    blocks
        The numbers of each block's rows. Blocks must not overlap.
    """
    if len(blocks) < 2:
        return []
    factor = covariance_factor[np.concatenate(blocks)]
    factor /= np.maximum(np.linalg.norm(factor, axis=1, keepdims=True), TINY)
    covariance = factor @ factor.T + _RIDGE * np.eye(len(factor))
    information = np.linalg.inv(covariance)
    rows = np.split(np.arange(len(factor)), np.cumsum([len(block) for block in blocks])[:-1])

    def is_inflated(block: int) -> bool:
        square = np.ix_(rows[block], rows[block])
        return _largest_eigenvalue(covariance[square] @ information[square]) >= _INFLATED

    def are_related(first: int, second: int) -> bool:
        matrices = (information, covariance)
        return any(_canonical_correlation(matrix, rows[first], rows[second]) >= _RELATED for matrix in matrices)

    inflated = filter(is_inflated, range(len(blocks)))
    return [pair for pair in combinations(inflated, 2) if are_related(*pair)]


def _canonical_correlation(matrix: Array, first: Array, second: Array) -> float:
    """Return the largest correlation between two sets of variables that have this covariance matrix."""
    second_on_first = np.linalg.lstsq(matrix[np.ix_(first, first)], matrix[np.ix_(first, second)])[0]
    first_on_second = np.linalg.lstsq(matrix[np.ix_(second, second)], matrix[np.ix_(second, first)])[0]
    return float(np.sqrt(_largest_eigenvalue(second_on_first @ first_on_second)))


def _largest_eigenvalue(matrix: Array) -> float:
    return float(np.abs(np.linalg.eigvals(matrix)).max())
