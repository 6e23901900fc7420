"""Check a model's fit. After imputation, each check is averaged over the first completed tables."""

from workbench.diagnostics.fit.outcome_checks import checks_of
from workbench.diagnostics.fit.proportionality import regression_checks
from workbench.diagnostics.fit.residuals import residuals_of
from workbench.fitting.fit import Fit
from workbench.fitting.pooled.averages import averaged
from workbench.results.records.base import updated
from workbench.results.records.check_results import Checks, Residuals

_MOST_CHECKED_TABLES = 10


def checks_over_tables(fit: Fit) -> Checks | None:
    """Return the checks that suit the model's outcome, or None if it has no maximum."""
    if fit.mle.maximum is None:
        return None
    if fit.model.kind.is_partitioned and (of_every_row := checks_of(fit.mle.maximum, has_groups=False)):
        return of_every_row
    maxima = ((table, table.mle.maximum) for table in fit.in_memory.tables[:_MOST_CHECKED_TABLES])
    checks = averaged([regression_checks(table, at) or checks_of(at, table.has_groups) for table, at in maxima if at])
    if checks and fit.model.kind.is_partitioned:
        return updated(checks, subsample=checks.subsample or fit.in_memory.model.likelihood.length)
    return checks


def residuals_over_tables(fit: Fit) -> Residuals | None:
    """Return the test of the quantile residuals, if the model has them."""
    return averaged([residuals_of(table, fit.options.seed) for table in fit.in_memory.tables[:_MOST_CHECKED_TABLES]])
