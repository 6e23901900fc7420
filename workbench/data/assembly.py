"""This module turns what any reader returns into a `Table`: it names and types the columns, and leaves out totals."""

import unicodedata
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from workbench.common.arrays import Array
from workbench.common.errors import InputError
from workbench.common.words import counted
from workbench.data.cells.column import Column
from workbench.data.cells.doubts import RowNamer
from workbench.data.cells.parsing import TextColumn, decimal_mark_of_file
from workbench.data.cells.typed import labelled_column, typed_column
from workbench.data.headers import count_qualtrics_rows
from workbench.data.notes import KEEP_COLUMN, Note, confirmed_rows
from workbench.data.table import Table, numbered_name
from workbench.data.totals.detection import find_totals
from workbench.data.totals.numeric_view import NumericView

_ROW_NAMES = ""  # the name of the column that holds them, until it is taken out of the frame


@dataclass(frozen=True, eq=False)
class RawTable:
    """A raw table holds what a reader found. Its columns are named exactly as the source names them.

    Attributes
    ----------
    source
        What messages call the table.
    frame
        The cells.
    notes
        What the reader changed or left out.
    file_rows
        Each row's number in the file. It is None if the rows simply count from 1.
    untyped
        The columns of text for which the source states no type, and which may therefore hold numbers.
    has_semicolons
        Whether semicolons separated the cells, which hints at decimal commas.
    value_labels
        For each column, the labels that a statistics package gives to its codes.
    variable_labels
        For each column, what such a package calls it in words.
    """

    source: str
    frame: pd.DataFrame
    notes: list[Note] = field(default_factory=list)
    file_rows: Array | None = None
    untyped: frozenset[str] = frozenset()
    has_semicolons: bool = False
    value_labels: Mapping[str, Mapping[Any, str]] = field(default_factory=dict)
    variable_labels: Mapping[str, str] = field(default_factory=dict)


def build_table(raw: RawTable, new_rows: bool) -> Table:
    """Return the table of observations, or with `new_rows` the table of rows to predict for."""
    # A file has lost these rows already, but a DataFrame that pandas read from the same export has not.
    if header_rows := count_qualtrics_rows(raw.frame):
        note = Note(f"Left out: {counted(header_rows, 'row')} of Qualtrics's header.")
        raw = _without_rows(raw, np.arange(header_rows), [note])
    if raw.frame.empty:
        raise InputError(f"{raw.source} has no rows of data. Check the file, and any filter on its rows.")
    table, view = _typed_table(raw)
    if new_rows and not raw.untyped:
        return table
    totals, notes = find_totals(view, table, new_rows)
    if len(totals) == 0:
        return table
    # The columns are typed again, since "Total" among years, or a dash among rates, has made text of them.
    table, _ = _typed_table(_without_rows(raw, totals, notes), seeks_totals=False)
    return replace(table, totals_left_out=len(totals))


def build_part(raw: RawTable) -> Table:
    """Return some of a table's rows, with their columns named and typed. No row is taken for a total."""
    return _typed_table(raw, seeks_totals=False)[0]


def tidy_name(name: object) -> str:
    """Return a column's name with single spaces, and with accented letters in their composed form."""
    return unicodedata.normalize("NFC", " ".join(str(name).split()))


def _without_rows(raw: RawTable, positions: Array, notes: list[Note]) -> RawTable:
    kept = np.delete(np.arange(len(raw.frame)), positions)
    file_rows = kept + 1 if raw.file_rows is None else raw.file_rows[kept]
    return replace(raw, frame=raw.frame.iloc[kept], notes=raw.notes + notes, file_rows=file_rows)


def _distinct_names(header: pd.Index) -> tuple[list[str], dict[str, list[int]]]:
    """Return a distinct name for each column, and the numbers of the columns that shared each repeated name."""
    first, *others = map(tidy_name, header)
    if first == "Unnamed: 0":  # as pandas calls an unnamed first column
        first = _ROW_NAMES
    names = [first, *(name or f"column {number}" for number, name in enumerate(others, 2))]
    repeated: dict[str, list[int]] = {}
    while True:  # since a numbered name may itself be taken
        clashes = [name for name, count in Counter(names).items() if count > 1]
        if not clashes:
            return names, repeated
        for name in clashes:
            repeated[name] = [number for number, other in enumerate(names, 1) if other == name]
        names = [numbered_name(name, number) if name in clashes else name for number, name in enumerate(names, 1)]


def _typed_table(raw: RawTable, seeks_totals: bool = True) -> tuple[Table, NumericView]:
    """Return all the rows as a table, and the view of them in which totals are sought."""
    names, repeated = _distinct_names(raw.frame.columns)
    raw_names = dict(zip(names, raw.frame.columns, strict=True))
    frame = raw.frame.set_axis(names, axis=1).reset_index(drop=True)
    notes = list(raw.notes)
    for name, numbers in repeated.items():
        for number in numbers:
            notes.append(Note("numbered, since the header repeats the name.", numbered_name(name, number)))

    view = NumericView(len(frame))
    if not raw.untyped:
        view.add_index(raw.frame.index)
    row_names = None
    if _ROW_NAMES in frame:
        row_names = frame.pop(_ROW_NAMES)
        view.add_index(pd.Index(row_names))
        notes.append(Note("The unnamed first column was taken for row names."))
    if KEEP_COLUMN in frame:
        view.confirmed = confirmed_rows(frame.pop(KEEP_COLUMN))
        notes.append(Note(f"The rows that {KEEP_COLUMN} marks were taken for observations."))

    columns = _typed_columns(frame, raw, raw_names, view if seeks_totals else None)
    for column in columns.values():
        notes += column.notes
    table = Table(
        source=raw.source,
        frame=pd.DataFrame({name: column.values for name, column in columns.items()}, frame.index, copy=False),
        notes=tuple(notes),
        doubts={name: column.doubt for name, column in columns.items() if column.doubt},
        file_rows=raw.file_rows,
        row_names=row_names,
        readings={name: column.readings for name, column in columns.items()},
        repeated=repeated,
        labels={
            name: raw.variable_labels[raw_names[name]] for name in columns if raw_names[name] in raw.variable_labels
        },
    )
    return table, view


def _typed_columns(
    frame: pd.DataFrame, raw: RawTable, raw_names: dict[str, str], view: NumericView | None
) -> dict[str, Column]:
    """Return each column of `frame` with its type decided, and add each to any `view`."""
    name_row = Table(raw.source, frame, file_rows=raw.file_rows).row
    texts = {name: TextColumn.of(name, frame[name], name_row) for name in frame if raw_names[name] in raw.untyped}
    file_mark = decimal_mark_of_file(list(texts.values()), raw.has_semicolons)
    columns = {}
    for name, values in frame.items():
        if name in texts:
            column = texts[name].infer_type(file_mark)
            if column.doubt:
                column = replace(column, doubt=replace(column.doubt, reread=partial(_of_some_rows, values, file_mark)))
        elif value_labels := raw.value_labels.get(raw_names[name]):
            column = labelled_column(name, values, value_labels, name_row)
        else:
            column = typed_column(name, values, name_row)
        columns[name] = column
        if view:
            view.add_column(column.values, texts.get(name), file_mark)
    return columns


def _of_some_rows(text: pd.Series, file_mark: str | None, rows: Array, name_row: RowNamer) -> Column:
    return TextColumn.of(str(text.name), text.iloc[rows].reset_index(drop=True), name_row).infer_type(file_mark)
