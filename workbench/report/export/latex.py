"""A paper as a LaTeX document, for pdflatex, xelatex or lualatex."""

import re
import unicodedata
from collections.abc import Callable

from workbench.report.export.paper import Block, Heading, Picture, Table
from workbench.report.export.paper_text import column_shares, one_line
from workbench.report.tables.text_table import TextTable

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

_TEXT = {sign: f"\\{sign}" for sign in "&%$#{}"} | {sign: sign for sign in "“”‘’–—…†‡€"}
_TEXT |= {sign: f"{{{sign}}}" for sign in "[]*"}  # which could be read as an option
_TEXT |= {"_": r"\_\allowbreak{}", "\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
_TEXT |= {"<": r"\textless{}", ">": r"\textgreater{}", '"': r"\textquotedbl{}", "`": r"\textasciigrave{}"}
_MATH = {"−": "-", "×": r"\times", "±": r"\pm", "·": r"\cdot", "≤": r"\le", "≥": r"\ge", "≠": r"\ne", "∞": r"\infty"}
_MATH |= {"√": r"\surd", "∼": r"\sim", "²": "^2", "³": "^3", "₀": "_0", "₁": "_1", "₂": "_2", "∕": "/"}
_MATH |= {"ο": "o", "ς": r"\varsigma"}
_CAPITALS = "ΓΔΘΛΞΠΣΥΦΨΩ"  # the others look Latin, and have no command
_NOT_IN_T1 = "ĦħĸĿŀŉŦŧſ"


def _character(sign: str) -> str:
    if sign in _MATH or "α" <= sign <= "ω" or sign in _CAPITALS:
        name = unicodedata.name(sign).split()[-1].lower().replace("lamda", "lambda")
        command = _MATH.get(sign) or "\\" + (name.capitalize() if sign in _CAPITALS else name)
        return rf"\ensuremath{{{command}}}"
    if sign in _TEXT or (sign < "\u0180" and sign not in _NOT_IN_T1):
        return _TEXT.get(sign, sign)
    return rf"\foreign{{{ord(sign):04X}}}{{{sign}}}"


def _escaped(text: str) -> str:
    escaped = "".join(map(_character, unicodedata.normalize("NFC", one_line(text))))
    return re.sub(r"([-',])(?=\1)", r"\1{}", escaped)  # two of these would be set as one sign


def as_latex(blocks: list[Block], file_of: Callable[[Picture], str]) -> str:
    parts = [_PREAMBLE]
    for block in blocks:
        if isinstance(block, Heading):
            title = rf"\begin{{center}}\Large {_escaped(block.text)}\end{{center}}"
            parts += [r"\clearpage"] * block.starts_a_page
            parts.append(rf"\section*{{{_escaped(block.text)}}}" if block.level else title)
        elif isinstance(block, Table):
            parts.append(_table(block.caption, block.table))
        elif isinstance(block, Picture):
            graphic = rf"\includegraphics{{{file_of(block)}}}"
            parts.append(
                rf"\begin{{figure}}[!ht]\centering{graphic}\caption{{{_escaped(block.caption)}}}\end{{figure}}"
            )
        else:
            parts.append(_escaped(block))
    return "\n\n".join([*parts, r"\end{document}"])


def _table(caption: str, table: TextTable) -> str:
    shares, count = column_shares(table), len(table.columns)
    columns = "".join(
        f"{'L' if i < table.text_columns else 'R'}{{{share - 0.001:.3f}}}" for i, share in enumerate(shares)
    )
    heading = rf"\toprule {' & '.join(map(_escaped, table.columns))} \\ \midrule"
    end = r"\\*" if len(table.rows) < 25 else r"\\"  # a short table stays on one page
    rows = (
        f"{' & '.join(map(_escaped, row))} {end}"
        if len(row) > 1
        else rf"\multicolumn{{{count}}}{{L{{0.99}}}}{{\emph{{{_escaped(row[0])}}}}} \\*"
        for row in table.rows
    )
    notes = rf"\multicolumn{{{count}}}{{L{{0.99}}}}{{\footnotesize {_escaped(' '.join(table.notes))}}} \\"
    return "\n".join(
        [
            rf"{{\small\begin{{longtable}}{{{columns}}}",
            rf"\caption{{{_escaped(caption)}}} \\ {heading} \endfirsthead {heading} \endhead",
            rf"\bottomrule {notes * bool(table.notes)} \endlastfoot",
            *rows,
            r"\end{longtable}}",
        ]
    )
