"""This module reads a Parquet file, or a folder of them that together hold one table."""

from pathlib import Path

import pandas as pd
import pyarrow
import pyarrow.parquet

from workbench.common.errors import InputError
from workbench.common.words import counted
from workbench.data.assembly import RawTable
from workbench.data.notes import Note

PARQUET_SUFFIXES = (".parquet", ".pq")
# By default pandas turns integers beside an empty cell into floats, and long ones would lose digits.
_NULLABLE_INTEGERS = {pyarrow.int64(): pd.Int64Dtype(), pyarrow.uint64(): pd.UInt64Dtype()}
_LONG_INTEGER = 10**15  # floating point keeps 15 digits


def read_parquet(path: Path) -> RawTable:
    """Return the table in one Parquet file."""
    with pyarrow.parquet.ParquetFile(path) as file:
        return RawTable(path.name, _to_frame(file.read()))


def read_parquet_folder(folder: Path) -> RawTable:
    """Return all the Parquet files beneath a folder as one table. A subfolder such as site=007 gives a column."""
    from pyarrow import dataset  # slow to import

    files = _parquet_files_in(folder)
    as_stored = dataset.dataset(files, partitioning="hive", partition_base_dir=str(folder))
    schemas = [fragment.physical_schema for fragment in as_stored.get_fragments()]
    stored_names = set(schemas[0].names)
    for file, schema in zip(files, schemas, strict=True):
        if set(schema.names) != stored_names:
            raise InputError(f"{file} has other columns than {files[0]}. Name one file, or a folder of one table.")

    # A subfolder's name is text of no stated type, as a CSV file's cell is.
    keys = pyarrow.schema([(name, pyarrow.string()) for name in as_stored.schema.names if name not in stored_names])
    unified = pyarrow.unify_schemas([*schemas, keys], promote_options="permissive")
    combined = dataset.dataset(
        files,
        schema=_with_mixed_floats_as_text(unified, schemas),
        partitioning=dataset.partitioning(keys, flavor="hive"),
        partition_base_dir=str(folder),
    )
    frame = _to_frame(combined.to_table().cast(unified)).astype(dict.fromkeys(keys.names, "str"))
    note = Note(f"Read {counted(len(files), 'Parquet file')} as one table.")
    return RawTable(folder.resolve().name, frame, [note], untyped=frozenset(keys.names))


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
    frame = table.to_pandas(types_mapper=_NULLABLE_INTEGERS.get, date_as_object=False)  # Python's dates end in 9999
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
    return frame.astype(numpy_types)
