"""One row's log density as an expression in its linear predictors and its data.

Equal expressions are one object, and `apply` simplifies as it builds. Some rules save passes over the rows; the
others keep digits in the tails, where PyTensor's own rewrites stop short.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from workbench.likelihood.rowwise.special import FUNCTIONS

_RANGES = {
    "exp": (0.0, math.inf),
    "softplus": (0.0, math.inf),
    "sigmoid": (0.0, 1.0),
    "erfc": (0.0, 2.0),
    "log_erfc": (-math.inf, math.log(2)),
}
_LOGICAL = {"lt", "le", "eq", "and", "or", "not"}


class Expr:
    __slots__ = ("__weakref__", "args", "op", "predictors", "range", "value")

    def __init__(self, op: str, args: tuple["Expr", ...], value: float) -> None:
        self.op, self.args, self.value = op, args, value
        own = frozenset([int(value)] if op == "predictor" else [])
        self.predictors: frozenset[int] = own.union(*(arg.predictors for arg in args))
        self.range: tuple[float, float] | None = _open_range(op, args, value)

    def __reduce__(self) -> tuple[Any, ...]:
        return _node, (self.op, self.args, self.value)

    @property
    def lower_bounded(self) -> tuple[float, float] | None:
        """Its range, if that has a finite lower end, as a rate's and a risk's do."""
        return self.range if self.range and -math.inf < self.range[0] < self.range[1] else None

    def __add__(self, other: "Expr | float") -> "Expr":
        return apply("add", self, other)

    def __sub__(self, other: "Expr | float") -> "Expr":
        return apply("sub", self, other)

    def __mul__(self, other: "Expr | float") -> "Expr":
        return apply("mul", self, other)

    def __truediv__(self, other: "Expr | float") -> "Expr":
        return apply("div", self, other)

    def __radd__(self, other: float) -> "Expr":
        return apply("add", other, self)

    def __rsub__(self, other: float) -> "Expr":
        return apply("sub", other, self)

    def __rmul__(self, other: float) -> "Expr":
        return apply("mul", other, self)

    def __rtruediv__(self, other: float) -> "Expr":
        return apply("div", other, self)

    def __neg__(self) -> "Expr":
        return apply("neg", self)


_interned: WeakValueDictionary[tuple[Any, ...], Expr] = WeakValueDictionary()


def _node(op: str, args: tuple[Expr, ...] = (), value: float = 0.0) -> Expr:
    key = (op, args, repr(value + 0.0))
    return _interned.get(key) or _interned.setdefault(key, Expr(op, args, value))


def constant(value: float) -> Expr:
    return _node("constant", value=float(value))


def predictor(index: int) -> Expr:
    return _node("predictor", value=index)


def column(index: int) -> Expr:
    return _node("column", value=index)


def _open_range(op: str, args: tuple[Expr, ...], value: float) -> tuple[float, float] | None:
    """Ends that the value lies strictly between (a constant lies on them), or None if it may be anything."""
    if op == "constant":
        return (value, value) if math.isfinite(value) else None
    if op == "predictor":
        return -math.inf, math.inf
    ranges = [arg.range for arg in args if arg.range]
    if not args or len(ranges) < len(args):
        return None
    (low, high), (other_low, other_high) = ranges[0], ranges[-1]
    if op == "neg":
        return -high, -low
    if op == "add":
        return low + other_low, high + other_high
    if op == "sub":
        return low - other_high, high - other_low
    if op == "mul":
        corners = [a * b if a and b else 0.0 for a in (low, high) for b in (other_low, other_high)]
        return min(corners), max(corners)
    if op in ("div", "sqrt") and low >= 0 and other_low >= 0 and high > 0 and other_high > 0:
        return 0.0, math.inf
    if op == "log" and low >= 0:
        return -math.inf, math.inf
    return _RANGES.get(op)


ZERO, ONE = constant(0), constant(1)


def apply(op: str, *operands: Expr | float) -> Expr:
    args = tuple(a if isinstance(a, Expr) else constant(a) for a in operands)
    if all(arg.op == "constant" for arg in args):
        with np.errstate(all="ignore"):
            return constant(FUNCTIONS[op](*(np.float64(arg.value) for arg in args)))
    rule = _RULES.get(op)
    return (rule and rule(*args)) or _node(op, args)


class ExprMath:
    """Under the names that `pm.math` gives them, so that one declaration can make a graph or an expression."""

    exp, expm1, sqrt, invlogit = (staticmethod(partial(apply, op)) for op in ("exp", "expm1", "sqrt", "sigmoid"))

    @staticmethod
    def invprobit(x: Expr) -> Expr:
        return apply("erfc", x * -math.sqrt(0.5)) * 0.5


def _swamps(a: Expr, b: Expr) -> bool:
    """Whether a is an infinite constant and b finite. Left in, an absent bound would give derivatives of 0·∞."""
    return a.op == "constant" and math.isinf(a.value) and b.range is not None


def _add(a: Expr, b: Expr) -> Expr | None:
    if _swamps(a, b) or _swamps(b, a):
        return a if _swamps(a, b) else b
    if ZERO in (a, b):
        return b if a is ZERO else a
    if b.op == "neg":
        return a - b.args[0]
    return b - a.args[0] if a.op == "neg" else None


def _sub(a: Expr, b: Expr) -> Expr | None:
    if _swamps(a, b) or _swamps(b, a):
        return a if _swamps(a, b) else -b
    if ZERO in (a, b):
        return -b if a is ZERO else a
    if b.op == "neg":
        return a + b.args[0]
    return _complement(b) if a is ONE else None


def _complement(p: Expr) -> Expr | None:
    """1 − p without the subtraction, for the usual inverse links."""
    if p.op == "sigmoid":
        return apply("sigmoid", -p.args[0])
    if p.op == "sub" and p.args[0] is ONE:
        return p.args[1]
    if p.op == "neg" and p.args[0].op == "expm1":
        return apply("exp", p.args[0].args[0])
    if p.op == "mul" and p.args[0] is constant(0.5) and p.args[1].op == "erfc":
        return apply("erfc", -p.args[1].args[0]) * 0.5
    return None


def _mul(a: Expr, b: Expr) -> Expr | None:
    if ZERO in (a, b):
        return ZERO
    if ONE in (a, b):
        return b if a is ONE else a
    if b.op == "constant" or (a.predictors and not b.predictors):
        return b * a
    if _swamps(a, b) and _is_positive(b):
        return a
    if a.op == "constant" and a.value < 0:
        return -(b * -a.value)
    if a.op == "neg" or b.op == "neg":
        return -(a.args[0] * b) if a.op == "neg" else -(a * b.args[0])
    if not a.predictors and b.predictors and b.op == "mul" and not b.args[0].predictors:
        return (a * b.args[0]) * b.args[1]
    return None


def _div(a: Expr, b: Expr) -> Expr | None:
    if a is ZERO or b.op == "constant":
        return a * apply("div", ONE, b) if a is not ZERO else ZERO
    if _swamps(a, b) and _is_positive(b):
        return a
    return a * apply("exp", -b.args[0]) if b.op == "exp" else None


def _pow(a: Expr, b: Expr) -> Expr | None:
    if b in (ZERO, ONE):
        return a if b is ONE else ONE
    if a.op == "exp":
        return apply("exp", a.args[0] * b)
    return a * a if b is constant(2) else None


def _is_positive(a: Expr) -> bool:
    return a.range is not None and a.range[0] >= 0 and a.range[1] > 0


def _log(a: Expr) -> Expr | None:
    match a.op, a.args:
        case "exp", (x,):
            return x
        case "sigmoid", (x,):
            return -apply("softplus", -x)
        case "erfc", (x,):
            return apply("log_erfc", x)
        case "mul", (x, y) if _is_positive(x) and _is_positive(y):
            return apply("log", x) + apply("log", y)
        case "mul", (x, y) if x.op == "gamma_sign":
            return apply("log", x) + apply("log", y)
        case "sub", (x, y) if x is ONE and y.op == "exp":
            return apply("log1mexp", y.args[0])
        case "neg", (x,) if x.op == "expm1":
            return apply("log1mexp", x.args[0])
    return None


def _log1p(a: Expr) -> Expr | None:
    if complement := _complement(-a):
        return apply("log", complement)
    return apply("softplus", a.args[0]) if a.op == "exp" else None


def _switch(condition: Expr, yes: Expr, no: Expr) -> Expr | None:
    if condition.op == "constant" or yes is no:
        return yes if condition.value else no
    if condition.op not in _LOGICAL:
        return apply("switch", apply("eq", condition, 0), no, yes)
    if yes is -no and yes.predictors:
        return apply("switch", condition, 1, -1) * yes
    # A Bernoulli row is f(η) or f(−η): choosing the argument halves the work.
    if yes.op == no.op and len(yes.args) == 1 and yes.op != "not":
        return apply(yes.op, apply("switch", condition, yes.args[0], no.args[0]))
    if yes.op == no.op == "add" and yes.args[0] is no.args[0]:
        return yes.args[0] + apply("switch", condition, yes.args[1], no.args[1])
    return None


def _order(a: Expr, b: Expr) -> Expr | None:
    """a < b, where their ranges settle it."""
    first, second = (e.range or ((e.value, e.value) if e.op == "constant" else None) for e in (a, b))
    if first and second and (first[1] <= second[0] or second[1] <= first[0]):
        return ONE if first[1] <= second[0] else ZERO
    return None


def _connective(absorbing: bool) -> Callable[[Expr, Expr], Expr | None]:
    def rule(a: Expr, b: Expr) -> Expr | None:
        for known, other in ((a, b), (b, a)):
            if known.op == "constant":
                return constant(absorbing) if bool(known.value) == absorbing else other
        return None

    return rule


_RULES: dict[str, Callable[..., Expr | None]] = {
    "add": _add,
    "sub": _sub,
    "mul": _mul,
    "div": _div,
    "neg": lambda a: a.args[0] if a.op == "neg" else None,
    "pow": _pow,
    "log": _log,
    "log1p": _log1p,
    "gamma_sign": lambda a: ONE if _is_positive(a) else None,
    "switch": _switch,
    "lt": _order,
    "le": _order,
    "eq": lambda a, b: _order(a, b) and ZERO,
    "and": _connective(absorbing=False),
    "or": _connective(absorbing=True),
}
