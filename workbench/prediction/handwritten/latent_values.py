"""The latent variables of a hand-written model, in its predictions. Points are in PyMC's own coordinates."""

import numpy as np

from workbench.common.arrays import Array
from workbench.common.errors import InputError
from workbench.data import Table
from workbench.graph.nodes import op_name, value_ancestors
from workbench.graph.pytensor_modes import Tensor
from workbench.graph.reading.model_graph import ModelGraph
from workbench.inference.uncertainty import Uncertainty
from workbench.likelihood.marginal.laplace import Marginal
from workbench.likelihood.model import CompiledModel
from workbench.prediction.handwritten.new_rows import MovableTarget
from workbench.prediction.saved_limit import limit_of
from workbench.results.records.saved_fits import SavedFit


def picked_by(mean: MovableTarget) -> dict[str, list[Tensor]]:
    """For each input that picks elements, as `group` does in u[group], what it picks from."""
    picks = [v.owner.inputs for v in mean.by_row if op_name(v) == "AdvancedSubtensor"]
    sources = {
        name: [source for source, *index in picks if data in value_ancestors(index)]
        for name, data in mean.data.items()
        if data.ndim == 1
    }
    return {name: own for name, own in sources.items() if own}


def unseen_groups(graph: ModelGraph, mean: MovableTarget, table: Table, rows: Array) -> dict[str, Array]:
    """Of each input that picks elements, which rows have a code that the fit never saw."""
    latents = {graph.model.rvs_to_values[rv] for rv in graph.parts.latents}
    sources = picked_by(mean)
    groups = [name for name, own in sources.items() if all(latents & value_ancestors([s]) for s in own)]
    found = {}
    for name in sources:
        is_new = ~np.isin(table.frame[name].iloc[rows].to_numpy(float), mean.inputs[name])
        if is_new.any() and groups != [name]:
            row = int(rows[is_new][0])
            raise InputError(
                f"{name} is {table.frame[name].iloc[row]} in {table.row(row)}, a code that the fit never saw. "
                f"Use a fitted code."
            )
        if is_new.any():
            found[name] = is_new
    return found


def at_population(model: CompiledModel, points: Array) -> Array:
    """With the latents where their own distribution is highest."""
    marginal = Marginal(model)
    modes = (marginal.reweighted_mode(x, 0.0, 1.0) for x in model.from_pymc(points[:, : model.size]))
    return model.to_pymc(np.array([np.full(len(model.start), np.nan) if x is None else x for x in modes]))


def with_latents(model: CompiledModel, fit: SavedFit, population: bool) -> Uncertainty:
    """In all coordinates."""
    x, root, flats = fit.arrays()
    limit = limit_of(fit, len(model.start) - model.size)
    if not model.latents:
        return Uncertainty(x, root, flats, limit=limit)
    flats = np.pad(flats, ((0, len(model.start) - model.size), (0, 0)))
    if population:
        centre, *moved = at_population(model, np.vstack([x, x + 1e-6 * root.T]))
        return Uncertainty(centre, (np.reshape(moved, (-1, len(centre))) - centre).T / 1e-6, flats, limit=limit)
    marginal, own = Marginal(model), model.from_pymc(x if limit is None else x + limit.step[: model.size])
    following, mode = marginal.sensitivity(own, model.from_pymc(root.T).T), marginal.mode(own)
    assert mode is not None
    scatter = np.pad(mode.factor.correlate(np.eye(len(mode.x) - model.size)), ((model.size, 0), (0, 0)))
    point = np.append(x, mode.x[model.size :])
    return Uncertainty(point, model.to_pymc(following.T).T, flats, latent_factor=scatter, limit=limit)
