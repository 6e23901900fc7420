"""This module sets a paper as a Word file, with real tables and captions."""

import io
import zipfile

import docx
from docx.document import Document
from docx.enum.style import WD_STYLE_TYPE
from docx.enum.text import WD_ALIGN_PARAGRAPH
from docx.oxml import OxmlElement
from docx.oxml.ns import qn
from docx.oxml.xmlchemy import BaseOxmlElement
from docx.shared import Cm, Pt, RGBColor
from docx.table import _Cell, _Row
from docx.text.paragraph import Paragraph

from workbench.report.export.blocks import (
    LONG_TABLE,
    Block,
    Heading,
    Picture,
    Table,
    column_shares,
    one_line,
    pages_across,
    picture_file,
)
from workbench.report.tables.text_table import Cells, TextTable, is_heading

# A4, in centimetres.
_PAGE_WIDTH = 21.0
_PAGE_HEIGHT = 29.7
_MARGIN = 2.2
_FONT_SIZES = {"Normal": 11, "Title": 18, "Heading 1": 13, "Heading 2": 11, "Caption": 10}  # in points, by style
_TABLE_STYLES = {"Table Text": 9, "Wide Table Text": 8}
_LEAST_SHARE = 0.6  # of the text's width, for a table of few columns
_TOO_WIDE = 1.15  # pages, beyond which breaking the labels is not enough
_ROOM = 1.3  # by which a narrow table is wider than it needs to be


def as_word(blocks: list[Block], seal: str) -> bytes:
    """Return a paper as a .docx file, whose zip archive has `seal` as its comment."""
    document = _blank_document()
    tables = figures = 0
    for block in blocks:
        if isinstance(block, Heading):
            heading = document.add_heading(one_line(block.text), block.depth)
            heading.paragraph_format.page_break_before = block.starts_a_page
        elif isinstance(block, Table):
            tables += 1
            _add_caption(document, f"Table {tables}.", block.caption).paragraph_format.keep_with_next = True
            _add_table(document, block.table)
        elif isinstance(block, Picture):
            figures += 1
            paragraph = document.add_paragraph()
            paragraph.paragraph_format.keep_with_next = True
            paragraph.add_run().add_picture(io.BytesIO(picture_file(block, "png")))
            _add_caption(document, f"Figure {figures}.", block.caption)
        else:
            document.add_paragraph(one_line(block))
    file = io.BytesIO()
    document.save(file)
    with zipfile.ZipFile(file, "a") as archive:
        archive.comment = seal.encode()
    return file.getvalue()


def _blank_document() -> Document:
    document = docx.Document()
    document.core_properties.author = document.core_properties.comments = ""
    (section,) = document.sections
    section.page_width = Cm(_PAGE_WIDTH)
    section.page_height = Cm(_PAGE_HEIGHT)
    section.left_margin = section.right_margin = Cm(_MARGIN)
    for style, size in _FONT_SIZES.items():
        font = document.styles[style].font
        font.size = Pt(size)
        font.color.rgb = RGBColor(0, 0, 0)
        document.styles[style].element.get_or_add_rPr()._remove_rFonts()  # a theme's font would outrank the name
        font.name = "Times New Roman"
    for name, size in _TABLE_STYLES.items():
        in_cells = document.styles.add_style(name, WD_STYLE_TYPE.PARAGRAPH)
        in_cells.base_style = document.styles["Normal"]
        in_cells.font.size = Pt(size)
        in_cells.paragraph_format.space_before = in_cells.paragraph_format.space_after = Pt(2)
    footer = section.footer.paragraphs[0]
    footer.alignment = WD_ALIGN_PARAGRAPH.CENTER
    _add_element(footer._p, "fldSimple", instr="PAGE")
    document.styles["Caption"].paragraph_format.space_before = Pt(12)
    return document


def _add_caption(document: Document, number: str, text: str) -> Paragraph:
    caption = document.add_paragraph(number, "Caption")
    caption.add_run(f" {one_line(text)}").bold = False
    return caption


def _add_table(document: Document, table: TextTable) -> None:
    """Add a table as journals set them, with a rule above, one under the column headings and one below."""
    word_table = document.add_table(0, len(table.columns))
    word_table.autofit = False
    style = "Wide Table Text" if pages_across(table) > _TOO_WIDE else "Table Text"
    shares = column_shares(table, _TABLE_STYLES[style] / _TABLE_STYLES["Table Text"])
    width = min(max(_ROOM * pages_across(table), _LEAST_SHARE), 1) * (_PAGE_WIDTH - 2 * _MARGIN)
    for column, share in zip(word_table.columns, shares, strict=True):
        column.width = Cm(share * width)
    style_id = document.styles[style].style_id

    lines = [table.columns, *table.rows]
    for number, line in enumerate(lines):
        row = word_table.add_row()
        _add_element(row._tr.get_or_add_trPr(), "cantSplit")
        is_header = number == 0
        cells = _fill_row(row, line, table.text_columns, is_header, is_in_short_table=len(lines) < LONG_TABLE)
        for cell in cells:
            cell.paragraphs[0]._p.style = style_id  # by name, each would search all the styles
        if is_header:
            _add_rules(cells, "top", "bottom")
            _add_element(row._tr.get_or_add_trPr(), "tblHeader")  # repeats it on every page
        elif number == len(lines) - 1:
            _add_rules(cells, "bottom")

    notes = document.add_paragraph().add_run(one_line(" ".join(table.notes)))
    notes.font.size = Pt(8.5)


def _fill_row(row: _Row, texts: Cells, text_columns: int, is_header: bool, is_in_short_table: bool) -> list[_Cell]:
    """Write a row's texts, and return its cells. A single text spans the table."""
    spans_table = is_heading(texts)
    cells = [row.cells[0].merge(row.cells[-1])] if spans_table else list(row.cells)
    for position, (cell, text) in enumerate(zip(cells, texts, strict=True)):
        paragraph = cell.paragraphs[0]
        run = paragraph.add_run(one_line(text))
        run.bold = is_header
        run.italic = spans_table
        paragraph.paragraph_format.keep_with_next = is_in_short_table or spans_table
        paragraph.alignment = WD_ALIGN_PARAGRAPH.LEFT if position < text_columns else WD_ALIGN_PARAGRAPH.RIGHT
    return cells


def _add_rules(cells: list[_Cell], *sides: str) -> None:
    for cell in cells:
        borders = _add_element(cell._tc.get_or_add_tcPr(), "tcBorders")
        for side in sides:
            _add_element(borders, side, val="single", sz="6", color="000000")


def _add_element(parent: BaseOxmlElement, tag: str, **attributes: str) -> BaseOxmlElement:
    """Add and return an XML element for which python-docx has no interface."""
    element: BaseOxmlElement = OxmlElement(f"w:{tag}", {qn(f"w:{key}"): value for key, value in attributes.items()})
    parent.append(element)
    return element
