"""Separation: a direction of the coefficients that makes some outcomes certain and changes no other row.

In a model of two parts, a row may instead only reach the limit of one of them, as where psi goes to 1.
It is decided by linear programmes on the design, so a large but finite estimate is never taken for it.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import zip_longest
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.optimize import linprog
from scipy.sparse.csgraph import connected_components

from workbench.common.arrays import Array, Matrix
from workbench.likelihood.density import Density
from workbench.likelihood.model import CompiledModel, Outcome
from workbench.likelihood.partial.ranking import PartialTerm
from workbench.likelihood.rowwise.linear_predictor import QR_ROWS, dense, triangle
from workbench.likelihood.rowwise.row_term import RowTerm
from workbench.optimize.convergence import TINY

_CERTAIN = -1e-12  # a row's log-probability
_FITTED_SURELY = -1e-7  # likewise, where a search has ended
_NEARLY_CERTAIN = -1e-3  # likewise, for a row to be a candidate
_EMPTY_COLUMN = 1e-150  # a root mean square
_SAME_SLOPE = 1e-10  # a relative change, in log odds that are linear
_CANCELLED = 1e-13  # a difference of slopes, as a share of the column's largest
_SINGULAR = 1e-10  # a singular value, as a share of the largest
_ZERO_ENTRY = 1e-11  # of a unit vector
_ZERO_LENGTH = 1e-9  # of a row of margins
_FEASIBLE = 1e-10  # the linear programme's own tolerance
_VIOLATED = 1e-9  # how far below zero a margin must be for its row to join the programme
_MARGIN = 1e-7  # the least that separates a row of unit length
_UNDERFLOW = 800.0  # a margin at which a probability is exactly zero
_ENDLESS = 1e6  # one that no other predictor can make up for
_FAR_OUT, _AT_LIMIT = 8.0, 40.0  # a further parameter's predictor: where it may be running off, and where it has
_WITH_FURTHER = ("zero_inflated", "hurdle", "negbinomial", "betabinomial", "studentt")
_MOST_CATEGORIES = 50
_CORNERS = 6  # pairs of them
_LEANING = 100.0  # toward a corner, in lengths of the direction


@dataclass(frozen=True, eq=False)
class Separation:
    rows: Array  # whether each row's outcome becomes certain
    direction: Array  # one that separates them all, by a margin of 1 or more
    space: Array  # columns that span the directions which change no other row
    margins: Array  # of the separated rows, along each of those columns
    aliased: Array  # columns that span the directions which change no row at all
    far: Array | None = None  # a point near the supremum, where the way there is curved
    is_partial: bool = False  # some rows only lose rival categories, and stay uncertain
    limit: Density | None = None  # of a partial likelihood, whose sets fall apart
    saturated: tuple[tuple[int, int, Array], ...] = ()  # a term, its predictor, and the way that goes in each row

    def limit_of(self, model: CompiledModel) -> CompiledModel:
        """The model for what is left uncertain."""
        if self.limit:
            return replace(model, likelihood=self.limit)
        remaining = model.without_rows(self.rows)
        if not self.is_partial and not self.saturated:
            return remaining
        move = np.pad(_UNDERFLOW * self.direction, (0, len(model.start) - model.size))
        terms = [term.shifted(move) if self.is_partial else term for term in model.likelihood.row_terms]
        for term, predictor, ways in self.saturated:
            terms[term] = terms[term].held(predictor, ways != 0, _AT_LIMIT * ways)
        return replace(remaining, likelihood=replace(remaining.likelihood, terms=tuple(terms)))

    @cached_property
    def ways(self) -> list[Array]:
        """`direction`, and others that reach the supremum too, near the corners of the cone of them all."""
        size = self.space.shape[1]
        goals = np.eye(size) if size <= _CORNERS else np.random.default_rng(0).standard_normal((_CORNERS, size))
        corners = [self.space @ _extreme(self.margins, sign * goal) for goal in goals for sign in (1, -1)]
        length = _LEANING * np.linalg.norm(np.linalg.lstsq(self.space, self.direction)[0])
        return [self.direction, *(self.direction + length * corner for corner in corners)]

    def sign_of(self, gradient: Array) -> float:
        """±1 if a quantity with this gradient must go to ±∞; NaN if either way will do."""
        slopes = gradient @ self.space
        slopes /= np.abs(slopes).max()
        rises, falls = (sign * slopes @ _extreme(self.margins, sign * slopes) > _MARGIN for sign in (1, -1))
        return np.nan if rises == falls else 1.0 if rises else -1.0


def find_separation(
    model: CompiledModel, x: Array, near_supremum: bool, shifts: tuple[float, ...] = (0.0,)
) -> Separation | None:
    """`x` is where a search ended. If that is near the supremum, only rows fitted almost surely can be separated.

    A predictor can separate a row if it makes it certain while the row's other predictors are at one of these shifts.
    """
    if partial := model.likelihood.partial:
        return _of_ranking(model, partial, x)
    terms = (model.designed or model.likelihood).row_terms
    if not terms or not (columns := _coefficients(model, terms)).size:
        return None
    matrices, signs, tags, start = [], [], [], 0
    used = model.likelihood.frequencies > 0
    for number, (term, outcome) in enumerate(zip_longest(terms, model.outcomes)):
        is_used = used[start : start + term.length]
        rivals = (_against_cuts(outcome, x) or _against_rivals(term, outcome, model)) if not model.designed else []
        may_saturate = not model.designed and bool(outcome and outcome.family.startswith(_WITH_FURTHER))
        for own in rivals or _by_predictor(term, outcome, x, columns, near_supremum, may_saturate, shifts):
            (rows,) = np.nonzero(own.is_relevant & is_used)
            matrices.append(own.slopes[rows][:, columns])
            signs.append(own.signs[rows])
            saturating = np.full(term.length, -1) if own.saturating is None else own.saturating
            tags.append(np.broadcast_arrays(start + rows, bool(rivals), number, rows, saturating[rows]))
        start += term.length
    if not signs or not np.concatenate(signs).any():
        return None
    sign, (owner, is_rival, of_term, row, predictor) = np.concatenate(signs), np.hstack(tags)
    if (found := _solved(sparse.vstack(matrices, format="csr"), sign, np.eye(model.size)[:, columns])) is None:
        return None
    is_touched, keeps_a_rival = np.zeros((2, start), bool)
    is_touched[owner[found.rows & (predictor < 0)]] = True
    keeps_a_rival[owner[(is_rival > 0) & ~found.rows]] = True
    saturated, at_limit = [], found.rows & (predictor >= 0) & ~is_touched[owner]
    for number, index in np.unique(np.column_stack([of_term, predictor])[at_limit], axis=0):
        own_rows = at_limit & (of_term == number) & (predictor == index)
        saturated.append((number, index, np.bincount(row[own_rows], sign[own_rows], terms[number].length)))
    is_partial = bool((is_touched & keeps_a_rival).any())
    return replace(found, rows=is_touched & ~keeps_a_rival, is_partial=is_partial, saturated=tuple(saturated))


def find_conditional_separation(model: CompiledModel, x: Array) -> Separation | None:
    """Censored rows that a shape with a formula can make certain, but only if their location is beyond their times.

    It is decided from the design, since a search seldom comes upon such a limit.
    """
    terms = model.likelihood.row_terms
    if not terms or not any(outcome.limits is not None or outcome.family == "censored" for outcome in model.outcomes):
        return None
    columns = _coefficients(model, terms)
    if all(sum(np.isin(design.columns, columns).any() for design in term.designs) < 2 for term in terms):
        return None
    separation = find_separation(model, x, False, shifts=(0.0, _AT_LIMIT, -_AT_LIMIT))
    if separation is None:
        return None
    move = np.pad(separation.direction, (0, len(x) - model.size))
    can_be_undone = np.concatenate([_can_be_undone(term, x, move) for term in terms])
    return separation if (can_be_undone & separation.rows).any() else None


def _can_be_undone(term: RowTerm, x: Array, move: Array) -> Array:
    """The rows that stay uncertain however far this move goes, for some value of the predictors that it leaves."""
    pairs = list(zip(term.predictors(x), term.predictors(x + move), strict=True))
    is_uncertain = np.zeros(term.length, bool)
    for shift in (_FAR_OUT, -_FAR_OUT):
        # A separating move has a margin of 1 or more.
        predictors = [np.where(abs(after - at) > 0.5, _ENDLESS * (after - at), at + shift) for at, after in pairs]
        is_uncertain |= term.differentiate(predictors, ((),))[0] < _NEARLY_CERTAIN
    return is_uncertain


def _solved(matrix: Matrix, sign: Array, axes: Array) -> Separation | None:
    """Its rows are the matrix's, whose columns are along these axes."""
    norms = np.maximum(np.sqrt(dense(matrix.power(2).mean(axis=0))), TINY)
    norms[norms < _EMPTY_COLUMN] = 1.0
    matrix = (matrix / norms).tocsr()

    candidates = np.flatnonzero(sign)
    space = _null_space(matrix[sign == 0])
    separated, direction = _separable(_unit_rows(matrix[candidates] @ space * sign[candidates, None]))
    if not separated.any():
        return None
    chosen = candidates[separated]
    direction = space @ direction
    space = _null_space(matrix[np.setdiff1d(np.arange(len(sign)), chosen)])
    direction = space @ (direction @ space)
    direction /= (matrix[chosen] @ direction * sign[chosen]).min()
    lift = axes / norms
    margins = _unit_rows(matrix[chosen] @ space * sign[chosen, None])
    is_chosen = np.isin(np.arange(len(sign)), chosen)
    return Separation(is_chosen, lift @ direction, lift @ space, margins, lift @ _null_space(matrix))


def _of_ranking(model: CompiledModel, term: PartialTerm, x: Array) -> Separation | None:
    ranking, axes = term.ranking, np.eye(model.size)[:, ~model.bounded]
    (above, below), values = ranking.pairs(), ranking.matrix @ term.coefficients.jacobian(x) @ axes
    if not axes.size or not (
        found := _solved(sparse.csr_array(values[above] - values[below]), np.ones(len(above)), axes)
    ):
        return None
    level = sparse.coo_array(
        (np.ones((~found.rows).sum()), (above[~found.rows], below[~found.rows])), (len(values),) * 2
    )
    limit = replace(term, ranking=ranking.within(connected_components(level, directed=False)[1]))
    gains = (limit.rows(0 * x) > term.rows(0 * x) - _CERTAIN) & (model.likelihood.frequencies > 0)
    return replace(found, rows=gains, limit=replace(model.likelihood, terms=(limit,)))


def _coefficients(model: CompiledModel, terms: list[RowTerm]) -> Array:
    """Unbounded parameters of the rows' designs, but not of the latents' distribution, as a hierarchy's mean is."""
    in_designs = np.concatenate([np.empty(0, int), *(design.columns for term in terms for design in term.designs)])
    slopes = model.latent_density.evaluate(model.start + 0.1 * np.cos(np.arange(len(model.start))), 1).gradient
    return np.intersect1d(np.flatnonzero(~model.bounded & (slopes[: model.size] == 0)), in_designs)


class _Margins(NamedTuple):
    """A linear function of x for each row."""

    slopes: Matrix
    signs: Array  # the way in which it must go for that row to gain, or 0 if it must stay
    is_relevant: Array
    saturating: Array | None = None  # the predictor's number in the rows that gain and stay uncertain, and else −1


def _by_predictor(
    term: RowTerm,
    outcome: Outcome | None,
    x: Array,
    columns: Array,
    near_supremum: bool,
    may_saturate: bool,
    shifts: tuple[float, ...],
) -> Iterator[_Margins]:
    able = np.zeros(term.length, bool) if outcome is None else outcome.is_mass
    if near_supremum:
        able = able & (term.rows(x) > _NEARLY_CERTAIN)
    for index, design in enumerate(term.designs):
        if np.isin(design.columns, columns).any():
            up, down = (able & _becomes_certain(term, x, index, sign, shifts) for sign in (1, -1))
            ways = _ways_to_limit(term, x, index) if may_saturate else np.zeros(term.length)
            # A zero would be certain at an alpha of 0. If the search has taken its alpha to infinity, that is its way.
            up, down = up & (down | (ways >= 0)), down & (up | (ways <= 0))
            ways = ways * ~(up | down)
            slopes = design.as_sparse(term.length, len(x))
            yield _Margins(slopes, up * 1.0 - down + ways, ~(up & down), np.where(ways, index, -1))


def _ways_to_limit(term: RowTerm, x: Array, index: int) -> Array:
    """±1 in the rows where this predictor is so far out that going further changes next to nothing."""
    predictors = term.predictors(x)
    ways = np.sign(predictors[index]) * (np.abs(predictors[index]) > _FAR_OUT)
    predictors[index] = _AT_LIMIT * ways
    return np.asarray(ways * (np.abs(term.differentiate(predictors, ((),))[0] - term.rows(x)) < -_NEARLY_CERTAIN))


def _against_cuts(outcome: Outcome | None, x: Array) -> list[_Margins]:
    """A row gains as the cut above its level rises, and as the one below falls."""
    if outcome is None:
        return []
    y = outcome.values
    return [
        _Margins(cut.sparse_jacobian(x), np.where(y == j, 1.0, -1.0), (y == j) | (y == j + 1))
        for j, cut in enumerate(outcome.cuts)
    ]


def _against_rivals(term: RowTerm, outcome: Outcome | None, model: CompiledModel) -> list[_Margins]:
    """The log odds of a row's own category against each other, if those are linear in the coefficients: a softmax."""
    if outcome is None or outcome.family != "categorical":
        return []
    here, found = model.start, []
    there = here + 1e-3 * np.cos(np.arange(len(here))) * np.pad(~model.bounded, (0, len(here) - model.size))
    own = [term.sparse_jacobian(x) for x in (here, there)]
    for category in range(_MOST_CATEGORIES):
        rival = term.with_outcome(np.full(term.length, category))
        if not np.isfinite(rival.rows(here)).any():
            break
        slopes, again = (mine - rival.sparse_jacobian(x) for mine, x in zip(own, (here, there), strict=True))
        free = np.flatnonzero(~model.bounded)
        if not (abs(again - slopes)[:, free].sum(axis=0) <= _SAME_SLOPE * abs(own[0])[:, free].sum(axis=0)).all():
            return []
        slopes.data[np.abs(slopes.data) < _CANCELLED * abs(own[0]).max(axis=0).toarray()[slopes.indices]] = 0.0
        found.append(_Margins(slopes, np.ones(term.length), outcome.values != category))
    return found


def certain_rows(model: CompiledModel, x: Array) -> Array:
    is_mass = np.concatenate([np.zeros(0, bool), *(outcome.is_mass for outcome in model.outcomes)])
    is_mass = np.pad(is_mass, (0, model.likelihood.length - len(is_mass)))
    return np.asarray(is_mass & (model.likelihood.rows(x) > _FITTED_SURELY))


def separation_from_search(model: CompiledModel, x: Array, far: Array, space: Array) -> Separation:
    """For a graph with no design: a search went from x to `far`, and the rows' gradients stand in for their margins."""
    rows, scores = certain_rows(model, far), model.likelihood.jacobian(x)
    aliased = space @ _null_space(_unit_rows(scores[rows] @ space))
    scores = scores[rows] / np.maximum(np.abs(scores[rows]).max(axis=1, keepdims=True), TINY)
    return Separation(rows, (far - x) / 40, space, _unit_rows(scores @ space), aliased, far)


def _becomes_certain(term: RowTerm, x: Array, index: int, sign: int, shifts: tuple[float, ...]) -> Array:
    certain = np.zeros(term.length, bool)
    for shift in shifts:
        predictors = [values + shift for values in term.predictors(x)]
        for distance in (60.0, 600.0, _ENDLESS):  # links overflow at different distances
            predictors[index] = np.float64(sign * distance)
            certain |= np.abs(term.differentiate(predictors, ((),))[0]) < -_CERTAIN
    return certain


def _null_space(matrix: Matrix) -> Array:
    blocks = (dense(matrix[start : start + QR_ROWS]) for start in range(0, matrix.shape[0], QR_ROWS))
    _, singular, directions = np.linalg.svd(triangle(blocks, matrix.shape[1]))
    space = directions[singular <= _SINGULAR * max(singular.max(), 1.0)].T
    return np.where(np.abs(space) < _ZERO_ENTRY, 0.0, space)


def _unit_rows(matrix: Array) -> Array:
    lengths = np.linalg.norm(matrix, axis=1, keepdims=True)
    return np.where(lengths > _ZERO_LENGTH, matrix / lengths, 0.0)


def _separable(margins: Array) -> tuple[Array, Array]:
    """All rows that some d with margins·d ≥ 0 makes positive, and one d that does so for them all."""
    separated, direction = np.zeros(len(margins), bool), np.zeros(margins.shape[1])
    while margins.size and not separated.all():
        found = _extreme(margins, margins[~separated].mean(axis=0))
        new = (margins @ found > _MARGIN) & ~separated
        if not new.any():
            break
        separated, direction = separated | new, direction + found
    return separated, direction


def _extreme(margins: Array, goal: Array) -> Array:
    """The d in the unit box, with margins·d ≥ 0, that goes furthest toward the goal. Rows join as they are violated."""
    active = np.arange(0, len(margins), max(1, len(margins) // 300))
    options = {"primal_feasibility_tolerance": _FEASIBLE, "dual_feasibility_tolerance": _FEASIBLE}
    goal = goal / max(np.abs(goal).max(), _ZERO_LENGTH)
    while True:
        solution = linprog(-goal, -margins[active], np.zeros(len(active)), bounds=(-1, 1), options=options)
        found = np.zeros(len(goal)) if solution.x is None else np.asarray(solution.x)
        slack = margins @ found
        violated = np.setdiff1d(np.flatnonzero(slack < -_VIOLATED), active)
        if not violated.size:
            return found
        active = np.union1d(active, violated[np.argsort(slack[violated])[:300]])
