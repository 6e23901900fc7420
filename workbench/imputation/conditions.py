"""Decide what the model of an incomplete column may take as given.

The outcome enters by its likelihood, and so must not enter the column's model too. Follow-up that ends at the event is
part of the outcome: its length, and the rows that come after its first.
"""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from workbench.common.arrays import Array
from workbench.formula.regression import Regression


def given_amounts(regression: Regression) -> Iterator[Array]:
    """Yield what the likelihood takes as given, though it is no predictor. It may still tell of a missing value."""
    may_end_at_event = regression.response.values.max() <= 1
    if regression.offset is not None and not (regression.exposures is not None and may_end_at_event):
        yield regression.offset
    if regression.response.trials is not None and not may_end_at_event:
        yield np.log(regression.response.trials)
    if regression.follow_up and regression.follow_up.start is not None:
        yield regression.follow_up.start


def given_rows(regression: Regression, unit_of_row: Array, clocks: Sequence[Array]) -> Array:
    """Return which rows describe their unit: all of them, unless they are successive stretches of follow-up.

    `clocks` are the columns that may put a unit's rows in the order of time.
    """
    follow_up = regression.follow_up
    if follow_up and follow_up.start is not None:
        starts, stops = (pd.MultiIndex.from_arrays([unit_of_row, times]) for times in (follow_up.start, follow_up.stop))
        return np.asarray(~starts.isin(stops))

    has_event = regression.response.has_event
    if has_event is not None and not follow_up and np.bincount(unit_of_row, has_event).max() <= 1:
        for clock in (*clocks, np.arange(len(unit_of_row))):
            places = pd.Series(clock).groupby(unit_of_row).rank(method="min").to_numpy()
            is_last = places == np.bincount(unit_of_row)[unit_of_row]
            if is_last[has_event].all():
                return np.asarray(places == 1)
    return np.ones(len(unit_of_row), bool)
