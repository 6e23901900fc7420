"""Rewrite a model that uses `pymc.dims` as the same model on plain tensors.

The rest of the package knows only plain tensors. This module is imported only for a model that needs it, because
importing PyTensor's named tensors is slow.
"""

from typing import Any

import pymc as pm
from pymc.dims.distributions.transforms import DimTransform
from pymc.util import UNSET
from pytensor.graph.replace import clone_replace, graph_replace
from pytensor.graph.rewriting.utils import rewrite_graph
from pytensor.graph.traversal import ancestors
from pytensor.tensor.random import shared_rng
from pytensor.tensor.type import TensorType
from pytensor.xtensor import as_xtensor

from workbench.common.errors import InputError
from workbench.graph.nodes import PASSES_THROUGH, is_distribution, op_name
from workbench.graph.observed_variables import family_of
from workbench.graph.pytensor_modes import Tensor, interpreting

_BOUNDED_BY_ARGUMENTS = ("uniform", "truncatednormal", "truncated", "triangular")


def without_dims(model: Any) -> Any:
    """Return a new `pm.Model` with the same variables, names and coordinates, on plain tensors."""
    coords = {dim: labels for dim, labels in model.coords.items() if labels is not None}
    plain = pm.Model(coords=coords, model=None)
    copied: set[Tensor] = set()
    with interpreting(), plain:
        for name, variable in model.named_vars.items():
            dims = getattr(variable, "dims", None) or model.named_vars_to_dims.get(name)
            for dim in dims or ():
                if dim not in plain.dim_lengths:
                    plain.add_coord(dim, length=int(model.dim_lengths[dim].eval()))
            _copy_variable(model, plain, variable, dims, copied)
            copied.add(variable)
    return plain


def _copy_variable(model: Any, plain: Any, variable: Tensor, dims: Any, copied: set[Tensor]) -> None:
    """Declare one of the model's named variables in the plain model, which has the `copied` ones already."""
    name = variable.name
    if variable in model.data_vars:
        pm.Data(name, variable.eval(), dims=dims)
        return
    graph = _plain_graph(variable, plain, copied)
    if variable in model.potentials:
        pm.Potential(name, graph, dims=dims)
    elif variable in model.deterministics:
        pm.Deterministic(name, graph, dims=dims)
    elif not is_distribution(graph):
        raise InputError(f"{name} has no plain PyMC distribution behind it. Declare it without pymc.dims.")
    elif variable in model.observed_RVs:
        plain.register_rv(graph, name, observed=_plain_graph(model.rvs_to_values[variable], plain, copied), dims=dims)
    else:
        _copy_free_variable(model, plain, variable, graph, dims)


def _copy_free_variable(model: Any, plain: Any, variable: Tensor, graph: Tensor, dims: Any) -> None:
    """Declare a free variable. PyMC's default stands in for a transform from `pymc.dims`, and must be the same."""
    name = variable.name
    transform = model.rvs_to_transforms[variable]
    initval = model.rvs_to_initial_values.get(variable)
    if not isinstance(transform, DimTransform):
        plain.register_rv(graph, name, dims=dims, default_transform=transform, initval=initval)
        return
    rv = plain.register_rv(graph, name, dims=dims, default_transform=UNSET, initval=initval)
    has_custom_bounds = transform.name == "interval" and family_of(rv) not in _BOUNDED_BY_ARGUMENTS
    if has_custom_bounds or transform.name != getattr(plain.rvs_to_transforms[rv], "name", None):
        raise InputError(f"{name} has a transform of its own from pymc.dims. Declare it without pymc.dims.")


def _plain_graph(variable: Tensor, plain: Any, copied: set[Tensor]) -> Tensor:
    """Return a variable's graph on plain tensors, in terms of the plain model's variables."""
    # Rewriting would duplicate the variables that are declared already, so placeholders stand in for them meanwhile.
    used = [v for v in ancestors([variable], blockers=copied) if v in copied]
    placeholders = {v: plain[v.name].type() for v in used}
    replacements = {
        v: placeholder if isinstance(v.type, TensorType) else as_xtensor(placeholder, dims=v.dims)
        for v, placeholder in placeholders.items()
    }
    if variable in replacements:
        graph = replacements[variable]
    else:
        graph = clone_replace(variable, replacements, rebuild_strict=False)
    graph = rewrite_graph(getattr(graph, "values", graph), include=("lower_xtensor",), clone=False)

    streams = {v: shared_rng(seed=0) for v in ancestors([graph]) if op_name(v) == "XRNGToRNG"}
    declared = {placeholder: plain[v.name] for v, placeholder in placeholders.items()}
    graph = graph_replace(graph, streams | declared, strict=False)
    while op_name(graph) in PASSES_THROUGH:
        graph = graph.owner.inputs[0]
    return graph
