"""What each part of a graph means: parameter or latent variable, likelihood or prior."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from pytensor.graph.traversal import ancestors

from workbench.common.arrays import Array
from workbench.common.errors import InputError, suggestion
from workbench.common.words import listing
from workbench.graph.affine import value_ancestors
from workbench.graph.pytensor_modes import Tensor, interpreting
from workbench.graph.roles.latent_rules import Latents, Reason


@dataclass(frozen=True)
class Parts:
    parameters: list[Tensor]
    latents: list[Tensor]
    reasons: dict[str, Reason]  # why each latent is one, where the graph shows that
    missing: list[Tensor]  # outcomes that PyMC would impute, and that nothing else uses
    likelihood_potentials: list[Tensor]
    prior_potentials: list[Tensor]
    rules: Latents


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


def imputed_variables(model: Any) -> list[Tensor]:
    """The free variables that PyMC makes of the gaps in observed ones."""
    observed_names = {rv.name for rv in model.observed_RVs}
    gaps = [rv for rv in model.free_RVs if rv.name.endswith("_unobserved")]
    return [rv for rv in gaps if rv.name.removesuffix("_unobserved") + "_observed" in observed_names]


def parts_of(model: Any, roles: Mapping[str, str], start: Mapping[Tensor, Array]) -> Parts:
    """`start` has each free variable's unconstrained value. The model has no predictions."""
    used = set(ancestors([*model.potentials, *(v for rv in model.basic_RVs for v in rv.owner.inputs)]))
    imputed = imputed_variables(model)
    missing = [rv for rv in imputed if rv not in used]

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
    rules = Latents(model, start, imputed, missing, by_role.get("likelihood", []))
    found = rules.reasons(roles)
    latents = [rv for rv in model.free_RVs if rv in found]
    parameters = [rv for rv in model.free_RVs if rv not in found and rv not in missing]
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
    reasons = {rv.name: reason for rv in latents if (reason := found[rv])}
    return Parts(parameters, latents, reasons, missing, by_role.get("likelihood", []), by_role.get("prior", []), rules)


def maximised_effects(parts: Parts, other: Parts) -> list[str]:
    """The parameters of one model that are latent by the rules, or divide the rows as a latent of the other does.

    The two are of the same observations. What is a parameter in both is left out.
    """
    in_both = {rv.name for rv in other.parameters}
    found = []
    with interpreting():
        integrated = [other.rules.incidence.groups(rv) for rv in other.latents]
        for rv in parts.parameters:
            if rv.name in in_both or parts.rules.start[rv].size < 2:
                continue
            groups = parts.rules.incidence.groups(rv)
            if parts.rules.reason(rv) or (len(groups.sizes) > 1 and any(map(groups.equals, integrated))):
                found.append(rv.name)
    return found
