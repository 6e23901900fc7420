"""Make a pass over a table's partitions: some work on each batch, whose results come back in the rows' order."""

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce

import numpy as np

from workbench.common.arrays import Array
from workbench.common.progress import Progress
from workbench.formula.builder import declare
from workbench.formula.language.typed_priors import Prior
from workbench.formula.language.variables import Variables
from workbench.formula.learning.learnt_design import LearntDesign
from workbench.formula.partitions.partition_rows import Batch, Partition, RowSource
from workbench.formula.partitions.partitioned_plan import PartitionedTable
from workbench.formula.question import Question
from workbench.formula.regression import Regression
from workbench.graph.reading.model_graph import ModelGraph
from workbench.likelihood.model import CompiledModel
from workbench.likelihood.term import Point, added
from workbench.resampling.tasks import Workers

_one_graph_at_a_time = threading.Lock()  # PyTensor's settings belong to the whole process


@dataclass(frozen=True, eq=False)
class ModelSource:
    """How one model is built on any rows, in one set of coordinates. It holds no row, and is sent to every worker."""

    name: str
    rows: RowSource
    learnt: LearntDesign
    question: Question
    chosen_priors: Mapping[str, Prior]
    basis: Array

    def regression_on(self, variables: Variables) -> Regression:
        """Return the regression on these rows."""
        return Regression.of(self.learnt, self.learnt.frame_on(variables), self.question, self.chosen_priors)

    def graph_of(self, regression: Regression) -> ModelGraph:
        """Return its graph, as it is read."""
        _ = [linear.design.narrow for linear in regression.linear]  # built here, where threads need not wait
        with _one_graph_at_a_time:
            return ModelGraph(replace(declare(self.name, regression), basis=self.basis))


@dataclass(frozen=True, eq=False)
class Part:
    """One batch that has rows to fit, with the model on them."""

    source: ModelSource
    batch: Batch

    @cached_property
    def regression(self) -> Regression:
        assert self.batch.variables
        return self.source.regression_on(self.batch.variables)

    @cached_property
    def model(self) -> CompiledModel:
        return self.source.graph_of(self.regression).compiled


def _on_partition[T](source: ModelSource, work: Callable[[Part], T], partition: Partition) -> list[T]:
    batches = source.rows.batches(partition, source.learnt.memory)
    return [work(Part(source, batch)) for batch in batches if batch.variables]


def _sums_at(points: Sequence[Array], order: int, part: Part) -> list[Point]:
    return [part.model.likelihood.evaluate(x, order) for x in points]


def added_points(first: Point, second: Point) -> Point:
    """Return the sum of two parts' values and derivatives at one point."""
    return added(first.x, [first, second], order=bool(first.gradient.size) + bool(first.hessian.size))


class Passes:
    """The passes for one model. As an `Objective` it is the whole table's log-likelihood, at a pass for each point."""

    def __init__(self, source: ModelSource, table: PartitionedTable, workers: Workers, progress: Progress) -> None:
        self.source = source
        self.table = table
        self._workers = workers
        self._progress = progress
        self._count = 0
        self._known: dict[bytes, Point] = {}

    def each[T](self, work: Callable[[Part], T], purpose: str) -> Iterator[T]:
        """Yield the result of the work on each part."""
        self._count += 1
        partitions = self.table.partitions
        with self._progress.stage(f"{self.source.name}: {purpose}, pass {self._count}", len(partitions)) as advance:
            for results in self._workers.each(partial(_on_partition, self.source, work), partitions):
                yield from results
                advance(1)

    def at(self, points: Sequence[Array], order: int, purpose: str) -> list[Point]:
        """Return the log-likelihood at several points, from one pass."""
        by_part = self.each(partial(_sums_at, points, order), purpose)
        return reduce(lambda totals, more: list(map(added_points, totals, more)), by_part)

    def evaluate(self, x: Array, order: int) -> Point:
        key = x.tobytes()
        if key not in self._known or (order and not self._known[key].hessian.size):
            # Beside reading the rows a Hessian costs little, and it is soon wanted wherever a gradient is.
            (self._known[key],) = self.at([np.array(x)], 2 if order else 0, "maximum likelihood")
        return self._known[key]
