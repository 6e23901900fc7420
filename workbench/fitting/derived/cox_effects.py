"""--effect in a Cox model, and what --derive builds on it.

The risks rest on the baseline too, so they have no profile, and are summarised here. The coordinates are those of
`Targets`: the coefficients, and then the baseline's noises.
"""

from dataclasses import replace

import numpy as np
from scipy import linalg, sparse

from workbench.common.arrays import Array
from workbench.fitting.bayesian.rescaling import rescaled_fields, stretched
from workbench.fitting.derived.average_effects import effect_variables, why_no_averages
from workbench.fitting.derived.derive import Derivation, derived_from
from workbench.fitting.fit import Fit
from workbench.fitting.frequentist.summariser import Summariser
from workbench.fitting.parameters import as_reported, parameters_of
from workbench.formula.families.catalogue import Kind
from workbench.formula.regression import Regression
from workbench.formula.targets import Targets
from workbench.inference.mle.estimates import within
from workbench.inference.uncertainty import Uncertainty
from workbench.likelihood.model import Variable
from workbench.likelihood.rowwise.composed import Average
from workbench.likelihood.rowwise.expression import predictor
from workbench.likelihood.rowwise.linear_predictor import Design
from workbench.likelihood.rowwise.row_term import RowTerm
from workbench.results.records.base import extended, updated
from workbench.results.records.run_results import Estimate, Summary

_NEGLIGIBLE = 1e-9  # a singular value among the effects' gradients, as a share of the largest


def with_cox_effects(fit: Fit, derivations: list[Derivation], level: float) -> Fit:
    regression, intervals = fit.regression, fit.mle.summariser
    if not regression or regression.kind is not Kind.COX or not regression.question.effects or not intervals:
        return fit
    if why_no_averages(regression) or not fit.targets.has_means:
        return fit
    coefficients = as_reported(intervals.by_model, intervals.maximum, regression)
    targets = _with_independent_strata(regression, fit.targets, coefficients.point)
    by_model, by_sandwich = targets.with_noise(coefficients), None
    if intervals.by_sandwich:
        by_sandwich = targets.with_noise(as_reported(intervals.by_sandwich, intervals.maximum, regression))
    effects = _effects(regression, targets, by_model.point)
    variables = [*effects, *_built_on(effects, derivations, fit)]
    estimates = {v.name: _estimate(v, by_model, by_sandwich, bool(intervals.sandwich_use), level) for v in variables}
    record = updated(fit.mle.record, derived=fit.mle.record.derived | estimates)
    return _with_summaries(replace(fit, mle=replace(fit.mle, record=record)), intervals, targets, variables, level)


def _effects(regression: Regression, targets: Targets, point: Array) -> list[Variable]:
    """Those that have a value at this point. A time outside a stratum's follow-up leaves its rows with none."""
    variables = effect_variables(regression, targets, lambda term, sizes: Average(term, sizes / sizes.sum()))
    return [variable for variable in variables if np.isfinite(variable.values.rows(point)).all()]


def _with_independent_strata(regression: Regression, targets: Targets, coefficients: Array) -> Targets:
    """Targets whose noises give the effects the covariance that an independent noise for each stratum gives them.

    The effects move only along their gradients by those noises, so an orthonormal basis of the gradients is enough,
    however many strata there are. It also keeps the draws centred on the estimate: a whole noise in each of many small
    strata would add up the curvature of their risks into a bias.
    """
    assert targets.baseline
    count = len(targets.baseline.ends)
    if count == 1:
        return targets
    point = np.pad(coefficients, (0, count))
    effects = _effects(regression, replace(targets, loadings=sparse.eye_array(count, format="csr")), point)
    gradients = [effect.values.jacobian(point)[0, len(coefficients) :] for effect in effects]
    directions = [gradient / length for gradient in gradients if 0 < (length := np.linalg.norm(gradient)) < np.inf]
    if not directions:
        return targets
    return replace(targets, loadings=linalg.orth(np.transpose(directions), _NEGLIGIBLE))


def _built_on(effects: list[Variable], derivations: list[Derivation], fit: Fit) -> list[Variable]:
    """The derivations that need an effect. The others are made again in these coordinates, since those may use them."""
    if not derivations:
        return []
    coefficients = [
        Variable.scalar(label, RowTerm(predictor(0), (Design.of_coordinate(i),), (), 1))
        for i, label in enumerate(fit.targets.labels)
    ]
    sources = {variable.name: (variable, 0) for variable in (*coefficients, *effects)}
    known = fit.model.sources
    return [variable for variable in derived_from(sources, derivations, fit.graph) if variable.name not in known]


def _estimate(
    variable: Variable, by_model: Uncertainty, by_sandwich: Uncertainty | None, leads: bool, level: float
) -> Estimate:
    value, gradient = variable.values.rows(by_model.point), variable.values.jacobian(by_model.point)
    if not np.isfinite(value[0]) or not by_model.determines(gradient)[0]:
        return Estimate(estimate=None, se=None)
    if variable.has_steps:
        return Estimate(estimate=value[0], se=None, profile=None)

    def ends(own: Uncertainty) -> tuple[float, float]:
        reach = own.critical_value(level) * own.standard_errors(gradient) * np.array([-1, 1])
        low, high = within(variable.ranges[0] if variable.ranges else None, value, reach).tolist()
        return low, high

    estimate = Estimate(
        estimate=value[0],
        se=by_model.standard_errors(gradient)[0],
        se_robust=by_sandwich.standard_errors(gradient)[0] if by_sandwich else None,
        wald=ends(by_model),
        profile=None,
    )
    return extended(estimate, robust=ends(by_sandwich) if leads and by_sandwich else None)


def _with_summaries(fit: Fit, intervals: Summariser, targets: Targets, variables: list[Variable], level: float) -> Fit:
    """The fit with these variables in its posterior, if it has draws."""
    posterior, regression = fit.posterior, fit.regression
    if not posterior or not (draws := posterior.draws) or not regression:
        return fit
    from workbench.fitting.bayesian.posterior_fit import summaries_of

    def reported(points: Array) -> Array:
        return targets.with_noise_drawn(parameters_of(fit.model, regression).rows(points))

    with_noise = replace(draws, chains=reported(draws.points).reshape(*draws.chains.shape[:2], -1))
    summaries = {v.name: Summary(**summaries_of(v, with_noise, {}, {}, level)[v.name]) for v in variables}
    if intervals.robust:
        moved = reported(stretched(draws.points, intervals, level))
        for variable in variables:
            values = variable.values.rows(moved)[:, 0]
            is_rescaled = fit.mle.record.derived[variable.name].robust or variable.has_steps
            if is_rescaled and not np.isnan(values).any():
                summaries[variable.name] = extended(summaries[variable.name], **rescaled_fields(values, level))
    record = updated(posterior.record, derived=posterior.record.derived | summaries)
    return replace(fit, posterior=replace(posterior, record=record))
