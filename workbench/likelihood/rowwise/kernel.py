"""Expressions to straight-line NumPy code. Nothing is compiled, so there is no cache to warm."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from workbench.common.arrays import Array
from workbench.likelihood.rowwise.expression import Expr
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
