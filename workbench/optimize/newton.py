"""This module finds a maximum by the Newton-Raphson method. With the gradient g and the Hessian H at x, it repeats

    x ← x + (−H)⁻¹ g.

Progress is measured by the Newton decrement, gᵀ(−H)⁻¹g. This is twice the gain that the quadratic model predicts and,
for a log-likelihood, the squared distance to the maximum in standard errors. It does not depend on the parameters'
units. See Boyd and Vandenberghe (2004), Convex Optimization, section 9.5, where it is written λ².

A small decrement is not enough for convergence, since it also shrinks on the way to a supremum at infinity. There the
curvature goes on changing with every step, whereas at a true maximum it settles. So both are tested.
"""

import numpy as np

from workbench.common.arrays import Array
from workbench.likelihood.term import ROUGH_PRECISION, Objective, Point
from workbench.optimize.convergence import TINY, Ascent, Stop
from workbench.optimize.curvature import Curvature
from workbench.optimize.line_search import MOST_ROUNDING, leave_saddle, take_step

_MOST_ITERATIONS = 300
_MOST_IMPRECISE_STEPS = 5
_OUTWARD_STEP = 0.25  # a bounded coordinate's step that, with little left to gain, suggests a boundary

# Relative changes of the curvature over one step.
_STEADY_CURVATURE = 0.02  # the most that the last step may have made, at a maximum
_NEGLIGIBLE_CHANGE = 2e-9  # the most that may be expected of the next step

# Newton decrements.
_NEARLY_STATIONARY = 1e-4  # a boundary may be suspected
_CLOSE = 1e-6  # convergence is tested
_STATIONARY = 1e-7  # small enough, where no more steps can be taken
_STALLED = 1e-10  # small enough, where the decrement has stopped falling fast
_ZERO = 1e-24  # small enough in any case


def newton(objective: Objective, start: Array, bounded: Array, patient: bool = True) -> Ascent:
    """Climb to a local maximum, and return where the iteration ended and why.

    Parameters
    ----------
    objective
        The function to maximise.
    start
        The first point.
    bounded
        Whether each coordinate reaches the boundary of a parameter's range as it goes to infinity, as the log of a
        standard deviation does. The steps of those coordinates are limited.
    patient
        If false, stop as soon as a bounded coordinate heads for its boundary, since far out the values are noise.
    """
    point = objective.evaluate(start, 2)
    path = [Point(point.x, point.value)]
    if not point.finite:
        return Ascent(point, Stop.NOT_FINITE, path, np.zeros_like(start))
    if not len(start):
        return Ascent(point, Stop.CONVERGED, path, np.zeros_like(start))

    monitor = _Monitor()
    for _ in range(_MOST_ITERATIONS):
        curvature = Curvature.at(point)
        step = curvature.step(point.gradient)
        decrement = float(point.gradient @ step)

        if monitor.is_too_imprecise(point, decrement):
            return Ascent(point, Stop.IMPRECISE, path, step)
        if monitor.has_come_to_rest(point, curvature, decrement):
            higher = leave_saddle(objective, point, curvature)
            if higher is not None:
                point = higher
                monitor.forget_step()
                continue
            stop = monitor.reason_at_rest(curvature)
            if stop is Stop.CONVERGED:  # the last step is too short to need an evaluation
                point = point._replace(x=point.x + step, value=point.value + decrement / 2)
            return Ascent(point, stop, path, step)
        if not patient and _heads_for_boundary(step, bounded, decrement):
            return Ascent(point, Stop.HEADING_FOR_BOUNDARY, path, step)

        higher = take_step(objective, point, curvature, step, bounded, decrement)
        if higher is None:
            stop = monitor.reason_at_rest(curvature) if decrement < _STATIONARY else Stop.NO_PROGRESS
            return Ascent(point, stop, path, step)
        point = higher
        path.append(Point(point.x, point.value))
        monitor.record_step(curvature, decrement)
    return Ascent(point, Stop.UNCONFIRMED if decrement < _STATIONARY else Stop.ITERATION_LIMIT, path, step)


def _heads_for_boundary(step: Array, bounded: Array, decrement: float) -> bool:
    return bool(decrement < _NEARLY_STATIONARY and np.abs(step[bounded]).max(initial=0.0) > _OUTWARD_STEP)


class _Monitor:
    """The tests for stopping, with what they remember of the earlier iterations."""

    def __init__(self) -> None:
        self._last_curvature: Curvature | None = None
        self._last_decrement = np.inf
        self._curvature_change = np.inf  # measured only close to a stationary point
        self._imprecise_steps = 0

    def record_step(self, curvature: Curvature, decrement: float) -> None:
        """Remember the point that a Newton step has just left."""
        self._last_curvature = curvature
        self._last_decrement = decrement

    def forget_step(self) -> None:
        """Require a new Newton step before convergence is tested again."""
        self._last_curvature = None

    def is_too_imprecise(self, point: Point, decrement: float) -> bool:
        """Return whether to give up where the value itself is uncertain. A few steps may lead out of such a place."""
        if point.precision >= ROUGH_PRECISION:
            self._imprecise_steps += 1
            return self._imprecise_steps > _MOST_IMPRECISE_STEPS or decrement < _NEARLY_STATIONARY
        return False

    def has_come_to_rest(self, point: Point, curvature: Curvature, decrement: float) -> bool:
        """Return whether further steps would change nothing that matters. This measures the change of curvature."""
        rounding_floor = min(2 * point.rounding, MOST_ROUNDING) ** 2  # no double lies nearer to the maximum
        if self._last_curvature is None or not decrement < max(_CLOSE, rounding_floor):
            return False
        self._curvature_change = self._last_curvature.change_to(curvature)

        # The change is in proportion to the step, whose length is the square root of the decrement.
        next_change = self._curvature_change * np.sqrt(decrement / max(self._last_decrement, TINY))
        if self._is_steady and (next_change < _NEGLIGIBLE_CHANGE or decrement < rounding_floor):
            return True
        has_slowed = decrement > self._last_decrement / 100
        return decrement < _STALLED and (has_slowed or decrement < _ZERO)

    def reason_at_rest(self, curvature: Curvature) -> Stop:
        """Return what kind of stationary point this is."""
        if curvature.is_saddle:
            return Stop.SADDLE
        return Stop.CONVERGED if self._is_steady else Stop.CURVATURE_CHANGING

    @property
    def _is_steady(self) -> bool:
        return self._curvature_change < _STEADY_CURVATURE
