"""This module checks a function's gradient g and Hessian H against central differences in one random direction d:

    (f(x + hd) − f(x − hd)) / 2h ≈ g·d,        (g(x + hd) − g(x − hd)) / 2h ≈ H·d.

Steps and errors are measured in standard errors, so the check does not depend on the parameters' units.
"""

import numpy as np

from workbench.common.arrays import Array
from workbench.likelihood.term import Objective, Point
from workbench.optimize.curvature import Curvature

_STEP = 1e-3  # h
_AGREEMENT = 1e-4  # an error that is too small to matter
_SAME_ERROR = 0.1  # the relative difference between the errors of a short step and a long one


def derivatives_agree(objective: Objective, point: Point) -> bool:
    """Return False if the derivatives in `point` are shown not to be the objective's, and otherwise True.

    So the answer is also True where nothing can be checked, as when rounding would swamp the step.
    """
    if not point.finite or not len(point.x) or point.rounding > _STEP / 10:
        return True
    factor = Curvature.at(point).covariance_factor
    if not factor.size:
        return True
    mixture = np.random.default_rng(0).standard_normal(factor.shape[1])
    direction = factor @ mixture / np.linalg.norm(mixture)

    def errors_at(step: float) -> Array:
        ahead = objective.evaluate(point.x + step * direction, 1)
        behind = objective.evaluate(point.x - step * direction, 1)
        slope_error = (ahead.value - behind.value) / (2 * step) - point.gradient @ direction
        curvature_errors = ((ahead.gradient - behind.gradient) / (2 * step) - point.hessian @ direction) @ factor
        return np.append(slope_error, curvature_errors)

    errors = errors_at(_STEP)
    if np.linalg.norm(errors) < _AGREEMENT:
        return True
    # A wrong derivative is out by the same amount at any step. Rounding, a kink or a sharp bend is not.
    is_same_at_any_step = np.linalg.norm(errors_at(10 * _STEP) - errors) < _SAME_ERROR * np.linalg.norm(errors)
    return not is_same_at_any_step
