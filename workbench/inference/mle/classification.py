"""This module climbs from one start, and works out what the climb has ended on.

Most climbs end at a regular maximum, or on the boundary of a parameter's range, and need nothing more. Any other end is
examined for a spike, for separation and for a jump, with the tools of `workbench.inference.irregular`.
"""

from dataclasses import replace

import numpy as np

from workbench.common.arrays import Array
from workbench.inference.irregular.barrier import Barrier
from workbench.inference.irregular.boundary import Optimum, climb, curvature_of, free_axes
from workbench.inference.irregular.limit import point_at_supremum
from workbench.inference.irregular.ridges import RidgeSearch
from workbench.inference.irregular.separation import (
    Separation,
    certain_rows,
    drawn_back,
    find_separation,
    separation_from_search,
)
from workbench.inference.irregular.smoothness import stepped_axes
from workbench.inference.irregular.spikes import exact_share
from workbench.inference.mle.concavity import has_one_maximum
from workbench.inference.mle.maximum import Maximum
from workbench.inference.mle.starts import prior_spread
from workbench.likelihood.model import CompiledModel
from workbench.likelihood.term import Objective, Point
from workbench.optimize.convergence import SAME_LOGLIK, Stop, same_loglik
from workbench.optimize.newton import newton
from workbench.optimize.objectives import Restricted

_NEAR_SUPREMUM = 0.1  # in log-likelihood
_OUTWARD_DISTANCES = (0, *2.0 ** np.arange(12))  # along a separating direction


def local_maximum(
    model: CompiledModel, objective: Objective, start: Array, search_path: list[Point], first_start: Array
) -> Maximum:
    """Climb from `start`, and return the maximum or the supremum that the climb leads to.

    Parameters
    ----------
    search_path
        The path of any optimiser that led to `start`. It is only recorded.
    first_start
        Where the search began, before any such optimiser. Under separation `start` may have run far off, so the rows
        that are left are fitted from here.
    """
    optimum = climb(objective, start, model.bounded)
    maximum = Maximum(model, objective, optimum, search_path)
    if exact_share(model, optimum) > 0:
        return replace(maximum, optimum=optimum.unconfirmed(), spike=optimum)
    if _needs_no_explanation(maximum) or not np.isfinite(optimum.value):
        return maximum

    with_latents = np.append(optimum.x, np.zeros(len(model.start) - model.size))
    # With their latents at zero, the rows are not as they are at the supremum.
    is_near_supremum = optimum.is_stationary and not model.kind.rows_have_latents
    separation = find_separation(model, with_latents, near_supremum=is_near_supremum)
    if separation is not None:
        supremum = supremum_under(separation, model, objective, first_start, optimum)
        if supremum is None or _falls_short(supremum.value, optimum):
            return maximum
        return replace(supremum, optimum=replace(supremum.optimum, path=optimum.path), search_path=search_path)

    if optimum.converged and stepped_axes(objective, optimum, prior_spread(model)):
        return replace(maximum, optimum=optimum.unconfirmed())
    if has_one_maximum(model):
        return maximum
    return _separation_without_design(model, objective, first_start, optimum) or maximum


def _needs_no_explanation(maximum: Maximum) -> bool:
    """Return whether the climb converged with no flat direction, and only to the ends of parameters' own ranges."""
    bounded = maximum.model.bounded
    are_range_ends = all(boundary.is_single and bounded[boundary.axis] for boundary in maximum.optimum.boundaries)
    return maximum.converged and are_range_ends and not maximum.null_space.size


def _falls_short(value: float, search: Optimum) -> bool:
    return value < search.value - SAME_LOGLIK * (1 + abs(search.value))


def supremum_under(
    separation: Separation, model: CompiledModel, objective: Objective, start: Array, search: Optimum | None = None
) -> Maximum | None:
    """Return the supremum of the likelihood under that separation.

    The rows that are left are fitted from `start`. Their maximum is the supremum only if the whole likelihood reaches
    it, and otherwise a barrier is in the way. The result is None if they have no maximum, or if `search`, an earlier
    climb of the whole likelihood, went higher.
    """
    remaining = climb(separation.limit_of(model).objective(), start, model.bounded)
    if not remaining.converged or (search is not None and _falls_short(remaining.value, search)):
        return None
    x = _moderate_point(separation, model, objective, remaining.x)
    maximum = Maximum(model, objective, replace(remaining, x=x), [], separation)

    tolerance = same_loglik(remaining.value) + 2 * maximum.noise
    reached = point_at_supremum(model, objective, separation, x, remaining.value, tolerance)
    if reached is not None:
        return replace(maximum, reached=reached)
    if search is not None and abs(search.value - remaining.value) <= tolerance:
        # The way there is curved, as when ordered thresholds must spread out with a slope.
        return replace(maximum, reached=search.x)
    if model.kind.rows_have_latents:
        # Beside latent variables a barrier is a jump in the integrand, on which no rule of integration converges.
        return None
    return _supremum_at_barrier(separation, model, objective, remaining.inside)


def _moderate_point(separation: Separation, model: CompiledModel, objective: Objective, x: Array) -> Array:
    """Return x brought back from far out along the separating directions, since profiles will start from it."""
    x = drawn_back(x, separation.space, model.bounded)
    if any(outcome.cuts for outcome in model.outcomes):  # it must not come so far back that thresholds cross
        for distance in _OUTWARD_DISTANCES:
            point: Array = x + distance * separation.direction
            if np.isfinite(objective.evaluate(point, 0).value):
                return point
    return x


def _supremum_at_barrier(separation: Separation, model: CompiledModel, objective: Objective, start: Array) -> Maximum:
    """Return the supremum at which the separated rows are only just certain. Its curvature is the other rows'."""
    barrier = Barrier(separation.direction, separation.space)
    end = barrier.climb(objective, start, model.bounded)
    x = drawn_back(end.x, separation.space, model.bounded)
    free = free_axes(len(x), end.boundaries)
    other_rows = Restricted(separation.limit_of(model).objective(), x, free).evaluate(x[free], 2)
    are_rows_certain = abs(other_rows.value - end.value) <= same_loglik(end.value)
    if not end.is_stationary or not are_rows_certain:
        return Maximum(model, objective, end, [])
    optimum = replace(end, x=x, stop=Stop.CONVERGED, free=free, point=other_rows)
    return Maximum(model, objective, optimum, [], separation, reached=end.x, barrier=barrier, is_at_barrier=True)


def _separation_without_design(
    model: CompiledModel, objective: Objective, start: Array, optimum: Optimum
) -> Maximum | None:
    """Return the supremum under a separation that no design shows, or None if there is no sign of one.

    The sign is that plain Newton-Raphson makes some rows certain, and levels off without converging.
    """
    if not model.kind.sums_rows or model.bounded.all() or not certain_rows(model, optimum.x).any():
        return None
    ascent = newton(objective, start, model.bounded)
    far = ascent.point
    rows = certain_rows(model, far.x)
    if ascent.converged or not ascent.stop.is_stationary or not rows.any():
        return None
    moderate = next(point.x for point in ascent.path if point.value > far.value - _NEAR_SUPREMUM)
    remaining = climb(model.without_rows(rows).objective(), moderate, model.bounded)
    space = curvature_of(remaining).null_space
    if not remaining.converged or abs(remaining.value - far.value) > SAME_LOGLIK or not space.size:
        return None
    separation = separation_from_search(model, remaining.x, far.x, space)
    return Maximum(model, objective, replace(remaining, path=ascent.path), [], separation, reached=far.x)


def moved_onto_ridge(maximum: Maximum) -> Maximum:
    """Return the maximum, converged and with a flat direction, if it is on a curved ridge or at the end of one.

    Any other maximum is returned as it is.
    """
    model = maximum.model
    if not maximum.optimum.is_stationary or maximum.spike or maximum.is_at_barrier or not model.bounded.any():
        return maximum
    objective = maximum.remaining_objective()
    optimum = RidgeSearch(objective, model.bounded, maximum.noise).onto_ridge(maximum.optimum)
    if optimum is maximum.optimum:
        return maximum
    if not maximum.converged and stepped_axes(objective, optimum, prior_spread(model)):  # flat, but between two jumps
        return maximum
    reached = None if maximum.reached is None else maximum.reached + optimum.x - maximum.x
    return replace(maximum, optimum=optimum, reached=reached)
