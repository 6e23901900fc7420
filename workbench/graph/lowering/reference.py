"""PyMC's own graph, run operation by operation on a few rows: what a row-by-row term is held against."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from pytensor.graph.traversal import toposort

from workbench.common.arrays import Array
from workbench.graph.affine import PASSES_THROUGH, Inspector, Kind, op_name, perform
from workbench.graph.pytensor_modes import Tensor
from workbench.likelihood.rowwise.row_term import RowTerm

_ROWS = 100
_JITTER = 1e-12  # far above a double's rounding, so that what survives it is no rounding error
_AGREEMENT = 1e-8
_ASSERTIONS = {"CheckParameterValue", "Assert", "CheckAndRaise", *PASSES_THROUGH}

type Need = tuple[Tensor, bool]  # a variable, and whether the chosen rows of it will do


@dataclass(frozen=True, eq=False)
class LoweredTerm:
    """A term, and the graph that it stands for."""

    term: RowTerm
    graph: Tensor

    def agrees(self, inspector: Inspector, free: dict[Tensor, Array], x: Array) -> bool:
        """`free` holds the value variables at x.

        As PyMC writes it, a density loses digits in the tails. A second run, with every step jittered, shows how many.
        """
        if self.term.length == 0:  # a Potential over an empty selection
            return True
        rows = np.unique(np.linspace(0, self.term.length - 1, _ROWS).astype(int))
        try:
            plain, jittered = (_Run(inspector, free, rows, jitter).result(self.graph) for jitter in (0.0, _JITTER))
        except (ArithmeticError, LookupError, NotImplementedError, TypeError, ValueError):
            return False  # what cannot be checked is left to PyTensor
        allowed = _AGREEMENT * (1 + np.abs(plain)) + 10 * np.abs(jittered - plain)
        error = np.abs(self.term.take(rows).rows(x) - plain)
        return bool(((error <= allowed) | ~np.isfinite(allowed)).all())


def on_rows(graph: Tensor, inspector: Inspector, free: dict[Tensor, Array], rows: Array) -> Array:
    return _Run(inspector, free, rows, 0.0).result(graph)


class _Run:
    def __init__(self, inspector: Inspector, free: dict[Tensor, Array], rows: Array, jitter: float) -> None:
        self.inspector, self.rows, self.jitter, self.rng = inspector, rows, jitter, np.random.default_rng(0)
        self.values: dict[Need, Any] = {(variable, False): self._jittered(value) for variable, value in free.items()}

    def result(self, graph: Tensor) -> Array:
        by_rows = graph.ndim == 1
        pending: list[Need] = [(graph, by_rows)]
        while pending:  # no recursion, since a loop over columns makes a long chain
            if pending[-1] in self.values:
                pending.pop()
            elif lacking := [need for need in self._sources(*pending[-1]) if need not in self.values]:
                pending += lacking
            else:
                self.values[pending[-1]] = self._value(*pending[-1])
        values = np.asarray(self.values[graph, by_rows], float).ravel()
        return values if by_rows or values.size == 1 else values[self.rows]

    def _is_given(self, variable: Tensor) -> bool:
        return variable.owner is None or self.inspector.kind(variable) is Kind.FIXED

    def _sources(self, variable: Tensor, by_rows: bool) -> list[Need]:
        if self._is_given(variable):
            return [(variable, False)] * by_rows
        inputs = variable.owner.inputs[: 1 if op_name(variable) in _ASSERTIONS else None]
        following = _share_rows(variable) if by_rows else []
        if by_rows and not following:
            return [(variable, False)]
        return [(source, i in following) for i, source in enumerate(inputs)]

    def _value(self, variable: Tensor, by_rows: bool) -> Any:
        sources = self._sources(variable, by_rows)
        inputs = [self.values[need] for need in sources]
        if not sources:
            return self.inspector.value(variable)
        if sources == [(variable, False)]:
            return inputs[0][self.rows] if len(inputs[0]) > 1 else inputs[0]
        if op_name(variable) in _ASSERTIONS:
            return inputs[0]
        if by_rows and op_name(variable) == "Alloc":
            inputs[1] = np.array(len(inputs[0]))
        return self._jittered(_outputs(variable.owner, inputs)[variable.index])

    def _jittered(self, value: Any) -> Any:
        if not self.jitter or np.asarray(value).dtype.kind != "f":
            return value
        return np.asarray(value * (1 + self.jitter * self.rng.standard_normal(np.shape(value))))


def _outputs(node: Any, inputs: list[Any]) -> list[Any]:
    """An operation that is a graph itself is run as one, which spares compiling it."""
    if op_name(node.outputs[0]) == "Sum" and not np.ndim(inputs[0]):  # PyMC sums some scalars along an axis
        return inputs
    if not hasattr(node.op, "build_inner_graph"):
        return perform(node, inputs)
    inner = Inspector({}, dict(zip(node.op.inner_inputs, inputs, strict=True)))
    for step in toposort(node.op.inner_outputs):
        inner.values.update(zip(step.outputs, _outputs(step, [inner.value(v) for v in step.inputs]), strict=True))
    return [inner.value(output) for output in node.op.inner_outputs]


def _share_rows(variable: Tensor) -> list[int]:
    """The inputs whose first axis is the output's own; none if the operation may move values between rows."""
    name, op, inputs = op_name(variable), variable.owner.op, variable.owner.inputs
    as_long = [i for i, v in enumerate(inputs) if getattr(v, "ndim", 0) == variable.ndim and v.type.shape[0] != 1]
    if type(op).__name__ == "Elemwise" or name in ("LogAddExp", "XLogY", "XLog1PY", "Alloc"):
        return as_long
    if name == "Join":
        return as_long if op.axis % variable.ndim else []
    if name == "AdvancedSubtensor":
        picks_rows = len(inputs) == 2 and inputs[0].ndim == inputs[1].ndim == 1 and inputs[1].dtype != "bool"
        return [1] * picks_rows
    if name in ("Sum", "LogSumExp"):
        return [0] * bool(op.axis is not None and (np.atleast_1d(op.axis) % inputs[0].ndim).all())
    keeps_rows = (name == "DimShuffle" and op.new_order[0] == 0) or (name == "Dot" and inputs[0].ndim == 2)
    return [0] * (keeps_rows or name in _ASSERTIONS)
