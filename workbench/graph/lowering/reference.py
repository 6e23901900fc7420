"""Run PyMC's own graph on a few rows, operation by operation, as the reference for a term that goes row by row.

This is the check on the lowering. It compiles nothing, and it selects the rows as early in the graph as it can, so its
cost hardly grows with the size of the data.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from pytensor.graph.traversal import toposort

from workbench.common.arrays import Array
from workbench.graph.inspector import Inspector
from workbench.graph.nodes import CHECKS, COMPOSITE_ELEMENTWISE, PASSES_THROUGH, is_elemwise, op_name, perform
from workbench.graph.pytensor_modes import Tensor
from workbench.likelihood.rowwise.row_term import RowTerm

_CHECKED_ROWS = 100
_JITTER = 1e-12  # far above a double's rounding, so that a difference that survives it is no rounding error
_JITTER_MARGIN = 10  # how many times the jitter's effect a difference may be
_TOLERANCE = 1e-8
_GIVES_FIRST_INPUT = CHECKS | PASSES_THROUGH


@dataclass(frozen=True, eq=False)
class LoweredTerm:
    """A term, and the graph that it stands for."""

    term: RowTerm
    graph: Tensor

    def agrees(self, inspector: Inspector, point: dict[Tensor, Array], x: Array) -> bool:
        """Return whether the term has the graph's values on some evenly spaced rows.

        `point` is x again, by value variable. As PyMC writes it, a density loses digits in the tails. A second run,
        with the result of every step jittered, shows how many, and the comparison allows for that.
        """
        if self.term.length == 0:  # It is a Potential over an empty selection.
            return True
        rows = np.unique(np.linspace(0, self.term.length - 1, _CHECKED_ROWS).astype(int))
        try:
            expected = on_rows(self.graph, inspector, point, rows)
            jittered = _Run(inspector, point, rows, _JITTER).result(self.graph)
        except (ArithmeticError, LookupError, NotImplementedError, TypeError, ValueError):
            return False  # What cannot be checked is left to PyTensor.
        allowed = _TOLERANCE * (1 + np.abs(expected)) + _JITTER_MARGIN * np.abs(jittered - expected)
        error = np.abs(self.term.take(rows).rows(x) - expected)
        return bool(((error <= allowed) | ~np.isfinite(allowed)).all())


def on_rows(graph: Tensor, inspector: Inspector, point: dict[Tensor, Array], rows: Array) -> Array:
    """Return some rows of a graph, with each value variable as `point` has it."""
    return _Run(inspector, point, rows, 0.0).result(graph)


class _Need(NamedTuple):
    """A variable whose value is needed, either whole or only on the chosen rows of its first axis."""

    variable: Tensor
    only_rows: bool


class _Run:
    """One evaluation of a graph. Each step's result is perturbed by the relative amount `jitter`, which may be 0."""

    def __init__(self, inspector: Inspector, point: dict[Tensor, Array], rows: Array, jitter: float) -> None:
        self._inspector = inspector
        self._rows = rows
        self._jitter = jitter
        self._rng = np.random.default_rng(0)
        self._values = {_Need(variable, only_rows=False): self._jittered(value) for variable, value in point.items()}

    def result(self, graph: Tensor) -> Array:
        """Return the graph's values on the chosen rows, or its one value."""
        goal = _Need(graph, only_rows=graph.ndim == 1)
        pending = [goal]
        while pending:  # A loop over columns makes a chain that is too long for recursion.
            need = pending[-1]
            if need in self._values:
                pending.pop()
                continue
            sources = self._sources(need)
            if lacking := [source for source in sources if source not in self._values]:
                pending += lacking
            else:
                self._values[need] = self._value(need, sources)
        values = np.asarray(self._values[goal], float).ravel()
        return values if goal.only_rows or values.size == 1 else values[self._rows]

    def _sources(self, need: _Need) -> list[_Need]:
        """Return what is needed first: the variable's inputs, or else its whole value, from which to take the rows."""
        variable = need.variable
        whole = _Need(variable, only_rows=False)
        if variable.owner is None or self._inspector.is_fixed(variable):
            return [whole] if need.only_rows else []
        aligned = []
        if need.only_rows:
            aligned = _inputs_with_the_same_rows(variable)
            if not aligned:
                return [whole]
        inputs = variable.owner.inputs
        if op_name(variable) in _GIVES_FIRST_INPUT:
            inputs = inputs[:1]
        return [_Need(source, only_rows=i in aligned) for i, source in enumerate(inputs)]

    def _value(self, need: _Need, sources: list[_Need]) -> Any:
        variable = need.variable
        if not sources:
            return self._inspector.value(variable)
        inputs = [self._values[source] for source in sources]
        if sources[0].variable is variable:
            (whole,) = inputs
            return whole[self._rows] if len(whole) > 1 else whole
        if op_name(variable) in _GIVES_FIRST_INPUT:
            return inputs[0]
        if need.only_rows and op_name(variable) == "Alloc":
            inputs[1] = np.array(len(inputs[0]))  # This is the length of the first axis, which is now shorter.
        return self._jittered(_run_node(variable.owner, inputs)[variable.index])

    def _jittered(self, value: Any) -> Any:
        if not self._jitter or np.asarray(value).dtype.kind != "f":
            return value
        return np.asarray(value * (1 + self._jitter * self._rng.standard_normal(np.shape(value))))


def _run_node(node: Any, inputs: list[Any]) -> list[Any]:
    """Return a node's outputs. An operation that is itself a graph is run node by node, which spares compiling it."""
    if op_name(node.outputs[0]) == "Sum" and not np.ndim(inputs[0]):  # PyMC sums some scalars along an axis.
        return inputs
    if not hasattr(node.op, "build_inner_graph"):
        return perform(node, inputs)
    inner = Inspector({}, dict(zip(node.op.inner_inputs, inputs, strict=True)))
    for step in toposort(node.op.inner_outputs):
        outputs = _run_node(step, [inner.value(v) for v in step.inputs])
        inner.values.update(zip(step.outputs, outputs, strict=True))
    return [inner.value(output) for output in node.op.inner_outputs]


def _inputs_with_the_same_rows(variable: Tensor) -> list[int]:
    """Return the positions of the inputs whose first axis is the output's own.

    There are none if the operation may move values between rows.
    """
    name, op = op_name(variable), variable.owner.op
    inputs = variable.owner.inputs
    full_length = [i for i, v in enumerate(inputs) if getattr(v, "ndim", 0) == variable.ndim and v.type.shape[0] != 1]
    if is_elemwise(op) or name in COMPOSITE_ELEMENTWISE or name == "Alloc":
        return full_length
    if name == "Join":
        is_along_rows = op.axis % variable.ndim == 0
        return [] if is_along_rows else full_length
    if name == "AdvancedSubtensor":  # In u[group], the rows are those of the index.
        is_lookup = len(inputs) == 2 and inputs[0].ndim == inputs[1].ndim == 1 and inputs[1].dtype != "bool"
        return [1] if is_lookup else []
    return [0] if _keeps_rows_of_first_input(variable) else []


def _keeps_rows_of_first_input(variable: Tensor) -> bool:
    name, op = op_name(variable), variable.owner.op
    inputs = variable.owner.inputs
    if name in ("Sum", "LogSumExp"):
        return op.axis is not None and bool((np.atleast_1d(op.axis) % inputs[0].ndim).all())
    if name == "DimShuffle":
        return bool(op.new_order[0] == 0)
    if name == "Dot":
        return bool(inputs[0].ndim == 2)
    return name in _GIVES_FIRST_INPUT
