"""A Hessian from central differences of an exact gradient."""

from collections.abc import Callable

import numpy as np

from workbench.arrays import Array
from workbench.density.term import Point


def with_differenced_hessian(point: Point, gradient: Callable[[Array], Array], known: Array | None = None) -> Point:
    """`known` marks coordinates whose own block the point's Hessian already has."""
    x, axes = point.x, np.eye(len(point.x))
    hessian = np.zeros_like(axes) if known is None else point.hessian.copy()
    known = np.zeros(len(x), bool) if known is None else known
    for j in np.flatnonzero(~known):
        axis = axes[j]
        step = 1e-5 * max(1.0, abs(x[j]))
        for _ in range(4):
            hessian[j] = (gradient(x + step * axis) - gradient(x - step * axis)) / (2 * step)
            # The step must be small beside the parameter's standard error, whatever its units.
            in_standard_errors = step * np.sqrt(abs(hessian[j, j]))
            if in_standard_errors < 3e-3:
                break
            step *= max(3e-4 / in_standard_errors, 1e-4) if np.isfinite(in_standard_errors) else 1e-4
        hessian[known, j] = hessian[j, known]
    return point._replace(hessian=(hessian + hessian.T) / 2, precision=1e-8)
