"""A dense search of the priors' range, for maxima that a climb from the start would miss.

A prior says where to look, and has no say in what is found.
"""

from functools import cache

import numpy as np

from workbench.common.arrays import Array
from workbench.inference.mle.concavity import concave_axes, peaks_of
from workbench.inference.mle.starts import prior_spread
from workbench.likelihood.model import CompiledModel
from workbench.likelihood.term import Objective

_MOST_AXES = 24
_ROWS = 2000
_CELLS = 8_000_000  # rows × points along one axis
_MOST_POINTS = 32_768
_STARTS = 3  # from each kind of scan
_MORE_PEAKS = 1.5  # times as many, for a finer grid to have been worth it
_BOUNDED_REACH = 15.0  # on the unconstrained scale
_REACH = 200  # times the prior's spread


class Scan:
    def __init__(self, model: CompiledModel, objective: Objective) -> None:
        self.model, self.axes = model, np.flatnonzero(~concave_axes(model))[:_MOST_AXES]
        self.density, self.objective = model.likelihood.thinned(_ROWS), objective
        # Row by row, thousands of points are scored at once; any other likelihood is scored a point at a time.
        self.is_cheap = bool(model.objective_terms)
        self.fewest = 128 if self.is_cheap else 12
        self.most = min(_CELLS // self.density.length, _MOST_POINTS) if self.is_cheap else 768
        self._ranges = cache(lambda axis: _prior_range(model, axis))

    def _values(self, points: Array) -> Array:
        if not self.model.kind.sums_rows:
            return np.array([self.objective.evaluate(point, 0).value for point in points])
        return self.density.totals(points)

    def _quantiles(self, axis: int, shares: Array) -> Array:
        return np.asarray(np.interp(shares, *self._ranges(axis)))

    def along_axes(self, x: Array) -> list[Array]:
        """The highest other peaks on the lines through x."""
        found = [peak for axis in self.axes for peak in self._along(x, axis)]
        return [point for _, point in sorted(found, key=lambda peak: -peak[0])[:_STARTS]]

    def _along(self, x: Array, axis: int) -> list[tuple[float, Array]]:
        """The grid is made finer for as long as that shows more peaks."""
        count, known = self.fewest, 1
        while True:
            grid = np.union1d(self._quantiles(axis, (np.arange(count) + 0.5) / count), x[axis])
            points = np.tile(x, (len(grid), 1))
            points[:, axis] = grid
            values = self._values(points)
            peaks = peaks_of(values)
            if len(peaks) <= _MORE_PEAKS * known or 4 * count > self.most:
                break
            count, known = 4 * count, len(peaks)
        if len(peaks) < 2:
            return []
        own = peaks[np.argmin(np.abs(peaks - np.searchsorted(grid, x[axis])))]
        return [(values[i], points[i]) for i in peaks[peaks != own][:_STARTS]]

    def at_random(self, x: Array, rng: np.random.Generator) -> list[Array]:
        """The best of many points, at each of which some of the coordinates are drawn afresh from their ranges."""
        if not self.is_cheap or len(self.axes) < 2:
            return []
        points = np.tile(x, (min(self.most, 2048), 1))
        is_drawn = rng.random((len(points), len(self.axes))).argsort(axis=1) < rng.integers(2, 5, (len(points), 1))
        for axis, rows in zip(self.axes, is_drawn.T, strict=True):
            points[rows, axis] = self._quantiles(axis, rng.random(rows.sum()))
        return list(points[np.argsort(-self._values(points))[:_STARTS]])


def _prior_range(model: CompiledModel, axis: int) -> tuple[Array, Array]:
    """The cumulative shares and the values of a grid along one coordinate, under a somewhat wider prior."""
    start = model.start[: model.size]
    reach = _BOUNDED_REACH if model.bounded[axis] else _REACH * prior_spread(model)[axis]
    grid = start[axis] + reach * np.sinh(np.linspace(-6, 6, 241)) / np.sinh(6)
    points = np.tile(start, (len(grid), 1))
    points[:, axis] = grid
    log_density = (model.prior + model.log_jacobian).totals(points)
    shares = np.nan_to_num(np.exp((log_density - log_density.max()) / 2) * np.gradient(grid))
    if not shares.any() or max(shares[0], shares[-1]) == shares.max():  # improper: every order of magnitude alike
        shares = np.ones(len(grid))
    return (np.cumsum(shares) - shares / 2) / shares.sum(), grid
