"""Newton-Raphson on many versions of one regression at once, which differ in their weights or their outcomes.

Let row i depend on the parameters through linear predictors ηₐ = Xₐ·x. In data set b, the derivatives are

    gradient = Σₐ Σᵢ w_bi (∂ℓ_bi/∂ηₐ) Xₐᵢ        Hessian = Σₐ Σₑ Σᵢ w_bi (∂²ℓ_bi/∂ηₐ∂ηₑ) Xₐᵢ Xₑᵢᵀ.

The products Xₐᵢ Xₑᵢᵀ are the same in every data set. They are formed once, and each sum over the rows is then one
matrix product for the whole batch. Every fit starts at the original maximum, where full steps nearly always converge.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations_with_replacement

import numpy as np

from workbench.common.arrays import Array
from workbench.likelihood.model import CompiledModel
from workbench.likelihood.rowwise.row_term import CHUNK, RowTerm, partials_to
from workbench.optimize.batched_newton import batched_newton

_MOST_PRODUCTS = 4_000_000  # rows × parameters², all of which are held in memory
_LARGEST_BATCH = 200  # data sets
_MOST_STEPS = 15
_CONVERGED_STEP = 1e-4  # in standard errors
_DIVERGED_STEP = 1e3  # in standard errors
_LEAST_INFORMATION = 1e-4  # in any direction, as a share of the original fit's


@dataclass(frozen=True, eq=False)
class BatchMaxima:
    """The fits of a batch, with a row for each data set."""

    x: Array
    value: Array
    information: Array  # along the axes that were searched
    converged: Array  # the others need the full search, which can tell why


@dataclass(frozen=True, eq=False)
class Batch:
    """Refits a likelihood that is one rowwise term."""

    term: RowTerm

    @classmethod
    def of(cls, model: CompiledModel) -> "Batch | None":
        """Return the model's batch, or None if its likelihood has another form or is too large."""
        terms = model.objective_terms
        if len(terms) != 1 or not 0 < terms[0].length * model.size**2 <= _MOST_PRODUCTS:
            return None
        return cls(terms[0])

    @property
    def size(self) -> int:
        """Return how many data sets to fit at once, so that their rows stay in the processor's cache."""
        return int(np.clip(2 * CHUNK // self.term.length, 1, _LARGEST_BATCH))

    def maximise(
        self, start: Array, axes: Array, weights: Array | None = None, outcomes: Array | None = None
    ) -> BatchMaxima:
        """Return each data set's maximum over the points start + axes·z, by full steps with no line search.

        Parameters
        ----------
        axes
            Columns that are each one standard error long, such as those of the original fit's covariance factor.
        weights, outcomes
            Matrices with a row for each data set. At least one is needed.
        """
        data_sets = weights if outcomes is None else outcomes
        assert data_sets is not None

        def derivatives(active: Array | slice, z: Array) -> tuple[Array, Array, Array]:
            term = self.term if outcomes is None else self.term.with_outcome(outcomes[active])
            x = start + z @ axes.T if z.any() else start[None]  # at first, one row of predictors serves them all
            value, gradient, hessian = self._evaluate(term, x, len(z), None if weights is None else weights[active])
            return value, gradient @ axes, -axes.T @ hessian @ axes

        at_start = np.zeros((len(data_sets), axes.shape[1]))
        z, value, information, converged = batched_newton(
            derivatives, at_start, _step_length, tolerance=_CONVERGED_STEP, steps=_MOST_STEPS
        )
        # Under separation the steps can be short only because the likelihood has become flat.
        converged[converged] = (np.linalg.eigvalsh(information[converged]) > _LEAST_INFORMATION).all(axis=1)
        return BatchMaxima(start + z @ axes.T, value, information, converged)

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

    def _evaluate(self, term: RowTerm, x: Array, count: int, weights: Array | None) -> tuple[Array, Array, Array]:
        """Return the log-likelihoods, gradients and Hessians of so many data sets."""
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


def _step_length(step: Array, information: Array) -> Array:
    """Return each step's longest component, or NaN to give up a data set whose fit is diverging."""
    length = np.abs(step).max(axis=1, initial=0.0)
    return np.where(length < _DIVERGED_STEP, length, np.nan)
