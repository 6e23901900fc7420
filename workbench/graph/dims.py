"""A model written with `pymc.dims`, as the same model on plain tensors."""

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
from workbench.graph.affine import PASSES_THROUGH, op_name
from workbench.graph.observed_variables import family_of
from workbench.graph.pytensor_modes import Tensor, interpreting

_BOUNDED_BY_ARGUMENTS = ("uniform", "truncatednormal", "truncated", "triangular")


def without_dims(model: Any) -> Any:
    plain = pm.Model(coords={dim: labels for dim, labels in model.coords.items() if labels is not None}, model=None)
    new = set[Tensor]()
    with interpreting(), plain:
        for name, variable in model.named_vars.items():
            dims = getattr(variable, "dims", None) or model.named_vars_to_dims.get(name)
            for dim in (dim for dim in dims or () if dim not in plain.dim_lengths):
                plain.add_coord(dim, length=int(model.dim_lengths[dim].eval()))
            _declare(model, plain, variable, dims, new)
            new.add(variable)
    return plain


def _declare(model: Any, plain: Any, variable: Tensor, dims: Any, new: set[Tensor]) -> Tensor:
    name = variable.name
    if variable in model.data_vars:
        return pm.Data(name, variable.eval(), dims=dims)
    graph = _lowered(variable, plain, new)
    if variable in model.deterministics or variable in model.potentials:
        return (pm.Potential if variable in model.potentials else pm.Deterministic)(name, graph, dims=dims)
    if not op_name(graph).endswith("RV"):
        raise InputError(f"{name} has no plain PyMC distribution behind it. Declare it without pymc.dims.")
    if variable in model.observed_RVs:
        return plain.register_rv(graph, name, observed=_lowered(model.rvs_to_values[variable], plain, new), dims=dims)
    own = model.rvs_to_transforms[variable]
    transform = UNSET if isinstance(own, DimTransform) else own
    rv = plain.register_rv(
        graph, name, dims=dims, default_transform=transform, initval=model.rvs_to_initial_values.get(variable)
    )
    is_interval = own is not None and own.name == "interval" and family_of(rv) not in _BOUNDED_BY_ARGUMENTS
    if transform is UNSET and (is_interval or own.name != getattr(plain.rvs_to_transforms[rv], "name", None)):
        raise InputError(f"{name} has a transform of its own from pymc.dims. Declare it without pymc.dims.")
    return rv


def _lowered(variable: Tensor, plain: Any, new: set[Tensor]) -> Tensor:
    """Rewriting would copy the variables that are declared already, so placeholders stand in for them meanwhile."""
    used = [v for v in ancestors([variable], blockers=new) if v in new]
    stand_ins = {v: plain[v.name].type() for v in used}
    given = {v: s if isinstance(v.type, TensorType) else as_xtensor(s, dims=v.dims) for v, s in stand_ins.items()}
    graph = given[variable] if variable in given else clone_replace(variable, given, rebuild_strict=False)
    graph = rewrite_graph(getattr(graph, "values", graph), include=("lower_xtensor",), clone=False)
    streams = {v: shared_rng(seed=0) for v in ancestors([graph]) if op_name(v) == "XRNGToRNG"}
    graph = graph_replace(graph, streams | {s: plain[v.name] for v, s in stand_ins.items()}, strict=False)
    while op_name(graph) in PASSES_THROUGH:
        graph = graph.owner.inputs[0]
    return graph
