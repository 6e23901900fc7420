"""What is said after imputation: what was pooled, whether the tables were enough, and whether they converged."""

from collections.abc import Iterator
from math import sqrt
from typing import NamedTuple

from workbench.common.words import counted
from workbench.report.names.formula_words import formula_words
from workbench.report.names.imputation_words import imputed_names, tables_needed
from workbench.report.names.measures import measure_name
from workbench.report.names.model_labels import prefixed
from workbench.report.names.numbers import at_most, percent
from workbench.report.names.quantity_names import prose_name
from workbench.results.main_models import answering_models
from workbench.results.records.imputation_results import Imputation
from workbench.results.records.mle_results import Status
from workbench.results.records.model_results import ModelResult
from workbench.results.records.run_results import Results

# Monte Carlo errors, as shares of the standard error. White, Royston and Wood (2011) ask for the first.
_SMALL_ERROR = 0.1
_LARGE_ERROR = 0.15
_FEW_TABLES = 10  # under which the variance between them may well be half its true size
_MUCH_MISSING_INFORMATION = 0.6  # from which an estimate rests more on the imputation than on the data
_OF_COMPLETE_CASES: dict[Status | None, str] = {
    "boundary": "the maximum lies on a boundary",
    "separated": "the outcome is separated, so some estimates are infinite",
    "unidentified": "some parameters are not identified",
}


class _Loss(NamedTuple):
    """The part of a quantity's uncertainty that the missing values cause. Its `fmi` also counts a finite df."""

    share_between_tables: float  # of its variance
    model: ModelResult
    label: str

    def monte_carlo_error(self, tables: int) -> float:
        """Return the SD of the estimate over other sets of so many tables, as a share of its standard error."""
        return sqrt(self.share_between_tables / (tables + 1))

    @property
    def name(self) -> str:
        regression = self.model.regression
        quantity = regression.quantities.get(self.label) if regression else None
        if regression is None or quantity is None:
            return prose_name(self.model, self.label)
        words = formula_words(regression)
        against = "" if quantity.reference is None else f" against {quantity.reference}"
        within = "".join(f" where {words.variable(by)} is {level}" for by, level in quantity.subgroup.items())
        return f"the {measure_name(quantity)} at {words.variable(quantity.column)} {quantity.level}{against}{within}"

    @property
    def is_of_interest(self) -> bool:
        """Whether it is an effect, or was asked for. An intercept or a spread is seldom what a paper is about."""
        parameter = self.model.regression.parameters.get(self.label) if self.model.regression else None
        if parameter is None:
            return self.label in (*self.model.effect_labels, *self.model.asked)
        return parameter.role == "coefficient" and bool(parameter.term)


def _losses(results: Results) -> list[_Loss]:
    """Return those of the main models' quantities, the largest first."""
    losses = [
        _Loss(estimate.share_between_tables or 0.0, model, label)
        for model in answering_models(results)
        for label, estimate in (model.mle.parameters | model.mle.derived).items()
        if estimate.fmi is not None
    ]
    return sorted(losses, key=lambda loss: -loss.share_between_tables)


def imputation_answers(results: Results) -> Iterator[str]:
    """Yield what follows the answer: that it is pooled, and over what."""
    data, imputation = results.data, results.imputation
    if data is None or imputation is None:
        return
    if imputation.is_only_copied:
        yield f"In {counted(imputation.incomplete_rows, 'row')}, a gap was filled from the other rows of its group."
        return
    tables = "imputations" if imputation.source == "workbench" else "completed tables from the file"
    opening = f"The estimates are pooled over {imputation.tables} {tables}"
    if not imputation.columns:
        yield f"{opening}, which are the same in every column that is used."
        return
    count = imputation.incomplete_rows
    rows = f"{count:,} of the {counted(data.rows_used, 'row')} ({percent(count / data.rows_used)})"
    if names := imputed_names(results, imputation, last="or"):
        has_auxiliary = any(column.is_auxiliary for column in imputation.columns)
        yield f"{opening}: {rows} lacked a value of {names}{', or of an auxiliary variable' if has_auxiliary else ''}."
    else:
        yield f"{opening}, though only auxiliary variables lacked values, in {rows}."


def imputation_findings(results: Results) -> Iterator[str]:
    """Yield how much information is missing, and what stands in the way of any complete-case estimates."""
    losses = _losses(results)
    if losses and losses[0].share_between_tables:
        share = percent(losses[0].share_between_tables)
        yield f"The missing values weigh most on {losses[0].name}, where they account for {share} of the variance."
    for model in answering_models(results):
        plain = model.regression.complete_cases if model.regression else None
        if plain is None or plain.status == "ok":
            continue
        if plain.status in _OF_COMPLETE_CASES:
            text = f"In the {counted(plain.rows, 'complete row')} alone, {_OF_COMPLETE_CASES[plain.status]}."
        elif plain.rows:
            text = f"The model cannot be fitted to the {counted(plain.rows, 'complete row')} alone."
        else:
            text = "No row is complete, so there is no complete-case analysis."
        yield prefixed(results, model.name, text)


def imputation_advice(results: Results) -> Iterator[str]:
    """Yield, for the author, whether the tables were enough and converged, and what pooling does to the figures."""
    imputation = results.imputation
    if imputation is None:
        return
    yield " ".join([*_enough_tables(results, imputation), *_convergence(imputation)])
    if any(model.posterior for model in results.models):
        yield (
            "The posterior is the mixture of the completed tables' posteriors. It has no evidence or Bayes factors, "
            "since the imputed values favour the model that they were drawn under, and its priors cannot be dragged."
        )


def _how_to_get_enough(imputation: Imputation, losses: list[_Loss]) -> str:
    tables = tables_needed(max(loss.share_between_tables for loss in losses))
    return f"use --impute {tables}" if imputation.source == "workbench" else f"make {tables} completed tables"


def _enough_tables(results: Results, imputation: Imputation) -> Iterator[str]:
    losses = _losses(results)
    if not losses:
        return
    error = max(loss.monte_carlo_error(imputation.tables) for loss in losses)
    size = f"a Monte Carlo error of up to {at_most(100 * error, 0)}% of an estimate's standard error"
    if error <= _SMALL_ERROR and imputation.tables < _FEW_TABLES:
        yield f"{imputation.tables} imputations leave {size}, but so few measure that only roughly."
    elif error <= _SMALL_ERROR:
        yield f"{imputation.tables} imputations are enough: they leave {size}."
    else:
        yield (
            f"{imputation.tables} imputations leave {size}. To bring that under {percent(_SMALL_ERROR)}, "
            f"{_how_to_get_enough(imputation, losses)}."
        )


def _convergence(imputation: Imputation) -> Iterator[str]:
    if (convergence := imputation.convergence) and convergence.converged:
        yield f"The imputations converged: after {convergence.sweeps} sweeps, the tables had forgotten their start."
    if imputation.source == "file":
        yield "Their convergence, and whether they suit this model, must be judged in the program that made them."
    if imputation.has_original is False:
        yield "The file lacks the original table, so a value counts as imputed only if it differs between the tables."


def imputation_cautions(results: Results) -> Iterator[str]:
    """Yield the cautions on rows that were not imputed, on convergence, and on too few tables or too much missing."""
    imputation = results.imputation
    if imputation is None:
        return
    if results.data and (subset := results.data.subset) and subset.unknown:
        yield (
            f"--subset excluded {counted(subset.unknown, 'row')} only because a missing value left its condition "
            "unknown. Such rows were not imputed, so the results may be biased if they differ from the rest."
        )
    if (convergence := imputation.convergence) and not convergence.converged:
        yield (
            f"The imputations did not converge in {convergence.sweeps} sweeps, so the tables are not independent, and "
            "the intervals may be too narrow. Leave out a column that is nearly all missing, or that the others "
            "nearly determine."
        )
    losses = _losses(results)
    worst = next((loss for loss in losses if loss.is_of_interest), None)
    if worst is None:
        return
    loss = f"missing values account for {percent(worst.share_between_tables)} of the variance of {worst.name}"
    if worst.monte_carlo_error(imputation.tables) > _LARGE_ERROR:
        yield (
            f"{imputation.tables} imputations are too few: {loss}, so other imputations would give noticeably other "
            f"figures. Before you quote them, {_how_to_get_enough(imputation, losses)}."
        )
    elif worst.share_between_tables >= _MUCH_MISSING_INFORMATION:
        yield (
            f"The {loss}, so it rests heavily on their being missing at random, and on the models that imputed them."
        )
