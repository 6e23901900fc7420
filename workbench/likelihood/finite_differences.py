"""A Hessian from central differences of an exact gradient g.

    Row j of H is (g(x + h·eⱼ) − g(x − h·eⱼ)) / 2h,   with h small beside the standard error of xⱼ.

The true Hessian is symmetric, so the gap between H and its transpose measures the error. The mean of the two is
returned. See Nocedal and Wright (2006), Numerical Optimization, chapter 8.
"""

from collections.abc import Callable

import numpy as np

from workbench.common.arrays import Array
from workbench.likelihood.term import ROUGH_PRECISION, Point

_PRECISION = 1e-8  # of a differenced Hessian, once it is scaled to a unit diagonal

_FIRST_STEP = 1e-5  # relative to the coordinate's size, while its standard error is unknown
_TARGET_STEP = 3e-4  # in standard errors
_LONGEST_ACCEPTED_STEP = 3e-3  # in standard errors
_STRONGEST_SHRINKAGE = 1e-4  # of a step, from one attempt to the next
_STEP_ATTEMPTS = 4
_LONGEST_BOUNDED_STEP = 1e-3  # of a bounded parameter, on its unconstrained scale

_POOR_ASYMMETRY = 1e-5  # a Hessian that is more asymmetric than this is differenced again
_USABLE_ASYMMETRY = 0.01  # and the second is kept only if it is less asymmetric than this
_BOUNDARY_INFORMATION = 1e-4  # a bounded parameter with less information than this is on its boundary

_LENGTHENING = 4  # of the steps for a noisy gradient, from one Hessian to the next
_MOST_LENGTHENINGS = 6
_LONGEST_NOISY_STEP = 0.5  # in standard errors
# Gaps between two such Hessians, once they are scaled to a unit diagonal.
_SMOOTH_GAP = 1e-6  # shows no noise that matters
_USABLE_GAP = 0.01  # still leaves two digits of a standard error

type _Gradient = Callable[[Array], Array]


def with_differenced_hessian(point: Point, gradient: _Gradient, known: Array | None = None) -> Point:
    """Return the point with a Hessian from differences along the coordinate axes.

    Parameters
    ----------
    point : Point
        Where the Hessian is wanted.
    gradient : callable
        The exact gradient, as a function of x.
    known : boolean array, optional
        Marks the coordinates whose block `point.hessian` already holds. They are not differenced.
    """
    if known is None:
        known = np.zeros(len(point.x), bool)
    hessian = _along_coordinate_axes(point, gradient, known)
    return point._replace(hessian=(hessian + hessian.T) / 2, precision=_PRECISION)


def with_careful_hessian(point: Point, gradient: _Gradient, bounded: Array) -> Point:
    """Return the point with a differenced Hessian, which is checked for symmetry.

    One that comes out asymmetric, as on a narrow ridge, is differenced again along its own principal axes. `bounded`
    marks the parameters that have a bound on their natural scale.
    """
    hessian = _along_coordinate_axes(point, gradient, known=np.zeros(len(point.x), bool))
    precision = _PRECISION
    is_interior = np.isfinite(hessian).all() and (np.abs(hessian.diagonal()) > _BOUNDARY_INFORMATION * bounded).all()
    asymmetry = _asymmetry(hessian) if is_interior else 0.0
    if asymmetry > _POOR_ASYMMETRY:
        second = _along_principal_axes(point.x, gradient, hessian, bounded)
        is_usable = np.isfinite(second).all() and second.diagonal().all()
        if is_usable and _asymmetry(second) < min(asymmetry / 10, _USABLE_ASYMMETRY):
            hessian = second
            precision = _PRECISION / 1000
    return point._replace(hessian=(hessian + hessian.T) / 2, precision=precision)


def with_hessian_despite_noise(point: Point, gradient: _Gradient) -> Point:
    """Return the point with a Hessian from differences of a gradient that may be noisy, as an adaptive solver's is.

    Noise spoils a short step, and the change of curvature a long one. So the steps are lengthened by stages, and the
    Hessian that is nearest to the next one is kept. The gap between the two measures its error.
    """
    x = point.x
    rows, first_steps = zip(*(_hessian_row(gradient, x, j) for j in np.arange(len(x))), strict=True)
    hessian, steps = np.array(rows), np.array(first_steps)
    if not np.isfinite(hessian).all():
        return point._replace(hessian=hessian, precision=_PRECISION)
    scale = np.sqrt(np.maximum(np.abs(hessian.diagonal()), _BOUNDARY_INFORMATION / np.maximum(1.0, x**2)))

    best, least_gap = hessian, np.inf
    for _ in range(_MOST_LENGTHENINGS):
        steps = steps * _LENGTHENING
        if least_gap < _SMOOTH_GAP or (steps * scale).max() > _LONGEST_NOISY_STEP:
            break
        longer = np.array([gradient(x + move) - gradient(x - move) for move in np.diag(steps)]) / (2 * steps[:, None])
        gap = float(np.abs((longer - hessian) / scale / scale[:, None]).max())
        if gap < least_gap:
            best, least_gap = hessian, gap
        hessian = longer
    return point._replace(hessian=(best + best.T) / 2, precision=_precision_from(least_gap))


def _precision_from(gap: float) -> float:
    """Return the `precision` of a Hessian that is this far from the next. A rough one stops convergence."""
    if gap < _SMOOTH_GAP:
        return _PRECISION
    if gap < _USABLE_GAP:
        return min(gap, ROUGH_PRECISION / 10)
    return ROUGH_PRECISION


def _along_coordinate_axes(point: Point, gradient: _Gradient, known: Array) -> Array:
    hessian = point.hessian.copy() if known.any() else np.zeros((len(known), len(known)))
    for j in np.flatnonzero(~known):
        hessian[j], _ = _hessian_row(gradient, point.x, j)
        hessian[known, j] = hessian[j, known]
    return hessian


def _hessian_row(gradient: _Gradient, x: Array, j: np.intp) -> tuple[Array, float]:
    """Return row j and its step, which is shortened until it is small beside the standard error, whatever the units."""
    axis = np.arange(len(x)) == j
    step = _FIRST_STEP * max(1.0, abs(x[j]))
    for _ in range(_STEP_ATTEMPTS):
        row = (gradient(x + step * axis) - gradient(x - step * axis)) / (2 * step)
        in_standard_errors = step * np.sqrt(abs(row[j]))
        if in_standard_errors < _LONGEST_ACCEPTED_STEP:
            break
        if np.isfinite(in_standard_errors):
            step *= max(_TARGET_STEP / in_standard_errors, _STRONGEST_SHRINKAGE)
        else:
            step *= _STRONGEST_SHRINKAGE
    return np.asarray(row), step


def _along_principal_axes(x: Array, gradient: _Gradient, first_hessian: Array, bounded: Array) -> Array:
    axes = _covariance_factor(first_hessian).T  # each is one standard error long
    divisors = np.maximum(1 / _TARGET_STEP, np.abs(axes * bounded).max(axis=1) / _LONGEST_BOUNDED_STEP)
    moves = axes / divisors[:, None]
    changes = [(gradient(x + move) - gradient(x - move)) / 2 for move in moves]
    return np.linalg.solve(moves, changes)


def _covariance_factor(hessian: Array) -> Array:
    """Return R such that R·Rᵀ is the inverse of the symmetrised Hessian, with its eigenvalues made positive."""
    scale = np.sqrt(np.abs(hessian.diagonal()))
    values, vectors = np.linalg.eigh((hessian + hessian.T) / 2 / scale / scale[:, None])
    return np.asarray(vectors / scale[:, None] / np.sqrt(np.maximum(np.abs(values), _PRECISION**1.5)))


def _asymmetry(hessian: Array) -> float:
    """Return the largest entry of H − Hᵀ, in coordinates whose unit is one standard error."""
    factor = _covariance_factor(hessian)
    return float(np.abs(factor.T @ (hessian - hessian.T) @ factor).max(initial=0.0))
