"""Whether a study, run again, still builds the likelihood that was fitted. Its priors have no part in a prediction."""

from dataclasses import replace

import numpy as np

from workbench.common.arrays import Array
from workbench.common.errors import InputError
from workbench.common.threads import repeatable_numerics
from workbench.inference.mle.firth import firth
from workbench.inference.mle.search import maximise
from workbench.likelihood.model import CompiledModel
from workbench.results.records.run_results import Mle
from workbench.results.records.saved_fits import SavedFit


def check_same_model(model: CompiledModel, fit: SavedFit, mle: Mle, seed: int) -> None:
    has_same_parameters = fit.variables == {variable.name: variable.labels for variable in model.parameters}
    with repeatable_numerics():
        if has_same_parameters and len(fit.point) == model.size and _has_same_likelihood(model, fit, mle, seed):
            return
    raise InputError(
        f"The model {model.name} in this study is not the one that was fitted: the study or its table has changed. "
        "Restore them, or run the study again."
    )


def _has_same_likelihood(model: CompiledModel, fit: SavedFit, mle: Mle, seed: int) -> bool:
    (point, _, flats), loglik = fit.arrays(), mle.loglik or 0.0
    if fit.probe and not _gives(model, np.array(fit.probe.point), fit.probe.loglik):
        return False
    if _gives(model, point, loglik):
        return True
    # Under separation the saved log-likelihood is a limit, which no point reaches.
    if not flats.size:
        return False
    if fit.probe:
        return True
    return _separates_alike(model, point, flats, loglik, seed) and _has_same_firth_estimates(model, mle)


def _has_same_firth_estimates(model: CompiledModel, mle: Mle) -> bool:
    """Under complete separation, they are all of the fit that depends on the rows."""
    if not mle.firth or not model.likelihood.row_terms:  # which Firth's estimate needs
        return True
    if (found := firth(model)) is None:
        return False
    return all(
        abs(value - (mle.firth[label].estimate or 0.0)) <= 1e-4 * (mle.firth[label].se or np.inf)
        for variable in model.parameters
        for label, value in zip(variable.labels, variable.values.rows(found[0]), strict=True)
    )


def _separates_alike(model: CompiledModel, point: Array, flats: Array, loglik: float, seed: int) -> bool:
    """For a fit without a probe: the rows that are not separated give the limit, and the same directions are free."""
    maximum = maximise(model, seed)
    if maximum.separation is None or not _gives(replace(model, likelihood=maximum.remaining_likelihood), point, loglik):
        return False
    if maximum.separation.far is not None:  # found by a search, whose directions depend on where it went
        return True
    free = maximum.separation.space
    saved = model.from_pymc(flats.T).T
    outside = free - saved @ np.linalg.lstsq(saved, free)[0]
    return bool((np.linalg.norm(outside, axis=0) <= 1e-5 * np.linalg.norm(free, axis=0)).all())


def _gives(model: CompiledModel, point: Array, loglik: float) -> bool:
    value = model.objective().evaluate(model.from_pymc(point), 0).value
    return bool(np.isclose(value, loglik, rtol=1e-8, atol=1e-6))
