"""This module works out which columns of a table a study's models use.

A saved run holds nothing of the other columns, so where the evidence is unclear a column counts as unused. The study
gets the whole table, and its graphs hold only arrays. So each array is traced to the column that explains it best: any
column that it equals, or one that the study's source names and from which it could have been computed.
"""

import ast
from collections.abc import Iterable, Iterator
from enum import IntEnum

import numpy as np
import pandas as pd
import pymc as pm
from pytensor.compile import SharedVariable
from pytensor.graph.basic import Constant, Variable
from pytensor.graph.traversal import ancestors

from workbench.common.arrays import Array

_SAMPLE_ROWS = 2000  # from the top, and as many from all over
_MAX_MATRIX_COLUMNS = 200
_MAX_GROUPING_LEVELS = 12
# Fewer rows than these would agree with an array, or be in its order, by chance.
_MIN_SUBGROUP_ROWS = 6
_MIN_ROWS_FOR_ORDER = 10
_SINGLE_PRECISION = 2e-7
# A column that is named only in calls of these is set aside, or only arranges the rows.
_CALLS_THAT_SET_ASIDE = {
    *("drop", "pop", "set_index", "reset_index", "difference", "remove", "print"),
    *("sort_values", "dropna", "drop_duplicates", "duplicated", "merge", "join"),
}


class Relation(IntEnum):
    """These are the ways in which an array may follow from a column. The closest has the lowest value."""

    EQUAL = 0
    RESCALED = 1  # as age − 60
    REORDERED = 2  # as after the table is sorted
    ONE_TO_ONE = 3  # as log(age), or the codes of a factor
    COARSER = 4  # as age > 60, or the indicator of one level
    NONE = 5


def used_columns(frame: pd.DataFrame, models: Iterable[pm.Model], named: set[str]) -> list[str]:
    """Return the columns that the models use, in the table's order. `named` is the result of `named_columns`."""
    selections = _likely_selections(frame, named)
    used = set()
    for array in _arrays_by_row(models, {len(rows) for rows in selections}):
        sources = _likeliest_sources(array, _relations_to_columns(array, frame, selections, named), named)
        # Several may fit equally, as a patient's name and number both fit the patients' codes. None is then taken.
        if len(sources) == 1:
            used |= sources
    return [name for name in frame.columns if name in used]


def rows_dropped(frame: pd.DataFrame, models: list[pm.Model], used: list[str]) -> int:
    """Return how many rows the study left out for a missing value.

    It is taken to have done so if every model has as many outcomes as there are complete rows, either in the columns
    that are `used` or in all the columns.
    """
    outcome_lengths = [_outcome_lengths(model) for model in models]
    is_present = frame.notna()
    for columns in (used, list(frame.columns)):
        complete_rows = int(is_present[columns].all(axis=1).sum())
        if all(complete_rows in lengths and len(frame) not in lengths for lengths in outcome_lengths):
            return len(frame) - complete_rows
    return 0


def _outcome_lengths(model: pm.Model) -> set[int]:
    outcomes = [model.rvs_to_values[rv] for rv in model.observed_RVs]
    # The length of a `pm.Data` is not part of its type.
    return {outcome.type.shape[0] or len(outcome.eval(mode="FAST_COMPILE")) for outcome in outcomes if outcome.ndim}


# What the study's source names


def named_columns(source: bytes, columns: Iterable[str]) -> set[str]:
    """Return the columns that a study's source names, as a string or an attribute, other than to set them aside."""
    tree = ast.parse(source)
    set_aside = {node for part in _code_that_sets_aside(tree) for node in ast.walk(part)}
    words: set[object] = set()
    for node in ast.walk(tree):
        if node in set_aside:
            continue
        if isinstance(node, ast.Attribute):
            words.add(node.attr)
        elif isinstance(node, ast.Constant):
            words.add(node.value)
    return {name for name in columns if name in words}


def _code_that_sets_aside(tree: ast.Module) -> list[ast.AST]:
    """Return the parts of a study in which a column's name is no sign that a model uses it."""
    parts: list[ast.AST] = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Call) and _function_name(node) in _CALLS_THAT_SET_ASIDE:
            parts += [*node.args, *node.keywords]
        elif isinstance(node, ast.Compare):  # as in: column != "name"
            parts += [side for side in node.comparators if not isinstance(side, ast.Subscript | ast.Attribute)]
        elif isinstance(node, ast.Delete | ast.Assert):
            parts.append(node)

    # The names may be in a variable, as in: private = ["name"]; data.drop(columns=private)
    variables = {node.id for part in parts for node in ast.walk(part) if isinstance(node, ast.Name)}
    for node in ast.walk(tree):
        if isinstance(node, ast.Assign) and isinstance(node.value, ast.List | ast.Tuple | ast.Set | ast.Constant):
            target = node.targets[0]
            if isinstance(target, ast.Name) and target.id in variables:
                parts.append(node.value)
    return parts


def _function_name(call: ast.Call) -> str | None:
    if isinstance(call.func, ast.Attribute):
        return call.func.attr
    if isinstance(call.func, ast.Name):
        return call.func.id
    return None


# What the models' graphs hold


def _likely_selections(frame: pd.DataFrame, named: set[str]) -> list[Array]:
    """Return the sets of rows that a study is likely to keep: all, those complete in some columns, or one subgroup."""
    is_present = frame.notna()
    required_columns = [[], list(named), list(frame.columns), *([name] for name in named)]
    masks = [is_present[columns].all(axis=1).to_numpy() for columns in required_columns]
    for name in named:
        codes, levels = pd.factorize(frame[name])
        if len(levels) <= _MAX_GROUPING_LEVELS:
            subgroups = (codes == code for code in range(len(levels)))
            masks += [mask for mask in subgroups if mask.sum() >= _MIN_SUBGROUP_ROWS]
    distinct = {mask.tobytes(): mask for mask in masks}
    return [np.flatnonzero(mask) for mask in distinct.values() if mask.any()]


def _arrays_by_row(models: Iterable[pm.Model], row_counts: set[int]) -> Iterator[Array]:
    """Yield the arrays in the models' graphs that have a value for each row. A matrix is yielded column by column."""
    outputs = []
    for model in models:
        outputs += [*model.basic_RVs, *model.potentials, *model.deterministics]
        outputs += [model.rvs_to_values[rv] for rv in model.observed_RVs]
    for variable in ancestors(outputs):
        value = _stored_value(variable)
        if not isinstance(value, np.ndarray) or value.dtype.kind not in "biuf":
            continue
        for axis, length in enumerate(value.shape):
            if length in row_counts:
                vectors = np.moveaxis(value, axis, -1).reshape(-1, length)
                for vector in vectors[:_MAX_MATRIX_COLUMNS]:
                    yield vector.astype(float)


def _stored_value(variable: Variable) -> object:
    if isinstance(variable, Constant):
        return variable.data
    if isinstance(variable, SharedVariable):
        return variable.get_value(borrow=True)
    return None


# How an array follows from a column


def _relations_to_columns(
    array: Array, frame: pd.DataFrame, selections: list[Array], named: set[str]
) -> dict[str, Relation]:
    """Return the closest relation that an array has to each column, under any of the selections of rows."""
    relations = dict.fromkeys(frame.columns, Relation.NONE)
    from_top = np.arange(min(len(array), _SAMPLE_ROWS))
    from_all_over = np.linspace(0, len(array) - 1, _SAMPLE_ROWS).astype(int)
    sample = np.union1d(from_top, from_all_over)
    for rows in selections:
        if len(rows) == len(array):
            for name, column in frame.iloc[rows[sample]].items():
                relations[name] = min(relations[name], _relation(array[sample], column, is_named=name in named))
    for name in named:
        if relations[name] > Relation.REORDERED and _is_reordered(array, frame[name]):
            relations[name] = Relation.REORDERED
    return relations


def _likeliest_sources(array: Array, relations: dict[str, Relation], named: set[str]) -> set[str]:
    """Return the columns closest to an array. One that the study does not name counts only if it equals the array."""
    best = min(relations.values(), default=Relation.NONE)
    if best == Relation.NONE:
        return set()
    closest = {name for name, relation in relations.items() if relation == best}
    if closest & named:
        return closest & named
    if best == Relation.EQUAL and not _is_constant_or_row_numbers(array):
        return closest
    return set()


def _is_constant_or_row_numbers(array: Array) -> bool:
    """Return whether an array is constant or counts up by one. Such an array equals a column by chance."""
    if not np.isfinite(array).all():
        return False
    return bool(np.isin(np.diff(array), (0, 1)).all() and np.ptp(array) in (0, len(array) - 1))


def _relation(array: Array, column: pd.Series, is_named: bool) -> Relation:
    """Return how an array follows from a column, row by row."""
    is_present = column.notna().to_numpy() & np.isfinite(array)
    array, column = array[is_present], column[is_present]
    numbers = column.to_numpy(float) if pd.api.types.is_numeric_dtype(column) else None
    if numbers is not None and len(numbers) > 1 and np.allclose(array, numbers, rtol=_SINGLE_PRECISION, atol=0):
        return Relation.EQUAL
    distinct_count = len(np.unique(array))
    if distinct_count < 2:
        return Relation.NONE
    if numbers is not None and distinct_count > 2 and _is_linear(array, numbers):
        return Relation.RESCALED
    if not is_named:
        return Relation.NONE
    return _relation_as_function(array, distinct_count, column, numbers)


def _is_linear(array: Array, numbers: Array) -> bool:
    return bool(np.ptp(numbers) > 0 and abs(np.corrcoef(array, numbers)[0, 1]) > 1 - 1e-12)


def _relation_as_function(array: Array, distinct_count: int, column: pd.Series, numbers: Array | None) -> Relation:
    """Return whether an array is a one-to-one function of a column, a coarser one, or neither.

    Any array is a function of an identifier. So the column's values must repeat, or the array must keep their order.
    """
    codes, levels = pd.factorize(column)
    if pd.Series(array).groupby(codes).nunique().max() > 1:
        return Relation.NONE
    values_repeat = 2 * len(levels) <= len(codes)
    may_number_the_rows = not values_repeat and numbers is not None and column.is_monotonic_increasing
    keeps_order = numbers is not None and not may_number_the_rows and _is_monotonic_in(array, numbers)
    if distinct_count == len(levels) and (values_repeat or keeps_order):
        return Relation.ONE_TO_ONE
    is_grouping = len(levels) <= _MAX_GROUPING_LEVELS and 4 * len(levels) <= len(codes)
    return Relation.COARSER if keeps_order or is_grouping else Relation.NONE


def _is_monotonic_in(array: Array, numbers: Array) -> bool:
    if len(numbers) < _MIN_ROWS_FOR_ORDER:
        return False
    steps = np.diff(array[np.argsort(numbers)])
    return bool((steps >= 0).all() or (steps <= 0).all())


def _is_reordered(array: Array, column: pd.Series) -> bool:
    if len(array) != len(column) or not pd.api.types.is_numeric_dtype(column):
        return False
    in_order = np.sort(array)
    if _is_constant_or_row_numbers(in_order):
        return False
    numbers = column.to_numpy(float, na_value=np.nan)
    return bool(np.isclose(array.sum(), numbers.sum()) and np.array_equal(in_order, np.sort(numbers)))
