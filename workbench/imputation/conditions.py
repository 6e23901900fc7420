"""Decide what the model of an incomplete column may take as given.

The outcome enters by its likelihood, and so must not enter the column's model too. Follow-up that ends at the event is
part of the outcome: its length, and the rows that come after its first.
"""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from workbench.common.arrays import Array
from workbench.formula.regression import Regression

_RARE_REPEATS = 0.1  # of the rows with an event. If fewer have several, follow-up is taken to end at the first


def has_follow_up(regression: Regression) -> bool:
    """Return whether the outcome is an event at which a row's time, exposure or trials may have ended."""
    if regression.formula.is_timed:
        return True
    events = regression.response.values[regression.response.values > 0]
    has_exposure = regression.exposures is not None or (regression.offset is not None and regression.link == "cloglog")
    return (has_exposure or regression.response.trials is not None) and bool(np.mean(events > 1) < _RARE_REPEATS)


def given_amounts(regression: Regression) -> Iterator[Array]:
    """Yield what the likelihood takes as given, though it is no predictor. It may still tell of a missing value."""
    if regression.formula.is_timed or not has_follow_up(regression):
        if regression.offset is not None:
            yield regression.offset
        if regression.response.trials is not None:
            yield np.log(regression.response.trials)
    if regression.follow_up and regression.follow_up.start is not None:
        yield regression.follow_up.start


def given_rows(regression: Regression, unit_of_row: Array, clocks: Sequence[Array]) -> Array:
    """Return which rows describe their unit: all of them, unless they are successive stretches of follow-up.

    `clocks` are the columns that may put a unit's rows in the order of time.
    """
    follow_up = regression.follow_up
    if follow_up and follow_up.start is not None:
        return _begins_follow_up(unit_of_row, follow_up.start, follow_up.stop)

    has_event = regression.response.has_event
    if has_event is not None and not follow_up and np.bincount(unit_of_row, has_event).max() <= 1:
        for clock in (*clocks, np.arange(len(unit_of_row))):
            places = pd.Series(clock).groupby(unit_of_row).rank(method="min").to_numpy()
            is_last = places == np.bincount(unit_of_row)[unit_of_row]
            if is_last[has_event].all():
                return np.asarray(places == 1)
    return np.ones(len(unit_of_row), bool)


def _begins_follow_up(units: Array, starts: Array, stops: Array) -> Array:
    """Return which rows come first in a person's follow-up. A unit whose rows never overlap in time is one person."""
    rows = pd.DataFrame({"unit": units, "start": starts, "stop": stops}).sort_values("start")
    stop_before = rows.groupby("unit").stop.shift()
    is_person = ~(rows.start < stop_before).groupby(rows.unit).transform("any")
    continues = pd.MultiIndex.from_frame(rows[["unit", "start"]]).isin(pd.MultiIndex.from_frame(rows[["unit", "stop"]]))
    return np.asarray(stop_before.isna().where(is_person, ~continues).sort_index(), bool)
