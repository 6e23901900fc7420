"""What leads in a hierarchy, whose groups may be few: REML if it is linear and gaussian, else an adjusted reference."""

from typing import TypedDict

import numpy as np

from workbench.common.arrays import Array
from workbench.common.errors import Faults
from workbench.inference.covariance.reml import reml_of
from workbench.inference.hypothesis.few_groups import Reference, few_groups_of
from workbench.inference.mle.estimates import PointEstimate, State, estimates_of
from workbench.inference.mle.maximum import Maximum
from workbench.inference.uncertainty import Uncertainty
from workbench.likelihood.model import Variable
from workbench.results.records.base import extended
from workbench.results.records.run_results import RemlEstimate

_ROUNDING = 1e-9  # a slope by a variance parameter, as a share of the standard error


class SmallSampleP(TypedDict, total=False):
    """The fields of a test that allow for few groups. `p_adjusted` is None where no groups are left to test by."""

    p_reml: float
    p_adjusted: float | None
    df_denominator: float


class SmallSamples:
    def __init__(self, maximum: Maximum, faults: Faults) -> None:
        self.maximum = maximum
        self.groups = faults.attempt("the allowance for few groups", lambda: few_groups_of(maximum))
        # Where the coefficients use up the groups, the restricted likelihood says nothing of their spread.
        self.reml = (
            None if self.groups and self.groups.are_used_up else faults.attempt("REML", lambda: reml_of(maximum))
        )
        self._by_reml: dict[Variable, list[PointEstimate]] = {}

    def by_reml(self, estimate: PointEstimate, level: float) -> RemlEstimate | None:
        if (reml := self.reml) is None:
            return None
        if estimate.variable not in self._by_reml:
            self._by_reml[estimate.variable] = estimates_of(estimate.variable, reml.maximum)
        own = self._by_reml[estimate.variable][estimate.index]
        is_of_coefficients = (np.abs(own.gradient[~reml.is_coefficient]) <= _ROUNDING * own.se).all()
        if own.state is not State.REGULAR or not own.se > 0 or not is_of_coefficients or own.variable.has_steps:
            return RemlEstimate(estimate=own.value)
        uncertainty = reml.uncertainty(own.gradient)
        se = float(uncertainty.standard_errors(own.gradient[None])[0])
        ends = monotone_interval(own, uncertainty, level)
        return extended(RemlEstimate(estimate=own.value, se=se), df=uncertainty.df if ends else None, interval=ends)

    def reference(self, gradients: Array) -> Reference | None:
        return self.groups.reference(gradients) if self.groups else None

    def reference_of(self, estimate: PointEstimate) -> Reference | None:
        gradient = estimate.gradient
        if self.groups and estimate.is_limit:
            # Short of the limit, a curved quantity's slope depends on which level is the reference.
            gradient = estimate.variable.values.jacobian(self.maximum.limit_point)[estimate.index]
        return self.reference(gradient[None])

    def test(self, rows: Array, absent: Array, statistic: float, df: int, origin: Array | float = 0.0) -> SmallSampleP:
        """The fields of a test that rows·(x − origin) is zero, where the same of `absent` holds in both models."""
        if self.reml and (found := self.reml.f_test(rows, absent, origin)):
            return {"p_reml": found[0], "df_denominator": found[1]}
        if (reference := self.reference(rows)) is None:
            return {}
        return {
            "p_adjusted": reference.p_value(statistic, df) if reference.exists else None,
            "df_denominator": reference.df,
        }


def monotone_interval(estimate: PointEstimate, uncertainty: Uncertainty, level: float) -> tuple[float, float] | None:
    """Student's t holds for a linear combination, and so for a monotone function of one. Not for a ratio of two."""
    values, root, x = estimate.variable.values, uncertainty.covariance_factor, uncertainty.point
    slope = estimate.gradient @ root
    move = uncertainty.critical_value(level) / np.linalg.norm(slope) * root @ slope
    if not values.is_linear:
        aside = root @ np.cos(np.arange(len(slope)))
        slopes = np.array([values.jacobian(x + way)[estimate.index] @ root for way in (move, -move, aside)])
        if not (slopes @ slope > (1 - _ROUNDING) * np.linalg.norm(slopes, axis=1) * np.linalg.norm(slope)).all():
            return None
    low, high = values.rows(np.array([x - move, x + move]))[:, estimate.index].tolist()
    return (low, high) if low <= estimate.value <= high else None  # as it is not where 1 / b passes through infinity
