"""An outcome's own logp that sums to more than one, as it does where a constant was left out.

Its support is unknown, so only the range of the observed values is summed over, and only an excess proves anything.
"""

from collections.abc import Callable

import numpy as np

from workbench.common.arrays import Array
from workbench.inference.mle.maximum import Maximum
from workbench.likelihood.model import Outcome, Unnormalised
from workbench.likelihood.rowwise.row_term import RowTerm
from workbench.likelihood.term import Term

_ROWS = 12
_MOST_VALUES = 400
_MOST_GENERAL_ROWS = 20_000  # a general graph is evaluated on all its rows at each value
_FEW_VALUES = 20  # distinct ones, which may stand for bins
_STEPS = np.geomspace(1e-6, 1, 150)  # from a row's own value, as shares of the range
_MASS_EXCEEDS = 1.000001  # one, and rounding
_INTEGRAL_EXCEEDS = 1.02  # one, and the grid's error

type Heights = Callable[[Array], Array]  # of the chosen rows, at a value for each


def excess_of(maximum: Maximum) -> Unnormalised | None:
    x = maximum.with_latents(maximum.x)
    for outcome, term in zip(maximum.model.outcomes, maximum.model.likelihood.terms, strict=False):
        is_own = outcome.family.startswith("customdist") and term.length == outcome.values.size
        if is_own and (isinstance(term, RowTerm) or term.length <= _MOST_GENERAL_ROWS) and _exceeds(outcome, term, x):
            return Unnormalised(f"the logp of {outcome.name} sums to more than one")
    return None


def _exceeds(outcome: Outcome, term: Term, x: Array) -> bool:
    values, distinct = outcome.values.ravel(), np.unique(outcome.values)
    rows = np.argsort(values)[np.linspace(0, len(values) - 1, _ROWS).astype(int)]
    own = values[rows]
    if isinstance(term, RowTerm):
        term, values, rows = term.take(rows), own, np.arange(_ROWS)

    def heights(at: Array) -> Array:
        changed = values.copy()
        changed[rows] = at
        shaped = changed if isinstance(term, RowTerm) else changed.reshape(outcome.values.shape)
        return np.asarray(np.nan_to_num(np.exp(term.with_outcome(shaped).rows(x)[rows])))

    if outcome.is_count or len(distinct) <= _FEW_VALUES:
        masses = np.sum([heights(value) for value in distinct[:_MOST_VALUES]], axis=0)
        masses_exceed = bool((masses > _MASS_EXCEEDS).all())
        if outcome.is_count or not masses_exceed:
            return masses_exceed
    return _integrals_exceed(heights, own, distinct[0], distinct[-1])


def _integrals_exceed(heights: Heights, own: Array, low: float, high: float) -> bool:
    """By lower sums, in the rows that fall off at both ends: a censored row's probability does not."""
    grid = np.clip(own + (high - low) * np.concatenate([-_STEPS[::-1], _STEPS])[:, None], low, high)
    found = np.array([heights(at) for at in grid])
    totals = (np.minimum(found[1:], found[:-1]) * np.diff(grid, axis=0)).sum(axis=0)
    is_peaked = np.maximum(found[0], found[-1]) < found.max(axis=0) / 2
    return bool(is_peaked.any() and (totals[is_peaked] > _INTEGRAL_EXCEEDS).all())
