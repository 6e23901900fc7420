"""Which model a report speaks of first."""

import math
from collections.abc import Callable

from workbench.results.records.run_results import ModelResult, Results

MOST_PICTURED = 10


def by_aic(results: Results, group: tuple[str, ...]) -> list[ModelResult]:
    """Best first; where AIC ties, in the order declared."""
    ranked = (model for model in map(results.model, group) if model.mle.aic is not None)
    return sorted(ranked, key=lambda model: round(model.mle.aic or 0.0, 6))


def main_model(results: Results) -> ModelResult | None:
    return next(iter(main_models(results)), None)


def main_models(results: Results) -> list[ModelResult]:
    """One for each outcome of the formulas, and one in all where the models are written by hand."""
    leaders = [
        _leader(ranked) for group in results.comparable if (ranked := [m for m in by_aic(results, group) if m.k])
    ]
    unranked = [model for model in results.models if model.k]  # it has estimates, and its log-likelihood is withheld
    by_outcome: dict[str, ModelResult] = {}
    for model in (*leaders, *unranked):
        by_outcome.setdefault(_outcome(model), model)
    return list(by_outcome.values())


def best_with(results: Results, has: Callable[[ModelResult], object]) -> list[ModelResult]:
    """For each outcome, the leading model if it has that, and else the best of those that do."""
    found: dict[str, ModelResult] = {}
    by_fit = sorted(results.models, key=_by_fit)
    for model in filter(has, (*main_models(results), *by_fit)):
        found.setdefault(_outcome(model), model)
    return list(found.values())


def answering_models(results: Results) -> list[ModelResult]:
    """For each outcome the best that has the named effects, or else the leader, or else one with a posterior."""
    found: dict[str, ModelResult] = {}
    sampled = [model for model in results.models if model.posterior and model.posterior.parameters]
    for model in (*best_with(results, lambda own: own.named_effects), *main_models(results), *sampled):
        found.setdefault(_outcome(model), model)
    return list(found.values())


def _outcome(model: ModelResult) -> str:
    return model.regression.formula.split("~")[0].replace(" ", "") if model.regression else ""


def _leader(ranked: list[ModelResult]) -> ModelResult:
    """The best by AIC or, among those about as good, the first that has effects to report."""
    close = [model for model in ranked if (model.mle.aic or 0.0) < (ranked[0].mle.aic or 0.0) + 1.999]
    return next(
        (m for m in close if m.mle.derived.keys() - m.asides or (m.regression and m.regression.terms)), close[0]
    )


def pictured_models(results: Results) -> set[str]:
    """Those that have figures of their own: of very many, the leaders and the best by AIC."""
    by_fit = sorted(results.models, key=_by_fit)
    return {
        model.name
        for model in (*by_fit[:MOST_PICTURED], *answering_models(results), *filter(None, [results.calculated_model]))
    }


def _by_fit(model: ModelResult) -> float:
    return math.inf if model.mle.aic is None else round(model.mle.aic, 6)
