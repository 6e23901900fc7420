"""This module rereads a column of a `Table` once its use is known: as labels, as groups or as numbers.

A file does not say whether 007 and 7 are one number or two codes. They are first read as one number, and the spelling
is kept in the column's `Readings`. Where a model takes the column as labels, codes that differ are never merged.
"""

import re
from collections.abc import Collection
from dataclasses import replace
from decimal import Decimal

import pandas as pd

from workbench.common.errors import InputError
from workbench.data.cells.column import Column, FactorizedText, Readings, level_name
from workbench.data.cells.doubts import doubt_of_numbers_as_text
from workbench.data.cells.spelling import ANY_NUMBER
from workbench.data.notes import Note
from workbench.data.table import Table

_PLAIN_NUMBER = re.compile(r"[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d{1,3})?")
_LARGEST_EXACT_INTEGER = 2**53  # in floating point


def as_labels(table: Table, name: str, keeping: Collection[str] = ()) -> Table:
    """Return the table with a column read as labels, and no longer in doubt.

    Numbers stay numbers, unless that would merge two codes.

    Parameters
    ----------
    table, name
        The table, and the column in it.
    keeping
        Labels, such as NA, that are not to be taken for missing values.
    """
    column = table.column(name)
    if column.readings.labels is not None:
        column = Column(column.readings.labels, column.notes)
    elif pair := same_numbers(column):
        first, second = pair
        text = "were kept apart, as labels. If they are one, spell them alike."
        note = Note(f"{first} and {second} {text}", name, unquoted=f"two spellings of one number {text}")
        column = _digits_as_labels(column, note)
    elif pd.api.types.is_float_dtype(column.values) and (column.values.abs() > _LARGEST_EXACT_INTEGER).any():
        text = "floating-point numbers this large have lost their last digits. Store such codes as text or integers."
        column = replace(column, notes=(*column.notes, Note(text, name)))
    column = _markers_as_labels(column, keeping)
    return table.with_column(name, replace(column, doubt=None))


def as_groups(table: Table, name: str) -> Table:
    """Return the table with a column read as groups, strata or clusters.

    Numbers among text are fine in such a column, but two labels that may be one, as AA and Aa, raise `InputError`.
    """
    doubt = table.doubts.get(name)
    may_split_a_group = doubt is not None and doubt.of_spelling
    table.require(name, as_labels=not may_split_a_group)
    return replace(as_labels(table, name), identifiers=table.identifiers | {name})


def crossed_columns(table: Table, name: str) -> list[str]:
    """Return the columns that a name stands for: itself or, as centre:id does, several that colons separate."""
    if name in table.frame:
        return [name]
    return [" ".join(part.strip().strip("`").split()) for part in name.split(":")]


def with_crossing(table: Table, name: str) -> Table:
    """Return the table with a column for a name such as centre:id, which numbers those columns' combinations."""
    parts = crossed_columns(table, name)
    if len(parts) == 1:
        return table
    table = table.spelt_as(parts)
    for part in parts:
        table = as_groups(table, part)
    numbers = table.frame.groupby(parts, observed=True).ngroup()  # which is missing where any part is
    return table.with_column(name, Column(numbers))


def as_numbers(table: Table, name: str) -> Table:
    """Return the table with a column read as `as.numeric` asks.

    Numbers that are held as text become numbers, and value labels give way to their codes. Any other column stays.
    """
    column = table.column(name)
    if column.readings.numbers is None:
        return table
    digits = FactorizedText.of(column.values) if column.values.dtype == "str" else None
    readings = Readings(digits=digits, missing_markers=column.readings.missing_markers)
    return table.with_column(name, Column(column.readings.numbers, readings=readings))


def with_cautions(table: Table, used: Collection[str]) -> Table:
    """Return the table with a note for each thing that would have stopped a formula.

    This serves a study, which takes its columns as they stand. Any of them may be its groups, so the notes that it
    saves quote no cell.
    """
    notes = [
        Note(f"in doubt: {doubt.text}", name, unquoted="in doubt, as the terminal said when the table was read.")
        for name, doubt in table.doubts.items()
    ]
    for name in used:
        if pair := same_numbers(table.column(name)):
            first, second = pair
            text = "were read as one number. If they are two codes, give each a letter."
            notes.append(Note(f"{first} and {second} {text}", name, unquoted=f"two spellings {text}"))
    return replace(table, notes=(*table.notes, *notes), identifiers=frozenset(table.frame.columns))


def check_outcome(table: Table, name: str) -> None:
    """Raise `InputError` if an outcome holds numbers as text, which would be modelled as categories."""
    values = table.column(name).values
    if values.dtype != "str" or name in table.doubts:
        return
    labels = FactorizedText.of(values).spellings
    if len(labels) > 0 and labels.str.fullmatch(ANY_NUMBER).all():
        doubt = doubt_of_numbers_as_text(name, labels[0], can_convert=table.readings[name].numbers is not None)
        raise InputError(f"{table.source}: the outcome {doubt.text}")


def same_numbers(column: Column) -> tuple[str, str] | None:
    """Return two different codes that were read as one number, such as 1.1 and 1.10, or None if there are none."""
    digits = column.readings.digits
    if digits is None:
        return None
    is_present = digits.codes >= 0
    pairs = pd.DataFrame({"code": digits.codes[is_present], "number": column.values[is_present].array})
    # Only the distinct pairs are spelt out. Two of those may still be spelt alike, as +1 has lost its sign.
    pairs = pairs.drop_duplicates()
    pairs = pairs.assign(code=digits.spellings.array.take(pairs["code"].to_numpy())).drop_duplicates()
    repeated = pairs["number"][pairs["number"].duplicated()]
    if repeated.empty:
        return None
    first, second = pairs["code"][pairs["number"] == repeated.iloc[0]].iloc[:2]
    return first, second


def numerals(table: Table, name: str) -> list[str]:
    """Return those of a column's codes that are numbers, as they were written. Numbers never held as text have none."""
    column = table.column(name)
    if column.readings.digits is not None:
        return list(column.readings.digits.spellings.unique())
    if pd.api.types.is_numeric_dtype(column.values):
        return []
    labels = map(level_name, column.values.dropna().unique())
    return [label for label in labels if _PLAIN_NUMBER.fullmatch(label)]


def as_fitted(table: Table, name: str, fitted: Collection[str], were_labels: bool) -> Table:
    """Return a table of new rows with a column's codes read as they were for the fit.

    Parameters
    ----------
    table, name
        The new rows, and the column in them.
    fitted
        The `numerals` of the column that was fitted.
    were_labels
        Whether the fit held those as labels, and not as numbers.

    Raises
    ------
    InputError
        If a code is the same number as one of the fit's, and may or may not be the same code.
    """
    if not were_labels and table.column(name).values.dtype == "str":
        table = as_numbers(table, name)
    column = table.column(name)
    if column.readings.digits is None:
        return table
    digits = _spelt_as_fitted(table, name, column.readings.digits, fitted)
    if were_labels:
        column = _digits_as_labels(replace(column, readings=replace(column.readings, digits=digits)))
    else:  # every spelling now stands for its number
        column = replace(column, readings=replace(column.readings, digits=None))
    return table.with_column(name, column)


def _spelt_as_fitted(table: Table, name: str, digits: FactorizedText, fitted: Collection[str]) -> FactorizedText:
    """Return the codes in the fit's spelling.

    2.0 is the fit's 2, since programs add and drop that ending. Any other way to write the number is asked about.
    """
    fitted_by_number: dict[Decimal, list[str]] = {}
    for code in filter(_PLAIN_NUMBER.fullmatch, fitted):
        fitted_by_number.setdefault(Decimal(code), []).append(code)
    spellings = []
    for code in digits.spellings:
        equals = fitted_by_number.get(Decimal(code), []) if _PLAIN_NUMBER.fullmatch(code) else []
        if not equals or code in equals:
            spellings.append(code)
        elif len(equals) == 1 and _without_zero_decimals(code) == _without_zero_decimals(equals[0]):
            spellings.append(equals[0])
        else:
            _, position = digits.first(digits.spellings == code)
            raise InputError(
                f"{table.source}: {name} is {code} in {table.row(position)}, where the fit has {' and '.join(equals)}. "
                "If it is the same code, spell it as the fit does. If it is a new one, give it another name."
            )
    return FactorizedText(digits.codes, pd.Series(spellings, dtype="str"))


def _without_zero_decimals(code: str) -> str:
    return re.sub(r"\.0*$", "", code)


def _numeric_order(code: str) -> tuple[float, int, str]:
    """Return a key that sorts codes by their numbers, and the spellings of one number from the shortest."""
    return float(code), len(code), code


def _digits_as_labels(column: Column, *new_notes: Note) -> Column:
    """Return a column of numbers as categories, one for each way in which a number was written."""
    digits = column.readings.digits
    assert digits is not None
    levels = sorted(digits.spellings.unique(), key=_numeric_order)
    labels = digits.text().astype(pd.CategoricalDtype(levels))
    notes = [note for note in column.notes if not note.only_as_numbers]
    return Column(labels, (*notes, *new_notes), readings=Readings(missing_markers=column.readings.missing_markers))


def _markers_as_labels(column: Column, keeping: Collection[str]) -> Column:
    """Return the column with those markers of a missing value that are in `keeping` restored as labels."""
    markers = column.readings.missing_markers
    if markers is None or not markers.spellings.isin(keeping).any():
        return column
    marker_of_row = markers.text()
    is_kept = marker_of_row.isin(keeping)
    labels = column.values.astype(object).map(level_name, na_action="ignore").astype("str")
    remaining = FactorizedText.of(marker_of_row.mask(is_kept))
    readings = Readings(missing_markers=None if remaining.spellings.empty else remaining)
    return Column(labels.mask(is_kept, marker_of_row), column.notes, readings=readings)
