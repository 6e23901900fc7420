"""The derivatives of a block's log sums, F = log Σₖ exp gₖ.

Write E for the mean over a set's states, weighted by their shares, and g_v for the derivative of g along v. With the
deviations d_v = g_v − E g_v,

    ∇F = E ∇g,
    ∇F_v = E[∇g_v + d_v ∇g],
    ∇F_uv = E[∇g_uv + d_u ∇g_v + d_v ∇g_u + (t − E t) ∇g],    where t = g_uv + d_u d_v.

The second is the identity of Louis (1982), Finding the observed information matrix when using the EM algorithm. The
third is its derivative, which Laplace's method needs where there are random effects too. All three hold for a weighted
sum of the sets.

A state with a share of 0, such as a species that is absent and was seen, adds nothing, whatever its derivatives are.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache, reduce
from itertools import combinations_with_replacement, product
from math import prod
from typing import Any, NamedTuple

import numpy as np

from workbench.common.arrays import Array
from workbench.likelihood.discrete.state_blocks import StateBlock
from workbench.likelihood.discrete.state_rows import GeneralRows, RowwiseRows
from workbench.likelihood.rowwise.calculus import derivative
from workbench.likelihood.rowwise.expression import ZERO, Expr
from workbench.likelihood.rowwise.row_term import Partial
from workbench.likelihood.term import weighted

# How each predictor changes along some directions, by direction and row, with axes between for the points and states.
type _Moves = dict[int, Array]

_CELLS_AT_ONCE = 500_000  # directions × points × states × rows


@lru_cache(maxsize=512)
def _needed_partials(expr: Expr, moved: frozenset[int], order: int) -> tuple[Partial, ...]:
    """Return the partials up to this order that are not zero, and of whose indices all but one are among `moved`."""
    candidates = {
        tuple(sorted((*others, index)))
        for count in range(order)
        for others in combinations_with_replacement(sorted(moved), count)
        for index in expr.predictors
    }
    return tuple(partial for partial in sorted(candidates) if reduce(derivative, partial, expr) is not ZERO)


def _where_possible(values: Array, shares: Array) -> Array:
    return values if np.isfinite(values.sum()) else np.where(shares > 0, values, 0.0)


class _TermDerivatives:
    """The derivatives of one term's rows by their predictors, at every point and in every state."""

    def __init__(self, rows: RowwiseRows, points: Array, shares: Array, order: int, moved: range) -> None:
        self.membership = rows.membership
        self._designs = {index: rows.term.designs[index] for index in sorted(rows.term.expr.predictors)}
        self._moved = [
            index
            for index, design in self._designs.items()
            if design.columns[0] < moved.stop and design.columns[-1] >= moved.start
        ]
        self._shares = rows.membership.by_row(shares)
        partials = rows.derivatives(points, _needed_partials(rows.term.expr, frozenset(self._moved), order))
        self._partials = {partial: _where_possible(values, self._shares) for partial, values in partials.items()}

    def moves(self, directions: Array) -> _Moves:
        linear_parts = {index: replace(self._designs[index], offset=np.zeros(1)) for index in self._moved}
        return {index: design(directions)[:, None, None] for index, design in linear_parts.items()}

    def along(self, *moves: _Moves, by: Partial = ()) -> Any:
        """Return the rows' derivative once along each of the moves, and by the predictors in `by`. It may be just 0."""
        total: Any = 0.0
        for indices in product(*moves):
            values = self._partials.get(tuple(sorted((*by, *indices))))
            if values is not None:
                total = total + values * prod(move[index] for move, index in zip(moves, indices, strict=True))
        return total

    def add_gradients(self, gradients: Array, set_weights: Array, parts: list["_Part"]) -> None:
        """Add to each direction's row of `gradients` the weighted sum of E[factor · ∇g] over these parts."""
        by_row = self.membership.by_row
        weights = self._shares * by_row(set_weights)[..., None, :]
        factors = [weights if part.factor is None else weights * by_row(part.factor) for part in parts]
        for index, design in self._designs.items():
            slopes = np.zeros((len(gradients), weights.shape[-1]))
            for factor, part in zip(factors, parts, strict=True):
                values = self.along(*part.moves, by=(index,))
                if np.ndim(values):
                    slopes += np.einsum("...psr,...psr->...r", factor, values)
            for columns, matrix in design.blocks:
                gradients[:, columns] += (
                    slopes.sum(axis=1, keepdims=True) if matrix.shape[0] == 1 else slopes
                ) @ matrix


class _Part(NamedTuple):
    """One summand of the formulas above: a factor, if it has one, times the gradient of g's derivative along moves."""

    factor: Array | None
    moves: tuple[_Moves, ...]


class BlockDerivatives:
    """The derivatives of those of a block's terms that go row by row.

    Directions are the rows of a matrix. Weights go by set, or by point and set, and a weighted sum is over both.

    Parameters
    ----------
    shares
        By point, state and set.
    order
        The highest that will be asked for.
    moved
        The directions are zero outside these coordinates.
    """

    def __init__(self, block: StateBlock, points: Array, shares: Array, order: int, moved: range) -> None:
        self._size = points.shape[1]
        self._shares = shares
        self._directions_at_once = max(_CELLS_AT_ONCE // (len(points) * block.cells), 1)
        self._terms = [
            _TermDerivatives(rows, points, shares, order, moved)
            for rows in block.rows_in_states
            if isinstance(rows, RowwiseRows) and rows.term.expr.predictors
        ]

    def _runs(self, directions: Array) -> Iterator[tuple[slice, list[_Moves]]]:
        """Yield a few of the directions at a time, with each term's moves along them."""
        for start in range(0, len(directions), self._directions_at_once):
            run = slice(start, min(start + self._directions_at_once, len(directions)))
            yield run, [term.moves(directions[run]) for term in self._terms]

    def _along(self, run: slice, *moves: list[_Moves]) -> Array:
        """Return g's derivative along a run of directions, or of pairs of them, by direction, point, state and set."""
        total = np.zeros((run.stop - run.start, *self._shares.shape))
        for term, *its_moves in zip(self._terms, *moves, strict=True):
            by_row = term.along(*its_moves)
            if np.ndim(by_row):
                total += term.membership.by_set(by_row)
        return total

    def _mean(self, values: Array) -> Array:
        return np.asarray(np.einsum("dpks,pks->dps", values, self._shares))

    def _centred(self, values: Array) -> Array:
        return np.asarray(values - self._mean(values)[:, :, None])

    def slopes(self, directions: Array) -> Array:
        """Return each set's F_v, by direction, point and set."""
        slopes = np.zeros((len(directions), *self._shares[:, 0].shape))
        for run, moves in self._runs(directions):
            slopes[run] = self._mean(self._along(run, moves))
        return slopes

    def gradient(self, weights: Array) -> Array:
        """Return the weighted sum of ∇F."""
        gradients = np.zeros((1, self._size))
        for term in self._terms:
            term.add_gradients(gradients, weights, [_Part(None, ())])
        return np.asarray(gradients[0])

    def hessian_times(self, directions: Array, weights: Array) -> Array:
        """Return the weighted sum of ∇F_v for each direction."""
        products = np.zeros((len(directions), self._size))
        for run, moves in self._runs(directions):
            deviations = self._centred(self._along(run, moves))
            for term, v in zip(self._terms, moves, strict=True):
                term.add_gradients(products[run], weights, [_Part(None, (v,)), _Part(deviations, ())])
        return products

    def third_times(self, left: Array, right: Array, weights: Array) -> Array:
        """Return the weighted sum of ∇F_uv, summed over the pairs of directions too."""
        gradients = np.zeros((len(left), self._size))
        for (run, left_moves), (_, right_moves) in zip(self._runs(left), self._runs(right), strict=True):
            d_u, d_v = (self._centred(self._along(run, moves)) for moves in (left_moves, right_moves))
            centred_t = self._centred(self._along(run, left_moves, right_moves) + d_u * d_v)
            for term, u, v in zip(self._terms, left_moves, right_moves, strict=True):
                parts = [_Part(None, (u, v)), _Part(d_u, (v,)), _Part(d_v, (u,)), _Part(centred_t, ())]
                term.add_gradients(gradients[run], weights, parts)
        return np.asarray(gradients.sum(axis=0))


def set_gradients(block: StateBlock, x: Array, shares: Array) -> Array:
    """Return each set's ∇F at one point, by coordinate and set, for a block with any kinds of term."""
    gradients = BlockDerivatives(block, x[None], shares, 1, range(len(x))).slopes(np.eye(len(x)))[:, 0]
    for rows in block.rows_in_states:
        if isinstance(rows, GeneralRows):
            row_shares = rows.membership.by_row(shares)
            gradients += rows.membership.by_set((_where_possible(rows.slopes(x), row_shares) * row_shares).sum(axis=1))
    return gradients


def mean_gradient(block: StateBlock, x: Array, shares: Array, weights: Array) -> Array:
    """Return the weighted sum of those, with no array for each set if all the terms go row by row."""
    if block.is_rowwise:
        return BlockDerivatives(block, x[None], shares, 1, range(len(x))).gradient(weights)
    return np.asarray(weighted(set_gradients(block, x, shares), weights).sum(axis=1))
