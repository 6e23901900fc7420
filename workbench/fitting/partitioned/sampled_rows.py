"""The first pass of a fit. It gives the whole table's derivatives at a start, and draws a weighted sample of its rows.

A row's chance of being drawn grows with its influence on the estimates, so a small level is taken whole, and so are
rare events. Half of every chance is the same for all rows. A row's weight is one over its chance, and is then
raked so that the sample has the table's information on each coordinate (Deville and Särndal, 1992).
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from workbench.common.arrays import Array, Matrix, random_stream
from workbench.data.readers.parquet import StoredRows
from workbench.fitting.partitioned.passes import Part, Passes, added_points
from workbench.formula.language.variables import Variables
from workbench.formula.partitions.partition_rows import uniform_numbers
from workbench.formula.regression import Regression
from workbench.likelihood.density import Density
from workbench.likelihood.rowwise.linear_predictor import dense
from workbench.likelihood.term import Point
from workbench.optimize.curvature import Curvature

_PROBES = 6  # random directions, along which influence is measured
_RAKINGS = 4
_MOST_TILT = 1.0  # of a log weight, in one raking
_COORDINATES_AT_ONCE = 50


class Sample(NamedTuple):
    """A regression on some rows, whose weights make them stand for the table."""

    regression: Regression
    is_certain: Array  # whether each row was sure to be drawn, and so stands only for itself


class _Drawn(NamedTuple):
    sums: Point
    rows: StoredRows
    chances: Array


@dataclass(frozen=True, eq=False)
class _Drawer:
    x: Array
    probes: Array  # columns, each of which is one standard error long in every direction, on average
    size: int
    rows: int
    witnesses: Array
    seed: int

    def __call__(self, part: Part) -> _Drawn:
        likelihood, batch = part.model.likelihood, part.batch
        influence = np.zeros(likelihood.length)  # which adds up to the number of parameters, over the table
        for rows, slopes, curvatures in likelihood.along(self.x, self.probes):
            influence[rows] = (slopes**2 / likelihood.row_weights[rows] + np.abs(curvatures)).mean(axis=0) / 2
        chances = np.minimum(self.size / 2 * (1 / self.rows + np.nan_to_num(influence) / len(self.x)), 1.0)
        positions = batch.stored.positions[batch.fitted]
        chances[np.isin(positions, self.witnesses)] = 1.0
        is_drawn = uniform_numbers(positions, self.seed, "influential rows") < chances
        return _Drawn(likelihood.evaluate(self.x, 2), batch.stored.take(batch.fitted[is_drawn]), chances[is_drawn])


def first_pass(passes: Passes, start: Array, covariance_factor: Array, seed: int) -> tuple[Point, Sample]:
    """Return the log-likelihood at the start, and the sample. The factor is a rough one, of the table's covariance."""
    table, source = passes.table, passes.source
    signs = random_stream(seed, "probes of influence").choice([-1.0, 1.0], (covariance_factor.shape[1], _PROBES))
    size = len(table.sample.positions)
    drawer = _Drawer(start, covariance_factor @ signs, size, table.rows, table.witnesses, seed)
    total, stored, chances = None, [], []
    for drawn in passes.each(drawer, "maximum likelihood"):
        total = added_points(total, drawn.sums) if total else drawn.sums
        stored.append(drawn.rows)
        chances.append(drawn.chances)

    rows = source.rows.batch_of(StoredRows.joined(stored), source.learnt.memory).variables
    assert rows and total
    all_chances = np.concatenate(chances)
    weights = (1.0 if rows.weights is None else rows.weights) / all_chances
    weighted = Variables(rows.frame, rows.memory, rows.where, learning=False, weights=weights)
    return total, Sample(source.regression_on(weighted), all_chances == 1)


def raked(likelihood: Density, is_certain: Array, whole: Point) -> Density:
    """Return the sample's likelihood under weights with which its Hessian has nearly the whole table's diagonal."""
    information = _information(likelihood, whole.x)
    if not np.isfinite(information.sum()):
        return likelihood
    per_weight = information / likelihood.row_weights
    factors = np.ones(likelihood.length)
    for _ in range(_RAKINGS):
        shortfalls = -whole.hessian.diagonal() - information @ factors
        slopes = Curvature(dense((information * (factors * ~is_certain)) @ per_weight.T))
        tilts = slopes.covariance @ shortfalls @ per_weight * ~is_certain
        factors *= np.exp(np.clip(tilts, -_MOST_TILT, _MOST_TILT))
    return likelihood.with_weights(likelihood.row_weights * factors)


def _information(likelihood: Density, x: Array) -> Matrix:
    """Return each row's, by coordinate and row. It is sparse if there are many coordinates, as of a factor's levels."""
    if len(x) <= _COORDINATES_AT_ONCE:
        return np.hstack([block.curvatures for block in likelihood.along(x, np.eye(len(x)))])
    by_coordinates = [
        sparse.hstack([sparse.csr_array(block.curvatures) for block in likelihood.along(x, directions)])
        for directions in np.array_split(np.eye(len(x)), 1 + len(x) // _COORDINATES_AT_ONCE, axis=1)
    ]
    return sparse.vstack(by_coordinates, format="csr")
