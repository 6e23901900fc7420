"""Newton-Raphson on many small problems at once, with no line search."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from workbench.common.arrays import Array

_RIDGE = 1e-12  # a share of the diagonal, since one singular matrix would stop the solver for the whole batch


class BatchAscent(NamedTuple):
    """A row for each problem."""

    x: Array
    value: Array
    information: Array
    settled: Array  # at a stationary point, which is a maximum if the information is positive definite


def batched_newton(
    derivatives: Callable[[Array | slice, Array], tuple[Array | float, Array, Array]],
    start: Array,
    length_of: Callable[[Array, Array], Array],
    *,
    tolerance: float,
    steps: int,
    longest: float = np.inf,
) -> BatchAscent:
    """`derivatives(problems, x)` gives the values, the gradients and the information of those that are still going.

    `length_of(step, information)` measures their steps, in the units of `tolerance` and `longest`. NaN gives one up.
    """
    count, size = start.shape
    found = BatchAscent(start.copy(), np.full(count, np.nan), np.zeros((count, size, size)), np.zeros(count, bool))
    active = np.arange(count)
    for _ in range(steps):
        problems = active if len(active) < count else slice(None)  # a slice copies no data
        value, gradient, information = derivatives(problems, found.x[problems])
        is_finite = np.isfinite(value) & np.isfinite(information).all(axis=(1, 2))
        information[~is_finite] = 0.0
        ridge = np.where((touch := _RIDGE * np.abs(information)) > 0, touch, _RIDGE) * np.eye(size)
        step = np.linalg.solve(information + ridge, gradient[..., None])[..., 0]
        length = np.where(is_finite, length_of(step, information), np.nan)
        found.x[problems] += step / np.fmax(1.0, length / longest)[:, None]
        found.value[problems], found.information[problems] = value + np.vecdot(step, gradient) / 2, information
        found.settled[problems], active = length < tolerance, active[length >= tolerance]
        if not active.size:
            break
    return found
