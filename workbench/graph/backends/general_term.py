"""A term of any shape. JAX runs it where it can, and PyTensor where it cannot."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse

from workbench.common import xla
from workbench.common.arrays import Array, Matrix, stream
from workbench.graph.backends.by_jax import ByJax, Layout
from workbench.graph.backends.by_pytensor import ByPyTensor
from workbench.graph.pytensor_modes import Tensor
from workbench.likelihood.finite_differences import with_differenced_hessian
from workbench.likelihood.term import NoDerivativeError, Point, weighted

_FEW_POINTS = 50  # fewer do not repay compiling a function for blocks of them
_CELLS_AT_ONCE = 20_000_000
_STEP = 1e-2  # of a direction that is about a standard error long, for a second difference


@dataclass(eq=False)
class Functions:
    """The rows of a graph in its inputs and an outcome, and the derivatives of their weighted sum."""

    graph: Tensor
    layout: Layout
    outcome: Tensor
    length: int
    start: tuple[Array, Array]  # x and the outcome
    may_use_jax: bool
    is_density: bool  # whose rows are asked for at one point after another

    def __post_init__(self) -> None:
        self._declined: set[str] = set()

    def __reduce__(self) -> tuple[Any, ...]:
        return Functions, tuple(getattr(self, name) for name in self.__dataclass_fields__)

    @cached_property
    def by_pytensor(self) -> ByPyTensor:
        return ByPyTensor(self.graph, self.layout, self.outcome, self.length)

    @cached_property
    def _by_jax(self) -> ByJax | None:
        """If it can translate the graph, and then agrees with PyTensor. JAX would let an index out of range pass."""
        (x, y), rng = self.start, stream(0, "translation")
        near = x + rng.uniform(-0.05, 0.05, len(x))
        expected = self.by_pytensor.rows(near, y)
        is_finite = np.isfinite(expected)
        try:
            found = ByJax(self.graph, self.layout, self.outcome)
            rows = found.rows(near, y) if self.is_density else found.rows_at(near[None], y)[0]
        except Exception:  # an operation that JAX lacks can fail in any way
            return None
        if not np.allclose(rows[is_finite], expected[is_finite], rtol=1e-6, atol=1e-8):
            return None
        if self.is_density and is_finite.all() and not _has_sound_gradient(found, near, y):
            self._declined |= {"gradient", "hessian_times", "mixed_times", "third_times"}
        return found

    def by_jax(self, method: str) -> bool:
        return self.may_use_jax and xla.is_usable() and self._by_jax is not None and method not in self._declined

    def __call__(self, method: str, *arguments: Array) -> Any:
        if self.by_jax(method):
            try:
                return getattr(self._by_jax, method)(*arguments)
            except NotImplementedError:  # JAX lacks that derivative of some special function
                self._declined.add(method)
        return getattr(self.by_pytensor, method)(*arguments)


def _has_sound_gradient(by_jax: ByJax, x: Array, y: Array) -> bool:
    """JAX lets a NaN through from the branch of a switch that is not taken, where PyTensor often does not."""
    try:
        return not np.isnan(by_jax.gradient(x, y, np.ones(len(by_jax.rows(x, y))))[1]).any()
    except Exception:
        return False


@dataclass(frozen=True, eq=False)
class GraphTerm:
    functions: Functions
    outcome: Array
    length: int
    coordinates: Array  # those on which it depends
    basis: Array | None = None
    is_linear: ClassVar[bool] = False

    def _own(self, z: Array) -> Array:
        """Along the last axis, from z to all of the graph's coordinates."""
        size, whole = 0 if self.basis is None else len(self.basis), len(self.functions.start[0])
        if not size and z.shape[-1] == whole:
            return z
        x = np.zeros((*z.shape[:-1], whole))
        x[..., : z.shape[-1]] = z
        if self.basis is not None:
            x[..., :size] = z[..., :size] @ self.basis.T
        return x

    def _pulled_back(self, gradient: Array, count: int) -> Array:
        """Along the last axis, from the graph's coordinates to that many of z."""
        if self.basis is None:
            return gradient[..., :count]
        size = len(self.basis)
        return np.concatenate([gradient[..., :size] @ self.basis, gradient[..., size:count]], axis=-1)

    def _weighted(self, method: str, x: Array, weights: Array | None, *more: Array) -> Any:
        weights = np.ones(self.length) if weights is None else np.asarray(weights, dtype=float)
        return self.functions(method, self._own(x), self.outcome, weights, *more)

    def has_gradient(self, x: Array) -> bool:
        try:
            self._weighted("gradient", x, None)
        except NoDerivativeError:
            return False
        return True

    def in_latents(self, x: Array, directions: Array, weights: Array | None) -> tuple[float, Array, Array]:
        value, gradient, products = self._weighted("hessian_times", x, weights, directions)
        return float(value), gradient, products

    def hessian_times(self, x: Array, v: Array, weights: Array | None) -> Array:
        return self._pulled_back(self._weighted("mixed_times", x, weights, v), len(x))

    def third_times(self, x: Array, left: Array, right: Array, weights: Array | None) -> Array:
        return self._pulled_back(self._weighted("third_times", x, weights, left, right), len(x))

    def rows(self, x: Array) -> Array:
        functions, own = self.functions, self._own(x)
        if x.ndim == 1:
            found = (
                functions("rows", own, self.outcome)
                if functions.is_density
                else functions.by_pytensor.rows(own, self.outcome)
            )
            return np.asarray(found)
        if len(x) < _FEW_POINTS:
            return np.array([self.rows(point) for point in x]).reshape(len(x), self.length)
        return np.asarray(functions("rows_at", own, self.outcome))

    def totals(self, points: Array, weights: Array | None = None) -> Array:
        blocks = np.array_split(points, 1 + len(points) * self.length // _CELLS_AT_ONCE)
        return np.concatenate([weighted(self.rows(block), weights).sum(axis=1) for block in blocks])

    def evaluate(self, x: Array, order: int, weights: Array | None = None) -> Point:
        try:
            if order:
                return self._with_hessian(x, weights) if order > 1 else self._with_gradient(x, weights)
        except NoDerivativeError:
            pass
        value = float(weighted(self.rows(x), weights).sum())
        return Point(x, value, np.full(len(x) * (order > 0), np.nan), np.full((len(x) * (order > 1),) * 2, np.nan))

    def _with_gradient(self, x: Array, weights: Array | None) -> Point:
        value, gradient = self._weighted("gradient", x, weights)
        return Point(x, float(value), self._pulled_back(gradient, len(x)))

    @cached_property
    def _axes(self) -> Array:
        """Of a term that depends on no coordinate, the first: a derivative needs some direction."""
        own = self.coordinates if self.coordinates.size else np.zeros(1)
        return np.asarray(own[:, None] == np.arange(len(self.functions.start[0])), float)

    def _with_hessian(self, x: Array, weights: Array | None) -> Point:
        try:
            value, gradient, products = self._weighted("hessian_times", x, weights, self._axes)
            hessian = self._pulled_back(self._pulled_back(products, len(x)).T @ self._axes, len(x))
            point = Point(x, float(value), self._pulled_back(gradient, len(x)), (hessian + hessian.T) / 2)
            if point.finite or not point._replace(hessian=np.empty(0)).finite:
                return point
        except NoDerivativeError:
            point = self._with_gradient(x, weights)
        return with_differenced_hessian(point, lambda near: self._with_gradient(near, weights).gradient)

    def jacobian(self, x: Array) -> Array:
        try:
            slopes = self.functions("jacobian_times", self._own(x), self.outcome, self._axes)
        except NoDerivativeError:
            steps = np.diag(1e-6 * np.maximum(1.0, np.abs(x)))
            return np.asarray((self.rows(x + steps) - self.rows(x - steps)).T / (2 * steps.diagonal()))
        whole = np.zeros((self.length, self._axes.shape[1]))
        whole[:, self.coordinates] = slopes[: len(self.coordinates)].T
        return self._pulled_back(whole, len(x))

    def sparse_jacobian(self, x: Array) -> Matrix:
        return sparse.csr_array(self.jacobian(x))

    def along(self, x: Array, directions: Array) -> Iterator[tuple[slice, Array, Array]]:
        up, down = (self.rows(x + side * directions.T) for side in (_STEP, -_STEP))
        yield slice(0, self.length), (self.jacobian(x) @ directions).T, (2 * self.rows(x) - up - down) / _STEP**2

    def score_products(self, x: Array, weights: Array | None = None) -> Array:
        scores = self.jacobian(x).T
        return np.asarray(weighted(scores, weights) @ scores.T)

    def with_outcome(self, outcome: Array) -> Self:
        return replace(self, outcome=outcome.reshape(self.outcome.shape).astype(self.outcome.dtype))

    def rebased(self, basis: Array) -> Self:
        return replace(self, basis=basis if self.basis is None else self.basis @ basis)
