"""The chord method: Newton's steps with one fixed Hessian, where a gradient costs far less than a new one."""

from collections.abc import Callable

import numpy as np

from workbench.common.arrays import Array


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
