"""The files of statistics packages: Stata, SPSS and SAS."""

import re
from collections.abc import Iterable
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from workbench.common.errors import InputError
from workbench.common.words import listing
from workbench.data.assembly import Contents, tidy_name
from workbench.data.cells.column import level_name
from workbench.data.cells.typed import shortest_decimals, untruncated
from workbench.data.notes import Note
from workbench.data.readers.file_formats import SAVE_AS, decoded, encoding_of
from workbench.data.readers.sas import catalogue_beside, format_name, transport_member

TRANSPORT = ".xpt"
PACKAGES = (".dta", ".sav", ".zsav", ".por", ".sas7bdat", TRANSPORT)
_SAS = (".sas7bdat", TRANSPORT)
# These name no encoding, so their text is fetched byte for byte, and decoded as a text file's is.
_UNDECLARED = (".dta", TRANSPORT)
_BYTE_FOR_BYTE = "ISO-8859-1"

type ValueLabels = dict[Any, str]


def read_package(path: Path, member: str | None) -> Contents:
    """`member` chooses among the tables of a SAS transport file."""
    suffix, source, notes = path.suffix.lower(), path.name, []
    if suffix == TRANSPORT:
        file, member, others = transport_member(path, member)
        if others:
            source = f"{path.name} (table {member})"
            notes.append(Note(f"Read the table {member}. --sheet chooses another: {listing(others, last='or')}."))
        frame, about = _parsed(path, file)
    else:
        frame, about = _parsed(path, path)
    catalogue = catalogue_beside(path) if suffix in _SAS else None
    formats = _formats_in(catalogue) if catalogue else {}

    columns, value_labels = {}, {}
    for key, values in frame.items():
        name, labels = key, about.variable_value_labels.get(key, {})
        kind, width = about.readstat_variable_types[key], about.variable_storage_width[key]
        written_format = about.original_variable_types[key] or ""
        if suffix in _UNDECLARED:
            name = _as_text([key]).get(key, key)
            texts = _as_text(labels.values())
            labels = {code: texts.get(label, label) for code, label in labels.items()}
            if kind == "string" and width:  # Stata's long strings have no width, and come decoded
                texts = _as_text(values.dropna().unique().tolist())
                values = values.map(texts).fillna(values) if texts else values
        if catalogue and format_name(written_format) in formats:
            labels = formats[format_name(written_format)]
            notes.append(Note(f"value labels were read from {catalogue.name}.", tidy_name(name)))
        if key in about.missing_ranges:
            values = _without_declared_missing(tidy_name(name), values, about.missing_ranges[key], notes)
        if kind != "string":
            values = with_dates(_numbers(values, kind, width if suffix in _SAS else 8), written_format, suffix)
        columns[name] = values
        if values.dtype.kind not in "mM":
            value_labels[name] = labels
    return Contents(source, pd.DataFrame(columns, copy=False), notes, value_labels=value_labels)


def _parsed(path: Path, file: Path | BytesIO) -> tuple[pd.DataFrame, Any]:
    """The cells and the metadata, as pyreadstat gives them. Dates are left as numbers."""
    import pyreadstat  # only these files pay for its import

    suffix = path.suffix.lower()
    try:
        if suffix == ".sas7bcat":
            return pyreadstat.read_sas7bcat(file)
        if suffix == ".sas7bdat":
            return pyreadstat.read_sas7bdat(file, disable_datetime_conversion=True)
        if suffix == TRANSPORT:
            return pyreadstat.read_xport(file, disable_datetime_conversion=True, encoding=_BYTE_FOR_BYTE)
        if suffix == ".dta":
            return pyreadstat.read_dta(file, disable_datetime_conversion=True, encoding=_BYTE_FOR_BYTE)
        if suffix == ".por":
            return pyreadstat.read_por(file, disable_datetime_conversion=True)
        return pyreadstat.read_sav(file, disable_datetime_conversion=True, user_missing=True)
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError) as error:
        advice = "Move it away, to read the table without its value labels." if suffix == ".sas7bcat" else SAVE_AS
        raise InputError(f"{path} cannot be read: {str(error).rstrip('.')}. {advice}") from None


def _formats_in(catalogue: Path) -> dict[str, ValueLabels]:
    _, about = _parsed(catalogue, catalogue)
    return {format_name(name): labels for name, labels in about.value_labels.items() if format_name(name)}


def _as_text(fetched: Iterable[str]) -> dict[str, str]:
    """The true text of each string that was fetched byte for byte and is not ASCII."""
    as_bytes = {text: text.encode(_BYTE_FOR_BYTE) for text in fetched if not text.isascii()}
    if not as_bytes:
        return {}
    encoding = encoding_of(b"\n".join([*as_bytes.values(), b""])) or "utf-8"
    return {text: decoded(data, encoding) for text, data in as_bytes.items()}


def _numbers(values: pd.Series, kind: str, length: int) -> pd.Series:
    """A numeric column as it was typed. `length` is its bytes, where the package cuts doubles short."""
    if kind == "float":
        return pd.Series(shortest_decimals(values.to_numpy(np.float32)), values.index)
    if length < 8:
        return pd.Series(untruncated(values.to_numpy(float), length), values.index)
    return values.astype(float) if values.dtype == object else values  # integers beside an empty cell


def _without_declared_missing(name: str, values: pd.Series, ranges: list[Any], notes: list[Note]) -> pd.Series:
    declared = pd.concat([values.between(bounds["lo"], bounds["hi"]) for bounds in ranges], axis=1).any(axis=1)
    if declared.any():
        codes = listing(map(level_name, sorted(values[declared].unique().tolist())))
        text = "read as missing, as the file declares."
        notes.append(Note(f"{codes} {text}", name, unquoted=f"some codes were {text}"))
    return values.mask(declared)


_DAY = 86_400.0  # seconds
# The formats, the seconds in their unit, and the day from which they count. A time of day has none.
_STATA = (
    (r"%-?t[cC]HH:MM(?::SS)?", 0.001, None),
    (r"%-?t[cC].*", 0.001, "1960-01-01"),
    (r"%-?t?d.*", _DAY, "1960-01-01"),
)
_SPSS = (
    (r"D?TIME[\d.]*", 1.0, None),
    (r"(?:[AEJS]?DATE|DATETIME|YMDHMS)[\d.]*", 1.0, "1582-10-14"),
)
_SAS = (
    (r"(?:TIME|TIMEAMPM|HHMM|TOD|(?:IS|E|B)8601TM)[\d.]*", 1.0, None),
    (r"(?:DATETIME|DATEAMPM|MDYAMPM|DTDATE|(?:IS|E|B)8601D[TN])[\d.]*", 1.0, "1960-01-01"),
    (r"(?:DATE|WEEKDAT[EX]|(?:DDMMYY|MMDDYY|YYMMDD)[BCDNPS]?|(?:IS|E|B)8601DA)[\d.]*", _DAY, "1960-01-01"),
)
_FORMATS = {".dta": _STATA, ".sav": _SPSS, ".zsav": _SPSS, ".por": _SPSS, ".sas7bdat": _SAS, ".xpt": _SAS}
_MOST_SECONDS = 1e15  # thirty million years, which 64 bits hold as milliseconds


def with_dates(numbers: pd.Series, written_format: str, suffix: str) -> pd.Series:
    """A column as dates or durations if its format says so, and otherwise as it is."""
    for pattern, seconds, origin in _FORMATS[suffix]:
        if re.fullmatch(pattern, written_format):
            milliseconds = (1000 * (numbers.astype(float) * seconds).clip(-_MOST_SECONDS, _MOST_SECONDS)).round()
            elapsed = milliseconds.to_numpy().astype("timedelta64[ms]")
            return pd.Series(elapsed if origin is None else np.datetime64(origin) + elapsed, numbers.index)
    return numbers
