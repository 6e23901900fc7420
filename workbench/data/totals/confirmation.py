"""The question about a row that may be no observation, and the column in which a user answers it."""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from workbench.common.arrays import Array
from workbench.common.errors import InputError
from workbench.common.words import listing

KEEP = "keep_row"


def vouched_for(marks: pd.Series) -> Array:
    """The positions of the rows that a column called `KEEP` marks as observations."""
    text = marks.astype("str").fillna("").str.strip().str.lower()
    return np.flatnonzero(~text.isin(["", "no", "false", "0", "0.0"]))


def quoted_cells(cells: Iterable[str]) -> str:
    return listing((repr(cell[:40]) for cell in cells if cell), 4)


def question(source: str, rows: Sequence[object], quotation: str, what: str) -> InputError:
    """The error that names these rows, what they may be, and both ways out."""
    subject = f"{'Row' if len(rows) == 1 else 'Rows'} {listing(rows)} of {source}"
    if quotation:
        subject += f" ({quotation})"
    return InputError(
        f"{subject} may be {what}, and no observation. Delete any such row. To keep one that is an observation, "
        f"add a column called {KEEP}, with yes in that row."
    )
