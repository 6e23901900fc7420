"""Columns that have no effect of their own, and only let other columns' effects differ."""

import numpy as np
import pandas as pd

from workbench.formula.families.catalogue import Kind
from workbench.formula.language.usage import Usage
from workbench.formula.regression import Regression


def only_modifies(usage: Usage, regression: Regression) -> bool:
    """As period does in x:factor(period), which gives x a slope in each."""
    if not usage.modifiers:
        return False
    memory = regression.variables.memory
    is_factor = {node: f"levels of {node}" in memory for term in usage.terms for node in term}
    only_splits_slopes = all(is_factor[node] for node in usage.variables) and not any(
        all(is_factor[node] for node in term) for term in usage.terms
    )
    return only_splits_slopes or never_differs(usage.column, regression)


def never_differs(column: str, regression: Regression) -> bool:
    """Whether the likelihood compares only rows that agree in the column: in each risk set, or each matched set."""
    if regression.kind not in (Kind.COX, Kind.MATCHED):
        return False
    codes = pd.factorize(regression.variables.frame[column])[0] * 1.0
    powers = np.column_stack([np.ones(len(codes)), codes, codes**2])
    if regression.follow_up:
        sets = regression.follow_up.risk_sets
        count, total, squares = (sets.over_events(powers) + sets.over_survivors(powers)).T
    else:
        assert regression.strata
        count, total, squares = (np.bincount(regression.strata.codes, power) for power in powers.T)
    return bool((squares == total / count * total).all())
