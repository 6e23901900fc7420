"""This module detects observations that are fitted exactly, around which a density can rise without limit.

That happens when a curve passes through every point, or when a mixture's component shrinks onto one. A density of width
w has a height of about 1/w. So a row whose log density is above −log w is fitted to within w.
"""

from collections.abc import Callable

import numpy as np

from workbench.common.arrays import Array
from workbench.inference.irregular.boundary import Optimum
from workbench.likelihood.model import CompiledModel
from workbench.likelihood.term import EPSILON

_MOST_ROWS = 1_000_000  # a longer outcome is not examined
_ROUNDINGS = 20  # a spread of fewer rounding errors than this counts as none
_SUSPECT_WIDTH = 1e-11  # as a share of the outcome's size


def exact_share(model: CompiledModel, optimum: Optimum) -> float:
    """Return the share of the rows whose density is as narrow as rounding error.

    If the search did not converge, it may have been on its way to a spike, so a wider density counts too.
    """
    if model.kind.has_random_effects or all(outcome.is_mass.all() for outcome in model.outcomes):
        return 0.0
    if optimum.converged and _declared_rounding(model, optimum) ** 2 > model.likelihood.total_weight / _ROUNDINGS**2:
        return 1.0
    relative_width = _ROUNDINGS * EPSILON if optimum.converged else _SUSPECT_WIDTH

    def width_of(values: Array) -> Array:
        typical_size = np.abs(values).mean() or 1.0
        return np.asarray(relative_width * np.maximum(np.abs(values), typical_size))

    return _share_narrower_than(model, optimum.x, width_of)


def is_nearly_exact(model: CompiledModel, x: Array) -> bool:
    """Return whether, in most rows, the fit leaves far less of the outcome's spread than any measurement would."""
    if model.kind.has_random_effects:
        return False
    return _share_narrower_than(model, x, lambda values: _SUSPECT_WIDTH * values.std()) > 0.5


def _share_narrower_than(model: CompiledModel, x: Array, width_of: Callable[[Array], Array | float]) -> float:
    """Return the largest share, in any continuous outcome, of rows that are fitted to within `width_of(values)`."""
    x = model.kind.with_latents(model, model.objective(), x)
    shares = [
        np.mean(term.rows(x) > -np.log(width_of(outcome.values)))
        for term, outcome in zip(model.likelihood.terms, model.outcomes, strict=False)
        if not outcome.is_mass.all() and term.length == outcome.values.size < _MOST_ROWS
    ]
    return float(max(shares, default=0.0))


def _declared_rounding(model: CompiledModel, optimum: Optimum) -> float:
    """Return `Point.rounding` in the parameters as they were declared, in which large terms may cancel."""
    if optimum.boundaries:
        return optimum.point.rounding
    inverse_basis = np.linalg.inv(model.basis)
    hessian = inverse_basis.T @ optimum.point.hessian @ inverse_basis
    return optimum.point._replace(x=model.basis @ optimum.x, hessian=hessian).rounding
