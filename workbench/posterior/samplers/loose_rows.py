"""The few rows of a large table that a series or a subsample cannot speak for."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from workbench.common.arrays import Array
from workbench.likelihood.density import Density
from workbench.likelihood.rowwise.row_term import RowTerm

_PROBES = 12
_BLOCK = 200_000  # rows
_LOOSE = 3  # times the usual row's uncertainty
_BENT = 0.1  # in a row's log-likelihood, from its own parabola


def loose_rows(likelihood: Density, x: Array, root: Array, reach: float = 0.0) -> Array:
    """Those whose predictor is far less sure than most, as in a rare level. With a `reach`, also those that meet a
    bound, a step or a sharp bend within that many standard deviations. root·rootᵀ is the covariance."""
    moves = np.random.default_rng(0).standard_normal((_PROBES, len(root))) @ root.T
    return np.concatenate([_of_term(part, x, moves, reach) for term in likelihood.row_terms for part in _blocks(term)])


def _blocks(term: RowTerm) -> Iterator[RowTerm]:
    ends = np.linspace(0, term.length, 2 + term.length // _BLOCK).astype(int).tolist()
    return (term.take(slice(*pair)) for pair in pairwise(ends))


def _of_term(term: RowTerm, x: Array, moves: Array, reach: float) -> Array:
    predictors, is_loose = term.predictors(x), np.zeros(term.length, bool)
    for index in term.expr.predictors:
        design, here = term.designs[index], predictors[index]
        spread = np.sqrt(sum((design(x + move) - here) ** 2 for move in moves) / len(moves))
        is_loose |= spread > _LOOSE * np.median(spread)
        if reach:
            value, slope, bend = term.differentiate(predictors, ((), (index,), (index, index)))
            for step in (reach * spread, -reach * spread):
                (there,) = term.differentiate([*predictors[:index], here + step, *predictors[index + 1 :]], ((),))
                is_loose |= ~(np.abs(there - value - step * (slope + step * bend / 2)) < _BENT)
    return is_loose
