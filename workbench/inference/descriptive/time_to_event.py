"""Kaplan and Meier's curve, Harrell's concordance, and the test of proportional hazards."""

from dataclasses import dataclass, replace

import numpy as np

from workbench.common.arrays import Array, stream
from workbench.inference.mle.estimates import within
from workbench.likelihood.partial.cox import Cox
from workbench.likelihood.partial.follow_up import FollowUp

_HALF = 1e-9  # how near a curve must be to a half to be on it
_TIED = 1e-12  # a difference of predictors, as a share of their range


@dataclass(frozen=True, eq=False)
class KaplanMeier:
    times: Array  # of the events
    survival: Array  # from each
    variances: Array  # of its logarithm, by Greenwood
    end: float  # of the follow-up

    @classmethod
    def of(cls, follow_up: FollowUp) -> "KaplanMeier":
        sets, weights = follow_up.pooled.risk_sets, follow_up.frequencies
        deaths, survivors = sets.over_events(weights), sets.over_survivors(weights)
        variances = np.cumsum(deaths / (survivors + deaths) / survivors)
        return cls(sets.times, np.cumprod(survivors / (survivors + deaths)), variances, float(follow_up.stop.max()))

    @classmethod
    def of_censoring(cls, follow_up: FollowUp) -> "KaplanMeier":
        """The chance of still being followed. Where times tie, events come first."""
        stop = np.where(follow_up.is_event, np.nextafter(follow_up.stop, -np.inf), follow_up.stop)
        return cls.of(replace(follow_up, stop=stop, is_event=~follow_up.is_event))

    def at(self, times: Array, just_before: bool = False) -> Array:
        return np.asarray(
            np.append(1.0, self.survival)[np.searchsorted(self.times, times, "left" if just_before else "right")]
        )

    def band(self, z: float) -> Array:
        """The lower and the upper end at each time, on the log-log scale."""
        hazard = -np.log(self.survival)
        return np.exp(-within((0.0, np.inf), hazard, np.array([[z], [-z]]) * np.sqrt(self.variances)))

    def median(self, curve: Array) -> float:
        """Where this curve or an end of its band falls to a half; infinite if it never does."""
        reached, passed = (
            np.append(self.times, np.inf)[np.argmax(np.append(curve < h, True))] for h in (0.5 + _HALF, 0.5 - _HALF)
        )
        return float((reached + min(passed, self.end)) / 2 if reached < np.inf else reached)


def ends_of_follow_up(follow_up: FollowUp) -> Array:
    """When each row would have been censored. For one with an event that is unknown, and is drawn from the others'."""
    curve, stop = KaplanMeier.of_censoring(follow_up), follow_up.stop
    chances = curve.at(stop) * stream(0, "censoring").random(len(stop))
    drawn = np.append(curve.times, np.inf)[np.searchsorted(-curve.survival, -chances, "right")]
    return np.where(follow_up.is_event, np.where(drawn > stop, drawn, np.inf), stop)


def concordance(follow_up: FollowUp, predictor: Array) -> float:
    """The share of pairs in which the row that had the event first has the higher predictor, a tie counting half."""
    sets, weights = follow_up.risk_sets, follow_up.frequencies
    order, ranks = np.argsort(predictor), np.empty(len(predictor), int)
    ranks[order] = np.cumsum(np.diff(predictor[order], prepend=-np.inf) > _TIED * np.ptp(predictor))
    # A row outlives the sets before its end, less those before its first. An event asks about lower ranks, and again
    # about those that are no higher.
    is_late = sets.first > 0
    places = np.concatenate([sets.end - sets.is_event, sets.first[is_late], sets.of_event, sets.of_event])
    turns = np.concatenate([3 * ranks, 3 * ranks[is_late], *(3 * ranks[sets.is_event] + side for side in (-1, 1))])
    asking = np.tile(weights[sets.is_event], 2)
    given = np.concatenate([weights, -weights[is_late], 0 * asking])
    asked, pairs = (
        np.append(np.zeros(len(given) - len(asking)), asking),
        sets.over_events(weights) @ sets.over_survivors(weights),
    )
    order = np.argsort(turns, kind="stable")
    return float(_earlier_and_greater(places[order], given[order], asked[order]) / 2 / pairs)


def _earlier_and_greater(places: Array, given: Array, asked: Array) -> np.float64:
    """Σ given[i]·asked[j] over i < j with places[i] > places[j], by the highest bit in which the places differ."""
    total = np.float64(0)
    for bit in reversed(range(int(places.max()).bit_length())):
        is_set = (places >> bit & 1).astype(bool)
        running, starts = np.cumsum(given * is_set), np.flatnonzero(np.diff(places >> bit + 1, prepend=-1))
        clear = asked * ~is_set
        total += clear @ running - np.add.reduceat(clear, starts) @ np.append(0, running)[starts]
        order = np.concatenate([np.flatnonzero(~is_set), np.flatnonzero(is_set)])
        places, given, asked = places[order], given[order], asked[order]
    return total


def time_scale(follow_up: FollowUp) -> Array:
    """Each row's time as the share of events before it, on which the hazard ratios are allowed to drift."""
    return 1 - KaplanMeier.of(follow_up).at(follow_up.stop, just_before=True)


def drifting(cox: Cox, coefficients: Array) -> tuple[Array, Array]:
    """The score and the information of the coefficients, and then of their drifts (Grambsch and Therneau, 1994)."""
    follow_up, times = cox.follow_up, time_scale(cox.follow_up)
    times -= np.average(times, weights=follow_up.frequencies * follow_up.is_event)
    plain, once, twice = (cox.evaluate(coefficients, 2, follow_up.frequencies * times**power) for power in range(3))
    return np.append(plain.gradient, once.gradient), -np.block(
        [[plain.hessian, once.hessian], [once.hessian, twice.hessian]]
    )
