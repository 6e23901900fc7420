"""Newton-Raphson: gradient, Hessian, step."""

from dataclasses import dataclass

import numpy as np

from workbench.common.arrays import Array
from workbench.likelihood.term import ROUGH, Objective, Point
from workbench.optimize.convergence import LOGLIK_NOISE, ROUNDING_MARGIN, SAME_LOGLIK, TINY
from workbench.optimize.curvature import Curvature

_LONGEST_STEP = 3.0  # of a bounded parameter, on its unconstrained scale
_ITERATIONS = 300
_ROUGH_STEPS = 5
_MOST_ROUNDING = 0.3  # standard errors
_STEADY = 0.02  # a relative change of curvature over a step
_CONVERGED = 1e-8  # the relative change of curvature that is expected of the next step
_OUTWARD_STEP = 0.25  # of a bounded parameter when nearly level, which suggests an edge
_VALUE_NOISE = 1e-13  # relative, in a log-likelihood
_UNDERSHOT = 0.55  # a gain as a share of the decrement, where a quadratic gives a half

# Newton decrements: squared distances to the maximum, in standard errors.
_FAR = 30  # a longer step may be tried
_NEARLY_LEVEL = 1e-4  # an edge may be suspected
_TRUST_GRADIENT = 1e-5  # a step need not gain
_CLOSE = 1e-6  # convergence is tested
_LEVEL = 1e-7  # enough, where no more steps can be taken
_STALLED = 1e-10  # enough, where the decrement has stopped falling fast
_ZERO = 1e-24  # enough in any case


@dataclass(frozen=True, eq=False)
class Ascent:
    """Where a search ended.

    `level`: the Newton decrement, twice the gain still to be had, is negligible. `settled`: so is the step, in that
    the curvature no longer changes along it. Level without settled means that the maximum is at infinity.
    """

    point: Point
    step: Array
    path: list[Point]
    level: bool = False
    settled: bool = False


def newton(objective: Objective, start: Array, bounded: Array, patient: bool = True) -> Ascent:
    """Unless `patient`, stop early when a bounded parameter heads for its edge: far out, values are noise."""
    point = objective.evaluate(start, 2)
    path = [Point(point.x, point.value)]
    if not point.finite or not len(start):
        return Ascent(point, np.zeros_like(start), path, point.finite, point.finite)
    previous, last_decrement, change = None, np.inf, np.inf
    rough_steps = 0
    for _ in range(_ITERATIONS):
        curvature = Curvature.at(point)
        step = curvature.step(point.gradient)
        decrement = float(point.gradient @ step)
        rough_steps += point.precision >= ROUGH
        if point.precision >= ROUGH and (rough_steps > _ROUGH_STEPS or decrement < _NEARLY_LEVEL):
            return Ascent(point, step, path)
        unreachable = min(2 * point.rounding, _MOST_ROUNDING) ** 2  # no double lies nearer to the maximum
        if previous is not None and decrement < max(_CLOSE, unreachable):
            change = previous.change_to(curvature)
            converged = change * np.sqrt(decrement / max(last_decrement, TINY)) < _CONVERGED and change < _STEADY
            stalled = decrement < _STALLED and (decrement > last_decrement / 100 or decrement < _ZERO)
            if converged or stalled or (decrement < unreachable and change < _STEADY):
                escape = _leave_saddle(objective, point, curvature)
                if escape is None:
                    settled = change < _STEADY and not curvature.is_saddle
                    if settled:
                        point = point._replace(x=point.x + step, value=point.value + decrement / 2)
                    return Ascent(point, step, path, True, settled)
                point, previous = escape, None
                continue
        if not patient and decrement < _NEARLY_LEVEL and np.abs(step[bounded]).max(initial=0.0) > _OUTWARD_STEP:
            return Ascent(point, step, path, True, False)
        better = advance(objective, point, curvature, step, bounded, decrement)
        if better is None:
            level = decrement < _LEVEL
            return Ascent(point, step, path, level, level and change < _STEADY and not curvature.is_saddle)
        point, previous, last_decrement = better, curvature, decrement
        path.append(Point(point.x, point.value))
    return Ascent(point, step, path, decrement < _LEVEL)


def advance(
    objective: Objective, point: Point, curvature: Curvature, step: Array, bounded: Array, decrement: float
) -> Point | None:
    """Where Newton's step leads, once it is damped and its length is chosen. None if no length gains."""
    return _line_search(objective, point, _limited_step(curvature, point.gradient, step, bounded), decrement)


def _limited_step(curvature: Curvature, gradient: Array, step: Array, bounded: Array) -> Array:
    """Damp the bounded parameters that would leap onto a plateau, and leave the others their full step."""
    leaping = bounded & (np.abs(step) > _LONGEST_STEP)
    if not leaping.any():
        return step
    positive = curvature.vectors * np.abs(curvature.values) @ curvature.vectors.T
    information = positive * curvature.scale * curvature.scale[:, None]
    step = Curvature(information + np.diag(leaping * np.abs(gradient) / _LONGEST_STEP)).step(gradient)
    return step / max(1.0, float(np.abs(step[bounded]).max()) / _LONGEST_STEP)


def _line_search(objective: Objective, point: Point, step: Array, decrement: float) -> Point | None:
    """The step, halved until it gains; or doubled, far from the maximum, while that gains more."""
    # Close to the maximum, rounding in the value outweighs the gain, and the gradient is the better guide.
    noise = ROUNDING_MARGIN * min(point.rounding, _MOST_ROUNDING)
    slack = SAME_LOGLIK + _VALUE_NOISE * abs(point.value) + noise if decrement < max(_TRUST_GRADIENT, noise) else 0.0
    trial = objective.evaluate(point.x + step, 2)
    if trial.finite and trial.value >= point.value - slack:
        length, best = 1.0, trial.value
        if decrement > _FAR and trial.value - point.value > _UNDERSHOT * decrement:
            while length < 16 and (further := objective.evaluate(point.x + 2 * length * step, 0).value) > best + 1:
                length, best = 2 * length, further
        longer = objective.evaluate(point.x + length * step, 2) if length > 1 else trial
        return longer if longer.finite else trial
    length = 1.0
    for attempt in range(60):
        length /= 2 if attempt < 6 else 8
        if np.array_equal(point.x + length * step, point.x):
            break
        if objective.evaluate(point.x + length * step, 0).value > point.value:
            trial = objective.evaluate(point.x + length * step, 2)
            if trial.finite:
                return trial
    return None


def _leave_saddle(objective: Objective, point: Point, curvature: Curvature) -> Point | None:
    if curvature.is_saddle:
        for length in 4.0 ** np.arange(1, -8, -1):
            for sign in (1, -1):
                trial = objective.evaluate(point.x + sign * length * curvature.directions[:, 0], 2)
                if trial.finite and trial.value > point.value + LOGLIK_NOISE:
                    return trial
    return None
