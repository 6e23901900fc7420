"""An incomplete column as numbers, with the units that each get one value of it: its rows, or whole groups."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from workbench.common.arrays import Array
from workbench.formula.language.variables import as_factor

# A column is constant within groups if it never differs in one, and that would be this unlikely by chance.
_LOG_CHANCE_OF_AGREEMENT = np.log(1e-3)


@dataclass(frozen=True, eq=False)
class IncompleteColumn:
    """One column that has gaps. Its values are numbers: a label's is its position in `levels`.

    Attributes
    ----------
    levels
        A cell of each level, if the column holds labels.
    grouping
        The name of the groups that are its units, or None if its rows are.
    unit_of_row
        From 0.
    values
        Each unit's value, or NaN if none of its rows has one.
    """

    name: str
    levels: Any
    grouping: str | None
    unit_of_row: Array
    values: Array

    @classmethod
    def of(cls, cells: pd.Series, has_labels: bool, groupings: Mapping[str, Array]) -> "IncompleteColumn":
        """Return a column of a table, given the codes of each way in which its rows are grouped."""
        known = np.flatnonzero(cells.notna())
        levels = None
        by_row = np.full(len(cells), np.nan)
        if has_labels:
            by_row[known] = as_factor(cells.array[known]).codes
            levels = cells.array[known[np.unique(by_row[known], return_index=True)[1]]]
        else:
            by_row[known] = cells.array[known].to_numpy(float)

        for grouping in sorted(groupings, key=lambda name: groupings[name].max()):  # the largest groups first
            groups = groupings[grouping]
            by_group = np.full(groups.max() + 1, np.nan)
            by_group[groups[known]] = by_row[known]
            if _is_constant_within(groups[known], by_row[known], by_group):
                return cls(str(cells.name), levels, grouping, groups, by_group)
        return cls(str(cells.name), levels, None, np.arange(len(cells)), by_row)

    @cached_property
    def missing(self) -> Array:
        """The units that lack a value."""
        return np.flatnonzero(np.isnan(self.values))

    @cached_property
    def observed(self) -> Array:
        """The other units' values."""
        return np.asarray(self.values[~np.isnan(self.values)])

    @cached_property
    def missing_rows(self) -> Array:
        """The rows of the units that lack a value, one unit after another."""
        rows = np.flatnonzero(np.isnan(self.values[self.unit_of_row]))
        return np.asarray(rows[np.argsort(self.unit_of_row[rows], kind="stable")])

    @cached_property
    def missing_sizes(self) -> Array:
        """How many rows each of those units has."""
        return np.asarray(np.bincount(self.unit_of_row)[self.missing])

    def of_missing_units(self, cells: pd.Series) -> Array:
        """Return the value that some complete cells give the first row of each unit that lacks one."""
        first_rows = self.missing_rows[np.cumsum(self.missing_sizes) - self.missing_sizes]
        chosen = cells.array[first_rows]
        return np.array(chosen if self.levels is None else pd.Index(self.levels).get_indexer(chosen), float)

    def completed(self, imputed: Array) -> Array:
        """Return every unit's value, given those of the units that lack one."""
        values = self.values.copy()
        values[self.missing] = imputed
        return values

    def summary(self, values: Array) -> float:
        """Return the mean of some values or, of labels, the share that are not of the first level."""
        return float(np.mean(values if self.levels is None else values > 0))

    def cells(self, values: Array) -> Any:
        """Return these values as the table's cells."""
        return values if self.levels is None else self.levels.take(values.astype(int))

    def quick_cells(self, values: Array) -> Any:
        """Return them as cells that mean the same to a formula, and that it reads with no text to compare."""
        if self.levels is None:
            return values
        if pd.api.types.is_numeric_dtype(self.levels.dtype):
            return self.levels.to_numpy()[values.astype(int)]
        return pd.Categorical.from_codes(values.astype(int), dtype=self._categories)

    @cached_property
    def _categories(self) -> pd.CategoricalDtype:
        return pd.CategoricalDtype(list(self.levels))


def _is_constant_within(groups: Array, values: Array, by_group: Array) -> bool:
    """Return whether the observed values show that a group has only one. `by_group` has one of each group's."""
    if (by_group[groups] != values).any():
        return False
    of_groups = by_group[~np.isnan(by_group)]
    _, counts = np.unique(of_groups, return_counts=True)
    chance_that_two_agree = ((counts / len(of_groups)) ** 2).sum()
    agreements = len(values) - len(of_groups)
    return bool(agreements * np.log(chance_that_two_agree) < _LOG_CHANCE_OF_AGREEMENT)
