"""The latent variables of a hand-written model, in its predictions. Points are in PyMC's own coordinates."""

from dataclasses import replace

import numpy as np

from workbench.common.arrays import Array
from workbench.common.errors import InputError
from workbench.data import Table
from workbench.graph.nodes import op_name, value_ancestors
from workbench.graph.pytensor_modes import Tensor
from workbench.graph.reading.model_graph import ModelGraph
from workbench.inference.uncertainty import Uncertainty
from workbench.likelihood.model import CompiledModel
from workbench.prediction.handwritten.new_rows import MovableTarget
from workbench.prediction.saved_uncertainty import limit_of
from workbench.results.records.saved_fits import SavedFit

_STEP = 1e-6  # standard errors, for a forward difference


def picked_by(target: MovableTarget) -> dict[str, list[Tensor]]:
    """Return, for each input that picks elements as `group` does in u[group], the tensors that it picks from."""
    picks = [tensor.owner.inputs for tensor in target.by_row if op_name(tensor) == "AdvancedSubtensor"]
    picked = {}
    for name, data in target.data.items():
        if data.ndim == 1 and (sources := [source for source, *index in picks if data in value_ancestors(index)]):
            picked[name] = sources
    return picked


def unseen_groups(graph: ModelGraph, target: MovableTarget, table: Table, rows: Array) -> dict[str, Array]:
    """Return, by input, which of these rows have the code of a group that the fit never saw.

    Raises
    ------
    InputError
        If a new code is not of the model's one grouping of latent effects. Nothing could then stand in for it.
    """
    latents = {graph.model.rvs_to_values[rv] for rv in graph.parts.latents}
    picked = picked_by(target)
    groupings = [
        name for name, sources in picked.items() if all(latents & value_ancestors([source]) for source in sources)
    ]
    unseen = {}
    for name in picked:
        is_new = ~np.isin(table.frame[name].iloc[rows].to_numpy(float), target.inputs[name])
        if not is_new.any():
            continue
        if groupings != [name]:
            row = int(rows[is_new][0])
            raise InputError(
                f"{name} is {table.frame[name].iloc[row]} in {table.row(row)}, a code that the fit never saw. "
                "Use a fitted code."
            )
        unseen[name] = is_new
    return unseen


def at_population(model: CompiledModel, points: Array) -> Array:
    """Return the points with the latents at the mode of their own distribution, as for a new group."""
    return model.to_pymc(model.kind.at_population(model, model.from_pymc(points[:, : model.size])))


def uncertainty_in_fitted_groups(model: CompiledModel, fit: SavedFit) -> Uncertainty:
    """Return the uncertainty of all the coordinates, with any latents at their mode given the data."""
    of_parameters = _of_parameters(model, fit)
    marginal = model.laplace()
    if marginal is None:
        return of_parameters
    x, limit = of_parameters.point, of_parameters.limit
    at = model.from_pymc(x if limit is None else x + limit.step[: model.size])
    # The mode follows the parameters, and the latents vary about the mode.
    following = marginal.sensitivity(at, model.from_pymc(of_parameters.covariance_factor.T).T)
    mode = marginal.mode(at)
    assert mode is not None
    about_mode = mode.factor.correlate(np.eye(len(mode.x) - model.size))
    return replace(
        of_parameters,
        point=np.append(x, mode.x[model.size :]),
        covariance_factor=model.to_pymc(following.T).T,
        latent_factor=np.pad(about_mode, ((model.size, 0), (0, 0))),
    )


def uncertainty_in_new_groups(model: CompiledModel, fit: SavedFit) -> Uncertainty:
    """Return the uncertainty of all the coordinates, with the latents at the population's value."""
    of_parameters = _of_parameters(model, fit)
    x = of_parameters.point
    centre, *moved = at_population(model, np.vstack([x, x + _STEP * of_parameters.covariance_factor.T]))
    factor = (np.reshape(moved, (-1, len(centre))) - centre).T / _STEP
    return replace(of_parameters, point=centre, covariance_factor=factor)


def _of_parameters(model: CompiledModel, fit: SavedFit) -> Uncertainty:
    """Return the saved uncertainty, with its null space and its limit extended over any latents' coordinates."""
    x, factor, null_space = fit.arrays()
    latent_count = len(model.summed_model.start) - model.size
    if latent_count:
        null_space = np.pad(null_space, ((0, latent_count), (0, 0)))
    return Uncertainty(x, factor, null_space, limit=limit_of(fit, latent_count))
