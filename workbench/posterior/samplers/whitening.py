"""Coordinates in which the Laplace approximation of a posterior is a standard normal."""

import numpy as np

from workbench.common.arrays import Array
from workbench.likelihood.marginal.laplace import Marginal
from workbench.likelihood.marginal.sparse_cholesky import Cholesky, Eliminated
from workbench.likelihood.model import CompiledModel
from workbench.likelihood.term import Point
from workbench.optimize.curvature import Curvature
from workbench.posterior.samplers.coordinates import Frame, Hierarchy, Level, Linear, Scatter

_STEP = 1e-3  # standard deviations
_MOST_DENSE = 1500  # latents
_DENSE_SHARE = 0.1
_FEW_PARAMETERS = 12  # beyond which only the bounded ones are taken for spreads
_LEAST_SHARE = 1e-4  # of a latent's precision


def whitened(model: CompiledModel, modes: list[Point]) -> Frame | None:
    """Chains start in every mode, so that R-hat shows whether they can pass between them."""
    if not modes:
        return None
    x, root = modes[0].x, Curvature.at(modes[0]).covariance_factor
    if (marginal := model.laplace()) is None:
        return Frame(Linear(x, root), [np.linalg.solve(root, mode.x - x) for mode in modes])
    axes = _hierarchy(marginal, x, root)
    return None if axes is None else Frame(axes, [np.zeros(len(model.start))])


def _hierarchy(marginal: Marginal, x: Array, root: Array) -> Hierarchy | None:
    marginal.evaluate(x, 0)
    if (mode := marginal.mode(x)) is None:
        return None
    here = _given(marginal, x)
    slopes = np.stack([_given(marginal, x + _STEP * move) - _given(marginal, x - _STEP * move) for move in root.T], -1)
    slopes /= 2 * _STEP
    if not np.isfinite(here).all() or not np.isfinite(slopes).all():
        return None
    if len(x) > _FEW_PARAMETERS:
        slopes[2:] = slopes[2:] @ np.linalg.inv(root) * marginal.model.bounded @ root
    (population, gap, log_own, log_added), log_whole = map(Linear, here, slopes), np.logaddexp(*here[2:])
    of_whole = np.einsum("kj,kjp->jp", np.exp(here[2:] - log_whole), slopes[2:])
    return Hierarchy(
        Linear(x, root),
        population,
        Linear(gap.origin, slopes[1] + gap.origin[:, None] * (of_whole - slopes[3] / 2)),
        log_own._replace(origin=log_own.origin - log_whole),
        log_added._replace(origin=log_added.origin - log_whole),
        _scatter(mode.factor),
    )


def _given(marginal: Marginal, x: Array) -> Array:
    """The latents' mode with no data; its move with them; and the logs of their own precision and the data's."""
    diagonal, mode = marginal.structure.pattern.diagonal, marginal.mode(x)
    if mode is None:
        return np.full((4, len(diagonal)), np.nan)
    alone, whole = marginal.reweighted(x, 0.0, 1.0), 1 / mode.factor.inverse[diagonal]
    centre, own = (alone.x[len(x) :], 1 / alone.factor.inverse[diagonal]) if alone else np.zeros((2, len(whole)))
    share = np.clip(own / whole, _LEAST_SHARE, 1 - _LEAST_SHARE)
    return np.array([centre, mode.x[len(x) :] - centre, np.log(share * whole), np.log((1 - share) * whole)])


def _scatter(factor: Cholesky) -> Scatter:
    if not isinstance(factor, Eliminated):
        size = factor.pattern.size
        root = factor.correlate(np.eye(size)) if size <= _MOST_DENSE else factor.inverse[factor.pattern.diagonal] ** 0.5
        return Scatter(root, (), np.arange(size))
    rest, matrix = _scatter(factor.rest), factor.multipliers
    matrix, scales = matrix[:, np.argsort(rest.order)], factor.pivots**-0.5
    if matrix.nnz > _DENSE_SHARE * np.prod(matrix.shape):
        level = Level(scales, matrix.toarray(), None)
    else:
        entries = matrix.tocoo()
        level = Level(scales, entries.data, entries.coords)
    order = np.empty(factor.pattern.size, int)
    order[factor.level.rest], order[factor.level.chosen] = rest.order, len(rest.order) + np.arange(len(scales))
    return Scatter(rest.root, (*rest.levels, level), order)
