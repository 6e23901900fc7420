"""Sum the rows' scores within clusters, which may span any number of partitions.

A cluster's score is known only at the end of a pass, so all must be held until then. Where they are too many for that,
each of several passes takes the clusters whose keys leave one remainder.
"""

from dataclasses import dataclass, field
from math import ceil
from typing import NamedTuple

import numpy as np
import pandas as pd

from workbench.common.arrays import Array
from workbench.fitting.partitioned.passes import Part
from workbench.formula.partitions.sizes import CELLS_OF_CLUSTERS
from workbench.likelihood.sampling_units import ClusterCount
from workbench.likelihood.term import summing_matrix

_MOST_SAMPLED_CELLS = 2_000_000


class Share(NamedTuple):
    """Which clusters a pass takes."""

    remainder: int
    divisor: int


def shares_of(clusters: int, parameters: int) -> list[Share]:
    """Return a share for each pass, given about how many clusters there are."""
    count = max(ceil(clusters * (parameters + 1) / CELLS_OF_CLUSTERS), 1)
    return [Share(remainder, count) for remainder in range(count)]


class ClusterSums(NamedTuple):
    """Some clusters' keys, with a row for each: its number of observations, and then its score."""

    keys: Array
    sums: Array

    @classmethod
    def of(cls, keys: Array, by_row: Array) -> "ClusterSums":
        """Return the sums of these rows, by their keys."""
        codes, distinct = pd.factorize(keys)
        return cls(distinct, summing_matrix(codes) @ by_row if len(keys) else by_row)

    @classmethod
    def joined(cls, parts: list["ClusterSums"]) -> "ClusterSums":
        """Return the sums over all these parts."""
        return cls.of(np.concatenate([part.keys for part in parts]), np.vstack([part.sums for part in parts]))


def cluster_sums(x: Array, share: Share, part: Part) -> ClusterSums:
    """Return the sums at x over one part's rows, for the clusters of a share."""
    keys = part.source.rows.cluster_keys(part.batch)
    (rows,) = np.nonzero(keys % share.divisor == share.remainder)
    likelihood = part.model.likelihood.take(rows) if share.divisor > 1 else part.model.likelihood
    blocks = [ClusterSums(keys[:0], np.empty((0, len(x) + 1)))]
    for block, slopes, _ in likelihood.along(x, np.eye(len(x))) if rows.size else ():
        blocks.append(ClusterSums.of(keys[rows[block]], np.column_stack([likelihood.row_weights[block], slopes.T])))
    return ClusterSums.joined(blocks)


@dataclass
class ClusterScores:
    """What the sandwich needs of the clusters. Each part's sums go to `add`, and `end_pass` follows each pass."""

    products: Array
    sampled: Array | None = None  # the scores of some clusters, at random
    _count: int = 0
    _observations: float = 0.0
    _squared_sizes: float = 0.0
    _waiting: list[ClusterSums] = field(default_factory=list)

    def add(self, sums: ClusterSums) -> None:
        """Take in one part's sums. They are merged whenever they outnumber those that were merged before."""
        self._waiting.append(sums)
        merged, *others = (len(each.keys) for each in self._waiting)
        if sum(others) > merged / 2:
            self._waiting = [ClusterSums.joined(self._waiting)]

    def end_pass(self) -> None:
        """Add up the clusters that the pass has completed."""
        keys, sums = ClusterSums.joined(self._waiting)
        self._waiting = []
        sizes, scores = sums[:, 0], sums[:, 1:]
        self.products = self.products + scores.T @ scores
        self._count += len(keys)
        self._observations += sizes.sum()
        self._squared_sizes += sizes @ sizes
        if self.sampled is None:  # the keys are hashes, so the least are a random choice
            self.sampled = scores[np.argsort(keys)[: _MOST_SAMPLED_CELLS // sums.shape[1]]]

    @property
    def count(self) -> ClusterCount:
        """How many clusters there are."""
        return ClusterCount(self._count, float(self._observations**2 / self._squared_sizes))
