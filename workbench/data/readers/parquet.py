"""A Parquet file, or a folder of them."""

from pathlib import Path

import pandas as pd
import pyarrow
import pyarrow.parquet

from workbench.common.errors import InputError
from workbench.common.words import counted
from workbench.data.assembly import Contents
from workbench.data.notes import Note

PARQUET = (".parquet", ".pq")
# With an empty cell these would become floating point, and lose digits.
_EXACT = {pyarrow.int64(): pd.Int64Dtype(), pyarrow.uint64(): pd.UInt64Dtype()}


def read_parquet(path: Path) -> Contents:
    with pyarrow.parquet.ParquetFile(path) as file:
        return Contents(path.name, _frame(file.read()))


def read_parquet_folder(folder: Path) -> Contents:
    from pyarrow import dataset  # slow to import

    files = [
        str(path)
        for path in sorted(folder.rglob("*"))
        if path.suffix.lower() in PARQUET and path.is_file() and not _is_hidden(path.relative_to(folder))
    ]
    if not files:
        raise InputError(f"{folder} is a folder with no Parquet files. Give the path of a table.")
    found = dataset.dataset(files, partitioning="hive", partition_base_dir=str(folder))
    schemas = [fragment.physical_schema for fragment in found.get_fragments()]
    for file, schema in zip(files, schemas, strict=True):
        if set(schema.names) != set(schemas[0].names):
            raise InputError(f"{file} has other columns than {files[0]}. Name one file, or a folder of one table.")
    # A subfolder's name, such as site=007, is text of no stated type, as a CSV's cell is.
    keys = pyarrow.schema([(name, pyarrow.string()) for name in found.schema.names if name not in schemas[0].names])
    unified = pyarrow.unify_schemas([*schemas, keys], promote_options="permissive")
    whole = dataset.dataset(
        files,
        schema=_widening_through_text(unified, schemas),
        partitioning=dataset.partitioning(keys, flavor="hive"),
        partition_base_dir=str(folder),
    )
    frame = _frame(whole.to_table().cast(unified)).astype(dict.fromkeys(keys.names, "str"))
    note = Note(f"Read {counted(len(files), 'Parquet file')} as one table.")
    return Contents(folder.resolve().name, frame, [note], untyped=frozenset(keys.names))


def _widening_through_text(unified: pyarrow.Schema, schemas: list[pyarrow.Schema]) -> pyarrow.Schema:
    """The schema to read with. A column that only some files hold in 32 bits is text, so that 5.7 is 5.7 in all."""
    single = {field.name for schema in schemas for field in schema if field.type == pyarrow.float32()}
    for index, field in enumerate(unified):
        if field.name in single and field.type == pyarrow.float64():
            unified = unified.set(index, field.with_type(pyarrow.large_string()))
    return unified


def _is_hidden(path: Path) -> bool:
    return any(part.startswith((".", "_")) for part in path.parts)


def _frame(table: pyarrow.Table) -> pd.DataFrame:
    frame = table.to_pandas(types_mapper=_EXACT.get, date_as_object=False)  # Python's dates end in 9999
    if any(name not in (None, "__null_dask_index__", *frame.columns) for name in frame.index.names):
        frame = frame.reset_index()
    plain = {}
    for name, column in frame.items():
        if column.dtype in _EXACT.values() and not column.hasnans:
            plain[name] = column.dtype.numpy_dtype
        elif column.dtype in _EXACT.values() and not (column.abs() >= 10**15).any():
            plain[name] = float
    return frame.astype(plain)
