"""Kinks and steps, where derivatives say nothing true about the likelihood."""

import numpy as np

from workbench.arrays import Array
from workbench.density.term import Objective
from workbench.inference.edges import Summit


def stepped_axes(objective: Objective, summit: Summit, spread: Array) -> list[int]:
    """Coordinates with no curvature at all that still matter, as a change point does, or a median."""

    def matters(axis: int) -> bool:
        moves = np.outer([0.01, -0.01, 0.3, -0.3, 2, -2], spread * (np.arange(len(spread)) == axis))
        return any(
            abs(objective.evaluate(summit.x + move, 0).value - summit.value) > 1e-6 * (1 + abs(summit.value))
            for move in moves
        )

    if not summit.top.finite or not summit.free.size:
        return []
    return [int(axis) for axis in summit.free[summit.top.hessian.diagonal() == 0] if matters(axis)]


def kinked_axes(objective: Objective, summit: Summit) -> list[int]:
    """Across a kink, the slope changes by as much over a short step as over one ten times as long."""

    def has_kink(axis: int) -> bool:
        step = 1e-6 * max(1.0, abs(summit.x[axis])) * (np.arange(len(summit.x)) == axis)
        points = [objective.evaluate(summit.x + length * step, 1) for length in (-10, -1, 1, 10)]
        slopes = [point.gradient[axis] for point in points]
        jumps = abs(slopes[2] - slopes[1]) > max(1e-3, 0.5 * abs(slopes[3] - slopes[0]))
        return jumps or not all(point.finite for point in points)

    return [int(axis) for axis in summit.free[:50] if has_kink(axis)]
