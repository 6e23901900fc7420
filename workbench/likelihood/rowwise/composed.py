"""Quantities made of other quantities, with their derivatives by the chain rule.

`Gathered` selects values, `Composed` applies one quantity to another, and `Average` takes a weighted mean over rows.
A risk ratio, for example, is a function of two gathered averages. All follow the `Quantity` protocol.

For h(x) = f(g(x)), with J the Jacobian of g,

    ∇h = Jᵀ∇f,        ∇²h = Jᵀ ∇²f J + Σᵢ (∇f)ᵢ ∇²gᵢ.
"""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import ClassVar, Self

import numpy as np

from workbench.common.arrays import Array
from workbench.likelihood.rowwise.expression import Expr
from workbench.likelihood.rowwise.linear_predictor import Design
from workbench.likelihood.rowwise.row_term import RowTerm
from workbench.likelihood.rowwise.taylor import MOST_COORDINATES, Expansion
from workbench.likelihood.term import Point, Quantity, Term, added

type Source = tuple[Quantity, int]  # a quantity, and the index of one of its values

_MANY_POINTS = 100  # so many are a set of draws, and the average at them is worth remembering
_MANY_ROWS = 1500  # from here, a Taylor series is quicker than the sum over the rows
_SERIES_TOLERANCE = 0.005  # as a share of the average's standard deviation over the draws


@dataclass(frozen=True, eq=False)
class Gathered:
    """Some values of several quantities, side by side."""

    parts: tuple[Quantity, ...]
    positions: Array  # among the parts' values, laid end to end

    @classmethod
    def of(cls, sources: Sequence[Source]) -> "Gathered":
        """Return the quantity whose values are these sources, in order. Each part is evaluated only once."""
        parts = tuple(dict.fromkeys(part for part, _ in sources))
        starts = dict(zip(parts, np.cumsum([0, *(part.length for part in parts)]), strict=False))
        return cls(parts, np.array([starts[part] + index for part, index in sources], int))

    @property
    def length(self) -> int:
        return len(self.positions)

    @property
    def is_linear(self) -> bool:
        return all(part.is_linear for part in self.parts)

    def rows(self, x: Array) -> Array:
        values = np.concatenate([np.empty((*x.shape[:-1], 0)), *(part.rows(x) for part in self.parts)], axis=-1)
        return values[..., self.positions]

    def jacobian(self, x: Array) -> Array:
        return np.vstack([np.empty((0, len(x))), *(part.jacobian(x) for part in self.parts)])[self.positions]

    def evaluate(self, x: Array, order: int, weights: Array | None = None) -> Point:
        ends = np.cumsum([0, *(part.length for part in self.parts)])
        # A value that is selected twice gets the sum of its weights, and one that is not selected gets none.
        value_weights = np.bincount(self.positions, weights, ends[-1]).astype(float)
        by_part = zip(self.parts, np.split(value_weights, ends[1:-1]), strict=False)
        return added(x, [part.evaluate(x, order, part_weights) for part, part_weights in by_part], order)

    def rebased(self, basis: Array) -> Self:
        return replace(self, parts=tuple(part.rebased(basis) for part in self.parts))


@dataclass(frozen=True, eq=False)
class Composed:
    """The quantity outer(inner(x))."""

    outer: Quantity
    inner: Quantity

    @property
    def length(self) -> int:
        return self.outer.length

    @property
    def is_linear(self) -> bool:
        return self.outer.is_linear and self.inner.is_linear

    def rows(self, x: Array) -> Array:
        return self.outer.rows(self.inner.rows(x))

    def jacobian(self, x: Array) -> Array:
        return np.asarray(self.outer.jacobian(self.inner.rows(x)) @ self.inner.jacobian(x))

    def evaluate(self, x: Array, order: int, weights: Array | None = None) -> Point:
        outer = self.outer.evaluate(self.inner.rows(x), order, weights)
        if order == 0:
            return Point(x, outer.value)
        # With ∇f as its weights, the inner quantity gives Jᵀ∇f and Σᵢ (∇f)ᵢ ∇²gᵢ.
        point = self.inner.evaluate(x, order, outer.gradient)._replace(value=outer.value)
        if order == 1:
            return point
        jacobian = self.inner.jacobian(x)
        return point._replace(hessian=point.hessian + jacobian.T @ outer.hessian @ jacobian)

    def rebased(self, basis: Array) -> Self:
        return replace(self, inner=self.inner.rebased(basis))


def function_of(expr: Expr, sources: Sequence[Source]) -> Composed:
    """Return the scalar quantity that an expression defines, in which `predictor(i)` stands for `sources[i]`."""
    designs = tuple(Design.of_coordinate(index) for index in range(len(sources)))
    return Composed(RowTerm(expr, designs, data=(), length=1), Gathered.of(sources))


@dataclass(frozen=True, eq=False)
class Average:
    """The weighted mean of a term's rows, such as an average risk.

    Differences and ratios of averages ask for the same points again, so it remembers its results.
    """

    term: Term
    shares: Array  # the weight of each row
    length: ClassVar[int] = 1
    _latest_by_order: dict[int, Point] = field(default_factory=dict, init=False, repr=False)
    _by_digest_of_draws: dict[bytes, Array] = field(default_factory=dict, init=False, repr=False)

    @property
    def is_linear(self) -> bool:
        return self.term.is_linear

    def _at(self, x: Array, order: int) -> Point:
        for known_order, point in self._latest_by_order.items():
            if known_order >= order and np.array_equal(point.x, x):
                return point
        point = self.term.evaluate(x.copy(), order, self.shares)
        self._latest_by_order[order] = point
        return point

    def rows(self, x: Array) -> Array:
        if x.ndim == 1:
            return np.array([self._at(x, 0).value])
        if len(x) < _MANY_POINTS:
            return self.totals(x)[:, None]
        digest = hashlib.sha256(x.tobytes()).digest()
        if digest not in self._by_digest_of_draws:
            self._by_digest_of_draws[digest] = self._at_draws(x)[:, None]
        return self._by_digest_of_draws[digest]

    def totals(self, points: Array) -> Array:
        """Return the exact average at each row of `points`."""
        return self.term.totals(points, self.shares)

    def _at_draws(self, points: Array) -> Array:
        """Return the average at each of many draws, by a checked Taylor series where that is quicker."""
        centre = points.mean(axis=0)
        if self.term.length < _MANY_ROWS or len(centre) > MOST_COORDINATES:
            return self.totals(points)
        covariance_factor = np.linalg.qr((points - centre) / np.sqrt(len(points)), mode="r").T
        sd = np.linalg.norm(self._at(centre, 1).gradient @ covariance_factor)  # by the delta method
        if not sd > 0 or not np.diag(covariance_factor).all():
            return self.totals(points)
        series = Expansion(self, centre, covariance_factor, _SERIES_TOLERANCE * sd, is_quadratic=True)
        values = series.totals(points)
        return values if np.isfinite(values).all() else self.totals(points)

    def jacobian(self, x: Array) -> Array:
        return self._at(x, 1).gradient[None]

    def evaluate(self, x: Array, order: int, weights: Array | None = None) -> Point:
        point = self._at(x, order)
        weight = 1.0 if weights is None else float(weights[0])
        return Point(x, weight * point.value, weight * point.gradient, weight * point.hessian)

    def rebased(self, basis: Array) -> Self:
        return replace(self, term=self.term.rebased(basis))
