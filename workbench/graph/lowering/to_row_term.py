"""A cut graph to a `RowTerm`.

Each row asks the graph for one element. The question is passed up through the operations, as the position that each
row needs of their inputs, until it reaches a linear predictor or data. A short axis, such as a mixture's components or
a covariance's rows, is written out. A sum along a long axis is refused, and so is another row's outcome.
"""

from collections.abc import Callable, Mapping
from math import inf, prod
from typing import Any

import numpy as np
from pymc.exceptions import NotConstantValueError
from pymc.pytensorf import constant_fold
from pytensor.compile.builders import OpFromGraph
from pytensor.graph.traversal import toposort

from workbench.common.arrays import Array
from workbench.graph.affine import (
    MOVES,
    OVERWRITES,
    PASSES_THROUGH,
    SHAPES,
    SHORT,
    Affine,
    Inspector,
    NotRowwiseError,
    op_name,
    perform,
)
from workbench.graph.lowering.cutting import Leaves
from workbench.graph.lowering.operations import ALONG_AN_AXIS, ARITHMETIC, LOGIC, ON_MATRICES, REDUCTIONS, folding
from workbench.graph.pytensor_modes import Tensor
from workbench.likelihood.rowwise.calculus import with_gammas_paired
from workbench.likelihood.rowwise.expression import ONE, ZERO, Expr, apply, column, constant, predictor
from workbench.likelihood.rowwise.linear_predictor import Design
from workbench.likelihood.rowwise.row_term import RowTerm

_MOST_PREDICTORS = 24
_MOST_CHECKED = 25  # values, for each row
_MOST_STEPS = 5000

# The flat position that each row needs, or −1 if it needs none. One position serves all rows; None is each row's own.
type At = Array | None


def row_term(graph: Tensor, leaves: Leaves, outcome: Tensor | None, values: Array, length: int) -> RowTerm:
    lowering = _Lowering(graph, leaves, outcome, values, length)
    if prod(lowering.shape(graph)) != length or (outcome is not None and values.size != length):
        raise NotRowwiseError
    expr = with_gammas_paired(lowering.number(graph, lowering.first if length == 1 else None))
    return RowTerm(expr, tuple(lowering.designs), tuple(lowering.data), length)


def _numbered(shape: tuple[int, ...]) -> Array:
    return np.arange(prod(shape)).reshape(shape)


class _Lowering:
    def __init__(self, graph: Tensor, leaves: Leaves, outcome: Tensor | None, values: Array, length: int) -> None:
        self.leaves, self.outcome, self.length = leaves, outcome, length
        self.designs: list[Design] = []
        self.data = [values.ravel()]
        self.first = np.zeros(1, int)
        self._fixed = Inspector({}, {v: content for v, content in leaves.items() if not isinstance(content, Affine)})
        self._varying = {outcome, *(v for v, content in leaves.items() if isinstance(content, Affine))}
        self._note_what_varies(graph)
        self._done: dict[tuple[Tensor, int], Expr] = {}
        self._positions = {self.first.tobytes(): self.first}  # equal ones are one object, whose id is then a key
        self._shapes: dict[Tensor, tuple[int, ...]] = {}
        self._scalars: dict[bytes, Expr] = {}

    def _note_what_varies(self, graph: Tensor) -> None:
        for node in toposort([graph]):
            if not self._varying.isdisjoint(node.inputs) and op_name(node.outputs[0]) not in SHAPES:
                self._varying.update(node.outputs)

    def shape(self, variable: Tensor) -> tuple[int, ...]:
        if None not in (static := getattr(variable.type, "shape", ())):
            return tuple(static)
        if variable not in self._shapes:
            try:
                self._shapes[variable] = tuple(map(int, constant_fold([variable.shape])[0]))
            except NotConstantValueError:
                raise NotRowwiseError from None
        return self._shapes[variable]

    def _value(self, variable: Tensor) -> Any:
        if variable in self._varying:
            raise NotRowwiseError
        if op_name(variable) in SHAPES:
            return np.array(self.shape(variable.owner.inputs[0]))[getattr(variable.owner.op, "i", ...)]
        if variable.owner and variable not in self._fixed.values:
            outputs = perform(variable.owner, [self._value(v) for v in variable.owner.inputs])
            self._fixed.values.update(zip(variable.owner.outputs, outputs, strict=True))
        return self._fixed.value(variable)

    def _picked(self, table: Array, at: At) -> Array:
        """What each row finds in a table that has an entry for each element."""
        return table.ravel() if at is None else np.where(at < 0, -1, table.flat[at])

    def _within(self, source: Tensor, positions: Array) -> At:
        if (positions == positions[0]).all():
            positions = positions[:1]
        elif prod(self.shape(source)) == self.length and np.array_equal(positions, np.arange(self.length)):
            return None
        return self._positions.setdefault(positions.astype(int).tobytes(), positions.astype(int))

    def _through(self, source: Tensor, table: Array, at: At) -> Expr:
        """`table` has, for each element of an output, its position in the source."""
        return self.element(source, self._within(source, self._picked(table, at)))

    def _broadcast(self, source: Tensor, shape: tuple[int, ...], at: At) -> At:
        own = self.shape(source)
        if prod(own) in (1, prod(shape)):
            return self.first if prod(own) == 1 else at
        return self._within(source, self._picked(np.broadcast_to(_numbered(own), shape), at))

    def element(self, variable: Tensor, at: At) -> Expr:
        if (key := (variable, id(at))) not in self._done:
            if len(self._done) > _MOST_STEPS:
                raise NotRowwiseError
            self._done[key] = self._element(variable, at)
        return self._done[key]

    def number(self, variable: Tensor, at: At) -> Expr:
        return _as_number(self.element(variable, at), variable)

    def _element(self, variable: Tensor, at: At) -> Expr:
        if variable is self.outcome:
            if at is not None and not ((at == np.arange(self.length)) | (at < 0)).all():
                raise NotRowwiseError
            return column(0)
        if variable not in self._varying:
            values = np.asarray(self._value(variable))
            return self._column(values.ravel() if at is None else values.flat[at])
        if isinstance(affine := self.leaves.get(variable), Affine):
            return self._predictor(affine if at is None else affine.picked(at))
        return self._operation(variable, at)

    def _predictor(self, affine: Affine) -> Expr:
        if not affine.blocks:
            return self._column(affine.offset)
        design, found = affine.design(), predictor(len(self.designs))
        if design.shared:  # one element of a vector is often reached by several routes
            key = b"".join(part.tobytes() for part in (design.offset, *design.blocks[0]))
            if self._scalars.setdefault(key, found) is not found:
                return self._scalars[key]
        if len(self.designs) == _MOST_PREDICTORS:
            raise NotRowwiseError
        self.designs.append(design)
        return found

    def _column(self, values: Array) -> Expr:
        if values.size and (values == values.flat[0]).all():
            return constant(values.flat[0])
        self.data.append(values)
        return column(len(self.data) - 1)

    def _operation(self, variable: Tensor, at: At) -> Expr:
        name, node = op_name(variable), variable.owner
        if name == "CheckParameterValue":
            holds = folding("and")(*(self._holds(condition, variable, at) for condition in node.inputs[1:]))
            return apply("switch", holds, self.element(node.inputs[0], at), -inf)
        if name in PASSES_THROUGH or name in ("Assert", "CheckAndRaise"):
            return self.element(node.inputs[0], at)
        if type(node.op).__name__ == "Elemwise" or name in ("LogAddExp", "XLogY", "XLog1PY"):
            return self._elementwise(variable, at)
        for names, lower in self._BY_NAME:
            if name in names:
                return lower(self, variable, at)
        if isinstance(node.op, OpFromGraph):
            inlined = node.op.fgraph.bind(node.inputs)[variable.index]
            self._note_what_varies(inlined)
            return self.element(inlined, at)
        raise NotRowwiseError

    def _holds(self, condition: Tensor, value: Tensor, at: At) -> Expr:
        """A check on all rows, as a check on this row: the sum is −inf either way."""
        name = op_name(condition)
        if name in {"All", "MakeVector", *PASSES_THROUGH}:
            parts = condition.owner.inputs[: None if name == "MakeVector" else 1]
            return folding("and")(ONE, *(self._holds(part, value, at) for part in parts))
        own, shape = self.shape(condition), self.shape(value)
        if condition not in self._varying:
            return constant(bool(np.all(self._value(condition))))
        if len(own) <= len(shape) and all(a in (1, b) for a, b in zip(own[::-1], shape[::-1], strict=False)):
            return self.element(condition, self._broadcast(condition, shape, at))
        count = 1 if prod(own) % prod(shape) else prod(shape)
        table = np.broadcast_to(_numbered(own).reshape(count, -1), (prod(shape), prod(own) // count))
        if table.shape[1] > _MOST_CHECKED:
            raise NotRowwiseError
        return folding("and")(ONE, *(self._through(condition, positions, at) for positions in table.T))

    def _elementwise(self, variable: Tensor, at: At) -> Expr:
        name, inputs, shape = op_name(variable), variable.owner.inputs, self.shape(variable)
        if name == "Second":
            return self.element(inputs[1], self._broadcast(inputs[1], shape, at))
        is_logical = variable.dtype == "bool"
        function = (LOGIC if is_logical or name == "Switch" else ARITHMETIC).get(name)
        rounds = name == "Cast" and not variable.dtype.startswith("float") and inputs[0].dtype.startswith("float")
        if function is None or rounds:
            raise NotRowwiseError
        readers = (
            self.element if is_logical or (name, i) == ("Switch", 0) else self.number for i in range(len(inputs))
        )
        return function(*(read(v, self._broadcast(v, shape, at)) for read, v in zip(readers, inputs, strict=True)))

    def _chosen(self, choices: Array, option: Callable[[int], Expr]) -> Expr:
        """In each row, the option that it chooses."""
        used = [int(choice) for choice in np.unique(choices) if choice >= 0]
        if len(used) < 2:
            return option(used[0]) if used else ZERO
        return _selected(self._column(choices), {choice: option(choice) for choice in used})

    def _lines(self, variable: Tensor) -> Array:
        """The positions of the operation's input, with a row for each line along the axes on which it works."""
        numbered, axis = _numbered(self.shape(variable.owner.inputs[0])), variable.owner.op.axis
        axes = range(numbered.ndim) if axis is None else np.atleast_1d(axis).astype(int)
        if not 0 < (size := prod(numbered.shape[i] for i in axes)) <= SHORT:
            raise NotRowwiseError
        return np.moveaxis(numbered, list(axes), range(-len(axes), 0)).reshape(-1, size)

    def _reduction(self, variable: Tensor, at: At) -> Expr:
        name, source = op_name(variable), variable.owner.inputs[0]
        items = [self._through(source, positions, at) for positions in self._lines(variable).T]
        return REDUCTIONS[name](*(item if name in ("All", "Any") else _as_number(item, source) for item in items))

    def _along_an_axis(self, variable: Tensor, at: At) -> Expr:
        source, lines = variable.owner.inputs[0], self._lines(variable)
        line, place = np.divmod(np.argsort(lines.ravel()), lines.shape[1])
        items = [_as_number(self._through(source, positions[line], at), source) for positions in lines.T]
        results = ALONG_AN_AXIS[op_name(variable)](variable.owner.op, items)
        return self._chosen(self._picked(place, at), results.__getitem__)

    def _product(self, variable: Tensor, at: At) -> Expr:
        (left, right), shape = variable.owner.inputs, self.shape(variable)
        if min(left.ndim, right.ndim) < 2 or (inner := self.shape(left)[-1]) > SHORT:
            raise NotRowwiseError

        def factor(source: Tensor, axis: int, j: int) -> Expr:
            table = np.broadcast_to(_numbered(self.shape(source)).take([j], axis), shape)
            return _as_number(self._through(source, table, at), source)

        return sum((factor(left, -1, j) * factor(right, -2, j) for j in range(inner)), ZERO)

    def _on_matrices(self, variable: Tensor, at: At) -> Expr:
        node, shape = variable.owner, self.shape(variable)
        depth = node.op.batch_ndim(node) if hasattr(node.op, "core_op") else 0
        if self.shape(node.inputs[0])[-1] ** 2 > _MOST_CHECKED or prod(shape[depth:]) > _MOST_CHECKED:
            raise NotRowwiseError
        matrix, place = np.divmod(np.arange(prod(shape)), prod(shape[depth:]))

        def items(source: Tensor) -> Array:
            core = self.shape(source)[depth:]
            table = np.broadcast_to(_numbered(self.shape(source)), shape[:depth] + core).reshape(-1, prod(core))
            return np.array([self._through(source, positions[matrix], at) for positions in table.T]).reshape(core)

        results = ON_MATRICES[op_name(variable)](getattr(node.op, "core_op", node.op), *map(items, node.inputs))
        return self._chosen(self._picked(place, at), lambda choice: results.flat[choice])

    def _moved(self, variable: Tensor, at: At) -> Expr:
        source, *indices = variable.owner.inputs
        if op_name(variable) == "DimShuffle" and list(order := variable.owner.op.shuffle) == sorted(order):
            return self.element(source, at)
        if not self._varying.isdisjoint(indices):
            return self._looked_up(variable, at)
        return self._through(source, self._origins(variable, [*map(self._value, indices)]), at)

    def _origins(self, variable: Tensor, indices: list[Any]) -> Array:
        numbered = _numbered(self.shape(variable.owner.inputs[0]))
        return np.asarray(perform(variable.owner, [numbered, *indices])[variable.index]).astype(int)

    def _looked_up(self, variable: Tensor, at: At) -> Expr:
        """Where the outcome is an index, as it is in a Categorical."""
        source, *indices = variable.owner.inputs
        index, *more = (v for v in indices if v in self._varying)
        if more or op_name(variable) != "AdvancedSubtensor" or len(indices) != source.ndim or index.dtype == "bool":
            raise NotRowwiseError
        if (count := self.shape(source)[indices.index(index)]) > SHORT:
            raise NotRowwiseError

        def option(choice: int) -> Expr:
            fixed = [np.full(self.shape(v), choice) if v is index else self._value(v) for v in indices]
            return self._through(source, self._origins(variable, fixed), at)

        code = self.element(index, self._broadcast(index, self.shape(variable), at))
        code = apply("switch", apply("lt", code, 0), code + count, code)
        return _selected(code, {choice: option(choice) for choice in range(count)})

    def _from_parts(self, parts: list[Tensor], table: Array, at: At) -> Expr:
        """`table` has positions in the parts, as if those lay end to end."""
        starts, positions = np.cumsum([0, *(prod(self.shape(part)) for part in parts)]), self._picked(table, at)
        owners = np.searchsorted(starts, positions, "right") - 1

        def option(i: int) -> Expr:
            return self.element(parts[i], self._within(parts[i], np.where(owners == i, positions - starts[i], -1)))

        return self._chosen(owners, option)

    def _joined(self, variable: Tensor, at: At) -> Expr:
        parts = variable.owner.inputs
        starts = np.cumsum([0, *(prod(self.shape(part)) for part in parts)])
        tables = [
            np.atleast_1d(_numbered(self.shape(part)) + start) for part, start in zip(parts, starts, strict=False)
        ]
        return self._from_parts(parts, np.concatenate(tables, getattr(variable.owner.op, "axis", 0)), at)

    def _overwritten(self, variable: Tensor, at: At) -> Expr:
        node, (whole, part, *indices) = variable.owner, variable.owner.inputs
        zeros, numbered = np.zeros(self.shape(whole)), _numbered(self.shape(part))
        origins, hits = (
            perform(node, [zeros.copy(), values, *map(self._value, indices)])[0].astype(int)
            for values in (numbered * 1.0, np.ones(numbered.shape))
        )
        if hits.max() > 1:
            raise NotRowwiseError
        if getattr(node.op, "core_op", node.op).set_instead_of_inc:
            return self._from_parts([whole, part], np.where(hits, origins + zeros.size, _numbered(zeros.shape)), at)
        added = self._chosen(
            self._picked(hits, at), lambda hit: self._through(part, np.where(hits, origins, -1), at) if hit else ZERO
        )
        return self.element(whole, at) + added

    _BY_NAME = (
        (REDUCTIONS.keys(), _reduction),
        (ALONG_AN_AXIS.keys(), _along_an_axis),
        (ON_MATRICES.keys(), _on_matrices),
        (MOVES, _moved),
        ({"Dot"}, _product),
        ({"Join", "MakeVector"}, _joined),
        (OVERWRITES, _overwritten),
    )


def _as_number(expr: Expr, variable: Tensor) -> Expr:
    return apply("float", expr) if variable.dtype == "bool" else expr


def _selected(code: Expr, options: Mapping[int, Expr]) -> Expr:
    *others, (_, found) = options.items()
    for choice, option in reversed(others):
        found = apply("switch", apply("eq", code, choice), option, found)
    return found
