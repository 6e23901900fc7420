"""This module finds Firth's estimate for a logit, which is finite even under separation. It maximises

    ℓ(β) + ½ log det I(β),    I = Xᵀ diag(−ℓᵢ″) X,

which is the log of the likelihood times Jeffreys' prior. Primes are derivatives by a row's log odds ηᵢ. The link is
canonical, so the observed information I is also the expected one, which that prior needs. With vᵢ = xᵢᵀ I⁻¹ xᵢ, the
gradient is Σ (ℓᵢ′ − vᵢ ℓᵢ‴ / 2) xᵢ.

See Firth (1993), Bias reduction of maximum likelihood estimates, and Heinze and Schemper (2002), A solution to the
problem of separation in logistic regression.
"""

from dataclasses import dataclass
from itertools import permutations
from math import prod
from typing import NamedTuple

import numpy as np

from workbench.common.arrays import Array
from workbench.likelihood.model import CompiledModel, Outcome
from workbench.likelihood.rowwise.row_term import RowTerm, partials_to
from workbench.likelihood.term import Point, weighted
from workbench.optimize.convergence import TINY
from workbench.optimize.curvature import Curvature
from workbench.optimize.newton import newton

# A larger model is fitted without Firth's estimate.
_MOST_CELLS = 20_000_000  # rows × parameters
_MOST_PARAMETERS = 100

_SAME_SLOPE = 1e-8  # relative to a column's largest entry


class FirthEstimate(NamedTuple):
    """The penalised maximum, and a factor of the inverse of the unpenalised information there."""

    x: Array
    covariance_factor: Array


def firth(model: CompiledModel) -> FirthEstimate | None:
    """Return Firth's estimate, or None unless the model is a small logit that is linear in all its parameters.

    The result is also None if the search does not converge, as when the design's columns are collinear.
    """
    terms = model.objective_terms
    if len(model.outcomes) != 1 or len(terms) != 1 or model.bounded.any():
        return None
    (outcome,) = model.outcomes
    (term,) = terms
    if not outcome.is_binary or term.length * model.size > _MOST_CELLS or model.size > _MOST_PARAMETERS:
        return None
    design = _canonical_design(term, outcome, model.size)
    if design is None:
        return None

    unit_moves = design / np.maximum(np.vecdot(design, design), TINY)[:, None]  # each adds 1 to its row's η
    slopes = [(predictor.as_sparse(term.length, model.size) * unit_moves).sum(axis=1) for predictor in term.designs]
    penalised = _PenalisedLikelihood(term, design, slopes, model.likelihood.weights)
    ascent = newton(penalised, np.zeros(model.size), model.bounded)
    if not ascent.converged:
        return None
    _, _, second = penalised.row_derivatives(ascent.point.x, 2)
    return FirthEstimate(ascent.point.x, penalised.curvature(second).covariance_factor)


def _canonical_design(term: RowTerm, outcome: Outcome, size: int) -> Array | None:
    """Return what events add to each row's score, or None if that depends on x.

    If it does not, the curvature is free of the outcome, which is what makes a link canonical.
    """
    zeros = np.zeros(term.length, term.data[0].dtype)
    no_events = term.with_outcome(zeros)
    all_events = term.with_outcome(zeros + (1 if outcome.trials is None else outcome.trials))

    def design_at(x: Array) -> Array:
        return np.asarray(all_events.jacobian(x) - no_events.jacobian(x))

    design = design_at(np.zeros(size))
    extent = np.maximum(np.abs(design).max(axis=0), TINY)
    probe = np.cos(np.arange(size)) / extent / np.sqrt(size)
    is_constant = all((np.abs(design_at(x) - design) <= _SAME_SLOPE * extent).all() for x in (probe, -probe))
    return design if is_constant else None


@dataclass(frozen=True, eq=False)
class _PenalisedLikelihood:
    """The objective ℓ + ½ log det I."""

    term: RowTerm
    design: Array  # X
    predictor_slopes: list[Array]  # of the term's predictors by η. There is one as a rule, but eᵃ/(1 + eᵃ) has two
    weights: Array | None

    def row_derivatives(self, x: Array, order: int) -> Array:
        """Return each row's weighted log-likelihood and its derivatives by η up to that order, by the chain rule."""
        partials = partials_to(self.term.expr, order)
        derivatives = np.zeros((order + 1, self.term.length))
        for partial, values in zip(partials, self.term.differentiate(self.term.predictors(x), partials), strict=True):
            orderings = len(set(permutations(partial)))
            derivatives[len(partial)] += values * orderings * prod(self.predictor_slopes[index] for index in partial)
        return weighted(derivatives, self.weights)

    def curvature(self, second: Array) -> Curvature:
        """Return the information I, given the rows' second derivatives."""
        return Curvature(self.design.T * -second @ self.design)

    def evaluate(self, x: Array, order: int) -> Point:
        loglik, first, second, *higher = self.row_derivatives(x, 4 if order else 2)
        if not np.isfinite(second).all():
            return Point(x, -np.inf)
        curvature = self.curvature(second)
        if curvature.is_flat.any():
            return Point(x, -np.inf)
        value = float(loglik.sum() + np.log(curvature.scale).sum() + np.log(curvature.values).sum() / 2)
        if order == 0:
            return Point(x, value)

        third, fourth = higher
        whitened = self.design @ curvature.covariance_factor
        variances = (whitened**2).sum(axis=1)  # v
        gradient = (first - variances * third / 2) @ self.design
        # Each row is minus the derivative of I by one coefficient, in coordinates in which I is the identity.
        information_slopes = np.array([(whitened.T * (third * column) @ whitened).ravel() for column in self.design.T])
        of_log_det = self.design.T * (variances * fourth) @ self.design + information_slopes @ information_slopes.T
        return Point(x, value, gradient, -curvature.information - of_log_det / 2)
