"""This module reads a column whose source has given it a type: Parquet, a statistics package's file or a DataFrame.

The type is respected, so text stays text even if it is all digits. Numbers that were stored in fewer than 64 bits
become the shortest decimals that give them: widened bit for bit, a 32-bit 5.7 would be 5.6999998, and would fall below
a threshold of 5.7.
"""

from collections import Counter
from collections.abc import Mapping
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api.types import infer_dtype

from workbench.common.arrays import Array
from workbench.common.words import backticked, listing
from workbench.data.cells.column import Column, Doubt, Readings, level_name
from workbench.data.cells.doubts import DATES, DURATIONS, RowNamer
from workbench.data.cells.parsing import TextColumn
from workbench.data.cells.spelling import MISSING, as_text
from workbench.data.notes import Note

# The kinds of column, as pandas's `infer_dtype` names them.
_DATE_KINDS = ("datetime64", "datetime", "date", "time", "period")
_DURATION_KINDS = ("timedelta64", "timedelta")
_NUMBER_KINDS = ("integer", "floating", "mixed-integer-float", "decimal", "empty")

_POWERS_OF_TEN = np.array([float(10**power) for power in range(23)])
_IN_CACHE = 16_384  # numbers


def typed_column(name: str, values: pd.Series, name_row: RowNamer) -> Column:
    """Return a column of any pandas type as numbers, truth values or labels."""
    values = _widened(values)
    if isinstance(values.dtype, pd.CategoricalDtype):
        if infer_dtype(values.cat.categories) != "string":
            return Column(values)
        return TextColumn.of(name, values.astype("str"), name_row, held_as_text=True).as_categories(values)
    kind = infer_dtype(values)
    if pd.api.types.is_numeric_dtype(values) and kind != "decimal":
        return Column(values)
    if values.isna().all():
        return Column(pd.Series(np.nan, values.index))
    if kind == "boolean":
        return Column(values.astype("boolean" if values.hasnans else bool))
    if kind == "string":
        return TextColumn.of(name, values.astype("str"), name_row, held_as_text=True).as_labels()
    return _column_of_objects(name, values.astype(object), kind, name_row)


def _column_of_objects(name: str, objects: pd.Series, kind: str, name_row: RowNamer) -> Column:
    """Return a column of decimals, dates, bytes or a mixture of types, which is read through its text."""
    if kind == "bytes":
        objects = objects.map(lambda cell: cell.decode(errors="backslashreplace"), na_action="ignore")
    if kind in _NUMBER_KINDS or all(map(_is_number_or_missing, objects.dropna())):
        # Text keeps every digit of a long integer.
        digits = pd.Series([None if pd.isna(cell) else _digits(cell) for cell in objects], dtype="str")
        column = TextColumn.of(name, digits, name_row).infer_type(".")
        readings = Readings(missing_markers=column.readings.missing_markers)  # the spellings were ours, not the user's
        return Column(column.values, column.notes, column.doubt, readings)
    text = objects.map(as_text, na_action="ignore").astype("str")
    if kind in _DATE_KINDS:
        return _column_of_times(name, text.str.removesuffix(" 00:00:00"), DATES, name_row)
    if kind in _DURATION_KINDS:
        return _column_of_times(name, text, DURATIONS, name_row)
    return TextColumn.of(name, text, name_row, held_as_text=True).as_labels()


def _column_of_times(name: str, text: pd.Series, description: str, name_row: RowNamer) -> Column:
    first = int(np.argmax(text.notna()))
    return Column(text, doubt=Doubt(f"{name} has {text[first]!r} in {name_row(first)}: it holds {description}"))


def _is_number_or_missing(cell: object) -> bool:
    if isinstance(cell, str):
        return cell.strip() in MISSING
    return isinstance(cell, Real | Decimal) and not isinstance(cell, bool | np.timedelta64)


def _digits(cell: object) -> str:
    if not isinstance(cell, Decimal):
        return as_text(cell)
    if cell.is_finite() and cell == int(cell):
        return str(int(cell))
    return as_text(float(cell))


def _widened(values: pd.Series) -> pd.Series:
    """Return a column of 16- or 32-bit floats, or of such categories, in 64 bits. Any other is returned as it is."""
    dtype = values.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        categories = pd.Series(dtype.categories)
        if categories.dtype.kind != "f":
            return values
        return values.cat.rename_categories(_widened(categories).array)
    if dtype.kind != "f":
        return values
    byte_count = values.iloc[:0].to_numpy().itemsize  # not every pandas type states it
    if byte_count >= 8:
        return values
    return pd.Series(shortest_decimals(values.to_numpy(f"f{byte_count}", na_value=np.nan)), values.index)


def shortest_decimals(numbers: Array) -> Array:
    """Return 16- or 32-bit floats in 64 bits, each as the shortest decimal that gives it."""
    if numbers.dtype == np.float16:
        codes, distinct = pd.factorize(numbers.astype(np.float32), use_na_sentinel=False)
        return np.asarray(distinct.astype(np.float16).astype(str).astype(float)[codes])
    blocks = np.array_split(numbers.astype(np.float32), 1 + len(numbers) // _IN_CACHE)
    return np.concatenate(list(map(_rounded_until_the_same, blocks)))


@np.errstate(all="ignore")
def _rounded_until_the_same(numbers: Array) -> Array:
    """Round to 9 digits, which always give the number, and then to each fewer that does. Printing is far slower."""
    exact = numbers.astype(float)
    places = 8 - np.floor(np.log10(np.abs(exact)))
    # Otherwise a power of ten is not exact, or the number has nearer neighbours on one side than on the other.
    is_usual = (places >= 3) & (places <= 22) & (np.abs(np.frexp(numbers)[0]) != 0.5)
    scale = _POWERS_OF_TEN[np.where(is_usual, places, 3).astype(int)]
    shortest = np.rint(exact * scale) / scale
    for _ in range(3):  # a decimal of under 6 digits is also one of 6
        scale /= 10
        rounded = np.rint(exact * scale) / scale
        shortest = np.where(rounded.astype(np.float32) == numbers, rounded, shortest)
    is_whole = (numbers == np.rint(numbers)) & (np.abs(numbers) <= 2**24)
    (unusual,) = np.nonzero(~(is_usual | is_whole | np.isnan(numbers)))
    shortest[unusual] = pa.array(numbers[unusual]).cast(pa.large_string()).cast(pa.float64()).to_numpy()
    return np.where(is_whole, exact, shortest)


def labelled_column(name: str, codes: pd.Series, value_labels: Mapping[Any, str], name_row: RowNamer) -> Column:
    """Return a column that has value labels as a factor, whose levels keep the order of their codes.

    If only some numeric codes have labels, the column stays numeric and is in doubt.
    """
    present = sorted(code for code in codes.dropna().unique().tolist() if code != "")
    tidy_labels = {code: " ".join(value_labels.get(code, "").split()) for code in present}
    labelled = [code for code in present if tidy_labels[code]]
    if not labelled:
        return typed_column(name, codes, name_row)
    levels, notes = _distinct_levels(name, tidy_labels)
    factor = codes.map(levels).astype(pd.CategoricalDtype(list(levels.values()), ordered=True))
    if not pd.api.types.is_numeric_dtype(codes):
        return Column(factor, notes)
    if len(labelled) == len(present):
        return Column(factor, notes, readings=Readings(numbers=codes))
    # The labels may name the ends of a scale, or a code such as 99 that is no amount at all.
    examples = listing((f"{level_name(code)} is {value_labels[code]!r}" for code in labelled), 4)
    doubt = Doubt(
        f"{name} has labels for only some of its values: {examples}. If such a code stands for no answer, declare it "
        f"missing. If all are amounts, write as.numeric({backticked(name)})."
    )
    return Column(codes, notes, doubt, Readings(numbers=codes, labels=factor))


def _distinct_levels[Code](name: str, labels: dict[Code, str]) -> tuple[dict[Code, str], tuple[Note, ...]]:
    """Return a distinct level for each code, and a note if some codes shared a label."""
    levels = {code: label or level_name(code) for code, label in labels.items()}
    uses = Counter(level.casefold() for level in levels.values())
    kept_apart = {code: f"{level} ({level_name(code)})" for code, level in levels.items() if uses[level.casefold()] > 1}
    if not kept_apart:
        return levels, ()
    text = "codes that share a label were kept apart"
    return levels | kept_apart, (Note(f"{text}: {listing(kept_apart.values())}.", name, unquoted=f"{text}."),)
