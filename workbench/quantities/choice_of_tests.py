"""Choose how a regression's coefficients are tested: on one table, over completed tables, or over partitions."""

from typing import override

from workbench.fitting.fit import Fit
from workbench.fitting.partitioned.partitioned_fit import PartitionedFit
from workbench.fitting.partitioned.restricted_fits import RestrictedFits
from workbench.fitting.pooled.summariser import PooledSummariser
from workbench.formula.regression import Regression
from workbench.inference.hypothesis.restricted_fit import RestrictedMaximum
from workbench.inference.mle.maximum import Maximum
from workbench.quantities.coefficient_tests import CoefficientTests, Restrictions
from workbench.quantities.pooled_tests import PooledTests


def tests_of(fit: Fit, regression: Regression) -> CoefficientTests:
    """Return the tests on a fit that has a maximum."""
    if isinstance(fit.summariser, PooledSummariser):
        return PooledTests(fit, regression, fit.summariser)
    if isinstance(fit, PartitionedFit) and fit.restricted_fits:
        return _PartitionedTests(fit, regression, fit.restricted_fits)
    return CoefficientTests(fit, regression)


class _PartitionedTests(CoefficientTests):
    def __init__(self, fit: Fit, regression: Regression, restricted_fits: RestrictedFits) -> None:
        super().__init__(fit, regression)
        self._restricted_fits = restricted_fits

    @override
    def _find_supremum(self, maximum: Maximum, restrictions: Restrictions) -> RestrictedMaximum | None:
        return self._restricted_fits.maximum_under(self._matrix(restrictions))
