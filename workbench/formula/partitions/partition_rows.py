"""Read a partition a batch at a time, and choose the rows of each batch that are fitted."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow

from workbench.common.arrays import Array, random_stream
from workbench.data import Table
from workbench.data.assembly import build_part, tidy_name
from workbench.data.cells.parsing import are_words
from workbench.data.codes import as_groups
from workbench.data.readers.parquet import ParquetLayout, RowGroup, StoredRows
from workbench.formula.design.column_types import read_as_fitted, read_for
from workbench.formula.design.complete_rows import NoRowsError, rows_to_fit
from workbench.formula.design.subset import select
from workbench.formula.language.variables import Memory, Variables
from workbench.formula.plan import Reading


class Partition(NamedTuple):
    """The row groups that make one task."""

    number: int
    row_groups: tuple[RowGroup, ...]


class Batch(NamedTuple):
    """Rows that are in memory together, at each step toward those that are fitted."""

    stored: StoredRows
    unknown: int  # rows that --subset excludes for want of a value
    kept: Array  # the positions, among the stored rows, of those that it keeps
    selected: Table | None  # those rows, if there are any
    variables: Variables | None  # those that have all that is needed, likewise
    fitted: Array  # their positions among the stored rows


@dataclass(frozen=True, eq=False)
class RowSource:
    """How any partition's rows are read and chosen. It holds no row, and is sent to every worker."""

    layout: ParquetLayout
    columns: tuple[str, ...]  # those that are used, as the files name them
    reading: Reading
    rows_in_batch: int
    spellings: Mapping[str, StoredRows] = field(default_factory=dict)  # as `spellings_of` gives them

    def batches(self, partition: Partition, memory: Memory | None) -> Iterator[Batch]:
        """Yield its batches. Their variables follow `memory` or, with none, each learns its own."""
        for stored in self.layout.parts(partition.row_groups, self.columns, self.rows_in_batch):
            yield self.batch_of(stored, memory)

    def table_of(self, rows: StoredRows) -> Table:
        """Return these rows as a table, in which each keeps its number."""
        return build_part(self.layout.raw(*rows))

    def batch_of(self, stored: StoredRows, memory: Memory | None) -> Batch:
        """Return these rows as a batch."""
        needs, count = self.reading.needs, len(stored.positions)
        table = self.table_of(self._with_spellings(stored)).spelt_as(self.reading.names)
        # A few rows may be in a doubt that the rest would settle. That of the whole table shows in its sample.
        table = table.without_doubts()
        for name in self.reading.cluster_columns:
            table = as_groups(table, name)
        table = self.reading.question.with_crossings(table)
        kept, unknown = np.arange(count), 0
        if needs.condition:
            is_kept, is_unknown = select(table, needs.condition)
            kept, unknown = np.flatnonzero(is_kept[:count]), int(is_unknown[:count].sum())
        if not kept.size:
            return Batch(stored, unknown, kept, None, None, kept)
        if len(kept) < len(table.frame):
            table = table.at(kept)
        table = read_for(table, needs.uses) if memory is None else read_as_fitted(table, needs.uses, memory)
        try:
            to_fit = rows_to_fit(table, needs.columns, needs.formulas, needs.weight_column, memory)
        except NoRowsError:
            return Batch(stored, unknown, kept, table, None, kept[:0])
        return Batch(stored, unknown, kept, table, to_fit.variables, kept[to_fit.positions])

    def _with_spellings(self, stored: StoredRows) -> StoredRows:
        """Return these rows, followed by copies of the first that have each of the table's spellings in turn."""
        if not self.spellings:
            return stored
        turns = np.arange(max(len(each.positions) for each in self.spellings.values()))
        cells, positions = stored.take(0 * turns)
        for name, (spelt, _) in self.spellings.items():
            column = spelt.column(0).take(turns % len(spelt))
            cells = cells.set_column(cells.schema.get_field_index(name), cells.field(name), column)
        return StoredRows.joined([stored, StoredRows(cells, positions)])

    def stored_column(self, rows: StoredRows, name: str) -> pyarrow.ChunkedArray:
        """Return the cells of a column, which a request may spell in another case."""
        by_name = {tidy_name(each): each for each in self.columns}
        folded = {each.casefold(): stored for each, stored in by_name.items()}
        return rows.cells[by_name.get(name) or folded[name.casefold()]]

    def cluster_keys(self, batch: Batch) -> Array:
        """Return a hash of each fitted row's cluster, which is the same in whichever partition that is met."""
        assert batch.selected and batch.variables
        labels = batch.selected.frame[self.reading.cluster_columns].loc[batch.variables.frame.index]
        alike = pd.DataFrame({name: _hashes(column) for name, column in labels.items()})
        return np.asarray(pd.util.hash_pandas_object(alike, index=False).to_numpy())


def _hashes(column: pd.Series) -> Array:
    """Return a hash of each label. It is the same for 7 and 7.0, as a column with a gap would have it."""
    if pd.api.types.is_float_dtype(column):
        values = column.to_numpy(float)
        return np.asarray(np.where(values % 1 == 0, values.astype(np.int64), values.view(np.int64)))
    if pd.api.types.is_numeric_dtype(column):
        return np.asarray(column.to_numpy().astype(np.int64))
    codes, labels = pd.factorize(column)
    texts = pd.Series(labels).astype("str")
    folded = texts.str.casefold()
    return np.asarray(pd.util.hash_array(texts.mask(are_words(folded), folded).to_numpy(object)).view(np.int64)[codes])


def uniform_numbers(positions: Array, seed: int, purpose: str) -> Array:
    """Return a random number from 0 to 1 for each row. It follows from its position, however the table is split."""
    salt = random_stream(seed, purpose).integers(2**62)
    return np.asarray((pd.util.hash_array(positions + salt) >> 11) / 2**53)


def partitions_of(row_groups: Sequence[RowGroup], least_rows: int) -> list[Partition]:
    """Return runs of consecutive row groups, each with at least so many rows but the last."""
    runs: list[list[RowGroup]] = []
    for group in row_groups:
        if not runs or group.first_row - runs[-1][0].first_row >= least_rows:
            runs.append([])
        runs[-1].append(group)
    return [Partition(number, tuple(run)) for number, run in enumerate(runs)]
