"""This module defines a column as it was read, with the other ways in which a formula may ask for it."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from workbench.common.arrays import Array
from workbench.data.notes import Note


@dataclass(frozen=True)
class Doubt:
    """A doubt says why a column may not mean what it was read as, and how the user can settle that."""

    text: str
    of_spelling: bool = False  # two labels may be one, which using the column as groups does not settle
    # Reads only some rows of the column, given their positions and their namer. The cause may lie in the others.
    reread: Callable[[Array, Callable[[int], str]], "Column"] | None = field(default=None, compare=False, repr=False)


@dataclass(frozen=True, eq=False)
class FactorizedText:
    """This holds each row's text, stored once for each distinct spelling."""

    codes: Array  # each row's index into `spellings`, or −1 where it has no text
    spellings: pd.Series

    @classmethod
    def of(cls, text: pd.Series) -> "FactorizedText":
        """Return a column of text, factorized in the order in which its spellings first appear."""
        codes, spellings = pd.factorize(text)
        return cls(codes, pd.Series(spellings))

    def text(self) -> pd.Series:
        """Return each row's text."""
        return pd.Series(self.spellings.array.take(self.codes, allow_fill=True))

    def of_rows(self, rows: Array) -> "FactorizedText":
        """Return the text of the rows at these positions, with only the spellings that they have."""
        has_text = self.codes[rows] >= 0
        codes = np.full(len(rows), -1)
        codes[has_text], kept = pd.factorize(self.codes[rows][has_text])
        return FactorizedText(codes, self.spellings.iloc[kept].reset_index(drop=True))

    def first(self, is_wanted: pd.Series | Array) -> tuple[str, int]:
        """Return the first spelling that a mask over the spellings selects, and the position of its first row."""
        code = int(np.flatnonzero(is_wanted)[0])
        return self.spellings.iloc[code], int(np.argmax(self.codes == code))


@dataclass(frozen=True, eq=False)
class Readings:
    """These are the other ways in which a column can be read. Each is None where it does not apply.

    Attributes
    ----------
    digits
        For numbers that came as text, how they were written: 007 and 1.10, where the values are 7 and 1.1.
    missing_markers
        The text of the cells that were taken for missing, such as NA.
    numbers
        The numbers that the labels stand for.
    labels
        The labels that the numbers stand for.
    """

    digits: FactorizedText | None = None
    missing_markers: FactorizedText | None = None
    numbers: pd.Series | None = None
    labels: pd.Series | None = None

    def of_rows(self, rows: Array) -> "Readings":
        """Return the readings of the rows at these positions."""
        markers = self.missing_markers.of_rows(rows) if self.missing_markers else None
        return Readings(
            digits=self.digits.of_rows(rows) if self.digits else None,
            missing_markers=markers if markers and not markers.spellings.empty else None,
            numbers=None if self.numbers is None else self.numbers.iloc[rows].reset_index(drop=True),
            labels=None if self.labels is None else self.labels.iloc[rows].reset_index(drop=True),
        )


@dataclass(frozen=True, eq=False)
class Column:
    """A column holds its values, what was done to them, any doubt about them, and their other readings."""

    values: pd.Series
    notes: tuple[Note, ...] = ()
    doubt: Doubt | None = None
    readings: Readings = Readings()


def level_name(value: object) -> str:
    """Return the name of the factor level that a value stands for. The number 2.0 is the level "2"."""
    if not isinstance(value, float):
        return str(value)
    if 1e15 <= abs(value) < 1e22:  # a long code, of which 15 significant digits would lose the last
        return str(int(value))
    return f"{value:.15g}"
