"""One row's log density, as an expression in the row's linear predictors and its data.

An expression is a tree of `Expr` nodes. Its leaves are constants, predictors and columns of data, and every other node
names a function in `special.FUNCTIONS`. Equal expressions are one object (hash consing), so `is` compares them, and a
common subexpression is computed once.

`apply` simplifies as it builds. Some rules save passes over the rows. The others keep digits in the tails, where
PyTensor's own rewrites stop short: log(sigmoid(η)) becomes −softplus(−η), for example. A rule that holds only for
positive or finite operands consults their ranges, which are found by interval arithmetic.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from workbench.likelihood.rowwise.special import FUNCTIONS

type _Range = tuple[float, float]

_FUNCTION_RANGES = {
    "exp": (0.0, math.inf),
    "softplus": (0.0, math.inf),
    "sigmoid": (0.0, 1.0),
    "erfc": (0.0, 2.0),
    "log_erfc": (-math.inf, math.log(2)),
}
_LOGICAL = {"lt", "le", "eq", "and", "or", "not"}


class Expr:
    """A node of an expression. Make one with `constant`, `predictor`, `column`, `apply` or arithmetic, never directly.

    Attributes
    ----------
    op : str
        "constant", "predictor", "column", or the name of a function.
    args : tuple of Expr
        The function's operands.
    value : float
        A constant's value, or the index of a predictor or a column.
    predictors : frozenset of int
        The predictors that it depends on. If there are none, it does not depend on the parameters.
    range : pair of float, or None
        Bounds that the value lies strictly between (a constant lies on them). None if it may be anything, even
        infinite.
    """

    __slots__ = ("__weakref__", "args", "op", "predictors", "range", "value")

    def __init__(self, op: str, args: tuple["Expr", ...], value: float) -> None:
        self.op = op
        self.args = args
        self.value = value
        itself = frozenset([int(value)] if op == "predictor" else [])
        self.predictors: frozenset[int] = itself.union(*(arg.predictors for arg in args))
        self.range: _Range | None = _open_range(op, args, value)

    def __reduce__(self) -> tuple[Any, ...]:
        # Unpickled through `_node`, equal expressions are still one object in another process.
        return _node, (self.op, self.args, self.value)

    @property
    def lower_bounded(self) -> _Range | None:
        """The range if it has a finite lower end, as a rate's and a risk's do, and otherwise None."""
        if self.range is not None and -math.inf < self.range[0] < self.range[1]:
            return self.range
        return None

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
    """Return the one node with these parts, making it if need be."""
    key = (op, args, repr(value + 0.0))  # as text, NaN equals itself; and adding 0.0 turns −0.0 into 0.0
    node = _interned.get(key)
    if node is None:
        node = _interned.setdefault(key, Expr(op, args, value))
    return node


def constant(value: float) -> Expr:
    """Return the expression for a number."""
    return _node("constant", value=float(value))


def predictor(index: int) -> Expr:
    """Return the expression for the linear predictor of a row term's `designs[index]`."""
    return _node("predictor", value=index)


def column(index: int) -> Expr:
    """Return the expression for a row term's `data[index]`."""
    return _node("column", value=index)


def _open_range(op: str, args: tuple[Expr, ...], value: float) -> _Range | None:
    """Return a node's range, from those of its operands."""
    if op == "constant":
        return (value, value) if math.isfinite(value) else None
    if op == "predictor":
        return -math.inf, math.inf
    ranges = [arg.range for arg in args if arg.range]
    if not args or len(ranges) < len(args):
        return None
    return _range_of_function(op, ranges[0], ranges[-1])


def _range_of_function(op: str, first: _Range, last: _Range) -> _Range | None:
    """Return the range of a function of its first and last operands, which are the same if it has only one."""
    low, high = first
    other_low, other_high = last
    if op == "neg":
        return -high, -low
    if op == "add":
        return low + other_low, high + other_high
    if op == "sub":
        return low - other_high, high - other_low
    if op == "mul":
        corners = [0.0 if a == 0 or b == 0 else a * b for a in first for b in last]  # 0·∞ counts as 0
        return min(corners), max(corners)
    if op in ("div", "sqrt") and low >= 0 and other_low >= 0 and high > 0 and other_high > 0:
        return 0.0, math.inf
    if op == "log" and low >= 0:
        return -math.inf, math.inf
    return _FUNCTION_RANGES.get(op)


ZERO = constant(0)
ONE = constant(1)


def apply(op: str, *operands: Expr | float) -> Expr:
    """Return the simplified expression for the function `op`, a key of `special.FUNCTIONS`, of these operands."""
    args = tuple(operand if isinstance(operand, Expr) else constant(operand) for operand in operands)
    if all(arg.op == "constant" for arg in args):
        with np.errstate(all="ignore"):
            return constant(FUNCTIONS[op](*(np.float64(arg.value) for arg in args)))
    simplified = _RULES[op](*args) if op in _RULES else None
    return _node(op, args) if simplified is None else simplified


def shares_of(total: Expr) -> tuple[Expr, ...]:
    """Return the softmax of the operands of a "logsumexp"."""
    return tuple(apply("exp", item - total) for item in total.args)


def total_of_share(share: Expr) -> Expr | None:
    """Return the "logsumexp" of which this is one of the shares, if it is one."""
    parts = _less_a_total(share.args[0]) if share.op == "exp" else None
    return parts[1] if parts and parts[0] in parts[1].args else None


def _less_a_total(a: Expr) -> tuple[Expr, Expr] | None:
    """Return the two sides of a difference in which a "logsumexp" is subtracted."""
    if a.op in ("sub", "neg") and a.args[-1].op == "logsumexp":
        return a.args[0] if a.op == "sub" else ZERO, a.args[-1]
    return None


class ExprMath:
    """Functions of expressions under their names in `pm.math`, so that one inverse link serves graphs and these."""

    exp = staticmethod(partial(apply, "exp"))
    expm1 = staticmethod(partial(apply, "expm1"))
    sqrt = staticmethod(partial(apply, "sqrt"))
    invlogit = staticmethod(partial(apply, "sigmoid"))

    @staticmethod
    def invprobit(x: Expr) -> Expr:
        return apply("erfc", x * -math.sqrt(0.5)) * 0.5


# The rules of simplification. Each takes an operation's operands, and returns a simpler expression or None.


def _swamps(a: Expr, b: Expr) -> bool:
    """Return whether a is an infinite constant and b is finite.

    An absent bound is such a constant. If b were kept beside it, the derivatives would hold 0·∞.
    """
    return a.op == "constant" and math.isinf(a.value) and b.range is not None


def _is_positive(a: Expr) -> bool:
    return a.range is not None and a.range[0] >= 0 and a.range[1] > 0


def _add(a: Expr, b: Expr) -> Expr | None:
    if _swamps(a, b):
        return a
    if _swamps(b, a) or a is ZERO:
        return b
    if b is ZERO:
        return a
    if b.op == "neg":
        return a - b.args[0]
    if a.op == "neg":
        return b - a.args[0]
    return None


def _sub(a: Expr, b: Expr) -> Expr | None:
    if _swamps(a, b):
        return a
    if _swamps(b, a) or a is ZERO:
        return -b
    if b is ZERO:
        return a
    if b.op == "neg":
        return a + b.args[0]
    if a is ONE:
        return _complement(b)
    return None


def _complement(p: Expr) -> Expr | None:
    """Return 1 − p without the subtraction, if p is one of the usual inverse links."""
    if p.op == "sigmoid":  # logit
        return apply("sigmoid", -p.args[0])
    if p.op == "sub" and p.args[0] is ONE:
        return p.args[1]
    if p.op == "neg" and p.args[0].op == "expm1":  # complementary log-log
        return apply("exp", p.args[0].args[0])
    if p.op == "mul" and p.args[0] is constant(0.5) and p.args[1].op == "erfc":  # probit
        return apply("erfc", -p.args[1].args[0]) * 0.5
    return None


def _neg(a: Expr) -> Expr | None:
    return a.args[0] if a.op == "neg" else None


def _mul(a: Expr, b: Expr) -> Expr | None:
    """Move signs outward, and gather on the left the factors that are free of the parameters and so computed once."""
    if a is ZERO or b is ZERO:
        return ZERO
    if a is ONE:
        return b
    if b is ONE:
        return a
    if b.op == "constant" or (a.predictors and not b.predictors):
        return b * a
    if _swamps(a, b) and _is_positive(b):
        return a
    if a.op == "constant" and a.value < 0:
        return -(b * -a.value)
    if a.op == "neg":
        return -(a.args[0] * b)
    if b.op == "neg":
        return -(a * b.args[0])
    if not a.predictors and b.predictors and b.op == "mul" and not b.args[0].predictors:
        return (a * b.args[0]) * b.args[1]
    return None


def _div(a: Expr, b: Expr) -> Expr | None:
    if a is ZERO:
        return ZERO
    if b.op == "constant":
        return a * apply("div", ONE, b)
    if _swamps(a, b) and _is_positive(b):
        return a
    if b.op == "exp":
        return a * apply("exp", -b.args[0])
    return None


def _pow(base: Expr, exponent: Expr) -> Expr | None:
    if exponent is ZERO:
        return ONE
    if exponent is ONE:
        return base
    if base.op == "exp":
        return apply("exp", base.args[0] * exponent)
    if exponent is constant(2):
        return base * base
    return None


def _log(a: Expr) -> Expr | None:
    match a.op, a.args:
        case "exp", (x,):
            return x
        case "sigmoid", (x,):
            return -apply("softplus", -x)
        case "erfc", (x,):
            return apply("log_erfc", x)
        case "mul", (x, y) if (_is_positive(x) and _is_positive(y)) or x.op == "gamma_sign":
            return apply("log", x) + apply("log", y)
        case "sub", (x, y) if x is ONE and y.op == "exp":
            return apply("log1mexp", y.args[0])
        case "neg", (x,) if x.op == "expm1":
            return apply("log1mexp", x.args[0])
    return None


def _log1p(a: Expr) -> Expr | None:
    one_plus_a = _complement(-a)
    if one_plus_a is not None:
        return apply("log", one_plus_a)
    if a.op == "exp":
        return apply("softplus", a.args[0])
    return None


def _gamma_sign(a: Expr) -> Expr | None:
    return ONE if _is_positive(a) else None


def _switch(condition: Expr, yes: Expr, no: Expr) -> Expr | None:
    if condition.op == "constant" or yes is no:
        return yes if condition.value else no
    if condition.op not in _LOGICAL:
        return apply("switch", apply("eq", condition, 0), no, yes)
    if yes is -no and yes.predictors:
        return apply("switch", condition, 1, -1) * yes
    # A Bernoulli row is f(η) or f(−η). Choosing the argument, rather than the result, halves the work.
    if yes.op == no.op and len(yes.args) == 1 and yes.op != "not":
        return apply(yes.op, apply("switch", condition, yes.args[0], no.args[0]))
    if yes.op == no.op == "add" and yes.args[0] is no.args[0]:
        return yes.args[0] + apply("switch", condition, yes.args[1], no.args[1])
    # A categorical row chooses its score alone, so that each derivative is not a choice among all the categories.
    first, second = _less_a_total(yes), _less_a_total(no)
    if first and second and first[1] is second[1]:
        return apply("switch", condition, first[0], second[0]) - first[1]
    return None


def _less(a: Expr, b: Expr) -> Expr | None:
    """Settle a < b, and likewise a ≤ b, if their ranges do not overlap."""
    first, second = _bounds(a), _bounds(b)
    if first is None or second is None:
        return None
    if first[1] <= second[0]:
        return ONE
    if second[1] <= first[0]:
        return ZERO
    return None


def _at_most(a: Expr, b: Expr) -> Expr | None:
    """Settle a ≤ b. A share of a softmax has no range, since a score of −∞ makes it exactly 0."""
    if (a is ZERO and total_of_share(b)) or (b is ONE and total_of_share(a)):
        return ONE
    return _less(a, b)


def _bounds(a: Expr) -> _Range | None:
    """Return the range, giving one to an infinite constant too."""
    return (a.value, a.value) if a.op == "constant" else a.range


def _equal(a: Expr, b: Expr) -> Expr | None:
    return None if _less(a, b) is None else ZERO


def _connective(a: Expr, b: Expr, absorbing: bool) -> Expr | None:
    """Simplify "and" or "or" with a constant operand. `absorbing` is the truth value that settles it alone."""
    for operand, other in ((a, b), (b, a)):
        if operand.op == "constant":
            return constant(absorbing) if bool(operand.value) == absorbing else other
    return None


_RULES: dict[str, Callable[..., Expr | None]] = {
    "add": _add,
    "sub": _sub,
    "mul": _mul,
    "div": _div,
    "neg": _neg,
    "pow": _pow,
    "log": _log,
    "log1p": _log1p,
    "gamma_sign": _gamma_sign,
    "switch": _switch,
    "lt": _less,
    "le": _at_most,
    "eq": _equal,
    "and": partial(_connective, absorbing=False),
    "or": partial(_connective, absorbing=True),
}
