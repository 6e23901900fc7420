"""Find the table in a grid of cells: its header, its rows, and what around it is not data."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import batched, chain, islice
from statistics import median_high

import numpy as np
import pandas as pd
import pyarrow as pa

from workbench.common.errors import InputError
from workbench.common.words import counted, listing
from workbench.data.assembly import Contents
from workbench.data.cells.spelling import ANY_NUMBER
from workbench.data.headers import completed, is_second_header
from workbench.data.notes import Note, quoted_cells
from workbench.size_limits import MAX_TABLE_COLUMNS

_HEADER_WITHIN = 100  # rows
_MOST_SECOND_HEADERS = 3

type Row = tuple[int, list[str]]  # its number in the file, and its cells


@dataclass(frozen=True, eq=False)
class Grid:
    cells: pd.DataFrame  # text under the header's names, indexed by the rows' numbers in the file
    notes: list[Note]

    def contents(self, source: str, semicolons: bool) -> Contents:
        rows, names = self.cells.index.to_numpy(), frozenset(self.cells.columns)
        return Contents(source, self.cells, self.notes, rows, untyped=names, semicolons=semicolons)


def filled(cells: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def header_position(top: list[Row]) -> int:
    """The fullest row of words above the first row of data. Of equals, the first, unless an empty row cuts it off."""
    rows = [(i, cells) for i, (_, cells) in enumerate(top) if filled(cells)]
    typical = median_high(filled(cells) for _, cells in rows[len(rows) // 3 :])
    wide = [(i, cells) for i, cells in rows if filled(cells) > typical / 2 or (typical == 2 and not cells[0].strip())]
    wide = [(i, cells) for i, cells in wide if not cells[0].startswith("#") or filled(cells) == typical] or rows
    words: list[tuple[int, bool, int]] = []
    for i, cells in wide[:10]:
        if any(re.fullmatch(ANY_NUMBER, cell.strip()) for cell in cells):
            if filled(cells) < typical and not words and len(wide) > 1 and filled(wide[1][1]) >= typical:
                continue
            break
        is_cut_off = i + 1 < len(top) and not filled(top[i + 1][1])
        words.append((min(filled(cells) + (not cells[0].strip()), typical), not is_cut_off, -i))
    if len(words) == len(wide[:10]) and words[0][0] == typical and words[0][1]:
        return -words[0][2]
    first, (_, cells) = wide[0][0], top[wide[0][0] - 1]
    has_one_column = first > 0 and len(cells) == filled(cells) == 1 and len(wide[0][1]) == 2  # of decimal commas
    return -max(words)[2] if words else first - has_one_column


def grid_of(rows: Iterator[Row], source: str, separator: str = "") -> Grid:
    top = list(islice(rows, _HEADER_WITHIN))
    if not any(filled(cells) for _, cells in top):
        raise InputError(f"{source} is empty. It needs a row of column names, and rows of data beneath.")
    position = header_position(top)
    number, header = top[position]
    header, notes = [" ".join(cell.split()) for cell in header], []
    if len(header) > MAX_TABLE_COLUMNS:
        raise InputError(
            f"{source} has {len(header):,} columns, and the limit is {MAX_TABLE_COLUMNS:,}. Save those that you need."
        )
    if all(re.fullmatch(ANY_NUMBER, cell) for cell in header if cell):
        raise InputError(
            f"Row {number} of {source} holds numbers where the column names belong. Add a row of names above it."
        )
    if title := [" ".join(cell for cell in cells if cell.strip()) for _, cells in top[:position] if filled(cells)]:
        quotation = listing((repr(text[:60]) for text in title), 4)
        notes.append(Note(f"The header is row {number}, and the text above it was left out.", quotation=quotation))
    body: Iterator[Row] = chain(top[position + 1 :], rows)
    first = [cells for _, cells in top[position + 1 :] if filled(cells)]
    if len(header) == 1 and separator in (",", " "):  # one column, in which the separator is just a character
        body = ((n, [separator.join(cells)]) for n, cells in body)
    elif separator != "," and _has_row_names(first, len(header)):
        header = ["", *header]
    cells, short = _collected(body, len(header), source)
    if short:
        rows_cut = counted(len(short), "row")
        notes.append(Note(f"{rows_cut} ended early (first, row {short[0]}), and the rest was read as missing."))
    cells = _without_other_rows(cells, header, notes)
    if position and (names := completed(header, upper=top[position - 1][1], lower=header)) != header:
        header = names
        notes.append(Note(f"Names that row {number} lacks or repeats were completed from the row above."))
    while len(cells) and cells.index[0] <= number + _MOST_SECOND_HEADERS and is_second_header(header, cells, source):
        row = [cell.strip() for cell in cells.iloc[0]]
        quotation = quoted_cells(row)
        notes.append(Note(f"Row {cells.index[0]} was left out, as a second row of the header.", quotation=quotation))
        header, cells = completed(header, upper=header, lower=row), cells.iloc[1:]
    if cells.empty:
        raise InputError(f"{source} has column names but no rows of data. Check that it is the right file or sheet.")
    used = [i for i, name in enumerate(header) if name or (cells[i].str.strip() != "").any()]
    return Grid(cells[used].set_axis([header[i] for i in used], axis=1), notes)


def _has_row_names(rows: list[list[str]], width: int) -> bool:
    """R's write.table gives them no heading at all."""
    one_longer = all(len(cells) == width + 1 for cells in rows) and any(cells[-1].strip() for cells in rows)
    return one_longer and len({cells[0] for cells in rows}) == len(rows)


def _collected(body: Iterator[Row], width: int, source: str) -> tuple[pd.DataFrame, list[int]]:
    parts, short = [pd.DataFrame(columns=range(width), dtype="str")], []
    for batch in batched(body, 1 + 1_000_000 // width):
        for number, cells in batch:
            if len(cells) > width and filled(cells[width:]):
                raise InputError(
                    f"Row {number} of {source} has {len(cells)} cells where the header has {width}, the last being "
                    f"{cells[-1]!r}. Put quotes round any value that holds the separator, or name the extra column."
                )
            if len(cells) != width:
                short += [number] * (len(cells) < width and filled(cells) > 1)
                cells[:] = (cells + [""] * width)[:width]
        flat = pd.array(
            pa.array(list(chain.from_iterable(cells for _, cells in batch)), pa.large_string()), dtype="str"
        )
        parts.append(pd.DataFrame({i: flat[i::width] for i in range(width)}, [number for number, _ in batch]))
    return pd.concat(parts), short


def _without_other_rows(cells: pd.DataFrame, header: list[str], notes: list[Note]) -> pd.DataFrame:
    counts, repeats = np.zeros(len(cells), int), np.ones(len(cells), bool)
    for i, name in enumerate(header):
        text = cells[i].str.strip()
        counts, repeats = counts + (text != "").to_numpy(), repeats & (text == name).to_numpy()
    kept = (counts > 0) & ~repeats
    if len(header) == 1 and kept.any():  # in a lone column, an empty row among the others is a missing value
        first, last = np.flatnonzero(kept)[[0, -1]]
        kept[first:last] = ~repeats[first:last]
    if (empty := int((~kept & ~repeats)[: np.flatnonzero(kept).max(initial=0)].sum())) > 0:
        notes.append(Note(f"{counted(empty, 'empty row')} left out."))
    if repeats.any():
        notes.append(Note(f"The header stands again in row {listing(cells.index[repeats])}, which was left out."))
    for position in np.flatnonzero(kept)[:0:-1][:20]:
        row = [cell.strip() for cell in cells.iloc[position]]
        column = next(i for i, cell in enumerate(row) if cell)
        has_a_number = any(re.fullmatch(ANY_NUMBER, cell) for cell in row)
        is_lone_text = not has_a_number and (cells[column].str.strip() == row[column]).sum() == 1
        stands_apart = counts[position - 1] == 0 or (counts[position] == 1 and " " in row[column])
        is_footnote = stands_apart and 2 * counts[position] <= len(header)
        if not is_lone_text or not is_footnote:
            break
        kept[position] = False
        notes.append(Note(f"Row {cells.index[position]} was left out as a footnote.", quotation=repr(row[column][:60])))
    return cells[kept]
