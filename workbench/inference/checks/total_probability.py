"""Whether a custom distribution's probabilities add up to more than one, as they may where a constant was left out.

Such a likelihood has the right maximum, but cannot be compared with another model's. The distribution's support is
unknown, so the sum or the integral is taken only over the range of the observed values, for a few rows. That is a
lower bound, and so only an excess proves anything.
"""

from collections.abc import Callable

import numpy as np

from workbench.common.arrays import Array
from workbench.inference.mle.maximum import Maximum
from workbench.likelihood.model import Outcome, Unnormalised
from workbench.likelihood.rowwise.row_term import RowTerm
from workbench.likelihood.term import Term

_TRIED_ROWS = 12  # spread evenly over the ranks of the outcome
_MOST_VALUES = 400  # that are summed over
_MOST_GENERAL_ROWS = 20_000  # for a graph that does not go row by row, and is evaluated whole at each value
_FEW_VALUES = 20  # so few distinct values may stand for bins, which have probabilities and no density
_GRID_STEPS = np.geomspace(1e-6, 1, 150)  # to each side of a row's observed value, as shares of the range
_MASS_EXCEEDS = 1.000001  # one, and rounding
_INTEGRAL_EXCEEDS = 1.02  # one, and the grid's error

# Given a value for each tried row, or one for all, it returns each row's probability or density there.
type Heights = Callable[[Array], Array]


def excess_probability(maximum: Maximum) -> Unnormalised | None:
    """Return why the likelihood is not normalised if, at the fit, a custom outcome is shown to sum to more than one."""
    model = maximum.model
    x = maximum.with_latents(maximum.x)
    for outcome, term in zip(model.outcomes, model.likelihood.terms, strict=False):
        is_custom = outcome.family.startswith("customdist") and term.length == outcome.values.size
        is_affordable = isinstance(term, RowTerm) or term.length <= _MOST_GENERAL_ROWS
        if is_custom and is_affordable and _exceeds_one(outcome, term, x):
            return Unnormalised(f"the logp of {outcome.name} sums to more than one")
    return None


def _exceeds_one(outcome: Outcome, term: Term, x: Array) -> bool:
    """Return whether the total is over one: as a sum for counts, as an integral otherwise, and as both if in doubt."""
    values = outcome.values.ravel()
    distinct = np.unique(values)
    rows = np.argsort(values)[np.linspace(0, len(values) - 1, _TRIED_ROWS).astype(int)]
    heights = _heights_of(term, outcome.values, rows, x)
    if outcome.is_count:
        return _sums_exceed_one(heights, distinct)
    if len(distinct) <= _FEW_VALUES and not _sums_exceed_one(heights, distinct):
        return False
    return _integrals_exceed_one(heights, values[rows], distinct[0], distinct[-1])


def _heights_of(term: Term, observed: Array, rows: Array, x: Array) -> Heights:
    """Return the function that gives these rows' likelihoods at other values of their outcome."""
    if isinstance(term, RowTerm):  # the other rows need not be evaluated
        term = term.take(rows)
        observed = observed.ravel()[rows]
        rows = np.arange(len(rows))

    def heights(values: Array) -> Array:
        changed = observed.flatten()
        changed[rows] = values
        logliks = term.with_outcome(changed.reshape(observed.shape)).rows(x)[rows]
        return np.asarray(np.nan_to_num(np.exp(logliks)))

    return heights


def _sums_exceed_one(heights: Heights, distinct: Array) -> bool:
    totals = np.sum([heights(value) for value in distinct[:_MOST_VALUES]], axis=0)
    return bool((totals > _MASS_EXCEEDS).all())


def _integrals_exceed_one(heights: Heights, observed: Array, low: float, high: float) -> bool:
    """Return whether the lower Riemann sum is over one in every row whose curve falls off at both ends.

    A censored row's does not, since it is a probability and no density.
    """
    offsets = np.concatenate([-_GRID_STEPS[::-1], _GRID_STEPS])
    grid = np.clip(observed + (high - low) * offsets[:, None], low, high)
    curves = np.array([heights(values) for values in grid])
    totals = (np.minimum(curves[1:], curves[:-1]) * np.diff(grid, axis=0)).sum(axis=0)
    is_peaked = np.maximum(curves[0], curves[-1]) < curves.max(axis=0) / 2
    return bool(is_peaked.any() and (totals[is_peaked] > _INTEGRAL_EXCEEDS).all())
