"""Gradient descent on the negative log-likelihood: the plainest search, to set beside Newton's."""

from workbench.arrays import Array
from workbench.density.term import Objective, Point

STEPS = 2000


def gradient_descent(objective: Objective, start: Array) -> list[Point]:
    """Its path. The learning rate halves until a step gains enough (Armijo's rule), and then grows."""
    point, rate = objective.evaluate(start, 1), 0.01
    path = [Point(point.x, point.value)]
    for _ in range(STEPS):
        steepness = float(point.gradient @ point.gradient)
        while rate * steepness > 1e-13:
            trial = objective.evaluate(point.x + rate * point.gradient, 1)
            if trial.finite and trial.value >= point.value + 0.25 * rate * steepness:
                break
            rate /= 2
        else:
            break
        point, rate = trial, rate * 1.2
        path.append(Point(point.x, point.value))
    return path
