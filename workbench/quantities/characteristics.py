"""Describe the rows as the first table of a paper does: by the named effect's column, or else by the outcome.

A table column is called a group here, and `sizes` says how many observations each row adds to it. A list of such sizes
has those of all the rows first, and then those of each group. In a survey the counts stay those of the rows, and every
share, mean and quantile is weighted. An imputed value is counted as missing, and puts its row in no group.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from workbench.common.arrays import Array
from workbench.formula.families.times import interval_ends, surv_arguments
from workbench.formula.language.bases import mean_and_sd, weighted_quantiles
from workbench.formula.language.syntax import Node
from workbench.formula.language.usage import columns_of, plain_name
from workbench.formula.language.variables import Factor, as_factor, labels_argument, learnt_levels
from workbench.formula.regression import Regression
from workbench.quantities.counts import UnitCounter, events_of
from workbench.results.numbering import MOST_NAMED
from workbench.results.records.base import extended, updated
from workbench.results.records.report_data import Characteristic, Characteristics

_MOST_COLUMNS = 60
_MOST_GROUPS = 6
_MOST_LEVELS = 15
_MOST_CODES = 2  # a column with more distinct numbers than this holds amounts
_FIRST_ROWS = 1000  # which are enough to show that most columns have many values
_STATISTICS = ("mean", "sd", "lower", "median", "upper")
_QUARTILES = np.array([0.25, 0.5, 0.75])


type _LevelsOf = Callable[[pd.Series], Factor]


class _Groups(NamedTuple):
    """The table's columns, after that of all the rows."""

    by: str | None
    sizes: dict[str, Array]  # by group, how many observations of each row are in it
    column: str | None = None  # whose values are the groups' names
    is_by_event: bool = False
    values: tuple[object, ...] = ()  # that column's value in each group


_NO_GROUPS = _Groups(None, {})


def characteristics_of_regression(
    regression: Regression, left_out: pd.DataFrame | None, others: Sequence[Regression] = ()
) -> Characteristics:
    """Return the table of a regression's rows. `left_out` holds those that were dropped for a missing value.

    A column that is constant within each person, cluster or set counts each of those once. The table has the
    columns of the run's `others` too, read as they read them.
    """
    frame = regression.variables.frame
    groups = _groups(regression)
    counter = UnitCounter(regression)
    by_group = [regression.sizes, *groups.sizes.values()]
    if left_out is None:
        left_out = frame.iloc[:0]
    left_out_counts = _counts_of_left_out_rows(left_out, regression.weight_column)
    entries: list[Characteristic] = []
    weights = regression.survey.weights if regression.survey else None
    visit = _visit_column(regression, counter, groups)
    for name in _described_columns(regression)[:_MOST_COLUMNS]:
        grouping = counter.grouping_with_one_value(frame[name])
        counted = by_group if grouping is None else [counter.once_for_each(grouping, sizes > 0) for sizes in by_group]
        reader = _reader_of(name, (regression, *others))
        levels_of = reader.subgroups_in if name in reader.question.by else reader.levels_of
        is_label = name in _label_columns(reader) or name == visit
        cells = _observed_cells(regression, name, None if grouping is None else counter.groupings[grouping])
        column = _characteristic(name, cells, counted, levels_of, is_label, weights)
        column = _in_order_of_outcome(column, regression.response.levels)
        column = extended(column, missing=_missing_counts(name, groups, left_out, left_out_counts))
        if (is_unknown := cells.isna().to_numpy()).any():  # it was imputed, or the column only makes subgroups
            column = extended(column, unknown=_totals([sizes * is_unknown for sizes in counted]))
        if visit and grouping is None and name in regression.formula.outcome.columns:
            entries += _at_each_visit(column, regression, visit, by_group)
            continue
        for entry in _entries_for(column, regression, groups, counted):
            sizes = entry.sizes or _totals(counted)
            entries.append(entry if grouping is None else extended(entry, per=grouping, sizes=sizes))
    entries = _event_in_place_of_codes(entries, regression, groups, by_group)
    has_trials = regression.response.trials is not None
    if has_trials and groups.column and (events := events_of(regression)) is not None:
        in_groups = [events * (sizes > 0) for sizes in by_group]
        is_observed = regression.has_observed_outcome
        entries.append(_one_level(regression.response.label, "yes", in_groups, by_group, is_observed, regression))
    return Characteristics(
        by=groups.by,
        groups=tuple(groups.sizes),
        sizes=_totals(by_group),
        units=tuple(counter.count(sizes > 0) for sizes in by_group),
        columns=tuple(entries),
        counts_rows=has_trials,
    )


def _observed_cells(regression: Regression, name: str, groups: Array | None = None) -> pd.Series:
    """Return a column with a gap for each imputed value. If each of the `groups` has one value, any row shows it."""
    column = regression.variables.frame[name]
    if name not in regression.imputed:
        return column
    is_observed = regression.is_observed([name])
    if groups is not None:
        is_observed = np.bincount(groups, is_observed)[groups] > 0
    return (column.astype("boolean") if pd.api.types.is_bool_dtype(column) else column).where(is_observed)


def _reader_of(name: str, regressions: Sequence[Regression]) -> Regression:
    """Return the first regression that gives a column's codes labels, or else the first that has the column."""

    def preference(regression: Regression) -> tuple[bool, bool]:
        variables = (regression.formula.outcome, *regression.formula.predictors, *regression.formula.groups)
        nodes = [node for variable in variables for node in variable.walk() if node.columns == [name]]
        return any(map(labels_argument, nodes)), bool(nodes)

    return max(regressions, key=preference)


def characteristics_of_study(frame: pd.DataFrame, outcome: Array | None) -> Characteristics:
    """Return the table of a hand-written study's data. It has every row, as only the study knows which it uses."""
    sizes = np.ones(len(frame))
    groups = _groups_of_study(frame, outcome, sizes)
    by_group = [sizes, *groups.sizes.values()]
    entries = []
    for name, column in list(frame.items())[:_MOST_COLUMNS]:
        entry = _characteristic(str(name), column, by_group, _own_levels, is_label=False)
        entries.append(extended(entry, missing=_missing_counts(str(name), groups, frame, 1.0)))
    return Characteristics(by=groups.by, groups=tuple(groups.sizes), sizes=_totals(by_group), columns=tuple(entries))


# The groups.


def _groups(regression: Regression) -> _Groups:
    """Return the groups of the first named effect that has few values, or else those of the outcome."""
    frame = regression.variables.frame
    sizes = regression.sizes
    response = regression.response
    for name in regression.question.effects:
        if groups := _groups_by_column(frame, name, sizes * regression.is_observed([name]), regression.levels_of):
            return groups
    sizes = sizes * regression.has_observed_outcome
    outcome = _outcome_or_event(regression)
    if response.levels and len(response.levels) <= _MOST_GROUPS:
        by_level = {level: sizes * (response.values == i) for i, level in enumerate(response.levels)}
        name = plain_name(outcome)
        if name not in frame:
            return _Groups(by=name, sizes=by_level)
        return _Groups(by=name, sizes=by_level, column=name, values=_value_of_each_level(frame[name], response.values))
    events = events_of(regression)
    if events is None or not response.event:
        return _NO_GROUPS
    is_plain_column = outcome.kind == "column" and response.trials is None
    if is_plain_column and (groups := _groups_by_column(frame, outcome.text, sizes, regression.levels_of)):
        return groups
    events = events * regression.has_observed_outcome
    return _Groups(by=response.event_text, sizes={"no": sizes - events, "yes": events}, is_by_event=True)


def _groups_of_study(frame: pd.DataFrame, outcome: Array | None, sizes: Array) -> _Groups:
    """Return the groups of the column that equals the outcome, if it has few values and is not the only column."""
    if outcome is None or frame.shape[1] <= 1:
        return _NO_GROUPS
    for name, column in frame.select_dtypes(["number", "bool"]).items():
        if np.array_equal(column.to_numpy(float), outcome):
            return _groups_by_column(frame, str(name), sizes, _own_levels) or _NO_GROUPS
    return _NO_GROUPS


def _own_levels(column: pd.Series) -> Factor:
    return as_factor(column.array)


def _groups_by_column(frame: pd.DataFrame, name: str, sizes: Array, levels_of: _LevelsOf) -> _Groups | None:
    if not _has_few_values(frame[name], _MOST_GROUPS):
        return None
    factor = levels_of(frame[name])
    by_level = {level: sizes * (factor.codes == i) for i, level in enumerate(factor.levels)}
    return _Groups(by=name, sizes=by_level, column=name, values=_value_of_each_level(frame[name], factor.codes))


def _value_of_each_level(column: pd.Series, codes: Array) -> tuple[object, ...]:
    _, first_rows = np.unique(codes, return_index=True)
    return tuple(column.iloc[first_rows])


def _outcome_or_event(regression: Regression) -> Node:
    """Return the outcome or, if that is a time to an event, the event."""
    outcome = regression.formula.outcome
    if regression.follow_up:
        return surv_arguments(outcome).event or outcome
    return outcome


def _has_few_values(column: pd.Series, most: int) -> bool:
    return bool(column.iloc[:_FIRST_ROWS].nunique() <= most and column.nunique() <= most)


# Which columns are described.


def _described_columns(regression: Regression) -> list[str]:
    """Return the columns, but for an interval's ends, the weights, and labels of people, clusters or many strata."""
    formula = regression.formula
    question = regression.question
    terms = [term for part in formula.parts.values() for term in part.terms if term and term[0].text != "strata"]
    of_interest = {*formula.outcome.columns, *question.effects, *question.by}
    of_interest.update(name for term in terms for name in columns_of(term))
    weighing = {regression.weight_column, question.sampling_weights}
    if regression.response.trials is not None:
        weighing.update(formula.outcome.columns)
    omitted = weighing | (_identifying_columns(regression) - of_interest)
    omitted.update(columns_of(tuple(interval_ends(formula.outcome))))  # an open end is no missing value
    return [name for name in regression.variables.frame if name not in omitted]


def _identifying_columns(regression: Regression) -> set[str | None]:
    formula = regression.formula
    identifying = {regression.question.cluster, regression.question.sampling_strata}
    identifying.update(name for term in formula.random for name in columns_of(term.group))
    strata_with_coefficients = [node for node in formula.predictors if node.text == "strata"]
    for name in columns_of((*formula.strata, *strata_with_coefficients)):
        if regression.kind.strata_are_matched_sets or not _has_few_values(regression.variables.frame[name], MOST_NAMED):
            identifying.add(name)
    return identifying


def _label_columns(regression: Regression) -> set[str]:
    """Return the columns that the model reads as labels, even if they hold numbers."""
    formula = regression.formula
    factors = [node for node in formula.predictors if learnt_levels(regression.variables.memory, node)]
    names = {*columns_of(tuple(formula.groups)), *map(plain_name, factors), *regression.question.by}
    if regression.response.competing is not None:
        names.add(regression.response.competing)
    if regression.response.competing_event:
        names.update(_outcome_or_event(regression).columns)
    if regression.response.levels:
        names.add(plain_name(formula.outcome))
    return names


# Repeated measurements.


def _visit_column(regression: Regression, counter: UnitCounter, groups: _Groups) -> str | None:
    """Return the column that tells each person's repeated outcomes apart, if there is one with few values."""
    outcome_columns = regression.formula.outcome.columns
    is_measured = not (regression.formula.is_timed or regression.kind.strata_are_matched_sets)
    if not counter.groupings or not is_measured or groups.column in outcome_columns or groups.is_by_event:
        return None
    frame = regression.variables.frame
    people = next(iter(counter.groupings.values()))
    excluded = {*outcome_columns, *_identifying_columns(regression), groups.column}
    for name in _described_columns(regression):
        column = frame[name]
        if (
            name in excluded
            or _observed_cells(regression, name).hasnans
            or pd.api.types.is_datetime64_any_dtype(column)
        ):
            continue
        if _has_few_values(column, _MOST_LEVELS):
            codes, values = pd.factorize(column)
            if pd.Index(people.astype(np.int64) * len(values) + codes).is_unique:
                return name
    return None


def _at_each_visit(
    outcome: Characteristic, regression: Regression, visit: str, by_group: list[Array]
) -> Iterator[Characteristic]:
    """Yield a repeated outcome at each visit, since one summary would mix the baseline with the follow-up.

    These are no columns, so the report has no words for them, and they are named here.
    """
    frame, labels = regression.variables.frame, regression.question.labels
    levels_of = regression.subgroups_in if visit in regression.question.by else regression.levels_of
    visits = levels_of(frame[visit])
    for code, level in enumerate(visits.levels):
        name = f"{labels.get(outcome.name, outcome.name)} ({labels.get(visit, visit)} {level})"
        at_visit = [sizes * (visits.codes == code) for sizes in by_group]
        entry = _characteristic(
            name, _observed_cells(regression, outcome.name), at_visit, regression.levels_of, bool(outcome.levels)
        )
        yield updated(_in_order_of_outcome(entry, regression.response.levels), missing=(0,))
    if outcome.missing[0] or outcome.unknown:
        yield extended(Characteristic(name=outcome.name, missing=outcome.missing), unknown=outcome.unknown)


# One column's figures.


def _characteristic(
    name: str,
    column: pd.Series,
    by_group: list[Array],
    levels_of: _LevelsOf,
    is_label: bool,
    weights: Array | None = None,
) -> Characteristic:
    """Return the statistics of an amount, the count of each of a few labels, or else the number of distinct values.

    `weights` are a survey's.
    """
    entry = Characteristic(name=name, missing=())
    is_known = column.notna().to_numpy()
    if not is_known.any():
        return entry
    if not is_known.all():
        column = column[is_known]
        by_group = [sizes[is_known] for sizes in by_group]
        weights = None if weights is None else weights[is_known]
    if pd.api.types.is_numeric_dtype(column) and not is_label and not _has_few_values(column, _MOST_CODES):
        figures = np.transpose([_statistics(column.to_numpy(float), sizes, weights) for sizes in by_group]).tolist()
        return updated(entry, statistics=dict(zip(_STATISTICS, map(tuple, figures), strict=True)))
    if pd.api.types.is_datetime64_any_dtype(column) or not _has_few_values(column, _MOST_LEVELS):
        return updated(entry, distinct=tuple(int(column[sizes > 0].nunique()) for sizes in by_group))
    factor = levels_of(column)
    counts = np.transpose([np.bincount(factor.codes, sizes, len(factor.levels)) for sizes in by_group]).astype(int)
    entry = updated(entry, levels=dict(zip(factor.levels, map(tuple, counts.tolist()), strict=True)))
    if weights is None:
        return entry
    totals = [np.bincount(factor.codes, sizes * weights, len(factor.levels)) for sizes in by_group]
    shares = {level: tuple(_share(of[i], of.sum()) for of in totals) for i, level in enumerate(factor.levels)}
    return updated(entry, shares=shares)


def _statistics(values: Array, sizes: Array, sampling_weights: Array | None) -> list[float]:
    """Return one group's figures, in the order of `_STATISTICS`."""
    is_in = sizes > 0
    if not is_in.any():
        return [np.nan] * len(_STATISTICS)
    values, sizes = values[is_in], sizes[is_in]
    if sampling_weights is None:
        weights = None if (sizes == 1).all() else sizes
        quartiles = weighted_quantiles(values, weights, _QUARTILES)
    else:
        weights = sizes * sampling_weights[is_in]
        quartiles = np.quantile(values, _QUARTILES, weights=weights, method="inverted_cdf")
        weights *= sizes.sum() / weights.sum()  # so that the variance's divisor counts the rows
    mean, sd = mean_and_sd(values, weights)
    return [mean, sd if sizes.sum() > 1 else np.nan, *quartiles]


def _in_order_of_outcome(column: Characteristic, outcome_levels: tuple[str, ...]) -> Characteristic:
    """Return a column that has just the outcome's levels with those in the model's order, and any other as it is."""
    if outcome_levels and set(column.levels) == set(outcome_levels):
        return updated(column, levels={level: column.levels[level] for level in outcome_levels})
    return column


def _entries_for(
    column: Characteristic, regression: Regression, groups: _Groups, by_group: list[Array]
) -> Iterator[Characteristic]:
    """Yield the column, and then the comparisons, such as age > 65, that the formula makes of it."""
    makes_the_groups = (
        groups.is_by_event and _outcome_or_event(regression).columns == [column.name] and len(column.levels) == 2
    )
    if not makes_the_groups:
        yield column
    elif column.missing[0] or column.unknown:  # the outcome is not set against itself, but its gaps are counted
        yield updated(column, levels={})
    if column.levels:
        return
    for node in regression.formula.predictors:
        if node.columns[:1] == [column.name] and node.kind != "column":
            value = regression.variables[node]
            if isinstance(value, Factor) and list(value.levels) == ["False", "True"]:
                at_level = [sizes * value.codes for sizes in by_group]
                yield _one_level(
                    node.label, "True", at_level, by_group, regression.is_observed(node.columns), regression
                )


def _one_level(
    name: str, level: str, at_level: list[Array], by_group: list[Array], is_observed: Array, regression: Regression
) -> Characteristic:
    """Return the entry of something that holds or not, given how many of each row's observations it holds for."""
    at_level = [part * is_observed for part in at_level]
    entry = Characteristic(name=name, levels={level: _totals(at_level)}, missing=(0,))
    if not is_observed.all():
        entry = extended(entry, sizes=_totals([sizes * is_observed for sizes in by_group]))
    if regression.survey is None:
        return entry
    weights = regression.survey.weights * is_observed
    shares = [_share(weights @ part, weights @ sizes) for part, sizes in zip(at_level, by_group, strict=True)]
    return updated(entry, shares={level: tuple(shares)})


def _share(part: float | Array, whole: float | Array) -> float:
    return float(part / whole) if whole else np.nan


def _event_in_place_of_codes(
    entries: list[Characteristic], regression: Regression, groups: _Groups, by_group: list[Array]
) -> list[Characteristic]:
    """Return the entries with the event, such as status == 2, in place of the codes of the column that it is from."""
    event, events = regression.outcome.event, events_of(regression)
    outcome = _outcome_or_event(regression)
    is_comparison = outcome.kind != "column" and regression.response.trials is None
    if event is None or events is None or event.value is not None or not is_comparison:
        return entries
    in_predictors = columns_of(tuple(regression.formula.predictors))
    codes = {entry.name for entry in entries if entry.levels} & set(outcome.columns) - set(in_predictors)
    kept = [updated(entry, levels={}) if entry.name in codes else entry for entry in entries]
    kept = [entry for entry in kept if entry.name not in codes or entry.missing[0] or entry.unknown]
    if groups.is_by_event:
        return kept
    in_groups = [events * (sizes > 0) for sizes in by_group]
    return [*kept, _one_level(event.variable, "True", in_groups, by_group, regression.has_observed_outcome, regression)]


def _counts_of_left_out_rows(left_out: pd.DataFrame, weight_column: str | None) -> Array | float:
    """Return how many observations each row would have stood for. One whose weight is missing counts once."""
    if weight_column not in left_out:
        return 1.0
    return np.asarray(pd.to_numeric(left_out[weight_column], errors="coerce").fillna(1).to_numpy(float))


def _missing_counts(name: str, groups: _Groups, rows: pd.DataFrame, counts: Array | float) -> tuple[int, ...]:
    """Return how many of these rows' observations lack the column: in all and, where that is known, in each group."""
    is_missing = rows[name].isna().to_numpy()
    by_group = [counts * is_missing]
    if groups.column in rows and is_missing.any():
        by_group += [counts * (is_missing & rows[groups.column].isin([value]).to_numpy()) for value in groups.values]
    return _totals(by_group)


def _totals(by_group: list[Array]) -> tuple[int, ...]:
    return tuple(round(sizes.sum()) for sizes in by_group)
