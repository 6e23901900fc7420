"""Columns of text to numbers, truth values or labels."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from workbench.common.arrays import Array
from workbench.common.words import listing, written
from workbench.data.cells.column import Column, Doubt, Readings, Spelt
from workbench.data.cells.doubts import Doubts, Where
from workbench.data.cells.spelling import ANY_NUMBER, CURRENCY, MISSING, NUMBER, SURE_DECIMALS, floats, unmarked
from workbench.data.notes import Note

MOST_NUMERALS = 20  # distinct numbers held as text, beyond which they are hardly labels
_PLAIN = r"-?[0-9]+(?:\.[0-9]+)?(?:e-[0-9]+)?"
_GLANCE = 30  # spellings
_TRUTHS = ("yes", "no", "true", "false")


@dataclass(eq=False)
class Cells:
    """One column. The work is done on its distinct spellings, of which there are usually few."""

    name: str
    codes: Array  # into the spellings; −1 is missing
    spellings: pd.Series
    is_number: pd.Series  # of each spelling
    markers: Spelt | None
    where: Where
    is_plain: bool = False  # numbers as a program writes them, which need no tidying
    notes: list[Note] = field(default_factory=list)

    @classmethod
    def of(cls, name: str, text: pd.Series, where: Where, held_as_text: bool = False) -> "Cells":
        """With `held_as_text`, the source has its own way to leave a cell out, so NA may be a label."""
        codes, distinct = pd.factorize(text)
        raw = pd.Series(distinct, dtype="str")
        if not held_as_text and _all_match(raw[~(missing := raw.isin(MISSING))], _PLAIN) and not missing.all():
            spellings = raw[~missing].reset_index(drop=True)
            kept = np.append(np.where(missing, -1, np.cumsum(~missing) - 1), -1)
            markers = _markers(codes, raw.where(missing & (raw != ""))) if missing.any() else None
            return cls(name, kept[codes], spellings, pd.Series(True, spellings.index), markers, where, True)
        tidy = raw.str.replace("[\\s\u00a0\u202f\u2009\u200b]+", " ", regex=True).str.strip()
        plain = _without_signs(tidy)
        is_number, missing = plain.str.fullmatch(ANY_NUMBER), tidy.isin(MISSING)
        if is_number.any():  # among labels, "na" or "Na" may be a code
            missing |= tidy.str.lower() == "na"
        elif held_as_text and not tidy[~missing].str.lower().isin(_TRUTHS).all():
            missing &= tidy != "NA"
        one_currency = tidy[is_number].str.extract(f"({CURRENCY})")[0].nunique() < 2 if (plain != tidy).any() else True
        numeric = bool((is_number | missing).all() and one_currency) and not held_as_text
        kept, spellings = pd.factorize((plain if numeric else tidy.str.normalize("NFC")).mask(missing))
        spellings = pd.Series(spellings, dtype="str")
        cells = cls(
            name,
            np.append(kept, -1)[codes],
            spellings,
            pd.Series(True, spellings.index) if numeric else _without_signs(spellings).str.fullmatch(ANY_NUMBER),
            _markers(codes, tidy.where(missing & (tidy != ""))),
            where,
        )
        if numeric and tidy.str.contains(CURRENCY).any():
            cells._note("the currency sign was left off.")
        if not numeric and (raw != tidy)[~missing].any():
            cells._note("stray spaces were taken off the labels.")
        if not numeric and (spellings == "NA").any():
            cells._note("'NA' is held as text, so it is a label. If it marks a missing value, empty those cells.")
        return cells

    def _note(self, text: str, of_numbers: bool = False, unquoted: str = "") -> None:
        self.notes.append(Note(text, self.name, of_numbers=of_numbers, unquoted=unquoted))

    def _first(self, which: pd.Series) -> tuple[str, str]:
        value, position = Spelt(self.codes, self.spellings).first(which)
        return value, self.where(position)

    def _spread(self, values: pd.Series) -> pd.Series:
        return pd.Series(values.array.take(self.codes, allow_fill=True))

    @cached_property
    def marks(self) -> list[str]:
        """The decimal marks under which every cell is a number."""
        if not self.is_number.all():
            return []
        return [mark for mark in NUMBER if (self.is_plain and mark == ".") or _all_match(self.spellings, NUMBER[mark])]

    def amounts(self, file_mark: str | None) -> Array:
        """Each row's number, or NaN, whatever else the column holds."""
        plain = _without_signs(self.spellings)
        fits = {mark: plain.str.fullmatch(pattern) for mark, pattern in NUMBER.items()}
        mark = max(fits, key=lambda mark: (fits[mark].sum(), mark == file_mark))
        return np.asarray(np.append(floats(unmarked(plain.where(fits[mark]), mark)), np.nan)[self.codes])

    def typed(self, file_mark: str | None) -> Column:
        """Of a text file or a workbook. `file_mark` is the decimal mark that the rest shows or implies, if any."""
        if doubt := self._doubt_of_mark(file_mark) or self._doubt_of_length():
            return self._column(self._spread(self._as_shown), doubt)
        if self.marks:
            return self._numbers(file_mark if file_mark in self.marks else self.marks[0])
        labels, doubt = self._labels()
        if self.spellings.str.fullmatch(ANY_NUMBER).all():
            doubt = Doubts(self.name, Spelt(self.codes, self.spellings), self.where).two_marks()
        elif self.is_number.all():
            doubt = Doubt(f"{self.name} has amounts in more than one currency. Save them as plain numbers, in one.")
        folded = self.spellings.str.casefold()
        if folded.isin(["true", "false"]).all():
            truths = self._spread((folded == "true").astype("boolean"))
            return self._column(truths.astype(bool if (self.codes >= 0).all() else "boolean"))
        return self._column(self._spread(labels), doubt)

    def text(self) -> Column:
        """Of a source that tells text from numbers."""
        labels, doubt = self._labels()
        if not self.is_number.all() or self.spellings.empty:
            return self._column(self._spread(labels), doubt)
        is_plain = "." in self.marks and not self.spellings.str.contains(",").any()
        if len(self.spellings) > MOST_NUMERALS:
            doubt = numbers_as_text(self.name, self.spellings[0], is_plain)
        numbers = self._spread(floats(unmarked(self.spellings, "."))) if is_plain else None
        self._note("its numbers are held as text, so they are labels.")
        return self._column(self._spread(labels), doubt, numbers=numbers)

    def categories(self, original: pd.Series) -> Column:
        """Of a categorical column, which has declared its labels and their order."""
        labels = self._spread(self._labels()[0])
        order = original.cat.codes.groupby(labels).min().sort_values().index
        return self._column(labels.astype(pd.CategoricalDtype(order, original.cat.ordered)))

    def _column(
        self,
        values: pd.Series,
        doubt: Doubt | None = None,
        digits: Spelt | None = None,
        numbers: pd.Series | None = None,
    ) -> Column:
        readings = Readings(digits=digits, markers=self.markers, numbers=numbers)
        return Column(values, tuple(self.notes), doubt, readings)

    @property
    def _as_shown(self) -> pd.Series:
        return self.spellings.str.removesuffix(SURE_DECIMALS)

    def _doubt_of_mark(self, file_mark: str | None) -> Doubt | None:
        if len(self.marks) < 2 or file_mark in self.marks:
            return None
        undecided = self.spellings.str.contains("[.,]" if file_mark is None else ",")
        if not undecided.any():
            return None
        value, row = self._first(undecided)
        with_decimals = float(unmarked(pd.Series([value]), "," if "," in value else ".")[0])
        return Doubt(
            f"{self.name} has {value} in {row}, which could be {value.replace(',', '').replace('.', '')} or "
            f"{with_decimals:g} with decimals. Save the column without thousands separators, or with a number of "
            "decimals other than three."
        )

    def _doubt_of_length(self) -> Doubt | None:
        """Up to 18 digits fit an integer, in a column of nothing else."""
        if not self.marks or not self.spellings.str.len().max() >= 16:
            return None
        if not (long := self.spellings.str.fullmatch(r"[+-]?\d{16,}")).any():
            return None
        if self.spellings.str.fullmatch(r"-?(?:0|[1-9]\d{0,17})").all():
            return None
        value, row = self._first(long)
        return Doubt(
            f"{self.name} has {value} in {row}, with more digits than a number keeps. If these are amounts, save "
            "them in larger units."
        )

    def _numbers(self, mark: str) -> Column:
        plain = self.spellings if self.is_plain and mark == "." else unmarked(self.spellings, mark)
        values = floats(plain)
        if (changed := plain != self.spellings).any():
            self._note(
                f"numbers such as {self._first(changed)[0]} were read as {values[changed].iloc[0]:.15g}.",
                unquoted="separators in its numbers were read as decimal or thousands marks.",
            )
        elif (padded := plain.str.fullmatch(r"0\d+")).any():
            self._note(
                f"codes such as {self._first(padded)[0]} were read as numbers.",
                of_numbers=True,
                unquoted="codes with leading zeros were read as numbers.",
            )
        digits = plain.str.removesuffix(SURE_DECIMALS).str.removeprefix("+")
        is_complete = (self.codes >= 0).all()
        if _all_match(digits, r"-?\d{1,18}") and (is_complete or values.abs().max() >= 1e15):
            numbers = self._spread(digits.astype("int64[pyarrow]").astype("Int64"))
            return self._column(numbers.astype("int64") if is_complete else numbers, digits=Spelt(self.codes, digits))
        return self._column(self._spread(values).astype(float), digits=Spelt(self.codes, digits))

    def _labels(self) -> tuple[pd.Series, Doubt | None]:
        """The label of each spelling."""
        labels, doubt = self._as_shown, None
        doubts, folded = Doubts(self.name, Spelt(self.codes, labels), self.where), labels.str.casefold()
        if folded.duplicated().any():
            is_word = (folded.str.count(r"[^\W\d_]|[^\x00-\x7f]") >= 3) | (folded == "no")
            commonest = labels[doubts.counts.groupby(folded).transform("idxmax")].reset_index(drop=True)
            spellings, labels = labels, commonest.where(is_word, labels)
            if merged := [f"{a} as {b}" for a, b in zip(spellings, labels, strict=True) if a != b]:
                text = "spellings that differ only in case were merged"
                self._note(f"{text}: {listing(merged)}.", unquoted=f"{text}.")
            if (clash := ~is_word & (commonest != spellings)).any():
                value, row = self._first(clash)
                doubt = Doubt(
                    f"{self.name} has both {commonest[clash].iloc[0]} and {value} ({row}), which may be one code or "
                    "two. If they are one, spell them alike.",
                    of_spelling=True,
                )
        return labels, doubt or doubts.among_numbers(self.is_number) or doubts.not_labels() or doubts.near_twins()


def numbers_as_text(name: str, example: str, is_plain: bool) -> Doubt:
    fix = f"write as.numeric({written(name)}), or store" if is_plain else "store"
    return Doubt(f"{name} holds numbers as text, such as {example!r}. If they are amounts, {fix} them as numbers.")


def _all_match(text: pd.Series, pattern: str) -> bool:
    """A glance at the first few rules most columns out."""
    return all(part.str.fullmatch(pattern).all() for part in (text.iloc[:_GLANCE], text.iloc[_GLANCE:]) if len(part))


def _without_signs(text: pd.Series) -> pd.Series:
    return text.str.replace("−", "-").str.replace(rf"^(-?){CURRENCY} ?| ?{CURRENCY}$", r"\1", regex=True)


def _markers(codes: Array, of_each_spelling: pd.Series) -> Spelt | None:
    kept, markers = pd.factorize(of_each_spelling)
    return Spelt(np.append(kept, -1).astype(np.int8)[codes], pd.Series(markers)) if len(markers) else None


def file_mark(columns: list[Cells], semicolons: bool) -> str | None:
    """The decimal mark, if the columns that show one agree. With no sign either way, a point is implied, except
    between semicolons, which are what a spreadsheet writes where the comma is taken."""
    shown = {cells.marks[0] for cells in columns if len(cells.marks) == 1}
    return shown.pop() if len(shown) == 1 else None if shown or semicolons else "implied"
