"""The maximum over the other parameters at each of many places, by Newton's method on all the places at once.

Terms that go row by row are differentiated for a block of places in one pass. Any other objective is asked at one
place after another, so nothing is needed of it but `evaluate`.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from workbench.common.arrays import Array
from workbench.inference.places.axes import Grid
from workbench.likelihood.density import Density
from workbench.likelihood.rowwise.row_term import CHUNK, RowTerm
from workbench.likelihood.term import Objective, Term
from workbench.optimize.batched_ascent import batched_ascent, covariance_factors
from workbench.optimize.row_batch import RowBatch

# Newton decrements at which to stop. The value's error is far smaller, since half the decrement is added to it.
EXACT = 1e-9
ROUGH = 0.02

_COARSE_PLACES = 48
_NEAR_BOUNDARY = 2.0  # a standard error on the unconstrained scale


class Fits(NamedTuple):
    """The fits at some places, a row for each."""

    x: Array  # all the parameters, with the place
    value: Array  # −∞ where the data are impossible
    information: Array  # in the free coordinates
    converged: Array

    def take(self, rows: Array) -> "Fits":
        """Return the fits in those rows."""
        return Fits(*(field[rows] for field in self))

    def improve(self, rows: Array, other: "Fits") -> None:
        """Replace the fits in those rows by the others, where those are higher."""
        is_higher = other.value > self.value[rows]
        for field, new in zip(self, other, strict=True):
            field[rows[is_higher]] = new[is_higher]


class ConditionalFitter:
    """Maximises an objective with the coordinates `held` fixed.

    `default` is a start that is well inside the parameters' ranges, and `bounded` is as for `newton`.
    """

    def __init__(self, objective: Objective, held: Array, default: Array, bounded: Array) -> None:
        self.objective = objective
        self.held = held
        self.default = default
        self.bounded = bounded
        self.free = np.setdiff1d(np.arange(len(default)), held)
        self._batches: list[tuple[RowBatch, Array | None]] = []
        self._constants: list[tuple[Term, Array | None]] = []  # in the free coordinates, as a place's own prior is
        self._others: list[tuple[Term, Array | None]] = []
        for term, weights in objective.parts() if isinstance(objective, Density) else ():
            if isinstance(term, RowTerm) and term.designs and RowBatch.suits(term, len(default)):
                self._batches.append((RowBatch(term), weights))
            elif np.isin(getattr(term, "coordinates", self.free), held).all():
                self._constants.append((term, weights))
            else:
                self._others.append((term, weights))

    @cached_property
    def _has_effect(self) -> Array:
        """Return whether each free coordinate enters the objective. Those of a place's own prior may not."""
        if not isinstance(self.objective, Density) or not self.objective.is_rowwise:
            return np.ones(len(self.free), bool)
        columns = [column for term in self.objective.row_terms for design in term.designs for column in design.columns]
        return np.isin(self.free, columns)

    @property
    def is_batched(self) -> bool:
        """Return whether a block of places costs about as many calls as one does."""
        return isinstance(self.objective, Density) and not self._others

    def fit(self, starts: Array, tolerance: float, information: Array | None = None) -> Fits:
        """Return the maximum from each start, whose held coordinates give its place.

        Where Hessians are costly, any `information` that is given for each start is used in their stead.
        """
        climbing = self.free[self._has_effect]
        of_climbing = np.ix_(np.arange(len(starts)), self._has_effect, self._has_effect)
        known = None if self.is_batched or information is None else information[of_climbing]
        constant = sum((term.totals(starts, weights) for term, weights in self._constants), np.zeros(len(starts)))

        def derivatives(problems: Array, z: Array) -> tuple[Array, Array, Array]:
            points = starts[problems]
            points[:, climbing] = z
            value, gradient, hessian = self._evaluate(points, 2 if known is None else 1)
            curvature = -hessian[:, climbing[:, None], climbing] if known is None else known[problems]
            return value + constant[problems], gradient[:, climbing], curvature

        ends = batched_ascent(derivatives, starts[:, climbing], self.bounded[climbing], tolerance)
        x = starts.copy()
        x[:, climbing] = ends.x
        at_ends = np.zeros((len(starts), len(self.free), len(self.free)))
        at_ends[of_climbing] = ends.information
        return Fits(x, ends.value, at_ends, ends.converged)

    def _evaluate(self, points: Array, order: int) -> tuple[Array, Array, Array]:
        count, size = points.shape
        value, gradient, hessian = np.zeros(count), np.zeros((count, size)), np.zeros((count, size, size))
        for batch, weights in self._batches:
            step = max(1, CHUNK // batch.term.length)
            for block in (slice(first, first + step) for first in range(0, count, step)):
                parts = batch.evaluate(batch.term, points[block], len(points[block]), weights)
                for total, part in zip((value, gradient, hessian), parts, strict=True):
                    total[block] += part
        for i in range(0 if self.is_batched else count):
            of_terms = [term.evaluate(points[i], order, weights) for term, weights in self._others]
            for point in of_terms or [self.objective.evaluate(points[i], order)]:
                value[i] += point.value
                gradient[i] += point.gradient
                if order > 1:
                    hessian[i] += point.hessian
        return value, gradient, hessian

    def restarts(self, fits: Fits) -> Array:
        """Return those fits as starts for others. A parameter near a boundary is moved in, or it would stay."""
        is_usable = fits.converged & np.isfinite(fits.value)
        errors = np.full((len(fits.x), len(self.free)), np.inf)
        errors[is_usable] = np.linalg.norm(covariance_factors(fits.information[is_usable]), axis=2)
        is_reset = ~is_usable[:, None] | (self.bounded[self.free] & (errors > _NEAR_BOUNDARY))
        starts = fits.x.copy()
        starts[:, self.free] = np.where(is_reset, self.default[self.free], fits.x[:, self.free])
        return starts

    def placed(self, x: Array, coordinates: Array) -> Array:
        """Return a start at each of these places. The other parameters are those of x, or of its matching row."""
        starts = np.broadcast_to(x, (len(coordinates), len(self.default))).copy()
        starts[:, self.held] = coordinates
        return starts

    def fit_grid(self, grid: Grid, start: Array, tolerance: float) -> Fits:
        """Return the fit at every place: a few from `start`, and then ever closer ones, each from a neighbour's fit."""
        everywhere = np.arange(len(grid))
        size = len(self.free)
        fits = Fits(
            self.placed(start, grid.coordinates),
            np.full(len(grid), -np.inf),
            np.zeros((len(grid), size, size)),
            np.zeros(len(grid), bool),
        )
        is_tried = np.zeros(len(grid), bool)
        most = _COARSE_PLACES
        while not is_tried.all():
            places, _ = grid.lattice(everywhere, most)
            places = places[~is_tried[places]]
            most *= 8
            if not places.size:
                continue
            starts = fits.x[places]
            if (known := np.flatnonzero(fits.converged)).size:
                neighbours = self.restarts(fits.take(known))[grid.nearest(places, known)]
                starts = self.placed(neighbours, grid.coordinates[places])
            fits.improve(places, self.fit(starts, tolerance))
            is_tried[places] = True

        # A neighbour may have been a poor start, and so may the first one.
        for retry in (self.default, start):
            if (failed := np.flatnonzero(~fits.converged)).size:
                fits.improve(failed, self.fit(self.placed(retry, grid.coordinates[failed]), tolerance))
        return fits
