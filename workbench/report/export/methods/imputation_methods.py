"""The methods' paragraph on missing values: what was assumed, how they were imputed, and how the fits were pooled."""

from collections.abc import Iterator

from workbench.common.words import listing
from workbench.report.export.methods.long_lists import MOST_NAMES
from workbench.report.export.methods.references import BARNARD_RUBIN, BARTLETT, RUBIN
from workbench.report.names.formula_words import column_words
from workbench.report.names.imputation_words import COLUMN_METHODS, group_words, imputation_model_words
from workbench.report.names.numbers import percent
from workbench.report.names.observed_words import has_competing_event
from workbench.results.main_models import answering_models
from workbench.results.records.imputation_results import Imputation
from workbench.results.records.run_results import Results


def imputation_methods(results: Results) -> Iterator[str]:
    """Yield the sentences of that paragraph, if the run is pooled."""
    data, imputation = results.data, results.imputation
    if data is None or imputation is None:
        return
    gaps = [
        f"{_named(results, column.name)} ({column.missing:,}, {percent(column.missing / data.rows_used, 1)})"
        for column in imputation.columns
    ]
    if gaps:
        yield f"Among those analysed, values were missing for {listing(gaps, MOST_NAMES)}."
    if imputation.is_only_copied:
        yield "Each was constant within groups, and was copied from its group's other rows. Nothing else was imputed."
        return
    if imputation.source == "file":
        yield (
            f"We analysed {imputation.tables} data sets that had been completed by multiple imputation. "
            "[Describe the imputation here: its software, models, variables and assumptions.]"
        )
    else:
        yield from _how_imputed(results, imputation)
    yield from _how_pooled(results)


def _named(results: Results, column: str) -> str:
    return column_words(results.models[0], column)


def _how_imputed(results: Results, imputation: Imputation) -> Iterator[str]:
    yield (
        f"We assumed that they were missing at random, and created {imputation.tables} completed data sets by "
        f"chained equations, using substantive-model-compatible fully conditional specification ({BARTLETT})."
    )
    yield (
        "Each value was drawn in proportion to its probability given the other predictors, times the likelihood of "
        f"the outcome under {imputation_model_words(results, imputation)}."
    )
    if imputation.auxiliary:
        helpers = listing((_named(results, name) for name in imputation.auxiliary), MOST_NAMES)
        role = "was an auxiliary variable" if len(imputation.auxiliary) == 1 else "were auxiliary variables"
        yield f"Of those, {helpers} {role}, used only to impute."
    if any(model.regression and has_competing_event(model.regression) for model in results.models):
        yield "That likelihood included the same model of the competing event."
    if imputation.has_follow_up:
        yield "Censoring was assumed not to depend on the missing values, given the other predictors."
    by_method: dict[str, list[str]] = {}
    by_grouping: dict[str, list[str]] = {}
    for column in imputation.columns:
        if column.method and column.method != "own_group":
            by_method.setdefault(COLUMN_METHODS[column.method], []).append(_named(results, column.name))
        if column.per:
            by_grouping.setdefault(column.per, []).append(_named(results, column.name))
    if models := [f"{method} for {listing(names, MOST_NAMES)}" for method, names in by_method.items()]:
        yield f"The predictors' own models, each linear in the other predictors, were: {'; '.join(models)}."
    for grouping, names in by_grouping.items():
        yield (
            f"Each {group_words(results, grouping)} had one value of {listing(names, MOST_NAMES)}, which was taken "
            "from its other rows if they had it, and otherwise imputed once."
        )
    yield "Transformations and interactions were recomputed from the imputed values. The outcome was not imputed."
    if convergence := imputation.convergence:
        verdict = "had converged" if convergence.converged else "had not converged"
        yield (
            f"Each data set had {convergence.sweeps} iterations after a shared burn-in and, by the autocorrelation of "
            f"the imputed values, the chains {verdict}."
        )


def _how_pooled(results: Results) -> Iterator[str]:
    yield (
        "Each model was fitted to every data set. Estimates and standard errors were combined by Rubin's rules "
        f"({RUBIN}), with small-sample degrees of freedom ({BARNARD_RUBIN}), and ratios on the log scale."
    )
    regressions = [model.regression for model in answering_models(results) if model.regression]
    if any(regression.complete_cases and regression.complete_cases.status for regression in regressions):
        yield "For comparison, we also analysed the complete cases alone."
    yield "Counts, descriptive statistics and observed figures use only the values that were observed."
    if any(model.checks or model.residuals for model in answering_models(results)):
        yield "Checks of fit are means, and their p-values medians, over up to 10 of the data sets."
