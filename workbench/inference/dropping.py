"""The maximum with some coefficients held at zero, for a test of dropping them."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import null_space

from workbench.arrays import Array
from workbench.density.term import Objective, Point
from workbench.inference.curvature import Curvature
from workbench.inference.edges import climb
from workbench.inference.maximum import Maximum
from workbench.inference.search import LARGE
from workbench.inference.secant import secant

_NO_INFORMATION = 1e-20  # as a share of the largest on the diagonal
_LEVEL = 1e-8  # a Newton decrement
_FAR = 1.0  # a move of a bounded parameter on its unconstrained scale, which may be toward an edge


@dataclass(frozen=True, eq=False)
class _Subspace:
    objective: Objective
    axes: Array

    def evaluate(self, z: Array, order: int) -> Point:
        _, value, gradient, hessian, precision = self.objective.evaluate(self.axes @ z, order)
        gradient = gradient @ self.axes if order > 0 else gradient
        return Point(z, value, gradient, self.axes.T @ hessian @ self.axes if order > 1 else hessian, precision)


def without(maximum: Maximum, gradients: Array) -> tuple[float, int] | None:
    """The supremum where gradients·x = 0, and the dimensions that this costs. None if it was not reached."""
    model, size = maximum.model, len(maximum.x)
    involved = gradients.any(axis=0)
    if not involved.any():
        return maximum.value, 0
    if (involved & model.bounded).any():  # a prior's bounds keep that coefficient from being simply zero
        return None
    mixed = np.eye(size)[:, involved] @ null_space(gradients[:, involved] / np.linalg.norm(gradients, axis=1)[:, None])
    axes = np.hstack([np.eye(size)[:, ~involved], mixed])
    bounded = np.append(model.bounded[~involved], np.zeros(mixed.shape[1], bool))
    curvature, subspace = maximum.inner_curvature, _Subspace(maximum.objective, axes)
    least = _NO_INFORMATION * curvature.information.diagonal().max()
    whole, reduced = (
        Curvature(own * np.outer(*[own.diagonal() > least] * 2), curvature.tolerance)
        for own in (curvature.information, axes.T @ curvature.information @ axes)
    )
    # The quadratic approximation's answer is a good start where it holds, and the model's own start where it does not.
    inside = maximum.optimum.inside
    guess = np.where(bounded, inside @ axes, reduced.step(axes.T @ curvature.information @ inside))
    lost = int((~whole.is_flat).sum() - (~reduced.is_flat).sum())
    if maximum.is_regular and not (model.criterion.sums_rows and model.likelihood.length < LARGE):
        end = secant(subspace, subspace.evaluate(guess, 1), reduced.covariance, bounded, _LEVEL)
        if end and np.abs(end.x - guess)[bounded].max(initial=0.0) < _FAR:
            return end.value, lost
    starts = [guess, model.start[:size] @ axes]
    starts.sort(key=lambda start: -np.nan_to_num(subspace.evaluate(start, 0).value, nan=-np.inf))
    for start in starts:
        optimum = climb(subspace, start, bounded, value_only=True)
        if optimum.level:
            return optimum.value, lost
    return None
