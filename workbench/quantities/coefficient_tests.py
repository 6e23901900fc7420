"""Test linear restrictions on a regression's coefficients by the likelihood ratio.

The statistic is twice the fall in the log-likelihood's supremum when the restrictions are imposed, and its degrees of
freedom are the dimensions that they cost (Wilks, 1938). Beside the χ² p-value, a test gets whichever others apply: an
exact F test, a small-sample one, a simulated one where events are few, and Wald's with robust standard errors.
Under sampling or propensity weights there is no likelihood ratio, and Wald's statistic takes its place.
`predictors` decides which restrictions to test.
"""

from collections.abc import Iterable
from dataclasses import replace
from functools import cache, cached_property, partial
from typing import NamedTuple

import numpy as np
from scipy.special import stdtr

from workbench.common.arrays import Array
from workbench.fitting.fit import Fit
from workbench.fitting.frequentist.few_events import SparseData, sparse_data
from workbench.fitting.parameters import parameters_of
from workbench.formula.regression import Regression
from workbench.inference.hypothesis.likelihood_ratio import ZERO_STATISTIC, p_value
from workbench.inference.hypothesis.restricted_fit import RestrictedMaximum, restricted_maximum
from workbench.inference.mle.maximum import Maximum
from workbench.inference.uncertainty import Uncertainty
from workbench.resampling.null_distribution import SimulatedP
from workbench.results.records.base import extended, none_if_nan, updated
from workbench.results.records.mle_results import Estimate, RemlEstimate
from workbench.results.records.p_value_results import Test, Untested


class Restriction(NamedTuple):
    """That a coefficient is zero, or equals another. Both are given by their positions among all the coefficients."""

    position: int
    equal_to: int | None = None

    @property
    def positions(self) -> tuple[int, ...]:
        return (self.position,) if self.equal_to is None else (self.position, self.equal_to)

    @property
    def weights(self) -> tuple[float, ...]:
        return (1.0,) if self.equal_to is None else (1.0, -1.0)


class WeightedSum(NamedTuple):
    """That a weighted sum of the coefficients is zero."""

    positions: tuple[int, ...]
    weights: tuple[float, ...]

    @classmethod
    def of(cls, positions: Iterable[int], weights: Array) -> "Restriction | WeightedSum":
        """Return the restriction in its simplest form, so that equal ones share their restricted fit."""
        used = {position: float(weight) for position, weight in zip(positions, weights, strict=True) if weight}
        return Restriction(*used.keys()) if len(used) == 1 else cls(tuple(used), tuple(used.values()))


type Restrictions = tuple[Restriction | WeightedSum, ...]


class LikelihoodRatio(NamedTuple):
    """The statistic between two models."""

    statistic: float
    df: int
    df_in_both: int  # the dimensions that the larger model has lost already


def _p_of_t(by_reml: RemlEstimate | None) -> float | None:
    """Return the two-sided p-value of REML's t statistic."""
    if by_reml is None or by_reml.estimate is None or not by_reml.se or by_reml.df is None:
        return None
    return float(2 * stdtr(by_reml.df, -abs(by_reml.estimate / (by_reml.se_hartung_knapp or by_reml.se))))


def untested(reason: Untested) -> Test:
    """Return the record of a test that was not made."""
    return Test(statistic=None, df=None, p=None, untested=reason)


class CoefficientTests:
    """Tests on one fitted regression. Each restricted fit and each simulation is made once, and kept.

    Attributes
    ----------
    gradients
        The derivatives of the coefficients by the model's coordinates, with a row for each coefficient.
    """

    def __init__(self, fit: Fit, regression: Regression, is_one_of_many: bool = False) -> None:
        assert fit.summariser and fit.mle.summariser
        self._regression = regression
        self._reporter = fit.summariser
        self._summariser = fit.mle.summariser
        self._maximum = self._summariser.maximum
        self._is_one_of_many = is_one_of_many
        coefficients = parameters_of(fit.model, regression, len(regression.coefficients))
        self.gradients = coefficients.jacobian(self._maximum.optimum.inside)
        self._supremum = cache(self._find_supremum)
        self._simulated_p = cache(self._simulate_p)

    def test(self, tested: Restrictions, in_both: Restrictions = ()) -> Test:
        """Return the test of the restrictions `tested`, between two models that both have those of `in_both`."""
        if self._involves_bounded_prior(in_both + tested):
            return untested("bounded_prior")
        if self._summariser.is_only_robust:
            return self._wald_test(tested, in_both)
        ratio = self._likelihood_ratio(tested, in_both)
        if ratio is None:
            return untested("no_maximum")
        statistic, df, larger_restrictions = ratio
        if df <= 0:
            return Test(statistic=statistic, df=df, p=None, untested="collinear")

        small_sample = self._reporter.small_sample_p(self._matrix(tested), self._matrix(in_both), statistic, df)
        test = Test(statistic=statistic, df=df, p=p_value(statistic, df, False), **small_sample)
        if gaussian := self._summariser.gaussian:
            of_larger = replace(gaussian, residual_df=gaussian.residual_df + larger_restrictions)
            test = updated(test, p_exact=none_if_nan(of_larger.f_test(statistic, df)))
        if "p_adjusted" in small_sample and small_sample["p_adjusted"] is None:
            test = updated(test, untested="no_groups_left")
        else:
            test = self._with_simulated_p(test, tested, in_both, statistic)
        test = self._reporter.with_reported_test(test, partial(self._wald_statistic, tested, in_both, df))
        if test.is_robust and test.p_robust is None:
            return updated(test, untested="no_sandwich")
        return test

    def _wald_test(self, tested: Restrictions, in_both: Restrictions) -> Test:
        """Return the test by the sandwich alone, of as many dimensions as the restrictions cost."""
        ratio = self._likelihood_ratio(tested, in_both) if self._maximum.separation else None
        added = self._added_statistic(tested, in_both, self._reporter.reported_uncertainty)
        # A coefficient at infinity has no part in Wald's statistic, which would then test less than was asked.
        if added is None or (self._maximum.separation and (ratio is None or ratio.df != added[1])):
            return untested("no_sandwich")
        statistic, df = added
        if df <= 0:
            return Test(statistic=statistic, df=df, p=None, untested="collinear")
        test = Test(statistic=statistic, df=df, p=None)
        return self._reporter.with_reported_test(test, partial(self._wald_statistic, tested, in_both, df))

    def p_of_contrast(self, weights: Array, estimate: Estimate) -> float | None:
        """Return the p-value that a weighted sum of the first coefficients is zero, given that sum's record.

        It is of the test that the reported interval inverts, so it is small just where the interval leaves out zero.
        """
        tested = (WeightedSum.of(range(len(weights)), weights),)
        if estimate.reported is None or self._involves_bounded_prior(tested):
            return None
        return self._p_to_match(estimate, tested)

    def _p_to_match(self, estimate: Estimate, tested: Restrictions) -> float | None:
        assert estimate.reported
        summariser = self._summariser
        match estimate.reported.kind:
            case "robust":
                return self._reporter.robust_p(partial(self._wald_statistic, tested, (), 1), 1)
            case "wald":
                return self._wald_p(tested, summariser.by_model)
            case "exact":
                assert summariser.gaussian
                return self._wald_p(tested, summariser.gaussian.of(summariser.by_model))
            case "reml":
                return _p_of_t(estimate.reml)
        ratio = self._likelihood_ratio(tested, ())
        if ratio is None or ratio.df != 1:
            return None
        if estimate.reported.kind == "profile":
            return p_value(ratio.statistic, 1, False)
        reference = summariser.small_samples.reference(self._matrix(tested))
        return reference.p_value(ratio.statistic, 1) if reference and reference.exists else None

    def _likelihood_ratio(self, tested: Restrictions, in_both: Restrictions) -> LikelihoodRatio | None:
        """Return the statistic between two models, or None if either has no certified supremum."""
        return self._ratio_at(self._maximum, tested, in_both)

    def _ratio_at(self, maximum: Maximum, tested: Restrictions, in_both: Restrictions) -> LikelihoodRatio | None:
        larger = self._supremum(maximum, in_both)
        smaller = self._supremum(maximum, in_both + tested)
        if not larger or not smaller:
            return None
        larger_loglik, larger_restrictions, _ = larger
        smaller_loglik, smaller_restrictions, _ = smaller
        if smaller_loglik > larger_loglik + ZERO_STATISTIC + maximum.noise:
            return None
        statistic = 2 * (larger_loglik - smaller_loglik)
        statistic = statistic if statistic >= ZERO_STATISTIC else 0.0
        return LikelihoodRatio(statistic, smaller_restrictions - larger_restrictions, larger_restrictions)

    def _involves_bounded_prior(self, restrictions: Restrictions) -> bool:
        return bool(self._matrix(restrictions)[:, self._maximum.model.bounded].any())

    def _matrix(self, restrictions: Restrictions) -> Array:
        """Return the matrix R for which the restrictions say that R x = 0, at the model's coordinates x."""
        matrix = np.zeros((len(restrictions), self.gradients.shape[1]))
        for row, restriction in zip(matrix, restrictions, strict=True):
            row += np.array(restriction.weights) @ self.gradients[list(restriction.positions)]
        return matrix

    def _find_supremum(self, maximum: Maximum, restrictions: Restrictions) -> RestrictedMaximum | None:
        """Return the restricted supremum and the number of dimensions lost, or None if it was not reached."""
        return restricted_maximum(maximum, self._matrix(restrictions), self._is_one_of_many)

    def _wald_p(self, tested: Restrictions, uncertainty: Uncertainty) -> float | None:
        statistic = self._wald_statistic(tested, (), 1, uncertainty)
        return None if statistic is None else uncertainty.p_value(statistic, 1)

    def _wald_statistic(
        self, tested: Restrictions, in_both: Restrictions, df: int, uncertainty: Uncertainty
    ) -> float | None:
        """Return what `tested` adds to Wald's statistic of `in_both`, if it has just that df."""
        added = self._added_statistic(tested, in_both, uncertainty)
        return added[0] if added and added[1] == df else None

    def _added_statistic(
        self, tested: Restrictions, in_both: Restrictions, uncertainty: Uncertainty
    ) -> tuple[float, int] | None:
        """Return what `tested` adds to Wald's statistic of `in_both`, and to its degrees of freedom."""
        larger = self._statistic_of_all(in_both, uncertainty)
        smaller = self._statistic_of_all(in_both + tested, uncertainty)
        if not larger or not smaller:
            return None
        larger_statistic, larger_df = larger
        smaller_statistic, smaller_df = smaller
        return max(smaller_statistic - larger_statistic, 0.0), smaller_df - larger_df

    def _statistic_of_all(self, restrictions: Restrictions, uncertainty: Uncertainty) -> tuple[float, int] | None:
        matrix = self._matrix(restrictions)
        return uncertainty.wald_statistic(matrix, matrix @ uncertainty.point, self._maximum.inner_curvature.scale)

    @cached_property
    def _sparse_data(self) -> SparseData | None:
        return sparse_data(self._maximum, self._regression)

    def _simulate_p(self, tested: Restrictions, in_both: Restrictions, statistic: float) -> SimulatedP | None:
        assert self._sparse_data
        options = self._summariser.options
        return self._sparse_data.simulated_p(
            self._matrix(tested), self._matrix(in_both), statistic, options.level, options.seed
        )

    def _with_simulated_p(self, test: Test, tested: Restrictions, in_both: Restrictions, statistic: float) -> Test:
        """Return the test with a simulated p-value, where the events are too few for χ²."""
        if self._sparse_data is None:
            return test
        if simulated := self._simulated_p(tested, in_both, statistic):
            return extended(test, p_simulated=simulated.p, is_least_p=simulated.is_least)
        if self._sparse_data.has_few_events:
            return updated(test, p_simulated=None, untested="too_few_events")
        return test
