"""The sandwich (HC0): a variance from how the scores really vary, and not from how the model says they do."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from math import inf
from typing import NamedTuple

import numpy as np
from scipy import sparse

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


def cluster_of_units(model: CompiledModel) -> Array | None:
    """The cluster of each of the criterion's independent units. None where each row stands alone."""
    if model.criterion.sums_rows:
        return model.clusters.codes if model.clusters else None
    units = model.criterion.units(model)
    if model.clusters is None:
        return np.arange(units.max() + 1)
    found = np.zeros(units.max() + 1, int)
    found[units] = model.clusters.codes
    return found


def sandwich_at(maximum: Maximum) -> Sandwich | None:
    """It needs independent units, which a Potential has not summed."""
    model = maximum.model
    if not model.has_rows:
        return None
    if maximum.is_at_barrier:
        # The scores there do not sum to zero. Under clusters the model's own tests must still not take its place.
        everywhere = np.eye(maximum.covariance_factor.shape[1])
        return Sandwich(everywhere, inestimable=everywhere) if model.clusters else None
    if (clusters := cluster_of_units(model)) is None:
        count, df = model.likelihood.total_weight, inf
        meat = (
            maximum.covariance_factor.T
            @ maximum.remaining_likelihood.score_products(maximum.x)
            @ maximum.covariance_factor
        )
    else:
        count = clusters.max() + 1
        df, ((scores, _, _),) = count - 1.0, _blocks(maximum, maximum.covariance_factor)
        meat = scores @ scores.T * count / df
    if not np.isfinite(meat).all() or count < 2:
        return None
    variances, axes = np.linalg.eigh(meat)
    is_empty = variances < _NO_SPREAD
    blind = axes[:, is_empty]
    # Scores that sum to zero span at most count − 1 directions. That alone spoils no one standard error.
    if clusters is not None and model.criterion.sums_rows and 0 < is_empty.sum() <= len(meat) - (count - 1):
        blind = np.hstack([_owned_directions(maximum, clusters == cluster) for cluster in range(int(count))])
    return Sandwich(axes * np.sqrt(np.where(is_empty, 0.0, variances)), blind, df)


def _owned_directions(maximum: Maximum, rows: Array) -> Array:
    """Those in which these rows hold all the information, as a clinic's do on its own coefficient."""
    whole = maximum.remaining_likelihood
    own = whole.take(np.flatnonzero(rows)) if whole.row_terms else whole.with_weights(whole.frequencies * rows)
    shares, axes = np.linalg.eigh(
        -maximum.covariance_factor.T @ own.evaluate(maximum.x, 2).hessian @ maximum.covariance_factor
    )
    return np.asarray(axes[:, np.abs(shares - 1) < _ALL])


class Footing(NamedTuple):
    """What the sandwich variance of each of some quantities rests on."""

    units: Array  # so many of equal weight would carry its information as evenly
    df: Array  # Satterthwaite's, from how unevenly the squared scores fall


def footing(maximum: Maximum, gradients: Array) -> Footing:
    whitened = gradients @ maximum.covariance_factor
    directions = maximum.covariance_factor @ (whitened / np.linalg.norm(whitened, axis=1, keepdims=True)).T
    sums, count = np.zeros((4, len(gradients))), 0.0
    for slopes, shares, repeats in _blocks(maximum, directions):
        squares, shares = (slopes / np.maximum(repeats, 1)) ** 2, np.abs(shares) / np.maximum(repeats, 1)
        sums, count = (
            sums + [part @ repeats for part in (squares, squares**2, shares, shares**2)],
            count + repeats.sum(),
        )
    unevenness = np.maximum(sums[1] / sums[0] ** 2 - 1 / count, 2 / count)
    return Footing(sums[2] ** 2 / sums[3], 2 / unevenness)


def _blocks(maximum: Maximum, directions: Array) -> Iterator[tuple[Array, Array, Array]]:
    """Slopes and curvatures along the directions, by row or by cluster, with how many like units each stands for."""
    model = replace(maximum.model, likelihood=maximum.remaining_likelihood)
    blocks, frequencies = model.criterion.unit_scores(model, maximum.x, directions), model.likelihood.frequencies
    if (clusters := cluster_of_units(model)) is None:
        yield from ((slopes, shares, frequencies[rows]) for rows, slopes, shares in blocks)
        return
    totals = np.zeros((2, clusters.max() + 1, directions.shape[1]))
    for units, *derivatives in blocks:
        present, places = np.unique(clusters[units], return_inverse=True)
        adding = sparse.csr_array((np.ones(len(units)), (places, np.arange(len(units)))))
        totals[:, present] += [adding @ values.T for values in derivatives]
    yield totals[0].T, totals[1].T, np.ones(totals.shape[1])
