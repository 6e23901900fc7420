"""The pass over a table's partitions that counts its rows, and takes a sample of those that are fitted.

Every row gets a random key, and the sample is the rows with the smallest. Those that lack a value have greater keys, so
they are kept only where there is room. Beside the sample are the *witnesses*: a row of each spelling and of each level,
the rows at the ends of each number's range, and some values of each column in --subset. So a request that is planned
on these rows reads each column as the whole table has it, and its design has a place for every row.
"""

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pandas as pd

from workbench.common.arrays import Array
from workbench.common.errors import InputError
from workbench.common.progress import Progress
from workbench.data.readers.parquet import StoredRows
from workbench.formula.chosen_rows import MOST_SHARED_VALUES
from workbench.formula.design.complete_rows import frequencies, missing_record, missing_values
from workbench.formula.language.syntax import Node
from workbench.formula.language.transforms import LEARNING_FUNCTIONS
from workbench.formula.language.variables import Factor, Variables
from workbench.formula.partitions import sizes
from workbench.formula.partitions.partition_rows import Batch, Partition, RowSource, uniform_numbers
from workbench.resampling.tasks import Workers
from workbench.size_limits import MAX_EFFECT_VALUES, MAX_FACTOR_LEVELS, MAX_ORDERED_LEVELS

_FIRST_ROWS = 2000  # which show whether an outcome's numbers may be levels
_ONE_CLUSTER_IN = 256  # is kept, to estimate how many there are
_INCOMPLETE, _EXCLUDED = 1.0, 2.0  # are added to such rows' keys


class _Witness(NamedTuple):
    rank: float  # of two that show the same thing, the lower is kept
    position: int


@dataclass
class Scan:
    """What the pass has found in some of the partitions.

    Attributes
    ----------
    counts
        Of the rows that are `excluded`, `unknown`, `kept`, `incomplete` and `fitted`, and of the observations that are
        `lost` and `selected`.
    gaps
        How many selected rows lack each column.
    rows, keys
        The sample and the witnesses, with the key of each row.
    cluster_keys
        Those of a small share of the clusters.
    """

    rows: StoredRows
    keys: Array = field(default_factory=lambda: np.empty(0))
    counts: Counter[str] = field(default_factory=Counter)
    gaps: Counter[str] = field(default_factory=Counter)
    witnesses: dict[Hashable, _Witness] = field(default_factory=dict)
    cluster_keys: Array = field(default_factory=lambda: np.empty(0, np.uint64))

    @property
    def witness_positions(self) -> Array:
        """In the whole table, in ascending order."""
        return np.unique(np.array([witness.position for witness in self.witnesses.values()], int))

    @property
    def clusters(self) -> int:
        """About how many there are."""
        return _ONE_CLUSTER_IN * len(self.cluster_keys)

    def threshold(self, size: int) -> float:
        """Return the key above which no further row can join a sample of this size."""
        largest = np.partition(self.keys, size - 1)[size - 1] if len(self.keys) >= size else np.inf
        return float(min(largest, _EXCLUDED))

    @property
    def is_fitted(self) -> Array:
        """Whether each row is among those that the models are fitted to."""
        return self.keys < _INCOMPLETE

    @property
    def has_all_selected(self) -> bool:
        """Whether every row that meets any --subset is here."""
        return bool(np.sum(self.keys < _EXCLUDED) == self.counts["kept"])

    def add(self, later: "Scan") -> None:
        """Take in what was found in later rows."""
        self.rows, self.keys = StoredRows.joined([self.rows, later.rows]), np.append(self.keys, later.keys)
        self.counts.update(later.counts)
        self.gaps.update(later.gaps)
        self.cluster_keys = np.union1d(self.cluster_keys, later.cluster_keys)
        for shown, witness in later.witnesses.items():
            self.witnesses[shown] = min(self.witnesses.get(shown, witness), witness)

    def is_random(self, size: int) -> Array:
        """Return whether each row is in a sample of this size, and not only a witness."""
        return (self.keys <= self.threshold(size)) & (self.keys < _EXCLUDED)

    def trim(self, size: int) -> None:
        """Keep only a sample of this size, and the witnesses."""
        is_kept = self.is_random(size) | np.isin(self.rows.positions, self.witness_positions)
        self.rows, self.keys = self.rows.take(np.flatnonzero(is_kept)), self.keys[is_kept]


def scan(source: RowSource, partitions: Sequence[Partition], seed: int, workers: Workers, progress: Progress) -> Scan:
    """Return what the pass finds in the whole table."""
    size = sizes.SAMPLED_ROWS
    no_rows = source.layout.schema.empty_table().select(source.columns)
    found = Scan(StoredRows(no_rows, np.empty(0, int)))
    # Each task is told the threshold as it stands when the task is sent, which spares rows and changes no result.
    tasks = ((partition, found.threshold(size)) for partition in partitions)
    with progress.stage("Reading the table", len(partitions)) as advance:
        for of_batches in workers.each(_Scanner(source, seed), tasks):
            for of_batch in of_batches:
                found.add(of_batch)
            if len(found.keys) > 2 * size:
                found.trim(size)
            advance(1)
    found.trim(size)
    return found


@dataclass(frozen=True, eq=False)
class _Scanner:
    source: RowSource
    seed: int

    def __call__(self, task: tuple[Partition, float]) -> list[Scan]:
        partition, threshold = task
        return [self._of_batch(batch, threshold) for batch in self.source.batches(partition, None)]

    def _of_batch(self, batch: Batch, threshold: float) -> Scan:
        positions = batch.stored.positions
        handicaps = np.full(len(positions), _EXCLUDED)
        handicaps[batch.kept], handicaps[batch.fitted] = _INCOMPLETE, 0.0
        keys = handicaps + uniform_numbers(positions, self.seed, "a table's sample")
        is_sent = keys < threshold
        witnesses = {}
        for shown, rank, row in self._witnesses(batch):
            witnesses[shown] = _Witness(rank, int(positions[row]))
            is_sent[row] = True
        found = Scan(batch.stored.take(np.flatnonzero(is_sent)), keys[is_sent], witnesses=witnesses)
        self._count(batch, found)
        if batch.variables and self.source.reading.cluster_columns:
            cluster_keys = self.source.cluster_keys(batch)
            found.cluster_keys = np.unique(cluster_keys[cluster_keys % _ONE_CLUSTER_IN == 0])
        return found

    def _count(self, batch: Batch, found: Scan) -> None:
        needs, table = self.source.reading.needs, batch.selected
        selected = 0 if table is None else len(table.frame)
        found.counts.update(excluded=len(batch.stored.positions) - selected, unknown=batch.unknown, kept=selected)
        if table is None:
            return
        is_complete = np.ones(selected, bool)
        if len(batch.fitted) < selected:
            for name, is_missing in missing_values(table, needs.columns, needs.formulas):
                is_complete &= ~is_missing
                found.gaps[name] = int(is_missing.sum())
        weights = frequencies(table, needs.weight_column, is_complete) if needs.weight_column else None
        missing = missing_record(is_complete, weights)
        incomplete = int((~is_complete).sum())
        found.counts.update(incomplete=incomplete, fitted=len(batch.fitted), lost=missing.lost, selected=missing.total)

    def _witnesses(self, batch: Batch) -> Iterator[tuple[Hashable, float, int]]:
        """Yield what each witness shows, its rank, and its position among the stored rows."""
        positions, condition = batch.stored.positions, self.source.reading.needs.condition
        for _, firsts in self.source.spellings.values():
            for position in firsts[(firsts >= positions[0]) & (firsts <= positions[-1])]:
                yield ("spelling", position), 0.0, position - positions[0]
        for name in condition.columns if condition else ():  # enough to show whether one may pick out a person
            cells = self.source.stored_column(batch.stored, name).to_pandas().dropna()
            for row, value in cells.drop_duplicates().iloc[: MOST_SHARED_VALUES + 1].items():
                yield ("in the condition", name, value), 0.0, row
        for shown, rank, row in self._witnesses_of_design(batch.variables) if batch.variables else ():
            yield shown, rank, batch.fitted[row]

    def _witnesses_of_design(self, rows: Variables) -> Iterator[tuple[Hashable, float, int]]:
        needs = self.source.reading.needs
        as_labels = {use.column for use in needs.uses if use.role in ("factor", "compared", "group")}
        in_outcomes = {name for formula in needs.formulas for name in formula.outcome.columns}
        in_models = {
            name
            for formula in needs.formulas
            for node in (*formula.predictors, *formula.strata)
            for name in node.columns
        }
        for name in rows.frame.columns.intersection([*in_outcomes, *in_models]):
            column = rows.frame[name]
            may_be_levels = name in in_outcomes and all(
                part.nunique() <= MAX_ORDERED_LEVELS for part in (column.iloc[:_FIRST_ROWS], column)
            )
            is_number = pd.api.types.is_numeric_dtype(column)
            if is_number:
                yield from _ends(name, column.to_numpy(float))
            if not is_number or may_be_levels or name in as_labels:
                yield from _levels(name, *pd.factorize(column))
        for node in dict.fromkeys(node for formula in needs.formulas for node in formula.predictors):
            if node.kind != "column" and not any(map(_needs_all_rows, node.walk())):
                yield from _of_variable(node, rows)
        for exposure in in_models.intersection(self.source.reading.question.effects):
            yield from _of_arms(rows.frame[exposure], rows.frame[list(in_models - {exposure})], as_labels)


def _of_arms(exposure: pd.Series, others: pd.DataFrame, as_labels: set[str]) -> Iterator[tuple[Hashable, float, int]]:
    """Yield the levels and the ends of the other columns at each value of a named effect, which show positivity."""
    codes, arms = pd.factorize(exposure)
    for code, arm in enumerate(arms if len(arms) <= MAX_EFFECT_VALUES else ()):
        rows = np.flatnonzero(codes == code)
        for name, column in others.items():
            shown, in_arm = (exposure.name, arm, name), column.iloc[rows]
            is_amount = pd.api.types.is_numeric_dtype(column) and name not in as_labels
            found = _ends(shown, in_arm.to_numpy(float)) if is_amount else _levels(shown, *pd.factorize(in_arm))
            yield from ((each, rank, rows[row]) for each, rank, row in found)


def _of_variable(node: Node, rows: Variables) -> Iterator[tuple[Hashable, float, int]]:
    try:
        value = rows[node]
    except InputError:  # these rows lack a label that it names. Any true fault is met again in the next pass
        return
    yield from _levels(node, value.codes, value.levels) if isinstance(value, Factor) else _ends(node, value)


def _needs_all_rows(node: Node) -> bool:
    """Return whether a few rows could not give the node its value, as those without the reference cannot relevel."""
    return node.is_call(*LEARNING_FUNCTIONS, "relevel") or (
        node.is_call("factor", "C", "ordered") and len(node.args) > 1
    )


def _levels(variable: Hashable, codes: Array, levels: Sequence[object]) -> Iterator[tuple[Hashable, float, int]]:
    """Yield the first row of each level. Of more than a factor may have, enough are yielded for that to be refused."""
    firsts = pd.Series(codes).drop_duplicates().iloc[: MAX_FACTOR_LEVELS + 1]
    for row, code in firsts.items():
        if code >= 0:
            yield (variable, levels[code]), 0.0, int(row)


def _ends(variable: Hashable, values: Array) -> Iterator[tuple[Hashable, float, int]]:
    if np.isnan(values).all():  # as an interval's open end may be
        return
    least, greatest = int(np.nanargmin(values)), int(np.nanargmax(values))
    yield (variable, "least", None), values[least], least
    yield (variable, "greatest", None), -values[greatest], greatest
