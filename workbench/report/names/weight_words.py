"""The words for a survey's design, and for what propensity weights balance."""

from collections.abc import Iterable, Iterator
from itertools import groupby

from workbench.common.words import counted, listing, natural_order
from workbench.report.names.formula_words import FormulaWords, formula_words
from workbench.report.names.measures import main_quantity, value_name
from workbench.report.names.numbers import fixed
from workbench.results.records.model_results import ModelResult
from workbench.results.records.regression_results import RegressionResult
from workbench.results.records.weight_results import Balance, Propensity, Survey

_MOST_TERMS = 30


def design_words(regression: RegressionResult, survey: Survey) -> str:
    """Return a survey's units and strata, such as "31 clusters (psu) in 15 strata (stratum)"."""
    words = formula_words(regression)
    if survey.cluster is None:
        text = f"{counted(survey.unit_count, 'row')}, each sampled on its own"
    else:
        text = f"{counted(survey.unit_count, 'cluster')} ({words.variable(survey.cluster)})"
    if survey.strata is None:
        return text
    comma = "," if survey.cluster is None else ""
    return f"{text}{comma} in {counted(survey.stratum_count, 'stratum', 'strata')} ({words.variable(survey.strata)})"


def survey_df_words(survey: Survey, models: Iterable[ModelResult]) -> str:
    """Return the degrees of freedom of these models' intervals. After imputation each estimate has its own."""
    estimates = (each for model in models for each in (model.mle.parameters | model.mle.derived).values())
    pooled = [estimate.df for estimate in estimates if estimate.df is not None]
    if not pooled:
        return f"{counted(survey.df, 'degree')} of freedom{_what_df_count(survey)}"
    ends = " to ".join(dict.fromkeys([fixed(min(pooled), 1), fixed(max(pooled), 1)]))
    return f"{ends} degrees of freedom after pooling (the design has {survey.df:,}{_what_df_count(survey)})"


def _what_df_count(survey: Survey) -> str:
    """Return the clause that says why the degrees of freedom are not the whole design's units less its strata."""
    if survey.df == survey.unit_count - survey.stratum_count:
        return ""
    if survey.cluster is None:
        return ", counting only the rows that were analysed"
    return ", counting only the clusters that hold an analysed row"


def fixed_mix_notes(models: Iterable[ModelResult]) -> Iterator[str]:
    """Yield the sentence on what a survey's standardised intervals leave out, if any of these models has such."""
    names = []
    for regression in (model.regression for model in models):
        if regression is None or regression.survey is None or regression.withheld:
            continue
        for effect in regression.effects:
            if regression.predictors.keys() - {effect.column}:
                names.append(f"{value_name(main_quantity(regression, effect))}s")
    if values := listing(dict.fromkeys(names)):
        yield (
            f"The intervals of standardised {values} hold the sample's weighted mix of the other predictors fixed, "
            f"and so are narrower than those of population {values}."
        )


def _propensity_words(regression: RegressionResult, propensity: Propensity) -> FormulaWords:
    return FormulaWords(propensity.formula, propensity.dot, (), tuple(regression.labels.items()))


def propensity_terms(regression: RegressionResult, propensity: Propensity) -> str:
    """Return the terms of the model of the exposure, as a sentence lists them."""
    words = _propensity_words(regression, propensity)
    return listing((words.in_full(term) for term in words.formula.terms if term), _MOST_TERMS)


def balance_names(regression: RegressionResult, propensity: Propensity) -> dict[Balance, str]:
    """Return what each row of the table of balance compares."""
    words = _propensity_words(regression, propensity)
    names = {}
    for row in _in_reading_order(propensity.balance):
        if row.among_levels:
            names[row] = f"{words.variable(row.variable)} (worst of {row.among_levels:,} levels)"
        elif row.level is None:
            names[row] = words.variable(row.variable)
        else:
            names[row] = words.before_level(row.variable).join(words.level(row.variable, row.level))
    return names


def _in_reading_order(balance: Iterable[Balance]) -> Iterator[Balance]:
    """Yield the rows with each variable's levels in the order that the table of characteristics has."""
    for _, rows in groupby(balance, lambda row: row.variable):
        by_level = {row.level or "": row for row in rows}
        yield from (by_level[level] for level in natural_order(list(by_level)))
