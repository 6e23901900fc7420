"""Give the scalar form of each PyTensor operation that can go row by row.

Each table maps the name of an operation to a function that builds its `Expr` from those of its inputs. To let another
operation go row by row, add it to the table of its kind. Its derivatives follow from the expression.
"""

from collections.abc import Callable
from functools import reduce
from math import inf, log
from typing import Any

import numpy as np

from workbench.common.arrays import Array
from workbench.likelihood.rowwise.expression import ONE, ZERO, Expr, apply, shares_of, total_of_share


def folding(op: str) -> Callable[..., Expr]:
    """Return the function that applies a binary operation to any number of expressions, from the left."""
    return lambda *args: reduce(lambda a, b: apply(op, a, b), args)


def _named(op: str) -> Callable[..., Expr]:
    return lambda *args: apply(op, *args)


def _times_log(a: Expr, logarithm: Expr) -> Expr:
    """Return a·logarithm, where 0·log 0 is 0. Any other zero keeps its derivative."""
    is_zero_times_infinity = apply("and", apply("eq", a, 0), apply("eq", logarithm, -inf))
    return apply("switch", is_zero_times_infinity, 0, a * logarithm)


def _maximum(a: Expr, b: Expr) -> Expr:
    return apply("switch", apply("lt", a, b), b, a)


def _minimum(a: Expr, b: Expr) -> Expr:
    return apply("switch", apply("lt", a, b), a, b)


# An expression has each of these under the same name, in lower case.
_SAME_NAME = (
    "Sub Neg Pow Sqrt Abs Sign Exp Expm1 Log Log1p Sin Cos Tanh ArcTan Erf Erfc Erfcx Sigmoid Softplus Log1mexp"
)
# The elementwise operations whose result is a number.
ARITHMETIC: dict[str, Callable[..., Expr]] = {name: _named(name.lower()) for name in _SAME_NAME.split()} | {
    "Add": folding("add"),
    "Mul": folding("mul"),
    "LogAddExp": folding("logaddexp"),
    "XLogY": lambda a, b: _times_log(a, apply("log", b)),
    "XLog1PY": lambda a, b: _times_log(a, apply("log1p", b)),
    "TrueDiv": _named("div"),
    "Cast": lambda a: a,
    "Reciprocal": lambda a: ONE / a,
    "Sqr": lambda a: a * a,
    "Log2": lambda a: apply("log", a) / log(2),
    "Log10": lambda a: apply("log", a) / log(10),
    "GammaLn": lambda a: apply("log_gamma", 0, a),
    "Gamma": lambda a: apply("gamma_sign", a) * apply("exp", apply("log_gamma", 0, a)),
    "Maximum": _maximum,
    "Minimum": _minimum,
    "Clip": lambda a, low, high: _minimum(_maximum(a, low), high),
}
# The elementwise operations whose result is true or false, and the switch.
LOGIC: dict[str, Callable[..., Expr]] = {
    "LT": _named("lt"),
    "LE": _named("le"),
    "GT": lambda a, b: apply("lt", b, a),
    "GE": lambda a, b: apply("le", b, a),
    "EQ": _named("eq"),
    "NEQ": lambda a, b: apply("not", apply("eq", a, b)),
    "IsNan": lambda a: apply("not", apply("eq", a, a)),
    "IsInf": lambda a: apply("eq", apply("abs", a), inf),
    "AND": folding("and"),
    "Mul": folding("and"),
    "OR": folding("or"),
    "Invert": _named("not"),
    "Switch": _named("switch"),
}


def _sum(*items: Expr) -> Expr:
    """Return the sum. That of a whole softmax is 1, which spares a categorical row its check."""
    total = total_of_share(items[0])
    return ONE if total and items == shares_of(total) else folding("add")(*items)


def _log_sum_exp(*items: Expr) -> Expr:
    # Of two items, `logaddexp` keeps more digits in the tails.
    return apply("logsumexp", *items) if len(items) > 2 else folding("logaddexp")(*items)


# The operations that make one value from the items along a short axis.
REDUCTIONS: dict[str, Callable[..., Expr]] = {
    "Sum": _sum,
    "Prod": folding("mul"),
    "All": folding("and"),
    "Any": folding("or"),
    "LogSumExp": _log_sum_exp,
    "Max": lambda *args: reduce(_maximum, args),
}


def _log_softmax(op: Any, items: list[Expr]) -> list[Expr]:
    total = _log_sum_exp(*items)
    return [item - total for item in items]


def _softmax(op: Any, items: list[Expr]) -> list[Expr]:
    return [apply("exp", item) for item in _log_softmax(op, items)]


def _cumulative(op: Any, items: list[Expr]) -> list[Expr]:
    """Return the running sums or the running products, as the operation's mode is "add" or "mul"."""
    return [folding(op.mode)(*items[: end + 1]) for end in range(len(items))]


# The operations that make as many values as there are items along a short axis. Each also takes PyTensor's operation.
ALONG_AN_AXIS: dict[str, Callable[[Any, list[Expr]], list[Expr]]] = {
    "LogSoftmax": _log_softmax,
    "Softmax": _softmax,
    "CumOp": _cumulative,
}


def _cholesky(op: Any, matrix: Array) -> Array:
    """Return the Cholesky factor, worked out row by row."""
    if not op.lower:
        matrix = matrix.T
    lower = np.full(matrix.shape, ZERO)
    for i, j in zip(*np.tril_indices(len(matrix)), strict=True):
        remainder = matrix[i, j] - sum(lower[i, :j] * lower[j, :j], ZERO)
        lower[i, j] = apply("sqrt", remainder) if i == j else remainder / lower[j, j]
    return lower if op.lower else lower.T


def _solve_triangular(op: Any, triangle: Array, right: Array) -> Array:
    """Return the solution of a triangular system, by forward or back substitution."""
    size = len(right)
    solution = right.reshape(size, -1).copy()
    order = range(size) if op.lower else reversed(range(size))
    for i in order:
        solved = range(i) if op.lower else range(i + 1, size)
        for j in solved:
            solution[i] -= solution[j] * triangle[i, j]
        solution[i] /= ONE if op.unit_diagonal else triangle[i, i]
    return solution.reshape(right.shape)


# The operations on small matrices. Each takes PyTensor's operation, and NumPy arrays whose elements are expressions.
ON_MATRICES: dict[str, Callable[..., Array]] = {"Cholesky": _cholesky, "SolveTriangular": _solve_triangular}
