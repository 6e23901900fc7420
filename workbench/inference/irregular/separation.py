"""This module detects separation: a direction of the coefficients that makes some outcomes certain, and harms no row.

The likelihood then rises for ever along that direction, and has no finite maximum (Albert and Anderson, 1984). Its
supremum is the maximum for the rows that are left. In a model of two parts, a row may instead reach the limit of only
one part, as where psi goes to 1. That predictor is called saturated.

Separation is decided from the design, so a large but finite estimate is never taken for it. `row_margins` writes the
rows as linear constraints, `separating_cone` solves them, and this module reads the solution in the model's terms.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import zip_longest
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import orth
from scipy.sparse.csgraph import connected_components

from workbench.common.arrays import Array, Matrix
from workbench.inference.irregular.row_margins import (
    AT_LIMIT,
    CERTAIN,
    ENDLESS,
    FAR_OUT,
    NEARLY_CERTAIN,
    margins_against_rivals,
    margins_of_predictors,
    row_values,
)
from workbench.inference.irregular.separating_cone import (
    LEAST_MARGIN,
    Cone,
    furthest_in_cone,
    null_space_of,
    separable_rows,
    separating_cone,
    unit_rows,
)
from workbench.likelihood.density import Density
from workbench.likelihood.model import CompiledModel
from workbench.likelihood.partial.ranking import PartialTerm
from workbench.likelihood.rowwise.row_term import RowTerm
from workbench.optimize.convergence import TINY

_FITTED_AS_CERTAIN = 1e-7  # how far below zero a certain row's log probability may be, where a search has ended
UNDERFLOW = 800.0  # a margin at which a probability is exactly zero
_CORNER_PAIRS = 6  # the most pairs of opposite corners of the cone that are explored
_LEANING = 100.0  # how far a direction leans toward a corner, in multiples of its own length


class Saturation(NamedTuple):
    """A linear predictor that goes to infinity in some rows, without making them certain."""

    term: int
    predictor: int
    signs: Array  # the way that it goes in each of the term's rows, or 0


class HeldSeparation(NamedTuple):
    """A separation in which one quantity is held finite, so that some rows return from their limit."""

    direction: Array  # holds the quantity, and separates the other rows by a margin of 1 or more
    returning: Array  # columns that span the separating directions on which the returning rows depend
    toward_limit: Array  # one of those, along which they all become certain again


@dataclass(frozen=True, eq=False)
class Separation:
    """The rows that are separated, and the directions that separate them."""

    rows: Array  # whether each row's outcome becomes certain
    direction: Array  # one that separates them all, by a margin of 1 or more
    space: Array  # columns that span the directions which change no other row
    margins: Array  # of the separated rows, along each of those columns
    aliased: Array  # columns that span the directions which change no row at all
    far: Array | None = None  # a point near the supremum, where the way there is curved
    is_partial: bool = False  # whether some rows only lose rival categories, and stay uncertain
    limit: Density | None = None  # what is left of a partial likelihood, whose sets fall apart
    saturated: tuple[Saturation, ...] = ()

    def limit_of(self, model: CompiledModel) -> CompiledModel:
        """Return the model of what is left uncertain in the limit."""
        if self.limit is not None:
            return replace(model, likelihood=self.limit)
        remaining = model.without_rows(self.rows)
        if not self.is_partial and not self.saturated:
            return remaining
        terms = list(model.likelihood.row_terms)
        if self.is_partial:
            move = np.pad(UNDERFLOW * self.direction, (0, len(model.start) - model.size))
            terms = [term.shifted(move) for term in terms]
        for number, predictor, signs in self.saturated:
            terms[number] = terms[number].held(predictor, signs != 0, AT_LIMIT * signs)
        return replace(remaining, likelihood=replace(remaining.likelihood, terms=tuple(terms)))

    @cached_property
    def ways(self) -> list[Array]:
        """Return `direction`, and then others that reach the supremum too, near the corners of the cone of them all."""
        size = self.space.shape[1]
        if size <= _CORNER_PAIRS:
            goals = np.eye(size)
        else:
            goals = np.random.default_rng(0).standard_normal((_CORNER_PAIRS, size))
        corners = [self.space @ furthest_in_cone(self.margins, sign * goal) for goal in goals for sign in (1, -1)]
        length = _LEANING * np.linalg.norm(self._direction_in_space)
        return [self.direction, *(self.direction + length * corner for corner in corners)]

    def given(self, gradient: Array) -> "HeldSeparation":
        """Return what is left of the separation while a linear quantity with this gradient is held finite."""
        slopes = unit_rows((gradient @ self.space)[None])
        is_separated, onward = separable_rows(np.vstack([self.margins, slopes, -slopes]))
        is_separated = is_separated[: len(self.margins)]
        still = self.margins[is_separated]
        onward *= np.max(still @ self._direction_in_space / (still @ onward), initial=0.0)
        returning = orth(self.margins[~is_separated].T, LEAST_MARGIN)
        onward -= returning @ (onward @ returning)  # what the linear programmes' tolerance let through
        toward_limit = returning @ (self._direction_in_space @ returning)
        return HeldSeparation(self.space @ onward, self.space @ returning, self.space @ toward_limit)

    @cached_property
    def _direction_in_space(self) -> Array:
        return np.asarray(np.linalg.lstsq(self.space, self.direction)[0])

    def sign_of(self, gradient: Array) -> float:
        """Return ±1 if a quantity with this gradient must go to ±∞, or NaN if the supremum does not decide its way."""
        slopes = gradient @ self.space
        slopes /= np.abs(slopes).max()
        can_rise = slopes @ furthest_in_cone(self.margins, slopes) > LEAST_MARGIN
        can_fall = -slopes @ furthest_in_cone(self.margins, -slopes) > LEAST_MARGIN
        if can_rise == can_fall:
            return np.nan
        return 1.0 if can_rise else -1.0


class _Constraints(NamedTuple):
    """The margins of a whole likelihood. Each array has an entry for each margin, and a row may have several."""

    slopes: Matrix
    signs: Array
    row: Array  # counted through all the terms
    term: Array
    is_against_rival: Array
    saturating: Array  # as in `Margins`


def find_separation(
    model: CompiledModel, x: Array, near_supremum: bool, shifts: tuple[float, ...] = (0.0,)
) -> Separation | None:
    """Return the separation that the model's design shows, or None if it shows none.

    Parameters
    ----------
    x
        Where a search ended, followed by any latent variables.
    near_supremum
        Whether x is near the supremum. If so, only rows that are fitted almost surely there can be separated.
    shifts
        A predictor can separate a row if it makes it certain with the row's other predictors moved by one of these.
    """
    partial = model.likelihood.partial
    if partial is not None:
        return _separation_of_ranking(model, partial, x)
    terms = (model.designed or model.likelihood).row_terms
    if not terms:
        return None
    columns = _coefficients(model, terms)
    if not columns.size:
        return None
    constraints = _constraints_of(model, terms, columns, x, near_supremum, shifts)
    if constraints is None:
        return None
    cone = separating_cone(constraints.slopes, constraints.signs, np.eye(model.size)[:, columns])
    return None if cone is None else _separation_of_rows(cone, constraints, terms)


def _coefficients(model: CompiledModel, terms: list[RowTerm]) -> Array:
    """Return the unbounded coordinates in the terms' designs, except any that the latents' distribution depends on.

    A hierarchy's mean is such an exception.
    """
    in_designs = np.concatenate([np.empty(0, int), *(design.columns for term in terms for design in term.designs)])
    probe = model.start + 0.1 * np.cos(np.arange(len(model.start)))  # where no slope is zero by symmetry
    latent_slopes = model.latent_density.evaluate(probe, 1).gradient[: model.size]
    return np.intersect1d(np.flatnonzero(~model.bounded & (latent_slopes == 0)), in_designs)


def _constraints_of(
    model: CompiledModel, terms: list[RowTerm], columns: Array, x: Array, near_supremum: bool, shifts: tuple[float, ...]
) -> _Constraints | None:
    """Return the margins of all the rows that have any weight, or None if none of them could gain."""
    has_weight = model.likelihood.row_weights > 0
    are_own_terms = model.designed is None  # and not stand-ins with the latents held
    blocks = []
    first_row = 0
    for number, (term, outcome) in enumerate(zip_longest(terms, model.outcomes)):
        against_rivals = (
            margins_against_rivals(model, term, outcome, x, near_supremum=near_supremum) if are_own_terms else []
        )
        of_predictors = margins_of_predictors(
            term, outcome, x, columns, near_supremum=near_supremum, allow_saturation=are_own_terms, shifts=shifts
        )
        for margins in against_rivals or of_predictors:
            (rows,) = np.nonzero(margins.is_relevant & has_weight[first_row : first_row + term.length])
            block = _Constraints(
                slopes=margins.slopes[rows][:, columns],
                signs=margins.signs[rows],
                row=first_row + rows,
                term=np.full(len(rows), number),
                is_against_rival=np.full(len(rows), bool(against_rivals)),
                saturating=margins.saturating[rows],
            )
            blocks.append(block)
        first_row += term.length
    if not any(block.signs.any() for block in blocks):
        return None
    slopes, *arrays = zip(*blocks, strict=True)
    return _Constraints(sparse.vstack(slopes, format="csr"), *map(np.concatenate, arrays))


def _separation_of_rows(cone: Cone, constraints: _Constraints, terms: list[RowTerm]) -> Separation:
    """Return what the separated margins mean for the rows. A row is certain only once it has lost all its rivals."""
    first_rows = np.cumsum([0, *(term.length for term in terms)])
    saturates = constraints.saturating >= 0

    gains = np.zeros(first_rows[-1], bool)
    gains[constraints.row[cone.is_separated & ~saturates]] = True
    keeps_a_rival = np.zeros(first_rows[-1], bool)
    keeps_a_rival[constraints.row[constraints.is_against_rival & ~cone.is_separated]] = True

    only_saturates = cone.is_separated & saturates & ~gains[constraints.row]
    predictors = np.column_stack([constraints.term, constraints.saturating])
    saturated = []
    for number, predictor in np.unique(predictors[only_saturates], axis=0):
        chosen = only_saturates & (constraints.term == number) & (constraints.saturating == predictor)
        rows_of_term = constraints.row[chosen] - first_rows[number]
        signs = np.bincount(rows_of_term, constraints.signs[chosen], terms[number].length)
        saturated.append(Saturation(number, predictor, signs))

    return Separation(
        rows=gains & ~keeps_a_rival,
        direction=cone.direction,
        space=cone.space,
        margins=cone.margins,
        aliased=cone.aliased,
        is_partial=bool((gains & keeps_a_rival).any()),
        saturated=tuple(saturated),
    )


def _separation_of_ranking(model: CompiledModel, term: PartialTerm, x: Array) -> Separation | None:
    """Return the separation of a Cox model or a conditional logit, whose margins are differences between two rows."""
    axes = np.eye(model.size)[:, ~model.bounded]
    if not axes.size:
        return None
    above, below = term.ranking.pairs()
    design = term.ranking.matrix @ term.coefficients.jacobian(x) @ axes
    cone = separating_cone(sparse.csr_array(design[above] - design[below]), np.ones(len(above)), axes)
    if cone is None:
        return None

    # In the limit, a row competes only with those to which it is linked by pairs that are not separated.
    is_linked = ~cone.is_separated
    shape = (len(design), len(design))
    links = sparse.coo_array((np.ones(is_linked.sum()), (above[is_linked], below[is_linked])), shape)
    _, components = connected_components(links, directed=False)
    limit = replace(term, ranking=term.ranking.within(components))
    gains = limit.rows(0 * x) > term.rows(0 * x) + CERTAIN
    return Separation(
        rows=gains & (model.likelihood.row_weights > 0),
        direction=cone.direction,
        space=cone.space,
        margins=cone.margins,
        aliased=cone.aliased,
        limit=replace(model.likelihood, terms=(limit,)),
    )


def find_conditional_separation(model: CompiledModel, x: Array) -> Separation | None:
    """Return the separation of censored rows that are certain only while their location is beyond their times.

    A shape that has a formula can do that. It is decided from the design, since a search seldom comes upon such a
    limit. The module `barrier` finds the supremum.
    """
    terms = model.likelihood.row_terms
    is_censored = any(outcome.limits is not None or outcome.family == "censored" for outcome in model.outcomes)
    if not terms or not is_censored:
        return None
    columns = _coefficients(model, terms)
    predictor_counts = [sum(np.isin(design.columns, columns).any() for design in term.designs) for term in terms]
    if max(predictor_counts) < 2:
        return None
    separation = find_separation(model, x, near_supremum=False, shifts=(0.0, AT_LIMIT, -AT_LIMIT))
    if separation is None:
        return None
    move = np.pad(separation.direction, (0, len(x) - model.size))
    can_be_undone = np.concatenate([_can_be_undone(term, x, move) for term in terms])
    return separation if (can_be_undone & separation.rows).any() else None


def _can_be_undone(term: RowTerm, x: Array, move: Array) -> Array:
    """Return which rows stay uncertain however far this move goes, for some value of the predictors that it leaves."""
    starts = term.predictors(x)
    changes = [end - start for start, end in zip(starts, term.predictors(x + move), strict=True)]
    is_uncertain = np.zeros(term.length, bool)
    for shift in (FAR_OUT, -FAR_OUT):
        # A separating move has a margin of 1 or more.
        predictors = [
            np.where(abs(change) > 0.5, ENDLESS * change, start + shift)
            for start, change in zip(starts, changes, strict=True)
        ]
        is_uncertain |= row_values(term, predictors) < -NEARLY_CERTAIN
    return is_uncertain


def certain_rows(model: CompiledModel, x: Array) -> Array:
    """Return whether each row's outcome has a probability of practically 1 at x."""
    is_mass = np.concatenate([np.zeros(0, bool), *(outcome.is_mass for outcome in model.outcomes)])
    is_mass = np.pad(is_mass, (0, model.likelihood.length - len(is_mass)))
    return np.asarray(is_mass & (model.likelihood.rows(x) > -_FITTED_AS_CERTAIN))


def separation_from_search(model: CompiledModel, x: Array, far: Array, space: Array) -> Separation:
    """Return the separation of a model that has no design, from a search that ran off from x to `far`.

    The rows' gradients stand in for their margins. `space` is the null space of the rows that are left.
    """
    rows = certain_rows(model, far)
    scores = model.likelihood.jacobian(x)[rows]
    aliased = space @ null_space_of(unit_rows(scores @ space))
    scaled_scores = scores / np.maximum(np.abs(scores).max(axis=1, keepdims=True), TINY)
    return Separation(rows, (far - x) / AT_LIMIT, space, unit_rows(scaled_scores @ space), aliased, far)


def drawn_back(x: Array, space: Array, bounded: Array) -> Array:
    """Return x moved within `space`, by least squares, so as to undo how far its coefficients have run off."""
    return np.asarray(x - space @ np.linalg.lstsq(space, x * ~bounded)[0])
