"""Run a costly operation, such as a solver of differential equations, only once for the same inputs.

The likelihood, the predictions and each Deterministic are separate terms, and each is evaluated at every draw. All of
them may hold the same solver. PyTensor requires an operation's outputs to depend on its inputs alone, so the results
can be kept and shared.
"""

import copy
import warnings
from collections import OrderedDict
from collections.abc import Callable
from threading import Lock
from time import perf_counter
from typing import Any

import numpy as np
from pymc.ode import DifferentialEquation
from pytensor.graph.basic import Apply
from pytensor.graph.op import Op
from pytensor.graph.traversal import toposort
from pytensor.link.numba import NumbaLinker
from scipy.integrate import ODEintWarning

from workbench.common.arrays import Array
from workbench.graph.nodes import is_foreign, outputs_on, perform
from workbench.graph.pytensor_modes import Tensor

_COSTLY = 1e-4  # seconds; the results of a quicker call are not kept
_MOST_BYTES = 100_000_000  # for one model
_ENTRY_BYTES = 1000  # roughly what Python needs for an entry, beyond its numbers
_EQUATIONS_INPUTS = 4  # the state, the time, the parameters and the sensitivities


class Memory:
    """The latest results of one model's costly operations. The oldest are dropped when it is full."""

    def __init__(self) -> None:
        self._entries: OrderedDict[Any, tuple[list[Array], int]] = OrderedDict()  # the outputs, and their size
        self._operations: dict[int, Any] = {}
        self._bytes = 0
        self._lock = Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle none of the results."""
        return Memory, ()

    def outputs(self, node: Any, inputs: list[Array]) -> list[Array]:
        """Return a node's outputs for these inputs, and run it only if they are not known."""
        # A user's operation may not be hashable. Keeping it alive keeps its id from being used again.
        self._operations[id(node.op)] = node.op
        key = (id(node.op), *((values.shape, values.dtype, values.tobytes()) for values in inputs))
        entry = self._entries.get(key)
        if entry is not None:
            return [values.copy() for values in entry[0]]
        began = perf_counter()
        outputs = _run(node, inputs)
        if perf_counter() - began > _COSTLY:
            kept = [np.array(values) for values in outputs]
            self._keep(key, kept, _ENTRY_BYTES + sum(values.nbytes for values in (*inputs, *kept)))
        return outputs

    def _keep(self, key: Any, outputs: list[Array], size: int) -> None:
        with self._lock:
            if key not in self._entries:
                self._entries[key] = (outputs, size)
                self._bytes += size
            while self._bytes > _MOST_BYTES:
                _, (_, freed) = self._entries.popitem(last=False)
                self._bytes -= freed


def solver_outputs(graphs: list[Tensor]) -> list[Tensor]:
    """Return the outputs of each use of PyMC's solver, whose failures are noticed only if it is run from here."""
    return [v for node in toposort(graphs) if isinstance(node.op, DifferentialEquation) for v in node.outputs]


def _run(node: Any, inputs: list[Array]) -> list[Array]:
    """Return a node's outputs, or NaN if PyMC's solver gave up. It only warns, and leaves its array unfilled."""
    if not isinstance(node.op, DifferentialEquation):
        return perform(node, inputs)
    with warnings.catch_warnings(record=True, action="always", category=ODEintWarning) as caught:
        storage: list[list[Any]] = [[None] for _ in node.outputs]
        _with_direct_calls(node.op).perform(node, inputs, storage)
    outputs = [cell[0] for cell in storage]
    if any(warning.category is ODEintWarning for warning in caught):
        return [np.full_like(values, np.nan) if np.asarray(values).dtype.kind == "f" else values for values in outputs]
    return outputs


def _with_direct_calls(solver: Any) -> Any:
    """Return a copy of PyMC's solver that calls its compiled equations directly, if Numba compiled them.

    One solution evaluates them hundreds of times, and PyTensor's checks of the arguments cost more than the equations.
    """
    function = solver._augmented_func
    compiled = getattr(getattr(function, "vm", None), "jit_fn", None)
    if not isinstance(getattr(getattr(function, "maker", None), "linker", None), NumbaLinker) or compiled is None:
        return solver
    if len(function.maker.fgraph.inputs) != _EQUATIONS_INPUTS:  # It reads shared variables too.
        return solver

    def equations(state: Array, time: float, parameters: Array, sensitivities: Array) -> Any:
        return compiled(state, np.array(time), np.asarray(parameters, float), sensitivities)

    direct = copy.copy(solver)
    direct._augmented_func = equations
    return direct


class _Remembered(Op):  # type: ignore[misc]
    """Stands for the operation of a node, and looks in the memory before it runs that."""

    def __init__(self, node: Any, memory: Memory) -> None:
        self.original = Apply(node.op, [v.type() for v in node.inputs], [v.type() for v in node.outputs])
        self.memory = memory

    def make_node(self, *inputs: Tensor) -> Any:
        return Apply(self, inputs, [v.type() for v in self.original.outputs])

    def perform(self, node: Any, inputs: Any, output_storage: Any) -> None:
        outputs = self.memory.outputs(self.original, [np.asarray(values) for values in inputs])
        for cell, values in zip(output_storage, outputs, strict=True):
            cell[0] = values


def remembering(graphs: list[Tensor], memory: Memory) -> list[Tensor]:
    """Return the graphs with each foreign operation made to use the memory. They cannot then be differentiated."""

    def wrapped(node: Any) -> Any:
        if is_foreign(node) and not node.op.view_map and not node.op.destroy_map:
            return _Remembered(node, memory)
        return node.op

    return _with_operations(graphs, wrapped)


def without_memory(graph: Tensor) -> Tensor:
    """Return a graph with the operations that it had before `remembering`."""

    def unwrapped(node: Any) -> Any:
        return node.op.original.op if isinstance(node.op, _Remembered) else node.op

    return _with_operations([graph], unwrapped)[0]


def _with_operations(graphs: list[Tensor], operation_for: Callable[[Any], Any]) -> list[Tensor]:
    """Return the graphs with some nodes' operations exchanged. Only the nodes that this affects are copied."""
    rebuilt: dict[Tensor, Tensor] = {}
    for node in toposort(graphs):
        operation = operation_for(node)
        inputs = [rebuilt.get(v, v) for v in node.inputs]
        if operation is not node.op:
            outputs = Apply(operation, inputs, [v.type() for v in node.outputs]).outputs
        elif any(v in rebuilt for v in node.inputs):
            outputs = outputs_on(node, inputs)
        else:
            continue
        rebuilt.update(zip(node.outputs, outputs, strict=True))
    return [rebuilt.get(v, v) for v in graphs]
