"""Take apart a stack of tables that another program has completed, as mice, SPSS and Stata write one.

Whichever order the file has, the tables' rows are put in one order, so that a cell which differs between them can be
seen to have been imputed.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from workbench.common.arrays import Array
from workbench.common.errors import InputError
from workbench.common.words import counted
from workbench.data import Table, codes
from workbench.formula.chosen_rows import ChosenRows, Needs, choose_rows
from workbench.size_limits import MAX_IMPUTATIONS

BOOKKEEPING = (".id", "_mi_id", "_mi_miss")  # the other columns that mice and Stata add, which a dot leaves out
_NUMBERING = (".imp", "Imputation_", "_mi_m")  # the column that numbers the tables, in mice, SPSS and Stata
_WHICH_COLUMN = (
    "Give the column that says which table each row is in: .imp in mice, Imputation_ in SPSS, or _mi_m in Stata."
)


@dataclass(frozen=True, eq=False)
class Stack:
    """The completed tables of a file.

    Attributes
    ----------
    column
        The one that numbers them.
    tables
        They have the same rows to fit, in one order.
    observed
        Those rows, with a gap wherever a value was imputed.
    has_original
        Whether the file has the table before imputation. If not, only a cell that differs between tables is a gap.
    """

    column: str
    tables: list[ChosenRows]
    observed: pd.DataFrame
    has_original: bool

    @property
    def count(self) -> int:
        """How many completed tables there are."""
        return len(self.tables)


def read_stack(table: Table, column: str, needs: Needs) -> Stack:
    """Return the stack that a column numbers.

    Raises
    ------
    InputError
        If it does not number two or more tables that have the same rows to fit.
    """
    if column in needs.columns:
        raise InputError(f"{column} numbers the completed tables, so no model can use it. Take it out.")
    if column in BOOKKEEPING:
        raise InputError(f"--imputed: {column} does not number the completed tables. {_WHICH_COLUMN}")
    rows, original = _rows_by_table(table, column)
    tables = [choose_rows(table.at(positions), needs) for positions in rows]
    _check_same_rows(tables, column)
    first = tables[0]

    observed = first.to_fit.variables.frame.copy()
    for name in needs.columns:
        by_table = pd.factorize(table.frame[name])[0][rows[:, first.positions]]
        is_imputed = (by_table != by_table[0]).any(axis=0)
        if original is not None:
            is_imputed |= table.frame[name].isna().to_numpy()[original[first.positions]]
        if is_imputed.any():
            cells = observed[name].astype("boolean") if pd.api.types.is_bool_dtype(observed[name]) else observed[name]
            observed[name] = cells.mask(is_imputed)
    for formula in needs.formulas:
        is_imputed = observed.isna() & first.to_fit.variables.frame.notna()
        if formula.is_timed and is_imputed[formula.outcome.columns].any(axis=1).all():
            raise InputError(
                f"Every row's {formula.outcome} differs between the tables of --imputed, so no follow-up was observed. "
                'If the times are known within intervals, fit those: Surv(left, right, type = "interval2").'
            )
    return Stack(column, tables, observed, original is not None)


def _check_same_rows(tables: list[ChosenRows], column: str) -> None:
    first, *others = tables
    for other in others:
        if differing := np.setxor1d(first.positions, other.positions).size:
            check = "Take any imputed column out of --subset"
            if first.needs.condition is None:
                check = f"Check that {column} numbers the tables"
            raise InputError(
                f"The tables of --imputed must all have the same rows to fit, and {counted(differing, 'row')} would "
                f"be used in only some. {check}, and complete every table alike."
            )


def check_not_a_stack(chosen: ChosenRows) -> None:
    """Refuse rows from several tables of a stack, unless a model or its design names the column that numbers those."""
    frame, needs = chosen.whole.frame, chosen.needs
    named = {name for column in needs.columns for name in column.split(":")}
    named -= {name for formula in needs.formulas for name in formula.dot}
    for column in _NUMBERING:
        if column not in frame or column in named:
            continue
        count = frame[column].iloc[chosen.positions].nunique()
        if count > 1:
            raise InputError(
                f"{chosen.whole.source} looks like a stack of imputed tables: {column} has {count:,} values in the "
                f"rows to fit, so each person would count up to {count:,} times. To pool the tables, add --imputed "
                f'{column}. To fit only one, use --subset "{column} == 1".'
            )


def _rows_by_table(table: Table, column: str) -> tuple[Array, Array | None]:
    """Return the positions of the completed tables' rows, by table, and those of the original's if it is there."""
    numbers = _table_numbers(table, column)
    distinct, sizes = np.unique(numbers, return_counts=True)
    count = np.count_nonzero(distinct)
    if not 2 <= count <= MAX_IMPUTATIONS:
        raise InputError(
            f"--imputed needs 2 to {MAX_IMPUTATIONS} completed tables, and {column} numbers {count:,}. {_WHICH_COLUMN}"
        )
    if sizes.min() < sizes.max():
        least, most = (f"{distinct[i]:g}" for i in (sizes.argmin(), sizes.argmax()))
        raise InputError(
            f"Every table of --imputed must have all the rows, but {counted(int(sizes.min()), 'row')} have {column} = "
            f"{least}, and {sizes.max():,} have {most}. From Stata, use mi convert flong before saving."
        )

    rows = _aligned(table.frame.drop(columns=column), np.argsort(numbers, kind="stable").reshape(len(distinct), -1))
    return rows[distinct > 0], rows[0] if distinct[0] == 0 else None


def _table_numbers(table: Table, column: str) -> Array:
    table = codes.as_numbers(table, column)  # SPSS labels 0 as "Original data"
    table.require(column)
    cells = table.frame[column]
    numbers = np.asarray(pd.to_numeric(cells, errors="coerce").to_numpy(float, na_value=np.nan))
    is_wrong = ~((numbers >= 0) & (np.nan_to_num(numbers, posinf=0.5) % 1 == 0))
    if is_wrong.any():
        position = int(np.argmax(is_wrong))
        value = "empty" if pd.isna(cells.iloc[position]) else cells.iloc[position]
        raise InputError(
            f"--imputed needs each row's table as a whole number, with 0 for the original, but {column} is {value} in "
            f"{table.row(position)}."
        )
    return numbers


def _aligned(frame: pd.DataFrame, rows: Array) -> Array:
    """Return each table's rows in the first's order, judged by the columns that have the same values in every table.

    An imputed column of a few labels may have the same counts in every table by chance. So the columns of most values
    decide first, and the file's own order stays unless sorting leaves fewer cells that differ.
    """
    codes = [pd.factorize(column)[0] for _, column in frame.items()]
    keys = []
    for column in sorted(codes, key=np.max):
        in_order = np.sort(column[rows], axis=1)
        if (in_order == in_order[0]).all():
            keys.append(column[rows])
    if all((key == key[0]).all() for key in keys):
        return rows
    order = np.lexsort(keys)
    sorted_rows = np.take_along_axis(rows, order, axis=1)[:, np.argsort(order[0])]

    def differing_cells(by_table: Array) -> int:
        return sum(int((column[by_table] != column[by_table[0]]).sum()) for column in codes)

    return min(rows, sorted_rows, key=differing_cells)
