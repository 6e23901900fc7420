"""This module reduces a table to what the search for totals needs: its numbers, and what its rows are called."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import numpy as np
import pandas as pd

from workbench.common.arrays import Array
from workbench.data.cells.parsing import TextColumn

_MAX_COLUMNS = 30  # of each kind; more would add cost, and no certainty
_SAMPLE_LABELS = 1000
_MAX_MAGNITUDE = 1e100  # beyond which sums and squares could overflow
_SUMMARY_WORD = re.compile(
    r"(?<!\w)(?:(?:grand |sub[- ]?|sous[- ])?tota(?:l|ls|le|les|li|al|lt|ux)|sum|summe|summa|suma|somme|soma"
    r"|(?:ins)?gesamt\w*|zwischensumme|razem|ogółem|celkem|yhteensä|i alt|toplam|итого|всего|σύνολο"
    r"|合计|总计|合計|総計|小计|小計|합계|overall|combined|pooled|(?-i:All|all)|ensemble"
    r"|mean|median|average|avg|mittelwert|durchschnitt|moyenne|promedio)(?!\w)",
    re.IGNORECASE,
)
_SPREAD_WORD = re.compile(
    r"sd|se|sem|std(?:\.? ?dev\w*)?|standard \w+|variance|min(?:imum)?|max(?:imum)?|range|iqr|count|n", re.IGNORECASE
)


@dataclass(frozen=True, eq=False)
class RowLabels:
    """This holds one column of text that may say what each row is."""

    codes: Array  # each row's index into `spellings`, or −1 if its cell is empty
    spellings: pd.Series

    @classmethod
    def of(cls, values: pd.Series) -> "RowLabels":
        """Return the labels that a column of any type gives."""
        codes, distinct = pd.factorize(values)
        return cls(codes, pd.Series(distinct.astype("str")))

    def at(self, position: int) -> str:
        """Return one row's label, which is empty if it has none."""
        code = self.codes[position]
        return "" if code < 0 else str(self.spellings.iloc[code])

    @cached_property
    def has_summary_word(self) -> Array:
        """Return whether each row's label has a word such as Total.

        To save time, a column of many labels is searched in full only if its first or last labels have one.
        """
        sample = (*self.spellings.iloc[:_SAMPLE_LABELS], *self.spellings.iloc[-3:])
        if not any(map(_SUMMARY_WORD.search, sample)):
            return np.zeros(len(self.codes), bool)
        of_each_spelling = [bool(_SUMMARY_WORD.search(spelling)) for spelling in self.spellings]
        return np.asarray(np.append(of_each_spelling, False)[self.codes])


@dataclass(eq=False)
class NumericView:
    """This is a table as the search for totals sees it. It is filled column by column, as the table is typed.

    Attributes
    ----------
    row_count
        The number of rows.
    numbers
        The columns of numbers, with NaN where a cell has none.
    labels
        The columns of text, and any row names.
    stray_text
        The text in columns that are mostly numbers, such as "Total" among years.
    confirmed
        The positions of the rows that the user has confirmed as observations.
    """

    row_count: int
    numbers: list[Array] = field(default_factory=list)
    labels: list[RowLabels] = field(default_factory=list)
    stray_text: list[RowLabels] = field(default_factory=list)
    confirmed: Array = field(default_factory=lambda: np.empty(0, int))

    def add_column(self, values: pd.Series, text: TextColumn | None, file_mark: str | None) -> None:
        """Add a typed column. `text` is what it was read from, if its source gave it no type."""
        if pd.api.types.is_bool_dtype(values) or pd.api.types.is_complex_dtype(values):
            return
        if pd.api.types.is_numeric_dtype(values):
            if len(self.numbers) < _MAX_COLUMNS:
                self._add_numbers(values.to_numpy(float, na_value=np.nan))
        elif text is not None and _is_mostly_numbers(text):
            self._add_numbers(text.numbers_or_nan(file_mark))
            is_number_or_missing = np.append(text.is_number, True)[text.codes]
            self.stray_text.append(RowLabels.of(values.mask(is_number_or_missing)))
        elif len(self.labels) < _MAX_COLUMNS:
            self.labels.append(RowLabels.of(values))

    def _add_numbers(self, numbers: Array) -> None:
        is_too_large = np.abs(numbers) > _MAX_MAGNITUDE
        self.numbers.append(np.where(is_too_large, np.nan, numbers) if is_too_large.any() else numbers)

    def add_index(self, index: pd.Index) -> None:
        """Add the text in a DataFrame's index, which is where a pivot table names its margins."""
        for depth in range(index.nlevels):
            values = index.get_level_values(depth)
            if values.dtype in ("str", object):
                text = pd.Series(values.astype("str"))
                self.labels.append(RowLabels.of(text.mask(text == "")))

    def numbers_at(self, positions: Array) -> Array:
        """Return the numbers of these rows, as row × column."""
        return np.column_stack([column[positions] for column in self.numbers])

    def labels_at(self, position: int) -> list[str]:
        """Return all the text in one row."""
        cells = [labels.at(position) for labels in self._all_text()]
        return [cell for cell in cells if cell]

    def are_named(self, positions: Array) -> bool:
        """Return whether some column has a word such as Total in each of these rows."""
        return any(labels.has_summary_word[positions].all() for labels in self._all_text())

    def named_statistic(self, position: int) -> Literal["summary", "spread"] | None:
        """Return the kind of statistic that a row is called, if its whole label is Total, SD or the like.

        A label that another row has too does not count.
        """
        for labels in self._all_text():
            word = labels.at(position).strip(" .:*()[]-")
            is_summary = _SUMMARY_WORD.fullmatch(word) is not None
            is_statistic = is_summary or _SPREAD_WORD.fullmatch(word) is not None
            if is_statistic and (labels.codes == labels.codes[position]).sum() == 1:
                return "summary" if is_summary else "spread"
        return None

    def marks(self) -> Iterator[Array]:
        """Yield masks of rows that stand out alike: by a word such as Total, an empty label, or text among numbers."""
        for labels in self.labels:
            yield labels.has_summary_word
            yield labels.codes < 0
        for labels in self.stray_text:
            yield labels.codes >= 0

    def _all_text(self) -> list[RowLabels]:
        return self.labels + self.stray_text


def _is_mostly_numbers(text: TextColumn) -> bool:
    is_number = np.append(text.is_number, False)[text.codes]
    return bool(2 * is_number.sum() > len(is_number))
