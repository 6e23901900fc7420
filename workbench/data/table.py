"""This module defines `Table`, the form in which the rest of the workbench receives a user's data."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from workbench.common.arrays import Array
from workbench.common.errors import InputError, suggestion
from workbench.common.words import backticked, listing
from workbench.data.cells.column import Column, Doubt, Readings
from workbench.data.notes import Note, full_sentences, sentences_to_save

_MAX_LEVELS_IN_ADVICE = 8


def numbered_name(name: str, number: int) -> str:
    """Return what a column is called when others have its name. Columns are numbered from 1."""
    return f"{name} (column {number})"


@dataclass(frozen=True, eq=False)
class Table:
    """A table holds a user's data, with what was done to it and what is still in doubt.

    A column in doubt stops only a run that uses it, so call `require` before taking a column from `frame`.

    Attributes
    ----------
    source
        What messages call the table, such as the name of its file.
    frame
        The data, with its rows indexed from 0.
    notes
        What was changed or left out.
    doubts
        The doubt about each column that has one.
    file_rows
        Each row's number in the file, counted as a spreadsheet does. It is None if the rows simply count from 1.
    row_names
        The unnamed first column, if there was one.
    readings
        The other ways in which each column can be read.
    totals_left_out
        How many rows were left out as totals or subtotals.
    identifiers
        The columns of groups, whose labels may be record numbers and so are kept out of saved notes.
    repeated
        For each name that the header repeats, the numbers of the columns that have it.
    labels
        What a statistics package's file calls each column in words.
    """

    source: str
    frame: pd.DataFrame
    notes: tuple[Note, ...] = ()
    doubts: dict[str, Doubt] = field(default_factory=dict)
    file_rows: Array | None = None
    row_names: pd.Series | None = None
    readings: dict[str, Readings] = field(default_factory=dict)
    totals_left_out: int = 0
    identifiers: frozenset[str] = frozenset()
    repeated: dict[str, list[int]] = field(default_factory=dict)
    labels: dict[str, str] = field(default_factory=dict)

    def row_number(self, position: int) -> int:
        """Return the number by which the user knows the row at this position of `frame`."""
        if self.file_rows is None:
            return position + 1
        return int(self.file_rows[position])

    def row(self, position: int) -> str:
        """Return what a message calls the row at this position of `frame`, such as "row 12"."""
        return f"row {self.row_number(position)}"

    def notes_for_terminal(self) -> list[str]:
        """Return every note as a sentence, for the terminal."""
        return full_sentences(self._all_notes())

    def notes_to_save(self, used: Collection[str], private: Collection[str] = ()) -> list[str]:
        """Return the notes that a run of the `used` columns may hold. None quotes a `private` one, or an identifier."""
        return sentences_to_save(self._all_notes(), used, {*self.identifiers, *private})

    def _all_notes(self) -> list[Note]:
        """Return the notes, with those on missing values written only now: a formula may have kept one as a label."""
        notes = list(self.notes)
        for name, readings in self.readings.items():
            if readings.missing_markers is None:
                continue
            markers = sorted(readings.missing_markers.spellings)
            text = f"{listing(map(repr, markers))} read as missing."
            advice = self._advice_on_keeping_na(name) if "NA" in markers else ""
            notes.append(Note(text + advice, name, unquoted=text))
        return notes

    def _advice_on_keeping_na(self, name: str) -> str:
        if pd.api.types.is_numeric_dtype(self.frame[name]):
            return ""
        labels = [f'"{label}"' for label in sorted(self.frame[name].dropna().unique())]
        if len(labels) > _MAX_LEVELS_IN_ADVICE:
            labels = [*labels[:2], "…"]
        levels = ", ".join([*labels, '"NA"'])
        example = f"factor({backticked(name)}, levels = c({levels}))"
        return f" If NA is a label, respell it or list it in a formula: {example}."

    def column(self, name: str) -> Column:
        """Return a column with its notes and readings, even if it is in doubt."""
        self.require(name, as_labels=True)
        notes = tuple(note for note in self.notes if note.column == name)
        return Column(self.frame[name], notes, self.doubts.get(name), self.readings.get(name, Readings()))

    def with_column(self, name: str, column: Column) -> "Table":
        """Return a copy in which a column's values, notes, doubt and readings are replaced."""
        frame = self.frame.copy(deep=False)
        frame[name] = column.values
        doubts = dict(self.doubts)
        if column.doubt is None:
            doubts.pop(name, None)
        else:
            doubts[name] = column.doubt
        other_notes = [note for note in self.notes if note.column != name]
        return replace(
            self,
            frame=frame,
            notes=(*other_notes, *column.notes),
            doubts=doubts,
            readings=self.readings | {name: column.readings},
        )

    def without_doubts(self) -> "Table":
        """Return a copy in which each column in doubt is taken as it stands."""
        return replace(self, doubts={})

    def of_rows(self, is_kept: Array) -> "Table":
        """Return a copy with only the marked rows, under their own numbers. A column in doubt is read afresh."""
        return self.at(np.flatnonzero(is_kept))

    def at(self, rows: Array) -> "Table":
        """Return the same for the rows at these positions, in this order."""
        table = replace(
            self,
            frame=self.frame.iloc[rows].reset_index(drop=True),
            file_rows=rows + 1 if self.file_rows is None else self.file_rows[rows],
            row_names=None if self.row_names is None else self.row_names.iloc[rows].reset_index(drop=True),
            readings={name: readings.of_rows(rows) for name, readings in self.readings.items()},
        )
        for name, doubt in self.doubts.items():
            if doubt.reread:
                column = doubt.reread(rows, table.row)
                notes = tuple(replace(note, column=name) for note in column.notes)  # it may have been respelt
                table = table.with_column(name, replace(column, notes=notes))
        return table

    def spelt_as(self, wanted: Iterable[str]) -> "Table":
        """Return a copy in which a column takes a wanted name, if it alone has that name but for its case."""
        wanted = list(wanted)
        new_names = {}
        for name in wanted:
            matches = [column for column in self.frame.columns if column.casefold() == name.casefold()]
            if len(matches) == 1 and matches[0] not in wanted and name not in self.repeated:
                new_names[matches[0]] = name
        if not new_names:
            return self
        notes = [
            replace(note, column=new_names[note.column]) if note.column in new_names else note for note in self.notes
        ]
        notes += [Note(f"the column {old} was matched whatever its case.", new) for old, new in new_names.items()]
        return replace(
            self,
            frame=self.frame.rename(columns=new_names),
            notes=tuple(notes),
            doubts={new_names.get(column, column): doubt for column, doubt in self.doubts.items()},
            readings={new_names.get(column, column): readings for column, readings in self.readings.items()},
            identifiers=frozenset(new_names.get(column, column) for column in self.identifiers),
            labels={new_names.get(column, column): label for column, label in self.labels.items()},
        )

    def require(self, name: str, as_labels: bool = False) -> None:
        """Check that a column can be used.

        Parameters
        ----------
        name
            The column's name.
        as_labels
            Whether the user has said that its values are labels, which settles any doubt.

        Raises
        ------
        InputError
            If there is no such column, if several have the name, or if it is in doubt.
        """
        self._refuse_repeated(name)
        if name not in self.frame.columns:
            raise InputError(
                f"{self.source} has no column called {name}.{suggestion(name, self.frame.columns)} "
                f"Its columns are {listing(map(backticked, self.frame.columns), 30)}."
            )
        if name in self.doubts and not as_labels:
            raise InputError(
                f"{self.source}: {self.doubts[name].text} If these are all labels, write factor({backticked(name)})."
            )

    def _refuse_repeated(self, name: str) -> None:
        for repeated_name, numbers in self.repeated.items():
            is_bare_name = name not in self.frame.columns and name.casefold() == repeated_name.casefold()
            is_numbered_name = any(name == numbered_name(repeated_name, number) for number in numbers)
            if is_bare_name or is_numbered_name:
                raise InputError(
                    f"The header of {self.source} has {repeated_name} more than once, in columns {listing(numbers)}. "
                    "Give each its own name."
                )
