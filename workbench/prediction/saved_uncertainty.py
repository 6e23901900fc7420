"""The uncertainty of a saved fit, by the model and by the sandwich, and the covariance that `Run.covariance` gives."""

from dataclasses import replace

import numpy as np
import pandas as pd

from workbench.common.errors import InputError
from workbench.fitting.labelled_covariance import covariance_frame
from workbench.inference.covariance.sandwich import Sandwich
from workbench.inference.irregular.limit import Limit
from workbench.inference.uncertainty import Uncertainty
from workbench.results.numbering import is_numbered_name, with_labels
from workbench.results.records.model_results import ModelResult
from workbench.results.records.private import Key
from workbench.results.records.saved_fits import SavedFit, as_matrix


def limit_of(fit: SavedFit, effects: int = 0) -> Limit | None:
    """Return a separated fit's limit, in its parameters and then so many effects of groups. None if it has none."""
    if fit.limit is None:
        return None
    return Limit(np.array(fit.limit.step), as_matrix(fit.limit.ways, len(fit.point))).padded(effects)


def model_based(fit: SavedFit, curvature: Uncertainty) -> Uncertainty:
    """Return the uncertainty that the fit's curvature gives. At a barrier that is no guide, in any direction."""
    return replace(curvature, inestimable=curvature.covariance_factor) if fit.is_at_barrier else curvature


def robust(fit: SavedFit, curvature: Uncertainty) -> Uncertainty | None:
    """Return the uncertainty by the sandwich, in the same coordinates, or None unless it is the reported one."""
    if fit.sandwich is None:
        return None
    factor = as_matrix(fit.sandwich.root, len(fit.root))
    inestimable = as_matrix(fit.sandwich.blind, len(fit.root))
    return Sandwich(factor, inestimable, fit.sandwich.df).of(curvature)


def saved_covariance(model: ModelResult, fit: SavedFit | None, is_robust: bool, key: Key) -> pd.DataFrame:
    """Return the covariance of a model's parameters on their reported scale, by the model or by the sandwich.

    A fit is saved with its strata's labels, where the results may have numbers. `key` gives the labels of the numbers.

    Raises
    ------
    InputError
        If the model has no such covariance, or the run was saved without it.
    """
    if fit is None:
        raise InputError(f"{model.name} has no saved maximum, and so no covariance. Its status is {model.mle.status}.")
    if model.is_weighted and not is_robust:
        raise InputError(f"Under its weights, {model.name} has only a robust covariance. Ask for it with robust=True.")
    labels, curvature = _on_reported_scale(model, fit)
    uncertainty = robust(fit, curvature) if is_robust else model_based(fit, curvature)
    if uncertainty is None:
        raise InputError(
            f"{model.name} reports no robust standard errors, so it has no robust covariance. Fit it with robust=True "
            "or cluster=."
        )
    names = _as_in_results(labels, model, key)
    order = [name for name in model.mle.parameters if name in names]
    return covariance_frame(uncertainty, names, model.mle.parameters).loc[order, order]


def _as_in_results(labels: list[str], model: ModelResult, key: Key) -> list[str]:
    """Return the saved fit's labels as the results have them, with numbers for the strata that they number."""
    numbered = {with_labels(name, key): name for name in model.mle.parameters if is_numbered_name(name)}
    if not numbered.keys() <= set(labels):
        raise InputError(
            f"The strata of {model.name} are numbered, and its covariance needs the key to those numbers. Put the "
            "run's private.json back in its folder, or fit it again."
        )
    return [numbered.get(label, label) for label in labels]


def _on_reported_scale(model: ModelResult, fit: SavedFit) -> tuple[list[str], Uncertainty]:
    """Return the parameters' labels, and the uncertainty of the parameters in that order."""
    point, factor, null_space = fit.arrays()
    if fit.formula:
        labels = [label for variable_labels in fit.variables.values() for label in variable_labels]
        order = [fit.formula.parameters.index(label) for label in labels]
        return labels, Uncertainty(point[order], factor[order], null_space[order])
    if fit.declared_rows is None:
        raise InputError(
            f"This run is from before version 0.3.0, which did not save the covariance of a model such as "
            f"“{model.name}”, written in PyMC. Fit it again."
        )
    labels = list(fit.declared_rows)
    rows = [factor[row] if isinstance(row, int) else row for row in fit.declared_rows.values()]
    estimates = np.array([model.mle.parameters[label].estimate for label in labels], float)
    # The results say which of these the data do not determine, so no null space is needed.
    return labels, Uncertainty(estimates, np.reshape(rows, (len(labels), len(fit.root))), np.empty((len(labels), 0)))
