"""Make the record of a competing event's own fit."""

from workbench.analysis.fit_checks import checks_over_tables
from workbench.fitting.fit import Fit
from workbench.quantities.counts import UnitCounter
from workbench.quantities.predictors import Predictors
from workbench.quantities.regression_summary import coefficients_result
from workbench.results.records.base import extended
from workbench.results.records.time_results import CompetingFit


def competing_record(fit: Fit) -> CompetingFit | None:
    """Return the estimates, ratios, tests and checks of the event that competes with this fit's, if one does."""
    competing = fit.competing
    if competing is None:
        return None
    regression = competing.regression
    assert regression and regression.follow_up
    predictors = Predictors(competing, regression) if competing.summariser else None
    result = coefficients_result(competing, regression, UnitCounter(regression), predictors)
    record = CompetingFit(
        formula=regression.formula.text,
        events=regression.units.count(regression.follow_up.is_event & regression.has_observed_outcome),
        mle=competing.mle.record,
        predictors=result.predictors,
    )
    record = extended(
        record,
        posterior=competing.posterior.record if competing.posterior else None,
        checks=checks_over_tables(competing),
        ratios=result.ratios,
        hazard_ratios=result.hazard_ratios,
    )
    fit.faults.messages.extend(f"Of the competing event: {message}" for message in competing.faults.messages)
    return record
