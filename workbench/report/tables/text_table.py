"""The form that every table has, and the steps that the builders of tables share."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from workbench.common.words import listing, quoted
from workbench.report.names.numbers import ABSENT
from workbench.report.names.reported_tests import model_based_assumption
from workbench.results.records.model_results import ModelResult
from workbench.results.records.run_results import Results

MODEL_BASED_MARK = " ‡"
_MOST_MODELS_NAMED = 4

type Cells = list[str]  # one row


def is_heading(row: Sequence[str]) -> bool:
    """Return whether a row spans the table, as a heading of the rows beneath it or as a remark."""
    return len(row) <= 1


@dataclass(frozen=True)
class TextTable:
    """A table whose cells are already text. It is false if it has nothing but headings.

    Attributes
    ----------
    columns
        The columns' headings.
    rows
        A cell for each column, or a single cell that spans them all.
    text_columns
        How many of the first columns hold words. The rest hold numbers, and are aligned to the right.
    notes
        Footnotes.
    """

    columns: list[str]
    rows: list[Cells]
    text_columns: int = 1
    notes: tuple[str, ...] = ()

    def __bool__(self) -> bool:
        return not all(map(is_heading, self.rows))

    def only(self, columns: Sequence[int]) -> "TextTable":
        """Return the table with only the columns at these positions."""
        rows = [row if is_heading(row) else [row[i] for i in columns] for row in self.rows]
        text_columns = sum(i < self.text_columns for i in columns)
        return TextTable([self.columns[i] for i in columns], rows, text_columns, self.notes)

    def first_rows(self, most: int) -> "TextTable":
        """Return the table cut to `most` rows, with a count of those that were cut."""
        if len(self.rows) <= most:
            return self
        return replace(self, rows=[*self.rows[:most], [f"… and {len(self.rows) - most:,} more"]])


def compact_table(
    columns: list[str], rows: Iterable[Cells], text_columns: int = 1, notes: Iterable[str] = ()
) -> TextTable:
    """Return a table without the columns that are empty throughout.

    A builder can thus list every column that some run may fill.
    """
    rows = list(rows)
    body = [row for row in rows if not is_heading(row)]
    filled = [i for i in range(len(columns)) if any(row[i] not in (ABSENT, "") for row in body)]
    return TextTable(columns, rows, text_columns, tuple(notes)).only(filled)


def model_heading(results: Results, model: ModelResult) -> list[Cells]:
    """Return the rows that head a model's part of a table: its name, or none if it is the run's only model."""
    return [[model.name]] if len(results.models) > 1 else []


def mark_model_based(table: TextTable, results: Results, *prefixes: str) -> TextTable:
    """Return a table with a mark and a footnote for the columns that do not use robust standard errors.

    Those are the columns whose headings begin with one of `prefixes`. A run that reports no robust standard errors
    gets no marks, and nor does one under weights, which has no such column.
    """
    robust_models = [model.name for model in results.models if model.mle.sandwich and not model.is_weighted]
    if not robust_models or not any(column.startswith(prefixes) for column in table.columns):
        return table
    columns = [column + MODEL_BASED_MARK if column.startswith(prefixes) else column for column in table.columns]
    note = f"‡ Assumes {model_based_assumption(results.models)}."
    if len(robust_models) < len(results.models):
        note += f" That is in doubt for {listing(map(quoted, robust_models), _MOST_MODELS_NAMED)}."
    return replace(table, columns=columns, notes=(*table.notes, note))
