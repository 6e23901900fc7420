"""Whether a study, run again, still builds the likelihood that was fitted. Its priors have no part in a prediction."""

from dataclasses import replace

import numpy as np

from workbench.common.arrays import Array
from workbench.common.errors import InputError
from workbench.common.threads import repeatable_numerics
from workbench.inference.mle.firth import firth
from workbench.inference.mle.search import maximise
from workbench.likelihood.model import CompiledModel
from workbench.results.records.mle_results import Mle
from workbench.results.records.saved_fits import SavedFit

_SAME_ESTIMATE = 1e-4  # standard errors
_SAME_DIRECTION = 1e-5  # the share of its length that may lie outside the saved null space


def check_same_model(model: CompiledModel, fit: SavedFit, mle: Mle, seed: int) -> None:
    """Raise InputError unless the model has the saved fit's parameters, and its log-likelihood at the saved points."""
    labels = {variable.name: variable.labels for variable in model.parameters}
    has_same_parameters = fit.variables == labels and len(fit.point) == model.size
    with repeatable_numerics():
        if has_same_parameters and _has_same_likelihood(model, fit, mle, seed):
            return
    raise InputError(
        f"The model {model.name} in this study is not the one that was fitted: the study or its table has changed. "
        "Restore them, or run the study again."
    )


def _has_same_likelihood(model: CompiledModel, fit: SavedFit, mle: Mle, seed: int) -> bool:
    point, _, null_space = fit.arrays()
    loglik = mle.loglik or 0.0
    if fit.probe and not _has_loglik(model, np.array(fit.probe.point), fit.probe.loglik):
        return False
    if _has_loglik(model, point, loglik):
        return True
    if not null_space.size:
        return False
    # Under separation the saved log-likelihood is a limit, which no point reaches. The probe stands in for it.
    if fit.probe:
        return True
    return _separates_alike(model, point, null_space, loglik, seed) and _has_same_firth_estimates(model, mle)


def _has_same_firth_estimates(model: CompiledModel, mle: Mle) -> bool:
    """Compare Firth's estimates, which under complete separation are all of the fit that depends on the rows."""
    if not mle.firth or not model.likelihood.is_rowwise:  # as Firth's estimate needs it to be
        return True
    penalised = firth(model)
    if penalised is None:
        return False
    x = penalised[0]
    return all(
        abs(value - (mle.firth[label].estimate or 0.0)) <= _SAME_ESTIMATE * (mle.firth[label].se or np.inf)
        for variable in model.parameters
        for label, value in zip(variable.labels, variable.values.rows(x), strict=True)
    )


def _separates_alike(model: CompiledModel, point: Array, null_space: Array, loglik: float, seed: int) -> bool:
    """Return whether the rows that are not separated give the saved limit, and the same directions are free.

    This serves a fit that was saved without a probe.
    """
    maximum = maximise(model, seed)
    if maximum.separation is None:
        return False
    if not _has_loglik(replace(model, likelihood=maximum.remaining_model.likelihood), point, loglik):
        return False
    if maximum.separation.far is not None:  # found by a search, whose directions depend on where it went
        return True
    free = maximum.separation.space
    saved = model.from_pymc(null_space.T).T
    outside = free - saved @ np.linalg.lstsq(saved, free)[0]
    return bool((np.linalg.norm(outside, axis=0) <= _SAME_DIRECTION * np.linalg.norm(free, axis=0)).all())


def _has_loglik(model: CompiledModel, point: Array, loglik: float) -> bool:
    value = model.objective().evaluate(model.from_pymc(point), 0).value
    return bool(np.isclose(value, loglik, rtol=1e-8, atol=1e-6))
