"""This module has gradient descent on the negative log-likelihood: the plainest search, to set beside Newton's.

It repeats x ← x + r·g, where g is the log-likelihood's gradient. The learning rate r is halved until the step makes a
fixed share of the gain r·gᵀg that the gradient promises (Armijo, 1966), and grows a little after each step.
"""

from workbench.common.arrays import Array
from workbench.likelihood.term import Objective, Point
from workbench.optimize.convergence import Ascent, Stop

_MOST_STEPS = 2000
_FIRST_RATE = 0.01
_RATE_GROWTH = 1.2
_ARMIJO_SHARE = 0.25
_LEAST_GAIN = 1e-13  # in log-likelihood


def steepest_ascent(objective: Objective, start: Array) -> Ascent:
    """Follow the gradient until no step gains. There is no test of convergence, since that needs the curvature."""
    point = objective.evaluate(start, 1)
    path = [Point(point.x, point.value)]
    rate = _FIRST_RATE
    for _ in range(_MOST_STEPS):
        steepness = float(point.gradient @ point.gradient)
        while rate * steepness > _LEAST_GAIN:
            trial = objective.evaluate(point.x + rate * point.gradient, 1)
            if trial.finite and trial.value >= point.value + _ARMIJO_SHARE * rate * steepness:
                break
            rate /= 2
        else:
            return Ascent(point, Stop.NO_PROGRESS if point.finite else Stop.NOT_FINITE, path, rate * point.gradient)
        point = trial
        path.append(Point(point.x, point.value))
        rate *= _RATE_GROWTH
    return Ascent(point, Stop.ITERATION_LIMIT, path, rate * point.gradient)


def gradient_descent(objective: Objective, start: Array) -> list[Point]:
    """Return the path alone, which is what a fit takes from a search that goes before Newton's."""
    return steepest_ascent(objective, start).path
