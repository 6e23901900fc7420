"""Turns expressions into straight-line NumPy code, and splits rows by the branches that their data choose.

A kernel is a Python function with one line for each operation. For y·η − exp(η) it is:

    def run(predictors, fixed):
        v0 = fixed[0] * predictors[0]
        v1 = exp_(predictors[0])
        v2 = v0 - v1
        del v0
        del v1
        return (v2, )

Nothing is compiled to machine code, so there is no cache to warm. A `switch` computes both of its branches in every
row. Where the data alone choose the branch, as between censored and observed, `branches` sorts the rows so that each
computes only its own.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cache, lru_cache
from typing import Any, NamedTuple

import numpy as np

from workbench.common.arrays import Array
from workbench.likelihood.rowwise.expression import Expr, apply
from workbench.likelihood.rowwise.special import FUNCTIONS, absorbing_product

_OPERATORS = {"add": "{} + {}", "sub": "{} - {}", "mul": "{} * {}", "div": "{} / {}", "neg": "-{}"}
_ABSORBING_OPERATORS = _OPERATORS | {"mul": "absorbing_product({}, {})"}

_MOST_CONDITIONS = 48  # each takes one bit of a 64-bit key
_MOST_BRANCHES = 24  # each needs a kernel of its own
_DATA_ALONE: frozenset[int] = frozenset()


class Kernel(NamedTuple):
    """Generated code for some expressions."""

    run: Callable[[Sequence[Any], Sequence[Any]], tuple[Any, ...]]  # takes the values of the predictors and of `fixed`
    fixed: tuple[Expr, ...]  # the subexpressions that depend on the data alone, which the caller computes once


def fixed_value(expr: Expr, columns: Sequence[Array]) -> Any:
    """Return the value of an expression that depends on no predictor, given the columns of data."""
    if expr.op == "constant":
        return np.float64(expr.value)
    if expr.op == "column":
        values = columns[int(expr.value)]
        return np.asarray(values, dtype=np.promote_types(values.dtype, float))
    return FUNCTIONS[expr.op](*(fixed_value(arg, columns) for arg in expr.args))


@lru_cache(maxsize=512)
def kernel(outputs: tuple[Expr, ...], zero_absorbs: bool = False) -> Kernel:
    """Return the code that computes all the outputs, sharing their common parts.

    With `zero_absorbs`, zero times anything is zero, at the cost of more passes over the rows.
    """
    schedule = _schedule(outputs)
    source = _source(schedule, outputs, _ABSORBING_OPERATORS if zero_absorbs else _OPERATORS)
    namespace: dict[str, Any] = {f"{name}_": function for name, function in FUNCTIONS.items()}
    namespace["absorbing_product"] = absorbing_product
    exec(source, namespace)  # the source holds only names made in this module, and no text of the user's
    return Kernel(namespace["run"], tuple(schedule.fixed))


class _Schedule(NamedTuple):
    steps: list[Expr]  # the operations, each after its operands
    fixed: list[Expr]
    names: dict[Expr, str]  # what each node is called in the source


def _schedule(outputs: tuple[Expr, ...]) -> _Schedule:
    steps: list[Expr] = []
    fixed: list[Expr] = []
    names: dict[Expr, str] = {}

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
    return _Schedule(steps, fixed, names)


def _source(schedule: _Schedule, outputs: tuple[Expr, ...], operators: dict[str, str]) -> str:
    names = schedule.names
    last_use = {arg: step for step in schedule.steps for arg in step.args}
    temporaries = set(schedule.steps) - set(outputs)
    lines = ["def run(predictors, fixed):"]
    for step in schedule.steps:
        operands = [names[arg] for arg in step.args]
        call = operators[step.op].format(*operands) if step.op in operators else f"{step.op}_({', '.join(operands)})"
        lines.append(f"    {names[step]} = {call}")
        # If a temporary is freed at once, its memory is reused while it is still in the processor's cache.
        for arg in dict.fromkeys(step.args):
            if arg in temporaries and last_use[arg] is step:
                lines.append(f"    del {names[arg]}")
    lines.append(f"    return ({''.join(names[output] + ', ' for output in outputs)})")
    return "\n".join(lines)


def branches(expr: Expr, data: Sequence[Array], length: int) -> Iterator[tuple[Array, Expr]]:
    """Yield each group of rows that take the same branches, and what the expression simplifies to there.

    Nothing is yielded if there is nothing to gain: where all rows go the same way, or they go too many ways.
    """
    conditions = conditions_on(expr, _DATA_ALONE)
    if not 0 < len(conditions) <= _MOST_CONDITIONS:
        return
    keys = np.zeros(length, np.int64)
    for bit, condition in enumerate(conditions):
        keys |= np.asarray(fixed_value(condition, data) != 0, np.int64) << bit
    distinct_keys = np.unique(keys)
    if 1 < len(distinct_keys) <= _MOST_BRANCHES:
        for key in distinct_keys.tolist():
            yield np.flatnonzero(keys == key), specialised(expr, conditions, key)


@lru_cache(maxsize=512)
def conditions_on(expr: Expr, known: frozenset[int]) -> tuple[Expr, ...]:
    """Return the conditions that need no predictor but these, and choose between values that need another."""
    conditions: dict[Expr, None] = {}  # an ordered set
    seen: set[Expr] = set()
    pending = [expr]
    while pending:
        node = pending.pop()
        if node.predictors <= known or node in seen:
            continue
        seen.add(node)
        pending += node.args
        if node.op == "switch" and node.args[0].predictors <= known:
            conditions[node.args[0]] = None
    return tuple(conditions)


@lru_cache(maxsize=512)
def specialised(expr: Expr, conditions: tuple[Expr, ...], key: int) -> Expr:
    """Return the expression where the i-th of these conditions equals bit i of the key."""
    holds = {condition: (key >> bit) & 1 for bit, condition in enumerate(conditions)}

    @cache
    def rebuilt(node: Expr) -> Expr:
        if not node.predictors or not node.args:
            return node
        if node.op == "switch" and node.args[0] in holds:
            condition, yes, no = node.args
            return rebuilt(yes if holds[condition] else no)
        return apply(node.op, *map(rebuilt, node.args))

    return rebuilt(expr)
