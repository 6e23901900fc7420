"""This module finds the one finite point that stands for a supremum which is reached only at infinity.

At that point the likelihood itself has reached the supremum, which is the check that there is one. It is no further out
than it need be: a negative binomial whose alpha is e²² is a Poisson to nine digits, and at e⁴⁰ PyMC draws only zeros.
Residuals, simulation and prediction all use it.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from workbench.common.arrays import Array
from workbench.inference.irregular.boundary import Boundary
from workbench.inference.irregular.row_margins import row_values
from workbench.inference.irregular.separation import Separation
from workbench.likelihood.model import CompiledModel
from workbench.likelihood.rowwise.row_term import RowTerm
from workbench.likelihood.term import Objective

# Values of a linear predictor, which are tried in turn.
_CERTAIN_MARGINS = (60.0, 600.0, 6e4)  # at which a separated row may have reached its limit
_MODEST_MARGINS = (22.0, 26.0, 30.0)  # for a further parameter, whose distribution must keep its digits

_NUDGE = 0.1  # a small change in a predictor
_NO_EFFECT = 1e-6  # the effect of nudging one predictor, as a share of the effect of nudging the others
_CANCELLED = 1e-7  # a sum that counts as zero, as a share of its terms' sizes


@dataclass(frozen=True, eq=False)
class Limit:
    """Where a separated fit goes from the point at which its curvature was taken."""

    step: Array  # to the finite point at which the likelihood has reached its supremum
    ways: Array  # columns: the directions in which it may go on from there, and stay at the supremum

    def mapped(self, jacobian: Array) -> "Limit":
        """Return the limit of a linear function of the parameters."""
        return Limit(jacobian @ self.step, jacobian @ self.ways)

    def padded(self, count: int) -> "Limit":
        """Return the limit with so many further coordinates, which do not move."""
        return Limit(np.pad(self.step, (0, count)), np.pad(self.ways, ((0, count), (0, 0))))

    def applied_to(self, term: RowTerm, x: Array) -> RowTerm:
        """Return the term with each predictor held at the limit, in the rows where it runs off and no longer matters.

        So a hurdle's mean is psi where its count part's rate goes to 0. A risk that goes to 0 is left as it is, since
        nothing else would be left to give it an interval.
        """
        predictors = term.predictors(x + self.step)
        runs_off = [self._runs_off(term, index) for index in range(len(predictors))]
        effects = [_effect_of_nudge(term, predictors, index) for index in range(len(predictors))]
        effect_of_others = np.where(runs_off, 0.0, effects).sum(axis=0)
        for index in term.expr.predictors:
            is_at_limit = runs_off[index] & (effects[index] < _NO_EFFECT * effect_of_others)
            if is_at_limit.any():
                term = term.held(index, is_at_limit, predictors[index])
        return term

    def _runs_off(self, term: RowTerm, index: int) -> Array:
        """Return whether, in each row, that predictor goes to the same infinity by every way to the supremum."""
        design = term.designs[index].as_sparse(term.length, len(self.step))
        directions = np.column_stack([self.step, self.ways])
        moves = design @ directions
        rounding = _CANCELLED * (abs(design) @ np.abs(directions))
        signs = np.sign(moves) * (np.abs(moves) > rounding)
        moves_with_step = signs[:, 0] != 0
        never_turns_back = (signs * signs[:, :1] >= 0).all(axis=1)
        return np.asarray(moves_with_step & never_turns_back)


def _effect_of_nudge(term: RowTerm, predictors: list[Array], index: int) -> Array:
    """Return how far each row's value moves with a small change in that predictor."""
    nudged = list(predictors)
    nudged[index] = predictors[index] + _NUDGE
    before = row_values(term, predictors)
    after = row_values(term, nudged)
    return np.broadcast_to(np.nan_to_num(np.abs(after - before)), term.length)


def point_at_supremum(
    model: CompiledModel, objective: Objective, separation: Separation, x: Array, supremum: float, tolerance: float
) -> Array | None:
    """Return a point beyond x at which the whole likelihood is within `tolerance` of `supremum`.

    The result is None if there is no such point, in which case that value is not the likelihood's limit.
    """
    if model.kind.is_conditional:
        # The design alone proves the limit of a ranking, and a risk set's sums can underflow on the way there.
        return x + _CERTAIN_MARGINS[0] * separation.direction
    for point in _points_beyond(model, separation, x):
        if abs(objective.evaluate(point, 0).value - supremum) <= tolerance:
            return point
    return None


def _points_beyond(model: CompiledModel, separation: Separation, x: Array) -> Iterator[Array]:
    """Yield points along the separating direction, the most modest first."""
    for distance in _CERTAIN_MARGINS:
        point = x + distance * separation.direction
        if separation.saturated:
            for margin in _MODEST_MARGINS:
                yield _with_saturated_at(model, separation, point, margin)
        yield point


def _with_saturated_at(model: CompiledModel, separation: Separation, x: Array, margin: float) -> Array:
    """Return x with each saturated predictor brought back to about that margin, by least squares."""
    latents = np.zeros(len(model.start) - model.size)
    for saturation in separation.saturated:
        term = model.likelihood.row_terms[saturation.term]
        design = term.designs[saturation.predictor]
        rows = np.flatnonzero(saturation.signs)
        signs = saturation.signs[rows]
        slopes = design.as_sparse(term.length, len(model.start))[rows][:, : model.size] @ separation.space
        values = np.broadcast_to(design(np.append(x, latents)), term.length)[rows]
        move = np.linalg.lstsq(slopes, margin * signs - values, _CANCELLED)[0]
        # Rows that a number separates, and not a factor, cannot all have the same margin.
        if (signs * (values + slopes @ move)).min() > margin / 2:
            x = x + separation.space @ move
    return x


def with_modest_boundaries(objective: Objective, x: Array, boundaries: tuple[Boundary, ...], least: float) -> Array:
    """Return x with each boundary brought back to a modest margin, if the log-likelihood there is at least `least`."""
    for boundary in boundaries:
        slope = boundary.direction[boundary.axis]
        for margin in _MODEST_MARGINS:
            excess = np.sign(slope) * x[boundary.axis] - margin
            if excess <= 0:
                break
            nearer = x - excess / abs(slope) * boundary.direction
            if objective.evaluate(nearer, 0).value >= least:
                x = nearer
                break
    return x
