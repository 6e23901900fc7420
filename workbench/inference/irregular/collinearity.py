"""Blocks of coefficients that the data can hardly tell apart."""

from itertools import combinations

import numpy as np

from workbench.common.arrays import Array
from workbench.optimize.convergence import TINY

_INFLATED = 2.5  # the variance inflation factor, in a block's worst direction
_RELATED = 0.3  # a canonical correlation
_RIDGE = 1e-13  # on a unit diagonal, so that it has an inverse


def collinear_pairs(root: Array, blocks: list[Array]) -> list[tuple[int, int]]:
    """`root`, of the covariance, has a row for each coefficient. The blocks, which do not overlap, index those."""
    if len(blocks) < 2:
        return []
    root = root[np.concatenate(blocks)]
    root /= np.maximum(np.linalg.norm(root, axis=1, keepdims=True), TINY)
    covariance = root @ root.T + _RIDGE * np.eye(len(root))
    information = np.linalg.inv(covariance)
    own = np.split(np.arange(len(root)), np.cumsum([len(block) for block in blocks])[:-1])

    def inflation(block: Array) -> float:
        return _largest_root(covariance[np.ix_(block, block)] @ information[np.ix_(block, block)])

    def correlation(matrix: Array, a: Array, b: Array) -> float:
        forth, back = (np.linalg.lstsq(matrix[np.ix_(u, u)], matrix[np.ix_(u, v)])[0] for u, v in ((a, b), (b, a)))
        return float(np.sqrt(_largest_root(forth @ back)))

    inflated = [i for i, block in enumerate(own) if inflation(block) >= _INFLATED]
    return [
        (i, j)
        for i, j in combinations(inflated, 2)
        if any(correlation(matrix, own[i], own[j]) >= _RELATED for matrix in (information, covariance))
    ]


def _largest_root(matrix: Array) -> float:
    return float(np.abs(np.linalg.eigvals(matrix)).max())
