"""The words for what was imputed, and how. The findings, the tables and the methods share them."""

from collections.abc import Iterable, Iterator
from math import ceil

from workbench.common.words import listing
from workbench.report.names.formula_words import FormulaWords, column_words, formula_words
from workbench.report.names.model_labels import Outline
from workbench.results.records.imputation_results import ColumnMethod, Imputation
from workbench.results.records.regression_results import RegressionResult
from workbench.results.records.run_results import Results
from workbench.size_limits import MAX_IMPUTATIONS

FMI_NOTE = (
    "FMI is the fraction of missing information. Even with nothing missing it is never below 2/(df + 3), where df is "
    "the estimate's pooled degrees of freedom."
)
COLUMN_METHODS: dict[ColumnMethod, str] = {
    "logit": "logistic regression",
    "multinomial": "multinomial logistic regression",
    "adjacent_categories": "ordinal logistic regression",
    "transformation": "linear transformation model",
    "heaps": "linear transformation model with point masses",
    "own_group": "value in the group's other rows",
}
_MOST_NAMED = 6
_MOST_TERMS = 40


def imputed_names(results: Results, imputation: Imputation, most: int = _MOST_NAMED, last: str = "and") -> str:
    """Return the columns that had gaps and that a model uses, as a sentence lists them."""
    names = (column_words(results.models[0], column.name) for column in imputation.columns if not column.is_auxiliary)
    return listing(names, most, last)


def imputation_model_words(results: Results, imputation: Imputation) -> str | None:
    """Return the imputation model, such as "a logistic regression of died with age and sex", if it is known."""
    if imputation.model is None or imputation.family is None or imputation.link is None:
        return None
    labels = next((model.regression.labels for model in results.models if model.regression), {})
    words = FormulaWords(imputation.model, (), (), tuple(labels.items()))
    model = Outline.of_formula(words, imputation.family, imputation.link).words(_MOST_TERMS)
    if imputation.frailty is None:
        return model
    return f"{model}, and a shared gamma frailty for each {group_words(results, imputation.frailty)}"


def group_words(results: Results, grouping: str) -> str:
    """Return one group of a grouping, such as "id within centre" for centre:id."""
    return " within ".join(column_words(results.models[0], name) for name in reversed(grouping.split(":")))


def without_imputed_rows(
    regression: RegressionResult, columns: Iterable[str], subject: str = "Observed figures", needs_outcome: bool = True
) -> Iterator[str]:
    """Yield the sentence that says which rows some counts or crude figures by these columns lack, if they lack any."""
    names = [formula_words(regression).variable(name) for name in dict.fromkeys(columns) if name in regression.imputed]
    if needs_outcome and regression.has_imputed_outcome:
        names.append("the outcome")
    if names:
        yield f"{subject} leave out the rows in which {listing(names, _MOST_NAMED, 'or')} was imputed."


def tables_needed(share_between_tables: float) -> int:
    """Return a round number of tables that is at least 100 times the share of a variance that lies between them.

    An estimate's Monte Carlo error is then under a tenth of its standard error (White, Royston and Wood, 2011).
    """
    return min(10 * ceil(10 * share_between_tables), MAX_IMPUTATIONS)
