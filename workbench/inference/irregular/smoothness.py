"""Kinks and steps, where derivatives say nothing true about the likelihood."""

import numpy as np
from scipy.ndimage import median_filter

from workbench.common.arrays import Array
from workbench.inference.irregular.boundary import Optimum, climb
from workbench.likelihood.density import Density
from workbench.likelihood.term import Objective
from workbench.optimize.convergence import SAME_LOGLIK

_GRID = 200
_ZOOMS = 4
_LEAST_JUMP = 1e-4
_KINK_STEP = 1e-6  # relative, for finding a kink
_LEAST_KINK = 1e-3  # a jump in the slope
_OFF_KINK = 1e-5  # a relative step that is clear of it


def stepped_axes(objective: Objective, optimum: Optimum, spread: Array) -> list[int]:
    """Coordinates with no curvature at all that still matter, as a change point does, or a median."""

    def matters(axis: int) -> bool:
        moves = np.outer([0.01, -0.01, 0.3, -0.3, 2, -2], spread * (np.arange(len(spread)) == axis))
        return any(
            abs(objective.evaluate(optimum.x + move, 0).value - optimum.value) > SAME_LOGLIK * (1 + abs(optimum.value))
            for move in moves
        )

    if not optimum.point.finite or not optimum.free.size:
        return []
    return [int(axis) for axis in optimum.free[optimum.point.hessian.diagonal() == 0] if matters(axis)]


def jumps_along(density: Density, x: Array, axis: int, spread: float) -> bool:
    """Whether it jumps somewhere on that line: however an interval is narrowed, the change over it does not shrink."""

    def values(grid: Array) -> Array:
        return density.totals(np.where(np.arange(len(x)) == axis, grid[:, None], x))

    grid = x[axis] + spread * np.linspace(-3, 3, _GRID)
    changes = []
    for _ in range(_ZOOMS):
        increments = np.diff(values(grid))
        # Against its neighbours' increments, a slope counts for nothing.
        oddness = np.abs(increments - median_filter(increments, 5, mode="mirror"))
        oddest = int(np.argmax(np.where(np.isfinite(oddness), oddness, 0.0)))
        changes.append(abs(increments[oddest]) if np.isfinite(oddness[oddest]) else 0.0)
        grid = np.linspace(grid[oddest], grid[oddest + 1], _GRID)
    return bool(changes[-1] > max(0.5 * changes[-2], _LEAST_JUMP))


def kinked_axes(objective: Objective, optimum: Optimum) -> list[int]:
    """Across a kink, the slope changes by as much over a short step as over one ten times as long."""

    def has_kink(axis: int) -> bool:
        step = _KINK_STEP * max(1.0, abs(optimum.x[axis])) * (np.arange(len(optimum.x)) == axis)
        points = [objective.evaluate(optimum.x + length * step, 1) for length in (-10, -1, 1, 10)]
        slopes = [point.gradient[axis] for point in points]
        jumps = abs(slopes[2] - slopes[1]) > max(_LEAST_KINK, 0.5 * abs(slopes[3] - slopes[0]))
        return jumps or not all(point.finite for point in points)

    return [int(axis) for axis in optimum.free[:50] if has_kink(axis)]


def along_kink(objective: Objective, optimum: Optimum, bounded: Array, held: int) -> Optimum | None:
    """The maximum, where a search has stalled on a kink that it lies on, as a broken stick's knot does on a row."""
    if not optimum.point.finite or len(kinked := kinked_axes(objective, optimum)) != 1:
        return None
    found = climb(objective, optimum.x, bounded, optimum.boundaries, (held, *kinked), value_only=True)
    step = _OFF_KINK * max(1.0, abs(found.x[kinked[0]])) * (np.arange(len(found.x)) == kinked[0])
    before, after = (objective.evaluate(found.x + side * step, 1).gradient[kinked[0]] for side in (-1, 1))
    if found.level and before >= 0 >= after:
        return found
    onward = climb(objective, found.x + np.sign(after) * step, bounded, optimum.boundaries, (held,), value_only=True)
    return onward if onward.level else None
