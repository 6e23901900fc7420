"""Describe what was missing from the fitted rows, and set the imputed values beside the observed ones."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from workbench.common.arrays import Array
from workbench.formula.missing_values.stacked_tables import Stack
from workbench.formula.missing_values.to_impute import ToImpute
from workbench.formula.regression import Regression
from workbench.imputation.column_models import Amounts, Choices, model_of
from workbench.imputation.columns import IncompleteColumn
from workbench.imputation.conditions import has_follow_up
from workbench.imputation.convergence import NEGLIGIBLE
from workbench.imputation.tables import Imputed
from workbench.results.records.base import extended, none_if_nan, updated
from workbench.results.records.imputation_results import (
    ColumnMethod,
    Convergence,
    Imputation,
    ImputedColumn,
    Pattern,
    Values,
)
from workbench.size_limits import MAX_IMPUTED_LEVELS

_MOST_PATTERNS = 10
_LEAST_ROWS_OF_PATTERN = 5  # a rarer one might point to a person
_MOST_CODES = 8  # a column with more distinct numbers is put in bins
_BINS = 16
_OUTER_SHARES = (0.01, 0.99)  # the quantiles that the bins span, so that an outlier does not stretch them
_MOST_TRACED_TABLES = 10


def imputation_record(
    completion: ToImpute | Stack,
    frames: Sequence[pd.DataFrame],
    imputed_rows: Mapping[str, Array],
    imputed: Imputed | None,
    reader: Regression,
) -> Imputation:
    """Return the record of some completed tables. `reader` is a regression that gives the columns' codes labels."""
    columns = [_column(name, rows, frames, reader) for name, rows in imputed_rows.items()]
    gaps = pd.DataFrame(imputed_rows)
    record = Imputation(
        tables=len(frames),
        source="file" if isinstance(completion, Stack) else "workbench",
        incomplete_rows=int(gaps.any(axis=1).sum()),
        columns=tuple(columns),
        patterns=_patterns(gaps),
    )
    if isinstance(completion, Stack):
        rows_per_table = len(completion.tables[0].whole.frame)
        return updated(record, rows_per_table=rows_per_table, has_original=completion.has_original)

    assert imputed
    drawn = {column.name: column for column in imputed.columns}
    model = completion.model
    return extended(
        record,
        columns=tuple(_with_method(column, drawn[column.name], completion) for column in columns),
        model=model.formula.text,
        family=model.family,
        link=model.link,
        frailty=completion.clusters.name if completion.clusters and completion.has_frailties else None,
        has_follow_up=has_follow_up(model),
        auxiliary=completion.auxiliary,
        convergence=_convergence(imputed),
    )


def sweep_traces(imputed: Imputed) -> dict[str, tuple[tuple[float, ...], ...]]:
    """Return each column's summary at each sweep, for the first few tables."""
    return {name: tuple(map(tuple, trace[:_MOST_TRACED_TABLES].tolist())) for name, trace in imputed.traces.items()}


def _convergence(imputed: Imputed) -> Convergence | None:
    if not imputed.sweeps:  # nothing was drawn
        return None
    converged = imputed.persistence**imputed.sweeps <= NEGLIGIBLE
    return Convergence(sweeps=imputed.sweeps, persistence=imputed.persistence, converged=converged)


def _patterns(gaps: pd.DataFrame) -> tuple[Pattern, ...]:
    if gaps.empty:
        return ()
    incomplete = gaps[gaps.any(axis=1)].to_numpy(bool)
    patterns, counts = np.unique(incomplete, axis=0, return_counts=True)
    commonest = np.argsort(-counts, kind="stable")[:_MOST_PATTERNS]
    return tuple(
        Pattern(columns=tuple(gaps.columns[patterns[i]]), rows=int(counts[i]))
        for i in commonest
        if counts[i] >= _LEAST_ROWS_OF_PATTERN
    )


def _with_method(record: ImputedColumn, column: IncompleteColumn, task: ToImpute) -> ImputedColumn:
    record = extended(record, has_labels=column.levels is not None)
    return extended(record, method=_method(column), per=column.grouping, is_auxiliary=column.name in task.auxiliary)


def _method(column: IncompleteColumn) -> ColumnMethod:
    if not column.missing.size:
        return "own_group"
    model = model_of(column)
    if isinstance(model, Amounts):
        return "heaps" if model.heaps.size else "transformation"
    assert isinstance(model, Choices)
    if len(model.values) == 2:
        return "logit"
    return "adjacent_categories" if column.levels is None else "multinomial"


def _column(name: str, is_imputed: Array, frames: Sequence[pd.DataFrame], reader: Regression) -> ImputedColumn:
    """Return a column's count of gaps, with the distributions of its observed and of its imputed values."""
    record = ImputedColumn(name=name, missing=int(is_imputed.sum()))
    observed = frames[0][name][~is_imputed].dropna()
    cells = pd.concat([observed, *(frame[name][is_imputed].dropna() for frame in frames)])
    is_number = pd.api.types.is_numeric_dtype(cells) and not pd.api.types.is_bool_dtype(cells)
    distinct = cells.nunique()
    if is_number and distinct > _MOST_CODES:
        return _with_bins(record, *np.split(cells.to_numpy(float), [len(observed)]))
    if distinct > MAX_IMPUTED_LEVELS:
        return record
    factor = reader.levels_of(cells)
    of_observed, of_imputed = (
        Values(shares=_shares(codes, len(factor.levels))) if len(codes) else None
        for codes in np.split(factor.codes, [len(observed)])
    )
    return extended(record, levels=tuple(factor.levels), observed=of_observed, imputed=of_imputed)


def _with_bins(record: ImputedColumn, observed: Array, imputed: Array) -> ImputedColumn:
    parts = [values[np.isfinite(values)] for values in (observed, imputed)]  # an interval's open end may be infinite
    ends = np.array([np.quantile(values, _OUTER_SHARES, method="nearest") for values in parts if len(values)])
    edges = _edges(ends.min(), ends.max(), are_whole=not (np.concatenate(parts) % 1).any())

    def summary(values: Array) -> Values | None:
        if not len(values):
            return None
        shares = _shares(np.searchsorted(edges[1:-1], values, "right"), len(edges) - 1)
        return Values(mean=values.mean(), sd=none_if_nan(pd.Series(values).std()), shares=shares)

    of_observed, of_imputed = map(summary, parts)
    return extended(record, edges=tuple(edges.tolist()), observed=of_observed, imputed=of_imputed)


def _edges(low: float, high: float, are_whole: bool) -> Array:
    """Return even edges. Each bin of whole numbers holds equally many of them, or its height would mislead."""
    if not are_whole:
        return np.linspace(low, high, _BINS + 1) if high > low else np.array([low - 0.5, low + 0.5])
    width = np.ceil((high - low + 1) / _BINS)
    return np.asarray(low - 0.5 + width * np.arange(np.ceil((high - low + 1) / width) + 1))


def _shares(codes: Array, count: int) -> tuple[float, ...]:
    return tuple((np.bincount(codes, minlength=count) / len(codes)).round(6).tolist())
