"""This module works out coordinates z in which the Laplace approximation of a posterior is a standard normal.

For the parameters, x = mode + R·z, where R is a covariance factor at the mode. That does for NUTS what a dense mass
matrix would, without the long warm-up that it takes to learn one.

No linear map will do for latent variables, whose spread depends on the parameters. They get the map that
`coordinates.HierarchyMap` describes, whose slopes are central differences along the columns of R. It is a cheap
relative of the Laplace transport map of Osmundsen, Kleppe and Liesenfeld (2021): no mode is sought during sampling.
Whatever the map, the draws are exact, since its Jacobian is allowed for.
"""

import numpy as np

from workbench.common.arrays import Array
from workbench.likelihood.marginal.laplace import Marginal
from workbench.likelihood.marginal.sparse_cholesky import Cholesky, Eliminated
from workbench.likelihood.model import CompiledModel
from workbench.likelihood.term import Point
from workbench.optimize.curvature import Curvature
from workbench.posterior.samplers.coordinates import FactorBlock, Frame, HierarchyMap, LatentFactor, LinearMap

_DIFFERENCE_STEP = 1e-3  # in standard deviations
_MOST_DENSE_LATENTS = 1500  # beyond which their correlations are ignored
_DENSE_SHARE = 0.1  # of a matrix's entries, above which a dense product is the quicker
_FEW_PARAMETERS = 12  # beyond which only the bounded ones are taken to move the latents' precision
_LEAST_SHARE = 1e-4  # of a latent's precision that each source gives, so that its log is finite

# The rows of what `_conditional_summary` returns.
_POPULATION, _SHIFT, _LOG_PRIOR_PRECISION, _LOG_DATA_PRECISION = range(4)
_LOG_PRECISIONS = slice(_LOG_PRIOR_PRECISION, None)


def whitened(model: CompiledModel, modes: list[Point]) -> Frame | None:
    """Return coordinates that whiten the posterior about the first mode, or None if it cannot be done.

    Without latents, chains start in every mode, so that R-hat shows whether they can pass between them.
    """
    if not modes:
        return None
    x = modes[0].x
    covariance_factor = Curvature.at(modes[0]).covariance_factor
    marginal = model.laplace()
    if marginal is None:
        starts = [np.linalg.solve(covariance_factor, mode.x - x) for mode in modes]
        return Frame(LinearMap(x, covariance_factor), starts)
    coordinate_map = _hierarchy_map(marginal, x, covariance_factor)
    if coordinate_map is None:
        return None
    return Frame(coordinate_map, [np.zeros(len(model.start))])


def _hierarchy_map(marginal: Marginal, x: Array, covariance_factor: Array) -> HierarchyMap | None:
    """Return the map about the parameters x, or None unless the latents have a mode there and close by."""
    marginal.evaluate(x, 0)  # so that each search starts from the mode here
    mode = marginal.mode(x)
    if mode is None:
        return None
    summary = _conditional_summary(marginal, x)
    slopes = _summary_slopes(marginal, x, covariance_factor)
    if not np.isfinite(summary).all() or not np.isfinite(slopes).all():
        return None
    if len(x) > _FEW_PARAMETERS:
        by_parameter = slopes[_LOG_PRECISIONS] @ np.linalg.inv(covariance_factor)
        slopes[_LOG_PRECISIONS] = (by_parameter * marginal.model.bounded) @ covariance_factor

    log_precision = np.logaddexp(*summary[_LOG_PRECISIONS])
    shares = np.exp(summary[_LOG_PRECISIONS] - log_precision)
    log_precision_slopes = np.einsum("kj,kjp->jp", shares, slopes[_LOG_PRECISIONS])
    # pull = shift · (a + b) / √(b / b₀), differentiated by the product rule
    shift = summary[_SHIFT]
    pull_slopes = slopes[_SHIFT] + shift[:, None] * (log_precision_slopes - slopes[_LOG_DATA_PRECISION] / 2)
    return HierarchyMap(
        parameters=LinearMap(x, covariance_factor),
        population=LinearMap(summary[_POPULATION], slopes[_POPULATION]),
        pull=LinearMap(shift, pull_slopes),
        log_prior_precision=LinearMap(summary[_LOG_PRIOR_PRECISION] - log_precision, slopes[_LOG_PRIOR_PRECISION]),
        log_data_precision=LinearMap(summary[_LOG_DATA_PRECISION] - log_precision, slopes[_LOG_DATA_PRECISION]),
        latent_factor=_latent_factor(mode.factor),
    )


def _conditional_summary(marginal: Marginal, x: Array) -> Array:
    """Return four rows that describe each latent given the parameters x. They are NaN if the latents have no mode.

    The rows are its mode with no data; how far the data shift that; and the logs of the precision that its own
    distribution gives, and of that which the data add.
    """
    diagonal = marginal.structure.pattern.diagonal
    mode = marginal.mode(x)
    if mode is None:
        return np.full((4, len(diagonal)), np.nan)
    without_data = marginal.reweighted(x, data=0.0, distribution=1.0)
    precision = 1 / mode.factor.inverse[diagonal]
    if without_data is None:
        population = prior_precision = np.zeros(len(precision))
    else:
        population = without_data.x[len(x) :]
        prior_precision = 1 / without_data.factor.inverse[diagonal]
    prior_share = np.clip(prior_precision / precision, _LEAST_SHARE, 1 - _LEAST_SHARE)
    shift = mode.x[len(x) :] - population
    return np.array([population, shift, np.log(prior_share * precision), np.log((1 - prior_share) * precision)])


def _summary_slopes(marginal: Marginal, x: Array, directions: Array) -> Array:
    """Return the derivative of `_conditional_summary` along each column of `directions`, on a last axis."""
    differences = []
    for direction in directions.T:
        above = _conditional_summary(marginal, x + _DIFFERENCE_STEP * direction)
        below = _conditional_summary(marginal, x - _DIFFERENCE_STEP * direction)
        differences.append(above - below)
    return np.asarray(np.stack(differences, -1) / (2 * _DIFFERENCE_STEP))


def _latent_factor(cholesky: Cholesky) -> LatentFactor:
    """Return the latents' covariance factor as plain arrays, with a block for each stage of their elimination."""
    size = cholesky.pattern.size
    if not isinstance(cholesky, Eliminated):
        if size <= _MOST_DENSE_LATENTS:
            dense_factor = cholesky.correlate(np.eye(size))
        else:
            dense_factor = cholesky.inverse[cholesky.pattern.diagonal] ** 0.5
        return LatentFactor(dense_factor, (), np.arange(size))

    rest = _latent_factor(cholesky.rest)
    multipliers = cholesky.multipliers[:, np.argsort(rest.order)]
    scales = cholesky.pivots**-0.5
    if multipliers.nnz > _DENSE_SHARE * np.prod(multipliers.shape):
        block = FactorBlock(scales, multipliers.toarray(), None)
    else:
        entries = multipliers.tocoo()
        block = FactorBlock(scales, entries.data, entries.coords)
    order = np.empty(size, int)
    order[cholesky.stage.rest] = rest.order
    order[cholesky.stage.chosen] = len(rest.order) + np.arange(len(scales))
    return LatentFactor(rest.dense_factor, (*rest.blocks, block), order)
