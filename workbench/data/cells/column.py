"""One column as it was read, and the other ways in which a formula may ask for it."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from workbench.common.arrays import Array
from workbench.data.notes import Note


@dataclass(frozen=True)
class Doubt:
    text: str
    of_spelling: bool = False  # two labels may be one, which is not settled by using the column as groups


@dataclass(frozen=True, eq=False)
class Spelt:
    """Each row's text, stored once for each distinct spelling."""

    codes: Array  # −1 where a row has none
    spellings: pd.Series

    def text(self) -> pd.Series:
        return pd.Series(self.spellings.array.take(self.codes, allow_fill=True))

    def first(self, which: pd.Series | Array) -> tuple[str, int]:
        """The first such spelling, and its position."""
        index = int(np.flatnonzero(which)[0])
        return self.spellings.iloc[index], int(np.argmax(self.codes == index))


@dataclass(frozen=True, eq=False)
class Readings:
    digits: Spelt | None = None  # of numbers that came as text: 007 and 1.10 as they were written
    markers: Spelt | None = None  # of cells taken for missing: NA and the like
    numbers: pd.Series | None = None  # that the labels stand for
    labels: pd.Series | None = None  # that the numbers stand for


@dataclass(frozen=True, eq=False)
class Column:
    values: pd.Series
    notes: tuple[Note, ...] = ()
    doubt: Doubt | None = None
    readings: Readings = Readings()


def level_name(value: object) -> str:
    if not isinstance(value, float):
        return str(value)
    return str(int(value)) if 1e15 <= abs(value) < 1e22 else f"{value:.15g}"
