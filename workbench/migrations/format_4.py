"""Up to format 4, a run holds every interval and p-value, but does not say which of them is the one to report."""

from workbench.results.records.base import extended, updated
from workbench.results.records.effect_results import NamedEffect
from workbench.results.records.mle_results import Estimate, SandwichUse
from workbench.results.records.model_results import ModelResult
from workbench.results.records.predictor_results import Predictor
from workbench.results.records.regression_results import RegressionResult
from workbench.results.records.run_results import Results
from workbench.results.reporting_rule import with_reported_interval, with_reported_test


def with_reported_choices(results: Results) -> Results:
    """Return the results with a `reported` block in each estimate and test, by the rule that a new fit follows."""
    sandwiches = {model.name: model.mle.sandwich for model in results.models}
    lr_tests = tuple(with_reported_test(test, sandwiches.get(test.alternative)) for test in results.lr_tests)
    return updated(results, models=tuple(map(_model, results.models)), lr_tests=lr_tests)


def _model(model: ModelResult) -> ModelResult:
    sandwich = model.mle.sandwich
    mle = extended(
        model.mle,
        parameters=_estimates(model.mle.parameters, sandwich),
        derived=_estimates(model.mle.derived, sandwich),
    )
    return extended(model, mle=mle, regression=_regression(model.regression, sandwich) if model.regression else None)


def _estimates(estimates: dict[str, Estimate], sandwich: SandwichUse | None) -> dict[str, Estimate]:
    return {label: with_reported_interval(estimate, sandwich) for label, estimate in estimates.items()}


def _regression(regression: RegressionResult, sandwich: SandwichUse | None) -> RegressionResult:
    if regression.terms is not None:
        regression = updated(regression, terms=tuple(with_reported_test(test, sandwich) for test in regression.terms))
    return extended(
        regression,
        predictors={name: _predictor(predictor, sandwich) for name, predictor in regression.predictors.items()},
        overlaps=tuple(with_reported_test(overlap, sandwich) for overlap in regression.overlaps),
        effects=tuple(_effect(effect, sandwich) for effect in regression.effects),
    )


def _predictor(predictor: Predictor, sandwich: SandwichUse | None) -> Predictor:
    if predictor.equal_levels:
        predictor = updated(predictor, equal_levels=with_reported_test(predictor.equal_levels, sandwich))
    return with_reported_test(predictor, sandwich)


def _effect(effect: NamedEffect, sandwich: SandwichUse | None) -> NamedEffect:
    if not effect.interaction:
        return effect
    return updated(effect, interaction=with_reported_test(effect.interaction, sandwich))
