"""What is said of a survey's design and of propensity weights: what they do, and when they are not to be trusted."""

from collections.abc import Iterator

from workbench.common.words import counted, listing
from workbench.report.findings.estimate_phrases import Phrase, contrast_at_mle, with_confidence
from workbench.report.names.effect_numbers import without_weights
from workbench.report.names.formula_words import formula_words
from workbench.report.names.measures import factor_of, is_in_percent, measure_name, qualified_measure
from workbench.report.names.model_labels import prefixed
from workbench.report.names.numbers import fixed, percent
from workbench.report.names.quantity_names import prose_name
from workbench.report.names.weight_words import balance_names, design_words, propensity_terms, survey_df_words
from workbench.results.main_models import describing_models
from workbench.results.records.model_results import ModelResult
from workbench.results.records.regression_results import RegressionResult
from workbench.results.records.run_results import Results
from workbench.results.records.weight_results import IMBALANCE, Propensity, Survey

_FEW_DF = 8  # under which the US National Center for Health Statistics has an estimate reviewed
_EXTREME_WEIGHT = 10  # a stabilised weight, as a multiple of its group's mean
_LEAST_EFFECTIVE_SHARE = 0.25  # of a group's rows
_MOST_BEYOND_OVERLAP = 0.1  # as a share of the rows
_MOST_NAMED = 4


def _described(results: Results) -> RegressionResult | None:
    """Return a regression that has the run's weights, which all its models share."""
    return next((model.regression for model in describing_models(results) if model.regression), None)


def weight_answers(results: Results) -> Iterator[str]:
    """Yield what follows the answer: that it is a survey's, or what it would be without the propensity weights."""
    regression = _described(results)
    if regression and (survey := regression.survey):
        weighted = f"are weighted by {formula_words(regression).variable(survey.weights)}" if survey.weights else ""
        opening = f"The estimates {weighted}, and their" if weighted else "The rows have equal weights, and the"
        yield (
            f"{opening} intervals and tests allow for the survey's design: {design_words(regression, survey)}, with "
            f"{survey_df_words(survey, describing_models(results))}."
        )
    for model in describing_models(results):
        if model.regression and (phrases := list(_unweighted(model.regression))):
            yield prefixed(results, model.name, f"Without the weights, {with_confidence(phrases, results.level)}.")


def _unweighted(regression: RegressionResult) -> Iterator[Phrase]:
    """Yield the model's own ratio and the standardised difference, as far as the unweighted fit has them."""
    unweighted = regression.propensity.unweighted if regression.propensity else None
    if unweighted is None:
        return
    contrasts = [contrast for contrast in unweighted.contrasts if contrast.estimate is not None]
    if regression.ratio_name and len(contrasts) == 1 and not contrasts[0].within:
        phrase = contrast_at_mle(regression, contrasts[0])
        yield phrase._replace(value=f"the {qualified_measure(regression)} is {phrase.value}", after="")
    if len(regression.effects) == 1:
        label = regression.effects[0].comparisons[0].reported_contrast
        estimate, quantity = without_weights(regression, label), regression.quantities.get(label)
        if quantity and estimate.value is not None:
            unit = " percentage points" if is_in_percent(quantity) else ""
            yield Phrase.of(estimate, f"the {measure_name(quantity)} is", factor=factor_of(quantity), unit=unit)


def weight_findings(results: Results) -> Iterator[str]:
    """Yield the paragraph on how uneven the weights are and, of a propensity, on the balance that they give."""
    regression = _described(results)
    if regression is None or regression.units is None:
        return
    if (survey := regression.survey) and survey.weights:
        yield (
            f"The largest weight is {fixed(survey.largest_weight, 1)} times the mean, and the "
            f"{counted(regression.units.rows, 'row')} are worth {fixed(survey.effective_rows, 0)} of equal weight "
            "(Kish's effective size, which leaves out the strata and clusters)."
        )
    if propensity := regression.propensity:
        averaged = " Those are means over the completed tables." if results.is_imputed else ""
        yield f"{_balance(regression, propensity)} {_effective_sizes(regression, propensity)}{averaged}"


def _balance(regression: RegressionResult, propensity: Propensity) -> str:
    names = balance_names(regression, propensity)
    before = max(propensity.balance, key=lambda row: abs(row.before))
    after = max(propensity.balance, key=lambda row: abs(row.after))
    return (
        f"The largest standardised difference between the groups of "
        f"{formula_words(regression).variable(propensity.exposure)} is {fixed(abs(before.before))} before weighting "
        f"({names[before]}), and {fixed(abs(after.after))} after ({names[after]})."
    )


def _effective_sizes(regression: RegressionResult, propensity: Propensity) -> str:
    exposure = formula_words(regression).variable(propensity.exposure)
    sizes = (
        f"{fixed(group.effective_rows, 0)} of {group.rows:,} for {exposure} {group.level}"
        for group in propensity.groups
    )
    return f"The effective numbers of rows are {listing(sizes)}."


def weight_advice(results: Results) -> Iterator[str]:
    """Yield, for the author, what the weights do to the usual figures."""
    regression = _described(results)
    if regression is None or not results.is_weighted:
        return
    sentences = []
    if propensity := regression.propensity:
        sentences.append(
            f"Each row is weighted by one over its chance of its own "
            f"{formula_words(regression).variable(propensity.exposure)}, given "
            f"{propensity_terms(regression, propensity)}. The standard errors allow for that chance being estimated."
        )
    sentences.append(
        "A weighted likelihood is no probability of the data, so there are no profile intervals, likelihood ratio "
        "tests, BIC, LOO or Bayes factors, and the tests are Wald's."
    )
    if any(model.posterior for model in results.models):
        sentences.append(
            "The posterior is a pseudo-posterior: the priors times the weighted likelihood, with its draws rescaled "
            "to the robust covariance."
        )
    yield " ".join(sentences)


def weight_cautions(model: ModelResult) -> Iterator[str]:
    """Yield a weighted model's cautions."""
    regression = model.regression
    if regression and regression.survey:
        yield from _few_degrees_of_freedom(regression.survey)
    if regression and regression.propensity:
        yield from _extreme_weights(regression, regression.propensity)
        yield from _poor_overlap(regression, regression.propensity)
        yield from _imbalance(regression, regression.propensity)
    if model.is_weighted and model.mle.status == "ok":
        yield from _without_intervals(model)


def _few_degrees_of_freedom(survey: Survey) -> Iterator[str]:
    if survey.df < _FEW_DF:
        yield (
            f"The design leaves only {counted(survey.df, 'degree')} of freedom in these rows, so its standard errors "
            "are themselves very uncertain, and the intervals may be too narrow."
        )


def _extreme_weights(regression: RegressionResult, propensity: Propensity) -> Iterator[str]:
    exposure = formula_words(regression).variable(propensity.exposure)
    clauses = [
        f"where {exposure} is {group.level}, one row has {fixed(group.largest_weight, 1)} times the mean weight, and "
        f"the {counted(group.rows, 'row')} are worth {fixed(group.effective_rows, 0)}"
        for group in propensity.groups
        if group.largest_weight >= _EXTREME_WEIGHT or group.effective_rows < _LEAST_EFFECTIVE_SHARE * group.rows
    ]
    if clauses:
        yield (
            f"Some propensity weights are extreme: {'; '.join(clauses)}. A few rows may then decide the effect, and "
            "its interval may be too narrow. Use --subset to keep the kinds of row that could have had either value."
        )


def _poor_overlap(regression: RegressionResult, propensity: Propensity) -> Iterator[str]:
    share = propensity.beyond_overlap / sum(group.rows for group in propensity.groups)
    if share > _MOST_BEYOND_OVERLAP:
        yield (
            f"The groups of {formula_words(regression).variable(propensity.exposure)} overlap poorly: "
            f"{counted(propensity.beyond_overlap, 'row')} ({percent(share)}) have a propensity score beyond the range "
            "of the other group's. No weights can stand in for rows that were never seen, so the effect in all rows "
            "may be biased."
        )


def _imbalance(regression: RegressionResult, propensity: Propensity) -> Iterator[str]:
    if imbalanced := propensity.imbalanced:
        names = balance_names(regression, propensity)
        differences = listing((f"{names[row]} ({fixed(abs(row.after))})" for row in imbalanced), _MOST_NAMED)
        yield (
            f"The weighted groups still differ, by a standardised difference over {IMBALANCE}, in {differences}. Add "
            "a curve or an interaction to --propensity, or adjust for it in the formula too."
        )


def _without_intervals(model: ModelResult) -> Iterator[str]:
    estimates = model.mle.parameters.items()
    if names := [prose_name(model, label) for label, estimate in estimates if estimate.robust is None]:
        yield (
            f"There is no interval for {listing(names, _MOST_NAMED)}: the estimate rests on rows or clusters that the "
            "fit reproduces, so nothing shows how it would vary. Merge sparse levels."
        )
