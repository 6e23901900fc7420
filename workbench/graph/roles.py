"""What each part of a graph means: parameter or latent variable, likelihood or prior."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from pytensor.graph.basic import Constant
from pytensor.graph.traversal import ancestors

from workbench.errors import InputError, suggestion
from workbench.graph.affine import PASSES_THROUGH, op_name
from workbench.graph.modes import Tensor
from workbench.words import listing


@dataclass(frozen=True)
class Parts:
    parameters: list[Tensor]
    latents: list[Tensor]
    taken_as_latent: list[str]  # those that no role named
    missing: list[Tensor]  # outcomes that PyMC would impute, and that nothing else uses
    likelihood_potentials: list[Tensor]
    prior_potentials: list[Tensor]
    undeclared_effects: list[str]  # what looks like a non-centred hierarchy


def roles_line(roles: Mapping[str, str]) -> str:
    return f"ROLES = {json.dumps(dict(roles), ensure_ascii=False)}"


def check_roles(roles: object, models: Iterable[Any]) -> None:
    """One set of roles serves all of a study's models, so each name must be in at least one."""
    if not isinstance(roles, Mapping):
        raise InputError(f"ROLES must be a dictionary, as in {roles_line({'z': 'latent'})}.")
    allowed: dict[str, set[str]] = {}
    for model in models:
        allowed |= {rv.name: {"parameter", "latent"} for rv in model.free_RVs}
        allowed |= {potential.name: {"likelihood", "prior"} for potential in model.potentials}
    for name, role in roles.items():
        if name not in allowed:
            raise InputError(
                f"ROLES names {name}, which is no free variable or Potential.{suggestion(str(name), allowed)}"
            )
        if not isinstance(role, str) or role not in allowed[name]:
            choices = listing(map(json.dumps, sorted(allowed[name])), last="or")
            raise InputError(f"In ROLES, {name} must be {choices}, not {role!r}.")


def parts_of(model: Any, roles: Mapping[str, str]) -> Parts:
    free = set(model.free_RVs)
    used = set(ancestors([*model.potentials, *(v for rv in model.basic_RVs for v in rv.owner.inputs)]))
    observed_names = {rv.name for rv in model.observed_RVs}
    imputed = [rv for rv in model.free_RVs if rv.name.removesuffix("_unobserved") + "_observed" in observed_names]
    imputed = [rv for rv in imputed if rv.name.endswith("_unobserved")]
    missing = [rv for rv in imputed if rv not in used]
    parameters, latents, taken = list[Tensor](), list[Tensor](), list[str]()
    for rv in model.free_RVs:
        dependent = rv in imputed or not free.isdisjoint(value_ancestors(rv.owner.inputs))
        role = roles.get(rv.name, "latent" if dependent else "parameter")
        if rv not in missing:
            (latents if role == "latent" else parameters).append(rv)
            taken += [rv.name] if role == "latent" and rv.name not in roles else []

    default = None if model.observed_RVs else "likelihood"
    by_role: dict[str | None, list[Tensor]] = {}
    for potential in model.potentials:
        by_role.setdefault(roles.get(potential.name, default), []).append(potential)
    if None in by_role:
        names = [potential.name for potential in by_role[None]]
        raise InputError(
            f"The graph does not say whether the Potential {listing(names)} belongs to the likelihood or to the "
            f"prior, and the MLE depends on which. Add {roles_line(dict.fromkeys(names, 'likelihood'))} or "
            f"{roles_line(dict.fromkeys(names, 'prior'))} at the top level of the study (roles= in Python)."
        )
    for potential in by_role.get("prior", []):
        if tied := [rv.name for rv in latents if rv in value_ancestors([potential])]:
            raise InputError(
                f"The Potential {potential.name} is called a prior, but it involves {listing(tied)}, "
                f"whose distribution is "
                "part of the likelihood. Give it the role likelihood, or write it into that distribution."
            )
    for rv in parameters:
        if tied := [other.name for other in latents if other in value_ancestors(rv.owner.inputs)]:
            raise InputError(
                f"{rv.name} is called a parameter, but its prior depends on the latent {listing(tied)}. "
                f"Give both one role."
            )
    effects = [name for name in _scaled_effects(model, parameters) if name not in roles]
    return Parts(parameters, latents, taken, missing, by_role.get("likelihood", []), by_role.get("prior", []), effects)


def value_ancestors(graphs: list[Tensor]) -> set[Tensor]:
    """The ancestors whose values matter, not just their shapes."""
    shapes = [v for v in ancestors(graphs) if op_name(v) in ("Shape", "Shape_i")]
    return set(ancestors(graphs, blockers=shapes))


def _scaled_effects(model: Any, parameters: list[Tensor]) -> list[str]:
    """Vectors of standardised draws that are multiplied by a scale parameter, as in τ·z."""
    positive = {rv for rv in parameters if model.rvs_to_transforms[rv] is not None}

    def is_scale(variable: Tensor) -> bool:
        above = value_ancestors([variable])
        return bool(above & positive) or (op_name(_source(variable)) == "Exp" and not above.isdisjoint(parameters))

    found = []
    for variable in ancestors([*model.observed_RVs, *model.potentials]):
        if op_name(variable) in ("Mul", "Dot"):
            for factor in variable.owner.inputs:
                others = (other for other in variable.owner.inputs if other is not factor)
                if (z := _source(factor)) in parameters and _is_standardised(z) and any(map(is_scale, others)):
                    found.append(z.name)
    return list(dict.fromkeys(found))


def _source(variable: Tensor) -> Tensor:
    while op_name(variable) in {"DimShuffle", "Subtensor", "AdvancedSubtensor", *PASSES_THROUGH}:
        variable = variable.owner.inputs[0]
    return variable


def _is_standardised(rv: Tensor) -> bool:
    if rv.ndim == 0 or op_name(rv) not in ("NormalRV", "StudentTRV", "ZeroSumNormalRV"):
        return False
    if op_name(rv) == "ZeroSumNormalRV":
        return True
    location, scale = map(_source, rv.owner.op.dist_params(rv.owner)[-2:])
    return all(isinstance(v, Constant) and (v.data == target).all() for v, target in ((location, 0), (scale, 1)))
