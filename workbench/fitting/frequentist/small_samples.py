"""Intervals and tests for a model with random effects, whose groups may be too few for the normal and χ² references.

A linear gaussian model is refitted by REML, with Satterthwaite's degrees of freedom for its t and F or, in a
meta-analysis, Hartung and Knapp's. In any other, the likelihood-ratio statistic is set against a reference that is
adjusted for the number of groups. The mathematics is in `inference.covariance` and `inference.hypothesis.few_groups`,
and this module chooses among them.
"""

from functools import partial
from typing import TypedDict

import numpy as np

from workbench.common.arrays import Array
from workbench.common.errors import Faults
from workbench.inference.covariance.hartung_knapp import with_hartung_knapp
from workbench.inference.covariance.reml import Reml, reml_of
from workbench.inference.hypothesis.few_groups import SmallSampleReference, few_groups_of
from workbench.inference.mle.estimates import PointEstimate, State, estimates_of
from workbench.inference.mle.maximum import Maximum
from workbench.inference.uncertainty import Uncertainty
from workbench.likelihood.model import Variable
from workbench.results.records.base import extended
from workbench.results.records.mle_results import RemlEstimate

_NEGLIGIBLE_SLOPE = 1e-9  # by a variance parameter, as a share of the standard error
_PARALLEL = 1 - 1e-9  # the least cosine between two gradients that point the same way


class SmallSampleP(TypedDict, total=False):
    """The fields of a test that allow for few groups. `p_adjusted` is None where no groups are left to test by."""

    p_reml: float
    p_adjusted: float | None
    df_denominator: float


class SmallSamples:
    """The allowances for few groups at one maximum. For a model with no groups, each method returns nothing."""

    def __init__(self, maximum: Maximum, faults: Faults) -> None:
        self.maximum = maximum
        is_held = bool(maximum.held.size)  # these allowances would take the place of a jump as known
        self.groups = (
            None if is_held else faults.attempt("the allowance for few groups", partial(few_groups_of, maximum))
        )
        # Where the coefficients use up the groups, the restricted likelihood says nothing of their spread.
        are_used_up = self.groups is not None and self.groups.are_used_up
        self.reml = None if is_held or are_used_up else faults.attempt("REML", partial(_reml, maximum))
        self._reml_estimates: dict[Variable, list[PointEstimate]] = {}

    def by_reml(self, estimate: PointEstimate, confidence_level: float) -> RemlEstimate | None:
        """Return the same quantity as REML estimates it, with a t interval if it depends on the coefficients alone."""
        reml, variable = self.reml, estimate.variable
        if reml is None:
            return None
        if variable not in self._reml_estimates:
            self._reml_estimates[variable] = estimates_of(variable, reml.maximum)
        restricted = self._reml_estimates[variable][estimate.index]

        has_standard_error = restricted.state is State.REGULAR and restricted.se > 0 and not variable.has_steps
        slopes_by_variances = np.abs(restricted.gradient[~reml.is_coefficient])
        is_of_coefficients = (slopes_by_variances <= _NEGLIGIBLE_SLOPE * restricted.se).all()
        if not has_standard_error or not is_of_coefficients:
            return RemlEstimate(estimate=restricted.value)

        uncertainty = reml.uncertainty(restricted.gradient)
        se = float(uncertainty.standard_errors(restricted.gradient[None])[0])
        record = RemlEstimate(estimate=restricted.value, se=se)
        if reml.inflation:
            record = extended(record, se=se / reml.inflation, se_hartung_knapp=se)
        ends = monotone_interval(restricted, uncertainty, confidence_level)
        if ends is None:
            return record
        return extended(record, df=uncertainty.df, interval=ends)

    def reference(self, gradients: Array) -> SmallSampleReference | None:
        """Return the adjusted reference distribution for a test of the contrasts in these rows, if one is needed."""
        return self.groups.reference(gradients) if self.groups else None

    def reference_of(self, estimate: PointEstimate) -> SmallSampleReference | None:
        """Return the same for one quantity."""
        gradient = estimate.gradient
        if self.groups and estimate.is_limit:
            # Short of the limit, a curved quantity's slope depends on which level of a factor is the reference.
            gradient = estimate.variable.values.jacobian(self.maximum.limit_point)[estimate.index]
        return self.reference(gradient[None])

    def test(self, rows: Array, absent: Array, statistic: float, df: int, origin: Array | float = 0.0) -> SmallSampleP:
        """Return the small-sample fields of a test that rows·(x − origin) = 0.

        Parameters
        ----------
        absent
            Rows of which the same holds in both models.
        statistic, df
            Those of the likelihood-ratio test.
        """
        f_test = self.reml.f_test(rows, absent, origin) if self.reml else None
        if f_test:
            p, df_denominator = f_test
            return SmallSampleP(p_reml=p, df_denominator=df_denominator)
        reference = self.reference(rows)
        if reference is None:
            return SmallSampleP()
        p_adjusted = reference.p_value(statistic, df) if reference.exists else None
        return SmallSampleP(p_adjusted=p_adjusted, df_denominator=reference.df)


def _reml(maximum: Maximum) -> Reml | None:
    reml = reml_of(maximum)
    if reml and maximum.model.has_known_errors:
        return with_hartung_knapp(reml, maximum)
    return reml


def monotone_interval(
    estimate: PointEstimate, uncertainty: Uncertainty, confidence_level: float
) -> tuple[float, float] | None:
    """Return the t interval of a monotone function of one linear combination, or None if the quantity is not that.

    Student's t holds for a linear combination, and the ends of its interval carry over to a monotone function of it.
    They do not for a ratio of two. The quantity passes if its gradient points the same way at both ends, and at a third
    point off that line.
    """
    values = estimate.variable.values
    x, factor = uncertainty.point, uncertainty.covariance_factor
    slope = estimate.gradient @ factor
    to_end = uncertainty.critical_value(confidence_level) / np.linalg.norm(slope) * factor @ slope
    if not values.is_linear:
        aside = factor @ np.cos(np.arange(len(slope)))  # an arbitrary direction
        slopes = np.array([values.jacobian(x + move)[estimate.index] @ factor for move in (to_end, -to_end, aside)])
        is_parallel = slopes @ slope > _PARALLEL * np.linalg.norm(slopes, axis=1) * np.linalg.norm(slope)
        if not is_parallel.all():
            return None
    low, high = values.rows(np.array([x - to_end, x + to_end]))[:, estimate.index].tolist()
    if not low <= estimate.value <= high:  # as where 1 / b passes through infinity
        return None
    return low, high
