"""Delimited text, gzipped or not."""

import csv
import gzip
import io
from collections.abc import Iterator
from pathlib import Path

import clevercsv

from workbench.common.errors import InputError
from workbench.data.assembly import Contents
from workbench.data.layout import Row, grid_of
from workbench.data.notes import Note
from workbench.data.readers.file_formats import SAVE_AS, decoded, encoding_of, refuse_other_formats
from workbench.size_limits import MAX_UNZIPPED_BYTES

_SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars", " ": "spaces"}


def read_text(path: Path) -> Contents:
    text, encoding = _text_of(path)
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
    is_usual = encoding.lower().startswith("utf-8") or (encoding != "UTF-16" and text.isascii())
    if separator != "," or not is_usual:
        kind = "text" if is_usual else f"{encoding} text"
        grid.notes.insert(0, Note(f"Read as {kind}, separated by {_SEPARATORS[separator]}."))
    return grid.contents(path.name, semicolons=separator == ";")


def _text_of(path: Path) -> tuple[str, str]:
    data = path.read_bytes()
    if data.startswith(b"\x1f\x8b"):
        data = _inflated(data, path)
    refuse_other_formats(path, data)
    encoding = encoding_of(data)
    if encoding is None:
        raise InputError(f"{path} is not text in UTF-8, UTF-16 or Windows-1252. {SAVE_AS}")
    text = decoded(data, encoding)
    if (position := text.find("\0")) >= 0:
        line = text.count("\n", 0, position) + 1
        raise InputError(f"Line {line} of {path.name} has a null character, so the file may be damaged. Save it again.")
    return text, encoding


def _inflated(data: bytes, path: Path) -> bytes:
    with gzip.open(io.BytesIO(data)) as stream:
        # A seek inflates piece by piece and keeps nothing, so the size is known before any memory is spent.
        if stream.seek(MAX_UNZIPPED_BYTES + 1) > MAX_UNZIPPED_BYTES:
            raise InputError(
                f"{path} unpacks to over {MAX_UNZIPPED_BYTES / 2**30:g} GiB, which is the limit for a gzipped file. "
                "Unpack it first, or save it as Parquet."
            )
    return gzip.decompress(data)
