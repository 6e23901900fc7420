"""A log density: the weighted sum of some terms' rows.

A point near a given one, at which no coefficient is zero by accident, to probe how a density is built.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from workbench.common.arrays import Array
from workbench.likelihood.partial.ranking import PartialTerm
from workbench.likelihood.rowwise.linear_predictor import dense
from workbench.likelihood.rowwise.row_term import RowTerm
from workbench.likelihood.term import Point, Term, added, weighted


@dataclass(frozen=True, eq=False)
class Density:
    terms: tuple[Term, ...]
    weights: Array | None = None  # one for each row, term after term

    @property
    def length(self) -> int:
        return sum(term.length for term in self.terms)

    @property
    def frequencies(self) -> Array:
        return np.ones(self.length) if self.weights is None else self.weights

    @property
    def total_weight(self) -> float:
        return float(self.length if self.weights is None else self.weights.sum())

    @property
    def row_terms(self) -> list[RowTerm]:
        """The terms if every one goes row by row, else none."""
        found = [term for term in self.terms if isinstance(term, RowTerm)]
        return found if len(found) == len(self.terms) else []

    @property
    def partial(self) -> PartialTerm | None:
        return next((term for term in self.terms if isinstance(term, PartialTerm)), None)

    def resampled(self, weights: Array | None) -> Self:
        """As if each row occurred so many times. That differs from weighting its term where rows share risk sets."""
        if (term := self.partial) is None:
            return self.with_weights(weights)
        return replace(self, terms=(replace(term, ranking=term.ranking.with_frequencies(weights)),), weights=weights)

    def parts(self) -> Iterator[tuple[Term, Array | None]]:
        start = 0
        for term in self.terms:
            yield term, None if self.weights is None else self.weights[start : start + term.length]
            start += term.length

    def evaluate(self, x: Array, order: int) -> Point:
        return added(x, [term.evaluate(x, order, weights) for term, weights in self.parts()], order)

    def rows(self, x: Array) -> Array:
        if len(self.terms) == 1:
            return self.terms[0].rows(x)
        return np.concatenate([np.empty((*x.shape[:-1], 0)), *(term.rows(x) for term in self.terms)], axis=-1)

    def totals(self, points: Array) -> Array:
        total = sum((term.totals(points, weights) for term, weights in self.parts()), np.zeros(len(points)))
        return np.where(np.isnan(total), -np.inf, total)

    def jacobian(self, x: Array) -> Array:
        return np.concatenate([np.empty((0, len(x))), *(term.jacobian(x) for term in self.terms)])

    def along(self, x: Array, directions: Array) -> Iterator[tuple[Array, Array, Array]]:
        """As a term's, with the rows numbered through all the terms, and times their weights."""
        start = 0
        for term, weights in self.parts():
            for rows, *derivatives in term.along(x, directions):
                slopes, curvatures = (weighted(d, None if weights is None else weights[rows]) for d in derivatives)
                yield start + np.arange(*rows.indices(term.length)), slopes, curvatures
            start += term.length

    def score_products(self, x: Array) -> Array:
        return sum((term.score_products(x, weights) for term, weights in self.parts()), np.zeros((len(x), len(x))))

    def with_weights(self, weights: Array | None) -> Self:
        return replace(self, weights=weights)

    def with_outcomes(self, outcomes: Sequence[Array]) -> Self:
        """The observed terms, which come first, with other outcomes."""
        changed = [term.with_outcome(outcome) for term, outcome in zip(self.terms, outcomes, strict=False)]
        return replace(self, terms=(*changed, *self.terms[len(changed) :]))

    def __add__(self, other: "Density") -> "Density":
        unweighted = self.weights is None and other.weights is None
        return Density(self.terms + other.terms, None if unweighted else np.append(self.frequencies, other.frequencies))

    def rebased(self, basis: Array) -> Self:
        return replace(self, terms=tuple(term.rebased(basis) for term in self.terms))

    def take(self, rows: Array) -> Self:
        """Those rows, in ascending order, of a density that goes row by row."""
        starts = np.cumsum([0, *(term.length for term in self.terms)])
        pieces = np.split(rows, np.searchsorted(rows, starts[1:-1]))
        terms = (t.take(piece - start) for t, piece, start in zip(self.row_terms, pieces, starts[:-1], strict=True))
        return replace(self, terms=tuple(terms), weights=None if self.weights is None else self.weights[rows])

    @property
    def first_chunks(self) -> Self:
        """The whole, or of a long density the rows that are worked through first."""
        terms = tuple(term.first_chunk for term in self.row_terms)
        if sum(term.length for term in terms) in (0, self.length):
            return self
        weights = [w[: term.length] for term, (_, w) in zip(terms, self.parts(), strict=True) if w is not None]
        return replace(self, terms=terms, weights=np.concatenate(weights) if weights else None)

    def thinned(self, most: int) -> Self:
        """At most so many rows, the same on every call."""
        if self.length <= most or not self.row_terms:
            return self
        return self.take(np.sort(np.random.default_rng(0).choice(self.length, most, replace=False, shuffle=False)))


_REACH = 0.05


def nearby(density: Density, x: Array) -> Array:
    """Each coordinate moves so little that no linear predictor moves far, whatever the units of its columns."""
    sizes = np.ones(len(x))
    designs = (design for term in density.terms if isinstance(term, RowTerm) for design in term.designs)
    for columns, matrix in (block for design in designs for block in design.blocks if block.columns.size):
        np.maximum.at(sizes, columns, dense(abs(matrix).max(axis=0)).ravel())
    return x + np.random.default_rng(0).uniform(-_REACH, _REACH, len(x)) / sizes
