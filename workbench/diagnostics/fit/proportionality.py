"""Whether one hazard ratio holds at all times, or one odds ratio at all thresholds.

Both are score tests, so that the larger model is never fitted. For hazards, each coefficient gains a term that drifts
with time, and the drift is drawn from the scaled Schoenfeld residuals: see Grambsch and Therneau (1994), "Proportional
hazards tests and diagnostics based on weighted residuals". For odds, every threshold but the first gains slopes of its
own. A model of times also gets its concordance here, on the same rows.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from workbench.common.arrays import Array
from workbench.common.confidence import critical_z
from workbench.fitting.fit import Fit
from workbench.fitting.parameters import parameters_of
from workbench.formula.families.catalogue import FAMILIES
from workbench.formula.language.terms import FormulaTerm
from workbench.formula.language.usage import usages_of
from workbench.formula.meaning.marginality import margins_of
from workbench.formula.regression import Regression
from workbench.inference.descriptive.time_to_event import concordance, drift_score_and_information, drift_scores_by_row
from workbench.inference.hypothesis.score_test import score_test, weighted_score_test
from workbench.inference.mle.maximum import Maximum
from workbench.likelihood.partial.cox import Cox
from workbench.likelihood.partial.follow_up import FollowUp
from workbench.likelihood.rowwise.composed import Composed
from workbench.likelihood.rowwise.linear_predictor import Block
from workbench.likelihood.term import Point, Quantity
from workbench.likelihood.weighting import Weighting
from workbench.optimize.curvature import Curvature
from workbench.optimize.newton import newton
from workbench.optimize.objectives import Restricted
from workbench.results.records.base import none_if_nan, updated
from workbench.results.records.check_results import Checks
from workbench.results.records.report_data import Drift, EffectCurve

_MOST_ROWS = 100_000  # a larger table is sampled
_MOST_ADDED = 400  # parameters of a score test
_MOST_PERIODS = 8  # into which the follow-up is cut, to draw a drift
_EVENTS_PER_PERIOD = 10
_MOST_DRAWN = 6  # coefficients


class ScoreTests(NamedTuple):
    """The p-values of proportionality: for the whole model, and for each column of the table."""

    overall: float | None
    by_column: dict[str, float | None]


def regression_checks(fit: Fit, maximum: Maximum) -> Checks | None:
    """Return the concordance and the tests of proportionality that apply to a formula, or None if none does."""
    regression = fit.regression
    if not regression or not (regression.follow_up or regression.thresholds):
        return None
    checks = Checks()
    rows = _checked_rows(fit, regression, maximum)
    if ranking := ranking_of(fit):
        follow_up, risk_score = ranking
        checks = Checks(concordance=concordance(follow_up.take(rows), risk_score.rows(maximum.limit_point)[rows]))
    if hazards := Hazards.of(fit, rows):
        tests = hazards.tests
        checks = updated(checks, proportional_hazards=tests.overall, proportional_by_column=tests.by_column)
    if odds := _odds_tests(regression, maximum, rows):
        checks = updated(checks, proportional_odds=odds.overall, proportional_by_column=odds.by_column)
    if not checks.model_fields_set:
        return None
    return updated(checks, subsample=_MOST_ROWS) if regression.design.length > _MOST_ROWS else checks


def ranking_of(fit: Fit) -> tuple[FollowUp, Quantity] | None:
    """Return the follow-up, and a score that is higher in the rows that should have the event sooner.

    It is None unless the model is a formula for a time to an event, with predictors.
    """
    regression = fit.regression
    if not regression or not regression.follow_up or not any(regression.formula.terms):
        return None
    eta = regression.targets.linear_predictor(regression.variables)
    if not regression.kind.predictor_is_log_hazard:
        eta = replace(eta, expr=-eta.expr)
    return regression.follow_up.under(regression.weighting), Composed(eta, parameters_of(fit.model, regression))


def _checked_rows(fit: Fit, regression: Regression, maximum: Maximum) -> Array:
    """Return all the rows, or a sample of a large table that is the same in whatever order the rows come."""
    design, follow_up = regression.design, regression.follow_up
    if design.length <= _MOST_ROWS:
        return np.arange(design.length)
    eta = design.whole @ parameters_of(fit.model, regression, len(design.labels)).rows(maximum.limit_point)
    keys = [regression.weights, regression.offset, eta, regression.response.values]
    if follow_up:
        keys = [follow_up.strata, follow_up.start, follow_up.is_event, *keys]
    order = np.lexsort([key for key in keys if key is not None])
    return np.sort(order[np.random.default_rng(0).choice(design.length, _MOST_ROWS, replace=False)])


def _from_centred(regression: Regression) -> Array:
    """Return T, where X·T has each power and interaction less its regression on its margins, but for the constant.

    The tests are the same on that design, and keep their digits where an origin is far from the data, as a year's is.
    """
    constant, width = regression.linear[0].constant, len(regression.design.labels)
    basis = regression.learnt.centrings[""].from_centred[-width:, -width:].copy()
    basis[constant] = np.eye(width)[constant]
    return basis


def _columns_of_terms(regression: Regression, terms: Collection[FormulaTerm]) -> Array:
    design = regression.design
    return np.asarray(design.columns_of([piece for piece in design.pieces if piece.term in terms]), int)


def _score_tests(regression: Regression, p_value: Callable[[Array, Array], float], added: Array) -> ScoreTests:
    """Test the added parameters. `added` has a column of their positions for each of the design's.

    The parameters before them are fitted. `p_value` takes the positions of those fitted, and of those tested.

    A change in a's reference level mixes `a:b` with `b`. So `b` is allowed its own departure while a's is tested.
    """
    fitted = np.arange(added.min())

    def added_to(terms: Collection[FormulaTerm]) -> Array:
        return added[:, _columns_of_terms(regression, terms)].ravel()

    by_column = {}
    for name, usage in usages_of(regression.formula).items():
        allowed = np.append(fitted, added_to(margins_of(usage, regression.formula)))
        by_column[name] = none_if_nan(p_value(allowed, added_to(usage.terms)))
    return ScoreTests(none_if_nan(p_value(fitted, added.ravel())), by_column)


def _odds_tests(regression: Regression, maximum: Maximum, rows: Array) -> ScoreTests | None:
    """Test proportional odds, by giving every threshold but the first slopes of its own."""
    model, width = maximum.model, len(regression.design.labels)
    count = (len(regression.thresholds) - 1) * width
    if not 0 < count <= _MOST_ADDED or not maximum.is_regular or regression.groupings or not model.is_concave:
        return None
    added = model.size + np.arange(count).reshape(-1, width)
    matrix = regression.design.whole[rows] @ _from_centred(regression)
    matrix = matrix - matrix.mean(axis=0)
    likelihood = model.likelihood.take(rows)
    (term,) = likelihood.row_terms
    designs = list(term.designs)
    of_thresholds = [position for position, design in enumerate(designs) if design.shared]
    for position, columns in zip(of_thresholds[1:], added, strict=True):
        design = designs[position]
        designs[position] = replace(design, blocks=(*design.blocks, Block(columns, matrix)), length=len(rows))
    larger = replace(term, designs=tuple(designs))
    # In standard errors from the maximum, so that the fitted coefficients are not nearly collinear.
    whitened = larger.shifted(np.pad(maximum.x, (0, count))).rebased(maximum.covariance_factor)
    point = whitened.evaluate(np.zeros(model.size + count), 2, likelihood.weights)
    if regression.weighting is None:
        return _score_tests(regression, partial(score_test, point.gradient, -point.hessian), added)
    scores = whitened.jacobian(point.x) * likelihood.row_weights[:, None]
    weighting = regression.weighting.of_rows(rows)
    return _score_tests(regression, partial(weighted_score_test, scores, -point.hessian, weighting), added)


class _Schoenfeld(NamedTuple):
    """The scaled Schoenfeld residuals plus the coefficients: each event's own estimate of the log hazard ratios."""

    times: Array  # of the events, in order
    weights: Array
    estimates: Array  # a row for each event, and a column for each of the design's
    covariance: Array  # of one such row
    overall: Array  # the coefficients themselves


@dataclass(frozen=True, eq=False)
class Hazards:
    """A Cox model of the same predictors, by which a Weibull's proportional hazards are judged too.

    Its columns are the centred design's, and then the offset. A Weibull's offset is on the scale of time, and moves the
    log hazard by −shape times itself, so there its coefficient is fitted. Cox's own is held at 1.
    """

    regression: Regression
    cox: Cox
    weighting: Weighting | None

    @classmethod
    def of(cls, fit: Fit, rows: Array | None = None) -> "Hazards | None":
        """Return the Cox model on these rows, or None if the fit assumes no proportional hazards that can be tested."""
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
        weighting = regression.weighting.of_rows(rows) if regression.weighting else None
        hazards = cls(regression, Cox.of(regression.follow_up.take(rows).under(weighting), matrix), weighting)
        return None if hazards.coefficients is None else hazards

    @property
    def _width(self) -> int:
        return len(self.regression.design.labels)

    @property
    def _fitted(self) -> Array:
        """Return the positions of the coefficients that are fitted."""
        is_offset_fitted = self.regression.offset is not None and not self.regression.kind.predictor_is_log_hazard
        return np.arange(self._width + 1 if is_offset_fitted else self._width)

    def evaluate(self, x: Array, order: int) -> Point:
        """Return the log partial likelihood, with its derivatives up to this order."""
        return self.cox.evaluate(x, order, self.cox.follow_up.weights)

    @cached_property
    def coefficients(self) -> Array | None:
        """Return the maximum, with the offset's coefficient last, or None if it is not found."""
        count = len(self._fitted)
        objective = Restricted(self, np.append(np.zeros(self._width), 1.0), self._fitted)
        ascent = newton(objective, np.zeros(count), np.zeros(count, bool))
        return objective.lift(ascent.point.x) if ascent.converged else None

    @cached_property
    def tests(self) -> ScoreTests:
        """Return the tests that no coefficient drifts with time."""
        assert self.coefficients is not None
        score, information = drift_score_and_information(self.cox, self.coefficients)
        kept = np.append(self._fitted, self._width + 1 + np.arange(self._width))
        drifts = len(self._fitted) + np.arange(self._width)
        information = information[np.ix_(kept, kept)]
        if self.weighting is None:
            return _score_tests(self.regression, partial(score_test, score[kept], information), drifts[None])
        scores = drift_scores_by_row(self.cox, self.coefficients)[:, kept]
        p_value = partial(weighted_score_test, scores, information, self.weighting)
        return _score_tests(self.regression, p_value, drifts[None])

    def drifts(self, confidence_level: float) -> list[Drift]:
        """Return the coefficients that drift most clearly, each estimated in periods with equally many events."""
        residuals, events = self._schoenfeld(), self.cox.follow_up.events
        times, weights = residuals.times, residuals.weights
        count = int(np.clip(events // _EVENTS_PER_PERIOD, 2, _MOST_PERIODS))
        earlier_events = (np.cumsum(weights) - weights)[np.searchsorted(times, times)]  # so that ties stay together
        period = np.unique(earlier_events * count // events, return_inverse=True)[1]
        sizes = np.bincount(period, weights)
        mean_times = np.bincount(period, weights * times) / sizes
        drifts = []
        for column in self._columns_by_evidence()[:_MOST_DRAWN]:
            mean = np.bincount(period, weights * residuals.estimates[:, column]) / sizes
            half_width = critical_z(confidence_level) * np.sqrt(residuals.covariance[column, column] / sizes)
            curve = EffectCurve(
                predictor=self.regression.design.labels[column],
                labels=(),
                x=tuple(mean_times),
                mean=tuple(mean),
                low=tuple(mean - half_width),
                high=tuple(mean + half_width),
            )
            drifts.append(Drift(curve=curve, overall=residuals.overall[column]))
        return drifts

    def _columns_by_evidence(self) -> list[int]:
        """Return the design's columns, with those of the smallest p first."""
        usages = usages_of(self.regression.formula)
        p_values = {name: 1.0 if p is None else p for name, p in self.tests.by_column.items()}
        names = sorted(usages, key=p_values.__getitem__)
        columns = (column for name in names for column in _columns_of_terms(self.regression, usages[name].terms))
        return list(dict.fromkeys(columns))

    def _schoenfeld(self) -> _Schoenfeld:
        assert self.coefficients is not None
        follow_up = self.cox.follow_up
        x, fitted = self.coefficients, self._fitted
        covariance = Curvature(-self.evaluate(x, 2).hessian[np.ix_(fitted, fitted)]).covariance * follow_up.events
        events = np.flatnonzero(follow_up.is_event)
        events = events[np.argsort(follow_up.stop[events], kind="stable")]
        estimates = x[fitted] + self.cox.jacobian(x)[np.ix_(events, fitted)] @ covariance
        to_reported = _from_centred(self.regression) @ np.eye(self._width, len(fitted))
        return _Schoenfeld(
            times=follow_up.stop[events],
            weights=follow_up.frequencies[events],
            estimates=estimates @ to_reported.T,
            covariance=to_reported @ covariance @ to_reported.T,
            overall=to_reported @ x[fitted],
        )
