"""The methods' sentences on a survey's design, and on propensity weights."""

from collections.abc import Iterator

from workbench.common.words import counted, listing
from workbench.report.export.methods.references import AUSTIN_STUART, BINDER, LUNCEFORD_DAVIDIAN
from workbench.report.names.formula_words import formula_words
from workbench.report.names.weight_words import design_words, propensity_terms, survey_df_words
from workbench.results.records.model_results import ModelResult
from workbench.results.records.regression_results import RegressionResult
from workbench.results.records.run_results import Data, Results
from workbench.results.records.weight_results import Propensity, Survey


def weight_methods(results: Results, model: ModelResult) -> Iterator[str]:
    """Yield how the rows were weighted, and how the variances allow for that."""
    regression = model.regression
    if regression and regression.survey:
        yield from _survey(results, model, regression, regression.survey)
    if regression and regression.propensity:
        yield from _propensity(regression, regression.propensity)
        if model.is_imputed:
            yield "The weights were estimated in each completed table, and the balance was averaged over the tables."


def _survey(results: Results, model: ModelResult, regression: RegressionResult, survey: Survey) -> Iterator[str]:
    words = formula_words(regression)
    weights = f"the sampling weights in {words.variable(survey.weights)}" if survey.weights else "equal weights"
    yield f"We analysed the data as a survey, with {weights} and a design of {design_words(regression, survey)}."
    # A pooled F has degrees of freedom of its own, which its table gives.
    subject = "Intervals use t" if model.is_imputed else "Intervals and tests use t and F"
    yield (
        f"Variances are design-based, by Taylor linearisation ({BINDER}), with the sampling units taken as drawn with "
        f"replacement. {subject} distributions on {survey_df_words(survey, [model])}."
    )
    if results.data:
        yield from _rows_not_analysed(results.data, survey)
    yield "Counts are unweighted."


def _rows_not_analysed(data: Data, survey: Survey) -> Iterator[str]:
    """Yield which of them have no place in the design, and what became of the rest."""
    in_design = survey.row_count or data.rows_per_table
    unplaced = data.rows_per_table - in_design
    if unplaced:
        labels = [name for name, column in (("stratum", survey.strata), ("cluster", survey.cluster)) if column]
        yield f"The design leaves out {counted(unplaced, 'row')} with no {listing(labels, last='or')}."
    if others := in_design - data.rows_used:
        yield (
            f"The rows that we analysed were treated as a domain: {counted(others, 'other row')} stayed in the design, "
            "with zero scores."
        )


def _propensity(regression: RegressionResult, propensity: Propensity) -> Iterator[str]:
    exposure = formula_words(regression).variable(propensity.exposure)
    yield (
        f"To estimate the average effect of {exposure} in all the rows, we weighted each by the inverse of its "
        f"probability of its own value, from a logistic regression of {exposure} on "
        f"{propensity_terms(regression, propensity)}. The weights were not trimmed or truncated."
    )
    yield (
        "The sandwich variance is that of both models' scores together, and so allows for estimating the weights "
        f"({LUNCEFORD_DAVIDIAN})."
    )
    yield (
        f"Balance was judged by standardised differences ({AUSTIN_STUART}), and overlap by the distributions of the "
        "propensity scores."
    )
    if propensity.unweighted:
        yield "For comparison, we also fitted the same model without the weights."
