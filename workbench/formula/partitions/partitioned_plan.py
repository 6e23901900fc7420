"""Plan a request on a table that is read a partition at a time.

The models are declared on a sample, as on any table. What they learn is then put right from the whole table.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from workbench.common.arrays import Array
from workbench.common.errors import InputError
from workbench.common.progress import Progress
from workbench.common.words import counted, listing
from workbench.data.readers.parquet import StoredRows
from workbench.formula.design.subset import nothing_selected
from workbench.formula.language.bases import rounded_quartiles
from workbench.formula.meaning.inputs import input_of
from workbench.formula.partitions import sizes
from workbench.formula.partitions.distributions import Learner
from workbench.formula.partitions.partition_rows import Partition, RowSource
from workbench.formula.partitions.scan import Scan, scan
from workbench.formula.partitions.spellings import spellings_of
from workbench.formula.plan import Known, Plan, plan
from workbench.options import Request
from workbench.resampling.tasks import Workers
from workbench.results.records.base import extended, updated
from workbench.results.records.model_results import Missing
from workbench.results.records.run_results import Partitioning


@dataclass(frozen=True, eq=False)
class PartitionedTable:
    """A table that stays in its files."""

    source: RowSource
    partitions: Sequence[Partition]
    rows: int  # that are fitted
    sample: StoredRows  # a simple random one
    witnesses: Array  # their positions
    clusters: int  # about how many


class PartitionedPlan(NamedTuple):
    """The plan on a sample, with the whole table unless the sample holds every row that is fitted."""

    plan: Plan
    table: PartitionedTable | None


def plan_partitions(
    source: RowSource,
    partitions: Sequence[Partition],
    request: Request,
    seed: int,
    workers: Workers,
    progress: Progress,
) -> PartitionedPlan:
    """Return the plan of a request that `is_partitioned` has allowed.

    Raises
    ------
    InputError
        If a file cannot be read, or the request does not fit the table.
    """
    source = replace(source, spellings=spellings_of(source, partitions, workers, progress))
    found = scan(source, partitions, seed, workers, progress)
    _check_some_rows(source, found)
    sample = source.table_of(found.rows)
    planned = plan(sample, request)
    fitted = found.counts["fitted"]
    if fitted == found.is_fitted.sum():
        return PartitionedPlan(_with_whole_counts(planned, found, partitions), None)

    regression = planned.declarations[0].regression
    learner = Learner(source, partitions, regression.variables, workers, progress)
    variables = [node for formula in source.reading.formulas for node in (formula.outcome, *formula.predictors)]
    amounts = [name for name, chosen in regression.question.effects.items() if not chosen and _is_amount(planned, name)]
    quartiles = {
        name: tuple(rounded_quartiles(*each)) for name, each in zip(amounts, learner.columns(amounts), strict=True)
    }
    planned = _with_whole_counts(
        plan(sample, request, Known(learner.transforms(variables), quartiles)), found, partitions
    )
    is_random = found.is_random(sizes.SAMPLED_ROWS)  # the witnesses would distort a description
    at_random = found.rows.take(np.flatnonzero(is_random))
    data = updated(planned.data, partitions=Partitioning(count=len(partitions), sampled_rows=int(is_random.sum())))
    table = PartitionedTable(source, partitions, fitted, at_random, found.witness_positions, found.clusters)
    return PartitionedPlan(replace(planned, data=data, frame=planned.frame[is_random[found.is_fitted]]), table)


def _is_amount(planned: Plan, name: str) -> bool:
    return any(not input_of(each.regression, planned.frame[name], None).labels for each in planned.declarations)


def _check_some_rows(source: RowSource, found: Scan) -> None:
    if found.counts["fitted"]:
        return
    condition = source.reading.needs.condition
    if condition and not found.counts["selected"]:
        raise nothing_selected(source.layout.source, condition)
    raise InputError(f"{source.layout.source} has no row to fit. {' '.join(_notes(found, None))}".strip())


def _notes(found: Scan, unused: int | None) -> list[str]:
    notes = []
    if incomplete := found.counts["incomplete"]:
        gaps = listing((f"{name} ({count:,})" for name, count in found.gaps.items() if count), last="or")
        notes.append(f"Left out: {counted(incomplete, 'row')} with no value in {gaps}.")
    if unused:
        notes.append(f"Left out: {counted(unused, 'row')} with a weight of 0, or no trials.")
    return notes


def _with_whole_counts(planned: Plan, found: Scan, partitions: Sequence[Partition]) -> Plan:
    """Return the plan with the whole table's flow of rows in place of the sample's."""
    counts = found.counts
    rows = sum(group.rows for partition in partitions for group in partition.row_groups)
    data = updated(planned.data, rows_read=rows, rows_used=counts["fitted"])
    if data.subset:
        data = updated(data, rows_excluded=counts["excluded"], subset=extended(data.subset, unknown=counts["unknown"]))
    if found.has_all_selected:
        return replace(planned, data=data)
    if counts["incomplete"]:
        missing = Missing(lost=counts["lost"], total=counts["selected"])
        if planned.declarations[0].regression.weight_column:
            missing = updated(missing, unit="observation", rows=counts["incomplete"])
        data = updated(data, missing=missing)
    on_rows = _notes(found, counts["kept"] - counts["incomplete"] - counts["fitted"])

    def in_place_of_the_samples(notes: Sequence[str]) -> list[str]:
        return [*(note for note in notes if note not in planned.notes_on_rows), *on_rows]

    return replace(
        planned,
        data=updated(data, notes=tuple(in_place_of_the_samples(data.notes))),
        terminal_notes=in_place_of_the_samples(planned.terminal_notes),
        left_out=planned.left_out.iloc[:0],
    )
