"""Which columns a study's models use. A run holds nothing of the others, so one that is in doubt is left out.

The study gets the whole table, and its graphs hold only arrays. So each array is traced to the column that explains it
best: any column that it equals, or one that the study's text names and that it follows.
"""

import ast
from collections.abc import Iterable, Iterator
from enum import IntEnum
from typing import Any

import numpy as np
import pandas as pd
from pytensor.compile import SharedVariable
from pytensor.graph.basic import Constant
from pytensor.graph.traversal import ancestors

from workbench.common.arrays import Array

_SAMPLE = 2000  # rows from the top, and as many from all over
_WIDEST = 200  # columns of a matrix
_FEW_LABELS = 12
_LEAST_SUBGROUP = 6  # rows; fewer agree by chance
# A column that is named only in these is set aside, or only arranges the rows.
_NOT_READING = {
    *("drop", "pop", "set_index", "reset_index", "difference", "remove", "print"),
    *("sort_values", "dropna", "drop_duplicates", "duplicated", "merge", "join"),
}


class Tie(IntEnum):
    """How an array follows a column, the closest first."""

    EQUAL = 0
    RESCALED = 1
    REORDERED = 2
    ONE_TO_ONE = 3
    COARSER = 4
    NONE = 5


def used_columns(frame: pd.DataFrame, models: Iterable[Any], named: set[str]) -> list[str]:
    selections = _selections(frame, named)
    used: set[str] = set()
    for array in _vectors(models, set(map(len, selections))):
        ties = dict.fromkeys(frame.columns, Tie.NONE)
        for rows in (rows for rows in selections if len(rows) == len(array)):
            some = np.union1d(np.arange(min(len(rows), _SAMPLE)), np.linspace(0, len(rows) - 1, _SAMPLE).astype(int))
            for name, column in frame.iloc[rows[some]].items():
                ties[name] = min(ties[name], _tie(array[some], column, name in named))
        for name in named:
            if ties[name] > Tie.REORDERED and _is_reordered(array, frame[name]):
                ties[name] = Tie.REORDERED
        best = min(ties.values(), default=Tie.NONE)
        closest = {name for name, tie in ties.items() if tie == best < Tie.NONE}
        closest = closest & named or (closest if best == Tie.EQUAL and not _counts_up(array) else set())
        # A patient's name follows the codes of the patients as well as their number does.
        if len(closest) == 1:
            used |= closest
    return [name for name in frame.columns if name in used]


def rows_dropped(frame: pd.DataFrame, models: list[Any], used: list[str]) -> int:
    """How many rows the study left out for a missing value: every model has as many outcomes as rows are complete."""
    observed = ([model.rvs_to_values[rv] for rv in model.observed_RVs] for model in models)
    lengths = [
        {value.type.shape[0] or len(value.eval(mode="FAST_COMPILE")) for value in own if value.ndim} for own in observed
    ]
    present = frame.notna()
    for count in (int(present[columns].all(axis=1).sum()) for columns in (used, list(frame.columns))):
        if all(count in own and len(frame) not in own for own in lengths):
            return len(frame) - count
    return 0


def named_columns(source: bytes, columns: Iterable[str]) -> set[str]:
    """Those that the study's text names, other than to set them aside."""
    tree = ast.parse(source)
    aside: list[ast.AST] = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Call) and getattr(node.func, "attr", getattr(node.func, "id", "")) in _NOT_READING:
            aside += [*node.args, *node.keywords]
        elif isinstance(node, ast.Compare):  # as in: column != "name"
            aside += [side for side in node.comparators if not isinstance(side, ast.Subscript | ast.Attribute)]
        elif isinstance(node, ast.Delete | ast.Assert):
            aside.append(node)
    variables = {node.id for part in aside for node in ast.walk(part) if isinstance(node, ast.Name)}
    for node in ast.walk(tree):
        is_literal = isinstance(node, ast.Assign) and isinstance(
            node.value, ast.List | ast.Tuple | ast.Set | ast.Constant
        )
        if isinstance(node, ast.Assign) and is_literal and getattr(node.targets[0], "id", "") in variables:
            aside.append(node.value)
    skipped = {node for part in aside for node in ast.walk(part)}
    words = {
        node.attr if isinstance(node, ast.Attribute) else node.value
        for node in ast.walk(tree)
        if isinstance(node, ast.Attribute | ast.Constant) and node not in skipped
    }
    return {name for name in columns if name in words}


def _selections(frame: pd.DataFrame, named: set[str]) -> list[Array]:
    """The rows that a study is likely to keep: all, those complete in some columns, or those of one subgroup."""
    present = frame.notna()
    kept = [present[list(names)].all(axis=1) for names in ((), named, frame.columns, *([name] for name in named))]
    for name in named:
        codes, labels = pd.factorize(frame[name])
        if len(labels) <= _FEW_LABELS:
            subgroups = (pd.Series(codes == code) for code in range(len(labels)))
            kept += [rows for rows in subgroups if rows.sum() >= _LEAST_SUBGROUP]
    distinct = {mask.to_numpy().tobytes(): mask for mask in kept}
    return [np.flatnonzero(mask) for mask in distinct.values() if mask.any()]


def _vectors(models: Iterable[Any], lengths: set[int]) -> Iterator[Array]:
    """The arrays of the graphs that have a value for each row, a matrix column by column."""
    outputs = []
    for model in models:
        outputs += [*model.basic_RVs, *model.potentials, *model.deterministics]
        outputs += [model.rvs_to_values[rv] for rv in model.observed_RVs]
    for variable in ancestors(outputs):
        value = variable.get_value(borrow=True) if isinstance(variable, SharedVariable) else None
        value = variable.data if isinstance(variable, Constant) else value
        if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
            for axis in (axis for axis, length in enumerate(value.shape) if length in lengths):
                for vector in np.moveaxis(value, axis, -1).reshape(-1, value.shape[axis])[:_WIDEST]:
                    yield vector.astype(float)


def _counts_up(array: Array) -> bool:
    """Such an array equals a column of row numbers, or a constant one, by chance."""
    return bool(
        np.isfinite(array).all() and np.isin(np.diff(array), (0, 1)).all() and np.ptp(array) in (0, len(array) - 1)
    )


def _tie(array: Array, column: pd.Series, is_named: bool) -> Tie:
    present = column.notna().to_numpy() & np.isfinite(array)
    array, column = array[present], column[present]
    values = column.to_numpy(float) if pd.api.types.is_numeric_dtype(column) else None
    if values is not None and len(values) > 1 and np.allclose(array, values, rtol=2e-7, atol=0):
        return Tie.EQUAL
    distinct = len(np.unique(array))
    if distinct < 2:
        return Tie.NONE
    if values is not None and distinct > 2 and np.ptp(values) > 0 and abs(np.corrcoef(array, values)[0, 1]) > 1 - 1e-12:
        return Tie.RESCALED
    codes, labels = pd.factorize(column)
    if not is_named or pd.Series(array).groupby(codes).nunique().max() > 1:
        return Tie.NONE
    # Any array is a function of an identifier. So its values must repeat, or keep their order under the array.
    repeats = 2 * len(labels) <= len(codes)
    keeps_order = False
    if values is not None and len(values) >= 10 and not (column.is_monotonic_increasing and not repeats):
        steps = np.diff(array[np.argsort(values)])
        keeps_order = bool((steps >= 0).all() or (steps <= 0).all())
    if distinct == len(labels) and (repeats or keeps_order):
        return Tie.ONE_TO_ONE
    is_grouping = len(labels) <= _FEW_LABELS and 4 * len(labels) <= len(codes)
    return Tie.COARSER if keeps_order or is_grouping else Tie.NONE


def _is_reordered(array: Array, column: pd.Series) -> bool:
    if len(array) != len(column) or not pd.api.types.is_numeric_dtype(column) or _counts_up(np.sort(array)):
        return False
    values = column.to_numpy(float, na_value=np.nan)
    return bool(np.isclose(array.sum(), values.sum()) and np.array_equal(np.sort(array), np.sort(values)))
