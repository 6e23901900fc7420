"""--effect in a Cox model. Its risks rest on the baseline too, so they have no profile, and are summarised here."""

from dataclasses import replace

import numpy as np

from workbench.arrays import Array
from workbench.density.composed import Average
from workbench.density.model import Variable
from workbench.fitting.fitted import Fitted
from workbench.fitting.parameters import as_reported, parameters_of
from workbench.fitting.rescaling import rescaled_fields, stretched
from workbench.formula.families import Kind
from workbench.inference.estimates import within
from workbench.inference.uncertainty import Uncertainty
from workbench.quantities.effects import effect_variables, why_no_averages
from workbench.results.records import Estimate, Summary


def with_cox_effects(fit: Fitted, level: float) -> Fitted:
    regression, intervals, posterior = fit.regression, fit.mle.intervals, fit.posterior
    if not regression or regression.kind is not Kind.COX or not regression.question.effects or not intervals:
        return fit
    if why_no_averages(regression) or not (targets := fit.targets).has_means:
        return fit
    by_model, by_sandwich = (
        own and targets.with_noise(as_reported(own, intervals.maximum, regression))
        for own in (intervals.by_model, intervals.by_sandwich)
    )
    assert by_model
    variables = effect_variables(regression, targets, lambda term, sizes: Average(term, sizes / sizes.sum()))
    variables = [variable for variable in variables if np.isfinite(variable.values.rows(by_model.point)).all()]
    derived = {v.name: _estimate(v, by_model, by_sandwich, bool(intervals.lead), level) for v in variables}
    mle = replace(fit.mle, record=fit.mle.record.adding(derived=fit.mle.record.derived | derived))
    if posterior and (draws := posterior.draws):
        from workbench.fitting.posterior import summaries_of

        def reported(points: Array) -> Array:
            return targets.with_noise_drawn(parameters_of(fit.model, regression).rows(points))

        own = replace(draws, chains=reported(draws.points).reshape(*draws.chains.shape[:2], -1))
        summaries = {v.name: Summary(**summaries_of(v, own, {}, {}, level)[v.name]) for v in variables}
        if intervals.robust:
            moved = reported(stretched(draws.points, intervals, level))
            for v in (v for v in variables if derived[v.name].robust):
                summaries[v.name] = summaries[v.name].adding(**rescaled_fields(v.values.rows(moved)[:, 0], level))
        posterior = replace(posterior, record=posterior.record.adding(derived=posterior.record.derived | summaries))
    return replace(fit, mle=mle, posterior=posterior)


def _estimate(
    variable: Variable, by_model: Uncertainty, by_sandwich: Uncertainty | None, leads: bool, level: float
) -> Estimate:
    value, gradient = variable.values.rows(by_model.point), variable.values.jacobian(by_model.point)
    if not by_model.determines(gradient)[0]:
        return Estimate(estimate=None, se=None)

    def ends(own: Uncertainty) -> tuple[float, ...]:
        reach = own.critical(level) * own.errors(gradient) * np.array([-1, 1])
        return tuple(within(variable.ranges[0] if variable.ranges else None, value, reach).tolist())

    found = Estimate(
        estimate=value[0],
        se=by_model.errors(gradient)[0],
        se_robust=by_sandwich and by_sandwich.errors(gradient)[0],
        wald=ends(by_model),
        profile=None,
    )
    return found.adding(robust=ends(by_sandwich) if leads and by_sandwich else None)
