"""Lay out the candidate values of the units that lack a column, and choose one for each.

A unit is a row or, where the column is constant within groups, a group. Its first candidate is its present value, and
the others are drawn from the column's model. One of those is picked in proportion to its likelihood w, and takes the
place of the first with the chance min(1, W / (W − w + w₀)), where W is their total and w₀ is the first's. That leaves
the wanted distribution as it is, however few they are. It is the multiple-try Metropolis of Liu, Liang and Wong (2000).
"""

from typing import NamedTuple

import numpy as np

from workbench.common.arrays import Array
from workbench.likelihood.partial.ranking import concatenated_ranges

_ROUNDING = 1e-8  # of a running total, which must not carry a pick over to another unit


class Choice(NamedTuple):
    """What became of each unit."""

    chosen: Array  # the position of its candidate
    chance_of_staying: Array
    share_of_first: Array  # in the likelihood of all its candidates


class Candidates:
    """The positions of the candidates, and of their *entries*: one for each candidate in each of its unit's rows.

    Parameters
    ----------
    counts
        How many candidates each unit has.
    rows, sizes
        The units' rows in the table, one unit after another, and how many each unit has.

    Attributes
    ----------
    first, unit
        The position of each unit's first candidate, and each candidate's unit.
    candidate, row, present
        For each entry: its candidate, its row in the table, and the entry of that row's present value.
    """

    def __init__(self, counts: Array, rows: Array, sizes: Array) -> None:
        self.counts = counts
        self.first = np.cumsum(counts) - counts
        self.unit = np.repeat(np.arange(len(counts)), counts)

        self._sizes = sizes[self.unit]
        self._first_entry = np.cumsum(self._sizes) - self._sizes
        first_row = (np.cumsum(sizes) - sizes)[self.unit]
        self.candidate = np.repeat(np.arange(len(self.unit)), self._sizes)
        self.row = rows[concatenated_ranges(first_row, first_row + self._sizes)]
        self.present = self.entries_of(self.first[self.unit])

    def entries_of(self, candidates: Array) -> Array:
        """Return these candidates' entries, one candidate after another."""
        if len(self.candidate) == len(self.unit):
            return candidates
        starts = self._first_entry[candidates]
        return concatenated_ranges(starts, starts + self._sizes[candidates])

    def totals(self, by_entry: Array) -> Array:
        """Return each candidate's sum over its entries."""
        return by_entry if len(by_entry) == len(self.unit) else np.add.reduceat(by_entry, self._first_entry)

    def means(self, by_entry: Array) -> Array:
        """Return each candidate's mean over its entries."""
        return np.asarray(self.totals(by_entry) / self._sizes)

    def choose(self, log_weights: Array, rng: np.random.Generator) -> Choice:
        """Choose each unit's candidate. One whose new candidates are all impossible keeps its value."""
        log_weights = np.where(np.isfinite(log_weights), log_weights, -np.inf)
        log_first = log_weights[self.first]
        log_weights[self.first] = -np.inf
        highest = np.maximum.reduceat(log_weights, self.first)
        is_stuck = np.isinf(highest)
        log_weights[self.first[is_stuck]] = highest[is_stuck] = 0.0

        weights = np.exp(log_weights - highest[self.unit])
        running = np.cumsum(weights)
        before = np.append(0.0, running)[self.first]
        totals = running[self.first + self.counts - 1] - before
        picked = np.searchsorted(running, before + totals * rng.uniform(_ROUNDING, 1 - _ROUNDING, len(totals)))

        of_first = np.where(is_stuck, np.inf, np.exp(log_first - highest))
        chance_of_staying = 1 - totals / np.maximum(totals - weights[picked] + of_first, totals)
        chosen = np.where(rng.random(len(totals)) < chance_of_staying, self.first, picked)
        return Choice(chosen, chance_of_staying, 1 - totals / (totals + of_first))
