"""Exact derivatives of an expression by its predictors, as new expressions.

    ∂f(a₁, …, aₖ)/∂η = Σⱼ ∂f/∂aⱼ · ∂aⱼ/∂η

The chain rule runs in forward mode (Griewank and Walther, 2008, Evaluating Derivatives). The derivative of a `switch`
is then a switch between its branches' derivatives, so a NaN in the branch that is not taken never leaks into the
result, as it would in reverse mode.

`with_gammas_paired` rewrites an expression so that its value and derivatives keep their digits.
"""

import math
from collections import defaultdict
from collections.abc import Callable
from functools import lru_cache
from itertools import product

from workbench.likelihood.rowwise.expression import ONE, ZERO, Expr, apply, constant, shares_of

_ERF_SLOPE = 2 / math.sqrt(math.pi)  # the derivative of erf at 0


def _by_heat_equation(f: Expr, order: Expr, eta: Expr, variance: Expr) -> tuple[Expr, ...]:
    """Return the partial derivatives of an averaged distribution function G, using ∂G/∂v = ½ ∂²G/∂η²."""
    return ZERO, apply(f.op, order + 1, eta, variance), apply(f.op, order + 2, eta, variance) * 0.5


# For each operation, the partial derivatives by each of its operands, given the node f itself and those operands.
_PARTIALS: dict[str, Callable[..., tuple[Expr, ...]]] = {
    "add": lambda f, a, b: (ONE, ONE),
    "sub": lambda f, a, b: (ONE, -ONE),
    "mul": lambda f, a, b: (b, a),
    "div": lambda f, a, b: (ONE / b, -f / b),
    "neg": lambda f, a: (-ONE,),
    "pow": lambda f, a, b: (b * apply("pow", a, b - 1), _where_nonzero(a, f * apply("log", a))),
    "sqrt": lambda f, a: (constant(0.5) / f,),
    "abs": lambda f, a: (apply("sign", a),),
    "exp": lambda f, a: (f,),
    "expm1": lambda f, a: (apply("exp", a),),
    "log": lambda f, a: (ONE / a,),
    "log1p": lambda f, a: (ONE / (a + 1),),
    "sin": lambda f, a: (apply("cos", a),),
    "cos": lambda f, a: (-apply("sin", a),),
    "tanh": lambda f, a: (apply("sigmoid", a * 2) * apply("sigmoid", a * -2) * 4,),
    "arctan": lambda f, a: (ONE / (a * a + 1),),
    "erf": lambda f, a: (apply("exp", -(a * a)) * _ERF_SLOPE,),
    "erfc": lambda f, a: (apply("exp", -(a * a)) * -_ERF_SLOPE,),
    "erfcx": lambda f, a: (a * f * 2 - _ERF_SLOPE,),
    "log_erfc": lambda f, a: (apply("exp", -(a * a) - f) * -_ERF_SLOPE,),
    "sigmoid": lambda f, a: (f * apply("sigmoid", -a),),
    "softplus": lambda f, a: (apply("sigmoid", a),),
    "log1mexp": lambda f, a: (-apply("exp", a - f),),
    "logaddexp": lambda f, a, b: (apply("sigmoid", a - b), apply("sigmoid", b - a)),
    "logsumexp": lambda f, *items: shares_of(f),
    "log_gamma": lambda f, order, a: (ZERO, apply("log_gamma", order + 1, a)),
    "log_rising": lambda f, order, a, b: (
        ZERO,
        apply("log_rising", order + 1, a, b),
        apply("log_gamma", order + 1, a + b),
    ),
    "blurred_logistic": _by_heat_equation,
    "blurred_gumbel": _by_heat_equation,
}
PIECEWISE_CONSTANT = {"sign", "floor", "gamma_sign", "float", "lt", "le", "eq", "and", "or", "not"}


def _where_nonzero(a: Expr, value: Expr) -> Expr:
    return apply("switch", apply("eq", a, 0), 0, value)


@lru_cache(maxsize=1 << 16)
def derivative(f: Expr, index: int) -> Expr:
    """Return the derivative of f by the predictor of that index. It is `ZERO` itself if f does not depend on it."""
    if index not in f.predictors:
        return ZERO
    if f.op == "predictor":
        return ONE
    if f.op == "switch":
        condition, yes, no = f.args
        return apply("switch", condition, derivative(yes, index), derivative(no, index))
    if f.op in PIECEWISE_CONSTANT:
        return ZERO
    partials = _PARTIALS[f.op](f, *f.args)
    return sum((partial * derivative(arg, index) for partial, arg in zip(partials, f.args, strict=True)), ZERO)


def _summands(f: Expr, weight: float = 1.0) -> dict[Expr, float]:
    """Return weight·f as a weighted sum of expressions that are not sums: the weight of each."""
    match f.op, f.args:
        case "constant", _:
            return {ONE: weight * f.value}
        case "neg", (a,):
            return _summands(a, -weight)
        case "mul", (a, b) if a.op == "constant":
            return _summands(b, weight * a.value)
        case "add", (a, b):
            return _merged(_summands(a, weight), _summands(b, weight))
        case "sub", (a, b):
            return _merged(_summands(a, weight), _summands(b, -weight))
    return {f: weight}


def _merged(first: dict[Expr, float], second: dict[Expr, float]) -> dict[Expr, float]:
    """Return the sum of two weighted sums, without the parts that cancel."""
    total = defaultdict(float, first)
    for part, weight in second.items():
        total[part] += weight
    return {part: weight for part, weight in total.items() if weight}


def _total(summands: dict[Expr, float]) -> Expr:
    return sum((part * weight for part, weight in summands.items()), ZERO)


@lru_cache(maxsize=1 << 12)
def with_gammas_paired(f: Expr) -> Expr:
    """Return f with each log Γ(a + b) − log Γ(a), where b is free of the parameters, replaced by one function.

    Computed apart, the two cancel into noise as a grows: just where a negative binomial becomes a Poisson, or a
    Student t becomes a normal.
    """
    if not f.args or not f.predictors:
        return f
    summands = _summands(f)
    gammas = [part for part in summands if part.op == "log_gamma" and part.predictors]
    for added, subtracted in product(gammas, gammas):
        if not (summands[added] > 0 and summands[added] == -summands[subtracted]):
            continue
        a_plus_b, a = added.args[1], subtracted.args[1]
        b = _total(_merged(_summands(a_plus_b), _summands(a, -1.0)))
        if not b.predictors:
            del summands[subtracted]
            summands[apply("log_rising", 0, a, b)] = summands.pop(added)
            return with_gammas_paired(_total(summands))
    return apply(f.op, *map(with_gammas_paired, f.args))
