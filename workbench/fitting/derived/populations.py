"""The rows over which an effect is standardised, and those rows with the exposure set to one value."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from workbench.common.arrays import Array
from workbench.fitting.derived.exposures import Exposure
from workbench.formula.language.variables import Variables
from workbench.formula.regression import Regression
from workbench.formula.targets import Targets

# Alike rows are merged only if that is worth a pass over the table: if half of the first so many are repeats.
_ROWS_TRIED = 2000
_LEAST_SHARE_OF_REPEATS = 0.5


class Population(NamedTuple):
    """The rows to average over, each of which may stand for many that are alike."""

    frame: pd.DataFrame  # the inputs other than the exposure
    positions: Array  # in the regression's table
    sizes: Array


def population_of(regression: Regression, exposure_column: str, rows: Array) -> Population:
    """Return these rows without the exposure. Where many of them are then alike, those are merged."""
    nodes = (*regression.formula.predictors, *regression.formula.strata)
    inputs = list(dict.fromkeys(name for node in nodes for name in node.columns if name != exposure_column))
    frame = regression.variables.frame[inputs].iloc[rows]
    sizes = regression.population_sizes[rows]
    if not inputs:
        return Population(frame.iloc[:1], rows[:1], np.ones(1))
    if frame.iloc[:_ROWS_TRIED].duplicated().mean() < _LEAST_SHARE_OF_REPEATS:
        return Population(frame, rows, sizes)
    patterns = frame.groupby(inputs, observed=True, sort=False).ngroup().to_numpy()
    _, first_rows = np.unique(patterns, return_index=True)
    return Population(frame.iloc[first_rows], rows[first_rows], np.bincount(patterns, sizes))


def with_exposure_set(
    regression: Regression, targets: Targets, population: Population, exposure: Exposure, label: str
) -> Variables:
    """Return the population's rows as they would be if all had the value with this label."""
    frame = population.frame.copy(deep=False)
    frame[exposure.column] = exposure.values[label]
    return targets.on(frame, lambda row: regression.variables.where(int(population.positions[row])))
