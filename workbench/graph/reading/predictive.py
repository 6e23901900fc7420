"""Draw new outcomes at many points at once, for posterior predictive checks and simulation.

PyMC would run the whole graph once for each point. Here the graph is cut where its randomness begins. The part before
the cut, such as a linear predictor, is evaluated as terms for a whole block of points. The part after it is PyMC's own
drawing, which is given a leading axis for the points if it can be, and otherwise runs in a loop.
"""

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
from workbench.graph.nodes import SHAPES, op_name, outputs_on
from workbench.graph.pytensor_modes import LazyFunction, Tensor, interpreting
from workbench.graph.reading.model_graph import ModelGraph
from workbench.graph.term_builder import TermBuilder

_CELLS_AT_ONCE = 4_000_000  # points × values, which bounds the memory of one block
_LOOP_COST = 300  # how many times more a value costs when the points are taken one by one


class Predictive:
    """The predictive distribution of one observed variable, given the other outcomes and some free variables.

    Parameters
    ----------
    rv
        The observed variable.
    given
        The free variables whose values are taken from each point. The others are drawn anew.

    Attributes
    ----------
    shape
        The shape of one draw.
    cost
        Roughly the work of one draw, in values drawn.
    """

    def __init__(self, graph: ModelGraph, rv: Tensor, given: list[Tensor]) -> None:
        model, builder = graph.model, graph.builder
        self.shape = builder.inspector.shape(model.rvs_to_values[rv])
        self._to_pymc = graph.compiled.to_pymc
        with interpreting():
            values = {v: model.rvs_to_values[v] for v in (*given, *model.observed_RVs) if v is not rv}
            (outcome,) = replace_rvs_by_values([rv], rvs_to_values=values, rvs_to_transforms=model.rvs_to_transforms)
            nonrandom = _nonrandom_inputs(outcome)
            arguments = [v for v in nonrandom if not builder.inspector.is_fixed(v)]
            constants = _shapes_as_constants(set(nonrandom) - set(arguments), builder)
            self._inputs = [pt.tensor(dtype=v.dtype, shape=builder.inspector.shape(v)) for v in arguments]
            self._terms = [builder.values(v) for v in arguments]
            replacements = constants | dict(zip(arguments, self._inputs, strict=True))
            (self._one_draw,), _ = builder.detached([clone_replace(outcome, replacements, rebuild_strict=False)])
            self._batched = _batched_function(self._one_draw, self._inputs)
        self._cells_per_point = max([prod(self.shape), *(term.length for term in self._terms)])
        self.cost = max(self._cells_per_point * rv.owner.op.ndim_supp, prod(self.shape))
        if self._batched is None:
            self.cost *= _LOOP_COST

    def __call__(self, points: Array, rng: np.random.Generator) -> Array:
        """Return one draw at each of the points, which are rows in the compiled model's coordinates.

        Raise `NotImplementedError` or `ValueError` for a distribution that has no way to draw.
        """
        function = self._batched or LazyFunction(self._inputs, [self._one_draw])
        function.prepare()
        reseed_rngs(find_rng_nodes(function.outputs), int(rng.integers(2**62)))
        block_count = 1 + len(points) * self._cells_per_point // _CELLS_AT_ONCE
        draws = [self._draw_block(function, block) for block in np.array_split(self._to_pymc(points), block_count)]
        return np.concatenate(draws).reshape(len(points), *self.shape)

    def _draw_block(self, function: LazyFunction, points: Array) -> Array:
        arguments = [
            term.rows(points).reshape(len(points), *placeholder.type.shape).astype(placeholder.dtype)
            for term, placeholder in zip(self._terms, self._inputs, strict=True)
        ]
        if self._batched is not None:
            return np.asarray(function(np.zeros(len(points), "int8"), *arguments)[0])
        return np.array([function(*(argument[i] for argument in arguments))[0] for i in range(len(points))])


def cdf_on_rows(graph: ModelGraph, distribution: Tensor, values: Array, x: Array, rows: Array) -> Array:
    """Return a distribution function at some rows of the values.

    Parameters
    ----------
    distribution
        An observed variable's distribution, as `ModelGraph.distribution` gives it.
    values
        A value for every row of that variable.
    x
        The point, in PyMC's own coordinates.
    rows
        The positions of the rows that are wanted.

    Raises
    ------
    NotImplementedError
        If PyMC does not know that distribution function.
    """
    with interpreting():
        log_cdf = pm.logcdf(distribution, graph.builder.outcome(values), warn_rvs=False)
    return np.exp(graph.builder.on_rows(log_cdf, x, rows))


def _is_draw(node: Any) -> bool:
    return any(isinstance(v.type, RandomType) for v in node.inputs)


def _nonrandom_inputs(outcome: Tensor) -> list[Tensor]:
    """Return the largest parts of a graph that hold no random draw."""
    random: set[Tensor] = set()
    inputs = []
    for node in toposort([outcome]):
        if _is_draw(node) or not random.isdisjoint(node.inputs):
            random.update(node.outputs)
            inputs += [v for v in node.inputs if v not in random and isinstance(v.type, pt.TensorType)]
    return list(dict.fromkeys(inputs))


def _shapes_as_constants(fixed: set[Tensor], builder: TermBuilder) -> dict[Tensor, Tensor]:
    """Return a constant for each of these fixed variables that still asks a free variable for its shape."""
    return {
        variable: pt.constant(builder.inspector.value(variable), dtype=variable.dtype)
        for variable in fixed
        if not builder.start.keys().isdisjoint(ancestors([variable]))
    }


def _batched_function(outcome: Tensor, inputs: list[Tensor]) -> LazyFunction | None:
    """Return a function that draws the outcome at many points, or None if its graph cannot be given that axis.

    The function takes a zero for each point, and then the inputs, each with a leading axis for the points. Every draw
    is made to depend on the zero. Otherwise a draw with fixed arguments would be made once, and shared by all points.
    """
    zero, zeros = pt.scalar(dtype="int8"), pt.vector(dtype="int8")
    stacked = {v: pt.tensor(dtype=v.dtype, shape=(None, *v.type.shape)) for v in inputs}
    try:
        if any(map(_draws_in_a_loop, ancestors([outcome]))):
            batched = _batched_series(outcome, stacked, zeros)
        else:
            (elementary,) = _with_elementary_draws([outcome], zero, {})
            batched = vectorize_graph(elementary, {zero: zeros, **stacked})
    except (AttributeError, NotConstantValueError, NotImplementedError, TypeError, ValueError):
        return None
    if batched.ndim != outcome.ndim + 1:
        return None
    return LazyFunction([zeros, *stacked.values()], [batched])


def _draws_in_a_loop(variable: Tensor) -> bool:
    if not variable.owner or not _is_draw(variable.owner):
        return False
    inner_outputs = getattr(variable.owner.op, "inner_outputs", [])
    return op_name(variable) == "Scan" or any(map(_draws_in_a_loop, ancestors(inner_outputs)))


def _batched_series(outcome: Tensor, stacked: dict[Tensor, Tensor], zeros: Tensor) -> Tensor:
    """Return an autoregression or a GARCH series for many points. Raise `NotImplementedError` for any other loop.

    PyMC builds such a distribution's loop anew for another size, and takes its arguments as it finds them.
    """
    node = outcome.owner
    draw_count = sum(map(_is_draw, toposort([outcome])))  # The series and its start are two.
    if draw_count > 2 or op_name(outcome) not in ("AutoRegressiveRV", "GARCH11RV"):
        raise NotImplementedError
    inputs = [stacked.get(v, v) for v in node.inputs]
    if any(not stacked.keys().isdisjoint(ancestors([v])) for v in inputs):
        raise NotImplementedError
    unchecked = Apply(node.op, inputs, [v.type() for v in node.outputs]).outputs[outcome.index]
    return change_dist_size(unchecked, (zeros.shape[0], *outcome.shape[:-1]))


def _with_elementary_draws(graphs: list[Tensor], zero: Tensor, replacements: dict[Tensor, Tensor]) -> list[Tensor]:
    """Return the graphs with compound distributions written out, shapes as constants, and each draw tied to `zero`."""
    rebuilt = dict(replacements)
    for node in toposort(graphs):
        inputs = [rebuilt.get(v, v) for v in node.inputs]
        if isinstance(node.op, RandomVariable):
            outputs = _elementary_draw(node, inputs, zero)
        elif _is_draw(node):
            inner = node.op.fgraph.unfreeze()
            outputs = _with_elementary_draws(inner.outputs, zero, dict(zip(inner.inputs, inputs, strict=True)))
        else:
            outputs = outputs_on(node, inputs)
        if op_name(node.outputs[0]) in SHAPES:
            outputs = [pt.constant(constant_fold(outputs)[0])]
        rebuilt.update(zip(node.outputs, outputs, strict=True))
    return [rebuilt.get(v, v) for v in graphs]


def _elementary_draw(node: Any, inputs: list[Tensor], zero: Tensor) -> list[Tensor]:
    """Return new outputs for a random variable's node: a stream of its own, and a draw of fixed size."""
    stream = pt.random.shared_rng(seed=0)
    _, size, *arguments = inputs
    if not arguments:
        raise NotImplementedError
    (full_shape,) = constant_fold([node.op.make_node(stream, size, *arguments).outputs[1].shape])
    shape = tuple(map(int, full_shape[: len(full_shape) - node.op.ndim_supp]))
    if op_name(node.outputs[1]) == "CategoricalRV":  # PyTensor draws these one at a time, and inversion is quicker.
        _, uniform = pt.random.uniform(zero, 1, size=shape, rng=stream, return_next_rng=True)
        draw = (uniform[..., None] > arguments[0].cumsum(axis=-1)[..., :-1]).sum(axis=-1)
    else:
        _, draw = node.op.make_node(stream, shape, arguments[0] + zero, *arguments[1:]).outputs
    return [stream, draw]
