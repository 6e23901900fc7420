"""Find every spelling in a table's columns of text, before its rows are read.

What a cell means may depend on the others in its column: NA is missing beside yes and no, and a label beside other
words, and 1.10 is not 1.1 where both occur. So each batch is read together with all the table's spellings.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pyarrow
import pyarrow.compute

from workbench.common.progress import Progress
from workbench.data.cells.spelling import MISSING
from workbench.data.readers.parquet import StoredRows
from workbench.formula.partitions.partition_rows import Partition, RowSource
from workbench.resampling.tasks import Workers
from workbench.size_limits import MAX_FACTOR_LEVELS

_MOST_SPELLINGS = 2 * MAX_FACTOR_LEVELS  # a column with more is no factor, and only its missing values matter

type Spellings = dict[str, StoredRows]  # by column, the first cell of each


def spellings_of(source: RowSource, partitions: Sequence[Partition], workers: Workers, progress: Progress) -> Spellings:
    """Return the spellings of the columns that are used. Only those of text are read."""
    columns = [name for name in source.columns if _is_text(source.layout.schema.field(name).type)]
    if not columns:
        return {}
    found: Spellings = {}
    with progress.stage("Reading the table's labels", len(partitions)) as advance:
        for more in workers.each(partial(_of_partition, source, columns), partitions):
            found = _merged(found, more)
            advance(1)
    return {name: rows for name, rows in found.items() if len(rows.positions)}


def _is_text(kind: pyarrow.DataType) -> bool:
    if pyarrow.types.is_dictionary(kind):
        return _is_text(kind.value_type)
    return bool(pyarrow.types.is_string(kind) or pyarrow.types.is_large_string(kind))


def _of_partition(source: RowSource, columns: Sequence[str], partition: Partition) -> Spellings:
    found: Spellings = {}
    for cells, positions in source.layout.parts(partition.row_groups, columns, source.rows_in_batch):
        found = _merged(found, {name: StoredRows(cells.select([name]), positions) for name in columns})
    return found


def _merged(earlier: Spellings, later: Spellings) -> Spellings:
    return {
        name: _firsts(StoredRows.joined([earlier[name], rows]) if name in earlier else rows)
        for name, rows in later.items()
    }


def _firsts(rows: StoredRows) -> StoredRows:
    text = rows.cells.column(0).cast(pyarrow.large_string())
    distinct = text.unique().drop_null()
    is_marker = pyarrow.compute.is_in(distinct, pyarrow.array(MISSING, distinct.type)).to_numpy(zero_copy_only=False)
    kept = distinct.filter(is_marker | (np.arange(len(distinct)) < _MOST_SPELLINGS))
    return rows.take(pyarrow.compute.index_in(kept, text).to_numpy())
