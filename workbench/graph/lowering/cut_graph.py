"""Answer questions about a graph that has been cut: what varies in it, its shapes, and which element a row needs.

A row's need is a flat position in some variable. The needs of all the rows together are `Positions`.
"""

from math import prod
from typing import Any

import numpy as np
from pymc.exceptions import NotConstantValueError
from pymc.pytensorf import constant_fold
from pytensor.graph.traversal import toposort

from workbench.common.arrays import Array
from workbench.graph.affine_array import Affine, flat_positions
from workbench.graph.inspector import Inspector, NotRowwiseError
from workbench.graph.lowering.cutting import Leaves
from workbench.graph.nodes import SHAPES, op_name, perform
from workbench.graph.pytensor_modes import Tensor

# The flat position that each row needs, or −1 for a row that needs none. A single position serves all the rows.
# None, the commonest case, means that row i needs position i.
type Positions = Array | None


class CutGraph:
    """The fixed facts about a graph on placeholders, whose term will have `length` rows."""

    def __init__(self, graph: Tensor, leaves: Leaves, outcome: Tensor | None, length: int) -> None:
        self.leaves = leaves
        self.outcome = outcome
        self.length = length
        self.first_position = np.zeros(1, int)
        data = {v: content for v, content in leaves.items() if not isinstance(content, Affine)}
        self._data = Inspector({}, data)
        self._varying = {outcome, *(leaves.keys() - data.keys())}
        self._shapes: dict[Tensor, tuple[int, ...]] = {}
        self._interned = {self.first_position.tobytes(): self.first_position}
        self.include(graph)

    def include(self, graph: Tensor) -> None:
        """Work out which variables vary in a further graph on the same placeholders."""
        for node in toposort([graph]):
            if not self._varying.isdisjoint(node.inputs) and op_name(node.outputs[0]) not in SHAPES:
                self._varying.update(node.outputs)

    def varies(self, variable: Tensor) -> bool:
        """Return whether a variable depends on a linear predictor or on the outcome."""
        return variable in self._varying

    def shape(self, variable: Tensor) -> tuple[int, ...]:
        """Return a variable's shape. Raise `NotRowwiseError` if that depends on values."""
        declared = getattr(variable.type, "shape", ())
        if None not in declared:
            return tuple(declared)
        if variable not in self._shapes:
            try:
                self._shapes[variable] = tuple(map(int, constant_fold([variable.shape])[0]))
            except NotConstantValueError:
                raise NotRowwiseError from None
        return self._shapes[variable]

    def value(self, variable: Tensor) -> Any:
        """Return a variable's value. Raise `NotRowwiseError` if it varies."""
        if self.varies(variable):
            raise NotRowwiseError
        node = variable.owner
        if op_name(variable) in SHAPES:
            axis = getattr(node.op, "i", ...)  # Shape_i gives one axis, and Shape gives all.
            return np.array(self.shape(node.inputs[0]))[axis]
        if node and variable not in self._data.values:
            outputs = perform(node, [self.value(v) for v in node.inputs])
            self._data.values.update(zip(node.outputs, outputs, strict=True))
        return self._data.value(variable)

    def canonical(self, source: Tensor, positions: Array) -> Positions:
        """Return a position in `source` for each row, in the shortest form.

        Equal positions come back as one and the same object, so its `id` can serve as a key.
        """
        if (positions == positions[0]).all():
            positions = positions[:1]
        elif prod(self.shape(source)) == self.length and np.array_equal(positions, np.arange(self.length)):
            return None
        positions = positions.astype(int)
        return self._interned.setdefault(positions.tobytes(), positions)

    def before_broadcast(self, source: Tensor, shape: tuple[int, ...], at: Positions) -> Positions:
        """Return the positions in `source` that lie at `at` once it is broadcast to a shape."""
        source_shape = self.shape(source)
        if prod(source_shape) == 1:
            return self.first_position
        if prod(source_shape) == prod(shape):
            return at
        return self.canonical(source, entries_at(np.broadcast_to(flat_positions(source_shape), shape), at))

    def origins(self, moved: Tensor, indices: list[Any]) -> Array:
        """Return where each element of a moved array was in the first input, given the values of the other inputs."""
        positions = flat_positions(self.shape(moved.owner.inputs[0]))
        return np.asarray(perform(moved.owner, [positions, *indices])[moved.index]).astype(int)

    def starts(self, parts: list[Tensor]) -> Array:
        """Return the flat position at which each part would start if they lay end to end."""
        return np.cumsum([0, *(prod(self.shape(part)) for part in parts)])[:-1]


def entries_at(table: Array, at: Positions) -> Array:
    """Return each row's entry in a table that has one for each element, and −1 for a row that needs none."""
    if at is None:
        return table.ravel()
    return np.where(at < 0, -1, table.flat[at])
