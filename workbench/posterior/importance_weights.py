"""Pareto-smoothed importance sampling (Vehtari and others, 2024), for many sets of weights at once.

The tail is fitted by Zhang and Stephens's (2009) method, in which θ = −k/σ is averaged over a grid.
"""

import numpy as np

from workbench.common.arrays import Array

_LEAST_TAIL = 5
_SHRINKAGE = 10  # draws' worth, toward k = ½


def smoothed(log_ratios: Array) -> tuple[Array, float]:
    """Log weights that sum to one, and their tail index k."""
    log_weights, ks = smoothed_rows(log_ratios[None])
    return log_weights[0], float(ks[0])


def smoothed_rows(log_ratios: Array) -> tuple[Array, Array]:
    """Each row by itself. k is 0 where the largest ratios are all alike, and NaN where too many are for a fit."""
    logs = np.maximum(log_ratios - log_ratios.max(axis=1, keepdims=True), -700.0)
    count, ks = logs.shape[1], np.zeros(len(logs))
    if (length := int(3 * np.sqrt(count)) if count > 225 else count // 5) >= _LEAST_TAIL:
        places = np.argpartition(logs, count - length - 1, axis=1)[:, count - length - 1 :]
        places = np.take_along_axis(places, np.take_along_axis(logs, places, 1).argsort(axis=1), 1)
        largest = np.take_along_axis(logs, places, 1)
        threshold, tail = np.exp(largest[:, :1]), largest[:, 1:]
        with np.errstate(all="ignore"):
            ks, scales = _generalised_pareto(np.exp(tail) - threshold)
            levels = -np.log1p(-(np.arange(length) + 0.5) / length)
            fitted = np.log(threshold + scales[:, None] * np.expm1(ks[:, None] * levels) / ks[:, None])
        np.put_along_axis(logs, places[:, 1:], np.where(np.isfinite(fitted), np.minimum(fitted, 0.0), tail), 1)
        ks[tail[:, 0] == tail[:, -1]] = 0.0
    logs -= np.log(np.exp(logs).sum(axis=1, keepdims=True))
    return logs, ks


def _generalised_pareto(excesses: Array) -> tuple[Array, Array]:
    """The shape and the scale of each ascending row."""
    length = excesses.shape[1]
    quartile, nodes = excesses[:, [int(length / 4 + 0.5) - 1]], 30 + int(np.sqrt(length))
    grid = 1 / excesses[:, -1:] + (1 - np.sqrt(nodes / (np.arange(nodes) + 0.5))) / (3 * quartile)
    shapes = np.log1p(-grid[..., None] * excesses[:, None]).mean(axis=2)
    logliks = length * (np.log(-grid / shapes) - shapes - 1)
    weights = np.exp(logliks - logliks.max(axis=1, keepdims=True))
    theta = np.vecdot(weights, grid) / weights.sum(axis=1)
    shape = np.log1p(-theta[:, None] * excesses).mean(axis=1)
    shape[quartile[:, 0] <= excesses[:, 0]] = np.nan
    return (length * shape + _SHRINKAGE / 2) / (length + _SHRINKAGE), -shape / theta
