"""Fit a pooled model again to the rows that needed no imputation, for the report to set the two side by side."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np

from workbench.common.confidence import critical_z
from workbench.common.errors import InputError
from workbench.fitting.fit import Fit, fit
from workbench.formula.builder import declare
from workbench.formula.regression import Regression, check_fittable
from workbench.quantities.predictor_contrasts import Contrasts
from workbench.results.records.base import extended
from workbench.results.records.imputation_results import CompleteCases
from workbench.results.records.predictor_results import Contrast, Predictor

_FALSE_ALARMS = 0.05  # among all of a model's contrasts
_LEAST_VARIANCE = 0.25  # of a difference, as a share of the pooled estimate's. Under that, its estimate is mostly noise


def complete_cases(pooled: Fit, regression: Regression, predictors: Mapping[str, Predictor]) -> CompleteCases | None:
    """Return the fit of the rows with no imputed value in the model's columns, or None if no row has one.

    `predictors` are the pooled fit's.
    """
    is_complete = regression.is_observed(regression.columns)
    if is_complete.all():
        return None
    rows = int(is_complete.sum())
    try:
        plain = _fitted(pooled, regression.of_rows(np.flatnonzero(is_complete))) if rows else None
    except InputError:  # those rows lack a level, an event or the like
        plain = None
    if plain is None or plain.regression is None:
        return CompleteCases(rows=rows, status=None)

    mle = plain.mle.record
    record = CompleteCases(rows=rows, status=mle.status)
    if plain.summariser is None:
        return record
    by_column = Contrasts(plain.regression, plain.model, plain.exposures, plain.summariser, mle.parameters).by_column()
    contrasts = tuple(contrast for of_column in by_column.values() for contrast in of_column)
    of_pooled = [contrast for predictor in predictors.values() for contrast in predictor.contrasts]
    discrepant = _discrepant(contrasts, of_pooled, pooled)
    return extended(record, contrasts=contrasts, discrepant=discrepant, parameters=mle.parameters, derived=mle.derived)


def _discrepant(plain: Iterable[Contrast], pooled: Iterable[Contrast], whole: Fit) -> tuple[Contrast, ...]:
    """Return the complete cases' contrasts that differ from the pooled ones beyond chance, the furthest first.

    If both are unbiased, the variance of their difference is about the difference of their variances (Hausman, 1978),
    and the pooled one's Monte Carlo error. That needs an efficient fit, so beside a sandwich a larger one is taken.
    """
    level, is_efficient = whole.options.level, whole.mle.record.sandwich is None
    pooled_by_key = {contrast.key: contrast for contrast in pooled}
    distances = []
    for contrast in plain:
        other = pooled_by_key.get(contrast.key)
        if other is None or contrast.estimate is None or other.estimate is None:
            continue
        variance, pooled_variance = _variance(contrast, level), _variance(other, level)
        if variance and pooled_variance:
            by_chance = variance - pooled_variance if is_efficient else variance
            spread = np.sqrt(max(by_chance, _LEAST_VARIANCE * pooled_variance) + pooled_variance / len(whole.tables))
            distances.append((abs(contrast.estimate - other.estimate) / spread, contrast))
    threshold = critical_z(1 - _FALSE_ALARMS / max(len(distances), 1))
    distances.sort(key=lambda pair: -pair[0])
    return tuple(contrast for distance, contrast in distances if distance > threshold)


def _variance(contrast: Contrast, level: float) -> float | None:
    """Return the variance that the reported interval implies, or None if that has no two finite ends."""
    low, high = contrast.interval or (None, None)
    if low is None or high is None or not np.isfinite([low, high]).all():
        return None
    return float((high - low) / (2 * critical_z(level))) ** 2


def _fitted(pooled: Fit, of_rows: Regression) -> Fit:
    # On its own frame, so that any propensity is estimated from these rows alone.
    regression = of_rows.on_frame(of_rows.variables.frame)
    regression = replace(regression, question=replace(regression.question, by=()))
    check_fittable(regression, regression.question)
    return fit(declare(pooled.name, regression), replace(pooled.options, sample=False))
