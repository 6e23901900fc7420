"""This module judges where a likelihood is concave, and so whether one search is enough.

A sum of rows that are each concave in a linear predictor is concave in its coefficients, and so has no second peak.
The rows' second derivatives are probed on a grid, in a sample of the rows. That is evidence and not proof, but it needs
no list of families.
"""

from functools import lru_cache
from weakref import WeakKeyDictionary

import numpy as np

from workbench.common.arrays import Array
from workbench.likelihood.model import CompiledModel
from workbench.likelihood.rowwise.expression import Expr, column
from workbench.likelihood.rowwise.row_term import RowTerm

_SAMPLED_ROWS = 2000
_PREDICTOR_PROBES = np.linspace(-12, 12, 25)[:, None]
_SPREAD_PROBES = np.linspace(-8, 8, 33)[:, None]
_CONVEX = 1e-9  # a second derivative that is positive beyond rounding
_DECIMALS = 6  # of a log-likelihood; a smaller bump is rounding

_HAS_ONE_MAXIMUM = WeakKeyDictionary[CompiledModel, bool]()  # a cache that keeps no model alive


def concave_axes(model: CompiledModel) -> Array:
    """Return whether each parameter's coordinate enters only through predictors in which every row is concave."""
    if model.is_concave:
        return np.ones(model.size, bool)
    terms = _sampled_terms(model)
    is_concave = np.full(len(model.start), bool(terms))
    for term in terms:
        for index in term.expr.predictors - _concave_predictors(term, model.start):
            is_concave[term.designs[index].columns] = False
    if model.kind.rows_have_latents:  # the integral has its own shape in the latents' spread
        return np.asarray(is_concave[: model.size] & ~model.bounded)
    return is_concave


def has_one_maximum(model: CompiledModel) -> bool:
    """Return whether the model is like a GLM: concave in one linear predictor, with at most one parameter of spread."""
    if model.is_concave:
        return True
    if model not in _HAS_ONE_MAXIMUM:
        terms = _sampled_terms(model)
        _HAS_ONE_MAXIMUM[model] = bool(terms) and all(_is_glm(term, model) for term in terms)
    return _HAS_ONE_MAXIMUM[model]


def _sampled_terms(model: CompiledModel) -> list[RowTerm]:
    """Return some of the rows. There are none under a sum over classes, which is a mixture whatever its rows are."""
    return [] if model.discrete else model.likelihood.thinned(_SAMPLED_ROWS).row_terms


def peaks_of(values: Array) -> Array:
    """Return the positions of a sequence's local maxima, highest first. An end counts, and a plateau counts once."""
    heights = np.round(np.where(np.isfinite(values), values, -np.inf), _DECIMALS)
    run_starts = np.flatnonzero(np.append(True, heights[1:] != heights[:-1]))
    padded = np.pad(heights[run_starts], 1, constant_values=-np.inf)
    peaks = run_starts[(padded[1:-1] > padded[:-2]) & (padded[1:-1] > padded[2:])]
    return np.asarray(peaks[np.argsort(-heights[peaks], kind="stable")])


def _is_glm(term: RowTerm, model: CompiledModel) -> bool:
    predictors = term.expr.predictors
    if not predictors:
        return True
    if len(predictors) > 2:
        return False
    return any(
        all(_is_spread(term, other, model) for other in predictors - {concave})
        for concave in _concave_predictors(term, model.start)
    )


def _concave_predictors(term: RowTerm, x: Array) -> set[int]:
    return {index for index in term.expr.predictors if _is_concave_in(term, index, x)}


def _is_concave_in(term: RowTerm, index: int, x: Array) -> bool:
    """Return whether no row curves upward in that predictor, around 0 or around its value at x, and some curve down."""
    predictors = term.predictors(x)
    curves_down = False
    for probes in (_PREDICTOR_PROBES, _PREDICTOR_PROBES + predictors[index]):
        predictors[index] = probes
        (second_derivatives,) = term.differentiate(predictors, ((index, index),))
        if np.any(second_derivatives > _CONVEX):
            return False
        curves_down = curves_down or bool(np.any(second_derivatives < 0))
    return curves_down


def _is_spread(term: RowTerm, index: int, model: CompiledModel) -> bool:
    """Return whether that predictor is one bounded number that acts alike in every row, and has a single peak."""
    design = term.designs[index]
    is_bounded = np.pad(model.bounded, (0, len(model.start) - model.size))[design.columns].all()
    if not design.shared or not is_bounded or _meets_a_covariate(term.expr, index):
        return False
    predictors = term.predictors(model.start)
    predictors[index] = predictors[index] + _SPREAD_PROBES
    (rows,) = term.differentiate(predictors, ((),))
    return len(peaks_of(rows.sum(axis=-1))) <= 1


@lru_cache(maxsize=4096)
def _meets_a_covariate(expr: Expr, index: int) -> bool:
    """Return whether that predictor alone is combined with a covariate, as w is in sin(w·t)."""
    if expr.predictors == {index}:
        return _has_covariate(expr)
    return index in expr.predictors and any(_meets_a_covariate(arg, index) for arg in expr.args)


@lru_cache(maxsize=4096)
def _has_covariate(expr: Expr) -> bool:
    if expr.op == "column":
        return expr is not column(0)  # which is the outcome
    return any(_has_covariate(arg) for arg in expr.args)
