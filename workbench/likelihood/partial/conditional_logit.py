"""The conditional logit: for each matched set, the chance that its cases are just those, given how many it has.

The sum over all choices is built a row at a time, with the mean and the covariance of the chosen rows' total.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Self

import numpy as np

from workbench.common.arrays import Array, value_of_each_group
from workbench.likelihood.partial.ranking import Ranking
from workbench.likelihood.term import ABSENT, Point, weighted

_CELLS = 2_000_000


@dataclass(frozen=True, eq=False)
class Matched:
    matrix: Array  # less each set's first row, which leaves exact zeros of what was matched on
    is_case: Array
    sets: Array  # of each row, from 0; −1 where it is compared with none
    length: int
    of_table_row: Array
    frequencies: Array | None = None  # of the sets
    name: ClassVar[str] = "conditional likelihood"
    is_linear: ClassVar[bool] = False

    @classmethod
    def of(cls, design: Array, is_case: Array, codes: Array, weights: Array | None) -> "Matched":
        """A set that is all cases or all controls says nothing, and gets no row.

        Weights count whole sets if they never differ within one, and otherwise repeat rows within their set.
        """
        is_mixed = (np.bincount(codes, is_case) > 0) & (np.bincount(codes, ~is_case) > 0)
        sets = np.where(is_mixed, np.cumsum(is_mixed) - 1, -1)[codes]
        of_set = None if weights is None else value_of_each_group(codes, weights)
        repeats = 1 if weights is None or of_set is not None else weights.astype(int)
        rows = np.repeat(np.arange(len(codes)), (sets >= 0) * repeats)
        firsts = rows[np.unique(sets[rows], return_index=True)[1]]
        matrix, frequencies = design[rows] - design[firsts[sets[rows]]], None if of_set is None else of_set[is_mixed]
        return cls(matrix, is_case[rows], sets[rows], len(firsts), sets, frequencies)

    @property
    def events(self) -> int:
        if self.frequencies is None:
            return int(self.is_case.sum())
        return int(self.frequencies[self.sets[self.is_case]].sum())

    def has_same_sets(self, other: Ranking) -> bool:
        if not isinstance(other, Matched) or not np.array_equal(self.is_case, other.is_case):
            return False
        return len(np.unique(self.sets * other.length + other.sets)) == self.length == other.length

    @cached_property
    def _layout(self) -> list[tuple[Array, int, list[Array]]]:
        """Sets with as many cases, the largest first, with the first row of each, the second, and so on."""
        (used,) = np.nonzero(self.sets >= 0)
        rows, found = used[np.argsort(self.sets[used], kind="stable")], []
        sizes, cases = (np.bincount(self.sets[used], w, self.length).astype(int) for w in (None, self.is_case[used]))
        starts = np.cumsum(sizes) - sizes
        for count in np.unique(cases[cases > 0]):
            (alike,) = np.nonzero(cases == count)
            step = max(_CELLS // ((count + 1) * max(self.matrix.shape[1], 1) ** 2), 1)
            for sets in np.split(alike[np.argsort(-sizes[alike], kind="stable")], range(step, len(alike), step)):
                found.append(
                    (sets, int(count), [rows[starts[sets[sizes[sets] > j]] + j] for j in range(sizes[sets[0]])])
                )
        return found

    def _sums(self, eta: Array, order: int) -> Iterator[tuple[Array, Array, Array, Array]]:
        """Some sets; the log of their sum at each point; and at the first point that mean and that covariance."""
        width = self.matrix.shape[1]
        for sets, cases, places in self._layout:
            logs = np.full((len(sets), cases + 1, eta.shape[1]), -np.inf)
            means = np.zeros((len(sets), cases + 1, width * (order > 0)))
            covariances, logs[:, 0] = np.zeros((len(sets), cases + 1, width, width * (order > 1))), 0.0
            for j, rows in enumerate(places):
                own, fewer = (np.s_[: len(rows), k : min(j + 1, cases) + k] for k in (1, 0))
                with_row = logs[fewer] + eta[rows, None]
                logs[own] = np.logaddexp(logs[own], with_row)
                if order:
                    share, gap = np.exp(with_row - logs[own]), means[fewer] + self.matrix[rows, None] - means[own]
                    if order > 1:
                        between = ((1 - share) * gap)[..., None] * gap[..., None, :]
                        covariances[own] += share[..., None] * (covariances[fewer] - covariances[own] + between)
                    means[own] += share * gap
            yield sets, logs[:, -1], means[:, -1], covariances[:, -1]

    @cached_property
    def _of_cases(self) -> Array:
        total, is_used = np.zeros((self.length, self.matrix.shape[1])), self.is_case & (self.sets >= 0)
        np.add.at(total, self.sets[is_used], self.matrix[is_used])
        return total

    def _by_set(self, x: Array, order: int, weights: Array | None = None) -> tuple[Array, Array, Array]:
        points = np.atleast_2d(x).T
        values, scores, hessian = self._of_cases @ points, self._of_cases.copy(), np.zeros((len(points),) * 2)
        for sets, logs, means, covariances in self._sums(self.matrix @ points, order):
            values[sets] -= logs
            scores[sets] -= means if order else 0.0
            if order > 1:
                hessian -= weighted(covariances.T, None if weights is None else weights[sets]).sum(axis=-1)
        return values, scores, hessian

    def rows(self, x: Array) -> Array:
        values = self._by_set(x, 0)[0]
        return values[:, 0] if x.ndim == 1 else values.T

    def evaluate(self, x: Array, order: int, weights: Array | None = None) -> Point:
        values, scores, hessian = self._by_set(x, order, weights)
        gradient = weighted(scores.T, weights).sum(axis=1) if order else ABSENT
        return Point(x, float(weighted(values[:, 0], weights).sum()), gradient, hessian if order > 1 else ABSENT)

    def jacobian(self, x: Array) -> Array:
        return self._by_set(x, 1)[1]

    def residuals(self, coefficients: Array) -> Array:
        return self.jacobian(coefficients)

    def pairs(self) -> tuple[Array, Array]:
        cases, controls = (np.flatnonzero(side & (self.sets >= 0)) for side in (self.is_case, ~self.is_case))
        controls = controls[np.argsort(self.sets[controls], kind="stable")]
        low, high = (np.searchsorted(self.sets[controls], self.sets[cases], side) for side in ("left", "right"))
        picks = np.arange((high - low).sum()) + np.repeat(high - np.cumsum(high - low), high - low)
        return np.repeat(cases, high - low), controls[picks]

    def within(self, labels: Array) -> Self:
        """At most one label of a set has both cases and controls."""
        return replace(self, sets=np.where(np.bincount(labels)[labels] > 1, self.sets, -1))

    def with_frequencies(self, weights: Array | None) -> Self:
        return self  # no set enters another's term

    def rebased(self, basis: Array) -> Self:
        return replace(self, matrix=self.matrix @ basis)
