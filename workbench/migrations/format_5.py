"""Up to format 5, a run has at most one --by, whose column and test of interaction stand in the effect itself."""

from workbench.results.records.base import extended, updated
from workbench.results.records.effect_results import NamedEffect, Subgrouping
from workbench.results.records.model_results import ModelResult
from workbench.results.records.run_results import Results


def with_subgroupings(results: Results) -> Results:
    """Return the results with a subgrouping for that column, which each comparison in a subgroup names."""
    return updated(results, models=tuple(map(_model, results.models)))


def _model(model: ModelResult) -> ModelResult:
    if model.regression is None:
        return model
    return updated(model, regression=extended(model.regression, effects=tuple(map(_effect, model.regression.effects))))


def _effect(effect: NamedEffect) -> NamedEffect:
    if effect.by is None:
        return effect
    subgrouping = extended(
        Subgrouping(column=effect.by), interaction=effect.interaction, interaction_parts=effect.interaction_parts
    )
    comparisons = tuple(
        comparison if comparison.subgroup is None else updated(comparison, by=effect.by)
        for comparison in effect.comparisons
    )
    return updated(effect, comparisons=comparisons, subgroupings=(subgrouping,))
