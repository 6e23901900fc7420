"""This module reads a Parquet file, or a folder of them that together hold one table, whole or a part at a time."""

import gc
import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from math import ceil
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow
import pyarrow.parquet

from workbench.common.arrays import Array
from workbench.common.errors import InputError
from workbench.common.words import counted
from workbench.data.assembly import RawTable
from workbench.data.notes import Note

PARQUET_SUFFIXES = (".parquet", ".pq")
# By default pandas turns integers beside an empty cell into floats, and long ones would lose digits.
_NULLABLE_INTEGERS = {pyarrow.int64(): pd.Int64Dtype(), pyarrow.uint64(): pd.UInt64Dtype()}
_LONG_INTEGER = 10**15  # floating point keeps 15 digits
_BUFFER_BYTES = 2**20  # for each column, so that a huge row group is never in memory at once


def is_parquet(path: Path) -> bool:
    """Return whether it is a Parquet file, or a folder, which can only be one of those."""
    return path.is_dir() or (path.suffix.lower() in PARQUET_SUFFIXES and path.is_file())


def read_parquet(path: Path) -> RawTable:
    """Return the table in one Parquet file."""
    with pyarrow.parquet.ParquetFile(path) as file:
        return RawTable(path.name, _to_frame(file.read()))


def read_parquet_folder(folder: Path) -> RawTable:
    """Return all the Parquet files beneath a folder as one table."""
    layout, row_groups = parquet_layout(folder)
    return layout.whole(row_groups, layout.schema.names)


class RowGroup(NamedTuple):
    """The least part of a Parquet file that can be read on its own."""

    file: str
    number: int  # in that file
    keys: dict[str, str | None]  # the columns that the names of its folders give
    first_row: int  # its position in the whole table
    rows: int
    stamp: tuple[int, int]  # its file's size, and when that was last written


class StoredRows(NamedTuple):
    """Some rows as the files hold them, with their positions in the whole table."""

    cells: pyarrow.Table
    positions: Array

    @classmethod
    def joined(cls, parts: Iterable["StoredRows"]) -> "StoredRows":
        """Return the rows of all these, one part after another."""
        cells, positions = zip(*parts, strict=True)
        return cls(pyarrow.concat_tables(cells), np.concatenate(positions))

    def take(self, rows: Array) -> "StoredRows":
        """Return those at these positions among them."""
        return StoredRows(self.cells.take(rows), self.positions[rows])


@dataclass(frozen=True, eq=False)
class ParquetLayout:
    """The columns that some Parquet files share. Those of `keys` come from subfolders, such as site=007.

    The `untyped` are text of no stated type, as a CSV file's cells are: the keys, and any whose files disagree on it.
    """

    source: str
    schema: pyarrow.Schema
    stored_as: pyarrow.Schema  # the types that each file is read in, before they are cast to the schema's
    keys: frozenset[str]
    untyped: frozenset[str]
    notes: tuple[Note, ...]

    def parts(self, row_groups: Sequence[RowGroup], columns: Sequence[str], most_rows: int) -> Iterator[StoredRows]:
        """Yield these columns of some row groups, with at most so many rows in a part. Small groups share one."""
        waiting: list[StoredRows] = []
        for group in row_groups:
            position = group.first_row
            evenly = ceil(group.rows / ceil(group.rows / most_rows))
            for cells in self.read(group, columns, evenly):
                if sum(len(part.positions) for part in waiting) + len(cells) > most_rows:
                    yield StoredRows.joined(waiting)
                    waiting = []
                    _free_earlier_parts()
                waiting.append(StoredRows(cells, position + np.arange(len(cells))))
                position += len(cells)
        yield StoredRows.joined(waiting)
        _free_earlier_parts()

    def read(self, group: RowGroup, columns: Sequence[str], most_rows: int) -> Iterator[pyarrow.Table]:
        """Yield these columns of a row group, so many rows at a time. A file that cannot be read is named."""
        stored = [name for name in columns if name not in self.keys]
        with _naming(group.file):
            if _stamp(group.file) != group.stamp:
                raise InputError(f"{group.file} changed while it was being read. Run this again once it is written.")
            file = pyarrow.parquet.ParquetFile(
                group.file, buffer_size=_BUFFER_BYTES, pre_buffer=False, page_checksum_verification=True
            )
            with file:
                # With no stored column wanted, any one still tells how many rows there are.
                for batch in file.iter_batches(
                    most_rows, [group.number], stored or self.schema.names[:1], use_threads=False
                ):
                    yield self._as_laid_out(batch, columns, group.keys)

    def _as_laid_out(
        self, batch: pyarrow.RecordBatch, columns: Sequence[str], keys: dict[str, str | None]
    ) -> pyarrow.Table:
        cells = []
        for name in columns:
            if name in self.keys:
                cells.append(pyarrow.repeat(pyarrow.scalar(keys.get(name), pyarrow.string()), len(batch)))
            else:
                column, kind = batch[name], self.schema.field(name).type
                if pyarrow.types.is_floating(kind):
                    column = column.cast(_plain_type(column.type))
                cells.append(column.cast(self.stored_as.field(name).type).cast(kind))
        return pyarrow.table(cells, schema=pyarrow.schema(map(self.schema.field, columns), self.schema.metadata))

    def whole(self, row_groups: Sequence[RowGroup], columns: Sequence[str]) -> RawTable:
        """Return these columns of all the rows."""
        if not row_groups:
            return self.raw(self.schema.empty_table())
        cells = pyarrow.concat_tables(part for group in row_groups for part in self.read(group, columns, group.rows))
        # pandas can use a column of numbers where it lies, if it is in one piece. So the table is never held twice.
        for index, field in enumerate(cells.schema):
            if pyarrow.types.is_primitive(field.type) and cells.column(index).num_chunks > 1:
                cells = cells.set_column(index, field, cells.column(index).combine_chunks())
                pyarrow.default_memory_pool().release_unused()
        return self.raw(cells)

    def raw(self, rows: pyarrow.Table, positions: Array | None = None) -> RawTable:
        """Return some of the rows and columns as a raw table, given the rows' positions if they are not the first."""
        untyped = self.untyped.intersection(rows.column_names)
        frame = _to_frame(rows).astype(dict.fromkeys(untyped, "str"))
        file_rows = None if positions is None else positions + 1
        return RawTable(self.source, frame, list(self.notes), file_rows, untyped=untyped)


def parquet_layout(path: Path) -> tuple[ParquetLayout, list[RowGroup]]:
    """Return the layout of a file or a folder, and its row groups that have any rows. Only the footers are read."""
    from pyarrow import dataset  # slow to import

    path = path.absolute()  # as a cluster's workers must have it
    all_files = _parquet_files_in(path) if path.is_dir() else [str(path)]
    footers = {}
    for file in all_files:
        with _naming(file):
            footers[file] = pyarrow.parquet.read_metadata(file)
    files = [file for file in all_files if footers[file].num_rows] or all_files[:1]
    base = str(path if path.is_dir() else path.parent)
    as_stored = dataset.dataset(files, partitioning="hive", partition_base_dir=base)
    schemas = [footers[file].schema.to_arrow_schema() for file in files]
    stored_names = set(schemas[0].names)
    for file, schema in zip(files, schemas, strict=True):
        if set(schema.names) != stored_names:
            raise InputError(f"{file} has other columns than {files[0]}. Name one file, or a folder of one table.")

    keys = pyarrow.schema([(name, pyarrow.string()) for name in as_stored.schema.names if name not in stored_names])
    unified, disputed = _unified(schemas)
    unified = pyarrow.unify_schemas([unified, keys])
    stored_as = _with_mixed_floats_as_text(unified, schemas)
    partitioning = dataset.partitioning(keys, flavor="hive")
    combined = dataset.dataset(files, schema=stored_as, partitioning=partitioning, partition_base_dir=base)

    row_groups, first_row = [], 0
    for file, fragment in zip(files, combined.get_fragments(), strict=True):
        in_folders = dataset.get_partition_keys(fragment.partition_expression)
        for number in range(footers[file].num_row_groups):
            if rows := footers[file].row_group(number).num_rows:
                row_groups.append(RowGroup(file, number, in_folders, first_row, rows, _stamp(file)))
                first_row += rows
    notes = [Note(f"Read {counted(len(all_files), 'Parquet file')} as one table.")] if path.is_dir() else []
    notes += [Note("its files hold it as different types, so it was read as text.", name) for name in disputed]
    untyped = frozenset([*keys.names, *disputed])
    return ParquetLayout(
        path.resolve().name, unified, stored_as, frozenset(keys.names), untyped, tuple(notes)
    ), row_groups


def _unified(schemas: list[pyarrow.Schema]) -> tuple[pyarrow.Schema, list[str]]:
    """Return the schema that holds every file's values, with the names of the columns for which that must be text."""
    fields, disputed, retyped = [], [], []
    for name in schemas[0].names:
        kinds = list(dict.fromkeys(schema.field(name).type for schema in schemas))
        common = _common_type(kinds)
        if common is None:
            retyped.append(name)
            common = _common_type([_plain_type(kind) for kind in kinds])
        if common is None:
            disputed.append(name)
        fields.append((name, common or pyarrow.large_string()))
    return pyarrow.schema(fields, _metadata_without(schemas[0], retyped)), disputed


def _metadata_without(schema: pyarrow.Schema, retyped: list[str]) -> dict[str, str] | None:
    """Return what pandas noted of a file, such as which column is its index, but for the types that no longer hold."""
    noted = schema.pandas_metadata
    if noted is None:
        return None
    outdated = {name for name in retyped if name not in noted["index_columns"]}
    columns = [column for column in noted["columns"] if column.get("field_name") not in outdated]
    return {"pandas": json.dumps(noted | {"columns": columns})}


def _plain_type(kind: pyarrow.DataType) -> pyarrow.DataType:
    """Return the type of a factor's labels, or whole numbers in place of true and false."""
    if pyarrow.types.is_dictionary(kind):
        kind = kind.value_type
    return pyarrow.int8() if pyarrow.types.is_boolean(kind) else kind


def _common_type(kinds: list[pyarrow.DataType]) -> pyarrow.DataType | None:
    try:
        schemas = [pyarrow.schema([("", kind)]) for kind in kinds]
        return pyarrow.unify_schemas(schemas, promote_options="permissive").field(0).type
    except pyarrow.ArrowException:
        return None


def _free_earlier_parts() -> None:
    """Free what was built on them. A graph has cycles, and Python collects those by their number, not their size."""
    gc.collect()


def _stamp(file: str) -> tuple[int, int]:
    status = Path(file).stat()
    return status.st_size, status.st_mtime_ns


@contextmanager
def _naming(file: str) -> Iterator[None]:
    try:
        yield
    except (OSError, pyarrow.ArrowException) as error:
        cause = str(error).strip()[:200].rstrip(".")
        raise InputError(f"{file} cannot be read: {cause}. Write that file again, or move it away.") from None


def _parquet_files_in(folder: Path) -> list[str]:
    files = [
        str(path)
        for path in sorted(folder.rglob("*"))
        if path.suffix.lower() in PARQUET_SUFFIXES and path.is_file() and not _is_hidden(path.relative_to(folder))
    ]
    if not files:
        raise InputError(f"{folder} is a folder with no Parquet files. Give the path of a table.")
    return files


def _is_hidden(path: Path) -> bool:
    return any(part.startswith((".", "_")) for part in path.parts)


def _with_mixed_floats_as_text(unified: pyarrow.Schema, schemas: list[pyarrow.Schema]) -> pyarrow.Schema:
    """Return the schema to read with.

    A column that some files hold in 32 bits and others in 64 is widened through text, so that 5.7 is 5.7 in them all.
    """
    in_32_bits = {field.name for schema in schemas for field in schema if field.type == pyarrow.float32()}
    for index, field in enumerate(unified):
        if field.name in in_32_bits and field.type == pyarrow.float64():
            unified = unified.set(index, field.with_type(pyarrow.large_string()))
    return unified


def _to_frame(table: pyarrow.Table) -> pd.DataFrame:
    """Return a DataFrame in which a named index is a column, and integers are nullable only where digits need it."""
    # Python's dates end in 9999, and columns that are kept apart need no copy.
    frame = table.to_pandas(types_mapper=_NULLABLE_INTEGERS.get, date_as_object=False, split_blocks=True)
    if any(name not in (None, "__null_dask_index__", *frame.columns) for name in frame.index.names):
        frame = frame.reset_index()
    numpy_types = {}
    for name, column in frame.items():
        if column.dtype not in _NULLABLE_INTEGERS.values():
            continue
        if not column.hasnans:
            numpy_types[name] = column.dtype.numpy_dtype
        elif not (column.abs() >= _LONG_INTEGER).any():
            numpy_types[name] = float
    return frame.astype(numpy_types) if numpy_types else frame
