"""The maximum with some coefficients held at zero, for a test of dropping them."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import null_space, orth

from workbench.common.arrays import Array
from workbench.inference.irregular.boundary import climb
from workbench.inference.mle.maximum import Maximum
from workbench.inference.mle.search import LARGE
from workbench.likelihood.term import Objective, Point
from workbench.optimize.curvature import Curvature
from workbench.optimize.quasi_newton import secant
from workbench.optimize.tolerances import same_loglik

_NO_INFORMATION = 1e-20  # as a share of the largest on the diagonal
_MANY_COORDINATES = 30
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


@dataclass(frozen=True, eq=False)
class _Within:
    """Where normals·x = 0, exactly: the slope across is steep, so that rounding in that direction would tell."""

    objective: Objective
    normals: Array  # orthonormal rows

    def _projected(self, vector: Array) -> Array:
        return np.asarray(vector - self.normals @ vector @ self.normals)

    def evaluate(self, x: Array, order: int) -> Point:
        point = self.objective.evaluate(self._projected(x), 1)
        return point._replace(gradient=self._projected(point.gradient))


def without(maximum: Maximum, gradients: Array) -> tuple[float, int] | None:
    """The supremum where gradients·x = 0, and the dimensions that this costs. None if it was not reached."""
    model, size = maximum.model, len(maximum.x)
    involved = gradients.any(axis=0)
    if not involved.any():
        return maximum.value, 0
    if (involved & model.bounded).any():  # a prior's bounds keep that coefficient from being simply zero
        return None
    normals = gradients / np.linalg.norm(gradients, axis=1)[:, None]
    is_costly = model.kind.is_costly or model.likelihood.length >= LARGE or size > _MANY_COORDINATES
    barrier = maximum.barrier if maximum.barrier and maximum.barrier.leaves_alone(normals) else None
    if maximum.is_regular and is_costly and not barrier and (found := _by_gradients(maximum, orth(normals.T).T)):
        return found
    mixed = np.eye(size)[:, involved] @ null_space(normals[:, involved])
    axes = np.hstack([np.eye(size)[:, ~involved], mixed])
    bounded = np.append(model.bounded[~involved], np.zeros(mixed.shape[1], bool))
    curvature, subspace = maximum.inner_curvature, _Subspace(maximum.objective, axes)
    least = _NO_INFORMATION * curvature.information.diagonal().max()
    whole, reduced = (
        Curvature(own * np.outer(*[np.abs(own.diagonal()) > least] * 2), curvature.tolerance)
        for own in (curvature.information, axes.T @ curvature.information @ axes)
    )
    # The quadratic approximation's answer is a good start where it holds, and the model's own start where it does not.
    inside = maximum.optimum.inside
    guess = np.where(bounded, inside @ axes, reduced.step(axes.T @ curvature.information @ inside))
    lost = int((~whole.is_flat).sum() - (~reduced.is_flat).sum())
    starts = [guess, model.start[:size] @ axes]
    starts.sort(key=lambda start: -np.nan_to_num(subspace.evaluate(start, 0).value, nan=-np.inf))
    for start in starts:
        optimum = climb(subspace, start, bounded, value_only=True)
        if optimum.level:
            break
    if barrier and not (optimum.level and optimum.value > barrier.height):
        limit = barrier.within(axes).climb(subspace, starts[0], bounded)
        if not optimum.value > limit.value + same_loglik(limit.value):
            optimum = limit
    return (optimum.value, lost) if optimum.level else None


def _by_gradients(maximum: Maximum, normals: Array) -> tuple[float, int] | None:
    """From the quadratic approximation's answer. Its covariance, given the constraint, keeps every step within it."""
    across = np.linalg.qr((normals @ maximum.covariance_factor).T)
    shifts, bounded = maximum.covariance_factor @ across.Q, maximum.model.bounded
    guess = maximum.x - shifts @ np.linalg.solve(across.R.T, normals @ maximum.x)
    guess = np.where(bounded, maximum.x, guess)
    along = _Within(maximum.objective, normals)
    end = secant(along, along.evaluate(guess, 1), maximum.covariance - shifts @ shifts.T, bounded, _LEVEL)
    return (end.value, len(normals)) if end and np.abs(end.x - guess)[bounded].max(initial=0.0) < _FAR else None
