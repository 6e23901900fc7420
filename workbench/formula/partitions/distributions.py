"""Learn from a whole table what a sample would only estimate: centres, scales, knots and an effect's quartiles.

Each is learnt as usual, but from a summary of its variable as values with weights. The summary has every value that
lies near a quantile which the sample shows to be wanted, or near an end. Elsewhere, each narrow bin becomes two values
with the bin's first three moments. So those quantiles, the mean and the variance are exactly the table's own.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from workbench.common.arrays import Array
from workbench.common.progress import Progress
from workbench.formula.language.bases import weighted_quantiles
from workbench.formula.language.syntax import Node
from workbench.formula.language.transforms import LEARNING_FUNCTIONS
from workbench.formula.language.variables import Memory, Variables
from workbench.formula.partitions.partition_rows import Partition, RowSource
from workbench.resampling.tasks import Workers

_FEW_VALUES = 10_000  # in the sample. A variable with no more is summarised by all its values
_BINS = 1000
_END_BINS = 5  # which are too wide for two values to stand for
_MARGIN = 5  # standard errors of a sample's quantile, within which the table's own is sure to lie
_NO_SPREAD = 1e-9  # a variance, as a share of the mean square, that may be rounding
_GRAIN = 2.0**-20  # of a weight, so that weights add up to whole numbers with no rounding
_QUARTILES = (0.25, 0.75)
_STAND_IN = Node("column", "x")


class Distribution(NamedTuple):
    """Values, and how many observations each stands for."""

    values: Array
    weights: Array


@dataclass(frozen=True, eq=False)
class _Bins:
    """The bins of one variable, of which the marked ones keep their values. Bin i ends at `edges[i]`."""

    variable: Node
    edges: Array
    is_exact: Array

    @classmethod
    def of(cls, variable: Node, sample: Variables, wanted: Sequence[float]) -> "_Bins":
        """Return the bins that keep the values near these places, and those at the ends."""
        values = np.sort(sample.vector(sample[variable], variable))
        if len(np.unique(values)) <= _FEW_VALUES:
            return cls(variable, np.empty(0), np.ones(1, bool))
        weights = np.ones(len(values)) if sample.weights is None else sample.weights
        margin = _MARGIN / 2 * np.sqrt(weights @ weights) / weights.sum() + 1 / _BINS
        shares = np.searchsorted(values, [each for each in wanted if values[0] < each < values[-1]]) / len(values)
        middles = (np.arange(_BINS) + 0.5) / _BINS
        is_exact = (np.abs(middles[:, None] - shares) <= margin).any(axis=1)
        is_exact[:_END_BINS] = is_exact[-_END_BINS:] = True
        return cls(variable, np.quantile(values, np.arange(1, _BINS) / _BINS, method="lower"), is_exact)

    def centres(self) -> Array:
        """Return a value in each bin. Moments about those keep their digits."""
        return np.append(self.edges, self.edges[-1] if self.edges.size else 0.0)


class _Summary(NamedTuple):
    exact: pd.Series  # the weight of each value
    moments: Array  # of the other values, by power and bin


@dataclass(frozen=True, eq=False)
class _Summariser:
    source: RowSource
    memory: Memory
    bins: Sequence[_Bins]

    def __call__(self, partition: Partition) -> list[list[_Summary]]:
        batches = (batch.variables for batch in self.source.batches(partition, self.memory))
        return [[self._summary(bins, rows) for bins in self.bins] for rows in batches if rows]

    @staticmethod
    def _summary(bins: _Bins, rows: Variables) -> _Summary:
        values = rows.vector(rows[bins.variable], bins.variable)
        weights = np.ones(len(values)) if rows.weights is None else rows.weights
        codes = np.searchsorted(bins.edges, values)
        is_exact = bins.is_exact[codes]
        gaps, binned = values - bins.centres()[codes], weights * ~is_exact
        moments = [np.bincount(codes, binned * gaps**power, len(bins.is_exact)) for power in range(4)]
        return _Summary(pd.Series(weights[is_exact]).groupby(values[is_exact]).sum(), np.array(moments))


def _distribution(bins: _Bins, summaries: Sequence[_Summary]) -> Distribution:
    exact = pd.concat([summary.exact for summary in summaries]).groupby(level=0).sum()
    moments = np.sum([summary.moments for summary in summaries], axis=0)
    is_used = moments[0] > 0
    counts = moments[0, is_used]
    means, squares, cubes = moments[1:, is_used] / counts
    variances = np.maximum(squares - means**2, 0.0)
    # Gauss's rule of two points. A bin that has one value gets it twice.
    has_spread = variances > _NO_SPREAD * squares
    skews = np.divide(cubes - 3 * means * squares + 2 * means**3, 2 * variances, np.zeros(len(means)), where=has_spread)
    reaches = np.sqrt(variances * has_spread + skews**2)
    lower_shares = (1 + np.divide(skews, reaches, np.zeros(len(means)), where=has_spread)) / 2
    lower_counts = np.rint(counts * lower_shares / _GRAIN) * _GRAIN
    middles = bins.centres()[is_used] + means + skews
    return Distribution(
        np.concatenate([exact.index, middles - reaches, middles + reaches]),
        np.concatenate([exact, lower_counts, counts - lower_counts]),
    )


@dataclass(frozen=True, eq=False)
class Learner:
    """Learns from the partitions, given the sample's rows."""

    source: RowSource
    partitions: Sequence[Partition]
    sample: Variables
    workers: Workers
    progress: Progress

    def transforms(self, variables: Sequence[Node]) -> Memory:
        """Return what every scale(), poly() and spline among these variables learns from the whole table."""
        waiting = list(dict.fromkeys(node for each in variables for node in each.walk() if _learns(node)))
        learnt: Memory = {}
        while waiting:  # one within another is learnt first
            ready = [node for node in waiting if not any(inner in waiting for inner in _subject(node).walk())]
            rows = self._sample_under(learnt)
            bins = [_Bins.of(_subject(node), rows, _knots(node, rows)) for node in ready]
            for node, distribution in zip(ready, self._distributions(bins, rows.memory), strict=True):
                learnt[str(node)] = _learnt_from(node, distribution)
            waiting = [node for node in waiting if node not in ready]
        return learnt

    def columns(self, names: Sequence[str]) -> list[Distribution]:
        """Return the distributions of these columns of numbers, with their quartiles exact."""
        bins = []
        for node in (Node("column", name) for name in names):
            quartiles = weighted_quantiles(*_as_distribution(node, self.sample), np.array(_QUARTILES))
            bins.append(_Bins.of(node, self.sample, list(quartiles)))
        return self._distributions(bins, self.sample.memory) if bins else []

    def _sample_under(self, learnt: Memory) -> Variables:
        sample = self.sample
        return Variables(sample.frame, sample.memory | learnt, sample.where, learning=False, weights=sample.weights)

    def _distributions(self, bins: Sequence[_Bins], memory: Memory) -> list[Distribution]:
        by_batch = []
        with self.progress.stage("Finding the table's centres and quantiles", len(self.partitions)) as advance:
            for summaries in self.workers.each(_Summariser(self.source, memory, bins), self.partitions):
                by_batch += summaries
                advance(1)
        return list(map(_distribution, bins, zip(*by_batch, strict=True)))


def _learns(node: Node) -> bool:
    is_raw = node.is_call("poly") and any(part.kind == "truth" and part.text == "TRUE" for part in node.walk())
    return node.is_call(*LEARNING_FUNCTIONS) and not is_raw


def _subject(call: Node) -> Node:
    """Return the argument that a transform is of, which is its only one with a column."""
    argument = next(arg for arg in call.args if arg.columns)
    return argument.args[0] if argument.kind == "keyword" else argument


def _knots(call: Node, rows: Variables) -> list[float]:
    """Return those that a spline would have in these rows. Other transforms need only moments."""
    return [] if call.is_call("scale", "poly") else _learnt_from(call, _as_distribution(_subject(call), rows))


def _as_distribution(variable: Node, rows: Variables) -> Distribution:
    values = rows.vector(rows[variable], variable)
    return Distribution(values, np.ones(len(values)) if rows.weights is None else rows.weights)


def _learnt_from(call: Node, distribution: Distribution) -> list[float]:
    """Return what the call learns, if its subject has this distribution."""
    on_values = replace(call, args=(_STAND_IN, *(arg for arg in call.args if not arg.columns)))
    frame = pd.DataFrame({_STAND_IN.text: distribution.values})
    rows = Variables(frame, {}, str, learning=True, weights=distribution.weights)
    rows[on_values]
    return [float(number) for number in rows.memory[str(on_values)]]
