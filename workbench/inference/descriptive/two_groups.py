"""Two groups' crude means, risks or rates, and the contrasts between them, with no model.

If the observations are independent, a difference has the interval of Welch (1947) or, between proportions, that of
Newcombe (1998), which combines two Wilson intervals. A ratio's interval is built on its logarithm.

Each estimate also comes with its rows' influence, the derivative by each row's weight. With Uₖ the sum of those over
cluster k of G, the variance that allows for the clusters is G/(G − 1) Σ Uₖ² (the infinitesimal jackknife), on G − 1
degrees of freedom. In a survey, its design gives the variance of that same sum.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import gammaincinv, stdtrit

from workbench.common.arrays import Array
from workbench.common.confidence import critical_z
from workbench.likelihood.weighting import Weighting


@dataclass(frozen=True, eq=False)
class GroupEstimate:
    """One group's mean, risk or rate.

    The functions that make one take arrays over the whole table, with zeros or a weight of zero outside the group.
    """

    value: float
    influence: Array  # of each row of the whole table, its weight included
    variance: float  # if the observations are independent
    df: float = np.inf  # of that variance
    trials: float | None = None  # if it is a plain proportion


class CrudeFigure(NamedTuple):
    """An estimate, with its standard error and its confidence interval where it has them."""

    estimate: float
    se: float = np.nan
    interval: tuple[float, float] | None = None


class _StandardError(NamedTuple):
    se: float
    df: float


def proportion(events: Array, trials: Array) -> GroupEstimate:
    """Return the share of trials that are events, with its binomial variance."""
    value, influence = _ratio_of_sums(events, trials)
    return GroupEstimate(value, influence, value * (1 - value) / trials.sum(), trials=float(trials.sum()))


def poisson_rate(events: Array, exposures: Array) -> GroupEstimate:
    """Return the events per unit of exposure, with the variance of a Poisson count."""
    value, influence = _ratio_of_sums(events, exposures)
    return GroupEstimate(value, influence, value / exposures.sum())


def mean(values: Array, weights: Array, exposures: Array | float = 1.0) -> GroupEstimate:
    """Return the mean per observation or per unit of exposure, with the variance that the rows themselves show."""
    value, influence = _ratio_of_sums(weights * values, weights * exposures)
    n = weights.sum()
    is_in_group = weights > 0
    squares = (influence[is_in_group] ** 2 / weights[is_in_group]).sum()
    variance = squares * n / (n - 1) if n > 1 else np.nan
    return GroupEstimate(value, influence, variance, df=n - 1)


def _ratio_of_sums(totals: Array, sizes: Array) -> tuple[float, Array]:
    """Return Σ totals / Σ sizes, and each row's influence on that."""
    value = float(totals.sum() / sizes.sum())
    return value, (totals - value * sizes) / sizes.sum()


@dataclass(frozen=True, eq=False)
class CrudeContrasts:
    """Gives groups' estimates, and the contrasts between them, their standard errors and intervals."""

    confidence_level: float
    clusters: Array | None = None  # each row's, from 0; None if the observations are independent
    survey: Weighting | None = None  # whose weights the estimates have

    @property
    def _are_independent(self) -> bool:
        return self.clusters is None and self.survey is None

    def value(self, group: GroupEstimate) -> CrudeFigure:
        """Return one group's estimate, with its standard error and no interval."""
        return CrudeFigure(group.value, self._standard_error([group], [1.0]).se)

    def with_interval(self, group: GroupEstimate) -> CrudeFigure:
        """Return one group's estimate, with its standard error and a symmetric interval."""
        error = self._standard_error([group], [1.0])
        return CrudeFigure(group.value, error.se, self._t_interval(group.value, error))

    def rate(self, group: GroupEstimate, events: int, exposure: float) -> CrudeFigure:
        """Return a rate with the exact interval of a Poisson count or, under a design, a t interval of its log."""
        figure = self.with_interval(group)
        if self._are_independent:
            tail = (1 - self.confidence_level) / 2
            fewest = gammaincinv(events, tail) if events else 0.0
            return figure._replace(interval=(fewest / exposure, gammaincinv(events + 1, 1 - tail) / exposure))
        if figure.interval is None:
            return figure
        low, high = group.value * np.exp(np.array(figure.interval) / group.value - 1)
        return figure._replace(interval=(low, high))

    def difference(self, after: GroupEstimate, before: GroupEstimate) -> CrudeFigure:
        """Return after − before, with a t interval or, between independent proportions, Newcombe's."""
        estimate = after.value - before.value
        error = self._standard_error([after, before], [1.0, -1.0])
        if self._are_independent and after.trials and before.trials:
            after_low, after_high = self._wilson_interval(after.value, after.trials)
            before_low, before_high = self._wilson_interval(before.value, before.trials)
            low = estimate - np.hypot(after.value - after_low, before_high - before.value)
            high = estimate + np.hypot(after_high - after.value, before.value - before_low)
            return CrudeFigure(estimate, error.se, (low, high))
        return CrudeFigure(estimate, error.se, self._t_interval(estimate, error))

    def ratio(self, after: GroupEstimate, before: GroupEstimate) -> CrudeFigure:
        """Return after / before. It has a standard error and an interval only if both are positive."""
        if before.value == 0 and after.value > 0:
            return CrudeFigure(np.inf)
        if before.value <= 0 or after.value < 0:
            return CrudeFigure(np.nan)
        if after.value == 0:
            return CrudeFigure(0.0)
        estimate = after.value / before.value
        error_of_log = self._standard_error([after, before], [1 / after.value, -1 / before.value])
        log_interval = self._t_interval(np.log(estimate), error_of_log)
        if log_interval is None:
            return CrudeFigure(estimate, estimate * error_of_log.se)
        log_low, log_high = log_interval
        return CrudeFigure(estimate, estimate * error_of_log.se, (np.exp(log_low), np.exp(log_high)))

    def _standard_error(self, groups: list[GroupEstimate], slopes: list[float]) -> _StandardError:
        """Return the standard error of the sum of the groups' estimates, each times its slope."""
        if self.survey:
            return _design_based_error(groups, slopes, self.survey)
        if self.clusters is None:
            return _welch_error(groups, slopes)
        return _clustered_error(groups, slopes, self.clusters)

    def _t_interval(self, estimate: float, error: _StandardError) -> tuple[float, float] | None:
        """Return the symmetric interval, or None if the standard error is zero or unknown."""
        if np.isinf(error.df):
            quantile = critical_z(self.confidence_level)
        else:
            quantile = stdtrit(error.df, (1 + self.confidence_level) / 2)
        reach = error.se * quantile
        return (estimate - reach, estimate + reach) if reach > 0 else None

    def _wilson_interval(self, p: float, trials: float) -> tuple[float, float]:
        """Return the score interval of a proportion (Wilson, 1927)."""
        shrinkage = critical_z(self.confidence_level) ** 2 / trials
        centre = (p + shrinkage / 2) / (1 + shrinkage)
        reach = np.sqrt(shrinkage * p * (1 - p) + shrinkage**2 / 4) / (1 + shrinkage)
        return centre - reach, centre + reach


def _welch_error(groups: list[GroupEstimate], slopes: list[float]) -> _StandardError:
    """Return the standard error for independent observations, with Welch and Satterthwaite's degrees of freedom."""
    parts = np.array([slope**2 * group.variance for group, slope in zip(groups, slopes, strict=True)])
    variance = parts.sum()
    if not variance > 0:  # zero or NaN, and so is its root
        return _StandardError(float(variance), np.inf)
    denominator = (parts**2 / [group.df for group in groups]).sum()
    df = float(variance**2 / denominator) if denominator else np.inf
    return _StandardError(float(np.sqrt(variance)), df)


def _clustered_error(groups: list[GroupEstimate], slopes: list[float], clusters: Array) -> _StandardError:
    """Return the standard error by the infinitesimal jackknife over the clusters."""
    if _any_lies_in_one_cluster(groups, clusters):
        return _StandardError(np.nan, np.inf)
    by_cluster = slopes @ np.array([np.bincount(clusters, group.influence) for group in groups])
    count = len(by_cluster)
    return _StandardError(float(np.sqrt(by_cluster @ by_cluster * count / (count - 1))), count - 1.0)


def _design_based_error(groups: list[GroupEstimate], slopes: list[float], survey: Weighting) -> _StandardError:
    clusters = np.arange(len(survey.rows)) if survey.clusters is None else survey.clusters
    if _any_lies_in_one_cluster(groups, clusters):
        return _StandardError(np.nan, np.inf)
    influence = slopes @ np.array([group.influence for group in groups])
    return _StandardError(survey.standard_error(influence), survey.degrees_of_freedom)


def _any_lies_in_one_cluster(groups: list[GroupEstimate], clusters: Array) -> bool:
    """Return whether a group does. Its influence there adds up to zero, whatever its real error."""
    return any(group.influence.any() and np.ptp(clusters[group.influence != 0]) == 0 for group in groups)
