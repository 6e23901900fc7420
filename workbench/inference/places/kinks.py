"""A maximum that lies on a kink, as a broken stick's does when its knot is at a row's value.

The likelihood is continuous there and has no Hessian. The point is a maximum if the other parameters are at theirs with
the knot held, and the likelihood falls on both sides of the knot. The knot's estimate is still asymptotically normal,
so the usual profile intervals hold (Hinkley, 1969; Feder, 1975).
"""

from dataclasses import replace

import numpy as np
from scipy.special import logit

from workbench.common.arrays import Array
from workbench.inference.irregular.boundary import Optimum
from workbench.inference.irregular.smoothness import kinked_axes
from workbench.inference.mle.maximum import Maximum
from workbench.inference.mle.search import maximise
from workbench.inference.places.conditional_fits import ROUGH
from workbench.inference.places.held import maximum_at, released, unheld
from workbench.inference.places.place_profile import fitter_of
from workbench.likelihood.model import CompiledModel
from workbench.likelihood.term import Objective
from workbench.optimize.convergence import same_loglik
from workbench.optimize.curvature import Curvature

_BESIDE = 1e-5  # a relative step that is clear of a kink
_ELSEWHERE = 1e-3  # a relative move of the other parameters, which a knot's kink outlasts
_HALVINGS = 45
_MOST_KINKS = 8  # that one search passes over
_SCANNED = 200  # values of a knot
_SCANNED_IF_SLOW = 30
_SCANNED_ERRORS = 8.0  # standard errors on each side of the knot
_NEAR_PEAK = 0.5  # in log-likelihood; a grid may miss the tip of a sharp peak by so much
_MOST_PEAKS = 3
# In these families a kink follows a row's outcome, and not a knot.
_PEAKED = ("laplace", "asymmetriclaplace", "triangular")


def settled_on_kink(stalled: Maximum, seed: int) -> Maximum:
    """Return the maximum at or beyond the kink on which a search has stalled, or that search if none is certified.

    A search that converged is returned as it is. A maximum on a kink has its knots held.
    """
    model = stalled.model
    if stalled.converged or stalled.spike is not None or any(outcome.family in _PEAKED for outcome in model.outcomes):
        return stalled
    best = _settled(stalled, seed)
    # Each data value may be a peak of its own, and the search need not have stalled on the highest.
    for start in _other_peaks(model, best) if best.held.size else ():
        other = _settled(maximise(model, seed, start=start, scatter=False), seed)
        if other.converged and other.value > best.value + same_loglik(best.value):
            best = other
    return best


def _other_peaks(model: CompiledModel, on_kink: Maximum) -> list[Array]:
    """Return the highest few peaks of each knot's profile on a grid, apart from the one that is known."""
    fitter = fitter_of(model, on_kink.held)
    shares = np.linspace(0, 1, 2 + (_SCANNED if fitter.is_batched else _SCANNED_IF_SLOW))[1:-1]
    errors = np.linalg.norm(with_knots_free(on_kink).covariance_factor, axis=1)
    peaks = []
    for knot in on_kink.held:
        grid = on_kink.x[knot] + errors[knot] * _SCANNED_ERRORS * (2 * shares - 1)
        grid = np.union1d(grid, logit(shares)) if model.bounded[knot] else grid
        starts = np.where(np.arange(model.size) == knot, grid[:, None], on_kink.interior)
        fits = fitter.fit(starts, ROUGH)
        values = np.pad(fits.value, 1, constant_values=-np.inf)
        is_peak = (fits.value > values[:-2]) & (fits.value >= values[2:]) & (fits.value > on_kink.value - _NEAR_PEAK)
        known = np.searchsorted(grid, on_kink.x[knot])
        is_peak[max(known - 1, 0) : known + 1] = False
        peaks += list(fits.x[is_peak][np.argsort(-fits.value[is_peak])[:_MOST_PEAKS]])
    return peaks


def _settled(stalled: Maximum, seed: int) -> Maximum:
    """Return the local maximum that a search leads to, going on past any kink that is none."""
    model, maximum = stalled.model, stalled
    for _ in range(_MOST_KINKS):
        if maximum.converged:
            return maximum if maximum.value >= stalled.value - same_loglik(stalled.value) else stalled
        knots = _knots(maximum.objective, maximum.optimum) if maximum.optimum.point.finite else np.empty(0, int)
        if not knots.size:
            break
        on_kink = maximum_at(model, knots, _onto_kinks(maximum.objective, maximum.x, knots), seed)
        if not on_kink.converged or on_kink.value < maximum.value - same_loglik(maximum.value):
            break
        uphill = _uphill_of(maximum.objective, on_kink, knots)
        if uphill is None:
            return replace(on_kink, lower_maxima=stalled.lower_maxima)
        maximum = maximise(model, seed, start=uphill, scatter=False)
    return stalled


def _step(x: Array, axis: int, share: float) -> Array:
    return np.asarray(share * max(1.0, abs(x[axis])) * (np.arange(len(x)) == axis))


def _knots(objective: Objective, optimum: Optimum) -> Array:
    """Return the kinked coordinates, or none unless each kink stays where it is as the other coordinates move.

    Only then does a fall along each axis show a fall in every direction.
    """
    knots = kinked_axes(objective, optimum)
    for knot in knots:
        others = np.arange(len(optimum.x)) != knot
        moves = _ELSEWHERE * np.maximum(1.0, np.abs(optimum.x)) * np.linspace(0.5, 1.0, len(others)) * others
        if not kinked_axes(objective, replace(optimum, x=optimum.x + moves, free=np.array([knot]))):
            return np.empty(0, int)
    return np.array(knots, int)


def _onto_kinks(objective: Objective, x: Array, knots: Array) -> Array:
    """Return x with each knot moved to where the slope jumps, which bisection finds."""
    for knot in knots:
        before, after = x - _step(x, knot, _BESIDE), x + _step(x, knot, _BESIDE)
        slope_before, slope_after = (objective.evaluate(side, 1).gradient[knot] for side in (before, after))
        for _ in range(_HALVINGS):
            x = (before + after) / 2
            slope = objective.evaluate(x, 1).gradient[knot]
            if abs(slope - slope_before) < abs(slope - slope_after):
                before = x
            else:
                after = x
    return x


def _uphill_of(objective: Objective, on_kink: Maximum, knots: Array) -> Array | None:
    """Return a point beside the kink from which the likelihood goes on rising, or None if it falls on every side."""
    for knot in knots:
        for sign in (-1, 1):
            beside = objective.evaluate(on_kink.x + sign * _step(on_kink.x, knot, _BESIDE / 100), 1)
            is_continuous = abs(beside.value - on_kink.value) < _ELSEWHERE
            if not (sign * beside.gradient[knot] < 0 and is_continuous):
                return np.asarray(on_kink.x + sign * _step(on_kink.x, knot, 2 * _BESIDE))
    return None


def with_knots_free(on_kink: Maximum) -> Maximum:
    """Return the same maximum for walking profiles, in which the knots move too.

    Its Hessian is the mean of the two sides', made definite. That only guides the walks, and gives no standard error.
    """
    objective, optimum = unheld(on_kink.objective), on_kink.optimum
    step = sum(_step(optimum.x, knot, _BESIDE) for knot in on_kink.held)
    before, after = objective.evaluate(optimum.x - step, 2), objective.evaluate(optimum.x + step, 2)
    hessian = (before.hessian + after.hessian) / 2
    # A sum of absolute values is straight between its kinks, and only the fall in its slope shows the knot's scale.
    straight = on_kink.held[hessian.diagonal()[on_kink.held] == 0]
    hessian[straight, straight] = -((before.gradient - after.gradient)[straight] ** 2)
    curvature = Curvature(-hessian[np.ix_(optimum.free, optimum.free)])
    factor = curvature.vectors * np.sqrt(np.abs(curvature.values)) * curvature.scale[:, None]
    point = optimum.point._replace(hessian=-factor @ factor.T)
    model = released(on_kink.model)
    parameters = tuple(
        replace(variable, unbounded=tuple(axis for axis in variable.unbounded if axis not in on_kink.held))
        for variable in model.parameters
    )
    return Maximum(replace(model, parameters=parameters), objective, replace(optimum, point=point), [])
