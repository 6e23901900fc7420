"""Which tests a report quotes, and what the results that are not robust assume.

The findings, the tables and the exported methods all take their tests from here, so that they agree.
"""

from collections.abc import Sequence
from typing import NamedTuple

from workbench.report.names.formula_words import column_words, formula_words
from workbench.report.names.method_names import interval_name
from workbench.results.records.model_results import ModelResult
from workbench.results.records.p_value_results import PValues, TermTest, Test
from workbench.results.records.regression_results import RegressionResult
from workbench.results.records.reported import AnalyticKind
from workbench.results.records.run_results import LrTest


class ReportedP(NamedTuple):
    """The p-value to quote for a test, with the name of its method."""

    value: float | None  # None where no p-value is valid
    method: str = ""  # such as "REML" or "simulated"; empty for the plain χ² test


def reported_p(test: PValues) -> ReportedP:
    """Return the p-value that was chosen for a test when the run was made."""
    reported = test.reported
    if reported is None:
        return ReportedP(None)
    if reported.kind == "simulated":
        return ReportedP(None) if reported.p is None else ReportedP(reported.p, "simulated")
    if reported.kind == "lr":
        return ReportedP(reported.p)
    is_pooled_wald = reported.kind == "exact" and test.df_pooled is not None
    return ReportedP(reported.p, "Wald" if is_pooled_wald else interval_name(reported.kind))


def analytic_kind(test: PValues) -> AnalyticKind:
    """Return the kind of a test's best p-value that needs no simulation, which is "lr" for the plain χ² test."""
    return test.reported.analytic if test.reported else "lr"


def adjacent_tests(tests: Sequence[LrTest]) -> list[LrTest]:
    """Return the tests whose two models have no third model nested between them."""
    nested_pairs = {(test.null, test.alternative) for test in tests}
    smaller_models = {test.null for test in tests}

    def skips_a_model(test: LrTest) -> bool:
        return any(
            (test.null, middle) in nested_pairs and (middle, test.alternative) in nested_pairs
            for middle in smaller_models
        )

    return [test for test in tests if not skips_a_model(test)]


class InteractionTest(NamedTuple):
    """An interaction in words, with the test that there is none."""

    term: str
    test: Test


def interaction_tests(regression: RegressionResult, of: str | None = None) -> list[InteractionTest]:
    """Return the tests of those interactions that no higher interaction contains, or just those `of` one column."""
    interactions = []
    for term_test in regression.terms or ():
        if not term_test.interacting or term_test.without or (of and of not in term_test.interacting):
            continue
        test = _test_of_equal_slopes(regression, term_test) if term_test.holds_margins else term_test
        if test is not None:
            interactions.append(InteractionTest(formula_words(regression).term(term_test.term), test))
    return interactions


def _test_of_equal_slopes(regression: RegressionResult, term_test: TermTest) -> Test | None:
    """Return the test of an interaction whose formula lacks a main effect, if there is one.

    Dropping such a term would drop the main effect too. The test of its modifier asks only if the slopes are equal.
    """
    for name in term_test.interacting:
        predictor = regression.predictors.get(name)
        if predictor and predictor.only_modifies and predictor.terms == (term_test.term,):
            return predictor.association
    return None


def model_based_assumption(models: Sequence[ModelResult]) -> str:
    """Return what the results without robust standard errors assume, as words that follow "assumes"."""
    clusters = [
        column_words(model, model.mle.sandwich.cluster)
        for model in models
        if model.mle.sandwich and model.mle.sandwich.cluster
    ]
    if not clusters:
        return "that the model's own variance is right"
    if any(model.groups for model in models):
        return f"that the rows of one {clusters[0]} are correlated only as the model says"
    return f"independent rows, whatever their {clusters[0]}"


def ignored_clustering(model: ModelResult) -> str:
    """Return the words for a method that ignores the model's clusters, or nothing if it has none."""
    sandwich = model.mle.sandwich
    if sandwich and sandwich.cluster and not model.is_weighted:  # a weighting's variances serve every test
        return f"takes the rows as independent, whatever their {column_words(model, sandwich.cluster)}"
    return ""
