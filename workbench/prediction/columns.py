"""The columns that `predict` adds to a table, and that table as CSV."""

import csv
import io
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from workbench.arrays import Array
from workbench.levels import equal_tails
from workbench.tables import Table
from workbench.words import counted

AT_MLE = ("mean", "low", "high")
FROM_POSTERIOR = ("posterior_mean", "posterior_low", "posterior_high")
_CELLS = 4_000_000  # rows × draws at a time


@dataclass(frozen=True, eq=False)
class Prediction:
    """For the rows that have every input."""

    rows: Array
    at_mle: Array
    posterior: Array | None
    notes: list[str]


def unseen_note(name: str, unseen: Array) -> str:
    return (
        f"In {counted(unseen.sum(), 'row')}, {name} is a group that the fit never saw. It gets the population's value, "
        "with an effect of zero, and its intervals leave out how groups vary."
    )


def summarised(means_of: Callable[[slice], Array], count: int, draws: int, level: float) -> Array:
    """`means_of` gives, for some rows, the mean under each draw."""
    step, found = max(1, _CELLS // draws), np.empty((3, count))
    for rows in (slice(start, start + step) for start in range(0, count, step)):
        means = means_of(rows)
        found[:, rows] = means.mean(axis=1), *np.quantile(means, equal_tails(level), axis=1)
    return found


def joined(table: Table, predictions: Mapping[str, Prediction]) -> tuple[pd.DataFrame, list[str]]:
    """The predictions are of the same rows, and each is given by what follows its columns' names."""
    frame, notes = table.frame.copy(deep=False), list(dict.fromkeys(n for p in predictions.values() for n in p.notes))
    added: dict[str, Array] = {}
    for suffix, prediction in predictions.items():
        for names, figures in ((AT_MLE, prediction.at_mle), (FROM_POSTERIOR, prediction.posterior)):
            added |= {} if figures is None else {name + suffix: v for name, v in zip(names, figures, strict=True)}
    for name in [name for name in added if name in frame.columns]:
        other = f"{name}_input"
        while other in frame.columns:
            other += "_"
        frame = frame.rename(columns={name: other})
        notes.append(f"The table's own column {name} is given as {other}.")
    for name, values in added.items():
        frame[name] = pd.Series(values, prediction.rows, dtype=float)
    if table.row_names is not None:
        frame.insert(0, "", table.row_names)
    return frame, notes


def _cell(value: object) -> str:
    if pd.isna(value):
        return ""
    if isinstance(value, float | np.floating):
        return repr(float(value)).removesuffix(".0")
    # A spreadsheet runs text that starts like this, and takes a leading apostrophe to mean "just text".
    is_risky = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@", "＝"))
    return f"'{value}" if is_risky else str(value)


def as_csv(frame: pd.DataFrame) -> str:
    text = io.StringIO()
    plain, quoting = csv.writer(text, lineterminator="\n"), csv.writer(text, quoting=csv.QUOTE_ALL, lineterminator="\n")
    # Text is quoted where it holds any separator that a spreadsheet might split on, and so start a cell from.
    for row in (frame.columns, *frame.itertuples(index=False)):
        cells = [_cell(value) for value in row]
        (quoting if any(";" in cell or "\t" in cell for cell in cells) else plain).writerow(cells)
    return text.getvalue()
