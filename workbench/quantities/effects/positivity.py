"""Positivity: whether every kind of row could have had each of the values that an effect compares."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from workbench.common.arrays import Array
from workbench.fitting.derived.exposures import Exposure
from workbench.formula.meaning.inputs import inputs_of
from workbench.formula.regression import Regression
from workbench.results.records.regression_results import Unexposed

_LEAST_SHARE_OF_KINDS, _LEAST_ROWS = 0.05, 5
_LEAST_SHARE_OF_RANGE = 0.1
_BY_CHANCE = 0.001
_MOST_NAMED = 8  # levels of a predictor
_MOST_REPORTED = 3


def unexposed_rows(regression: Regression, exposure: Exposure) -> tuple[Unexposed, ...]:
    """The largest sets of rows, each made by one other column, among which a compared value never occurs."""
    if exposure.is_amount:
        return ()
    return tuple(sorted(_unexposed(regression, exposure), key=lambda rows: -rows.share)[:_MOST_REPORTED])


def _unexposed(regression: Regression, exposure: Exposure) -> Iterator[Unexposed]:
    frame, sizes = regression.variables.frame, regression.sizes
    in_terms = {name for part in regression.formula.parts.values() for t in part.terms for v in t for name in v.columns}
    in_strata = {name for node in regression.formula.groups for name in node.columns}
    in_strata |= {name for node in regression.formula.predictors if node.text == "strata" for name in node.columns}
    has_value = {level: (frame[exposure.column] == value).to_numpy(bool) for level, value in exposure.values.items()}
    for item in inputs_of(regression, frame, regression.variables.weights):
        if item.name == exposure.column or item.name not in in_terms | in_strata:
            continue
        codes = pd.Index(item.values).get_indexer(frame[item.name]) if item.labels else None
        for level, is_exposed in has_value.items():
            if codes is None:
                rows = _beyond_range(level, item.name, frame[item.name].to_numpy(float), is_exposed, sizes)
            else:
                # A stratum's label may be an identifier.
                labels = [] if item.name in in_strata else item.labels
                rows = _in_other_kinds(level, item.name, codes, labels, is_exposed, sizes)
            if rows:
                yield rows


def _in_other_kinds(
    level: str, column: str, codes: Array, labels: list[str], is_exposed: Array, sizes: Array
) -> Unexposed | None:
    totals = np.bincount(codes, sizes)
    (lacking,) = np.nonzero(np.bincount(codes, is_exposed) == 0)
    count, share = totals[lacking].sum(), totals[lacking].sum() / sizes.sum()
    chance = (1 - sizes[is_exposed].sum() / sizes.sum()) ** totals[lacking].max(initial=0)
    if chance >= _BY_CHANCE and (count < _LEAST_ROWS or share < _LEAST_SHARE_OF_KINDS):
        return None
    kinds = tuple(labels[i] for i in lacking) if labels and len(lacking) <= _MOST_NAMED else ()
    return Unexposed(level=level, column=column, share=share, kinds=kinds)


def _beyond_range(level: str, column: str, values: Array, is_exposed: Array, sizes: Array) -> Unexposed | None:
    """A few rows always lie beyond the range of the others, so it takes more of them than chance would put there."""
    low, high = values[is_exposed].min(), values[is_exposed].max()
    share = sizes[(values < low) | (values > high)].sum() / sizes.sum()
    exposed = sizes[is_exposed].sum()
    chance = (1 - share) ** (exposed - 1) * (1 + (exposed - 1) * share)  # that a sample's range covers so little
    if share >= _LEAST_SHARE_OF_RANGE and chance < _BY_CHANCE:
        return Unexposed(level=level, column=column, share=share, seen=(low, high))
    return None
