"""What --derive builds on an effect that is no part of the model when it is read: a Cox model's, or a withheld one."""

from dataclasses import replace
from functools import partial

from workbench.fitting.declarations import regression_of
from workbench.fitting.derived.average_effects import effect_variables, why_no_averages
from workbench.fitting.derived.derive import Derivation, derived_from
from workbench.fitting.parameters import averaged
from workbench.formula.families.catalogue import Kind
from workbench.graph.reading.model_graph import ModelGraph
from workbench.likelihood.model import CompiledModel


def with_pending_names(graph: ModelGraph, derivations: list[Derivation]) -> CompiledModel:
    """Return the model with those effects too, and what is derived from them, where some derivation waits for them.

    It is for looking up names, and not for fitting: only the names of the added quantities have a meaning.
    """
    model = graph.compiled
    regression = regression_of(graph.declaration)
    waiting = [derivation for derivation in derivations if not derivation.is_in(model)]
    if not waiting or regression is None:
        return model
    if regression.kind is not Kind.COX and not why_no_averages(regression):
        return model
    effects = effect_variables(regression, regression.targets, partial(averaged, model, regression))
    sources = model.sources | {effect.name: (effect, 0) for effect in effects}
    return replace(model, derived=(*model.derived, *effects, *derived_from(sources, waiting, graph)))
