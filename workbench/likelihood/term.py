"""The interfaces through which inference sees a model: functions of the unconstrained parameters x.

An `Objective` is a scalar function to maximise. A `Quantity` is a vector function, such as the parameters on their
natural scales. A `Term` is a quantity with one value for each row of a table. Evaluating any of them gives a `Point`.

Throughout the package, `order` says how many derivatives are wanted: 0 for the value alone, 1 for the gradient too,
and 2 for the Hessian too.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import ClassVar, NamedTuple, Protocol, Self

import numpy as np
from scipy import sparse

from workbench.common.arrays import Array, Matrix

ABSENT = np.empty(0)  # stands for a derivative that was not asked for
EPSILON = float(np.finfo(float).eps)
# The `precision` of a point whose value is itself uncertain. A search is never said to have converged there.
ROUGH_PRECISION = 1e-4

_CURVATURE_STEP = 1e-2  # of a direction that is about a standard error long, for a second difference


class NoDerivativeError(Exception):
    """Some operation in a model's graph has no derivative of the order that was asked for."""


class Point(NamedTuple):
    """A function's value at x, with as many of its derivatives as were asked for."""

    x: Array
    value: float
    gradient: Array = ABSENT
    hessian: Array = ABSENT
    precision: float = 1e-12  # the error in the Hessian, once that is scaled to a unit diagonal

    @property
    def finite(self) -> bool:
        """Whether the value and all the derivatives that are present are finite."""
        return bool(np.isfinite(self.value) and np.isfinite(self.gradient).all() and np.isfinite(self.hessian).all())

    @property
    def rounding(self) -> float:
        """The number of standard errors that the last digit of x is worth, or 0 if there is no Hessian.

        Rounding leaves the value about this uncertain too.
        """
        if not self.hessian.size:
            return 0.0
        return float(np.sqrt(np.abs(self.hessian.diagonal()) @ (EPSILON * self.x) ** 2))


class Objective(Protocol):
    """A scalar function of x that can be maximised, such as a log-likelihood or a log posterior."""

    def evaluate(self, x: Array, order: int) -> Point:
        """Return the value at x, with the derivatives up to `order`."""


class Quantity(Protocol):
    """A vector function of x."""

    @property
    def length(self) -> int:
        """The number of values."""

    @property
    def is_linear(self) -> bool:
        """Whether it is known to be linear in x."""

    def rows(self, x: Array) -> Array:
        """Return the values at one point or, if `x` is a matrix of points, a row of values for each."""

    def evaluate(self, x: Array, order: int, weights: Array | None = None) -> Point:
        """Return the weighted sum of the values, with its derivatives up to `order`."""

    def jacobian(self, x: Array) -> Array:
        """Return the gradients of the values, one to a row."""

    def rebased(self, basis: Array) -> Self:
        """Return the same quantity as a function of z, where x = basis·z in the leading coordinates."""


class Term(Quantity, Protocol):
    """A quantity with a value for each row of a table, such as the row's log-likelihood or its mean."""

    def totals(self, points: Array, weights: Array | None = None) -> Array:
        """Return the weighted sum of the values at each of many points, which are the rows of `points`."""

    def sparse_jacobian(self, x: Array) -> Matrix:
        """Return the Jacobian as a sparse matrix."""

    def along(self, x: Array, directions: Array) -> Iterator[tuple[slice, Array, Array]]:
        """Yield each row's derivatives along the columns of `directions`, a block of rows at a time.

        Yields
        ------
        rows : slice
            The rows in this block.
        slopes : array of shape (directions, rows)
            The first derivatives.
        curvatures : array of shape (directions, rows)
            Minus the second derivatives.
        """

    def score_products(self, x: Array, weights: Array | None = None) -> Array:
        """Return Σ w·g·gᵀ over the rows' gradients g, which is the meat of the sandwich."""

    def with_outcome(self, outcome: Array) -> Self:
        """Return the same term for other values of the outcome."""


class DenseTerm(ABC):
    """Gives the rest of a `Term`'s derivatives to one that has no design matrices, from its values and its Jacobian."""

    is_linear: ClassVar[bool] = False

    @abstractmethod
    def rows(self, x: Array) -> Array:
        """As for `Quantity`."""

    @abstractmethod
    def jacobian(self, x: Array) -> Array:
        """As for `Quantity`."""

    def with_outcome(self, outcome: Array) -> Self:
        """Return the term as it is, unless it is that of an observed variable."""
        return self

    def sparse_jacobian(self, x: Array) -> Matrix:
        return sparse.csr_array(self.jacobian(x))

    def along(self, x: Array, directions: Array) -> Iterator[tuple[slice, Array, Array]]:
        """Yield, as one block, each row's slope and minus its second derivative along each column of `directions`."""
        up, down = (self.rows(x + step * directions.T) for step in (_CURVATURE_STEP, -_CURVATURE_STEP))
        slopes = (self.jacobian(x) @ directions).T
        curvatures = (2 * self.rows(x) - up - down) / _CURVATURE_STEP**2
        yield slice(0, slopes.shape[1]), slopes, curvatures

    def score_products(self, x: Array, weights: Array | None = None) -> Array:
        scores = self.jacobian(x).T
        return np.asarray(weighted(scores, weights) @ scores.T)


def added(x: Array, points: list[Point], order: int) -> Point:
    """Return the sum of several functions, given each of them evaluated at x. It is as precise as the worst."""
    if len(points) == 1:
        return points[0]
    size = len(x)
    return Point(
        x,
        value=sum(point.value for point in points),
        gradient=sum((point.gradient for point in points), np.zeros(size)) if order > 0 else ABSENT,
        hessian=sum((point.hessian for point in points), np.zeros((size, size))) if order > 1 else ABSENT,
        precision=max((point.precision for point in points), default=0.0),
    )


def weighted(values: Array, weights: Array | None) -> Array:
    """Return values times weights. A row of weight 0 gives 0, even if its value is not finite."""
    if weights is None:
        return values
    product: Array = values * weights
    if np.isnan(product.sum()):
        return np.where(weights == 0, 0.0, product)
    return product


def summing_matrix(codes: Array) -> Matrix:
    """Return the sparse matrix that sums rows by their codes, from 0. It has a row for each code up to the highest."""
    return sparse.csr_array((np.ones(len(codes)), (codes, np.arange(len(codes)))))
