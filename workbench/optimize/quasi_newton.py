"""BFGS from a known covariance, for an objective whose Hessian costs many gradients. It certifies nothing."""

import numpy as np

from workbench.common.arrays import Array
from workbench.likelihood.term import Objective, Point

_STEPS = 30
_LONGEST = 1.0  # a step of a bounded parameter on its unconstrained scale, lest it leap onto a plateau
_LENGTHS = 0.25 ** np.arange(6)


def secant(objective: Objective, first: Point, covariance: Array, bounded: Array, tolerance: float) -> Point | None:
    """Where the Newton decrement, by the updated covariance, falls below the tolerance. None if it does not."""
    point = first
    for _ in range(_STEPS if first.finite else 0):
        step = covariance @ point.gradient
        if (decrement := float(step @ point.gradient)) < tolerance:
            return Point(point.x + step, point.value + decrement / 2)
        step /= max(1.0, np.abs(step[bounded]).max(initial=0.0) / _LONGEST)
        trials = (objective.evaluate(point.x + length * step, 1) for length in _LENGTHS)
        if (better := next((t for t in trials if t.finite and t.value > point.value), None)) is None:
            break
        move, change = better.x - point.x, point.gradient - better.gradient
        if (bend := move @ change) > 0:
            image = covariance @ change
            half = np.outer(move, move * (1 + change @ image / bend) / 2 - image) / bend
            covariance = covariance + half + half.T
        point = better
    return None
