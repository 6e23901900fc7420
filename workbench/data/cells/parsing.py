"""This module reads a column of text as numbers, truth values or labels.

It works in two steps, because 1,234 can be understood only in the light of the other columns. `TextColumn.of` tidies
each column and finds its missing values. Then `decimal_mark_of_file` looks at them all, and `TextColumn.infer_type`
converts each. All the work is done on a column's distinct spellings, of which there are usually few.
"""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from workbench.common.arrays import Array
from workbench.common.words import listing
from workbench.data.cells.column import Column, Doubt, FactorizedText, Readings
from workbench.data.cells.doubts import LabelChecks, RowNamer, doubt_of_numbers_as_text
from workbench.data.cells.spelling import (
    ANY_NUMBER,
    CURRENCY,
    MISSING,
    NUMBER_BY_MARK,
    SURE_DECIMALS,
    all_match,
    parse_floats,
    with_decimal_point,
    without_currency,
)
from workbench.data.notes import Note

_MAX_NUMERIC_LABELS = 20  # distinct numbers held as text, beyond which they are hardly labels
_MIN_LETTERS_IN_WORD = 3  # in anything shorter, such as the genotypes AA and Aa, case may carry meaning
_PLAIN_NUMBER = r"-?[0-9]+(?:\.[0-9]+)?(?:e-[0-9]+)?"
_SPACES = "[\\s\u00a0\u202f\u2009\u200b]+"
_LETTER = r"[^\W\d_]|[^\x00-\x7f]"
_TRUTH_WORDS = ("yes", "no", "true", "false")
# A file's decimal mark where no column shows one. 1.234 then has decimals, but 1,234 is still in doubt.
_POINT_IMPLIED = "implied"


@dataclass(eq=False)
class TextColumn:
    """This holds one column of text, tidied and factorized, whose type is yet to be decided.

    Attributes
    ----------
    name, name_row
        What messages call the column, and each of its rows.
    codes
        Each row's index into `spellings`, or −1 if its value is missing.
    spellings
        The distinct values.
    is_number
        Whether each spelling is a number, under either decimal mark.
    missing_markers
        The text of the cells that were taken for missing, if any had text.
    is_plain
        Whether all are numbers as a program writes them, which need no tidying.
    notes
        What has been changed so far.
    """

    name: str
    name_row: RowNamer
    codes: Array
    spellings: pd.Series
    is_number: pd.Series
    missing_markers: FactorizedText | None
    is_plain: bool = False
    notes: list[Note] = field(default_factory=list)

    @classmethod
    def of(cls, name: str, text: pd.Series, name_row: RowNamer, held_as_text: bool = False) -> "TextColumn":
        """Return a column of text, tidied.

        `held_as_text` says that the source could have stored numbers or missing values, and chose text. Digits are then
        labels, and NA may be one too.
        """
        codes, distinct = pd.factorize(text)
        raw = pd.Series(distinct, dtype="str")
        if not held_as_text:
            is_missing = raw.isin(MISSING)
            if all_match(raw[~is_missing], _PLAIN_NUMBER) and not is_missing.all():
                return cls._of_plain_numbers(name, name_row, FactorizedText(codes, raw), is_missing)
        return cls._of_any_text(name, name_row, FactorizedText(codes, raw), held_as_text)

    @classmethod
    def _of_plain_numbers(
        cls, name: str, name_row: RowNamer, raw: FactorizedText, is_missing: pd.Series
    ) -> "TextColumn":
        """Return a column that needs no tidying. Most large files take this quick path."""
        spellings = raw.spellings[~is_missing].reset_index(drop=True)
        new_codes = np.where(is_missing, -1, np.cumsum(~is_missing) - 1)
        markers = _missing_markers(raw.codes, raw.spellings, is_missing) if is_missing.any() else None
        is_number = pd.Series(True, spellings.index)
        return cls(name, name_row, _recode(raw.codes, new_codes), spellings, is_number, markers, is_plain=True)

    @classmethod
    def _of_any_text(cls, name: str, name_row: RowNamer, raw: FactorizedText, held_as_text: bool) -> "TextColumn":
        tidy = raw.spellings.str.replace(_SPACES, " ", regex=True).str.strip()
        bare = without_currency(tidy)
        is_number = bare.str.fullmatch(ANY_NUMBER)
        is_missing = _is_missing(tidy, is_number.any(), held_as_text)
        is_numeric = not held_as_text and (is_number | is_missing).all()
        if is_numeric and (bare != tidy).any():
            currencies = tidy[is_number].str.extract(f"({CURRENCY})")[0]
            is_numeric = currencies.nunique() <= 1

        cleaned = bare if is_numeric else tidy.str.normalize("NFC")
        new_codes, distinct = pd.factorize(cleaned.mask(is_missing))
        spellings = pd.Series(distinct, dtype="str")
        notes = []
        if is_numeric:
            is_number = pd.Series(True, spellings.index)
            if tidy.str.contains(CURRENCY).any():
                notes.append(Note("the currency sign was left off.", name))
        else:
            is_number = without_currency(spellings).str.fullmatch(ANY_NUMBER)
            if (raw.spellings != tidy)[~is_missing].any():
                notes.append(Note("stray spaces were taken off the labels.", name))
            if (spellings == "NA").any():
                text = "'NA' is held as text, so it is a label. If it marks a missing value, empty those cells."
                notes.append(Note(text, name))
        markers = _missing_markers(raw.codes, tidy, is_missing)
        return cls(name, name_row, _recode(raw.codes, new_codes), spellings, is_number, markers, notes=notes)

    @cached_property
    def possible_marks(self) -> list[str]:
        """Return the decimal marks under which every cell is a number. Whole numbers allow both."""
        if not self.is_number.all():
            return []
        return [
            mark
            for mark, pattern in NUMBER_BY_MARK.items()
            if (self.is_plain and mark == ".") or all_match(self.spellings, pattern)
        ]

    def numbers_or_nan(self, file_mark: str | None) -> Array:
        """Return each row's number, or NaN where it has none, under the decimal mark that reads the most spellings."""
        bare = without_currency(self.spellings)
        matches = {mark: bare.str.fullmatch(pattern) for mark, pattern in NUMBER_BY_MARK.items()}
        best_mark = max(matches, key=lambda mark: (matches[mark].sum(), mark == file_mark))
        numbers = parse_floats(with_decimal_point(bare.where(matches[best_mark]), best_mark))
        return np.asarray(np.append(numbers, np.nan)[self.codes])

    def infer_type(self, file_mark: str | None) -> Column:
        """Return a column of a text file or a sheet as numbers, truth values or labels, whichever its cells are.

        `file_mark` is the result of `decimal_mark_of_file`.
        """
        doubt = self._doubt_of_decimal_mark(file_mark) or self._doubt_of_long_numbers()
        if doubt:
            return self._column(self._for_each_row(self._as_written()), doubt)
        if self.possible_marks:
            return self._as_numbers(file_mark if file_mark in self.possible_marks else self.possible_marks[0])
        labels, doubt = self._labels()
        if self.spellings.str.fullmatch(ANY_NUMBER).all():
            checks = LabelChecks(self.name, FactorizedText(self.codes, self.spellings), self.name_row)
            doubt = checks.mixed_decimal_marks()
        elif self.is_number.all():
            doubt = Doubt(f"{self.name} has amounts in more than one currency. Save them as plain numbers, in one.")
        folded = self.spellings.str.casefold()
        if folded.isin(["true", "false"]).all():
            truths = self._for_each_row((folded == "true").astype("boolean"))
            return self._column(truths.astype(bool if self._is_complete() else "boolean"))
        return self._column(self._for_each_row(labels), doubt)

    def as_labels(self) -> Column:
        """Return a column that its source holds as text. It stays text, even if every cell is a number."""
        labels, doubt = self._labels()
        if not self.is_number.all() or self.spellings.empty:
            return self._column(self._for_each_row(labels), doubt)
        can_convert = "." in self.possible_marks and not self.spellings.str.contains(",").any()
        if len(self.spellings) > _MAX_NUMERIC_LABELS:
            doubt = doubt_of_numbers_as_text(self.name, self.spellings[0], can_convert)
        numbers = None
        if can_convert:
            numbers = self._for_each_row(parse_floats(with_decimal_point(self.spellings, ".")))
        self.notes.append(Note("its numbers are held as text, so they are labels.", self.name))
        return self._column(self._for_each_row(labels), doubt, numbers=numbers)

    def as_categories(self, original: pd.Series) -> Column:
        """Return a categorical column with tidy labels in their original order. Being declared, they raise no doubt."""
        labels, _ = self._labels()
        values = self._for_each_row(labels)
        levels = original.cat.codes.groupby(values).min().sort_values().index
        return self._column(values.astype(pd.CategoricalDtype(levels, original.cat.ordered)))

    def _column(
        self,
        values: pd.Series,
        doubt: Doubt | None = None,
        digits: FactorizedText | None = None,
        numbers: pd.Series | None = None,
    ) -> Column:
        readings = Readings(digits=digits, missing_markers=self.missing_markers, numbers=numbers)
        return Column(values, tuple(self.notes), doubt, readings)

    def _example(self, is_wanted: pd.Series) -> tuple[str, str]:
        """Return the first such spelling, and the name of its row."""
        spelling, position = FactorizedText(self.codes, self.spellings).first(is_wanted)
        return spelling, self.name_row(position)

    def _for_each_row(self, of_each_spelling: pd.Series) -> pd.Series:
        return pd.Series(of_each_spelling.array.take(self.codes, allow_fill=True))

    def _is_complete(self) -> bool:
        return bool((self.codes >= 0).all())

    def _as_written(self) -> pd.Series:
        return self.spellings.str.removesuffix(SURE_DECIMALS)

    def _doubt_of_decimal_mark(self, file_mark: str | None) -> Doubt | None:
        """Return a doubt if a number such as 1,234 has two values, and the rest of the file does not say which."""
        if len(self.possible_marks) < 2 or file_mark in self.possible_marks:
            return None
        is_ambiguous = self.spellings.str.contains("[.,]" if file_mark is None else ",")
        if not is_ambiguous.any():
            return None
        value, row = self._example(is_ambiguous)
        as_thousands = value.replace(",", "").replace(".", "")
        mark = "," if "," in value else "."
        as_decimals = float(with_decimal_point(pd.Series([value]), mark)[0])
        return Doubt(
            f"{self.name} has {value} in {row}, which could be {as_thousands} or {as_decimals:g} with decimals. "
            "Save the column without thousands separators, or with a number of decimals other than three."
        )

    def _doubt_of_long_numbers(self) -> Doubt | None:
        """Return a doubt if a whole number would lose digits.

        Floating point keeps 15 digits. An integer keeps 18, but only a column of nothing else can be held as integers.
        """
        if not self.possible_marks or self.spellings.empty or self.spellings.str.len().max() < 16:
            return None
        is_long = self.spellings.str.fullmatch(r"[+-]?\d{16,}")
        if not is_long.any() or self.spellings.str.fullmatch(r"-?(?:0|[1-9]\d{0,17})").all():
            return None
        value, row = self._example(is_long)
        return Doubt(
            f"{self.name} has {value} in {row}, with more digits than a number keeps. If these are amounts, save "
            "them in larger units."
        )

    def _as_numbers(self, decimal_mark: str) -> Column:
        if self.is_plain and decimal_mark == ".":
            plain = self.spellings
        else:
            plain = with_decimal_point(self.spellings, decimal_mark)
        values = parse_floats(plain)
        self._note_how_numbers_were_read(plain, values)

        digits = plain.str.removesuffix(SURE_DECIMALS).str.removeprefix("+")
        is_complete = self._is_complete()
        # Whole numbers with a missing value are held as floats, unless they would then lose digits.
        if all_match(digits, r"-?\d{1,18}") and (is_complete or values.abs().max() >= 1e15):
            numbers = self._for_each_row(digits.astype("int64[pyarrow]").astype("Int64"))
            if is_complete:
                numbers = numbers.astype("int64")
        else:
            numbers = self._for_each_row(values).astype(float)
        return self._column(numbers, digits=FactorizedText(self.codes, digits))

    def _note_how_numbers_were_read(self, plain: pd.Series, values: pd.Series) -> None:
        is_changed = plain != self.spellings
        if is_changed.any():
            example, _ = self._example(is_changed)
            text = f"numbers such as {example} were read as {values[is_changed].iloc[0]:.15g}."
            unquoted = "separators in its numbers were read as decimal or thousands marks."
            self.notes.append(Note(text, self.name, unquoted=unquoted))
            return
        has_leading_zero = plain.str.fullmatch(r"0\d+")
        if has_leading_zero.any():
            example, _ = self._example(has_leading_zero)
            text = f"codes such as {example} were read as numbers."
            unquoted = "codes with leading zeros were read as numbers."
            self.notes.append(Note(text, self.name, only_as_numbers=True, unquoted=unquoted))

    def _labels(self) -> tuple[pd.Series, Doubt | None]:
        """Return the label of each spelling, and any doubt about the labels."""
        spellings = self._as_written()
        checks = LabelChecks(self.name, FactorizedText(self.codes, spellings), self.name_row)
        labels, doubt = self._merge_cases(spellings, checks.row_counts)
        return labels, doubt or checks.first_doubt(self.is_number)

    def _merge_cases(self, spellings: pd.Series, row_counts: pd.Series) -> tuple[pd.Series, Doubt | None]:
        """Return the labels with each word in its commonest case, and a doubt if short codes differ only in case."""
        folded = spellings.str.casefold()
        if not folded.duplicated().any():
            return spellings, None
        is_word = are_words(folded)
        commonest = spellings[row_counts.groupby(folded).transform("idxmax")].reset_index(drop=True)
        labels = commonest.where(is_word, spellings)
        merged = [f"{old} as {new}" for old, new in zip(spellings, labels, strict=True) if old != new]
        if merged:
            text = "spellings that differ only in case were merged"
            self.notes.append(Note(f"{text}: {listing(merged)}.", self.name, unquoted=f"{text}."))
        is_unsettled = ~is_word & (commonest != spellings)
        if not is_unsettled.any():
            return labels, None
        value, row = self._example(is_unsettled)
        return labels, Doubt(
            f"{self.name} has both {commonest[is_unsettled].iloc[0]} and {value} ({row}), which may be one code or "
            "two. If they are one, spell them alike.",
            of_spelling=True,
        )


def are_words(folded: pd.Series) -> pd.Series:
    """Return whether each of these case-folded labels is one label in any case, as a short code is not."""
    return (folded.str.count(_LETTER) >= _MIN_LETTERS_IN_WORD) | (folded == "no")


def decimal_mark_of_file(columns: list[TextColumn], has_semicolons: bool) -> str | None:
    """Return the decimal mark of the columns that can have only one, or None if they disagree.

    With no evidence either way a point is implied. That does not hold between semicolons, which are what a spreadsheet
    writes where the comma is taken.
    """
    marks = {column.possible_marks[0] for column in columns if len(column.possible_marks) == 1}
    if len(marks) == 1:
        return marks.pop()
    if marks or has_semicolons:
        return None
    return _POINT_IMPLIED


def _is_missing(spellings: pd.Series, has_numbers: bool, held_as_text: bool) -> pd.Series:
    """Return whether each spelling marks a missing value."""
    is_missing = spellings.isin(MISSING)
    if has_numbers:  # among labels, "na" or "Na" may be a code
        return is_missing | (spellings.str.lower() == "na")
    if held_as_text and not spellings[~is_missing].str.lower().isin(_TRUTH_WORDS).all():
        return is_missing & (spellings != "NA")
    return is_missing


def _recode(codes: Array, new_codes: Array) -> Array:
    """Return each row's new code, given that of each old code. The code −1 stays −1."""
    return np.asarray(np.append(new_codes, -1)[codes])


def _missing_markers(codes: Array, spellings: pd.Series, is_missing: pd.Series) -> FactorizedText | None:
    """Return the text of the cells that are taken for missing, or None if all of those are empty."""
    marker_codes, markers = pd.factorize(spellings.where(is_missing & (spellings != "")))
    if len(markers) == 0:
        return None
    # There are few markers, so a byte for each row is enough.
    return FactorizedText(np.append(marker_codes, -1).astype(np.int8)[codes], pd.Series(markers))
