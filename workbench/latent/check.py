"""The marginal likelihood more exactly, for any graph, to check Laplace's: by quadrature, or by importance sampling."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.special import logsumexp

from workbench.arrays import Array, stream
from workbench.density.term import weighted
from workbench.latent.laplace import Marginal
from workbench.latent.rules import rule
from workbench.latent.sets import places_in_sets

_NODES = {1: 25, 2: 11, 3: 7}  # by the number of latents that are tied together
_DRAWS = 2000
_MOST_CELLS = 60_000_000
_MOST_ERROR = 0.1  # the Monte Carlo standard error of a log-likelihood


@dataclass(frozen=True, eq=False)
class Integral:
    method: str
    value: float
    gradient: Array
    is_sound: bool


def integral(marginal: Marginal, parameters: Array, seed: int) -> Integral | None:
    """Each independent set of latents is integrated on its own, about its mode and with its own curvature."""
    mode, joint = marginal.mode(parameters), marginal.joint
    if mode is None:
        return None
    if marginal.is_gaussian(mode):
        exact = marginal.evaluate(parameters, 1)
        return Integral("the exact gaussian integral", exact.value, exact.gradient, True)
    of_latent, of_row = marginal.structure.groups
    sizes = np.bincount(of_latent)
    largest = int(sizes.max())
    if by_quadrature := largest in _NODES:
        nodes, log_weights = rule(_NODES[largest], largest)
        z = nodes[:, places_in_sets(of_latent)]
    else:
        half = stream(seed, "laplace").standard_normal(
            (int(np.clip(_MOST_CELLS // joint.length, 200, _DRAWS)) // 2, len(of_latent))
        )
        z, log_weights = np.vstack([half, -half]), np.full(2 * len(half), -np.log(2 * len(half)))
    points = mode.x + np.pad(mode.factor.correlate(z.T).T, ((0, 0), (marginal.size, 0)))
    by_set = sparse.csr_array((np.ones(len(of_latent)), (of_latent, np.arange(len(of_latent)))))
    totals = np.array([np.bincount(of_row, weighted(joint.rows(point), joint.weights), len(sizes)) for point in points])
    logs = np.nan_to_num(totals, nan=-np.inf) + (by_set @ (z**2).T).T / 2 + log_weights[:, None]
    each = logsumexp(logs, axis=0)
    shares = np.exp(logs - each)
    # The variance of the logarithm of each set's mean weight, summed.
    is_sound = by_quadrature or bool(((shares**2).sum(axis=0) - 1 / len(points)).sum() < _MOST_ERROR**2)
    # Fisher's identity: the gradient is the posterior mean of the joint density's.
    gradients = (
        joint.with_weights(joint.frequencies * share[of_row]).evaluate(x, 1).gradient
        for x, share in zip(points, shares, strict=True)
    )
    return Integral(
        "adaptive Gauss-Hermite quadrature" if by_quadrature else "importance sampling",
        float(each.sum() + (np.log(2 * np.pi) - mode.factor.log_pivots).sum() / 2),
        sum((gradient[: marginal.size] for gradient in gradients) if is_sound else (), np.zeros(marginal.size)),
        is_sound,
    )
