"""The sandwich (HC0): a variance from how the scores really vary, and not from how the model says they do."""

from dataclasses import dataclass, replace
from math import inf
from typing import NamedTuple

import numpy as np

from workbench.common.arrays import Array
from workbench.inference.mle.maximum import Maximum
from workbench.inference.uncertainty import Uncertainty
from workbench.likelihood.model import CompiledModel

_NO_SPREAD = 1e-9  # of the scores, where the model expects 1
_ALL = 1e-6  # of the information, left to the other clusters


@dataclass(frozen=True, eq=False)
class Sandwich:
    """In units of the model's own root, so that it serves whatever function of the fit that root is mapped to."""

    covariance_factor: Array
    inestimable: Array  # where it rests on rows or clusters that the fit reproduces: those cannot vary
    df: float = inf

    def of(self, by_model: Uncertainty) -> Uncertainty:
        return replace(
            by_model,
            covariance_factor=by_model.covariance_factor @ self.covariance_factor,
            inestimable=by_model.covariance_factor @ self.inestimable,
            df=self.df,
        )


def cluster_of_units(model: CompiledModel) -> Array | None:  # UNTIL CONVERTED
    clusters = model.scored_units.clusters
    return None if clusters is None else clusters.codes


def sandwich_at(maximum: Maximum) -> Sandwich | None:
    """It needs independent units, which a Potential has not summed."""
    model, factor = maximum.model, maximum.covariance_factor
    if not model.has_rows:
        return None
    if maximum.is_at_barrier:
        # The scores there do not sum to zero. Under clusters the model's own tests must still not take its place.
        everywhere = np.eye(factor.shape[1])
        return Sandwich(everywhere, inestimable=everywhere) if model.units.clusters else None
    remaining = maximum.remaining_model
    meat = remaining.scored_units.meat(
        remaining.likelihood, maximum.x, factor, remaining.unit_scores(maximum.x, factor)
    )
    units = model.scored_units
    if not np.isfinite(meat).all() or units.independent_count < 2:
        return None
    variances, axes = np.linalg.eigh(meat)
    is_empty = variances < _NO_SPREAD
    inestimable = axes[:, is_empty]
    # Scores that sum to zero span only so many directions. That alone spoils no one standard error.
    clusters = units.clusters
    if clusters and model.kind.sums_rows and 0 < is_empty.sum() <= len(meat) - units.degrees_of_freedom:
        inestimable = np.hstack(
            [_owned_directions(maximum, clusters.codes == cluster) for cluster in range(clusters.number)]
        )
    return Sandwich(axes * np.sqrt(np.where(is_empty, 0.0, variances)), inestimable, units.degrees_of_freedom)


def _owned_directions(maximum: Maximum, rows: Array) -> Array:
    """Those in which these rows hold all the information, as a clinic's do on its own coefficient."""
    hessian = maximum.remaining_model.likelihood.sum_over(rows).evaluate(maximum.x, 2).hessian
    shares, axes = np.linalg.eigh(-maximum.covariance_factor.T @ hessian @ maximum.covariance_factor)
    return np.asarray(axes[:, np.abs(shares - 1) < _ALL])


class Footing(NamedTuple):
    """What the sandwich variance of each of some quantities rests on."""

    units: Array  # so many of equal weight would carry its information as evenly
    df: Array  # Satterthwaite's, from how unevenly the squared scores fall


def footing(maximum: Maximum, gradients: Array) -> Footing:
    whitened = gradients @ maximum.covariance_factor
    directions = maximum.covariance_factor @ (whitened / np.linalg.norm(whitened, axis=1, keepdims=True)).T
    model = maximum.remaining_model
    scores = model.unit_scores(maximum.x, directions)
    sums, count = np.zeros((4, len(gradients))), 0.0
    for slopes, curvatures, copies in model.scored_units.independent_scores(scores, len(gradients)):
        squares, shares = slopes**2, np.abs(curvatures)
        sums = sums + [part @ copies for part in (squares, squares**2, shares, shares**2)]
        count += copies.sum()
    unevenness = np.maximum(sums[1] / sums[0] ** 2 - 1 / count, 2 / count)
    return Footing(sums[2] ** 2 / sums[3], 2 / unevenness)
