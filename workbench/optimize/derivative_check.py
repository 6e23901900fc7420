"""This module checks a function's gradient g and Hessian H against central differences in one random direction d:

    (f(x + hd) − f(x − hd)) / 2h ≈ g·d,        (g(x + hd) − g(x − hd)) / 2h ≈ H·d.

Steps and errors are measured in standard errors, so the check does not depend on the parameters' units.

A function that holds an adaptive solver is smooth only in pieces, and within a piece its slope may be a little off. So
a disagreement is judged against the function's own noise, which is measured as the scatter about a polynomial along d.
For the idea, see Moré and Wild (2011), Estimating computational noise, SIAM Journal on Scientific Computing 33.
"""

from collections.abc import Callable

import numpy as np

from workbench.common.arrays import Array
from workbench.likelihood.term import Objective, Point
from workbench.optimize.curvature import Curvature

_STEP = 1e-3  # h
_AGREEMENT = 1e-4  # an error that is too small to matter
_SAME_ERROR = 0.1  # the relative difference between the errors of a short step and a long one
_ASIDE = 0.5  # how far from a maximum the gradient is checked again

_NOISE_STEPS = np.linspace(-0.3, 0.3, 15)  # at which the noise is measured
_DEGREE = 6  # of the polynomial, which leaves next to nothing of a smooth function
_NOISE_MARGIN = 4  # in standard errors of the polynomial's slope
_MOST_EXCUSED = 2e-3  # the largest error that is ever put down to noise


def derivatives_agree(objective: Objective, point: Point) -> bool:
    """Return False if the derivatives in `point` are shown not to be the objective's, and otherwise True.

    So the answer is also True where nothing can be checked, as when rounding would swamp the step.
    """
    factor = _covariance_factor(point)
    if not factor.size:
        return True
    direction = _random_direction(factor)

    def value_and_gradient(step: float) -> Array:
        near = objective.evaluate(point.x + step * direction, 1)
        return np.append(near.value, near.gradient @ factor)

    return _has_slopes(value_and_gradient, np.append(point.gradient @ direction, point.hessian @ direction @ factor))


def gradient_agrees_aside(objective: Objective, maximum: Point) -> bool:
    """Return False if the gradient is shown to be wrong a little way from a maximum, and otherwise True.

    A gradient that is wrong by a factor is still zero at the maximum, and agrees with a Hessian that is made from it.
    """
    factor = _covariance_factor(maximum)
    if not factor.size:
        return True
    direction = _random_direction(factor)
    aside = objective.evaluate(maximum.x + _ASIDE * direction, 1)
    if not aside.finite:
        return True

    def value(step: float) -> Array:
        return np.array([objective.evaluate(aside.x + step * direction, 0).value])

    return _has_slopes(value, np.array([aside.gradient @ direction]))


def _covariance_factor(point: Point) -> Array:
    """Return the directions that are a standard error long, as columns. There are none if nothing can be checked."""
    if not point.finite or not len(point.x) or point.rounding > _STEP / 10:
        return np.empty((len(point.x), 0))
    return Curvature.at(point).covariance_factor


def _random_direction(factor: Array) -> Array:
    mixture = np.random.default_rng(0).standard_normal(factor.shape[1])
    return np.asarray(factor @ mixture / np.linalg.norm(mixture))


def _has_slopes(function: Callable[[float], Array], slopes: Array) -> bool:
    """Return False if a vector function of the step is shown not to have these slopes at 0."""

    def errors_at(step: float) -> Array:
        return np.asarray((function(step) - function(-step)) / (2 * step) - slopes)

    errors = errors_at(_STEP)
    if np.linalg.norm(errors) < _AGREEMENT:
        return True
    # A wrong derivative is out by the same amount at any step. Rounding, a kink or a sharp bend is not.
    is_same_at_any_step = np.linalg.norm(errors_at(10 * _STEP) - errors) < _SAME_ERROR * np.linalg.norm(errors)
    return not is_same_at_any_step or _is_within_noise(function, slopes)


def _is_within_noise(function: Callable[[float], Array], slopes: Array) -> bool:
    """Return whether a least-squares polynomial has these slopes at 0, as nearly as the scatter about it can show."""
    values = np.array([function(step) for step in _NOISE_STEPS])
    if not np.isfinite(values).all():
        return False
    values -= values.mean(axis=0)
    powers = np.vander(_NOISE_STEPS, _DEGREE + 1, increasing=True)
    to_coefficients = np.linalg.pinv(powers)
    coefficients = to_coefficients @ values
    noise = np.linalg.norm(values - powers @ coefficients, axis=0) / np.sqrt(len(values) - _DEGREE - 1)
    standard_errors = noise * np.linalg.norm(to_coefficients[1])
    allowed = np.minimum(_NOISE_MARGIN * standard_errors, _MOST_EXCUSED)
    excess = np.maximum(np.abs(coefficients[1] - slopes) - allowed, 0.0)
    return bool(np.linalg.norm(excess) < _AGREEMENT)
