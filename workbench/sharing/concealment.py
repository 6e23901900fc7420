"""Which groups, strata and columns of a run may be named, and the run without the labels of the others."""

import re
from collections.abc import Collection, Iterator
from contextlib import suppress

from workbench.common.errors import InputError
from workbench.formula.families.catalogue import MATCHED
from workbench.formula.language.syntax import Node
from workbench.formula.language.terms import Formula, read_formula, term_label
from workbench.formula.language.usage import columns_of
from workbench.results.numbering import MOST_NAMED, Labels, Numbering
from workbench.results.records.base import extended, updated
from workbench.results.records.report_data import ColumnSummary, ReportData
from workbench.results.records.run_results import ModelResult, Results


class Concealment:
    """`group_columns` are those of a hand-written study's table that label its groups or clusters."""

    def __init__(self, results: Results, group_columns: Collection[str]) -> None:
        self._results, self._group_columns = results, group_columns
        self._formulas = [(model, formula) for model in results.models if (formula := _formula_of(model))]
        self._named = {name for model, formula in self._formulas for name in _named_columns(model, formula)}
        self.numbering = Numbering(list(self._labels()))

    def _labels(self) -> Iterator[Labels]:
        groupings = dict.fromkeys(term.group for _, formula in self._formulas for term in formula.random)
        for grouping in groupings:
            if not self._named.issuperset(columns_of(grouping)):
                yield Labels(term_label(grouping), False, self._results.models)
        for strata in dict.fromkeys(node for _, formula in self._formulas for node in _strata(formula)):
            labels = Labels(strata.label, True, self._results.models)
            # With no coefficient to count them by, they may be many.
            if not self._named.issuperset(strata.columns) and not 1 < len(labels.numbers) <= MOST_NAMED:
                yield labels

    def results(self) -> Results:
        results = self.numbering.applied(self._results)
        strata = {name for _, formula in self._formulas for node in _strata(formula) for name in node.columns}
        numbered = {name for name in strata - self._named if self._is_numbered(name)}
        models = tuple(_without_risks_of(numbered, model) for model in results.models)
        return updated(results, models=models)

    def _is_numbered(self, column: str) -> bool:
        """Whether it makes strata that have coefficients, and too many to name."""
        strata = (node for _, formula in self._formulas for node in _strata(formula) if column in node.columns)
        numbered = self.numbering.strata
        return any(node.label in numbered and numbered[node.label].numbers for node in strata)

    def exhibits(self, exhibits: ReportData) -> ReportData:
        exhibits = self.numbering.applied(exhibits)
        shown = self.shown_columns(exhibits)
        hidden = {column.name for column in exhibits.columns} - shown
        models = tuple(
            updated(model, effects=tuple(curve for curve in model.effects if curve.predictor not in hidden))
            for model in exhibits.models
        )
        if described := exhibits.characteristics:
            described = updated(described, columns=tuple(own for own in described.columns if own.name not in hidden))
        columns = tuple(column for column in exhibits.columns if column.name in shown)
        return extended(exhibits, columns=columns, models=models, characteristics=described)

    def shown_columns(self, exhibits: ReportData) -> set[str]:
        """Those whose values may be listed."""
        if not self._formulas:
            return {column.name for column in exhibits.columns if self._may_show_in_study(column)}
        strata = {
            name
            for model, formula in self._formulas
            if not (model.regression and model.regression.family == MATCHED)
            for node in _strata(formula)
            for name in node.columns
        }
        few = {column.name for column in exhibits.columns if 0 < column.level_count <= MOST_NAMED}
        return self._named | (strata & few)

    def _may_show_in_study(self, column: ColumnSummary) -> bool:
        has_many_labels = column.mean is None and column.level_count > MOST_NAMED
        if column.name not in self._group_columns and not has_many_labels:
            return True
        names = (name for model in self._results.models for name in _names_in(model))
        coords = {name.partition("[")[2].removesuffix("]") for name in names}
        return column.mean is None and coords.issuperset(label for label, _ in column.levels)


def _formula_of(model: ModelResult) -> Formula | None:
    if model.regression:
        return read_formula(model.regression.formula, model.regression.dot)
    if "~" in model.name:  # the stage that saves the formula broke, and the model is named after it
        with suppress(InputError):
            return read_formula(re.sub(r" \[[a-z_, ]+\]$", "", model.name), ["."])
    return None


def _strata(formula: Formula) -> list[Node]:
    """As the variable that they are where each has a shape of its own."""
    return [Node("call", "strata", formula.strata)] if formula.strata else []


def _named_columns(model: ModelResult, formula: Formula) -> set[str]:
    """Those that the model is about."""
    names = {*formula.outcome.columns, *columns_of(tuple(formula.predictors))}
    if model.regression and model.regression.weights:
        names.add(model.regression.weights)
    for effect in model.named_effects:
        names |= {effect.column} if effect.by is None else {effect.column, effect.by}
    return names


def _names_in(model: ModelResult) -> Iterator[str]:
    yield from model.mle.parameters
    yield from model.posterior.parameters if model.posterior else ()
    for effects in (model.groups or {}).values():
        yield from effects


def _without_risks_of(columns: set[str], model: ModelResult) -> ModelResult:
    """Each of those is described in words, with its labels among them."""
    if not model.regression or not model.regression.risks:
        return model
    risks = tuple(risk for risk in model.regression.risks if risk.predictor not in columns)
    return extended(model, regression=updated(model.regression, risks=risks))
