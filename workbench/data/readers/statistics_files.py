"""This module reads the files of Stata, SPSS and SAS, with their labels, declared missing values and dates.

pyreadstat parses the files. Dates are converted here, since it would refuse a whole file for one beyond the year 9999.
"""

import re
from collections.abc import Iterable
from io import BytesIO
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from workbench.common.errors import InputError
from workbench.common.words import listing
from workbench.data.assembly import RawTable, tidy_name
from workbench.data.cells.column import level_name
from workbench.data.cells.typed import shortest_decimals
from workbench.data.notes import Note
from workbench.data.readers.file_formats import SAVE_AS, decode, detect_encoding
from workbench.data.readers.sas import catalogue_beside, format_name, restore_truncated, transport_member

TRANSPORT_SUFFIX = ".xpt"
STATISTICS_SUFFIXES = (".dta", ".sav", ".zsav", ".por", ".sas7bdat", TRANSPORT_SUFFIX)
_SAS_SUFFIXES = (".sas7bdat", TRANSPORT_SUFFIX)
# These formats name no encoding, so their text is fetched byte for byte, and then decoded as a text file's is.
_SUFFIXES_WITHOUT_ENCODING = (".dta", TRANSPORT_SUFFIX)
_BYTE_FOR_BYTE = "ISO-8859-1"
_DOUBLE_BYTES = 8

type ValueLabels = dict[Any, str]


def read_statistics_file(path: Path, member_name: str | None) -> RawTable:
    """Return the table in a statistics package's file. `member_name` chooses among those of a SAS transport file."""
    suffix = path.suffix.lower()
    source = path.name
    file: Path | BytesIO = path
    notes = []
    if suffix == TRANSPORT_SUFFIX:
        member = transport_member(path, member_name)
        file = member.file
        if member.other_names:
            source = f"{path.name} (table {member.name})"
            others = listing(member.other_names, last="or")
            notes.append(Note(f"Read the table {member.name}. --sheet chooses another: {others}."))
    frame, metadata = _parse(path, file)
    catalogue = _read_catalogue(path) if suffix in _SAS_SUFFIXES else None

    columns = {}
    value_labels = {}
    variable_labels = {}
    for key, stored in frame.items():
        name, values, labels = _read_variable(key, stored, metadata, suffix, catalogue, notes)
        columns[name] = values
        is_date_or_duration = values.dtype.kind in "mM"
        if not is_date_or_duration:
            value_labels[name] = labels
        if label := _variable_label(key, metadata, suffix):
            variable_labels[name] = label
    frame = pd.DataFrame(columns, copy=False)
    return RawTable(source, frame, notes, value_labels=value_labels, variable_labels=variable_labels)


def _variable_label(key: str, metadata: Any, suffix: str) -> str:
    label = metadata.column_names_to_labels.get(key) or ""
    if suffix in _SUFFIXES_WITHOUT_ENCODING:
        label = _decodings([label]).get(label, label)
    return tidy_name(label)


def _parse(path: Path, file: Path | BytesIO) -> tuple[pd.DataFrame, Any]:
    """Return the cells and the metadata, as pyreadstat gives them. Dates are left as numbers."""
    import pyreadstat  # only these files pay for its import

    suffix = path.suffix.lower()
    try:
        if suffix == ".sas7bcat":
            return pyreadstat.read_sas7bcat(file)
        if suffix == ".sas7bdat":
            return pyreadstat.read_sas7bdat(file, disable_datetime_conversion=True)
        if suffix == TRANSPORT_SUFFIX:
            return pyreadstat.read_xport(file, disable_datetime_conversion=True, encoding=_BYTE_FOR_BYTE)
        if suffix == ".dta":
            return pyreadstat.read_dta(file, disable_datetime_conversion=True, encoding=_BYTE_FOR_BYTE)
        if suffix == ".por":
            return pyreadstat.read_por(file, disable_datetime_conversion=True)
        return pyreadstat.read_sav(file, disable_datetime_conversion=True, user_missing=True)
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError) as error:
        advice = "Move it away, to read the table without its value labels." if suffix == ".sas7bcat" else SAVE_AS
        raise InputError(f"{path} cannot be read: {str(error).rstrip('.')}. {advice}") from None


class _Catalogue(NamedTuple):
    file_name: str
    labels_by_format: dict[str, ValueLabels]


def _read_catalogue(table_path: Path) -> _Catalogue | None:
    path = catalogue_beside(table_path)
    if path is None:
        return None
    _, metadata = _parse(path, path)
    by_format = {format_name(name): labels for name, labels in metadata.value_labels.items() if format_name(name)}
    return _Catalogue(path.name, by_format)


def _read_variable(
    key: str, values: pd.Series, metadata: Any, suffix: str, catalogue: _Catalogue | None, notes: list[Note]
) -> tuple[str, pd.Series, ValueLabels]:
    """Return the name, the values and the value labels of the column that pyreadstat calls `key`. Add to `notes`."""
    name = key
    labels = metadata.variable_value_labels.get(key, {})
    storage_type = metadata.readstat_variable_types[key]
    byte_count = metadata.variable_storage_width[key]
    display_format = metadata.original_variable_types[key] or ""

    if suffix in _SUFFIXES_WITHOUT_ENCODING:
        name = _decodings([key]).get(key, key)
        labels = _decoded_labels(labels)
        if storage_type == "string" and byte_count:  # Stata's long strings have no width, and come decoded
            values = _decoded_values(values)
    if catalogue is not None and format_name(display_format) in catalogue.labels_by_format:
        labels = catalogue.labels_by_format[format_name(display_format)]
        notes.append(Note(f"value labels were read from {catalogue.file_name}.", tidy_name(name)))
    if key in metadata.missing_ranges:
        values = _without_declared_missing(tidy_name(name), values, metadata.missing_ranges[key], notes)
    if storage_type != "string":
        numbers = _as_typed(values, storage_type, byte_count if suffix in _SAS_SUFFIXES else _DOUBLE_BYTES)
        values = _with_dates(numbers, display_format, suffix)
    return name, values, labels


def _decodings(fetched: Iterable[str]) -> dict[str, str]:
    """Return the true text of each string that was fetched byte for byte and is not ASCII."""
    as_bytes = {text: text.encode(_BYTE_FOR_BYTE) for text in fetched if not text.isascii()}
    if not as_bytes:
        return {}
    encoding = detect_encoding(b"\n".join([*as_bytes.values(), b""])) or "utf-8"
    return {text: decode(data, encoding) for text, data in as_bytes.items()}


def _decoded_labels(labels: ValueLabels) -> ValueLabels:
    decodings = _decodings(labels.values())
    return {code: decodings.get(label, label) for code, label in labels.items()}


def _decoded_values(values: pd.Series) -> pd.Series:
    decodings = _decodings(values.dropna().unique().tolist())
    return values.map(decodings).fillna(values) if decodings else values


def _without_declared_missing(name: str, values: pd.Series, ranges: list[Any], notes: list[Note]) -> pd.Series:
    """Return the values without the codes, such as 99, that the file declares to be missing. Add to `notes`."""
    in_each_range = [values.between(bounds["lo"], bounds["hi"]) for bounds in ranges]
    is_missing = pd.concat(in_each_range, axis=1).any(axis=1)
    if is_missing.any():
        codes = listing(map(level_name, sorted(values[is_missing].unique().tolist())))
        text = "read as missing, as the file declares."
        notes.append(Note(f"{codes} {text}", name, unquoted=f"some codes were {text}"))
    return values.mask(is_missing)


def _as_typed(values: pd.Series, storage_type: str, byte_count: int) -> pd.Series:
    """Return a numeric column as it was typed, undoing its storage in 32 bits or as doubles cut to `byte_count`."""
    if storage_type == "float":
        return pd.Series(shortest_decimals(values.to_numpy(np.float32)), values.index)
    if byte_count < _DOUBLE_BYTES:
        return pd.Series(restore_truncated(values.to_numpy(float), byte_count), values.index)
    if values.dtype == object:  # integers beside an empty cell
        return values.astype(float)
    return values


class _DateFormat(NamedTuple):
    """These packages store a date as a number, and only its display format says that it is one."""

    pattern: str
    unit_in_seconds: float
    origin: str | None  # the day from which it counts; a time of day has none


_DAY = 86_400.0  # seconds
_STATA_DATES = (
    _DateFormat(r"%-?t[cC]HH:MM(?::SS)?", 0.001, None),
    _DateFormat(r"%-?t[cC].*", 0.001, "1960-01-01"),
    _DateFormat(r"%-?t?d.*", _DAY, "1960-01-01"),
)
_SPSS_DATES = (
    _DateFormat(r"D?TIME[\d.]*", 1.0, None),
    _DateFormat(r"(?:[AEJS]?DATE|DATETIME|YMDHMS)[\d.]*", 1.0, "1582-10-14"),
)
_SAS_DATES = (
    _DateFormat(r"(?:TIME|TIMEAMPM|HHMM|TOD|(?:IS|E|B)8601TM)[\d.]*", 1.0, None),
    _DateFormat(r"(?:DATETIME|DATEAMPM|MDYAMPM|DTDATE|(?:IS|E|B)8601D[TN])[\d.]*", 1.0, "1960-01-01"),
    _DateFormat(r"(?:DATE|WEEKDAT[EX]|(?:DDMMYY|MMDDYY|YYMMDD)[BCDNPS]?|(?:IS|E|B)8601DA)[\d.]*", _DAY, "1960-01-01"),
)
_DATE_FORMATS = {
    ".dta": _STATA_DATES,
    ".sav": _SPSS_DATES,
    ".zsav": _SPSS_DATES,
    ".por": _SPSS_DATES,
    ".sas7bdat": _SAS_DATES,
    TRANSPORT_SUFFIX: _SAS_DATES,
}
_MAX_SECONDS = 1e15  # thirty million years, which 64 bits hold as milliseconds


def _with_dates(numbers: pd.Series, display_format: str, suffix: str) -> pd.Series:
    """Return a column as dates or durations if its format says so, and otherwise as it is."""
    for pattern, unit_in_seconds, origin in _DATE_FORMATS[suffix]:
        if re.fullmatch(pattern, display_format):
            seconds = (numbers.astype(float) * unit_in_seconds).clip(-_MAX_SECONDS, _MAX_SECONDS)
            elapsed = (1000 * seconds).round().to_numpy().astype("timedelta64[ms]")
            return pd.Series(elapsed if origin is None else np.datetime64(origin) + elapsed, numbers.index)
    return numbers
