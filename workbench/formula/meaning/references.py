"""Say how each reference level came to be the reference, so that a report can say how to change it."""

import pandas as pd

from workbench.formula.language.syntax import FACTOR_FUNCTIONS, Node
from workbench.formula.language.variables import learnt_levels
from workbench.formula.regression import Regression
from workbench.results.records.descriptions import ReferenceSource


def reference_sources(regression: Regression) -> dict[str, ReferenceSource]:
    """Return what chose the reference of each factor and of each named effect, by column."""
    sources: dict[str, ReferenceSource] = {}
    named_strata = [node for node in regression.formula.strata if set(node.columns) <= set(regression.question.effects)]
    for node in (*regression.formula.predictors, *named_strata):
        if len(node.columns) != 1:
            continue
        (column,) = node.columns
        if regression.question.effects.get(column):
            sources[column] = "option"
        elif _sets_the_order(node):
            sources[column] = "formula"
        elif column in regression.question.effects or learnt_levels(regression.learnt.memory, node):
            sources.setdefault(column, _by_type(regression.variables.frame[column]))
    return sources


def _sets_the_order(variable: Node) -> bool:
    for node in variable.walk():
        lists_levels = any(arg.kind != "keyword" or arg.text == "levels" for arg in node.args[1:])
        if node.is_call("relevel") or (node.is_call(*FACTOR_FUNCTIONS) and lists_levels):
            return True
    return False


def _by_type(column: pd.Series) -> ReferenceSource:
    if isinstance(column.dtype, pd.CategoricalDtype):
        return "file"
    return "lowest" if pd.api.types.is_numeric_dtype(column) else "alphabet"
