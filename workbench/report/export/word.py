"""A paper as a Word file, with real tables and captions."""

import io
import zipfile
from collections import Counter
from typing import Any

import docx
from docx.enum.text import WD_ALIGN_PARAGRAPH
from docx.oxml import OxmlElement
from docx.oxml.ns import qn
from docx.shared import Cm, Pt, RGBColor

from workbench.report.export.paper import Block, Heading, Picture, Table
from workbench.report.export.paper_text import column_shares, one_line
from workbench.report.export.pictures import rendered
from workbench.report.tables.text_table import TextTable

_PAGE, _MARGIN = (21.0, 29.7), 2.2  # cm


def as_word(blocks: list[Block], seal: str) -> bytes:
    document, counts = _blank(), Counter[str]()

    def caption(kind: str, text: str) -> Any:
        counts[kind] += 1
        return document.add_paragraph(one_line(f"{kind} {counts[kind]}. {text}"), "Caption")

    for block in blocks:
        if isinstance(block, Heading):
            heading = document.add_heading(one_line(block.text), block.level)
            heading.paragraph_format.page_break_before = block.starts_a_page
        elif isinstance(block, Table):
            caption("Table", block.caption).paragraph_format.keep_with_next = True
            _add_table(document, block.table)
        elif isinstance(block, Picture):
            paragraph = document.add_paragraph()
            paragraph.paragraph_format.keep_with_next = True
            paragraph.add_run().add_picture(io.BytesIO(rendered(block, "png")))
            caption("Figure", block.caption)
        else:
            document.add_paragraph(one_line(block))
    file = io.BytesIO()
    document.save(file)
    with zipfile.ZipFile(file, "a") as archive:
        archive.comment = seal.encode()
    return file.getvalue()


def _blank() -> Any:
    document: Any = docx.Document()
    document.core_properties.author = document.core_properties.comments = ""
    (section,) = document.sections
    section.page_width, section.page_height = map(Cm, _PAGE)
    section.left_margin = section.right_margin = Cm(_MARGIN)
    for name, size in (("Normal", 11), ("Title", 18), ("Heading 1", 13), ("Caption", 10)):
        font = document.styles[name].font
        font.size, font.color.rgb = Pt(size), RGBColor(0, 0, 0)
    document.styles["Normal"].font.name = "Times New Roman"
    document.styles["Caption"].paragraph_format.space_before = Pt(12)
    return document


def _element(parent: Any, tag: str, **attributes: str) -> Any:
    parent.append(element := OxmlElement(f"w:{tag}", {qn(f"w:{key}"): value for key, value in attributes.items()}))
    return element


def _add_table(document: Any, table: TextTable) -> None:
    """With a rule above, one under the heading and one below, as journals set them."""
    added, widths = document.add_table(0, len(table.columns)), column_shares(table)
    added.autofit = False
    for column, share in zip(added.columns, widths, strict=True):
        column.width = Cm(share * (_PAGE[0] - 2 * _MARGIN))
    lines = [table.columns, *table.rows]
    for number, line in enumerate(lines):
        row = added.add_row()
        _element(row._tr.get_or_add_trPr(), "cantSplit")
        cells = row.cells if len(line) > 1 else [row.cells[0].merge(row.cells[-1])]
        for i, (cell, text) in enumerate(zip(cells, line, strict=True)):
            paragraph = cell.paragraphs[0]
            run = paragraph.add_run(one_line(text))
            run.font.size, run.bold, run.italic = Pt(9), not number, len(line) == 1
            paragraph.paragraph_format.space_before = paragraph.paragraph_format.space_after = Pt(2)
            paragraph.paragraph_format.keep_with_next = len(lines) < 25 or len(line) == 1
            paragraph.alignment = WD_ALIGN_PARAGRAPH.LEFT if i < table.text_columns else WD_ALIGN_PARAGRAPH.RIGHT
            if sides := ["top"] * (not number) + ["bottom"] * (number in (0, len(lines) - 1)):
                borders = _element(cell._tc.get_or_add_tcPr(), "tcBorders")
                for side in sides:
                    _element(borders, side, val="single", sz="6", color="000000")
        if not number:
            _element(row._tr.get_or_add_trPr(), "tblHeader")
    document.add_paragraph().add_run(one_line(" ".join(table.notes))).font.size = Pt(8.5)
