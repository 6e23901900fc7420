"""Transforms that learn from the fitted rows, as R defines them. Each gives what it learnt, and then applies that."""

import numpy as np
from scipy.interpolate import BSpline

from workbench.common.arrays import Array

_HEAP = 0.05  # the share of the rows that have one value


def weighted_quantiles(x: Array, weights: Array | None, shares: Array) -> Array:
    """R's default quantiles of the values, each repeated by its weight."""
    if weights is None:
        return np.asarray(np.quantile(x, shares))
    order = np.argsort(x)
    ends, position = np.cumsum(weights[order]), shares * (weights.sum() - 1)
    below, above = (x[order][np.searchsorted(ends, rank, "right")] for rank in (np.floor(position), np.ceil(position)))
    return np.asarray(below + (position % 1) * (above - below))


def mean_and_sd(x: Array, weights: Array | None) -> tuple[float, float]:
    mean, count = float(np.average(x, weights=weights)), len(x) if weights is None else weights.sum()
    return mean, float(np.sqrt(np.average((x - mean) ** 2, weights=weights) * count / max(count - 1, 1)))


def learn_polynomial(x: Array, weights: Array | None, degree: int) -> list[float]:
    """The centre and the norm of each step of the three-term recurrence for orthogonal polynomials."""
    weights = np.ones(len(x)) if weights is None else weights
    before, current, learnt = np.zeros(len(x)), np.ones(len(x)), list[float]()
    for _ in range(degree + 1):
        norm = weights @ current**2
        centre = weights @ (x * current**2) / norm
        before, current = current, (x - centre) * current - (norm / learnt[-1] if learnt else 0.0) * before
        learnt += [float(centre), float(norm)]
    return learnt


def polynomial(x: Array, learnt: list[float]) -> Array:
    centres, norms = learnt[::2], learnt[1::2]
    columns = [np.zeros(len(x)), np.ones(len(x))]
    for i, centre in enumerate(centres[:-1]):
        columns.append((x - centre) * columns[-1] - (norms[i] / norms[i - 1] if i else 0.0) * columns[-2])
    return np.asarray(np.column_stack(columns[2:]) / np.sqrt(norms[1:]))


def _splines(knots: list[float], degree: int) -> BSpline:
    """`knots` has the boundary knots at its ends."""
    padded = np.pad(knots, degree, "edge")
    return BSpline(padded, np.eye(len(padded) - degree - 1)[:, 1:], degree)


def b_spline(x: Array, knots: list[float], degree: int) -> Array:
    return np.asarray(_splines(knots, degree)(x))


def natural_spline(x: Array, knots: list[float]) -> Array:
    """Cubic between the boundary knots, and straight beyond them."""
    splines, inside = _splines(knots, 3), np.clip(x, knots[0], knots[-1])
    unbent = np.linalg.qr(splines([knots[0], knots[-1]], 2).T, mode="complete")[0][:, 2:]
    return np.asarray((splines(inside) + splines(inside, 1) * (x - inside)[:, None]) @ unbent)


def harrell_knots(x: Array, weights: Array | None, count: int) -> list[float]:
    """Where rms puts them: at even quantiles, kept off a heap at either end, and off the ends of a small sample."""
    values, codes = np.unique(x, return_inverse=True)
    counts, outer = np.bincount(codes, weights), 0.1 if count == 3 else 0.05 if count < 7 else 0.025
    if len(values) - 2 <= count:
        return list(values[1:-1].tolist())
    is_heaped = counts >= _HEAP * counts.sum()
    low, high = is_heaped[[0, -1]] & (not is_heaped[1:-1].any())
    rest, free = slice(2 * low, len(values) - 2 * high), count - int(low) - int(high)
    shares = np.array([0.5]) if free == 1 else np.linspace(0.5 if free == 2 else outer, 1 - outer, free)
    knots = weighted_quantiles(values[rest], counts[rest], shares)
    if free > 1 and 4 < counts[rest].sum() < 100:
        ranked = np.repeat(values[rest], counts[rest].astype(int))
        knots[0], knots[-1] = knots[0] if low else ranked[4], knots[-1] if high else ranked[-5]
    return sorted({*knots.tolist(), *values[[1, -2]][[low, high]].tolist()})


def restricted_cubic(x: Array, knots: list[float]) -> Array:
    """x itself, and then a bend for each knot but the last two, on the scale of x."""
    cubes = np.maximum(x[:, None] - knots, 0.0) ** 3
    toward_last = (knots[-2] - np.array(knots[:-2])) / (knots[-1] - knots[-2])
    bends = cubes[:, :-2] - cubes[:, [-2]] * (1 + toward_last) + cubes[:, [-1]] * toward_last
    return np.column_stack([x, bends / (knots[-1] - knots[0]) ** 2])
