"""What an export holds, whatever its format. All its text is plain, and a writer escapes every word of it."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Literal, NamedTuple

from workbench.common.faults import Faults
from workbench.report.export.characteristics_table import characteristics_caption, characteristics_table
from workbench.report.export.crude_tables import crude_tables
from workbench.report.export.methods import methods
from workbench.report.figures import canvas
from workbench.report.figures.gallery import figures_of
from workbench.report.names.model_labels import model_key
from workbench.report.names.numbers import level_text
from workbench.report.names.reading_order import exhibits_for_reading, for_reading
from workbench.report.tables import check_tables, comparison_tables, prediction_tables, regression_tables
from workbench.report.tables.answer import answer_table, answering
from workbench.report.tables.regression_tables import IF_CASE_CONTROL
from workbench.report.tables.text_table import TextTable
from workbench.results.records.base import updated
from workbench.results.records.report_data import ModelReportData, ReportData
from workbench.results.records.run_results import Results

_MOST_ROWS = 200
_MOST_PANELS = 4

type Key = tuple[
    str, str | None, Literal["solid", "dashed", "dotted"]
]  # of a legend: its words, its colour and its style


class Heading(NamedTuple):
    text: str
    level: int = 1
    starts_a_page: bool = False


class Table(NamedTuple):
    caption: str
    table: TextTable


class Picture(NamedTuple):
    caption: str
    panel: canvas.Panel
    keys: list[Key]


type Block = Heading | Table | Picture | str


def paper(saved: Results, saved_exhibits: ReportData) -> list[Block]:
    """To be called within the house style."""
    results, exhibits = for_reading(saved), exhibits_for_reading(saved, saved_exhibits)
    cautions: list[Block] = [*results.said("caution")]
    return [
        Heading(results.title, 0),
        Heading("Methods"),
        methods(results, exhibits),
        Heading("Results"),
        *results.said("result"),
        *[Heading("Cautions for the authors, to settle before they submit")] * bool(cautions),
        *cautions,
        Heading("Tables", starts_a_page=True),
        *(table for table in _tables(results, exhibits) if table.table),
        *_pictures(results, exhibits),
    ]


def _tables(results: Results, exhibits: ReportData) -> Iterator[Table]:
    if described := exhibits.characteristics:
        yield Table(characteristics_caption(described, results), characteristics_table(described, results))
    else:
        yield Table("The columns that were analysed", check_tables.column_table(exhibits.columns))
    yield from (Table(*found) for found in crude_tables(results, exhibits))
    estimates = answer_table(results, _MOST_ROWS)
    yield Table(
        "Estimates by maximum likelihood" + " and in the posterior" * any(m.posterior for m in answering(results)),
        replace(estimates, notes=tuple(note.removesuffix(IF_CASE_CONTROL) for note in estimates.notes)),
    )
    yield Table("Time to the event, by Kaplan and Meier", regression_tables.median_table(results))
    if len(results.models) > 1:
        compared = comparison_tables.short_ranking_table(results)
        key = ["k is the number of parameters."]
        key += ["Δ is the difference from the best."] * any(column.startswith("Δ") for column in compared.columns)
        notes = " ".join([*model_key(results), *key]), *compared.notes
        yield Table("Comparison of the models", replace(compared, notes=notes))
    yield Table("Tests of nested models", comparison_tables.step_table(results))
    yield Table("Performance, corrected for optimism by the bootstrap", prediction_tables.validation_table(results))


def _pictures(results: Results, exhibits: ReportData) -> list[Block]:
    level, leaders = level_text(results.level), {model.name for model in answering(results)}
    shown = [
        own if model.name in leaders else ModelReportData(equations=())
        for model, own in zip(results.models, exhibits.models, strict=True)
    ]
    both: list[Key] = [("Maximum likelihood", canvas.LIKELIHOOD, "solid"), ("Posterior", canvas.POSTERIOR, "solid")]
    kinds: dict[str, tuple[str, list[Key]]] = {
        "answer": (f"Estimates with their {level} intervals", both),
        "survival": (
            "Kaplan–Meier curves and the fitted ones, with the numbers at risk",
            [("Kaplan–Meier", None, "solid"), ("Fitted", None, "dashed")],
        ),
        "fitted_curves": (
            f"The fitted mean with its {level} interval, the other predictors being at their median or commonest value",
            [],
        ),
    }
    if not any(model.regression for model in results.models):
        keys: list[Key] = [
            ("Profile likelihood", canvas.LIKELIHOOD, "solid"),
            ("Quadratic", canvas.WALD, "dashed"),
            ("Prior", canvas.PRIOR, "dotted"),
            both[1],
        ]
        kinds["curves"] = ("The likelihood, scaled to a peak of one, with the prior and the posterior", keys)
    faults = Faults()
    figures = figures_of(results, updated(exhibits, models=tuple(shown)), faults, *kinds)
    pictures = [
        Picture(f"{caption}: {panel.title}", panel, [key for key in keys if panel.draws(*key[1:])])
        for kind, (caption, keys) in kinds.items()
        for panel in figures[kind][:_MOST_PANELS]
    ]
    return [*[Heading("Figures", starts_a_page=True)] * bool(pictures), *pictures, *faults.messages]
