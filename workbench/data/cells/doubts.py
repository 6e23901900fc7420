"""This module finds text that would be read as labels, but may not be meant as labels.

One cell of "<40" among ages would make a factor of the whole column, and a model of that factor would fit without
complaint. So such a column gets a `Doubt`, whose message quotes the cell and gives the remedy.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

from workbench.common.words import backticked, counted
from workbench.data.cells.column import Doubt, FactorizedText
from workbench.data.cells.spelling import ANY_NUMBER, BOUND, CURRENCY, NUMBER_BY_MARK

type RowNamer = Callable[[int], str]  # gives what a message calls the row at a position, such as "row 12"

# These complete the sentence "it holds ...".
DURATIONS = "durations. Save them as plain numbers, such as days."
DATES = "dates or times. Add a column of numbers, such as the days since the start."

_AMOUNT = rf"{CURRENCY}? ?(?:{ANY_NUMBER}) ?{CURRENCY}?"
# A negative number in brackets, with its sign behind it, with a dash for its sign, or with a space after its sign.
_ODD_NEGATIVE = rf"{CURRENCY}? ?\( ?{_AMOUNT} ?\)|{_AMOUNT}[-−–]|(?:[–—] ?|[-−] ){_AMOUNT}"
_DATE = r"(?:\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/. ](?:\d\d?|[A-Za-z]{3,9})[-/. ]\d{2,4})(?:[ T].*)?|\d\d?:\d\d(?::\d\d)?"
_DURATION = r"(?:-?\d+ days?,? \+?)?\d+:\d\d:\d\d(?:\.\d+)?"
_PERCENTAGE = rf"(?:{ANY_NUMBER}) ?%"
_WITH_UNIT = rf"{CURRENCY} ?(?:{ANY_NUMBER})|(?:{ANY_NUMBER}) ?(?:{CURRENCY}|[a-zµ°][a-zA-Z/]{{0,6}})"
_MAX_NUMBERS_AMONG_LABELS = 10  # distinct ones


class _Measurement(NamedTuple):
    pattern: str
    min_distinct: int  # fewer values may well be labels, as 5 mg and 10 mg are
    description: str


_MEASUREMENTS = (
    _Measurement(_DATE, 1, DATES),
    _Measurement(_DURATION, 1, DURATIONS),
    _Measurement(_PERCENTAGE, 1, "percentages, which could be shares or per cent. Save them as plain numbers."),
    _Measurement(_WITH_UNIT, 7, "numbers with units. Save them as plain numbers."),
)


def doubt_of_numbers_as_text(name: str, example: str, can_convert: bool) -> Doubt:
    """Return the doubt about numbers that a source holds as text. `can_convert` says if `as.numeric` can read them."""
    remedy = f"write as.numeric({backticked(name)}), or store" if can_convert else "store"
    return Doubt(f"{name} holds numbers as text, such as {example!r}. If they are amounts, {remedy} them as numbers.")


class LabelChecks:
    """These are the checks of one column of text. Every mask here has an entry for each distinct spelling."""

    def __init__(self, name: str, text: FactorizedText, name_row: RowNamer) -> None:
        self.name = name
        self.text = text
        self.spellings = text.spellings
        self.name_row = name_row
        self.row_counts = pd.Series(np.bincount(text.codes[text.codes >= 0], minlength=len(text.spellings)))

    def first_doubt(self, is_number: pd.Series) -> Doubt | None:
        """Return the first doubt that the labels raise, or None."""
        return self._text_among_numbers(is_number) or self._measurements() or self._nearly_equal_labels()

    def mixed_decimal_marks(self) -> Doubt:
        """Return the doubt about a column of numbers, of which some need a decimal point and others a comma."""
        with_point, point_row = self._example(~self.spellings.str.fullmatch(NUMBER_BY_MARK[","]))
        with_comma, comma_row = self._example(~self.spellings.str.fullmatch(NUMBER_BY_MARK["."]))
        return Doubt(
            f"{self.name} has {with_point} in {point_row} but {with_comma} in {comma_row}. "
            "Use one decimal mark throughout."
        )

    def _example(self, is_wanted: pd.Series) -> tuple[str, str]:
        """Return the first such spelling, and the name of its row."""
        spelling, position = self.text.first(is_wanted)
        return spelling, self.name_row(position)

    def _text_among_numbers(self, is_number: pd.Series) -> Doubt | None:
        is_odd_negative = self.spellings.str.fullmatch(_ODD_NEGATIVE)
        is_word = ~(is_number | is_odd_negative | self.spellings.str.fullmatch(BOUND))
        # Distinct spellings are counted: however often NULL stands, it is one word among many numbers.
        word_count = self.spellings[is_word].str.casefold().nunique()
        amounts_outnumber_words = (~is_word).sum() > word_count
        if is_odd_negative.any() and amounts_outnumber_words:
            value, row = self._example(is_odd_negative)
            return Doubt(
                f"{self.name} has {value!r} in {row}, which may be a negative number. Write those with a minus sign "
                "in front, as in -0.5."
            )
        if is_number.all() or not is_number.any():
            return None
        has_few_words = word_count <= 1 or amounts_outnumber_words
        half_of_rows_are_numbers = 2 * self.row_counts[is_number].sum() >= self.row_counts.sum()
        if not (has_few_words or half_of_rows_are_numbers or is_number.sum() > _MAX_NUMBERS_AMONG_LABELS):
            return None
        value, row = self._example(~is_number)
        other_rows = int(self.row_counts[~is_number].sum()) - 1
        aside = f" (and text is in {counted(other_rows, 'more row')})" if other_rows else ""
        return Doubt(
            f"{self.name} holds numbers, but {row} has {value!r}{aside}. "
            "Put a number there, or leave the cell empty if the value is missing."
        )

    def _measurements(self) -> Doubt | None:
        """Return a doubt if the column holds dates, durations, percentages or numbers with units."""
        for pattern, min_distinct, description in _MEASUREMENTS:
            matches = self.spellings.str.fullmatch(pattern)
            in_most_rows = 2 * self.row_counts[matches].sum() > self.row_counts.sum()
            in_most_spellings = 3 * matches.sum() > 2 * len(matches)
            if (in_most_rows or in_most_spellings) and matches.sum() >= min_distinct:
                value, row = self._example(matches)
                return Doubt(f"{self.name} has {value!r} in {row}: it holds {description}")
        return None

    def _nearly_equal_labels(self) -> Doubt | None:
        """Return a doubt if two labels differ only in punctuation at their ends, or in the form of a character."""
        folded = self.spellings.str.casefold()
        bare = folded.str.normalize("NFKC").str.strip(".,;:'\"")
        is_variant = bare.duplicated() & ~folded.duplicated()
        if not is_variant.any():
            return None
        variant, variant_row = self._example(is_variant)
        original, original_row = self._example(bare == bare[is_variant].iloc[0])
        return Doubt(
            f"{self.name} has both {original!r} ({original_row}) and {variant!r} ({variant_row}). "
            "If they are one label, spell them alike.",
            of_spelling=True,
        )
