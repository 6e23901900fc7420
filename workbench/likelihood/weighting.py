"""Weights that say how much of a population each row stands for, and the variance of a total under them.

Such a weight is no count, so the weighted log-likelihood is no likelihood, and its curvature gives no variance. Every
estimate is instead a total to first order, Σᵢ uᵢ, where uᵢ is row i's weighted score or its influence. A `Weighting`
turns those uᵢ into independent *parts* zₖ, such that Σₖ zₖzₖᵀ estimates the total's covariance. That one step serves a
model's sandwich, a crude mean and a score test alike.

In a survey (Binder, 1983), a part is the sum over one sampling unit, less the mean of those sums in its stratum, times
√(G/(G − 1)) for the stratum's G units. The units are taken to be drawn with replacement.

Under propensity weights (Lunceford and Davidian, 2004), wᵢ is one over the fitted chance of row i's own exposure. With
sᵢ the row's score in that model and I its information, ∂ log wᵢ/∂α = −sᵢ. So the two models' equations together give
the parts uᵢ − (Σⱼ uⱼsⱼᵀ) I⁻¹ sᵢ.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from math import inf
from typing import ClassVar, Literal, Self

import numpy as np

from workbench.common.arrays import Array
from workbench.likelihood.term import summing_matrix


@dataclass(frozen=True, eq=False)
class Weighting(ABC):
    """The weights of the rows that are analysed, which may be only some of a sample.

    Attributes
    ----------
    sample_weights
        Those of the whole sample, on any scale. Only the analysed rows need have one.
    rows
        The positions in the sample of the rows that are analysed. The others add zero to every total.
    """

    sample_weights: Array
    rows: Array
    kind: ClassVar[Literal["sampling", "propensity"]]

    @property
    def weights(self) -> Array:
        """Return the analysed rows' weights, scaled to a mean of 1 so that their own scale changes nothing."""
        weights = self.sample_weights[self.rows]
        return np.asarray(weights / weights.mean())

    def of_rows(self, positions: Array) -> Self:
        """Return the weighting of some of the analysed rows, within the same sample."""
        return replace(self, rows=self.rows[positions])

    @property
    @abstractmethod
    def clusters(self) -> Array | None:
        """Return each analysed row's cluster, from 0, or None if each is sampled on its own."""

    @property
    @abstractmethod
    def degrees_of_freedom(self) -> float:
        """Return those of the t and F distributions that go with its variances."""

    @abstractmethod
    def parts(self, contributions: Array) -> Array:
        """Return the independent parts of some totals, as rows, given what each analysed row adds to each total.

        The contributions have a column for each total, and already hold the rows' weights.
        """

    def standard_error(self, contributions: Array) -> float:
        """Return the standard error of one total, given what each analysed row adds to it."""
        return float(np.linalg.norm(self.parts(contributions[:, None])))


@dataclass(frozen=True, eq=False)
class SurveyDesign(Weighting):
    """A stratified sample of clusters or of single rows. Every stratum has two sampling units or more."""

    unit_of_row: Array  # for each row of the sample, its sampling unit, from 0
    stratum_of_unit: Array  # from 0
    is_clustered: bool
    kind = "sampling"

    @property
    def clusters(self) -> Array | None:
        return _renumbered(self.unit_of_row[self.rows]) if self.is_clustered else None

    @property
    def degrees_of_freedom(self) -> float:
        """Return the units less the strata, among those that hold an analysed row (Korn and Graubard, 1999)."""
        units = np.unique(self.unit_of_row[self.rows])
        return float(len(units) - len(np.unique(self.stratum_of_unit[units])))

    def parts(self, contributions: Array) -> Array:
        strata = self.stratum_of_unit
        totals = _summed(contributions, self.unit_of_row[self.rows], len(strata))
        sizes = np.bincount(strata)[:, None]
        means = summing_matrix(strata) @ totals / sizes
        return np.asarray((totals - means[strata]) * np.sqrt(sizes / (sizes - 1))[strata])


@dataclass(frozen=True, eq=False)
class PropensityWeights(Weighting):
    """Inverse-probability weights, from a model of the exposure that was fitted to the whole sample."""

    scores: Array  # of that model, for each row of the sample, in coordinates in which its information is I
    cluster_of_row: Array | None  # for each row of the sample, from 0
    kind = "propensity"

    @property
    def clusters(self) -> Array | None:
        return None if self.cluster_of_row is None else _renumbered(self.cluster_of_row[self.rows])

    @property
    def degrees_of_freedom(self) -> float:
        return inf if self.clusters is None else float(self.clusters.max())

    def parts(self, contributions: Array) -> Array:
        by_row = -self.scores @ (self.scores[self.rows].T @ contributions)
        by_row[self.rows] += contributions
        if self.cluster_of_row is None:
            return np.asarray(by_row)
        by_cluster = summing_matrix(self.cluster_of_row) @ by_row
        return np.asarray(by_cluster * np.sqrt(len(by_cluster) / (len(by_cluster) - 1)))


def kish_effective_size(weights: Array) -> float:
    """Return (Σ w)² / Σ w²: so many rows of equal weight would give a mean as precise (Kish, 1965)."""
    return float(weights.sum() ** 2 / (weights @ weights))


def _renumbered(codes: Array) -> Array:
    return np.unique(codes, return_inverse=True)[1]


def _summed(values: Array, codes: Array, count: int) -> Array:
    """Return the sum of the rows that have each of so many codes, some of which no row may have."""
    totals = summing_matrix(codes) @ values
    return np.pad(totals, ((0, count - len(totals)), (0, 0)))
