"""Cut a graph at its linear predictors and its data, leaving only what happens within one row."""

from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.replace import clone_replace
from pytensor.graph.traversal import ancestors, toposort

from workbench.common.arrays import Array
from workbench.graph.affine import PASSES_THROUGH, Affine, Inspector, Kind, NotRowwiseError, op_name
from workbench.graph.pytensor_modes import Tensor

type Leaves = dict[Tensor, Affine | Array]


def cut(graph: Tensor, inspector: Inspector) -> tuple[Tensor, Leaves]:
    """The graph on placeholders, and what each stands for. PyTensor's rewrites then never see, or hash, the data."""
    if any(type(v.type).__name__ == "SparseTensorType" for v in ancestors([graph])):
        raise NotRowwiseError
    graph = _regrouped(graph, inspector)
    leaves: Leaves = {}
    replacements = {}
    pending, seen = [graph], set()
    while pending:
        variable = pending.pop()
        if variable in seen or not hasattr(variable.type, "dtype"):
            continue
        seen.add(variable)
        kind = inspector.kind(variable)
        if kind is Kind.OTHER or (kind is Kind.AFFINE and _is_shift_or_scale(variable, inspector)):
            pending += variable.owner.inputs if variable.owner else []
        elif isinstance(variable.type, pt.TensorType):
            content = inspector.affine(variable) if kind is Kind.AFFINE else np.asarray(inspector.value(variable))
            if isinstance(content, Affine) or content.size > 8:
                replacements[variable] = pt.tensor(dtype=variable.dtype, shape=tuple(map(int, content.shape)))
                leaves[replacements[variable]] = content
            else:
                replacements[variable] = pt.constant(content, dtype=variable.dtype)
        elif variable.owner:
            pending += variable.owner.inputs
    return clone_replace(graph, replacements, rebuild_strict=False), leaves


def _is_shift_or_scale(variable: Tensor, inspector: Inspector) -> bool:
    """Whether it is better left to the rows: then η, −η and η + offset share one predictor, and X is not copied."""
    name = op_name(variable)
    inputs = variable.owner.inputs if variable.owner else []
    fixed = [v for v in inputs if inspector.kind(v) is Kind.FIXED]
    if len(inputs) - len(fixed) != 1:
        return False
    if name in ("Mul", "TrueDiv"):
        return all(np.size(inspector.value(v)) == 1 for v in fixed)
    return name in {"Add", "Sub", "Neg", "Cast", "DimShuffle", *PASSES_THROUGH}


def _regrouped(graph: Tensor, inspector: Inspector) -> Tensor:
    """The same values from fewer predictors.

    (τ·z)[group] becomes τ·z[group], B @ (τ·z) becomes τ·(B @ z), and (u + a) + b·x becomes u + (a + b·x).
    """
    new: dict[Tensor, Tensor] = {}
    for node in toposort([graph]):
        output, inputs = node.outputs[0], [new.get(v, v) for v in node.inputs]
        if inspector.kind(output) is not Kind.OTHER:
            continue
        if _picks_rows(node, inspector):
            new[output] = _gathered(inputs[0], inputs[1], inspector)
        elif (scaled := _scales_outside(node, inputs, inspector)) is not None:
            new[output] = scaled
        elif op_name(output) == "Add" and (regrouped := _affine_summands_last(inputs, inspector)) is not None:
            new[output] = regrouped
        elif any(a is not b for a, b in zip(inputs, node.inputs, strict=True)):
            new.update(zip(node.outputs, node.clone_with_new_inputs(inputs, strict=False).outputs, strict=True))
    return new.get(graph, graph)


def _picks_rows(node: Any, inspector: Inspector) -> bool:
    if op_name(node.outputs[0]) != "AdvancedSubtensor" or len(node.inputs) != 2:
        return False
    source, index = node.inputs
    return bool(source.ndim == index.ndim == 1 and inspector.kind(index) is Kind.FIXED)


def _gathered(source: Tensor, index: Tensor, inspector: Inspector) -> Tensor:
    if inspector.kind(source) is Kind.OTHER and source.owner:
        if op_name(source) in PASSES_THROUGH:
            return _gathered(source.owner.inputs[0], index, inspector)
        if type(source.owner.op).__name__ == "Elemwise" and source.type.shape != (1,):
            parts = (v if v.type.shape == (1,) else _gathered(v, index, inspector) for v in source.owner.inputs)
            return source.owner.op(*parts)
    return source[index]


def _scales_outside(node: Any, inputs: list[Tensor], inspector: Inspector) -> Tensor | None:
    moving = [v for v in inputs if inspector.kind(v) is not Kind.FIXED]
    is_linear = op_name(node.outputs[0]) == "Dot" or (op_name(node.outputs[0]) == "CumOp" and node.op.mode == "add")
    if not is_linear or len(moving) != 1 or not (parts := _scaled_parts(moving[0], inspector)):
        return None
    whole = pt.zeros(inspector.shape(moving[0]))
    return pt.add(
        *(scale * node.op(*(pt.second(whole, part) if v is moving[0] else v for v in inputs)) for scale, part in parts)
    )


def _scaled_parts(variable: Tensor, inspector: Inspector) -> list[tuple[Any, Tensor]]:
    """The variable as a sum of scalars times what is affine; nothing if it is no such sum."""
    name, inputs = op_name(variable), variable.owner.inputs if variable.owner else []
    if inspector.kind(variable) is not Kind.OTHER:
        return [(1.0, variable)]
    if all(variable.type.broadcastable):
        return [(variable.squeeze(), pt.ones(variable.type.shape))]
    if name in PASSES_THROUGH or name == "DimShuffle":
        parts = _scaled_parts(inputs[0], inspector)
        return [(scale, variable.owner.op(part) if name == "DimShuffle" else part) for scale, part in parts]
    if name == "Add" and all(found := [_scaled_parts(v, inspector) for v in inputs]):
        return [part for parts in found for part in parts]
    if name == "Mul" and len(arrays := [v for v in inputs if not all(v.type.broadcastable)]) == 1:
        factors = [v.squeeze() for v in inputs if v is not arrays[0]]
        return [(pt.mul(scale, *factors), part) for scale, part in _scaled_parts(arrays[0], inspector)]
    return []


def _affine_summands_last(inputs: list[Tensor], inspector: Inspector) -> Tensor | None:
    def is_open_sum(v: Tensor) -> bool:
        return op_name(v) == "Add" and inspector.kind(v) is Kind.OTHER

    parts = [part for v in inputs for part in (v.owner.inputs if is_open_sum(v) else [v])]
    affine = [part for part in parts if inspector.kind(part) is Kind.AFFINE]
    if len(affine) < 2:
        return None
    return pt.add(*(part for part in parts if inspector.kind(part) is not Kind.AFFINE), pt.add(*affine))
