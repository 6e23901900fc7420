"""An end of a profile interval from gradients alone, starting at the quadratic approximation's.

Each step moves across the profile's path, to the maximum at that value of the quantity, and along it, to where the
root of the deviance is z. The curvature is the maximum's, corrected on the way by the BFGS formula.
"""

from typing import NamedTuple

import numpy as np

from workbench.common.arrays import Array
from workbench.inference.mle.maximum import Maximum
from workbench.likelihood.term import Objective

_STEPS = 25
_SETBACKS = 5
_FURTHEST = 6.0  # times the quadratic approximation's reach
_LONGEST_STEP = 2.0  # standard errors
_CURVATURE_CONDITION = 0.01  # the least cosine between a move and its change in slope, for BFGS to use them
_SETTLED = 1e-7  # a squared step, in standard errors
_SETTLED_AFTER_SETBACK = 1e-11
_FAST = 0.01  # a ratio of successive squared steps, above which `_SETTLED` is tightened
_FASTEST = 1e-9  # that ratio, as a divisor


class End(NamedTuple):
    x: Array
    is_direct: bool  # every step was far shorter than the last, as where the likelihood is nearly quadratic


def quick_end(maximum: Maximum, quantity: Objective, sign: int, z: float) -> End | None:
    """Positions are in standard errors from the maximum."""
    root, memory = maximum.covariance_factor, list[tuple[Array, Array]]()
    rising = sign * quantity.evaluate(maximum.x, 1).gradient @ root
    unit = np.linalg.norm(rising)
    position, last_error, setbacks = z * rising / unit, np.inf, 0
    before: tuple[Array, Array, Array] | None = None
    for _ in range(_STEPS):
        point = maximum.objective.evaluate(x := maximum.x + root @ position, 1)
        gradient, normal = point.gradient @ root, sign * quantity.evaluate(x, 1).gradient @ root / unit
        if before:
            multiplier = gradient @ normal / (normal @ normal)
            move, bend = position - before[0], before[1] - gradient + multiplier * (normal - before[2])
            if move @ bend > _CURVATURE_CONDITION * np.linalg.norm(move) * np.linalg.norm(bend):
                memory.append((move, bend))
        along = _covariance_times(memory, normal)
        along /= along @ normal
        slope = gradient @ along
        across = _covariance_times(memory, gradient - slope * normal)
        signed_root = np.sqrt(2 * (maximum.value - point.value) - gradient @ across)
        if not signed_root > 0 and point.finite and point.value < maximum.value:  # too far off the path to judge
            signed_root = z
        step = across + along * (signed_root - z) * signed_root / slope
        error = float(step @ step)
        setbacks += not error < last_error / 2
        if not (slope < 0 and np.isfinite(error)) or setbacks > _SETBACKS or position @ position > (_FURTHEST * z) ** 2:
            return None
        before, contraction, last_error = (position, gradient, normal), error / last_error, error
        position = position + step / max(1.0, np.sqrt(error) / _LONGEST_STEP)
        if error < (_SETTLED_AFTER_SETBACK if setbacks else _SETTLED * min(1.0, _FAST / max(contraction, _FASTEST))):
            return End(maximum.x + root @ position, not setbacks and not memory[2:])
    return None


def _covariance_times(memory: list[tuple[Array, Array]], vector: Array) -> Array:
    """By the two-loop recursion, from the identity and each move's change in slope."""
    shares = []
    for move, bend in reversed(memory):
        shares.append(move @ vector / (move @ bend))
        vector = vector - shares[-1] * bend
    for (move, bend), share in zip(memory, reversed(shares), strict=True):
        vector = vector + (share - bend @ vector / (move @ bend)) * move
    return vector.copy()
