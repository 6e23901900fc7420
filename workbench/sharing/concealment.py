"""Decide which groups, strata and columns of a run may be named, and remove the labels of the others.

A column that a model is about, as its outcome, a predictor or a named effect, is always named. The labels of any other
grouping may identify people, and so may those of many strata. They are replaced by numbers (see `results.numbering`),
and the values of their columns are not listed.
"""

import re
from collections.abc import Collection, Iterator
from typing import NamedTuple

from workbench.common.errors import InputError
from workbench.formula.families.catalogue import FAMILIES
from workbench.formula.language.syntax import Node
from workbench.formula.language.terms import Formula, read_formula, term_label
from workbench.formula.language.usage import columns_of
from workbench.results.numbering import MOST_NAMED, Labels, Numbering
from workbench.results.records.base import extended, updated
from workbench.results.records.imputation_results import ImputedColumn
from workbench.results.records.model_results import ModelResult
from workbench.results.records.report_data import ColumnSummary, ReportData
from workbench.results.records.run_results import Results
from workbench.sharing.conditions import without_identifying_values

_SUFFIX_OF_NAME = re.compile(r" \[[a-z_, ]+\]$")  # which follows the formula in a model's name, as in "y ~ x [poisson]"


class _FormulaModel(NamedTuple):
    result: ModelResult
    formula: Formula


class Concealment:
    """What must be hidden in one run.

    Parameters
    ----------
    results
        The run's results, with every label in them.
    group_columns
        The columns of a hand-written study's table that label its groups or clusters.
    """

    def __init__(self, results: Results, group_columns: Collection[str]) -> None:
        self._results = results
        self._group_columns = group_columns
        self._models = [_FormulaModel(model, formula) for model in results.models if (formula := _formula_of(model))]
        self._named_columns = {name for model in self._models for name in _columns_of_interest(model)}
        # What a propensity balances is described as a predictor is, unless it also labels the clusters.
        balanced = {name for model in self._models for name in _balanced_columns(model.result)}
        self._named_columns |= balanced - {part for name in group_columns for part in name.split(":")}
        self._strata = list(dict.fromkeys(node for model in self._models for node in _strata(model.formula)))
        self.numbering = Numbering([*self._groupings_to_number(), *self._strata_to_number()])

    def _groupings_to_number(self) -> Iterator[Labels]:
        groupings = dict.fromkeys(term.group for model in self._models for term in model.formula.random)
        for grouping in groupings:
            if not self._named_columns.issuperset(columns_of(grouping)):
                yield Labels(term_label(grouping), are_strata=False, models=self._results.models)

    def _strata_to_number(self) -> Iterator[Labels]:
        for strata in self._strata:
            if self._named_columns.issuperset(strata.columns):
                continue
            labels = Labels(strata.label, are_strata=True, models=self._results.models)
            # Strata with no coefficients to count them by may be many.
            are_known_to_be_few = 1 < len(labels.numbers) <= MOST_NAMED
            if not are_known_to_be_few:
                yield labels

    def results(self) -> Results:
        """Return the results with numbers in place of the private labels."""
        results = self.numbering.applied(self._results)
        results = without_identifying_values(results, self._private_groupings(), self._named_columns)
        if results.data and (imputation := results.data.imputation):
            imputation = updated(imputation, columns=tuple(map(self._without_private_values, imputation.columns)))
            results = updated(results, data=updated(results.data, imputation=imputation))
        numbered_columns = self._columns_of_numbered_strata() - self._named_columns
        return updated(results, models=tuple(_without_risks_of(numbered_columns, model) for model in results.models))

    def _without_private_values(self, column: ImputedColumn) -> ImputedColumn:
        """Return an imputed column without its values, unless a model is about it. A number too may be a code."""
        if column.name in self._named_columns:
            return column
        return ImputedColumn(
            **column.model_dump(exclude_unset=True, exclude={"levels", "edges", "observed", "imputed"})
        )

    def _private_groupings(self) -> set[str]:
        """Return the columns that label clusters, random effects, or strata that are numbered."""
        columns = {part for name in self._group_columns for part in (name, *name.split(":"))}
        for model in self._models:
            columns.update(name for term in model.formula.random for name in columns_of(term.group))
        for strata in self._strata:
            if strata.label in self.numbering.strata:
                columns.update(strata.columns)
        return columns

    def _columns_of_numbered_strata(self) -> set[str]:
        """Return the columns that make strata which have coefficients, and are too many to name."""
        columns = set()
        for strata in self._strata:
            labels = self.numbering.strata.get(strata.label)
            if labels is not None and labels.numbers:
                columns.update(strata.columns)
        return columns

    def report_data(self, data: ReportData) -> ReportData:
        """Return the report's data with numbers for the private labels, and with no summary of a private column."""
        data = self.numbering.applied(data)
        listable = self.listable_columns(data)
        hidden = {column.name for column in data.columns} - listable
        models = tuple(
            updated(model, effects=tuple(curve for curve in model.effects if curve.predictor not in hidden))
            for model in data.models
        )
        characteristics = data.characteristics
        if characteristics:
            entries = tuple(entry for entry in characteristics.columns if entry.name not in hidden)
            characteristics = updated(characteristics, columns=entries)
        columns = tuple(column for column in data.columns if column.name in listable)
        return extended(data, columns=columns, models=models, characteristics=characteristics)

    def listable_columns(self, data: ReportData) -> set[str]:
        """Return the columns whose values may be listed: those that the models are about, and those of a few strata."""
        if not self._models:
            return {column.name for column in data.columns if self._may_list_in_study(column)}
        of_strata: set[str] = set()
        for model in self._models:
            regression = model.result.regression
            if regression is None or not FAMILIES[regression.family].kind.strata_are_matched_sets:
                of_strata.update(columns_of(_strata(model.formula)))
        with_few_levels = {column.name for column in data.columns if 0 < column.level_count <= MOST_NAMED}
        return self._named_columns | (of_strata & with_few_levels)

    def _may_list_in_study(self, column: ColumnSummary) -> bool:
        """Return whether a hand-written study's column may be listed.

        One that labels groups, or has many labels, may be only if the study's own names show those labels already.
        """
        has_labels = column.mean is None
        has_many_labels = has_labels and column.level_count > MOST_NAMED
        if column.name not in self._group_columns and not has_many_labels:
            return True
        names = (name for model in self._results.models for name in _names_in(model))
        labels_in_names = {name.partition("[")[2].removesuffix("]") for name in names}
        return has_labels and labels_in_names.issuperset(label for label, _ in column.levels)


def _formula_of(model: ModelResult) -> Formula | None:
    """Return a model's formula, or None if it was written by hand."""
    if model.regression:
        return read_formula(model.regression.formula, model.regression.dot)
    if "~" not in model.name:
        return None
    # The stage that records the formula failed, but the model is named after it.
    try:
        return read_formula(_SUFFIX_OF_NAME.sub("", model.name), ["."])
    except InputError:
        return None


def _strata(formula: Formula) -> tuple[Node, ...]:
    """Return any strata as the one variable that they are in a model that gives each a shape of its own."""
    return (Node("call", "strata", formula.strata),) if formula.strata else ()


def _columns_of_interest(model: _FormulaModel) -> set[str]:
    """Return the columns that the model is about."""
    names = {*model.formula.outcome.columns, *columns_of(tuple(model.formula.predictors))}
    regression = model.result.regression
    if regression and regression.weights:
        names.add(regression.weights)
    if regression and (
        meta_analysis := regression.meta_analysis
    ):  # its groups are studies, which a reader must be able to cite
        names.update([meta_analysis.standard_errors, *columns_of(tuple(model.formula.groups))])
    for effect in model.result.named_effects:
        names.add(effect.column)
        names.update(subgrouping.column for subgrouping in effect.subgroupings)
    return names


def _balanced_columns(model: ModelResult) -> tuple[str, ...]:
    propensity = model.regression.propensity if model.regression else None
    return columns_of(tuple(read_formula(propensity.formula, propensity.dot).predictors)) if propensity else ()


def _names_in(model: ModelResult) -> Iterator[str]:
    """Yield the names of a model's parameters and group effects."""
    yield from model.mle.parameters
    if model.posterior:
        yield from model.posterior.parameters
    for effects in (model.groups or {}).values():
        yield from effects


def _without_risks_of(columns: set[str], model: ModelResult) -> ModelResult:
    """Return the model without these columns' average risks, each of which is described in words that hold a label."""
    if not model.regression or not model.regression.risks:
        return model
    risks = tuple(risk for risk in model.regression.risks if risk.predictor not in columns)
    return updated(model, regression=updated(model.regression, risks=risks))
