"""Columns of text to numbers, truth values or labels."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from workbench.words import counted, listing

MISSING = ("", "NA", "N/A", "#N/A", "NaN", ".", "n/a", "N/a", "#n/a", "nan", "NAN", "<NA>")
_CURRENCY = r"[$€£¥]"


def _number(decimal: str, grouping: str) -> str:
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:[{grouping} '’]\d{{3}})+)"
    return rf"[+-]?(?:(?:{whole}(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:[eE][+-]?\d+)?|[Ii]nf)"


_NUMBER = {".": _number(".", ","), ",": _number(",", ".")}
ANY_NUMBER = "|".join(_NUMBER.values())
_DATE = r"(?:\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/. ](?:\d\d?|[A-Za-z]{3,9})[-/. ]\d{2,4})(?:[ T].*)?|\d\d?:\d\d(?::\d\d)?"


@dataclass(eq=False)
class Cells:
    """One column. The work is done on its distinct spellings, of which there are usually few."""

    name: str
    codes: np.ndarray  # into the spellings; −1 is missing
    spellings: pd.Series
    where: Callable[[int], str]
    notes: list[str] = field(default_factory=list)
    marks: list[str] = field(default_factory=list)  # the decimal marks under which every cell is a number
    doubt: str | None = None

    @classmethod
    def of(cls, name: str, text: pd.Series, where: Callable[[int], str]) -> "Cells":
        codes, distinct = pd.factorize(text)
        raw = pd.Series(distinct, dtype="str")
        tidy = raw.str.replace("[\\s\u00a0\u202f\u2009\u200b]+", " ", regex=True).str.strip()
        plain = tidy.str.replace("−", "-").str.replace(rf"^(-?){_CURRENCY} ?| ?{_CURRENCY}$", r"\1", regex=True)
        is_number, missing = plain.str.fullmatch(ANY_NUMBER), tidy.isin(MISSING)
        if is_number.any():  # among labels, "na" or "Na" may be a code
            missing |= tidy.str.lower() == "na"
        one_currency = tidy[is_number].str.extract(f"({_CURRENCY})")[0].nunique() < 2 if (plain != tidy).any() else True
        numeric = bool((is_number | missing).all() and one_currency)
        kept, spellings = pd.factorize((plain if numeric else tidy.str.normalize("NFC")).mask(missing))
        cells = cls(name, np.append(kept, -1)[codes], pd.Series(spellings, dtype="str"), where)
        if numeric:
            cells.marks = [mark for mark, pattern in _NUMBER.items() if cells.spellings.str.fullmatch(pattern).all()]
        if spelt := sorted(set(tidy[missing]) - {""}):
            cells.notes.append(f"{name}: {listing(map(repr, spelt))} read as missing.")
        if numeric and tidy.str.contains(_CURRENCY).any():
            cells.notes.append(f"{name}: the currency sign was left off.")
        if not numeric and (raw != tidy)[~missing].any():
            cells.notes.append(f"{name}: stray spaces were taken off the labels.")
        return cells

    def _first(self, which: pd.Series) -> tuple[str, str]:
        """The first such spelling, and its row."""
        index = int(np.flatnonzero(which)[0])
        return self.spellings[index], self.where(int(np.argmax(self.codes == index)))

    def _spread(self, values: pd.Series) -> pd.Series:
        return pd.Series(values.array.take(self.codes, allow_fill=True), name=self.name)

    def typed(self, file_mark: str | None) -> pd.Series:
        """`file_mark` is the decimal mark that the rest of the file shows or implies, if any."""
        undecided = self.spellings.str.contains("[.,]") if len(self.marks) == 2 else pd.Series(False)
        if undecided.any() and (
            file_mark is None or (file_mark == "implied" and self.spellings.str.contains(",").any())
        ):
            value, row = self._first(undecided)
            self.doubt = (
                f"{self.name} has {value} in {row}, which could be {value.replace(',', '').replace('.', '')} or "
                f"{float(self._unmarked(pd.Series([value]), value[-4])[0]):g} with decimals. Save the column without "
                "thousands separators, or with a number of decimals other than three."
            )
        elif self.marks and not self.spellings.str.fullmatch(r"\d{16,}").any():  # a longer code would be rounded
            return self._numbers(file_mark if file_mark in self.marks else self.marks[0])
        return self._labels()

    @staticmethod
    def _unmarked(spellings: pd.Series, mark: str) -> pd.Series:
        return spellings.str.replace(f"[{',' if mark == '.' else '.'} '’]", "", regex=True).str.replace(",", ".")

    def _numbers(self, mark: str) -> pd.Series:
        unmarked = self._unmarked(self.spellings, mark)
        values = unmarked.astype("float64[pyarrow]").astype(float)
        if (changed := unmarked != self.spellings).any():
            self.notes.append(
                f"{self.name}: numbers such as {self._first(changed)[0]} were read as {values[changed].iloc[0]:.15g}."
            )
        elif (padded := self.spellings.str.fullmatch(r"0\d+")).any():
            self.notes.append(f"{self.name}: codes such as {self._first(padded)[0]} were read as numbers.")
        is_whole = (self.codes >= 0).all() and unmarked.str.fullmatch(r"[+-]?\d+").all()
        return self._spread(values).astype("int64" if is_whole else float)

    def _labels(self) -> pd.Series:
        counts = pd.Series(np.bincount(self.codes[self.codes >= 0], minlength=len(self.spellings)))
        folded = self.spellings.str.casefold()
        labels = self.spellings
        if folded.duplicated().any():
            is_word = (folded.str.count(r"[^\W\d_]|[^\x00-\x7f]") >= 3) | (folded == "no")
            commonest = self.spellings[counts.groupby(folded).transform("idxmax")].reset_index(drop=True)
            labels = commonest.where(is_word, self.spellings)
            if merged := [f"{a} as {b}" for a, b in zip(self.spellings, labels, strict=True) if a != b]:
                self.notes.append(f"{self.name}: spellings that differ only in case were merged: {listing(merged)}.")
            if (clash := ~is_word & (commonest != self.spellings)).any():
                value, row = self._first(clash)
                self.doubt = (
                    f"{self.name} has both {commonest[clash].iloc[0]} and {value} ({row}), which may be one code or "
                    "two. If they are one, spell them alike."
                )
        self.doubt = self.doubt or self._doubt_of_labels(counts) or self._near_twins(folded)
        if folded.isin(["true", "false"]).all():
            return self._spread((folded == "true").astype("boolean")).astype(
                bool if (self.codes >= 0).all() else "boolean"
            )
        return self._spread(labels)

    def _near_twins(self, folded: pd.Series) -> str | None:
        bare = folded.str.normalize("NFKC").str.strip(".,;:'\"")
        if not (twins := bare.duplicated() & ~folded.duplicated()).any():
            return None
        value, row = self._first(twins)
        first, first_row = self._first(bare == bare[twins].iloc[0])
        return (
            f"{self.name} has both {first!r} ({first_row}) and {value!r} ({row}). If they are one label, "
            f"spell them alike."
        )

    def _doubt_of_labels(self, counts: pd.Series) -> str | None:
        is_number = self.spellings.str.fullmatch(ANY_NUMBER)
        if is_number.all() and not self.marks:
            (point, point_row), (comma, comma_row) = (
                self._first(~self.spellings.str.fullmatch(_NUMBER[m])) for m in ",."
            )
            return (
                f"{self.name} has {point} in {point_row} but {comma} in {comma_row}. Use one decimal mark throughout."
            )
        if not is_number.all() and (2 * counts[is_number].sum() >= counts.sum() or is_number.sum() > 10):
            value, row = self._first(~is_number)
            others = int(counts[~is_number].sum()) - 1
            return (
                f"{self.name} holds numbers, but {row} has {value!r}"
                f"{f' (and text is in {counted(others, "more row")})' if others else ''}. "
                "Put a number there, or leave the cell empty if the value is missing."
            )
        for pattern, what in (
            (_DATE, "dates or times. Add a column of numbers, such as the days since the start."),
            (rf"(?:{ANY_NUMBER}) ?%", "percentages, which could be shares or per cent. Save them as plain numbers."),
            (
                rf"{_CURRENCY} ?(?:{ANY_NUMBER})|(?:{ANY_NUMBER}) ?(?:{_CURRENCY}|[a-zµ°][a-zA-Z/]{{0,5}})",
                "numbers with units. Save them as plain numbers.",
            ),
        ):
            like = self.spellings.str.fullmatch(pattern)
            if 2 * counts[like].sum() > counts.sum() and ("units" not in what or like.sum() > 6):
                value, row = self._first(like)
                return f"{self.name} has {value!r} in {row}: it holds {what}"
        return None


def file_mark(columns: list[Cells], semicolons: bool) -> str | None:
    """The decimal mark, if the columns that show one agree. With no sign either way, a point is implied, except
    between semicolons, which are what a spreadsheet writes where the comma is taken."""
    shown = {cells.marks[0] for cells in columns if len(cells.marks) == 1}
    return shown.pop() if len(shown) == 1 else None if shown or semicolons else "implied"
