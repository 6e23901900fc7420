"""Kaplan and Meier's curves and medians, beside the curves that the model fits."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from workbench.common.arrays import Array
from workbench.common.confidence import critical_z
from workbench.fitting.fit import Fit
from workbench.fitting.parameters import parameters_of
from workbench.formula.language.usage import columns_of
from workbench.formula.language.variables import as_factor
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
_GLANCE = 1000  # rows, which rule most columns out
_AVERAGED_ROWS = 500
_STEPS = 300
_TIMES = 40
_OF_TIMES = ("weibullbeta", "weibull", "exponential", "lognormal", "gamma")


def _groups(regression: Regression) -> tuple[str | None, dict[str, Array]]:
    """The rows at each level of the effect's column, or else of the first predictor or stratum that has a few."""
    formula, frame = regression.formula, regression.variables.frame
    inputs = columns_of((*formula.predictors, *formula.strata))
    for name in sorted(inputs, key=lambda name: name not in regression.question.effects):
        if frame[name].iloc[:_GLANCE].nunique() <= _MOST_GROUPS:
            factor = as_factor(frame[name].array)
            if 1 < len(factor.levels) <= _MOST_GROUPS:
                return name, {level: np.flatnonzero(factor.codes == i) for i, level in enumerate(factor.levels)}
    return None, {}


def survival_of(regression: Regression, level: float) -> Survival | None:
    if (whole := regression.response.follow_up) is None:
        return None
    by, groups = _groups(regression)

    def summary(label: str, follow_up: FollowUp) -> SurvivalGroup:
        n, events = round(follow_up.frequencies.sum()), round(follow_up.events)
        curve = KaplanMeier.of(follow_up)
        median, low, high = map(curve.median, (curve.survival, *curve.band(critical_z(level))))
        if regression.response.competing is not None or _rests_on_one_row(follow_up, median):
            return SurvivalGroup(label=label, n=n, events=events, median=None, interval=(None, None), is_withheld=True)
        return SurvivalGroup(
            label=label, n=n, events=events, median=median if median < np.inf else None, interval=(low, high)
        )

    found = (summary("All", whole), *(summary(label, whole.take(rows)) for label, rows in groups.items()))
    return extended(Survival(end=whole.stop.max(), groups=found), by=by, has_late_entry=whole.has_late_entry)


def _rests_on_one_row(follow_up: FollowUp, median: float) -> bool:
    """Whether the curve reaches the median by an event with nobody else at risk, which takes it straight to zero."""
    if np.isinf(median):
        return False
    sets, weights = follow_up.pooled.risk_sets, follow_up.frequencies
    at_risk = sets.over_events(weights) + sets.over_survivors(weights)
    return bool((at_risk[sets.times <= median] <= 1).any())


def survival_plot(fit: Fit) -> SurvivalPlot | None:
    if (regression := fit.regression) and (whole := regression.response.follow_up):
        if regression.response.competing is not None:
            return None
        return _plot(regression.response.label, whole, *_groups(regression), partial(_fitted, fit, regression))
    if not (model := fit.model).outcomes or model.outcomes[0].family != "censored" or len(model.likelihood.terms) > 1:
        return None
    (outcome,), (rv,) = model.outcomes, fit.graph.model.observed_RVs
    uncensored, lower, _ = fit.graph.distribution(rv).owner.inputs
    is_from_above = np.all(fit.graph.builder.inspector.value(lower) < outcome.values.min())
    if family_of(uncensored) not in _OF_TIMES or not is_from_above or rv.ndim != 1:
        return None
    whole = FollowUp(outcome.values, ~outcome.is_mass)
    return _plot(outcome.name, whole, None, {}, partial(_fitted_by_hand, fit, uncensored))


def _plot(
    time: str, whole: FollowUp, by: str | None, groups: dict[str, Array], risks: Callable[[Array, Array], Array | None]
) -> SurvivalPlot:
    """`risks` gives the mean of some rows' fitted risks at some times."""
    end, curves = float(whole.stop.max()), []
    ticks = np.arange(0, end * (1 + 1e-9), round_step(end / 4))
    for label, rows in (groups or {"All": np.arange(len(whole.stop))}).items():
        follow_up = whole.take(rows)
        curve = KaplanMeier.of(follow_up)
        times = np.concatenate([[0], curve.times[:: 1 + len(curve.times) // _STEPS], [curve.end]])
        # Closer together at first, where a falling hazard bends the curve most.
        grid = curve.end * np.linspace(0, 1, _TIMES + 1) ** 1.5
        found = risks(rows[:: 1 + len(rows) // _AVERAGED_ROWS], grid[1:])
        fitted = np.full(len(grid), np.nan) if found is None else 1 - np.append(0, found)
        is_known = np.isfinite(fitted)
        curves.append(
            SurvivalCurve(
                label=label,
                observed=Curve.through(times, curve.at(times)),
                fitted=Curve.through(grid[is_known], fitted[is_known]) if is_known.sum() > 1 else None,
                at_risk=tuple(map(round, follow_up.at_risk(ticks))),
            )
        )
    return SurvivalPlot(time=time, by=by, ticks=tuple(ticks), groups=tuple(curves))


def _fitted(fit: Fit, regression: Regression, rows: Array, times: Array) -> Array | None:
    targets, maximum = replace(fit.targets, time=times[-1]), fit.mle.maximum
    if maximum is None or not targets.has_means:
        return None
    point = np.pad(parameters_of(fit.model, regression).rows(maximum.limit_point), (0, targets.noises))
    variables = targets.on(regression.variables.frame.iloc[rows])
    terms = (replace(targets, time=time).means_over_new_groups(variables)[None] for time in times)
    return np.array([np.average(term.rows(point), weights=regression.sizes[rows]) for term in terms])


def _fitted_by_hand(fit: Fit, uncensored: Tensor, rows: Array, times: Array) -> Array | None:
    if (maximum := fit.mle.maximum) is None:
        return None
    x = fit.model.to_pymc(maximum.with_latents(maximum.limit_point))
    return np.array(
        [cdf_on_rows(fit.graph, uncensored, np.full(fit.model.likelihood.length, t), x, rows).mean() for t in times]
    )
