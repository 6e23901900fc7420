"""Gradient descent on the negative log-likelihood: the plainest search, to set beside Newton's."""

from workbench.common.arrays import Array
from workbench.likelihood.term import Objective, Point

STEPS = 2000
_FIRST_RATE = 0.01
_GROWTH = 1.2  # of the rate, after each step
_ARMIJO = 0.25  # the share of the promised gain that a step must make
_LEAST_GAIN = 1e-13  # in log-likelihood


def gradient_descent(objective: Objective, start: Array) -> list[Point]:
    """Its path. The learning rate halves until a step gains enough (Armijo's rule), and then grows."""
    point, rate = objective.evaluate(start, 1), _FIRST_RATE
    path = [Point(point.x, point.value)]
    for _ in range(STEPS):
        steepness = float(point.gradient @ point.gradient)
        while rate * steepness > _LEAST_GAIN:
            trial = objective.evaluate(point.x + rate * point.gradient, 1)
            if trial.finite and trial.value >= point.value + _ARMIJO * rate * steepness:
                break
            rate /= 2
        else:
            break
        point, rate = trial, rate * _GROWTH
        path.append(Point(point.x, point.value))
    return path
