"""The marginal likelihood by importance sampling, to check Laplace's where too many latents are tied for quadrature."""

import numpy as np
from scipy import sparse
from scipy.special import logsumexp

from workbench.common.arrays import Array, stream
from workbench.likelihood.marginal.laplace import Marginal
from workbench.likelihood.term import Point, weighted

_DRAWS = 2000
_GLANCE = 50
_MOST_CELLS = 60_000_000
_MOST_ERROR = 0.1  # the Monte Carlo standard error of a log-likelihood
_HOPELESS = 3  # times that, as foreseen from the first draws


def by_importance(marginal: Marginal, parameters: Array, seed: int) -> Point | None:
    """Each independent set is integrated on its own, about its mode. None if the error is too large."""
    mode, joint = marginal.mode(parameters), marginal.joint
    if mode is None:
        return None
    of_latent, of_row = marginal.structure.groups
    count = int(np.clip(_MOST_CELLS // joint.length, 200, _DRAWS))
    half = stream(seed, "laplace").standard_normal((count // 2, 1, len(of_latent)))
    z = np.hstack([half, -half]).reshape(-1, len(of_latent))
    points = mode.x + np.pad(mode.factor.correlate(z.T).T, ((0, 0), (marginal.size, 0)))
    by_set = sparse.csr_array((np.ones(len(of_latent)), (of_latent, np.arange(len(of_latent)))))
    logs = (by_set @ (z**2).T).T / 2
    for some, allowed in ((slice(_GLANCE), _HOPELESS**2 * count / _GLANCE), (slice(_GLANCE, None), 1.0)):
        rows = (weighted(joint.rows(point), joint.weights) for point in points[some])
        logs[some] += np.nan_to_num([np.bincount(of_row, own, logs.shape[1]) for own in rows], nan=-np.inf)
        so_far = logs[: some.stop]
        shares = np.exp(so_far - (each := logsumexp(so_far, axis=0)))
        # The variance of the logarithm of each set's mean weight, summed.
        if not ((shares**2).sum(axis=0) - 1 / len(shares)).sum() < allowed * _MOST_ERROR**2:
            return None
    # Fisher's identity: the gradient is the posterior mean of the joint density's.
    gradients = (
        joint.with_weights(joint.frequencies * share[of_row]).evaluate(x, 1).gradient[: marginal.size]
        for x, share in zip(points, shares, strict=True)
    )
    value = (each - np.log(len(z))).sum() + (np.log(2 * np.pi) - mode.factor.log_pivots).sum() / 2
    return Point(parameters, float(value), sum(gradients, np.zeros(marginal.size)))
