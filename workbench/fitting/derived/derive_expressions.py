"""Turn the parsed expression of --derive into arithmetic that can be differentiated. It is never run as Python.

The functions and operators are those that a formula has, under R's names. To allow another, add it to `_SMOOTH`, or to
`_STEPPED` if it jumps, since the slope of such a quantity says nothing of how uncertain it is.
"""

from collections.abc import Callable
from functools import partial

from workbench.common.errors import InputError, suggestion
from workbench.common.words import listing
from workbench.formula.language.syntax import Node
from workbench.graph.lowering.operations import ARITHMETIC, LOGIC
from workbench.likelihood.rowwise.expression import ZERO, Expr, apply, constant


def _as_number(operation: str) -> Callable[..., Expr]:
    """Return a logical operation whose result is 0 or 1."""
    return lambda *args: apply("float", LOGIC[operation](*args))


def _is_true(value: Expr) -> Expr:
    return LOGIC["NEQ"](value, ZERO)


# Both tables are by the name and the number of arguments. A message lists the functions in this order.
_SMOOTH: dict[tuple[str, int], Callable[..., Expr]] = {
    ("log2", 1): ARITHMETIC["Log2"],
    ("log10", 1): ARITHMETIC["Log10"],
    **{(name, 1): partial(apply, name) for name in ("log", "log1p", "exp", "sqrt", "abs", "sin", "cos")},
    ("I", 1): lambda value: value,
    ("as.numeric", 1): lambda value: value,
    ("*", 2): ARITHMETIC["Mul"],
    ("/", 2): ARITHMETIC["TrueDiv"],
    ("^", 2): ARITHMETIC["Pow"],
    ("-", 1): ARITHMETIC["Neg"],
    ("log", 2): lambda value, base: apply("log", value) / apply("log", base),
    ("pmin", 2): ARITHMETIC["Minimum"],
    ("pmax", 2): ARITHMETIC["Maximum"],
}
_STEPPED: dict[tuple[str, int], Callable[..., Expr]] = {
    ("<", 2): _as_number("LT"),
    ("<=", 2): _as_number("LE"),
    (">", 2): _as_number("GT"),
    (">=", 2): _as_number("GE"),
    ("==", 2): _as_number("EQ"),
    ("!=", 2): _as_number("NEQ"),
    ("&", 2): lambda left, right: _as_number("AND")(_is_true(left), _is_true(right)),
    ("|", 2): lambda left, right: _as_number("OR")(_is_true(left), _is_true(right)),
    ("!", 1): lambda value: _as_number("EQ")(value, ZERO),
    ("floor", 1): partial(apply, "floor"),
    ("ifelse", 3): lambda test, yes, no: apply("switch", _is_true(test), yes, no),
}
_FUNCTIONS = _SMOOTH | _STEPPED


def expression_of(node: Node, values: dict[str, Expr], quantity: str) -> Expr:
    """Return the arithmetic of a parsed expression.

    Parameters
    ----------
    values
        What each name in it stands for.
    quantity
        The name of what is being derived, for a message.

    Raises
    ------
    InputError
        If it uses a function or an operator that --derive does not have.
    """
    if node.kind == "column":
        return values[node.text]
    if node.kind == "number":
        return constant(float(node.text))
    if node.kind == "truth":
        return constant(node.text == "TRUE")
    args = [expression_of(_without_keyword(node, argument), values, quantity) for argument in node.args]
    if node.kind in ("sum", "brackets"):
        return sum(args, ZERO)
    if node.kind in ("call", "operator") and (node.text, len(args)) in _FUNCTIONS:
        return _FUNCTIONS[node.text, len(args)](*args)

    known = dict.fromkeys(name for name, _ in _FUNCTIONS if name[0].isalpha())
    hint = suggestion(node.text, known) if node.kind == "call" and node.text not in known else ""
    raise InputError(
        f"--derive {quantity} cannot work out {node}.{hint} It takes numbers, the model's names, + - * / ^, "
        f"comparisons, {listing(known, 20)}. A name with signs in it goes in backticks."
    )


def _without_keyword(call: Node, argument: Node) -> Node:
    """Return an argument as if it were given by position. The only keyword that is allowed is a logarithm's base."""
    is_base = argument.kind == "keyword" and call.text == "log" and argument.text == "base"
    return argument.args[0] if is_base else argument


def has_steps(tree: Node) -> bool:
    """Return whether any part of an expression jumps, as a comparison does."""
    return any(_is_step(node) for node in tree.walk() if node.args)


def is_logical(tree: Node) -> bool:
    """Return whether an expression as a whole is true or false, and so 0 or 1."""
    while tree.kind == "brackets" or tree.is_call("I"):
        tree = tree.args[0]
    return tree.kind == "operator" and _is_step(tree)


def _is_step(node: Node) -> bool:
    return (node.text, len(node.args)) in _STEPPED
