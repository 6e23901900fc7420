"""Whether a function's gradient and Hessian are its own, by central differences in one direction."""

import numpy as np

from workbench.common.arrays import Array
from workbench.likelihood.term import Objective, Point
from workbench.optimize.curvature import Curvature

_STEP = 1e-3  # in standard errors
_AGREEMENT = 1e-4
_SAME_ERROR = 0.1  # relative, between a short step and a long one


def derivatives_agree(objective: Objective, point: Point) -> bool:
    """`point` has the derivatives to be judged."""
    if (
        not point.finite
        or not len(point.x)
        or point.rounding > _STEP / 10
        or not (root := Curvature.at(point).covariance_factor).size
    ):
        return True
    mixture = np.random.default_rng(0).standard_normal(root.shape[1])
    direction = root @ mixture / np.linalg.norm(mixture)

    def errors(step: float) -> Array:
        up, down = (objective.evaluate(point.x + side * step * direction, 1) for side in (1, -1))
        of_slope = (up.value - down.value) / (2 * step) - point.gradient @ direction
        of_curvature = ((up.gradient - down.gradient) / (2 * step) - point.hessian @ direction) @ root
        return np.append(of_slope, of_curvature)

    fine = errors(_STEP)
    if np.linalg.norm(fine) < _AGREEMENT:
        return True
    # A wrong derivative is out by the same at any step. Rounding, a kink or a sharp bend is not.
    return not np.linalg.norm(errors(10 * _STEP) - fine) < _SAME_ERROR * np.linalg.norm(fine)
