"""The methods' sentences on what was observed of a time to an event."""

from collections.abc import Iterator

from workbench.common.words import listing
from workbench.report.names.formula_words import formula_words
from workbench.report.names.observed_words import (
    arms_of,
    clustering_words,
    estimate_of,
    estimator_name,
    has_competing_event,
    leading_log_rank,
    log_rank_name,
    tests_of,
)
from workbench.results.records.model_results import ModelResult
from workbench.results.records.regression_results import RegressionResult, SurvivalGroup


def survival_methods(model: ModelResult) -> Iterator[str]:
    """Yield how other events were treated, and how the observed survival was estimated."""
    regression = model.regression
    if regression is None or regression.survival is None:
        return
    if (column := regression.described_outcome.competing) is not None:
        name = formula_words(regression).variable(column)
        yield f"Rows with any other value of {name} were censored, so the model is of the cause-specific hazard."
    elif has_competing_event(regression):
        name = estimator_name(regression)
        yield f"Observed cumulative incidences are {name} estimates, with intervals on the log-log scale."
    elif regression.survey:
        yield "Survival curves and median times are weighted Kaplan–Meier estimates. Medians have Woodruff's intervals."
    else:
        yield "Survival curves and median times are Kaplan–Meier estimates, with intervals from the log-log band."
    if regression.propensity:
        yield "The curves that are drawn have the propensity weights. The other observed figures and tests do not."
    if regression.survival.has_late_entry and regression.described_outcome.competing is None:
        yield "With late entry, those estimates are conditional on being free of the event at the earliest entry."
    yield from _summaries(regression, regression.survival.groups[0])
    for column in arms_of(regression):
        yield from _tests(regression, column)


def _summaries(regression: RegressionResult, everyone: SurvivalGroup) -> Iterator[str]:
    arms = [arm for groups in arms_of(regression).values() for arm in groups]
    if regression.time is not None and any(estimate_of(arm.rmst).value is not None for arm in arms):
        time = formula_words(regression).time(regression.time)
        yield f"The observed restricted mean is the area under the Kaplan–Meier curve up to {time}."
    if everyone.follow_up:
        yield "The length of follow-up was estimated by the reverse Kaplan–Meier method."
    if everyone.rate is None:
        return
    if regression.survey:
        yield "Observed rates and risks are weighted, with design-based standard errors."
    elif grouping := clustering_words(regression):
        yield f"Observed rates and risks have standard errors clustered by {grouping}."
    else:
        yield "Event rates have exact Poisson intervals."
    if arms:
        yield "Observed differences have Wald intervals, as do observed ratios on the log scale."


def _tests(regression: RegressionResult, column: str) -> Iterator[str]:
    tests = tests_of(regression, column)
    names = ["Gray's test of the cumulative incidence"] if tests.gray else []
    if test := leading_log_rank(tests):
        names.append(f"the {log_rank_name(regression, test)}")
    if names:
        yield f"The levels of {formula_words(regression).variable(column)} were compared by {listing(names)}."
