"""Observations that are fitted exactly, around which a density can rise without limit."""

from collections.abc import Callable

import numpy as np

from workbench.common.arrays import Array
from workbench.inference.irregular.boundary import Optimum
from workbench.likelihood.model import CompiledModel
from workbench.likelihood.term import EPSILON

_MOST_ROWS = 1_000_000
_ROUNDINGS = 20  # a spread of fewer is no spread
_SUSPECT = 1e-11  # of the outcome's size


def exact_share(model: CompiledModel, optimum: Optimum) -> float:
    """The share of the rows whose density is as narrow as rounding. A search that never settled has less leeway."""
    if not model.kind.sums_rows or all(outcome.is_mass.all() for outcome in model.outcomes):
        return 0.0
    if optimum.converged and _rounding(model, optimum) ** 2 > model.likelihood.total_weight / _ROUNDINGS**2:
        return 1.0
    precision = _ROUNDINGS * EPSILON if optimum.converged else _SUSPECT
    return _narrower_than(model, optimum.x, lambda y: precision * np.maximum(np.abs(y), np.abs(y).mean() or 1.0))


def is_nearly_exact(model: CompiledModel, x: Array) -> bool:
    """Whether the fit leaves far less of the outcome's spread than any measurement would."""
    return model.kind.sums_rows and _narrower_than(model, x, lambda y: _SUSPECT * y.std()) > 0.5


def _narrower_than(model: CompiledModel, x: Array, width_of: Callable[[Array], Array | float]) -> float:
    shares = [
        np.mean(term.rows(x) > -np.log(width_of(outcome.values)))
        for term, outcome in zip(model.likelihood.terms, model.outcomes, strict=False)
        if not outcome.is_mass.all() and term.length == outcome.values.size < _MOST_ROWS
    ]
    return float(max(shares, default=0.0))


def _rounding(model: CompiledModel, optimum: Optimum) -> float:
    """In the parameters as declared, where large terms may cancel."""
    if optimum.boundaries:
        return optimum.point.rounding
    to_own = np.linalg.inv(model.basis)
    return optimum.point._replace(x=model.basis @ optimum.x, hessian=to_own.T @ optimum.point.hessian @ to_own).rounding
