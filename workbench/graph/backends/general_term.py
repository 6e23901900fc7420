"""Offer a graph of any shape as a `Term`. JAX runs it where it can, and PyTensor where it cannot."""

from contextlib import suppress
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
from pytensor.graph.traversal import ancestors

from workbench.common import xla
from workbench.common.arrays import Array, random_stream
from workbench.graph.backends.by_jax import ByJax, Layout
from workbench.graph.backends.by_pytensor import ByPyTensor
from workbench.graph.backends.remembered import Memory
from workbench.graph.nodes import op_name
from workbench.graph.pytensor_modes import Tensor
from workbench.likelihood.finite_differences import with_differenced_hessian, with_hessian_despite_noise
from workbench.likelihood.term import DenseTerm, NoDerivativeError, Point, weighted

_FEW_POINTS = 50  # Fewer do not repay compiling a function for blocks of them.
_CELLS_AT_ONCE = 20_000_000  # points × rows, which bounds the memory of one block
_TRIAL_OFFSET = 0.05  # from the start, where a zero could hide a fault in the translation
_SLOPE_STEP = 1e-6  # relative, for a first difference
_PRODUCT_STEP = 1e-4  # in the latent variable that moves most, for a difference of gradients

# The methods that both back ends have.
type Method = Literal["rows", "rows_at", "gradient", "jacobian_times", "hessian_times", "mixed_times", "third_times"]


@dataclass(eq=False)
class Functions:
    """Calls each method of a graph on the back end that can run it.

    All the copies of a term share one of these, whatever their outcome and basis, so nothing is compiled twice.
    """

    graph: Tensor  # the rows, as a vector
    layout: Layout
    outcome: Tensor
    length: int
    start: Array  # the starting value of the whole of x
    observed: Array  # the outcome's values
    may_use_jax: bool
    is_density: bool  # A density's rows are asked for at one point after another, which repays compiling them.
    memory: Memory  # It is shared by all the terms of a model.

    def __post_init__(self) -> None:
        self._declined_by_jax: set[Method] = set()

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the fields, and nothing that has been compiled."""
        return Functions, tuple(getattr(self, field.name) for field in fields(self))

    @cached_property
    def by_pytensor(self) -> ByPyTensor:
        """The back end that can run any graph."""
        return ByPyTensor(self.graph, self.layout, self.outcome, self.length, self.memory)

    @cached_property
    def _by_jax(self) -> ByJax | None:
        """The JAX back end, if it can translate the graph and then agrees with PyTensor.

        The comparison is needed because JAX lets some mistakes pass, such as an index that is out of range.
        """
        trial = self.start + random_stream(0, "translation").uniform(-_TRIAL_OFFSET, _TRIAL_OFFSET, len(self.start))
        y = self.observed
        expected = self.by_pytensor.rows(trial, y)
        is_finite = np.isfinite(expected)
        try:
            by_jax = ByJax(self.graph, self.layout, self.outcome)
            rows = by_jax.rows(trial, y) if self.is_density else by_jax.rows_at(trial[None], y)[0]
        except Exception:  # An operation that JAX lacks can fail in any way.
            return None
        if not np.allclose(rows[is_finite], expected[is_finite], rtol=1e-6, atol=1e-8):
            return None
        if self.is_density and is_finite.all() and not _has_sound_gradient(by_jax, trial, y):
            self._declined_by_jax.update(("gradient", "hessian_times", "mixed_times", "third_times"))
        return by_jax

    def uses_jax(self, method: Method) -> bool:
        """Return whether JAX is the back end for a method. The first call translates and tries the graph."""
        if self.by_pytensor.solver_coordinates.size:  # JAX has no such solver, and need not be loaded to find that out.
            return False
        if not self.may_use_jax or not xla.is_usable() or self._by_jax is None:
            return False
        return method not in self._declined_by_jax

    @cached_property
    def _factorises(self) -> bool:
        return any(op_name(variable) == "Cholesky" for variable in ancestors([self.graph]))

    def for_shared_parameters(self) -> ByJax | None:
        """Return JAX's back end if it repays compiling for blocks of points that share their parameters, or else None.

        It does if the graph factorises a matrix, as a Gaussian process's does.
        """
        return self._by_jax if self._factorises and self.uses_jax("gradient") else None

    def __call__(self, method: Method, *arguments: Array) -> Any:
        if self.uses_jax(method):
            try:
                return getattr(self._by_jax, method)(*arguments)
            except NotImplementedError:  # JAX lacks that derivative of some special function.
                self._declined_by_jax.add(method)
        return getattr(self.by_pytensor, method)(*arguments)


def _has_sound_gradient(by_jax: ByJax, x: Array, y: Array) -> bool:
    """Return whether JAX gives a gradient with no NaN.

    It lets a NaN through from the branch of a switch that is not taken, where PyTensor often does not.
    """
    try:
        _, gradient = by_jax.gradient(x, y, np.ones(len(by_jax.rows(x, y))))
    except Exception:
        return False
    return not np.isnan(gradient).any()


@dataclass(frozen=True, eq=False)
class GraphTerm(DenseTerm):
    """A `Term` on the general path. That protocol says what its methods return.

    The graph is a function of all of PyMC's coordinates. A caller's x may differ in two ways: it may stop short of the
    latent variables, and its parameters may be in another basis.
    """

    functions: Functions
    outcome: Array
    length: int
    coordinates: Array  # those of PyMC's on which it depends
    basis: Array | None = None  # PyMC's parameters are basis @ the caller's.

    def _to_graph(self, x: Array) -> Array:
        """Convert the caller's points to the graph's coordinates, along the last axis."""
        graph_size = len(self.functions.start)
        basis_size = 0 if self.basis is None else len(self.basis)
        if not basis_size and x.shape[-1] == graph_size:
            return x
        converted = np.zeros((*x.shape[:-1], graph_size))
        converted[..., : x.shape[-1]] = x
        if self.basis is not None:
            converted[..., :basis_size] = x[..., :basis_size] @ self.basis.T
        return converted

    def _pulled_back(self, gradient: Array, count: int) -> Array:
        """Convert gradients in the graph's coordinates to the caller's first `count`, along the last axis."""
        if self.basis is None:
            return gradient[..., :count]
        size = len(self.basis)
        return np.concatenate([gradient[..., :size] @ self.basis, gradient[..., size:count]], axis=-1)

    def _of_weighted_sum(self, method: Method, x: Array, weights: Array | None, *directions: Array) -> Any:
        weights = np.ones(self.length) if weights is None else np.asarray(weights, dtype=float)
        return self.functions(method, self._to_graph(x), self.outcome, weights, *directions)

    @property
    def solver_coordinates(self) -> Array:
        """The coordinates of PyMC's on which a solver of differential equations depends."""
        return self.functions.by_pytensor.solver_coordinates

    def has_gradient(self, x: Array) -> bool:
        """Return whether some back end can differentiate the graph."""
        try:
            self._of_weighted_sum("gradient", x, None)
        except NoDerivativeError:
            return False
        return True

    def in_latents(self, x: Array, directions: Array, weights: Array | None) -> tuple[float, Array, Array]:
        """Return the sum, and in the latent variables its gradient and its Hessian's product with each direction."""
        try:
            value, gradient, products = self._of_weighted_sum("hessian_times", x, weights, directions)
        except NoDerivativeError:
            latents = slice(len(x) - directions.shape[1], None)
            point = self._with_gradient(x, weights)
            products = np.array([self._differenced_product(x, v, weights)[latents] for v in directions])
            return point.value, point.gradient[latents], products
        return float(value), gradient, products

    def hessian_times(self, x: Array, v: Array, weights: Array | None) -> Array:
        """Return the Hessian's product, in all of x, with a direction v in the latent variables."""
        try:
            return self._pulled_back(self._of_weighted_sum("mixed_times", x, weights, v), len(x))
        except NoDerivativeError:
            return self._differenced_product(x, v, weights)

    def _differenced_product(self, x: Array, v: Array, weights: Array | None) -> Array:
        """Return that product from central differences of the gradient, for a graph with no second derivative."""
        step = _PRODUCT_STEP / (np.abs(v).max(initial=0.0) or 1.0)
        move = np.pad(step * v, (len(x) - len(v), 0))
        ahead, behind = self._with_gradient(x + move, weights), self._with_gradient(x - move, weights)
        return np.asarray((ahead.gradient - behind.gradient) / (2 * step))

    def third_times(self, x: Array, left: Array, right: Array, weights: Array | None) -> Array:
        """Return the gradient of Σ leftᵢ·Hessian·rightᵢ, for pairs of directions in the latent variables."""
        return self._pulled_back(self._of_weighted_sum("third_times", x, weights, left, right), len(x))

    def rows_sharing_parameters(self, points: Array, size: int) -> Array:
        """Return the rows at points that all have the same first `size` coordinates."""
        by_jax = self.functions.for_shared_parameters()
        if by_jax is None:  # One by one, they need no further compilation.
            return np.array([self.rows(point) for point in points])
        converted = self._to_graph(points)
        weights = np.zeros((len(points), self.length))
        rows, _, _ = by_jax.at_tails(converted[0, :size], converted[:, size:], self.outcome, weights)
        return rows

    def gradients_sharing_parameters(self, points: Array, size: int, weights: Array) -> tuple[Array, Array]:
        """Return the gradient of the sum of such rows in the shared coordinates, and in the others at each point.

        `weights` has a weight for each point and row.
        """
        by_jax = self.functions.for_shared_parameters()
        if by_jax is None:
            gradients = np.array([self.evaluate(x, 1, of_x).gradient for x, of_x in zip(points, weights, strict=True)])
            return gradients[:, :size].sum(axis=0), gradients[:, size:]
        converted = self._to_graph(points)
        _, by_shared, by_others = by_jax.at_tails(converted[0, :size], converted[:, size:], self.outcome, weights)
        return self._pulled_back(by_shared, size), by_others

    def rows(self, x: Array) -> Array:
        if x.ndim > 1 and len(x) < _FEW_POINTS:
            return np.array([self.rows(point) for point in x]).reshape(len(x), self.length)
        functions, converted = self.functions, self._to_graph(x)
        if x.ndim > 1:
            return np.asarray(functions("rows_at", converted, self.outcome))
        if functions.is_density:
            return np.asarray(functions("rows", converted, self.outcome))
        return functions.by_pytensor.rows(converted, self.outcome)

    def totals(self, points: Array, weights: Array | None = None) -> Array:
        blocks = np.array_split(points, 1 + len(points) * self.length // _CELLS_AT_ONCE)
        return np.concatenate([weighted(self.rows(block), weights).sum(axis=1) for block in blocks])

    def evaluate(self, x: Array, order: int, weights: Array | None = None) -> Point:
        """Return the weighted sum with its derivatives up to `order`. They are NaN if the graph has no gradient."""
        with suppress(NoDerivativeError):
            if order > 1:
                return self._with_hessian(x, weights)
            if order == 1:
                return self._with_gradient(x, weights)
        value = float(weighted(self.rows(x), weights).sum())
        gradient_size = len(x) if order > 0 else 0
        hessian_size = len(x) if order > 1 else 0
        return Point(x, value, np.full(gradient_size, np.nan), np.full((hessian_size, hessian_size), np.nan))

    def _with_gradient(self, x: Array, weights: Array | None) -> Point:
        value, gradient = self._of_weighted_sum("gradient", x, weights)
        return Point(x, float(value), self._pulled_back(gradient, len(x)))

    @cached_property
    def _unit_vectors(self) -> Array:
        """A row for each coordinate on which the term depends. If there is none, the first serves as a direction."""
        coordinates = self.coordinates if self.coordinates.size else np.zeros(1)
        return np.asarray(coordinates[:, None] == np.arange(len(self.functions.start)), float)

    def _with_hessian(self, x: Array, weights: Array | None) -> Point:
        """Return the exact Hessian, or one from differences of the gradient if it alone is lacking or not finite."""

        def gradient_at(near: Array) -> Array:
            return self._with_gradient(near, weights).gradient

        try:
            value, gradient, products = self._of_weighted_sum("hessian_times", x, weights, self._unit_vectors)
            hessian = self._pulled_back(self._pulled_back(products, len(x)).T @ self._unit_vectors, len(x))
            point = Point(x, float(value), self._pulled_back(gradient, len(x)), (hessian + hessian.T) / 2)
            if point.finite or not Point(x, point.value, point.gradient).finite:
                return point
        except NoDerivativeError:  # Such an operation may well be a solver, whose gradient is only approximate.
            return with_hessian_despite_noise(self._with_gradient(x, weights), gradient_at)
        return with_differenced_hessian(point, gradient_at)

    def jacobian(self, x: Array) -> Array:
        """Return each row's gradient, from central differences if the graph has no derivative."""
        try:
            slopes = self.functions("jacobian_times", self._to_graph(x), self.outcome, self._unit_vectors)
        except NoDerivativeError:
            steps = np.diag(_SLOPE_STEP * np.maximum(1.0, np.abs(x)))
            return np.asarray((self.rows(x + steps) - self.rows(x - steps)).T / (2 * steps.diagonal()))
        jacobian = np.zeros((self.length, len(self.functions.start)))
        jacobian[:, self.coordinates] = slopes[: len(self.coordinates)].T
        return self._pulled_back(jacobian, len(x))

    def leading_jacobian(self, x: Array, count: int) -> Array:
        """Return each row's gradient in the first `count` coordinates, with no work spent on the others."""
        directions = self._to_graph(np.eye(count))
        return np.asarray(self.functions("jacobian_times", self._to_graph(x), self.outcome, directions)).T

    def with_outcome(self, outcome: Array) -> Self:
        return replace(self, outcome=outcome.reshape(self.outcome.shape).astype(self.outcome.dtype))

    def rebased(self, basis: Array) -> Self:
        return replace(self, basis=basis if self.basis is None else self.basis @ basis)
