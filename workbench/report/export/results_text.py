"""The run's findings as an export has them: the results in a paper's order, and apart from them what is for authors."""

from collections.abc import Iterator, Sequence

from workbench.common.words import capitalised, listing, quoted
from workbench.formula.language.terms import columns_named
from workbench.report.export.blocks import Table
from workbench.report.export.citations import Passage
from workbench.report.findings.cohort_findings import cohort_findings
from workbench.report.findings.model_support import model_descriptions
from workbench.report.findings.references import for_a_shell
from workbench.report.findings.refit_findings import validation_finding
from workbench.report.findings.survival_findings import partial_likelihood_findings
from workbench.report.names.formula_words import formula_words
from workbench.report.names.quantity_names import competing_event_words, event_words
from workbench.report.names.sample_words import random_sample
from workbench.report.tables.text_table import TextTable, compact_table
from workbench.results.main_models import answering_models
from workbench.results.records.cohort_scores import CohortScores
from workbench.results.records.model_results import ModelResult
from workbench.results.records.report_data import ModelReportData, ReportData
from workbench.results.records.run_results import Results


def results_text(results: Results) -> Iterator[Passage]:
    """Yield the answer, the findings that are not said elsewhere, and the assumptions that were violated."""
    elsewhere = {model_descriptions(results), *partial_likelihood_findings(results), validation_finding(results)}
    for finding in results.findings:
        if finding.kind == "result" and not finding.verdict and not finding.is_advice and finding.text not in elsewhere:
            yield Passage(finding.section or "opening", finding.text)
    # The authors delete the cautions, and a reader must still be told.
    violations = [
        f"The assumption “{name}” was violated{f' ({evidence})' if evidence else ''}."
        for name, verdict, evidence in _assumptions(results)
        if verdict == "violated"
    ]
    if violations:
        yield Passage("assumptions", " ".join(violations))


def _assumptions(results: Results) -> Iterator[tuple[str, str, str]]:
    """Yield each assumption with its verdict and its check. Of one that was not checked, the rest is advice."""
    for finding in results.findings:
        if finding.verdict:
            name, _, rest = finding.text.rpartition(f": {finding.verdict}")
            evidence = "" if finding.verdict == "not checked" else rest.removeprefix(" (").removesuffix(".")[:-1]
            yield name, finding.verdict, evidence


def assumption_table(results: Results) -> Table:
    """Return the table of the assumptions, with their verdicts and their checks."""
    rows = [[name, capitalised(verdict), capitalised(evidence)] for name, verdict, evidence in _assumptions(results)]
    notes = ["“Met” means that the check found no departure."] if any(row[1] == "Met" for row in rows) else []
    table = compact_table(["Assumption", "Verdict", "Check"], rows, text_columns=3, notes=notes)
    return Table("The assumptions of the analysis", table if rows else TextTable([], []))


def notes_for_authors(results: Results, report_data: ReportData, validations: Sequence[CohortScores]) -> Iterator[str]:
    """Yield the cautions, the advice, and what else the authors must decide."""
    yield from results.finding_texts("caution")
    yield from (finding.text for finding in results.findings if finding.kind == "result" and finding.is_advice)
    if results.imputation and results.imputation.source == "file":
        yield "The workbench does not know how the tables were imputed. Describe that in the methods, where it says so."
    main_names = [model.name for model in answering_models(results)]
    if 0 < len(main_names) < len(results.models) and not any(model.is_chosen for model in results.models):
        yield (
            f"The text, the main tables and the figures are of {listing(map(quoted, main_names))}. If the protocol "
            "names a main model, export with --model, so that the data do not choose it."
        )
    yield from dict.fromkeys(text for model in answering_models(results) for text in _unnamed_events(model))
    for model in answering_models(results):
        if len(results.models) > 1:
            yield from _rows_lost_to_others(results, model, report_data)
        yield from _absent_crude_estimates(results, model, report_data.models[results.position(model)])
        is_scored = any(scores.model == model.name and scores.curves.groups for scores in validations)
        if model.validation and model.regression and model.regression.survival and not is_scored:
            yield "There is no calibration plot. For one, validate the run with --time, on its own table or another."
    for scores in validations:
        subject = f"The validation on {scores.source}"
        if scores.model not in main_names:
            yield f"{subject} is left out, since it is of {quoted(scores.model)}. To have it, export with --model."
        elif cautions := [finding.text for finding in cohort_findings(scores) if finding.kind == "caution"]:
            yield f"{subject}: {' '.join(cautions)}"


def _unnamed_events(model: ModelResult) -> Iterator[str]:
    """Yield how to name each event that the text still calls by its code."""
    regression = model.regression
    if regression is None:
        return
    outcome = regression.described_outcome
    events = [(outcome.event, event_words(regression)), (outcome.competing_event, competing_event_words(regression))]
    for event, words in events:
        if event and words and " = " in words:
            yield f"To have words in place of “{words}”, fit with --label {for_a_shell(f'{event.variable}=WORDS')}."


def _absent_crude_estimates(results: Results, model: ModelResult, model_data: ModelReportData) -> Iterator[str]:
    if not model.regression or not model.regression.predictors or model.regression.meta_analysis:
        return
    if random_sample(results):
        yield (
            "A table that stays in its files has no crude estimates, and no counts by level. "
            "For those, fit that predictor alone, with --effect."
        )
    elif not model_data.crude and not model_data.crude_faults:
        yield f"The run was saved without crude estimates for {quoted(model.name)}. Fit it again for those."


def _rows_lost_to_others(results: Results, model: ModelResult, report_data: ReportData) -> Iterator[str]:
    """Yield the warning that a main model lacks rows for want of a column that only other models use."""
    if model.regression is None or report_data.characteristics is None or results.data is None:
        return
    words = formula_words(model.regression)
    used = {*columns_named(model.regression.formula), *model.regression.dot, model.regression.weights}
    if model.mle.sandwich:
        cluster = model.mle.sandwich.cluster or ""
        used.update([cluster, *cluster.split(":")])
    if propensity := model.regression.propensity:
        used.update([*columns_named(propensity.formula), *propensity.dot])
    incomplete = [column for column in report_data.characteristics.columns if column.missing[0] and not column.unknown]
    lost_anyway = max((column.missing[0] for column in incomplete if column.name in used), default=0)
    unused = [column.name for column in incomplete if column.name not in used]
    if unused and results.data.missing and lost_anyway < results.data.missing.lost:
        yield (
            f"{quoted(model.name)} does not use {words.variables(unused, last='or')}, but rows with no value there "
            "were left out of it, so that the models can be compared. To keep those rows, as an analysis by intention "
            "to treat must, fit it alone."
        )
