"""Evaluate a graph's rows and their derivatives by PyTensor, which is slower than JAX but knows every operation.

All the derivatives are gradients of scalars. With f the weighted sum of the rows, the Hessian's product with v is the
gradient of ∇f·v, and the third derivative is found by the same step again.

A solver has only a first derivative. That is enough if the directions move none of its inputs, as where a random effect
is added to the solution: the solution is then held in every step but the last.
"""

from functools import cached_property

import numpy as np
import pytensor.tensor as pt
from pymc.pytensorf import rewrite_pregrad
from pytensor.gradient import NullTypeGradError, grad
from pytensor.graph.replace import clone_replace
from pytensor.graph.traversal import ancestors
from pytensor.graph.utils import MethodNotDefined

from workbench.common.arrays import Array
from workbench.graph.backends.by_jax import Layout
from workbench.graph.backends.remembered import Memory, remembering, solver_outputs, without_memory
from workbench.graph.nodes import is_continuous, is_foreign, op_name, value_ancestors
from workbench.graph.pytensor_modes import LazyFunction, Tensor, interpreting
from workbench.likelihood.term import NoDerivativeError

_NUMBA_FROM = 20_000  # rows, past which compiling is quicker than interpreting
_LOOPS = ("Scan", "ScalarLoop")  # The incomplete gamma and beta functions are differentiated by series, in loops.


def in_terms_of(x: Tensor, graphs: list[Tensor], layout: Layout) -> list[Tensor]:
    """Return the graphs with each input replaced by its part of the symbolic vector x."""
    parts = {
        variable: x[coordinates.start : coordinates.stop].reshape(variable.type.shape).astype(variable.dtype)
        for variable, coordinates in layout.items()
    }
    return list(clone_replace(graphs, parts, rebuild_strict=False))


class ByPyTensor:
    """The rows of one graph and their derivatives, by the same methods as `ByJax` has.

    Each derivative's graph is built when it is first needed. A method raises `NoDerivativeError` if PyTensor cannot
    build it.
    """

    def __init__(self, rows: Tensor, layout: Layout, outcome: Tensor, length: int, memory: Memory) -> None:
        self._memory = memory
        self._x, self._weights, self._direction = pt.dvectors("x", "weights", "direction")
        (self._graph,) = in_terms_of(self._x, [rows], layout)
        self._outcome = outcome
        self._length = length
        inside = value_ancestors(solver_outputs([rows]))
        self.solver_coordinates = np.array([j for v in layout if v in inside for j in layout[v]], int)
        self._rows = LazyFunction([self._x, outcome], remembering([self._graph], memory))

    def _function(self, directions: list[Tensor], outputs: list[Tensor]) -> LazyFunction:
        """Return the function of x, the outcome, the weights and these directions."""
        repays_numba = self._length > _NUMBA_FROM or any(op_name(v) in _LOOPS for v in ancestors(outputs))
        uses_numba = repays_numba and not solver_outputs(outputs)
        if not uses_numba:
            outputs = remembering(outputs, self._memory)
        return LazyFunction([self._x, self._outcome, self._weights, *directions], outputs, uses_numba)

    def _derivative_along(self, gradient: Tensor, by: Tensor, directions: list[Tensor]) -> LazyFunction | None:
        """Return the function for the derivative of gradient·direction, with the last of the directions."""
        derivative = _derivative((gradient * directions[-1]).sum(), by)
        return None if derivative is None else self._function(directions, [derivative])

    @cached_property
    def _total(self) -> Tensor:
        # A row of weight 0 counts for nothing, even if it is infinite.
        return pt.switch(pt.eq(self._weights, 0), 0.0, self._weights * self._graph).sum()

    @cached_property
    def _value_and_gradient(self) -> LazyFunction | None:
        gradient = _derivative(self._total, self._x)
        return None if gradient is None else self._function([], [self._total, gradient])

    @cached_property
    def _hessian_product(self) -> LazyFunction | None:
        if self._value_and_gradient is None:
            return None
        _, gradient = self._value_and_gradient.outputs
        return self._derivative_along(gradient, self._x, [self._direction])

    @cached_property
    def _third_product(self) -> LazyFunction | None:
        if self._hessian_product is None:
            return None
        (product,) = self._hessian_product.outputs
        return self._derivative_along(product, self._x, [self._direction, pt.dvector("other")])

    @cached_property
    def _products_beside_solver(self) -> tuple[LazyFunction | None, LazyFunction | None]:
        """The Hessian's product and the third derivative's, for directions that move no input of the solver."""
        gradient = _derivative(self._total, self._x, holds_solver=True)
        if gradient is None:
            return None, None
        second = self._derivative_along(gradient, self._x, [self._direction])
        product = _derivative((gradient * self._direction).sum(), self._x, holds_solver=True)
        if product is None:
            return second, None
        return second, self._derivative_along(product, self._x, [self._direction, pt.dvector("other")])

    def _is_beside_solver(self, x: Array, tail_length: int) -> bool:
        """Return whether there is a solver, and it depends on none of so many last coordinates."""
        return bool(self.solver_coordinates.size and self.solver_coordinates.max() < len(x) - tail_length)

    @cached_property
    def _slopes(self) -> LazyFunction | None:
        # The gradient is linear in the weights, and its derivative by them is each row's own gradient.
        gradient = _derivative((self._weights * self._graph).sum(), self._x)
        return None if gradient is None else self._derivative_along(gradient, self._weights, [self._direction])

    def rows(self, x: Array, y: Array) -> Array:
        """Return the rows at one point. They are −inf where a matrix cannot be factorised."""
        try:
            return np.asarray(self._rows(x, y)[0], dtype=float)
        except np.linalg.LinAlgError:
            return np.full(self._length, -np.inf)

    def rows_at(self, points: Array, y: Array) -> Array:
        """Return the rows at each of several points."""
        return np.array([self.rows(point, y) for point in points])

    def gradient(self, x: Array, y: Array, weights: Array) -> tuple[Array, Array]:
        """Return the weighted sum and its gradient."""
        try:
            value, gradient = _call(self._value_and_gradient, x, y, weights)
        except np.linalg.LinAlgError:
            return np.array(-np.inf), np.full(len(x), np.nan)
        return value, gradient

    def jacobian_times(self, x: Array, y: Array, directions: Array) -> Array:
        """Return the slope of every row along each direction, with the directions on the first axis."""
        return np.array([_call(self._slopes, x, y, np.ones(self._length), v)[0] for v in directions])

    def hessian_times(self, x: Array, y: Array, weights: Array, directions: Array) -> tuple[Array, Array, Array]:
        """Return the sum, its gradient and its Hessian times each direction, in the directions' coordinates."""
        value, gradient = self.gradient(x, y, weights)
        tail = slice(len(x) - directions.shape[1], None)
        if not np.isfinite(value):
            return value, gradient[tail], np.full(directions.shape, np.nan)
        return value, gradient[tail], np.array([self.mixed_times(x, y, weights, v)[tail] for v in directions])

    def mixed_times(self, x: Array, y: Array, weights: Array, direction: Array) -> Array:
        """Return the Hessian's product with one direction, in all the coordinates."""
        is_beside_solver = self._is_beside_solver(x, len(direction))
        function = self._products_beside_solver[0] if is_beside_solver else self._hessian_product
        return _call(function, x, y, weights, _padded(direction, x))[0]

    def third_times(self, x: Array, y: Array, weights: Array, left: Array, right: Array) -> Array:
        """Return the gradient of Σ leftᵢ·Hessian·rightᵢ over pairs of directions, in all the coordinates."""
        is_beside_solver = self._is_beside_solver(x, left.shape[1])
        function = self._products_beside_solver[1] if is_beside_solver else self._third_product
        by_pair = [
            _call(function, x, y, weights, _padded(v, x), _padded(u, x))[0] for u, v in zip(left, right, strict=True)
        ]
        return np.sum(by_pair, axis=0)


def _derivative(scalar: Tensor, by: Tensor, holds_solver: bool = False) -> Tensor | None:
    """Return the graph of a scalar's gradient, or None if some operation has none.

    With `holds_solver`, the solutions of differential equations are treated as constants.
    """
    try:
        with interpreting():
            scalar = without_memory(scalar)
            if _needs_neglected_output(scalar, by):
                return None
            scalar = rewrite_pregrad(scalar)
            held = solver_outputs([scalar]) if holds_solver else None
            return grad(scalar, by, consider_constant=held, disconnected_inputs="ignore")
    except (NotImplementedError, NullTypeGradError, MethodNotDefined):
        return None


def _needs_neglected_output(scalar: Tensor, by: Tensor) -> bool:
    """Return whether a scalar depends on `by` through an output that its operation neglects to differentiate.

    A solver of differential equations returns the solution and its sensitivities, and its rule for the gradient treats
    the second as a constant. The gradient is right. But PyTensor, with no warning, would give a Hessian that lacks the
    solution's second derivatives.
    """
    for variable in value_ancestors([scalar]):
        node = variable.owner
        if node is None or len(node.outputs) == 1 or not is_foreign(node) or not is_continuous(variable):
            continue
        if by not in value_ancestors([variable]):
            continue
        cotangents = [output.type() for output in node.outputs]
        gradients = node.op.pullback(node.inputs, node.outputs, cotangents)
        if cotangents[variable.index] not in ancestors(gradients):
            return True
    return False


def _call(function: LazyFunction | None, *arguments: Array) -> list[Array]:
    if function is None:
        raise NoDerivativeError
    return list(function(*arguments))


def _padded(tail: Array, x: Array) -> Array:
    """Return a direction in the last coordinates as one in all of x."""
    return np.pad(tail, (len(x) - len(tail), 0))
