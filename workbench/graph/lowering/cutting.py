"""Cut a graph at its linear predictors and its data, leaving only what happens within one row.

In the density of Poisson(exp(X @ beta)), the product X @ beta becomes a placeholder, which stands for an `Affine`
array. PyTensor's rewrites can then work on the small graph that is left, and never see or hash the data.

Two things must stay in that graph: what is nonlinear in the parameters, and whatever depends on the observed outcome,
even linearly, since simulation replaces the outcome. `Inspector.is_nonlinear_or_observed` tells both.

Before the cut, the graph is regrouped so that as much as possible falls within the predictors.
"""

from typing import Any, NamedTuple

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.replace import clone_replace
from pytensor.graph.traversal import ancestors, toposort

from workbench.common.arrays import Array
from workbench.graph.affine_array import Affine
from workbench.graph.inspector import Inspector, NotRowwiseError
from workbench.graph.nodes import PASSES_THROUGH, inputs_of, is_elemwise, op_name, outputs_on
from workbench.graph.pytensor_modes import Tensor

type Leaves = dict[Tensor, Affine | Array]  # what each placeholder stands for

_LARGEST_CONSTANT = 8  # values of an array that stays in the graph, where the rewrites can use them


def cut(graph: Tensor, inspector: Inspector) -> tuple[Tensor, Leaves]:
    """Return the graph on placeholders, and what each stands for. Raise `NotRowwiseError` if it has a sparse tensor."""
    # The inspector reads data as dense arrays, and a row's expression has no sparse operation. The general path has.
    if any(type(v.type).__name__ == "SparseTensorType" for v in ancestors([graph])):
        raise NotRowwiseError
    graph = _regrouped(graph, inspector)
    leaves: Leaves = {}
    replacements = {}
    pending = [graph]
    seen = set()
    while pending:
        variable = pending.pop()
        if variable in seen or not hasattr(variable.type, "dtype"):
            continue
        seen.add(variable)
        if not _is_leaf(variable, inspector):
            pending += inputs_of(variable)
            continue
        content = inspector.affine(variable) if inspector.is_affine(variable) else np.asarray(inspector.value(variable))
        if isinstance(content, Affine) or content.size > _LARGEST_CONSTANT:
            placeholder = pt.tensor(dtype=variable.dtype, shape=tuple(map(int, content.shape)))
            replacements[variable] = placeholder
            leaves[placeholder] = content
        else:
            replacements[variable] = pt.constant(content, dtype=variable.dtype)
    # A placeholder's type has its full shape, which that of the variable often lacks. Without `rebuild_strict` the
    # nodes that use it are made afresh for the new type, and so their shapes become known too.
    return clone_replace(graph, replacements, rebuild_strict=False), leaves


def _is_leaf(variable: Tensor, inspector: Inspector) -> bool:
    """Return whether the graph is cut at this variable, as a linear predictor or as data."""
    if inspector.is_nonlinear_or_observed(variable):
        return False
    if inspector.is_affine(variable) and _is_shift_or_scale(variable, inspector):
        return False  # Left to the rows, η, −η and η + offset share one predictor, and X is not copied.
    return isinstance(variable.type, pt.TensorType)


def _is_shift_or_scale(variable: Tensor, inspector: Inspector) -> bool:
    """Return whether an affine variable is another one plus data, or times a single number."""
    name, inputs = op_name(variable), inputs_of(variable)
    fixed = [v for v in inputs if inspector.is_fixed(v)]
    if len(inputs) - len(fixed) != 1:
        return False
    if name in ("Mul", "TrueDiv"):
        return all(np.size(inspector.value(v)) == 1 for v in fixed)
    return name in {"Add", "Sub", "Neg", "Cast", "DimShuffle", *PASSES_THROUGH}


def _regrouped(graph: Tensor, inspector: Inspector) -> Tensor:
    """Return a graph with the same values, from fewer predictors.

    (τ·z)[group] becomes τ·z[group], B @ (τ·z) becomes τ·(B @ z), and (u + a) + b·x becomes u + (a + b·x), where u is
    nonlinear.
    """
    rebuilt: dict[Tensor, Tensor] = {}
    for node in toposort([graph]):
        if not inspector.is_nonlinear_or_observed(node.outputs[0]):
            continue
        inputs = [rebuilt.get(v, v) for v in node.inputs]
        regrouped = _regrouped_node(node, inputs, inspector)
        if regrouped is not None:
            rebuilt[node.outputs[0]] = regrouped
        elif any(new is not old for new, old in zip(inputs, node.inputs, strict=True)):
            rebuilt.update(zip(node.outputs, outputs_on(node, inputs), strict=True))
    return rebuilt.get(graph, graph)


def _regrouped_node(node: Any, inputs: list[Tensor], inspector: Inspector) -> Tensor | None:
    """Return a node's output, regrouped and on these inputs, or None if no rule applies."""
    name = op_name(node.outputs[0])
    if name == "AdvancedSubtensor" and _indexes_a_vector_by_data(node, inspector):
        vector, index = inputs
        return _indexed_first(vector, index, inspector)
    if name == "Dot" or (name == "CumOp" and node.op.mode == "add"):
        return _with_scales_outside(node, inputs, inspector)
    if name == "Add":
        return _with_affine_summands_together(inputs, inspector)
    return None


def _indexes_a_vector_by_data(node: Any, inspector: Inspector) -> bool:
    if len(node.inputs) != 2:
        return False
    vector, index = node.inputs
    return bool(vector.ndim == index.ndim == 1) and inspector.is_fixed(index)


def _indexed_first(vector: Tensor, index: Tensor, inspector: Inspector) -> Tensor:
    """Return vector[index], with the indexing done before any elementwise operations that are not affine."""
    if inspector.is_nonlinear_or_observed(vector) and vector.owner:
        op, inputs = vector.owner.op, vector.owner.inputs
        if op_name(vector) in PASSES_THROUGH:
            return _indexed_first(inputs[0], index, inspector)
        if is_elemwise(op) and vector.type.shape != (1,):
            return op(*(v if v.type.shape == (1,) else _indexed_first(v, index, inspector) for v in inputs))
    return vector[index]


class _Scaled(NamedTuple):
    """A scalar, which may be nonlinear, times an array that is fixed or affine."""

    scale: Tensor
    array: Tensor


def _with_scales_outside(node: Any, inputs: list[Tensor], inspector: Inspector) -> Tensor | None:
    """Return a linear operation L on Σ sᵢ·aᵢ as Σ sᵢ·L(aᵢ), or None if its input is no such sum."""
    varying = [v for v in inputs if not inspector.is_fixed(v)]
    if len(varying) != 1:
        return None
    (operand,) = varying
    summands = _scaled_summands(operand, inspector)
    if not summands:
        return None
    zeros = pt.zeros(inspector.shape(operand))

    def applied_to(array: Tensor) -> Tensor:
        # `second` broadcasts the array to the shape of the zeros, as the sum did: L needs an operand of full size.
        return node.op(*(pt.second(zeros, array) if v is operand else v for v in inputs))

    return pt.add(*(scale * applied_to(array) for scale, array in summands))


def _scaled_summands(variable: Tensor, inspector: Inspector) -> list[_Scaled]:
    """Return a variable as a sum of scaled arrays, or an empty list if it is no such sum."""
    if not inspector.is_nonlinear_or_observed(variable):
        return [_Scaled(1.0, variable)]
    if all(variable.type.broadcastable):
        return [_Scaled(variable.squeeze(), pt.ones(variable.type.shape))]
    name, inputs = op_name(variable), inputs_of(variable)
    if name in PASSES_THROUGH:
        return _scaled_summands(inputs[0], inspector)
    if name == "DimShuffle":
        return [_Scaled(scale, variable.owner.op(array)) for scale, array in _scaled_summands(inputs[0], inspector)]
    if name == "Add":
        by_input = [_scaled_summands(v, inspector) for v in inputs]
        if all(by_input):
            return [summand for summands in by_input for summand in summands]
    if name == "Mul":
        arrays = [v for v in inputs if not all(v.type.broadcastable)]
        if len(arrays) == 1:
            scalars = [v.squeeze() for v in inputs if v is not arrays[0]]
            return [_Scaled(pt.mul(scale, *scalars), array) for scale, array in _scaled_summands(arrays[0], inspector)]
    return []


def _with_affine_summands_together(inputs: list[Tensor], inspector: Inspector) -> Tensor | None:
    """Return a sum with its affine terms added first among themselves, or None if it has fewer than two."""
    summands = []
    for variable in inputs:
        if op_name(variable) == "Add" and inspector.is_nonlinear_or_observed(variable):
            summands += variable.owner.inputs
        else:
            summands.append(variable)
    affine = [v for v in summands if inspector.is_affine(v)]
    if len(affine) < 2:
        return None
    others = [v for v in summands if not inspector.is_affine(v)]
    return pt.add(*others, pt.add(*affine))
