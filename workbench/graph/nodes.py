"""The nodes of a graph."""

from collections.abc import Iterable
from typing import Any

from pytensor.graph.traversal import ancestors

from workbench.graph.pytensor_modes import Tensor

MOVES = {"DimShuffle", "Subtensor", "AdvancedSubtensor", "Reshape", "Alloc", "Split", "ExtractDiag", "Repeat"}
SHAPES = {"Shape", "Shape_i"}
OVERWRITES = {"IncSubtensor", "AdvancedIncSubtensor"}
PASSES_THROUGH = {"ViewOp", "Identity", "SpecifyShape", "DeepCopyOp", "TensorFromScalar", "ScalarFromTensor"}


def op_name(variable: Tensor) -> str:
    """The name of the operation that makes a variable; of an elementwise or batched one, its core's."""
    op = variable.owner.op if variable.owner else None
    if type(op).__name__ == "Elemwise":
        return type(op.scalar_op).__name__  # type: ignore[union-attr]
    return type(getattr(op, "core_op", op)).__name__


def value_ancestors(graphs: Iterable[Tensor], blockers: Iterable[Tensor] = ()) -> set[Tensor]:
    """The ancestors whose values matter, not just their shapes."""
    graphs = list(graphs)
    shapes = [v for v in ancestors(graphs) if op_name(v) in SHAPES]
    return set(ancestors(graphs, blockers=[*shapes, *blockers]))


def perform(node: Any, inputs: list[Any]) -> list[Any]:
    storage: list[list[Any]] = [[None] for _ in node.outputs]
    if type(node.op).__name__ == "Elemwise":  # left to itself it prepares only its first node, and 1/2 is then 0
        node.op.prepare_node(node, None, None, "py")
    node.op.perform(node, inputs, storage)
    return [cell[0] for cell in storage]
