"""This module gives a run's records as a reader meets them: models under their labels, and levels in natural order.

Nothing else is renamed. A parameter keeps its key, and gets its words from `quantity_names` where it is printed.
"""

from collections.abc import Callable, Iterable, Mapping
from itertools import groupby

from workbench.common.words import listing, natural_order, quoted
from workbench.report.names.formula_words import formula_words
from workbench.report.names.quantity_names import event_words, message_in_words, replacing
from workbench.results.records.base import extended, updated
from workbench.results.records.effect_results import Comparison, NamedEffect
from workbench.results.records.mle_results import Mle
from workbench.results.records.model_results import ModelResult
from workbench.results.records.predictor_results import Contrast, Predictor, RiskEffect
from workbench.results.records.regression_results import RegressionResult
from workbench.results.records.report_data import ColumnSummary, EffectCurve, ModelReportData, ReportData
from workbench.results.records.run_results import Results
from workbench.results.records.subgroup_results import SubgroupAnalysis, SubgroupEffects


def for_reading(results: Results) -> Results:
    """Return the results of formulas' models in their reading order. Those of hand-written models are unchanged."""
    labels = {model.name: model.label for model in results.models if model.label}
    if not labels:
        return results
    models = tuple(_model(model) for model in results.models)
    return _with_labels(_with_outcomes_in_words(updated(results, models=models)), labels)


def report_data_for_reading(results: Results, report_data: ReportData) -> ReportData:
    """Return the report data in the order that `for_reading` gives the results."""
    models = tuple(
        _model_data(model_data, model.regression) if model.regression else model_data
        for model, model_data in zip(results.models, report_data.models, strict=True)
    )
    return updated(report_data, columns=tuple(map(_column, report_data.columns)), models=models)


def _with_labels(results: Results, labels: Mapping[str, str]) -> Results:
    """Return the results with each model's label wherever its name was, in fields and in messages."""
    quoted_labels = {name: quoted(label) for name, label in labels.items()}

    def label_of(name: str) -> str:
        return labels.get(name, name)

    lr_tests = []
    for test in results.lr_tests:
        message = replacing(quoted_labels, test.message) if test.message else None
        lr_tests.append(
            extended(test, null=label_of(test.null), alternative=label_of(test.alternative), message=message)
        )
    bayes_factors = tuple(
        updated(factor, null=label_of(factor.null), alternative=label_of(factor.alternative))
        for factor in results.bayes_factors
    )
    not_compared = []
    for pair in results.not_compared:
        first, second = map(label_of, pair.models)
        not_compared.append(updated(pair, models=(first, second), reason=replacing(quoted_labels, pair.reason)))
    return extended(
        results,
        models=tuple(updated(model, name=label_of(model.name)) for model in results.models),
        lr_tests=tuple(lr_tests),
        bayes_factors=bayes_factors,
        not_compared=tuple(not_compared),
        comparable=tuple(tuple(map(label_of, names)) for names in results.comparable),
    )


def _with_outcomes_in_words(results: Results) -> Results:
    """Return the results with outcomes such as log(y) in words. The title and the notes had them as they were typed."""
    outcomes: dict[str, str] = {}
    labelled: dict[str, str] = {}
    for model in results.models:
        if model.regression:
            words = formula_words(model.regression)
            calls = (node for node in words.formula.outcome.walk() if node.kind == "call")
            outcomes |= {call.label: words.variable(call.label) for call in calls}
            labelled |= model.regression.labels
    data = results.data
    if data:
        data = extended(data, notes=tuple(replacing(outcomes, note) for note in data.notes))
    return extended(results, title=_title(results, labelled | outcomes), data=data)


def _title(results: Results, outcomes: Mapping[str, str]) -> str:
    """Return the title with the outcomes in words. A time to an event that has a label is called by that event."""
    analysis, of, subject = results.title.partition(" of ")
    regressions = [model.regression for model in results.models if model.regression]
    events = [event_words(regression) for regression in regressions if _has_named_event(regression)]
    if len(events) == len(regressions):
        return f"{analysis}{of}the time to {listing(dict.fromkeys(events))}"
    return analysis + of + replacing(outcomes, subject)


def _has_named_event(regression: RegressionResult) -> bool:
    event = regression.described_outcome.event
    return bool(regression.follow_up_totals and event and formula_words(regression).is_named(event.variable))


def _model(model: ModelResult) -> ModelResult:
    regression = model.regression
    if regression is None:
        return model
    posterior = model.posterior
    if posterior:
        posterior = extended(posterior, parameters=_by_parameter(regression, posterior.parameters))
    simulation = model.simulation
    if simulation:
        simulation = extended(simulation, coverage=_by_parameter(regression, simulation.coverage))
    laplace = model.laplace
    if laplace:
        laplace = extended(laplace, estimates=_by_parameter(regression, laplace.estimates))
    return extended(
        model,
        mle=_mle(model, regression),
        posterior=posterior,
        simulation=simulation,
        laplace=laplace,
        regression=_regression(regression),
    )


def _mle(model: ModelResult, regression: RegressionResult) -> Mle:
    mle = model.mle
    sandwich = mle.sandwich
    groupings = formula_words(regression).groupings
    if sandwich and sandwich.cluster is not None and not sandwich.asked and len(groupings) == 1:
        sandwich = updated(sandwich, cluster=groupings[0])  # the clusters are the model's own groups
    return extended(
        mle,
        message=message_in_words(model, mle.message) if mle.message else None,
        sandwich=sandwich,
        parameters=_by_parameter(regression, mle.parameters),
        firth=_by_parameter(regression, mle.firth) if mle.firth else None,
        reml=_by_parameter(regression, mle.reml) if mle.reml else None,
    )


def _regression(regression: RegressionResult) -> RegressionResult:
    competing = regression.competing
    if competing:
        competing = extended(competing, predictors=_predictors(competing.predictors))
    score = regression.score
    if score:
        score = extended(score, items=tuple(updated(item, points=_by_level(item.points)) for item in score.items))
    survival = regression.survival
    if survival:
        all_rows, *groups = survival.groups
        survival = updated(survival, groups=(all_rows, *_in_order(groups, lambda group: [group.label])))
    return extended(
        regression,
        ratios=_by_parameter(regression, regression.ratios) if regression.ratios else None,
        hazard_ratios=_by_parameter(regression, regression.hazard_ratios) if regression.hazard_ratios else None,
        predictors=_predictors(regression.predictors),
        risks=_risks(regression.risks) if regression.risks else None,
        score=score,
        effects=tuple(map(_effect, regression.effects)),
        subgroup_analyses=tuple(map(_subgroup_analysis, regression.subgroup_analyses)),
        survival=survival,
        competing=competing,
    )


def _predictors(predictors: Mapping[str, Predictor]) -> dict[str, Predictor]:
    return {name: extended(each, contrasts=_contrasts(each.contrasts)) for name, each in predictors.items()}


def _model_data(model_data: ModelReportData, regression: RegressionResult) -> ModelReportData:
    curves = _by_parameter(regression, {curve.label: curve for curve in model_data.curves})
    survival = model_data.survival
    if survival:
        survival = updated(survival, groups=_in_order(survival.groups, lambda group: [group.label]))
    return extended(
        model_data,
        curves=tuple(curves.values()),
        effects=tuple(map(_effect_curve, model_data.effects)),
        survival=survival,
        crude={
            name: extended(crude, contrasts=_contrasts(crude.contrasts)) for name, crude in model_data.crude.items()
        },
    )


def _column(column: ColumnSummary) -> ColumnSummary:
    return extended(column, levels=_in_order(column.levels, lambda level_and_count: level_and_count[:1]))


def _effect_curve(curve: EffectCurve) -> EffectCurve:
    if not curve.labels:
        return curve
    order = [curve.labels.index(label) for label in natural_order(curve.labels)]

    def reordered[T](values: tuple[T, ...]) -> tuple[T, ...]:
        return tuple(values[i] for i in order)

    return updated(
        curve,
        labels=reordered(curve.labels),
        mean=reordered(curve.mean),
        low=reordered(curve.low),
        high=reordered(curve.high),
    )


def _effect(effect: NamedEffect) -> NamedEffect:
    comparisons: list[Comparison] = []
    for _, of_one_column in groupby(effect.comparisons, lambda comparison: comparison.by):
        comparisons += _in_order(of_one_column, lambda comparison: (comparison.subgroup, comparison.level))
    return extended(effect, comparisons=tuple(comparisons), contrasts=_contrasts(effect.contrasts))


def _subgroup_analysis(analysis: SubgroupAnalysis) -> SubgroupAnalysis:
    def in_order(of_column: SubgroupEffects) -> SubgroupEffects:
        return updated(of_column, effects=_in_order(of_column.effects, lambda effect: (effect.subgroup, effect.level)))

    return updated(analysis, overall=in_order(analysis.overall), subgroups=tuple(map(in_order, analysis.subgroups)))


def _contrasts(contrasts: Iterable[Contrast]) -> tuple[Contrast, ...]:
    return _in_order(contrasts, lambda contrast: (contrast.level, *contrast.within.values()))


def _risks(risks: Iterable[RiskEffect]) -> tuple[RiskEffect, ...]:
    ordered: list[RiskEffect] = []
    for _, of_one_predictor in groupby(risks, lambda risk: risk.predictor):
        ordered += _in_order(of_one_predictor, lambda risk: [risk.change])
    return tuple(ordered)


def _by_level[T](items: Mapping[str, T]) -> dict[str, T]:
    return {level: items[level] for level in natural_order(list(items))}


def _by_parameter[T](regression: RegressionResult, items: Mapping[str, T]) -> dict[str, T]:
    """Return what is kept by parameter, with the terms in their places and the levels of each in order."""

    def term_of(label: str) -> object:
        parameter = regression.parameters.get(label)
        if parameter is None or parameter.role != "coefficient":
            return label
        return parameter.part, parameter.outcome_levels, [component.variable for component in parameter.term]

    def levels_of(label: str) -> list[str | None]:
        """Return a coefficient's levels, last first: in an interaction's columns, the first factor varies fastest."""
        parameter = regression.parameters.get(label)
        return [component.level for component in reversed(parameter.term)] if parameter else []

    return {label: items[label] for _, labels in groupby(items, term_of) for label in _in_order(labels, levels_of)}


def _in_order[T](items: Iterable[T], levels_of: Callable[[T], Iterable[str | None]]) -> tuple[T, ...]:
    """Return the items in the natural order of their first level, and then of the next. None comes before any level."""
    items = list(items)
    levels_by_item = [[level or "" for level in levels_of(item)] for item in items]
    ranks_by_factor = []
    for levels in zip(*levels_by_item, strict=False):
        distinct = list(dict.fromkeys(level for level in levels if level))
        ranks_by_factor.append({level: rank for rank, level in enumerate(["", *natural_order(distinct)])})

    def ranks_of(position: int) -> list[int]:
        return [ranks[level] for ranks, level in zip(ranks_by_factor, levels_by_item[position], strict=False)]

    return tuple(items[position] for position in sorted(range(len(items)), key=ranks_of))
