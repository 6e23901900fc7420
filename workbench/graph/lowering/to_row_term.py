"""Translate a cut graph to a `RowTerm`: one scalar expression in linear predictors and columns of data.

Each row asks the graph for one element. The question is passed back through the operations, as the position that each
row needs of their inputs, until it reaches a linear predictor or data. If row i needs element i of exp(a)[group], then
it needs element group[i] of exp(a), and so of a. The answer is exp(η), where η is the predictor a[group].

A short axis, such as a mixture's components or a covariance's rows, is written out element by element. A sum along a
long axis is refused, and so is another row's outcome.
"""

from collections.abc import Callable, Mapping
from math import inf, prod

import numpy as np
from pytensor.compile.builders import OpFromGraph

from workbench.common.arrays import Array
from workbench.graph.affine_array import Affine, flat_positions
from workbench.graph.inspector import SHORT_AXIS, NotRowwiseError
from workbench.graph.lowering.cut_graph import CutGraph, Positions, entries_at
from workbench.graph.lowering.cutting import Leaves
from workbench.graph.lowering.operations import ALONG_AN_AXIS, ARITHMETIC, LOGIC, ON_MATRICES, REDUCTIONS, folding
from workbench.graph.nodes import (
    CHECKS,
    COMPOSITE_ELEMENTWISE,
    JOINS,
    MOVES,
    OVERWRITES,
    PASSES_THROUGH,
    index_origins,
    indexed_axes,
    is_continuous,
    is_elemwise,
    op_name,
    perform,
)
from workbench.graph.pytensor_modes import Tensor
from workbench.likelihood.rowwise.calculus import with_gammas_paired
from workbench.likelihood.rowwise.expression import ONE, ZERO, Expr, apply, column, constant, predictor
from workbench.likelihood.rowwise.linear_predictor import Design
from workbench.likelihood.rowwise.row_term import RowTerm

# Past any of these, the expression and its derivatives grow too long, and the graph takes the general path.
_MOST_PREDICTORS = 24
_MOST_PER_ROW = 25  # elements of a matrix, or of a condition, that one row writes out
_MOST_STEPS = 5000

_all_of = folding("and")


def row_term(graph: Tensor, leaves: Leaves, outcome: Tensor | None, values: Array, length: int) -> RowTerm:
    """Return the term whose rows are the elements of a graph.

    Parameters
    ----------
    graph, leaves
        What `cut` returned.
    outcome, values
        The outcome's placeholder and what was observed, or None and an empty array.
    length
        The number of rows.

    Raises
    ------
    NotRowwiseError
        If the graph cannot be evaluated row by row.
    """
    cut_graph = CutGraph(graph, leaves, outcome, length)
    if prod(cut_graph.shape(graph)) != length or (outcome is not None and values.size != length):
        raise NotRowwiseError
    lowering = _Lowering(cut_graph, values)
    at = cut_graph.first_position if length == 1 else None
    expr = with_gammas_paired(_as_number(lowering.element(graph, at), graph))
    return RowTerm(expr, tuple(lowering.designs), tuple(lowering.columns), length)


class _Lowering:
    """Builds the expressions of one graph, and collects the designs and the columns of data that they refer to.

    Each method that takes a variable and `at` returns the expression for that variable's elements at those positions.
    """

    def __init__(self, graph: CutGraph, outcome_values: Array) -> None:
        self.graph = graph
        self.designs: list[Design] = []
        self.columns = [outcome_values.ravel()]  # The outcome is always column 0.
        self._expressions: dict[tuple[Tensor, int], Expr] = {}
        self._scalar_predictors: dict[bytes, Expr] = {}

    def element(self, variable: Tensor, at: Positions) -> Expr:
        key = (variable, id(at))
        if key not in self._expressions:
            if len(self._expressions) > _MOST_STEPS:
                raise NotRowwiseError
            self._expressions[key] = self._new_element(variable, at)
        return self._expressions[key]

    def _via(self, source: Tensor, origins: Array, at: Positions) -> Expr:
        """Return elements of an array that is taken from `source`. `origins` has each one's position in the source."""
        return self.element(source, self.graph.canonical(source, entries_at(origins, at)))

    def _new_element(self, variable: Tensor, at: Positions) -> Expr:
        graph = self.graph
        if variable is graph.outcome:
            if at is not None and not ((at == np.arange(graph.length)) | (at < 0)).all():
                raise NotRowwiseError  # A row needs another row's outcome.
            return column(0)
        if not graph.varies(variable):
            values = np.asarray(graph.value(variable))
            return self._column(values.ravel() if at is None else values.flat[at])
        leaf = graph.leaves.get(variable)
        if isinstance(leaf, Affine):
            return self._predictor(leaf if at is None else leaf.gather_or_zero(at))
        return self._operation(variable, at)

    def _predictor(self, affine: Affine) -> Expr:
        """Register a linear predictor, and return the expression that stands for it."""
        if not affine.blocks:
            return self._column(affine.offset)
        design = affine.design()
        expr = predictor(len(self.designs))
        if design.shared:  # One element of a vector is often reached by several routes.
            key = b"".join(part.tobytes() for part in (design.offset, *design.blocks[0]))
            if key in self._scalar_predictors:
                return self._scalar_predictors[key]
            self._scalar_predictors[key] = expr
        if len(self.designs) == _MOST_PREDICTORS:
            raise NotRowwiseError
        self.designs.append(design)
        return expr

    def _column(self, values: Array) -> Expr:
        """Register a column of data, unless it is one number throughout, and return the expression for it."""
        if values.size and (values == values.flat[0]).all():
            return constant(values.flat[0])
        self.columns.append(values)
        return column(len(self.columns) - 1)

    def _chosen(self, choices: Array, option: Callable[[int], Expr]) -> Expr:
        """Return, in each row, the option that it chooses. Only the options that some row chooses are built."""
        used = [int(choice) for choice in np.unique(choices) if choice >= 0]
        if not used:
            return ZERO
        if len(used) == 1:
            return option(used[0])
        return _selected(self._column(choices), {choice: option(choice) for choice in used})

    def _operation(self, variable: Tensor, at: Positions) -> Expr:
        name, node = op_name(variable), variable.owner
        if name == "CheckParameterValue":
            holds = _all_of(*(self._holds(condition, variable, at) for condition in node.inputs[1:]))
            return apply("switch", holds, self.element(node.inputs[0], at), -inf)
        if name in PASSES_THROUGH or name in CHECKS:
            return self.element(node.inputs[0], at)
        if is_elemwise(node.op) or name in COMPOSITE_ELEMENTWISE:
            return self._elementwise(variable, at)
        for names, method in self._METHODS:
            if name in names:
                return method(self, variable, at)
        if isinstance(node.op, OpFromGraph):
            inlined = node.op.fgraph.bind(node.inputs)[variable.index]
            self.graph.include(inlined)
            return self.element(inlined, at)
        raise NotRowwiseError

    def _holds(self, condition: Tensor, checked: Tensor, at: Positions) -> Expr:
        """Return PyMC's check on all the rows as a check on each row alone. The sum is −inf either way."""
        graph, name = self.graph, op_name(condition)
        if name in ("All", "MakeVector") or name in PASSES_THROUGH:
            parts = condition.owner.inputs if name == "MakeVector" else condition.owner.inputs[:1]
            return _all_of(ONE, *(self._holds(part, checked, at) for part in parts))
        condition_shape, shape = graph.shape(condition), graph.shape(checked)
        if not graph.varies(condition):
            return constant(bool(np.all(graph.value(condition))))
        if _broadcasts_to(condition_shape, shape):
            return self.element(condition, graph.before_broadcast(condition, shape, at))
        if shape[: len(condition_shape)] == condition_shape:  # A rewrite has dropped the added axis of n[:, None].
            added_axes = tuple(range(len(condition_shape), len(shape)))
            origins = np.broadcast_to(np.expand_dims(flat_positions(condition_shape), added_axes), shape)
            return self._via(condition, origins, at)

        # Each row has several elements to check: its own share if they divide evenly, and otherwise all of them.
        share_count = 1 if prod(condition_shape) % prod(shape) else prod(shape)
        shares = flat_positions(condition_shape).reshape(share_count, -1)
        table = np.broadcast_to(shares, (prod(shape), prod(condition_shape) // share_count))
        if table.shape[1] > _MOST_PER_ROW:
            raise NotRowwiseError
        return _all_of(ONE, *(self._via(condition, origins, at) for origins in table.T))

    def _elementwise(self, variable: Tensor, at: Positions) -> Expr:
        name, inputs = op_name(variable), variable.owner.inputs
        shape = self.graph.shape(variable)
        if name == "Second":
            return self.element(inputs[1], self.graph.before_broadcast(inputs[1], shape, at))
        is_logical = variable.dtype == "bool"
        functions = LOGIC if is_logical or name == "Switch" else ARITHMETIC
        truncates = name == "Cast" and not is_continuous(variable) and is_continuous(inputs[0])
        if name not in functions or truncates:
            raise NotRowwiseError
        arguments = []
        for i, source in enumerate(inputs):
            argument = self.element(source, self.graph.before_broadcast(source, shape, at))
            is_condition = name == "Switch" and i == 0
            arguments.append(argument if is_logical or is_condition else _as_number(argument, source))
        return functions[name](*arguments)

    # Operations along a short axis

    def _lines(self, variable: Tensor) -> Array:
        """Return the positions in an operation's input, with a row for each line along the axes on which it works."""
        positions = flat_positions(self.graph.shape(variable.owner.inputs[0]))
        axis = variable.owner.op.axis
        axes = range(positions.ndim) if axis is None else np.atleast_1d(axis).astype(int)
        line_length = prod(positions.shape[i] for i in axes)
        if not 0 < line_length <= SHORT_AXIS:
            raise NotRowwiseError
        return np.moveaxis(positions, list(axes), range(-len(axes), 0)).reshape(-1, line_length)

    def _reduction(self, variable: Tensor, at: Positions) -> Expr:
        name, source = op_name(variable), variable.owner.inputs[0]
        items = [self._via(source, origins, at) for origins in self._lines(variable).T]
        if name not in ("All", "Any"):
            items = [_as_number(item, source) for item in items]
        return REDUCTIONS[name](*items)

    def _along_an_axis(self, variable: Tensor, at: Positions) -> Expr:
        """Lower an operation, such as a softmax, that makes a line of results from a line of items."""
        source, lines = variable.owner.inputs[0], self._lines(variable)
        line_of_element, place_in_line = np.divmod(np.argsort(lines.ravel()), lines.shape[1])
        items = [_as_number(self._via(source, origins[line_of_element], at), source) for origins in lines.T]
        results = ALONG_AN_AXIS[op_name(variable)](variable.owner.op, items)
        return self._chosen(entries_at(place_in_line, at), results.__getitem__)

    def _matrix_product(self, variable: Tensor, at: Positions) -> Expr:
        left, right = variable.owner.inputs
        shape = self.graph.shape(variable)
        if min(left.ndim, right.ndim) < 2:
            raise NotRowwiseError
        inner_length = self.graph.shape(left)[-1]
        if inner_length > SHORT_AXIS:
            raise NotRowwiseError

        def factor(source: Tensor, axis: int, j: int) -> Expr:
            origins = np.broadcast_to(flat_positions(self.graph.shape(source)).take([j], axis), shape)
            return _as_number(self._via(source, origins, at), source)

        return sum((factor(left, -1, j) * factor(right, -2, j) for j in range(inner_length)), ZERO)

    def _on_matrices(self, variable: Tensor, at: Positions) -> Expr:
        """Lower a factorisation or a solve of small matrices, which may be stacked along leading axes."""
        graph, node = self.graph, variable.owner
        shape = graph.shape(variable)
        batch_ndim = node.op.batch_ndim(node) if hasattr(node.op, "core_op") else 0
        result_size = prod(shape[batch_ndim:])
        if graph.shape(node.inputs[0])[-1] ** 2 > _MOST_PER_ROW or result_size > _MOST_PER_ROW:
            raise NotRowwiseError
        matrix_of_element, place_in_matrix = np.divmod(np.arange(prod(shape)), result_size)

        def matrix_of_expressions(source: Tensor) -> Array:
            core_shape = graph.shape(source)[batch_ndim:]
            stacked = np.broadcast_to(flat_positions(graph.shape(source)), shape[:batch_ndim] + core_shape)
            table = stacked.reshape(-1, prod(core_shape))
            items = [self._via(source, origins[matrix_of_element], at) for origins in table.T]
            return np.array(items).reshape(core_shape)

        core_op = getattr(node.op, "core_op", node.op)
        results = ON_MATRICES[op_name(variable)](core_op, *map(matrix_of_expressions, node.inputs))
        return self._chosen(entries_at(place_in_matrix, at), lambda place: results.flat[place])

    # Operations that move elements

    def _moved(self, variable: Tensor, at: Positions) -> Expr:
        graph, op = self.graph, variable.owner.op
        source, *indices = variable.owner.inputs
        if op_name(variable) == "DimShuffle" and list(op.shuffle) == sorted(op.shuffle):
            return self.element(source, at)  # Adding or dropping an axis of length 1 changes no flat position.
        if any(map(graph.varies, indices)):
            return self._looked_up(variable, at)
        return self._via(source, graph.origins(variable, [*map(graph.value, indices)]), at)

    def _looked_up(self, variable: Tensor, at: Positions) -> Expr:
        """Lower an indexing by what varies, as the means are indexed by a label, or probabilities by the outcome."""
        graph, node = self.graph, variable.owner
        source, *indices = node.inputs
        source_shape, axes = graph.shape(source), indexed_axes(node)
        varying = [position for position, index in enumerate(indices) if graph.varies(index)]
        if not axes.keys() >= set(varying):
            raise NotRowwiseError
        counts = [source_shape[axes[position]] for position in varying]
        if max(counts) > SHORT_AXIS or prod(counts) > _MOST_PER_ROW:
            raise NotRowwiseError

        def indices_at(choices: tuple[int, ...]) -> list[Array]:
            chosen = dict(zip(varying, choices, strict=True))
            return [
                np.full(graph.shape(v), chosen[i]) if i in chosen else graph.value(v) for i, v in enumerate(indices)
            ]

        code = ZERO  # numbers the combinations of choices, in the order of `np.ndindex`
        for position, count in zip(varying, counts, strict=True):
            origins = index_origins(node, position, source_shape, indices_at((0,) * len(varying)))
            choice = self._via(indices[position], origins, at)
            # A negative index counts from the end.
            code = code * count + apply("switch", apply("lt", choice, 0), choice + count, choice)
        options = (self._via(source, graph.origins(variable, indices_at(each)), at) for each in np.ndindex(*counts))
        return _selected(code, dict(enumerate(options)))

    def _from_parts(self, parts: list[Tensor], origins: Array, at: Positions) -> Expr:
        """Return elements that come from several arrays. `origins` has positions as if those lay end to end."""
        starts = self.graph.starts(parts)
        positions = entries_at(origins, at)
        part_of_row = np.searchsorted(starts, positions, "right") - 1

        def option(i: int) -> Expr:
            within_part = np.where(part_of_row == i, positions - starts[i], -1)
            return self.element(parts[i], self.graph.canonical(parts[i], within_part))

        return self._chosen(part_of_row, option)

    def _joined(self, variable: Tensor, at: Positions) -> Expr:
        parts = variable.owner.inputs
        origins = [
            np.atleast_1d(flat_positions(self.graph.shape(part)) + start)
            for part, start in zip(parts, self.graph.starts(parts), strict=True)
        ]
        return self._from_parts(parts, np.concatenate(origins, getattr(variable.owner.op, "axis", 0)), at)

    def _overwritten(self, variable: Tensor, at: Positions) -> Expr:
        """Lower whole[indices] = part, or whole[indices] += part."""
        graph, node = self.graph, variable.owner
        whole, part, *indices = node.inputs
        whole_shape, part_shape = graph.shape(whole), graph.shape(part)

        def written_into_zeros(values: Array) -> Array:
            (result,) = perform(node, [np.zeros(whole_shape), values, *map(graph.value, indices)])
            return np.asarray(result).astype(int)

        origins = written_into_zeros(flat_positions(part_shape).astype(float))
        hits = written_into_zeros(np.ones(part_shape))
        if hits.max() > 1:
            raise NotRowwiseError  # Several values are added to one element, which is a sum of unknown length.
        if getattr(node.op, "core_op", node.op).set_instead_of_inc:
            end_to_end = np.where(hits, origins + prod(whole_shape), flat_positions(whole_shape))
            return self._from_parts([whole, part], end_to_end, at)

        def increment(is_hit: int) -> Expr:
            return self._via(part, np.where(hits, origins, -1), at) if is_hit else ZERO

        added = self._chosen(entries_at(hits, at), increment)
        return self.element(whole, at) + added

    _METHODS = (
        (REDUCTIONS.keys(), _reduction),
        (ALONG_AN_AXIS.keys(), _along_an_axis),
        (ON_MATRICES.keys(), _on_matrices),
        (MOVES, _moved),
        ({"Dot"}, _matrix_product),
        (JOINS, _joined),
        (OVERWRITES, _overwritten),
    )


def _broadcasts_to(shape: tuple[int, ...], target: tuple[int, ...]) -> bool:
    trailing_axes = zip(reversed(shape), reversed(target), strict=False)
    return len(shape) <= len(target) and all(length in (1, wanted) for length, wanted in trailing_axes)


def _as_number(expr: Expr, variable: Tensor) -> Expr:
    """Return a variable's expression as 0 or 1 if it is logical, and otherwise as it is."""
    return apply("float", expr) if variable.dtype == "bool" else expr


def _selected(code: Expr, options: Mapping[int, Expr]) -> Expr:
    """Return the chain of switches that gives the option whose key is `code`, and otherwise the last option."""
    *others, (_, result) = options.items()
    for choice, option in reversed(others):
        result = apply("switch", apply("eq", code, choice), option, result)
    return result
