"""Each kind of file to a `Table`."""

import zlib
from os import PathLike
from pathlib import Path

import pandas as pd
import pyarrow
from python_calamine import CalamineError

from workbench.common.errors import InputError, suggestion
from workbench.data.assembly import Contents, table_of
from workbench.data.readers.delimited import read_text
from workbench.data.readers.file_formats import SAVE_AS, refuse_other_formats
from workbench.data.readers.parquet import PARQUET, read_parquet, read_parquet_folder
from workbench.data.readers.statistics_files import PACKAGES, TRANSPORT, read_package
from workbench.data.readers.workbooks import WORKBOOKS, read_workbook
from workbench.data.table import Table


def as_table(data: object, new_rows: bool = False) -> Table:
    if isinstance(data, Table):
        return data
    if isinstance(data, str | PathLike):
        return read_table(Path(data), new_rows=new_rows)
    if not isinstance(data, pd.DataFrame):
        raise InputError(
            f"The table must be a pandas DataFrame or the path of a file, and not a {type(data).__name__}."
        )
    return table_of(Contents("The table", data), new_rows)


def read_table(path: Path, sheet: str | None = None, new_rows: bool = False) -> Table:
    """`new_rows` are rows to predict for, and not observations."""
    if not path.exists():
        nearby = (
            suggestion(path.name, (p.name for p in path.parent.iterdir() if p.is_file()))
            if path.parent.is_dir()
            else ""
        )
        raise InputError(f"There is no file {path}.{nearby} Give the path of a table.")
    if sheet is not None and path.suffix.lower() not in (*WORKBOOKS, TRANSPORT):
        raise InputError(f"{path.name} is not a workbook, so it has no sheet {sheet}. Leave out --sheet.")
    try:
        contents = _contents(path, sheet)
    except InputError:
        raise
    except (OSError, EOFError, ValueError, zlib.error, CalamineError, pyarrow.ArrowException) as error:
        raise InputError(f"{path} cannot be read: {str(error).strip()[:200].rstrip('.')}. {SAVE_AS}") from None
    return table_of(contents, new_rows)


def _contents(path: Path, sheet: str | None) -> Contents:
    suffix = path.suffix.lower()
    if path.is_dir():
        return read_parquet_folder(path)
    if suffix in PARQUET:
        return read_parquet(path)
    if suffix in PACKAGES:
        return read_package(path, sheet)
    if suffix not in WORKBOOKS:
        return read_text(path)
    try:
        return read_workbook(path, sheet)
    except CalamineError:
        if not (data := path.read_bytes()).startswith(b"PK"):  # many systems export HTML or XML as .xls
            refuse_other_formats(path, data)
        raise
