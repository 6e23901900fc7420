"""Which rows of a table a set of formulas can use."""

import numpy as np

from workbench.arrays import Array
from workbench.tables import Table
from workbench.words import counted, listing


def complete_rows(table: Table, columns: list[str]) -> tuple[Array, str | None]:
    """Whether each row has all these columns and, if some do not, a sentence on them."""
    complete, gaps = np.ones(len(table.frame), bool), {}
    for name in columns:
        if (missing := table.frame[name].isna().to_numpy()).any():
            complete, gaps[name] = complete & ~missing, int(missing.sum())
    if not gaps:
        return complete, None
    lacking = np.flatnonzero(~complete)
    rows = listing((table.row(int(position)).removeprefix("row ") for position in lacking[:6]), 7) + ", …" * (
        len(lacking) > 6
    )
    return (
        complete,
        f"{counted(len(lacking), 'row')} ({rows}) with no value in "
        f"{listing((f'{n} ({c:,})' for n, c in gaps.items()), last='or')}",
    )
