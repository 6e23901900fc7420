"""This module holds what is particular to SAS, for `statistics_files`.

A transport file may hold several tables, value labels live in a separate catalogue, and a numeric column may keep only
the first bytes of each number.
"""

import io
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from workbench.common.arrays import Array
from workbench.common.errors import InputError, suggestion
from workbench.common.words import listing
from workbench.data.readers.file_formats import SAVE_AS

# A transport file is a series of records: a library's header, and then each table ("member") under its own header.
_RECORD_BYTES = 80
_LIBRARY_HEADER_BYTES = 3 * _RECORD_BYTES
_HEADER = re.compile(rb"HEADER RECORD\*{7}(?P<kind>MEMBER  |MEMBV8  |LIBRARY |LIBV8   )HEADER RECORD!{7}")
_NAME_OFFSET = 2 * _RECORD_BYTES + 8  # from the start of a member's header
_NAME_BYTES = {b"MEMBER  ": 8, b"MEMBV8  ": 32}  # in versions 5 and 8

_MAX_DECIMALS = 22  # higher powers of ten are not exact


class TransportMember(NamedTuple):
    """This is one table of a transport file, as a file of its own."""

    file: io.BytesIO
    name: str
    other_names: list[str]


def transport_member(path: Path, wanted: str | None) -> TransportMember:
    """Return the wanted table of a transport file, or else its first.

    The table is cut out because ReadStat would take whatever follows the first table for more of its rows.
    """
    data = path.read_bytes()
    members = _find_members(data)
    if not members:
        raise InputError(f"{path} cannot be read: it holds no table in SAS's XPORT format. {SAVE_AS}")
    name = next(iter(members)) if wanted is None else wanted.upper()
    if name not in members:
        raise InputError(
            f"{path.name} has no table called {wanted}.{suggestion(name, members)} Its tables are "
            f"{listing(members, 30)}."
        )
    file = io.BytesIO(data[:_LIBRARY_HEADER_BYTES] + data[members[name]])
    return TransportMember(file, name, [other for other in members if other != name])


def _find_members(data: bytes) -> dict[str, slice]:
    """Return where each table of a transport file lies, by its name."""
    headers = [header for header in _HEADER.finditer(data) if header.start() % _RECORD_BYTES == 0]
    bounds = [*(header.start() for header in headers), len(data)]
    members: dict[str, slice] = {}
    for header, end in zip(headers, bounds[1:], strict=True):
        if header["kind"] not in _NAME_BYTES:  # a library's header, of which files that were joined have several
            continue
        name_start = header.start() + _NAME_OFFSET
        name = data[name_start : name_start + _NAME_BYTES[header["kind"]]].decode("latin-1").strip().upper()
        if name in members:
            name = f"{name} ({len(members) + 1})"
        members[name] = slice(header.start(), end)
    return members


def catalogue_beside(path: Path) -> Path | None:
    """Return the file that holds this table's value labels, or None if there is none."""
    for catalogue in (path.with_suffix(".sas7bcat"), path.with_name("formats.sas7bcat")):
        if catalogue.is_file():
            return catalogue
    return None


def format_name(display_format: str) -> str:
    """Return a format's name without its width and decimals: $A, $A6. and $a. are one. No name ends in a digit."""
    return display_format.upper().rstrip("0123456789.")


def restore_truncated(numbers: Array, byte_count: int) -> Array:
    """Return the decimals that were typed into a column which keeps only the first `byte_count` bytes of each double.

    Cutting bytes off rounds towards zero. So the typed magnitude lies between the stored one and the next that could be
    stored, and the decimal with the fewest digits in that interval is taken.
    """
    codes, distinct = pd.factorize(numbers, use_na_sentinel=False)
    magnitudes = np.abs(distinct)
    next_storable = magnitudes + np.spacing(magnitudes) * 256.0 ** (8 - byte_count)
    pending = np.flatnonzero(magnitudes > np.floor(magnitudes))
    for decimals in range(1, _MAX_DECIMALS + 1):
        rounded_up = np.ceil(magnitudes[pending] * 10.0**decimals) / 10.0**decimals
        fits = rounded_up < next_storable[pending]
        magnitudes[pending[fits]] = rounded_up[fits]
        pending = pending[~fits]
    return np.asarray(np.copysign(magnitudes, distinct)[codes])
