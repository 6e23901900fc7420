"""This module chooses what an export holds, whatever its format: methods, results, cautions, tables and figures."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from workbench.common.errors import Faults
from workbench.common.words import quoted
from workbench.report.export.blocks import Block, Heading, LegendEntry, Picture, Table
from workbench.report.export.characteristics_table import characteristics_caption, characteristics_table
from workbench.report.export.crude_tables import crude_tables
from workbench.report.export.equation_tables import equation_tables
from workbench.report.export.meta_paper import is_only_pooled, meta_tables
from workbench.report.export.methods.paragraphs import methods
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
from workbench.report.names.model_labels import model_key
from workbench.report.names.numbers import level_text
from workbench.report.names.reading_order import for_reading, report_data_for_reading
from workbench.report.names.reported_tests import interaction_tests
from workbench.report.tables import check_tables, class_tables, comparison_tables, prediction_tables, survival_tables
from workbench.report.tables.answer import answer_table, answering, blocks_of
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
    for heading, paragraph in methods(results, report_data, cohorts).items():
        blocks += [Heading(heading, depth=2), paragraph]
    blocks += [Heading("Results"), *results_text(results)]
    blocks += [text for model in answering(results) for text in bootstrap_results(model, _of_model(results, model))]
    blocks += [validation_results(cohort, _of_model(results, cohort.model)) for cohort in cohorts]
    cautions = list(notes_for_authors(results, report_data, scored))
    cautions += [
        f"{page} is left out, since it is not of this fit. Validate it again." for page in validations.unusable
    ]
    if cautions:
        blocks += [Heading("Cautions for the authors, to settle before they submit"), *cautions]
    blocks.append(Heading("Tables", starts_a_page=True))
    tables = [*_tables(results, report_data), *_prediction_tables(results, report_data, cohorts)]
    blocks += [block for block in (*tables, assumption_table(results)) if block.table]
    blocks += _pictures(results, report_data, cohorts)
    return blocks


def _of_model(results: Results, model: ModelResult) -> str:
    return f", for {quoted(model.name)}" if len(results.models) > 1 else ""


def _is_for_prediction(model: ModelResult, cohorts: Sequence[Cohort]) -> bool:
    """Return whether a model was validated, or is a formula with no named effect to be about."""
    is_validated = model.validation is not None or any(cohort.model.name == model.name for cohort in cohorts)
    return is_validated or (
        model.regression is not None and not model.named_effects and not model.regression.meta_analysis
    )


def _tables(results: Results, report_data: ReportData) -> Iterator[Table]:
    """Yield every table that an export may have. Those that do not apply to the run are empty."""
    is_meta_analysis = bool(main_meta_analyses(results))
    if is_meta_analysis:
        yield from meta_tables(results)
    elif sample := report_data.characteristics:
        yield Table(characteristics_caption(sample, results), characteristics_table(sample, results))
    else:
        yield Table("The columns that were analysed", check_tables.column_table(results, report_data.columns))
    yield Table("From the data to the analysis", flow_table(results))
    yield from (Table(caption, table) for caption, table in survival_tables.arm_tables(results))
    yield Table("The time to the event, as observed", survival_tables.summary_table(results))
    if not is_meta_analysis:
        yield from crude_tables(results, report_data)
    if not is_only_pooled(results) and not all(map(_has_only_contrasts, answering(results))):
        yield _estimates(results)
    yield Table(competing_caption(results), competing_table(results))
    yield Table(model_effects_caption(results), model_effects_table(results))
    yield Table(subgroup_caption(results), subgroup_effect_table(results))
    yield Table("The expected number of units in each latent class", class_tables.class_table(results))
    if len(results.models) > 1:
        yield _comparison(results)
    yield Table("Tests of nested models", comparison_tables.step_table(results))
    if len(results.models) > 1:
        yield Table("Performance, corrected for optimism by the bootstrap", prediction_tables.validation_table(results))


def _prediction_tables(results: Results, report_data: ReportData, cohorts: Sequence[Cohort]) -> Iterator[Table]:
    """Yield the equation and the performance of each main model that is for prediction."""
    for model in answering(results):
        if not _is_for_prediction(model, cohorts):
            continue
        if equation := report_data.models[results.position(model)].fitted_equation:
            yield from equation_tables(model, equation, _of_model(results, model))
        own_cohorts = [cohort for cohort in cohorts if cohort.model.name == model.name]
        yield from performance_tables(model, own_cohorts, _of_model(results, model))


def _has_only_contrasts(model: ModelResult) -> bool:
    """Return whether the table of estimates would only repeat the adjusted column of the table of predictors."""
    regression = model.regression
    if regression is None or model.posterior or interaction_tests(regression):
        return False
    return len(blocks_of(model)) == 1 and any(predictors_with_rows(regression.predictors.items()))


def _estimates(results: Results) -> Table:
    caption = "Estimates by maximum likelihood"
    if any(model.posterior for model in answering(results)):
        caption += " and in the posterior"
    table = answer_table(results, _MOST_ROWS)
    notes = tuple(note.removesuffix(IF_CASE_CONTROL) for note in table.notes)  # advice to the author, not the reader
    columns = [
        heading.replace("%)", "% CrI)" if heading.startswith("Posterior") else "% CI)") for heading in table.columns
    ]
    return Table(caption, replace(table, columns=columns, notes=notes))


def _comparison(results: Results) -> Table:
    table = comparison_tables.short_ranking_table(results)
    key = [*model_key(results), "k is the number of parameters."]
    if any(column.startswith("Δ") for column in table.columns):
        key.append("Δ is the difference from the best.")
    return Table("Comparison of the models", replace(table, notes=(" ".join(key), *table.notes)))


class _FigureKind(NamedTuple):
    caption: str | None  # None if a panel's description is its caption
    legend: list[LegendEntry]  # a panel gets those entries that it draws


def _figure_kinds(results: Results, cohorts: Sequence[Cohort]) -> dict[str, _FigureKind]:
    """Return the figures that an export has, by their names in the gallery."""
    coverage = level_text(results.level)
    posterior = LegendEntry("Posterior", canvas.POSTERIOR)
    kinds = {
        "studies": _FigureKind(None, []),
        "funnel": _FigureKind(None, []),
        "survival": _FigureKind(None, []),
        "answer": _FigureKind(
            f"Estimates with their {coverage} intervals",
            [LegendEntry("Maximum likelihood", canvas.LIKELIHOOD), posterior],
        ),
        "subgroups": _FigureKind(None, []),
        "ratio_curves": _FigureKind(
            f"The fitted curve against a reference value (the dot), with its {coverage} Wald interval and ticks at the "
            "percentiles of the data",
            [],
        ),
        "fitted_curves": _FigureKind(
            f"The {_what_is_fitted(results)} with its {coverage} interval, the other predictors being at their median "
            "or commonest value",
            [],
        ),
    }
    if any(meta.record.is_pooled for meta in main_meta_analyses(results)):
        del kinds["answer"]
    if any(_is_for_prediction(model, cohorts) for model in answering(results)):
        legend = [LegendEntry("As fitted", canvas.LIKELIHOOD), LegendEntry("Each row left out", canvas.POSTERIOR)]
        kinds["discrimination"] = _FigureKind("Performance in the development data", legend)
    if not any(model.regression for model in results.models):
        legend = [
            LegendEntry("Profile likelihood", canvas.LIKELIHOOD),
            LegendEntry("Quadratic", canvas.WALD, "dashed"),
            LegendEntry("Prior", canvas.PRIOR, "dotted"),
            posterior,
        ]
        kinds["curves"] = _FigureKind(
            "The likelihood, scaled to a peak of one, with the prior and the posterior", legend
        )
    return kinds


def _what_is_fitted(results: Results) -> str:
    regression = next((model.regression for model in answering(results)), None)
    if regression is None or regression.time is None:
        return "fitted mean"
    return f"predicted risk by {formula_words(regression).time(regression.time)}"


def _pictures(results: Results, report_data: ReportData, cohorts: Sequence[Cohort]) -> list[Block]:
    """Return the section of figures, and a message for each that could not be drawn."""
    kinds = _figure_kinds(results, cohorts)
    faults = Faults()
    panels = figures_of(results, _of_main_models(results, report_data), faults, *kinds)
    blocks: list[Block] = []
    for name, kind in kinds.items():
        for panel in panels[name][:_MOST_PANELS]:
            legend = [entry for entry in kind.legend if panel.draws(entry.colour, entry.style)]
            caption = f"{panel.title}. {kind.caption}" if kind.caption else panel.description
            blocks.append(Picture(f"{caption.removesuffix('.')}.", panel, legend))
    blocks += [picture for cohort in cohorts for picture in cohort_pictures(cohort, _of_model(results, cohort.model))]
    if blocks:
        blocks.insert(0, Heading("Figures", starts_a_page=True))
    return [*blocks, *faults.messages]


def _of_main_models(results: Results, report_data: ReportData) -> ReportData:
    """Return the report data with nothing to draw for any model but the main ones."""
    main_names = {model.name for model in describing_models(results)}
    models = tuple(
        model_data if model.name in main_names else ModelReportData(equations=())
        for model, model_data in zip(results.models, report_data.models, strict=True)
    )
    return updated(report_data, models=models)
