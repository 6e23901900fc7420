"""A paper as Markdown, with tables as GitHub and Pandoc read them."""

import re
from collections import Counter
from collections.abc import Callable
from urllib.parse import quote

from workbench.report.export.paper import Block, Heading, Picture, Table
from workbench.report.export.paper_text import one_line
from workbench.report.tables.text_table import TextTable

# What is markup anywhere, what would begin a list, and what would become a link.
_ACTIVE = re.compile(r"[\\`*_{}\[\]<>#|~^&$@]|^[-+=:]|(?<=www)\.|:(?=\S)")


def _escaped(text: str) -> str:
    return re.sub(r"^(\d+)([.)] )", r"\1\\\2", _ACTIVE.sub(r"\\\g<0>", one_line(text)))


def as_markdown(blocks: list[Block], file_of: Callable[[Picture], str]) -> str:
    parts, counts = [], Counter[type]()
    for block in blocks:
        counts[type(block)] += 1
        if isinstance(block, Heading):
            parts.append(f"{'#' * (block.level + 1)} {_escaped(block.text)}")
        elif isinstance(block, Table):
            parts += [f"**Table {counts[Table]}.** {_escaped(block.caption)}", _table(block.table)]
            parts += map(_escaped, block.table.notes)
        elif isinstance(block, Picture):
            parts.append(f"![{_escaped(block.panel.description)}]({quote(file_of(block))})")
            parts.append(f"**Figure {counts[Picture]}.** {_escaped(block.caption)}")
        else:
            parts.append(_escaped(block))
    return "\n\n".join(parts)


def _table(table: TextTable) -> str:
    rule = [":--" if i < table.text_columns else "--:" for i in range(len(table.columns))]
    rows = (
        list(map(_escaped, row)) if len(row) > 1 else [f"**{_escaped(row[0])}**", *[""] * (len(rule) - 1)]
        for row in table.rows
    )
    return "\n".join(f"| {' | '.join(cells)} |" for cells in (list(map(_escaped, table.columns)), rule, *rows))
