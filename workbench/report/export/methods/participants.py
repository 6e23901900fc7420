"""The methods' sentences on the rows: how many were read, excluded, incomplete and analysed."""

from collections.abc import Iterable, Iterator

from workbench.common.words import counted, listing
from workbench.report.export.methods.long_lists import MOST_NAMES
from workbench.report.names.formula_words import formula_words
from workbench.report.names.measures import (
    counted_rows,
    group_counts,
    units_in_words,
)
from workbench.report.names.meta_words import main_meta_analyses
from workbench.report.tables.row_flow import Flow, subset_words, what_empty_rows_hold
from workbench.results.main_models import answering_models
from workbench.results.records.model_results import ModelResult
from workbench.results.records.regression_results import RegressionResult
from workbench.results.records.report_data import ReportData
from workbench.results.records.run_results import Data, Results


def participants(results: Results, report_data: ReportData) -> Iterator[str]:
    """Yield the flow of rows from the file to the analysis, and what the rows stand for."""
    data = results.data
    if data is None:
        yield from _observations(results)
        return
    yield from _losses(results, data)
    yield from _what_was_missing(results, report_data)
    if metas := main_meta_analyses(results):
        yield f"We analysed {metas[0].sample}."
    else:
        held = "".join(_what_rows_held(results, report_data, data.rows_used))
        yield f"We analysed {_rows(results, data.rows_used)}{held}."
    if data.totals_left_out:
        yield f"We left out {counted(data.totals_left_out, 'row')} of the file that held totals of the others."
    yield from _counting(results)


def _observations(results: Results) -> Iterator[str]:
    """Yield the size of hand-written models that read no table, if they all have one."""
    size, *other_sizes = {model.n for model in results.models}
    if size and not other_sizes:
        # Several observed variables that share latent classes describe the same units, each of them again.
        has_several_outcomes = any(model.discrete and model.family is None for model in results.models)
        yield f"We analysed {counted(size, 'observed value' if has_several_outcomes else 'observation')}."


def _rows(results: Results, count: int) -> str:
    """Return a number of the table's rows. One that stands for several observations is not called a patient."""
    regression = next(_regressions(results.models), None)
    if regression and regression.units and regression.units.rows != regression.units.observations:
        return counted(count, "row")
    return counted_rows(regression, count)


def _losses(results: Results, data: Data) -> Iterator[str]:
    """Yield how many rows were read, and how many were lost at each step."""
    if data.subset is None and data.rows_used == data.rows_per_table:
        return
    flow = Flow.of(data)
    # What --subset excludes need not be other people: a table may have a row for each of a person's outcomes.
    held = data.rows_per_table
    yield f"The data held {counted(held, 'row') if data.subset else _rows(results, held)}."
    if data.subset:
        unknown = data.subset.unknown
        why = f" ({unknown:,} of them because a missing value left it unknown)" if unknown else ""
        yield f"The condition for inclusion was {subset_words(results)}, which excluded {flow.excluded:,}{why}."
    if flow.incomplete:
        missing = counted(flow.incomplete, "row") if flow.incomplete == 1 else _rows(results, flow.incomplete)
        if data.missing and data.missing.unit == "observation":
            missing += f" ({counted(data.missing.lost, 'observation')})"
        if data.imputation:
            yield f"We left out {missing} with a missing value that was not imputed."
        elif any(regression.has_groups for regression in _regressions(results.models)):
            yield f"We left out {missing} with a missing value, and kept the other rows of their groups."
        else:
            yield f"We left out {missing} with a missing value, so this is a complete-case analysis."
    if flow.empty:
        yield f"We left out {counted(flow.empty, 'row')} that held {what_empty_rows_hold(results)}."


def _what_was_missing(results: Results, report_data: ReportData) -> Iterator[str]:
    """Yield the columns for want of which rows were left out, each with its count."""
    sample = report_data.characteristics
    regression = next(_regressions(results.models), None)
    if sample is None or regression is None:
        return
    words = formula_words(regression)
    incomplete = [each for each in sample.columns if each.missing[0] and not each.unknown]
    counts = [f"{words.variable(each.name)} ({each.missing[0]:,})" for each in incomplete]
    if counts and results.data and results.data.missing:
        if sum(each.missing[0] for each in incomplete) < results.data.missing.lost:  # a group's label is not described
            counts.append("other columns")
        same_rows = ", and every model was fitted to the same rows" if len(results.models) > 1 else ""
        opening = "Those values" if results.is_imputed else "Values"
        yield f"{opening} were missing for {listing(counts, MOST_NAMES)}{same_rows}."


def _what_rows_held(results: Results, report_data: ReportData, rows: int) -> Iterator[str]:
    """Yield the clauses that count the rows' observations, groups and events."""
    of_main_models = (report_data.models[results.position(model)] for model in answering_models(results))
    tallies = [model_data.tally for model_data in of_main_models if model_data.tally]
    tally = tallies[0] if len(tallies) == 1 else None  # several outcomes have no one count
    regression = next(_regressions(results.models), None)
    has_imputed_outcome = any(each.has_imputed_outcome for each in _regressions(answering_models(results)))
    if tally and not tally.is_exposure and tally.total != rows and not has_imputed_outcome:
        yield f", which stood for {counted(tally.total, 'observation')}"
    if regression and regression.units and regression.units.groups:
        yield f", in {group_counts(units_in_words(regression, regression.units))}"
    if tally and tally.events is not None:
        yield f", with {counted(tally.events, 'event')}{' among the observed outcomes' if has_imputed_outcome else ''}"


def _regressions(models: Iterable[ModelResult]) -> Iterator[RegressionResult]:
    return (model.regression for model in models if model.regression)


def _counting(results: Results) -> Iterator[str]:
    """Yield how the rows were weighted and sampled."""
    regression = next(_regressions(results.models), None)
    if regression and regression.weights:
        yield f"Each row counted as many times as its {formula_words(regression).variable(regression.weights)}."
    if regression and regression.case_control and not results.models[0].is_partial:
        yield "The rows were a case-control sample, so only odds ratios are reported."
