"""The columns as they were read, for the reader to check."""

import pandas as pd

from workbench.results.exhibits import ColumnSummary

_MOST_COLUMNS = 60


def column_summaries(table: pd.DataFrame | dict[str, pd.Series]) -> tuple[ColumnSummary, ...]:
    found = []
    for name, column in list(table.items())[:_MOST_COLUMNS]:
        summary = ColumnSummary(name=str(name), missing=int(column.isna().sum()))
        is_number = pd.api.types.is_numeric_dtype(column) and not pd.api.types.is_bool_dtype(column)
        if is_number and column.notna().any():
            numbers = {"mean": column.mean(), "sd": column.std(), "least": column.min(), "most": column.max()}
            summary = ColumnSummary(**summary.model_dump(exclude_unset=True), **numbers)
        if not is_number or column.iloc[:1000].nunique() <= 8:
            counts = column.value_counts()
            counts = counts.sort_index() if len(counts) <= 8 else counts
            levels = tuple(
                (f"{level:g}" if is_number else str(level)[:60], int(n)) for level, n in counts.head(8).items()
            )
            summary = summary.adding(levels=levels, level_count=len(counts))
        found.append(summary)
    return tuple(found)
