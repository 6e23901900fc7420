"""Each format's writer, given blocks that are built by hand."""

import html
import io
import re
import zipfile

import docx
import pytest
from markdown_it import MarkdownIt
from pytest import approx

from workbench.report.export.blocks import (
    Heading,
    LegendEntry,
    Picture,
    Table,
    column_shares,
    one_line,
    picture_file,
)
from workbench.report.export.latex import as_latex
from workbench.report.export.markdown import as_markdown
from workbench.report.export.word import as_word
from workbench.report.figures.canvas import finished, house_style, new_axes
from workbench.report.tables.text_table import TextTable

TABLE = TextTable(["Name", "n"], [["Adults"], ["a|b & c", "12"], ["d", "3"]], notes=("5% were lost.",))


def markdown(*blocks):
    return as_markdown(list(blocks), lambda picture: "my figure.png")


def as_html(text):
    return MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(text)


def latex(*blocks):
    text = as_latex(list(blocks), lambda picture: "figure-1.pdf")
    return text.split(r"\begin{document}")[1].removesuffix(r"\end{document}").strip()


def word(*blocks):
    return docx.Document(io.BytesIO(as_word(list(blocks), "seal")))


@pytest.fixture
def picture():
    with house_style():
        axes = new_axes("Dose")
        axes.plot([0, 1], [0, 1])
        legend = [LegendEntry("Observed", None), LegendEntry("Fitted", None, "dashed")]
        yield Picture("Risk in %", finished(axes, "A [rising] line"), legend)


def test_text_goes_on_one_line_with_nothing_that_xml_forbids():
    assert one_line(" a\n\tb\u00a0c\x00\uffff ") == "a b\u00a0c\\x00"


def test_columns_share_the_page_by_their_widest_cells():
    table = TextTable(["a", "b"], [["a heading that spans the table"], ["x" * 27, "y" * 7]])
    assert column_shares(table) == approx([31 / 42, 11 / 42])  # each has four letters of padding


def test_on_a_narrow_page_labels_break_before_intervals_do():
    cell = "1.234 (0.123 to 12.345)"
    label, *numbers = column_shares(TextTable(list("abcd"), [["a label of many short words, and more", *[cell] * 3]]))
    assert [104 * share for share in numbers] == approx([len(cell) + 4] * 3)
    assert label + sum(numbers) == approx(1)


@pytest.mark.parametrize(
    "text",
    [
        "*a* _b_ `c` ~~d~~",
        "<b>x</b> &amp; <http://a.example>",
        "[a](b) ![c](d)",
        "# a",
        "> a",
        "- a",
        "+ a",
        "1. a",
        "12) a",
        "a\\*b\\",
    ],
)
def test_markdown_is_read_back_as_the_text_that_was_given(text):
    assert as_html(markdown(text)) == f"<p>{html.escape(text)}</p>\n"


def test_markdown_escapes_what_github_and_pandoc_would_make_links_or_mathematics():
    assert markdown("www.a.example $x$ @b c:d") == r"www\.a.example \$x\$ \@b c\:d"


def test_a_markdown_table_keeps_its_cells_and_aligns_numbers_right():
    page = as_html(markdown(Table("Sizes", TABLE)))
    assert re.findall(r'<td style="text-align:(\w+)">(.*?)</td>', page) == [
        ("left", "<strong>Adults</strong>"),
        ("right", ""),
        ("left", "a|b &amp; c"),
        ("right", "12"),
        ("left", "d"),
        ("right", "3"),
    ]
    assert page.endswith("<p>5% were lost.</p>\n")


def test_markdown_numbers_tables_and_figures_apart(picture):
    page = as_html(markdown(Heading("T", 0), Heading("H"), Table("a", TABLE), picture, Table("b", TABLE)))
    assert page.startswith("<h1>T</h1>\n<h2>H</h2>")
    assert re.findall(r"<strong>(\w+ \d)", page) == ["Table 1", "Figure 1", "Table 2"]
    assert '<img src="my%20figure.png"' in page


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("5% & $1 #2 {a}", r"5\% \& \$1 \#2 \{a\}"),
        (r"\input", r"\textbackslash{}input"),
        ("a_b", r"a\_\allowbreak{}b"),
        ("~^", r"\textasciitilde{}\textasciicircum{}"),
        ("[1]*", "{[}1{]}{*}"),
        ("--robust", "-{}-robust"),
        ("χ² ≤ −1", r"\ensuremath{\chi}\ensuremath{^2} \ensuremath{\le} \ensuremath{-}1"),
        ("λΛ", r"\ensuremath{\lambda}\ensuremath{\Lambda}"),
        ("e\u0301", "é"),
        ("薬ħ", r"\foreign{85AC}{薬}\foreign{0127}{ħ}"),
        ("a\n\nb", "a b"),
    ],
)
def test_latex_escapes(text, expected):
    assert latex(text) == expected


def test_latex_headings():
    assert latex(Heading("T", 0), Heading("A"), Heading("B", starts_a_page=True)).split("\n\n") == [
        r"\begin{center}\Large T\end{center}",
        r"\section*{A}",
        r"\clearpage",
        r"\section*{B}",
    ]


def test_a_latex_table_has_its_rows_its_notes_and_no_more_than_the_line():
    opening, header, foot, *rows, _ = latex(Table("Sizes", TABLE)).splitlines()
    left, right = map(float, re.search(r"L\{([\d.]+)\}R\{([\d.]+)\}", opening).groups())
    assert 0.99 < left + right < 1
    assert header.count("Name & n") == 2  # on the first page, and on the rest
    assert r"5\% were lost." in foot
    assert rows == [r"\multicolumn{2}{L{0.99}}{\emph{Adults}} \\*", r"a|b \& c & 12 \\*", r"d & 3 \\*"]


def test_a_long_latex_table_may_break_across_pages():
    text = latex(Table("Long", TextTable(["a", "b"], [["x", "1"]] * 25)))
    assert r"\\*" not in text
    assert r"\footnotesize" not in text


def test_a_latex_figure_has_its_file_and_caption(picture):
    assert r"\includegraphics{figure-1.pdf}\caption{Risk in \%}" in latex(picture)


def test_word_has_real_headings_captions_and_pictures(picture):
    document = word(Heading("T", 0), Heading("H", starts_a_page=True), "<w:p> &\x00", Table("Sizes", TABLE), picture)
    assert [(paragraph.style.name, paragraph.text) for paragraph in document.paragraphs if paragraph.text] == [
        ("Title", "T"),
        ("Heading 1", "H"),
        ("Normal", "<w:p> &\\x00"),
        ("Caption", "Table 1. Sizes"),
        ("Normal", "5% were lost."),
        ("Caption", "Figure 1. Risk in %"),
    ]
    assert document.paragraphs[1].paragraph_format.page_break_before
    assert len(document.inline_shapes) == 1


def test_a_word_table_has_three_rules_a_repeated_header_and_merged_headings():
    (table,) = word(Table("Sizes", TABLE)).tables
    texts = [[cell.text for cell in row.cells] for row in table.rows]
    assert texts == [["Name", "n"], ["Adults", "Adults"], ["a|b & c", "12"], ["d", "3"]]  # a merged cell comes twice
    rules = [re.findall(r"<w:(top|bottom) ", row.cells[0]._tc.xml) for row in table.rows]
    assert rules == [["top", "bottom"], [], [], ["bottom"]]
    assert ["tblHeader" in row._tr.xml for row in table.rows] == [True, False, False, False]
    assert [cell.paragraphs[0].alignment.name for cell in table.rows[2].cells] == ["LEFT", "RIGHT"]


def test_word_carries_its_seal():
    assert zipfile.ZipFile(io.BytesIO(as_word(["text"], "the seal"))).comment == b"the seal"


def test_a_pdf_figure_has_its_legend_and_no_date(picture):
    content = picture_file(picture, "pdf")
    assert content.startswith(b"%PDF")
    assert b"CreationDate" not in content
    (legend,) = picture.panel.axes.figure.legends
    assert [text.get_text() for text in legend.get_texts()] == ["Observed", "Fitted"]


def test_a_crowded_table_leaves_room_for_a_small_p_value_on_one_line():
    wide = ["a long interval of several words"] * 5
    table = TextTable([*"abcde", "p", "q"], [[*wide, "< 0.0001", "00.00001"]])
    *_, with_space, without = column_shares(table)
    assert with_space == without
