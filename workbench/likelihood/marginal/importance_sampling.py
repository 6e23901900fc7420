"""The marginal likelihood by importance sampling, to check Laplace's where the sets are too large for quadrature.

The proposal is Laplace's own gaussian, u = û + R·z with R·Rᵀ = (−∂²f/∂u²)⁻¹, drawn in antithetic pairs ±z. Each
independent set of q latents is integrated on its own:

    L = (2π)^(q/2) · det R · mean of exp(f(θ, u) + ½ zᵀz).

By Fisher's identity, the gradient of log L is the mean of ∂f/∂θ under the normalised weights. See Skaug (2002),
Automatic differentiation to facilitate maximum likelihood estimation in nonlinear random effects models.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp, softmax

from workbench.common.arrays import Array, random_stream
from workbench.likelihood.marginal.laplace import LOG_2PI, Marginal, Mode
from workbench.likelihood.rowwise.row_term import RowTerm
from workbench.likelihood.term import Point, Term, summing_matrix, weighted

_FEWEST_DRAWS = 200
_MOST_DRAWS = 2000
_MOST_CELLS = 60_000_000  # rows × draws
_CELLS_IN_BLOCK = 200_000
_PILOT_DRAWS = 50
_MOST_ERROR = 0.1  # the Monte Carlo standard error of the log-likelihood
_HOPELESS = 3  # the work is abandoned if the pilot draws foretell so many times that error


class _Block(NamedTuple):
    """Some draws from the proposal, in antithetic pairs."""

    points: Array
    log_weights: Array  # by draw and set


def by_importance(marginal: Marginal, parameters: Array, seed: int) -> Point | None:
    """Return the marginal log-likelihood and its gradient, or None if there is no mode or the error is too large."""
    mode = marginal.mode(parameters)
    if mode is None:
        return None
    count = int(np.clip(_MOST_CELLS // marginal.joint.length, _FEWEST_DRAWS, _MOST_DRAWS))
    rng = random_stream(seed, "laplace")

    blocks = _draw(marginal, mode, _PILOT_DRAWS // 2, rng)
    pilot_shares = softmax(np.vstack([block.log_weights for block in blocks]), axis=0)
    if not _variance_of_estimate(pilot_shares) < _HOPELESS**2 * count / _PILOT_DRAWS * _MOST_ERROR**2:
        return None

    blocks += _draw(marginal, mode, (count - _PILOT_DRAWS) // 2, rng)
    log_weights = np.vstack([block.log_weights for block in blocks])
    log_totals = logsumexp(log_weights, axis=0)
    if not _variance_of_estimate(np.exp(log_weights - log_totals)) < _MOST_ERROR**2:
        return None

    value = (log_totals - np.log(len(log_weights))).sum() + (LOG_2PI - mode.factor.log_pivots).sum() / 2
    gradient = np.zeros(marginal.size)
    for block in blocks:
        gradient += _weighted_gradient(marginal, block.points, np.exp(block.log_weights - log_totals))
    return Point(parameters, float(value), gradient)


def _draw(marginal: Marginal, mode: Mode, pairs: int, rng: np.random.Generator) -> list[_Block]:
    """Return so many pairs of draws, in blocks that are small enough for the processor's cache."""
    joint = marginal.joint
    of_latent, of_row = marginal.structure.sets
    latents_by_set = summing_matrix(of_latent)
    rows_by_set = summing_matrix(of_row)
    rows_by_set.resize(latents_by_set.shape[0], joint.length)
    pairs_in_block = max(1, _CELLS_IN_BLOCK // (2 * joint.length))
    blocks = []
    for first in range(0, pairs, pairs_in_block):
        z = rng.standard_normal((min(pairs_in_block, pairs - first), len(of_latent))).T
        moves = mode.factor.correlate(z).T
        points = np.tile(mode.x, (2 * len(moves), 1))
        points[0::2, marginal.size :] += moves
        points[1::2, marginal.size :] -= moves
        rows = weighted(np.hstack([_rows_at(term, points) for term in joint.terms]), joint.weights)
        log_joint = np.nan_to_num(rows_by_set @ rows.T, nan=-np.inf)
        log_proposal = np.repeat(latents_by_set @ z**2, 2, axis=1) / -2
        blocks.append(_Block(points, (log_joint - log_proposal).T))
    return blocks


def _rows_at(term: Term, points: Array) -> Array:
    """Return a term's rows at each point. A general term takes them one by one, which needs no further compilation."""
    if isinstance(term, RowTerm):
        return term.rows(points)
    return np.array([term.rows(point) for point in points])


def _weighted_gradient(marginal: Marginal, points: Array, shares: Array) -> Array:
    """Return the sum over the points of the joint density's gradient in the parameters, each set's times its share."""
    size, joint = marginal.size, marginal.joint
    of_row = marginal.structure.sets.of_row
    gradient = np.zeros(size)
    first = 0
    for term, row_weights in joint.parts():
        weights = weighted(shares[:, of_row[first : first + term.length]], row_weights)
        first += term.length
        if isinstance(term, RowTerm):
            gradient += _rowwise_gradient(term, points, weights, size)
        else:
            for point, of_point in zip(points, weights, strict=True):
                gradient += term.evaluate(point, 1, of_point).gradient[:size]
    return gradient


def _rowwise_gradient(term: RowTerm, points: Array, weights: Array, size: int) -> Array:
    """Return a row term's gradient in the first `size` coordinates, summed with a weight for each point and row."""
    with_parameters = [index for index, design in enumerate(term.designs) if design.columns[0] < size]
    if not with_parameters:
        return np.zeros(size)
    gradient = np.zeros(points.shape[1])
    slopes = term.differentiate(term.predictors(points), tuple((index,) for index in with_parameters))
    for index, of_predictor in zip(with_parameters, slopes, strict=True):
        by_row = weighted(of_predictor, weights).sum(axis=0)
        for block in term.designs[index].blocks:
            gradient[block.columns] += block.weighted_sum(by_row)
    return gradient[:size]


def _variance_of_estimate(shares: Array) -> float:
    """Return the variance of the estimated log-likelihood, given the normalised weights by draw and set."""
    return float(((shares**2).sum(axis=0) - 1 / len(shares)).sum())
