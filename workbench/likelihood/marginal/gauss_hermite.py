"""Nodes and weights for an expectation over independent standard normals, from coarse to fine."""

from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from workbench.common.arrays import Array

_HERMITE = (5, 7, 9, 13, 17, 25)
# Gauss-Hermite gains slowly on a lopsided integrand, as of a group with no event under a wide spread. The trapezoid
# rule, on an axis that is stretched toward its ends, then does better. Each has its nodes and its reach.
_TRAPEZOID = ((37, 12.0), (55, 20.0), (83, 30.0), (127, 50.0), (191, 80.0), (301, 150.0))
_STRETCH = 1.5
NODES = (*_HERMITE, *(count for count, _ in _TRAPEZOID))


class Rule(NamedTuple):
    z: Array  # a row for each node
    log_weights: Array


@cache
def rule(nodes: int, dimensions: int) -> Rule:
    """The product of a rule with so many nodes on each axis."""
    if reach := dict(_TRAPEZOID).get(nodes):
        t = np.linspace(-1, 1, nodes) * np.arcsinh(reach / _STRETCH)
        z = _STRETCH * np.sinh(t)
        log_weights = np.log(np.cosh(t)) - z**2 / 2
    else:
        z, weights = np.polynomial.hermite_e.hermegauss(nodes)
        log_weights = np.log(weights)
    picks = np.array(list(product(range(nodes), repeat=dimensions)))
    return Rule(z[picks], (log_weights - logsumexp(log_weights))[picks].sum(axis=1))
