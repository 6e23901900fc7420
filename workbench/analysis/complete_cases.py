"""Fit a pooled model again to the rows that needed no imputation, for the report to set the two side by side."""

from dataclasses import replace

import numpy as np

from workbench.common.errors import InputError
from workbench.fitting.fit import Fit, fit
from workbench.formula.builder import declare
from workbench.formula.regression import Regression, check_fittable
from workbench.quantities.predictor_contrasts import Contrasts
from workbench.results.records.base import extended
from workbench.results.records.imputation_results import CompleteCases


def complete_cases(pooled: Fit, regression: Regression) -> CompleteCases | None:
    """Return the fit of the rows with no imputed value in the model's columns, or None if no row has one."""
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
    return extended(record, contrasts=contrasts, parameters=mle.parameters, derived=mle.derived)


def _fitted(pooled: Fit, of_rows: Regression) -> Fit:
    # On its own frame, so that any propensity is estimated from these rows alone.
    regression = of_rows.on_frame(of_rows.variables.frame)
    regression = replace(regression, question=replace(regression.question, by=()))
    check_fittable(regression, regression.question)
    return fit(declare(pooled.name, regression), replace(pooled.options, sample=False))
