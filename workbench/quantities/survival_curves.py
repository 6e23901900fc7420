"""Give the observed curves and their summaries by group, and the model's fitted curves to set beside them.

An observed curve is Kaplan–Meier's survival or, where another event competes, Aalen–Johansen's cumulative incidence.
A group's fitted curve is the average of its rows' fitted curves.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from workbench.common.arrays import Array
from workbench.common.confidence import critical_z
from workbench.fitting.derived.exposures import exposures_of
from workbench.fitting.fit import Fit
from workbench.fitting.parameters import parameters_of
from workbench.formula.language.usage import columns_of
from workbench.formula.meaning.time_unit import time_unit
from workbench.formula.regression import Regression
from workbench.graph.observed_variables import family_of
from workbench.graph.pytensor_modes import Tensor
from workbench.graph.reading.predictive import cdf_on_rows
from workbench.inference.descriptive.incidence import Incidence
from workbench.likelihood.partial.follow_up import FollowUp
from workbench.quantities.counts import UnitCounter
from workbench.quantities.observed_times import ObservedGroups, ObservedRows, rows_are_whole
from workbench.quantities.time_axis import TimeAxis, time_axis
from workbench.results.records.base import extended
from workbench.results.records.regression_results import Survival, SurvivalGroup
from workbench.results.records.report_data import Curve, SurvivalCurve, SurvivalPlot

_ALL = "All"
_MOST_GROUPS = 5
_MOST_ARMS = 8  # of a named effect
_FIRST_ROWS = 1000  # which are enough to show that most columns have many values
_MOST_AVERAGED_ROWS = 500  # in a fitted curve
_MOST_STEPS = 400  # in an observed curve, which puts none further from its place than the width of its line
_MOST_MARKS = 300  # of censoring, on one curve
_THINNED_MARKS = 70  # which stand for more than that, and still let the style of the line show
_FITTED_TIMES = 40
_MOST_IN_A_BASELINE = 4000  # numbers, toward which a cumulative incidence thins each for drawing
_DISTRIBUTIONS_OF_TIMES = ("weibullbeta", "weibull", "exponential", "lognormal", "gamma")

# Takes some rows' positions and some times, and returns those rows' mean fitted risk by each time, if there is one.
type _FittedRisks = Callable[[Array, Array], Array | None]
type _RisksOfGroup = Callable[[Array], Array | None]  # the same, of given rows


def _groups(regression: Regression) -> tuple[str | None, dict[str, Array]]:
    """Return the column that splits the curves, and the rows in which each of its levels and the outcome were seen."""
    by, groups = _levels_of_splitting_column(regression)
    if by is None:
        return None, {}
    is_observed = regression.has_observed_outcome & regression.is_observed([by])
    observed = {level: is_in & is_observed for level, is_in in groups.items()}
    return (by, observed) if all(is_in.any() for is_in in observed.values()) else (None, {})


def _levels_of_splitting_column(regression: Regression) -> tuple[str | None, dict[str, Array]]:
    """Return the column that splits the curves, and which rows have each of its levels.

    It is that of a named effect, with the levels that are compared, or else the first predictor or stratum that has a
    few levels.
    """
    formula = regression.formula
    frame = regression.variables.frame
    for exposure in exposures_of(regression):
        if not exposure.is_amount and len(exposure.values) <= _MOST_ARMS:
            column = frame[exposure.column]
            return exposure.column, {level: (column == each).to_numpy(bool) for level, each in exposure.values.items()}
    for name in columns_of((*formula.predictors, *formula.strata)):
        if frame[name].iloc[:_FIRST_ROWS].nunique() <= _MOST_GROUPS:
            factor = regression.levels_of(frame[name])
            if 1 < len(factor.levels) <= _MOST_GROUPS:
                return name, {level: factor.codes == i for i, level in enumerate(factor.levels)}
    return None, {}


def survival_of(regression: Regression, observed: ObservedGroups) -> Survival | None:
    """Return what the follow-up shows in all the rows and in each group, if the outcome is a Surv(...)."""
    follow_up = regression.response.follow_up
    if follow_up is None:
        return None
    by, groups = _groups(regression)
    summaries = [
        _summary(label, regression.units.count(is_in), observed.of(is_in))
        for label, is_in in [(_ALL, regression.has_observed_outcome), *groups.items()]
    ]
    survival = Survival(end=follow_up.stop.max(), groups=tuple(summaries))
    return extended(survival, by=by, has_late_entry=follow_up.has_late_entry)


def _summary(label: str, n: int, rows: ObservedRows) -> SurvivalGroup:
    median = rows.median
    time = None if median.estimate == np.inf else median.estimate
    group = SurvivalGroup(label=label, n=n, events=rows.events, median=time, interval=median.interval or (None, None))
    return extended(rows.described(group), is_withheld=median.estimate is None)


def survival_plot(fit: Fit) -> SurvivalPlot | None:
    """Return the observed and the fitted curves, or None if the outcome is no time to an event, or has no risks."""
    regression = fit.regression
    if regression is None or regression.response.follow_up is None:
        return _plot_of_censored_variable(fit)
    response, follow_up = regression.response, regression.response.follow_up
    if response.competing is not None:
        return None
    by, groups = _groups(regression)
    are_whole = rows_are_whole(regression)
    has_bands = are_whole and UnitCounter(regression).clusters is None and regression.weighting is None
    axis = time_axis(follow_up, time_unit(regression.formula, regression.question.labels))
    curves = _Curves(axis, fit.options.level if has_bands else None, marks_censoring=are_whole)
    # The curves have the weights of the fit, since they stand beside its own.
    return curves.plot(
        response.label,
        follow_up.under(regression.weighting),
        by,
        groups or {_ALL: regression.has_observed_outcome},
        partial(_risks_of_formula, fit.representative, regression),
    )


def _plot_of_censored_variable(fit: Fit) -> SurvivalPlot | None:
    """Return the plot of a model whose whole likelihood is one vector of times, censored only from above."""
    model = fit.model
    if not model.outcomes or model.outcomes[0].family != "censored" or len(model.likelihood.terms) > 1:
        return None
    (outcome,) = model.outcomes
    (rv,) = fit.graph.model.observed_RVs
    uncensored, lower_limit, _ = fit.graph.distribution(rv).owner.inputs
    is_only_from_above = np.all(fit.graph.builder.inspector.value(lower_limit) < outcome.values.min())
    if family_of(uncensored) not in _DISTRIBUTIONS_OF_TIMES or not is_only_from_above or rv.ndim != 1:
        return None
    follow_up = FollowUp(outcome.values, ~outcome.is_mass)
    curves = _Curves(time_axis(follow_up, None), fit.options.level, marks_censoring=True)
    all_rows = {_ALL: np.ones(len(follow_up.stop), bool)}
    return curves.plot(outcome.name, follow_up, None, all_rows, partial(_risks_of_variable, fit, uncensored))


@dataclass(frozen=True)
class _Curves:
    """Makes the curves of one plot, with no more points than can be seen."""

    axis: TimeAxis
    band_level: float | None  # None for no bands
    marks_censoring: bool

    def plot(
        self, time_label: str, follow_up: FollowUp, by: str | None, groups: dict[str, Array], fitted: _FittedRisks
    ) -> SurvivalPlot:
        incidences = {label: Incidence.of(follow_up, is_in) for label, is_in in groups.items()}
        curves = tuple(
            self._curve(label, incidence, partial(fitted, _thinned(np.flatnonzero(groups[label]))))
            for label, incidence in incidences.items()
        )
        plot = SurvivalPlot(time=time_label, by=by, ticks=tuple(self.axis.ticks / self.axis.unit), groups=curves)
        if follow_up.is_competing is not None:
            competing = tuple(self._curve(label, each.of_competitor()) for label, each in incidences.items())
            plot = extended(plot, competing=competing)
        return extended(plot, is_in_years=self.axis.is_in_years)

    def _curve(self, label: str, incidence: Incidence, fitted: _RisksOfGroup | None = None) -> SurvivalCurve:
        follow_up = incidence.follow_up
        start = 0.0 if follow_up.start is None else follow_up.start.min()
        end = float(follow_up.stop.max())
        steps = np.unique(follow_up.stop[follow_up.is_event])
        if len(steps) > _MOST_STEPS:
            steps = self._spaced(steps, _MOST_STEPS)
        times = np.concatenate([[start], steps, [end]])

        def heights(risks: Array) -> Array:
            return risks if incidence.has_competing_event else 1 - risks

        risks = np.append(0.0, incidence.at(incidence.risks, times[1:]))
        limits = np.empty((2, 0))
        if self.band_level is not None:
            reaches = critical_z(self.band_level) * incidence.at(incidence.standard_errors(), times)
            limits = np.sort(heights(incidence.limits(risks, np.outer([-1, 1], reaches))), axis=0)
        censored = np.unique(follow_up.stop[~follow_up.of_any_event.is_event & self.marks_censoring])
        if len(censored) > _MOST_MARKS:
            censored = self._spaced(censored, _THINNED_MARKS)
        return SurvivalCurve(
            label=label,
            observed=Curve.through(times / self.axis.unit, heights(risks)),
            fitted=self._fitted(fitted, end, heights) if fitted else None,
            at_risk=tuple(map(round, follow_up.at_risk(self.axis.ticks))),
            low=tuple(limits[0]),
            high=tuple(limits[1]),
            censored=tuple(censored / self.axis.unit),
        )

    def _spaced(self, times: Array, most: int) -> Array:
        """Return the last of the ascending times in each of so many equal parts of the axis."""
        first = self.axis.ticks[0]
        parts = np.ceil(most * (times - first) / (self.axis.end - first))
        return np.asarray(times[np.diff(parts, append=np.inf) > 0])

    def _fitted(self, fitted: _RisksOfGroup, end: float, heights: Callable[[Array], Array]) -> Curve | None:
        # The times are closer together at first, where a falling hazard bends the curve most.
        times = end * np.linspace(0, 1, _FITTED_TIMES + 1) ** 1.5
        risks = fitted(times[1:])
        if risks is None:
            return None
        curve = heights(np.append(0, risks))
        is_known = np.isfinite(curve)
        return Curve.through(times[is_known] / self.axis.unit, curve[is_known]) if is_known.sum() > 1 else None


def _thinned(rows: Array) -> Array:
    return rows[:: 1 + len(rows) // _MOST_AVERAGED_ROWS]


def _risks_of_formula(fit: Fit, regression: Regression, rows: Array, times: Array) -> Array | None:
    targets = replace(fit.targets, time=times[-1])
    maximum = fit.mle.maximum
    if maximum is None or not targets.has_means:
        return None
    if targets.baseline and targets.competing and targets.competing.baseline:  # every time needs a sum over both
        competing = replace(targets.competing, baseline=targets.competing.baseline.thinned(_MOST_IN_A_BASELINE))
        targets = replace(targets, baseline=targets.baseline.thinned(_MOST_IN_A_BASELINE), competing=competing)
    point = np.pad(parameters_of(fit.model, regression).rows(maximum.limit_point), (0, targets.noises))
    variables = targets.on(regression.variables.frame.iloc[rows])
    sizes = regression.units.row_weights[rows]
    risks = []
    for time in times:
        by_row = replace(targets, time=time).means_over_new_groups(variables)[None].rows(point)
        risks.append(np.average(by_row, weights=sizes))
    return np.array(risks)


def _risks_of_variable(fit: Fit, uncensored: Tensor, rows: Array, times: Array) -> Array | None:
    maximum = fit.mle.maximum
    if maximum is None:
        return None
    x = fit.model.to_pymc(maximum.with_latents(maximum.limit_point))
    length = fit.model.likelihood.length
    return np.array([cdf_on_rows(fit.graph, uncensored, np.full(length, time), x, rows).mean() for time in times])
