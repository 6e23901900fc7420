"""A term of any shape, differentiated and run by PyTensor."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pytensor.tensor as pt
from pymc.pytensorf import rewrite_pregrad
from pytensor.gradient import NullTypeGradError, grad
from pytensor.graph.traversal import ancestors
from pytensor.graph.utils import MethodNotDefined

from workbench.arrays import Array
from workbench.density.differences import with_differenced_hessian
from workbench.density.term import Point, weighted
from workbench.graph.affine import op_name
from workbench.graph.modes import LazyFunction, Tensor, interpreting


class Functions:
    """The rows of a graph in x and an outcome, and the derivatives of their weighted sum."""

    def __init__(self, rows: Tensor, x: Tensor, outcome: Tensor, use_numba: bool) -> None:
        self.graph, self.x, self.outcome, self.use_numba = rows, x, outcome, use_numba
        self.weights, self.direction = pt.dvector("weights"), pt.dvector("direction")
        self.rows = LazyFunction([x, outcome], [rows], use_numba)

    def _derivative(self, scalar: Tensor, by: Tensor) -> Tensor | None:
        try:
            with interpreting():
                return grad(rewrite_pregrad(scalar), by, disconnected_inputs="ignore")
        except (NotImplementedError, NullTypeGradError, MethodNotDefined):
            return None

    @cached_property
    def _total(self) -> Tensor:
        return pt.switch(pt.eq(self.weights, 0), 0.0, self.weights * self.graph).sum()

    @cached_property
    def gradient(self) -> LazyFunction | None:
        gradient = self._derivative(self._total, self.x)
        if gradient is None:
            return None
        # The incomplete gamma and beta functions are differentiated by series, which Python sums row by row.
        loops = any(op_name(variable) == "ScalarLoop" for variable in ancestors([gradient]))
        return LazyFunction([self.x, self.outcome, self.weights], [self._total, gradient], self.use_numba or loops)

    def _along_direction(self, gradient: Tensor | None, by: Tensor) -> LazyFunction | None:
        product = None if gradient is None else self._derivative((gradient * self.direction).sum(), by)
        inputs = [self.x, self.outcome, self.weights, self.direction]
        return None if product is None else LazyFunction(inputs, [product], self.use_numba)

    @cached_property
    def hessian_product(self) -> LazyFunction | None:
        return self._along_direction(self.gradient and self.gradient.outputs[1], self.x)

    @cached_property
    def third_product(self) -> LazyFunction | None:
        second, other = self.hessian_product, pt.dvector("other")
        third = second and self._derivative((second.outputs[0] * other).sum(), self.x)
        return LazyFunction([*second.inputs, other], [third], self.use_numba) if second and third is not None else None

    @cached_property
    def jacobian_product(self) -> LazyFunction | None:
        # The gradient is linear in the weights, and its derivative by them is each row's own gradient.
        return self._along_direction(self._derivative((self.weights * self.graph).sum(), self.x), self.weights)


@dataclass(frozen=True, eq=False)
class GraphTerm:
    functions: Functions
    outcome: Array
    length: int
    coordinates: Array  # those on which it depends
    basis: Array | None = None

    def _own(self, z: Array) -> Array:
        if self.basis is None:
            return z
        return np.concatenate([self.basis @ z[: len(self.basis)], z[len(self.basis) :]])

    def _pulled_back(self, gradient: Array) -> Array:
        """Along the last axis, from the graph's coordinates to z."""
        if self.basis is None:
            return gradient
        size = len(self.basis)
        return np.concatenate([gradient[..., :size] @ self.basis, gradient[..., size:]], axis=-1)

    def _times(self, function: LazyFunction | None, x: Array, weights: Array | None, *directions: Array) -> Array:
        assert function is not None
        weights = np.ones(self.length) if weights is None else weights
        return self._pulled_back(function(self._own(x), self.outcome, weights, *map(self._own, directions))[0])

    def hessian_times(self, x: Array, v: Array, weights: Array | None) -> Array:
        return self._times(self.functions.hessian_product, x, weights, v)

    def third_times(self, x: Array, a: Array, v: Array, weights: Array | None) -> Array:
        return self._times(self.functions.third_product, x, weights, v, a)

    def rows(self, x: Array) -> Array:
        if x.ndim == 2:
            return np.array([self.rows(point) for point in x]).reshape(len(x), self.length)
        try:
            return np.asarray(self.functions.rows(self._own(x), self.outcome)[0], dtype=float)
        except np.linalg.LinAlgError:
            return np.full(self.length, -np.inf)

    def totals(self, points: Array, weights: Array | None = None) -> Array:
        return np.array([weighted(self.rows(point), weights).sum() for point in points])

    def evaluate(self, x: Array, order: int, weights: Array | None = None) -> Point:
        gradient_at = self.functions.gradient
        if order == 0 or gradient_at is None:
            value = float(weighted(self.rows(x), weights).sum())
            return Point(x, value, np.full(len(x) * (order > 0), np.nan), np.full((len(x) * (order > 1),) * 2, np.nan))
        weights = np.ones(self.length) if weights is None else np.asarray(weights, dtype=float)
        try:
            value, gradient = gradient_at(self._own(x), self.outcome, weights)
        except np.linalg.LinAlgError:
            value, gradient = -np.inf, np.full(len(x), np.nan)
        point = Point(x, float(value), self._pulled_back(gradient))
        if order == 1:
            return point
        if not point.finite:
            return point._replace(hessian=np.full((len(x), len(x)), np.nan))
        if product := self.functions.hessian_product:
            hessian = self._pulled_back(self._columns(product, x, weights, len(x)).T)
            if np.isfinite(hessian).all():
                return point._replace(hessian=(hessian + hessian.T) / 2)
        return with_differenced_hessian(point, lambda near: self.evaluate(near, 1, weights).gradient)

    def _columns(self, product: LazyFunction, x: Array, weights: Array, height: int) -> Array:
        matrix, own = np.zeros((height, len(x))), self._own(x)
        for j in self.coordinates:
            matrix[:, j] = product(own, self.outcome, weights, (np.arange(len(x)) == j).astype(float))[0]
        return self._pulled_back(matrix)

    def jacobian(self, x: Array) -> Array:
        if product := self.functions.jacobian_product:
            return self._columns(product, x, np.ones(self.length), self.length)
        steps = np.diag(1e-6 * np.maximum(1.0, np.abs(x)))
        return np.asarray((self.rows(x + steps) - self.rows(x - steps)).T / (2 * steps.diagonal()))

    def score_products(self, x: Array, weights: Array | None = None) -> Array:
        scores = self.jacobian(x).T
        return np.asarray(weighted(scores, weights) @ scores.T)

    def with_outcome(self, outcome: Array) -> Self:
        return replace(self, outcome=outcome.reshape(self.outcome.shape).astype(self.outcome.dtype))

    def rebased(self, basis: Array) -> Self:
        return replace(self, basis=basis if self.basis is None else self.basis @ basis)
