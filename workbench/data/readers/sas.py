"""What is particular to SAS: the several tables of a transport file, and value labels in a catalogue."""

import io
import re
from pathlib import Path

from workbench.common.errors import InputError, suggestion
from workbench.common.words import listing
from workbench.data.readers.file_formats import SAVE_AS

_RECORD = 80  # bytes
_LIBRARY_HEADER = 3 * _RECORD
_HEADER = re.compile(rb"HEADER RECORD\*{7}(MEMBER  |MEMBV8  |LIBRARY |LIBV8   )HEADER RECORD!{7}")
_NAME_LENGTHS = {b"MEMBER  ": 8, b"MEMBV8  ": 32}  # in versions 5 and 8


def transport_member(path: Path, wanted: str | None) -> tuple[io.BytesIO, str, list[str]]:
    """One table of a transport file as a file of its own, its name, and the other tables' names.

    ReadStat would take whatever follows the first table for more of its rows.
    """
    data = path.read_bytes()
    headers = [header for header in _HEADER.finditer(data) if header.start() % _RECORD == 0]
    bounds = [*(header.start() for header in headers), len(data)]
    members: dict[str, slice] = {}
    for header, end in zip(headers, bounds[1:], strict=True):
        if header[1] in _NAME_LENGTHS:
            start = header.start() + 2 * _RECORD + 8
            name = data[start : start + _NAME_LENGTHS[header[1]]].decode("latin-1").strip().upper()
            members[f"{name} ({len(members) + 1})" if name in members else name] = slice(header.start(), end)
    if not members:
        raise InputError(f"{path} cannot be read: it holds no table in SAS's XPORT format. {SAVE_AS}")
    name = next(iter(members)) if wanted is None else wanted.upper()
    if name not in members:
        raise InputError(
            f"{path.name} has no table called {wanted}.{suggestion(name, members)} Its tables are "
            f"{listing(members, 30)}."
        )
    others = [other for other in members if other != name]
    return io.BytesIO(data[:_LIBRARY_HEADER] + data[members[name]]), name, others


def catalogue_beside(path: Path) -> Path | None:
    """The file that holds this table's value labels, if there is one."""
    return next(filter(Path.is_file, (path.with_suffix(".sas7bcat"), path.with_name("formats.sas7bcat"))), None)


def format_name(written: str) -> str:
    """A format without its width and decimals: $A, $A6. and $a. are one. No name ends in a digit."""
    return written.upper().rstrip("0123456789.")
