"""The elementwise functions that an expression may use, vectorised and accurate in the tails."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import special

from workbench.likelihood.rowwise.averaged_cdf import GUMBEL, LOGISTIC

_SERIES_FROM, _STIRLING_FROM = 10.0, 50.0
_BERNOULLI = special.bernoulli(16)[:1:-2]
_STIRLING = ((1, 1 / 12), (3, -1 / 360), (5, 1 / 1260), (7, -1 / 1680))


def sigmoid(x: Any) -> Any:
    return 1.0 / (1.0 + np.exp(-x))


def softplus(x: Any) -> Any:
    if x.dtype == np.float32:  # wanted to an absolute error alone; and log is vectorised, where log1p is not
        return np.maximum(x, 0.0) + np.log(1.0 + np.exp(-np.abs(x)))
    if x.size > 1000 and x.max() < 700:  # where exp cannot overflow, two passes do
        values = np.exp(x)
        return np.log1p(values, out=values)
    return np.maximum(x, 0.0) + np.log1p(np.exp(-np.abs(x)))


def log1mexp(x: Any) -> Any:
    return np.where(x < -0.693, np.log1p(-np.exp(x)), np.log(-np.expm1(x)))


def log_erfc(x: Any) -> Any:
    if np.size(x) > 1000 and x.dtype == float and x.max() < 25:  # where erfc cannot underflow, this is twice as quick
        return np.log(special.erfc(x))
    return special.log_ndtr(-np.sqrt(2.0) * x) + np.log(2.0)


def switch(condition: Any, yes: Any, no: Any) -> Any:
    if condition.ndim == 0:
        return yes if condition else no
    return np.where(condition, yes, no)


def absorbing_product(a: Any, b: Any) -> Any:
    """a·b, in which zero times anything is zero."""
    return np.where((a == 0) | (b == 0), 0.0, a * b)


def log_gamma(order: Any, x: Any) -> Any:
    """The `order`-th derivative of log |Γ|."""
    if order < 2:
        return special.digamma(x) if order else special.gammaln(x)
    if order == 2 and np.size(x) > 256 and x.dtype == float and x.min() > 0:
        return _trigamma(x)
    return (-1) ** order * special.gamma(order) * special.zeta(order, x)


def _trigamma(x: Any) -> Any:
    """By its recurrence up to where the asymptotic series is exact: ten times as quick as SciPy's zeta."""
    total, x, term = np.zeros_like(x), x.copy(), np.empty_like(x)
    for _ in range(math.ceil(max(_SERIES_FROM - x.min(), 0))):
        total += np.reciprocal(np.square(x, out=term), out=term)
        x += 1
    square = np.square(np.reciprocal(x, out=x), out=term)
    return total + x * (1 + x / 2 + square * np.polyval(_BERNOULLI, square))


def log_rising(order: Any, a: Any, b: Any) -> Any:
    """The `order`-th derivative in a of log Γ(a + b) − log Γ(a), which keeps its digits as a grows."""
    if np.ndim(a) == 0 and np.size(b) > 256:
        # Counts repeat, so a table over 0..max is far shorter than the rows.
        counts = b.astype(np.intp)
        if counts.min() >= 0 and counts.max() < counts.size // 4 and np.array_equal(counts, b):
            return log_rising(order, a, np.arange(counts.max() + 1.0))[counts]
    direct = log_gamma(order, a + b) - log_gamma(order, a)
    large = (a > _STIRLING_FROM) & (a + b > _STIRLING_FROM)
    return np.where(large, _stirling_difference(int(order), a, b), direct) if np.any(large) else direct


def _stirling_difference(order: int, a: Any, b: Any) -> Any:
    log_ratio = np.log1p(b / a)

    def power(exponent: int, derivative: int) -> Any:
        """That derivative of (a + b)^−exponent − a^−exponent."""
        total = exponent + derivative
        return (-1) ** derivative * special.poch(exponent, derivative) * a**-total * np.expm1(-total * log_ratio)

    if order == 0:
        leading = (a + b - 0.5) * log_ratio + b * (np.log(a) - 1)
    else:
        leading = (log_ratio if order == 1 else power(1, order - 2)) - power(1, order - 1) / 2
    return leading + sum(coefficient * power(exponent, order) for exponent, coefficient in _STIRLING)


FUNCTIONS: dict[str, Callable[..., Any]] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "neg": np.negative,
    "pow": np.power,
    "sqrt": np.sqrt,
    "abs": np.abs,
    "sign": np.sign,
    "floor": np.floor,
    "exp": np.exp,
    "expm1": np.expm1,
    "log": np.log,
    "log1p": np.log1p,
    "sin": np.sin,
    "cos": np.cos,
    "tanh": np.tanh,
    "arctan": np.arctan,
    "erf": special.erf,
    "erfc": special.erfc,
    "erfcx": special.erfcx,
    "log_erfc": log_erfc,
    "sigmoid": sigmoid,
    "softplus": softplus,
    "log1mexp": log1mexp,
    "logaddexp": np.logaddexp,
    "log_gamma": log_gamma,
    "gamma_sign": special.gammasgn,
    "log_rising": log_rising,
    "blurred_logistic": LOGISTIC.blurred,
    "blurred_gumbel": GUMBEL.blurred,
    "switch": switch,
    "float": partial(np.multiply, 1.0),
    "lt": np.less,
    "le": np.less_equal,
    "eq": np.equal,
    "and": np.logical_and,
    "or": np.logical_or,
    "not": np.logical_not,
}
