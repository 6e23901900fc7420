"""A sheet of a workbook."""

from pathlib import Path

from python_calamine import CalamineWorkbook, SheetVisibleEnum

from workbench.common.errors import InputError, suggestion
from workbench.common.words import listing
from workbench.data.assembly import Contents
from workbench.data.cells.spelling import as_text
from workbench.data.layout import grid_of
from workbench.data.notes import Note

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")


def read_workbook(path: Path, sheet: str | None) -> Contents:
    with CalamineWorkbook.from_path(path) as book:
        if sheet is not None and sheet not in book.sheet_names:
            names = book.sheet_names
            raise InputError(
                f"{path.name} has no sheet called {sheet}.{suggestion(sheet, names)} Its sheets are "
                f"{listing(names, 30)}."
            )
        visible = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
        wanted = visible if sheet is None else [sheet]
        sheets = {name: book.get_sheet_by_name(name, load_merged_cells=False) for name in wanted}
        # A cover sheet of notes has one column, and an unused sheet none.
        names = sorted((n for n in sheets if sheets[n].height or n == sheet), key=lambda n: sheets[n].width < 2)
        cells = sheets[names[0]].to_python(skip_empty_area=False) if names else []
    source = f"{path.name} (sheet {names[0]})" if sheet is not None or len(names) > 1 else path.name
    try:
        grid = grid_of(((i, [as_text(cell) for cell in row]) for i, row in enumerate(cells, 1)), source)
    except InputError as error:
        raise InputError(
            f"{error} --sheet chooses among {listing(names, 30)}." if len(names) > 1 else str(error)
        ) from None
    if len(names) > 1:
        others = listing(names[1:], last="or")
        grid.notes.insert(0, Note(f"Read the sheet {names[0]}. --sheet chooses another: {others}."))
    return grid.contents(source, semicolons=False)
