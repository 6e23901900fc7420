"""Times to an event, who is at risk at each, and sums over those risk sets.

The risk sets are numbered in order of stratum and time, so each row belongs to a range of consecutive sets. The usual
way to sum over every set is a running total that adds the rows that enter and subtracts those that leave. That loses
small risks beside large ones, so the sums here only ever add.

The sets are laid out along a line of *places*. Any range of places is the end of one aligned block of 2ᵏ places,
followed by the start of the next, for some k (the idea of a disjoint sparse table). So a row's value is put at its
last place, and carried backward by a running sum that stops at the start of the block; and it is put at its first
place, and carried forward to the end of that block. Each stratum is itself an aligned block, so a row that is at risk
from the beginning needs only the backward sum.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from workbench.common.arrays import Array, Matrix
from workbench.likelihood.rowwise.linear_predictor import dense
from workbench.likelihood.weighting import Weighting

_FORWARD = 1
_BACKWARD = -1


@dataclass(frozen=True, eq=False)
class FollowUp:
    """Each row's time under observation. A row is at risk after its start, up to and including its stop."""

    stop: Array
    is_event: Array  # whether it ends in the event, and is not censored
    start: Array | None = None  # None if all start at 0
    strata: Array | None = None  # codes from 0
    weights: Array | None = None
    is_competing: Array | None = None  # whether it ends in a competing event, which censors the event's hazard
    are_weights_counts: bool = True  # as frequencies are, and as a survey's or a propensity's are not

    @property
    def row_weights(self) -> Array:
        """The weights, or ones if there are none."""
        return np.ones(len(self.stop)) if self.weights is None else self.weights

    @property
    def frequencies(self) -> Array:
        """The number of observations that each row stands for."""
        return self.row_weights if self.are_weights_counts else 1.0 * (self.row_weights > 0)

    def under(self, weighting: Weighting | None) -> "FollowUp":
        """Return the follow-up with the weights of a survey or a propensity, or as it is if there are none."""
        return self if weighting is None else replace(self, weights=weighting.weights, are_weights_counts=False)

    @property
    def events(self) -> float:
        """The number of events, counted by their frequencies."""
        return float(self.frequencies @ self.is_event)

    @property
    def has_late_entry(self) -> bool:
        """Whether any row starts at a time other than 0."""
        return self.start is not None and bool(self.start.any())

    def take(self, rows: Array) -> "FollowUp":
        """Return the follow-up of those rows."""
        return FollowUp(
            stop=self.stop[rows],
            is_event=self.is_event[rows],
            start=None if self.start is None else self.start[rows],
            strata=None if self.strata is None else self.strata[rows],
            weights=None if self.weights is None else self.weights[rows],
            is_competing=None if self.is_competing is None else self.is_competing[rows],
            are_weights_counts=self.are_weights_counts,
        )

    def marked(self, is_in: Array) -> "FollowUp":
        """Return the follow-up of the marked rows. If that is all of them, their risk sets need not be sorted again."""
        return self if is_in.all() else self.take(np.flatnonzero(is_in))

    @property
    def of_any_event(self) -> "FollowUp":
        """The follow-up to the event or a competing one, whichever came. Only the censored rows then lack an event."""
        if self.is_competing is None:
            return self
        return replace(self, is_event=self.is_event | self.is_competing, is_competing=None)

    @property
    def pooled(self) -> "FollowUp":
        """The same follow-up without its strata."""
        return self if self.strata is None else replace(self, strata=None)

    @cached_property
    def risk_sets(self) -> "RiskSets":
        return RiskSets(self)

    def at_risk(self, times: Array) -> Array:
        """Return the number at risk just before each time or, for time 0, just after it."""
        starts = np.zeros(len(self.stop)) if self.start is None else self.start
        counts = []
        for time in times:
            has_entered = (starts < time) | (starts == 0)
            counts.append(self.frequencies @ (has_entered & (self.stop >= time)))
        return np.array(counts)


class _Sweep(NamedTuple):
    """One running sum along the places."""

    width: int  # of the aligned blocks, at whose ends it starts afresh
    direction: int
    placing: Matrix  # adds the value of each row that takes part to that row's place


class RiskSets:
    """The risk sets: one for each time of an event in each stratum, in order of stratum and then of time.

    A set's *survivors* are those in it who do not have the event at its time.

    Attributes
    ----------
    times, strata : arrays
        The time and the stratum of each set.
    first, end : arrays
        Each row is in the sets from `first` up to, but not including, `end`.
    is_event : boolean array
        Whether each row ends in an event.
    of_event : array
        For each row that does, the set in which it has the event.
    """

    def __init__(self, follow_up: FollowUp) -> None:
        self.is_event = follow_up.is_event
        self.times = np.unique(follow_up.stop[self.is_event])
        self.strata = np.zeros(len(self.times), int)
        codes, distinct_stops = pd.factorize(follow_up.stop)  # times in whole days are few, and a search is slow
        self.end = np.searchsorted(self.times, distinct_stops, "right")[codes]
        if follow_up.start is None:
            self.first = np.zeros(len(follow_up.stop), int)
        else:
            self.first = np.searchsorted(self.times, follow_up.start, "right")
        if follow_up.strata is not None:
            self._stratify(follow_up.strata)
        self.of_event = self.end[self.is_event] - 1
        self._placing_of_events = _placing(self.of_event, self.is_event, len(self.times))
        self._event_set_plus_one = np.where(self.is_event, self.end, 0)  # 0 where a row has no event
        self._lay_out()

    def _stratify(self, strata: Array) -> None:
        """Turn the sets of the pooled rows into a set for each time of an event in each stratum."""
        stride = len(self.times) + 1
        base = strata.astype(np.int64) * stride
        keys = np.unique((base + self.end - 1)[self.is_event])  # stratum · stride + the index of the time
        self.first = np.searchsorted(keys, base + self.first)
        self.end = np.searchsorted(keys, base + self.end)
        self.strata = keys // stride
        self.times = self.times[keys % stride]

    def _lay_out(self) -> None:
        """Give each set its place, and plan the sweeps that sum over the survivors. See the module's docstring."""
        sizes = np.bincount(self.strata)
        first_sets = np.cumsum(sizes) - sizes
        stratum_powers = _bit_lengths(np.maximum(sizes, 1) - 1)  # a stratum takes up 2 to this power of places
        # With the widest first, each stratum starts at a multiple of its own width.
        widest_first = np.argsort(-stratum_powers, kind="stable")
        widths = 1 << stratum_powers[widest_first].astype(int)
        first_places = np.empty(len(sizes), int)
        first_places[widest_first] = np.cumsum(widths) - widths
        self._places = np.arange(len(self.strata)) + (first_places - first_sets)[self.strata]

        self._sweeps: list[_Sweep] = []
        last_survived = self.end - self.is_event - 1
        survives = last_survived >= self.first
        if not survives.any():
            return
        self._place_count = -(-widths.sum() // widths[0]) * widths[0]  # rounded up to whole blocks of every width
        rows = np.flatnonzero(survives)
        first, high = self.first[rows], self._places[last_survived[rows]]
        powers = stratum_powers[self.strata][first]
        is_later_set = np.arange(len(self.strata)) > first_sets[self.strata]
        late = np.flatnonzero(is_later_set[first])
        low = self._places[first[late]]
        # A late row's range straddles two blocks, whose width is the highest bit in which its ends differ.
        powers[late] = np.maximum(_bit_lengths(low ^ high[late]) - 1, 0)
        self._add_sweeps(_BACKWARD, rows, high, powers)
        is_wide = low < high[late]
        self._add_sweeps(_FORWARD, rows[late[is_wide]], low[is_wide], powers[late[is_wide]])

    def _add_sweeps(self, direction: int, rows: Array, places: Array, powers: Array) -> None:
        """Add a sweep for each width of block, given the place and the power of each of these rows."""
        for power in np.flatnonzero(np.bincount(powers)):
            takes_part = powers == power
            is_placed = np.zeros(len(self.end), bool)
            is_placed[rows[takes_part]] = True
            placing = _placing(places[takes_part], is_placed, self._place_count)
            self._sweeps.append(_Sweep(1 << int(power), direction, placing))

    def over_events(self, values: Matrix, weights: Array | None = None) -> Array:
        """Return, for each set, the weighted sum of the rows' values over those who have the event at its time."""
        return dense(_weighted(self._placing_of_events, weights) @ values)

    def over_survivors(self, values: Matrix, weights: Array | None = None) -> Array:
        """Return, for each set, the weighted sum of the rows' values over its survivors."""
        total = np.zeros((len(self.times), *values.shape[1:]))
        for width, direction, placing in self._sweeps:
            total += _running_sums(dense(_weighted(placing, weights) @ values), width, direction)[self._places]
        return total

    def at_own_event(self, values: Array, rows: slice = slice(None)) -> Array:
        """Return, for each row, the value of the set in which it has its event, or 0 if it has none."""
        return np.insert(values, 0, 0.0, axis=0).take(self._event_set_plus_one[rows], axis=0)

    def survived(self, values: Array) -> Array:
        """Return, for each row, the sum of the values of the sets that it survives: `over_survivors` transposed."""
        if not self._sweeps:
            return np.zeros((len(self.end), *values.shape[1:]))
        placed = np.zeros((self._place_count, *values.shape[1:]))
        placed[self._places] = values

        def by_row(sweep: _Sweep) -> Array:
            return np.asarray(sweep.placing.T @ _running_sums(placed, sweep.width, -sweep.direction))

        total = by_row(self._sweeps[0])
        for sweep in self._sweeps[1:]:
            total += by_row(sweep)
        return total


def _bit_lengths(integers: Array) -> Array:
    return np.asarray(np.frexp(integers)[1])


def _placing(places: Array, rows: Array, length: int) -> Matrix:
    """Return the matrix that adds the value of each row that `rows` marks to its place, among `length` places."""
    return sparse.csc_array((np.ones(len(places)), places, np.append(0, np.cumsum(rows))), (length, len(rows)))


def _weighted(placing: Matrix, weights: Array | None) -> Matrix:
    """Return the matrix with the rows' weights for its ones, which is far smaller than a weighted copy of a design."""
    if weights is None:
        return placing
    is_placed = np.diff(placing.indptr) > 0
    return sparse.csc_array((weights[is_placed], placing.indices, placing.indptr), placing.shape)


def _running_sums(values: Array, width: int, direction: int) -> Array:
    """Return cumulative sums along the first axis, forward or backward, that start afresh in each block of `width`."""
    blocks = values.reshape(len(values) // width, width, *values.shape[1:])[:, ::direction]
    return blocks.cumsum(axis=1)[:, ::direction].reshape(values.shape)
