"""Times to an event, and who is at risk at each."""

import operator
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from itertools import starmap

import numpy as np
import pandas as pd
from scipy import sparse

from workbench.common.arrays import Array, Matrix


@dataclass(frozen=True, eq=False)
class FollowUp:
    """A row is at risk after its start, up to and at its stop."""

    stop: Array
    is_event: Array
    start: Array | None = None
    strata: Array | None = None  # codes from 0
    weights: Array | None = None  # frequencies

    @property
    def frequencies(self) -> Array:
        return np.ones(len(self.stop)) if self.weights is None else self.weights

    @property
    def events(self) -> float:
        return float(self.frequencies @ self.is_event)

    @property
    def has_late_entry(self) -> bool:
        return self.start is not None and bool(self.start.any())

    def take(self, rows: Array) -> "FollowUp":
        start, strata, weights = (None if v is None else v[rows] for v in (self.start, self.strata, self.weights))
        return FollowUp(self.stop[rows], self.is_event[rows], start, strata, weights)

    @property
    def pooled(self) -> "FollowUp":
        return self if self.strata is None else replace(self, strata=None)

    @cached_property
    def risk_sets(self) -> "RiskSets":
        return RiskSets(self)

    def at_risk(self, times: Array) -> Array:
        """Just before each time or, at 0, just after it."""
        starts = np.zeros(len(self.stop)) if self.start is None else self.start
        return np.array([self.frequencies @ (((starts < t) | (starts == 0)) & (self.stop >= t)) for t in times])


class RiskSets:
    """One for each time of an event in each stratum, in that order. A row is in those from `first` up to `end`."""

    def __init__(self, follow_up: FollowUp) -> None:
        self.is_event, count = follow_up.is_event, len(follow_up.stop)
        times = np.unique(follow_up.stop[self.is_event])
        codes, distinct = pd.factorize(follow_up.stop)  # times in whole days are few, and a search is slow
        self.end = np.searchsorted(times, distinct, "right")[codes]
        start = follow_up.start
        self.first = np.zeros(count, int) if start is None else np.searchsorted(times, start, "right")
        self.times, self.strata = times, np.zeros(len(times), int)
        if follow_up.strata is not None:
            base = follow_up.strata.astype(np.int64) * (len(times) + 1)
            keys = np.unique((base + self.end - 1)[self.is_event])
            self.first, self.end = np.searchsorted(keys, base + self.first), np.searchsorted(keys, base + self.end)
            self.strata, self.times = keys // (len(times) + 1), times[keys % (len(times) + 1)]
        self.of_event = self.end[self.is_event] - 1
        self._of_events = _adding(self.of_event, self.is_event, len(self.times))
        self._own = np.where(self.is_event, self.end, 0)
        self._lay_out()

    def _lay_out(self) -> None:
        """Running sums that subtract those who leave would lose small risks beside large ones. These only add.

        A row's sets are the end of one aligned block of 2^level places and the start of the next. Each stratum is
        itself such a block, so that a row that enters at once needs one piece.
        """
        sizes = np.bincount(self.strata)
        classes = np.frexp(np.maximum(sizes, 1) - 1)[1]
        order, offsets, starts = (
            np.argsort(-classes, kind="stable"),
            np.empty(len(sizes), int),
            np.cumsum(sizes) - sizes,
        )
        widths = 1 << classes[order].astype(int)
        offsets[order] = np.cumsum(widths) - widths
        self._places = np.arange(len(self.strata)) + (offsets - starts)[self.strata]
        self._pieces: list[tuple[int, int, Matrix]] = []
        if not (survives := self.end - self.is_event > self.first).any():
            return
        self._length = -(-widths.sum() // widths[0]) * widths[0]
        first, last = self.first[survives], (self.end - self.is_event - 1)[survives]
        low, high, strata = self._places[first], self._places[last], self.strata[first]
        is_late = first > starts[strata]
        levels = np.where(is_late, np.maximum(np.frexp(low ^ high)[1] - 1, 0), classes[strata])
        for way, places, has_piece in ((-1, high, True), (1, low, is_late & (low < high))):
            for level in np.flatnonzero(np.bincount(levels[has_piece & (levels >= 0)])):
                rows = survives.copy()
                rows[survives] = own = has_piece & (levels == level)
                self._pieces.append((1 << int(level), way, _adding(places[own], rows, self._length)))

    def over_events(self, values: Array, weights: Array | None = None) -> Array:
        """By set, the sum of the rows' values over those who have the event then."""
        return np.asarray(_weighted(self._of_events, weights) @ values)

    def over_survivors(self, values: Array, weights: Array | None = None) -> Array:
        """Likewise over the others at risk."""
        sums = (
            _running(_weighted(adding, weights) @ values, width, way)[self._places]
            for width, way, adding in self._pieces
        )
        return sum(sums, np.zeros((len(self.times), *values.shape[1:])))

    def own(self, values: Array, rows: slice = slice(None)) -> Array:
        """By row, the value of its event's set, or 0."""
        return np.insert(values, 0, 0.0, axis=0).take(self._own[rows], axis=0)

    def survived(self, values: Array) -> Array:
        """By row, the sum of the values of the sets that it outlives."""

        def of_piece(width: int, way: int, adding: Matrix) -> Array:
            placed = np.zeros((self._length, *values.shape[1:]))
            placed[self._places] = values
            return np.asarray(adding.T @ _running(placed, width, -way))

        if not self._pieces:
            return np.zeros((len(self.end), *values.shape[1:]))
        return reduce(operator.iadd, starmap(of_piece, self._pieces))


def _adding(places: Array, rows: Array, length: int) -> Matrix:
    """The matrix that adds each of the marked rows to its place."""
    return sparse.csc_array((np.ones(len(places)), places, np.append(0, np.cumsum(rows))), (length, len(rows)))


def _weighted(adding: Matrix, weights: Array | None) -> Matrix:
    """Far smaller than a weighted copy of the values."""
    if weights is None:
        return adding
    return sparse.csc_array((weights[np.diff(adding.indptr) > 0], adding.indices, adding.indptr), adding.shape)


def _running(values: Array, width: int, way: int) -> Array:
    """Sums within each block, forward or backward."""
    blocks = values.reshape(len(values) // width, width, *values.shape[1:])[:, ::way]
    return blocks.cumsum(axis=1)[:, ::way].reshape(values.shape)
