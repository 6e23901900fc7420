"""Two groups' own means, risks or rates, and the contrasts between them, with no model.

Each estimate comes with its rows' influence, the derivative by each row's weight. Summed within clusters, that gives a
variance which allows for them (the infinitesimal jackknife).
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from workbench.common.arrays import Array
from workbench.common.confidence import critical_z
from workbench.likelihood.partial.follow_up import FollowUp


@dataclass(frozen=True, eq=False)
class GroupEstimate:
    value: float
    influence: Array  # of each row of the whole table, its weight included
    variance: float  # if the observations are independent
    df: float = np.inf
    trials: float | None = None  # of a plain proportion


class CrudeFigure(NamedTuple):
    estimate: float
    se: float = np.nan
    interval: tuple[float, float] | None = None


def ratio_of_sums(totals: Array, sizes: Array) -> tuple[float, Array]:
    """Σ totals / Σ sizes, and each row's influence. Both are zero outside the group."""
    value = float(totals.sum() / sizes.sum())
    return value, (totals - value * sizes) / sizes.sum()


def proportion(events: Array, trials: Array) -> GroupEstimate:
    value, influence = ratio_of_sums(events, trials)
    return GroupEstimate(value, influence, value * (1 - value) / trials.sum(), trials=float(trials.sum()))


def poisson_rate(events: Array, exposures: Array) -> GroupEstimate:
    value, influence = ratio_of_sums(events, exposures)
    return GroupEstimate(value, influence, value / exposures.sum())


def mean(values: Array, weights: Array, exposures: Array | float = 1.0) -> GroupEstimate:
    """Per observation or per unit of exposure, with the variance that the rows themselves show."""
    value, influence = ratio_of_sums(weights * values, weights * exposures)
    count, is_in = weights.sum(), weights > 0
    squares = (influence[is_in] ** 2 / weights[is_in]).sum()
    return GroupEstimate(value, influence, squares * count / (count - 1) if count > 1 else np.nan, count - 1)


def kaplan_meier_risk(whole: FollowUp, is_in: Array, time: float) -> GroupEstimate | None:
    """1 − S(time), with Greenwood's variance. None beyond the group's follow-up, or if it rests on one row at risk."""
    follow_up, influence = whole.take(np.flatnonzero(is_in)).pooled, np.zeros(len(is_in))
    if not follow_up.events:
        return GroupEstimate(0.0, influence, 0.0) if time <= follow_up.stop.max() else None
    sets, weights = follow_up.risk_sets, follow_up.frequencies
    deaths, survivors = sets.over_events(weights) * (sets.times <= time), sets.over_survivors(weights)
    if (deaths > 0)[survivors == 0].any():
        is_complete = not follow_up.has_late_entry and follow_up.is_event.all()
        is_sound = is_complete or deaths[survivors == 0].max() > 1
        return GroupEstimate(1.0, influence, 0.0) if is_sound else None
    if time > follow_up.stop.max():
        return None
    at_risk = np.maximum(deaths + survivors, 1.0)
    survival, steps = np.prod(1 - deaths / at_risk), deaths / at_risk / np.maximum(survivors, 1.0)
    influence[is_in] = survival * weights * (sets.own((deaths > 0) / at_risk) - sets.survived(steps))
    return GroupEstimate(float(1 - survival), influence, float(survival**2 * steps.sum()))


@dataclass(frozen=True, eq=False)
class CrudeContrasts:
    level: float
    clusters: Array | None = None  # of each row

    def value(self, group: GroupEstimate) -> CrudeFigure:
        return CrudeFigure(group.value, self._error([group], [1.0])[0])

    def difference(self, after: GroupEstimate, before: GroupEstimate) -> CrudeFigure:
        """With Welch's interval or, between independent proportions, Newcombe's."""
        estimate, (se, df) = after.value - before.value, self._error([after, before], [1.0, -1.0])
        if self.clusters is None and after.trials and before.trials:
            (after_low, after_high), (before_low, before_high) = (self._wilson(group) for group in (after, before))
            low = estimate - np.hypot(after.value - after_low, before_high - before.value)
            high = estimate + np.hypot(after_high - after.value, before.value - before_low)
            return CrudeFigure(estimate, se, (low, high))
        return CrudeFigure(estimate, se, self._around(estimate, se, df))

    def ratio(self, after: GroupEstimate, before: GroupEstimate) -> CrudeFigure:
        """With an interval that is built on its logarithm."""
        if before.value <= 0 or after.value < 0:
            return CrudeFigure(np.inf if before.value == 0 < after.value else np.nan)
        if after.value == 0:
            return CrudeFigure(0.0)
        estimate, (se, df) = (
            after.value / before.value,
            self._error([after, before], [1 / after.value, -1 / before.value]),
        )
        ends = self._around(np.log(estimate), se, df)
        return CrudeFigure(estimate, estimate * se, ends and (np.exp(ends[0]), np.exp(ends[1])))

    def _error(self, groups: list[GroupEstimate], slopes: list[float]) -> tuple[float, float]:
        """The standard error of a weighted sum of the groups' estimates, and its degrees of freedom."""
        if self.clusters is None:
            parts = np.array([slope**2 * group.variance for group, slope in zip(groups, slopes, strict=True)])
            if not parts.sum() > 0:
                return float(parts.sum()), np.inf
            spread = (parts**2 / [group.df for group in groups]).sum()
            return float(np.sqrt(parts.sum())), float(parts.sum() ** 2 / spread) if spread else np.inf
        influences = np.array([np.bincount(self.clusters, group.influence) for group in groups])
        sums, count = slopes @ influences, influences.shape[1]
        # A group that lies in one cluster has an influence of zero there, whatever its real error.
        if any(np.ptp(self.clusters[group.influence != 0]) == 0 for group in groups if group.influence.any()):
            return np.nan, np.inf
        return float(np.sqrt(sums @ sums * count / (count - 1))), count - 1.0

    def _around(self, estimate: float, se: float, df: float) -> tuple[float, float] | None:
        reach = se * (critical_z(self.level) if np.isinf(df) else stdtrit(df, (1 + self.level) / 2))
        return (estimate - reach, estimate + reach) if reach > 0 else None

    def _wilson(self, group: GroupEstimate) -> tuple[float, float]:
        assert group.trials
        pull = critical_z(self.level) ** 2 / group.trials
        centre = (group.value + pull / 2) / (1 + pull)
        reach = np.sqrt(pull * group.value * (1 - group.value) + pull**2 / 4) / (1 + pull)
        return centre - reach, centre + reach
