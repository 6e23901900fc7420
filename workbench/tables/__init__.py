"""A user's file to a checked DataFrame."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from workbench.errors import InputError


@dataclass(frozen=True, eq=False)
class Table:
    source: str
    frame: pd.DataFrame
    notes: tuple[str, ...] = ()


def read_table(path: Path) -> Table:
    try:
        return Table(path.name, pd.read_csv(path))
    except (OSError, ValueError) as error:
        raise InputError(f"{path} cannot be read as a CSV file: {error}") from None
