"""A run's records with a reader's names in place of the code's, and levels in their natural order.

Sentences, tables and figures are written from these copies, so that none of them need know how a name is spelt.
"""

import re
from collections.abc import Callable, Iterable, Mapping
from enum import Enum, auto
from functools import cache, partial
from itertools import groupby
from typing import Any

from workbench.formula.syntax import parse_parts
from workbench.report.lexicon import Lexicon, level_words
from workbench.results.base import Record
from workbench.results.exhibits import Characteristic, Crude, EffectCurve, Exhibits, ModelExhibits
from workbench.results.math import Math
from workbench.results.records import ModelResult, Results
from workbench.results.regression import Contrast, NamedEffect, RegressionResult
from workbench.words import natural_order, quoted

type Change = Callable[[Any], Any]


class Style(Enum):
    """How a parameter is named."""

    CODE = auto()  # as in results.json, --prior and --derive
    SHORT = auto()  # for a table or a figure
    PROSE = auto()


def _changed[R: Record](record: R, **changes: Change) -> R:
    given = record.model_fields_set.intersection(changes)
    return record.adding(**{key: changes[key](value) for key in given if (value := getattr(record, key)) is not None})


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


def _replacing(names: Mapping[str, str], text: str) -> str:
    if not (present := sorted((name for name in names if name in text), key=len, reverse=True)):
        return text
    return re.sub(rf"(?<!\w)(?:{'|'.join(map(re.escape, present))})(?![\w\[])", lambda found: names[found[0]], text)


class _Wording:
    """Of one formula's model."""

    def __init__(self, model: ModelResult, regression: RegressionResult, style: Style) -> None:
        self.lexicon, in_prose = Lexicon(regression), style is Style.PROSE
        self.coefficient = cache(self.lexicon.coefficient)
        blocks = [block for own in (model.mle, model.posterior) if own for block in (own.parameters, own.derived)]
        labels = [label for block in blocks for label in block if label not in model.asked]
        self.names = {label: self.lexicon.parameter(label, in_prose) for label in dict.fromkeys(labels)}
        self.names |= {label: words for effect in regression.effects for label, words in _effect_names(effect).items()}
        self.in_messages = {label: self.lexicon.parameter(label, True) for label in labels if not label.isalnum()}
        if style is Style.CODE or len(set(self.names.values())) < len(self.names):
            self.names = {}

    def name(self, label: str) -> str:
        return self.names.get(label, label)

    def block(self, items: Mapping[str, Any]) -> dict[str, Any]:
        """By parameter, with the levels of each term in order."""

        def term_of(label: str) -> object:
            found = self.coefficient(label)
            return (found[0], [part.variable for part in found[1]]) if found else label

        def levels_of(label: str) -> list[str | None]:
            return [part.level for part in reversed(found[1])] if (found := self.coefficient(label)) else []

        runs = (in_order(labels, levels_of) for _, labels in groupby(items, term_of))
        return {self.name(label): items[label] for run in runs for label in run}

    def contrasts(self, contrasts: Iterable[Contrast]) -> tuple[Contrast, ...]:
        return tuple(map(self._contrast, in_order(contrasts, lambda c: (c.level, *c.within.values()))))

    def _contrast(self, contrast: Contrast) -> Contrast:
        def side(level: str) -> str:
            return level_words(node, level)[1]

        node = self.lexicon.node(contrast.variable)
        return _changed(
            contrast,
            variable=lambda _: level_words(node, contrast.level or "")[0],
            level=side,
            reference=side,
            within=lambda within: dict(level_words(self.lexicon.node(name), level) for name, level in within.items()),
            coefficient=self.name,
        )

    def model(self, model: ModelResult) -> ModelResult:
        name, block, lexicon = self.name, self.block, self.lexicon
        groupings = {lexicon.term(label.rpartition("|")[2]) for label in model.groups or ()}
        is_by_group = len(groupings) == 1 and model.mle.sandwich and not model.mle.sandwich.asked
        return _changed(
            model,
            mle=_fields(
                message=partial(_replacing, self.in_messages),
                sandwich=_fields(worst=name, thin=block, cluster=lambda own: min(groupings) if is_by_group else own),
                **dict.fromkeys(("parameters", "derived", "firth", "reml"), block),
            ),
            posterior=_fields(parameters=block, derived=block),
            simulation=_fields(coverage=block),
            laplace=_fields(estimates=block),
            influence=_fields(without=lambda shifts: {name(label): shift for label, shift in shifts.items()}),
            incidental=_fields(examples=_each(name), shared=_each(name)),
            groups=lambda groups: {
                f"{lexicon.effect(effect)} by {lexicon.term(by)}": own
                for label, own in groups.items()
                for effect, _, by in [label.rpartition("|")]
            },
            regression=self._regression,
        )

    def _regression(self, regression: RegressionResult) -> RegressionResult:
        lexicon, names = self.lexicon, _each(self.name)
        labels = dict.fromkeys(("reference_mean", "mean", "difference", "ratio", "odds_ratio"), self.name)
        return _changed(
            regression,
            references=lambda levels: {lexicon.variable(name): own for name, own in levels.items() if own != "False"},
            event=lexicon.event,
            chosen_priors=names,
            ratios=self.block,
            hazard_ratios=self.block,
            terms=_each(_fields(term=lexicon.term, without=_each(lexicon.term))),
            predictors=_values(
                _fields(
                    terms=_each(lexicon.term),
                    coefficients=names,
                    contrasts=self.contrasts,
                    varies_by=_each(lexicon.term),
                )
            ),
            risks=lambda risks: tuple(
                risk for _, own in groupby(risks, lambda r: r.predictor) for risk in in_order(own, lambda r: [r.change])
            ),
            score=_fields(items=_each(_fields(points=_by_level))),
            effects=_each(
                _fields(
                    event=lexicon.event,
                    comparisons=lambda own: _each(_fields(**labels))(in_order(own, lambda c: (c.subgroup, c.level))),
                )
            ),
            survival=_fields(groups=lambda groups: (groups[0], *in_order(groups[1:], lambda group: [group.label]))),
            tiny_sets=_fields(column=lexicon.variable),
        )

    def exhibits(self, shown: ModelExhibits) -> ModelExhibits:
        outcome, labels = _fields(outcome=self.lexicon.variable), _fields(labels=_each(self._coordinate))
        return _changed(
            shown,
            equations=_each(_fields(left=self._math, right=self._math)),
            curves=lambda curves: tuple(
                curve.adding(label=label) for label, curve in self.block({c.label: c for c in curves}).items()
            ),
            effects=_each(_effect_curve),
            search=_fields(surface=labels, climb=labels),
            frequencies=_each(outcome),
            groups=_each(outcome),
            survival=_fields(time=self.lexicon.variable, groups=lambda own: in_order(own, lambda group: [group.label])),
            drifts=_each(_fields(curve=_fields(predictor=self.name))),
            crude=_values(self._crude),
        )

    def _crude(self, crude: Crude) -> Crude:
        node = self.lexicon.node(crude.variable)
        tallies = {level_words(node, level)[1]: tally for level, tally in crude.tallies.items()}
        return _changed(crude, contrasts=self.contrasts, derived=self.block).adding(tallies=tallies)

    def _coordinate(self, text: str) -> str:
        label, comma, scale = text.rpartition(", unconstrained")
        return self.name(label) + comma if comma else self.name(scale)

    def _math(self, math: Math) -> Math:
        if math.kind == "column":
            words = self.names.get(math.text) or self.lexicon.variable(math.text)
            return math.adding(text=words.partition(" against ")[0] if math.text in self.names else words)
        if math.kind == "name" and (label := math.text.removeprefix("beta_")) in self.names:
            return math.adding(text=math.text.removesuffix(label) + self.names[label].partition(" against ")[0])
        return _changed(math, args=_each(self._math))


def _effect_names(effect: NamedEffect) -> dict[str, str]:
    names, mean = dict[str, str](), "risk" if effect.event else "mean"
    for c in effect.comparisons:
        where = f" where {effect.by} is {c.subgroup}" * bool(c.subgroup) + f" in the outcome {effect.outcome}" * bool(
            effect.outcome
        )
        pair = f"for {effect.column} {c.level} against {effect.reference}{where}"
        names |= {
            c.reference_mean: f"the {mean} at {effect.column} {effect.reference}{where}",
            c.mean: f"the {mean} at {effect.column} {c.level}{where}",
            c.difference: f"the difference of {mean}s{' (as a share of 1)' * bool(effect.event)} {pair}",
            c.ratio: f"the ratio of {mean}s {pair}",
        }
        names |= {c.odds_ratio: f"the odds ratio {pair}"} if c.odds_ratio else {}
    return names


def _effect_curve(curve: EffectCurve) -> EffectCurve:
    if not curve.labels:
        return curve
    order = list(map(curve.labels.index, natural_order(curve.labels)))
    return _changed(curve, **dict.fromkeys(("labels", "mean", "low", "high"), lambda own: tuple(own[i] for i in order)))


def _characteristic(lexicon: Lexicon, column: Characteristic) -> Characteristic:
    if set(column.levels) != {"True"} or (node := lexicon.node(column.name)).kind == "column":
        return column
    name, level = level_words(node, "True")
    return column.adding(name=name, levels={level: column.levels["True"]})


def worded(results: Results, style: Style) -> Results:
    labels = {model.name: model.label for model in results.models if model.label}
    if not labels:
        return results

    def label(name: str) -> str:
        return labels.get(name, name)

    def model(own: ModelResult) -> ModelResult:
        found = _Wording(own, own.regression, style).model(own) if own.regression else own
        return found.adding(name=label(own.name))

    text = partial(_replacing, {name: quoted(own) for name, own in labels.items()})
    pairs = _each(_fields(null=label, alternative=label, message=text))
    outcomes = {
        node.label: Lexicon(own.regression).variable(node.label)
        for own in results.models
        if own.regression
        for node in parse_parts(own.regression.formula)[0].args[0].walk()
        if node.kind == "call"
    }
    return _changed(
        results,
        title=partial(_replacing, outcomes),
        data=_fields(notes=_each(partial(_replacing, outcomes))),
        models=_each(model),
        lr_tests=pairs,
        bayes_factors=pairs,
        not_compared=_each(_fields(models=_each(label), reason=text)),
        comparable=_each(_each(label)),
    )


def worded_exhibits(results: Results, exhibits: Exhibits) -> Exhibits:
    """`results` are as they were saved."""
    models = tuple(
        _Wording(model, model.regression, Style.SHORT).exhibits(shown) if model.regression else shown
        for model, shown in zip(results.models, exhibits.models, strict=True)
    )
    columns = _each(_fields(levels=lambda levels: in_order(levels, lambda level: [level[0]])))
    lexicon = next((Lexicon(model.regression) for model in results.models if model.regression), None)
    described = _fields(by=lexicon.event, columns=_each(partial(_characteristic, lexicon))) if lexicon else _fields()
    return _changed(exhibits, columns=columns, characteristics=described).adding(models=models)
