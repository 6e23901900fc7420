"""The marginal likelihood by importance sampling, to check Laplace's where the sets are too large for quadrature.

The proposal is Laplace's own gaussian, u = û + R·z with R·Rᵀ = (−∂²f/∂u²)⁻¹, drawn in antithetic pairs ±z. Each
independent set of q latents is integrated on its own:

    L = (2π)^(q/2) · det R · mean of exp(f(θ, u) + ½ zᵀz).

By Fisher's identity, the gradient of log L is the mean of ∂f/∂θ under the normalised weights. See Skaug (2002),
Automatic differentiation to facilitate maximum likelihood estimation in nonlinear random effects models.
"""

import numpy as np
from scipy.special import logsumexp

from workbench.common.arrays import Array, random_stream
from workbench.likelihood.marginal.laplace import LOG_2PI, Marginal
from workbench.likelihood.term import Point, summing_matrix, weighted

_FEWEST_DRAWS = 200
_MOST_DRAWS = 2000
_MOST_CELLS = 60_000_000  # rows × draws
_PILOT_DRAWS = 50
_MOST_ERROR = 0.1  # the Monte Carlo standard error of the log-likelihood
_HOPELESS = 3  # the work is abandoned if the pilot draws foretell so many times that error


def by_importance(marginal: Marginal, parameters: Array, seed: int) -> Point | None:
    """Return the marginal log-likelihood and its gradient, or None if there is no mode or the error is too large."""
    mode = marginal.mode(parameters)
    if mode is None:
        return None
    joint = marginal.joint
    of_latent, of_row = marginal.structure.sets
    count = int(np.clip(_MOST_CELLS // joint.length, _FEWEST_DRAWS, _MOST_DRAWS))
    half = random_stream(seed, "laplace").standard_normal((count // 2, 1, len(of_latent)))
    z = np.hstack([half, -half]).reshape(-1, len(of_latent))
    points = mode.x + np.pad(mode.factor.correlate(z.T).T, ((0, 0), (marginal.size, 0)))
    sum_by_set = summing_matrix(of_latent)
    log_weights = (sum_by_set @ (z**2).T).T / 2  # by draw and set; the joint density is still to be added

    def joint_by_set(draws: Array) -> Array:
        rows = (weighted(joint.rows(point), joint.weights) for point in draws)
        return np.nan_to_num([np.bincount(of_row, values, log_weights.shape[1]) for values in rows], nan=-np.inf)

    pilot = log_weights[:_PILOT_DRAWS]
    pilot += joint_by_set(points[:_PILOT_DRAWS])
    pilot_shares = np.exp(pilot - logsumexp(pilot, axis=0))
    if not _variance_of_estimate(pilot_shares) < _HOPELESS**2 * count / _PILOT_DRAWS * _MOST_ERROR**2:
        return None

    log_weights[_PILOT_DRAWS:] += joint_by_set(points[_PILOT_DRAWS:])
    log_totals = logsumexp(log_weights, axis=0)
    shares = np.exp(log_weights - log_totals)
    if not _variance_of_estimate(shares) < _MOST_ERROR**2:
        return None

    value = (log_totals - np.log(len(z))).sum() + (LOG_2PI - mode.factor.log_pivots).sum() / 2
    gradient = np.zeros(marginal.size)
    for point, set_shares in zip(points, shares, strict=True):
        reweighted = joint.with_weights(joint.row_weights * set_shares[of_row])
        gradient += reweighted.evaluate(point, 1).gradient[: marginal.size]
    return Point(parameters, float(value), gradient)


def _variance_of_estimate(shares: Array) -> float:
    """Return the variance of the estimated log-likelihood, given the normalised weights by draw and set."""
    return float(((shares**2).sum(axis=0) - 1 / len(shares)).sum())
