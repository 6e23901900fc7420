"""New outcomes for many points at once."""

from collections.abc import Iterator
from math import prod
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.shape_utils import change_dist_size
from pymc.exceptions import NotConstantValueError
from pymc.logprob.utils import replace_rvs_by_values
from pymc.pytensorf import constant_fold, find_rng_nodes, reseed_rngs
from pytensor.graph.basic import Apply
from pytensor.graph.replace import clone_replace, vectorize_graph
from pytensor.graph.traversal import ancestors, toposort
from pytensor.tensor.random.op import RandomVariable
from pytensor.tensor.random.type import RandomType

from workbench.common.arrays import Array
from workbench.graph.affine import SHAPES, Kind, op_name
from workbench.graph.pytensor_modes import LazyFunction, Tensor, interpreting
from workbench.graph.reading.model_graph import ModelGraph

_CELLS_AT_ONCE = 4_000_000
_LOOP_COST = 300  # a step of a loop in Python, in values drawn


class Predictive:
    """Of one observed variable, given the other outcomes and some free variables. The rest are drawn anew.

    What those determine is worked out as terms, and PyMC's own graph does the drawing.
    """

    def __init__(self, graph: ModelGraph, rv: Tensor, given: list[Tensor]) -> None:
        model, builder = graph.model, graph.builder
        self.shape, self._to_pymc = builder.inspector.shape(model.rvs_to_values[rv]), graph.compiled.to_pymc
        with interpreting():
            values = {v: model.rvs_to_values[v] for v in (*given, *model.observed_RVs) if v is not rv}
            (outcome,) = replace_rvs_by_values([rv], rvs_to_values=values, rvs_to_transforms=model.rvs_to_transforms)
            parts = _not_random(outcome)
            arguments = [v for v in parts if builder.inspector.kind(v) is not Kind.FIXED]
            # What is fixed may still ask a free variable for its shape.
            sizes = (v for v in set(parts) - set(arguments) if not builder.start.keys().isdisjoint(ancestors([v])))
            known = {v: pt.constant(builder.inspector.value(v), dtype=v.dtype) for v in sizes}
            self._inputs = [pt.tensor(dtype=v.dtype, shape=builder.inspector.shape(v)) for v in arguments]
            self._terms = [builder.values(v) for v in arguments]
            cut = clone_replace(outcome, known | dict(zip(arguments, self._inputs, strict=True)), rebuild_strict=False)
            self._one = builder.detached([cut])[0][0]
            self._many = _for_many(self._one, self._inputs)
        self._size = max([prod(self.shape), *(term.length for term in self._terms)])
        # Of one draw, in values.
        self.cost = max(self._size * rv.owner.op.ndim_supp, prod(self.shape)) * (1 if self._many else _LOOP_COST)

    def __call__(self, points: Array, rng: np.random.Generator) -> Array:
        """Raises NotImplementedError or ValueError for a distribution that has no way to draw."""
        function = self._many or LazyFunction(self._inputs, [self._one])
        function.prepare()
        reseed_rngs(find_rng_nodes(function.outputs), int(rng.integers(2**62)))
        found = []
        for block in np.array_split(self._to_pymc(points), 1 + len(points) * self._size // _CELLS_AT_ONCE):
            arguments = [
                term.rows(block).reshape(len(block), *v.type.shape).astype(v.dtype)
                for term, v in zip(self._terms, self._inputs, strict=True)
            ]
            if self._many:
                found.append(function(np.zeros(len(block), "int8"), *arguments)[0])
            else:
                found.append(np.array([function(*(a[i] for a in arguments))[0] for i in range(len(block))]))
        return np.concatenate(found).reshape(len(points), *self.shape)


def cdf_on_rows(graph: ModelGraph, distribution: Tensor, values: Array, x: Array, rows: Array) -> Array:
    """At PyMC's own coordinates. Raises NotImplementedError where PyMC does not know that function."""
    with interpreting():
        log_cdf = pm.logcdf(distribution, graph.builder.outcome(values), warn_rvs=False)
    return np.exp(graph.builder.on_rows(log_cdf, x, rows))


def _is_draw(node: Any) -> bool:
    return any(isinstance(v.type, RandomType) for v in node.inputs)


def _not_random(outcome: Tensor) -> list[Tensor]:
    """The largest parts of its graph that hold no random draw."""
    random, found = set[Tensor](), dict[Tensor, None]()
    for node in toposort([outcome]):
        if _is_draw(node) or not random.isdisjoint(node.inputs):
            random.update(node.outputs)
            found |= {v: None for v in node.inputs if v not in random and isinstance(v.type, pt.TensorType)}
    return list(found)


def _for_many(outcome: Tensor, inputs: list[Tensor]) -> LazyFunction | None:
    """A function of a zero for each point, and of the inputs with a leading axis for the points."""
    zero, zeros = pt.scalar(dtype="int8"), pt.vector(dtype="int8")
    stacked = {v: pt.tensor(dtype=v.dtype, shape=(None, *v.type.shape)) for v in inputs}
    try:
        if any(map(_loops, ancestors([outcome]))):
            many = _series(outcome, stacked, zeros)
        else:
            many = vectorize_graph(_opened([outcome], zero, {})[0], {zero: zeros, **stacked})
    except (AttributeError, NotConstantValueError, NotImplementedError, TypeError, ValueError):
        return None
    return LazyFunction([zeros, *stacked.values()], [many]) if many.ndim == outcome.ndim + 1 else None


def _loops(variable: Tensor) -> bool:
    if not variable.owner or not _is_draw(variable.owner):
        return False
    return op_name(variable) == "Scan" or any(map(_loops, ancestors(getattr(variable.owner.op, "inner_outputs", []))))


def _series(outcome: Tensor, stacked: dict[Tensor, Tensor], zeros: Tensor) -> Tensor:
    """PyMC builds such a distribution's loop anew for another size, and takes its arguments as it finds them."""
    node = outcome.owner
    if sum(map(_is_draw, toposort([outcome]))) > 2 or op_name(outcome) not in ("AutoRegressiveRV", "GARCH11RV"):
        raise NotImplementedError
    inputs = [stacked.get(v, v) for v in node.inputs]
    if any(not stacked.keys().isdisjoint(ancestors([v])) for v in inputs):
        raise NotImplementedError
    unchecked = Apply(node.op, inputs, [v.type() for v in node.outputs]).outputs[outcome.index]
    return change_dist_size(unchecked, (zeros.shape[0], *outcome.shape[:-1]))


def _opened(graphs: list[Tensor], zero: Tensor, given: dict[Tensor, Tensor]) -> list[Tensor]:
    """With fixed shapes and only elementary draws. Each depends on the zero, so that no two points share one."""
    new = dict(given)
    for node in toposort(graphs):
        inputs = [new.get(v, v) for v in node.inputs]
        if isinstance(node.op, RandomVariable):
            outputs = list(_drawn(node, inputs, zero))
        elif _is_draw(node):
            inner = node.op.fgraph.unfreeze()
            outputs = _opened(inner.outputs, zero, dict(zip(inner.inputs, inputs, strict=True)))
        else:
            outputs = node.clone_with_new_inputs(inputs, strict=False).outputs
        if op_name(node.outputs[0]) in SHAPES:
            outputs = [pt.constant(constant_fold(outputs)[0])]
        new.update(zip(node.outputs, outputs, strict=True))
    return [new.get(v, v) for v in graphs]


def _drawn(node: Any, inputs: list[Tensor], zero: Tensor) -> Iterator[Tensor]:
    stream, arguments = pt.random.shared_rng(seed=0), inputs[2:]
    if not arguments:
        raise NotImplementedError
    (whole,) = constant_fold([node.op.make_node(stream, *inputs[1:]).outputs[1].shape])
    shape = tuple(map(int, whole[: len(whole) - node.op.ndim_supp]))
    yield stream
    if op_name(node.outputs[1]) == "CategoricalRV":  # PyTensor draws these one at a time
        uniform = pt.random.uniform(zero, 1, size=shape, rng=stream, return_next_rng=True)[1]
        yield (uniform[..., None] > arguments[0].cumsum(axis=-1)[..., :-1]).sum(axis=-1)
    else:
        yield node.op.make_node(stream, shape, arguments[0] + zero, *arguments[1:]).outputs[1]
