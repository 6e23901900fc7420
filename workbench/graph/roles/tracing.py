"""Follow the values of one free variable forward through a graph, to the rows that they enter.

Each value starts with its own position as a tag. An operation that moves elements moves their tags. Where several tags
meet in one element, as in a sum, the element keeps the highest, and all of them are merged into one group. So an
element never needs more than one tag, and a trace costs about as much as one evaluation of the graph.

For example, u has the tags [0, 1, 2], and `u[[0, 0, 1]] + u[[0, 0, 2]]` has [0, 0, 2], with 1 and 2 in one group.
"""

from collections.abc import Sequence
from functools import reduce
from math import prod
from typing import Any

import numpy as np
from pytensor.graph.traversal import ancestors, toposort
from pytensor.tensor.subtensor import AdvancedSubtensor, Subtensor
from pytensor.tensor.type import TensorType
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from workbench.common.arrays import Array
from workbench.graph.affine_array import flat_positions
from workbench.graph.inspector import Inspector
from workbench.graph.nodes import (
    CHECKS,
    COMPOSITE_ELEMENTWISE,
    JOINS,
    MOVES,
    OVERWRITES,
    PASSES_THROUGH,
    SHAPES,
    index_origins,
    indexed_axes,
    is_distribution,
    is_elemwise,
    on_real_numbers,
    op_name,
    outputs_on,
    perform,
)
from workbench.graph.observed_variables import arguments, family_of
from workbench.graph.pytensor_modes import Tensor

NONE = -1  # the tag, and the group, of an element that no value enters
MATRIX_PRODUCTS = {"Dot", "StructuredDot"}
_REDUCTIONS = {"Sum", "Prod", "Max", "Min", "All", "Any", "LogSumExp"}
_ALONG_AN_AXIS = {"Softmax", "LogSoftmax", "CumOp", "SortOp"}
_COMPOSITIONS = ("multinomial", "dirichletmultinomial", "dirichlet")  # whose last axis is one observation


class Trace:
    """The tags that one free variable, `rv`, leaves on the variables of a model's graph."""

    def __init__(self, model: Any, inspector: Inspector, rv: Tensor) -> None:
        self._model = model
        self._inspector = inspector
        positions = flat_positions(inspector.shape(rv))
        self._group_of_tag = positions.ravel()
        self._tags: dict[Tensor, Array] = {rv: positions}  # only of the variables that some value enters
        self._visited = {rv, *model.observed_RVs}

    def groups_of(self, tags: Array) -> Array:
        """Return the group of each tag, after the merges so far."""
        return np.append(self._group_of_tag, NONE)[tags]  # The tag NONE picks the appended entry.

    def into(self, graph: Tensor) -> Array:
        """Follow the values into a graph, and return the tag of each of its elements."""
        # A check of a distribution's arguments looks at all the rows together, and yet changes none of their values.
        checks = (v.owner for v in ancestors([graph], blockers=self._visited) if op_name(v) in CHECKS)
        conditions = [condition for check in checks for condition in check.inputs[1:]]
        for node in toposort([graph], blockers=self._visited.union(conditions)):
            for output in node.outputs:
                is_entered = any(v in self._tags for v in node.inputs) and op_name(output) not in SHAPES
                if is_entered and isinstance(output.type, TensorType) and self._has_value(output):
                    tags = self._step(output)
                    if (tags != NONE).any():
                        self._tags[output] = tags
                self._visited.add(output)
        return self._tags_of(graph)

    def into_observations(self, rv: Tensor) -> Array:
        """Follow the values into an observed variable, and return the tag of each of its rows.

        Each measurement of a multivariate outcome counts as a row, as it would if the data were written long.
        """
        if family_of(rv) in _COMPOSITIONS:
            return self._into_densities(rv)
        return self._into_values(rv)

    def _tags_of(self, variable: Tensor) -> Array:
        if variable in self._tags:
            return self._tags[variable]
        return np.broadcast_to(NONE, self._inspector.shape(variable))

    def _has_value(self, variable: Tensor) -> bool:
        """Return False for a distribution that is only a part of another, as in a mixture, and is never drawn."""
        return variable in self._model.free_RVs or not is_distribution(variable)

    def _are_fixed(self, variables: Sequence[Tensor]) -> bool:
        return all(map(self._inspector.is_fixed, variables))

    # Through distributions

    def _into_values(self, rv: Tensor) -> Array:
        """Return a tag for each value of a random variable: that of the density to which it belongs."""
        tags, shape = self._into_densities(rv), self._inspector.shape(rv)
        return np.broadcast_to(tags.reshape(tags.shape + (1,) * (len(shape) - tags.ndim)), shape)

    def _into_densities(self, rv: Tensor) -> Array:
        """Return a tag for each element of a random variable's log density."""
        shape = self._inspector.shape(rv)
        support_ndim = rv.owner.op.ndim_supp or 0
        return self._from_arguments(rv, shape[: len(shape) - support_ndim])

    def _from_arguments(self, rv: Tensor, row_shape: tuple[int, ...]) -> Array:
        """Combine the tags of a distribution's arguments. Their leading axes are the rows', and the rest are pooled."""
        by_argument = [np.full(row_shape, NONE)]
        for argument in arguments(rv):
            if not self._has_value(argument) and argument not in self._model.observed_RVs:
                by_argument.append(self._from_arguments(argument, row_shape))
                continue
            tags = self.into(argument)
            if argument in self._tags:
                pooled = self._pooled(tags, range(len(row_shape), tags.ndim))
                by_argument.append(self._broadcast_or_pooled(pooled, row_shape))
        return self._combined(by_argument)

    # Through one operation

    def _step(self, output: Tensor) -> Array:
        """Return the tags of a node's output, from those of its inputs."""
        node, name = output.owner, op_name(output)
        entered = [v for v in node.inputs if v in self._tags]
        if output in self._model.free_RVs:  # A latent variable passes on what enters its distribution.
            return self._into_values(output)
        if name in CHECKS or name in PASSES_THROUGH:
            return self._tags_of(node.inputs[0])
        if is_elemwise(node.op) or name in COMPOSITE_ELEMENTWISE:
            return self._elementwise(output)
        if name in JOINS or name in MOVES or name in OVERWRITES:
            return self._rearranged(output, entered)
        if name in MATRIX_PRODUCTS and len(entered) == 1 and all(v.ndim == 2 for v in node.inputs):
            return self._matrix_product(*node.inputs)
        if name in _REDUCTIONS or name in _ALONG_AN_AXIS:
            return self._along_axes(output)
        if name == "Einsum":
            return self._through_inner_graph(output)
        return self._mixed(output, entered)

    def _rearranged(self, output: Tensor, entered: list[Tensor]) -> Array:
        """Return the tags after an operation that joins, selects or overwrites elements."""
        node, name = output.owner, op_name(output)
        if name in JOINS:
            return self._moved(output, len(node.inputs))
        if name in MOVES and entered == node.inputs[:1] and self._are_fixed(node.inputs[1:]):
            return self._moved(output, 1)
        if indexed_axes(node) and node.inputs[0] not in entered:
            return self._looked_up(node)
        if name in OVERWRITES and self._are_fixed(node.inputs[2:]):
            return self._moved(output, 2) if node.op.set_instead_of_inc else self._incremented(node)
        return self._mixed(output, entered)

    def _elementwise(self, output: Tensor) -> Array:
        name, inputs = op_name(output), output.owner.inputs
        inspector = self._inspector
        if name == "Second":
            tags = self._tags_of(inputs[1])
        elif name == "Switch" and inspector.is_fixed(inputs[0]):
            condition, if_true, if_false = inputs
            tags = np.where(inspector.value(condition), self._tags_of(if_true), self._tags_of(if_false))
        else:
            entering = [self._tags[v] for v in inputs if v in self._tags]
            if name == "Mul":  # A fixed zero keeps a value out of that element.
                for factor in filter(inspector.is_fixed, inputs):
                    is_zero = inspector.value(factor) == 0
                    entering = [np.where(is_zero, NONE, of_input) for of_input in entering]
            tags = self._combined(entering)
        return np.broadcast_to(tags, inspector.shape(output))

    def _moved(self, output: Tensor, source_count: int) -> Array:
        """Run the operation itself on the tags of its first inputs. The others are indices or shapes."""
        inputs = output.owner.inputs
        sources = [self._tags_of(v).astype(float) for v in inputs[:source_count]]
        moved = perform(
            on_real_numbers(output.owner, source_count), [*sources, *map(self._inspector.value, inputs[source_count:])]
        )
        return np.asarray(moved[output.index]).astype(int)

    def _looked_up(self, node: Any) -> Array:
        """Return the tags of source[indices], where only the indices have any, as in mean[label]."""
        source, *indices = node.inputs
        shape, values = self._inspector.shape(source), [self._inspector.value(v) for v in indices]
        entered = [position for position in indexed_axes(node) if indices[position] in self._tags]
        if len(entered) < sum(v in self._tags for v in indices):  # The end of a slice has one.
            return self._mixed(node.outputs[0], [v for v in indices if v in self._tags])
        return self._combined([self._tags[indices[i]].flat[index_origins(node, i, shape, values)] for i in entered])

    def _incremented(self, node: Any) -> Array:
        """Return the tags after base[indices] += increment."""
        base, increment, *indices = node.inputs
        tags = self._tags_of(base)
        indexing = Subtensor if op_name(node.outputs[0]) == "IncSubtensor" else AdvancedSubtensor
        selection = indexing(node.op.idx_list).make_node(base, *indices)
        (targets,) = perform(selection, [flat_positions(tags.shape), *map(self._inspector.value, indices)])
        added = self._collected(targets.astype(int), self._tags_of(increment), tags.shape)
        return self._combined([tags, added])

    def _matrix_product(self, left: Tensor, right: Tensor) -> Array:
        """Return the tags of left @ right, only one of which has any."""
        if right in self._tags:
            return self._premultiplied(left, self._tags[right], transpose=False)
        return self._premultiplied(right, self._tags[left].T, transpose=True).T

    def _premultiplied(self, matrix: Tensor, tags: Array, transpose: bool) -> Array:
        """Return the tags after a product with a matrix. A zero in a fixed matrix keeps a value out of that row."""
        height = self._inspector.shape(matrix)[1 if transpose else 0]
        shape = (height, tags.shape[1])
        if self._inspector.is_fixed(matrix):
            values = self._inspector.value(matrix)
            if transpose:
                values = values.T
            if sparse.issparse(values) or not values.all():
                rows, columns = values.nonzero()
                return self._collected(flat_positions(shape)[rows], tags[columns], shape)
        return np.broadcast_to(self._pooled(tags, [0]), shape)

    def _along_axes(self, output: Tensor) -> Array:
        """Return the tags after an operation that mixes all the elements along some axes."""
        tags = self._tags_of(output.owner.inputs[0])
        axis = getattr(output.owner.op, "axis", None)
        axes = tuple(range(tags.ndim)) if axis is None else tuple(map(int, np.atleast_1d(axis)))
        pooled = self._pooled(tags, axes)
        if op_name(output) in _REDUCTIONS:
            return pooled
        with_axes_kept = pooled.reshape(tags.max(axis=axes, keepdims=True).shape)
        return self._broadcast_or_pooled(with_axes_kept, self._inspector.shape(output))

    def _through_inner_graph(self, output: Tensor) -> Array:
        """Return the tags after an operation that is itself a graph, by building that graph on the node's inputs."""
        inner = output.owner.op.fgraph.unfreeze()
        outer = dict(zip(inner.inputs, output.owner.inputs, strict=True))
        for node in inner.toposort():
            outputs = outputs_on(node, [outer.get(v, v) for v in node.inputs])
            outer.update(zip(node.outputs, outputs, strict=True))
        return self.into(outer[inner.outputs[output.index]])

    def _mixed(self, output: Tensor, entered: list[Tensor]) -> Array:
        """Return the tags after any other operation, which is taken to mix all but the axes that it is batched over."""
        op, shape = output.owner.op, self._inspector.shape(output)
        batch_ndim = op.batch_ndim(output.owner) if type(op).__name__ == "Blockwise" else 0
        pooled = self._combined([self._pooled(self._tags[v], range(batch_ndim, v.ndim)) for v in entered])
        return np.broadcast_to(pooled.reshape(pooled.shape + (1,) * (len(shape) - batch_ndim)), shape)

    # Where tags meet

    def _pooled(self, tags: Array, axes: Sequence[int]) -> Array:
        """Return one tag in place of all those along some axes."""
        highest = tags.max(axis=tuple(axes), keepdims=True, initial=NONE)
        self._merge(tags, highest)
        return np.asarray(highest.squeeze(axis=tuple(axes)))

    def _broadcast_or_pooled(self, tags: Array, shape: tuple[int, ...]) -> Array:
        """Broadcast the tags to a shape. If they do not fit it, pool them all first."""
        try:
            return np.broadcast_to(tags, shape)
        except ValueError:
            return np.broadcast_to(self._pooled(tags, range(tags.ndim)), shape)

    def _combined(self, arrays: list[Array]) -> Array:
        """Return one tag in place of those at the same position in several arrays."""
        highest = np.asarray(reduce(np.maximum, arrays))
        for tags in arrays:
            self._merge(tags, highest)
        return highest

    def _collected(self, targets: Array, tags: Array, shape: tuple[int, ...]) -> Array:
        """Return an array of this shape, with one tag in place of all those that are sent to each flat position."""
        highest = np.full(prod(shape), NONE)
        np.maximum.at(highest, targets, tags)
        self._merge(tags, highest[targets])
        return highest.reshape(shape)

    def _merge(self, tags: Array, others: Array) -> None:
        """Join the group of each tag to that of the other at its position."""
        first, second = np.broadcast_arrays(self.groups_of(tags), self.groups_of(others))
        differ = (first != second) & (first != NONE)
        if differ.any():
            size = len(self._group_of_tag)
            links = sparse.coo_array((np.ones(differ.sum()), (first[differ], second[differ])), (size, size))
            _, merged_group = connected_components(links, directed=False)
            self._group_of_tag = merged_group[self._group_of_tag]
