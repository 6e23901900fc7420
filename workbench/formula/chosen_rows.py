"""Choose the rows that all of a run's models are fitted to, and record what became of the others."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from workbench.common.arrays import Array
from workbench.data import Table
from workbench.formula.design.column_types import Use, check_outcome_columns, columns_used, read_for
from workbench.formula.design.complete_rows import RowsToFit, complete_rows, rows_to_fit
from workbench.formula.design.subset import Selection, nothing_selected, select
from workbench.formula.language.syntax import Node
from workbench.formula.language.terms import Formula
from workbench.results.records.base import extended, updated
from workbench.results.records.run_results import Data, Subset

MOST_SHARED_VALUES = 50  # in a column with more, a value may be one person's


@dataclass(frozen=True, eq=False)
class Needs:
    """What a run needs of a table's rows. A row may lack the `optional` columns."""

    formulas: Sequence[Formula]
    uses: list[Use]
    optional: Collection[str]
    condition: Node | None  # of --subset
    weight_column: str | None
    sampling_column: str | None

    @property
    def columns(self) -> list[str]:
        """The columns that are used."""
        return columns_used(self.uses)


@dataclass(frozen=True, eq=False)
class ChosenRows:
    """A table at each step toward the rows that are fitted.

    Attributes
    ----------
    whole
        As it was given.
    selected
        Its rows that meet any condition, with each column read as it is used.
    to_fit
        Those of them that have all that is needed.
    """

    needs: Needs
    whole: Table
    selection: Selection | None
    selected: Table
    to_fit: RowsToFit

    @property
    def positions(self) -> Array:
        """Those of the rows to fit, in the whole table."""
        if self.selection is None:
            return self.to_fit.positions
        return np.asarray(np.flatnonzero(self.selection.is_kept)[self.to_fit.positions])

    @property
    def incomplete(self) -> pd.DataFrame:
        """The selected rows that are left out for a missing value."""
        needs = self.needs
        if not self.to_fit.missing:
            return self.to_fit.variables.frame.iloc[:0]
        needed = [name for name in needs.columns if name not in needs.optional]
        return self.selected.frame[needs.columns][~complete_rows(self.selected, needed, needs.formulas).is_complete]

    def rows_gained_without(self, columns: Collection[str]) -> int:
        """Return how many of the rows that are left out would be kept, if they could lack these columns too."""
        needs = self.needs
        needed = [name for name in needs.columns if name not in needs.optional and name not in columns]
        is_kept = complete_rows(self.selected, needed, needs.formulas).is_complete
        return len(self.incomplete) - int((~is_kept).sum())

    def record(self, rows_read: int, notes: Sequence[str], are_studies: bool, private: Collection[str]) -> Data:
        """Return the record of the data, with the table's own notes before these. None quotes a `private` column."""
        data = Data(
            source=self.whole.source,
            rows_read=rows_read,
            rows_used=len(self.to_fit.positions),
            missing=self.to_fit.missing,
            notes=(*self.selected.notes_to_save(self.needs.columns, private), *notes),
        )
        data = extended(data, totals_left_out=self.whole.totals_left_out)
        condition = self.needs.condition
        if condition is None or self.selection is None:
            return data
        frame = self.whole.frame
        identifying = tuple(name for name in condition.columns if not are_studies and _may_identify(frame[name]))
        unknown = int(self.selection.is_unknown.sum())
        subset = extended(Subset(condition=str(condition)), unknown=unknown, identifying=identifying)
        return updated(data, rows_excluded=int((~self.selection.is_kept).sum()), subset=subset)


def choose_rows(table: Table, needs: Needs) -> ChosenRows:
    """Return the rows of a table that meet these needs. Their variables are ready to learn."""
    selection = None if needs.condition is None else select(table, needs.condition)
    if needs.condition and selection and not selection.is_kept.any():
        raise nothing_selected(table.source, needs.condition)
    selected = read_for(table.of_rows(selection.is_kept) if selection else table, needs.uses)
    for formula in needs.formulas:
        check_outcome_columns(selected, formula.outcome)
    to_fit = rows_to_fit(
        selected,
        needs.columns,
        needs.formulas,
        needs.weight_column,
        optional=needs.optional,
        sampling_column=needs.sampling_column,
    )
    return ChosenRows(needs, table, selection, selected, to_fit)


def _may_identify(column: pd.Series) -> bool:
    """Return whether one of a column's values may pick out a person: it has very many, or no two rows share one."""
    distinct = column.nunique()
    return bool(distinct > MOST_SHARED_VALUES or distinct == column.count())
