"""The log posterior at thousands of proposals, without a pass over every row for each."""

from dataclasses import dataclass

import numpy as np

from workbench.arrays import Array
from workbench.density.density import Density
from workbench.density.expansion import Expansion
from workbench.density.term import Point
from workbench.inference.curvature import Curvature
from workbench.posterior.proposal import Scored

_MANY_ROWS = 2000
_TOLERANCE = 0.01  # of the log posterior at the worst of the points, which is far below a draw's Monte Carlo error
_LOOSE = 3  # times the usual row's uncertainty


@dataclass(frozen=True, eq=False)
class Expanded:
    """Most rows by their series, and the rest of the posterior as it is."""

    series: Expansion
    rest: Density

    def totals(self, points: Array) -> Array:
        return np.asarray(self.series.totals(points) + self.rest.totals(points))


def quick_to_score(likelihood: Density, prior: Density, mode: Point) -> Scored:
    root = Curvature.at(mode).root
    if likelihood.length < _MANY_ROWS or not (likelihood.row_terms or likelihood.partial) or root.shape[1] < len(root):
        return likelihood + prior
    if likelihood.row_terms and (is_loose := _loose_rows(likelihood, root)).any():
        prior += likelihood.take(np.flatnonzero(is_loose))
        likelihood = likelihood.with_weights(likelihood.frequencies * ~is_loose)
    return Expanded(Expansion(likelihood, mode.x, root, _TOLERANCE), prior)


def _loose_rows(likelihood: Density, root: Array) -> Array:
    """Those whose predictor the posterior leaves far less sure than most, as in a rare level."""
    moves, found = np.random.default_rng(0).standard_normal((12, len(root))) @ root.T, []
    for term in likelihood.row_terms:
        is_loose = np.zeros(term.length, bool)
        for design in (design for design in term.designs if not design.shared):
            origin = design(0 * moves[0])
            variances = sum((design(move) - origin) ** 2 for move in moves)
            is_loose |= variances > _LOOSE**2 * np.median(variances)
        found.append(is_loose)
    return np.concatenate(found)
