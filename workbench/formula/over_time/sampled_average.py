"""The average of an integral over time, at many draws.

The integral in every row at every draw would cost more than the fit. So the average's value and gradient at the draws'
centre come from all the rows, and its curvature from a few that are spread evenly over the rows' values. With f the
average of all and g that of the few,

    log f(x) ≈ log g(x) + log f(c) − log g(c) + (∇log f(c) − ∇log g(c))·(x − c).

That is checked at draws that span the range of the average, against all the rows or, in a long table, many times as
many. If it errs at any by more than a twentieth of the average's standard deviation, more rows are taken, and in the
end all.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from workbench.common.arrays import Array
from workbench.formula.over_time.by_pieces import PieceSum
from workbench.formula.over_time.by_quadrature import TimeIntegral
from workbench.likelihood.rowwise.composed import Average
from workbench.likelihood.term import Point, Term

_FEWEST_ROWS = 64
_GROWTH = 3  # of their number, after a check has failed
_CHECKING_ROWS = 80  # for each row that is taken
_CHECKED_QUANTILES = (0.005, 0.025, 0.1, 0.3, 0.7, 0.9, 0.975, 0.995)  # of the average over the draws, to first order
_TOLERANCE = 0.05  # as a share of its standard deviation


@dataclass(frozen=True, eq=False)
class _SampledAverage(Average):
    term: PieceSum | TimeIntegral

    def _at(self, x: Array, order: int) -> Point:
        # A sum over pieces is never profiled, so its gradient is wanted wherever its value is. One pass gives both.
        return super()._at(x, max(order, 1) if isinstance(self.term, PieceSum) else order)

    def _at_draws(self, points: Array) -> Array:
        centre = points.mean(axis=0)
        if self.term.length <= _FEWEST_ROWS or not self._at(centre, 1).finite:
            return self.totals(points)
        first_order = (points - centre) @ self._at(centre, 1).gradient
        checked = points[np.argsort(first_order)[np.multiply(_CHECKED_QUANTILES, len(points)).astype(int)]]
        from_rows = partial(self._from_rows, centre, np.argsort(self.term.rows(centre), kind="stable"))
        count = _FEWEST_ROWS
        while count < self.term.length:
            errors = from_rows(count, checked) - from_rows(count * _CHECKING_ROWS, checked)
            if (abs(errors) <= _TOLERANCE * first_order.std()).all():
                break
            count *= _GROWTH
        return from_rows(count, points)

    def _from_rows(self, centre: Array, order: Array, count: int, points: Array) -> Array:
        """Return the average at the points, with its curvature from so many rows, spread evenly in this order."""
        if count >= self.term.length:
            return self.totals(points)
        marks = (np.arange(count) + 0.5) / count
        sample = self.term.take(order[np.searchsorted(np.cumsum(self.shares[order]), marks)])
        shares = np.full(count, 1 / count)
        of_all, of_few = self._at(centre, 1), sample.evaluate(centre, 1, shares)
        if not of_few.value > 0:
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
