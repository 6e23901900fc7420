"""The rows' characteristics, as in a paper's first table: by the named effect's column, or else by the outcome."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from workbench.common.arrays import Array
from workbench.data.cells.column import level_name
from workbench.formula.families.catalogue import Kind
from workbench.formula.families.times import surv_arguments
from workbench.formula.language.bases import mean_and_sd, weighted_quantiles
from workbench.formula.language.syntax import Node
from workbench.formula.language.usage import columns_of, plain_name
from workbench.formula.language.variables import Factor, as_factor
from workbench.formula.regression import Regression
from workbench.quantities.counts import UnitCounter
from workbench.results.numbering import MOST_NAMED
from workbench.results.records.base import extended, updated
from workbench.results.records.report_data import Characteristic, Characteristics

_MOST_COLUMNS = 60
_MOST_GROUPS, _MOST_LEVELS, _MOST_CODES = 6, 15, 2  # a column of more numbers than that is of amounts
_GLANCE = 1000  # rows, which rule most columns out
_QUARTILES = np.array([0.25, 0.5, 0.75])


class Groups(NamedTuple):
    """The table's columns, after that of all the rows."""

    by: str | None
    sizes: dict[str, Array]  # how many observations of each row are in the group
    column: str | None = None  # whose values are the groups' names
    is_by_event: bool = False


def _has_few(column: pd.Series, most: int) -> bool:
    return bool(column.iloc[:_GLANCE].nunique() <= most and column.nunique() <= most)


def _by_column(frame: pd.DataFrame, name: str, sizes: Array) -> Groups | None:
    if not _has_few(frame[name], _MOST_GROUPS):
        return None
    factor = as_factor(frame[name].array)
    return Groups(name, {level: sizes * (factor.codes == i) for i, level in enumerate(factor.levels)}, name)


def _groups(regression: Regression) -> Groups:
    frame, sizes, response = regression.variables.frame, regression.sizes, regression.response
    for name in regression.question.effects:
        if groups := _by_column(frame, name, sizes):
            return groups
    outcome = _outcome(regression)
    if response.levels and len(response.levels) <= _MOST_GROUPS:
        by_level = {level: sizes * (response.values == i) for i, level in enumerate(response.levels)}
        return Groups(plain_name(outcome), by_level, plain_name(outcome))
    if (events := events_of(regression)) is None or not response.event:
        return Groups(None, {})
    if outcome.kind == "column" and response.trials is None and (groups := _by_column(frame, outcome.text, sizes)):
        return groups
    return Groups(response.event_text, {"no": sizes - events, "yes": events}, is_by_event=True)


def _outcome(regression: Regression) -> Node:
    """Of a time to an event, the event."""
    outcome = regression.formula.outcome
    return (surv_arguments(outcome).event or outcome) if regression.follow_up else outcome


def events_of(regression: Regression) -> Array | None:
    """In each row, where the outcome is an event."""
    response = regression.response
    if not response.event and not response.follow_up:
        return None
    events = response.follow_up.is_event if response.follow_up else response.values
    return events * regression.frequencies


def of_regression(regression: Regression, left_out: pd.DataFrame | None) -> Characteristics:
    """A column that is constant within each person, cluster or set counts each of those once."""
    frame, weights = regression.variables.frame, regression.weight_column
    groups, units, as_labels = _groups(regression), UnitCounter(regression), _columns_of_labels(regression)
    by_group = [regression.sizes, *groups.sizes.values()]
    left_out = frame.iloc[:0] if left_out is None else left_out
    lost = pd.to_numeric(left_out[weights], errors="coerce").fillna(1).to_numpy(float) if weights in left_out else 1.0
    columns = []
    for name in _shown_columns(regression)[:_MOST_COLUMNS]:
        per = units.grouping_with_one_value(frame[name])
        counted = by_group if per is None else [units.once_for_each(per, sizes > 0) for sizes in by_group]
        column = _column(name, frame[name], counted, name in as_labels)
        if regression.response.levels and set(column.levels) == set(regression.response.levels):
            column = updated(column, levels={level: column.levels[level] for level in regression.response.levels})
        column = extended(column, missing=_missing(name, groups, left_out, lost))
        for row in _as_modelled(column, regression, groups, counted):
            columns.append(row if per is None else extended(row, per=per, sizes=_totals(counted)))
    if regression.response.trials is not None and groups.column and (events := events_of(regression)) is not None:
        counts = _totals([events * (sizes > 0) for sizes in by_group])
        columns.append(Characteristic(name=regression.response.label, levels={"yes": counts}, missing=(0,)))
    return Characteristics(
        by=groups.by,
        groups=tuple(groups.sizes),
        sizes=_totals(by_group),
        units=tuple(units.count(sizes > 0) for sizes in by_group),
        columns=tuple(columns),
        counts_rows=regression.response.trials is not None,
    )


def _shown_columns(regression: Regression) -> list[str]:
    """Not the counts that weigh the rows, nor the labels of people, clusters or many strata, which describe nothing."""
    formula, question, frame = regression.formula, regression.question, regression.variables.frame
    terms = [term for part in formula.parts.values() for term in part.terms if term and term[0].text != "strata"]
    named = {*formula.outcome.columns, *question.effects, question.by, *(c for term in terms for c in columns_of(term))}
    strata = columns_of((*formula.strata, *(node for node in formula.predictors if node.text == "strata")))
    identifying = {question.cluster, *(name for term in formula.random for name in columns_of(term.group))}
    identifying |= {name for name in strata if regression.kind is Kind.MATCHED or not _has_few(frame[name], MOST_NAMED)}
    counts = {regression.weight_column, *(formula.outcome.columns if regression.response.trials is not None else ())}
    return [name for name in frame if name not in counts | (identifying - named)]


def _columns_of_labels(regression: Regression) -> set[str]:
    formula = regression.formula
    factors = (node for node in formula.predictors if f"levels of {node}" in regression.variables.memory)
    names = {*columns_of(tuple(formula.groups)), *map(plain_name, factors)}
    if regression.response.competing is not None:
        names.add(regression.response.competing)
    return names | {plain_name(formula.outcome)} if regression.response.levels else names


def _totals(by_group: list[Array]) -> tuple[int, ...]:
    return tuple(round(sizes.sum()) for sizes in by_group)


def _as_modelled(
    column: Characteristic, regression: Regression, groups: Groups, by_group: list[Array]
) -> Iterator[Characteristic]:
    """A column, and then the comparisons that the formula makes of it. The outcome is not set against itself."""
    if not (groups.is_by_event and _outcome(regression).columns == [column.name] and len(column.levels) == 2):
        yield column
    elif column.missing[0]:
        yield updated(column, levels={})
    if column.levels:
        return
    for node in regression.formula.predictors:
        if node.columns[:1] == [column.name] and node.kind != "column":
            value = regression.variables[node]
            if isinstance(value, Factor) and list(value.levels) == ["False", "True"]:
                counts = _totals([sizes * value.codes for sizes in by_group])
                yield Characteristic(name=node.label, levels={"True": counts}, missing=(0,))


def of_study(frame: pd.DataFrame, outcome: Array | None) -> Characteristics:
    """Of all its rows, since only the study knows which it uses."""
    sizes, groups = np.ones(len(frame)), None
    for name, column in frame.select_dtypes(["number", "bool"]).items():
        if outcome is not None and np.array_equal(column.to_numpy(float), outcome) and frame.shape[1] > 1:
            groups = groups or _by_column(frame, str(name), sizes)
    groups = groups or Groups(None, {})
    by_group = [sizes, *groups.sizes.values()]
    columns = (
        extended(_column(str(name), column, by_group, False), missing=_missing(str(name), groups, frame, 1.0))
        for name, column in list(frame.items())[:_MOST_COLUMNS]
    )
    return Characteristics(by=groups.by, groups=tuple(groups.sizes), sizes=_totals(by_group), columns=tuple(columns))


def _missing(name: str, groups: Groups, gapped: pd.DataFrame, lost: Array | float) -> tuple[int, ...]:
    """How many of the rows of `gapped` lack the column, each of which stands for `lost` observations."""
    lacks = gapped[name].isna().to_numpy()
    by_group = [lost * lacks]
    if groups.column in gapped and lacks.any():
        labels = np.array([None if pd.isna(value) else level_name(value) for value in gapped[groups.column]], object)
        by_group += [lost * (lacks & (labels == level)) for level in groups.sizes]
    return _totals(by_group)


def _column(name: str, column: pd.Series, by_group: list[Array], is_label: bool) -> Characteristic:
    is_known, found = column.notna().to_numpy(), Characteristic(name=name, missing=())
    if not is_known.all():
        column, by_group = column[is_known], [sizes[is_known] for sizes in by_group]
    if pd.api.types.is_numeric_dtype(column) and not is_label and not _has_few(column, _MOST_CODES):
        figures = np.transpose([_statistics(column.to_numpy(float), sizes) for sizes in by_group]).tolist()
        statistics = dict(zip(("mean", "sd", "lower", "median", "upper"), map(tuple, figures), strict=True))
        return updated(found, statistics=statistics)
    if pd.api.types.is_datetime64_any_dtype(column) or not _has_few(column, _MOST_LEVELS):
        return updated(found, distinct=tuple(int(column[sizes > 0].nunique()) for sizes in by_group))
    factor = as_factor(column.array)
    counts = np.transpose([np.bincount(factor.codes, sizes, len(factor.levels)) for sizes in by_group]).astype(int)
    return updated(found, levels=dict(zip(factor.levels, map(tuple, counts.tolist()), strict=True)))


def _statistics(values: Array, sizes: Array) -> list[float]:
    values, sizes = values[sizes > 0], sizes[sizes > 0]
    if not values.size:
        return [np.nan] * 5
    weights = None if (sizes == 1).all() else sizes
    mean, sd = mean_and_sd(values, weights)
    return [mean, sd if sizes.sum() > 1 else np.nan, *weighted_quantiles(values, weights, _QUARTILES)]
