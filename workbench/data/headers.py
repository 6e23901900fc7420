"""This module recognises a header of more than one row, and joins its rows into one name for each column.

A second row may hold units, survey questions or the lower half of merged headings. It is left out only where no
observation could look like it. Where one could, the user is asked.
"""

import re
from collections import Counter

import pandas as pd

from workbench.data.cells.spelling import ANY_NUMBER, BOUND, MISSING
from workbench.data.notes import KEEP_COLUMN, confirmed_rows, question_about_rows, quoted_cells

_SAMPLE_ROWS = 200  # enough to show what a column holds
_UNIT = re.compile(
    r"[(\[][^\d].*[)\]]|[%‰$€£¥]|°.?|(?:[kcdmµμunp]?(?:g|m|l|mol|s|iu)[2²3³]?|mmhg|kpa|bpm|kcal|min|h|n|y|yrs?"
    r"|(?:year|month|week|day|hour|minute|second|count|unit)s?)(?:/.+)?|per .+",
    re.IGNORECASE,
)
_QUALTRICS_IDENTIFIER = r"""\{["']ImportId["']:"""

type _CellsByColumn = dict[int, str]  # some cells of one row, by the positions of their columns


def count_qualtrics_rows(cells: pd.DataFrame) -> int:
    """Return how many of the first rows are Qualtrics's header: the questions, and then a row of their identifiers."""
    for count, row in enumerate(cells.iloc[:2].itertuples(index=False, name=None), 1):
        if any(isinstance(cell, str) and re.match(_QUALTRICS_IDENTIFIER, cell) for cell in row):
            return count
    return 0


def is_second_header(header: list[str], cells: pd.DataFrame, source: str) -> bool:
    """Return whether the first row of `cells` surely belongs to the header. Raise `InputError` if it only may."""
    if count_qualtrics_rows(cells):
        return True
    if len(cells) < 3 or _is_first_row_confirmed(header, cells):
        return False
    row = [cell.strip() for cell in cells.iloc[0]]
    columns_beneath = [[cell.strip() for cell in column] for column in cells.iloc[1:_SAMPLE_ROWS].to_numpy().T]
    entries = {i: cell for i, cell in enumerate(row) if cell not in (*MISSING, "-", "–")}
    if any(_looks_like_data(cell, columns_beneath[i]) for i, cell in entries.items()):
        is_suspect = _numbers_the_columns(row, columns_beneath)
    else:
        above_numbers = {i: cell for i, cell in entries.items() if _holds_numbers(columns_beneath[i])}
        are_units = bool(entries) and all(map(_UNIT.fullmatch, entries.values()))
        if are_units and above_numbers:
            return True
        if _restates_names(header, entries) or _tells_columns_apart(header, above_numbers):
            return True
        phrases = [cell for i, cell in entries.items() if " " in cell and _has_few_levels(columns_beneath[i])]
        # One word alone, or "unknown" all along the row, is an observation's. Its columns are asked about if used.
        out_of_place = {cell for cell in (*above_numbers.values(), *phrases) if not cell[0].isdigit()}
        is_suspect = len(out_of_place) > 1 or (are_units and len(entries) > 1)
    if is_suspect:
        raise question_about_rows(source, [cells.index[0]], quoted_cells(row), "a second row of the header")
    return False


def _is_first_row_confirmed(header: list[str], cells: pd.DataFrame) -> bool:
    return KEEP_COLUMN in header and 0 in confirmed_rows(cells.iloc[:1, header.index(KEEP_COLUMN)])


def _looks_like_data(cell: str, column: list[str]) -> bool:
    """Return whether a cell is a number, a bound such as <5, or a value that its column has again."""
    return bool(re.fullmatch(f"{ANY_NUMBER}|{BOUND}", cell)) or cell in column


def _holds_numbers(column: list[str]) -> bool:
    """Return whether most of a column's values are numbers."""
    present = [cell for cell in column if cell not in MISSING]
    number_count = sum(1 for cell in present if re.fullmatch(ANY_NUMBER, cell))
    return 2 * number_count > len(present)


def _has_few_levels(column: list[str]) -> bool:
    """Return whether each value stands four times on average, so that a phrase which stands once is out of place."""
    return 4 * len(set(column)) <= len(column)


def _numbers_the_columns(row: list[str], columns_beneath: list[list[str]]) -> bool:
    """Return whether the row reads 1, 2, 3 and so on, as it does in official tables."""
    counts_up = [cell.strip("()") for cell in row] == [str(i + 1) for i in range(len(row))]
    if len(row) < 3 or not counts_up:
        return False
    is_common_by_chance = len(row) <= 5 and all(map(_holds_numbers, columns_beneath))
    return not is_common_by_chance


def _restates_names(header: list[str], entries: _CellsByColumn) -> bool:
    """Return whether two cells spell out their columns' names, as "Start Date" does StartDate."""
    restated = [cell for i, cell in entries.items() if _letters(cell) and _letters(cell) == _letters(header[i])]
    return len(restated) >= 2


def _letters(text: str) -> str:
    return re.sub(r"[\W_]", "", text).casefold()


def _tells_columns_apart(header: list[str], above_numbers: _CellsByColumn) -> bool:
    """Return whether the cells tell apart neighbouring columns of numbers under one name, such as a merged cell."""
    for i, cell in above_numbers.items():
        differs_from_left = i - 1 in above_numbers and above_numbers[i - 1] != cell
        if differs_from_left and header[i] in ("", header[i - 1]):
            return True
    return False


def completed_header(header: list[str], upper: list[str], lower: list[str]) -> list[str]:
    """Return the names of `header`, which is one of the two rows `upper` and `lower`, completed from the other.

    A name that is missing comes from the other row. One that repeats takes both rows, as in "Baseline weight".
    """
    padded = (upper + [""] * len(header))[: len(header)]
    upper = [" ".join(cell.split()) for cell in padded]
    is_title = sum(1 for cell in upper if cell) < 2 or any(re.fullmatch(ANY_NUMBER, cell) for cell in upper)
    if is_title:
        return header
    headings = pd.Series(upper).replace("", None).ffill().fillna("")  # a merged cell has its text at the left
    uses = Counter(name or below for name, below in zip(header, lower, strict=True))
    names: list[str] = []
    for name, above, heading, below in zip(header, upper, headings, lower, strict=True):
        if below and uses[name or below] > 1:
            names.append(f"{heading} {below}".strip())
        elif name or above:
            names.append(name or above)
        elif not names or _UNIT.fullmatch(below):  # an unnamed first column holds row names, and a unit is no name
            names.append("")
        else:
            names.append(below)
    return names
