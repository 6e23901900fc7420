"""Headers of more than one row."""

import re
from collections import Counter

import pandas as pd

from workbench.tables.doubts import BOUND
from workbench.tables.spelling import ANY_NUMBER, MISSING

_SAMPLE = 200  # rows that show what a column holds
_BRACKETED = r"[(\[][^\d].*[)\]]"
_UNIT = re.compile(
    rf"{_BRACKETED}|[%‰$€£¥]|°.?|(?:[kcdmµμunp]?(?:g|m|l|mol|s|iu)[2²3³]?|mmhg|kpa|bpm|kcal|min|h|n|y|yrs?"
    r"|(?:year|month|week|day|hour|minute|second|count|unit)s?)(?:/.+)?|per .+",
    re.IGNORECASE,
)


def second_header(cells: pd.DataFrame) -> bool:
    """Whether the first row has units or descriptions where the rows beneath have numbers."""
    if len(cells) < 3:
        return False
    if _numbers_the_columns(cells) or _describes_labels(cells):
        return True
    above_numbers, above_labels = list[str](), list[str]()
    for column in cells.iloc[:_SAMPLE].to_numpy().T:
        first, *rest = (cell.strip() for cell in column)
        if first in MISSING or first in ("-", "–"):
            continue
        if re.fullmatch(f"{ANY_NUMBER}|{BOUND}", first) or first in rest:
            return False
        rest = [cell for cell in rest if cell not in MISSING]
        holds_numbers = 2 * sum(bool(re.fullmatch(ANY_NUMBER, cell)) for cell in rest) > len(rest)
        (above_numbers if holds_numbers else above_labels).append(first)
    if not above_numbers:
        return len(above_labels) > 1 and all(re.fullmatch(_BRACKETED, cell) for cell in above_labels)
    # One word alone, or "unknown" all along the row, may be an observation: its columns are then asked about.
    words = {cell for cell in above_numbers if not cell[0].isdigit()}
    return len(words) > 1 or all(_UNIT.fullmatch(cell) for cell in above_numbers)


def _numbers_the_columns(cells: pd.DataFrame) -> bool:
    """1, 2, 3 and so on, as official tables have it. In a narrow table of numbers, that may be an observation."""
    first, width = [cell.strip(" ()") for cell in cells.iloc[0]], cells.shape[1]
    if width < 3 or first != [str(number + 1) for number in range(width)]:
        return False
    beneath = cells.iloc[1:_SAMPLE].map(lambda cell: bool(re.fullmatch(ANY_NUMBER, cell.strip())) or cell in MISSING)
    return width > 5 or not beneath.any().all()


def _describes_labels(cells: pd.DataFrame) -> bool:
    """In every column, a phrase that is longer than the few labels beneath it."""

    def describes(first: str, *rest: str) -> bool:
        return " " in first.strip() and 4 * len(set(rest)) <= len(rest) and len(first) > max(map(len, rest))

    return cells.shape[1] > 1 and all(describes(*column) for column in cells.iloc[:_SAMPLE].to_numpy().T)


def completed(header: list[str], upper: list[str], lower: list[str]) -> list[str]:
    """A name that is missing comes from the other row. One that repeats takes both, as in "Baseline weight"."""
    upper = [" ".join(cell.split()) for cell in (upper + [""] * len(header))[: len(header)]]
    if sum(map(bool, upper)) < 2 or any(re.fullmatch(ANY_NUMBER, cell) for cell in upper):  # a title
        return header
    # A merged cell has its text at the left.
    spanning = pd.Series(upper).replace("", None).ffill().fillna("")
    uses, names = Counter(name or below for name, below in zip(header, lower, strict=True)), []
    for name, above, span, below in zip(header, upper, spanning, lower, strict=True):
        if below and uses[name or below] > 1:
            names.append(f"{span} {below}".strip())
        else:
            names.append(name or above or ("" if not names or _UNIT.fullmatch(below) else below))
    return names
