"""This module differentiates one rowwise term for many problems at once, which differ in x, weights or outcomes.

Let row i depend on the parameters through linear predictors ηₐ = Xₐ·x. In problem b, the derivatives are

    gradient = Σₐ Σᵢ w_bi (∂ℓ_bi/∂ηₐ) Xₐᵢ        Hessian = Σₐ Σₑ Σᵢ w_bi (∂²ℓ_bi/∂ηₐ∂ηₑ) Xₐᵢ Xₑᵢᵀ.

The products Xₐᵢ Xₑᵢᵀ are the same in every problem. They are formed once, and each sum over the rows is then one
matrix product for the whole batch.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations_with_replacement

import numpy as np

from workbench.common.arrays import Array
from workbench.likelihood.rowwise.row_term import RowTerm, partials_to

_MOST_PRODUCTS = 4_000_000  # rows × parameters², all of which are held in memory


@dataclass(frozen=True, eq=False)
class RowBatch:
    """A rowwise term, with the products of its designs."""

    term: RowTerm

    @staticmethod
    def suits(term: RowTerm, size: int) -> bool:
        """Return whether the products of a term in so many parameters fit in memory."""
        return 0 < term.length * size**2 <= _MOST_PRODUCTS

    @cached_property
    def _multipliers(self) -> dict[tuple[int, ...], Array]:
        """Return what multiplies each partial derivative: a design, or the products of two designs' columns."""
        length = self.term.length
        designs = [
            np.broadcast_to(design.on(design.columns), (length, len(design.columns))).copy()
            for design in self.term.designs
        ]
        multipliers: dict[tuple[int, ...], Array] = {(i,): design for i, design in enumerate(designs)}
        for i, j in combinations_with_replacement(range(len(designs)), 2):
            multipliers[i, j] = (designs[i][:, :, None] * designs[j][:, None, :]).reshape(length, -1)
        return multipliers

    def evaluate(self, term: RowTerm, x: Array, count: int, weights: Array | None) -> tuple[Array, Array, Array]:
        """Return the values, gradients and Hessians of so many problems.

        `term` is this batch's, perhaps with an outcome for each problem. `x` has a row for each, or one for them all.
        """
        partials = partials_to(term.expr, 2)
        logliks, *derivatives = (
            np.broadcast_to(values, (count, term.length)) if weights is None else values * weights
            for values in term.differentiate(term.predictors(x), partials)
        )
        size = x.shape[1]
        gradient = np.zeros((count, size))
        hessian = np.zeros((count, size, size))
        for predictors, values in zip(partials[1:], derivatives, strict=True):
            sums = np.dot(values, self._multipliers[predictors])
            if len(predictors) == 1:
                (predictor,) = predictors
                gradient[:, term.designs[predictor].columns] += sums
                continue
            first, second = predictors
            rows, columns = term.designs[first].columns, term.designs[second].columns
            block = sums.reshape(count, len(rows), len(columns))
            hessian[:, rows[:, None], columns] += block
            if first != second:
                hessian[:, columns[:, None], rows] += block.transpose(0, 2, 1)
        return logliks.sum(axis=1), gradient, hessian
