"""This module reads delimited text, such as a CSV file, gzipped or not. It detects the encoding and the separator."""

import csv
import gzip
import io
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import clevercsv

from workbench.common.errors import InputError
from workbench.data.assembly import RawTable
from workbench.data.layout import Row, table_in_grid
from workbench.data.notes import Note
from workbench.data.readers.file_formats import SAVE_AS, decode, detect_encoding, refuse_other_formats
from workbench.size_limits import MAX_UNZIPPED_BYTES

_SEPARATOR_NAMES = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars", " ": "spaces"}
_GZIP_START = b"\x1f\x8b"
# Detection is slow, so the separator is judged from the top of the file alone.
_SAMPLE_CHARACTERS = 30_000
_SAMPLE_LINES = 100


def read_delimited(path: Path) -> RawTable:
    """Return the table in a text file, with a note on how it was read unless that was as UTF-8 with commas."""
    text, encoding = _read_text(path)
    separator = _detect_separator(text)
    raw = table_in_grid(_split_rows(text, separator, path.name), path.name, separator)
    is_utf8 = encoding.lower().startswith("utf-8") or (encoding != "UTF-16" and text.isascii())
    if is_utf8 and separator == ",":
        return raw
    kind = "text" if is_utf8 else f"{encoding} text"
    note = Note(f"Read as {kind}, separated by {_SEPARATOR_NAMES[separator]}.")
    return replace(raw, notes=[note, *raw.notes])


def _read_text(path: Path) -> tuple[str, str]:
    """Return a file's text, and the name of its encoding."""
    data = path.read_bytes()
    if data.startswith(_GZIP_START):
        data = _unzip(data, path)
    refuse_other_formats(path, data)
    encoding = detect_encoding(data)
    if encoding is None:
        raise InputError(f"{path} is not text in UTF-8, UTF-16 or Windows-1252. {SAVE_AS}")
    text = decode(data, encoding)
    first_null = text.find("\0")
    if first_null >= 0:
        line = text.count("\n", 0, first_null) + 1
        raise InputError(f"Line {line} of {path.name} has a null character, so the file may be damaged. Save it again.")
    return text, encoding


def _unzip(data: bytes, path: Path) -> bytes:
    with gzip.open(io.BytesIO(data)) as stream:
        # A seek unzips piece by piece and keeps nothing, so the size is known before any memory is spent.
        if stream.seek(MAX_UNZIPPED_BYTES + 1) > MAX_UNZIPPED_BYTES:
            raise InputError(
                f"{path} unpacks to over {MAX_UNZIPPED_BYTES / 2**30:g} GiB, which is the limit for a gzipped file. "
                "Unpack it first, or save it as Parquet."
            )
    return gzip.decompress(data)


def _detect_separator(text: str) -> str:
    lines = io.StringIO(text[:_SAMPLE_CHARACTERS], newline=None).readlines()
    dialect = clevercsv.Detector().detect("".join(lines[:_SAMPLE_LINES]), delimiters=list(_SEPARATOR_NAMES))
    if dialect is None or not dialect.delimiter:
        return ","
    return str(dialect.delimiter)


def _split_rows(text: str, separator: str, source: str) -> Iterator[Row]:
    lines: Iterator[str] = io.StringIO(text, newline="")
    if separator == " ":  # aligned columns are padded at the ends of the line too
        lines = map(str.strip, lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=separator != "\t", strict=True)
    number = 0
    try:
        for number, cells in enumerate(reader, 1):
            yield number, cells
    except csv.Error:
        raise InputError(
            f"Row {number + 1} of {source} has a quotation mark that does not pair up. Remove it, or double it "
            "inside a quoted value."
        ) from None
