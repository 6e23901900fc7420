"""The values of a column that --effect compares, and the subgroups in which it does so."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from workbench.common.arrays import Array
from workbench.common.errors import InputError, suggestion
from workbench.common.words import listing
from workbench.data.cells.column import level_name
from workbench.formula.language.bases import weighted_quantiles
from workbench.formula.language.variables import as_factor
from workbench.formula.meaning.inputs import Input, input_of
from workbench.formula.regression import Regression
from workbench.size_limits import MAX_EFFECT_VALUES


@dataclass(frozen=True, eq=False)
class Exposure:
    column: str
    values: dict[str, Any]  # by label, the reference first
    is_amount: bool

    def is_seen(self, label: str, column: pd.Series) -> bool:
        value = self.values[label]
        return bool(column.min() <= value <= column.max() if self.is_amount else (column == value).any())

    def reference_row(self, frame: pd.DataFrame) -> int | None:
        """The position of a row that has the reference value, if any has."""
        has_it = (frame[self.column] == next(iter(self.values.values()))).to_numpy(bool)
        return int(has_it.argmax()) if has_it.any() else None


def exposures_of(regression: Regression) -> Iterator[Exposure]:
    """Those that this model has as a predictor."""
    frame, weights = regression.variables.frame, regression.variables.weights
    predictors = {name for node in regression.formula.predictors for name in node.columns}
    for name, chosen in regression.question.effects.items():
        if name not in predictors:
            continue
        item = input_of(regression, frame[name], weights)
        # Two values need not be levels: a dose of 0 or 10 may be asked about at 5.
        is_amount = not item.labels or (_is_plain_number(regression, name) and not set(chosen) <= set(item.labels))
        if is_amount:
            numbers = [_number(name, text) for text in chosen] or _quartiles(frame[name].to_numpy(float), weights)
            pairs = [(level_name(number), number) for number in numbers]
        else:
            positions = [_position(item, text) for text in chosen] or range(len(item.labels))
            pairs = [(item.labels[i], item.values[i]) for i in positions]
        if len(dict(pairs)) < max(len(pairs), 2):
            raise InputError(f'--effect {name} needs values that differ, each given once, as in "{name}=A,B".')
        if len(pairs) > MAX_EFFECT_VALUES:
            raise InputError(
                f"--effect {name} would compare {len(pairs):,} values, and the limit is {MAX_EFFECT_VALUES}. "
                "Choose some, as "
                f'in "{name}={pairs[0][0]},{pairs[1][0]}".'
            )
        yield Exposure(name, dict(pairs), is_amount)


def _is_plain_number(regression: Regression, name: str) -> bool:
    nodes = [node for node in regression.formula.predictors if name in node.columns]
    is_factor = any(f"levels of {node}" in regression.variables.memory for node in nodes)
    return pd.api.types.is_numeric_dtype(regression.variables.frame[name]) and not is_factor


def _number(name: str, text: str) -> float:
    number = float(pd.to_numeric(text.replace("−", "-"), errors="coerce"))
    if not np.isfinite(number):
        raise InputError(f'{name} holds numbers, and --effect gives it {text}. Give numbers, as in "{name}=50,70".')
    return number


def _position(item: Input, text: str) -> int:
    text = text if text in item.labels else text.strip("'")
    if text in item.labels:
        return item.labels.index(text)
    if len(alike := [i for i, label in enumerate(item.labels) if label.casefold() == text.casefold()]) == 1:
        return alike[0]
    raise InputError(
        f"In --effect, no row has {item.name} at {text}.{suggestion(text, item.labels)} Its values are "
        f"{listing(item.labels, 20)}. A label with a comma goes in double quotes."
    )


def _quartiles(values: Array, weights: Array | None) -> list[float]:
    """To two digits of the gap between them. Where most rows are alike, quantiles further out."""
    candidates = (weighted_quantiles(values, weights, np.array([share, 1 - share])) for share in (0.25, 0.1, 0.025, 0))
    low, high = next(ends for ends in candidates if ends[0] < ends[1])
    decimals = 1 - int(np.floor(np.log10(high - low)))
    decimals = min(decimals, 0) if not (values % 1).any() and round(low) < round(high) else decimals
    return [float(np.clip(round(end, decimals), values.min(), values.max())) + 0.0 for end in (low, high)]


def subgroups_of(regression: Regression) -> dict[str, Array]:
    """The rows of each."""
    if (by := regression.question.by) is None:
        return {}
    factor = as_factor(regression.variables.frame[by].array)
    if not 1 < len(factor.levels) <= MAX_EFFECT_VALUES:
        raise InputError(
            f"--by takes a column of 2 to {MAX_EFFECT_VALUES} values, and {by} has {len(factor.levels):,}. "
            "For a number, "
            "add a column of bands to the table."
        )
    return {level: np.flatnonzero(factor.codes == code) for code, level in enumerate(factor.levels)}
