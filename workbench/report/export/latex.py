"""This module sets a paper as a LaTeX document, for pdflatex, xelatex or lualatex."""

import re
import unicodedata
from collections.abc import Callable

from workbench.report.export.blocks import LONG_TABLE, Block, Heading, Picture, Table, column_shares, one_line
from workbench.report.tables.text_table import TextTable, is_heading

_PREAMBLE = r"""\documentclass[11pt,a4paper]{article}
\usepackage{iftex}
% pdflatex prints the code of a character outside the Latin and Greek alphabets. The other engines print the
% character, given a font that has it: name one with \setmainfont.
\ifPDFTeX
  \usepackage[T1]{fontenc}
  \usepackage{lmodern}
  \newcommand{\foreign}[2]{[U+#1]}
\else
  \usepackage{fontspec}
  \newcommand{\foreign}[2]{\iffontchar\font"#1 #2\else[U+#1]\fi}
\fi
\usepackage[margin=22mm]{geometry}
\usepackage{array,booktabs,longtable,graphicx}
\newcolumntype{L}[1]{>{\raggedright\arraybackslash}p{\dimexpr#1\linewidth-2\tabcolsep}}
\newcolumntype{R}[1]{>{\raggedleft\arraybackslash}p{\dimexpr#1\linewidth-2\tabcolsep}}
\setlength{\LTcapwidth}{\linewidth}
\setlength{\emergencystretch}{4em}
\begin{document}"""

_TEXT_COMMANDS = {
    **{sign: f"\\{sign}" for sign in "&%$#{}"},
    **{sign: sign for sign in "“”‘’–—…†‡€"},
    **{sign: f"{{{sign}}}" for sign in "[]*"},  # which could be read as an option of the command before
    "_": r"\_\allowbreak{}",
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    '"': r"\textquotedbl{}",
    "`": r"\textasciigrave{}",
}
_MATH_COMMANDS = {
    "−": "-",
    "×": r"\times",
    "±": r"\pm",
    "·": r"\cdot",
    "≤": r"\le",
    "≥": r"\ge",
    "≠": r"\ne",
    "∞": r"\infty",
    "√": r"\surd",
    "∼": r"\sim",
    "²": "^2",
    "³": "^3",
    "₀": "_0",
    "₁": "_1",
    "₂": "_2",
    "∕": "/",
    "ο": "o",
    "ς": r"\varsigma",
}
_GREEK_CAPITALS = "ΓΔΘΛΞΠΣΥΦΨΩ"  # the others look Latin, and have no command
_END_OF_LATIN = "\u0180"  # the T1 encoding has the characters before this one, but for the following
_NOT_IN_T1 = "ĦħĸĿŀŉŦŧſ"


def as_latex(blocks: list[Block], file_of: Callable[[Picture], str]) -> str:
    """Return a paper as LaTeX. `file_of` is called once for each figure, and gives the name of its file."""
    parts = [_PREAMBLE]
    for block in blocks:
        if isinstance(block, Heading):
            if block.starts_a_page:
                parts.append(r"\clearpage")
            parts.append(_heading(block))
        elif isinstance(block, Table):
            parts.append(_table(block.caption, block.table))
        elif isinstance(block, Picture):
            parts.append(_figure(block.caption, file_of(block)))
        else:
            parts.append(_escaped(block))
    parts.append(r"\end{document}")
    return "\n\n".join(parts)


def _escaped(text: str) -> str:
    escaped = "".join(map(_character, unicodedata.normalize("NFC", one_line(text))))
    return re.sub(r"([-',])(?=\1)", r"\1{}", escaped)  # two of these would be set as one sign


def _character(sign: str) -> str:
    if command := _math_command(sign):
        return rf"\ensuremath{{{command}}}"
    if sign in _TEXT_COMMANDS:
        return _TEXT_COMMANDS[sign]
    if sign < _END_OF_LATIN and sign not in _NOT_IN_T1:
        return sign
    return rf"\foreign{{{ord(sign):04X}}}{{{sign}}}"


def _math_command(sign: str) -> str | None:
    """Return the command for a mathematical sign or a Greek letter, and None for any other character."""
    if sign in _MATH_COMMANDS:
        return _MATH_COMMANDS[sign]
    if not ("α" <= sign <= "ω" or sign in _GREEK_CAPITALS):
        return None
    letter = unicodedata.name(sign).split()[-1].lower().replace("lamda", "lambda")  # Unicode's spelling
    return "\\" + (letter.capitalize() if sign in _GREEK_CAPITALS else letter)


def _heading(heading: Heading) -> str:
    if heading.depth == 0:
        return rf"\begin{{center}}\Large {_escaped(heading.text)}\end{{center}}"
    command = "section" if heading.depth == 1 else "subsection"
    return rf"\{command}*{{{_escaped(heading.text)}}}"


def _figure(caption: str, file: str) -> str:
    return rf"\begin{{figure}}[!ht]\centering\includegraphics{{{file}}}\caption{{{_escaped(caption)}}}\end{{figure}}"


def _table(caption: str, table: TextTable) -> str:
    def cells(row: list[str]) -> str:
        return " & ".join(map(_escaped, row))

    def across_table(content: str) -> str:
        return rf"\multicolumn{{{len(table.columns)}}}{{L{{0.99}}}}{{{content}}}"

    header = rf"\toprule {cells(table.columns)} \\ \midrule"
    notes = ""
    if table.notes:
        notes = across_table(rf"\footnotesize {_escaped(' '.join(table.notes))}") + r" \\"
    lines = [
        rf"{{\small\begin{{longtable}}{{{_column_types(table)}}}",
        rf"\caption{{{_escaped(caption)}}} \\ {header} \endfirsthead {header} \endhead",
        rf"\bottomrule {notes} \endlastfoot",
    ]
    row_end = r"\\*" if len(table.rows) < LONG_TABLE else r"\\"  # the star forbids a page break
    for row in table.rows:
        if is_heading(row):
            lines.append(across_table(rf"\emph{{{_escaped(row[0])}}}") + r" \\*")
        else:
            lines.append(f"{cells(row)} {row_end}")
    lines.append(r"\end{longtable}}")
    return "\n".join(lines)


def _column_types(table: TextTable) -> str:
    types = []
    for position, share in enumerate(column_shares(table)):
        alignment = "L" if position < table.text_columns else "R"
        types.append(f"{alignment}{{{share - 0.001:.3f}}}")  # a little less, so that rounding cannot overfill the line
    return "".join(types)
