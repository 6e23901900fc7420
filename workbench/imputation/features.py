"""The other predictors, as the model of an incomplete column sees them. Each feature has about the spread of 1.

An amount is a feature as it stands and, if it is skewed, as its normal score too. A label gives a feature for each
level. One that has many levels, or few units in each, instead gives the mean of the column among the other units of the
same level, which does the work of a random effect.
"""

from collections.abc import Callable, Mapping, Sequence
from copy import copy
from functools import partial
from typing import Self

import numpy as np
from scipy.special import ndtri

from workbench.common.arrays import Array, Matrix
from workbench.imputation.columns import IncompleteColumn
from workbench.likelihood.term import summing_matrix

type Encoder = Callable[[Array], Array]  # from some rows' values to their features, with the rows on the last axis

_MOST_LEVELS = 25  # that each get a feature
_LEAST_UNITS_IN_GROUP = 10  # on average, for each group to get a feature
_SKEWED = 1.0
_SCORED_QUANTILES = 101


class Features:
    """The features of a table's rows, which follow its imputed values.

    Parameters
    ----------
    columns
        The incomplete ones. Each is to be given its values by `update`.
    amounts, labels, groupings
        The complete predictors' values or codes, and the codes of the rows' groups.
    given_rows
        For each column whose units are groups, the rows over which a unit's features are averaged.
    """

    def __init__(
        self,
        columns: Sequence[IncompleteColumn],
        amounts: Sequence[Array],
        labels: Sequence[Array],
        groupings: Sequence[Array],
        given_rows: Mapping[str, Array],
    ) -> None:
        blocks = [np.ones((1, len(columns[0].unit_of_row))), *(_amount_encoder(each)(each) for each in amounts)]
        blocks += [_level_encoder(codes.max() + 1)(codes) for codes in labels if codes.max() < _MOST_LEVELS]
        groupings = [*groupings, *(codes for codes in labels if codes.max() >= _MOST_LEVELS)]

        self._encoders = {column.name: _encoder_of(column) for column in columns}
        self._own: dict[str, slice] = {}
        for column in columns:
            start = sum(map(len, blocks))
            blocks.append(self._encoders[column.name](column.completed(column.observed[:1])[column.unit_of_row]))
            self._own[column.name] = slice(start, start + len(blocks[-1]))
        self._by_row = np.vstack(blocks)
        self._of_groups = {column.name: [_of_groups(column, groups) for groups in groupings] for column in columns}
        self._averaging = {each.name: _averaging(each, given_rows[each.name]) for each in columns if each.grouping}

    def copy(self) -> Self:
        """Return features that can change on their own."""
        other = copy(self)
        other._by_row = self._by_row.copy()
        return other

    def update(self, column: IncompleteColumn, imputed: Array) -> None:
        """Follow the new values of the units that lack a column."""
        encoded = self._encoders[column.name](np.repeat(imputed, column.missing_sizes))
        self._by_row[self._own[column.name], column.missing_rows] = encoded

    def for_model_of(self, column: IncompleteColumn) -> Array:
        """Return the features of a column's units, without its own. The first is the constant."""
        own = self._own[column.name]
        others = [self._by_row[: own.start], self._by_row[own.stop :]]
        if column.grouping:
            others = [(self._averaging[column.name] @ part.T).T for part in others]
        return np.vstack([*others, *self._of_groups[column.name]])


def _averaging(column: IncompleteColumn, is_given: Array) -> Matrix:
    """Return the matrix that takes each unit's mean over its marked rows."""
    return summing_matrix(column.unit_of_row) * is_given / np.bincount(column.unit_of_row, is_given)[:, None]


def skewness(values: Array) -> float:
    """Return the third standardised moment."""
    return float(np.mean(((values - values.mean()) / values.std()) ** 3))


def _level_encoder(count: int) -> Encoder:
    """Return the encoder of a factor's codes. All of three or more levels get a feature, so none is a reference."""
    return partial(_indicators, np.arange(count) if count > 2 else np.arange(1, count))


def _indicators(levels: Array, codes: Array) -> Array:
    return np.asarray(codes == levels[:, None], float)


def _amount_encoder(observed: Array) -> Encoder:
    """Return the encoder of a number that has these values."""
    centre, spread = observed.mean(), observed.std() or 1.0
    if not np.ptp(observed) or abs(skewness(observed)) < _SKEWED:
        return partial(_standardised, centre, spread)
    knots = np.unique(np.quantile(observed, np.linspace(0, 1, _SCORED_QUANTILES), method="nearest"))
    ordered = np.sort(observed)
    mid_ranks = (np.searchsorted(ordered, knots, "left") + np.searchsorted(ordered, knots, "right")) / 2
    return partial(_with_normal_score, centre, spread, knots, ndtri(mid_ranks / len(ordered)))


def _standardised(centre: float, spread: float, values: Array) -> Array:
    return np.asarray((values[None] - centre) / spread)


def _with_normal_score(centre: float, spread: float, knots: Array, scores: Array, values: Array) -> Array:
    return np.vstack([_standardised(centre, spread, values), np.interp(values, knots, scores)])


def _encoder_of(column: IncompleteColumn) -> Encoder:
    return _amount_encoder(column.observed) if column.levels is None else _level_encoder(len(column.levels))


def _of_groups(column: IncompleteColumn, groups: Array) -> Array:
    """Return the features that some groups give a column's units. There are none if a unit spans groups."""
    group_of_unit = np.zeros(len(column.values), int)
    group_of_unit[column.unit_of_row] = groups
    count = groups.max() + 1
    if count >= len(column.values) or (group_of_unit[column.unit_of_row] != groups).any():
        return np.empty((0, len(column.values)))
    if count <= _MOST_LEVELS and len(column.observed) >= _LEAST_UNITS_IN_GROUP * count:
        return _level_encoder(count)(group_of_unit)
    return _neighbours_means(column, group_of_unit)


def _neighbours_means(column: IncompleteColumn, group_of_unit: Array) -> Array:
    """Return, for each unit, the mean features of the column among the other observed units of its group.

    They are shrunk toward the mean of all units, as random effects are, by the ratio of the variances within and
    between the groups.
    """
    is_known = ~np.isnan(column.values)
    sizes = np.bincount(group_of_unit, is_known)
    means = []
    for feature in _encoder_of(column)(column.observed):
        own = np.zeros(len(column.values))
        own[is_known] = feature - feature.mean()
        totals = np.bincount(group_of_unit, own)
        others = sizes[group_of_unit] - is_known
        means.append((totals[group_of_unit] - own) / (others + _variance_ratio(float(own @ own), totals, sizes)))
    return np.array(means)


def _variance_ratio(sum_of_squares: float, totals: Array, sizes: Array) -> float:
    """Return the variance within groups over that between them, from the mean product of two values of one group."""
    pairs = sizes @ (sizes - 1)
    if not pairs or not sum_of_squares:
        return 1.0
    correlation = (totals @ totals - sum_of_squares) / pairs / (sum_of_squares / sizes.sum())
    return float(1 / np.clip(correlation, 0.01, 0.99) - 1)
