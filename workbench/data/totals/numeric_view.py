"""A table as the search for totals sees it: its numbers, and what its rows are called."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from workbench.common.arrays import Array
from workbench.data.cells.parsing import Cells

_MOST_COLUMNS = 30  # of each kind; more would add cost, and no certainty
_SAMPLE = 1000  # labels
_LARGEST = 1e100  # beyond which sums and squares could overflow
_SUMMARY = re.compile(
    r"(?<!\w)(?:(?:grand |sub[- ]?|sous[- ])?tota(?:l|ls|le|les|li|al|lt|ux)|sum|summe|summa|suma|somme|soma"
    r"|(?:ins)?gesamt\w*|zwischensumme|razem|ogółem|celkem|yhteensä|i alt|toplam|итого|всего|σύνολο"
    r"|合计|总计|合計|総計|小计|小計|합계|overall|combined|pooled|(?-i:All|all)|ensemble"
    r"|mean|median|average|avg|mittelwert|durchschnitt|moyenne|promedio)(?!\w)",
    re.IGNORECASE,
)
_SPREAD = re.compile(
    r"sd|se|sem|std(?:\.? ?dev\w*)?|standard \w+|variance|min(?:imum)?|max(?:imum)?|range|iqr|count|n", re.IGNORECASE
)


@dataclass(frozen=True, eq=False)
class Labels:
    codes: Array  # −1 is empty
    texts: pd.Series

    @classmethod
    def of(cls, values: pd.Series) -> "Labels":
        codes, texts = pd.factorize(values)
        return cls(codes, pd.Series(texts.astype("str")))

    def at(self, position: int) -> str:
        return "" if self.codes[position] < 0 else str(self.texts.iloc[self.codes[position]])

    @cached_property
    def mention_a_summary(self) -> Array:
        """For each row. A column of many labels is searched only if its first or last do."""
        if not any(map(_SUMMARY.search, (*self.texts.iloc[:_SAMPLE], *self.texts.iloc[-3:]))):
            return np.zeros(len(self.codes), bool)
        return np.asarray(np.append([bool(_SUMMARY.search(text)) for text in self.texts], False)[self.codes])


@dataclass(eq=False)
class Survey:
    length: int
    numbers: list[Array] = field(default_factory=list)  # NaN where a cell has none
    labels: list[Labels] = field(default_factory=list)
    strays: list[Labels] = field(default_factory=list)  # the text in columns of numbers
    vouched: Array = field(default_factory=lambda: np.empty(0, int))  # rows that the user calls observations

    def add(self, values: pd.Series, cells: Cells | None, file_mark: str | None) -> None:
        if pd.api.types.is_bool_dtype(values) or pd.api.types.is_complex_dtype(values):
            return
        if pd.api.types.is_numeric_dtype(values):
            if len(self.numbers) < _MOST_COLUMNS:
                self._add_numbers(values.to_numpy(float, na_value=np.nan))
        elif cells is not None and 2 * np.append(cells.is_number, False)[cells.codes].sum() > self.length:
            self._add_numbers(cells.amounts(file_mark))
            self.strays.append(Labels.of(values.mask(np.append(cells.is_number, True)[cells.codes])))
        elif len(self.labels) < _MOST_COLUMNS:
            self.labels.append(Labels.of(values))

    def _add_numbers(self, numbers: Array) -> None:
        is_vast = np.abs(numbers) > _LARGEST
        self.numbers.append(np.where(is_vast, np.nan, numbers) if is_vast.any() else numbers)

    def add_index(self, index: pd.Index) -> None:
        for level in map(index.get_level_values, range(index.nlevels)):
            if level.dtype in ("str", object):
                text = pd.Series(level.astype("str"))
                self.labels.append(Labels.of(text.mask(text == "")))

    def rows(self, positions: Array) -> Array:
        """Row × column."""
        return np.column_stack([column[positions] for column in self.numbers])

    def texts(self, position: int) -> list[str]:
        return [text for labels in (*self.labels, *self.strays) if (text := labels.at(position))]

    def are_named(self, positions: Array) -> bool:
        """Whether each of these rows has a word such as Total in a label."""
        return any(labels.mention_a_summary[positions].all() for labels in (*self.labels, *self.strays))

    def statistic_named(self, position: int) -> str | None:
        """ "summary" or "spread", for a row whose whole label, which no other row has, is Total or SD or the like."""
        for labels in (*self.labels, *self.strays):
            word = labels.at(position).strip(" .:*()[]-")
            for kind, pattern in (("summary", _SUMMARY), ("spread", _SPREAD)):
                if pattern.fullmatch(word) and (labels.codes == labels.codes[position]).sum() == 1:
                    return kind
        return None

    def marks(self) -> Iterator[Array]:
        """Masks of rows that stand out alike: by a word such as Total, an empty label, or text among numbers."""
        for labels in self.labels:
            yield labels.mention_a_summary
            yield labels.codes < 0
        for strays in self.strays:
            yield strays.codes >= 0
