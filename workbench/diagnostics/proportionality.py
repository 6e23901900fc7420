"""Whether one ratio holds at all times, or at all thresholds; and how well a model ranks times to an event."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from workbench.arrays import Array
from workbench.density.composed import Composed
from workbench.density.cox import Cox
from workbench.density.design import Block, dense
from workbench.density.follow_up import FollowUp
from workbench.density.term import Point, Quantity
from workbench.fitting.fitted import Fitted
from workbench.fitting.parameters import parameters_of
from workbench.formula.families import FAMILIES, Kind
from workbench.formula.regression import Regression
from workbench.formula.usage import usages_of
from workbench.inference.curvature import Curvature
from workbench.inference.edges import Restricted
from workbench.inference.maximum import Maximum
from workbench.inference.newton import newton
from workbench.inference.score_test import score_test
from workbench.inference.survival import concordance, drifting
from workbench.levels import critical_z
from workbench.results.exhibits import Drift, EffectCurve
from workbench.results.records import Checks

_MOST_ROWS = 100_000
_MOST_ADDED = 400  # parameters of a score test
_STRETCHES, _FEWEST_EVENTS = 8, 10  # of time, and in each
_MOST_DRAWN = 6


def ranking_of(fit: Fitted) -> tuple[FollowUp, Quantity] | None:
    """Of a time to an event that has predictors: what is higher in the rows that should have it sooner."""
    if not (regression := fit.regression) or not regression.follow_up or not any(regression.formula.terms):
        return None
    eta = regression.targets.linear_predictor(regression.variables)
    eta = eta if regression.kind is Kind.COX else replace(eta, expr=-eta.expr)
    return regression.follow_up, Composed(eta, parameters_of(fit.model, regression))


def _checked_rows(regression: Regression) -> Array:
    length = regression.design.length
    return (
        np.arange(length)
        if length <= _MOST_ROWS
        else np.sort(np.random.default_rng(0).choice(length, _MOST_ROWS, False))
    )


def _tests(regression: Regression, score: Array, information: Array, added: Array) -> tuple[float, dict[str, float]]:
    """In all, and by column. `added` has a column of positions for each of the design's; the rest are fitted."""
    design, fitted = regression.design, np.setdiff1d(np.arange(len(score)), added)
    by_column = {
        name: added[:, design.columns_of([piece for piece in design.pieces if piece.term in usage.terms])]
        for name, usage in usages_of(regression.formula).items()
    }
    overall, *each = (score_test(score, information, fitted, own.ravel()) for own in (added, *by_column.values()))
    return overall, dict(zip(by_column, each, strict=True))


def regression_checks(fit: Fitted, maximum: Maximum) -> Checks | None:
    if not (regression := fit.regression):
        return None
    fields: dict[str, Any] = {}
    if ranking := ranking_of(fit):
        rows = _checked_rows(regression)
        fields["concordance"] = concordance(ranking[0].take(rows), ranking[1].rows(maximum.far)[rows])
    if hazards := Hazards.of(fit):
        fields["proportional_hazards"], fields["proportional_by_column"] = hazards.tests
    if odds := _odds_tests(regression, maximum):
        fields["proportional_odds"], fields["proportional_by_column"] = odds
    return (
        Checks(**fields).adding(subsample=_MOST_ROWS if regression.design.length > _MOST_ROWS else None)
        if fields
        else None
    )


def _odds_tests(regression: Regression, maximum: Maximum) -> tuple[float, dict[str, float]] | None:
    """Every threshold but the first gets slopes of its own."""
    likelihood, width, size = maximum.model.likelihood, len(regression.design.labels), maximum.model.size
    count = (len(regression.thresholds) - 1) * width
    if not 0 < count <= _MOST_ADDED or not maximum.is_regular or regression.groupings or not maximum.model.is_concave:
        return None
    rows, added = _checked_rows(regression), size + np.arange(count).reshape(-1, width)
    likelihood, matrix = likelihood.take(rows), dense(regression.design.whole[rows])
    (term,), matrix = likelihood.row_terms, matrix - matrix.mean(axis=0)
    designs = list(term.designs)
    for i, columns in zip([i for i, design in enumerate(designs) if design.shared][1:], added, strict=True):
        designs[i] = replace(designs[i], blocks=(*designs[i].blocks, Block(columns, matrix)), length=len(rows))
    point = replace(term, designs=tuple(designs)).evaluate(np.pad(maximum.x, (0, count)), 2, likelihood.weights)
    return _tests(regression, point.gradient, -point.hessian, added)


@dataclass(frozen=True, eq=False)
class Hazards:
    """A Cox model of the same predictors, by which a Weibull's proportional hazards are judged too."""

    regression: Regression
    cox: Cox

    @classmethod
    def of(cls, fit: Fitted) -> "Hazards | None":
        regression, maximum = fit.regression, fit.mle.maximum
        if not regression or not regression.follow_up or not maximum or maximum.separation or regression.groupings:
            return None
        is_assumed = FAMILIES[regression.family].law == "cloglog" and not regression.formula.further
        if not is_assumed or not any(regression.formula.terms) or len(regression.design.labels) > _MOST_ADDED:
            return None
        rows, offset = _checked_rows(regression), regression.offset
        # A parametric model's offset is on the scale of time.
        held = np.zeros(len(rows)) if offset is None else offset[rows] * (1 if regression.kind is Kind.COX else -1)
        found = cls(
            regression, Cox.of(regression.follow_up.take(rows), np.c_[dense(regression.design.whole[rows]), held])
        )
        return None if found.coefficients is None else found

    def evaluate(self, x: Array, order: int) -> Point:
        return self.cox.evaluate(x, order, self.cox.follow_up.weights)

    @cached_property
    def coefficients(self) -> Array | None:
        width = len(self.regression.design.labels)
        objective = Restricted(self, np.append(np.zeros(width), 1.0), np.arange(width))
        ascent = newton(objective, np.zeros(width), np.zeros(width, bool))
        return objective.lift(ascent.point.x) if ascent.settled else None

    @cached_property
    def tests(self) -> tuple[float, dict[str, float]]:
        assert self.coefficients is not None
        (score, information), width = drifting(self.cox, self.coefficients), len(self.coefficients) - 1
        kept = np.setdiff1d(np.arange(2 * width + 1), width)
        return _tests(self.regression, score[kept], information[np.ix_(kept, kept)], width + np.arange(width)[None])

    def drifts(self, level: float) -> list[Drift]:
        """Of the columns that drift most clearly."""
        assert self.coefficients is not None
        follow_up, design, x = self.cox.follow_up, self.regression.design, self.coefficients
        covariance = Curvature(-self.evaluate(x, 2).hessian[:-1, :-1]).covariance * follow_up.events
        (events,) = np.nonzero(follow_up.is_event)
        events = events[np.argsort(follow_up.stop[events], kind="stable")]
        times, weights = follow_up.stop[events], follow_up.frequencies[events]
        scaled = x[:-1] + self.cox.jacobian(x)[events, :-1] @ covariance
        count = int(np.clip(follow_up.events // _FEWEST_EVENTS, 2, _STRETCHES))
        before = (np.cumsum(weights) - weights)[np.searchsorted(times, times)]
        stretch = np.unique(before * count // follow_up.events, return_inverse=True)[1]
        sizes, usages, found = np.bincount(stretch, weights), usages_of(self.regression.formula), {}
        for name in sorted(usages, key=lambda name: np.nan_to_num(self.tests[1][name], nan=1.0)):
            for j in design.columns_of([piece for piece in design.pieces if piece.term in usages[name].terms]):
                mean, at = (np.bincount(stretch, weights * values) / sizes for values in (scaled[:, j], times))
                reach = critical_z(level) * np.sqrt(covariance[j, j] / sizes)
                curve = EffectCurve(
                    predictor=design.labels[j], labels=(), x=at, mean=mean, low=mean - reach, high=mean + reach
                )
                found[j] = Drift(curve=curve, overall=x[j])
        return list(found.values())[:_MOST_DRAWN]
