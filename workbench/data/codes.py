"""A column for a stated use. As labels, codes that differ are never merged."""

import re
from collections.abc import Collection
from dataclasses import replace
from decimal import Decimal

import pandas as pd

from workbench.common.arrays import Array
from workbench.common.errors import InputError
from workbench.data.cells.column import Column, Readings, Spelt, level_name
from workbench.data.cells.parsing import numbers_as_text
from workbench.data.cells.spelling import ANY_NUMBER
from workbench.data.notes import Note
from workbench.data.table import Table

_PLAIN_NUMBER = re.compile(r"[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d{1,3})?")


def as_labels(table: Table, name: str, keeping: Collection[str] = ()) -> Table:
    """For a use that takes the column as labels. Numbers stay numbers, unless that would merge two codes.

    `keeping` are labels, such as NA, that are not to be taken for missing values.
    """
    column = table.column(name)
    if column.readings.labels is not None:
        column = Column(column.readings.labels, column.notes)
    elif twins := same_numbers(column):
        text = "were kept apart, as labels. If they are one, spell them alike."
        note = Note(f"{twins[0]} and {twins[1]} {text}", name, unquoted=f"two spellings of one number {text}")
        column = _as_written(column, note)
    elif pd.api.types.is_float_dtype(column.values) and (column.values.abs() > 2**53).any():
        text = "floating-point numbers this large have lost their last digits. Store such codes as text or integers."
        column = replace(column, notes=(*column.notes, Note(text, name)))
    return table.with_column(name, replace(_with_markers(column, keeping), doubt=None))


def as_groups(table: Table, name: str) -> Table:
    """For groups, strata and clusters. Numbers among text are fine there, but AA beside Aa is asked about."""
    doubt = table.doubts.get(name)
    table.require(name, as_labels=not (doubt and doubt.of_spelling))
    return replace(as_labels(table, name), identifiers=table.identifiers | {name})


def as_numbers(table: Table, name: str) -> Table:
    """For `as.numeric`: numbers that are held as text, or the codes beneath value labels."""
    column = table.column(name)
    if column.readings.numbers is None:
        return table
    digits = Spelt(*_factorized(column.values)) if column.values.dtype == "str" else None
    return table.with_column(
        name, Column(column.readings.numbers, readings=Readings(digits=digits, markers=column.readings.markers))
    )


def with_cautions(table: Table, used: Collection[str]) -> Table:
    """For a study, which takes its columns as they stand: what a formula would have been asked, as notes.

    Any of its columns may be its groups, so the notes that it saves quote no cell.
    """
    notes = [
        Note(f"in doubt: {doubt.text}", name, unquoted="in doubt, as the terminal said when the table was read.")
        for name, doubt in table.doubts.items()
    ]
    for name in used:
        if twins := same_numbers(table.column(name)):
            text = "were read as one number. If they are two codes, give each a letter."
            notes.append(Note(f"{twins[0]} and {twins[1]} {text}", name, unquoted=f"two spellings {text}"))
    return replace(table, notes=(*table.notes, *notes), identifiers=frozenset(table.frame.columns))


def check_outcome(table: Table, name: str) -> None:
    values = table.column(name).values
    if values.dtype == "str" and name not in table.doubts:
        labels = _factorized(values)[1]
        if len(labels) and labels.str.fullmatch(ANY_NUMBER).all():
            doubt = numbers_as_text(name, labels[0], table.readings[name].numbers is not None)
            raise InputError(f"{table.source}: the outcome {doubt.text}")


def same_numbers(column: Column) -> tuple[str, str] | None:
    """Two codes that were read as one number."""
    digits = column.readings.digits
    if digits is None:
        return None
    present = digits.codes >= 0
    pairs = pd.DataFrame({"code": digits.codes[present], "number": column.values[present].array}).drop_duplicates()
    pairs = pairs.assign(code=digits.spellings.array.take(pairs["code"].to_numpy())).drop_duplicates()
    repeated = pairs["number"][pairs["number"].duplicated()]
    if repeated.empty:
        return None
    first, second = pairs["code"][pairs["number"] == repeated.iloc[0]].iloc[:2]
    return first, second


def numerals(table: Table, name: str) -> list[str]:
    """The column's codes that are numbers, as they were written. Numbers that were never text have none."""
    column = table.column(name)
    if column.readings.digits is not None:
        return list(column.readings.digits.spellings.unique())
    if pd.api.types.is_numeric_dtype(column.values):
        return []
    return [label for label in map(level_name, column.values.dropna().unique()) if _PLAIN_NUMBER.fullmatch(label)]


def as_fitted(table: Table, name: str, fitted: Collection[str], were_labels: bool) -> Table:
    """New rows' codes, read as those of the fit were. `fitted` are the `numerals` of the fitted column."""
    if not were_labels:
        table = as_numbers(table, name) if table.column(name).values.dtype == "str" else table
    column = table.column(name)
    if column.readings.digits is None:
        return table
    digits = _respelt(table, name, column.readings.digits, fitted)
    column = replace(column, readings=replace(column.readings, digits=digits))
    if not were_labels:  # every spelling now stands for its number
        return table.with_column(name, replace(column, readings=replace(column.readings, digits=None)))
    return table.with_column(name, _as_written(column))


def _respelt(table: Table, name: str, digits: Spelt, fitted: Collection[str]) -> Spelt:
    """2.0 is the fit's 2, since programs add and drop that ending. Any other way to write its number is asked about."""
    by_number: dict[Decimal, list[str]] = {}
    for code in filter(_PLAIN_NUMBER.fullmatch, fitted):
        by_number.setdefault(Decimal(code), []).append(code)
    spellings = []
    for code in digits.spellings:
        alike = by_number.get(Decimal(code), []) if _PLAIN_NUMBER.fullmatch(code) else []
        if not alike or code in alike:
            spellings.append(code)
        elif len(alike) == 1 and re.sub(r"\.0*$", "", code) == re.sub(r"\.0*$", "", alike[0]):
            spellings.append(alike[0])
        else:
            raise InputError(
                f"{table.source}: {name} is {code} in {table.row(digits.first(digits.spellings == code)[1])}, where "
                f"the fit has {' and '.join(alike)}. If it is the same code, spell it as the fit does. If it is a "
                "new one, give it another name."
            )
    return Spelt(digits.codes, pd.Series(spellings, dtype="str"))


def _factorized(text: pd.Series) -> tuple[Array, pd.Series]:
    codes, distinct = pd.factorize(text)
    return codes, pd.Series(distinct)


def _as_written(column: Column, *more: Note) -> Column:
    assert column.readings.digits is not None
    digits = column.readings.digits
    by_size = sorted(digits.spellings.unique(), key=lambda code: (float(code), len(code), code))
    notes = (*(note for note in column.notes if not note.of_numbers), *more)
    labels = digits.text().astype(pd.CategoricalDtype(by_size))
    return Column(labels, notes, readings=Readings(markers=column.readings.markers))


def _with_markers(column: Column, keeping: Collection[str]) -> Column:
    markers = column.readings.markers
    if markers is None or not markers.spellings.isin(keeping).any():
        return column
    found = markers.text()
    is_kept = found.isin(keeping)
    labels = column.values.astype(object).map(level_name, na_action="ignore").astype("str").mask(is_kept, found)
    others = Spelt(*_factorized(found.mask(is_kept)))
    return Column(labels, column.notes, readings=Readings(markers=others if len(others.spellings) else None))
