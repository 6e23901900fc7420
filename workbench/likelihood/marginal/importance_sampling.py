"""The marginal likelihood by importance sampling, to check Laplace's where the sets are too large for quadrature.

The proposal is Laplace's own gaussian, u = û + R·z with R·Rᵀ = (−∂²f/∂u²)⁻¹, drawn in antithetic pairs ±z. Each
independent set of q latents is integrated on its own:

    L = (2π)^(q/2) · det R · mean of exp(f(θ, u) + ½ zᵀz).

By Fisher's identity, the gradient of log L is the mean of ∂f/∂θ under the normalised weights. See Skaug (2002),
Automatic differentiation to facilitate maximum likelihood estimation in nonlinear random effects models.

Where the data say much about the latents, that mean is far too noisy to place a maximum. So a control variate is added.
By Stein's identity, ∂f/∂u·g + div g has the mean zero for any smooth g(u). Here g is how a draw moves with θ when the
proposal follows the mode û and the covariance Σ:

    g = dû/dθ + ½ dΣ/dθ·Σ⁻¹·(u − û).

The sum has no variance if f is quadratic in u, and is then Laplace's own gradient.
"""

from collections.abc import Callable
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np
from scipy.special import logsumexp, softmax

from workbench.common.arrays import Array, random_stream
from workbench.common.threads import in_parallel
from workbench.likelihood.marginal.laplace import LOG_2PI, Marginal, Mode
from workbench.likelihood.rowwise.row_term import RowTerm
from workbench.likelihood.term import Point, Term, summing_matrix, weighted

_FEWEST_DRAWS = 200
_MOST_DRAWS = 2000
_MOST_CELLS = 60_000_000  # rows × draws
_CELLS_IN_BLOCK = 200_000
_LONG_TABLE = 16_000  # rows
_IMPOSSIBLE = -1e300  # a log weight
_PILOT_DRAWS = 50
_MOST_ERROR = 0.1  # the Monte Carlo standard error of the log-likelihood
_HOPELESS = 3  # the work is abandoned if the pilot draws foretell so many times that error


@runtime_checkable
class _SharesWork(Protocol):
    """A term that has its own way with many points whose first `size` coordinates are the same."""

    def rows_sharing_parameters(self, points: Array, size: int) -> Array: ...

    def gradients_sharing_parameters(self, points: Array, size: int, weights: Array) -> tuple[Array, Array]: ...


class _Block(NamedTuple):
    """Some draws from the proposal, in antithetic pairs."""

    points: Array
    log_weights: Array  # by draw and set


class _Moments(NamedTuple):
    """Weighted sums over draws."""

    by_parameters: Array  # of ∂f/∂θ
    by_latents: Array  # of ∂f/∂u
    products: Array  # of Σ·∂f/∂u·(u − û)ᵀ, on the structure's pattern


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

    def moments_of(block: _Block) -> _Moments:
        return _moments(marginal, mode, block.points, np.exp(block.log_weights - log_totals))

    by_block = _for_each(marginal, moments_of, blocks)
    means = _Moments(*(np.sum(parts, axis=0) for parts in zip(*by_block, strict=True)))
    gradient = means.by_parameters
    if (log_weights > _IMPOSSIBLE).all():  # Stein's identity fails where the density drops to zero
        by_hessian = (mode.factor.inverse + means.products) / 2
        gradient = gradient + marginal.implicit_gradient(mode, by_hessian, means.by_latents)
    return Point(parameters, float(value), gradient)


def _for_each[T, R](marginal: Marginal, work: Callable[[T], R], items: list[T]) -> list[R]:
    """Return `work` of each item, in threads unless a term is a graph, or so long that it uses threads itself."""
    if marginal.joint.is_rowwise and marginal.joint.length < _LONG_TABLE:
        return list(in_parallel(work, items))
    return [work(item) for item in items]


def _draw(marginal: Marginal, mode: Mode, pairs: int, rng: np.random.Generator) -> list[_Block]:
    """Return so many pairs of draws, in blocks that are small enough for the processor's cache."""
    joint = marginal.joint
    of_latent, of_row = marginal.structure.sets
    latents_by_set = summing_matrix(of_latent)
    rows_by_set = summing_matrix(of_row)
    rows_by_set.resize(latents_by_set.shape[0], joint.length)
    pairs_in_block = max(1, _CELLS_IN_BLOCK // (2 * joint.length))

    def block_from(normals: Array) -> _Block:
        z = normals.T
        moves = mode.factor.correlate(z).T
        points = np.tile(mode.x, (2 * len(moves), 1))
        points[0::2, marginal.size :] += moves
        points[1::2, marginal.size :] -= moves
        rows = weighted(np.hstack([_rows_at(term, points, marginal.size) for term in joint.terms]), joint.weights)
        log_joint = np.nan_to_num(rows_by_set @ rows.T, nan=-np.inf)
        log_proposal = np.repeat(latents_by_set @ z**2, 2, axis=1) / -2
        return _Block(points, (log_joint - log_proposal).T)

    normals = rng.standard_normal((pairs, len(of_latent)))
    return _for_each(marginal, block_from, np.split(normals, range(pairs_in_block, pairs, pairs_in_block)))


def _rows_at(term: Term, points: Array, size: int) -> Array:
    """Return a term's rows at each point."""
    if isinstance(term, RowTerm):
        return term.rows(points)
    if isinstance(term, _SharesWork):
        return term.rows_sharing_parameters(points, size)
    return np.array([term.rows(point) for point in points])


def _moments(marginal: Marginal, mode: Mode, points: Array, shares: Array) -> _Moments:
    """Return what these draws add to the weighted means, given each one's share of each set's integral."""
    size, pattern = marginal.size, marginal.structure.pattern
    of_row = marginal.structure.sets.of_row
    by_parameters = np.zeros(size)
    by_latents = np.zeros((len(points), pattern.size))
    first = 0
    for term, row_weights in marginal.joint.parts():
        weights = weighted(shares[:, of_row[first : first + term.length]], row_weights)
        first += term.length
        in_parameters, in_latents = _gradients(term, points, size, weights)
        by_parameters += in_parameters
        by_latents += in_latents

    solved = mode.factor.solve(np.ascontiguousarray(by_latents.T))
    moves = np.ascontiguousarray((points - mode.x)[:, size:].T)
    return _Moments(by_parameters, by_latents.sum(axis=0), pattern.of_outer_products(solved, moves))


def _gradients(term: Term, points: Array, size: int, weights: Array) -> tuple[Array, Array]:
    """Return a term's gradient in the parameters, summed over the points, and that in the latents at each point.

    `weights` has a weight for each point and row.
    """
    if isinstance(term, RowTerm):
        gradients = _rowwise_gradients(term, points, weights)
    elif isinstance(term, _SharesWork):
        return term.gradients_sharing_parameters(points, size, weights)
    else:
        gradients = np.array([term.evaluate(x, 1, of_x).gradient for x, of_x in zip(points, weights, strict=True)])
    return gradients[:, :size].sum(axis=0), gradients[:, size:]


def _rowwise_gradients(term: RowTerm, points: Array, weights: Array) -> Array:
    """Return a row term's gradient at each point, with a weight for each point and row."""
    gradients = np.zeros(points.shape[::-1])
    slopes = term.differentiate(term.predictors(points), tuple((index,) for index in range(len(term.designs))))
    for design, of_predictor in zip(term.designs, slopes, strict=True):
        by_row = weighted(of_predictor, weights).T
        for block in design.blocks:
            gradients[block.columns] += block.matrix.T @ (by_row.sum(axis=0)[None] if block.shared else by_row)
    return gradients.T


def _variance_of_estimate(shares: Array) -> float:
    """Return the variance of the estimated log-likelihood, given the normalised weights by draw and set."""
    return float(((shares**2).sum(axis=0) - 1 / len(shares)).sum())
