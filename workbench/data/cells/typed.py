"""Columns of a source that has types of its own: Parquet, a statistics file or a DataFrame.

Numbers that were stored in fewer than 64 bits, as the shortest decimals that give them.

Widened bit for bit, a 32-bit 5.7 is 5.6999998, which falls below a threshold of 5.7.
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
from workbench.common.words import listing, written
from workbench.data.cells.column import Column, Doubt, Readings, level_name
from workbench.data.cells.doubts import DATES, DURATIONS, Where
from workbench.data.cells.parsing import Cells
from workbench.data.cells.spelling import MISSING, as_text
from workbench.data.notes import Note

_MOST_DECIMALS = 22  # higher powers of ten are not exact


def widened(values: pd.Series) -> pd.Series:
    """A column of 16- or 32-bit floats, or of such categories, in 64 bits. Any other is returned as it is."""
    dtype = values.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        categories = pd.Series(dtype.categories)
        return values.cat.rename_categories(widened(categories).array) if categories.dtype.kind == "f" else values
    if dtype.kind != "f" or (size := values.iloc[:0].to_numpy().itemsize) >= 8:
        return values
    return pd.Series(shortest_decimals(values.to_numpy(f"f{size}", na_value=np.nan)), values.index)


def shortest_decimals(numbers: Array) -> Array:
    """Of 16- or 32-bit floats. Each distinct value is printed and read again."""
    codes, distinct = pd.factorize(numbers.astype(np.float32), use_na_sentinel=False)
    if numbers.dtype == np.float16:  # which Arrow prints in full
        return np.asarray(distinct.astype(np.float16).astype(str).astype(float)[codes])
    return np.asarray(pa.array(distinct).cast(pa.large_string()).cast(pa.float64()).to_numpy()[codes])


def untruncated(numbers: Array, length: int) -> Array:
    """Of a SAS column of `length` bytes, which holds each double with its last bytes cut off."""
    codes, distinct = pd.factorize(numbers, use_na_sentinel=False)
    sizes = np.abs(distinct)
    beyond = sizes + np.spacing(sizes) * 256.0 ** (8 - length)
    pending = np.flatnonzero(sizes > np.floor(sizes))
    for decimals in range(1, _MOST_DECIMALS + 1):
        rounded_up = np.ceil(sizes[pending] * 10.0**decimals) / 10.0**decimals
        fits = rounded_up < beyond[pending]
        sizes[pending[fits]] = rounded_up[fits]
        pending = pending[~fits]
    return np.asarray(np.copysign(sizes, distinct)[codes])


_TIMES = dict.fromkeys(("datetime64", "datetime", "date", "time", "period"), DATES)
_TIMES |= dict.fromkeys(("timedelta64", "timedelta"), DURATIONS)
_NUMBERS = ("integer", "floating", "mixed-integer-float", "decimal", "empty")


def typed_column(name: str, values: pd.Series, where: Where) -> Column:
    values = widened(values)
    if isinstance(values.dtype, pd.CategoricalDtype):
        if infer_dtype(values.cat.categories) != "string":
            return Column(values)
        return Cells.of(name, values.astype("str"), where, held_as_text=True).categories(values)
    kind = infer_dtype(values)
    if pd.api.types.is_numeric_dtype(values) and kind != "decimal":
        return Column(values)
    if values.isna().all():
        return Column(pd.Series(np.nan, values.index))
    if kind == "boolean":
        return Column(values.astype("boolean" if values.hasnans else bool))
    if kind == "string":
        return Cells.of(name, values.astype("str"), where, held_as_text=True).text()
    objects = values.astype(object)
    if kind == "bytes":
        objects = objects.map(lambda cell: cell.decode(errors="backslashreplace"), na_action="ignore")
    if kind in _NUMBERS or all(map(_is_number_or_marker, objects.dropna())):
        # Through text, which keeps every digit of a long integer.
        digits = pd.Series([None if pd.isna(cell) else _digits(cell) for cell in objects], dtype="str")
        column = Cells.of(name, digits, where).typed(".")
        return Column(column.values, column.notes, column.doubt, Readings(markers=column.readings.markers))
    text = objects.map(as_text, na_action="ignore").astype("str")
    if kind in _TIMES:
        if _TIMES[kind] == DATES:
            text = text.str.removesuffix(" 00:00:00")
        position = int(np.argmax(text.notna()))
        return Column(text, doubt=Doubt(f"{name} has {text[position]!r} in {where(position)}: it holds {_TIMES[kind]}"))
    return Cells.of(name, text, where, held_as_text=True).text()


def _is_number_or_marker(cell: object) -> bool:
    if isinstance(cell, str):
        return cell.strip() in MISSING
    return isinstance(cell, Real | Decimal) and not isinstance(cell, bool | np.timedelta64)


def _digits(cell: Any) -> str:
    if isinstance(cell, Decimal):
        return str(int(cell)) if cell.is_finite() and cell == int(cell) else as_text(float(cell))
    return as_text(cell)


def labelled_column(name: str, codes: pd.Series, labels: Mapping[Any, str], where: Where) -> Column:
    """A column with value labels, which keep the order of their codes."""
    present = sorted(code for code in codes.dropna().unique().tolist() if code != "")
    names = {code: " ".join(labels.get(code, "").split()) for code in present}
    labelled = [code for code in present if names[code]]
    if not labelled:
        return typed_column(name, codes, where)
    names = {code: label or level_name(code) for code, label in names.items()}
    uses = Counter(label.casefold() for label in names.values())
    shared = {code: f"{label} ({level_name(code)})" for code, label in names.items() if uses[label.casefold()] > 1}
    names |= shared
    notes = []
    if shared:
        text = "codes that share a label were kept apart"
        notes.append(Note(f"{text}: {listing(shared.values())}.", name, unquoted=f"{text}."))
    as_labels = codes.map(names).astype(pd.CategoricalDtype(list(names.values()), ordered=True))
    if not pd.api.types.is_numeric_dtype(codes):
        return Column(as_labels, tuple(notes))
    if len(labelled) == len(present):
        return Column(as_labels, tuple(notes), readings=Readings(numbers=codes))
    # The labels may name the ends of a scale, or a code such as 99 that is no amount at all.
    examples = listing((f"{level_name(code)} is {labels[code]!r}" for code in labelled), 4)
    doubt = Doubt(
        f"{name} has labels for only some of its values: {examples}. If such a code stands for no answer, declare it "
        f"missing. If all are amounts, write as.numeric({written(name)})."
    )
    return Column(codes, tuple(notes), doubt, Readings(numbers=codes, labels=as_labels))
