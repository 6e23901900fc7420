"""A table as the search for summary rows sees it: its numbers, and how oddly each row is labelled."""

import re
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from workbench.arrays import Array
from workbench.tables.cells import Cells

_MOST_COLUMNS = 30  # of each kind; more would add cost, and no certainty
_SAMPLE = 1000  # rows
_TOTALS = (
    r"(?:grand |sub[- ]?|sous[- ])?tota(?:l|ls|le|les|li|al|lt|ux)|sum|summe|summa|suma|somme|soma|(?:ins)?gesamt\w*"
    r"|zwischensumme|razem|ogółem|celkem|yhteensä|i alt|toplam|итого|всего|σύνολο|合计|总计|合計|総計|小计|小計|합계"
    r"|overall|combined|pooled|(?-i:All|all)|ensemble|mean|average|avg|mittelwert|durchschnitt|moyenne|promedio"
)
_MENTION = re.compile(rf"(?<!\w)(?:{_TOTALS})(?!\w)", re.IGNORECASE)
_SPREADS = (
    r"median|sd|se|sem|std(?:\.? ?dev\w*)?|standard \w+|variance|min(?:imum)?|max(?:imum)?|range|iqr|count|n|\d\d%"
)

# The weight of each sign, in bits: log2 of how much rarer it is in an observation than in a summary.
NAMED = 13.0
MENTIONED = 8.0
OUT_OF_PLACE = 8.0  # no label where the others have one, or text where they have numbers
_UNLIKE = 4.0
_ORDINARY = -4.0


@dataclass(frozen=True, eq=False)
class Labels:
    codes: Array  # −1 is empty
    texts: pd.Series

    def at(self, position: int) -> str:
        return "" if self.codes[position] < 0 else str(self.texts.iloc[self.codes[position]])

    @cached_property
    def counts(self) -> Array:
        """Of each text, and last of the empty cells."""
        return np.roll(np.bincount(self.codes + 1, minlength=len(self.texts) + 1), -1)


@dataclass(eq=False)
class Survey:
    length: int
    numbers: list[Array] = field(default_factory=list)  # NaN where a cell has none
    labels: list[Labels] = field(default_factory=list)
    strays: list[Labels] = field(default_factory=list)  # the text in columns of numbers
    vouched: Array = field(default_factory=lambda: np.empty(0, int))

    def add(self, values: pd.Series, cells: Cells | None, file_mark: str | None) -> None:
        if pd.api.types.is_bool_dtype(values) or pd.api.types.is_complex_dtype(values):
            return
        if pd.api.types.is_numeric_dtype(values):
            if len(self.numbers) < _MOST_COLUMNS:
                self._add_numbers(values.to_numpy(float, na_value=np.nan))
        elif cells is not None and 2 * np.append(cells.is_number, False)[cells.codes].sum() > self.length:
            self._add_numbers(cells.amounts(file_mark))
            self.strays.append(_labels(values.mask(np.append(cells.is_number, True)[cells.codes])))
        elif len(self.labels) < _MOST_COLUMNS:
            self.labels.append(_labels(values))

    def _add_numbers(self, numbers: Array) -> None:
        self.numbers.append(np.where(np.isinf(numbers), np.nan, numbers) if np.isinf(numbers).any() else numbers)

    def add_index(self, index: pd.Index) -> None:
        for level in map(index.get_level_values, range(index.nlevels)):
            if level.dtype in ("str", object):
                text = pd.Series(level.astype("str"))
                self.labels.append(_labels(text.mask(text == "")))

    def vouch_for(self, marks: pd.Series) -> None:
        text = marks.astype("str").fillna("").str.strip().str.lower()
        self.vouched = np.flatnonzero(~text.isin(["", "no", "false", "0", "0.0"]))

    def rows(self, positions: Array) -> Array:
        """Row × column."""
        return np.column_stack([column[positions] for column in self.numbers])

    def texts(self, position: int) -> list[str]:
        return [text for labels in (*self.labels, *self.strays) if (text := labels.at(position))]

    def names_a_spread(self, position: int) -> bool:
        return any(re.fullmatch(rf"(?:{_SPREADS})[.:]?", text, re.IGNORECASE) for text in self.texts(position))

    def may_name_an_arm(self, position: int) -> bool:
        return any(text.casefold() == "combined" for text in self.texts(position))

    def mentions_a_total(self, position: int) -> bool:
        return any(map(_mentions_a_total, self.texts(position)))

    def naming(self, positions: Array) -> float:
        """How plainly the first of these rows is called a summary, by a label that no other row has."""
        found = 0.0
        for labels in (*self.labels, *self.strays):
            text, code = labels.at(positions[0]), labels.codes[positions[0]]
            if text and labels.counts[code] == (labels.codes[positions] == code).sum():
                if re.fullmatch(rf"\W*(?:{_TOTALS})\W*", text, re.IGNORECASE):
                    return NAMED
                found = MENTIONED if _mentions_a_total(text) else found
        return found

    def oddness(self, positions: Array) -> float:
        """How unlike all other rows the first of these is, apart from its name and its numbers' sizes."""
        first, others = positions[0], self.length - len(positions)
        if any(strays.codes[first] >= 0 for strays in self.strays):
            return OUT_OF_PLACE
        signs = []
        for labels in self.labels:
            code = labels.codes[first]
            elsewhere = labels.counts[code] - (labels.codes[positions] == code).sum()
            if code < 0:  # by chance, as often as other cells are empty; and other summaries may be among those
                alone = min(OUT_OF_PLACE, 2 + 2 * np.log2(max(others, 1)))
                signs.append(_UNLIKE * (4 * elsewhere <= others) if elsewhere else alone)
            else:
                signs.append(_ORDINARY if elsewhere else _likeness(labels, first))
        for column in self.numbers:
            if np.isnan(column[first]) and np.isnan(column).sum() == np.isnan(column[positions]).sum():
                signs.append(_UNLIKE)
        return max(signs, default=0.0)

    def marked(self) -> list[Array]:
        """Sets of rows that stand out in the same way, as subtotals do."""
        found = [strays.codes >= 0 for strays in self.strays]
        for labels in self.labels:
            found.append(labels.codes < 0)
            if any(map(_mentions_a_total, (*labels.texts.iloc[:_SAMPLE], *labels.texts.iloc[-3:]))):
                found.append(np.append(labels.texts.map(_mentions_a_total).to_numpy(bool), False)[labels.codes])
        return [rows for rows in found if 0 < 2 * rows.sum() <= self.length]


def _mentions_a_total(text: str) -> bool:
    return bool(_MENTION.search(text))


def _labels(values: pd.Series) -> Labels:
    codes, texts = pd.factorize(values)
    return Labels(codes, pd.Series(texts.astype("str")))


def _likeness(labels: Labels, position: int) -> float:
    """Of a label that no other row has: S11 after S10 is ordinary, and a word after them is not."""
    own = labels.at(position)
    others = [text for text in labels.texts.iloc[:20] if text != own]
    shapes = [re.sub(r"\d+", "0", text) for text in others]
    if re.sub(r"\d+", "0", own) in shapes:
        return _ORDINARY
    are_codes = len(set(shapes)) == 1 or all(2 * len(text) < len(own) for text in others)
    do_repeat = 2 * len(labels.texts) <= len(labels.codes) + 1
    return _UNLIKE if len(others) > 1 and (are_codes or do_repeat) else 0.0
