"""Orthogonal polynomials and splines, as R's poly, bs and ns and the rms package's rcs define them.

Each basis has two halves: a few numbers that are learnt from one table (the recurrence's coefficients, or the knots),
and a function that applies those to any values. Weights are frequencies, so every result is that of the table with its
rows repeated.

The polynomials follow the three-term recurrence p[k+1] = (x − a[k])·p[k] − (n[k]/n[k−1])·p[k−1], where n[k] = Σ p[k]²
and a[k] = Σ x·p[k]² / n[k]. The restricted cubic spline is that of Harrell, Regression Modeling Strategies.
"""

import numpy as np
from scipy.interpolate import BSpline

from workbench.common.arrays import Array

_TAIL_SHARES = (0.25, 0.1, 0.025, 0)  # the quartiles, and then quantiles further out for when most rows are alike
_HEAP = 0.05  # a value is a heap if at least this share of the rows have it
_SMALL_SAMPLE = 100  # in fewer rows, rms puts the outer knots at the fifth value from each end


def weighted_quantiles(x: Array, weights: Array | None, shares: Array) -> Array:
    """Return R's default (type 7) quantiles of the values, each repeated by its weight."""
    if weights is None:
        return np.asarray(np.quantile(x, shares))
    order = np.argsort(x)
    ascending = x[order]
    cumulative = np.cumsum(weights[order])
    rank = shares * (weights.sum() - 1)
    below = ascending[np.searchsorted(cumulative, np.floor(rank), "right")]
    above = ascending[np.searchsorted(cumulative, np.ceil(rank), "right")]
    return np.asarray(below + (rank % 1) * (above - below))


def rounded_quartiles(values: Array, weights: Array | None) -> list[float]:
    """Return the two quartiles, rounded to two digits of the gap between them, and whole if the values all are."""
    candidates = (weighted_quantiles(values, weights, np.array([share, 1 - share])) for share in _TAIL_SHARES)
    low, high = next((low, high) for low, high in candidates if low < high)
    decimals = 1 - int(np.floor(np.log10(high - low)))
    are_whole = not (values % 1).any()
    if are_whole and round(low) < round(high):
        decimals = min(decimals, 0)
    # Adding zero turns −0.0 into 0.0, whose label has no sign.
    return [float(np.clip(round(end, decimals), values.min(), values.max())) + 0.0 for end in (low, high)]


def mean_and_sd(x: Array, weights: Array | None) -> tuple[float, float]:
    """Return the mean and the sample standard deviation of the values, each repeated by its weight."""
    mean = float(np.average(x, weights=weights))
    count = len(x) if weights is None else weights.sum()
    variance = np.average((x - mean) ** 2, weights=weights) * count / max(count - 1, 1)
    return mean, float(np.sqrt(variance))


def learn_polynomial(x: Array, weights: Array | None, degree: int) -> list[float]:
    """Return a[0], n[0], a[1], n[1] and so on: the centre and the squared norm of each step of the recurrence."""
    if weights is None:
        weights = np.ones(len(x))
    previous, current = np.zeros(len(x)), np.ones(len(x))
    recurrence: list[float] = []
    for _ in range(degree + 1):
        norm = weights @ current**2
        centre = weights @ (x * current**2) / norm
        norm_ratio = norm / recurrence[-1] if recurrence else 0.0
        previous, current = current, (x - centre) * current - norm_ratio * previous
        recurrence += [float(centre), float(norm)]
    return recurrence


def polynomial(x: Array, recurrence: list[float]) -> Array:
    """Return a column for each degree from 1, given what `learn_polynomial` returned."""
    centres, norms = recurrence[::2], recurrence[1::2]
    columns = [np.zeros(len(x)), np.ones(len(x))]
    for k, centre in enumerate(centres[:-1]):
        norm_ratio = norms[k] / norms[k - 1] if k else 0.0
        columns.append((x - centre) * columns[-1] - norm_ratio * columns[-2])
    return np.asarray(np.column_stack(columns[2:]) / np.sqrt(norms[1:]))


def _splines(knots: list[float], degree: int) -> BSpline:
    """Return the B-splines but the first, for which the intercept stands. The boundary knots are at the ends."""
    padded = np.pad(knots, degree, "edge")
    return BSpline(padded, np.eye(len(padded) - degree - 1)[:, 1:], degree)


def b_spline(x: Array, knots: list[float], degree: int) -> Array:
    """Return the columns of a B-spline basis, whose first and last knots are the boundary knots."""
    return np.asarray(_splines(knots, degree)(x))


def natural_spline(x: Array, knots: list[float]) -> Array:
    """Return the columns of a spline that is cubic between the boundary knots, and straight beyond them."""
    splines = _splines(knots, 3)
    inside = np.clip(x, knots[0], knots[-1])
    boundary_curvatures = splines([knots[0], knots[-1]], 2)
    without_curvature = np.linalg.qr(boundary_curvatures.T, mode="complete")[0][:, 2:]
    extrapolated = splines(inside) + splines(inside, 1) * (x - inside)[:, None]
    return np.asarray(extrapolated @ without_curvature)


def harrell_knots(x: Array, weights: Array | None, count: int) -> list[float]:
    """Return the knots where rms puts them: at even quantiles, but off a heap at either end.

    Such a heap gets a knot at the value next to it, and the other knots are placed among the remaining values.
    """
    values, codes = np.unique(x, return_inverse=True)
    if len(values) - 2 <= count:
        return list(values[1:-1].tolist())
    counts = np.bincount(codes, weights)
    is_heap = counts >= _HEAP * counts.sum()
    has_inner_heap = is_heap[1:-1].any()
    first, end = 0, len(values)
    beside_heaps = []
    if is_heap[0] and not has_inner_heap:
        beside_heaps.append(values[1].item())
        first += 2
    if is_heap[-1] and not has_inner_heap:
        beside_heaps.append(values[-2].item())
        end -= 2

    rest, rest_counts = values[first:end], counts[first:end]
    knots = weighted_quantiles(rest, rest_counts, _knot_shares(count, count - len(beside_heaps)))
    if len(knots) > 1 and 4 < rest_counts.sum() < _SMALL_SAMPLE:
        ranked = np.repeat(rest, rest_counts.astype(int))
        if first == 0:
            knots[0] = ranked[4]
        if end == len(values):
            knots[-1] = ranked[-5]
    return sorted({*knots.tolist(), *beside_heaps})


def _knot_shares(count: int, unplaced: int) -> Array:
    """Return the share of the rows below each knot that is still to be placed, out of `count` in all."""
    if unplaced == 1:
        return np.array([0.5])
    if count == 3:
        tail = 0.1
    elif count < 7:
        tail = 0.05
    else:
        tail = 0.025
    return np.linspace(0.5 if unplaced == 2 else tail, 1 - tail, unplaced)


def restricted_cubic(x: Array, knots: list[float]) -> Array:
    """Return x itself, and then a cubic bend for each knot but the last two, on the scale of x."""
    cubes = np.maximum(x[:, None] - knots, 0.0) ** 3
    toward_last = (knots[-2] - np.array(knots[:-2])) / (knots[-1] - knots[-2])
    bends = cubes[:, :-2] - cubes[:, [-2]] * (1 + toward_last) + cubes[:, [-1]] * toward_last
    return np.column_stack([x, bends / (knots[-1] - knots[0]) ** 2])
