"""Pool a Cox model's baseline hazards, so that any row's log cumulative hazard follows Rubin's rules.

In one table, that is a + x·β, where a = intercept − mean·β. The pooled a and β have a total covariance. As `Baseline`
needs, the part of a that goes with β is put in its slopes, and the rest is its own error.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from workbench.common.arrays import Array
from workbench.formula.families.baseline_hazard import Baseline


def pooled_baseline(baselines: Sequence[Baseline], factors: Sequence[Array]) -> Baseline:
    """Return the pooled baseline, given each table's and a factor of the covariance of its coefficients."""
    strata, times, steps = _shared_steps(baselines)
    count = len(baselines)
    coefficients = np.array([baseline.coefficients for baseline in baselines])
    levels = np.array(
        [(each.intercepts - each.means @ each.coefficients)[own] for each, own in zip(baselines, steps, strict=True)]
    )

    between = np.sqrt((1 + 1 / count) / (count - 1))
    of_levels, of_coefficients = (
        between * (levels - levels.mean(axis=0)),
        between * (coefficients - coefficients.mean(axis=0)),
    )
    variances = (of_levels**2).sum(axis=0)
    covariances = of_levels.T @ of_coefficients
    total = of_coefficients.T @ of_coefficients
    for baseline, factor, own in zip(baselines, factors, steps, strict=True):
        whitened = baseline.means[own] @ factor
        variances += (baseline.errors[own] ** 2 + (whitened**2).sum(axis=1)) / count
        covariances -= whitened @ factor.T / count
        total += factor @ factor.T / count

    scale = np.sqrt(np.where(total.diagonal() > 0, total.diagonal(), 1.0))
    slopes = covariances / scale @ np.linalg.pinv(total / scale / scale[:, None], hermitian=True) / scale
    mean = coefficients.mean(axis=0)
    return Baseline(
        ends=np.min([baseline.ends for baseline in baselines], axis=0),
        strata=strata,
        times=times,
        intercepts=levels.mean(axis=0) - slopes @ mean,
        errors=np.sqrt(np.maximum(variances - (slopes * covariances).sum(axis=1), 0.0)),
        means=-slopes,
        coefficients=mean,
    )


def _shared_steps(baselines: Sequence[Baseline]) -> tuple[Array, Array, Array]:
    """Return the stratum and the time of each step that any table has, and by table its own step then in force.

    The tables differ only where the outcome was imputed. A step is left out if some table has had none yet.
    """
    by_table = [
        pd.Series(np.arange(len(each.times)), pd.MultiIndex.from_arrays([each.strata, each.times]))
        for each in baselines
    ]
    steps = pd.concat(by_table, axis=1).sort_index().groupby(level=0).ffill().dropna()
    return steps.index.get_level_values(0).to_numpy(), steps.index.get_level_values(1).to_numpy(), steps.to_numpy(int).T
