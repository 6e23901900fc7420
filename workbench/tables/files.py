"""Each kind of file to a `Table`."""

import csv
import io
import re
import struct
import unicodedata
from collections import Counter
from collections.abc import Iterator
from os import PathLike
from pathlib import Path
from typing import Any

import charset_normalizer
import clevercsv
import numpy as np
import pandas as pd
import pyarrow
from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from workbench.errors import InputError, suggestion
from workbench.tables.cells import Cells, file_mark
from workbench.tables.layout import Grid, Row, grid_of
from workbench.tables.table import Table
from workbench.words import listing

_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_ENCODINGS = {"utf_8": "UTF-8", "utf_16": "UTF-16", "cp1252": "Windows-1252"}
_SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars", " ": "spaces"}
_FORMATS = "Save it as CSV, Excel, Parquet or Stata, with that format's usual ending."


def as_table(data: object) -> Table:
    if isinstance(data, Table):
        return data
    if isinstance(data, str | PathLike):
        return read_table(Path(data))
    if not isinstance(data, pd.DataFrame):
        raise InputError(
            f"The table must be a pandas DataFrame or the path of a file, and not a {type(data).__name__}."
        )
    return _from_frame(data, "The table", keep_order=True)


def read_table(path: Path, sheet: str | None = None) -> Table:
    suffix = path.suffix.lower()
    if path.is_dir() or not path.exists():
        nearby = (
            suggestion(path.name, (p.name for p in path.parent.iterdir() if p.is_file()))
            if path.parent.is_dir()
            else ""
        )
        raise InputError(f"There is no file {path}.{nearby} Give the path of a table.")
    if sheet is not None and suffix not in _WORKBOOKS:
        raise InputError(f"{path.name} is not a workbook, so it has no sheet {sheet}. Leave out --sheet.")
    try:
        if suffix in _WORKBOOKS:
            return _workbook(path, sheet)
        if suffix in (".parquet", ".pq"):
            return _from_frame(pd.read_parquet(path), path.name, keep_order=False)
        if suffix == ".dta":
            return _from_frame(pd.read_stata(path, preserve_dtypes=False), path.name, keep_order=False)
        return _text(path)
    except InputError:
        raise
    except (OSError, ValueError, CalamineError, pyarrow.ArrowException, struct.error) as error:
        raise InputError(f"{path} cannot be read: {str(error).strip()[:200].rstrip('.')}. {_FORMATS}") from None


def _text(path: Path) -> Table:
    decoded = charset_normalizer.from_bytes(path.read_bytes(), cp_isolation=list(_ENCODINGS), threshold=1.0).best()
    text = str(decoded)
    if decoded is None or "\0" in text[:10_000]:
        raise InputError(f"{path} is not text in {listing(_ENCODINGS.values(), last='or')}. {_FORMATS}")
    sample = "".join(io.StringIO(text[:30_000], newline=None).readlines()[:100])
    dialect = clevercsv.Detector().detect(sample, delimiters=list(_SEPARATORS))
    separator = (dialect and dialect.delimiter) or ","
    lines = io.StringIO(text, newline="")
    reader = csv.reader(
        map(str.strip, lines) if separator == " " else lines,
        delimiter=separator,
        skipinitialspace=separator != "\t",
        strict=True,
    )

    def rows() -> Iterator[Row]:
        number = 0
        try:
            for number, cells in enumerate(reader, 1):
                yield number, cells
        except csv.Error:
            raise InputError(
                f"Row {number + 1} of {path.name} has a quotation mark that does not pair up. Remove it, or double it "
                "inside a quoted value."
            ) from None

    grid = grid_of(rows(), path.name, separator)
    if separator != "," or decoded.encoding != "utf_8":
        grid.notes.insert(
            0,
            f"Read as {_ENCODINGS.get(decoded.encoding, decoded.encoding)} text, "
            f"separated by {_SEPARATORS[separator]}.",
        )
    return _from_grid(grid, path.name, semicolons=separator == ";")


def _workbook(path: Path, sheet: str | None) -> Table:
    with CalamineWorkbook.from_path(path) as book:
        if sheet is not None and sheet not in book.sheet_names:
            names = book.sheet_names
            raise InputError(
                f"{path.name} has no sheet called {sheet}.{suggestion(sheet, names)} Its sheets are "
                f"{listing(names, 30)}."
            )
        visible = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
        sheets = {name: book.get_sheet_by_name(name) for name in (visible if sheet is None else [sheet])}
        # A cover sheet of notes has one column, and an unused sheet none.
        names = sorted((n for n in sheets if sheets[n].height or n == sheet), key=lambda n: sheets[n].width < 2)
        cells = sheets[names[0]].to_python(skip_empty_area=False) if names else []
    source = f"{path.name} (sheet {names[0]})" if sheet is not None or len(names) > 1 else path.name
    try:
        grid = grid_of(((i, [_as_text(cell) for cell in row]) for i, row in enumerate(cells, 1)), source)
    except InputError as error:
        raise InputError(
            f"{error} --sheet chooses among {listing(names, 30)}." if len(names) > 1 else str(error)
        ) from None
    if len(names) > 1:
        grid.notes.insert(0, f"Read the sheet {names[0]}. --sheet chooses another: {listing(names[1:], last='or')}.")
    return _from_grid(grid, source, semicolons=False)


def _as_text(cell: Any) -> str:
    if not isinstance(cell, float):
        return str(cell)
    # A real number 1.234 must not be taken for a thousand and more.
    return re.sub(r"(\.\d{3})$", r"\g<1>0", repr(float(cell))).removesuffix(".0")


def _from_grid(grid: Grid, source: str, semicolons: bool) -> Table:
    return _typed(grid.cells, source, grid.notes, grid.cells.index.to_numpy(), semicolons, keep_order=False)


def _from_frame(frame: pd.DataFrame, source: str, keep_order: bool) -> Table:
    """Its text is read as a file's would be. With `keep_order`, a Categorical keeps the order of its levels."""
    if frame.empty:
        raise InputError(f"{source} has no rows of data. Check the file, and any filter on its rows.")
    if not keep_order and any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index()
    return _typed(frame, source, [], None, semicolons=False, keep_order=keep_order)


def _typed(frame: pd.DataFrame, source: str, notes: list[str], rows: Any, semicolons: bool, keep_order: bool) -> Table:
    names = [unicodedata.normalize("NFC", " ".join(str(name).split())) for name in frame.columns]
    names = [
        "" if i == 0 and name == "Unnamed: 0" else name or f"column {i + 1}" * (i > 0) for i, name in enumerate(names)
    ]
    for name, count in Counter(names).items():
        if count > 1:
            places = listing(i + 1 for i, other in enumerate(names) if other == name)
            raise InputError(
                f"The header of {source} has {name} more than once, in columns {places}. Give each its own name."
            )
    frame, row_names = frame.set_axis(names, axis=1).reset_index(drop=True), None
    if not names[0]:
        frame, row_names = frame.drop(columns=""), frame[""]
        notes.append("The unnamed first column was taken for row names.")

    where = Table(source, frame, file_rows=rows).row
    texts = []
    for name, column in frame.items():
        if pd.api.types.is_numeric_dtype(column) or (keep_order and isinstance(column.dtype, pd.CategoricalDtype)):
            continue
        text = (
            column if column.dtype == "str" else column.astype(object).map(_as_text, na_action="ignore").astype("str")
        )
        texts.append(Cells.of(name, text, where))
    mark = file_mark(texts, semicolons)
    for cells in texts:
        frame[cells.name] = cells.typed(mark)
    notes += _merged([note for cells in texts for note in cells.notes])
    doubts = {cells.name: cells.doubt for cells in texts if cells.doubt}
    return Table(source, frame, tuple(notes), doubts, None if rows is None else np.asarray(rows), row_names)


def _merged(notes: list[str]) -> list[str]:
    """One note for all the columns of which the same is said."""
    columns: dict[str, list[str]] = {}
    for note in notes:
        name, _, text = note.partition(": ")
        columns.setdefault(text, []).append(name)
    return [f"{listing(names)}: {text}" for text, names in columns.items()]
