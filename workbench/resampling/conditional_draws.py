"""New outcomes that have the same totals as the observed ones. Every draw has a row for each data set.

Binomial counts yᵢ of nᵢ trials with log odds ηᵢ have, given their sum, the distribution

    P(y | Σy = t) ∝ Πᵢ C(nᵢ, yᵢ) exp(ηᵢ yᵢ),

which is drawn exactly. The levels of a categorical outcome, given their totals, are drawn by a Markov chain. Who has
each event of a Cox model is drawn from the partial likelihood itself, given the times.
"""

import numpy as np
from scipy.special import expit, gammaln

from workbench.common.arrays import Array
from workbench.likelihood.partial.follow_up import FollowUp

_CERTAIN = 500.0  # log odds beyond which a row is as good as certain
_FEWEST_SWEEPS = 30  # of the chain, which makes one more for each row
_MOST_SWEEPS = 300


class EventsGivenTotal:
    """Independent binomial counts, given their sum. Each is drawn in turn, given what the later ones must make up.

    Parameters
    ----------
    log_odds, sizes
        Each row's log odds of an event, and its number of trials.
    total
        The number of events in every data set.
    """

    def __init__(self, log_odds: Array, sizes: Array, total: int) -> None:
        self.log_odds = np.clip(log_odds, -_CERTAIN, _CERTAIN)
        self.sizes = sizes
        self.total = total
        # Entry [i, t] is the log of the total weight of the ways in which the rows from i on have t events.
        self._log_ways = np.full((len(sizes) + 1, total + 1), -np.inf)
        self._log_ways[-1, 0] = 0.0
        for row in reversed(range(len(sizes))):
            self._log_ways[row] = np.logaddexp.reduce(self._log_weights(row, np.arange(total + 1)), axis=1)

    def _log_weights(self, row: int, to_place: Array) -> Array:
        """Return the log weight of each count in this row (columns), for each number of events still to place."""
        size = self.sizes[row]
        counts = np.arange(int(min(size, self.total)) + 1)
        left_over = to_place[:, None] - counts
        later_rows = np.where(left_over >= 0, self._log_ways[row + 1, left_over], -np.inf)
        return np.asarray(counts * self.log_odds[row] - gammaln(counts + 1) - gammaln(size - counts + 1) + later_rows)

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        """Return each row's number of events, in so many data sets."""
        events = np.zeros((count, len(self.sizes)), int)
        to_place = np.full(count, self.total)
        for row in range(len(self.sizes)):
            distinct, position = np.unique(to_place, return_inverse=True)
            log_chances = self._log_weights(row, distinct) - self._log_ways[row, distinct, None]
            cumulative = np.exp(log_chances).cumsum(axis=1)[position]
            events[:, row] = (cumulative <= rng.random((count, 1)) * cumulative[:, -1:]).sum(axis=1)
            to_place -= events[:, row]
        return events


def levels_given_totals(log_chances: Array, observed: Array, count: int, rng: np.random.Generator) -> Array:
    """Return each row's level in so many data sets, each of which has every level as often as `observed` has.

    `log_chances` has a column for each level. This is Gibbs sampling from the observed levels, in which random pairs
    of rows may swap theirs. Too short a chain would leave the draws like the observed data, and a test cautious.
    """
    log_chances = np.maximum(log_chances, -_CERTAIN)
    pairs = len(observed) // 2
    levels = np.repeat(observed[:, None], count, axis=1)
    for _ in range(min(_FEWEST_SWEEPS + len(observed), _MOST_SWEEPS)):
        first, second = rng.permutation(len(observed))[: 2 * pairs].reshape(2, pairs)
        preferences = log_chances[first] - log_chances[second]
        held, offered = levels[first], levels[second]
        gain = np.take_along_axis(preferences, offered, axis=1) - np.take_along_axis(preferences, held, axis=1)
        swaps = rng.random(gain.shape) < expit(gain)
        levels[first] = np.where(swaps, offered, held)
        levels[second] = np.where(swaps, held, offered)
    return np.ascontiguousarray(levels.T)


def endings_given_times(follow_up: FollowUp, log_hazards: Array, count: int, rng: np.random.Generator) -> Array:
    """Return, for each row in so many data sets, the observed row whose ending it gets.

    An ending is a time at which follow-up stops, and whether that is an event. Each event in turn goes to one of those
    at risk, in proportion to their hazards, and the row that had it gets the chosen row's ending in exchange. So
    entries stay with their rows, as does most censoring, and every risk set keeps its size.
    """
    stop = follow_up.stop
    strata = np.zeros(len(stop), int) if follow_up.strata is None else follow_up.strata
    endings = np.tile(np.arange(len(stop)), (count, 1))
    data_sets = np.arange(count)
    is_placed = np.zeros(len(stop), bool)  # of each ending
    events = np.flatnonzero(follow_up.is_event)
    for event in events[np.argsort(stop[events], kind="stable")]:
        could_have_it = strata == strata[event]
        if follow_up.start is not None:
            could_have_it &= follow_up.start < stop[event]
        candidates = np.flatnonzero(could_have_it)
        their_endings = endings[:, candidates]
        is_at_risk = ((stop >= stop[event]) & ~is_placed)[their_endings]
        # The largest of log weights plus Gumbel noise is a draw in proportion to the weights.
        noisy = np.where(is_at_risk, log_hazards[candidates] + rng.gumbel(size=their_endings.shape), -np.inf)
        chosen = candidates[noisy.argmax(axis=1)]
        holder = candidates[(their_endings == event).argmax(axis=1)]
        endings[data_sets, holder] = endings[data_sets, chosen]
        endings[data_sets, chosen] = event
        is_placed[event] = True
    return endings
