"""A run as text."""

import io
import re
from bisect import bisect
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

from rich.cells import cell_len, set_cell_size
from rich.console import Console
from rich.text import Text

from workbench.common.words import plain
from workbench.report.findings.cohort_findings import model_words, score_table
from workbench.report.names.model_labels import model_key
from workbench.report.names.quantity_names import scale_notes
from workbench.report.names.reading_order import for_reading
from workbench.report.tables import effect_tables, model_tables, prediction_tables, regression_tables, survival_tables
from workbench.report.tables.answer import answer_table
from workbench.report.tables.model_tables import TextTable
from workbench.results.records.cohort_scores import CohortScores
from workbench.results.records.run_results import Finding, Results

_MOST_ROWS, _MOST_ANSWERED = 40, 12
_LEAST_LABEL = 20  # letters that a row's name keeps, however narrow the terminal
_GAP = 2


def _say(console: Console, text: str, style: str = "", indent: int = 0) -> None:
    for line in Text(plain(text), style).wrap(console, max(console.width - indent, 1)):
        console.print(Text(" " * indent + line.plain.rstrip(), style))


def _print_table(console: Console, title: str, table: TextTable) -> None:
    if table:
        console.print()
        _say(console, title, "bold")
        for part in _fitting(table, console.width):
            for line, style in _lines(part, console.width):
                console.print(Text(line, style), no_wrap=True, overflow="ignore", crop=False)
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


def print_run(saved: Results, console: Console, details: bool) -> None:
    results, say = for_reading(saved), partial(_say, console)
    say(results.title, "bold")
    if data := results.data:
        say(f"{data.source}: {data.rows_used:,} of {data.rows_read:,} rows used.", "dim")
    _print_findings(console, results.findings)
    answer = _narrowed(answer_table(results, _MOST_ROWS if details else _MOST_ANSWERED), console.width)
    _print_table(console, "Estimates", replace(answer, notes=answer.notes[:1]))
    if details:
        _print_details(console, results)
        return
    if len(results.models) > 1:
        _print_table(console, "Models", _first_rows(model_tables.comparison_table(results), _MOST_ROWS))
        _print_table(console, "Tests", _first_rows(model_tables.step_table(results), _MOST_ANSWERED))


def _narrowed(answer: TextTable, room: int) -> TextTable:
    """To keep its names whole: with commas in its intervals, and then without its tests, which the findings have."""
    cells = [cell for row in answer.rows for cell in row[1:]]
    if answer and _width(answer) > room and not any("," in cell for cell in cells):
        rows = [
            [row[0], *(cell.replace(" to ", ", ", cell.count(" to ") == 1) for cell in row[1:])] for row in answer.rows
        ]
        answer = replace(answer, rows=rows)
    if "p" not in answer.columns[2:] or _width(answer) <= room:
        return answer
    answer = answer.only(range(len(answer.columns) - 1))
    notes = (
        *(note for note in answer.notes if not note.startswith("p tests")),
        "The report has room for the p-values.",
    )
    return replace(answer, rows=[row for row in answer.rows if len(row) == 1 or any(row[1:])], notes=notes)


def _first_rows(table: TextTable, most: int) -> TextTable:
    rest = len(table.rows) - most
    return replace(table, rows=[*table.rows[:most], [f"… and {rest:,} more"]]) if rest > 0 else table


def _print_details(console: Console, results: Results) -> None:
    _print_sentences(
        console, "Coding", [*model_key(results), *regression_tables.coding(results), *scale_notes(results)]
    )
    for title, table in (
        ("The effect in question", effect_tables.effect_table(results)),
        ("Every parameter", model_tables.estimate_table(results, _MOST_ROWS)),
        ("Ratios", regression_tables.ratio_table(results, _MOST_ROWS)),
        ("Hazard ratios", regression_tables.hazard_ratio_table(results, _MOST_ROWS)),
        ("Time to the event, by Kaplan and Meier", survival_tables.median_table(results)),
        ("Effects within subgroups", regression_tables.subgroup_table(results)),
        ("Average risks", regression_tables.risk_table(results)),
        ("Terms", regression_tables.term_table(results)),
        ("Models", model_tables.ranking_table(results)),
        ("Likelihood ratio tests", model_tables.test_table(results)),
        ("Bayes factors", model_tables.bayes_factor_table(results)),
        ("Checks of fit", model_tables.check_table(results)),
        ("Is one ratio enough?", survival_tables.proportionality_table(results)),
        ("Sandwich standard errors", model_tables.robust_table(results, _MOST_ROWS)),
        ("Laplace's approximation", model_tables.laplace_table(results, _MOST_ROWS)),
        ("Corrected for optimism", prediction_tables.validation_table(results)),
        ("Coverage in simulation", prediction_tables.coverage_table(results, _MOST_ROWS)),
        ("The search", model_tables.search_table(results)),
        ("The sampler", model_tables.sampler_table(results)),
    ):
        _print_table(console, title, table)
    not_tested = [f"{' and '.join(pair.models)}: {pair.reason}" for pair in results.not_compared]
    _print_sentences(console, "Not tested", not_tested[:_MOST_ROWS])
    _print_sentences(console, "Refits", prediction_tables.refit_notes(results))


def _printed(write: Callable[[Console], None], width: int) -> str:
    page = io.StringIO()
    write(Console(file=page, width=width, color_system=None, force_jupyter=False))
    return re.sub(r" +$", "", page.getvalue(), flags=re.MULTILINE)


def as_text(results: Results, details: bool) -> str:
    # The command line has said these already, on standard error.
    notes = [
        *(results.data.notes if results.data else ()),
        *(f"{m.name}: {note}" for m in results.models for note in m.notes),
    ]
    return _printed(partial(print_run, results, details=details), 120 if details else 80) + "".join(
        f"\n{plain(note)}" for note in notes
    )


def cohort_text(scores: CohortScores, results: Results) -> str:
    def write(console: Console) -> None:
        _say(console, f"{model_words(scores, results)} on {scores.source}")
        _print_table(console, "Scores", score_table(scores))
        _print_findings(console, scores.findings)

    return _printed(write, 80)


def _widths(table: TextTable) -> list[int]:
    """A heading may take two lines, and a row never does."""
    rows, indent = [row for row in table.rows if len(row) > 1], _GAP * any(len(row) == 1 for row in table.rows)
    return [
        max(*(cell_len(_flat(row[i])) + indent * (not i) for row in rows), *map(cell_len, _halves(column)))
        for i, column in enumerate(table.columns)
    ]


def _halves(heading: str) -> tuple[str, str]:
    first, _, last = heading.rpartition(" ") if len(heading) > 16 else ("", "", heading)
    return first, last


def _flat(text: str) -> str:
    return plain(" ".join(text.split()))


def _width(table: TextTable, label: int = 10_000) -> int:
    widths = (min(width, label) if i < table.text_columns else width for i, width in enumerate(_widths(table)))
    return sum(widths) + _GAP * (len(table.columns) - 1)


def _cut(text: str, width: int) -> str:
    """Names that begin alike differ at their ends."""
    if cell_len(text) <= width:
        return text
    head = set_cell_size(text, width // 2)
    return f"{head}…{set_cell_size(text[::-1], width - 1 - width // 2)[::-1]}"


def _lines(table: TextTable, room: int) -> Iterator[tuple[str, str]]:
    """Each with its style."""
    label = max(_LEAST_LABEL, bisect(range(room), room, key=partial(_width, table)) - 1)
    widths = [min(width, label) if i < table.text_columns else width for i, width in enumerate(_widths(table))]
    indent = " " * _GAP * any(len(row) == 1 for row in table.rows)

    def line(cells: Sequence[str]) -> str:
        texts = [_cut(cell, width) for cell, width in zip(cells, widths, strict=True)]
        pads = (" " * (width - cell_len(text)) for text, width in zip(texts, widths, strict=True))
        both = enumerate(zip(texts, pads, strict=True))
        return (
            (" " * _GAP).join(text + pad if i < table.text_columns else pad + text for i, (text, pad) in both).rstrip()
        )

    yield from ((line(cells), "") for cells in zip(*map(_halves, table.columns), strict=True) if any(cells))
    yield "─" * (sum(widths) + _GAP * (len(widths) - 1)), "dim"
    for first, *rest in ([_flat(cell) for cell in row] for row in table.rows):
        yield (line([indent + first, *rest]), "") if rest else (_cut(first, room), "bold")


def _fitting(table: TextTable, room: int) -> list[TextTable]:
    """A table too wide for the terminal, as several side-by-side pieces of it: a number is never cut short."""
    labels, pieces = list(range(table.text_columns)), list[list[int]]([[]])
    for i in range(table.text_columns, len(table.columns)):
        if pieces[-1] and _width(table.only([*labels, *pieces[-1], i]), _LEAST_LABEL) > room:
            pieces.append([])
        pieces[-1].append(i)
    return [table.only(labels + columns) for columns in pieces]
