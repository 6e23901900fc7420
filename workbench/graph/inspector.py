"""Find the linear predictors in a graph, and their design matrices.

The `Inspector` classes each variable by how it depends on the vector x, working forward from the graph's inputs. Data
are fixed. A value variable is affine in x, and so is any sum, selection or fixed multiple of what is affine. For each
affine variable it can then build the `Affine` array, by applying the same operations to the rows of a matrix.
"""

from enum import Enum, auto
from math import prod
from typing import Any

import numpy as np
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph.basic import Constant
from pytensor.graph.traversal import toposort
from scipy import sparse

from workbench.common.arrays import Array
from workbench.graph.affine_array import Affine, affine_sum
from workbench.graph.nodes import (
    JOINS,
    MOVES,
    OVERWRITES,
    PASSES_THROUGH,
    SHAPES,
    is_elemwise,
    on_real_numbers,
    op_name,
    perform,
)
from workbench.graph.pytensor_modes import Tensor

SHORT_AXIS = 12  # the longest axis whose elements a row's expression writes out one by one
_LONG_COLUMN = 10_000  # rows, past which a design is costly to copy
_LONGEST_RUNNING_SUM = 3000  # since its matrix is a full triangle


class NotRowwiseError(Exception):
    """The graph cannot be evaluated row by row, and takes the general path."""


class Dependence(Enum):
    """How a variable of a graph depends on the vector x and on the outcome."""

    FIXED = auto()  # It depends on neither.
    AFFINE = auto()  # It is offset + X·x.
    OTHER = auto()  # It is nonlinear in x, or depends on the outcome.


class Inspector:
    """Tells how the variables of a graph depend on x, and gives their values, shapes and design matrices.

    Each answer is worked out when it is first asked for, with nothing compiled, and is then remembered.

    Parameters
    ----------
    leaves
        The inputs of the graph that are affine in x.
    start
        The value of each input. One that is not among the leaves has the dependence `OTHER`.
    """

    def __init__(self, leaves: dict[Tensor, Affine], start: dict[Tensor, Array]) -> None:
        self._dependences = {v: Dependence.AFFINE if v in leaves else Dependence.OTHER for v in start}
        self._affines = dict(leaves)
        self.values: dict[Tensor, Any] = dict(start)

    def add_outcome(self, variable: Tensor, values: Array) -> None:
        """Register an input that stands for an outcome, whose values may later be replaced."""
        self._dependences[variable] = Dependence.OTHER
        self.values[variable] = values

    def add_fixed(self, variable: Tensor, values: Array) -> None:
        """Treat a variable as data with these values, whatever it is made from."""
        self._dependences[variable] = Dependence.FIXED
        self.values[variable] = values

    def dependence(self, variable: Tensor) -> Dependence:
        """Return how a variable depends on x and on the outcome."""
        if variable.owner and variable not in self._dependences:
            for node in toposort([variable], blockers=self._dependences):
                self._dependences.update(dict.fromkeys(node.outputs, self._dependence_of_outputs(node)))
        return self._dependences.get(variable, Dependence.FIXED)

    def is_fixed(self, variable: Tensor) -> bool:
        """Return whether a variable depends neither on x nor on the outcome."""
        return self.dependence(variable) is Dependence.FIXED

    def is_affine(self, variable: Tensor) -> bool:
        """Return whether a variable depends on x, and is affine in it."""
        return self.dependence(variable) is Dependence.AFFINE

    def is_nonlinear_or_observed(self, variable: Tensor) -> bool:
        """Return whether a variable is nonlinear in x or depends on the outcome, and so is neither fixed nor affine."""
        return self.dependence(variable) is Dependence.OTHER

    def _dependence_of_outputs(self, node: Any) -> Dependence:
        name = op_name(node.outputs[0])
        of_inputs = [self._dependences.get(v, Dependence.FIXED) for v in node.inputs]
        if name in SHAPES or all(dependence is Dependence.FIXED for dependence in of_inputs):
            return Dependence.FIXED
        if name == "Second":  # Its second input, broadcast to the shape of the first.
            return of_inputs[1]
        if Dependence.OTHER in of_inputs:
            return Dependence.OTHER
        is_affine = [dependence is Dependence.AFFINE for dependence in of_inputs]
        return Dependence.AFFINE if _stays_affine(node, is_affine) else Dependence.OTHER

    def value(self, variable: Tensor) -> Any:
        """Return a variable's value, with the inputs at the values that the inspector was given."""
        if variable not in self.values:
            if isinstance(variable, Constant):
                return variable.data
            if isinstance(variable, SharedVariable):
                return variable.get_value(borrow=True)
            node = variable.owner
            if op_name(variable) == "Shape":
                return np.array(self.shape(node.inputs[0]), dtype="int64")
            outputs = perform(node, [self.value(v) for v in node.inputs])
            self.values.update(zip(node.outputs, outputs, strict=True))
        return self.values[variable]

    def shape(self, variable: Tensor) -> tuple[int, ...]:
        """Return a variable's shape, without working out its value if that can be avoided."""
        if None not in variable.type.shape:
            return tuple(variable.type.shape)
        if variable.owner and is_elemwise(variable.owner.op):
            return np.broadcast_shapes(*map(self.shape, variable.owner.inputs))
        if variable in self._affines:
            return self._affines[variable].shape
        return tuple(np.shape(self.value(variable)))

    def affine(self, variable: Tensor) -> Affine:
        """Return a fixed or affine variable as offset + X·x. Raise `NotRowwiseError` if X cannot be built."""
        if self.is_fixed(variable):
            values = np.asarray(self.value(variable), dtype=float)
            return Affine(values.shape, values.ravel())
        if variable not in self._affines:
            self._affines[variable] = self._build_affine(variable)
        return self._affines[variable]

    def _build_affine(self, variable: Tensor) -> Affine:
        node, name = variable.owner, op_name(variable)
        inputs = node.inputs
        if name == "Add":
            return affine_sum([self.affine(v) for v in self._summands(variable)])
        if name in ("Sub", "Neg"):
            return affine_sum([*map(self.affine, inputs[:-1]), self.affine(inputs[-1]).scaled(np.array(-1.0))])
        if name == "Second":
            return self.affine(inputs[1]).broadcast(self.shape(variable))
        if name in JOINS:
            return self._assembled(node, inputs)
        if name in OVERWRITES:
            return self._assembled(node, inputs[:2])
        (source,) = (v for v in inputs if self.is_affine(v))
        return self._transformed(variable, source, self.affine(source))

    def _transformed(self, variable: Tensor, source: Tensor, array: Affine) -> Affine:
        """Apply the operation that makes `variable` to `array`, the form of its one affine input `source`."""
        node, name = variable.owner, op_name(variable)
        fixed = [self.value(v) for v in node.inputs if v is not source]
        if name in ("Mul", "TrueDiv"):
            factor = prod(np.asarray(values, dtype=float) for values in fixed)
            return array.scaled(np.asarray(factor if name == "Mul" else 1 / factor))
        if name == "Dot":
            return _matrix_product(array, np.asarray(fixed[0], dtype=float), matrix_first=source is node.inputs[1])
        if name == "Sum":
            return array.summed(node.op.axis)
        if name == "CumOp":
            return _running_sum(array, node.op.axis)
        if name in MOVES:
            origins = perform(node, [array.positions.astype(float), *fixed])[variable.index]
            return array.gather(origins.astype(np.intp))
        return array  # The operation is a cast, or passes its input through.

    def _summands(self, variable: Tensor) -> list[Tensor]:
        """Return the terms of a chain of additions. A loop over columns makes one too long for recursion."""
        summands = []
        pending = [variable]
        while pending:
            part = pending.pop()
            if op_name(part) == "Add" and self.is_affine(part):
                pending += part.owner.inputs
            else:
                summands.append(part)
        return summands[::-1]

    def _assembled(self, node: Any, sources: list[Tensor]) -> Affine:
        """Return the output of a node that takes each element from one of its first inputs, the `sources`.

        The sources are laid end to end, and the node itself, run on their positions, says which element goes where.
        """
        parts = [self.affine(v) for v in sources]
        *starts, total = np.cumsum([0, *(prod(part.shape) for part in parts)])
        positions = [part.positions + float(start) for part, start in zip(parts, starts, strict=True)]
        indices = [self.value(v) for v in node.inputs[len(sources) :]]
        origins = perform(on_real_numbers(node, len(sources)), [*positions, *indices])[0].astype(np.intp)
        placed = [
            part.premultiplied(sparse.eye_array(total, prod(part.shape), k=-start, format="csr"), (total,))
            for part, start in zip(parts, starts, strict=True)
        ]
        return affine_sum(placed).gather(origins)


def fixed_value(variable: Tensor) -> Any:
    """Return the value of a variable that is made from constants and data alone."""
    return Inspector({}, {}).value(variable)


def _stays_affine(node: Any, is_affine: list[bool]) -> bool:
    """Return whether a node's output is taken as affine, given which inputs are. The other inputs are fixed."""
    name = op_name(node.outputs[0])
    if name == "Join":
        return not _joins_long_columns(node)
    if name in ("Add", "Sub", "Neg", "Sum", "MakeVector"):
        return True
    if name in ("Mul", "Dot"):
        return sum(is_affine) == 1
    if name == "TrueDiv" or name in MOVES or name in PASSES_THROUGH:
        return is_affine[0] and sum(is_affine) == 1
    if name == "CumOp":
        return bool(node.op.mode == "add")
    if name in OVERWRITES:
        return not any(is_affine[2:]) and bool(getattr(node.op, "set_instead_of_inc", False))
    return name == "Cast" and bool(node.outputs[0].dtype == "float64")


def _joins_long_columns(node: Any) -> bool:
    """Return whether a node sets a few long columns side by side, as the predictors of a softmax are.

    Such a matrix is better left in pieces. Each row can pick from the columns, and joining them copies every design.
    """
    shapes = {v.type.shape for v in node.inputs}
    if len(shapes) != 1 or len(node.inputs) > SHORT_AXIS:
        return False
    (shape,) = shapes
    return bool(shape[1:] == (1,) and shape[0] is not None and shape[0] > _LONG_COLUMN)


def _running_sum(array: Affine, axis: int) -> Affine:
    length = array.shape[axis]
    lines = prod(array.shape[:axis]) * prod(array.shape[axis + 1 :])
    if lines * length**2 > _LONGEST_RUNNING_SUM**2:
        raise NotRowwiseError
    return array.multiplied_along(axis, np.tri(length))


def _matrix_product(array: Affine, matrix: Array, matrix_first: bool) -> Affine:
    if matrix.ndim != 2 or len(array.shape) != 2:
        raise NotRowwiseError
    if matrix_first:
        return array.multiplied_along(0, matrix)
    return array.multiplied_along(1, matrix.T)
