"""Count a regression's rows, observations and events, and the people, clusters or matched sets that they are in."""

import numpy as np
import pandas as pd

from workbench.common.arrays import Array, value_of_each_group
from workbench.formula.language.terms import term_label
from workbench.formula.regression import Regression
from workbench.results.records.base import extended
from workbench.results.records.descriptions import Units
from workbench.results.records.report_data import Tally
from workbench.results.records.time_results import IntervalCounts

# Weights look like a survey's only in a table of this many rows, and if their median and first decile are this large.
_LEAST_SURVEY_ROWS = 50
_LEAST_MEDIAN_WEIGHT = 30
_LEAST_FIRST_DECILE = 5
_CROSSED_SHARE = 0.8  # in a table of counts, more than this share of the rows have the predictors of another row


class UnitCounter:
    """Counts of any subset of a regression's rows.

    Attributes
    ----------
    groupings
        Each row's group, by the grouping's name, the finest first. One whose groups are single rows is left out.
    """

    def __init__(self, regression: Regression) -> None:
        self._sizes = regression.sizes
        self.groupings = _groupings(regression)
        # Where a weight says how often a whole matched set occurs, each set counts so many times.
        self._weighted_grouping = term_label(regression.formula.strata) if regression.weights_count_sets else None

    @property
    def coarsest_grouping(self) -> str | None:
        """The name of the grouping that holds the others, where they are nested."""
        return next(reversed(self.groupings), None)

    @property
    def clusters(self) -> Array | None:
        """Each row's group in the coarsest grouping, or None if the rows are independent."""
        return None if self.coarsest_grouping is None else self.groupings[self.coarsest_grouping]

    def count(self, is_in: Array) -> Units:
        """Return the numbers of the marked rows, of their observations, and of the groups that they are in."""
        units = Units(rows=int(is_in.sum()), observations=round(self._sizes[is_in].sum()))
        groups = {name: round(self.once_for_each(name, is_in).sum()) for name in self.groupings}
        return extended(units, groups=groups)

    def count_all(self) -> Units:
        """Return the counts of all the rows."""
        return self.count(np.ones(len(self._sizes), bool))

    def once_for_each(self, grouping: str, is_in: Array) -> Array:
        """Return how many groups each row stands for, if just one of the marked rows stands for each group."""
        codes = self.groupings[grouping]
        rows = np.flatnonzero(is_in)
        row_of_group = np.full(codes.max() + 1, -1)
        row_of_group[codes[rows]] = rows
        chosen = row_of_group[row_of_group >= 0]
        counts = np.zeros(len(codes))
        counts[chosen] = self._sizes[chosen] if grouping == self._weighted_grouping else 1.0
        return counts

    def grouping_with_one_value(self, column: pd.Series) -> str | None:
        """Return the finest grouping within each of whose groups the column is constant, if there is one."""
        if not self.groupings:
            return None
        values, _ = pd.factorize(column)
        for name, codes in self.groupings.items():
            if value_of_each_group(codes, values) is not None:
                return name
        return None


def events_of(regression: Regression) -> Array | None:
    """Return the number of events in each row, or None if the outcome is no event."""
    response = regression.response
    if response.intervals:
        return np.asarray(response.intervals.has_event * regression.units.counts)
    if not response.event and not response.follow_up:
        return None
    events = response.follow_up.is_event if response.follow_up else response.values
    return events * regression.units.counts


def interval_counts(regression: Regression) -> IntervalCounts | None:
    """Return how many observations have each kind of time, if the outcome has left or interval censoring."""
    intervals = regression.response.intervals
    if intervals is None:
        return None
    is_observed = regression.has_observed_outcome
    counts = {kind: regression.units.count(is_in & is_observed) for kind, is_in in intervals.kinds.items()}
    return IntervalCounts(**counts, end=regression.response.latest_time)


def tally(regression: Regression, units: UnitCounter, is_in: Array | None = None) -> Tally:
    """Return the events and the observations or the exposure, in the marked rows or in all.

    A row whose outcome was imputed is not counted.
    """
    is_in = regression.has_observed_outcome if is_in is None else is_in & regression.has_observed_outcome
    sizes = regression.sizes * is_in  # zero in the other rows
    events = events_of(regression)
    exposures = regression.exposures
    if exposures is not None:
        counts = Tally(
            total=float(sizes @ exposures), events=float(sizes @ regression.response.values), is_exposure=True
        )
    else:
        counts = Tally(total=float(sizes.sum()), events=None if events is None else float(events @ is_in))
    return extended(counts, groups=units.count(is_in).groups)


def _groupings(regression: Regression) -> dict[str, Array]:
    codes = {grouping.name: grouping.factor.codes for grouping in regression.groupings}
    cluster = regression.question.cluster
    # A survey's sampling units are no people with repeated rows, and its own record counts them.
    if cluster is not None and cluster not in codes and not regression.question.is_survey:
        codes[cluster], _ = pd.factorize(regression.variables.frame[cluster])
    if regression.kind.strata_are_matched_sets and regression.strata:
        codes[term_label(regression.formula.strata)] = regression.strata.codes
    group_counts = {name: groups.max() + 1 for name, groups in codes.items()}
    finest_first = sorted(codes, key=group_counts.__getitem__, reverse=True)
    return {name: codes[name] for name in finest_first if group_counts[name] < len(codes[name])}


def has_survey_like_weights(regression: Regression) -> bool:
    """Return whether the weights are large throughout, on rows that look like people and not like a table's cells."""
    weights = regression.weights
    if weights is None or len(weights) < _LEAST_SURVEY_ROWS or regression.weights_count_sets:
        return False
    if np.median(weights) < _LEAST_MEDIAN_WEIGHT or np.quantile(weights, 0.1) < _LEAST_FIRST_DECILE:
        return False
    return not _is_table_of_counts(regression)


def _is_table_of_counts(regression: Regression) -> bool:
    """Return whether each cell occurs once, and the same predictors mostly occur beside several outcomes."""
    cells = regression.variables.frame.drop(columns=regression.weight_column)
    if cells.duplicated().any():
        return False
    predictors = cells.drop(columns=regression.formula.outcome.columns, errors="ignore")
    return bool(predictors.empty or predictors.duplicated(keep=False).mean() > _CROSSED_SHARE)
