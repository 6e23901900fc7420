"""The log posterior at thousands of proposals, without a pass over every row for each."""

from dataclasses import dataclass

import numpy as np

from workbench.common.arrays import Array
from workbench.likelihood.density import Density
from workbench.likelihood.rowwise.taylor import MOST_COORDINATES, Expansion, reach_of
from workbench.likelihood.term import Point
from workbench.optimize.curvature import Curvature
from workbench.posterior.samplers.loose_rows import loose_rows
from workbench.posterior.samplers.proposal import Scored

_MANY_ROWS = 2000
_MARGIN = 4  # standard deviations, since a row's own is known only roughly
_TOLERANCE = 0.01  # of the log posterior at the worst of the points, which is far below a draw's Monte Carlo error


@dataclass(frozen=True, eq=False)
class Expanded:
    """Most rows by their series, and the rest of the posterior as it is."""

    series: Expansion
    rest: Density

    def totals(self, points: Array) -> Array:
        return np.asarray(self.series.totals(points) + self.rest.totals(points))


def quick_to_score(likelihood: Density, prior: Density, mode: Point) -> Scored:
    root = Curvature.at(mode).covariance_factor
    is_large = likelihood.length >= _MANY_ROWS and likelihood.has_fast_derivatives
    if not is_large or root.shape[1] < len(root) or len(root) > MOST_COORDINATES:
        return likelihood + prior
    reach = reach_of(len(root)) + _MARGIN
    if likelihood.is_rowwise and (is_loose := loose_rows(likelihood, mode.x, root, reach)).any():
        if is_loose.mean() > 0.5:
            return likelihood + prior
        prior += likelihood.take(np.flatnonzero(is_loose))
        likelihood = likelihood.with_weights(likelihood.frequencies * ~is_loose)
    return Expanded(Expansion(likelihood, mode.x, root, _TOLERANCE), prior)
