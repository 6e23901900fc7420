"""Predict new rows a part at a time, where they are in Parquet and too many for memory."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from workbench.common.turns import in_turn
from workbench.data import Table, read_table
from workbench.data.assembly import build_part
from workbench.data.readers.parquet import is_parquet, parquet_layout
from workbench.prediction.choice import Predictor

CELLS_IN_PART = 2_000_000  # each takes about 100 bytes as text
MOST_CELLS_AT_ONCE = 10_000_000


def predictions_in_parts(predictor: Predictor, path: Path, sheet: str | None) -> Iterator[pd.DataFrame]:
    """Yield each part's predictions, with the notes that are new."""
    said: set[str] = set()
    first = 0
    for table, is_whole in _parts(path, sheet):
        frame, notes, notes_on_rows = in_turn(predictor.predict)(table)
        if not is_whole:
            notes_on_rows = [f"Rows {first + 1:,} to {first + len(frame):,}. {note}" for note in notes_on_rows]
        frame.index = pd.RangeIndex(first, first + len(frame))
        frame.attrs["notes"] = [note for note in (*notes, *notes_on_rows) if note not in said]
        said.update(notes)
        first += len(frame)
        yield frame


def _parts(path: Path, sheet: str | None) -> Iterator[tuple[Table, bool]]:
    """Yield the parts in order, each with whether it is the whole table."""
    if sheet is None and is_parquet(path):
        layout, row_groups = parquet_layout(path)
        columns = layout.schema.names
        if sum(group.rows for group in row_groups) * len(columns) > MOST_CELLS_AT_ONCE:
            for part in layout.parts(row_groups, columns, max(CELLS_IN_PART // len(columns), 1)):
                yield build_part(layout.raw(*part)), False
            return
    yield read_table(path, sheet, new_rows=True), True
