"""A table, with what was done to it and what is still in doubt."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace

import pandas as pd

from workbench.common.arrays import Array
from workbench.common.errors import InputError, suggestion
from workbench.common.words import listing, written
from workbench.data.cells.column import Column, Doubt, Readings
from workbench.data.notes import Note, said, saved


def numbered(name: str, place: int) -> str:
    """What a column is called if others have its name."""
    return f"{name} (column {place})"


@dataclass(frozen=True, eq=False)
class Table:
    """A column in doubt stops only a run that uses it."""

    source: str
    frame: pd.DataFrame
    notes: tuple[Note, ...] = ()
    doubts: dict[str, Doubt] = field(default_factory=dict)  # by column
    file_rows: Array | None = None  # where each row is in the file, counted as a spreadsheet does
    row_names: pd.Series | None = None
    readings: dict[str, Readings] = field(default_factory=dict)  # by column
    totals_left_out: int = 0  # rows that were left out as totals or subtotals
    identifiers: frozenset[str] = frozenset()  # columns of groups, whose labels may be record numbers
    repeated: dict[str, list[int]] = field(default_factory=dict)  # the columns, from 1, that share each name

    def row(self, position: int) -> str:
        return f"row {position + 1 if self.file_rows is None else self.file_rows[position]}"

    def said(self) -> list[str]:
        """Every note, for the terminal."""
        return said(self._all_notes())

    def saved(self, used: Collection[str]) -> list[str]:
        """The notes that a run of these columns may hold."""
        return saved(self._all_notes(), used, self.identifiers)

    def _all_notes(self) -> list[Note]:
        """Those on missing values are written last, since a formula may have kept one as a label."""
        notes = list(self.notes)
        for name, readings in self.readings.items():
            if readings.markers is not None:
                markers = sorted(readings.markers.spellings)
                advice = self._how_to_keep(name) if "NA" in markers else ""
                text = f"{listing(map(repr, markers))} read as missing."
                notes.append(Note(text + advice, name, unquoted=text))
        return notes

    def _how_to_keep(self, name: str) -> str:
        if pd.api.types.is_numeric_dtype(self.frame[name]):
            return ""
        labels = [f'"{label}"' for label in sorted(self.frame[name].dropna().unique())]
        levels = ", ".join([*(labels if len(labels) <= 8 else [*labels[:2], "…"]), '"NA"'])
        return f" If NA is a label, respell it or list it in a formula: factor({written(name)}, levels = c({levels}))."

    def column(self, name: str) -> Column:
        self.require(name, as_labels=True)
        notes = tuple(note for note in self.notes if note.column == name)
        return Column(self.frame[name], notes, self.doubts.get(name), self.readings.get(name, Readings()))

    def with_column(self, name: str, column: Column) -> "Table":
        frame = self.frame.copy(deep=False)
        frame[name] = column.values
        doubts = {other: doubt for other, doubt in (self.doubts | {name: column.doubt}).items() if doubt}
        notes = (*(note for note in self.notes if note.column != name), *column.notes)
        return replace(self, frame=frame, notes=notes, doubts=doubts, readings=self.readings | {name: column.readings})

    def spelt_as(self, wanted: Iterable[str]) -> "Table":
        """A column whose name differs from a wanted one only in case takes that name, if no other could."""
        wanted, names = list(wanted), {}
        for name in wanted:
            alike = [column for column in self.frame.columns if column.casefold() == name.casefold()]
            if len(alike) == 1 and alike[0] not in wanted and name not in self.repeated:
                names[alike[0]] = name
        if not names:
            return self
        notes = [replace(note, column=names[note.column]) if note.column in names else note for note in self.notes]
        notes += [Note(f"the column {old} was matched whatever its case.", new) for old, new in names.items()]
        return replace(
            self,
            frame=self.frame.rename(columns=names),
            notes=tuple(notes),
            doubts={names.get(column, column): doubt for column, doubt in self.doubts.items()},
            readings={names.get(column, column): readings for column, readings in self.readings.items()},
            identifiers=frozenset(names.get(column, column) for column in self.identifiers),
        )

    def require(self, name: str, as_labels: bool = False) -> None:
        self._refuse_repeated(name)
        if name not in self.frame.columns:
            raise InputError(
                f"{self.source} has no column called {name}.{suggestion(name, self.frame.columns)} "
                f"Its columns are {listing(map(written, self.frame.columns), 30)}."
            )
        if name in self.doubts and not as_labels:
            raise InputError(
                f"{self.source}: {self.doubts[name].text} If these are all labels, write factor({written(name)})."
            )

    def _refuse_repeated(self, name: str) -> None:
        for shared, places in self.repeated.items():
            is_unmatched = name not in self.frame.columns and name.casefold() == shared.casefold()
            if is_unmatched or name in (numbered(shared, place) for place in places):
                raise InputError(
                    f"The header of {self.source} has {shared} more than once, in columns {listing(places)}. "
                    "Give each its own name."
                )
