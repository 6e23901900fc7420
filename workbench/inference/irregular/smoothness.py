"""This module detects kinks and jumps, at which derivatives say nothing true about the likelihood.

Both are known by how a change scales. Over an interval a tenth as long, a smooth function changes a tenth as much, but
across a jump it changes by the same amount. A kink is a jump in the slope.
"""

import numpy as np
from scipy.ndimage import median_filter

from workbench.common.arrays import Array
from workbench.inference.irregular.boundary import Optimum, climb
from workbench.likelihood.density import Density
from workbench.likelihood.term import Objective
from workbench.optimize.convergence import SAME_LOGLIK

_PROBES = (0.01, -0.01, 0.3, -0.3, 2, -2)  # moves that show whether a coordinate matters, in units of its spread
_GRID_POINTS = 200
_ZOOMS = 4
_LEAST_JUMP = 1e-4  # in log density
_LEAST_KINK = 1e-3  # a jump in the slope
_KINK_STEP = 1e-6  # a relative step, for finding a kink
_OFF_KINK = 1e-5  # a relative step that is clear of a kink
_MOST_KINK_AXES = 50  # the coordinates that are examined, since each costs four gradients


def stepped_axes(objective: Objective, optimum: Optimum, spread: Array) -> list[int]:
    """Return the coordinates that have no curvature at all and yet matter, as a change point or a median does.

    `spread` is each coordinate's rough scale.
    """
    if not optimum.point.finite or not optimum.free.size:
        return []
    tolerance = SAME_LOGLIK * (1 + abs(optimum.value))

    def matters(axis: int) -> bool:
        moves = np.outer(_PROBES, spread * (np.arange(len(spread)) == axis))
        return any(abs(objective.evaluate(optimum.x + move, 0).value - optimum.value) > tolerance for move in moves)

    has_no_curvature = optimum.point.hessian.diagonal() == 0
    return [int(axis) for axis in optimum.free[has_no_curvature] if matters(axis)]


def jumps_along(density: Density, x: Array, axis: int, spread: float) -> bool:
    """Return whether the density jumps as that coordinate moves within three spreads of x.

    The grid zooms in on its most irregular interval. At a jump, the change over that interval does not shrink.
    """
    is_axis = np.arange(len(x)) == axis
    grid = x[axis] + spread * np.linspace(-3, 3, _GRID_POINTS)
    changes = []
    for _ in range(_ZOOMS):
        increments = np.diff(density.totals(np.where(is_axis, grid[:, None], x)))
        # Against its neighbours' increments, a slope counts for nothing.
        irregularity = np.abs(increments - median_filter(increments, 5, mode="mirror"))
        worst = int(np.argmax(np.where(np.isfinite(irregularity), irregularity, 0.0)))
        changes.append(abs(increments[worst]) if np.isfinite(irregularity[worst]) else 0.0)
        grid = np.linspace(grid[worst], grid[worst + 1], _GRID_POINTS)
    return bool(changes[-1] > max(0.5 * changes[-2], _LEAST_JUMP))


def kinked_axes(objective: Objective, optimum: Optimum) -> list[int]:
    """Return the free coordinates in which the slope jumps at the optimum, or beside which it is not finite."""

    def has_kink(axis: int) -> bool:
        step = _relative_step(optimum.x, axis, _KINK_STEP)
        points = [objective.evaluate(optimum.x + length * step, 1) for length in (-10, -1, 1, 10)]
        far_left, left, right, far_right = (point.gradient[axis] for point in points)
        slope_jumps = abs(right - left) > max(_LEAST_KINK, 0.5 * abs(far_right - far_left))
        return slope_jumps or not all(point.finite for point in points)

    return [int(axis) for axis in optimum.free[:_MOST_KINK_AXES] if has_kink(axis)]


def along_kink(objective: Objective, optimum: Optimum, bounded: Array, held: int) -> Optimum | None:
    """Finish a climb that has stalled on a kink, as a broken stick's knot does at a row's value.

    The coordinate `held` stays fixed. The result is None unless just one coordinate has a kink, and a stationary point
    is found on the kink or beyond it.
    """
    if not optimum.point.finite:
        return None
    kinked = kinked_axes(objective, optimum)
    if len(kinked) != 1:
        return None
    (axis,) = kinked
    on_kink = climb(objective, optimum.x, bounded, optimum.boundaries, (held, axis), value_only=True)
    step = _relative_step(on_kink.x, axis, _OFF_KINK)
    slope_before = objective.evaluate(on_kink.x - step, 1).gradient[axis]
    slope_after = objective.evaluate(on_kink.x + step, 1).gradient[axis]
    if on_kink.is_stationary and slope_before >= 0 >= slope_after:
        return on_kink
    uphill = on_kink.x + np.sign(slope_after) * step
    beyond = climb(objective, uphill, bounded, optimum.boundaries, (held,), value_only=True)
    return beyond if beyond.is_stationary else None


def _relative_step(x: Array, axis: int, share: float) -> Array:
    return np.asarray(share * max(1.0, abs(x[axis])) * (np.arange(len(x)) == axis))
