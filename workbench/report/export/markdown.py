"""This module sets a paper as Markdown, with tables as GitHub and Pandoc read them."""

import re
from collections.abc import Callable
from urllib.parse import quote

from workbench.report.export.blocks import Block, Heading, Picture, Table, one_line
from workbench.report.tables.text_table import TextTable, is_heading

# What is markup anywhere, what would begin a list, and what would become a link.
_MARKUP = re.compile(r"[\\`*_{}\[\]<>#|~^&$@]|^[-+=:]|(?<=www)\.|:(?=\S)")
_LIST_NUMBER = re.compile(r"^(\d+)([.)] )")


def as_markdown(blocks: list[Block], file_of: Callable[[Picture], str]) -> str:
    """Return a paper as Markdown. `file_of` is called once for each figure, and gives the name of its file."""
    parts = []
    tables = figures = 0
    for block in blocks:
        if isinstance(block, Heading):
            parts.append(f"{'#' * (block.depth + 1)} {_escaped(block.text)}")
        elif isinstance(block, Table):
            tables += 1
            parts.append(f"**Table {tables}.** {_escaped(block.caption)}")
            parts.append(_table(block.table))
            parts.extend(map(_escaped, block.table.notes))
        elif isinstance(block, Picture):
            figures += 1
            parts.append(f"![{_escaped(block.panel.description)}]({quote(file_of(block))})")
            parts.append(f"**Figure {figures}.** {_escaped(block.caption)}")
        else:
            parts.append(_escaped(block))
    return "\n\n".join(parts)


def _escaped(text: str) -> str:
    without_markup = _MARKUP.sub(r"\\\g<0>", one_line(text))
    return _LIST_NUMBER.sub(r"\1\\\2", without_markup)


def _table(table: TextTable) -> str:
    column_count = len(table.columns)
    alignments = [":--" if i < table.text_columns else "--:" for i in range(column_count)]
    lines = [list(map(_escaped, table.columns)), alignments]
    for row in table.rows:
        if is_heading(row):  # Markdown has no cell that spans columns
            lines.append([f"**{_escaped(row[0])}**"] + [""] * (column_count - 1))
        else:
            lines.append(list(map(_escaped, row)))
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)
