"""Pool one quantity's records, from its estimate and its intervals in each table.

Where every table gives it a standard error, Rubin's rules are applied on the scale of its Wald interval. Where some
table puts it on a boundary or at infinity, they do not hold. It then has the tables' median, and only the intervals
that combine their profiles. That takes several more walks in each table. Without them, the interval is the span of the
tables' own, which is wider.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import inf

import numpy as np
from scipy.special import stdtrit

from workbench.common.arrays import Array
from workbench.common.confidence import critical_z
from workbench.inference.pooling.profiles import combined_ends, roots_through_ends, roots_through_knots
from workbench.inference.pooling.rubin import Pooled, pooled
from workbench.inference.pooling.scales import Scale
from workbench.results.records.base import Interval, extended, none_if_nan, updated
from workbench.results.records.mle_results import Estimate, RemlEstimate

type ProfilesAt = Callable[[float], Sequence[tuple[float, float] | None]]  # each table's ends at a root of the cutoff

_SYMMETRIC = 1e-6  # the relative difference between an interval's two halves
_KNOTS = np.array([0.25, 0.5, 0.75, 1.0, 1.35, 1.75])  # multiples of z at which an irregular profile is walked
_AT_BOUND = 1e-8  # an end's distance from it, as a share of the span of the tables' ends


@dataclass(frozen=True)
class DegreesOfFreedom:
    """Those that each kind of interval would have in a complete table."""

    by_model: float
    robust: float = inf
    exact: float = inf


@dataclass(frozen=True, eq=False)
class Pooling:
    """Pools records of a quantity whose range is that of `scale`."""

    scale: Scale
    confidence_level: float
    complete_df: DegreesOfFreedom

    def is_regular(self, records: Sequence[Estimate]) -> bool:
        """Return whether every table has an estimate inside the range, with a standard error."""
        return self._are_inside([record.estimate for record in records]) and all(
            record.standard_error for record in records
        )

    def _are_inside(self, estimates: Sequence[float | None]) -> bool:
        return all(value is not None and self.scale.low < value < self.scale.high for value in estimates)

    def regular(self, records: Sequence[Estimate], has_robust_interval: bool) -> Estimate:
        """Return the record by Rubin's rules, with every interval that all the tables have."""
        estimates = np.array([record.estimate for record in records], float)
        by_model = self._rubin(estimates, [record.se for record in records], self.complete_df.by_model)
        by_sandwich = self._rubin(estimates, [record.se_robust for record in records], self.complete_df.robust)
        leading = by_model or by_sandwich
        assert leading
        has_wald = by_model is not None and all(record.wald for record in records)
        record = Estimate(
            estimate=self._declared(leading.estimate),
            se=self._standard_error(by_model),
            se_robust=self._standard_error(by_sandwich),
            wald=self._interval(by_model) if has_wald else None,
            df=leading.df,
            fmi=leading.fmi,
        )
        if has_robust_interval:
            record = updated(
                record, robust=self._interval(by_sandwich), df_robust=by_sandwich.df if by_sandwich else None
            )
        if "profile" in records[0].model_fields_set:
            errors = np.array([record.standard_error for record in records], float)
            record = updated(record, profile=self._profile(estimates, errors, [each.profile for each in records]))
        return extended(
            record,
            exact=self._t_interval(estimates, [each.exact for each in records], self.complete_df.exact),
            reml=self.by_reml([each.reml for each in records]),
            adjusted=self._adjusted(estimates, records),
        )

    def irregular(
        self, records: Sequence[Estimate], profiles_at: ProfilesAt | None, adjusted_z: float | None
    ) -> Estimate:
        """Return the record where some table has no standard error. `adjusted_z` is that of few groups, if any."""
        estimates = np.array([record.estimate for record in records], float)

        def combined(intervals: Sequence[Interval | None], z: float) -> Interval | None:
            if not all(intervals):
                return None
            return self._by_knots(estimates, profiles_at, z) if profiles_at else _span(intervals)

        is_constant = all(record.se == 0 for record in records) and not np.ptp(estimates)
        record = Estimate(estimate=_median(estimates), se=0.0 if is_constant else None, se_robust=None, wald=None)
        if "profile" in records[0].model_fields_set:
            profiles = [each.profile for each in records]
            record = updated(record, profile=combined(profiles, critical_z(self.confidence_level)))
        if adjusted_z:
            record = extended(record, adjusted=combined([each.adjusted for each in records], adjusted_z))
        return extended(record, reml=self.by_reml([each.reml for each in records]))

    # Rubin's rules.

    def _rubin(self, estimates: Array, errors: Sequence[float | None], complete_df: float) -> Pooled | None:
        if not all(errors):
            return None
        return pooled(self.scale.forward(estimates), np.array(errors) / self.scale.slopes(estimates), complete_df)

    def _declared(self, free: float) -> float:
        return float(self.scale.inverse(np.array(free)))

    def _standard_error(self, free: Pooled | None) -> float | None:
        return None if free is None else free.se * float(self.scale.slopes(np.array(self._declared(free.estimate))))

    def _critical_value(self, df: float) -> float:
        return float(stdtrit(df, (1 + self.confidence_level) / 2))

    def _interval(self, free: Pooled | None) -> Interval | None:
        if free is None:
            return None
        reach = self._critical_value(free.df) * free.se
        return self._declared(free.estimate - reach), self._declared(free.estimate + reach)

    def by_reml(self, records: Sequence[RemlEstimate | None]) -> RemlEstimate | None:
        """Return the pooled REML estimate, with its t interval if every table has one."""
        known = [record for record in records if record is not None]
        if len(known) < len(records):
            return None
        estimates = np.array([record.estimate for record in known], float)
        if not self._are_inside(estimates.tolist()):
            return RemlEstimate(estimate=_median(estimates))
        complete_df = float(np.mean([record.df or inf for record in known]))
        free = self._rubin(estimates, [record.se for record in known], complete_df)
        record = RemlEstimate(estimate=self._declared(self.scale.forward(estimates).mean()))
        record = extended(record, se=self._standard_error(free))
        if free and (interval := self._t_interval(estimates, [each.interval for each in known], complete_df)):
            return extended(record, df=free.df, interval=interval)
        return record

    # Intervals from the tables' own.

    def _free_ends(self, intervals: Sequence[Interval | None]) -> Array | None:
        """Return the ends on the free scale, by table and side, or None unless all are known."""
        if not all(intervals):
            return None
        ends = np.array(intervals, float)
        return None if np.isnan(ends).any() else self.scale.forward(np.clip(ends, *self.scale))

    def _combined(self, centres: Array, errors: Array, ends: Array, reach: float) -> Interval:
        roots = roots_through_ends(centres, errors, ends, critical_z(self.confidence_level))
        low, high = combined_ends(roots, np.append(ends, centres), reach)
        return self._declared(low), self._declared(high)

    def _profile(self, estimates: Array, errors: Array, intervals: Sequence[Interval | None]) -> Interval | None:
        ends = self._free_ends(intervals)
        if ends is None:
            return None
        errors = errors / self.scale.slopes(estimates)
        return self._combined(self.scale.forward(estimates), errors, ends, critical_z(self.confidence_level))

    def _t_interval(
        self, estimates: Array, intervals: Sequence[Interval | None], complete_df: float
    ) -> Interval | None:
        """Return the interval from the tables' small-sample ones. Those of a curved function are not symmetric."""
        ends = self._free_ends(intervals)
        if ends is None:
            return None
        centres = self.scale.forward(estimates)
        halves = np.abs(ends - centres[:, None])
        if not np.allclose(halves[:, 0], halves[:, 1], rtol=_SYMMETRIC, atol=0):
            return self._allowing_for_few_tables(centres, halves, ends)
        return self._interval(pooled(centres, halves[:, 0] / self._critical_value(complete_df), complete_df))

    def _adjusted(self, estimates: Array, records: Sequence[Estimate]) -> Interval | None:
        ends = self._free_ends([record.adjusted for record in records])
        if ends is None:
            return None
        centres = self.scale.forward(estimates)
        if np.isinf(ends).all(axis=1).any():  # no groups are left to test by
            return self.scale.low, self.scale.high
        return self._allowing_for_few_tables(centres, np.abs(ends - centres[:, None]), ends)

    def _allowing_for_few_tables(self, centres: Array, halves: Array, ends: Array) -> Interval:
        """Return the interval of the tables' mixture, reaching further by as much as Rubin's would for normal ones."""
        errors = 2 / (1 / halves).sum(axis=1) / critical_z(self.confidence_level)
        by_rubin = pooled(centres, errors, inf)
        of_mixture = np.sqrt(np.mean(errors**2) + centres.var())
        return self._combined(centres, errors, ends, self._critical_value(by_rubin.df) * by_rubin.se / of_mixture)

    def _by_knots(self, estimates: Array, profiles_at: ProfilesAt, z: float) -> Interval | None:
        by_knot = [profiles_at(z * multiple) for multiple in _KNOTS]
        if not all(ends for by_table in by_knot for ends in by_table):
            return None
        lows, highs = np.transpose(np.array(by_knot), (2, 1, 0))
        # An estimate that may be infinite either way has no end, and so any centre will do.
        centres = np.where(np.isnan(estimates), 0.0, estimates)
        # A walk far out may fail, as it does where the profile has flattened.
        lows[:, -2:], highs[:, -2:] = (
            np.nan_to_num(lows[:, -2:], nan=-inf, neginf=-inf),
            np.nan_to_num(highs[:, -2:], nan=inf, posinf=inf),
        )
        knots = np.clip(np.column_stack([lows[:, ::-1], centres, highs]), *self.scale)
        if np.isnan(knots).any():
            return None
        roots = roots_through_knots(np.sort(knots), z * np.concatenate([-_KNOTS[::-1], [0.0], _KNOTS]))
        ends = np.array(combined_ends(roots, knots, z))
        span = np.ptp(knots[np.isfinite(knots)]) if np.isfinite(knots).any() else 0.0
        bounds = np.array(self.scale)
        low, high = np.clip(np.where(np.abs(ends - bounds) <= _AT_BOUND * span, bounds, ends), *bounds).tolist()
        return low, high


def _span(intervals: Sequence[Interval | None]) -> Interval:
    lows, highs = np.array(intervals, float).T
    return none_if_nan(lows.min()), none_if_nan(highs.max())


def _median(values: Array) -> float | None:
    """Return the median of values that may be infinite, or None if any is unknown."""
    below, above = (float(np.quantile(values, 0.5, method=method)) for method in ("lower", "higher"))
    return none_if_nan((below + above) / 2)
