"""A cut graph to a `RowTerm`.

A tensor becomes a small array of expressions: one for each element of its short axes (a mixture's components),
with the axis of the rows collapsed to length one. Whatever moves values between rows is refused.
"""

from collections.abc import Callable
from functools import reduce
from math import inf, log, prod
from typing import Any, NamedTuple

import numpy as np
from pytensor.graph.traversal import ancestors

from workbench.arrays import Array
from workbench.density.calculus import with_gammas_paired
from workbench.density.design import Design
from workbench.density.expression import ONE, Expr, apply, column, constant, predictor
from workbench.density.rowwise import RowTerm
from workbench.graph.affine import PASSES_THROUGH, Affine, Analysis, NotRowwiseError, op_name, perform
from workbench.graph.modes import Tensor
from workbench.graph.predictors import Leaves

_MOST_PREDICTORS = 24
_MOST_COMPONENTS = 8


def _folding(op: str) -> Callable[..., Expr]:
    return lambda *args: reduce(lambda a, b: apply(op, a, b), args)


def _named(op: str) -> Callable[..., Expr]:
    return lambda *args: apply(op, *args)


def _times_log(a: Expr, logarithm: Expr) -> Expr:
    """0·log 0 is 0. Any other zero keeps its derivative."""
    return apply("switch", apply("and", apply("eq", a, 0), apply("eq", logarithm, -inf)), 0, a * logarithm)


_SAME_NAME = (
    "Sub Neg Pow Sqrt Abs Sign Exp Expm1 Log Log1p Sin Cos Tanh ArcTan Erf Erfc Erfcx Sigmoid Softplus Log1mexp"
)
_ARITHMETIC: dict[str, Callable[..., Expr]] = {name: _named(name.lower()) for name in _SAME_NAME.split()} | {
    "Add": _folding("add"),
    "Mul": _folding("mul"),
    "LogAddExp": _folding("logaddexp"),
    "XLogY": lambda a, b: _times_log(a, apply("log", b)),
    "XLog1PY": lambda a, b: _times_log(a, apply("log1p", b)),
    "TrueDiv": _named("div"),
    "Cast": lambda a: a,
    "Reciprocal": lambda a: ONE / a,
    "Sqr": lambda a: a * a,
    "Log2": lambda a: apply("log", a) / log(2),
    "Log10": lambda a: apply("log", a) / log(10),
    "GammaLn": lambda a: apply("log_gamma", 0, a),
    "Gamma": lambda a: apply("gamma_sign", a) * apply("exp", apply("log_gamma", 0, a)),
    "Maximum": lambda a, b: apply("switch", apply("lt", a, b), b, a),
    "Minimum": lambda a, b: apply("switch", apply("lt", a, b), a, b),
    "Clip": lambda a, low, high: _ARITHMETIC["Minimum"](_ARITHMETIC["Maximum"](a, low), high),
}
_LOGIC: dict[str, Callable[..., Expr]] = {
    "LT": _named("lt"),
    "LE": _named("le"),
    "GT": lambda a, b: apply("lt", b, a),
    "GE": lambda a, b: apply("le", b, a),
    "EQ": _named("eq"),
    "NEQ": lambda a, b: apply("not", apply("eq", a, b)),
    "IsNan": lambda a: apply("not", apply("eq", a, a)),
    "IsInf": lambda a: apply("eq", apply("abs", a), inf),
    "AND": _folding("and"),
    "Mul": _folding("and"),
    "OR": _folding("or"),
    "Invert": _named("not"),
    "Switch": _named("switch"),
}
_REDUCTIONS = {
    **{name: _folding(op) for name, op in (("Sum", "add"), ("Prod", "mul"), ("All", "and"), ("Any", "or"))},
    **dict.fromkeys(("LogSumExp", "Softmax", "LogSoftmax"), _folding("logaddexp")),
    "Max": lambda *args: reduce(_ARITHMETIC["Maximum"], args),
}


class Lowered(NamedTuple):
    items: Array  # of expressions
    row_axis: int | None


def _each(function: Callable[..., Expr], *arrays: Array) -> Array:
    return np.asarray(np.frompyfunc(function, len(arrays), 1)(*arrays), dtype=object)


def row_term(graph: Tensor, leaves: Leaves, outcome: Tensor | None, values: Array, length: int) -> RowTerm:
    lowering = _Lowering(leaves, outcome, values, length)
    items, row_axis = lowering.numeric(graph)
    if items.size != 1 or (row_axis is None and length != 1):
        raise NotRowwiseError
    expr = with_gammas_paired(items.item())
    return RowTerm(expr, tuple(lowering.designs), tuple(lowering.data), length)


class _Lowering:
    def __init__(self, leaves: Leaves, outcome: Tensor | None, values: Array, length: int) -> None:
        self.leaves, self.length = leaves, length
        self.designs: list[Design] = []
        self.data = [values]
        self.done: dict[Tensor, Lowered] = {}
        if outcome is not None:
            if values.shape != (length,):
                raise NotRowwiseError
            self.done[outcome] = Lowered(np.array([column(0)]), 0 if length > 1 else None)
        self.inputs = {*leaves, *self.done}

    def lower(self, variable: Tensor) -> Lowered:
        if variable not in self.done:
            if variable in self.leaves:
                self.done[variable] = self._leaf(self.leaves[variable])
            elif self.inputs.isdisjoint(ancestors([variable])):
                self.done[variable] = self._leaf(np.asarray(Analysis({}, {}).value(variable)))
            else:
                self.done[variable] = self._operation(variable)
        return self.done[variable]

    def _leaf(self, content: Affine | Array) -> Lowered:
        axis = content.shape.index(self.length) if self.length in content.shape and self.length > 1 else None
        shape = tuple(1 if i == axis else size for i, size in enumerate(content.shape))
        if prod(shape) > _MOST_COMPONENTS:
            raise NotRowwiseError
        items = np.empty(shape, dtype=object)
        for index in np.ndindex(shape):
            where = tuple(slice(None) if i == axis else j for i, j in enumerate(index))
            if isinstance(content, Affine):
                part = content if items.size == 1 else content.gather(np.asarray(content.positions[where]))
                items[index] = self._predictor(part)
            else:
                items[index] = self._column(np.asarray(content[where]))
        return Lowered(items, axis)

    def _predictor(self, affine: Affine) -> Expr:
        if not affine.blocks:
            return self._column(affine.offset)
        if len(self.designs) == _MOST_PREDICTORS:
            raise NotRowwiseError
        self.designs.append(affine.design())
        return predictor(len(self.designs) - 1)

    def _column(self, values: Array) -> Expr:
        if values.size and (values == values.flat[0]).all():
            return constant(values.flat[0])
        self.data.append(values)
        return column(len(self.data) - 1)

    def _operation(self, variable: Tensor) -> Lowered:
        name, node = op_name(variable), variable.owner
        if name == "CheckParameterValue":
            value = self.lower(node.inputs[0])
            holds = _folding("and")(*map(self._holds, node.inputs[1:]))
            return Lowered(_each(lambda item: apply("switch", holds, item, -inf), value.items), value.row_axis)
        if name in PASSES_THROUGH or name in ("Assert", "CheckAndRaise"):
            return self.lower(node.inputs[0])
        if type(node.op).__name__ == "Elemwise" or name in ("LogAddExp", "XLogY", "XLog1PY"):
            return self._elementwise(variable)
        if name in _REDUCTIONS:
            return self._reduction(name, node)
        if name in ("DimShuffle", "Join", "MakeVector", "Subtensor", "Alloc"):
            return self._rearranged(name, node)
        raise NotRowwiseError

    def _holds(self, condition: Tensor) -> Expr:
        """A check on all rows, as a check on this row: the sum is −inf either way."""
        name = op_name(condition)
        if name in {"All", "MakeVector", *PASSES_THROUGH}:
            return _folding("and")(
                ONE, *map(self._holds, condition.owner.inputs[: None if name == "MakeVector" else 1])
            )
        return _folding("and")(ONE, *self.lower(condition).items.flat)

    def _common_axis(self, parts: list[Lowered]) -> int | None:
        axes = {part.row_axis for part in parts} - {None}
        axis = axes.pop() if axes else None
        if axes or (axis is not None and any(part.items.shape[axis] != 1 for part in parts)):
            raise NotRowwiseError
        return axis

    def numeric(self, variable: Tensor) -> Lowered:
        items, axis = self.lower(variable)
        return Lowered(_each(_named("float"), items) if variable.dtype == "bool" else items, axis)

    def _elementwise(self, variable: Tensor) -> Lowered:
        name, inputs = op_name(variable), variable.owner.inputs
        logical = variable.dtype == "bool"
        parts = [
            self.lower(v) if logical or (name, i) == ("Switch", 0) else self.numeric(v) for i, v in enumerate(inputs)
        ]
        function = (_LOGIC if logical or name == "Switch" else _ARITHMETIC).get(name)
        if name == "Second":
            function = lambda _, value: value  # noqa: E731
        rounds = name == "Cast" and not variable.dtype.startswith("float") and inputs[0].dtype.startswith("float")
        if function is None or rounds:
            raise NotRowwiseError
        return Lowered(_each(function, *(part.items for part in parts)), self._common_axis(parts))

    def _reduction(self, name: str, node: Any) -> Lowered:
        items, row_axis = (self.lower if name in ("All", "Any") else self.numeric)(node.inputs[0])
        axes = range(items.ndim) if node.op.axis is None else [a % items.ndim for a in np.atleast_1d(node.op.axis)]
        if row_axis in axes:
            raise NotRowwiseError
        total = items
        for axis in axes:
            total = _each(_REDUCTIONS[name], *np.split(total, total.shape[axis], axis))
        if name in ("Softmax", "LogSoftmax"):
            logs = _each(_named("sub"), items, total)
            return Lowered(_each(_named("exp"), logs) if name == "Softmax" else logs, row_axis)
        return Lowered(total.squeeze(tuple(axes)), row_axis and row_axis - sum(axis < row_axis for axis in axes))

    def _rearranged(self, name: str, node: Any) -> Lowered:
        items, axis = self.lower(node.inputs[0])
        if name == "DimShuffle":
            order = node.op.new_order
            moved = items.transpose([*(i for i in order if i != "x"), *node.op.drop])
            shape = [1 if i == "x" else items.shape[i] for i in order]
            return Lowered(moved.reshape(shape), None if axis is None else order.index(axis))
        if name in ("Join", "MakeVector"):
            parts = [self.lower(v) for v in node.inputs]
            along, axis = getattr(node.op, "axis", 0), self._common_axis(parts)
            if along == axis:
                raise NotRowwiseError
            return Lowered(np.concatenate([np.atleast_1d(part.items) for part in parts], along), axis)
        if not self.inputs.isdisjoint(ancestors(node.inputs[1:])):
            raise NotRowwiseError
        others = [Analysis({}, {}).value(v) for v in node.inputs[1:]]
        if name == "Alloc":
            target = self._leaf(np.broadcast_to(0.0, tuple(map(int, others))))
            added = target.items.ndim - items.ndim
            source = Lowered(items.reshape((1,) * added + items.shape), None if axis is None else axis + added)
            return Lowered(np.broadcast_to(source.items, target.items.shape), self._common_axis([source, target]))
        if axis is not None:
            raise NotRowwiseError
        (positions,) = perform(node, [np.arange(items.size).reshape(items.shape), *others])
        return Lowered(np.asarray(items.ravel()[positions], dtype=object), None)
