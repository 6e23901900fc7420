"""A run's records as a reader meets them: the models under their short labels, and levels in their natural order.

Nothing else is renamed. A parameter keeps its key, and gets its words from `names` where it is printed.
"""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from itertools import groupby
from typing import Any

from workbench.common.words import natural_order, quoted
from workbench.report.names.formula_words import formula_words
from workbench.report.names.quantity_names import message_in_words, replacing
from workbench.results.records.base import Record, extended, updated
from workbench.results.records.regression_results import Contrast, RegressionResult, RiskEffect
from workbench.results.records.report_data import EffectCurve, ModelReportData, ReportData
from workbench.results.records.run_results import ModelResult, Results

type Change = Callable[[Any], Any]


def _changed[R: Record](record: R, **changes: Change) -> R:
    given = record.model_fields_set.intersection(changes)
    return extended(
        record, **{key: changes[key](value) for key in given if (value := getattr(record, key)) is not None}
    )


def _fields(**changes: Change) -> Change:
    return lambda record: _changed(record, **changes)


def _each(change: Change) -> Change:
    return lambda items: tuple(map(change, items))


def _values(change: Change) -> Change:
    return lambda items: {key: change(value) for key, value in items.items()}


def in_order[T](items: Iterable[T], levels_of: Callable[[T], Iterable[str | None]]) -> tuple[T, ...]:
    """By the first of each item's levels, and then by the next."""
    items = list(items)
    keys = [[level or "" for level in levels_of(item)] for item in items]
    orders = (natural_order([*dict.fromkeys(filter(None, levels))]) for levels in zip(*keys, strict=False))
    ranks = [{level: rank for rank, level in enumerate(["", *order])} for order in orders]
    places = [[rank[level] for rank, level in zip(ranks, own, strict=False)] for own in keys]
    return tuple(items[i] for i in sorted(range(len(items)), key=places.__getitem__))


def _by_level(items: Mapping[str, Any]) -> dict[str, Any]:
    return {level: items[level] for level in natural_order(list(items))}


def _by_parameter(regression: RegressionResult, items: Mapping[str, Any]) -> dict[str, Any]:
    """With the levels of each term in order."""

    def term_of(label: str) -> object:
        described = regression.parameters.get(label)
        if described is None or described.role != "coefficient":
            return label
        return described.part, described.outcome_levels, [component.variable for component in described.term]

    def levels_of(label: str) -> list[str | None]:
        described = regression.parameters.get(label)
        return [component.level for component in reversed(described.term)] if described else []

    return {label: items[label] for _, labels in groupby(items, term_of) for label in in_order(labels, levels_of)}


def _contrasts(contrasts: Iterable[Contrast]) -> tuple[Contrast, ...]:
    return in_order(contrasts, lambda contrast: (contrast.level, *contrast.within.values()))


def _risks(risks: Iterable[RiskEffect]) -> tuple[RiskEffect, ...]:
    by_predictor = groupby(risks, lambda risk: risk.predictor)
    return tuple(risk for _, own in by_predictor for risk in in_order(own, lambda risk: [risk.change]))


def _by_label(groups: Iterable[Any]) -> tuple[Any, ...]:
    return in_order(groups, lambda group: [group.label])


def _model(model: ModelResult) -> ModelResult:
    if (regression := model.regression) is None:
        return model
    ordered, groupings = partial(_by_parameter, regression), formula_words(regression).groupings
    is_by_group = len(groupings) == 1 and model.mle.sandwich and not model.mle.sandwich.asked
    return _changed(
        model,
        mle=_fields(
            message=partial(message_in_words, model),
            sandwich=_fields(cluster=lambda name: groupings[0] if is_by_group else name),
            **dict.fromkeys(("parameters", "firth", "reml"), ordered),
        ),
        posterior=_fields(parameters=ordered),
        simulation=_fields(coverage=ordered),
        laplace=_fields(estimates=ordered),
        regression=_fields(
            ratios=ordered,
            hazard_ratios=ordered,
            predictors=_values(_fields(contrasts=_contrasts)),
            risks=_risks,
            score=_fields(items=_each(_fields(points=_by_level))),
            effects=_each(_fields(comparisons=lambda own: in_order(own, lambda c: (c.subgroup, c.level)))),
            survival=_fields(groups=lambda groups: (groups[0], *_by_label(groups[1:]))),
        ),
    )


def for_reading(results: Results) -> Results:
    labels = {model.name: model.label for model in results.models if model.label}
    if not labels:
        return results

    def label(name: str) -> str:
        return labels.get(name, name)

    # The engine writes its messages and notes with the names of models and outcomes as they were typed.
    with_labels = partial(replacing, {name: quoted(own) for name, own in labels.items()})
    formulas = [formula_words(model.regression) for model in results.models if model.regression]
    calls = ((words, node) for words in formulas for node in words.formula.outcome.walk() if node.kind == "call")
    with_outcomes = partial(replacing, {node.label: words.variable(node.label) for words, node in calls})
    pairs = _each(_fields(null=label, alternative=label, message=with_labels))
    return _changed(
        results,
        title=with_outcomes,
        data=_fields(notes=_each(with_outcomes)),
        models=_each(lambda model: updated(_model(model), name=label(model.name))),
        lr_tests=pairs,
        bayes_factors=pairs,
        not_compared=_each(_fields(models=_each(label), reason=with_labels)),
        comparable=_each(_each(label)),
    )


def _effect_curve(curve: EffectCurve) -> EffectCurve:
    if not curve.labels:
        return curve
    order = list(map(curve.labels.index, natural_order(curve.labels)))
    return _changed(curve, **dict.fromkeys(("labels", "mean", "low", "high"), lambda own: tuple(own[i] for i in order)))


def _model_exhibits(shown: ModelReportData, regression: RegressionResult) -> ModelReportData:
    return _changed(
        shown,
        curves=lambda curves: tuple(_by_parameter(regression, {curve.label: curve for curve in curves}).values()),
        effects=_each(_effect_curve),
        survival=_fields(groups=_by_label),
        crude=_values(_fields(contrasts=_contrasts)),
    )


def exhibits_for_reading(results: Results, exhibits: ReportData) -> ReportData:
    models = tuple(
        _model_exhibits(shown, model.regression) if model.regression else shown
        for model, shown in zip(results.models, exhibits.models, strict=True)
    )
    columns = _each(_fields(levels=lambda levels: in_order(levels, lambda level: [level[0]])))
    return updated(_changed(exhibits, columns=columns), models=models)
