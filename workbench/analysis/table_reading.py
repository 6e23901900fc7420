"""Read the table of a request, whole or in partitions, and plan the request on it."""

from collections.abc import Callable
from os import PathLike
from pathlib import Path
from typing import NamedTuple

import pyarrow

from workbench.common.progress import Progress
from workbench.common.threads import repeatable_numerics
from workbench.data import Table, as_table, read_table
from workbench.data.assembly import build_part, build_table, tidy_name
from workbench.data.readers.parquet import ParquetLayout, RowGroup, is_parquet, parquet_layout
from workbench.formula.partitions import sizes
from workbench.formula.partitions.partition_rows import RowSource, partitions_of
from workbench.formula.partitions.partitioned_plan import PartitionedTable, plan_partitions
from workbench.formula.partitions.partitioned_request import is_partitioned
from workbench.formula.plan import Plan, plan, read_request
from workbench.options import Options, Request


class PlannedTable(NamedTuple):
    """A request's plan, with the names of all the table's columns and, if that stays in its files, the table."""

    plan: Plan
    columns: list[str]
    partitioned: PartitionedTable | None = None


def plan_on(data: object, sheet: str | None, request: Request, options: Options, progress: Progress) -> PlannedTable:
    """Return the plan of a request on a DataFrame, a file, or a folder of Parquet files.

    Raises
    ------
    InputError
        If the table cannot be read, or the request does not fit it.
    """
    path = Path(data) if isinstance(data, str | PathLike) else None
    if path and sheet is None and is_parquet(path):
        layout, row_groups = parquet_layout(path)
        rows = sum(group.rows for group in row_groups)
        if rows * len(layout.schema) > sizes.MOST_CELLS_OF_FOLDER or (rows and options.scheduler):
            return _plan_on_large(layout, row_groups, path.is_dir(), request, options, progress)
    return _plan_in_memory(lambda: read_table(path, sheet) if path else as_table(data), request, progress)


def _plan_in_memory(read: Callable[[], Table], request: Request, progress: Progress) -> PlannedTable:
    with progress.stage("Reading the table"):
        table = read()
    with progress.stage("Building the models"):
        planned = PlannedTable(plan(table, request), list(table.frame.columns))
    del table
    pyarrow.default_memory_pool().release_unused()  # the columns that the design now holds in their place
    return planned


def _plan_on_large(
    layout: ParquetLayout,
    row_groups: list[RowGroup],
    is_folder: bool,
    request: Request,
    options: Options,
    progress: Progress,
) -> PlannedTable:
    """Read no more than the columns that are used."""
    head = build_part(layout.raw(next(layout.read(row_groups[0], layout.schema.names, 1))))
    reading = read_request(head, request)
    for name in reading.names:
        head.spelt_as(reading.names).require(name, as_labels=True)
    wanted = {name.casefold() for name in reading.names}
    columns = tuple(name for name in layout.schema.names if tidy_name(name).casefold() in wanted)
    cells = len(columns) * sum(group.rows for group in row_groups)
    if not is_partitioned(cells, is_folder, reading, request, options):

        def read() -> Table:
            return build_table(layout.whole(row_groups, columns), new_rows=False)

        return _plan_in_memory(read, request, progress)._replace(columns=list(head.frame.columns))

    from workbench.resampling.tasks import workers

    source = RowSource(layout, columns, reading, rows_in_batch=sizes.CELLS_IN_BATCH // len(columns))
    partitions = partitions_of(row_groups, source.rows_in_batch)
    with repeatable_numerics(), workers(options.jobs, options.scheduler) as team:
        planned, partitioned = plan_partitions(source, partitions, request, options.seed, team, progress)
    return PlannedTable(planned, list(head.frame.columns), partitioned)
