"""Importance weights: how efficient they are, when to trust them, and their Pareto smoothing.

Draws from q stand for p when each has the weight w = p/q. A few very large weights make any estimate noisy. So the
largest are replaced by the quantiles of a generalised Pareto distribution that is fitted to them, whose shape k also
tells how heavy their tail is. See Vehtari, Simpson, Gelman, Yao and Gabry (2024), Pareto smoothed importance sampling.

The tail is fitted by the method of Zhang and Stephens (2009), which averages θ = −k/σ over a grid. ArviZ does the same
for one set of weights at a time. Here many sets are smoothed at once, since cross-validation has one for each row.
"""

import numpy as np

from workbench.common.arrays import Array

HIGH_K = 0.7  # from which even smoothed weights are unreliable
LEAST_EFFICIENCY = 0.1

_HARMLESS_WEIGHT = 10  # times the mean. If none is larger, the shape of the tail does not matter
_LARGEST_SHARE = 0.004  # of the total weight, that one draw may have
_LEAST_LOG_WEIGHT = -700.0  # so that no weight underflows to zero
_SHORTEST_TAIL = 5  # draws, to which a distribution is fitted
_SHRINKAGE = 10  # draws' worth of a prior that pulls k toward ½


def efficiency(log_weights: Array) -> float:
    """Return Kish's effective sample size, (Σw)² / Σw², as a share of the draws. It is 0 where that is undefined."""
    weights = np.exp(log_weights - log_weights.max())
    return float(np.nan_to_num(weights.sum() ** 2 / (weights @ weights) / len(weights)))


def weights_are_sound(log_weights: Array) -> bool:
    """Return whether the weights are efficient and have no heavy tail, the sign of mass that is rarely proposed."""
    if not np.isfinite(log_weights.max()) or efficiency(log_weights) < LEAST_EFFICIENCY:
        return False
    largest_over_mean = 1 / np.exp(log_weights - log_weights.max()).mean()
    if largest_over_mean < _HARMLESS_WEIGHT:
        return True
    _, k = pareto_smoothed(log_weights)
    return bool(k < HIGH_K and largest_over_mean < _LARGEST_SHARE * len(log_weights))


def pareto_smoothed(log_ratios: Array) -> tuple[Array, float]:
    """Return the logs of smoothed weights that sum to one, and the shape k of their tail."""
    log_weights, ks = pareto_smoothed_rows(log_ratios[None])
    return log_weights[0], float(ks[0])


def pareto_smoothed_rows(log_ratios: Array) -> tuple[Array, Array]:
    """Smooth each row of log importance ratios by itself.

    Returns
    -------
    log_weights
        The weights of each row sum to one.
    ks
        The shape of each row's tail. It is 0 where the largest ratios are all alike, or the draws are too few to have
        a tail. It is NaN where too many of the largest are alike for a fit.
    """
    log_weights = np.maximum(log_ratios - log_ratios.max(axis=1, keepdims=True), _LEAST_LOG_WEIGHT)
    count = log_weights.shape[1]
    tail_length = min(int(3 * np.sqrt(count)), count // 5)
    ks = _smooth_tails(log_weights, tail_length) if tail_length >= _SHORTEST_TAIL else np.zeros(len(log_weights))
    log_weights -= np.log(np.exp(log_weights).sum(axis=1, keepdims=True))
    return log_weights, ks


def _smooth_tails(log_weights: Array, length: int) -> Array:
    """Replace the `length` largest values of each row in place, and return each row's k. A row's maximum must be 0."""
    # The tail in ascending order, after the one value below it, which is its threshold.
    first = log_weights.shape[1] - length - 1
    places = np.argpartition(log_weights, first, axis=1)[:, first:]
    places = np.take_along_axis(places, np.take_along_axis(log_weights, places, 1).argsort(axis=1), 1)
    largest = np.take_along_axis(log_weights, places, 1)
    threshold = np.exp(largest[:, :1])
    tail = largest[:, 1:]

    with np.errstate(all="ignore"):
        ks, scales = _fit_generalised_pareto(np.exp(tail) - threshold)
        exponential_quantiles = -np.log1p(-(np.arange(length) + 0.5) / length)
        fitted = np.log(threshold + scales[:, None] * np.expm1(ks[:, None] * exponential_quantiles) / ks[:, None])
    # No weight may pass the largest raw one, and a tail that could not be fitted stays as it is.
    smoothed_tail = np.where(np.isfinite(fitted), np.minimum(fitted, 0.0), tail)
    np.put_along_axis(log_weights, places[:, 1:], smoothed_tail, 1)
    ks[tail[:, 0] == tail[:, -1]] = 0.0
    return ks


def _fit_generalised_pareto(excesses: Array) -> tuple[Array, Array]:
    """Return the shape k and the scale σ for each ascending row of excesses over a threshold."""
    length = excesses.shape[1]
    first_quartile = excesses[:, [int(length / 4 + 0.5) - 1]]
    nodes = 30 + int(np.sqrt(length))
    grid = 1 / excesses[:, -1:] + (1 - np.sqrt(nodes / (np.arange(nodes) + 0.5))) / (3 * first_quartile)

    # Given θ, the best k has a closed form. Each θ of the grid is weighted by its profile likelihood.
    shapes = np.log1p(-grid[..., None] * excesses[:, None]).mean(axis=2)
    logliks = length * (np.log(-grid / shapes) - shapes - 1)
    weights = np.exp(logliks - logliks.max(axis=1, keepdims=True))
    theta = np.vecdot(weights, grid) / weights.sum(axis=1)

    shape = np.log1p(-theta[:, None] * excesses).mean(axis=1)
    shape[first_quartile[:, 0] <= excesses[:, 0]] = np.nan  # a quarter of the tail is tied
    shrunk_shape = (length * shape + _SHRINKAGE / 2) / (length + _SHRINKAGE)
    return shrunk_shape, -shape / theta
