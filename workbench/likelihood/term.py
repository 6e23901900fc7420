"""What the inference needs of a function of the unconstrained parameters x."""

from collections.abc import Iterator
from typing import NamedTuple, Protocol, Self

import numpy as np

from workbench.common.arrays import Array, Matrix

ABSENT = np.empty(0)
ROUGH = 1e-4  # the precision of a point whose very value is uncertain, so that no maximum is certified there
EPSILON = float(np.finfo(float).eps)


class NoDerivativeError(Exception):
    """Some operation in a graph has none of that order."""


class Point(NamedTuple):
    """A function's value at x, with its derivatives as far as they were asked for."""

    x: Array
    value: float
    gradient: Array = ABSENT
    hessian: Array = ABSENT
    precision: float = 1e-12  # of the Hessian, once scaled to a unit diagonal

    @property
    def finite(self) -> bool:
        return bool(np.isfinite(self.value) and np.isfinite(self.gradient).all() and np.isfinite(self.hessian).all())

    @property
    def rounding(self) -> float:
        """How many standard errors the last digit of x is worth. The value is about as uncertain, by rounding."""
        return float(np.sqrt(np.abs(self.hessian.diagonal()) @ (EPSILON * self.x) ** 2)) if self.hessian.size else 0.0


class Objective(Protocol):
    def evaluate(self, x: Array, order: int) -> Point: ...


class Quantity(Protocol):
    """A vector function of x. `evaluate` differentiates its weighted sum."""

    @property
    def length(self) -> int: ...

    @property
    def is_linear(self) -> bool:
        """Whether it is known to be linear in x."""

    def rows(self, x: Array) -> Array:
        """The values at a point, or a row of values for each row of `x`."""

    def evaluate(self, x: Array, order: int, weights: Array | None = None) -> Point: ...

    def jacobian(self, x: Array) -> Array: ...

    def rebased(self, basis: Array) -> Self:
        """The same as a function of z, where x = basis·z in the leading coordinates."""


class Term(Quantity, Protocol):
    """A quantity with a value for each row of a table, such as its log-likelihood or its mean."""

    def totals(self, points: Array, weights: Array | None = None) -> Array: ...

    def sparse_jacobian(self, x: Array) -> Matrix: ...

    def along(self, x: Array, directions: Array) -> Iterator[tuple[slice, Array, Array]]:
        """A block at a time: some rows, their slopes along each column, and minus their curvatures along it."""

    def score_products(self, x: Array, weights: Array | None = None) -> Array:
        """Σ w·g·gᵀ over the rows' gradients g."""

    def with_outcome(self, outcome: Array) -> Self: ...


def added(x: Array, points: list[Point], order: int) -> Point:
    if len(points) == 1:
        return points[0]
    size = len(x)
    return Point(
        x,
        sum(point.value for point in points),
        sum((point.gradient for point in points), np.zeros(size)) if order > 0 else ABSENT,
        sum((point.hessian for point in points), np.zeros((size, size))) if order > 1 else ABSENT,
        max((point.precision for point in points), default=0.0),
    )


def weighted(values: Array, weights: Array | None) -> Array:
    """Values times weights, where a row of weight 0 counts for nothing even if it is not finite."""
    if weights is None:
        return values
    product: Array = values * weights
    return np.where(weights == 0, 0.0, product) if np.isnan(product.sum()) else product
