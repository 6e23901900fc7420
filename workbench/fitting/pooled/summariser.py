"""Any quantity or test of a model over all its completed tables, whose fits share one set of coordinates."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from math import inf
from typing import override

import numpy as np

from workbench.common.arrays import Array
from workbench.fitting.frequentist.small_samples import SmallSampleP
from workbench.fitting.frequentist.summariser import Ends, Summariser, WaldStatistic, WaldSummariser
from workbench.fitting.pooled.estimates import DegreesOfFreedom, Pooling
from workbench.inference.covariance.sandwich import Sandwich
from workbench.inference.irregular.boundary import climb
from workbench.inference.mle.estimates import PointEstimate, coordinate_of, estimates_of, on_declared_scale
from workbench.inference.mle.maximum import Maximum
from workbench.inference.pooling.f_tests import FTest, f_test
from workbench.inference.pooling.rubin import mean_within, pooled_uncertainty
from workbench.inference.pooling.scales import Scale
from workbench.inference.profile.profile_points import HigherPointError
from workbench.inference.uncertainty import Uncertainty
from workbench.likelihood.model import Range, Variable
from workbench.likelihood.term import Objective, Point, added
from workbench.results.records.base import extended, updated
from workbench.results.records.mle_results import Estimate
from workbench.results.records.p_value_results import Test
from workbench.results.records.run_results import LrTest
from workbench.results.reporting_rule import with_reported_interval, with_reported_test

_NO_SPREAD = 1e-10  # a singular value of a covariance factor, as a share of the largest
_MOST_WALKED_TABLES = 50  # summed over the irregular quantities, whose profiles are slow and are walked five times more


class PooledSummariser(WaldSummariser):
    """Summarises quantities by Rubin's rules, and by the tables' profiles.

    Parameters
    ----------
    tables
        Each one's summariser. They agree on whether robust standard errors are reported.
    representative
        The one that stands for all in whatever is not pooled.
    """

    def __init__(self, tables: Sequence[Summariser], representative: Summariser) -> None:
        self.tables = tables
        self.representative = representative
        self._walked: set[str] = set()  # the labels of the irregular quantities whose profiles are walked further
        maximum, gaussian = representative.maximum, representative.gaussian
        sandwiches = [table.by_sandwich for table in tables if table.by_sandwich]
        self._complete_df = DegreesOfFreedom(
            by_model=max((maximum.model.observations or inf) - maximum.rank, 1),
            robust=representative.by_sandwich.df if representative.by_sandwich else inf,
            exact=gaussian.residual_df if gaussian else inf,
        )
        if gaussian:  # whose residual degrees of freedom do not count sigma
            self._complete_df = replace(self._complete_df, by_model=gaussian.residual_df)

        points = _points_of([table.maximum for table in tables])
        by_model = pooled_uncertainty([table.by_model for table in tables], points, self._complete_df.by_model)
        by_sandwich = None
        if len(sandwiches) == len(tables):
            by_sandwich = pooled_uncertainty(sandwiches, points, self._complete_df.robust)
        super().__init__(by_model, representative.confidence_level, by_sandwich, representative.sandwich_use)

    @property
    @override
    def is_robust_only_if_wider(self) -> bool:
        return self.representative.is_robust_only_if_wider

    @override
    def _is_undetermined(self, gradients: Array, uncertainty: Uncertainty) -> Array:
        return self.representative.maximum.moves_along(gradients, uncertainty.null_space)

    @property
    def sandwich(self) -> Sandwich | None:
        """Return the robust covariance in whitened coordinates, as a run saves it."""
        if self.by_sandwich is None or self.by_sandwich.inestimable is None:
            return None
        robust = self.by_sandwich
        return Sandwich(self.whitened(robust.covariance_factor), self.whitened(self.by_sandwich.inestimable), robust.df)

    def whitened(self, directions: Array) -> Array:
        """Return each column as a combination of the columns of the model's own covariance factor."""
        scale = self.representative.maximum.inner_curvature.scale[:, None]
        return np.asarray(np.linalg.pinv(self.by_model.covariance_factor * scale, _NO_SPREAD) @ (directions * scale))

    # Quantities.

    @override
    def of_variable(self, variable: Variable, profiled: bool = True) -> Estimate:
        return self.of_variables([variable] * len(self.tables), profiled)

    def of_variables(self, variables: Sequence[Variable], profiled: bool = True) -> Estimate:
        """Return the record of a quantity that is another function in each table, as an average over its rows is."""
        pairs = zip(variables, self.tables, strict=True)
        return self.of_each([estimates_of(variable, table.maximum)[0] for variable, table in pairs], profiled)

    def of_each(self, estimates: Sequence[PointEstimate], profiled: bool = True) -> Estimate:
        """Return the record of a quantity, given its estimate in each table."""
        records = [table.of(estimate, profiled) for table, estimate in zip(self.tables, estimates, strict=True)]
        limits = _limits(estimates[0], self.tables[0].maximum)
        pooling = self.pooling_within(limits)
        if pooling.is_regular(records):
            return self.of_records(records, limits)
        reference = self.tables[0].small_samples.reference_of(estimates[0])
        adjusted_z = reference.root_of_cutoff(self.confidence_level) if reference and reference.exists else None
        if len(self._walked) * len(self.tables) < _MOST_WALKED_TABLES and any(record.profile for record in records):
            self._walked.add(estimates[0].label)
        profiles_at = partial(self._profiles, estimates) if estimates[0].label in self._walked else None
        record = pooling.irregular(records, profiles_at, adjusted_z)
        return with_reported_interval(updated(record, robust=None) if self.robust else record, self.sandwich_use)

    def of_records(self, records: Sequence[Estimate], limits: Range | None) -> Estimate:
        """Return the pooled record of a quantity that has this range, and whose profiles need no more walks."""
        pooling = self.pooling_within(limits)
        if not pooling.is_regular(records):
            return pooling.irregular(records, None, None)
        record = pooling.regular(records, has_robust_interval=False)
        if self.robust:
            by_sandwich = pooling.regular(records, has_robust_interval=True)
            record = self.with_robust_ends(record, by_sandwich.robust)
            record = extended(record, df_robust=by_sandwich.df_robust if record.robust else None)
        return with_reported_interval(record, self.sandwich_use)

    def pooling_within(self, limits: Range | None) -> Pooling:
        """Return the rules for a quantity that has this range."""
        return Pooling(Scale(*limits or ()), self.confidence_level, self._complete_df)

    def _profiles(self, estimates: Sequence[PointEstimate], z: float) -> list[Ends | None]:
        with suppress(HigherPointError):
            pairs = zip(self.tables, estimates, strict=True)
            return [table.profile(estimate, self.confidence_level, z) for table, estimate in pairs]
        return [None]

    # Tests.

    @cached_property
    def stacked(self) -> Maximum | None:
        """The maximum of the mean of the tables' log-likelihoods, or None if it was not reached."""
        return stacked_maximum([table.maximum for table in self.tables])

    def wald_test(
        self, uncertainties: Sequence[Uncertainty], statistic: WaldStatistic, df: int, complete_df: float
    ) -> FTest | None:
        """Return D1, given each table's uncertainty, or None if the statistic cannot be had."""
        points = np.array([uncertainty.point for uncertainty in uncertainties])
        within = mean_within(uncertainties, points.mean(axis=0))
        together, *of_tables = (statistic(replace(within, point=point)) for point in (within.point, *points))
        if together is None or None in of_tables:
            return None
        return f_test(np.array(of_tables), together, df, complete_df)

    def model_test(self, statistic: WaldStatistic, df: int) -> FTest | None:
        """Return D1 by the observed information."""
        return self.wald_test([table.by_model for table in self.tables], statistic, df, self._complete_df.by_model)

    def robust_test(self, statistic: WaldStatistic, df: int) -> FTest | None:
        """Return D1 by the sandwich, which must be the reported covariance."""
        uncertainties = [table.reported_uncertainty for table in self.tables]
        return self.wald_test(uncertainties, statistic, df, self._complete_df.robust)

    def exact_test(self, statistic: WaldStatistic, df: int) -> FTest | None:
        """Return D1 by the covariances of least squares, or None unless every table has them."""
        uncertainties = [table.gaussian.of(table.by_model) for table in self.tables if table.gaussian]
        if len(uncertainties) < len(self.tables):
            return None
        return self.wald_test(uncertainties, statistic, df, self._complete_df.exact)

    def _reml_test(self, statistic: WaldStatistic, df: int, complete_df: float) -> FTest | None:
        fits = [table.small_samples.reml for table in self.tables]
        uncertainties = [
            Uncertainty(fit.maximum.x, fit.covariance_factor, fit.maximum.null_space) for fit in fits if fit
        ]
        return self.wald_test(uncertainties, statistic, df, complete_df) if len(uncertainties) == len(fits) else None

    @override
    def small_sample_p(
        self, rows: Array, absent: Array, statistic: float, df: int, origin: Array | float = 0.0
    ) -> SmallSampleP:
        """Return the representative table's, but with the tables' mean degrees of freedom behind a test by REML."""
        fields = self.representative.small_sample_p(rows, absent, statistic, df, origin)
        if "p_reml" in fields:
            by_table = (table.small_sample_p(rows, absent, statistic, df, origin) for table in self.tables)
            fields["df_denominator"] = float(np.mean([each.get("df_denominator", inf) for each in by_table]))
        return fields

    @override
    def robust_p(self, statistic: WaldStatistic, df: int) -> float | None:
        return _p_value(self.robust_test(statistic, df))

    @override
    def with_reported_test[T: (Test, LrTest)](self, test: T, statistic: WaldStatistic) -> T:
        """Return the test with each of its Wald p-values pooled too, in place of the representative table's."""
        df = test.df
        assert df
        if self.is_only_robust and (robust := self.robust_test(statistic, df)):
            return with_reported_test(updated(as_f_test(test, robust), p_robust=robust.p_value()), self.sandwich_use)
        if test.p_exact is not None:
            test = updated(test, p_exact=_p_value(self.exact_test(statistic, df)))
        if test.p_reml is not None:
            by_reml = self._reml_test(statistic, df, test.df_denominator or inf)
            test = updated(test, p_reml=_p_value(by_reml), df_denominator=by_reml.df_denominator if by_reml else None)
        return super().with_reported_test(test, statistic)


def as_f_test[T: (Test, LrTest)](test: T, pooled: FTest) -> T:
    """Return a test's record with the pooled F as its statistic."""
    return updated(test, statistic=pooled.statistic, df_pooled=pooled.df_denominator)


def _p_value(test: FTest | None) -> float | None:
    return test.p_value() if test else None


def _limits(estimate: PointEstimate, maximum: Maximum) -> Range | None:
    """Return the range within which a quantity's Wald interval is kept."""
    if coordinate_of(estimate) is None:
        return estimate.limits
    low, high = sorted(on_declared_scale(estimate, maximum, np.array([-inf, inf])).tolist())
    return low, high


def _points_of(maxima: Sequence[Maximum]) -> Array:
    """Return the tables' points. A coordinate that is at a boundary in any has its median in all, as its record has."""
    points = np.array([maximum.x for maximum in maxima])
    axes = sorted({boundary.axis for maximum in maxima for boundary in maximum.optimum.boundaries})
    points[:, axes] = np.median(points[:, axes], axis=0)
    return points


@dataclass(frozen=True, eq=False)
class _Mean:
    """The mean of several objectives."""

    objectives: Sequence[Objective]

    def evaluate(self, x: Array, order: int) -> Point:
        total, count = (
            added(x, [objective.evaluate(x, order) for objective in self.objectives], order),
            len(self.objectives),
        )
        return total._replace(value=total.value / count, gradient=total.gradient / count, hessian=total.hessian / count)


def stacked_maximum(maxima: Sequence[Maximum]) -> Maximum | None:
    """Return the supremum of the mean of some tables' log-likelihoods, or None if it was not reached."""
    model, objective = maxima[0].model, _Mean([maximum.objective for maximum in maxima])
    start = np.mean([maximum.optimum.inside for maximum in maxima], axis=0)
    is_regular = all(maximum.is_regular for maximum in maxima)
    optimum = climb(objective, start, model.bounded, value_only=not is_regular)
    return Maximum(model, objective, optimum, []) if optimum.is_stationary else None
