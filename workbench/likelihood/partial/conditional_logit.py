"""The conditional logit: for each matched set, the probability that its cases are just those, given how many it has.

A set of n rows with m cases has the likelihood

    exp(Σ of η over its cases) / B(m, n),     where B(m, n) = Σ over all choices of m rows of exp(Σ of their η).

The sum is built a row at a time, by B(k, j) = B(k, j − 1) + exp(ηⱼ)·B(k − 1, j − 1) (Gail, Lubin and Rubinstein,
1981), and on the log scale. The gradient of log B is the mean of the chosen rows' total of X, and its Hessian is their
covariance. Each step mixes the choices that take row j with those that do not, so both are updated as a mixture's are.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar, NamedTuple, Self

import numpy as np

from workbench.common.arrays import Array, value_of_each_group
from workbench.likelihood.partial.ranking import Ranking, RepeatedRows, concatenated_ranges
from workbench.likelihood.term import ABSENT, Point, weighted

if TYPE_CHECKING:
    from workbench.likelihood.sampling_units import SamplingUnits

_CELLS_AT_ONCE = 2_000_000  # in the covariances of one batch


class _Batch(NamedTuple):
    """Sets with the same number of cases, which go through the recursion together."""

    sets: Array  # the largest first, so that those which have a j-th row are always the leading ones
    cases: int
    rows_by_position: list[Array]  # the first row of each set, then the second of each that has one, and so on


class _Denominators(NamedTuple):
    """The result of the recursion for a batch. The moments are empty unless they were asked for."""

    logs: Array  # log B, by set and point
    means: Array  # by set and column
    covariances: Array  # by set, column and column


class _BySet(NamedTuple):
    values: Array  # by set and point
    scores: Array  # by set and coefficient
    hessian: Array  # of the weighted sum over the sets


@dataclass(frozen=True, eq=False)
class Matched:
    """The conditional likelihood of matched sets, as a `Ranking` with one value for each set."""

    matrix: Array  # the design less each set's first row, which leaves exact zeros in whatever was matched on
    is_case: Array
    sets: Array  # the set of each row of `matrix`, from 0; or −1 if the row is compared with no other
    length: int  # the number of sets
    of_table_row: Array
    frequencies: Array | None = None  # of the sets
    name: ClassVar[str] = "conditional likelihood"
    is_linear: ClassVar[bool] = False

    @classmethod
    def of(cls, design: Array, is_case: Array, codes: Array, weights: Array | None) -> "Matched":
        """Return the likelihood of a table. A set that is all cases or all controls says nothing, and is left out.

        Parameters
        ----------
        design : array of shape (rows, coefficients)
            It has no intercept.
        is_case : boolean array
        codes : integer array
            The matched set of each row, from 0.
        weights : array or None
            Frequencies. They count whole sets if they never differ within one, and otherwise repeat rows within
            their set.
        """
        is_informative = (np.bincount(codes, is_case) > 0) & (np.bincount(codes, ~is_case) > 0)
        sets = np.where(is_informative, np.cumsum(is_informative) - 1, -1)[codes]
        copies = (sets >= 0).astype(int)
        frequencies = None
        if weights is not None:
            set_weights = value_of_each_group(codes, weights)
            if set_weights is None:
                copies *= weights.astype(int)
            else:
                frequencies = set_weights[is_informative]
        rows = np.repeat(np.arange(len(codes)), copies)
        first_rows = rows[np.unique(sets[rows], return_index=True)[1]]
        matrix = design[rows] - design[first_rows[sets[rows]]]
        return cls(matrix, is_case[rows], sets[rows], len(first_rows), sets, frequencies)

    @property
    def events(self) -> int:
        if self.frequencies is None:
            return int(self.is_case.sum())
        return int(self.frequencies[self.sets[self.is_case]].sum())

    @property
    def hazard_model(self) -> None:
        return None

    def repeated(self, units: "SamplingUnits") -> RepeatedRows:
        """Return the repeated rows. A unit is a whole set here, and each copy of a set is a stratum of its own."""
        copies_of_row = units.counts.astype(int)[self.sets]
        rows = np.repeat(np.arange(len(copies_of_row)), copies_of_row)
        first_copy_of_row = np.cumsum(copies_of_row) - copies_of_row
        copy_numbers = np.arange(len(rows)) - first_copy_of_row[rows]
        _, strata = np.unique(self.sets[rows] + self.length * copy_numbers, return_inverse=True)
        return RepeatedRows(self.matrix[rows], strata, self.is_case[rows], None)

    def has_same_sets(self, other: Ranking) -> bool:
        if not isinstance(other, Matched) or not np.array_equal(self.is_case, other.is_case):
            return False
        # The sets may be numbered in another order. They are the same if the two numberings pair off one to one.
        pairings = len(np.unique(self.sets * other.length + other.sets))
        return pairings == self.length == other.length

    @cached_property
    def _batches(self) -> list[_Batch]:
        used = np.flatnonzero(self.sets >= 0)
        rows = used[np.argsort(self.sets[used], kind="stable")]
        sizes = np.bincount(self.sets[used], minlength=self.length)
        cases = np.bincount(self.sets[used], self.is_case[used], self.length).astype(int)
        starts = np.cumsum(sizes) - sizes
        batches = []
        for count in np.unique(cases[cases > 0]):
            alike = np.flatnonzero(cases == count)
            largest_first = alike[np.argsort(-sizes[alike], kind="stable")]
            cells_per_set = (count + 1) * max(self.matrix.shape[1], 1) ** 2
            step = max(_CELLS_AT_ONCE // cells_per_set, 1)
            for sets in np.split(largest_first, range(step, len(alike), step)):
                rows_by_position = [rows[starts[sets[sizes[sets] > j]] + j] for j in range(sizes[sets[0]])]
                batches.append(_Batch(sets, int(count), rows_by_position))
        return batches

    def _denominators(self, batch: _Batch, eta: Array, order: int) -> _Denominators:
        """Run the recursion. `eta` has a column for each point, and only one if any derivatives are wanted."""
        width = self.matrix.shape[1]
        shape = (len(batch.sets), batch.cases + 1)  # the second axis is k, the number of rows that are chosen
        logs = np.full((*shape, eta.shape[1]), -np.inf)
        logs[:, 0] = 0.0
        means = np.zeros((*shape, width if order > 0 else 0))
        covariances = np.zeros((*shape, width, width if order > 1 else 0))
        for j, rows in enumerate(batch.rows_by_position):
            most_chosen = min(j + 1, batch.cases)
            at_k = np.s_[: len(rows), 1 : most_chosen + 1]
            one_fewer = np.s_[: len(rows), :most_chosen]
            with_row = logs[one_fewer] + eta[rows, None]
            logs[at_k] = np.logaddexp(logs[at_k], with_row)
            if order == 0:
                continue
            share = np.exp(with_row - logs[at_k])  # the probability that row j is among the chosen
            gap = means[one_fewer] + self.matrix[rows, None] - means[at_k]  # between the means with it and without
            if order > 1:
                between = ((1 - share) * gap)[..., None] * gap[..., None, :]
                covariances[at_k] += share[..., None] * (covariances[one_fewer] - covariances[at_k] + between)
            means[at_k] += share * gap
        return _Denominators(logs[:, -1], means[:, -1], covariances[:, -1])

    @cached_property
    def _case_totals(self) -> Array:
        """The sum of the design over the cases of each set."""
        totals = np.zeros((self.length, self.matrix.shape[1]))
        is_counted = self.is_case & (self.sets >= 0)
        np.add.at(totals, self.sets[is_counted], self.matrix[is_counted])
        return totals

    def _by_set(self, x: Array, order: int, weights: Array | None = None) -> _BySet:
        """Return the log probabilities and their derivatives. Those beyond `order` are not to be used."""
        coefficients = np.atleast_2d(x).T  # a column for each point
        eta = self.matrix @ coefficients
        values = self._case_totals @ coefficients
        scores = self._case_totals.copy()
        hessian = np.zeros((len(coefficients), len(coefficients)))
        for batch in self._batches:
            denominators = self._denominators(batch, eta, order)
            values[batch.sets] -= denominators.logs
            if order > 0:
                scores[batch.sets] -= denominators.means
            if order > 1:
                set_weights = None if weights is None else weights[batch.sets]
                hessian -= weighted(denominators.covariances.T, set_weights).sum(axis=-1)
        return _BySet(values, scores, hessian)

    def rows(self, x: Array) -> Array:
        values = self._by_set(x, 0).values
        return values[:, 0] if x.ndim == 1 else values.T

    def evaluate(self, x: Array, order: int, weights: Array | None = None) -> Point:
        values, scores, hessian = self._by_set(x, order, weights)
        value = float(weighted(values[:, 0], weights).sum())
        gradient = weighted(scores.T, weights).sum(axis=1) if order > 0 else ABSENT
        return Point(x, value, gradient, hessian if order > 1 else ABSENT)

    def jacobian(self, x: Array) -> Array:
        return self._by_set(x, 1).scores

    def residuals(self, coefficients: Array) -> Array:
        """Return each set's score, since the sets are independent."""
        return self.jacobian(coefficients)

    def pairs(self) -> tuple[Array, Array]:
        """Return each case, paired with each control of its set."""
        is_used = self.sets >= 0
        cases = np.flatnonzero(self.is_case & is_used)
        controls = np.flatnonzero(~self.is_case & is_used)
        controls = controls[np.argsort(self.sets[controls], kind="stable")]
        starts = np.searchsorted(self.sets[controls], self.sets[cases], "left")
        stops = np.searchsorted(self.sets[controls], self.sets[cases], "right")
        return np.repeat(cases, stops - starts), controls[concatenated_ranges(starts, stops)]

    def directions_singling_out_a_cluster(self, coefficients: Array, clusters: Array, basis: Array) -> Array:
        """Return none, since a set lies within one cluster."""
        return np.empty((basis.shape[1], 0))

    def within(self, labels: Array) -> Self:
        """Return the likelihood without the rows that are alone under their label.

        That is enough, since at most one label in each set has both cases and controls.
        """
        has_company = np.bincount(labels)[labels] > 1
        return replace(self, sets=np.where(has_company, self.sets, -1))

    def with_frequencies(self, weights: Array | None) -> Self:
        return self  # no set enters another's term

    def rebased(self, basis: Array) -> Self:
        return replace(self, matrix=self.matrix @ basis)
