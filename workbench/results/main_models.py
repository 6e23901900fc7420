"""Choose the models that a report speaks of first, and those that get figures of their own."""

import math
from collections.abc import Callable, Iterable

from workbench.common.errors import InputError
from workbench.common.words import quoted
from workbench.results.records.base import updated
from workbench.results.records.meta_results import MetaAnalysis
from workbench.results.records.model_results import ModelResult
from workbench.results.records.run_results import Results

_MOST_PICTURED = 10
_AIC_DIGITS = 6  # models whose AICs agree to so many decimals are tied
# An AIC is about as good as the best if it is less than 2 above. One useless parameter costs just 2, up to rounding.
_ABOUT_AS_GOOD = 1.999


def by_aic(results: Results, group: tuple[str, ...]) -> list[ModelResult]:
    """Return those of the named models that have an AIC, the best first, and tied ones in the order given."""
    models = [results.model(name) for name in group]
    return sorted((model for model in models if model.mle.ranking_aic is not None), key=_rounded_aic)


def with_main_model(results: Results, position: int) -> Results:
    """Return the results with the model at this position as the only main one, whatever its AIC.

    Raises
    ------
    InputError
        If that model has nothing to report.
    """
    models = list(results.models)
    chosen = models[position]
    if not chosen.mle.parameters and not (chosen.posterior and chosen.posterior.parameters):
        raise InputError(f"{quoted(chosen.label or chosen.name)} has no estimates to report. Choose another model.")
    models[position] = updated(chosen, is_chosen=True)
    return updated(results, models=tuple(models))


def _eligible(results: Results) -> list[ModelResult]:
    """Return the models that may be main ones: that which the user chose, or else all."""
    return [model for model in results.models if model.is_chosen] or list(results.models)


def main_model(results: Results) -> ModelResult | None:
    """Return the first of the main models, or None if no model has a parameter."""
    return next(iter(main_models(results)), None)


def main_models(results: Results) -> list[ModelResult]:
    """Return the main model for each outcome of the formulas, or just one if the models are written by hand."""
    eligible = _eligible(results)
    best_of_groups = []
    for group in results.comparable:
        names = tuple(model.name for model in eligible if model.name in group)
        if ranked := [model for model in by_aic(results, names) if model.k]:
            best_of_groups.append(_main_among(ranked))
    # A model whose log-likelihood is withheld has no rank, but it has estimates.
    with_parameters = [model for model in eligible if model.k]
    return _first_for_each_outcome([*best_of_groups, *with_parameters])


def best_with(results: Results, has: Callable[[ModelResult], object]) -> list[ModelResult]:
    """Return, for each outcome, the main model if it passes the test `has`, and otherwise the best one that does."""
    candidates = [*main_models(results), *sorted(_eligible(results), key=_rounded_aic)]
    return _first_for_each_outcome(filter(has, candidates))


def answering_models(results: Results) -> list[ModelResult]:
    """Return, for each outcome, the best model with named effects, or else the main one, or else a sampled one."""
    with_effects = best_with(results, lambda model: model.named_effects)
    sampled = [model for model in _eligible(results) if model.posterior and model.posterior.parameters]
    return _first_for_each_outcome([*with_effects, *main_models(results), *sampled])


def describing_models(results: Results) -> list[ModelResult]:
    """Return the models whose data are described: the answering ones or, if no model has an estimate, the first."""
    return answering_models(results) or list(results.models[:1])


def pictured_models(results: Results) -> set[str]:
    """Return the names of the models that get figures: the best few by AIC, and any that the answer rests on."""
    models = [*sorted(results.models, key=_rounded_aic)[:_MOST_PICTURED], *answering_models(results)]
    if results.calculated_model:
        models.append(results.calculated_model)
    return {model.name for model in models}


def meta_analysis_of(model: ModelResult) -> MetaAnalysis | None:
    """Return a model's record as a meta-analysis, if it is one."""
    return model.regression.meta_analysis if model.regression else None


def _main_among(ranked: list[ModelResult]) -> ModelResult:
    """Return the first model that is about as good as the best and has effects to report, or else the best."""
    # Few studies seldom show their heterogeneity, so a good AIC is no reason to assume that they have none.
    ranked = [model for model in ranked if (meta := meta_analysis_of(model)) and meta.groups] or ranked
    best = ranked[0]
    for model in ranked:
        is_about_as_good = (model.mle.ranking_aic or 0.0) < (best.mle.ranking_aic or 0.0) + _ABOUT_AS_GOOD
        if is_about_as_good and _has_effects(model):
            return model
    return best


def _has_effects(model: ModelResult) -> bool:
    if model.mle.derived.keys() - model.asides:
        return True
    return bool(model.regression and model.regression.terms)


def _first_for_each_outcome(models: Iterable[ModelResult]) -> list[ModelResult]:
    first: dict[str, ModelResult] = {}
    for model in models:
        first.setdefault(_outcome(model), model)
    return list(first.values())


def _outcome(model: ModelResult) -> str:
    """Return the left side of a model's formula. All hand-written models count as having one outcome."""
    if not model.regression:
        return ""
    left_side, _, _ = model.regression.formula.partition("~")
    return left_side.replace(" ", "")


def _rounded_aic(model: ModelResult) -> float:
    return math.inf if model.mle.ranking_aic is None else round(model.mle.ranking_aic, _AIC_DIGITS)
