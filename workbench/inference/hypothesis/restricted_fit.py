"""The maximum of a likelihood under linear restrictions Ax = 0, for a likelihood ratio test of dropping coefficients.

No smaller model is built. The general method maximises the same likelihood, by Newton's method, on a basis of the null
space of A. Where Hessians are dear and the restricted coefficients are regular, a quasi-Newton search is tried first.
Both start from the restricted maximum of the quadratic approximation,

    x̂ − V Aᵀ (A V Aᵀ)⁻¹ A x̂,        where V is the covariance of x̂.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import null_space, orth

from workbench.common.arrays import Array
from workbench.inference.irregular.barrier import Barrier
from workbench.inference.irregular.boundary import Optimum, climb
from workbench.inference.mle.maximum import MANY_COORDINATES, Maximum
from workbench.inference.mle.search import LARGE
from workbench.likelihood.term import Objective, Point
from workbench.optimize.convergence import same_loglik
from workbench.optimize.curvature import Curvature
from workbench.optimize.quasi_newton import bfgs

_NO_INFORMATION = 1e-20  # on the diagonal, as a share of the largest there
_CONVERGED = 1e-8  # a Newton decrement
_FAR = 1.0  # a move of a bounded parameter on its unconstrained scale, which may be toward a boundary


class RestrictedMaximum(NamedTuple):
    """The best fit under some restrictions."""

    loglik: float
    df: int  # the identified dimensions that the restrictions take away
    x: Array


def restricted_maximum(maximum: Maximum, gradients: Array, is_one_of_many: bool = False) -> RestrictedMaximum | None:
    """Return the supremum of the log-likelihood where some linear quantities are zero, or None if it was not reached.

    Parameters
    ----------
    maximum
        The fit without restrictions.
    gradients
        The matrix A, with a row for each quantity. The rows need not be independent, and there may be none.
    is_one_of_many
        Whether so many such fits are wanted that Hessians are dear even on a small table.
    """
    model = maximum.model
    is_involved = gradients.any(axis=0)
    if not is_involved.any():
        return RestrictedMaximum(maximum.value, 0, maximum.x)
    if (is_involved & model.bounded).any():  # a prior's bounds keep that coefficient from being simply zero
        return None
    normals = gradients / np.linalg.norm(gradients, axis=1)[:, None]
    barrier = maximum.barrier if maximum.barrier and maximum.barrier.leaves_alone(normals) else None
    is_hessian_dear = model.kind.is_costly or model.likelihood.length >= LARGE or len(maximum.x) > MANY_COORDINATES
    # Restrictions that leave the separated rows separable are restrictions on the rows that are left.
    is_clear_of_separation = (
        maximum.is_large_and_only_separated
        and maximum.has_one_peak
        and not maximum.moves_along(normals, maximum.null_space).any()
    )
    if (maximum.is_regular or is_clear_of_separation) and (is_hessian_dear or is_one_of_many) and not barrier:
        restricted = _by_gradients(maximum, orth(normals.T).T)
        if restricted is not None:
            return restricted
    return _by_newton(maximum, normals, is_involved, barrier)


@dataclass(frozen=True, eq=False)
class _Subspace:
    """An objective as a function of z, where x = axes·z."""

    objective: Objective
    axes: Array

    def evaluate(self, z: Array, order: int) -> Point:
        _, value, gradient, hessian, precision = self.objective.evaluate(self.axes @ z, order)
        if order > 0:
            gradient = gradient @ self.axes
        if order > 1:
            hessian = self.axes.T @ hessian @ self.axes
        return Point(z, value, gradient, hessian, precision)


def _by_newton(
    maximum: Maximum, normals: Array, is_involved: Array, barrier: Barrier | None
) -> RestrictedMaximum | None:
    """Return the restricted supremum by a search that can cope with boundaries, separation and a barrier."""
    model, size = maximum.model, len(maximum.x)
    # A coordinate that is not involved keeps an axis of its own, so that a bounded one is still known for what it is.
    mixed_axes = np.eye(size)[:, is_involved] @ null_space(normals[:, is_involved])
    axes = np.hstack([np.eye(size)[:, ~is_involved], mixed_axes])
    bounded = np.append(model.bounded[~is_involved], np.zeros(mixed_axes.shape[1], bool))

    information = maximum.inner_curvature.information
    full = _informative_part(information, maximum.inner_curvature)
    reduced = _informative_part(axes.T @ information @ axes, maximum.inner_curvature)
    df = int((~full.is_flat).sum() - (~reduced.is_flat).sum())

    # The quadratic approximation's answer is a good start where it holds, and the model's own start where it does not.
    inside = maximum.optimum.inside
    guess = np.where(bounded, inside @ axes, reduced.step(axes.T @ information @ inside))
    optimum = _supremum(_Subspace(maximum.objective, axes), [guess, model.start[:size] @ axes], bounded, barrier)
    return RestrictedMaximum(optimum.value, df, axes @ optimum.x) if optimum.is_stationary else None


def _informative_part(information: Array, full: Curvature) -> Curvature:
    """Return the curvature, with zeros for any coordinate whose information is mere rounding beside the full fit's."""
    is_informed = np.abs(information.diagonal()) > _NO_INFORMATION * full.information.diagonal().max()
    return Curvature(information * np.outer(is_informed, is_informed), full.tolerance)


def _supremum(subspace: _Subspace, starts: list[Array], bounded: Array, barrier: Barrier | None) -> Optimum:
    """Return the first maximum reached, from the best start on, or the limit at a barrier if that is as high."""

    def misfit(start: Array) -> float:
        return -float(np.nan_to_num(subspace.evaluate(start, 0).value, nan=-np.inf))

    starts = sorted(starts, key=misfit)
    for start in starts:
        optimum = climb(subspace, start, bounded, value_only=True)
        if optimum.is_stationary:
            break
    if barrier is None or (optimum.is_stationary and optimum.value > barrier.height):
        return optimum
    limit = barrier.within(subspace.axes).climb(subspace, starts[0], bounded)
    return optimum if optimum.value > limit.value + same_loglik(limit.value) else limit


@dataclass(frozen=True, eq=False)
class _Projected:
    """An objective and its gradient, at the nearest point where normals·x = 0.

    The slope across the restrictions is steep, so that even rounding in that direction would tell.
    """

    objective: Objective
    normals: Array  # orthonormal rows

    def _project(self, vector: Array) -> Array:
        return np.asarray(vector - self.normals @ vector @ self.normals)

    def evaluate(self, x: Array, order: int) -> Point:
        point = self.objective.evaluate(self._project(x), 1)
        return point._replace(gradient=self._project(point.gradient))


def _by_gradients(maximum: Maximum, normals: Array) -> RestrictedMaximum | None:
    """Return the restricted maximum by a quasi-Newton search, or None if that fails or may be nearing a boundary.

    The search is scaled by the covariance given the restrictions, which keeps every step within them.
    """
    bounded = maximum.model.bounded
    across = np.linalg.qr((normals @ maximum.covariance_factor).T)
    shifts = maximum.covariance_factor @ across.Q
    guess = maximum.x - shifts @ np.linalg.solve(across.R.T, normals @ maximum.x)
    guess = np.where(bounded, maximum.x, guess)
    objective = _Projected(maximum.remaining_objective(), normals)
    restricted_covariance = maximum.covariance - shifts @ shifts.T
    ascent = bfgs(objective, objective.evaluate(guess, 1), restricted_covariance, bounded, _CONVERGED)
    end = ascent.point
    if not ascent.converged or not np.abs(end.x - guess)[bounded].max(initial=0.0) < _FAR:
        return None
    return RestrictedMaximum(end.value, len(normals), end.x - normals @ end.x @ normals)
