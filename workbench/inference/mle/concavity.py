"""Where a likelihood is known to be concave, and so whether one search is enough.

The peaks of a function that is known on a grid.
"""

from functools import lru_cache
from weakref import WeakKeyDictionary

import numpy as np

from workbench.common.arrays import Array
from workbench.likelihood.model import CompiledModel
from workbench.likelihood.rowwise.expression import Expr, column
from workbench.likelihood.rowwise.row_term import RowTerm

_DECIMALS = 6  # of a log-likelihood; a smaller bump is rounding


def peaks_of(values: Array) -> Array:
    """The positions of the local maxima, the highest first. An end counts, and a plateau counts once."""
    levels = np.round(np.where(np.isfinite(values), values, -np.inf), _DECIMALS)
    changes = np.flatnonzero(np.append(True, levels[1:] != levels[:-1]))
    padded = np.pad(levels[changes], 1, constant_values=-np.inf)
    peaks = changes[(padded[1:-1] > padded[:-2]) & (padded[1:-1] > padded[2:])]
    return np.asarray(peaks[np.argsort(-levels[peaks], kind="stable")])


_ROWS = 2000
_PROBES = np.linspace(-12, 12, 25)[:, None]
_CONVEX = 1e-9  # a second derivative that is positive beyond rounding
_VERDICTS = WeakKeyDictionary[CompiledModel, bool]()


def concave_axes(model: CompiledModel) -> Array:
    """Whether each parameter coordinate enters only through predictors in which every row is concave."""
    if model.is_concave:
        return np.ones(model.size, bool)
    terms = model.likelihood.thinned(_ROWS).row_terms
    concave = np.full(len(model.start), bool(terms))
    for term in terms:
        for index in term.expr.predictors - _concave_predictors(term, model.start):
            concave[term.designs[index].columns] = False
    if not model.kind.sums_rows:  # the integral has its own shape in the latents' spread
        return np.asarray(concave[: model.size] & ~model.bounded)
    return concave


def has_one_maximum(model: CompiledModel) -> bool:
    """Whether each row is concave in one linear predictor, beside at most one parameter of spread: a GLM."""
    if model not in _VERDICTS:
        terms = [] if model.is_concave else model.likelihood.thinned(_ROWS).row_terms
        _VERDICTS[model] = model.is_concave or (bool(terms) and all(_is_glm(term, model) for term in terms))
    return _VERDICTS[model]


def _is_glm(term: RowTerm, model: CompiledModel) -> bool:
    predictors = term.expr.predictors
    if len(predictors) not in (1, 2):
        return not predictors
    mains = _concave_predictors(term, model.start)
    return any(all(_is_spread(term, other, model) for other in predictors - {main}) for main in mains)


def _concave_predictors(term: RowTerm, x: Array) -> set[int]:
    def is_concave(index: int) -> bool:
        predictors = term.predictors(x)
        curvatures = list[Array]()
        for probes in (_PROBES, _PROBES + predictors[index]):
            predictors[index] = probes
            curvatures += term.differentiate(predictors, ((index, index),))
            if np.any(curvatures[-1] > _CONVEX):
                return False
        return any(np.any(own < 0) for own in curvatures)

    return set(filter(is_concave, term.expr.predictors))


def _is_spread(term: RowTerm, index: int, model: CompiledModel) -> bool:
    """One bounded number that acts alike in every row, and in which the likelihood has a single peak."""
    design = term.designs[index]
    is_bounded = np.pad(model.bounded, (0, len(model.start) - model.size))[design.columns].all()
    if not design.shared or not is_bounded or _meets_a_covariate(term.expr, index):
        return False
    predictors = term.predictors(model.start)
    predictors[index] = predictors[index] + np.linspace(-8, 8, 33)[:, None]
    return len(peaks_of(term.differentiate(predictors, ((),))[0].sum(axis=-1))) <= 1


@lru_cache(maxsize=1 << 12)
def _meets_a_covariate(expr: Expr, index: int) -> bool:
    """As w does in sin(w·t), and a negative binomial's alpha does not."""
    if expr.predictors == {index}:
        return _has_covariate(expr)
    return index in expr.predictors and any(_meets_a_covariate(arg, index) for arg in expr.args)


@lru_cache(maxsize=1 << 12)
def _has_covariate(expr: Expr) -> bool:
    return expr is not column(0) if expr.op == "column" else any(map(_has_covariate, expr.args))
