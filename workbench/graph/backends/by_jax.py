"""A graph's rows and their derivatives, by JAX."""

from collections.abc import Callable
from typing import Any

import numpy as np
from pytensor.compile.mode import JAX
from pytensor.graph.fg import FunctionGraph

from workbench.common.arrays import Array
from workbench.common.threads import in_parallel
from workbench.common.xla import compiled, footprint, load_jax
from workbench.graph.affine import op_name
from workbench.graph.pytensor_modes import Tensor, interpreting

_POINTS_MEMORY = 4_000_000  # numbers in a block of points, which should stay near the cache
_DIRECTIONS_MEMORY = 400_000_000  # far more, since much of the work is shared among directions
_MOST_IN_BLOCK = 256

type Layout = dict[Tensor, range]  # each input's coordinates in x


def translated(graph: Tensor, layout: Layout, *others: Tensor) -> Callable[..., Any]:
    """A JAX function of (head, tail, *others), where x is the head and then the tail.

    JAX spends nothing on a derivative that it knows to be zero, and it knows that only of a separate argument.
    """
    jax = load_jax()
    from pytensor.link.jax.dispatch import jax_funcify

    jax.config.update("jax_enable_x64", True)  # that import sets it by PyTensor's floatX
    with interpreting():
        whole = FunctionGraph([*layout, *others], [graph], clone=True)
        JAX.including("local_check_parameter_to_ninf_switch").optimizer.rewrite(whole)
        _settle_ties(whole)
        function = jax_funcify(whole)

    def of_coordinates(head: Any, tail: Any, *rest: Any) -> Any:
        def value(variable: Tensor, own: range) -> Any:
            part = head[own.start : own.stop] if own.start < len(head) else tail[own.start - len(head) :][: len(own)]
            return part.reshape(variable.type.shape).astype(variable.dtype)

        return jax.numpy.asarray(function(*(value(*pair) for pair in layout.items()), *rest)[0])

    return of_coordinates


def _settle_ties(whole: FunctionGraph) -> None:
    """XLA works a value out anew for each use, with other roundings. At a tie, such as a point's distance from itself,
    the parts of a derivative would then take different branches.
    """
    from pytensor.link.jax.ops import JAXOp

    once = load_jax().lax.optimization_barrier
    for node in [node for node in whole.toposort() if op_name(node.outputs[0]) in ("Clip", "Maximum", "Minimum")]:
        for i, variable in enumerate(node.inputs):
            if variable.owner and variable.dtype == "float64":
                whole.change_node_input(
                    node, i, JAXOp([variable.type], [variable.type], lambda v: (once(v),))(variable)
                )


class ByJax:
    """Each function is compiled when it is first called."""

    def __init__(self, rows: Tensor, layout: Layout, outcome: Tensor) -> None:
        self._jax, self._plain = load_jax(), translated(rows, layout, outcome)
        self._rows = self._jax.jit(self._plain)  # traced once for all its derivatives
        self._compiled: dict[tuple[Any, ...], Any] = {}
        self._footprint = 0

    def _function(self, function: Callable[..., Any], *arguments: Array) -> Any:
        if (key := (function.__name__, *(values.shape for values in arguments))) not in self._compiled:
            with interpreting():
                self._compiled[key] = compiled(function, *arguments)
        return self._compiled[key]

    def _call(self, function: Callable[..., Any], *arguments: Array) -> Any:
        found = self._function(function, *arguments)(*arguments)
        return tuple(map(np.array, found)) if isinstance(found, tuple) else np.array(found)

    def _blocks(self, many: Array, x: Array, y: Array, memory: int, whole: bool = False) -> list[Array]:
        """All of one size, the last filled up with zeros, so that one compilation serves."""
        self._footprint = self._footprint or footprint(self._at, x, y)
        height = int(np.clip(memory // self._footprint, 1, _MOST_IN_BLOCK if whole else len(many)))
        return np.split(np.pad(many, ((0, -len(many) % height), (0, 0))), -(-len(many) // height))

    def _at(self, x: Any, y: Any) -> Any:
        return self._rows(x, x[:0], y)

    def _total(self, head: Any, tail: Any, y: Any, weights: Any) -> Any:
        return self._jax.numpy.where(weights == 0, 0.0, weights * self._rows(head, tail, y)).sum()

    def rows(self, x: Array, y: Array) -> Array:
        return np.asarray(self._call(self._at, x, y))

    def rows_at(self, points: Array, y: Array) -> Array:
        def at_each(block: Any, y: Any) -> Any:
            return self._jax.vmap(self._at, (0, None))(block, y)

        blocks = self._blocks(points, points[0], y, _POINTS_MEMORY, whole=True)
        function = self._function(at_each, blocks[0], y)
        return np.concatenate(list(in_parallel(lambda block: np.asarray(function(block, y)), blocks)))[: len(points)]

    def gradient(self, x: Array, y: Array, weights: Array) -> tuple[Array, Array]:
        def gradient(x: Any, y: Any, weights: Any) -> Any:
            return self._jax.value_and_grad(self._total)(x, x[:0], y, weights)

        return self._call(gradient, x, y, weights)  # type: ignore[no-any-return]

    def jacobian_times(self, x: Array, y: Array, directions: Array) -> Array:
        def slopes(x: Any, y: Any, block: Any) -> Any:
            return self._jax.vmap(lambda v: self._jax.jvp(lambda x: self._at(x, y), (x,), (v,))[1])(block)

        blocks = self._blocks(directions, x, y, _DIRECTIONS_MEMORY)
        return np.concatenate([self._call(slopes, x, y, block) for block in blocks])[: len(directions)]

    def _products(self, head: Any, tail: Any, y: Any, weights: Any, block: Any) -> Any:
        in_tail = self._jax.value_and_grad(lambda tail: self._total(head, tail, y, weights))
        along = self._jax.vmap(lambda v: self._jax.jvp(in_tail, (tail,), (v,)), out_axes=(None, 0))
        (value, gradient), (_, products) = along(block)
        return value, gradient, products

    def hessian_times(self, x: Array, y: Array, weights: Array, directions: Array) -> tuple[Array, Array, Array]:
        """The value, the gradient and the products, in as many of the last coordinates as a direction has."""
        head, tail = np.split(x, [len(x) - directions.shape[1]])
        blocks = self._blocks(directions, x, y, _DIRECTIONS_MEMORY)
        found = [self._call(self._products, head, tail, y, weights, block) for block in blocks]
        return found[0][0], found[0][1], np.concatenate([products for *_, products in found])[: len(directions)]

    def mixed_times(self, x: Array, y: Array, weights: Array, direction: Array) -> Array:
        """The Hessian's product, in all coordinates, with a direction in the last."""

        def mixed(head: Any, tail: Any, y: Any, weights: Any, v: Any) -> Any:
            whole = self._jax.grad(self._total, (0, 1))
            return self._jax.jvp(lambda tail: whole(head, tail, y, weights), (tail,), (v,))[1]

        return np.concatenate(self._call(mixed, *np.split(x, [len(x) - len(direction)]), y, weights, direction))

    def third_times(self, x: Array, y: Array, weights: Array, left: Array, right: Array) -> Array:
        """The gradient of Σ leftᵢ·Hessian·rightᵢ, for directions in the last coordinates."""

        def third(head: Any, tail: Any, y: Any, weights: Any, left: Any, right: Any) -> Any:
            def contracted(head: Any, tail: Any) -> Any:
                return (self._products(head, tail, y, weights, right)[2] * left).sum()

            return self._jax.grad(contracted, (0, 1))(head, tail)

        head, tail = np.split(x, [len(x) - left.shape[1]])
        pairs = zip(*(self._blocks(side, x, y, _DIRECTIONS_MEMORY) for side in (left, right)), strict=True)
        return np.sum([np.concatenate(self._call(third, head, tail, y, weights, *pair)) for pair in pairs], axis=0)
