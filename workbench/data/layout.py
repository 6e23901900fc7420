"""This module finds the table in a grid of text, which is what a delimited file or a sheet gives.

People put titles above a table, empty rows within it and footnotes beneath it. `table_in_grid` finds the header, and
leaves the rest out with a note. Rows of totals are found later, by `totals`, once the cells are numbers.
"""

import re
from collections.abc import Iterator
from itertools import batched, chain, islice
from statistics import median_high
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from workbench.common.arrays import Array
from workbench.common.errors import InputError
from workbench.common.words import counted, listing
from workbench.data.assembly import RawTable
from workbench.data.cells.spelling import ANY_NUMBER
from workbench.data.headers import completed_header, is_second_header
from workbench.data.notes import Note, quoted_cells
from workbench.size_limits import MAX_TABLE_COLUMNS

_TOP_ROWS = 100  # among which the header is sought
_MAX_HEADER_CANDIDATES = 10
_MAX_SECOND_HEADERS = 3
_MAX_FOOTNOTES = 20
_CELLS_PER_BATCH = 1_000_000  # held as Python strings at one time

type Row = tuple[int, list[str]]  # its number in the file, and its cells


def table_in_grid(rows: Iterator[Row], source: str, separator: str = "") -> RawTable:
    """Return the table that these rows hold, as text. `separator` is that of a delimited file; a sheet has none."""
    top = list(islice(rows, _TOP_ROWS))
    top_cells = [cells for _, cells in top]
    if not any(map(_count_filled, top_cells)):
        raise InputError(f"{source} is empty. It needs a row of column names, and rows of data beneath.")
    position = _header_position(top_cells)
    header_number, header = top[position]
    header = [" ".join(cell.split()) for cell in header]
    _check_header(header, header_number, source)
    notes = _notes_on_title(top_cells[:position], header_number)

    body: Iterator[Row] = chain(top[position + 1 :], rows)
    if len(header) == 1 and separator in (",", " "):  # one column, in which the separator is just a character
        body = ((number, [separator.join(cells)]) for number, cells in body)
    elif separator != "," and _has_row_names(top_cells[position + 1 :], len(header)):
        header = ["", *header]
    cells = _collect_cells(body, len(header), source, notes)
    cells = _keep_rows_of_data(cells, header, notes)

    if position > 0:
        completed = completed_header(header, upper=top_cells[position - 1], lower=header)
        if completed != header:
            header = completed
            notes.append(Note(f"Names that row {header_number} lacks or repeats were completed from the row above."))
    header, cells = _absorb_second_headers(header, header_number, cells, source, notes)
    if cells.empty:
        raise InputError(f"{source} has column names but no rows of data. Check that it is the right file or sheet.")

    in_use = [i for i, name in enumerate(header) if name or (cells[i].str.strip() != "").any()]
    frame = cells[in_use].set_axis([header[i] for i in in_use], axis=1)
    file_rows = frame.index.to_numpy()
    return RawTable(source, frame, notes, file_rows, untyped=frozenset(frame.columns), has_semicolons=separator == ";")


def _count_filled(cells: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def _has_a_number(cells: list[str]) -> bool:
    return any(re.fullmatch(ANY_NUMBER, cell.strip()) for cell in cells)


# The header


class _HeaderCandidate(NamedTuple):
    position: int
    width: int  # its filled cells, up to the width of a typical row
    touches_next_row: bool  # a title is often cut off by an empty row


def _header_position(top: list[list[str]]) -> int:
    """Return the position of the header, which is the fullest row of words above the first row of data.

    Of equally full rows it is the first, unless an empty row cuts that one off.
    """
    not_empty = [i for i, cells in enumerate(top) if _count_filled(cells)]
    below_any_title = not_empty[len(not_empty) // 3 :]
    typical_width = median_high(_count_filled(top[i]) for i in below_any_title)
    wide = [i for i in not_empty if _is_wide_enough(top[i], typical_width)] or not_empty
    wide = wide[:_MAX_HEADER_CANDIDATES]

    candidates = _rows_of_words(top, wide, typical_width)
    if not candidates:
        first = wide[0]
        return first - 1 if _is_one_column_of_decimal_commas(top, first) else first
    first_candidate = candidates[0]
    is_all_words = len(candidates) == len(wide)
    if is_all_words and first_candidate.width == typical_width and first_candidate.touches_next_row:
        return first_candidate.position
    return max(candidates, key=lambda candidate: (candidate.width, candidate.touches_next_row)).position


def _is_wide_enough(cells: list[str], typical_width: int) -> bool:
    """Return whether a row that is not empty could be part of the table, and is no title or comment."""
    width = _count_filled(cells)
    if cells[0].startswith("#") and width != typical_width:
        return False
    heads_one_column_with_row_names = typical_width == 2 and not cells[0].strip()
    return width > typical_width / 2 or heads_one_column_with_row_names


def _rows_of_words(top: list[list[str]], wide: list[int], typical_width: int) -> list[_HeaderCandidate]:
    """Return those of the rows at the positions `wide` that stand above the first row of data."""
    second_is_full = len(wide) > 1 and _count_filled(top[wide[1]]) >= typical_width
    candidates: list[_HeaderCandidate] = []
    for position in wide:
        cells = top[position]
        width = _count_filled(cells)
        if _has_a_number(cells):
            is_title = width < typical_width and not candidates and second_is_full  # such as "exported, 2021"
            if is_title:
                continue
            break
        if not cells[0].strip():  # row names have no heading
            width += 1
        touches_next_row = position + 1 == len(top) or _count_filled(top[position + 1]) > 0
        candidates.append(_HeaderCandidate(position, min(width, typical_width), touches_next_row))
    return candidates


def _is_one_column_of_decimal_commas(top: list[list[str]], first_of_data: int) -> bool:
    """Return whether a lone name stands above a number that was split in two at its comma."""
    if first_of_data == 0:
        return False
    above = top[first_of_data - 1]
    return len(above) == 1 and _count_filled(above) == 1 and len(top[first_of_data]) == 2


def _check_header(header: list[str], number: int, source: str) -> None:
    if len(header) > MAX_TABLE_COLUMNS:
        raise InputError(
            f"{source} has {len(header):,} columns, and the limit is {MAX_TABLE_COLUMNS:,}. Save those that you need."
        )
    if all(re.fullmatch(ANY_NUMBER, cell) for cell in header if cell):
        raise InputError(
            f"Row {number} of {source} holds numbers where the column names belong. Add a row of names above it."
        )


def _notes_on_title(rows_above: list[list[str]], header_number: int) -> list[Note]:
    lines = [" ".join(cell for cell in cells if cell.strip()) for cells in rows_above if _count_filled(cells)]
    if not lines:
        return []
    quotation = listing((repr(line[:60]) for line in lines), 4)
    return [Note(f"The header is row {header_number}, and the text above it was left out.", quotation=quotation)]


def _has_row_names(rows: list[list[str]], header_width: int) -> bool:
    """Return whether each row starts with a name that has no heading at all, as R's `write.table` writes them."""
    rows = [cells for cells in rows if _count_filled(cells)]
    are_one_longer = all(len(cells) == header_width + 1 for cells in rows) and any(cells[-1].strip() for cells in rows)
    return are_one_longer and len({cells[0] for cells in rows}) == len(rows)


def _absorb_second_headers(
    header: list[str], header_number: int, cells: pd.DataFrame, source: str, notes: list[Note]
) -> tuple[list[str], pd.DataFrame]:
    """Return the header and the cells, with any further rows of the header moved into it. Add to `notes`."""
    last_possible = header_number + _MAX_SECOND_HEADERS
    while len(cells) > 0 and cells.index[0] <= last_possible and is_second_header(header, cells, source):
        row = [cell.strip() for cell in cells.iloc[0]]
        text = f"Row {cells.index[0]} was left out, as a second row of the header."
        notes.append(Note(text, quotation=quoted_cells(row)))
        header = completed_header(header, upper=header, lower=row)
        cells = cells.iloc[1:]
    return header, cells


# The rows beneath it


def _collect_cells(body: Iterator[Row], width: int, source: str, notes: list[Note]) -> pd.DataFrame:
    """Return the rows as a frame of text, indexed by their numbers in the file. Add to `notes`."""
    parts = [pd.DataFrame(columns=range(width), dtype="str")]
    short_rows = []
    for batch in batched(body, 1 + _CELLS_PER_BATCH // width):
        for number, cells in batch:
            if len(cells) == width:
                continue
            if _count_filled(cells[width:]):
                raise InputError(
                    f"Row {number} of {source} has {len(cells)} cells where the header has {width}, the last being "
                    f"{cells[-1]!r}. Put quotes round any value that holds the separator, or name the extra column."
                )
            if len(cells) < width and _count_filled(cells) > 1:
                short_rows.append(number)
            cells[:] = (cells + [""] * width)[:width]
        row_by_row = list(chain.from_iterable(cells for _, cells in batch))
        text = pd.array(pa.array(row_by_row, pa.large_string()), dtype="str")
        parts.append(pd.DataFrame({i: text[i::width] for i in range(width)}, [number for number, _ in batch]))
    if short_rows:
        count = counted(len(short_rows), "row")
        notes.append(Note(f"{count} ended early (first, row {short_rows[0]}), and the rest was read as missing."))
    return pd.concat(parts)


def _keep_rows_of_data(cells: pd.DataFrame, header: list[str], notes: list[Note]) -> pd.DataFrame:
    """Return the cells without empty rows, repeats of the header and footnotes. Add to `notes`."""
    filled_counts = np.zeros(len(cells), int)
    repeats_header = np.ones(len(cells), bool)
    for i, name in enumerate(header):
        text = cells[i].str.strip()
        filled_counts += (text != "").to_numpy()
        repeats_header &= (text == name).to_numpy()

    is_kept = (filled_counts > 0) & ~repeats_header
    if len(header) == 1 and is_kept.any():  # in a lone column, an empty row among the others is a missing value
        first, last = np.flatnonzero(is_kept)[[0, -1]]
        is_kept[first:last] = ~repeats_header[first:last]
    kept_positions = np.flatnonzero(is_kept)

    is_empty = ~is_kept & ~repeats_header
    empty_count = int(is_empty[: kept_positions.max(initial=0)].sum())  # those at the end need no note
    if empty_count > 0:
        notes.append(Note(f"{counted(empty_count, 'empty row')} left out."))
    if repeats_header.any():
        numbers = listing(cells.index[repeats_header])
        notes.append(Note(f"The header stands again in row {numbers}, which was left out."))

    for position in reversed(kept_positions[1:][-_MAX_FOOTNOTES:]):
        footnote = _footnote_at(position, cells, filled_counts)
        if footnote is None:
            break
        is_kept[position] = False
        notes.append(Note(f"Row {cells.index[position]} was left out as a footnote.", quotation=repr(footnote[:60])))
    return cells[is_kept]


def _footnote_at(position: int, cells: pd.DataFrame, filled_counts: Array) -> str | None:
    """Return the first text of the row at this position if the row is a footnote, and otherwise None.

    A footnote has no number, fills at most half of its row, and starts with text that its column has nowhere else. It
    either follows an empty row or is a single phrase.
    """
    row = [cell.strip() for cell in cells.iloc[position]]
    column = next(i for i, cell in enumerate(row) if cell)
    text: str = row[column]
    if _has_a_number(row) or 2 * filled_counts[position] > len(row):
        return None
    follows_empty_row = filled_counts[position - 1] == 0
    is_single_phrase = filled_counts[position] == 1 and " " in text
    if (follows_empty_row or is_single_phrase) and (cells[column].str.strip() == text).sum() == 1:
        return text
    return None
