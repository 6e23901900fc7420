"""Firth's estimate for a logit: the maximum of the likelihood times Jeffreys' prior, which is always finite."""

from dataclasses import dataclass
from itertools import permutations
from math import prod

import numpy as np

from workbench.common.arrays import Array
from workbench.likelihood.model import CompiledModel, Outcome
from workbench.likelihood.rowwise.row_term import RowTerm, partials_to
from workbench.likelihood.term import Point, weighted
from workbench.optimize.convergence import TINY
from workbench.optimize.curvature import Curvature
from workbench.optimize.newton import newton

_MOST_CELLS = 20_000_000
_MOST_PARAMETERS = 100
_SAME_SLOPE = 1e-8  # relative


@dataclass(frozen=True, eq=False)
class _Penalised:
    """log L + ½ log det I. Under a canonical link the observed information is the expected, which Jeffreys takes."""

    term: RowTerm
    design: Array  # of the natural parameter η
    moves: list[Array]  # of the term's predictors for a unit of η: there is one as a rule, but eᵃ/(1 + eᵃ) has two
    weights: Array | None

    def rows(self, x: Array, order: int) -> Array:
        """Each row's log-likelihood and its derivatives by η, up to that order."""
        partials, found = partials_to(self.term.expr, order), np.zeros((order + 1, self.term.length))
        for partial, values in zip(partials, self.term.differentiate(self.term.predictors(x), partials), strict=True):
            found[len(partial)] += values * len(set(permutations(partial))) * prod(self.moves[i] for i in partial)
        return weighted(found, self.weights)

    def curvature(self, second: Array) -> Curvature:
        return Curvature(self.design.T * -second @ self.design)

    def evaluate(self, x: Array, order: int) -> Point:
        loglik, first, second, *higher = self.rows(x, 4 if order else 2)
        if not np.isfinite(second).all() or (curvature := self.curvature(second)).is_flat.any():
            return Point(x, -np.inf)
        value = float(loglik.sum() + np.log(curvature.scale).sum() + np.log(curvature.values).sum() / 2)
        if order == 0:
            return Point(x, value)
        (third, fourth), whitened = higher, self.design @ curvature.covariance_factor
        variance = (whitened**2).sum(axis=1)  # of each row's η
        slopes = np.array([(whitened.T * (third * column) @ whitened).ravel() for column in self.design.T])
        bend = self.design.T * (variance * fourth) @ self.design + slopes @ slopes.T
        return Point(x, value, (first - variance * third / 2) @ self.design, -curvature.information - bend / 2)


def firth(model: CompiledModel) -> tuple[Array, Array] | None:
    """The estimate and a root of its covariance, if the model is a logit that is linear in all its parameters."""
    terms = model.objective_terms
    if len(model.outcomes) != 1 or len(terms) != 1 or model.bounded.any():
        return None
    (outcome,), (term,) = model.outcomes, terms
    is_small = term.length * model.size <= _MOST_CELLS and model.size <= _MOST_PARAMETERS
    if not outcome.is_binary or not is_small or (design := _canonical_design(term, outcome, model.size)) is None:
        return None
    unit = design / np.maximum(np.vecdot(design, design), TINY)[:, None]  # a change of x that adds 1 to a row's η
    moves = [(own.as_sparse(term.length, model.size) * unit).sum(axis=1) for own in term.designs]
    penalised = _Penalised(term, design, moves, model.likelihood.weights)
    ascent = newton(penalised, np.zeros(model.size), model.bounded)
    return (
        (ascent.point.x, penalised.curvature(penalised.rows(ascent.point.x, 2)[2]).covariance_factor)
        if ascent.settled
        else None
    )


def _canonical_design(term: RowTerm, outcome: Outcome, size: int) -> Array | None:
    """What events add to each row's score, if that is the same at any x: the curvature is then free of the outcome."""
    none = np.zeros(term.length, term.data[0].dtype)
    low, high = term.with_outcome(none), term.with_outcome(none + (1 if outcome.trials is None else outcome.trials))
    design = high.jacobian(np.zeros(size)) - low.jacobian(np.zeros(size))
    extent = np.maximum(np.abs(design).max(axis=0), TINY)
    probe = np.cos(np.arange(size)) / extent / np.sqrt(size)
    changes = (np.abs(high.jacobian(x) - low.jacobian(x) - design) for x in (probe, -probe))
    return design if all((change <= _SAME_SLOPE * extent).all() for change in changes) else None
