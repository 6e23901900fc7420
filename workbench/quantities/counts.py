"""What a regression's rows count: observations, and the people, clusters or sets that they belong to."""

import numpy as np
import pandas as pd

from workbench.common.arrays import Array, value_of_each_group
from workbench.formula.families.catalogue import Kind
from workbench.formula.language.terms import term_label
from workbench.formula.regression import Regression
from workbench.results.records.base import extended
from workbench.results.records.descriptions import Units

_MANY_ROWS = 50
_LARGE_WEIGHT, _NO_SMALL_WEIGHT = 30, 5  # the median, and the first decile


class UnitCounter:
    def __init__(self, regression: Regression) -> None:
        self.sizes = regression.sizes
        self.groupings = _groupings(regression)
        self._repeated = term_label(regression.formula.strata) if regression.weights_count_sets else None

    def count(self, is_in: Array) -> Units:
        """Of the marked rows."""
        units = Units(rows=int(is_in.sum()), observations=round(self.sizes[is_in].sum()))
        groups = {name: round(self.once_for_each(name, is_in).sum()) for name in self.groupings}
        return extended(units, groups=groups)

    def once_for_each(self, grouping: str, is_in: Array) -> Array:
        """How many groups each row stands for, if just one of the marked rows stands for each."""
        codes, rows = self.groupings[grouping], np.flatnonzero(is_in)
        row_of_group, counts = np.full(codes.max() + 1, -1), np.zeros(len(codes))
        row_of_group[codes[rows]] = rows
        chosen = row_of_group[row_of_group >= 0]
        counts[chosen] = self.sizes[chosen] if grouping == self._repeated else 1.0
        return counts

    def grouping_with_one_value(self, column: pd.Series) -> str | None:
        """The finest grouping within each of whose groups the column is constant."""
        if not self.groupings:
            return None
        values = pd.factorize(column)[0]
        for name, codes in self.groupings.items():
            if value_of_each_group(codes, values) is not None:
                return name
        return None


def _groupings(regression: Regression) -> dict[str, Array]:
    """Each row's group, by the grouping's name, the finest first. One whose groups are single rows is left out."""
    codes = {grouping.name: grouping.factor.codes for grouping in regression.groupings}
    if (cluster := regression.question.cluster) is not None:
        codes.setdefault(cluster, pd.factorize(regression.variables.frame[cluster])[0])
    if regression.kind is Kind.MATCHED and regression.strata:
        codes[term_label(regression.formula.strata)] = regression.strata.codes
    finest_first = sorted(codes.items(), key=lambda item: -item[1].max())
    return {name: groups for name, groups in finest_first if groups.max() + 1 < len(groups)}


def has_survey_like_weights(regression: Regression) -> bool:
    """Whether the weights are large throughout, on rows that look like people and not like the cells of a table."""
    weights, frame = regression.variables.weights, regression.variables.frame
    if weights is None or len(weights) < _MANY_ROWS or regression.weights_count_sets:
        return False
    if np.median(weights) < _LARGE_WEIGHT or np.quantile(weights, 0.1) < _NO_SMALL_WEIGHT:
        return False
    # A table of counts has each cell once, and has the same predictors beside several outcomes.
    cells = frame.drop(columns=regression.weight_column)
    predictors = cells.drop(columns=regression.formula.outcome.columns, errors="ignore")
    is_crossed = not cells.duplicated().any() and (predictors.empty or predictors.duplicated(keep=False).mean() > 0.8)
    return not is_crossed
