"""A target's value in each of its rows, with a Wald interval and with the posterior's."""

from collections.abc import Callable

import numpy as np

from workbench.common.arrays import Array
from workbench.common.confidence import equal_tails
from workbench.common.threads import in_parallel
from workbench.inference.mle.estimates import within
from workbench.inference.uncertainty import Uncertainty
from workbench.likelihood.model import Range
from workbench.likelihood.rowwise.row_term import RowTerm
from workbench.likelihood.term import Term

_CELLS = 500_000  # rows × draws at a time


def wald_band(
    term: Term, uncertainty: Uncertainty, level: float, limits: Range | None, is_monotone: bool = True
) -> Array:
    """The values and the two ends, NaN where the data do not fix them.

    It is built on the linear predictor, if there is just one, and otherwise so that it stays within the limits.
    """
    x, sides = uncertainty.point, uncertainty.critical_value(level) * np.array([[-1.0], [1.0]])
    if uncertainty.limit and isinstance(term, RowTerm):
        term = uncertainty.limit.applied_to(term, x)
    values = term.rows(x)
    if isinstance(term, RowTerm) and len(term.designs) == 1 and is_monotone:
        gradients = term.designs[0].as_matrix(term.length, len(x))
        shifted = term.designs[0](x) + sides * uncertainty.standard_errors(gradients)
        ends = np.broadcast_to(term.differentiate([shifted], ((),))[0], shifted.shape)
    else:
        gradients = term.sparse_jacobian(x)
        ends = within(limits, values, sides * uncertainty.standard_errors(gradients))
    return np.where(uncertainty.determines(gradients), [values, *np.sort(ends, axis=0)], np.nan)


def posterior_band(term_on: Callable[[slice], Term], count: int, points: Array, level: float) -> Array:
    """The means and the two ends. `term_on` gives the target on some of the rows."""
    step, places = max(1, _CELLS // len(points)), np.multiply(equal_tails(level), len(points) - 1)
    below, shares = places.astype(int), places % 1

    def of_rows(term: Term) -> Array:
        # A whole sort is several times as quick as np.quantile's partial ones.
        values = np.array(term.rows(points).T, order="C")
        values.sort()
        low, high = values[:, below], values[:, np.minimum(below + 1, len(points) - 1)]
        ends = np.where(np.isnan(values[:, -1:]), np.nan, np.where(low == high, low, low + shares * (high - low)))
        return np.vstack([values.mean(axis=1), ends.T])

    slices = [slice(start, start + step) for start in range(0, count, step)]
    if count and not isinstance(term_on(slices[0]), RowTerm):  # a graph is not for two threads at once
        return np.hstack([of_rows(term_on(rows)) for rows in slices])
    return np.hstack([np.empty((3, 0)), *in_parallel(of_rows, list(map(term_on, slices)))])
