"""What Cox's likelihood and the conditional logit have in common, and how either becomes a term of a model.

Both depend on the coefficients β only through differences between rows' linear predictors, (xᵢ − xⱼ)ᵀβ, and both rise
as the rows with events are ranked above the rows that they are compared with. A `Ranking` is such a likelihood as a
function of β. A `PartialTerm` composes it with the map from the model's parameters to β.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, ClassVar, NamedTuple, Protocol, Self

import numpy as np
from scipy import sparse

from workbench.common.arrays import Array, Matrix
from workbench.common.threads import in_parallel
from workbench.likelihood.rowwise.composed import Composed
from workbench.likelihood.term import Point, Quantity, weighted

if TYPE_CHECKING:
    from workbench.likelihood.partial.cox import Cox
    from workbench.likelihood.partial.follow_up import FollowUp
    from workbench.likelihood.sampling_units import SamplingUnits

_CELLS_AT_ONCE = 500_000  # rows × points


class RepeatedRows(NamedTuple):
    """The rows that a partial likelihood compares, each repeated by its frequency, as they are for drawing outcomes."""

    matrix: Array
    strata: Array  # from 0; a row is compared only with those of its own stratum or matched set
    is_event: Array
    follow_up: "FollowUp | None"  # where the events have an order in time


class Ranking(Quantity, Protocol):
    """Log probabilities of who had the events, as functions of the coefficients of a design with no intercept."""

    name: ClassVar[str]  # what the likelihood is called in a report

    @property
    def matrix(self) -> Matrix:
        """The design, shifted in a way that leaves the likelihood as it is."""

    @property
    def events(self) -> int:
        """The number of events or cases, counted by their frequencies."""

    @property
    def of_table_row(self) -> Array:
        """For each row of the table, the index of the log probability that it belongs to, or −1 if there is none."""

    @property
    def hazard_model(self) -> "Cox | None":
        """What gives the baseline hazard that this likelihood leaves out, or None if its events have no times."""

    def repeated(self, units: "SamplingUnits") -> RepeatedRows:
        """Return the rows, each repeated as often as these units count it."""

    def has_same_sets(self, other: "Ranking") -> bool:
        """Return whether the two compare the same events with the same rows, so that their values are comparable."""

    def residuals(self, coefficients: Array) -> Array:
        """Return the score residuals, for a sandwich: each unit's whole part in the score."""

    def pairs(self) -> tuple[Array, Array]:
        """Return pairs of rows of `matrix`, as an array of the first of each pair and an array of the second.

        The likelihood never falls along a direction that keeps each first row's predictor at or above its second's.
        The search for infinite estimates takes the pairs as its constraints.
        """

    def directions_singling_out_a_cluster(self, coefficients: Array, clusters: Array, basis: Array) -> Array:
        """Return the combinations of the basis's columns that only compare one cluster with the others in its sets.

        That cluster's residuals do not quite sum to zero along them, but only because risk sets change with time. So
        they look like a small variance, where there is no estimate of one. `clusters` has a code for each unit, and
        `basis` has independent directions in which the data inform the coefficients.
        """

    def within(self, labels: Array) -> Self:
        """Return the likelihood in which rows are compared only if they share a label."""

    def with_frequencies(self, weights: Array | None) -> Self:
        """Return the likelihood in which the rows count with these frequencies in the sets that they belong to."""


def concatenated_ranges(starts: Array, stops: Array) -> Array:
    """Return the integers from each start up to its stop, laid end to end."""
    lengths = stops - starts
    return np.asarray(np.arange(lengths.sum()) + np.repeat(stops - np.cumsum(lengths), lengths))


@dataclass(frozen=True, eq=False)
class PartialTerm:
    """A partial or conditional likelihood as a `Term`: a function of the model's parameters x."""

    ranking: Ranking
    coefficients: Quantity  # β, as a function of x
    is_linear: ClassVar[bool] = False

    @property
    def length(self) -> int:
        return self.ranking.length

    def _batches(self, points: Array) -> list[Array]:
        """Return the coefficients at these points, in batches that are small enough to evaluate at once."""
        coefficients = self.coefficients.rows(points)
        step = max(_CELLS_AT_ONCE // self.ranking.matrix.shape[0], 1)
        return [coefficients[start : start + step] for start in range(0, len(coefficients), step)]

    def rows(self, x: Array) -> Array:
        if x.ndim == 1:
            return self.ranking.rows(self.coefficients.rows(x))
        return np.vstack([self.ranking.rows(batch) for batch in self._batches(x)])

    def totals(self, points: Array, weights: Array | None = None) -> Array:
        def batch_totals(coefficients: Array) -> Array:
            return np.asarray(weighted(self.ranking.rows(coefficients), weights).sum(axis=1))

        return np.concatenate(list(in_parallel(batch_totals, self._batches(points))))

    def evaluate(self, x: Array, order: int, weights: Array | None = None) -> Point:
        return Composed(self.ranking, self.coefficients).evaluate(x, order, weights)

    def jacobian(self, x: Array) -> Array:
        return Composed(self.ranking, self.coefficients).jacobian(x)

    def sparse_jacobian(self, x: Array) -> Matrix:
        return sparse.csr_array(self.jacobian(x))

    def along(self, x: Array, directions: Array) -> Iterator[tuple[slice, Array, Array]]:
        """Yield the score residuals along each direction, and their squares.

        The information does not divide into one share for each row, so the squares stand in for the curvatures.
        """
        residuals = self.ranking.residuals(self.coefficients.rows(x))
        slopes = (residuals @ (self.coefficients.jacobian(x) @ directions)).T
        yield slice(0, self.length), slopes, slopes**2

    def score_products(self, x: Array, weights: Array | None = None) -> Array:
        residuals = self.ranking.residuals(self.coefficients.rows(x))
        jacobian = self.coefficients.jacobian(x)
        return np.asarray(jacobian.T @ np.dot(weighted(residuals.T, weights), residuals) @ jacobian)

    def with_outcome(self, outcome: Array) -> Self:
        raise NotImplementedError("New outcomes make new sets, and so need a new ranking.")

    def rebased(self, basis: Array) -> Self:
        return replace(self, coefficients=self.coefficients.rebased(basis))
