"""A likelihood that is conditional on how many events there were, and asks only who had them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import ClassVar, Protocol, Self

import numpy as np
from scipy import sparse

from workbench.common.arrays import Array, Matrix
from workbench.common.threads import in_parallel
from workbench.likelihood.rowwise.composed import Composed
from workbench.likelihood.term import Point, Quantity, weighted

_CELLS = 500_000  # rows × points at a time


class Ranking(Quantity, Protocol):
    """Log probabilities, as functions of the coefficients of a design with no constant."""

    name: ClassVar[str]

    @property
    def matrix(self) -> Array: ...

    @property
    def events(self) -> int: ...

    @property
    def of_table_row(self) -> Array:
        """Which of its own rows each is in, or −1."""

    def has_same_sets(self, other: "Ranking") -> bool: ...

    def residuals(self, coefficients: Array) -> Array:
        """Each row's whole part in the score, for a sandwich."""

    def pairs(self) -> tuple[Array, Array]:
        """Of rows. The likelihood never falls along a direction that keeps each first at or above its second."""

    def within(self, labels: Array) -> Self:
        """With rows compared only where they share a label."""

    def with_frequencies(self, weights: Array | None) -> Self: ...


@dataclass(frozen=True, eq=False)
class PartialTerm:
    ranking: Ranking
    coefficients: Quantity
    is_linear: ClassVar[bool] = False

    @property
    def length(self) -> int:
        return self.ranking.length

    def rows(self, x: Array) -> Array:
        values = self.coefficients.rows(x)
        return self.ranking.rows(values) if x.ndim == 1 else np.vstack([*map(self.ranking.rows, self._blocks(values))])

    def _blocks(self, values: Array) -> list[Array]:
        step = max(_CELLS // len(self.ranking.matrix), 1)
        return [values[start : start + step] for start in range(0, len(values), step)]

    def totals(self, points: Array, weights: Array | None = None) -> Array:
        blocks = self._blocks(self.coefficients.rows(points))
        return np.concatenate(
            [*in_parallel(lambda some: weighted(self.ranking.rows(some), weights).sum(axis=1), blocks)]
        )

    def evaluate(self, x: Array, order: int, weights: Array | None = None) -> Point:
        return Composed(self.ranking, self.coefficients).evaluate(x, order, weights)

    def jacobian(self, x: Array) -> Array:
        return Composed(self.ranking, self.coefficients).jacobian(x)

    def sparse_jacobian(self, x: Array) -> Matrix:
        return sparse.csr_array(self.jacobian(x))

    def along(self, x: Array, directions: Array) -> Iterator[tuple[slice, Array, Array]]:
        """The information has no one share for each row, so the squared scores stand in."""
        slopes = (self.ranking.residuals(self.coefficients.rows(x)) @ (self.coefficients.jacobian(x) @ directions)).T
        yield slice(0, self.length), slopes, slopes**2

    def score_products(self, x: Array, weights: Array | None = None) -> Array:
        scores, slopes = self.ranking.residuals(self.coefficients.rows(x)), self.coefficients.jacobian(x)
        return np.asarray(slopes.T @ np.dot(weighted(scores.T, weights), scores) @ slopes)

    def with_outcome(self, outcome: Array) -> Self:
        raise NotImplementedError

    def rebased(self, basis: Array) -> Self:
        return replace(self, coefficients=self.coefficients.rebased(basis))
