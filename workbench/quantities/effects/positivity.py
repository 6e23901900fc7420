"""Check positivity: that every kind of row could have had each of the values that an effect compares.

Where some kind of row never has one of the values, its outcome under that value is an extrapolation. The other columns
are examined one at a time. Of a column of labels, the levels in which the value never occurs are found. Of an amount,
the rows that lie outside its range among those with the value are. Imputed values take no part.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from workbench.common.arrays import Array
from workbench.fitting.derived.exposures import Exposure
from workbench.formula.language.usage import columns_of
from workbench.formula.meaning.inputs import inputs_of
from workbench.formula.regression import Regression
from workbench.quantities.mean_surface import columns_in_terms
from workbench.results.records.effect_results import Unexposed

_BY_CHANCE = 0.001  # a gap that is less likely than this is not put down to chance
# Levels that lack the value are reported, chance or not, if they hold this share of the observations and this many.
_LEAST_SHARE_IN_LEVELS = 0.05
_LEAST_COUNT_IN_LEVELS = 5
_LEAST_SHARE_BEYOND_RANGE = 0.1
_MOST_NAMED_LEVELS = 8
_MOST_REPORTED = 3


def unexposed_rows(regression: Regression, exposure: Exposure) -> tuple[Unexposed, ...]:
    """Return the largest sets of rows, each defined by one other column, in which a compared value never occurs."""
    if exposure.is_amount:
        return ()
    largest_first = sorted(_unexposed(regression, exposure), key=lambda rows: -rows.share)
    return tuple(largest_first[:_MOST_REPORTED])


def _unexposed(regression: Regression, exposure: Exposure) -> Iterator[Unexposed]:
    formula = regression.formula
    frame = regression.variables.frame
    strata = [node for node in formula.predictors if node.text == "strata"]
    group_columns = set(columns_of((*formula.groups, *strata)))
    other_columns = (columns_in_terms(formula) | group_columns) - {exposure.column}
    has_value = {level: (frame[exposure.column] == value).to_numpy(bool) for level, value in exposure.values.items()}
    for item in inputs_of(regression, frame, regression.weights):
        if item.name not in other_columns:
            continue
        is_observed = regression.is_observed([exposure.column, item.name])
        column, sizes = frame[item.name][is_observed], regression.sizes[is_observed]
        codes = pd.Index(item.values).get_indexer(column) if item.labels else None
        labels = [] if item.name in group_columns else item.labels  # a group's label may be an identifier
        for level, in_all_rows in has_value.items():
            is_exposed = in_all_rows[is_observed]
            if not is_exposed.any():
                continue
            if codes is None:
                rows = _beyond_range(level, item.name, column.to_numpy(float), is_exposed, sizes)
            else:
                rows = _in_levels_without_value(level, item.name, codes, labels, is_exposed, sizes)
            if rows:
                yield rows


def _in_levels_without_value(
    level: str, column: str, codes: Array, labels: list[str], is_exposed: Array, sizes: Array
) -> Unexposed | None:
    """Return the rows in the column's levels that have no exposed row, unless they are few and chance explains them."""
    totals = np.bincount(codes, sizes)
    (lacking,) = np.nonzero((np.bincount(codes, is_exposed) == 0) & (totals > 0))
    count = totals[lacking].sum()
    share = count / sizes.sum()
    exposed_share = sizes[is_exposed].sum() / sizes.sum()
    chance = (1 - exposed_share) ** totals[lacking].max(initial=0)  # that the largest of those levels has none
    if chance >= _BY_CHANCE and (count < _LEAST_COUNT_IN_LEVELS or share < _LEAST_SHARE_IN_LEVELS):
        return None
    kinds = tuple(labels[i] for i in lacking) if labels and len(lacking) <= _MOST_NAMED_LEVELS else ()
    return Unexposed(level=level, column=column, share=share, kinds=kinds)


def _beyond_range(level: str, column: str, values: Array, is_exposed: Array, sizes: Array) -> Unexposed | None:
    """Return the rows outside the exposed rows' range, if they are many, and more than chance would put there.

    The chance that the range of n draws covers less than a share c of their distribution is cⁿ⁻¹ (1 + (n − 1)(1 − c)).
    """
    low, high = values[is_exposed].min(), values[is_exposed].max()
    share = sizes[(values < low) | (values > high)].sum() / sizes.sum()
    exposed = sizes[is_exposed].sum()
    chance = (1 - share) ** (exposed - 1) * (1 + (exposed - 1) * share)
    if share >= _LEAST_SHARE_BEYOND_RANGE and chance < _BY_CHANCE:
        return Unexposed(level=level, column=column, share=share, seen=(low, high))
    return None
