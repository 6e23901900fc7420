"""This module says what a file's bytes hold: text in some encoding, or a format that is not read.

A file in such a format is refused by name, with advice that fits it.
"""

import re
from pathlib import Path

import chardet

from workbench.common.errors import InputError

SAVE_AS = "Save it as CSV, Excel, Parquet, Stata, SPSS or SAS, with that format's usual ending."

_AS_CSV = "Save the table in it as CSV or Excel."
_FROM_R = "In R, save the table with write.csv()."
_UNPACK = "Unpack it, and name the table inside."
_TEXT_START = rb"(?:\xef\xbb\xbf)?\s*"  # any byte-order mark, and white space
_BYTES_SEARCHED = 4096  # at each end of a file
_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "cp1252"]


def _advice_to_rename(ending: str) -> str:
    return f"Give it the ending {ending}, after unpacking it if it is gzipped."


# Each has a pattern for the start of the file, what such a file is, and what to do. The first that matches is taken.
_FORMATS = (
    (rb"%PDF-", "a PDF document", _AS_CSV),
    (rb"\{\\rtf", "an RTF document", _AS_CSV),
    (rb"PK\x03\x04.*word/", "a Word document", _AS_CSV),
    (rb"PK\x03\x04.*opendocument\.text", "an OpenDocument text", _AS_CSV),
    (rb"PK\x03\x04.*opendocument\.spreadsheet", "a workbook", _advice_to_rename(".ods")),
    (rb"PK\x03\x04.*xl/", "a workbook", _advice_to_rename(".xlsx")),
    (rb"PK\x03\x04.*Index/Document\.iwa", "a Numbers document", "Export it as CSV or Excel."),
    (rb"PK(?:\x03\x04|\x05\x06)", "a zip archive", _UNPACK),
    (rb"BZh\d1AY|\xfd7zXZ\0|7z\xbc\xaf|Rar!\x1a|\x28\xb5\x2f\xfd|.{257}ustar[\0 ]", "an archive", _UNPACK),
    (rb"\xd0\xcf\x11\xe0", "an older Office file, or one with a password", "Save it as .xlsx or CSV, with none."),
    (rb"RD[ABX][23]\n", "an RData file", _FROM_R),
    (rb"X\n\0\0\0", "an RDS file", _FROM_R),
    (rb"ARROW1\0|FEA1\0|\xff\xff\xff\xff", "a Feather or Arrow file", "Save it as Parquet or CSV."),
    (rb"SQLite format 3\0", "an SQLite database", "Export the table as CSV."),
    (rb".{4}Standard (?:Jet|ACE) DB", "an Access database", "Export the table as CSV or Excel."),
    (rb"MATLAB \d\.\d MAT", "a MATLAB file", _AS_CSV),
    (rb"\x89HDF|CDF[\x01\x02]", "an HDF5 or netCDF file", _AS_CSV),
    (rb"\x93NUMPY", "a NumPy array", "Save it as CSV, with a row of column names."),
    (rb"\x80[\x02-\x05]", "a Python pickle", "Save the DataFrame with to_parquet() or to_csv()."),
    (rb"\x89PNG|\xff\xd8\xff|GIF8[79]a", "a picture", "Type the table into a spreadsheet."),
    (rb"PAR1[\0-\x1f]\x04|PAR1\x15", "a Parquet file", _advice_to_rename(".parquet")),
    (rb"<stata_dta>", "a Stata file", _advice_to_rename(".dta")),
    (rb"\$FL[23]@", "an SPSS file", _advice_to_rename(".sav")),
    (rb"HEADER RECORD\*{7}", "a SAS transport file", _advice_to_rename(".xpt")),
    (rb"\0{12}\xc2\xea\x81\x60", "a SAS file", _advice_to_rename(".sas7bdat")),
    (_TEXT_START + rb"(?i:<!doctype html|<(?:html|head|body|table|meta|div)[\s>])", "an HTML page", _AS_CSV),
    (_TEXT_START + rb"(?:<\?xml|<[\w:]+(?:\s[^<>]*)?>\s*<\w)", "XML", _AS_CSV),
    (_TEXT_START + rb'(?:\{\s*"[^"\n]*"\s*:|\[\s*[{\[]|\[\s*\]\s*$)', "JSON", _AS_CSV),
)
# R may compress these in ways that hide their start.
_R_ENDINGS = {".rds": "an RDS file", ".rdata": "an RData file", ".rda": "an RData file"}


def refuse_other_formats(path: Path, data: bytes) -> None:
    """Raise `InputError` if a file's ending or its bytes show a format that is not read, or not under this ending."""
    if kind := _R_ENDINGS.get(path.suffix.lower()):
        raise InputError(f"{path} is {kind}, which is not read. {_FROM_R}")
    head = data[:_BYTES_SEARCHED]
    tail = data[_BYTES_SEARCHED:][-_BYTES_SEARCHED:]  # a zip archive lists its members at the end
    for pattern, kind, advice in _FORMATS:
        if re.match(pattern, head + tail, re.DOTALL):
            raise InputError(f"{path} is {kind}, which is not read as it stands. {advice}")


def detect_encoding(data: bytes) -> str | None:
    """Return the name of UTF-8, UTF-16 or else Windows-1252, or None if the bytes are not text."""
    return chardet.detect(data, max_bytes=max(len(data), 1), include_encodings=_ENCODINGS)["encoding"]


def decode(data: bytes, encoding: str) -> str:
    """Return the text. A byte that the encoding lacks is written as its number, so that distinct labels stay apart."""
    return data.decode(encoding, errors="backslashreplace")
