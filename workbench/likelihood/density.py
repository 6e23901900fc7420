"""A log density as the weighted sum of its terms' rows:

    log p(x) = Σᵢ wᵢ ℓᵢ(x).

A likelihood, a prior and a posterior are all densities. The rows are numbered through the terms, one term after
another. A weight here only multiplies its row: what the data's weights mean is known to `SamplingUnits`.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from workbench.common.arrays import Array
from workbench.likelihood.partial.ranking import PartialTerm
from workbench.likelihood.rowwise.linear_predictor import dense
from workbench.likelihood.rowwise.row_term import RowTerm
from workbench.likelihood.term import Point, Term, added, weighted

_LARGEST_NUDGE = 0.05  # the most that `nearby` lets one coordinate move a linear predictor


class ScoreBlock(NamedTuple):
    """The weighted derivatives of some rows. Both matrices are directions × rows."""

    rows: Array
    slopes: Array
    curvatures: Array  # minus the second derivatives


@dataclass(frozen=True, eq=False)
class Density:
    """Some terms, and a weight for each of their rows. Without weights, every row has the weight 1."""

    terms: tuple[Term, ...]
    weights: Array | None = None

    @property
    def length(self) -> int:
        """Return the number of rows."""
        return sum(term.length for term in self.terms)

    @property
    def row_weights(self) -> Array:
        """Return each row's weight, as an array even where there are no weights."""
        return np.ones(self.length) if self.weights is None else self.weights

    @property
    def total_weight(self) -> float:
        return float(self.length if self.weights is None else self.weights.sum())

    def parts(self) -> Iterator[tuple[Term, Array | None]]:
        """Yield each term with the weights of its rows."""
        start = 0
        for term in self.terms:
            yield term, None if self.weights is None else self.weights[start : start + term.length]
            start += term.length

    # What the terms are.

    @property
    def is_rowwise(self) -> bool:
        """Return whether there are terms and all go row by row, so that any rows can be evaluated on their own."""
        return bool(self.row_terms)

    @property
    def row_terms(self) -> list[RowTerm]:
        """Return the terms if every one goes row by row, and otherwise an empty list."""
        rowwise = [term for term in self.terms if isinstance(term, RowTerm)]
        return rowwise if len(rowwise) == len(self.terms) else []

    @property
    def partial(self) -> PartialTerm | None:
        """Return the term that compares rows within risk sets or matched sets, if there is one."""
        return next((term for term in self.terms if isinstance(term, PartialTerm)), None)

    @property
    def has_fast_derivatives(self) -> bool:
        """Return whether the derivatives are sums over design matrices, with no general graph to differentiate."""
        return self.is_rowwise or self.partial is not None

    # Evaluation.

    def evaluate(self, x: Array, order: int) -> Point:
        """Return the weighted sum at x, with its gradient if `order` is 1, and its Hessian too if it is 2."""
        return added(x, [term.evaluate(x, order, weights) for term, weights in self.parts()], order)

    def totals(self, points: Array) -> Array:
        """Return the weighted sum at each row of `points`, with −∞ where it is undefined."""
        totals = sum((term.totals(points, weights) for term, weights in self.parts()), np.zeros(len(points)))
        return np.where(np.isnan(totals), -np.inf, totals)

    def rows(self, x: Array) -> Array:
        """Return each row's unweighted value at a point, or at each of a matrix of points."""
        if len(self.terms) == 1:
            return self.terms[0].rows(x)
        no_rows = np.empty((*x.shape[:-1], 0))
        return np.concatenate([no_rows, *(term.rows(x) for term in self.terms)], axis=-1)

    def jacobian(self, x: Array) -> Array:
        """Return each row's unweighted gradient."""
        no_rows = np.empty((0, len(x)))
        return np.concatenate([no_rows, *(term.jacobian(x) for term in self.terms)])

    def along(self, x: Array, directions: Array) -> Iterator[ScoreBlock]:
        """Yield the rows' weighted derivatives along each column of `directions`, a block of rows at a time."""
        start = 0
        for term, weights in self.parts():
            for block, slopes, curvatures in term.along(x, directions):
                block_weights = None if weights is None else weights[block]
                rows = start + np.arange(*block.indices(term.length))
                yield ScoreBlock(rows, weighted(slopes, block_weights), weighted(curvatures, block_weights))
            start += term.length

    def score_products(self, x: Array) -> Array:
        """Return Σ w·g·gᵀ over the rows' gradients g."""
        return sum((term.score_products(x, weights) for term, weights in self.parts()), np.zeros((len(x), len(x))))

    # Changed copies.

    def __add__(self, other: "Density") -> "Density":
        terms = self.terms + other.terms
        if self.weights is None and other.weights is None:
            return Density(terms)
        return Density(terms, np.append(self.row_weights, other.row_weights))

    def with_weights(self, weights: Array | None) -> Self:
        """Return the same terms under other multipliers. To change the data, see `CompiledModel.with_weights`."""
        return replace(self, weights=weights)

    def with_outcomes(self, outcomes: Sequence[Array]) -> Self:
        """Return the density with other outcomes in its observed terms, which come first."""
        observed = [term.with_outcome(outcome) for term, outcome in zip(self.terms, outcomes, strict=False)]
        return replace(self, terms=(*observed, *self.terms[len(observed) :]))

    def rebased(self, basis: Array) -> Self:
        """Return the same density as a function of z, where x = basis·z in the leading coordinates."""
        return replace(self, terms=tuple(term.rebased(basis) for term in self.terms))

    def take(self, rows: Array) -> Self:
        """Return the density of just these rows, which must be in ascending order. It must be rowwise."""
        starts = np.cumsum([0, *(term.length for term in self.terms)])
        rows_by_term = np.split(rows, np.searchsorted(rows, starts[1:-1]))
        terms = tuple(
            term.take(term_rows - start)
            for term, term_rows, start in zip(self.row_terms, rows_by_term, starts[:-1], strict=True)
        )
        return replace(self, terms=terms, weights=None if self.weights is None else self.weights[rows])

    def sum_over(self, is_included: Array) -> Self:
        """Return the part of the sum that the marked rows make up. Unlike `take`, this serves any density."""
        if self.is_rowwise:
            return self.take(np.flatnonzero(is_included))
        return self.with_weights(self.row_weights * is_included)

    @property
    def first_chunks(self) -> Self:
        """Return the rows of each term that are evaluated first, or the whole if it is short or not rowwise."""
        chunks = tuple(term.first_chunk for term in self.row_terms)
        if sum(chunk.length for chunk in chunks) in (0, self.length):
            return self
        pairs = zip(chunks, self.parts(), strict=True)
        pieces = [weights[: chunk.length] for chunk, (_, weights) in pairs if weights is not None]
        return replace(self, terms=chunks, weights=np.concatenate(pieces) if pieces else None)

    def thinned(self, most: int) -> Self:
        """Return at most so many random rows, the same on every call, or the whole if it is not rowwise."""
        if self.length <= most or not self.is_rowwise:
            return self
        rows = np.random.default_rng(0).choice(self.length, most, replace=False, shuffle=False)
        return self.take(np.sort(rows))


def nearby(density: Density, x: Array) -> Array:
    """Return a point near x at which no coefficient is zero by accident, for probing how a density is built.

    Each coordinate moves so little that no linear predictor moves far, whatever the units of its columns.
    """
    column_sizes = np.ones(len(x))
    designs = (design for term in density.terms if isinstance(term, RowTerm) for design in term.designs)
    for design in designs:
        for columns, matrix in design.blocks:
            if columns.size:
                np.maximum.at(column_sizes, columns, dense(abs(matrix).max(axis=0)).ravel())
    return x + np.random.default_rng(0).uniform(-_LARGEST_NUDGE, _LARGEST_NUDGE, len(x)) / column_sizes
