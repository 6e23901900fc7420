"""New outcomes with the same totals as the observed ones. Each draw has a row for each data set."""

import numpy as np
from scipy.special import expit, gammaln

from workbench.common.arrays import Array
from workbench.likelihood.partial.follow_up import FollowUp

_CERTAIN = 500.0  # log odds beyond which a row is as good as certain
_LEAST_SWEEPS, _MOST_SWEEPS = 30, 300


class EventsGivenTotal:
    """Independent binomial counts, given their sum. Each is drawn in turn, given what the later ones must make up."""

    def __init__(self, log_odds: Array, sizes: Array, total: int) -> None:
        self.log_odds, self.sizes, self.total = np.clip(log_odds, -_CERTAIN, _CERTAIN), sizes, total
        # The log weight with which the rows from each one on have each number of events between them.
        self._from_row = np.full((len(sizes) + 1, total + 1), -np.inf)
        self._from_row[-1, 0] = 0.0
        for row in reversed(range(len(sizes))):
            self._from_row[row] = np.logaddexp.reduce(self._log_weights(row, np.arange(total + 1)), axis=1)

    def _log_weights(self, row: int, to_place: Array) -> Array:
        """For each number of events still to place, those of the row's own counts, with the later rows."""
        size = self.sizes[row]
        own = np.arange(int(min(size, self.total)) + 1)
        left = to_place[:, None] - own
        later = np.where(left >= 0, self._from_row[row + 1, left], -np.inf)
        return np.asarray(own * self.log_odds[row] - gammaln(own + 1) - gammaln(size - own + 1) + later)

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        events, to_place = np.zeros((count, len(self.sizes)), int), np.full(count, self.total)
        for row in range(len(self.sizes)):
            distinct, which = np.unique(to_place, return_inverse=True)
            log_chances = self._log_weights(row, distinct) - self._from_row[row, distinct, None]
            cumulative = np.exp(log_chances).cumsum(axis=1)[which]
            events[:, row] = (cumulative <= rng.random((count, 1)) * cumulative[:, -1:]).sum(axis=1)
            to_place -= events[:, row]
        return events


def levels_given_totals(log_chances: Array, observed: Array, count: int, rng: np.random.Generator) -> Array:
    """Each row's level, given how many rows have each. `log_chances` has a column for each level.

    This is Gibbs sampling from the observed levels, in which pairs of rows may swap theirs. Too short a chain would
    leave the draws like the observed data, and so make a test cautious.
    """
    log_chances, pairs = np.maximum(log_chances, -_CERTAIN), len(observed) // 2
    levels = np.repeat(observed[:, None], count, axis=1)
    for _ in range(min(_LEAST_SWEEPS + len(observed), _MOST_SWEEPS)):
        first, second = rng.permutation(len(observed))[: 2 * pairs].reshape(2, pairs)
        preferences = log_chances[first] - log_chances[second]
        held, offered = levels[first], levels[second]
        gain = np.take_along_axis(preferences, offered, axis=1) - np.take_along_axis(preferences, held, axis=1)
        swaps = rng.random(gain.shape) < expit(gain)
        levels[first], levels[second] = np.where(swaps, offered, held), np.where(swaps, held, offered)
    return np.ascontiguousarray(levels.T)


def endings_given_times(follow_up: FollowUp, log_hazards: Array, count: int, rng: np.random.Generator) -> Array:
    """For each row, the observed row whose end of follow-up it gets: that time, and whether it is an event.

    Each event in turn goes to one of those at risk, in proportion to their hazards, and the row that had it gets the
    chosen row's ending in exchange. So entries stay with their rows, as does most censoring, and every risk set keeps
    its size.
    """
    stop, rows = follow_up.stop, np.arange(len(follow_up.stop))
    strata = np.zeros(len(rows), int) if follow_up.strata is None else follow_up.strata
    endings, data_sets = np.tile(rows, (count, 1)), np.arange(count)
    is_placed = np.zeros(len(rows), bool)  # by ending
    (events,) = np.nonzero(follow_up.is_event)
    for event in events[np.argsort(stop[events], kind="stable")]:
        could_have_it = strata == strata[event]
        if follow_up.start is not None:
            could_have_it &= follow_up.start < stop[event]
        (candidates,) = np.nonzero(could_have_it)
        theirs = endings[:, candidates]
        is_at_risk = ((stop >= stop[event]) & ~is_placed)[theirs]
        # The largest of log weights plus Gumbel noise is a draw in proportion to the weights.
        noisy = np.where(is_at_risk, log_hazards[candidates] + rng.gumbel(size=theirs.shape), -np.inf)
        chosen, holder = candidates[noisy.argmax(axis=1)], candidates[(theirs == event).argmax(axis=1)]
        endings[data_sets, holder] = endings[data_sets, chosen]
        endings[data_sets, chosen] = event
        is_placed[event] = True
    return endings
