"""This module words what the user is told about a table, and what the user is asked about its rows.

The terminal shows every note in full. A saved run may be passed to others, so it keeps nothing about a column that no
model uses, and no label that could be a record number.
"""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from workbench.common.arrays import Array
from workbench.common.errors import InputError
from workbench.common.words import listing

KEEP_COLUMN = "keep_row"  # the column in which a user confirms that a row is an observation


@dataclass(frozen=True)
class Note:
    """A note reports one thing that was changed or left out while a table was read.

    Attributes
    ----------
    text
        The sentence. It must name no column and quote no cell, other than those of `column`.
    column
        The column that the note concerns, or None if it concerns the whole table.
    quotation
        Text from the file. It may come from any column, and so is never saved.
    only_as_numbers
        Whether the note holds only while the column is read as numbers.
    unquoted
        The sentence without the column's cells. It is required if `text` quotes any.
    """

    text: str
    column: str | None = None
    quotation: str = ""
    only_as_numbers: bool = False
    unquoted: str = ""


def full_sentences(notes: Iterable[Note]) -> list[str]:
    """Return a sentence for each note. Columns that have the same note share one sentence."""
    sentences = []
    columns_by_text: dict[str, list[str]] = {}
    for note in notes:
        if note.column is not None:
            columns_by_text.setdefault(note.text, []).append(note.column)
        elif note.quotation:
            sentences.append(f"{note.text} It reads {note.quotation}.")
        else:
            sentences.append(note.text)
    return sentences + [f"{listing(columns)}: {text}" for text, columns in columns_by_text.items()]


def sentences_to_save(notes: Iterable[Note], used: Collection[str], identifiers: Collection[str]) -> list[str]:
    """Return the sentences that a run may hold: none about an unused column, and no cell of one of `identifiers`."""
    kept = []
    for note in notes:
        if note.column is not None and note.column not in used:
            continue
        if note.unquoted and note.column in identifiers:
            kept.append(Note(note.unquoted, note.column))
        else:
            kept.append(Note(note.text, note.column))
    return full_sentences(kept)


def quoted_cells(cells: Iterable[str]) -> str:
    """Return the first few cells that are not empty, in quotes, so that the user can recognise their row."""
    return listing((repr(cell[:40]) for cell in cells if cell), 4)


def question_about_rows(source: str, rows: Sequence[object], quotation: str, suspicion: str) -> InputError:
    """Return the error that names rows which may be no observations, says what they may be, and gives both remedies."""
    noun = "Row" if len(rows) == 1 else "Rows"
    subject = f"{noun} {listing(rows)} of {source}"
    if quotation:
        subject += f" ({quotation})"
    return InputError(
        f"{subject} may be {suspicion}, and no observation. Delete any such row. To keep one that is an observation, "
        f"add a column called {KEEP_COLUMN}, with yes in that row."
    )


def confirmed_rows(answers: pd.Series) -> Array:
    """Return the positions of the rows that the user's `KEEP_COLUMN` confirms as observations."""
    text = answers.astype("str").fillna("").str.strip().str.lower()
    return np.flatnonzero(~text.isin(["", "no", "false", "0", "0.0"]))
