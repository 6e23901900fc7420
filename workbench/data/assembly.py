"""The cells of any source to a `Table`: its columns named and typed, and only its observations kept."""

import unicodedata
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from workbench.common.arrays import Array
from workbench.common.errors import InputError
from workbench.common.words import counted
from workbench.data.cells.column import Column
from workbench.data.cells.parsing import Cells, file_mark
from workbench.data.cells.typed import labelled_column, typed_column
from workbench.data.headers import qualtrics_rows
from workbench.data.notes import KEEP, Note, vouched_for
from workbench.data.table import Table, numbered
from workbench.data.totals.detection import total_rows
from workbench.data.totals.numeric_view import Survey


@dataclass(frozen=True, eq=False)
class Contents:
    """What a reader found. Its collections are by a column's name as the source has it."""

    source: str
    frame: pd.DataFrame
    notes: list[Note] = field(default_factory=list)
    file_rows: Array | None = None
    untyped: frozenset[str] = frozenset()  # the columns whose text may stand for numbers
    semicolons: bool = False
    value_labels: Mapping[str, Mapping[Any, str]] = field(default_factory=dict)


def table_of(contents: Contents, new_rows: bool) -> Table:
    """The table of observations, or of `new_rows` to predict for."""
    if count := qualtrics_rows(contents.frame):  # in a DataFrame that was read from its export
        note = Note(f"Left out: {counted(count, 'row')} of Qualtrics's header.")
        contents = _without(contents, np.arange(count), [note])
    if contents.frame.empty:
        raise InputError(f"{contents.source} has no rows of data. Check the file, and any filter on its rows.")
    table, survey = _typed(contents)
    if new_rows and not contents.untyped:
        return table
    totals, notes = total_rows(survey, table, new_rows)
    if not len(totals):
        return table
    # Typed again, since "Total" among years or a dash among rates has made text of them.
    return replace(_typed(_without(contents, totals, notes))[0], totals_left_out=len(totals))


def _without(contents: Contents, positions: Array, notes: list[Note]) -> Contents:
    kept = np.delete(np.arange(len(contents.frame)), positions)
    rows = kept + 1 if contents.file_rows is None else contents.file_rows[kept]
    return replace(contents, frame=contents.frame.iloc[kept], notes=contents.notes + notes, file_rows=rows)


def tidy_name(name: object) -> str:
    return unicodedata.normalize("NFC", " ".join(str(name).split()))


def _names(contents: Contents) -> tuple[list[str], dict[str, list[int]]]:
    """A name for each column, the first empty if it holds row names; and the columns that shared each name."""
    names = [tidy_name(name) for name in contents.frame.columns]
    names = ["" if names[0] == "Unnamed: 0" else names[0], *(n or f"column {i}" for i, n in enumerate(names[1:], 2))]
    repeated: dict[str, list[int]] = {}
    while shared := [name for name, count in Counter(names).items() if count > 1]:  # a new name may be taken too
        for name in shared:
            repeated[name] = [place for place, other in enumerate(names, 1) if other == name]
        names = [numbered(name, place) if name in shared else name for place, name in enumerate(names, 1)]
    return names, repeated


def _typed(contents: Contents) -> tuple[Table, Survey]:
    names, repeated = _names(contents)
    originals = dict(zip(names, contents.frame.columns, strict=True))
    frame, notes = contents.frame.set_axis(names, axis=1).reset_index(drop=True), list(contents.notes)
    for name, places in repeated.items():
        notes += [Note("numbered, since the header repeats the name.", numbered(name, place)) for place in places]
    survey = Survey(len(frame))
    if not contents.untyped:
        survey.add_index(contents.frame.index)
    if (row_names := frame.pop("") if "" in frame else None) is not None:
        survey.add_index(pd.Index(row_names))
        notes.append(Note("The unnamed first column was taken for row names."))
    if KEEP in frame:
        survey.vouched = vouched_for(frame.pop(KEEP))
        notes.append(Note(f"The rows that {KEEP} marks were taken for observations."))

    where = Table(contents.source, frame, file_rows=contents.file_rows).row
    texts = {name: Cells.of(name, frame[name], where) for name in frame if originals[name] in contents.untyped}
    mark = file_mark(list(texts.values()), contents.semicolons)
    columns: dict[str, Column] = {}
    for name, values in frame.items():
        if name in texts:
            columns[name] = texts[name].typed(mark)
        elif labels := contents.value_labels.get(originals[name]):
            columns[name] = labelled_column(name, values, labels, where)
        else:
            columns[name] = typed_column(name, values, where)
        survey.add(columns[name].values, texts.get(name), mark)
    table = Table(
        contents.source,
        pd.DataFrame({name: column.values for name, column in columns.items()}, frame.index, copy=False),
        (*notes, *(note for column in columns.values() for note in column.notes)),
        {name: column.doubt for name, column in columns.items() if column.doubt},
        contents.file_rows,
        row_names,
        {name: column.readings for name, column in columns.items()},
        repeated=repeated,
    )
    return table, survey
