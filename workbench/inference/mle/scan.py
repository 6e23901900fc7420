"""This module searches the priors' range densely, for starts that lead to maxima which one climb would miss.

Only the coordinates in which the likelihood may not be concave are scanned. A prior says where to look, and has no say
in what is found.
"""

from functools import cache, partial
from typing import NamedTuple

import numpy as np

from workbench.common.arrays import Array
from workbench.inference.mle.concavity import concave_axes, peaks_of
from workbench.inference.mle.starts import prior_spread
from workbench.likelihood.model import CompiledModel
from workbench.likelihood.term import Objective

_MOST_AXES = 24
_SAMPLED_ROWS = 2000
_STARTS = 3  # from each kind of scan
_REFINEMENT = 4  # how many times as many points the next grid has
_MORE_PEAKS = 1.5  # how many times as many peaks a finer grid must show, to have been worth it

# The points along one axis. Row by row, thousands are scored at once; any other likelihood scores one at a time.
_FEWEST_CHEAP_POINTS = 128
_MOST_CHEAP_POINTS = 32_768
_MOST_CELLS = 8_000_000  # rows × points
_FEWEST_COSTLY_POINTS = 12
_MOST_COSTLY_POINTS = 768
_MOST_RANDOM_POINTS = 2048

# How far from the start a coordinate's range reaches.
_BOUNDED_REACH = 15.0  # on the unconstrained scale
_UNBOUNDED_REACH = 200  # times the prior's spread


class _Peak(NamedTuple):
    value: float
    x: Array


class _Distribution(NamedTuple):
    """A distribution function, on a grid of values."""

    cumulative: Array
    grid: Array


class Scan:
    """A source of promising starts for one model. `axes` has the coordinates that it scans, and may be empty."""

    def __init__(self, model: CompiledModel, objective: Objective) -> None:
        self.axes = np.flatnonzero(~concave_axes(model))[:_MOST_AXES]
        self._model = model
        self._objective = objective
        closed_form = model.kind.closed_form(model)
        self._sample = None if closed_form is None else closed_form.thinned(_SAMPLED_ROWS)
        self._prior_along = cache(partial(_widened_prior, model))
        self._is_cheap = bool(model.objective_terms)
        if self._sample is not None and self._is_cheap:
            self._fewest_points = _FEWEST_CHEAP_POINTS
            self._most_points = min(_MOST_CELLS // self._sample.length, _MOST_CHEAP_POINTS)
        else:
            self._fewest_points = _FEWEST_COSTLY_POINTS
            self._most_points = _MOST_COSTLY_POINTS

    def along_axes(self, x: Array) -> list[Array]:
        """Return the highest other peaks on the lines through x."""
        peaks = [peak for axis in self.axes for peak in self._other_peaks(x, axis)]
        peaks.sort(key=lambda peak: peak.value, reverse=True)
        return [peak.x for peak in peaks[:_STARTS]]

    def at_random(self, x: Array, rng: np.random.Generator) -> list[Array]:
        """Return the best of many points, in each of which two to four coordinates of x are drawn afresh."""
        if not self._is_cheap or len(self.axes) < 2:
            return []
        count = min(self._most_points, _MOST_RANDOM_POINTS)
        points = np.tile(x, (count, 1))
        shuffled_axes = rng.random((count, len(self.axes))).argsort(axis=1)
        is_drawn = shuffled_axes < rng.integers(2, 5, (count, 1))
        for axis, rows in zip(self.axes, is_drawn.T, strict=True):
            points[rows, axis] = self._quantiles(axis, rng.random(rows.sum()))
        return list(points[np.argsort(-self._values(points))[:_STARTS]])

    def _other_peaks(self, x: Array, axis: int) -> list[_Peak]:
        """Return the highest peaks along one axis, but for that of x. The grid is refined while that shows more."""
        count = self._fewest_points
        known_peaks = 1
        while True:
            grid = np.union1d(self._quantiles(axis, (np.arange(count) + 0.5) / count), x[axis])
            points = np.tile(x, (len(grid), 1))
            points[:, axis] = grid
            values = self._values(points)
            peaks = peaks_of(values)
            if len(peaks) <= _MORE_PEAKS * known_peaks or _REFINEMENT * count > self._most_points:
                break
            count *= _REFINEMENT
            known_peaks = len(peaks)
        if len(peaks) < 2:
            return []
        nearest_to_x = peaks[np.argmin(np.abs(peaks - np.searchsorted(grid, x[axis])))]
        return [_Peak(values[peak], points[peak]) for peak in peaks[peaks != nearest_to_x][:_STARTS]]

    def _values(self, points: Array) -> Array:
        if self._sample is not None:
            return self._sample.totals(points)
        return np.array([self._objective.evaluate(point, 0).value for point in points])

    def _quantiles(self, axis: int, probabilities: Array) -> Array:
        prior = self._prior_along(axis)
        return np.asarray(np.interp(probabilities, prior.cumulative, prior.grid))


def _widened_prior(model: CompiledModel, axis: int) -> _Distribution:
    """Return the distribution along one coordinate whose density is the square root of the prior's."""
    start = model.start[: model.size]
    reach = _BOUNDED_REACH if model.bounded[axis] else _UNBOUNDED_REACH * prior_spread(model)[axis]
    grid = start[axis] + reach * np.sinh(np.linspace(-6, 6, 241)) / np.sinh(6)  # finest near the start
    points = np.tile(start, (len(grid), 1))
    points[:, axis] = grid
    log_density = (model.prior + model.log_jacobian).totals(points)
    masses = np.nan_to_num(np.exp((log_density - log_density.max()) / 2) * np.gradient(grid))
    is_improper = not masses.any() or max(masses[0], masses[-1]) == masses.max()
    if is_improper:  # treat every order of magnitude alike
        masses = np.ones(len(grid))
    return _Distribution((np.cumsum(masses) - masses / 2) / masses.sum(), grid)
