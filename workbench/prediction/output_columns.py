"""The columns that `predict` adds to a table, and that table as CSV."""

import csv
import io
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import chain

import numpy as np
import pandas as pd
import pyarrow

from workbench.common.arrays import Array
from workbench.common.words import counted, terminal_safe
from workbench.data import Table
from workbench.inference.uncertainty import Uncertainty
from workbench.prediction.saved_uncertainty import model_based, robust
from workbench.results.records.saved_fits import SavedFit

# A spreadsheet runs text that starts with one of these as a formula.
_FORMULA_SIGNS = ("=", "+", "-", "@", "＝")
_LEAST_WITH_EXPONENT = 1e10  # as Arrow prints it, which would disguise a long code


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


def notes_on_rows(predictions: Mapping[str, Prediction]) -> list[str]:
    """Return what is to be said of the rows that were left empty, or are unlike those that were fitted."""
    notes = []
    for prediction in predictions.values():
        if prediction.lacking:
            notes.append(f"Left empty: {prediction.lacking}.")
        notes += prediction.notes
    return list(dict.fromkeys(notes))


def joined(table: Table, predictions: Mapping[str, Prediction]) -> tuple[pd.DataFrame, list[str]]:
    """Return the table with the predictions' columns, and notes on any renamed. A key is those columns' suffix."""
    notes = []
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
    return frame, notes


def as_csv(frame: pd.DataFrame, with_header: bool = True) -> str:
    """Return the table as CSV, with numbers in full, and with no cell that a spreadsheet or a terminal would act on."""
    text = io.StringIO()
    plain = csv.writer(text, lineterminator="\n")
    quoting = csv.writer(text, quoting=csv.QUOTE_ALL, lineterminator="\n")
    columns = [_cells(column) for _, column in frame.items()]
    header = [[_cell(name) for name in frame.columns]] if with_header else []
    for cells in chain(header, zip(*columns, strict=True)):
        line = ",".join(cells)
        if ";" in line or "\t" in line:  # a spreadsheet might split it there, and start a cell in the middle of a text
            quoting.writerow(cells)
        elif line.count(",") >= len(cells) or '"' in line or "\n" in line:
            plain.writerow(cells)
        else:  # several times as quick
            text.write(f"{line}\n")
    return text.getvalue()


def _cells(column: pd.Series) -> list[str]:
    """Return a column's cells. Numbers skip the tests of `_cell`, which are slow over many rows."""
    if column.dtype == int or (column.dtype == float and not (column.abs() >= _LEAST_WITH_EXPONENT).any()):
        return list(pyarrow.array(column).cast(pyarrow.string()).fill_null("").to_numpy(zero_copy_only=False))
    codes, values = pd.factorize(column, use_na_sentinel=False)
    return list(np.array(list(map(_cell, values.tolist())), object)[codes])


def _cell(value: object) -> str:
    if pd.isna(value):
        return ""
    if isinstance(value, float | np.floating):
        return repr(float(value)).removesuffix(".0")
    if isinstance(value, str) and value.lstrip().startswith(_FORMULA_SIGNS):
        value = f"'{value}"  # to a spreadsheet, a leading apostrophe means "just text"
    return terminal_safe(str(value))
