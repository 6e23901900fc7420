"""Find the maximum of a whole table's likelihood, in few passes.

Each pass gives the exact value, gradient and Hessian at one point. Newton's method then climbs the sample's likelihood,
anchored there, which comes far nearer to the maximum than one step would. That ends once a climb hardly moves. If it
leads astray, as it may toward a boundary, Newton's method is given the table itself.

A sample that is separated only suggests that the table is. That is confirmed by a pass at the limit.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from workbench.common.arrays import Array
from workbench.inference.irregular.boundary import Optimum, climb
from workbench.inference.irregular.separation import UNDERFLOW, Separation
from workbench.inference.mle.maximum import Maximum
from workbench.likelihood.density import Density
from workbench.likelihood.partitioned import Anchored
from workbench.likelihood.term import Objective, Point
from workbench.optimize.convergence import same_loglik
from workbench.optimize.curvature import Curvature

_MOST_ANCHORS = 8
_SETTLED = 1e-4  # a relative change of curvature from the anchor, which leaves an error a hundredth as large
_NO_SLOPE = 1e-6  # along a separating direction, at the limit


@dataclass(frozen=True, eq=False)
class AtLimit:
    """An objective with the rows that a direction separates made certain. With a move of zero, it is unchanged."""

    objective: Objective
    move: Array

    def evaluate(self, x: Array, order: int) -> Point:
        return self.objective.evaluate(x + self.move, order)._replace(x=x)


class WholeOptimum(NamedTuple):
    """Where the climb ended, on the likelihood that is left after any separation."""

    optimum: Optimum
    separation: Separation | None
    move: Array  # to the limit


def sample_at_limit(sample: Density, move: Array) -> Density:
    """Return the sample's likelihood, as `AtLimit` would make it."""
    return replace(sample, terms=tuple(term.shifted(move) for term in sample.row_terms)) if move.any() else sample


def whole_optimum(exact: Objective, first: Point, guide: Maximum) -> WholeOptimum:
    """Return the table's optimum, given its `first` point and the maximum of a weighted sample."""
    sample, bounded = guide.model.likelihood, guide.model.bounded
    if (separation := guide.separation) and not guide.is_at_barrier:
        move = UNDERFLOW * separation.direction
        remaining = AtLimit(exact, move)
        start = remaining.evaluate(guide.x, 2)
        if start.finite and abs(start.gradient @ separation.direction) < _NO_SLOPE:
            return WholeOptimum(_climb(remaining, sample_at_limit(sample, move), start, bounded), separation, move)
    return WholeOptimum(_climb(exact, sample, first, bounded), None, np.zeros(len(first.x)))


def _climb(exact: Objective, sample: Density, point: Point, bounded: Array) -> Optimum:
    for _ in range(_MOST_ANCHORS):
        optimum = climb(Anchored.at(point, sample), point.x, bounded)
        if not optimum.converged or optimum.boundaries:
            break
        if Curvature.at(point).change_to(Curvature.at(optimum.point)) < _SETTLED and _is_near(point, optimum):
            return optimum
        higher = exact.evaluate(optimum.x, 2)
        if not higher.finite or higher.value < point.value - same_loglik(point.value):
            break
        point = higher
    return climb(exact, point.x, bounded)


def _is_near(anchor: Point, optimum: Optimum) -> bool:
    """Return whether the climb gained so little that it moved by less than a standard error."""
    return optimum.value - anchor.value < 0.5
