"""The columns that `predict` adds to a table, and that table as CSV."""

import csv
import io
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from math import isnan

import numpy as np
import pandas as pd

from workbench.common.arrays import Array
from workbench.common.words import counted
from workbench.data import Table
from workbench.inference.uncertainty import Uncertainty
from workbench.prediction.saved_uncertainty import model_based, robust
from workbench.results.records.saved_fits import SavedFit

# A spreadsheet runs text that starts with one of these as a formula.
_FORMULA_SIGNS = ("=", "+", "-", "@", "＝")


@dataclass(frozen=True, eq=False)
class Prediction:
    """One predicted quantity, with its intervals, in the rows that have every input."""

    rows: Array  # their positions in the table
    columns: dict[str, Array]
    notes: list[str]
    lacking: str | None  # the other rows, in words


def column_names(fit: SavedFit, is_sampled: bool) -> list[str]:
    """Return the names of a prediction's columns. Robust intervals that nobody asked for stand beside the others."""
    names = ["mean", "low", "high"]
    if fit.sandwich and not fit.sandwich.asked:
        names += ["robust_low", "robust_high"]
    if is_sampled:
        names += ["posterior_mean", "posterior_low", "posterior_high"]
    return names


def at_mle(fit: SavedFit, curvature: Uncertainty, band: Callable[[Uncertainty], Array]) -> Array:
    """Return the columns up to the posterior's. `band` gives the mean and its two ends under an uncertainty."""
    by_sandwich = robust(fit, curvature)
    if by_sandwich is None or fit.is_at_barrier:
        return band(model_based(fit, curvature))
    robust_band = band(by_sandwich)
    if fit.sandwich and fit.sandwich.asked:
        return robust_band
    return np.vstack([band(curvature), robust_band[1:]])


def unseen_note(name: str, unseen: Array) -> str:
    """Return the note on the rows, given as a mask, whose group the fit never saw."""
    return (
        f"In {counted(unseen.sum(), 'row')}, {name} is a group that the fit never saw. It gets the population's value, "
        "with an effect of zero, and its intervals leave out how groups vary."
    )


def joined(table: Table, predictions: Mapping[str, Prediction]) -> tuple[pd.DataFrame, list[str]]:
    """Return the table with the predictions' columns, and the notes on them. A key is the suffix of those columns."""
    notes = []
    for prediction in predictions.values():
        if prediction.lacking:
            notes.append(f"Left empty: {prediction.lacking}.")
        notes += prediction.notes
    added = {
        name + suffix: pd.Series(values, prediction.rows, dtype=float)
        for suffix, prediction in predictions.items()
        for name, values in prediction.columns.items()
    }
    frame = table.frame.copy(deep=False)
    clashes = [name for name in added if name in frame.columns]
    for name in clashes:
        new_name = f"{name}_input"
        while new_name in frame.columns:
            new_name += "_"
        frame = frame.rename(columns={name: new_name})
        notes.append(f"The table's own column {name} is given as {new_name}.")
    for name, values in added.items():
        frame[name] = values
    if table.row_names is not None:
        frame.insert(0, "", table.row_names)
    return frame, list(dict.fromkeys(notes))


def as_csv(frame: pd.DataFrame) -> str:
    """Return the table as CSV, with numbers in full, and with no cell that a spreadsheet would run as a formula."""
    text = io.StringIO()
    plain = csv.writer(text, lineterminator="\n")
    quoting = csv.writer(text, quoting=csv.QUOTE_ALL, lineterminator="\n")
    columns = [[_cell(name), *_cells(column)] for name, column in frame.items()]
    for cells in zip(*columns, strict=True):
        # A spreadsheet might split the line at another separator, and so start a cell from the middle of a text.
        line = "".join(cells)
        writer = quoting if ";" in line or "\t" in line else plain
        writer.writerow(cells)
    return text.getvalue()


def _cells(column: pd.Series) -> list[str]:
    """Return a column's cells. Numbers skip the tests of `_cell`, which are slow over many rows."""
    if column.dtype == float:
        return ["" if isnan(value) else _number(value) for value in column.tolist()]
    return list(map(str if column.dtype == int else _cell, column.tolist()))


def _cell(value: object) -> str:
    if pd.isna(value):
        return ""
    if isinstance(value, float | np.floating):
        return _number(float(value))
    if isinstance(value, str) and value.lstrip().startswith(_FORMULA_SIGNS):
        return f"'{value}"  # to a spreadsheet, a leading apostrophe means "just text"
    return str(value)


def _number(value: float) -> str:
    return repr(value).removesuffix(".0")
