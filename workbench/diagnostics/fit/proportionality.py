"""Whether one ratio holds at all times, or at all thresholds; and how well a model ranks times to an event."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from workbench.common.arrays import Array
from workbench.common.confidence import critical_z
from workbench.fitting.fit import Fit
from workbench.fitting.parameters import parameters_of
from workbench.formula.families.catalogue import FAMILIES, Kind
from workbench.formula.language.terms import FormulaTerm
from workbench.formula.language.usage import usages_of
from workbench.formula.meaning.marginality import margins_of
from workbench.formula.regression import Regression
from workbench.inference.descriptive.time_to_event import concordance, drifting
from workbench.inference.hypothesis.score_test import score_test
from workbench.inference.irregular.boundary import Restricted
from workbench.inference.mle.maximum import Maximum
from workbench.likelihood.partial.cox import Cox
from workbench.likelihood.partial.follow_up import FollowUp
from workbench.likelihood.rowwise.composed import Composed
from workbench.likelihood.rowwise.linear_predictor import Block
from workbench.likelihood.term import Point, Quantity
from workbench.optimize.curvature import Curvature
from workbench.optimize.newton import newton
from workbench.results.records.base import extended
from workbench.results.records.report_data import Drift, EffectCurve
from workbench.results.records.run_results import Checks

_MOST_ROWS = 100_000
_MOST_ADDED = 400  # parameters of a score test
_STRETCHES, _FEWEST_EVENTS = 8, 10  # of time, and in each
_MOST_DRAWN = 6


def ranking_of(fit: Fit) -> tuple[FollowUp, Quantity] | None:
    """Of a time to an event that has predictors: what is higher in the rows that should have it sooner."""
    if not (regression := fit.regression) or not regression.follow_up or not any(regression.formula.terms):
        return None
    eta = regression.targets.linear_predictor(regression.variables)
    eta = eta if regression.kind is Kind.COX else replace(eta, expr=-eta.expr)
    return regression.follow_up, Composed(eta, parameters_of(fit.model, regression))


def _checked_rows(fit: Fit, regression: Regression, maximum: Maximum) -> Array:
    """All the rows, or a sample of a large table that is the same in whatever order the rows come."""
    design, follow_up = regression.design, regression.follow_up
    if design.length <= _MOST_ROWS:
        return np.arange(design.length)
    eta = design.whole @ parameters_of(fit.model, regression, len(design.labels)).rows(maximum.limit_point)
    keys = [regression.variables.weights, regression.offset, eta, regression.response.values]
    if follow_up:
        keys = [follow_up.strata, follow_up.start, follow_up.is_event, *keys]
    order = np.lexsort([key for key in keys if key is not None])
    return np.sort(order[np.random.default_rng(0).choice(design.length, _MOST_ROWS, False)])


def _from_centred(regression: Regression) -> Array:
    """T, where X·T has each power and interaction less its regression on its margins, but for the constant.

    The tests are the same on that design, and keep their digits where an origin is far from the data, as a year's is.
    """
    linear, width = regression.linear[0], len(regression.design.labels)
    basis = linear.centring.from_centred[-width:, -width:].copy()
    basis[linear.constant] = np.eye(width)[linear.constant]
    return basis


def _tests(regression: Regression, score: Array, information: Array, added: Array) -> tuple[float, dict[str, float]]:
    """p in all, and by column. `added` has a column of positions for each of the design's; the rest are fitted.

    A change in a's reference level mixes `a:b` with `b`. So `b` is allowed its own departure while a's is tested.
    """
    design, fitted = regression.design, np.setdiff1d(np.arange(len(score)), added)

    def positions(terms: Collection[FormulaTerm]) -> Array:
        return added[:, design.columns_of([piece for piece in design.pieces if piece.term in terms])].ravel()

    by_column = {}
    for name, usage in usages_of(regression.formula).items():
        allowed = np.append(fitted, positions(margins_of(usage, regression.formula)))
        by_column[name] = score_test(score, information, allowed, positions(usage.terms))
    return score_test(score, information, fitted, added.ravel()), by_column


def regression_checks(fit: Fit, maximum: Maximum) -> Checks | None:
    if not (regression := fit.regression) or not (regression.follow_up or regression.thresholds):
        return None
    fields: dict[str, Any] = {}
    rows = _checked_rows(fit, regression, maximum)
    if ranking := ranking_of(fit):
        fields["concordance"] = concordance(ranking[0].take(rows), ranking[1].rows(maximum.limit_point)[rows])
    if hazards := Hazards.of(fit, rows):
        fields["proportional_hazards"], fields["proportional_by_column"] = hazards.tests
    if odds := _odds_tests(regression, maximum, rows):
        fields["proportional_odds"], fields["proportional_by_column"] = odds
    return (
        extended(Checks(**fields), subsample=_MOST_ROWS if regression.design.length > _MOST_ROWS else None)
        if fields
        else None
    )


def _odds_tests(regression: Regression, maximum: Maximum, rows: Array) -> tuple[float, dict[str, float]] | None:
    """Every threshold but the first gets slopes of its own."""
    likelihood, width, size = maximum.model.likelihood, len(regression.design.labels), maximum.model.size
    count = (len(regression.thresholds) - 1) * width
    if not 0 < count <= _MOST_ADDED or not maximum.is_regular or regression.groupings or not maximum.model.is_concave:
        return None
    added = size + np.arange(count).reshape(-1, width)
    likelihood, matrix = likelihood.take(rows), regression.design.whole[rows] @ _from_centred(regression)
    (term,), matrix = likelihood.row_terms, matrix - matrix.mean(axis=0)
    designs = list(term.designs)
    for i, columns in zip([i for i, design in enumerate(designs) if design.shared][1:], added, strict=True):
        designs[i] = replace(designs[i], blocks=(*designs[i].blocks, Block(columns, matrix)), length=len(rows))
    # In standard errors from the maximum, so that the fitted coefficients are not nearly collinear.
    whitened = (
        replace(term, designs=tuple(designs)).shifted(np.pad(maximum.x, (0, count))).rebased(maximum.covariance_factor)
    )
    point = whitened.evaluate(np.zeros(size + count), 2, likelihood.weights)
    return _tests(regression, point.gradient, -point.hessian, added)


@dataclass(frozen=True, eq=False)
class Hazards:
    """A Cox model of the same predictors, by which a Weibull's proportional hazards are judged too.

    Its columns are the centred design's, and then the offset. A Weibull's offset is on the scale of time, and moves the
    log hazard by −shape times itself, so there its coefficient is fitted. Cox's own is held at 1.
    """

    regression: Regression
    cox: Cox

    @classmethod
    def of(cls, fit: Fit, rows: Array | None = None) -> "Hazards | None":
        regression, maximum = fit.regression, fit.mle.maximum
        if not regression or not regression.follow_up or not maximum or maximum.separation or regression.groupings:
            return None
        is_assumed = FAMILIES[regression.family].law == "cloglog" and not regression.formula.further
        if not is_assumed or not any(regression.formula.terms) or len(regression.design.labels) > _MOST_ADDED:
            return None
        if rows is None:
            rows = _checked_rows(fit, regression, maximum)
        offset = np.zeros(len(rows)) if regression.offset is None else regression.offset[rows]
        matrix = np.column_stack([regression.design.whole[rows] @ _from_centred(regression), offset])
        hazards = cls(regression, Cox.of(regression.follow_up.take(rows), matrix))
        return None if hazards.coefficients is None else hazards

    @property
    def _fitted(self) -> Array:
        """The positions of the coefficients that are fitted."""
        width = len(self.regression.design.labels)
        is_offset_fitted = self.regression.offset is not None and self.regression.kind is not Kind.COX
        return np.arange(width + 1 if is_offset_fitted else width)

    def evaluate(self, x: Array, order: int) -> Point:
        return self.cox.evaluate(x, order, self.cox.follow_up.weights)

    @cached_property
    def coefficients(self) -> Array | None:
        width, count = len(self.regression.design.labels), len(self._fitted)
        objective = Restricted(self, np.append(np.zeros(width), 1.0), self._fitted)
        ascent = newton(objective, np.zeros(count), np.zeros(count, bool))
        return objective.lift(ascent.point.x) if ascent.settled else None

    @cached_property
    def tests(self) -> tuple[float, dict[str, float]]:
        assert self.coefficients is not None
        (score, information), width = drifting(self.cox, self.coefficients), len(self.coefficients) - 1
        kept = np.append(self._fitted, width + 1 + np.arange(width))
        drifts = len(self._fitted) + np.arange(width)
        return _tests(self.regression, score[kept], information[np.ix_(kept, kept)], drifts[None])

    def drifts(self, level: float) -> list[Drift]:
        """Of the columns that drift most clearly."""
        assert self.coefficients is not None
        follow_up, design, x = self.cox.follow_up, self.regression.design, self.coefficients
        fitted = self._fitted
        covariance = Curvature(-self.evaluate(x, 2).hessian[np.ix_(fitted, fitted)]).covariance * follow_up.events
        (events,) = np.nonzero(follow_up.is_event)
        events = events[np.argsort(follow_up.stop[events], kind="stable")]
        times, weights = follow_up.stop[events], follow_up.frequencies[events]
        scaled = x[fitted] + self.cox.jacobian(x)[np.ix_(events, fitted)] @ covariance
        to_reported = _from_centred(self.regression) @ np.eye(len(design.labels), len(fitted))
        overall, scaled = to_reported @ x[fitted], scaled @ to_reported.T
        covariance = to_reported @ covariance @ to_reported.T
        count = int(np.clip(follow_up.events // _FEWEST_EVENTS, 2, _STRETCHES))
        before = (np.cumsum(weights) - weights)[np.searchsorted(times, times)]
        stretch = np.unique(before * count // follow_up.events, return_inverse=True)[1]
        sizes, usages, found = np.bincount(stretch, weights), usages_of(self.regression.formula), {}
        for name in sorted(usages, key=lambda name: np.nan_to_num(self.tests[1][name], nan=1.0)):
            for j in design.columns_of([piece for piece in design.pieces if piece.term in usages[name].terms]):
                mean, at = (np.bincount(stretch, weights * values) / sizes for values in (scaled[:, j], times))
                reach = critical_z(level) * np.sqrt(covariance[j, j] / sizes)
                curve = EffectCurve(
                    predictor=design.labels[j],
                    labels=(),
                    x=tuple(at),
                    mean=tuple(mean),
                    low=tuple(mean - reach),
                    high=tuple(mean + reach),
                )
                found[j] = Drift(curve=curve, overall=overall[j])
        return list(found.values())[:_MOST_DRAWN]
