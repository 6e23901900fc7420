"""PyTensor's operations, by name, as they act on expressions."""

from collections.abc import Callable
from functools import reduce
from math import inf, log
from typing import Any

import numpy as np

from workbench.common.arrays import Array
from workbench.likelihood.rowwise.expression import ONE, ZERO, Expr, apply


def folding(op: str) -> Callable[..., Expr]:
    return lambda *args: reduce(lambda a, b: apply(op, a, b), args)


def _named(op: str) -> Callable[..., Expr]:
    return lambda *args: apply(op, *args)


def _times_log(a: Expr, logarithm: Expr) -> Expr:
    """0·log 0 is 0. Any other zero keeps its derivative."""
    return apply("switch", apply("and", apply("eq", a, 0), apply("eq", logarithm, -inf)), 0, a * logarithm)


_SAME_NAME = (
    "Sub Neg Pow Sqrt Abs Sign Exp Expm1 Log Log1p Sin Cos Tanh ArcTan Erf Erfc Erfcx Sigmoid Softplus Log1mexp"
)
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
    "Maximum": lambda a, b: apply("switch", apply("lt", a, b), b, a),
    "Minimum": lambda a, b: apply("switch", apply("lt", a, b), a, b),
    "Clip": lambda a, low, high: ARITHMETIC["Minimum"](ARITHMETIC["Maximum"](a, low), high),
}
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
REDUCTIONS: dict[str, Callable[..., Expr]] = {
    **{name: folding(op) for name, op in (("Sum", "add"), ("Prod", "mul"), ("All", "and"), ("Any", "or"))},
    "LogSumExp": folding("logaddexp"),
    "Max": lambda *args: reduce(ARITHMETIC["Maximum"], args),
}


def _log_softmax(op: Any, items: list[Expr]) -> list[Expr]:
    total = REDUCTIONS["LogSumExp"](*items)
    return [item - total for item in items]


def _running(op: Any, items: list[Expr]) -> list[Expr]:
    return [folding(op.mode)(*items[: end + 1]) for end in range(len(items))]


# From the items along an axis to as many others.
ALONG_AN_AXIS: dict[str, Callable[[Any, list[Expr]], list[Expr]]] = {
    "LogSoftmax": _log_softmax,
    "Softmax": lambda op, items: [apply("exp", item) for item in _log_softmax(op, items)],
    "CumOp": _running,
}


def _cholesky(op: Any, matrix: Array) -> Array:
    matrix, lower = matrix if op.lower else matrix.T, np.full(matrix.shape, ZERO)
    for i, j in zip(*np.tril_indices(len(matrix)), strict=True):
        rest = matrix[i, j] - sum(lower[i, :j] * lower[j, :j], ZERO)
        lower[i, j] = apply("sqrt", rest) if i == j else rest / lower[j, j]
    return lower if op.lower else lower.T


def _substitution(op: Any, triangle: Array, right: Array) -> Array:
    solution = right.reshape(len(right), -1).copy()
    for i in range(len(right)) if op.lower else reversed(range(len(right))):
        for j in range(i) if op.lower else range(i + 1, len(right)):
            solution[i] -= solution[j] * triangle[i, j]
        solution[i] /= ONE if op.unit_diagonal else triangle[i, i]
    return solution.reshape(right.shape)


# Of small matrices of expressions.
ON_MATRICES: dict[str, Callable[..., Array]] = {"Cholesky": _cholesky, "SolveTriangular": _substitution}
