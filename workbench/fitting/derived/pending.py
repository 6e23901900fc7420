"""What --derive builds on an effect that is no part of the model when it is read: a Cox model's, or a withheld one."""

from functools import partial

from workbench.fitting.derived.average_effects import effect_variables, why_no_averages
from workbench.fitting.derived.derive import Derivation, derived_from
from workbench.fitting.parameters import averaged
from workbench.formula.builder import RegressionDeclaration
from workbench.formula.families.catalogue import Kind
from workbench.graph.reading.model_graph import ModelGraph
from workbench.likelihood.model import Variable
from workbench.results.records.base import extended, updated
from workbench.results.records.run_results import Estimate, ModelResult, Summary


def pending_variables(graph: ModelGraph, derivations: list[Derivation]) -> list[Variable]:
    """Those effects and what is derived from them, where some derivation waits. Only their names have a meaning."""
    model = graph.compiled
    waiting = [derivation for derivation in derivations if not derivation.is_in(model)]
    if not waiting or not isinstance(graph.declaration, RegressionDeclaration):
        return []
    regression = graph.declaration.regression
    if regression.kind is not Kind.COX and not why_no_averages(regression):
        return []
    effects = effect_variables(regression, regression.targets, partial(averaged, model, regression))
    sources = model.sources | {effect.name: (effect, 0) for effect in effects}
    return [*effects, *derived_from(sources, waiting, graph)]


def with_pending_null(record: ModelResult, names: list[str]) -> ModelResult:
    """The record with a null for each of these that has no value, because an effect in it was withheld."""
    if not names:
        return record
    mle, posterior = record.mle, record.posterior
    no_estimate = Estimate(estimate=None, se=None, profile=None)
    estimates = {name: no_estimate for name in names if name not in mle.derived}
    record = updated(record, mle=updated(mle, derived=mle.derived | estimates))
    if posterior is None:
        return record
    no_summary = Summary(mean=None, sd=None, interval=(None, None), p_positive=None)
    summaries = {name: no_summary for name in names if name not in posterior.derived}
    return extended(record, posterior=updated(posterior, derived=posterior.derived | summaries))
