"""BFGS from a known covariance, for an objective whose Hessian costs many gradients. It certifies nothing.

The chord method: Newton's steps with one fixed Hessian, where a gradient costs far less than a new one.
"""

from collections.abc import Callable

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


def chord(
    gradient_at: Callable[[Array], Array | None],
    start: Array,
    root: Array,
    *,
    tolerance: float,
    steps: int,
    contraction: float = np.inf,
    longest: float = np.inf,
) -> tuple[Array, bool]:
    """The point reached, and whether the Newton decrement fell below `tolerance`. root·rootᵀ is the covariance.

    No step exceeds `longest` standard errors. One that fails to multiply the decrement by less than `contraction`,
    or that leads to where there is no gradient, is taken back and ends the search.
    """
    x, best, last = start, start, np.inf
    for _ in range(steps):
        if (gradient := gradient_at(x)) is None:
            break
        step = gradient @ root
        if not (decrement := float(step @ step)) < contraction * last:
            break
        best, x, last = x, x + root @ step / max(1.0, np.sqrt(decrement) / longest), decrement
        if decrement < tolerance:
            return x, True
    return best, False
