"""One term's rows in a block of sets, evaluated in every state at once.

The sets are independent, so all of them can be put in their k-th state together, and one pass over the rows then gives
every set's value there. Values have the axes (point, state, row).

In a term that goes row by row, the latents become columns of data with an axis for the states. What depends on them
alone, such as log z!, is then computed once, and what depends on the parameters alone is computed once for all the
states. Any other term is run whole in each state.
"""

from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Protocol, Self

import numpy as np
from scipy import sparse

from workbench.common.arrays import Array, Matrix
from workbench.likelihood.rowwise.expression import ZERO, Expr, apply, column, predictor
from workbench.likelihood.rowwise.linear_predictor import Block, Design
from workbench.likelihood.rowwise.row_term import VALUE_ONLY, Partial, RowTerm
from workbench.likelihood.term import Term, weighted


@dataclass(frozen=True, eq=False)
class Membership:
    """Which rows of a term are in a block, sorted by their set."""

    rows: Array  # their numbers among all the summed rows
    sets: Array  # the set of each, from 0 within the block
    set_count: int
    weights: Array | None

    @cached_property
    def _is_one_to_one(self) -> bool:
        return np.array_equal(self.sets, np.arange(self.set_count))

    @cached_property
    def _runs(self) -> tuple[Array, Array]:
        sets_with_rows, first_rows = np.unique(self.sets, return_index=True)
        return sets_with_rows, first_rows

    def by_set(self, values: Array) -> Array:
        """Return the sum within each set, of values whose last axis has the rows or is broadcast over them."""
        if self._is_one_to_one:
            return values
        sets_with_rows, first_rows = self._runs
        by_row = np.broadcast_to(values, (*values.shape[:-1], len(self.rows)))
        totals = np.zeros((*values.shape[:-1], self.set_count))
        totals[..., sets_with_rows] = np.add.reduceat(by_row, first_rows, axis=-1)
        return totals

    def by_row(self, values: Array) -> Array:
        """Return each set's value for each of its rows, from values that have the sets on their last axis."""
        return values if self._is_one_to_one else values[..., self.sets]


class GeneralTerm(Term, Protocol):
    """What a term that is not a `RowTerm` must offer."""

    def leading_jacobian(self, x: Array, count: int) -> Array:
        """Return each row's gradient in the first `count` coordinates."""


@dataclass(frozen=True, eq=False)
class GeneralRows:
    """All the rows of a term that is run whole."""

    membership: Membership
    term: GeneralTerm
    order: Array  # the term's row for each of the membership's
    first: int  # the coordinate of the first discrete latent
    states: Array  # the value of every discrete latent, by state

    def in_states(self, states: Array) -> Self:
        """Return the rows with the block's latents at these values, by state and latent."""
        return replace(self, states=states)

    def _whole_points(self, points: Array) -> Array:
        continuous = np.repeat(points[:, : self.first], len(self.states), axis=0)
        return np.hstack([continuous, np.tile(self.states, (len(points), 1))])

    def values(self, points: Array) -> Array:
        """Return the weighted log density by point, state and row."""
        values = self.term.rows(self._whole_points(points)).reshape(len(points), len(self.states), -1)
        return weighted(values[..., self.order], self.membership.weights)

    def slopes(self, x: Array) -> Array:
        """Return the weighted derivatives by coordinate, state and row."""
        jacobians = np.array([self.term.leading_jacobian(point, len(x)) for point in self._whole_points(x[None])])
        return weighted(jacobians.transpose(2, 0, 1)[..., self.order], self.membership.weights)


@dataclass(frozen=True, eq=False)
class RowwiseRows:
    """Some rows of a term that goes row by row.

    Attributes
    ----------
    term
        Its designs have only the continuous coordinates. Its last columns of data are the parts of the original
        predictors that the discrete latents make up.
    discrete_designs
        For each of those columns, the matrix that makes it from the block's latents.
    """

    membership: Membership
    term: RowTerm
    discrete_designs: tuple[Matrix, ...]

    @classmethod
    def of(cls, membership: Membership, term: RowTerm, first: int, coordinates: Array) -> Self:
        """Return the rows of a term, whose discrete latents begin at `first` and are all among `coordinates`."""
        designs: list[Design] = []
        discrete_designs = []
        replacements = {}
        data = list(term.data)
        for index in sorted(term.expr.predictors):
            continuous, discrete = _split(term.designs[index], first)
            replacement = ZERO
            if continuous.blocks:
                replacement = predictor(len(designs))
                designs.append(continuous)
            elif continuous.offset.any():
                replacement = column(len(data))
                data.append(continuous.offset)
            if discrete.blocks:
                discrete_designs.append((index, _on_coordinates(discrete, term.length, coordinates)))
            replacements[index] = replacement

        for position, (index, _) in enumerate(discrete_designs):
            replacements[index] += column(len(data) + position)
        data += [np.zeros(1)] * len(discrete_designs)
        rewritten = RowTerm(_substituted(term.expr, replacements), tuple(designs), tuple(data), term.length)
        return cls(membership, rewritten, tuple(matrix for _, matrix in discrete_designs))

    def in_states(self, states: Array) -> Self:
        """Return the rows with the block's latents at these values, by state and latent."""
        if not self.discrete_designs:
            return self
        columns = [_compacted((matrix @ states.T).T) for matrix in self.discrete_designs]
        return replace(self, term=replace(self.term, data=(*self.term.data[: -len(columns)], *columns)))

    def values(self, points: Array) -> Array:
        """Return the weighted log density by point, state and row. Any axis may be left to broadcast."""
        return self.derivatives(points, VALUE_ONLY)[()]

    def derivatives(self, points: Array, partials: tuple[Partial, ...]) -> dict[Partial, Array]:
        """Return those derivatives of it by the predictors, likewise."""
        predictors = [values[:, None] for values in self.term.predictors(points)]
        derivatives = self.term.differentiate(predictors, partials) if partials else ()
        return {
            partial: weighted(np.array(values, ndmin=3, copy=None), self.membership.weights)
            for partial, values in zip(partials, derivatives, strict=True)
        }


type StateRows = RowwiseRows | GeneralRows


def _split(design: Design, first: int) -> tuple[Design, Design]:
    """Return a predictor as the sum of its offset and its continuous part, and its part from `first` on."""
    continuous: list[Block] = []
    discrete: list[Block] = []
    for columns, matrix in design.blocks:
        for blocks, is_wanted in ((continuous, columns < first), (discrete, columns >= first)):
            if is_wanted.all():
                blocks.append(Block(columns, matrix))
            elif is_wanted.any():
                blocks.append(Block(columns[is_wanted], matrix[:, is_wanted]))
    return replace(design, blocks=tuple(continuous)), Design(tuple(discrete), np.zeros(1), design.length)


def _on_coordinates(design: Design, length: int, coordinates: Array) -> Matrix:
    """Return a design's sparse matrix on these ascending coordinates, which hold all its entries."""
    entries = design.as_sparse(length, design.columns[-1] + 1).tocoo()
    columns = np.searchsorted(coordinates, entries.col)
    return sparse.csr_array((entries.data, (entries.row, columns)), (length, len(coordinates)))


def _compacted(values: Array) -> Array:
    """Return values by state and row, with one column for all the rows if they are alike, as class labels are."""
    return np.ascontiguousarray(values[:, :1] if (values == values[:, :1]).all() else values)


def _substituted(expr: Expr, replacements: dict[int, Expr]) -> Expr:
    """Return the expression with each predictor replaced."""

    @cache
    def rebuilt(node: Expr) -> Expr:
        if node.op == "predictor":
            return replacements[int(node.value)]
        return apply(node.op, *map(rebuilt, node.args)) if node.predictors else node

    return rebuilt(expr)
