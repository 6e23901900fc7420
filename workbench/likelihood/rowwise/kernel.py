"""Expressions to straight-line NumPy code. Nothing is compiled, so there is no cache to warm.

Sort rows by the branches that their data choose, as censored or not, so that each works out only its own.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cache, lru_cache
from typing import Any, NamedTuple

import numpy as np

from workbench.common.arrays import Array
from workbench.likelihood.rowwise.expression import Expr, apply
from workbench.likelihood.rowwise.special import FUNCTIONS, absorbing_product

_OPERATORS = {"add": "{} + {}", "sub": "{} - {}", "mul": "{} * {}", "div": "{} / {}", "neg": "-{}"}


class Kernel(NamedTuple):
    """`run(predictors, values of fixed)` gives the outputs. The fixed parts depend on the data alone."""

    run: Callable[[Sequence[Any], Sequence[Any]], tuple[Any, ...]]
    fixed: tuple[Expr, ...]


def fixed_value(expr: Expr, columns: Sequence[Array]) -> Any:
    if expr.op == "constant":
        return np.float64(expr.value)
    if expr.op == "column":
        values = columns[int(expr.value)]
        return np.asarray(values, dtype=np.promote_types(values.dtype, float))
    return FUNCTIONS[expr.op](*(fixed_value(arg, columns) for arg in expr.args))


@lru_cache(maxsize=512)
def kernel(outputs: tuple[Expr, ...], zero_absorbs: bool = False) -> Kernel:
    operators = _OPERATORS | {"mul": "absorbing_product({}, {})"} if zero_absorbs else _OPERATORS
    names: dict[Expr, str] = {}
    fixed: list[Expr] = []
    steps: list[Expr] = []

    def visit(expr: Expr) -> None:
        if expr in names:
            return
        if not expr.predictors:
            names[expr] = f"fixed[{len(fixed)}]"
            fixed.append(expr)
        elif expr.op == "predictor":
            names[expr] = f"predictors[{int(expr.value)}]"
        else:
            for arg in expr.args:
                visit(arg)
            names[expr] = f"v{len(steps)}"
            steps.append(expr)

    for output in outputs:
        visit(output)
    last_use = {arg: step for step in steps for arg in step.args}
    temporaries = set(steps) - set(outputs)
    lines = ["def run(predictors, fixed):"]
    for step in steps:
        operands = [names[arg] for arg in step.args]
        call = operators[step.op].format(*operands) if step.op in operators else f"{step.op}_({', '.join(operands)})"
        lines.append(f"    {names[step]} = {call}")
        # Freed at once, a temporary's memory is reused while it is still in the cache.
        lines += [f"    del {names[a]}" for a in dict.fromkeys(step.args) if a in temporaries and last_use[a] is step]
    lines.append(f"    return ({''.join(names[output] + ', ' for output in outputs)})")
    # The source holds only the names made above, and no text of the user's.
    namespace: dict[str, Any] = {f"{name}_": function for name, function in FUNCTIONS.items()}
    namespace["absorbing_product"] = absorbing_product
    exec("\n".join(lines), namespace)
    return Kernel(namespace["run"], tuple(fixed))


_MOST_CONDITIONS, _MOST_BRANCHES = 48, 24


def branches(expr: Expr, data: Sequence[Array], length: int) -> Iterator[tuple[Array, Expr]]:
    """The rows of each, and what the expression is there. None if there is nothing to gain."""
    if not 0 < len(conditions := _conditions(expr)) <= _MOST_CONDITIONS:
        return
    keys = np.zeros(length, np.int64)
    for bit, condition in enumerate(conditions):
        keys |= np.asarray(fixed_value(condition, data) != 0, np.int64) << bit
    kinds = np.unique(keys)
    for key in kinds.tolist() if 1 < len(kinds) <= _MOST_BRANCHES else ():
        yield np.flatnonzero(keys == key), _given(expr, key)


@lru_cache(maxsize=512)
def _conditions(expr: Expr) -> tuple[Expr, ...]:
    """Those that depend on the data alone, and choose between values that depend on the parameters."""
    found, pending, seen = dict[Expr, None](), [expr], set[Expr]()
    while pending:
        if (node := pending.pop()).predictors and node not in seen:
            seen.add(node)
            pending += node.args
            if node.op == "switch" and not node.args[0].predictors:
                found[node.args[0]] = None
    return tuple(found)


@lru_cache(maxsize=512)
def _given(expr: Expr, key: int) -> Expr:
    known = {condition: key >> bit & 1 for bit, condition in enumerate(_conditions(expr))}

    @cache
    def rebuilt(node: Expr) -> Expr:
        if not node.predictors or not node.args:
            return node
        if node.op == "switch" and node.args[0] in known:
            return rebuilt(node.args[1 if known[node.args[0]] else 2])
        return apply(node.op, *map(rebuilt, node.args))

    return rebuilt(expr)
