"""The average of an integral over time, at many draws.

The integral in every row at every draw would cost more than the fit. So the average's value and gradient at the draws'
centre come from all the rows, and its curvature from a few that are spread evenly over the rows' values. With f the
average of all and g that of the few,

    log f(x) ≈ log g(x) + log f(c) − log g(c) + (∇log f(c) − ∇log g(c))·(x − c).

The error is a small part of the second-order term, and so is less than the draws' own Monte Carlo error.
"""

from dataclasses import dataclass

import numpy as np

from workbench.common.arrays import Array
from workbench.formula.over_time.by_pieces import PieceSum
from workbench.formula.over_time.by_quadrature import TimeIntegral
from workbench.likelihood.rowwise.composed import Average
from workbench.likelihood.term import Term

_SAMPLED_ROWS = 64


@dataclass(frozen=True, eq=False)
class _SampledAverage(Average):
    term: PieceSum | TimeIntegral

    def _at_draws(self, points: Array) -> Array:
        if self.term.length <= _SAMPLED_ROWS:
            return self.totals(points)
        centre = points.mean(axis=0)
        order = np.argsort(self.term.rows(centre), kind="stable")
        marks = (np.arange(_SAMPLED_ROWS) + 0.5) / _SAMPLED_ROWS
        sample = self.term.take(order[np.searchsorted(np.cumsum(self.shares[order]), marks)])
        shares = np.full(_SAMPLED_ROWS, 1 / _SAMPLED_ROWS)
        of_all, of_few = self._at(centre, 1), sample.evaluate(centre, 1, shares)
        if not of_all.finite or not of_few.value > 0:
            return self.totals(points)
        tilt = of_all.gradient / of_all.value - of_few.gradient / of_few.value
        return np.asarray(
            sample.totals(points, shares) * np.exp((points - centre) @ tilt) * of_all.value / of_few.value
        )


def average_of(term: Term, sizes: Array) -> Average:
    """Return the average of a target's rows, weighted by their sizes."""
    shares = sizes / sizes.sum()
    if isinstance(term, PieceSum | TimeIntegral):
        return _SampledAverage(term, shares)
    return Average(term, shares)
