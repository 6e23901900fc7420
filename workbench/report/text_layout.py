"""A table laid out in fixed-width text, for a terminal of any width.

A number is never cut short. Where a table is too wide, its names take two lines or are shortened, and if that is not
enough its columns are printed in several pieces, one beneath another. Widths are in a terminal's cells, of which some
letters take two.
"""

from bisect import bisect
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rich.cells import cell_len, set_cell_size

from workbench.common.words import terminal_safe
from workbench.report.tables.text_table import TextTable, is_heading

_GAP = "  "  # between columns, and before a row that has a heading
_LEAST_NAME_WIDTH = 20  # that a column of words keeps, however narrow the terminal
_LONG_HEADING = 16  # a column's heading of more letters takes two lines


class Line(NamedTuple):
    """A line of a table, with its style as Rich names it."""

    text: str
    style: str = ""


def table_lines(table: TextTable, width: int) -> Iterator[Line]:
    """Yield a table's lines for a terminal of this width, without its notes."""
    for piece in _pieces(table, width):
        yield from _lines(piece, width)


def table_width(table: TextTable, name_width: int | None = None) -> int:
    """Return a table's width, with its columns of words whole or cut to `name_width`."""
    return sum(_column_widths(table, name_width)) + len(_GAP) * (len(table.columns) - 1)


def _pieces(table: TextTable, width: int) -> list[TextTable]:
    """Return the table as pieces that each fit the width. Every piece repeats the columns of words."""
    names = list(range(table.text_columns))
    pieces: list[list[int]] = [[]]
    for column in range(table.text_columns, len(table.columns)):
        if pieces[-1] and table_width(table.only([*names, *pieces[-1], column]), _LEAST_NAME_WIDTH) > width:
            pieces.append([])
        pieces[-1].append(column)
    return [table.only(names + columns) for columns in pieces]


def _lines(table: TextTable, width: int) -> Iterator[Line]:
    widest_that_fits = bisect(range(width), width, key=lambda name_width: table_width(table, name_width)) - 1
    widths = _column_widths(table, max(_LEAST_NAME_WIDTH, widest_that_fits))
    for headings in zip(*map(_heading_lines, table.columns), strict=True):
        if any(headings):
            yield Line(_aligned(headings, widths, table.text_columns))
    yield Line("─" * (sum(widths) + len(_GAP) * (len(widths) - 1)), "dim")
    indent = _indent(table)
    for row in table.rows:
        first, *rest = map(_on_one_line, row)
        if is_heading(row):
            yield Line(_cut(first, width), "bold")
        else:
            *opening, last = _name_lines(first, widths[0] - len(indent))
            yield from (Line(indent + line) for line in opening)
            yield Line(_aligned([indent + last, *rest], widths, table.text_columns))


def _name_lines(name: str, width: int) -> list[str]:
    """Return a row's name as two lines if it is too wide for one and its words fit those, and otherwise as it is."""
    if cell_len(name) > width:
        words = name.split(" ")
        breaks = range(len(words) - 1, 0, -1)
        after_commas = [count for count in breaks if words[count - 1].endswith(",")]
        for count in (*after_commas, *breaks):
            lines = [" ".join(words[:count]), _GAP + " ".join(words[count:])]
            if max(map(cell_len, lines)) <= width:
                return lines
    return [name]


def _indent(table: TextTable) -> str:
    return _GAP if any(map(is_heading, table.rows)) else ""


def _column_widths(table: TextTable, name_width: int | None) -> list[int]:
    rows = [row for row in table.rows if not is_heading(row)]
    widths = []
    for column, heading in enumerate(table.columns):
        cells = max((cell_len(_on_one_line(row[column])) for row in rows), default=0)
        if column == 0:
            cells += len(_indent(table))
        width = max(cells, *map(cell_len, _heading_lines(heading)))
        if column < table.text_columns and name_width is not None:
            width = min(width, name_width)
        widths.append(width)
    return widths


def _heading_lines(heading: str) -> tuple[str, str]:
    """Return a column's heading as two lines, of which the first is empty unless the heading is long."""
    if len(heading) <= _LONG_HEADING:
        return "", heading
    first, _, last = heading.rpartition(" ")
    return first, last


def _on_one_line(text: str) -> str:
    return terminal_safe(" ".join(text.split()))


def _cut(text: str, width: int) -> str:
    """Return a text with its middle left out if it is too wide, since names that begin alike differ at their ends."""
    if cell_len(text) <= width:
        return text
    head = set_cell_size(text, width // 2)
    tail = set_cell_size(text[::-1], width - 1 - width // 2)[::-1]
    return f"{head}…{tail}"


def _aligned(cells: Sequence[str], widths: Sequence[int], text_columns: int) -> str:
    """Return a row with its words to the left of their columns, and its numbers to the right."""
    padded = []
    for column, (cell, width) in enumerate(zip(cells, widths, strict=True)):
        text = _cut(cell, width)
        padding = " " * (width - cell_len(text))
        padded.append(text + padding if column < text_columns else padding + text)
    return _GAP.join(padded).rstrip()
