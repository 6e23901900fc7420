"""A table, with what was done to it and what is still in doubt."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

import pandas as pd

from workbench.arrays import Array
from workbench.errors import InputError, suggestion
from workbench.words import listing


@dataclass(frozen=True, eq=False)
class Table:
    """A column in doubt is kept as text, and stops only a run that uses it."""

    source: str
    frame: pd.DataFrame
    notes: tuple[str, ...] = ()
    doubts: dict[str, str] = field(default_factory=dict)  # by column
    file_rows: Array | None = None  # where each row is in the file, counted as a spreadsheet does
    row_names: pd.Series | None = None

    def row(self, position: int) -> str:
        return f"row {position + 1 if self.file_rows is None else self.file_rows[position]}"

    def spelt_as(self, wanted: Iterable[str]) -> "Table":
        """A column whose name differs from a wanted one only in case takes that name, if no other could."""
        wanted, names = list(wanted), {}
        for name in wanted:
            alike = [column for column in self.frame.columns if column.casefold() == name.casefold()]
            if len(alike) == 1 and alike[0] not in wanted:
                names[alike[0]] = name
        if not names:
            return self
        note = f"Names were matched whatever their case: {listing(f'{old} as {new}' for old, new in names.items())}."
        doubts = {names.get(column, column): doubt for column, doubt in self.doubts.items()}
        return replace(self, frame=self.frame.rename(columns=names), notes=(*self.notes, note), doubts=doubts)

    def require(self, name: str, as_labels: bool = False) -> None:
        if name not in self.frame.columns:
            raise InputError(
                f"{self.source} has no column called {name}.{suggestion(name, self.frame.columns)} "
                f"Its columns are {listing(map(written, self.frame.columns), 30)}."
            )
        if name in self.doubts and not as_labels:
            raise InputError(
                f"{self.source}: {self.doubts[name]} If these are all labels, write factor({written(name)})."
            )


def written(name: str) -> str:
    """A column's name as a formula must have it."""
    return name if name.replace(".", "_").isidentifier() and name != "." else f"`{name}`"
