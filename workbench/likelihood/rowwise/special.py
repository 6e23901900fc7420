"""The elementwise functions that an expression may use, vectorised and accurate in the tails.

`FUNCTIONS` lists them under their names in expressions. Each takes NumPy arrays or NumPy scalars. Several have a
quicker form for long arrays, which is taken only after a check that it is safe for those values.

Stirling's series, and the series for the trigamma function, are in Abramowitz and Stegun (1964), chapter 6. The two
forms of log(1 − eˣ) are from Mächler (2012).
"""

import math
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np
from scipy import special

from workbench.likelihood.rowwise.averaged_cdf import GUMBEL, LOGISTIC

# The lengths of array beyond which a quicker form repays the check that it needs.
_LONG_FOR_ELEMENTARY = 1000
_LONG_FOR_GAMMA = 256

_EXP_IS_FINITE_BELOW = 700
_ERFC_IS_NONZERO_BELOW = 25
_LOG_HALF = -0.693

_TRIGAMMA_SERIES_FROM = 10.0  # where the asymptotic series is exact to a double's precision
_BERNOULLI_NUMBERS = special.bernoulli(16)[:1:-2]  # B₁₆, B₁₄, …, B₂
_STIRLING_FROM = 50.0  # likewise for Stirling's series
_STIRLING_TERMS = ((1, 1 / 12), (3, -1 / 360), (5, 1 / 1260), (7, -1 / 1680))  # each power of 1/x, and its coefficient


def sigmoid(x: Any) -> Any:
    """Return 1 / (1 + e⁻ˣ), the inverse of the logit."""
    if np.size(x) <= _LONG_FOR_ELEMENTARY:
        return 1.0 / (1.0 + np.exp(-x))
    values = x * -1.0  # the rest is in place, since fresh memory costs more than the arithmetic
    np.exp(values, out=values)
    values += 1.0
    return np.reciprocal(values, out=values)


def softplus(x: Any) -> Any:
    """Return log(1 + eˣ)."""
    if x.dtype == np.float32:
        # In single precision only the absolute error matters, and NumPy's log is vectorised where its log1p is not.
        return np.maximum(x, 0.0) + np.log(1.0 + np.exp(-np.abs(x)))
    if x.size > _LONG_FOR_ELEMENTARY and x.max() < _EXP_IS_FINITE_BELOW:
        values = np.exp(x)
        return np.log1p(values, out=values)
    return np.maximum(x, 0.0) + np.log1p(np.exp(-np.abs(x)))


def log1mexp(x: Any) -> Any:
    """Return log(1 − eˣ), for x ≤ 0."""
    return np.where(x < _LOG_HALF, np.log1p(-np.exp(x)), np.log(-np.expm1(x)))


def logsumexp(*items: Any) -> Any:
    """Return log Σ exp(item), several times as quickly as a chain of NumPy's `logaddexp`, which is not vectorised."""
    largest = reduce(np.maximum, items)
    shift = np.where(np.isinf(largest), 0, largest)
    return np.log(reduce(np.add, (np.exp(item - shift) for item in items))) + shift


def log_erfc(x: Any) -> Any:
    """Return log erfc(x), even where erfc(x) underflows."""
    if np.size(x) > _LONG_FOR_ELEMENTARY and x.dtype == float and x.max() < _ERFC_IS_NONZERO_BELOW:
        return np.log(special.erfc(x))  # twice as quick
    return special.log_ndtr(-np.sqrt(2.0) * x) + np.log(2.0)


def switch(condition: Any, yes: Any, no: Any) -> Any:
    """Return `yes` where the condition holds and `no` elsewhere. A scalar condition costs no pass over the rows."""
    if condition.ndim == 0:
        return yes if condition else no
    return np.where(condition, yes, no)


def absorbing_product(a: Any, b: Any) -> Any:
    """Return a·b, in which zero times anything, even ∞ or NaN, is zero."""
    return np.where((a == 0) | (b == 0), 0.0, a * b)


def log_gamma(order: Any, x: Any) -> Any:
    """Return the `order`-th derivative of log |Γ(x)|."""
    if order == 0:
        return special.gammaln(x)
    if order == 1:
        return special.digamma(x)
    if order == 2 and np.size(x) > _LONG_FOR_GAMMA and x.dtype == float and x.min() > 0:
        return _trigamma(x)
    return (-1) ** order * special.gamma(order) * special.zeta(order, x)


def _trigamma(x: Any) -> Any:
    """Return ψ′(x) for x > 0, ten times as quickly as SciPy's zeta function does.

    The recurrence ψ′(x) = 1/x² + ψ′(x + 1) carries x up to where ψ′(x) = 1/x + 1/2x² + Σ B₂ₖ/x²ᵏ⁺¹ is exact.
    """
    total = np.zeros_like(x)
    x = x.copy()
    scratch = np.empty_like(x)
    for _ in range(math.ceil(max(_TRIGAMMA_SERIES_FROM - x.min(), 0))):
        total += np.reciprocal(np.square(x, out=scratch), out=scratch)
        x += 1
    inverse = np.reciprocal(x, out=x)
    inverse_square = np.square(inverse, out=scratch)
    return total + inverse * (1 + inverse / 2 + inverse_square * np.polyval(_BERNOULLI_NUMBERS, inverse_square))


def log_rising(order: Any, a: Any, b: Any) -> Any:
    """Return the `order`-th derivative in a of log Γ(a + b) − log Γ(a), keeping its digits as a grows.

    For a whole number b, that is the log of the rising factorial a(a + 1)…(a + b − 1).
    """
    if np.ndim(a) == 0 and np.size(b) > _LONG_FOR_GAMMA:
        # Counts repeat, so a table from 0 to the largest is far shorter than the rows.
        counts = b.astype(np.intp)
        if counts.min() >= 0 and counts.max() < counts.size // 4 and np.array_equal(counts, b):
            return log_rising(order, a, np.arange(counts.max() + 1.0))[counts]
    direct = log_gamma(order, a + b) - log_gamma(order, a)
    is_large = (a > _STIRLING_FROM) & (a + b > _STIRLING_FROM)
    if np.any(is_large):
        return np.where(is_large, _stirling_difference(int(order), a, b), direct)
    return direct


def _stirling_difference(order: int, a: Any, b: Any) -> Any:
    """Return `log_rising` as the difference of two Stirling series, taken term by term so that nothing cancels."""
    log_ratio = np.log1p(b / a)

    def power_difference(exponent: int, derivative: int) -> Any:
        """Return that derivative in a of (a + b)^−exponent − a^−exponent."""
        total = exponent + derivative
        return (-1) ** derivative * special.poch(exponent, derivative) * a**-total * np.expm1(-total * log_ratio)

    # The leading term is from (x − ½) log x − x.
    if order == 0:
        leading = (a + b - 0.5) * log_ratio + b * (np.log(a) - 1)
    elif order == 1:
        leading = log_ratio - power_difference(1, 0) / 2
    else:
        leading = power_difference(1, order - 2) - power_difference(1, order - 1) / 2
    return leading + sum(coefficient * power_difference(exponent, order) for exponent, coefficient in _STIRLING_TERMS)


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
    "logsumexp": logsumexp,
    "log_gamma": log_gamma,
    "gamma_sign": special.gammasgn,
    "log_rising": log_rising,
    "blurred_logistic": LOGISTIC.averaged,
    "blurred_gumbel": GUMBEL.averaged,
    "switch": switch,
    "float": partial(np.multiply, 1.0),
    "lt": np.less,
    "le": np.less_equal,
    "eq": np.equal,
    "and": np.logical_and,
    "or": np.logical_or,
    "not": np.logical_not,
}
