"""Quantities made of others, with their derivatives by the chain rule."""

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

type Source = tuple[Quantity, int]  # one of a quantity's values

_MANY_POINTS = 100
_MANY_ROWS = 1500
_NEAR_ENOUGH = 0.005  # of the average's SD over the draws


@dataclass(frozen=True, eq=False)
class Gathered:
    """Some values of several quantities, side by side."""

    parts: tuple[Quantity, ...]
    positions: Array  # among the parts' values, laid end to end

    @classmethod
    def of(cls, sources: Sequence[Source]) -> "Gathered":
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
        by_part = np.split(np.bincount(self.positions, weights, ends[-1]) * 1.0, ends[1:-1])
        return added(x, [part.evaluate(x, order, own) for part, own in zip(self.parts, by_part, strict=False)], order)

    def rebased(self, basis: Array) -> Self:
        return replace(self, parts=tuple(part.rebased(basis) for part in self.parts))


@dataclass(frozen=True, eq=False)
class Composed:
    """outer(inner(x))."""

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
        point = self.inner.evaluate(x, order, outer.gradient)._replace(value=outer.value)
        if order == 1:
            return point
        slopes = self.inner.jacobian(x)
        return point._replace(hessian=point.hessian + slopes.T @ outer.hessian @ slopes)

    def rebased(self, basis: Array) -> Self:
        return replace(self, inner=self.inner.rebased(basis))


def function_of(expr: Expr, sources: Sequence[Source]) -> Composed:
    """The expression's predictors stand for the sources, in order."""
    return Composed(RowTerm(expr, tuple(map(Design.of_coordinate, range(len(sources)))), (), 1), Gathered.of(sources))


@dataclass(frozen=True, eq=False)
class Average:
    """Of a term's rows. Differences and ratios ask for the same points again, so it remembers them."""

    term: Term
    shares: Array
    length: ClassVar[int] = 1
    _latest: dict[int, Point] = field(default_factory=dict, init=False, repr=False)  # by order
    _of_draws: dict[bytes, Array] = field(default_factory=dict, init=False, repr=False)

    @property
    def is_linear(self) -> bool:
        return self.term.is_linear

    def _at(self, x: Array, order: int) -> Point:
        known = (point for own, point in self._latest.items() if own >= order and np.array_equal(point.x, x))
        if (point := next(known, None)) is None:
            point = self._latest[order] = self.term.evaluate(x.copy(), order, self.shares)
        return point

    def rows(self, x: Array) -> Array:
        if x.ndim == 1:
            return np.array([self._at(x, 0).value])
        if len(x) < _MANY_POINTS:
            return self.totals(x)[:, None]
        if (key := hashlib.sha256(x.tobytes()).digest()) not in self._of_draws:
            self._of_draws[key] = self._at_draws(x)[:, None]
        return self._of_draws[key]

    def totals(self, points: Array) -> Array:
        return self.term.totals(points, self.shares)

    def _at_draws(self, points: Array) -> Array:
        centre = points.mean(axis=0)
        if self.term.length < _MANY_ROWS or len(centre) > MOST_COORDINATES:
            return self.totals(points)
        root = np.linalg.qr((points - centre) / np.sqrt(len(points)), mode="r").T
        spread = np.linalg.norm(self._at(centre, 1).gradient @ root)
        if not spread > 0 or not np.diag(root).all():
            return self.totals(points)
        found = Expansion(self, centre, root, _NEAR_ENOUGH * spread, is_quadratic=True).totals(points)
        return found if np.isfinite(found).all() else self.totals(points)

    def jacobian(self, x: Array) -> Array:
        return self._at(x, 1).gradient[None]

    def evaluate(self, x: Array, order: int, weights: Array | None = None) -> Point:
        point, weight = self._at(x, order), 1.0 if weights is None else float(weights[0])
        return Point(x, weight * point.value, weight * point.gradient, weight * point.hessian)

    def rebased(self, basis: Array) -> Self:
        return replace(self, term=self.term.rebased(basis))
