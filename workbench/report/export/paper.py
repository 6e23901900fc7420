"""This module chooses what an export holds, whatever its format: methods, results, cautions, tables and figures."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from workbench.common.errors import Faults
from workbench.common.words import capitalised, quoted
from workbench.report.export.blocks import Block, Heading, LegendEntry, Picture, Table
from workbench.report.export.characteristics_table import characteristics_caption, characteristics_table
from workbench.report.export.citations import Exhibit, Passage, in_order, with_citations
from workbench.report.export.crude_tables import crude_tables
from workbench.report.export.equation_tables import equation_tables
from workbench.report.export.meta_paper import is_only_pooled, meta_tables
from workbench.report.export.methods.paragraphs import methods
from workbench.report.export.methods.references import references
from workbench.report.export.performance import (
    Cohort,
    bootstrap_results,
    cohort_pictures,
    cohorts_of,
    performance_tables,
    validation_results,
)
from workbench.report.export.results_text import assumption_table, notes_for_authors, results_text
from workbench.report.figures import canvas
from workbench.report.figures.gallery import figures_of
from workbench.report.findings.opening import findings
from workbench.report.names.contrast_words import predictors_with_rows
from workbench.report.names.formula_words import formula_words
from workbench.report.names.meta_words import main_meta_analyses
from workbench.report.names.method_names import estimation_name, interval_name, posterior_name
from workbench.report.names.model_labels import model_key
from workbench.report.names.numbers import level_text
from workbench.report.names.reading_order import for_reading, report_data_for_reading
from workbench.report.names.reported_tests import interaction_tests
from workbench.report.tables import (
    check_tables,
    class_tables,
    comparison_tables,
    imputation_tables,
    prediction_tables,
    survival_tables,
    weight_tables,
)
from workbench.report.tables.answer import answer_table, answering, blocks_of, has_reml_estimates
from workbench.report.tables.competing_tables import competing_caption, competing_table
from workbench.report.tables.model_effects import model_effects_caption, model_effects_table
from workbench.report.tables.regression_tables import IF_CASE_CONTROL
from workbench.report.tables.row_flow import flow_table
from workbench.report.tables.subgroup_tables import subgroup_caption, subgroup_effect_table
from workbench.results.main_models import describing_models
from workbench.results.records.base import updated
from workbench.results.records.cohort_scores import CohortScores
from workbench.results.records.model_results import ModelResult
from workbench.results.records.report_data import ModelReportData, ReportData
from workbench.results.records.run_results import Results

_MOST_ROWS = 200  # in the table of estimates
_MOST_PANELS = 4  # of each kind of figure

# What several tables and figures show, so that one sentence cites them all.
_TIME_TO_EVENT = "the time to the event"
_BALANCE = "the overlap and the balance of the groups"
_MISSING = "the missing values"
_ESTIMATES = "the estimates"
_CURVES = "the fitted curves"
_SUBGROUPS = "the subgroups"
_COMPARISON = "how the models compare"
_PERFORMANCE = "the predictive performance"


class Validations(NamedTuple):
    """A run's scores on other rows."""

    scores: Sequence[CohortScores] = ()
    unusable: Sequence[str] = ()  # the names of pages that are of an earlier fit, or carry no scores


def paper(saved_results: Results, saved_report_data: ReportData, validations: Validations) -> list[Block]:
    """Return the blocks of a run's export. It draws figures, so call it within `canvas.house_style()`."""
    # The findings are written again, since those that were saved may be of another main model.
    results = for_reading(updated(saved_results, findings=findings(saved_results)))
    report_data = report_data_for_reading(saved_results, saved_report_data)
    names = {saved.name: model.name for saved, model in zip(saved_results.models, results.models, strict=True)}
    scored = [updated(scores, model=names[scores.model]) for scores in validations.scores]
    cohorts = [cohort for model in answering(results) for cohort in cohorts_of(model, scored)]
    blocks: list[Block] = [Heading(results.title, depth=0), Heading("Methods")]
    paragraphs = methods(results, report_data, cohorts)
    for heading, paragraph in paragraphs.items():
        blocks += [Heading(heading, depth=2), paragraph]
    tables = in_order([*_tables(results, report_data), *_prediction_tables(results, report_data, cohorts)])
    tables = [exhibit for exhibit in tables if isinstance(exhibit.block, Table) and exhibit.block.table]
    faults = Faults()
    pictures = in_order(_pictures(results, report_data, cohorts, faults))
    blocks += [Heading("Results"), *with_citations(_passages(results, cohorts), [*tables, *pictures])]
    if cited := references(paragraphs.values()):
        blocks += [Heading("References"), *cited]
    cautions = list(notes_for_authors(results, report_data, scored))
    cautions += [
        f"{page} is left out, since it is not of this fit. Validate it again." for page in validations.unusable
    ]
    if cautions:
        blocks += [Heading("Cautions for the authors, to settle before they submit"), *cautions]
    blocks += [Heading("Tables", starts_a_page=True), *(exhibit.block for exhibit in tables)]
    if pictures:
        blocks += [Heading("Figures", starts_a_page=True), *(exhibit.block for exhibit in pictures)]
    return [*blocks, *faults.messages]


def _passages(results: Results, cohorts: Sequence[Cohort]) -> Iterator[Passage]:
    yield from results_text(results)
    for model in answering(results):
        yield from (Passage("prediction", text) for text in bootstrap_results(model, _of_model(results, model)))
    for cohort in cohorts:
        yield Passage("prediction", validation_results(cohort, _of_model(results, cohort.model)))


def _of_model(results: Results, model: ModelResult) -> str:
    return f", for {quoted(model.name)}" if len(results.models) > 1 else ""


def _is_for_prediction(model: ModelResult, cohorts: Sequence[Cohort]) -> bool:
    """Return whether a model was validated, or is a formula with no named effect to be about."""
    is_validated = model.validation is not None or any(cohort.model.name == model.name for cohort in cohorts)
    return is_validated or (
        model.regression is not None and not model.named_effects and not model.regression.meta_analysis
    )


def _tables(results: Results, report_data: ReportData) -> Iterator[Exhibit]:
    """Yield every table that an export may have. Those that do not apply to the run are empty."""
    is_meta_analysis = bool(main_meta_analyses(results))
    if is_meta_analysis:
        yield from meta_tables(results)
    elif sample := report_data.characteristics:
        table = Table(characteristics_caption(sample, results), characteristics_table(sample, results))
        yield Exhibit("sample", "the characteristics of the sample", table)
    else:
        table = Table("The columns that were analysed", check_tables.column_table(results, report_data.columns))
        yield Exhibit("sample", "the columns that were analysed", table)
    yield Exhibit(
        "sample", "the flow from the data to the analysis", Table("From the data to the analysis", flow_table(results))
    )
    table = Table(
        imputation_tables.COLUMNS_CAPTION, imputation_tables.missing_column_table(results, names_methods=False)
    )
    yield Exhibit("missing", _MISSING, table)
    yield Exhibit(
        "missing", _MISSING, Table(imputation_tables.PATTERNS_CAPTION, imputation_tables.pattern_table(results))
    )
    table = Table(imputation_tables.COMPLETE_CASES_CAPTION, imputation_tables.complete_case_table(results, _MOST_ROWS))
    yield Exhibit("imputation", "the complete-case estimates beside the pooled ones", table)
    yield Exhibit("weights", _BALANCE, Table(weight_tables.BALANCE_CAPTION, weight_tables.balance_table(results)))
    table = Table(weight_tables.WEIGHTED_EFFECT_CAPTION, weight_tables.weighted_effect_table(results))
    yield Exhibit("answer", _ESTIMATES, table)
    for caption, by_arm in survival_tables.arm_tables(results):
        yield Exhibit("survival", _TIME_TO_EVENT, Table(caption, by_arm))
    table = Table("The time to the event, as observed", survival_tables.summary_table(results))
    yield Exhibit("survival", _TIME_TO_EVENT, table)
    table = Table(competing_caption(results), competing_table(results))
    yield Exhibit("survival", "the ratios for both events", table)
    if not is_meta_analysis:
        yield from (Exhibit("answer", _ESTIMATES, table) for table in crude_tables(results, report_data))
    if not is_only_pooled(results) and not all(map(_has_only_contrasts, answering(results))):
        yield Exhibit("answer", _ESTIMATES, _estimates(results))
    table = Table(model_effects_caption(results), model_effects_table(results))
    yield Exhibit("answer", "the estimates under each model", table)
    yield Exhibit("subgroups", _SUBGROUPS, Table(subgroup_caption(results), subgroup_effect_table(results)))
    table = Table("The expected number of units in each latent class", class_tables.class_table(results))
    yield Exhibit("models", "the sizes of the latent classes", table)
    if len(results.models) > 1:
        yield Exhibit("comparison", _COMPARISON, _comparison(results))
        yield Exhibit("comparison", _COMPARISON, Table("Tests of nested models", comparison_tables.step_table(results)))
        table = Table(
            "Performance, corrected for optimism by the bootstrap", prediction_tables.validation_table(results)
        )
        yield Exhibit("comparison", "each model's performance", table)
    yield Exhibit("assumptions", "the assumptions, and which were checked", assumption_table(results))


def _prediction_tables(results: Results, report_data: ReportData, cohorts: Sequence[Cohort]) -> Iterator[Exhibit]:
    """Yield the equation and the performance of each main model that is for prediction."""
    for model in answering(results):
        if not _is_for_prediction(model, cohorts):
            continue
        of_model = _of_model(results, model)
        if equation := report_data.models[results.position(model)].fitted_equation:
            for table in equation_tables(model, equation, of_model):
                yield Exhibit("prediction", "the model in full", table)
        own_cohorts = [cohort for cohort in cohorts if cohort.model.name == model.name]
        for table in performance_tables(model, own_cohorts, of_model):
            yield Exhibit("prediction", _PERFORMANCE, table)


def _has_only_contrasts(model: ModelResult) -> bool:
    """Return whether the table of estimates would only repeat the adjusted column of the table of predictors."""
    regression = model.regression
    if regression is None or model.posterior or interaction_tests(regression):
        return False
    return len(blocks_of(model)) == 1 and any(predictors_with_rows(regression.predictors.items()))


def _method(results: Results) -> str:
    is_by_reml = has_reml_estimates(results) and not results.is_imputed
    return "REML or maximum likelihood" if is_by_reml else estimation_name(results)


def _estimates(results: Results) -> Table:
    caption = f"Estimates by {_method(results)}"
    if any(model.posterior for model in answering(results)):
        caption += f" and in the {posterior_name(results)}"
    table = answer_table(results, _MOST_ROWS)
    notes = tuple(note.removesuffix(IF_CASE_CONTROL) for note in table.notes)  # advice to the author, not the reader
    columns = [
        heading.replace("%)", "% CrI)" if "posterior" in heading.lower() else "% CI)") for heading in table.columns
    ]
    return Table(caption, replace(table, columns=columns, notes=notes))


def _comparison(results: Results) -> Table:
    table = comparison_tables.short_ranking_table(results)
    key = [*model_key(results), "k is the number of parameters."]
    if any(column.startswith("Δ") for column in table.columns):
        key.append("Δ is the difference from the best.")
    return Table("Comparison of the models", replace(table, notes=(" ".join(key), *table.notes)))


class _FigureKind(NamedTuple):
    topic: str
    subject: str
    caption: str | None = None  # with {} for a panel's title; None if a panel's description is its caption
    legend: Sequence[LegendEntry] = ()  # a panel gets those entries that it draws


def _figure_kinds(results: Results, cohorts: Sequence[Cohort]) -> dict[str, _FigureKind]:
    """Return the figures that an export has, by their names in the gallery."""
    coverage = level_text(results.level)
    posterior = LegendEntry(capitalised(posterior_name(results)), canvas.POSTERIOR)
    kinds = {
        "weights": _FigureKind("weights", _BALANCE),
        "studies": _FigureKind("meta-analysis", "each study's estimate"),
        "funnel": _FigureKind("meta-analysis", "the funnel plot"),
        "survival": _FigureKind("survival", _TIME_TO_EVENT),
        "answer": _FigureKind(
            "answer",
            _ESTIMATES,
            f"Estimates with their {coverage} intervals: {{}}",
            [LegendEntry(capitalised(_method(results)), canvas.LIKELIHOOD), posterior],
        ),
        "subgroups": _FigureKind("subgroups", _SUBGROUPS),
        "ratio_curves": _FigureKind(
            "answer",
            _CURVES,
            f"The fitted curve for {{}}. The dot is the reference value, the band is a {coverage} "
            f"{interval_name('wald', results.is_imputed)} interval, and the ticks are at the percentiles of the data",
        ),
        "fitted_curves": _FigureKind(
            "answer",
            _CURVES,
            f"The {_what_is_fitted(results)} against {{}}, with its {coverage} interval. The other predictors are at "
            "their median or commonest value",
        ),
    }
    if any(meta.record.is_pooled for meta in main_meta_analyses(results)):
        del kinds["answer"]
    if any(_is_for_prediction(model, cohorts) for model in answering(results)):
        legend = [LegendEntry("As fitted", canvas.LIKELIHOOD), LegendEntry("Each row left out", canvas.POSTERIOR)]
        caption = "{}. Performance in the development data"
        if results.is_imputed:
            caption += ", in one of the completed tables"
        kinds["discrimination"] = _FigureKind("prediction", _PERFORMANCE, caption, legend)
    if not any(model.regression for model in results.models):
        legend = [
            LegendEntry("Profile likelihood", canvas.LIKELIHOOD),
            LegendEntry("Quadratic", canvas.WALD, "dashed"),
            LegendEntry("Prior", canvas.PRIOR, "dotted"),
            posterior,
        ]
        caption = "The likelihood of {}, scaled to a peak of one, with the prior and the posterior"
        kinds["curves"] = _FigureKind("answer", "the likelihood", caption, legend)
    return kinds


def _what_is_fitted(results: Results) -> str:
    regression = next((model.regression for model in answering(results)), None)
    if regression is None or regression.time is None:
        return "fitted mean"
    return f"predicted risk by {formula_words(regression).time(regression.time)}"


def _pictures(
    results: Results, report_data: ReportData, cohorts: Sequence[Cohort], faults: Faults
) -> Iterator[Exhibit]:
    """Yield the figures. `faults` gets a message for each that could not be drawn."""
    kinds = _figure_kinds(results, cohorts)
    panels = figures_of(results, _of_main_models(results, report_data), faults, *kinds)
    for name, kind in kinds.items():
        for panel in panels[name][:_MOST_PANELS]:
            legend = [entry for entry in kind.legend if panel.draws(entry.colour, entry.style)]
            caption = kind.caption.replace("{}", panel.title) if kind.caption else panel.description
            yield Exhibit(kind.topic, kind.subject, Picture(f"{caption.removesuffix('.')}.", panel, legend))
    for cohort in cohorts:
        for picture in cohort_pictures(cohort, _of_model(results, cohort.model)):
            yield Exhibit("prediction", _PERFORMANCE, picture)


def _of_main_models(results: Results, report_data: ReportData) -> ReportData:
    """Return the report data with nothing to draw for any model but the main ones."""
    main_names = {model.name for model in describing_models(results)}
    models = tuple(
        model_data if model.name in main_names else ModelReportData(equations=())
        for model, model_data in zip(results.models, report_data.models, strict=True)
    )
    return updated(report_data, models=models)
