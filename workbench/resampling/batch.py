"""Newton-Raphson on many versions of one regression at once, which differ in their weights or their outcomes.

`optimize.row_batch` gives the derivatives. Every fit starts at the original maximum, where full steps nearly always
converge.
"""

from dataclasses import dataclass

import numpy as np

from workbench.common.arrays import Array
from workbench.likelihood.model import CompiledModel
from workbench.likelihood.rowwise.row_term import CHUNK, RowTerm
from workbench.optimize.batched_newton import batched_newton
from workbench.optimize.row_batch import RowBatch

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

    rows: RowBatch

    @property
    def term(self) -> RowTerm:
        return self.rows.term

    @classmethod
    def of(cls, model: CompiledModel) -> "Batch | None":
        """Return the model's batch, or None if its likelihood has another form or is too large."""
        terms = model.objective_terms
        if len(terms) != 1 or not RowBatch.suits(terms[0], model.size):
            return None
        return cls(RowBatch(terms[0]))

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
            value, gradient, hessian = self.rows.evaluate(term, x, len(z), None if weights is None else weights[active])
            return value, gradient @ axes, -axes.T @ hessian @ axes

        at_start = np.zeros((len(data_sets), axes.shape[1]))
        z, value, information, converged = batched_newton(
            derivatives, at_start, _step_length, tolerance=_CONVERGED_STEP, steps=_MOST_STEPS
        )
        # Under separation the steps can be short only because the likelihood has become flat.
        converged[converged] = (np.linalg.eigvalsh(information[converged]) > _LEAST_INFORMATION).all(axis=1)
        return BatchMaxima(start + z @ axes.T, value, information, converged)


def _step_length(step: Array, information: Array) -> Array:
    """Return each step's longest component, or NaN to give up a data set whose fit is diverging."""
    length = np.abs(step).max(axis=1, initial=0.0)
    return np.where(length < _DIVERGED_STEP, length, np.nan)
