"""This module is the way into the package: it chooses a file's reader, and turns what that finds into a `Table`."""

import zlib
from os import PathLike
from pathlib import Path

import pandas as pd
import pyarrow
from python_calamine import CalamineError

from workbench.common.errors import InputError, suggestion
from workbench.common.words import UNNAMED_TABLE
from workbench.data.assembly import RawTable, build_table
from workbench.data.readers.delimited import read_delimited
from workbench.data.readers.file_formats import SAVE_AS
from workbench.data.readers.parquet import PARQUET_SUFFIXES, read_parquet, read_parquet_folder
from workbench.data.readers.statistics_files import STATISTICS_SUFFIXES, TRANSPORT_SUFFIX, read_statistics_file
from workbench.data.readers.workbooks import WORKBOOK_SUFFIXES, read_workbook
from workbench.data.table import Table


def as_table(data: object, new_rows: bool = False) -> Table:
    """Return the `Table` for whatever a user passed as data.

    Parameters
    ----------
    data
        A pandas DataFrame, the path of a file, or a `Table`, which is returned as it is.
    new_rows
        Whether these are rows to predict for, and not observations.

    Raises
    ------
    InputError
        If `data` is none of these, or for any of the reasons of `read_table`.
    """
    if isinstance(data, Table):
        return data
    if isinstance(data, str | PathLike):
        return read_table(Path(data), new_rows=new_rows)
    if not isinstance(data, pd.DataFrame):
        raise InputError(
            f"The table must be a pandas DataFrame or the path of a file, and not a {type(data).__name__}."
        )
    return build_table(RawTable(UNNAMED_TABLE, data), new_rows)


def read_table(path: Path, sheet: str | None = None, new_rows: bool = False) -> Table:
    """Return the table in a file.

    Parameters
    ----------
    path
        A file, or a folder of Parquet files. A file whose ending names no other format is read as delimited text.
    sheet
        The sheet of a workbook, or the table of a SAS transport file. By default it is the first that holds a table.
    new_rows
        Whether these are rows to predict for. A stray row does no harm among those, so nothing is asked about totals.

    Raises
    ------
    InputError
        If the file cannot be read, holds no table, or has a row that may be no observation.
    """
    if not path.exists():
        raise InputError(f"There is no file {path}.{_suggest_file(path)} Give the path of a table.")
    if sheet is not None and path.suffix.lower() not in (*WORKBOOK_SUFFIXES, TRANSPORT_SUFFIX):
        raise InputError(f"{path.name} is not a workbook, so it has no sheet {sheet}. Leave out --sheet.")
    try:
        raw = _read_raw(path, sheet)
    except InputError:  # which is a ValueError too
        raise
    except (OSError, EOFError, ValueError, zlib.error, CalamineError, pyarrow.ArrowException) as error:
        cause = str(error).strip()[:200].rstrip(".")
        raise InputError(f"{path} cannot be read: {cause}. {SAVE_AS}") from None
    return build_table(raw, new_rows)


def _suggest_file(path: Path) -> str:
    if not path.parent.is_dir():
        return ""
    return suggestion(path.name, (other.name for other in path.parent.iterdir() if other.is_file()))


def _read_raw(path: Path, sheet: str | None) -> RawTable:
    suffix = path.suffix.lower()
    if path.is_dir():
        return read_parquet_folder(path)
    if suffix in PARQUET_SUFFIXES:
        return read_parquet(path)
    if suffix in STATISTICS_SUFFIXES:
        return read_statistics_file(path, sheet)
    if suffix in WORKBOOK_SUFFIXES:
        return read_workbook(path, sheet)
    return read_delimited(path)
