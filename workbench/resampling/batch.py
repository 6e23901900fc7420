"""Newton-Raphson on many versions of one regression at once, which differ in their weights or their outcomes."""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations_with_replacement

import numpy as np

from workbench.common.arrays import Array
from workbench.likelihood.model import CompiledModel
from workbench.likelihood.rowwise.row_term import CHUNK, RowTerm, partials_to
from workbench.optimize.batched_newton import batched_newton

_MOST_PRODUCTS = 4_000_000  # rows × parameters²
_ITERATIONS = 15
_SETTLED = 1e-4  # a step, in standard errors
_DIVERGED = 1e3  # likewise
_LEAST_INFORMATION = 1e-4  # in any direction, as a share of the original fit's


@dataclass(frozen=True, eq=False)
class BatchMaxima:
    x: Array
    value: Array
    information: Array
    converged: Array  # the others need the full search, and its verdict


@dataclass(frozen=True, eq=False)
class Batch:
    term: RowTerm

    @classmethod
    def of(cls, model: CompiledModel) -> "Batch | None":
        terms = model.likelihood.row_terms
        suits = len(terms) == 1 and model.criterion.sums_rows and 0 < terms[0].length * model.size**2 <= _MOST_PRODUCTS
        return cls(terms[0]) if suits else None

    @property
    def size(self) -> int:
        return int(np.clip(2 * CHUNK // self.term.length, 1, 200))

    @cached_property
    def _matrices(self) -> dict[tuple[int, ...], Array]:
        """Each design, and the products of each pair's columns: a Hessian is then one row of a matrix product."""
        term = self.term
        single = [np.broadcast_to(d.on(d.columns), (term.length, len(d.columns))).copy() for d in term.designs]
        pairs = combinations_with_replacement(range(len(single)), 2)
        products = {(i, j): (single[i][:, :, None] * single[j][:, None, :]).reshape(term.length, -1) for i, j in pairs}
        return dict([*(((i,), matrix) for i, matrix in enumerate(single)), *products.items()])

    def _evaluate(self, term: RowTerm, x: Array, count: int, weights: Array | None) -> tuple[Array, Array, Array]:
        partials, shape = partials_to(term.expr, 2), (count, term.length)
        gradient, hessian = np.zeros((count, x.shape[1])), np.zeros((count, x.shape[1], x.shape[1]))
        rows, *derivatives = (
            np.broadcast_to(values, shape) if weights is None else values * weights
            for values in term.differentiate(term.predictors(x), partials)
        )
        for partial, values in zip(partials[1:], derivatives, strict=True):
            columns, sums = [term.designs[i].columns for i in partial], np.dot(values, self._matrices[partial])
            if len(partial) == 1:
                gradient[:, columns[0]] += sums
                continue
            block = sums.reshape(count, *map(len, columns))
            hessian[:, columns[0][:, None], columns[1]] += block
            if partial[0] != partial[1]:
                hessian[:, columns[1][:, None], columns[0]] += block.transpose(0, 2, 1)
        return rows.sum(axis=1), gradient, hessian

    def maximise(
        self, start: Array, axes: Array, weights: Array | None = None, outcomes: Array | None = None
    ) -> BatchMaxima:
        """Over start + axes·z, where the axes are in units of standard error. Full steps, with no line search."""
        count = len(weights if outcomes is None else outcomes)  # type: ignore[arg-type]

        def derivatives(problems: Array | slice, z: Array) -> tuple[Array, Array, Array]:
            term = self.term if outcomes is None else self.term.with_outcome(outcomes[problems])
            x = start + z @ axes.T if z.any() else start[None]  # at first, one row of predictors serves them all
            value, gradient, hessian = self._evaluate(term, x, len(z), None if weights is None else weights[problems])
            return value, gradient @ axes, -axes.T @ hessian @ axes

        z, value, information, certified = batched_newton(
            derivatives, np.zeros((count, axes.shape[1])), _length, tolerance=_SETTLED, steps=_ITERATIONS
        )
        certified[certified] = (np.linalg.eigvalsh(information[certified]) > _LEAST_INFORMATION).all(axis=1)
        return BatchMaxima(start + z @ axes.T, value, information, certified)


def _length(step: Array, information: Array) -> Array:
    length = np.abs(step).max(axis=1, initial=0.0)
    return np.where(length < _DIVERGED, length, np.nan)
