"""Which rows of the likelihood each value of a free variable enters.

Each value's number is followed through the graph, and values that meet in one element are merged into a group. So the
answer is the same whether the arrays are long or wide, and gathered, broadcast or multiplied by dummy columns.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from math import prod
from typing import Any

import numpy as np
from pytensor.graph.traversal import toposort
from pytensor.tensor.subtensor import AdvancedSubtensor, Subtensor
from pytensor.tensor.type import TensorType
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from workbench.common.arrays import Array, stream
from workbench.graph.affine import MOVES, OVERWRITES, PASSES_THROUGH, SHAPES, Inspector, Kind, op_name, perform
from workbench.graph.observed_variables import arguments, family_of
from workbench.graph.pytensor_modes import Tensor

NONE = -1  # the number of an element that no value enters
MATRIX_PRODUCTS = {"Dot", "StructuredDot"}
_CHECKS = {"CheckParameterValue", "CheckAndRaise", "Assert"}
_REDUCTIONS = {"Sum", "Prod", "Max", "Min", "All", "Any", "LogSumExp"}
_ALONG_AN_AXIS = {"Softmax", "LogSoftmax", "CumOp", "SortOp"}
_SHARES = ("multinomial", "dirichletmultinomial", "dirichlet")  # whose last axis is one observation
_OFF_START = 0.01  # on the unconstrained scale, so that no coefficient is exactly zero


@dataclass(frozen=True, eq=False)
class Groups:
    """A variable's values fall into groups, such that no row is entered by two of them."""

    by_part: list[Array]  # for each part of the likelihood, the group that enters each of its rows, or NONE

    @cached_property
    def of_row(self) -> Array:
        return np.concatenate(self.by_part)

    @cached_property
    def sizes(self) -> Array:
        """How many rows each group enters, of those that enter any."""
        return np.unique(self.of_row[self.of_row != NONE], return_counts=True)[1]

    def spans(self, other: "Groups") -> bool:
        """Whether one of these groups enters the rows of several of the other's."""
        shared = (self.of_row != NONE) & (other.of_row != NONE)
        pairs = np.unique([self.of_row[shared], other.of_row[shared]], axis=1)
        return len(np.unique(pairs[0])) < len(pairs[0])

    def equals(self, other: "Groups") -> bool:
        """Whether the two divide the rows in the same way."""
        if not np.array_equal(self.of_row == NONE, other.of_row == NONE):
            return False
        return not self.spans(other) and not other.spans(self)


class Incidence:
    """Of one model. Nothing is worked out until it is asked for, so a model with no vector in doubt pays nothing."""

    def __init__(self, model: Any, start: Mapping[Tensor, Array], potentials: Sequence[Tensor]) -> None:
        """`start` has each free variable's unconstrained value, and `potentials` are those of the likelihood."""
        self.model, self._start, self._potentials = model, start, potentials
        self._groups: dict[Tensor, Groups] = {}

    @cached_property
    def point(self) -> dict[Tensor, Array]:
        """Each free variable's value, on its declared scale, a little off the start."""
        rng, unconstrained = stream(0, "incidence"), {}
        for rv, values in self._start.items():
            if rv.dtype.startswith("float"):
                values = np.asarray(values + rng.uniform(-_OFF_START, _OFF_START, values.shape), values.dtype)
            unconstrained[self.model.rvs_to_values[rv]] = values
        inspector = Inspector({}, unconstrained)
        declared = self.model.replace_rvs_by_values(list(self._start))
        return {rv: np.asarray(inspector.value(graph)) for rv, graph in zip(self._start, declared, strict=True)}

    def inspector_at(self, point: Mapping[Tensor, Array]) -> Inspector:
        """An inspector of the model's own graph, with the free variables at these values and the outcomes fixed."""
        inspector = Inspector({}, dict(point))
        for rv in self.model.observed_RVs:
            inspector.kinds[rv], inspector.values[rv] = Kind.FIXED, inspector.value(self.model.rvs_to_values[rv])
        return inspector

    @cached_property
    def inspector(self) -> Inspector:
        return self.inspector_at(self.point)

    @cached_property
    def row_count(self) -> int:
        """At most so many rows: a multinomial has fewer than it has values."""
        parts = [*self.model.observed_RVs, *map(_before_summing, self._potentials)]
        return sum(prod(part.type.shape if None not in part.type.shape else self._shape(part)) for part in parts)

    def _shape(self, part: Tensor) -> tuple[int, ...]:
        data = self.model.rvs_to_values.get(part)
        return self.inspector.shape(part) if data is None else Inspector({}, {}).shape(data)

    def groups(self, rv: Tensor) -> Groups:
        """The parts are the observed variables, and then the Potentials."""
        if rv not in self._groups:
            trace = _Trace(self.model, self.inspector, rv)
            with np.errstate(all="ignore"):
                rows = [trace.into_observations(outcome) for outcome in self.model.observed_RVs]
                rows += [trace.into(_before_summing(potential)) for potential in self._potentials]
            self._groups[rv] = Groups([trace.groups_of(numbers).ravel() for numbers in rows])
        return self._groups[rv]


def _before_summing(potential: Tensor) -> Tensor:
    while op_name(potential) in ("Sum", *PASSES_THROUGH):
        potential = potential.owner.inputs[0]
    return potential


class _Trace:
    """Gives each element of the graph the number of one value that enters it, and merges any others with that one."""

    def __init__(self, model: Any, inspector: Inspector, rv: Tensor) -> None:
        self.model, self.inspector = model, inspector
        shape = inspector.shape(rv)
        self._group_of = np.arange(prod(shape))
        self._numbers: dict[Tensor, Array] = {rv: self._group_of.reshape(shape)}
        self._done = {rv, *model.observed_RVs}

    def groups_of(self, numbers: Array) -> Array:
        return np.append(self._group_of, NONE)[numbers]

    def into(self, graph: Tensor) -> Array:
        """The number in each of its elements."""
        for node in toposort([graph], blockers=self._done):
            for output in node.outputs:
                is_entered = any(v in self._numbers for v in node.inputs) and op_name(output) not in SHAPES
                if is_entered and isinstance(output.type, TensorType) and self._has_value(output):
                    numbers = self._step(output)
                    if (numbers != NONE).any():
                        self._numbers[output] = numbers
                self._done.add(output)
        return self._of(graph)

    def _has_value(self, variable: Tensor) -> bool:
        """A distribution that is only a part of another, as in a mixture, is never drawn."""
        return variable in self.model.free_RVs or not op_name(variable).endswith("RV")

    def into_observations(self, rv: Tensor) -> Array:
        """The number in each row of an outcome. A joint density's measurements are rows, as they are written long."""
        return self._into_densities(rv) if family_of(rv) in _SHARES else self._into_values(rv)

    def _into_values(self, rv: Tensor) -> Array:
        numbers, shape = self._into_densities(rv), self.inspector.shape(rv)
        return np.broadcast_to(numbers.reshape(numbers.shape + (1,) * (len(shape) - numbers.ndim)), shape)

    def _into_densities(self, rv: Tensor) -> Array:
        shape = self.inspector.shape(rv)
        return self._into_density(rv, shape[: len(shape) - (rv.owner.op.ndim_supp or 0)])

    def _into_density(self, rv: Tensor, rows: tuple[int, ...]) -> Array:
        """The arguments' leading axes are those of the rows, and any further ones are summed over."""
        found = [np.full(rows, NONE)]
        for argument in arguments(rv):
            if not self._has_value(argument) and argument not in self.model.observed_RVs:
                found.append(self._into_density(argument, rows))
                continue
            numbers = self.into(argument)
            if argument in self._numbers:
                found.append(self._spread(self._pooled(numbers, range(len(rows), numbers.ndim)), rows))
        return self._combined(found)

    def _spread(self, numbers: Array, shape: tuple[int, ...]) -> Array:
        """Broadcast to that shape or, if they do not fit it, all merged."""
        try:
            return np.broadcast_to(numbers, shape)
        except ValueError:
            return np.broadcast_to(self._pooled(numbers, range(numbers.ndim)), shape)

    def _of(self, variable: Tensor) -> Array:
        if variable in self._numbers:
            return self._numbers[variable]
        return np.broadcast_to(NONE, self.inspector.shape(variable))

    def _step(self, output: Tensor) -> Array:
        node, name = output.owner, op_name(output)
        entered = [v for v in node.inputs if v in self._numbers]
        if output in self.model.free_RVs:  # a latent, which passes on what enters its distribution
            return self._into_values(output)
        if name in _CHECKS or name in PASSES_THROUGH:
            return self._of(node.inputs[0])
        if type(node.op).__name__ == "Elemwise":
            return self._elementwise(output)
        if name in ("Join", "MakeVector"):
            return self._moved(output, len(node.inputs))
        if name in MOVES and entered == node.inputs[:1] and self._are_fixed(node.inputs[1:]):
            return self._moved(output, 1)
        if name in OVERWRITES and self._are_fixed(node.inputs[2:]):
            return self._moved(output, 2) if node.op.set_instead_of_inc else self._incremented(node)
        if name in MATRIX_PRODUCTS and len(entered) == 1 and all(v.ndim == 2 for v in node.inputs):
            return self._multiplied(*node.inputs)
        if name in _REDUCTIONS or name in _ALONG_AN_AXIS:
            return self._along_axes(output)
        if name == "Einsum":
            return self._inside(output)
        return self._blockwise(output, entered)

    def _are_fixed(self, variables: Sequence[Tensor]) -> bool:
        return all(self.inspector.kind(v) is Kind.FIXED for v in variables)

    def _elementwise(self, output: Tensor) -> Array:
        name, inputs = op_name(output), output.owner.inputs
        if name == "Second":
            numbers = self._of(inputs[1])
        elif name == "Switch" and self._are_fixed(inputs[:1]):
            numbers = np.where(self.inspector.value(inputs[0]), self._of(inputs[1]), self._of(inputs[2]))
        else:
            factors = [self.inspector.value(v) for v in inputs if name == "Mul" and self._are_fixed([v])]
            entering = [self._numbers[v] for v in inputs if v in self._numbers]
            for factor in factors:
                entering = [np.where(factor == 0, NONE, numbers) for numbers in entering]
            numbers = self._combined(entering)
        return np.broadcast_to(numbers, self.inspector.shape(output))

    def _moved(self, output: Tensor, sources: int) -> Array:
        """The operation itself moves the numbers of its first inputs."""
        inputs = output.owner.inputs
        moving = [self._of(v).astype(float) for v in inputs[:sources]]
        moved = perform(output.owner, [*moving, *map(self.inspector.value, inputs[sources:])])
        return np.asarray(moved[output.index]).astype(int)

    def _incremented(self, node: Any) -> Array:
        base, increment, *index = node.inputs
        numbers = self._of(base)
        positions = np.arange(numbers.size).reshape(numbers.shape)
        picking = (Subtensor if op_name(node.outputs[0]) == "IncSubtensor" else AdvancedSubtensor)(node.op.idx_list)
        (targets,) = perform(picking.make_node(base, *index), [positions, *map(self.inspector.value, index)])
        added = self._collected(targets.astype(int), self._of(increment), numbers.shape)
        return self._combined([numbers, added])

    def _multiplied(self, left: Tensor, right: Tensor) -> Array:
        """A zero in a fixed matrix keeps a value out of that row."""
        is_right = right in self._numbers
        matrix, numbers = (left, self._numbers[right]) if is_right else (right, self._numbers[left].T)
        height = self.inspector.shape(matrix)[0 if is_right else 1]
        shape = (height, numbers.shape[1])
        pattern = None
        if self._are_fixed([matrix]):
            pattern = self.inspector.value(matrix) if is_right else self.inspector.value(matrix).T
        if pattern is None or (not sparse.issparse(pattern) and pattern.all()):
            found = np.broadcast_to(self._pooled(numbers, [0]), shape)
        else:
            rows, columns = pattern.nonzero()
            found = self._collected(np.arange(prod(shape)).reshape(shape)[rows], numbers[columns], shape)
        return found if is_right else found.T

    def _along_axes(self, output: Tensor) -> Array:
        numbers, axis = self._of(output.owner.inputs[0]), getattr(output.owner.op, "axis", None)
        axes = tuple(range(numbers.ndim)) if axis is None else tuple(map(int, np.atleast_1d(axis)))
        pooled = self._pooled(numbers, axes)
        if op_name(output) in _REDUCTIONS:
            return pooled
        return self._spread(pooled.reshape(numbers.max(axis=axes, keepdims=True).shape), self.inspector.shape(output))

    def _inside(self, output: Tensor) -> Array:
        """Of an operation that is a graph itself."""
        inner = output.owner.op.fgraph.unfreeze()
        given = dict(zip(inner.inputs, output.owner.inputs, strict=True))
        for node in inner.toposort():
            inputs = [given.get(v, v) for v in node.inputs]
            given.update(zip(node.outputs, node.clone_with_new_inputs(inputs, strict=False).outputs, strict=True))
        return self.into(given[inner.outputs[output.index]])

    def _blockwise(self, output: Tensor, entered: list[Tensor]) -> Array:
        """Any other operation is taken to mix all that it is given, apart from the axes over which it is batched."""
        op, shape = output.owner.op, self.inspector.shape(output)
        batch = op.batch_ndim(output.owner) if type(op).__name__ == "Blockwise" else 0
        pooled = self._combined([self._pooled(self._numbers[v], range(batch, v.ndim)) for v in entered])
        return np.broadcast_to(pooled.reshape(pooled.shape + (1,) * (len(shape) - batch)), shape)

    def _pooled(self, numbers: Array, axes: Sequence[int]) -> Array:
        """One number in place of all those along these axes."""
        highest = numbers.max(axis=tuple(axes), keepdims=True, initial=NONE)
        self._merge(numbers, highest)
        return np.asarray(highest.squeeze(axis=tuple(axes)))

    def _combined(self, arrays: list[Array]) -> Array:
        """One number in place of those at the same place in these arrays."""
        highest = np.asarray(reduce(np.maximum, arrays))
        for numbers in arrays:
            self._merge(numbers, highest)
        return highest

    def _collected(self, targets: Array, numbers: Array, shape: tuple[int, ...]) -> Array:
        """An array of that shape, with one number in place of all those that are sent to each flat position."""
        highest = np.full(prod(shape), NONE)
        np.maximum.at(highest, targets, numbers)
        self._merge(numbers, highest[targets])
        return highest.reshape(shape)

    def _merge(self, numbers: Array, others: Array) -> None:
        first, second = np.broadcast_arrays(self.groups_of(numbers), self.groups_of(others))
        differ = (first != second) & (first != NONE)
        if differ.any():
            size = len(self._group_of)
            links = sparse.coo_array((np.ones(differ.sum()), (first[differ], second[differ])), (size, size))
            self._group_of = connected_components(links, directed=False)[1][self._group_of]
