"""What every format needs of a paper's text."""

import re

from workbench.common.words import plain
from workbench.report.tables.text_table import TextTable

_LETTERS, _LONGEST_LABEL, _PADDING = 104, 36, 3  # across a page; of a cell; between cells


def one_line(text: str) -> str:
    """With nothing that XML forbids."""
    return plain(re.sub(r"[^\S\u00a0]+", " ", text).strip()).replace("\ufffe", "").replace("\uffff", "")


def column_shares(table: TextTable) -> list[float]:
    """Of the page's width."""
    columns = list(zip(*(row for row in table.rows if len(row) > 1), strict=True))
    least, wanted = (
        [
            _PADDING + min(max(map(len, parts(heading, cells))), _LONGEST_LABEL)
            for heading, cells in zip(table.columns, columns, strict=True)
        ]
        for parts in (
            lambda heading, cells: " ".join([heading, *cells]).split(" "),
            lambda heading, cells: [*cells, *heading.split(" ")],
        )
    )
    # Where the page is too narrow, labels break across lines first, and then the figures' intervals.
    with_whole_figures = least[: table.text_columns] + wanted[table.text_columns :]
    least = with_whole_figures if sum(with_whole_figures) <= _LETTERS - _PADDING else least
    given = min(1.0, max(_LETTERS - sum(least), 0) / max(sum(wanted) - sum(least), 1))
    widths = [low + given * (high - low) for low, high in zip(least, wanted, strict=True)]
    return [width / sum(widths) for width in widths]
