"""A fitted formula's mean on any rows, with its uncertainty. It needs only what a run saves."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from workbench.arrays import Array, Matrix
from workbench.formula.links import LINKS
from workbench.formula.matrix import design_matrix, offset_of
from workbench.formula.terms import Formula
from workbench.formula.variables import Variables


@dataclass(frozen=True, eq=False)
class Rows:
    design: Matrix
    offset: Array


def rows_of(formula: Formula, variables: Variables) -> Rows:
    offset = offset_of(formula.offsets, variables)
    return Rows(
        design_matrix(formula.terms, variables).whole, np.zeros(len(variables.frame)) if offset is None else offset
    )


@dataclass(frozen=True, eq=False)
class Predictor:
    """`point` holds the coefficients and then, in a zero-inflated model, the log of psi."""

    link: str
    inflated: bool
    point: Array
    root: Array  # of its covariance
    flats: Array  # directions that the data did not determine, as columns

    def linear(self, rows: Rows, points: Array) -> Array:
        """The link of the mean, for each row and each of the points' columns."""
        eta = rows.design @ points[: rows.design.shape[1]]
        return np.asarray(eta + points[-1] if self.inflated else eta)

    def mean(self, rows: Rows, points: Array, shift: Array | float = 0.0) -> Array:
        return np.asarray(LINKS[self.link].inverse(self.linear(rows, points) + rows.offset[:, None] + shift))

    def is_determined(self, rows: Rows) -> Array:
        magnitude = self.linear(Rows(abs(rows.design), rows.offset), np.abs(self.flats))
        return np.asarray((np.abs(self.linear(rows, self.flats)) <= 1e-7 * magnitude).all(axis=1))

    def interval(self, rows: Rows, z: float, groups: Sequence[tuple[Array, Array, Array]] = ()) -> Array:
        """The mean and the ends of its Wald interval, built on the link's scale; NaN where the data do not fix it.

        Each random term adds a shift, a part of the root, and a variance of its own.
        """
        eta, root, variance = (
            self.linear(rows, self.point[:, None])[:, 0] + rows.offset,
            self.linear(rows, self.root),
            np.zeros(len(rows.offset)),
        )
        for shift, own_root, own_variance in groups:
            eta, root, variance = eta + shift, root + own_root, variance + own_variance
        error = np.sqrt((root**2).sum(axis=1) + variance)
        return np.where(self.is_determined(rows), LINKS[self.link].inverse(eta + np.outer([0, -z, z], error)), np.nan)
