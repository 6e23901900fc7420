"""Summaries of the table's columns as they were read, for the reader of a report to check."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from workbench.likelihood.model import CompiledModel
from workbench.results.records.base import updated
from workbench.results.records.report_data import ColumnSummary

_MOST_COLUMNS = 60
_MOST_LISTED = 8  # distinct values
_MOST_COUNTED = 10  # distinct numbers; if they are strata, so many are few enough to name
_ROWS_LOOKED_AT = 1000  # to see whether a column of numbers has few distinct ones
_LONGEST_LABEL = 60


def column_summaries(table: pd.DataFrame | dict[str, pd.Series]) -> tuple[ColumnSummary, ...]:
    """Return a summary of each of the table's first columns."""
    return tuple(_summary(str(name), column) for name, column in list(table.items())[:_MOST_COLUMNS])


def _summary(name: str, column: pd.Series) -> ColumnSummary:
    missing = int(column.isna().sum())
    if column.dtype.kind == "f":  # an interval's open end may be written Inf, which is not missing but has no mean
        column = column.mask(column.abs() == np.inf)
    is_number = pd.api.types.is_numeric_dtype(column) and not pd.api.types.is_bool_dtype(column)
    if is_number and column.notna().any():
        summary = ColumnSummary(
            name=name, missing=missing, mean=column.mean(), sd=column.std(), least=column.min(), most=column.max()
        )
    else:
        summary = ColumnSummary(name=name, missing=missing)
    if is_number:
        distinct = column.iloc[:_ROWS_LOOKED_AT].nunique()
        if distinct > _MOST_COUNTED:
            return summary
        if distinct > _MOST_LISTED:
            return updated(summary, level_count=column.nunique())
    counts = column.value_counts()
    listed = counts.sort_index() if len(counts) <= _MOST_LISTED else counts.head(_MOST_LISTED)
    levels = tuple(
        (f"{level:g}" if is_number else str(level)[:_LONGEST_LABEL], int(count)) for level, count in listed.items()
    )
    return updated(summary, levels=levels, level_count=len(counts))


def columns_of_groups(table: pd.DataFrame, models: Sequence[CompiledModel]) -> set[str]:
    """Return the columns of a study's table that may label its groups. A graph holds only their codes.

    Such a column has labels or whole numbers, and as many of them as there are clusters, or elements in a latent
    vector or a long vector of parameters. Where the study leaves rows out, it may have more.
    """
    names = set()
    for model in models:
        sizes = _numbers_of_groups(model)
        if not sizes:
            continue
        uses_every_row = any(outcome.values.size == len(table) for outcome in model.outcomes)
        for name, column in table.items():
            values = column.dropna()
            if not _may_be_labels(values, model):
                continue
            distinct = values.nunique()
            if distinct in sizes or (not uses_every_row and distinct > min(sizes)):
                names.add(str(name))
    return names


def _numbers_of_groups(model: CompiledModel) -> set[int]:
    sizes = {size for latent in model.latents for size in latent.shape if size > 1}
    sizes |= {size for parameter in model.parameters for size in parameter.shape if size > _MOST_COUNTED}
    if clusters := model.units.clusters:
        sizes.add(clusters.number)
    return sizes


def _may_be_labels(values: pd.Series, model: CompiledModel) -> bool:
    if not pd.api.types.is_numeric_dtype(values):
        return True
    is_outcome = any(np.array_equal(values, outcome.values) for outcome in model.outcomes)
    return not is_outcome and not (values.astype(float) % 1 != 0).any()
