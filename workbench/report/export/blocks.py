"""The blocks of which an export is made, and what every format's writer needs in order to set them.

All the text in a block is plain. It may hold anything that a user typed, so a writer escapes every word of it.
"""

import io
import re
from typing import Literal, NamedTuple

from matplotlib.lines import Line2D

from workbench.common.words import terminal_safe
from workbench.report.figures.canvas import INK, Panel
from workbench.report.tables.text_table import TextTable, is_heading

MAKER = "Likelihood workbench export"
LONG_TABLE = 25  # rows. A shorter table is kept on one page.
_DOTS_PER_INCH = 600

# Widths, in letters.
_PAGE_WIDTH = 104
_WIDEST_CELL = 36
_CELL_PADDING = 4  # the margins, and room for a font that is wider than the one asked for
_BOLD = 1.2  # the width of a letter of a heading
_WORD_GAP = re.compile(r"(?<!<) ")  # a p-value such as "< 0.0001" must not break


class Heading(NamedTuple):
    """A section's heading or, at depth 0, the paper's title."""

    text: str
    depth: int = 1
    starts_a_page: bool = False


class Table(NamedTuple):
    """A table with its caption. The writer numbers it."""

    caption: str
    table: TextTable


class LegendEntry(NamedTuple):
    """One line of a figure's legend."""

    text: str
    colour: str | None  # None for a style of line that is drawn in several colours
    style: Literal["solid", "dashed", "dotted"] = "solid"


class Picture(NamedTuple):
    """A figure with its caption and its legend. The writer numbers it."""

    caption: str
    panel: Panel
    legend: list[LegendEntry]


type Block = Heading | Table | Picture | str  # a string is a paragraph


def one_line(text: str) -> str:
    """Return a text on one line, with no character that XML forbids. Non-breaking spaces are kept."""
    joined = re.sub(r"[^\S\u00a0]+", " ", text).strip()
    return terminal_safe(joined).replace("\ufffe", "").replace("\uffff", "")


def _column_widths(table: TextTable) -> tuple[list[float], list[float]]:
    """Return the width of each column's longest word, and that of its longest cell."""
    body = [row for row in table.rows if not is_heading(row)]
    least, wanted = [], []
    for heading, cells in zip(table.columns, zip(*body, strict=True), strict=True):
        of_heading = _width(heading.split(" "), _BOLD)
        least.append(max(of_heading, _width(_WORD_GAP.split(" ".join(cells)))))
        wanted.append(max(of_heading, _width(list(cells))))
    return least, wanted


def pages_across(table: TextTable) -> float:
    """Return the width at which no cell of a table breaks, as a multiple of the page's."""
    _, wanted = _column_widths(table)
    return sum(wanted) / _PAGE_WIDTH


def column_shares(table: TextTable, letter_size: float = 1.0) -> list[float]:
    """Return each column's share of the table's width. `letter_size` is under 1 for smaller type than usual.

    Where the page is too narrow, the labels break across lines first, and only then the numbers' intervals.
    """
    least, wanted = _column_widths(table)
    page_width = _PAGE_WIDTH / letter_size
    with_unbroken_numbers = least[: table.text_columns] + wanted[table.text_columns :]
    if sum(with_unbroken_numbers) <= page_width - _CELL_PADDING:
        least = with_unbroken_numbers

    spare = max(page_width - sum(least), 0)
    share_granted = min(1.0, spare / max(sum(wanted) - sum(least), 1))
    widths = [low + share_granted * (high - low) for low, high in zip(least, wanted, strict=True)]
    return [width / sum(widths) for width in widths]


def _width(unbroken_texts: list[str], stretch: float = 1.0) -> float:
    return _CELL_PADDING + min(stretch * max(map(len, unbroken_texts)), _WIDEST_CELL)


def picture_file(picture: Picture, file_format: str) -> bytes:
    """Return a figure as a "png" or "pdf" file, with its legend beneath, at the resolution that journals ask for."""
    figure = picture.panel.axes.get_figure(root=True)
    assert figure
    if len(picture.legend) > 1:
        lines = [
            Line2D([], [], color=entry.colour or INK, linestyle=entry.style, label=entry.text)
            for entry in picture.legend
        ]
        figure.legend(handles=lines, loc="upper center", bbox_to_anchor=(0.5, 0), ncols=2, frameon=False, fontsize=8)
    # With no date, the same run gives the same bytes.
    metadata = {"Creator": MAKER, "CreationDate": None} if file_format == "pdf" else {"Software": MAKER}
    file = io.BytesIO()
    figure.savefig(
        file, format=file_format, dpi=_DOTS_PER_INCH, bbox_inches="tight", facecolor="white", metadata=metadata
    )
    return file.getvalue()
