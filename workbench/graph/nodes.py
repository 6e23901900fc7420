"""Name, classify and run the nodes of a PyTensor graph.

The package recognises an operation by the name of its class, so that it need not import each one. The sets here gather
the names that several modules treat alike.
"""

from collections.abc import Iterable
from math import prod
from typing import Any

import numpy as np
from pytensor.graph.traversal import ancestors
from pytensor.tensor.basic import MakeVector
from pytensor.tensor.type import TensorType

from workbench.common.arrays import Array
from workbench.graph.pytensor_modes import Tensor

# These select, repeat or rearrange the elements of their first input, and change no value.
MOVES = {"DimShuffle", "Subtensor", "AdvancedSubtensor", "Reshape", "Alloc", "Split", "ExtractDiag", "Repeat"}
# These lay their inputs end to end.
JOINS = {"Join", "MakeVector"}
# These set, or add to, some elements of their first input. The second has the new values, and the rest are indices.
OVERWRITES = {"IncSubtensor", "AdvancedIncSubtensor"}
# These return their first input as it is.
PASSES_THROUGH = {"ViewOp", "Identity", "SpecifyShape", "DeepCopyOp", "TensorFromScalar", "ScalarFromTensor"}
# These do too, provided that their other inputs are true.
CHECKS = {"CheckParameterValue", "Assert", "CheckAndRaise"}
# These need the shape of their input, and none of its values.
SHAPES = {"Shape", "Shape_i"}
# These act element by element, although PyTensor does not class them as `Elemwise`.
COMPOSITE_ELEMENTWISE = {"LogAddExp", "XLogY", "XLog1PY"}


def op_name(variable: Tensor) -> str:
    """Return the name of the operation that makes a variable, or "NoneType" if it is an input or a constant.

    An elementwise or batched operation is named for what it wraps: "Exp", and not "Elemwise".
    """
    op: Any = variable.owner.op if variable.owner else None
    if is_elemwise(op):
        return type(op.scalar_op).__name__
    return type(getattr(op, "core_op", op)).__name__


def is_elemwise(op: object) -> bool:
    """Return whether an operation is PyTensor's wrapper that applies a scalar function to each element."""
    return type(op).__name__ == "Elemwise"


def is_foreign(node: Any) -> bool:
    """Return whether a node runs Python code from outside PyTensor, such as a solver, on arrays and nothing else."""
    operation = type(node.op)
    is_outside = not operation.perform.__module__.startswith("pytensor.") or operation.__name__ == "FromFunctionOp"
    return is_outside and all(isinstance(v.type, TensorType) for v in (*node.inputs, *node.outputs))


def is_continuous(variable: Tensor) -> bool:
    """Return whether a variable holds real numbers, and not integers or truth values."""
    return bool(variable.dtype.startswith("float"))


def is_distribution(variable: Tensor) -> bool:
    """Return whether a variable is a random one, named or not."""
    return op_name(variable).endswith("RV")


def inputs_of(variable: Tensor) -> list[Tensor]:
    """Return the inputs of the node that makes a variable. A constant or an input of the graph has none."""
    return variable.owner.inputs if variable.owner else []


def outputs_on(node: Any, inputs: list[Tensor]) -> list[Tensor]:
    """Return the outputs of a copy of the node that has these inputs, whose shapes may be other than its own."""
    outputs: list[Tensor] = node.clone_with_new_inputs(inputs, strict=False).outputs
    return outputs


def value_ancestors(graphs: Iterable[Tensor], blockers: Iterable[Tensor] = ()) -> set[Tensor]:
    """Return the variables whose values, and not merely whose shapes, the graphs depend on.

    The graphs themselves are included. So is any blocker that is reached, but the search goes no further than it.
    """
    graphs = list(graphs)
    shapes = [variable for variable in ancestors(graphs) if op_name(variable) in SHAPES]
    return set(ancestors(graphs, blockers=[*shapes, *blockers]))


def perform(node: Any, inputs: list[Any]) -> list[Any]:
    """Run one node on NumPy values, with nothing compiled, and return the values of its outputs."""
    storage: list[list[Any]] = [[None] for _ in node.outputs]
    if is_elemwise(node.op):
        # Left to itself, the operation prepares only the first node that it meets, and 1/2 may then come out as 0.
        node.op.prepare_node(node, None, None, "py")
    node.op.perform(node, inputs, storage)
    return [cell[0] for cell in storage]


def on_real_numbers(node: Any, source_count: int) -> Any:
    """Return a node that moves elements as this one does, but whose first inputs may hold any real numbers."""
    sources, others = node.inputs[:source_count], node.inputs[source_count:]
    if all(source.dtype == "float64" for source in sources):
        return node
    op = MakeVector("float64") if isinstance(node.op, MakeVector) else node.op
    return op.make_node(*(source.astype("float64") for source in sources), *others)


def indexed_axes(node: Any) -> dict[int, int]:
    """Return the axis that each array of whole numbers indexes in source[...], by its position among the indices."""
    if op_name(node.outputs[0]) != "AdvancedSubtensor" or any(v.dtype == "bool" for v in node.inputs[1:]):
        return {}
    return {entry: axis for axis, entry in enumerate(node.op.idx_list) if not isinstance(entry, slice)}


def index_origins(node: Any, position: int, source_shape: tuple[int, ...], indices: list[Any]) -> Array:
    """Return, for each element of source[indices], the flat position of the element of one index that picks it."""
    axis, index_shape = indexed_axes(node)[position], np.shape(indices[position])
    count = prod(index_shape)
    along_axis = np.expand_dims(np.arange(count), tuple(other for other in range(len(source_shape)) if other != axis))
    source = np.broadcast_to(along_axis, (*source_shape[:axis], count, *source_shape[axis + 1 :]))
    numbered = [*indices[:position], np.arange(count).reshape(index_shape), *indices[position + 1 :]]
    return np.asarray(perform(node, [source, *numbered])[0]).astype(int)
