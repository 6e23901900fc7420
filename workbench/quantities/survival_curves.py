"""Give Kaplan and Meier's curves and medians by group, and the model's fitted curves to set beside them.

A group's fitted curve is the average of its rows' fitted curves.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from workbench.common.arrays import Array
from workbench.common.confidence import critical_z
from workbench.fitting.fit import Fit
from workbench.fitting.parameters import parameters_of
from workbench.formula.language.usage import columns_of
from workbench.formula.meaning.inputs import round_step
from workbench.formula.regression import Regression
from workbench.graph.observed_variables import family_of
from workbench.graph.pytensor_modes import Tensor
from workbench.graph.reading.predictive import cdf_on_rows
from workbench.inference.descriptive.time_to_event import KaplanMeier
from workbench.likelihood.partial.follow_up import FollowUp
from workbench.results.records.base import extended
from workbench.results.records.regression_results import Survival, SurvivalGroup
from workbench.results.records.report_data import Curve, SurvivalCurve, SurvivalPlot

_MOST_GROUPS = 5
_FIRST_ROWS = 1000  # which are enough to show that most columns have many values
_MOST_AVERAGED_ROWS = 500  # in a fitted curve
_MOST_STEPS = 300  # in an observed curve
_FITTED_TIMES = 40
_DISTRIBUTIONS_OF_TIMES = ("weibullbeta", "weibull", "exponential", "lognormal", "gamma")

# Takes some rows' positions and some times, and returns those rows' mean fitted risk by each time, if there is one.
type _FittedRisks = Callable[[Array, Array], Array | None]


def _groups(regression: Regression) -> tuple[str | None, dict[str, Array]]:
    """Return the column that splits the curves, and which rows have each of its levels.

    It is the first predictor or stratum that has a few levels, and a named effect's column is tried before the others.
    """
    formula = regression.formula
    frame = regression.variables.frame
    inputs = columns_of((*formula.predictors, *formula.strata))
    for name in sorted(inputs, key=lambda name: name not in regression.question.effects):
        if frame[name].iloc[:_FIRST_ROWS].nunique() <= _MOST_GROUPS:
            factor = regression.levels_of(frame[name])
            if 1 < len(factor.levels) <= _MOST_GROUPS:
                return name, {level: factor.codes == i for i, level in enumerate(factor.levels)}
    return None, {}


def survival_of(regression: Regression, confidence_level: float) -> Survival | None:
    """Return the events and the median survival of all the rows and of each group, if the outcome is a Surv(...)."""
    follow_up = regression.response.follow_up
    if follow_up is None:
        return None
    by, groups = _groups(regression)
    units = regression.units
    summarise = partial(
        _summary, confidence_level=confidence_level, events_may_compete=regression.response.competing is not None
    )
    summaries = [summarise("All", round(units.sample_size), follow_up)]
    for label, is_in in groups.items():
        summaries.append(summarise(label, units.count(is_in), follow_up.take(np.flatnonzero(is_in))))
    survival = Survival(end=follow_up.stop.max(), groups=tuple(summaries))
    return extended(survival, by=by, has_late_entry=follow_up.has_late_entry)


def _summary(
    label: str, n: int, follow_up: FollowUp, confidence_level: float, events_may_compete: bool
) -> SurvivalGroup:
    events = round(follow_up.events)
    curve = KaplanMeier.of(follow_up)
    median = curve.median(curve.survival)
    if events_may_compete or _rests_on_one_row(follow_up, median):
        return SurvivalGroup(label=label, n=n, events=events, median=None, interval=(None, None), is_withheld=True)
    low, high = map(curve.median, curve.band(critical_z(confidence_level)))
    return SurvivalGroup(
        label=label, n=n, events=events, median=median if median < np.inf else None, interval=(low, high)
    )


def _rests_on_one_row(follow_up: FollowUp, median: float) -> bool:
    """Return whether the curve reaches the median by an event with nobody else at risk, which takes it to zero."""
    if np.isinf(median):
        return False
    sets = follow_up.pooled.risk_sets
    weights = follow_up.frequencies
    at_risk = sets.over_events(weights) + sets.over_survivors(weights)
    return bool((at_risk[sets.times <= median] <= 1).any())


def survival_plot(fit: Fit) -> SurvivalPlot | None:
    """Return the observed and the fitted survival curves, or None if the outcome is not a time to a single event."""
    regression = fit.regression
    if regression is None or regression.response.follow_up is None:
        return _plot_of_censored_variable(fit)
    response = regression.response
    if response.competing is not None:
        return None
    by, groups = _groups(regression)
    fitted_risks = partial(_risks_of_formula, fit, regression)
    return _plot(response.label, regression.response.follow_up, by, groups, fitted_risks)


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
    return _plot(outcome.name, follow_up, None, {}, partial(_risks_of_variable, fit, uncensored))


def _plot(
    time_label: str, follow_up: FollowUp, by: str | None, groups: dict[str, Array], fitted_risks: _FittedRisks
) -> SurvivalPlot:
    end = float(follow_up.stop.max())
    ticks = np.arange(0, end * (1 + 1e-9), round_step(end / 4))  # the end itself may be a tick
    curves = []
    for label, is_in in (groups or {"All": np.ones(len(follow_up.stop), bool)}).items():
        rows = np.flatnonzero(is_in)
        of_group = follow_up.take(rows)
        observed = KaplanMeier.of(of_group)
        times = np.concatenate([[0], _thinned(observed.times, _MOST_STEPS), [observed.end]])
        curves.append(
            SurvivalCurve(
                label=label,
                observed=Curve.through(times, observed.at(times)),
                fitted=_fitted_curve(fitted_risks, rows, observed.end),
                at_risk=tuple(map(round, of_group.at_risk(ticks))),
            )
        )
    return SurvivalPlot(time=time_label, by=by, ticks=tuple(ticks), groups=tuple(curves))


def _thinned(values: Array, most: int) -> Array:
    return values[:: 1 + len(values) // most]


def _fitted_curve(fitted_risks: _FittedRisks, rows: Array, end: float) -> Curve | None:
    # The times are closer together at first, where a falling hazard bends the curve most.
    times = end * np.linspace(0, 1, _FITTED_TIMES + 1) ** 1.5
    risks = fitted_risks(_thinned(rows, _MOST_AVERAGED_ROWS), times[1:])
    if risks is None:
        return None
    survival = 1 - np.append(0, risks)
    is_known = np.isfinite(survival)
    return Curve.through(times[is_known], survival[is_known]) if is_known.sum() > 1 else None


def _risks_of_formula(fit: Fit, regression: Regression, rows: Array, times: Array) -> Array | None:
    targets = replace(fit.targets, time=times[-1])
    maximum = fit.mle.maximum
    if maximum is None or not targets.has_means:
        return None
    point = np.pad(parameters_of(fit.model, regression).rows(maximum.limit_point), (0, targets.noises))
    variables = targets.on(regression.variables.frame.iloc[rows])
    sizes = regression.sizes[rows]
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
