"""A run as text: its findings, and the tables that `sections` declares for the terminal."""

import io
import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from rich.console import Console
from rich.text import Text

from workbench.common.words import terminal_safe
from workbench.report.findings.refit_findings import refit_notes
from workbench.report.names.contrast_words import coding_notes
from workbench.report.names.model_labels import model_key
from workbench.report.names.quantity_names import scale_notes
from workbench.report.names.reading_order import for_reading
from workbench.report.names.score_names import cohort_title
from workbench.report.section_parts import Report, worded
from workbench.report.sections import ANSWER, SECTIONS, printed_tables, section_of
from workbench.report.tables.answer import without_tests
from workbench.report.tables.prediction_tables import cohort_table
from workbench.report.tables.row_flow import flow_in_brief
from workbench.report.tables.text_table import TextTable
from workbench.report.text_layout import table_lines, table_width
from workbench.results.records.cohort_scores import CohortScores
from workbench.results.records.run_results import Finding, Results

_MOST_ROWS = 40
_MOST_ANSWER_ROWS_IN_SUMMARY = 12
# The widths of text that is returned, and not printed to a terminal.
_SUMMARY_WIDTH = 80
_DETAILS_WIDTH = 120


def print_run(saved: Results, console: Console, details: bool) -> None:
    """Print a run's findings and its main tables or, with `details`, every table."""
    results = for_reading(saved)
    report = Report(results, _MOST_ROWS, most_answer_rows=_MOST_ROWS if details else _MOST_ANSWER_ROWS_IN_SUMMARY)
    _print_text(console, results.title, "bold")
    if data := results.data:
        _print_text(console, f"{data.source}: {flow_in_brief(data)}", "dim")
    _print_findings(console, results.findings)
    unprinted = {section.anchor: results.findings_in(section.anchor) for section in SECTIONS}
    for declared, printed in printed_tables(details):
        table = declared.build(report)
        if declared is ANSWER:
            table = _narrowed_answer(table, console.width)
        if printed.most_rows:
            table = table.first_rows(printed.most_rows)
        _print_table(console, worded(printed.title, report), table)
        if table:
            _print_beside_table(console, unprinted.pop(section_of(declared).anchor, []))
        if declared is ANSWER and details:  # the tables that follow are of coefficients, which need this key
            _print_sentences(console, "Coding", [*model_key(results), *coding_notes(results), *scale_notes(results)])
    others = [finding.text for findings in unprinted.values() for finding in findings]
    _print_sentences(console, "Other findings", others)
    if details:
        not_tested = [f"{' and '.join(pair.models)}: {pair.reason}" for pair in results.not_compared]
        _print_sentences(console, "Not tested", not_tested[:_MOST_ROWS])
        _print_sentences(console, "Refits", refit_notes(results))


def as_text(results: Results, details: bool) -> str:
    """Return what `print_run` prints, followed by the notes that the command line gives on standard error."""
    notes = list(results.data.notes) if results.data else []
    notes += [f"{model.name}: {note}" for model in results.models for note in model.notes]
    text = _captured(partial(print_run, results, details=details), _DETAILS_WIDTH if details else _SUMMARY_WIDTH)
    return text + "".join(f"\n{terminal_safe(note)}" for note in notes)


def cohort_text(scores: CohortScores, results: Results) -> str:
    """Return the scores and the findings of a saved fit on other rows."""

    def write(console: Console) -> None:
        _print_text(console, cohort_title(scores, results))
        _print_table(console, "Scores", cohort_table(scores))
        _print_findings(console, scores.findings)

    return _captured(write, _SUMMARY_WIDTH)


def _captured(write: Callable[[Console], None], width: int) -> str:
    file = io.StringIO()
    write(Console(file=file, width=width, color_system=None, force_jupyter=False))
    return re.sub(r" +$", "", file.getvalue(), flags=re.MULTILINE)


def _print_text(console: Console, text: str, style: str = "", indent: str = "") -> None:
    for line in Text(terminal_safe(text), style).wrap(console, max(console.width - len(indent), 1)):
        console.print(Text(indent + line.plain.rstrip(), style))


def _print_sentences(console: Console, title: str, sentences: list[str], style: str = "") -> None:
    if not sentences:
        return
    console.print()
    _print_text(console, title, f"bold {style}")
    for sentence in sentences:
        _print_text(console, sentence, indent="  ")


def _print_findings(console: Console, findings: tuple[Finding, ...]) -> None:
    """Print the answer, the cautions and the assumptions."""
    answers = [finding.text for finding in findings if finding.kind == "result" and finding.section is None]
    _print_sentences(console, "Findings", answers)
    _print_sentences(console, "Cautions", [finding.text for finding in findings if finding.kind == "caution"], "yellow")
    _print_sentences(console, "Assumptions", [finding.text for finding in findings if finding.verdict])


def _print_beside_table(console: Console, findings: list[Finding]) -> None:
    if findings:
        console.print()
    for finding in findings:
        _print_text(console, finding.text, indent="  ")


def _print_table(console: Console, title: str, table: TextTable) -> None:
    if not table:
        return
    console.print()
    _print_text(console, title, "bold")
    for line in table_lines(table, console.width):
        console.print(Text(line.text, line.style), no_wrap=True, overflow="ignore", crop=False)
    for note in table.notes:
        _print_text(console, note, "dim")


def _narrowed_answer(answer: TextTable, width: int) -> TextTable:
    """Return the main table with only its first note, and made narrower if its rows' names would be cut.

    First its intervals are written with commas. If that is not enough it loses its tests, which the findings have.
    """
    if answer and table_width(answer) > width:
        answer = _with_commas(answer)
    if "p" in answer.columns[2:] and table_width(answer) > width:
        answer = without_tests(answer)
    return replace(answer, notes=answer.notes[:1])


def _with_commas(answer: TextTable) -> TextTable:
    def shorter(cell: str) -> str:
        # The interval of a number needed to treat may have three ends, and keeps its words.
        return cell.replace(" to ", ", ") if cell.count(" to ") == 1 else cell

    if any("," in cell for _, *cells in answer.rows for cell in cells):  # a comma already marks thousands
        return answer
    return replace(answer, rows=[[label, *map(shorter, cells)] for label, *cells in answer.rows])
