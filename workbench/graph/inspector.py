"""Find the linear predictors in a graph, and their design matrices."""

from enum import Enum, auto
from math import prod
from typing import Any

import numpy as np
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph.basic import Constant
from pytensor.graph.traversal import toposort
from scipy import sparse

from workbench.common.arrays import Array
from workbench.graph.affine_array import Affine, _repeated, _sum
from workbench.graph.nodes import MOVES, OVERWRITES, PASSES_THROUGH, SHAPES, op_name, perform
from workbench.graph.pytensor_modes import Tensor

_LONGEST_RUNNING_SUM = 3000  # its matrix is a full triangle
SHORT, _LONG = 12, 10_000  # the longest axis that is written out; and one that is dear to copy
_JOINS = {"Join", "MakeVector"}


class NotRowwiseError(Exception):
    """The graph has another shape, and takes the general path."""


class Kind(Enum):
    FIXED = auto()  # depends on no parameter and no outcome
    AFFINE = auto()
    OTHER = auto()


def _is_of_long_columns(node: Any) -> bool:
    """As a softmax's predictors are. Each row can pick from those, where joining them would copy every design."""
    shapes = {v.type.shape for v in node.inputs}
    return (
        len(shapes) == 1
        and len(node.inputs) <= SHORT
        and (shape := shapes.pop())[1:] == (1,)
        and (shape[0] or 0) > _LONG
    )


class Inspector:
    """Which variables of a graph are fixed or affine in the parameters, and their values or matrices."""

    def __init__(self, leaves: dict[Tensor, Affine], start: dict[Tensor, Array]) -> None:
        self.kinds = {variable: Kind.AFFINE if variable in leaves else Kind.OTHER for variable in start}
        self.affines = dict(leaves)
        self.values: dict[Tensor, Any] = dict(start)

    def add_outcome(self, variable: Tensor, values: Array) -> None:
        self.kinds[variable], self.values[variable] = Kind.OTHER, values

    def kind(self, variable: Tensor) -> Kind:
        if variable.owner and variable not in self.kinds:
            for node in toposort([variable], blockers=self.kinds):
                self.kinds.update(dict.fromkeys(node.outputs, self._kind_of(node)))
        return self.kinds.get(variable, Kind.FIXED)

    def _kind_of(self, node: Any) -> Kind:
        name, kinds = op_name(node.outputs[0]), [self.kinds.get(v, Kind.FIXED) for v in node.inputs]
        if name in SHAPES or all(kind is Kind.FIXED for kind in kinds):
            return Kind.FIXED
        if name == "Second":
            return kinds[1]
        if Kind.OTHER in kinds:
            return Kind.OTHER
        if name == "Join" and _is_of_long_columns(node):
            return Kind.OTHER
        lone = kinds.count(Kind.AFFINE) == 1
        linear = (
            name in {"Add", "Sub", "Neg", "Sum", *_JOINS}
            or (name in ("Mul", "Dot") and lone)
            or (name in {"TrueDiv", *MOVES, *PASSES_THROUGH} and lone and kinds[0] is Kind.AFFINE)
            or (name == "CumOp" and node.op.mode == "add")
            or (name in OVERWRITES and Kind.AFFINE not in kinds[2:] and getattr(node.op, "set_instead_of_inc", False))
            or (name == "Cast" and node.outputs[0].dtype == "float64")
        )
        return Kind.AFFINE if linear else Kind.OTHER

    def value(self, variable: Tensor) -> Any:
        """Its value at the starting point."""
        if variable not in self.values:
            if isinstance(variable, Constant):
                return variable.data
            if isinstance(variable, SharedVariable):
                return variable.get_value(borrow=True)
            if op_name(variable) == "Shape":
                return np.array(self.shape(variable.owner.inputs[0]), dtype="int64")
            node = variable.owner
            self.values.update(zip(node.outputs, perform(node, [self.value(v) for v in node.inputs]), strict=True))
        return self.values[variable]

    def shape(self, variable: Tensor) -> tuple[int, ...]:
        if None not in variable.type.shape:
            return tuple(variable.type.shape)
        if variable.owner and type(variable.owner.op).__name__ == "Elemwise":
            return np.broadcast_shapes(*map(self.shape, variable.owner.inputs))
        return self.affines[variable].shape if variable in self.affines else np.shape(self.value(variable))

    def affine(self, variable: Tensor) -> Affine:
        if self.kind(variable) is Kind.FIXED:
            values = np.asarray(self.value(variable), dtype=float)
            return Affine(values.shape, values.ravel())
        if variable not in self.affines:
            self.affines[variable] = self._affine_of(variable)
        return self.affines[variable]

    def _affine_of(self, variable: Tensor) -> Affine:
        node, name = variable.owner, op_name(variable)
        inputs = node.inputs
        if name == "Add":
            return _sum([self.affine(v) for v in self._summands(variable)])
        if name in ("Sub", "Neg"):
            return _sum([*map(self.affine, inputs[:-1]), self.affine(inputs[-1]).scaled(np.array(-1.0))])
        if name == "Second":
            return self.affine(inputs[1]).broadcast(self.shape(variable))
        if name in _JOINS:
            return self._joined(node, inputs)
        if name in OVERWRITES:
            return self._joined(node, inputs[:2])
        (moving,) = (v for v in inputs if self.kind(v) is Kind.AFFINE)
        inner, others = self.affine(moving), [self.value(v) for v in inputs if v is not moving]
        if name in ("Mul", "TrueDiv"):
            factor = prod(np.asarray(other, dtype=float) for other in others)
            return inner.scaled(np.asarray(factor if name == "Mul" else 1 / factor))
        if name == "Dot":
            return self._dot(inner, np.asarray(others[0], dtype=float), matrix_first=moving is inputs[1])
        if name == "Sum":
            totals = Affine(inner.positions.sum(axis=node.op.axis, keepdims=True).shape, np.zeros(1))
            rows = np.broadcast_to(totals.positions, inner.shape).ravel()
            adding = sparse.csr_array((np.ones(len(rows)), (rows, inner.positions.ravel())))
            return inner.premultiplied(adding, totals.positions.sum(axis=node.op.axis).shape)
        if name == "CumOp":
            return self._running_sum(inner, node.op.axis)
        if name in MOVES:
            return inner.gather(perform(node, [inner.positions.astype(float), *others])[variable.index].astype(np.intp))
        return inner

    def _summands(self, variable: Tensor) -> list[Tensor]:
        """The terms of a chain of additions, found without recursion: a loop over columns makes a long one."""
        found, pending = [], [variable]
        while pending:
            part = pending.pop()
            if op_name(part) == "Add" and self.kind(part) is Kind.AFFINE:
                pending += part.owner.inputs
            else:
                found.append(part)
        return found[::-1]

    @staticmethod
    def _running_sum(inner: Affine, axis: int) -> Affine:
        before, size, after = prod(inner.shape[:axis]), inner.shape[axis], prod(inner.shape[axis + 1 :])
        if before * after * size**2 > _LONGEST_RUNNING_SUM**2:
            raise NotRowwiseError
        return inner.premultiplied(_repeated(np.tri(size), before, after), inner.shape)

    @staticmethod
    def _dot(moving: Affine, matrix: Array, matrix_first: bool) -> Affine:
        if matrix.ndim != 2 or len(moving.shape) != 2:
            raise NotRowwiseError
        height, width = moving.shape
        if matrix_first:
            return moving.premultiplied(_repeated(matrix, 1, width), (len(matrix), width))
        return moving.premultiplied(_repeated(matrix.T, height, 1), (height, matrix.shape[1]))

    def _joined(self, node: Any, sources: list[Tensor]) -> Affine:
        parts = [self.affine(v) for v in sources]
        starts = np.cumsum([0, *(prod(part.shape) for part in parts)])
        numbered = [part.positions + float(start) for part, start in zip(parts, starts, strict=False)]
        order = perform(node, [*numbered, *map(self.value, node.inputs[len(sources) :])])[0].astype(np.intp)
        placed = [
            part.premultiplied(sparse.eye_array(starts[-1], prod(part.shape), k=-start, format="csr"), (starts[-1],))
            for part, start in zip(parts, starts, strict=False)
        ]
        return _sum(placed).gather(order)
