"""The columns as they were read, for the reader to check."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from workbench.likelihood.model import CompiledModel
from workbench.results.records.base import updated
from workbench.results.records.report_data import ColumnSummary

_MOST_COLUMNS = 60
_MOST_LISTED, _MOST_COUNTED = 8, 10  # distinct numbers


def column_summaries(table: pd.DataFrame | dict[str, pd.Series]) -> tuple[ColumnSummary, ...]:
    found = []
    for name, column in list(table.items())[:_MOST_COLUMNS]:
        summary = ColumnSummary(name=str(name), missing=int(column.isna().sum()))
        is_number = pd.api.types.is_numeric_dtype(column) and not pd.api.types.is_bool_dtype(column)
        if is_number and column.notna().any():
            numbers = {"mean": column.mean(), "sd": column.std(), "least": column.min(), "most": column.max()}
            summary = ColumnSummary(**summary.model_dump(exclude_unset=True), **numbers)
        distinct = column.iloc[:1000].nunique() if is_number else 0
        if _MOST_LISTED < distinct <= _MOST_COUNTED:  # if they are strata, they are few enough to name
            summary = updated(summary, level_count=column.nunique())
        elif distinct <= _MOST_LISTED:
            counts = column.value_counts()
            counts = counts.sort_index() if len(counts) <= 8 else counts
            levels = tuple(
                (f"{level:g}" if is_number else str(level)[:60], int(n)) for level, n in counts.head(8).items()
            )
            summary = updated(summary, levels=levels, level_count=len(counts))
        found.append(summary)
    return tuple(found)


def columns_of_groups(table: pd.DataFrame, models: Sequence[CompiledModel]) -> set[str]:
    """Those of a study's table that may label its groups, since a graph holds only their codes.

    Such a column has labels or whole numbers, and as many of them as there are clusters, or elements in a latent
    vector or a long vector of parameters. Where the study leaves rows out, it may have more.
    """
    names = set()
    for model in models:
        sizes = {size for latent in model.latents for size in latent.shape if size > 1}
        sizes |= {size for parameter in model.parameters for size in parameter.shape if size > _MOST_COUNTED}
        if model.clusters:
            sizes.add(model.clusters.number)
        if not sizes:
            continue
        uses_every_row = any(outcome.values.size == len(table) for outcome in model.outcomes)
        for name, column in table.items():
            values = column.dropna()
            if pd.api.types.is_numeric_dtype(values):
                is_outcome = any(np.array_equal(values, outcome.values) for outcome in model.outcomes)
                if is_outcome or (values.astype(float) % 1 != 0).any():
                    continue
            distinct = values.nunique()
            if distinct in sizes or (not uses_every_row and distinct > min(sizes)):
                names.add(str(name))
    return names
