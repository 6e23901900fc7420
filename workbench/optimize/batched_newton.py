"""This module runs Newton-Raphson on many small problems at once, such as the resamples of a bootstrap.

Each iteration solves I·step = g for all the unfinished problems in one call. There is no line search, so it suits
concave problems with a good start. The caller must deal with any problem that does not converge.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from workbench.common.arrays import Array

_RIDGE = 1e-12  # a share of the diagonal, since one singular matrix would stop the solver for the whole batch


class BatchAscent(NamedTuple):
    """Where the problems ended. Each array has a row for each problem."""

    x: Array
    value: Array
    information: Array
    converged: Array  # whether it converged to a stationary point: a maximum, if the information is positive definite


def batched_newton(
    derivatives: Callable[[Array | slice, Array], tuple[Array | float, Array, Array]],
    start: Array,
    length_of: Callable[[Array, Array], Array],
    *,
    tolerance: float,
    steps: int,
    longest: float = np.inf,
) -> BatchAscent:
    """Climb from each row of `start`, and return where each problem ended.

    Parameters
    ----------
    derivatives
        `derivatives(problems, x)` returns the values, the gradients and the information matrices of those problems.
    length_of
        `length_of(step, information)` returns the length of each problem's step. A length of NaN abandons a problem.
    tolerance
        The length of step below which a problem has converged.
    steps
        The most iterations.
    longest
        The length to which a longer step is cut.
    """
    count, size = start.shape
    ends = BatchAscent(start.copy(), np.full(count, np.nan), np.zeros((count, size, size)), np.zeros(count, bool))
    active = np.arange(count)
    for _ in range(steps):
        problems = active if len(active) < count else slice(None)  # a slice copies no data
        value, gradient, information = derivatives(problems, ends.x[problems])
        is_finite = np.isfinite(value) & np.isfinite(information).all(axis=(1, 2))
        information[~is_finite] = 0.0
        step = np.linalg.solve(_with_ridge(information), gradient[..., None])[..., 0]
        length = np.where(is_finite, length_of(step, information), np.nan)

        ends.x[problems] += step / np.fmax(1.0, length / longest)[:, None]
        ends.value[problems] = value + np.vecdot(step, gradient) / 2
        ends.information[problems] = information
        ends.converged[problems] = length < tolerance
        active = active[length >= tolerance]
        if not active.size:
            break
    return ends


def _with_ridge(information: Array) -> Array:
    ridge = _RIDGE * np.abs(information)
    return np.asarray(information + np.where(ridge > 0, ridge, _RIDGE) * np.eye(information.shape[-1]))
