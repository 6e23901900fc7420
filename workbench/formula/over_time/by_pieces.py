"""The cumulative incidence and the time lost in a Cox model, as sums over the pieces of its baseline hazards.

Let a row's hazards of the event and of the competing event in a piece be a and b, and S its chance of reaching the
piece with neither. The piece adds

    S·a (1 − exp(−(a + b)))/(a + b)

to the cumulative incidence if the two run together, S·(1 − exp(−a)) if the event's steps all come first, and that times
exp(−b) if they all come last. A piece that lies between two of those cases mixes them, so the sum never passes 1. With
one step in each piece, it is the Aalen–Johansen sum in the exponential form of R's multi-state `survfit`.

With no competing event, the mean survival over the piece is S·exp(−m·a)(1 + v·a²/2), where m and v are the mean and the
variance, over its width, of the share of a that has passed.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from workbench.common.arrays import Array, Matrix
from workbench.formula.over_time.by_quadrature import moved_along
from workbench.formula.over_time.hazard_pieces import CausePieces, HazardPieces
from workbench.likelihood.rowwise.linear_predictor import Block, Design, dense
from workbench.likelihood.term import DenseTerm, Point, weighted

_CELLS = 40_000  # points × rows × pieces at a time, so that the temporaries stay in the processor's cache
_TINY = 1e-300

# Takes each cause's hazards and the pieces' constants, by row and piece, and whether slopes are wanted. Returns each
# row's value, and any slopes by the hazards.
type _Sum = Callable[[list[Array], list[Array], bool], tuple[Array, list[Array]]]


def _incidence(hazards: list[Array], constants: list[Array], with_slopes: bool) -> tuple[Array, list[Array]]:
    a, b = hazards
    first, together, last = constants  # the weights of the three orders
    both = np.maximum(a + b, _TINY)
    reached = np.exp(both - both.cumsum(axis=-1))
    has_event, has_competing = -np.expm1(-a), -np.expm1(-b)
    per_hazard = (has_event + has_competing - has_event * has_competing) / both
    if_last = last * (1 - has_competing)
    terms = reached * (together * a * per_hazard + (first + if_last) * has_event)
    if not with_slopes:
        return terms.sum(axis=-1), []
    by_both = together * a * (1 - per_hazard * both - per_hazard) / both
    by_event = by_both + together * per_hazard + (first + if_last) * (1 - has_event)
    later = _sums_of_later(terms)
    return terms.sum(axis=-1), [reached * by_event - later, reached * (by_both - if_last * has_event) - later]


def _time_lost(hazards: list[Array], constants: list[Array], with_slopes: bool) -> tuple[Array, list[Array]]:
    (a,) = hazards
    widths, mean, variance = constants
    at_mean = widths * np.exp(a * (1 - mean) - a.cumsum(axis=-1))
    survived = at_mean * (1 + variance * a * a / 2)
    lost = (widths - survived).sum(axis=-1)
    if not with_slopes:
        return lost, []
    return lost, [_sums_of_later(survived) + mean * survived - at_mean * variance * a]


def _sums_of_later(terms: Array) -> Array:
    return np.asarray(terms.sum(axis=-1, keepdims=True) - terms.cumsum(axis=-1))


class _Cause(NamedTuple):
    """One cause's hazard in each row and piece, as a function of the coordinates.

    A stratum's log total is linear in them, as in `Baseline`, and the pieces share it out. So a piece with one event,
    whose own error is large, does not bias the total.
    """

    predictor: Design  # of each row
    shifts: Design  # of the log hazard from its estimate, for each stratum and piece
    log_totals: Array
    shares: Array

    def at(self, x: Array, strata: Array) -> tuple[Array, Array]:
        """Return each row's cumulative hazard, and each stratum's shares of it, at one point or at each of many."""
        leading = x.shape[:-1]
        shifts = np.broadcast_to(self.shifts(x), (*leading, self.shares.size)).reshape(*leading, *self.shares.shape)
        log_totals = self.log_totals + (self.shares * shifts).sum(axis=-1)
        tilted = self.shares * np.exp(shifts - shifts.max(axis=-1, keepdims=True))
        shares = tilted / np.maximum(tilted.sum(axis=-1, keepdims=True), _TINY)
        return np.exp(self.predictor(x) + log_totals[..., strata]), shares

    def take(self, rows: Array, strata: Array) -> "_Cause":
        """Return the hazard of these rows, with only these strata."""
        cells = np.arange(self.shares.size).reshape(self.shares.shape)[strata].ravel()
        predictor, shifts = self.predictor.take(rows, len(rows)), self.shifts.take(cells, len(cells))
        return _Cause(predictor, shifts, self.log_totals[strata], self.shares[strata])


@dataclass(frozen=True, eq=False)
class PieceSum(DenseTerm):
    """A sum over the pieces in each row. It has a gradient, and no Hessian."""

    of_hazards: _Sum
    causes: tuple[_Cause, ...]
    constants: tuple[Array, ...]  # by stratum and piece
    strata: Array  # of each row

    @property
    def length(self) -> int:
        return len(self.strata)

    def take(self, rows: Array | slice) -> Self:
        """Return the term for those rows, given as indices or as a slice."""
        positions = np.arange(self.length)[rows]
        kept, strata = np.unique(self.strata[positions], return_inverse=True)
        causes = tuple(cause.take(positions, kept) for cause in self.causes)
        return replace(self, causes=causes, constants=tuple(values[kept] for values in self.constants), strata=strata)

    def rebased(self, basis: Array) -> Self:
        causes = (
            cause._replace(predictor=cause.predictor.rebased(basis), shifts=cause.shifts.rebased(basis))
            for cause in self.causes
        )
        return replace(self, causes=tuple(causes))

    def rows(self, x: Array) -> Array:
        if x.ndim == 1:
            return np.concatenate([values for values, _ in self._blocks(x, with_slopes=False)])
        step = max(1, _CELLS // (self.length * self.causes[0].shares.shape[1]))
        by_points = []
        for first in range(0, len(x), step):
            blocks = self._blocks(x[first : first + step], with_slopes=False)
            by_points.append(np.concatenate([values for values, _ in blocks], axis=-1))
        return np.concatenate(by_points)

    def totals(self, points: Array, weights: Array | None = None) -> Array:
        return np.asarray(weighted(self.rows(points), weights).sum(axis=1))

    def evaluate(self, x: Array, order: int, weights: Array | None = None) -> Point:
        assert order < 2
        weights = np.ones(self.length) if weights is None else weights
        if order == 0:
            return Point(x, float(weights @ self.rows(x)))
        values, slopes = self._values_and_slopes(x)
        gradient = np.zeros(len(x))
        for design, by_design in slopes:
            of_design = weights @ by_design
            for block in design.blocks:
                gradient[block.columns] += block.weighted_sum(of_design)
        return Point(x, float(weights @ values), gradient)

    def sparse_jacobian(self, x: Array) -> Matrix:
        _, slopes = self._values_and_slopes(x)
        parts = (by_design @ design.as_sparse(by_design.shape[1], len(x)) for design, by_design in slopes)
        return sum(parts, sparse.csr_array((self.length, len(x))))

    def jacobian(self, x: Array) -> Array:
        return dense(self.sparse_jacobian(x))

    def _values_and_slopes(self, x: Array) -> tuple[Array, list[tuple[Design, Matrix]]]:
        """Return the rows' values, and each design with the slopes of those values by its own rows."""
        blocks = list(self._blocks(x, with_slopes=True))
        count = self.causes[0].shares.shape[1]
        cells = (self.strata[:, None] * count + np.arange(count)).ravel()
        starts = count * np.arange(self.length + 1)
        slopes: list[tuple[Design, Matrix]] = []
        for i, cause in enumerate(self.causes):
            by_piece = np.concatenate([by_log_hazards[i] for _, by_log_hazards in blocks])
            by_total = by_piece.sum(axis=1)
            by_piece += by_total[:, None] * (cause.shares - cause.at(x, self.strata)[1])[self.strata]
            by_shifts = sparse.csr_array((by_piece.ravel(), cells, starts), (self.length, cause.shares.size))
            slopes += [(cause.predictor, sparse.diags_array(by_total, format="csr")), (cause.shifts, by_shifts)]
        return np.concatenate([values for values, _ in blocks]), slopes

    def _blocks(self, x: Array, with_slopes: bool) -> Iterator[tuple[Array, list[Array]]]:
        """Yield the values of some rows at a time, with any slopes by each cause's log hazards."""
        at_point = [cause.at(x, self.strata) for cause in self.causes]
        step = _CELLS // self.causes[0].shares.shape[1]
        for first in range(0, self.length, step):
            rows = slice(first, first + step)
            strata = self.strata[rows] if len(self.constants[0]) > 1 else slice(None)
            hazards = [totals[..., rows, None] * shares[..., strata, :] for totals, shares in at_point]
            values, slopes = self.of_hazards(hazards, [constant[strata] for constant in self.constants], with_slopes)
            yield values, [slope * hazard for slope, hazard in zip(slopes, hazards, strict=False)]


def piece_sum(pieces: HazardPieces, predictor: Design, strata: Array, loadings: Matrix, is_known: Array) -> PieceSum:
    """Return the cumulative incidence if the pieces have a competing cause, and otherwise the time lost.

    The coordinates are the event's coefficients, any competing cause's less their estimates, and then the noises.

    Parameters
    ----------
    predictor, strata
        The rows' linear predictor in the event's coefficients, and their strata.
    loadings
        Of the pieces' standardised errors, on the noises.
    is_known
        Whether the model says anything of each stratum's risk by the time. The rows of the others have no value.
    """
    event, *others = pieces.causes
    width, size = len(event.coefficients), pieces.widths.size
    noises = width * len(pieces.causes) + np.arange(loadings.shape[1])
    shifts = _shifts(event, np.arange(width), noises, loadings[:size])
    shifts = replace(shifts, offset=(event.means @ event.coefficients).ravel())
    of_event = _Cause(predictor, shifts, np.where(is_known, event.log_totals, np.nan), event.shares)
    if not others:
        constants = (pieces.widths, pieces.mean_progress, pieces.variance_of_progress)
        return PieceSum(_time_lost, (of_event,), constants, strata)
    (competing,) = others
    at_estimate = replace(predictor, offset=np.atleast_1d(predictor(competing.coefficients)))
    shifts = _shifts(competing, width + np.arange(width), noises, loadings[size:])
    of_competing = _Cause(moved_along(at_estimate, width), shifts, competing.log_totals, competing.shares)
    lateness = 2 * pieces.chance_competing_first - 1
    orders = (np.maximum(-lateness, 0.0), 1 - abs(lateness), np.maximum(lateness, 0.0))
    return PieceSum(_incidence, (of_event, of_competing), orders, strata)


def _shifts(cause: CausePieces, coefficients: Array, noises: Array, loadings: Matrix) -> Design:
    """Return −mean·β + error·ε for each stratum and piece, given the coordinates of β and of the noises."""
    size = cause.shares.size
    by_noises = sparse.diags_array(cause.errors.ravel(), format="csr") @ loadings
    by_coefficients = Block(coefficients, -cause.means.reshape(size, len(coefficients)))
    return Design((by_coefficients, *Design.of(noises, by_noises).blocks), np.zeros(1), size)
