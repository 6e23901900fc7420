"""Find the values of a column that --effect compares, and the subgroups of --by in which it does so.

Unless the user chooses the values, they are all the levels of a factor, or the quartiles of a number.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from workbench.common.arrays import Array
from workbench.common.errors import InputError, suggestion
from workbench.common.words import listing
from workbench.data.cells.column import level_name
from workbench.formula.language.bases import rounded_quartiles
from workbench.formula.language.syntax import Node
from workbench.formula.language.variables import learnt_levels
from workbench.formula.meaning.inputs import Input, input_of
from workbench.formula.question import inputs_of_mean
from workbench.formula.regression import Regression
from workbench.size_limits import MAX_EFFECT_VALUES


@dataclass(frozen=True, eq=False)
class Exposure:
    """A column whose effect is asked for, with the values at which it is compared."""

    column: str
    values: dict[str, Any]  # by label, the reference first
    is_amount: bool  # a number, which may be set between the values that the rows have

    @property
    def reference(self) -> str:
        """Return the label of the value with which the others are compared."""
        return next(iter(self.values))

    def is_seen(self, label: str, column: pd.Series) -> bool:
        """Return whether these rows have the value with this label or, for an amount, values on each side of it."""
        value = self.values[label]
        if self.is_amount:
            return bool(column.min() <= value <= column.max())
        return bool((column == value).any())

    def reference_row(self, frame: pd.DataFrame) -> int | None:
        """Return the position of a row that has the reference value, if any has."""
        has_reference = (frame[self.column] == self.values[self.reference]).to_numpy(bool)
        return int(has_reference.argmax()) if has_reference.any() else None


class Subgroup(NamedTuple):
    """One level of a column of --by."""

    column: str
    level: str


def exposures_of(regression: Regression) -> list[Exposure]:
    """Return the columns of --effect that this regression has as predictors or as strata.

    Raises
    ------
    InputError
        If the chosen values are not the column's, do not differ, or are too many.
    """
    inputs = inputs_of_mean(regression.formula)
    effects = regression.question.effects
    return [_exposure(regression, name, chosen) for name, chosen in effects.items() if name in inputs]


def with_amounts_fixed(regression: Regression) -> Regression:
    """Return the regression that compares these rows' quartiles, whichever table it is applied to."""
    amounts = {each.column: tuple(each.values.values()) for each in exposures_of(regression) if each.is_amount}
    return replace(regression, question=replace(regression.question, amounts=amounts))


def _exposure(regression: Regression, name: str, chosen: Sequence[str]) -> Exposure:
    column = regression.variables.frame[name]
    described = input_of(regression, column, regression.weights)
    # Two values need not be levels: a dose of 0 or 10 may be asked about at 5.
    has_new_values = not set(chosen) <= set(described.labels)
    is_amount = not described.labels or (has_new_values and _is_plain_number(regression, name))
    if is_amount:
        numbers = [_number(name, text) for text in chosen] or regression.question.amounts.get(name)
        numbers = numbers or rounded_quartiles(column.to_numpy(float), regression.weights)
        labelled = [(level_name(number), number) for number in numbers]
    else:
        positions = [_position(described, text) for text in chosen] or range(len(described.labels))
        labelled = [(described.labels[i], described.values[i]) for i in positions]

    values = dict(labelled)
    if len(values) < 2 or len(values) < len(labelled):
        raise InputError(f'--effect {name} needs values that differ, each given once, as in "{name}=A,B".')
    if len(values) > MAX_EFFECT_VALUES:
        first, second, *_ = values
        raise InputError(
            f"--effect {name} would compare {len(values):,} values, and the limit is {MAX_EFFECT_VALUES}. "
            f'Choose some, as in "{name}={first},{second}".'
        )
    return Exposure(name, values, is_amount)


def _is_plain_number(regression: Regression, name: str) -> bool:
    """Return whether a column holds numbers, and the formula nowhere makes a factor of it."""
    if Node("column", name) in regression.formula.strata:
        return False
    nodes = [node for node in regression.formula.predictors if name in node.columns]
    is_factor = any(learnt_levels(regression.variables.memory, node) for node in nodes)
    return pd.api.types.is_numeric_dtype(regression.variables.frame[name]) and not is_factor


def _number(name: str, text: str) -> float:
    number = float(pd.to_numeric(text.replace("−", "-"), errors="coerce"))
    if not np.isfinite(number):
        raise InputError(f'{name} holds numbers, and --effect gives it {text}. Give numbers, as in "{name}=50,70".')
    return number


def _position(described: Input, text: str) -> int:
    """Return which of a column's labels the user means. Quotes and case are forgiven, where that leaves no doubt."""
    labels = described.labels
    if text not in labels:
        text = text.strip("'")
    if text in labels:
        return labels.index(text)
    in_any_case = [i for i, label in enumerate(labels) if label.casefold() == text.casefold()]
    if len(in_any_case) == 1:
        return in_any_case[0]
    codes = [level_name(value) for value in described.values]  # which factor(labels =) has put into words
    if text in codes:
        return codes.index(text)
    raise InputError(
        f"In --effect, no row has {described.name} at {text}.{suggestion(text, labels)} Its values are "
        f"{listing(labels, 20)}. A label with a comma goes in double quotes."
    )


def subgroups_of(regression: Regression) -> dict[Subgroup, Array]:
    """Return the positions of the rows in each subgroup of each --by. Without that option there are none."""
    return {
        Subgroup(by, level): rows for by in regression.question.by for level, rows in rows_by(regression, by).items()
    }


def rows_by(regression: Regression, by: str) -> dict[str, Array]:
    """Return the positions of the rows at each level of one column of --by. A row with no value there is at none."""
    column = regression.variables.frame[by]
    known = np.flatnonzero(column.notna())
    factor = regression.subgroups_in(column.iloc[known])
    return {level: known[factor.codes == code] for code, level in enumerate(factor.levels)}
