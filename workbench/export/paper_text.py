"""What every format needs of a paper's text."""

import re

from workbench.plain import plain
from workbench.report.tables import TextTable

_LETTERS, _LONGEST_LABEL, _PADDING = 100, 36, 3  # across a page; of a cell; between cells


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
    # Where the page is too narrow, what gives way is what can break across lines.
    given = min(1.0, max(_LETTERS - sum(least), 0) / max(sum(wanted) - sum(least), 1))
    widths = [low + given * (high - low) for low, high in zip(least, wanted, strict=True)]
    return [width / sum(widths) for width in widths]
