"""What the rows of a likelihood stand for: what their weights mean, and which of them are independent.

In a `Density` a weight only multiplies a row's term. Whatever depends on why it does so is a method of
`SamplingUnits`, so that no other module has to know.

Under a `Weighting`, each row is one observation whatever its weight, and that module gives the variances. Otherwise a
weight is a frequency: every result is that of the table in which each row is repeated so often. With the score gᵢ of
one observation in row i, and the frequency wᵢ, the middle ("meat") of the sandwich covariance is

    Σᵢ wᵢ gᵢ gᵢᵀ                without clusters, and
    G/(G − 1) Σₖ sₖ sₖᵀ          with G clusters, where sₖ is the sum of wᵢ gᵢ over the rows of cluster k.

See White (1982), "Maximum likelihood estimation of misspecified models", and Liang and Zeger (1986), "Longitudinal
data analysis using generalized linear models".
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from math import inf
from typing import NamedTuple

import numpy as np

from workbench.common.arrays import Array
from workbench.likelihood.density import Density, ScoreBlock
from workbench.likelihood.term import summing_matrix
from workbench.likelihood.weighting import Weighting

_UNNAMED_CLUSTER = "group"  # what a report calls a set of rows that only the model ties together


class Clusters(NamedTuple):
    """Sets of rows that may be alike in ways that the model does not describe."""

    name: str
    codes: Array  # each row's cluster, from 0

    @property
    def number(self) -> int:
        return int(self.codes.max()) + 1


class ClusterCount(NamedTuple):
    """How many clusters there are."""

    number: int
    even: float  # Kish's effective number: so many clusters of one size would be worth as much as these


class IndependentScores(NamedTuple):
    """The derivatives of some independent units, with a row for each direction and a column for each unit."""

    slopes: Array
    curvatures: Array  # minus the second derivatives
    copies: Array  # how many identical units each column stands for


@dataclass(frozen=True, eq=False)
class SamplingUnits:
    """How some rows were sampled. A row here may be a whole group of a table's rows: see `grouped`.

    Attributes
    ----------
    length
        The number of rows.
    weights
        The multiplier of each row's log-likelihood. None if every one is 1.
    clusters
        None if every observation is independent of every other.
    weighting
        Where the weights are a survey's or a propensity's, and no frequencies.
    """

    length: int
    weights: Array | None = None
    clusters: Clusters | None = None
    weighting: Weighting | None = None

    # Counting observations.

    @property
    def is_weighted(self) -> bool:
        return self.weights is not None

    @property
    def has_frequencies(self) -> bool:
        """Return whether the weights say how often each row occurs."""
        return self.weights is not None and self.weighting is None

    @property
    def row_weights(self) -> Array:
        """Return each row's weight in a sum or an average, as an array even where there are no weights."""
        return np.ones(self.length) if self.weights is None else self.weights

    @property
    def counts(self) -> Array:
        """Return the number of observations that each row stands for."""
        return self.row_weights if self.weighting is None else 1.0 * (self.row_weights > 0)

    @property
    def sample_size(self) -> float:
        """Return the number of observations in all, with one for each repeat of a row."""
        return float(self.length if self.weights is None else self.counts.sum())

    def count(self, in_each_row: Array) -> int:
        """Return how many there are of something, such as trials, given how many each of the leading rows has."""
        return round(float(in_each_row @ self.counts[: len(in_each_row)]))

    def counts_by(self, codes: Array) -> Array:
        """Return the number of observations that have each code, given a code from 0 for each row."""
        return np.bincount(codes, self.counts)

    def has_same_weights(self, other: "SamplingUnits") -> bool:
        return np.array_equal(self.row_weights, other.row_weights)

    # Summarising a value that each row has.

    def total(self, values: Array) -> float:
        """Return the sum over the observations."""
        return float(self.counts @ values)

    def mean(self, values: Array) -> float:
        """Return the weighted mean."""
        return float(np.average(values, weights=self.weights))

    def standard_error_of_total(self, values: Array) -> float:
        """Return the standard error of `total`, taking the observations to be independent even within clusters."""
        counts = self.counts
        return float(np.sqrt(counts @ (values - np.average(values, weights=counts)) ** 2))

    # Independent units.

    @property
    def independent_count(self) -> float:
        """Return the number of independent units: the clusters or, without those, the observations."""
        return self.sample_size if self.clusters is None else self.clusters.number

    @property
    def degrees_of_freedom(self) -> float:
        """Return those of the t distribution that goes with robust standard errors."""
        if self.weighting:
            return self.weighting.degrees_of_freedom
        return inf if self.clusters is None else self.clusters.number - 1.0

    @property
    def has_independent_observations(self) -> bool:
        """Return whether no cluster holds more than one observation."""
        return self.clusters is None or bool(self.counts_by(self.clusters.codes).max() <= 1)

    def grouped(self, group_of_row: Array, groups: int) -> "SamplingUnits":
        """Return the units whose rows are whole groups of these rows, as random effects make them.

        A group's log-likelihood already holds its rows' weights, so the groups have none. Each is a cluster of its
        own, unless the rows have clusters. Then each group must lie within one.

        Parameters
        ----------
        group_of_row
            Each row's group, from 0, or −1 where it is in none.
        groups
            The number of groups. One that has no rows adds only a constant, and is put in the first cluster.
        """
        if self.clusters is None:
            return SamplingUnits(groups, clusters=Clusters(_UNNAMED_CLUSTER, np.arange(groups)))
        is_in_group = group_of_row >= 0
        codes = np.zeros(groups, int)
        codes[group_of_row[is_in_group]] = self.clusters.codes[is_in_group]
        return SamplingUnits(groups, clusters=Clusters(self.clusters.name, codes))

    # The sandwich covariance.

    def meat(self, likelihood: Density, x: Array, directions: Array, scores: Iterable[ScoreBlock]) -> Array:
        """Return the estimated covariance of the total score at x, along the columns of `directions`.

        Parameters
        ----------
        likelihood
            Without clusters, its terms sum their own products of scores, which is quicker than forming the scores.
        scores
            The rows' weighted derivatives along those directions. They are not read for independent observations.
        """
        if self.weighting:
            parts = self.independent_parts(scores, directions.shape[1])
            return np.asarray(parts.T @ parts)
        if self.clusters is None:
            return np.asarray(directions.T @ likelihood.with_weights(self.weights).score_products(x) @ directions)
        slopes = _summed_by_cluster(scores, self.clusters, directions.shape[1]).slopes
        return np.asarray(slopes @ slopes.T * self.independent_count / self.degrees_of_freedom)

    def independent_parts(self, scores: Iterable[ScoreBlock], dimensions: int) -> Array:
        """Return rows whose products add up to the meat, from the rows' weighted scores along so many directions."""
        if self.weighting:
            by_row = np.zeros((self.length, dimensions))
            for rows, slopes, _ in scores:
                by_row[rows] = slopes.T
            return self.weighting.parts(by_row)
        blocks = [slopes * np.sqrt(copies) for slopes, _, copies in self.independent_scores(scores, dimensions)]
        correction = self.independent_count / self.degrees_of_freedom if self.clusters else 1.0
        return np.asarray(np.hstack(blocks).T * np.sqrt(correction))

    def independent_scores(self, scores: Iterable[ScoreBlock], dimensions: int) -> Iterator[IndependentScores]:
        """Yield the derivatives of each independent unit, from the rows' weighted ones along so many directions."""
        if self.clusters is not None:
            yield _summed_by_cluster(scores, self.clusters, dimensions)
            return
        counts = self.counts
        for rows, slopes, curvatures in scores:
            divisors = np.maximum(counts[rows], 1)  # a row of weight 0 has derivatives of 0
            yield IndependentScores(slopes / divisors, curvatures / divisors, counts[rows])

    # Resampling, and leaving out. Each of these gives the rows new weights.

    def bootstrap_weights(self, rng: np.random.Generator) -> Array:
        """Return the rows' weights in a resample, which draws as many independent units as there are."""
        if self.clusters is not None:
            return np.asarray(_times_drawn(self.clusters.number, rng)[self.clusters.codes] * self.counts)
        if self.weights is None:
            return _times_drawn(self.length, rng)
        total = self.weights.sum()
        return rng.multinomial(round(total), self.weights / total).astype(float)

    def weights_without_rows(self, rows: Array) -> Array:
        """Return the weights with every observation of these rows left out. `rows` is a mask, or positions."""
        weights = self.row_weights.copy()
        weights[rows] = 0.0
        return weights

    def weights_without_observation(self, row: int) -> Array:
        """Return the weights with just one of this row's observations left out."""
        weights = self.counts.copy()
        weights[row] -= 1
        return weights

    # The table with a row for each observation.

    def repeat(self, values: Array) -> Array:
        """Return values whose last axis has one for each row, with one for each observation instead."""
        if not self.has_frequencies:
            return values
        return np.repeat(values, np.round(self.counts).astype(int), axis=-1)

    @property
    def row_of_observation(self) -> Array:
        """Return each observation's row, in ascending order."""
        return self.repeat(np.arange(self.length))

    def sample_observations(self, most: int, rng: np.random.Generator) -> Array:
        """Return, in ascending order, the rows of at most so many observations drawn without replacement."""
        total = round(self.sample_size)
        observations = np.sort(rng.choice(total, min(total, most), replace=False))
        if not self.has_frequencies:
            return observations
        return np.searchsorted(np.cumsum(self.counts), observations, "right")


def _times_drawn(count: int, rng: np.random.Generator) -> Array:
    """Return how often each of so many things comes up in as many draws with replacement."""
    return np.bincount(rng.integers(count, size=count), minlength=count).astype(float)


def _summed_by_cluster(scores: Iterable[ScoreBlock], clusters: Clusters, dimensions: int) -> IndependentScores:
    totals = np.zeros((2, clusters.number, dimensions))
    for rows, slopes, curvatures in scores:
        present, position_of_row = np.unique(clusters.codes[rows], return_inverse=True)
        membership = summing_matrix(position_of_row)
        totals[:, present] += [membership @ slopes.T, membership @ curvatures.T]
    total_slopes, total_curvatures = totals
    return IndependentScores(total_slopes.T, total_curvatures.T, np.ones(clusters.number))
