"""Sort rows by the branches that their data choose, as censored or not, so that each works out only its own."""

from collections.abc import Iterator, Sequence
from functools import cache, lru_cache

import numpy as np

from workbench.common.arrays import Array
from workbench.likelihood.rowwise.expression import Expr, apply
from workbench.likelihood.rowwise.kernel import fixed_value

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
