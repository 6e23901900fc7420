"""The rows' characteristics, as in a paper's first table: by the named effect's column, or else by the outcome."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from workbench.arrays import Array
from workbench.formula.bases import mean_and_sd, weighted_quantiles
from workbench.formula.regression import Regression
from workbench.formula.usage import plain_name
from workbench.formula.variables import Factor, as_factor
from workbench.results.exhibits import Characteristic, Characteristics
from workbench.tables.column import level_name

_MOST_COLUMNS = 60
_MOST_GROUPS, _MOST_LEVELS, _MOST_CODES = 6, 15, 2  # a column of more numbers than that is of amounts
_GLANCE = 1000  # rows, which rule most columns out
_QUARTILES = np.array([0.25, 0.5, 0.75])


class Groups(NamedTuple):
    by: str | None
    sizes: dict[str, Array]  # how many observations of each row are in the group
    column: str | None = None  # whose values are the groups' names


def _has_few(column: pd.Series, most: int) -> bool:
    return bool(column.iloc[:_GLANCE].nunique() <= most and column.nunique() <= most)


def _by_column(frame: pd.DataFrame, name: str, sizes: Array) -> Groups | None:
    if not _has_few(frame[name], _MOST_GROUPS):
        return None
    factor = as_factor(frame[name].array)
    return Groups(name, {level: sizes * (factor.codes == i) for i, level in enumerate(factor.levels)}, name)


def _groups(regression: Regression) -> Groups:
    frame, sizes, response = regression.variables.frame, regression.sizes, regression.response
    if found := next(filter(None, (_by_column(frame, name, sizes) for name in regression.question.effects)), None):
        return found
    outcome = regression.formula.outcome
    if response.levels and len(response.levels) <= _MOST_GROUPS:
        by_level = {level: sizes * (response.values == i) for i, level in enumerate(response.levels)}
        return Groups(plain_name(outcome), by_level, plain_name(outcome))
    if (events := events_of(regression)) is None or not response.event:
        return Groups(None, {})
    column = outcome.args[-1] if regression.follow_up else outcome
    is_plain = column.kind == "column" and response.trials is None
    return (_by_column(frame, column.text, sizes) if is_plain else None) or Groups(
        response.event, {"no": sizes - events, "yes": events}
    )


def events_of(regression: Regression) -> Array | None:
    """In each row, where the outcome is an event."""
    response, weights = regression.response, regression.variables.weights
    if not response.event or response.levels:
        return None
    return (response.follow_up.is_event if response.follow_up else response.values) * (
        1.0 if weights is None else weights
    )


def of_regression(regression: Regression, left_out: pd.DataFrame | None, cluster: str | None) -> Characteristics:
    frame, formula, weights = regression.variables.frame, regression.formula, regression.weight_column
    as_labels = {name for node in formula.groups for name in node.columns} | ({cluster} if cluster else set())
    as_labels |= {plain_name(node) for node in formula.predictors if f"levels of {node}" in regression.variables.memory}
    as_labels |= {plain_name(formula.outcome)} if regression.response.levels else set()
    counts = [weights, *(formula.outcome.columns if regression.response.trials is not None else ())]
    frame = frame[[name for name in frame if name not in counts]]
    left_out = frame.iloc[:0] if left_out is None else left_out
    lost = pd.to_numeric(left_out[weights], errors="coerce").fillna(1).to_numpy(float) if weights in left_out else 1.0
    groups = _groups(regression)
    found = _described(frame, regression.sizes, groups, left_out, lost, as_labels)
    found = found.adding(
        columns=tuple(_as_modelled(found, regression, groups)), counts_rows=regression.response.trials is not None
    )
    if regression.response.trials is None or not groups.column or (events := events_of(regression)) is None:
        return found
    by_group = [events @ (own > 0) for own in (regression.sizes, *groups.sizes.values())]
    outcome = Characteristic(
        name=regression.response.label, levels={"yes": tuple(round(float(own)) for own in by_group)}, missing=(0,)
    )
    return found.adding(columns=(*found.columns, outcome))


def _as_modelled(found: Characteristics, regression: Regression, groups: Groups) -> Iterator[Characteristic]:
    """A column is followed by the comparisons that the formula makes of it. The outcome is not set against itself."""
    formula, by_group = regression.formula, [regression.sizes, *groups.sizes.values()]
    outcome = formula.outcome.args[-1] if regression.follow_up else formula.outcome
    for column in found.columns:
        is_the_grouping = groups.by == regression.response.event and outcome.columns == [column.name]
        if not (is_the_grouping and len(column.levels) == 2):
            yield column
        elif column.missing[0]:
            yield column.adding(levels={})
        for node in (
            node for node in formula.predictors if node.columns[:1] == [column.name] and node.kind != "column"
        ):
            value = regression.variables[node]
            if isinstance(value, Factor) and list(value.levels) == ["False", "True"] and not column.levels:
                counts = tuple(round(sizes @ value.codes) for sizes in by_group)
                yield Characteristic(name=node.label, levels={"True": counts}, missing=(0,))


def of_study(frame: pd.DataFrame, outcome: Array | None) -> Characteristics:
    """Of all its rows, since only the study knows which it uses."""
    sizes, groups = np.ones(len(frame)), None
    for name, column in frame.select_dtypes(["number", "bool"]).items():
        if outcome is not None and np.array_equal(column.to_numpy(float), outcome) and frame.shape[1] > 1:
            groups = groups or _by_column(frame, str(name), sizes)
    return _described(frame, sizes, groups or Groups(None, {}), frame, 1.0, set())


def _described(
    frame: pd.DataFrame, sizes: Array, groups: Groups, gapped: pd.DataFrame, lost: Array | float, as_labels: set[str]
) -> Characteristics:
    """`gapped` has the rows whose missing values are counted, each of which stands for `lost` observations."""
    by_group, is_in = [sizes, *groups.sizes.values()], [np.ones(len(gapped), bool)]
    if groups.column in gapped:
        labels = np.array([None if pd.isna(value) else level_name(value) for value in gapped[groups.column]], object)
        is_in += [labels == level for level in groups.sizes]
    columns = (
        _column(str(name), column, by_group, name in as_labels).adding(
            missing=tuple(round(np.sum(lost * (own & gapped[name].isna().to_numpy()))) for own in is_in)
        )
        for name, column in list(frame.items())[:_MOST_COLUMNS]
    )
    totals = tuple(round(own.sum()) for own in by_group)
    return Characteristics(by=groups.by, groups=tuple(groups.sizes), sizes=totals, columns=tuple(columns))


def _column(name: str, column: pd.Series, by_group: list[Array], is_label: bool) -> Characteristic:
    is_known, found = column.notna().to_numpy(), Characteristic(name=name, missing=())
    if not is_known.all():
        column, by_group = column[is_known], [sizes[is_known] for sizes in by_group]
    if pd.api.types.is_numeric_dtype(column) and not is_label and not _has_few(column, _MOST_CODES):
        figures = np.transpose([_statistics(column.to_numpy(float), sizes) for sizes in by_group]).tolist()
        statistics = dict(zip(("mean", "sd", "lower", "median", "upper"), map(tuple, figures), strict=True))
        return found.adding(statistics=statistics)
    if pd.api.types.is_datetime64_any_dtype(column) or not _has_few(column, _MOST_LEVELS):
        return found.adding(distinct=tuple(int(column[sizes > 0].nunique()) for sizes in by_group))
    factor = as_factor(column.array)
    counts = np.transpose([np.bincount(factor.codes, sizes, len(factor.levels)) for sizes in by_group]).astype(int)
    return found.adding(levels=dict(zip(factor.levels, map(tuple, counts.tolist()), strict=True)))


def _statistics(values: Array, sizes: Array) -> list[float]:
    values, sizes = values[sizes > 0], sizes[sizes > 0]
    if not values.size:
        return [np.nan] * 5
    weights = None if (sizes == 1).all() else sizes
    mean, sd = mean_and_sd(values, weights)
    return [mean, sd if sizes.sum() > 1 else np.nan, *weighted_quantiles(values, weights, _QUARTILES)]
