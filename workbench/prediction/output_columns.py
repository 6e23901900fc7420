"""The columns that `predict` adds to a table, and that table as CSV."""

import csv
import io
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from workbench.common.arrays import Array
from workbench.common.words import counted
from workbench.data import Table
from workbench.inference.uncertainty import Uncertainty
from workbench.prediction.saved_uncertainty import model_based, robust
from workbench.results.records.saved_fits import SavedFit


@dataclass(frozen=True, eq=False)
class Prediction:
    """For the rows that have every input."""

    rows: Array
    columns: dict[str, Array]
    notes: list[str]
    lacking: str | None  # the other rows, in words


def column_names(fit: SavedFit, is_sampled: bool) -> list[str]:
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
    return (
        f"In {counted(unseen.sum(), 'row')}, {name} is a group that the fit never saw. It gets the population's value, "
        "with an effect of zero, and its intervals leave out how groups vary."
    )


def joined(table: Table, predictions: Mapping[str, Prediction]) -> tuple[pd.DataFrame, list[str]]:
    """Each prediction is given by what follows its columns' names."""
    frame, notes = table.frame.copy(deep=False), list[str]()
    for prediction in predictions.values():
        notes += [f"Left empty: {prediction.lacking}."] * bool(prediction.lacking) + prediction.notes
    added = {
        name + suffix: pd.Series(values, prediction.rows, dtype=float)
        for suffix, prediction in predictions.items()
        for name, values in prediction.columns.items()
    }
    for name in [name for name in added if name in frame.columns]:
        other = f"{name}_input"
        while other in frame.columns:
            other += "_"
        frame = frame.rename(columns={name: other})
        notes.append(f"The table's own column {name} is given as {other}.")
    for name, values in added.items():
        frame[name] = values
    if table.row_names is not None:
        frame.insert(0, "", table.row_names)
    return frame, list(dict.fromkeys(notes))


def _cell(value: object) -> str:
    if pd.isna(value):
        return ""
    if isinstance(value, float | np.floating):
        return _number(float(value))
    # A spreadsheet runs text that starts like this, and takes a leading apostrophe to mean "just text".
    is_risky = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@", "＝"))
    return f"'{value}" if is_risky else str(value)


def _cells(column: pd.Series) -> list[str]:
    if column.dtype == float:
        return [_number(value) if value == value else "" for value in column.tolist()]
    return list(map(str if column.dtype == int else _cell, column.tolist()))


def _number(value: float) -> str:
    return repr(value).removesuffix(".0")


def as_csv(frame: pd.DataFrame) -> str:
    text = io.StringIO()
    plain, quoting = csv.writer(text, lineterminator="\n"), csv.writer(text, quoting=csv.QUOTE_ALL, lineterminator="\n")
    # Text is quoted where it holds any separator that a spreadsheet might split on, and so start a cell from.
    columns = [[_cell(name), *_cells(column)] for name, column in frame.items()]
    for cells in zip(*columns, strict=True):
        (quoting if ";" in (joined := "".join(cells)) or "\t" in joined else plain).writerow(cells)
    return text.getvalue()
