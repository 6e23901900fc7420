"""What is said of a table. The terminal says all of it; a run keeps nothing of a column that no model uses."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from workbench.common.arrays import Array
from workbench.common.errors import InputError
from workbench.common.words import listing


@dataclass(frozen=True)
class Note:
    text: str  # names no column and quotes no cell, other than those of `column`
    column: str | None = None
    quotation: str = ""  # text of the file that may come from any column, and so is never saved
    of_numbers: bool = False  # it holds only while the column is read as numbers
    unquoted: str = ""  # the text without the column's cells, which it must have if the text quotes any


def said(notes: Iterable[Note]) -> list[str]:
    """A sentence for each, and one for all the columns of which the same is said."""
    sentences, columns = [], dict[str, list[str]]()
    for note in notes:
        if note.column is not None:
            columns.setdefault(note.text, []).append(note.column)
        else:
            sentences.append(f"{note.text} It reads {note.quotation}." if note.quotation else note.text)
    return sentences + [f"{listing(names)}: {text}" for text, names in columns.items()]


def saved(notes: Iterable[Note], used: Collection[str], identifiers: Collection[str]) -> list[str]:
    """The sentences that a run may hold: none on a column that is not used, and no cell of one of `identifiers`."""
    kept = []
    for note in notes:
        if note.column is None or note.column in used:
            hides_cells = note.unquoted and note.column in identifiers
            kept.append(Note(note.unquoted if hides_cells else note.text, note.column))
    return said(kept)


KEEP = "keep_row"


def vouched_for(marks: pd.Series) -> Array:
    """The positions of the rows that a column called `KEEP` marks as observations."""
    text = marks.astype("str").fillna("").str.strip().str.lower()
    return np.flatnonzero(~text.isin(["", "no", "false", "0", "0.0"]))


def quoted_cells(cells: Iterable[str]) -> str:
    return listing((repr(cell[:40]) for cell in cells if cell), 4)


def question(source: str, rows: Sequence[object], quotation: str, what: str) -> InputError:
    """The error that names these rows, what they may be, and both ways out."""
    subject = f"{'Row' if len(rows) == 1 else 'Rows'} {listing(rows)} of {source}"
    if quotation:
        subject += f" ({quotation})"
    return InputError(
        f"{subject} may be {what}, and no observation. Delete any such row. To keep one that is an observation, "
        f"add a column called {KEEP}, with yes in that row."
    )
