"""This module reads one sheet of an Excel or OpenDocument workbook.

People mix numbers, text and titles in a sheet's columns, so its cells are turned to text and read as a CSV file's are.
"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from workbench.common.errors import InputError, suggestion
from workbench.common.words import listing
from workbench.data.assembly import RawTable
from workbench.data.cells.spelling import as_text
from workbench.data.layout import table_in_grid
from workbench.data.notes import Note
from workbench.data.readers.file_formats import refuse_other_formats

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_ZIP_START = b"PK"


def read_workbook(path: Path, sheet: str | None) -> RawTable:
    """Return the table in the sheet of that name, or else in the first visible sheet that seems to hold one."""
    try:
        names, cells = _read_sheet(path, sheet)
    except CalamineError:
        data = path.read_bytes()
        if not data.startswith(_ZIP_START):  # many systems export HTML or XML as .xls
            refuse_other_formats(path, data)
        raise
    rows = ((number, [as_text(cell) for cell in row]) for number, row in enumerate(cells, 1))
    if len(names) <= 1:
        return table_in_grid(rows, path.name if sheet is None else f"{path.name} (sheet {sheet})")

    chosen, *others = names
    try:
        raw = table_in_grid(rows, f"{path.name} (sheet {chosen})")
    except InputError as error:
        raise InputError(f"{error} --sheet chooses among {listing(names, 30)}.") from None
    note = Note(f"Read the sheet {chosen}. --sheet chooses another: {listing(others, last='or')}.")
    return replace(raw, notes=[note, *raw.notes])


def _read_sheet(path: Path, sheet: str | None) -> tuple[list[str], Sequence[Sequence[object]]]:
    """Return the names of the sheets that may be meant, the likeliest first, and the cells of that one."""
    with CalamineWorkbook.from_path(path) as book:
        if sheet is None:
            wanted = [entry.name for entry in book.sheets_metadata if entry.visible == SheetVisibleEnum.Visible]
        elif sheet in book.sheet_names:
            wanted = [sheet]
        else:
            raise InputError(
                f"{path.name} has no sheet called {sheet}.{suggestion(sheet, book.sheet_names)} Its sheets are "
                f"{listing(book.sheet_names, 30)}."
            )
        sheets = {name: book.get_sheet_by_name(name, load_merged_cells=False) for name in wanted}
        in_use = [name for name in sheets if sheets[name].height > 0 or name == sheet]
        if not in_use:
            return [], []
        # A sheet of one column is probably a cover sheet of notes, so it comes last.
        names = sorted(in_use, key=lambda name: sheets[name].width < 2)
        return names, sheets[names[0]].to_python(skip_empty_area=False)
