"""Test restrictions on a regression's coefficients over several completed tables.

The likelihood ratios are combined by D4. What a small table needs beyond χ², such as a simulation or an allowance for
few groups, is then applied to the statistic of complete data that has D4's p-value.
"""

from functools import partial
from typing import override

import numpy as np
from scipy.special import ndtr

from workbench.fitting.fit import Fit
from workbench.fitting.pooled.summariser import PooledSummariser, as_f_test
from workbench.formula.regression import Regression
from workbench.inference.pooling.f_tests import FTest, f_test
from workbench.quantities.coefficient_tests import CoefficientTests, LikelihoodRatio, Restrictions
from workbench.results.records.mle_results import Estimate
from workbench.results.records.p_value_results import Test


class PooledTests(CoefficientTests):
    """Tests on a fit to several completed tables."""

    def __init__(self, fit: Fit, regression: Regression, summariser: PooledSummariser) -> None:
        super().__init__(fit, regression, is_one_of_many=True)
        self._pooled = summariser

    @override
    def test(self, tested: Restrictions, in_both: Restrictions = ()) -> Test:
        test = super().test(tested, in_both)
        if test.p is None:
            return test
        pooled = self._d4(tested, in_both)
        assert pooled
        return as_f_test(test, pooled)

    def _ratios(self, tested: Restrictions, in_both: Restrictions) -> list[LikelihoodRatio] | None:
        ratios = [ratio for table in self._pooled.tables if (ratio := self._ratio_at(table.maximum, tested, in_both))]
        is_whole = len(ratios) == len(self._pooled.tables) and len({ratio.df for ratio in ratios}) == 1
        return ratios if is_whole else None

    def _d4(self, tested: Restrictions, in_both: Restrictions) -> FTest | None:
        ratios, stacked = self._ratios(tested, in_both), self._pooled.stacked
        together = self._ratio_at(stacked, tested, in_both) if stacked and ratios else None
        if ratios is None or together is None:
            return None
        return f_test(np.array([ratio.statistic for ratio in ratios]), together.statistic, ratios[0].df)

    @override
    def _likelihood_ratio(self, tested: Restrictions, in_both: Restrictions) -> LikelihoodRatio | None:
        ratios = self._ratios(tested, in_both)
        if ratios is None or ratios[0].df <= 0:
            return ratios[0] if ratios else None
        pooled = self._d4(tested, in_both)
        return ratios[0]._replace(statistic=pooled.as_chi_square) if pooled else None

    @override
    def _p_to_match(self, estimate: Estimate, tested: Restrictions) -> float | None:
        assert estimate.reported
        statistic = partial(self._wald_statistic, tested, (), 1)
        match estimate.reported.kind:
            case "wald":
                test = self._pooled.model_test(statistic, 1)
            case "exact":
                test = self._pooled.exact_test(statistic, 1)
            case "profile":
                return self._p_by_profiles(tested)
            case _:
                return super()._p_to_match(estimate, tested)
        return test.p_value() if test else None

    def _p_by_profiles(self, tested: Restrictions) -> float | None:
        """Return twice the lesser tail, at zero, of the distribution that combines the tables' profiles."""
        ratios = self._ratios(tested, ())
        if ratios is None or ratios[0].df != 1:
            return None
        signs = np.sign([self._matrix(tested)[0] @ table.maximum.limit_point for table in self._pooled.tables])
        roots = signs * np.sqrt([ratio.statistic for ratio in ratios])
        return float(2 * min(ndtr(roots).mean(), ndtr(-roots).mean()))
