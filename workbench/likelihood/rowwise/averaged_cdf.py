"""A distribution function averaged over a normal shift: G(η, v) = E F(η + √v·Z), with its derivatives in η.

If F is an inverse link, G is the risk averaged over a normal random effect of variance v.

With ε drawn from F, G is also E Φ((η − ε)/√v). Quadrature needs a smooth integrand. While the shift is narrow, it runs
over Z, by the trapezoid rule (Trefethen and Weideman, 2014, The exponentially convergent trapezoidal rule). Once F is
nearly a step in Z, it runs over ε, by Gauss's rule for F's density (Golub and Welsch, 1969). Either way, G errs by
under 1e-8.

G solves the heat equation, ∂G/∂v = ½ ∂²G/∂η², so the derivatives in η are all that is needed, even where v = 0.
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
_NORMAL_RANGE = 6.0  # the standard deviations that the trapezoid rule covers on each side
_GAUSS_NODES = 24
_GRID_RANGE = 120.0  # F's density is negligible beyond this, on either side
_CERTAIN_ETA = 100.0  # from here on, F is 1 under any narrow shift
_NORMAL_UNDERFLOW = 40.0  # the normal density is 0 beyond this
_CELLS_AT_ONCE = 32_768  # nodes × values, so that the temporaries stay in the processor's cache


@dataclass(frozen=True, eq=False)
class Distribution:
    """A distribution function F, with what the quadrature needs to know of it."""

    derivative: Callable[[int, Array], Array]  # takes an order and exp(x), and gives that derivative of F at x
    strip: float  # F is bounded and analytic this far from the real line
    widest_narrow_sd: float  # the standard deviation up to which the quadrature runs over Z

    def averaged(self, order: Any, eta: Any, variance: Any) -> Any:
        """Return the `order`-th derivative in η of G(η, variance), elementwise."""
        order = int(order)
        sd = np.sqrt(variance)
        is_narrow = sd <= self.widest_narrow_sd
        if is_narrow.all():
            values = self._over_shift(order, eta, sd)
        elif not is_narrow.any():
            values = self._over_distribution(order, eta, sd)
        else:
            eta, sd, is_narrow = np.broadcast_arrays(eta, sd, is_narrow)
            values = np.empty(eta.shape)
            values[is_narrow] = self._over_shift(order, eta[is_narrow], sd[is_narrow])
            values[~is_narrow] = self._over_distribution(order, eta[~is_narrow], sd[~is_narrow])
        if order == 0:
            return np.minimum(values, 1.0)  # rounding must not carry a probability past 1
        return values

    def _over_shift(self, order: int, eta: Any, sd: Any) -> Any:
        """Return that derivative of E F(η + sd·Z)."""
        nodes, weights = _trapezoid_rule(float(np.max(sd, initial=0.0)), self.strip)
        exp_eta = np.exp(np.minimum(eta, _CERTAIN_ETA))
        return _quadrature(lambda z: self.derivative(order, exp_eta * np.exp(sd * z)), nodes, weights, eta, sd)

    def _over_distribution(self, order: int, eta: Any, sd: Any) -> Any:
        """Return that derivative of E Φ((η − ε)/sd)."""
        nodes, weights = self._gauss_rule
        total = _quadrature(lambda node: _normal_derivative(order, (eta - node) / sd), nodes, weights, eta, sd)
        return total / sd**order

    @cached_property
    def _gauss_rule(self) -> tuple[Array, Array]:
        """The nodes and weights of Gauss's rule for F's density, from the Jacobi matrix of that density on a grid."""
        grid = np.arange(-_GRID_RANGE, _GRID_RANGE, self.strip / 8)
        masses = self.derivative(1, np.exp(grid))
        grid, masses = grid[masses > 0], masses[masses > 0]
        # The grid on the diagonal, bordered by the roots of the masses, reduces to the tridiagonal Jacobi matrix.
        bordered = np.diag(np.append(0.0, grid))
        bordered[0, 1:] = bordered[1:, 0] = np.sqrt(masses)
        jacobi = linalg.hessenberg(bordered)[1 : _GAUSS_NODES + 1, 1 : _GAUSS_NODES + 1]
        nodes, vectors = np.linalg.eigh(jacobi)
        return nodes, vectors[0] ** 2


def _trapezoid_rule(sd: float, strip: float) -> tuple[Array, Array]:
    """Return nodes and weights for an expectation over a standard normal Z.

    A step h errs by exp(d²/2 − 2πd/h), for any depth d within the strip where the integrand is analytic in Z.
    """
    depth = math.sqrt(2 * _LOG_ACCURACY)
    if sd * depth > strip:
        depth = strip / sd
    step = 2 * math.pi * depth / (_LOG_ACCURACY + depth**2 / 2)
    # A small risk is proportional to exp(sd·Z), which moves the mass to Z = sd.
    nodes = step * np.arange(-math.ceil(_NORMAL_RANGE / step), math.ceil((_NORMAL_RANGE + sd) / step) + 1)
    weights = np.exp(-(nodes**2) / 2)
    return nodes, weights / weights.sum()


def _quadrature(integrand: Callable[[Array], Array], nodes: Array, weights: Array, eta: Any, sd: Any) -> Any:
    """Return Σ weight·integrand(node), in the shape of η and sd together. The integrand gets nodes on a new axis 0."""
    shape = np.broadcast_shapes(np.shape(eta), np.shape(sd))
    total = np.zeros(math.prod(shape))
    nodes_at_once = 1 + _CELLS_AT_ONCE // max(total.size, 1)
    for start in range(0, len(nodes), nodes_at_once):
        batch = slice(start, start + nodes_at_once)
        values = integrand(nodes[batch].reshape(-1, *(1 for _ in shape)))
        total += np.dot(weights[batch], values.reshape(len(values), total.size))
    return total.reshape(shape)[()]


def _normal_derivative(order: int, x: Array) -> Any:
    """Return the `order`-th derivative of Φ, which is a Hermite polynomial times the normal density."""
    if order == 0:
        return special.ndtr(x)
    x = np.clip(x, -_NORMAL_UNDERFLOW, _NORMAL_UNDERFLOW)
    return special.eval_hermitenorm(order - 1, -x) * np.exp(x * x * -0.5) / math.sqrt(2 * math.pi)


@cache
def _density_multiplier(order: int, slope: tuple[float, ...], log_density_slope: tuple[float, ...]) -> Array:
    """Return the coefficients of the polynomial P for which that derivative of F is P(u) times F's density.

    Here u is some function of x. The slopes in x, of u and of the log density, are given as polynomials in u.
    """
    factor = Polynomial([1.0])
    for _ in range(order - 1):
        factor = factor.deriv() * Polynomial(slope) + factor * Polynomial(log_density_slope)
    return np.asarray(factor.coef)


def _logistic_derivative(order: int, odds: Array) -> Any:
    risk = odds / (1 + odds)
    if order == 0:
        return risk
    multiplier = _density_multiplier(order, slope=(0, 1, -1), log_density_slope=(1, -2))
    return polyval(risk, multiplier) * risk / (1 + odds)


def _gumbel_derivative(order: int, hazard: Array) -> Any:
    if order == 0:
        return -np.expm1(-hazard)
    multiplier = _density_multiplier(order, slope=(0, 1), log_density_slope=(1, -1))
    return polyval(hazard, multiplier) * hazard * np.exp(-hazard)


# The inverse of the logit link.
LOGISTIC = Distribution(_logistic_derivative, strip=math.pi, widest_narrow_sd=3.0)
# Gumbel's distribution of a minimum, which is the inverse of the complementary log-log link.
GUMBEL = Distribution(_gumbel_derivative, strip=math.pi / 2, widest_narrow_sd=2.0)
