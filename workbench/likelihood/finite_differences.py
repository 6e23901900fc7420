"""A Hessian from central differences of an exact gradient."""

from collections.abc import Callable

import numpy as np

from workbench.common.arrays import Array
from workbench.likelihood.term import Point

_PRECISION = 1e-8  # once scaled to a unit diagonal
_LOPSIDED = 1e-5  # the gap between the two halves of a Hessian, in standard errors, that shows it to be poor
_WHITE_STEP = 3e-4  # standard errors
_LONGEST = 1e-3  # a step of a bounded parameter, on its unconstrained scale
_ON_AN_EDGE = 1e-4  # the information of one

type _Gradient = Callable[[Array], Array]


def with_differenced_hessian(point: Point, gradient: _Gradient, known: Array | None = None) -> Point:
    """`known` marks coordinates whose own block the point's Hessian already has."""
    hessian = _by_axes(point, gradient, np.zeros(len(point.x), bool) if known is None else known)
    return point._replace(hessian=(hessian + hessian.T) / 2, precision=_PRECISION)


def with_careful_hessian(point: Point, gradient: _Gradient, bounded: Array) -> Point:
    """One that comes out lopsided, as on a narrow ridge, is taken again along its own principal axes."""
    x, hessian, precision = point.x, _by_axes(point, gradient, np.zeros(len(point.x), bool)), _PRECISION
    is_inside = np.isfinite(hessian).all() and (np.abs(hessian.diagonal()) > _ON_AN_EDGE * bounded).all()
    if is_inside and (gap := _lopsidedness(hessian)) > _LOPSIDED:
        axes = _root(hessian).T
        moves = axes / np.maximum(1 / _WHITE_STEP, np.abs(axes * bounded).max(axis=1) / _LONGEST)[:, None]
        again = np.linalg.solve(moves, [(gradient(x + move) - gradient(x - move)) / 2 for move in moves])
        if np.isfinite(again).all() and again.diagonal().all() and _lopsidedness(again) < min(gap / 10, 0.01):
            hessian, precision = again, _PRECISION / 1000
    return point._replace(hessian=(hessian + hessian.T) / 2, precision=precision)


def _by_axes(point: Point, gradient: _Gradient, known: Array) -> Array:
    hessian = point.hessian.copy() if known.any() else np.zeros((len(known), len(known)))
    for j in np.flatnonzero(~known):
        hessian[j] = _along_axis(gradient, point.x, j)
        hessian[known, j] = hessian[j, known]
    return hessian


def _along_axis(gradient: _Gradient, x: Array, j: np.intp) -> Array:
    axis, step = np.arange(len(x)) == j, 1e-5 * max(1.0, abs(x[j]))
    for _ in range(4):
        row = (gradient(x + step * axis) - gradient(x - step * axis)) / (2 * step)
        # The step must be small beside the parameter's standard error, whatever its units.
        in_standard_errors = step * np.sqrt(abs(row[j]))
        if in_standard_errors < 3e-3:
            break
        step *= max(3e-4 / in_standard_errors, 1e-4) if np.isfinite(in_standard_errors) else 1e-4
    return np.asarray(row)


def _root(hessian: Array) -> Array:
    scale = np.sqrt(np.abs(hessian.diagonal()))
    values, vectors = np.linalg.eigh((hessian + hessian.T) / 2 / scale / scale[:, None])
    return np.asarray(vectors / scale[:, None] / np.sqrt(np.maximum(np.abs(values), _PRECISION**1.5)))


def _lopsidedness(hessian: Array) -> float:
    root = _root(hessian)
    return float(np.abs(root.T @ (hessian - hessian.T) @ root).max(initial=0.0))
