"""Nodes and weights for an expectation over independent standard normals, E g(Z) ≈ Σ wₖ·g(zₖ), from coarse to fine.

The coarse rules are Gauss-Hermite. More of its nodes gain little on a skewed integrand, such as that of a group with no
event under a wide spread. So the fine rules are the trapezoid rule in t, where z = c·sinh(t): their nodes are close
together in the middle, and reach far into the tails. See Trefethen and Weideman (2014), The exponentially convergent
trapezoidal rule.
"""

from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from workbench.common.arrays import Array

_HERMITE_NODES = (5, 7, 9, 13, 17, 25)
_TRAPEZOID_RANGES = {37: 12.0, 55: 20.0, 83: 30.0, 127: 50.0, 191: 80.0, 301: 150.0}  # the largest z, by the nodes
_SINH_SCALE = 1.5  # c

NODES = (*_HERMITE_NODES, *_TRAPEZOID_RANGES)  # the ladder of rules: the number of nodes on each axis


class Rule(NamedTuple):
    """A rule of quadrature. Its weights sum to 1."""

    z: Array  # a row for each node
    log_weights: Array


@cache
def rule(nodes: int, dimensions: int) -> Rule:
    """Return the product rule that has so many nodes on each of its axes."""
    if nodes in _TRAPEZOID_RANGES:
        t = np.linspace(-1, 1, nodes) * np.arcsinh(_TRAPEZOID_RANGES[nodes] / _SINH_SCALE)
        z = _SINH_SCALE * np.sinh(t)
        log_weights = np.log(np.cosh(t)) - z**2 / 2
    else:
        z, weights = np.polynomial.hermite_e.hermegauss(nodes)
        log_weights = np.log(weights)
    log_weights = log_weights - logsumexp(log_weights)
    indices = np.array(list(product(range(nodes), repeat=dimensions)))
    return Rule(z[indices], log_weights[indices].sum(axis=1))
