"""The columns of a table as a regression's inputs, each an amount or a choice among levels.

A curve of the mean, a calculator or a named effect varies one input, and holds the others at typical values.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from workbench.common.arrays import Array
from workbench.formula.language.bases import weighted_quantiles
from workbench.formula.language.syntax import FACTOR_FUNCTIONS, Node
from workbench.formula.language.variables import learnt_levels
from workbench.formula.regression import Regression

_TAKE_LABELS = (*FACTOR_FUNCTIONS, "relevel", "strata")
_LARGEST_STEP = 1.5  # in spreads
_ROUNDING = 1e-9


@dataclass(frozen=True, eq=False)
class Input:
    """One column. If it has levels, `labels` names them and `values` has their cells, the reference first."""

    name: str
    labels: list[str]
    values: list[Any]
    typical: Any  # the median of an amount, or the commonest of the values


def inputs_of(regression: Regression, frame: pd.DataFrame, weights: Array | None) -> list[Input]:
    """Return an input for each column of the fixed terms, the offsets and the strata, from these rows."""
    nodes: list[Node] = []
    for part in regression.formula.parts.values():
        nodes += [node for term in part.terms for node in term]
        nodes += [*part.offsets, *part.strata]
    names = dict.fromkeys(name for node in nodes for name in node.columns)
    return [input_of(regression, frame[name], weights) for name in names]


def input_of(regression: Regression, column: pd.Series, weights: Array | None) -> Input:
    """Return a column as an input. It has levels if it has labels or two values, or if the formula takes it so."""
    name, formula = str(column.name), regression.formula
    as_labels = [node for node in formula.predictors if node.text in _TAKE_LABELS and node.columns == [name]]
    is_stratum = Node("column", name) in formula.strata
    if pd.api.types.is_numeric_dtype(column) and not as_labels and not is_stratum and column.nunique() > 2:
        median = weighted_quantiles(column.to_numpy(float), weights, np.array(0.5))
        return Input(name, [], [], float(median))

    factor = regression.levels_of(column)
    _, first_rows = np.unique(factor.codes, return_index=True)
    values = [column.iloc[row] for row in first_rows]
    fitted_levels = learnt_levels(regression.learnt.memory, as_labels[-1]) if as_labels else None
    reference = fitted_levels[0] if fitted_levels else None
    order = np.argsort([level != reference for level in factor.levels], kind="stable")
    commonest = values[np.bincount(factor.codes, weights).argmax()]
    return Input(name, [factor.levels[i] for i in order], [values[i] for i in order], commonest)


def round_step(spread: float) -> float:
    """Return the largest of 1, 2, 5, 10 and so on within 1.5 spreads, or one unit if the spread is near to that."""
    if 0.3 < spread < 3:
        return 1.0
    largest = _LARGEST_STEP * spread
    decade = 10.0 ** np.floor(np.log10(largest))
    return float(max(multiple * decade for multiple in (1, 2, 5) if multiple * decade <= largest * (1 + _ROUNDING)))
