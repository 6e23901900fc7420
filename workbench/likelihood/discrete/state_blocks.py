"""Sets of discrete latents that are alike, and the sum over their states.

The sets of a block have the same number of states, so their terms form one array. Each of a set's latents has a
*place* in it, and each place has a window of values. The states are all the combinations of those.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from math import prod
from typing import NamedTuple, Self, cast

import numpy as np
from scipy.special import logsumexp

from workbench.common.arrays import Array
from workbench.likelihood.density import Density
from workbench.likelihood.discrete.latent_sets import DiscreteLatents
from workbench.likelihood.discrete.state_rows import GeneralRows, GeneralTerm, Membership, RowwiseRows, StateRows
from workbench.likelihood.discrete.windows import Window
from workbench.likelihood.marginal.quadrature import sum_over_nodes
from workbench.likelihood.marginal.sets import places_in_sets
from workbench.likelihood.rowwise.row_term import CHUNK, RowTerm
from workbench.size_limits import MAX_CELLS_IN_SET, MAX_SUMMED_CELLS

_NO_LATENT = -1  # at a place that a set does not have
_MOST_REFITS = 40  # of the windows, for one value of the parameters


@dataclass(frozen=True, eq=False)
class StateBlock:
    """Some sets, with all their rows.

    Attributes
    ----------
    sets
        Their numbers.
    latents
        Which of the model's discrete latents each has, by place and set.
    windows
        One for each place.
    terms
        The rows of each term that has any here, in no state yet.
    data_rows
        How many of the summed rows are the likelihood's.
    """

    sets: Array
    latents: Array
    windows: tuple[Window, ...]
    terms: tuple[StateRows, ...]
    data_rows: int

    @property
    def lengths(self) -> tuple[int, ...]:
        return tuple(window.position_count for window in self.windows)

    @property
    def cells(self) -> int:
        """The work of one evaluation, in rows × states."""
        return prod(self.lengths) * sum(len(rows.membership.rows) for rows in self.terms)

    @property
    def is_rowwise(self) -> bool:
        return all(isinstance(rows, RowwiseRows) for rows in self.terms)

    @cached_property
    def _positions(self) -> Array:
        """The position in each place's window, by place and state."""
        return np.indices(self.lengths).reshape(len(self.windows), prod(self.lengths))

    @cached_property
    def values(self) -> Array:
        """The latents' values, by place, state and set."""
        by_place = [window.values[positions] for window, positions in zip(self.windows, self._positions, strict=True)]
        return np.reshape(by_place, (*self._positions.shape, len(self.sets)))

    @cached_property
    def log_weights(self) -> Array:
        """The log of each term's multiplier, by state and set. It is −∞ in a state that a set does not have."""
        by_place = (window.log_weights[at] for window, at in zip(self.windows, self._positions, strict=True))
        return np.asarray(sum(by_place, np.zeros((prod(self.lengths), len(self.sets)))))

    @cached_property
    def states(self) -> Array:
        """The latents' values by state and latent, with the latents in the order of their coordinates."""
        latents, values = self.by_latent(self.values.transpose(1, 0, 2))
        return values[:, np.argsort(latents)]

    @cached_property
    def rows_in_states(self) -> list[StateRows]:
        """The terms, with the latents at the windows' values."""
        return [rows.in_states(self.states) for rows in self.terms]

    @cached_property
    def _checked_places(self) -> list[int]:
        return [place for place, window in enumerate(self.windows) if not window.is_whole]

    # The sums

    def log_terms(self, points: Array) -> Array:
        """Return the log of each term of the sums, by point, state and set."""
        total = np.broadcast_to(self.log_weights, (len(points), *self.log_weights.shape))
        for rows in self.rows_in_states:
            total = total + rows.membership.by_set(rows.values(points))
        return np.where(np.isnan(total), -np.inf, total)

    def _log_terms_without_each_row(self, points: Array) -> Array:
        """Return them by point and case too. Case 0 has all the rows, and case r lacks each set's r-th row of data.

        A row is taken out by subtraction. Impossible rows are counted apart, since −∞ cannot be subtracted.
        """
        shape = (len(points), 1 + self.ranked_rows.ranks.max(initial=-1) + 1, *self.log_weights.shape)
        finite, impossible = np.zeros(shape), np.zeros(shape)
        done = 0
        for rows in self.rows_in_states:
            membership = rows.membership
            values = np.broadcast_to(rows.values(points), (shape[0], shape[2], len(membership.rows)))
            is_impossible = ~np.isfinite(values)
            for total, part in ((finite, np.where(is_impossible, 0.0, values)), (impossible, is_impossible * 1.0)):
                total += membership.by_set(part)[:, None]
                if membership.rows[0] < self.data_rows:
                    cases = 1 + self.ranked_rows.ranks[done : done + len(membership.rows)]
                    total[:, cases, :, membership.sets] -= np.moveaxis(part, -1, 0)
            done += len(membership.rows)
        return np.where(impossible > 0, -np.inf, finite + self.log_weights)

    @cached_property
    def ranked_rows(self) -> "RankedRows":
        """The block's rows of data."""
        of_data = [rows.membership for rows in self.terms if rows.membership.rows[0] < self.data_rows]
        sets = np.concatenate([np.empty(0, int), *(membership.sets for membership in of_data)])
        rows = np.concatenate([np.empty(0, int), *(membership.rows for membership in of_data)])
        return RankedRows(rows, sets, places_in_sets(sets))

    def sums(self, points: Array, without_each_row: bool = False) -> "Sums":
        """Return the sums at each point, over the windows as they are."""
        log_terms = self._log_terms_without_each_row(points) if without_each_row else self.log_terms(points)
        log_totals, shares = sum_over_nodes(log_terms, axis=-2)

        log_shares = {}
        is_settled = np.ones(len(points), bool)
        for place in self._checked_places:
            log_shares[place] = self._log_shares_of_place(log_terms, log_totals, place)
            is_settled &= self.windows[place].serves(log_shares[place]).reshape(len(points), -1).all(axis=1)
        return Sums(self, log_totals, shares, log_shares, is_settled)

    def _log_shares_of_place(self, log_terms: Array, log_totals: Array, place: int) -> Array:
        """Return them by case, class, position and set, summed over the other long ranges."""
        by_place = log_terms.reshape(-1, *self.lengths, len(self.sets))
        if other_axes := tuple(1 + other for other in self._checked_places if other != place):
            by_place = logsumexp(by_place, axis=other_axes, keepdims=True)
        by_class = np.moveaxis(by_place, 1 + place, -2).reshape(len(by_place), -1, self.lengths[place], len(self.sets))
        return np.asarray(by_class - np.maximum(log_totals, np.finfo(float).min).reshape(-1, 1, 1, len(self.sets)))

    def settled_sums(self, points: Array, without_each_row: bool = False) -> "Sums":
        """Return the sums over windows that are refitted until they serve all the points, or pass a limit of size."""
        sums = self.sums(points, without_each_row)
        for attempt in range(_MOST_REFITS):
            refitted = None if sums.is_settled.all() else sums.block.refitted(sums.log_shares, attempt)
            if refitted is None:
                break
            sums = refitted.sums(points, without_each_row)
        return sums

    def refitted(self, log_shares: dict[int, Array], attempt: int) -> Self | None:
        """Return the block with better windows at these places, or None if they would be too large."""
        windows = list(self.windows)
        for place, of_place in log_shares.items():
            window = windows[place].refitted(of_place, attempt)
            if window is None:
                return None
            windows[place] = window
        block = replace(self, windows=tuple(windows))
        return block if block.cells <= (MAX_CELLS_IN_SET if self.is_rowwise else MAX_SUMMED_CELLS) else None

    def sweep(self, points: Array, without_each_row: bool = False) -> Iterator[tuple[slice, "Sums"]]:
        """Yield the sums at a few of the points at a time. Windows that have served are tried first for the next."""
        block = self
        start = 0
        while start < len(points):
            tile = slice(start, start + max(2 * CHUNK // block.cells, 1))
            start = tile.stop
            sums = block.settled_sums(points[tile], without_each_row)
            if sums.is_settled.all():
                block = sums.block
            elif len(sums.is_settled) > 1:  # no one window serves them all
                for index in range(*tile.indices(len(points))):
                    yield slice(index, index + 1), block.settled_sums(points[index : index + 1], without_each_row)
                continue
            yield tile, sums

    def shifted(self, rng: np.random.Generator) -> Self:
        """Return the block with each window that skips values moved at random, or itself if none does."""
        if all((window.stride == 1).all() for window in self.windows):
            return self
        return replace(self, windows=tuple(window.shifted(rng) for window in self.windows))

    def by_latent(self, by_place: Array) -> tuple[Array, Array]:
        """Return the block's latents, and values with a last axis for them, from values by place and set."""
        is_present = self.latents != _NO_LATENT
        return self.latents[is_present], by_place[..., is_present]


class RankedRows(NamedTuple):
    """Some rows of the likelihood, each with its set in a block and its rank among the set's rows, from 0."""

    rows: Array
    sets: Array
    ranks: Array


class Sums(NamedTuple):
    """A block's sums at some points."""

    block: StateBlock  # with the windows that were used
    log_totals: Array  # by point and set
    shares: Array  # by point, state and set
    log_shares: dict[int, Array]  # of the values at each place whose window is checked
    is_settled: Array  # whether the windows serve each point


def state_blocks_of(summed: Density, data_rows: int, discrete: DiscreteLatents) -> list[StateBlock]:
    """Return all the sets in blocks, given the density of the summed rows."""
    latents = _latents_by_place(discrete)
    # A term that is run whole gains nothing from several blocks.
    members = _sets_that_are_alike(latents, discrete) if summed.is_rowwise else [np.arange(discrete.set_count)]

    rows_by_set = np.argsort(discrete.set_of_row, kind="stable")
    first_rows = np.cumsum(discrete.rows_in_set) - discrete.rows_in_set
    blocks = []
    for sets in members:
        counts = discrete.rows_in_set[sets]
        local_sets = np.repeat(np.arange(len(sets)), counts)
        rows = rows_by_set[first_rows[sets][local_sets] + places_in_sets(local_sets)]
        its_latents = latents[:, sets][(latents[:, sets] != _NO_LATENT).any(axis=1)]
        terms = _terms_of(summed, discrete.first, its_latents, Membership(rows, local_sets, len(sets), None))
        blocks.append(StateBlock(sets, its_latents, _first_windows(its_latents, discrete), tuple(terms), data_rows))
    return blocks


def all_states(discrete: DiscreteLatents) -> tuple[Array, Array]:
    """Return the values of latents with short ranges, by state and latent, and the log weights by state and set."""
    latents = _latents_by_place(discrete)
    block = StateBlock(np.arange(discrete.set_count), latents, _first_windows(latents, discrete), (), 0)
    return block.states, block.log_weights


def _latents_by_place(discrete: DiscreteLatents) -> Array:
    """Return which latent each set has at each place."""
    places = places_in_sets(discrete.set_of_latent)
    latents = np.full((places.max() + 1, discrete.set_count), _NO_LATENT)
    latents[places, discrete.set_of_latent] = np.arange(discrete.count)
    return latents


def _sets_that_are_alike(latents: Array, discrete: DiscreteLatents) -> list[Array]:
    """Return groups of sets that have windows of the same lengths and about as many rows, and fit in the cache."""
    lengths = np.append(discrete.lengths, 0)[latents]
    size_classes = np.log2(discrete.rows_in_set).astype(int) // 2
    _, kinds = np.unique(np.vstack([lengths, size_classes]), axis=1, return_inverse=True)

    groups = []
    for kind in range(kinds.max() + 1):
        sets = np.flatnonzero(kinds == kind)
        chunks = np.cumsum(discrete.rows_in_set[sets] * discrete.states_in_set[sets]) // CHUNK
        groups += np.split(sets, np.flatnonzero(np.diff(chunks)) + 1)
    return groups


def _first_windows(latents: Array, discrete: DiscreteLatents) -> tuple[Window, ...]:
    low, high = np.append(discrete.low, 0), np.append(discrete.high, 0)  # a place that a set lacks has one value
    lengths = np.append(discrete.lengths, 1)
    windows = [Window.first(low[of_place], high[of_place], int(lengths[of_place].max())) for of_place in latents]
    may_skip = sum(not window.is_whole for window in windows) == 1
    return tuple(replace(window, may_skip=may_skip) for window in windows)


def _terms_of(summed: Density, first: int, latents: Array, whole: Membership) -> Iterator[StateRows]:
    """Yield the rows that each term has among those of a block."""
    coordinates = first + np.sort(latents[latents != _NO_LATENT])
    start = 0
    for term, weights in summed.parts():
        is_in_term = (start <= whole.rows) & (whole.rows < start + term.length)
        rows = whole.rows[is_in_term] - start
        if rows.size:
            row_weights = None if weights is None else weights[rows]
            membership = Membership(rows + start, whole.sets[is_in_term], whole.set_count, row_weights)
            if isinstance(term, RowTerm):
                yield RowwiseRows.of(membership, term.take(rows), first, coordinates)
            else:
                yield GeneralRows(membership, cast(GeneralTerm, term), rows, first, states=np.empty(0))
        start += term.length
