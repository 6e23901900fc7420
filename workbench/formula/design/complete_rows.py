"""Which rows of a table a set of formulas can use."""

import numpy as np
import pandas as pd

from workbench.common.arrays import Array
from workbench.common.errors import InputError
from workbench.common.words import counted, listing
from workbench.data import Table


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


def frequencies(table: Table, name: str, used: Array) -> Array:
    weights = np.asarray(pd.to_numeric(table.frame[name], errors="coerce").to_numpy(float, na_value=np.nan))
    if (bad := used & ~((weights >= 0) & (np.nan_to_num(weights) % 1 == 0) & (weights < 2**53))).any():
        position = int(np.argmax(bad))
        raise InputError(
            f"--weights are frequencies, so whole numbers from 0 up, "
            f"but {name} is {table.frame[name].iloc[position]} in "
            f"{table.row(position)}. Survey and precision weights are not supported."
        )
    return weights
