"""Evaluate a graph's rows and their derivatives by JAX.

Write r(x, y) for the rows at the point x and the outcome y, and f(x) = Σ wᵢ·rᵢ for their weighted sum. No Hessian is
formed here. The methods give its products with directions, by forward differentiation of the reverse-mode gradient.

Laplace's approximation needs many derivatives in the latent variables alone, which are the last coordinates of x. So x
is passed as a head and a tail: JAX spends nothing on a derivative that it knows to be zero, and it knows that only of a
separate argument.
"""

from collections.abc import Callable
from math import ceil
from typing import Any

import numpy as np
from pytensor.compile.mode import JAX
from pytensor.graph.fg import FunctionGraph

from workbench.common.arrays import Array
from workbench.common.threads import in_parallel
from workbench.common.xla import compiled, footprint, load_jax
from workbench.graph.nodes import op_name
from workbench.graph.pytensor_modes import Tensor, interpreting

_POINTS_MEMORY = 4_000_000  # numbers in a block of points, which should stay near the cache
_DIRECTIONS_MEMORY = 400_000_000  # far more, since much of the work is shared among directions
_MOST_POINTS_IN_BLOCK = 256
_TAILS_IN_BLOCK = 200

type Layout = dict[Tensor, range]  # each input's coordinates in x


def translated(graph: Tensor, layout: Layout, *other_inputs: Tensor) -> Callable[..., Any]:
    """Return a graph as a JAX function of (head, tail, *other_inputs), where x is the head and then the tail."""
    jax = load_jax()
    from pytensor.link.jax.dispatch import jax_funcify

    jax.config.update("jax_enable_x64", True)  # That import sets it by PyTensor's floatX.
    with interpreting():
        function_graph = FunctionGraph([*layout, *other_inputs], [graph], clone=True)
        JAX.including("local_check_parameter_to_ninf_switch").optimizer.rewrite(function_graph)
        _settle_ties(function_graph)
        function = jax_funcify(function_graph)

    def of_coordinates(head: Any, tail: Any, *others: Any) -> Any:
        inputs = []
        for variable, coordinates in layout.items():
            if coordinates.start < len(head):
                values = head[coordinates.start : coordinates.stop]
            else:
                values = tail[coordinates.start - len(head) :][: len(coordinates)]
            inputs.append(values.reshape(variable.type.shape).astype(variable.dtype))
        return jax.numpy.asarray(function(*inputs, *others)[0])

    return of_coordinates


def _settle_ties(function_graph: FunctionGraph) -> None:
    """Make XLA work out each input of a maximum, a minimum or a clip only once.

    It would otherwise work a value out anew for each use, with other roundings. At a tie, such as a point's distance
    from itself, the parts of a derivative would then take different branches.
    """
    from pytensor.link.jax.ops import JAXOp

    barrier = load_jax().lax.optimization_barrier
    nodes = [node for node in function_graph.toposort() if op_name(node.outputs[0]) in ("Clip", "Maximum", "Minimum")]
    for node in nodes:
        for i, variable in enumerate(node.inputs):
            if variable.owner and variable.dtype == "float64":
                computed_once = JAXOp([variable.type], [variable.type], lambda values: (barrier(values),))(variable)
                function_graph.change_node_input(node, i, computed_once)


class ByJax:
    """The rows of one graph and their derivatives. Each function is compiled when it is first called.

    Several points or directions are passed as the rows of a matrix. A direction that is shorter than x lies in its last
    coordinates.
    """

    def __init__(self, rows: Tensor, layout: Layout, outcome: Tensor) -> None:
        self._jax = load_jax()
        self._rows = self._jax.jit(translated(rows, layout, outcome))  # It is traced once for all its derivatives.
        self._compiled: dict[tuple[Any, ...], Any] = {}
        self._footprint = 0  # the numbers that one evaluation holds in memory, once that is known

    def _compile(self, function: Callable[..., Any], *arguments: Array) -> Any:
        """Return a function compiled for arguments of these shapes. It is recognised again by its name."""
        key = (function.__name__, *(values.shape for values in arguments))
        if key not in self._compiled:
            with interpreting():
                self._compiled[key] = compiled(function, *arguments)
        return self._compiled[key]

    def _call(self, function: Callable[..., Any], *arguments: Array) -> Any:
        """Run a function compiled, and return its result or its tuple of results as NumPy arrays."""
        result = self._compile(function, *arguments)(*arguments)
        return tuple(map(np.array, result)) if isinstance(result, tuple) else np.array(result)

    def _blocks(self, vectors: Array, x: Array, y: Array, memory: int, most: int) -> list[Array]:
        """Split vectors into blocks of one size, so that one compilation serves. The last is filled up with zeros."""
        if not self._footprint:
            self._footprint = footprint(self._at, x, y)
        height = int(np.clip(memory // self._footprint, 1, most))
        block_count = ceil(len(vectors) / height)
        padded = np.pad(vectors, ((0, block_count * height - len(vectors)), (0, 0)))
        return np.split(padded, block_count)

    def _blocks_of_directions(self, directions: Array, x: Array, y: Array) -> list[Array]:
        return self._blocks(directions, x, y, _DIRECTIONS_MEMORY, len(directions))

    # JAX traces these three.

    def _at(self, x: Any, y: Any) -> Any:
        return self._rows(x, x[:0], y)

    def _total(self, head: Any, tail: Any, y: Any, weights: Any) -> Any:
        # A row of weight 0 counts for nothing, even if it is infinite.
        return self._jax.numpy.where(weights == 0, 0.0, weights * self._rows(head, tail, y)).sum()

    def _products(self, head: Any, tail: Any, y: Any, weights: Any, directions: Any) -> Any:
        in_tail = self._jax.value_and_grad(lambda tail: self._total(head, tail, y, weights))
        along_each = self._jax.vmap(lambda v: self._jax.jvp(in_tail, (tail,), (v,)), out_axes=(None, 0))
        (value, gradient), (_, products) = along_each(directions)
        return value, gradient, products

    def rows(self, x: Array, y: Array) -> Array:
        """Return the rows at one point."""
        return np.asarray(self._call(self._at, x, y))

    def rows_at(self, points: Array, y: Array) -> Array:
        """Return the rows at each of several points."""

        def at_each(block: Any, y: Any) -> Any:
            return self._jax.vmap(self._at, (0, None))(block, y)

        blocks = self._blocks(points, points[0], y, _POINTS_MEMORY, _MOST_POINTS_IN_BLOCK)
        function = self._compile(at_each, blocks[0], y)
        by_block = in_parallel(lambda block: np.asarray(function(block, y)), blocks)
        return np.concatenate(list(by_block))[: len(points)]

    def gradient(self, x: Array, y: Array, weights: Array) -> tuple[Array, Array]:
        """Return the weighted sum and its gradient."""

        def value_and_gradient(x: Any, y: Any, weights: Any) -> Any:
            return self._jax.value_and_grad(self._total)(x, x[:0], y, weights)

        value, gradient = self._call(value_and_gradient, x, y, weights)
        return value, gradient

    def at_tails(self, head: Array, tails: Array, y: Array, weights: Array) -> tuple[Array, Array, Array]:
        """Return the rows at points that share a head, and their sum's gradients in the head and in each tail.

        `weights` go by point and row. What depends on the head alone, such as a covariance's factor, is worked
        out once for a block of points.
        """

        def rows_and_gradient(head: Any, block: Any, y: Any, weights: Any) -> Any:
            def total(head: Any, block: Any) -> Any:
                rows = self._jax.vmap(self._rows, (None, 0, None))(head, block, y)
                return self._jax.numpy.where(weights == 0, 0.0, weights * rows).sum(), rows

            gradients, rows = self._jax.grad(total, (0, 1), has_aux=True)(head, block)
            return rows, *gradients

        count = ceil(len(tails) / _TAILS_IN_BLOCK)
        padding = ((0, count * _TAILS_IN_BLOCK - len(tails)), (0, 0))
        blocks = np.split(np.pad(tails, padding, "edge"), count)
        pairs = zip(blocks, np.split(np.pad(weights, padding), count), strict=True)
        by_block = [self._call(rows_and_gradient, head, block, y, of_block) for block, of_block in pairs]
        rows, by_head, by_tail = zip(*by_block, strict=True)
        return np.concatenate(rows)[: len(tails)], np.sum(by_head, axis=0), np.concatenate(by_tail)[: len(tails)]

    def jacobian_times(self, x: Array, y: Array, directions: Array) -> Array:
        """Return the slope of every row along each direction, with the directions on the first axis."""

        def slopes(x: Any, y: Any, block: Any) -> Any:
            return self._jax.vmap(lambda v: self._jax.jvp(lambda x: self._at(x, y), (x,), (v,))[1])(block)

        blocks = self._blocks_of_directions(directions, x, y)
        return np.concatenate([self._call(slopes, x, y, block) for block in blocks])[: len(directions)]

    def hessian_times(self, x: Array, y: Array, weights: Array, directions: Array) -> tuple[Array, Array, Array]:
        """Return the sum, its gradient and its Hessian times each direction, in the directions' coordinates."""
        head, tail = _split(x, directions.shape[1])
        blocks = self._blocks_of_directions(directions, x, y)
        by_block = [self._call(self._products, head, tail, y, weights, block) for block in blocks]
        values, gradients, products = zip(*by_block, strict=True)
        return values[0], gradients[0], np.concatenate(products)[: len(directions)]

    def mixed_times(self, x: Array, y: Array, weights: Array, direction: Array) -> Array:
        """Return the Hessian's product with one direction, in all the coordinates."""

        def mixed(head: Any, tail: Any, y: Any, weights: Any, v: Any) -> Any:
            gradient = self._jax.grad(self._total, (0, 1))
            return self._jax.jvp(lambda tail: gradient(head, tail, y, weights), (tail,), (v,))[1]

        head, tail = _split(x, len(direction))
        return np.concatenate(self._call(mixed, head, tail, y, weights, direction))

    def third_times(self, x: Array, y: Array, weights: Array, left: Array, right: Array) -> Array:
        """Return the gradient of Σ leftᵢ·Hessian·rightᵢ over pairs of directions, in all the coordinates."""

        def third(head: Any, tail: Any, y: Any, weights: Any, left: Any, right: Any) -> Any:
            def contracted(head: Any, tail: Any) -> Any:
                _, _, products = self._products(head, tail, y, weights, right)
                return (products * left).sum()

            return self._jax.grad(contracted, (0, 1))(head, tail)

        head, tail = _split(x, left.shape[1])
        pairs = zip(self._blocks_of_directions(left, x, y), self._blocks_of_directions(right, x, y), strict=True)
        return np.sum([np.concatenate(self._call(third, head, tail, y, weights, *pair)) for pair in pairs], axis=0)


def _split(x: Array, tail_length: int) -> list[Array]:
    return np.split(x, [len(x) - tail_length])
