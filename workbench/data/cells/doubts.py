"""Labels that may not be meant as labels."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from workbench.common.words import counted
from workbench.data.cells.column import Doubt, Spelt
from workbench.data.cells.spelling import ANY_NUMBER, CURRENCY, NUMBER

type Where = Callable[[int], str]

_AMOUNT = rf"{CURRENCY}? ?(?:{ANY_NUMBER}) ?{CURRENCY}?"
_ODD_NEGATIVE = rf"{CURRENCY}? ?\( ?{_AMOUNT} ?\)|{_AMOUNT}[-−–]|(?:[–—] ?|[-−] ){_AMOUNT}"
BOUND = rf"[<>≤≥]=? ?(?:{ANY_NUMBER})"
_DATE = r"(?:\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/. ](?:\d\d?|[A-Za-z]{3,9})[-/. ]\d{2,4})(?:[ T].*)?|\d\d?:\d\d(?::\d\d)?"
_DURATION = r"(?:-?\d+ days?,? \+?)?\d+:\d\d:\d\d(?:\.\d+)?"
DURATIONS = "durations. Save them as plain numbers, such as days."
DATES = "dates or times. Add a column of numbers, such as the days since the start."

# A pattern, the distinct values from which it is no set of labels (as 5 mg and 10 mg are), and what it is.
_NOT_LABELS = (
    (_DATE, 1, DATES),
    (_DURATION, 1, DURATIONS),
    (rf"(?:{ANY_NUMBER}) ?%", 1, "percentages, which could be shares or per cent. Save them as plain numbers."),
    (
        rf"{CURRENCY} ?(?:{ANY_NUMBER})|(?:{ANY_NUMBER}) ?(?:{CURRENCY}|[a-zµ°][a-zA-Z/]{{0,6}})",
        7,
        "numbers with units. Save them as plain numbers.",
    ),
)


class Doubts:
    """Each method gives a doubt about a column of text, or None."""

    def __init__(self, name: str, cells: Spelt, where: Where) -> None:
        self.name, self.cells, self.spellings, self.where = name, cells, cells.spellings, where
        self.counts = pd.Series(np.bincount(cells.codes[cells.codes >= 0], minlength=len(cells.spellings)))

    def _first(self, which: pd.Series) -> tuple[str, str]:
        value, position = self.cells.first(which)
        return value, self.where(position)

    def two_marks(self) -> Doubt:
        (point, point_row), (comma, comma_row) = (self._first(~self.spellings.str.fullmatch(NUMBER[m])) for m in ",.")
        return Doubt(
            f"{self.name} has {point} in {point_row} but {comma} in {comma_row}. Use one decimal mark throughout."
        )

    def near_twins(self) -> Doubt | None:
        folded = self.spellings.str.casefold()
        bare = folded.str.normalize("NFKC").str.strip(".,;:'\"")
        if not (twins := bare.duplicated() & ~folded.duplicated()).any():
            return None
        value, row = self._first(twins)
        first, first_row = self._first(bare == bare[twins].iloc[0])
        return Doubt(
            f"{self.name} has both {first!r} ({first_row}) and {value!r} ({row}). If they are one label, "
            f"spell them alike.",
            of_spelling=True,
        )

    def among_numbers(self, is_number: pd.Series) -> Doubt | None:
        negative = self.spellings.str.fullmatch(_ODD_NEGATIVE)
        is_word = ~(is_number | negative | self.spellings.str.fullmatch(BOUND))
        words = self.spellings[is_word].str.casefold().nunique()
        # However often a word such as NULL stands, it is one word among many numbers.
        has_few_words = words <= 1 or (~is_word).sum() > words
        if negative.any() and (words == 0 or (~is_word).sum() > words):
            value, row = self._first(negative)
            return Doubt(
                f"{self.name} has {value!r} in {row}, which may be a negative number. Write those with a minus sign "
                "in front, as in -0.5."
            )
        if is_number.all() or not is_number.any():
            return None
        if not (has_few_words or 2 * self.counts[is_number].sum() >= self.counts.sum() or is_number.sum() > 10):
            return None
        value, row = self._first(~is_number)
        others = int(self.counts[~is_number].sum()) - 1
        return Doubt(
            f"{self.name} holds numbers, but {row} has {value!r}"
            f"{f' (and text is in {counted(others, "more row")})' if others else ''}. "
            "Put a number there, or leave the cell empty if the value is missing."
        )

    def not_labels(self) -> Doubt | None:
        for pattern, least, what in _NOT_LABELS:
            like = self.spellings.str.fullmatch(pattern)
            is_most = 2 * self.counts[like].sum() > self.counts.sum() or 3 * like.sum() > 2 * len(like)
            if is_most and like.sum() >= least:
                value, row = self._first(like)
                return Doubt(f"{self.name} has {value!r} in {row}: it holds {what}")
        return None
