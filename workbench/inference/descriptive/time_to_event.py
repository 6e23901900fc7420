"""The Kaplan–Meier curve, Harrell's concordance, and the scores for a test of proportional hazards.

With dⱼ events among nⱼ at risk at the time tⱼ, the estimate of survival (Kaplan and Meier, 1958) and Greenwood's
variance are

    S(t) = Π (1 − dⱼ/nⱼ),        var log S(t) = Σ dⱼ / (nⱼ (nⱼ − dⱼ)),        both over tⱼ ≤ t.

Everything here allows for weights and for late entry. The variances take the weights for frequencies.
"""

from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from workbench.common.arrays import Array, random_stream
from workbench.inference.mle.estimates import shifted_within
from workbench.likelihood.partial.cox import Cox
from workbench.likelihood.partial.follow_up import FollowUp

_ON_A_HEIGHT = 1e-9  # how near a curve must be to a height to be on it
_TIED = 1e-12  # a difference of predictors, as a share of their range


@dataclass(frozen=True, eq=False)
class KaplanMeier:
    """An estimated survival curve."""

    times: Array  # of the events, in ascending order
    survival: Array  # from each of those times until the next
    variances: Array  # of its logarithm
    end: float  # of the follow-up

    @classmethod
    def of(cls, follow_up: FollowUp) -> "KaplanMeier":
        """Return the curve of all the rows together, whatever their strata."""
        sets, weights = follow_up.pooled.risk_sets, follow_up.row_weights
        deaths = sets.over_events(weights)
        survivors = sets.over_survivors(weights)
        at_risk = survivors + deaths
        variances = np.cumsum(deaths / at_risk / survivors)
        return cls(sets.times, np.cumprod(survivors / at_risk), variances, float(follow_up.stop.max()))

    @classmethod
    def of_censoring(cls, follow_up: FollowUp) -> "KaplanMeier":
        """Return the curve of the chance of still being followed. Where times tie, events come first."""
        stop = np.where(follow_up.is_event, np.nextafter(follow_up.stop, -np.inf), follow_up.stop)
        return cls.of(replace(follow_up, stop=stop, is_event=~follow_up.is_event))

    def at(self, times: Array, just_before: bool = False) -> Array:
        """Return the survival at each time, after any events at that very time unless `just_before`."""
        side: Literal["left", "right"] = "left" if just_before else "right"
        return np.asarray(np.append(1.0, self.survival)[np.searchsorted(self.times, times, side)])

    def band(self, z: float) -> Array:
        """Return a row of lower and a row of upper confidence limits, z standard errors away on the log-log scale."""
        cumulative_hazard = -np.log(self.survival)
        reaches = np.array([[z], [-z]]) * np.sqrt(self.variances)
        return np.exp(-shifted_within((0.0, np.inf), cumulative_hazard, reaches))

    def quantile(self, curve: Array, share: float = 0.5) -> float:
        """Return when `curve`, which is `survival` or a row of `band`, has fallen by a share. It is infinite if never.

        Where the curve rests at just that height, it is the middle of that stretch.
        """
        reached = self._first_time_below(curve, 1 - share + _ON_A_HEIGHT)
        if reached == np.inf:
            return reached
        passed = self._first_time_below(curve, 1 - share - _ON_A_HEIGHT)
        return (reached + min(passed, self.end)) / 2

    def _first_time_below(self, curve: Array, height: float) -> float:
        times_below = self.times[curve < height]
        return float(times_below[0]) if times_below.size else np.inf


def follow_up_quartiles(follow_up: FollowUp) -> list[float]:
    """Return the three quartiles of the reverse Kaplan–Meier curve, in which censoring is the event.

    It shows how long the rows would have been followed had none had an event (Schemper and Smith, 1996).
    """
    curve = KaplanMeier.of(replace(follow_up, is_event=~follow_up.is_event))
    return [curve.quantile(curve.survival, share) for share in (0.25, 0.5, 0.75)]


def ends_of_follow_up(follow_up: FollowUp) -> Array:
    """Return when each row would have been censored, so that simulated times can be censored as the data were.

    For a row with an event that is unknown. It is drawn from the curve of censoring, given that it is later than the
    event, and is infinite if the draw outlasts the curve.
    """
    curve, events = KaplanMeier.of_censoring(follow_up), np.flatnonzero(follow_up.is_event)
    ends = follow_up.stop.astype(float)
    chances = curve.at(ends[events]) * random_stream(0, "censoring").random(len(ends))[events]
    drawn = np.append(curve.times, np.inf)[np.searchsorted(-curve.survival, -chances, "right")]
    ends[events] = np.where(drawn > ends[events], drawn, np.inf)
    return ends


def concordance(follow_up: FollowUp, predictor: Array) -> float:
    """Return Harrell's C: the share of pairs in which the row that had the event first has the higher predictor.

    A pair is an event and a survivor of the same risk set, and a tie of their predictors counts half.
    """
    sets, weights = follow_up.risk_sets, follow_up.row_weights
    concordant = weights[sets.is_event] @ _Comparisons.of(follow_up, predictor).concordant_survivors()
    return float(concordant / (sets.over_events(weights) @ sets.over_survivors(weights)))


def concordance_error(follow_up: FollowUp, predictor: Array) -> float:
    """Return the standard error of Harrell's C for a fixed predictor, by the infinitesimal jackknife.

    A row's influence is its concordant pairs, less the share C of all its pairs, over the number of pairs in all.
    """
    sets, weights = follow_up.risk_sets, follow_up.row_weights
    comparisons = _Comparisons.of(follow_up, predictor)
    concordant = comparisons.concordant_events()
    concordant[sets.is_event] += comparisons.concordant_survivors()
    pairs = sets.survived(sets.over_events(weights)) + sets.at_own_event(sets.over_survivors(weights))
    twice_all_pairs = weights @ pairs
    influences = (concordant - pairs * (weights @ concordant) / twice_all_pairs) / (twice_all_pairs / 2)
    return float(np.sqrt(weights @ influences**2))


class _Comparisons(NamedTuple):
    """The pairs of events and survivors, as a sequence in order of the predictor.

    Each row makes an entry: it outlives the sets before its end. One that enters late makes a negative entry too, for
    the sets before its first. Each event makes two queries of the entries that outlive its set: just before its own
    rank's turn, and just after. So a lower rank is counted twice, and a tie once.
    """

    rows: Array
    places: Array  # among the risk sets
    signs: Array  # of an entry, and 0 for a query
    follow_up: FollowUp

    @classmethod
    def of(cls, follow_up: FollowUp, predictor: Array) -> "_Comparisons":
        sets = follow_up.risk_sets
        late, events = np.flatnonzero(sets.first > 0), np.flatnonzero(sets.is_event)
        sizes = [len(predictor), len(late), len(events), len(events)]
        rows = np.concatenate([np.arange(len(predictor)), late, events, events])
        places = np.concatenate([sets.end - sets.is_event, sets.first[late], sets.of_event, sets.of_event])
        order = np.argsort(3 * _ranks_with_ties(predictor)[rows] + np.repeat([0, 0, -1, 1], sizes), kind="stable")
        return cls(rows[order], places[order], np.repeat([1, -1, 0, 0], sizes)[order], follow_up)

    def concordant_survivors(self) -> Array:
        """Return, for each event, the number of its set's survivors that have a lower predictor."""
        entries = self.signs * self.follow_up.row_weights[self.rows]
        by_query = _earlier_and_higher(self.places, entries) * (self.signs == 0)
        return np.asarray(np.bincount(self.rows, by_query)[self.follow_up.is_event] / 2)

    def concordant_events(self) -> Array:
        """Return, for each row, the number of events that it survives and that have a higher predictor."""
        queries = (self.signs == 0) * self.follow_up.row_weights[self.rows]
        later_and_lower = _earlier_and_higher((self.places.max() - self.places)[::-1], queries[::-1])[::-1]
        return np.bincount(self.rows, self.signs * later_and_lower) / 2


def _ranks_with_ties(values: Array) -> Array:
    """Return each value's rank among the distinct values, of which those that differ only by rounding are one."""
    order = np.argsort(values)
    ranks = np.empty(len(values), int)
    ranks[order] = np.cumsum(np.diff(values[order], prepend=-np.inf) > _TIED * np.ptp(values))
    return ranks


def _earlier_and_higher(places: Array, values: Array) -> Array:
    """Return, for each j, the sum of values[i] over those i < j with places[i] > places[j], in n log n time.

    A pair is counted at the highest bit in which its places differ. As in a radix sort, each pass leaves those that
    agree in all the bits so far next to each other, and in their first order.
    """
    totals, positions = np.zeros(len(places)), np.arange(len(places))
    for bit in reversed(range(int(places.max()).bit_length())):
        is_set = ((places >> bit) & 1).astype(bool)
        run_starts = np.flatnonzero(np.diff(places >> (bit + 1), prepend=-1))
        so_far = np.cumsum(values * is_set)
        before_run = np.repeat(np.append(0, so_far)[run_starts], np.diff(run_starts, append=len(places)))
        totals += (so_far - before_run) * ~is_set
        order = np.concatenate([np.flatnonzero(~is_set), np.flatnonzero(is_set)])
        places, values, totals, positions = places[order], values[order], totals[order], positions[order]
    return np.bincount(positions, totals)


def drift_score_and_information(cox: Cox, coefficients: Array) -> tuple[Array, Array]:
    """Return the score and the information for a test of proportional hazards (Grambsch and Therneau, 1994).

    Each coefficient is allowed to drift, as β + γ·g(t), where g is one minus the Kaplan–Meier curve just before t,
    centred on the events. The derivatives are at γ = 0, by every β and then by every γ.
    """
    follow_up = cox.follow_up
    g = _drift(follow_up)
    plain, by_g, by_g_squared = (cox.evaluate(coefficients, 2, follow_up.row_weights * g**power) for power in range(3))
    score = np.append(plain.gradient, by_g.gradient)
    information = -np.block([[plain.hessian, by_g.hessian], [by_g.hessian, by_g_squared.hessian]])
    return score, information


def drift_scores_by_row(cox: Cox, coefficients: Array) -> Array:
    """Return each row's whole part in that score, with its weight."""
    sets = cox.sets
    g_of_set = np.zeros((len(sets.times), 1))
    g_of_set[sets.of_event, 0] = _drift(cox.follow_up)[sets.is_event]
    residuals = np.hstack([cox.residuals(coefficients), cox.residuals(coefficients, g_of_set)])
    return np.asarray(residuals * cox.follow_up.row_weights[:, None])


def _drift(follow_up: FollowUp) -> Array:
    """Return g at the end of each row's follow-up."""
    g = 1 - KaplanMeier.of(follow_up).at(follow_up.stop, just_before=True)
    return np.asarray(g - np.average(g, weights=follow_up.row_weights * follow_up.is_event))
