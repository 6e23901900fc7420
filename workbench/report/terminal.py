"""A run as text."""

import io
import re
from collections.abc import Callable
from functools import partial

from rich import box
from rich.console import Console
from rich.measure import Measurement
from rich.padding import Padding
from rich.table import Table as RichTable
from rich.text import Text

from workbench.plain import plain
from workbench.report import effect_tables, prediction_tables, regression_tables, survival, tables
from workbench.report.cohort import score_table
from workbench.report.tables import TextTable
from workbench.results.cohort import CohortScores
from workbench.results.records import Finding, Results
from workbench.words import quoted

_MOST_ROWS = 40


def _say(console: Console, text: str, style: str = "", indent: int = 0) -> None:
    console.print(Padding(Text(plain(text), style), (0, 0, 0, indent), expand=False))


def _print_table(console: Console, title: str, table: TextTable) -> None:
    if table:
        console.print()
        _say(console, title, "bold")
        for part in _fitting(table, console):
            console.print(_rich(part))
        for note in table.notes:
            _say(console, note, "dim")


def _print_sentences(console: Console, title: str, sentences: list[str], style: str = "") -> None:
    if sentences:
        console.print()
        _say(console, title, f"bold {style}")
        for sentence in sentences:
            _say(console, sentence, indent=2)


def _print_findings(console: Console, findings: tuple[Finding, ...]) -> None:
    for kind, title, style in (("result", "Findings", ""), ("caution", "Take care", "yellow")):
        _print_sentences(console, title, [finding.text for finding in findings if finding.kind == kind], style)


def print_run(results: Results, console: Console) -> None:
    say = partial(_say, console)
    say(results.title, "bold")
    if data := results.data:
        say(f"{data.source}: {data.rows_used:,} of {data.rows_read:,} rows used.", "dim")
    for sentence in regression_tables.coding(results):
        say(sentence, "dim")
    for title, table in (
        ("The effect in question", effect_tables.effect_table(results)),
        ("Estimates", tables.estimate_table(results, _MOST_ROWS)),
        ("Ratios", regression_tables.ratio_table(results, _MOST_ROWS)),
        ("Hazard ratios", regression_tables.hazard_ratio_table(results, _MOST_ROWS)),
        ("Time to the event, by Kaplan and Meier", survival.median_table(results)),
        ("Effects within subgroups", regression_tables.subgroup_table(results)),
        ("Average risks", regression_tables.risk_table(results)),
        ("Terms", regression_tables.term_table(results)),
        ("Models", tables.ranking_table(results)),
        ("Likelihood ratio tests", tables.test_table(results)),
        ("Corrected for optimism", prediction_tables.validation_table(results)),
        ("Coverage in simulation", prediction_tables.coverage_table(results, _MOST_ROWS)),
    ):
        _print_table(console, title, table)
    not_tested = [f"{' and '.join(pair.models)}: {pair.reason}" for pair in results.not_compared]
    _print_sentences(console, "Not tested", not_tested[:_MOST_ROWS])
    _print_sentences(console, "Refits", prediction_tables.refit_notes(results))
    _print_findings(console, results.findings)


def _printed(write: Callable[[Console], None], width: int) -> str:
    page = io.StringIO()
    write(Console(file=page, width=width, color_system=None, force_jupyter=False))
    return re.sub(r" +$", "", page.getvalue(), flags=re.MULTILINE)


def as_text(results: Results) -> str:
    # The command line has said these already, on standard error.
    notes = [
        *(results.data.notes if results.data else ()),
        *(f"{m.name}: {note}" for m in results.models for note in m.notes),
    ]
    return _printed(partial(print_run, results), 120) + "".join(f"\n{plain(note)}" for note in notes)


def cohort_text(scores: CohortScores) -> str:
    def write(console: Console) -> None:
        _say(console, f"{quoted(scores.model)} on {scores.source}")
        _print_table(console, "Scores", score_table(scores))
        _print_findings(console, scores.findings)

    return _printed(write, 80)


def _rich(table: TextTable) -> RichTable:
    rich = RichTable(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    for i, column in enumerate(table.columns):
        is_text = i < table.text_columns
        rich.add_column(
            Text(column),
            justify="left" if is_text else "right",
            no_wrap=not is_text,
            overflow="fold",
            max_width=36 if is_text else None,
        )
    is_grouped = any(len(row) == 1 for row in table.rows)
    for row in table.rows:
        first = Text(plain(row[0]), "bold") if len(row) == 1 else Text("  " * is_grouped + plain(row[0]))
        rich.add_row(first, *(Text(plain(cell)) for cell in row[1:]))
    return rich


def _fitting(table: TextTable, console: Console) -> list[TextTable]:
    """A table too wide for the terminal, as several side-by-side pieces of it: a number is never cut short."""

    def piece(columns: list[int]) -> TextTable:
        rows = [[row[i] for i in columns] if len(row) > 1 else row for row in table.rows]
        return TextTable([table.columns[i] for i in columns], rows, table.text_columns)

    labels, pieces = list(range(table.text_columns)), list[list[int]]([[]])
    for i in range(table.text_columns, len(table.columns)):
        width = Measurement.get(
            console, console.options.update_width(10_000), _rich(piece([*labels, *pieces[-1], i]))
        ).maximum
        if width > console.width and pieces[-1]:
            pieces.append([])
        pieces[-1].append(i)
    return [piece(labels + columns) for columns in pieces]
