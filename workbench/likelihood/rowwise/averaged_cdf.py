"""A distribution function averaged over a normal shift: G(η, v) = E F(η + √v·Z), with its derivatives in η.

With ε drawn from F, G is also E Φ((η − ε)/√v). Quadrature needs a smooth integrand, so it runs over Z while the shift
is narrow, and over ε once F is nearly a step in Z. Either way G errs by under 1e-8.

G solves the heat equation, ∂G/∂v = ½ ∂²G/∂η², so the derivatives in η are all that is needed, also where v = 0.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import numpy as np
from numpy.polynomial import Polynomial
from numpy.polynomial.polynomial import polyval
from scipy import linalg, special

from workbench.common.arrays import Array

_LOG_ACCURACY = 25.0  # the trapezoid rule errs by about exp(−this)
_NORMAL_REACH = 6.0  # standard deviations
_GAUSS_NODES = 24
_CERTAIN = 100.0  # an η at which F is 1 under any narrow shift
_UNDERFLOWS = 40.0  # a normal deviate
_CELLS = 32_768  # at a time, so that the temporaries stay in the cache


@dataclass(frozen=True, eq=False)
class Law:
    derivative: Callable[[int, Array], Array]  # of that order, of F at x, given exp(x)
    strip: float  # F is bounded and analytic this far from the real line
    widest: float  # the SD up to which the quadrature runs over Z

    def blurred(self, order: Any, eta: Any, variance: Any) -> Any:
        """That derivative of G in η, elementwise."""
        order, sd = int(order), np.sqrt(variance)
        is_narrow = sd <= self.widest
        if is_narrow.all():
            values = self._over_shift(order, eta, sd)
        elif not is_narrow.any():
            values = self._over_law(order, eta, sd)
        else:
            eta, sd, is_narrow = np.broadcast_arrays(eta, sd, is_narrow)
            values = np.empty(eta.shape)
            values[is_narrow] = self._over_shift(order, eta[is_narrow], sd[is_narrow])
            values[~is_narrow] = self._over_law(order, eta[~is_narrow], sd[~is_narrow])
        return values if order else np.minimum(values, 1.0)

    def _over_shift(self, order: int, eta: Any, sd: Any) -> Any:
        nodes, weights = _trapezoid_rule(float(np.max(sd, initial=0.0)), self.strip)
        centre = np.exp(np.minimum(eta, _CERTAIN))
        return _quadrature(lambda z: self.derivative(order, centre * np.exp(sd * z)), nodes, weights, eta, sd)

    def _over_law(self, order: int, eta: Any, sd: Any) -> Any:
        total = _quadrature(lambda node: _normal_derivative(order, (eta - node) / sd), *self._gauss_rule, eta, sd)
        return total / sd**order

    @cached_property
    def _gauss_rule(self) -> tuple[Array, Array]:
        """The nodes and weights of Gauss's rule for F's density, from the Jacobi matrix of that density on a grid."""
        grid = np.arange(-120.0, 120.0, self.strip / 8)
        masses = self.derivative(1, np.exp(grid))
        grid, masses = grid[masses > 0], masses[masses > 0]
        bordered = np.diag(np.append(0.0, grid))
        bordered[0, 1:] = bordered[1:, 0] = np.sqrt(masses)
        jacobi = linalg.hessenberg(bordered)[1 : _GAUSS_NODES + 1, 1 : _GAUSS_NODES + 1]
        nodes, vectors = np.linalg.eigh(jacobi)
        return nodes, vectors[0] ** 2


def _trapezoid_rule(sd: float, strip: float) -> tuple[Array, Array]:
    """Nodes and weights for a standard normal. A step h errs by exp(d²/2 − 2πd/h), for any d within the strip in Z."""
    depth = math.sqrt(2 * _LOG_ACCURACY)
    if sd * depth > strip:
        depth = strip / sd
    step = 2 * math.pi * depth / (_LOG_ACCURACY + depth**2 / 2)
    # A small risk is proportional to exp(sd·Z), which moves the mass to Z = sd.
    nodes = step * np.arange(-math.ceil(_NORMAL_REACH / step), math.ceil((_NORMAL_REACH + sd) / step) + 1)
    weights = np.exp(-(nodes**2) / 2)
    return nodes, weights / weights.sum()


def _quadrature(integrand: Callable[[Array], Array], nodes: Array, weights: Array, eta: Any, sd: Any) -> Any:
    """Σ weight·integrand(node), in the shape of η and the SD together. The nodes come on a leading axis."""
    shape = np.broadcast_shapes(np.shape(eta), np.shape(sd))
    total, count = np.zeros(math.prod(shape)), 1 + _CELLS // max(math.prod(shape), 1)
    for start in range(0, len(nodes), count):
        some = slice(start, start + count)
        values = integrand(nodes[some].reshape(-1, *(1 for _ in shape)))
        total += np.dot(weights[some], values.reshape(len(values), total.size))
    return total.reshape(shape)[()]


def _normal_derivative(order: int, x: Array) -> Any:
    """Of Φ."""
    if order == 0:
        return special.ndtr(x)
    x = np.clip(x, -_UNDERFLOWS, _UNDERFLOWS)
    return special.eval_hermitenorm(order - 1, -x) * np.exp(x * x * -0.5) / math.sqrt(2 * math.pi)


@cache
def _factor(order: int, slope: tuple[float, ...], log_density_slope: tuple[float, ...]) -> Array:
    """The coefficients of the polynomial P for which that derivative of F is P(u) times F's density.

    The slopes in x, of u and of the log density, are given as polynomials in u.
    """
    factor = Polynomial([1.0])
    for _ in range(order - 1):
        factor = factor.deriv() * Polynomial(slope) + factor * Polynomial(log_density_slope)
    return np.asarray(factor.coef)


def _logistic_derivative(order: int, odds: Array) -> Any:
    risk = odds / (1 + odds)
    if order == 0:
        return risk
    return polyval(risk, _factor(order, (0, 1, -1), (1, -2))) * risk / (1 + odds)


def _gumbel_derivative(order: int, hazard: Array) -> Any:
    if order == 0:
        return -np.expm1(-hazard)
    return polyval(hazard, _factor(order, (0, 1), (1, -1))) * hazard * np.exp(-hazard)


LOGISTIC = Law(_logistic_derivative, strip=math.pi, widest=3.0)
GUMBEL = Law(_gumbel_derivative, strip=math.pi / 2, widest=2.0)  # of a minimum: the inverse of the cloglog link
