"""This module turns the rows of a likelihood into the linear constraints from which separation is decided.

A margin is a linear function of the coefficients, with the way in which it must go for its row to gain. In a logistic
regression it is the linear predictor, which must rise for an event and fall for a non-event. The ways are found by
evaluating the likelihood at extreme predictors, so no family needs code of its own. Ordered and unordered categories
are the exceptions: there a row has a margin against each rival category.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from workbench.common.arrays import Array, Matrix
from workbench.likelihood.model import CompiledModel, Outcome
from workbench.likelihood.rowwise.row_term import RowTerm

# How far below zero a row's log probability may be.
CERTAIN = 1e-12
NEARLY_CERTAIN = 1e-3

# Values of a linear predictor.
FAR_OUT = 8.0  # a further parameter, such as psi or alpha, may be running off
AT_LIMIT = 40.0  # it has reached its limit
ENDLESS = 1e6  # no other predictor can make up for it
_EXTREMES = (60.0, 600.0, ENDLESS)  # several, since links overflow at different distances

_FAMILIES_THAT_SATURATE = ("zero_inflated", "hurdle", "negbinomial", "betabinomial", "studentt")
_MOST_CATEGORIES = 50
_SAME_SLOPE = 1e-10  # a relative change in the slopes of log odds that are linear
_CANCELLED = 1e-13  # a difference of slopes that counts as zero, as a share of the column's largest


class Margins(NamedTuple):
    """A linear function of x for each row of a term."""

    slopes: Matrix
    signs: Array  # the way in which it must go for the row to gain, or 0 if it must not change
    is_relevant: Array  # false where the row does not mind which way it goes
    saturating: Array  # the predictor's number in the rows that gain and yet stay uncertain, and otherwise −1


def row_values(term: RowTerm, predictors: list[Array]) -> Array:
    """Return the term's value in each row, at these values of its linear predictors."""
    return np.asarray(term.differentiate(predictors, ((),))[0])


def margins_of_predictors(
    term: RowTerm,
    outcome: Outcome | None,
    x: Array,
    columns: Array,
    *,
    near_supremum: bool,
    allow_saturation: bool,
    shifts: tuple[float, ...],
) -> Iterator[Margins]:
    """Yield the margins of each of the term's linear predictors that involves any of the coefficients `columns`.

    `x`, `near_supremum` and `shifts` are as in `find_separation`. With `allow_saturation`, a row may also gain by a
    predictor that only reaches a limit, if the family has one.
    """
    if outcome is None:  # a Potential, which is no probability
        can_be_certain = np.zeros(term.length, bool)
        may_saturate = False
    else:
        can_be_certain = outcome.is_mass
        may_saturate = allow_saturation and outcome.family.startswith(_FAMILIES_THAT_SATURATE)
    if near_supremum:
        can_be_certain = can_be_certain & (term.rows(x) > -NEARLY_CERTAIN)

    for index, design in enumerate(term.designs):
        if not np.isin(design.columns, columns).any():
            continue
        certain_above = can_be_certain & _becomes_certain(term, x, index, 1, shifts)
        certain_below = can_be_certain & _becomes_certain(term, x, index, -1, shifts)
        saturation = _saturation_signs(term, x, index) if may_saturate else np.zeros(term.length)
        # A zero would be certain at an alpha of 0. If the search has taken its alpha to infinity, that is its way.
        goes_up = certain_above & (certain_below | (saturation >= 0))
        goes_down = certain_below & (certain_above | (saturation <= 0))
        saturation = saturation * ~(goes_up | goes_down)
        yield Margins(
            slopes=design.as_sparse(term.length, len(x)),
            signs=goes_up.astype(float) - goes_down + saturation,
            is_relevant=~(goes_up & goes_down),
            saturating=np.where(saturation, index, -1),
        )


def _becomes_certain(term: RowTerm, x: Array, index: int, sign: int, shifts: tuple[float, ...]) -> Array:
    """Return whether each row becomes certain as that predictor goes to sign·∞, with the others at some shift."""
    is_certain = np.zeros(term.length, bool)
    for shift in shifts:
        predictors = [values + shift for values in term.predictors(x)]
        for distance in _EXTREMES:
            predictors[index] = np.float64(sign * distance)
            is_certain |= np.abs(row_values(term, predictors)) < CERTAIN
    return is_certain


def _saturation_signs(term: RowTerm, x: Array, index: int) -> Array:
    """Return ±1 in the rows where that predictor is so far out that going further changes next to nothing, else 0."""
    predictors = term.predictors(x)
    signs = np.sign(predictors[index]) * (np.abs(predictors[index]) > FAR_OUT)
    predictors[index] = AT_LIMIT * signs
    is_unchanged = np.abs(row_values(term, predictors) - term.rows(x)) < NEARLY_CERTAIN
    return np.asarray(signs * is_unchanged)


def margins_against_rivals(
    model: CompiledModel, term: RowTerm, outcome: Outcome | None, x: Array, *, near_supremum: bool
) -> list[Margins]:
    """Return the margins of each row's category against its rivals, or an empty list if there are no such margins."""
    if outcome is None:
        return []
    if outcome.cuts:
        return _margins_of_thresholds(term, outcome, x)
    if outcome.family == "categorical":
        return _margins_of_softmax(model, term, outcome, x if near_supremum else None)
    return []


def _margins_of_thresholds(term: RowTerm, outcome: Outcome, x: Array) -> list[Margins]:
    """Return margins for each threshold. A row gains as the one above its level rises, and as the one below falls."""
    none_saturating = np.full(term.length, -1)
    margins = []
    for level, cut in enumerate(outcome.cuts):
        is_just_below = outcome.values == level
        is_just_above = outcome.values == level + 1
        signs = np.where(is_just_below, 1.0, -1.0)
        margins.append(Margins(cut.sparse_jacobian(x), signs, is_just_below | is_just_above, none_saturating))
    return margins


def _margins_of_softmax(model: CompiledModel, term: RowTerm, outcome: Outcome, supremum: Array | None) -> list[Margins]:
    """Return the log odds of each row's own category against each other, if they are linear in the coefficients.

    They count as linear if their slopes are the same at two points. Given a point near the `supremum`, a row can lose
    only those rivals that are nearly impossible there.
    """
    is_coefficient = np.pad(~model.bounded, (0, len(model.start) - model.size))
    coefficients = np.flatnonzero(is_coefficient)
    here = model.start
    there = here + 1e-3 * np.cos(np.arange(len(here))) * is_coefficient
    scores_here = term.sparse_jacobian(here)
    scores_there = term.sparse_jacobian(there)
    column_totals = abs(scores_here)[:, coefficients].sum(axis=0)
    column_maxima = abs(scores_here).max(axis=0).toarray()

    none_saturating = np.full(term.length, -1)
    margins = []
    for category in range(_MOST_CATEGORIES):
        rival = term.with_outcome(np.full(term.length, category))
        if not np.isfinite(rival.rows(here)).any():  # past the last category
            break
        slopes = scores_here - rival.sparse_jacobian(here)
        slopes_there = scores_there - rival.sparse_jacobian(there)
        change = abs(slopes_there - slopes)[:, coefficients].sum(axis=0)
        if not (change <= _SAME_SLOPE * column_totals).all():
            return []
        slopes.data[np.abs(slopes.data) < _CANCELLED * column_maxima[slopes.indices]] = 0.0
        signs = np.ones(term.length) if supremum is None else 1.0 * (rival.rows(supremum) < np.log(NEARLY_CERTAIN))
        margins.append(Margins(slopes, signs, outcome.values != category, none_saturating))
    return margins
