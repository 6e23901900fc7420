"""Observed outcomes beside expected ones, with the range that the model itself predicts.

There are two views of each outcome: the frequencies of its values, and its mean in groups of rows with similar fitted
values. The range comes from replicates of the data, drawn from the posterior predictive distribution or, without a
posterior, at the MLE. See Gelman, Meng and Stern (1996).
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from workbench.common.arrays import Array, random_stream
from workbench.common.confidence import critical_z, equal_tails
from workbench.fitting.fit import Fit
from workbench.graph.reading.predictive import Predictive
from workbench.likelihood.model import Outcome
from workbench.likelihood.rowwise.row_term import RowTerm
from workbench.likelihood.sampling_units import SamplingUnits
from workbench.likelihood.term import Term
from workbench.options import Options
from workbench.results.records.report_data import Agreement

_MOST_REPLICATES = 300
_FEWEST_REPLICATES = 30
_ENOUGH_FOR_QUANTILES = 100  # replicates
_USUAL_VALUES = 900_000  # drawn over all the replicates
_MOST_VALUES = 6_000_000  # past this, no replicates are drawn for a range
_MOST_BARS = 30
_MANY_ROWS = 200  # past this, the highest values share the last bin, so that an outlier does not stretch the rest
_GROUPS = 10


class _Bins(NamedTuple):
    edges: Array  # the inner ones: the first bin and the last are open
    labels: tuple[str, ...]


def agreements(fit: Fit, options: Options) -> tuple[list[Agreement], list[Agreement]]:
    """Return observed against expected for each outcome that has one value in each row.

    Returns
    -------
    by_bins
        The frequencies of each outcome's values. A yes/no outcome has none.
    by_groups
        Each outcome's mean, in up to ten groups of rows with similar fitted values.
    """
    model = fit.model
    maximum, draws = fit.mle.maximum, fit.draws
    rng = random_stream(options.seed, "predictive")
    count = _replicate_count(model.likelihood.length)
    if draws:
        centre = maximum.limit_point if maximum else draws.points.mean(axis=0)
        points = draws.points[rng.integers(len(draws.points), size=count)]
    elif maximum:
        centre = maximum.limit_point
        points = np.tile(centre, (count, 1))
    else:
        return [], []

    by_bins, by_groups = list[Agreement](), list[Agreement]()
    for position, (outcome, (term, weights)) in enumerate(zip(model.outcomes, model.likelihood.parts(), strict=False)):
        has_censored_times = outcome.limits is not None and outcome.is_mass.any()
        if outcome.values.size != term.length or has_censored_times:
            continue
        predictive = Predictive(fit.graph, fit.graph.model.observed_RVs[position], fit.graph.parts.parameters)
        units = SamplingUnits(term.length, weights, weighting=model.weighting)
        fitted = _FittedOutcome(fit, outcome, term, units, centre, predictive, rng)
        # A weighted row stands for many draws, so one draw of it would overstate the range.
        replicates = [] if fitted.units.is_weighted else fitted.draw(points)
        if grouped := fitted.by_groups(replicates, options.level):
            by_groups.append(grouped)
        if outcome.is_binary and (outcome.trials is None or by_groups):
            continue
        if binned := fitted.by_bins(replicates, options.level):
            by_bins.append(binned)
    return by_bins, by_groups


def _replicate_count(rows: int) -> int:
    count = int(np.clip(_USUAL_VALUES // rows, _FEWEST_REPLICATES, _MOST_REPLICATES))
    return count if rows * count <= _MOST_VALUES else 0


@dataclass(frozen=True, eq=False)
class _FittedOutcome:
    """One outcome of a fit, and the means to draw it again."""

    fit: Fit
    outcome: Outcome
    term: Term  # its log-likelihood
    units: SamplingUnits
    centre: Array  # the MLE or, without one, the posterior mean
    predictive: Predictive
    rng: np.random.Generator

    @property
    def _has_fitted_rows(self) -> bool:
        """Return whether each row has a distribution of its own at the MLE, with no latent variable in it."""
        return self.fit.mle.maximum is not None and not self.fit.model.kind.rows_have_latents

    def draw(self, points: Array) -> list[Array]:
        """Return a replicate of the outcome for each point, or none if it cannot be drawn."""
        if not len(points):
            return []
        try:
            return list(self.predictive(points[:, : self.fit.model.size], self.rng).reshape(len(points), -1))
        except (NotImplementedError, ValueError):  # a custom distribution may have no way to draw
            return []

    def by_groups(self, replicates: list[Array], confidence_level: float) -> Agreement | None:
        """Return the observed and expected means in groups of rows with similar fitted values."""
        outcome, weights = self.outcome, self.units.row_weights
        if outcome.mean is None or not self._has_fitted_rows:
            return None
        means = outcome.mean.rows(self.centre)
        trials = 1 if outcome.trials is None else outcome.trials
        fitted = np.round(means if outcome.trials is None else means / np.maximum(outcome.trials, 1), 10)
        cuts = np.unique(fitted[:: 1 + len(fitted) // 100_000])  # a sample is enough to see whether they are few
        if len(cuts) > _GROUPS:
            cuts = np.unique(np.quantile(fitted, np.arange(_GROUPS) / _GROUPS, method="lower"))
        if (len(cuts) == 1 and not outcome.is_binary) or not np.isfinite(cuts).all():
            return None
        group = np.searchsorted(cuts[1:], fitted, "right")
        totals = np.bincount(group, weights * trials, len(cuts))

        def average(values: Array) -> Array:
            return np.asarray(np.bincount(group, weights * values, len(cuts)) / totals)

        agreement = Agreement(
            outcome=outcome.name,
            labels=tuple(f"{total:,.0f}" for total in np.bincount(group, self.units.counts * trials, len(cuts))),
            observed=tuple(average(outcome.values)),
            expected=tuple(average(means)),
        )
        return _with_range(agreement, [average(values) for values in replicates], confidence_level)

    def by_bins(self, replicates: list[Array], confidence_level: float) -> Agreement | None:
        """Return the observed and expected frequencies of the outcome's values."""
        edges, labels = self._bins()
        weights = self.units.row_weights

        def histogram(values: Array) -> Array:
            return np.bincount(np.searchsorted(edges, values, "right"), weights, len(edges) + 1)

        has_a_bin_for_each_count = self.outcome.is_count and (np.diff(edges) == 1).all() and edges[0] == 1
        if has_a_bin_for_each_count and isinstance(self.term, RowTerm) and self._has_fitted_rows:
            expected = self._expected_frequencies(len(edges))
        elif at_centre := self._replicates_at_centre(replicates):
            expected = np.mean([histogram(values) for values in at_centre], axis=0)
        else:
            return None
        agreement = Agreement(
            outcome=self.outcome.name,
            labels=labels,
            observed=tuple(histogram(self.outcome.values)),
            expected=tuple(expected),
        )
        return _with_range(agreement, [histogram(values) for values in replicates], confidence_level)

    def _bins(self) -> _Bins:
        values, regression = self.outcome.values, self.fit.regression
        if regression and (levels := regression.response.levels):
            return _Bins(np.arange(1, len(levels)), levels)
        low, high = np.quantile(values, [0.0, 0.995 if len(values) > _MANY_ROWS else 1.0], method="higher")
        if self.outcome.is_count:
            return _bins_of_counts(low, high, self.outcome.family)
        return _bins_of_measurements(low, high, len(values))

    def _expected_frequencies(self, last: int) -> Array:
        """Return, exactly, how many observations should be 0, 1 and so on, and how many `last` or more."""
        term, weights = self.term, self.units.row_weights
        below = [weights @ np.exp(term.with_outcome(np.full(term.length, k)).rows(self.centre)) for k in range(last)]
        return np.append(below, max(self.units.sample_size - sum(below), 0.0))

    def _replicates_at_centre(self, replicates: list[Array]) -> list[Array]:
        """Return replicates at the MLE where there is one, reusing those given if they were drawn there."""
        if self.fit.mle.maximum is None or (replicates and not self.fit.draws):
            return replicates
        count = min(_replicate_count(self.fit.model.likelihood.length), _USUAL_VALUES // self.term.length) or 2
        return self.draw(np.tile(self.centre, (count, 1)))


def _bins_of_measurements(low: float, high: float, rows: int) -> _Bins:
    bars = int(np.clip(np.sqrt(rows) + 2, 5, 20))
    edges = np.linspace(low, high, bars + 1)[1:-1] if high > low else np.array([low])
    middles = (f"{(start + end) / 2:.3g}" for start, end in pairwise(edges))
    return _Bins(edges, (f"< {edges[0]:.3g}", *middles, f"≥ {edges[-1]:.3g}"))


def _bins_of_counts(low: float, high: float, family: str) -> _Bins:
    starts_near_zero = 0 <= low <= high / 3 or 0 <= low < high < _MOST_BARS
    first = 0 if starts_near_zero else int(low)
    last = int(high) if family in ("categorical", "bernoulli") else int(high) + 1
    edges = np.arange(first, max(last, first + 1) + 1, 1 + (last - first) // _MOST_BARS)
    labels = [str(start) if end == start + 1 else f"{start}–{end - 1}" for start, end in pairwise(edges)]
    if first != 0:
        labels[0] = f"≤ {edges[1] - 1}"
    labels.append(str(edges[-1]) if last == high else f"{edges[-1]}+")
    return _Bins(edges[1:], tuple(labels))


def _with_range(agreement: Agreement, replicates: list[Array], confidence_level: float) -> Agreement:
    """Return the record with the range of its replicated figures, if there are any."""
    if not replicates:
        return agreement
    if len(replicates) >= _ENOUGH_FOR_QUANTILES:
        low, high = np.quantile(replicates, equal_tails(confidence_level), axis=0)
    else:
        # The outermost of a few are noisy, and a normal's ends are too narrow for a rare count. The wider serves.
        low, high = np.quantile(replicates, equal_tails(confidence_level), axis=0, method="weibull")
        centre = np.mean(replicates, axis=0)
        half_width = critical_z(confidence_level) * np.std(replicates, axis=0, ddof=1)
        least = np.where(low >= 0, 0.0, -np.inf)
        low = np.clip(centre - half_width, least, low)
        high = np.maximum(centre + half_width, high)
    return Agreement(
        outcome=agreement.outcome,
        labels=agreement.labels,
        observed=agreement.observed,
        expected=agreement.expected,
        low=tuple(low),
        high=tuple(high),
    )
