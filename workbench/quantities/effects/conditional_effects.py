"""A named effect in the model's own measure, such as a hazard ratio, where that is one number for some rows.

Setting the exposure from the reference a₀ to a changes row i's linear predictor by (x(a, zᵢ) − x(a₀, zᵢ))ᵀβ. If that
difference of design rows is the same in all the rows, it is a contrast of the coefficients, whatever curve or coding
the formula gives the exposure. Otherwise those rows have no single conditional effect.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy import sparse

from workbench.common.arrays import Array
from workbench.fitting.derived.exposures import Exposure
from workbench.formula.design.linear import linear_predictors
from workbench.formula.families.catalogue import FAMILIES
from workbench.formula.language.usage import columns_of, usages_of
from workbench.formula.meaning.contrasts import Combination
from workbench.formula.regression import Regression

_ROUNDING = 1e-10  # of a change in the design, as a share of the largest


def conditional_combinations(
    regression: Regression, exposure: Exposure, rows: Array | slice = slice(None)
) -> list[Combination]:
    """Return the contrast of each compared value with the reference, or none if they differ between these rows."""
    usage = usages_of(regression.formula).get(exposure.column)
    if usage is None or not _acts_on_one_predictor(regression, exposure.column):
        return []
    frame = regression.variables.frame.iloc[rows]
    modifiers = [name for term in usage.terms for name in columns_of(term) if name != exposure.column]
    distinct = frame.drop_duplicates(modifiers) if modifiers else frame.iloc[:1]

    reference, *levels = exposure.values
    at_reference = _design_at(regression, distinct, exposure, reference)
    combinations = []
    for level in levels:
        change = _design_at(regression, distinct, exposure, level) - at_reference
        least, greatest = (extreme.toarray().ravel() for extreme in (change.min(axis=0), change.max(axis=0)))
        is_same_in_all = (greatest - least <= _ROUNDING * np.abs(greatest).max()).all()
        if not is_same_in_all or not greatest.any():
            return []
        combinations.append(Combination(greatest, exposure.column, level, reference, within={}))
    return combinations


def _acts_on_one_predictor(regression: Regression, column: str) -> bool:
    """Return whether the column moves the mean through just one linear predictor."""
    if regression.kind.has_reference_level or column in columns_of(regression.formula.strata):
        return False
    return not any(column in columns for columns in _columns_in_further_means(regression))


def _columns_in_further_means(regression: Regression) -> Iterator[list[str]]:
    parts = regression.formula.parts
    for parameter in FAMILIES[regression.family].further_in_mean:
        if parameter in parts:
            yield list(usages_of(parts[parameter]))


def _design_at(regression: Regression, frame: pd.DataFrame, exposure: Exposure, label: str) -> sparse.csr_array:
    """Return the design of these rows, as it would be if all had the value with this label."""
    changed = frame.copy(deep=False)
    changed[exposure.column] = exposure.values[label]
    variables = regression.targets.on(changed)
    first, *_ = linear_predictors(
        regression.formula, FAMILIES[regression.family], regression.response.levels, variables
    )
    return sparse.csr_array(first.design.whole)
