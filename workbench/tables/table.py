"""A table, with what was done to it and what is still in doubt."""

from dataclasses import dataclass, field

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
