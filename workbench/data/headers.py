"""Headers of more than one row. A row is left out only where no observation could be like it."""

import re
from collections import Counter

import pandas as pd

from workbench.data.cells.doubts import BOUND
from workbench.data.cells.spelling import ANY_NUMBER, MISSING
from workbench.data.notes import KEEP, question, quoted_cells, vouched_for

_SAMPLE = 200  # rows that show what a column holds
_UNIT = re.compile(
    r"[(\[][^\d].*[)\]]|[%‰$€£¥]|°.?|(?:[kcdmµμunp]?(?:g|m|l|mol|s|iu)[2²3³]?|mmhg|kpa|bpm|kcal|min|h|n|y|yrs?"
    r"|(?:year|month|week|day|hour|minute|second|count|unit)s?)(?:/.+)?|per .+",
    re.IGNORECASE,
)


def qualtrics_rows(cells: pd.DataFrame) -> int:
    """How many of the first rows are Qualtrics's header: the questions, and then a row of their identifiers."""
    for position, row in enumerate(cells.iloc[:2].itertuples(index=False, name=None)):
        if any(isinstance(cell, str) and re.match(r"""\{["']ImportId["']:""", cell) for cell in row):
            return position + 1
    return 0


def is_second_header(header: list[str], cells: pd.DataFrame, source: str) -> bool:
    """Whether the first row of `cells` surely belongs to the header. One that only may is asked about."""
    if qualtrics_rows(cells):
        return True
    if len(cells) < 3 or (KEEP in header and 0 in vouched_for(cells.iloc[:1, header.index(KEEP)])):
        return False
    first = [cell.strip() for cell in cells.iloc[0]]
    beneath = [[cell.strip() for cell in column] for column in cells.iloc[1:_SAMPLE].to_numpy().T]
    words = {i: cell for i, cell in enumerate(first) if cell not in (*MISSING, "-", "–")}
    if any(re.fullmatch(f"{ANY_NUMBER}|{BOUND}", cell) or cell in beneath[i] for i, cell in words.items()):
        is_suspect = _numbers_the_columns(first, beneath)
    else:
        above_numbers = {i: cell for i, cell in words.items() if _holds_numbers(beneath[i])}
        are_units = bool(words) and all(map(_UNIT.fullmatch, words.values()))
        if (are_units and above_numbers) or _restates(header, words) or _tells_apart(header, above_numbers):
            return True
        phrases = [cell for i, cell in words.items() if " " in cell and 4 * len(set(beneath[i])) <= len(beneath[i])]
        # One word alone, or "unknown" all along the row, is an observation's: its columns are asked about if used.
        out_of_place = {cell for cell in (*above_numbers.values(), *phrases) if not cell[0].isdigit()}
        is_suspect = len(out_of_place) > 1 or (are_units and len(words) > 1)
    if is_suspect:
        raise question(source, [cells.index[0]], quoted_cells(first), "a second row of the header")
    return False


def _holds_numbers(column: list[str]) -> bool:
    present = [cell for cell in column if cell not in MISSING]
    return 2 * sum(bool(re.fullmatch(ANY_NUMBER, cell)) for cell in present) > len(present)


def _numbers_the_columns(first: list[str], beneath: list[list[str]]) -> bool:
    """1, 2, 3 and so on, as official tables have it. In a narrow table of numbers, that is common by chance."""
    if len(first) < 3 or [cell.strip("()") for cell in first] != [str(i + 1) for i in range(len(first))]:
        return False
    return len(first) > 5 or not all(map(_holds_numbers, beneath))


def _restates(header: list[str], words: dict[int, str]) -> bool:
    """Whether two cells spell out their own columns' names, as "Start Date" does StartDate."""

    def letters(text: str) -> str:
        return re.sub(r"[\W_]", "", text).casefold()

    return sum(letters(cell) == letters(header[i]) != "" for i, cell in words.items()) > 1


def _tells_apart(header: list[str], above_numbers: dict[int, str]) -> bool:
    """Whether the words tell apart neighbouring columns of numbers under one name, which may be a merged cell."""
    return any(
        above_numbers.get(i - 1, cell) != cell and header[i] in ("", header[i - 1]) for i, cell in above_numbers.items()
    )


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
