"""Tests that some groups have the same hazard of an event (the log-rank test), or the same cumulative incidence.

Both sum, over the times of the events, each group's events less those that its share of the risk set leads one to
expect. With U those sums and V their covariance, UᵀV⁻U is χ² on the rank of V.

The log-rank test (Mantel, 1966) has the hypergeometric covariance. Its version for clusters sums the rows' shares of U
within each cluster (Lin and Wei, 1989), and in a survey the design gives their covariance. In Gray's test (1988), those
who had a competing event stay in the risk sets, weighted by their chance of still being followed.

In every function, `groups` has each row's group as a code from 0.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

from workbench.common.arrays import Array
from workbench.inference.hypothesis.score_test import TotalsTest, zero_totals_test
from workbench.likelihood.partial.follow_up import FollowUp
from workbench.likelihood.weighting import Weighting

_NO_VARIANCE = 1e-10  # an eigenvalue of a covariance, as a share of the largest, or of one event's worth


class ChiSquared(NamedTuple):
    """A statistic with its degrees of freedom."""

    statistic: float
    df: int

    @property
    def p(self) -> float:
        """The chance of a statistic at least as large."""
        return float(chdtrc(self.df, self.statistic))


def log_rank(follow_up: FollowUp, groups: Array, clusters: Array | None = None) -> ChiSquared | None:
    """Return the log-rank test, within any strata, or None if no two groups were at risk at the time of an event."""
    sets = follow_up.risk_sets
    members = _memberships(follow_up, groups)
    events = sets.over_events(members)
    at_risk = events + sets.over_survivors(members)
    all_events, all_at_risk = events.sum(axis=1), at_risk.sum(axis=1)
    shares = at_risk / all_at_risk[:, None]
    score = events.sum(axis=0) - all_events @ shares
    spread = all_events * _tie_correction(all_events, all_at_risk)
    test = _chi_squared(score, np.diag(spread @ shares) - (shares.T * spread) @ shares)
    if clusters is None or test is None:
        return test

    by_cluster = np.array([np.bincount(clusters, column) for column in _scores_by_row(follow_up, groups).T])
    robust = _chi_squared(score, by_cluster @ by_cluster.T)
    # With no more clusters than degrees of freedom, the statistic would be their number, whatever the data.
    return robust if robust and robust.df == test.df < len(np.unique(clusters)) - 1 else None


def weighted_log_rank(follow_up: FollowUp, groups: Array, weighting: Weighting) -> TotalsTest | None:
    """Return the log-rank test of an unweighted follow-up under a weighting of its rows, or None if it has none."""
    # The groups' scores add up to zero, so the first is left out.
    return zero_totals_test(_scores_by_row(follow_up.under(weighting), groups)[:, 1:], weighting)


def _scores_by_row(follow_up: FollowUp, groups: Array) -> Array:
    """Return each row's share of U: Σ (its memberships − the shares) × (its event − the hazard), over its risk sets."""
    sets = follow_up.risk_sets
    members = _memberships(follow_up, groups)
    events = sets.over_events(members)
    at_risk = events + sets.over_survivors(members)
    shares = at_risk / at_risk.sum(axis=1, keepdims=True)
    hazard = events.sum(axis=1) / at_risk.sum(axis=1)
    martingale = sets.at_own_event(1 - hazard) - sets.survived(hazard)
    expected = sets.at_own_event(shares * (1 - hazard)[:, None]) - sets.survived(shares * hazard[:, None])
    return np.asarray(members * martingale[:, None] - follow_up.row_weights[:, None] * expected)


def gray(follow_up: FollowUp, groups: Array) -> tuple[ChiSquared | None, ChiSquared | None]:
    """Return Gray's tests of the event and of its competitor, whatever the strata.

    The rows must be independent, and all followed from time 0.
    """
    sets = follow_up.pooled.of_any_event.risk_sets
    members = _memberships(follow_up, groups)
    endings = sets.over_events(members)
    events = sets.over_events(members * follow_up.is_event[:, None])
    at_risk = endings + sets.over_survivors(members)
    return _gray(events, endings, at_risk), _gray(endings - events, endings, at_risk)


def _gray(events: Array, endings: Array, at_risk: Array) -> ChiSquared | None:
    """Return the test from the counts of one event, of any event, and at risk, at each time (row) in each group.

    The covariance is Gray's equation 2.10, with a correction for ties. The test is None where that does not exist.
    """
    survival = np.cumprod(1 - _ratio(endings, at_risk), axis=0)
    survival_before = np.vstack([np.ones(events.shape[1]), survival[:-1]])
    steps = survival_before * _ratio(events, at_risk)
    followed = _ratio(at_risk, survival_before)  # how many would be, had nobody had an event
    in_risk_set = followed * (1 - np.cumsum(steps, axis=0) + steps)
    all_events, all_followed = events.sum(axis=1), followed.sum(axis=1)
    score = events.sum(axis=0) - _ratio(all_events, in_risk_set.sum(axis=1)) @ in_risk_set

    # The one cumulative incidence that all the groups have under the null hypothesis.
    null_steps = _ratio(all_events, all_followed)
    null_free = 1 - np.cumsum(null_steps)
    null_hazard = _ratio(null_steps, null_free + null_steps)
    shares = _ratio(followed, all_followed[:, None])
    covariance = np.zeros((len(score), len(score)))
    for group in range(len(score)):
        # How the score depends on this group's events: at once, and through its later risk sets.
        direct = followed * ((np.arange(len(score)) == group) - shares[:, [group]])
        terms = direct * null_hazard[:, None]
        later = terms.sum(axis=0) - np.cumsum(terms, axis=0)
        by_competing = -_ratio(null_free, survival[:, group])[:, None] * later
        by_event = direct + later + by_competing
        ties = _tie_correction(all_events, all_followed * survival_before[:, group])
        event_variance = ties * _ratio(null_steps, followed[:, group])
        competing = endings[:, group] - events[:, group]
        competing_variance = _tie_correction(competing, at_risk[:, group]) * _ratio(competing, followed[:, group] ** 2)
        covariance += (by_event.T * event_variance) @ by_event + (by_competing.T * competing_variance) @ by_competing
    return _chi_squared(score, covariance)


def _memberships(follow_up: FollowUp, groups: Array) -> Array:
    """Return a column for each group, which has each of its rows' weights, and zeros elsewhere."""
    return np.asarray(follow_up.row_weights[:, None] * (groups[:, None] == np.arange(groups.max() + 1)))


def _ratio(top: Array, bottom: Array) -> Array:
    """Return top / bottom, or 0 where there is nobody to divide by."""
    return np.asarray(np.divide(top, bottom, out=np.zeros(top.shape), where=bottom > 0))


def _tie_correction(events: Array, at_risk: Array) -> Array:
    """Return (n − d)/(n − 1), by which drawing the tied events without replacement lessens their variance."""
    return 1 - _ratio(np.maximum(events - 1, 0.0), at_risk - 1)


def _chi_squared(score: Array, covariance: Array) -> ChiSquared | None:
    variances, directions = np.linalg.eigh(covariance)
    least = _NO_VARIANCE * max(variances.max(), 1.0)
    varies = variances > least
    if not varies.any() or variances.min() < -least:
        return None
    statistic = ((score @ directions[:, varies]) ** 2 / variances[varies]).sum()
    return ChiSquared(float(statistic), int(varies.sum()))
