"""The columns of a table as a regression's inputs: amounts, or things with levels."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from workbench.common.arrays import Array
from workbench.formula.language.bases import weighted_quantiles
from workbench.formula.language.syntax import FACTOR_FUNCTIONS, Node
from workbench.formula.language.variables import as_factor
from workbench.formula.regression import Regression


@dataclass(frozen=True, eq=False)
class Input:
    """One with levels has `values` for them, the reference first."""

    name: str
    labels: list[str]
    values: list[Any]
    typical: Any


def inputs_of(regression: Regression, frame: pd.DataFrame, weights: Array | None) -> list[Input]:
    """Those of the fixed parts, and the strata."""
    parts = regression.formula.parts.values()
    nodes = [node for part in parts for group in (*part.terms, part.offsets, part.strata) for node in group]
    names = dict.fromkeys(name for node in nodes for name in node.columns)
    return [input_of(regression, frame[name], weights) for name in names]


def input_of(regression: Regression, column: pd.Series, weights: Array | None) -> Input:
    name, factors = str(column.name), (*FACTOR_FUNCTIONS, "relevel", "strata")
    wrapped = [node for node in regression.formula.predictors if node.text in factors and node.columns == [name]]
    is_stratum = Node("column", name) in regression.formula.strata
    if pd.api.types.is_numeric_dtype(column) and not wrapped and not is_stratum and column.nunique() > 2:
        return Input(name, [], [], float(weighted_quantiles(column.to_numpy(float), weights, np.array(0.5))))
    factor = as_factor(column.array)
    values = [column.iloc[i] for i in np.unique(factor.codes, return_index=True)[1]]
    fitted = regression.variables.memory.get(f"levels of {wrapped[-1]}", [None])[0] if wrapped else None
    order = np.argsort([level != fitted for level in factor.levels], kind="stable")
    commonest = values[np.bincount(factor.codes, weights).argmax()]
    return Input(name, [factor.levels[i] for i in order], [values[i] for i in order], commonest)


def round_step(spread: float) -> float:
    """The largest of 1, 2, 5, 10 and so on that does not exceed 1.5 times the spread; at least 1 if that is near."""
    decade = 10.0 ** np.floor(np.log10(1.5 * spread))
    step = max(multiple * decade for multiple in (1, 2, 5) if multiple * decade <= 1.5 * spread * (1 + 1e-9))
    return 1.0 if 0.3 < spread < 3 else float(step)
