"""A graph's rows and their derivatives, by PyTensor: slower than JAX, but it knows every operation."""

from functools import cached_property

import numpy as np
import pytensor.tensor as pt
from pymc.pytensorf import rewrite_pregrad
from pytensor.gradient import NullTypeGradError, grad
from pytensor.graph.replace import clone_replace
from pytensor.graph.traversal import ancestors
from pytensor.graph.utils import MethodNotDefined

from workbench.common.arrays import Array
from workbench.graph.affine import op_name
from workbench.graph.backends.by_jax import Layout
from workbench.graph.pytensor_modes import LazyFunction, Tensor, interpreting
from workbench.likelihood.term import NoDerivativeError

_NUMBA_FROM = 20_000  # rows, past which compiling is quicker than interpreting
_LOOPS = ("Scan", "ScalarLoop")  # the incomplete gamma and beta functions are differentiated by series


def in_terms_of(x: Tensor, graphs: list[Tensor], layout: Layout) -> list[Tensor]:
    parts = {v: x[own.start : own.stop].reshape(v.type.shape).astype(v.dtype) for v, own in layout.items()}
    return list(clone_replace(graphs, parts, rebuild_strict=False))


class ByPyTensor:
    """With the methods of `ByJax`."""

    def __init__(self, rows: Tensor, layout: Layout, outcome: Tensor, length: int) -> None:
        self._x, self._weights, self._direction = pt.dvectors("x", "weights", "direction")
        self._graph, self._outcome, self._length = in_terms_of(self._x, [rows], layout)[0], outcome, length
        self._rows = LazyFunction([self._x, outcome], [self._graph])

    def _derivative(self, scalar: Tensor, by: Tensor) -> Tensor | None:
        try:
            with interpreting():
                return grad(rewrite_pregrad(scalar), by, disconnected_inputs="ignore")
        except (NotImplementedError, NullTypeGradError, MethodNotDefined):
            return None

    def _function(self, inputs: list[Tensor], *outputs: Tensor | None) -> LazyFunction | None:
        if any(output is None for output in outputs):
            return None
        repays_numba = self._length > _NUMBA_FROM or any(op_name(v) in _LOOPS for v in ancestors(outputs))
        return LazyFunction([self._x, self._outcome, self._weights, *inputs], list(outputs), repays_numba)

    @cached_property
    def _gradient(self) -> LazyFunction | None:
        total = pt.switch(pt.eq(self._weights, 0), 0.0, self._weights * self._graph).sum()
        return self._function([], total, self._derivative(total, self._x))

    def _along(self, gradient: Tensor | None, by: Tensor) -> LazyFunction | None:
        product = None if gradient is None else self._derivative((gradient * self._direction).sum(), by)
        return self._function([self._direction], product)

    @cached_property
    def _second(self) -> LazyFunction | None:
        return self._along(self._gradient and self._gradient.outputs[1], self._x)

    @cached_property
    def _third(self) -> LazyFunction | None:
        second, other = self._second, pt.dvector("other")
        third = second and self._derivative((second.outputs[0] * other).sum(), self._x)
        return self._function([self._direction, other], third)

    @cached_property
    def _slopes(self) -> LazyFunction | None:
        # The gradient is linear in the weights, and its derivative by them is each row's own gradient.
        return self._along(self._derivative((self._weights * self._graph).sum(), self._x), self._weights)

    def rows(self, x: Array, y: Array) -> Array:
        try:
            return np.asarray(self._rows(x, y)[0], dtype=float)
        except np.linalg.LinAlgError:
            return np.full(self._length, -np.inf)

    def rows_at(self, points: Array, y: Array) -> Array:
        return np.array([self.rows(point, y) for point in points])

    def gradient(self, x: Array, y: Array, weights: Array) -> tuple[Array, Array]:
        try:
            value, gradient = _called(self._gradient, x, y, weights)
        except np.linalg.LinAlgError:
            return np.array(-np.inf), np.full(len(x), np.nan)
        return value, gradient

    def jacobian_times(self, x: Array, y: Array, directions: Array) -> Array:
        return np.array([_called(self._slopes, x, y, np.ones(self._length), v)[0] for v in directions])

    def hessian_times(self, x: Array, y: Array, weights: Array, directions: Array) -> tuple[Array, Array, Array]:
        (value, gradient), tail = self.gradient(x, y, weights), slice(len(x) - directions.shape[1], None)
        if not np.isfinite(value):
            return value, gradient[tail], np.full(directions.shape, np.nan)
        return value, gradient[tail], np.array([self.mixed_times(x, y, weights, v)[tail] for v in directions])

    def mixed_times(self, x: Array, y: Array, weights: Array, direction: Array) -> Array:
        return _called(self._second, x, y, weights, _padded(direction, x))[0]

    def third_times(self, x: Array, y: Array, weights: Array, left: Array, right: Array) -> Array:
        pairs = zip(left, right, strict=True)
        return np.sum([_called(self._third, x, y, weights, _padded(v, x), _padded(a, x))[0] for a, v in pairs], axis=0)


def _called(function: LazyFunction | None, *arguments: Array) -> list[Array]:
    if function is None:
        raise NoDerivativeError
    return list(function(*arguments))


def _padded(tail: Array, x: Array) -> Array:
    return np.pad(tail, (len(x) - len(tail), 0))
