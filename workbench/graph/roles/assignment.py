"""Give each part of a model its role: parameter or latent variable, and for a Potential, likelihood or prior."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from pytensor.graph.traversal import ancestors

from workbench.common.arrays import Array
from workbench.common.errors import InputError, suggestion
from workbench.common.words import listing
from workbench.graph.nodes import value_ancestors
from workbench.graph.pytensor_modes import Tensor, interpreting
from workbench.graph.roles.free_variables import density_inputs
from workbench.graph.roles.incidence import Groups
from workbench.graph.roles.latent_rules import LatentRules, Reason


@dataclass(frozen=True)
class Parts:
    """A model's free variables and Potentials, by role."""

    parameters: list[Tensor]
    latents: list[Tensor]
    reasons: dict[str, Reason]  # the rule that made each latent one, by name; a declared latent has none
    missing: list[Tensor]  # outcomes that PyMC would impute, and that nothing else uses
    likelihood_potentials: list[Tensor]
    prior_potentials: list[Tensor]
    rules: LatentRules

    def latents_by(self, *reasons: Reason) -> list[Tensor]:
        """Return the variables that are latent for one of these reasons."""
        return [rv for rv in self.latents if self.reasons.get(rv.name) in reasons]

    def groups(self, rv: Tensor) -> Groups:
        """Return how the values of a free variable divide the rows of the likelihood."""
        return self.rules.incidence.groups(rv)

    def has_latent_for(self, groups: Groups) -> bool:
        """Return whether some latent variable divides the rows into just these groups."""
        return any(groups.equals(self.groups(rv)) for rv in self.latents)

    def vector_parameters_not_in(self, other: "Parts") -> list[Tensor]:
        """Return the parameters of several values whose names are not those of parameters in another model."""
        theirs = {rv.name for rv in other.parameters}
        return [rv for rv in self.parameters if rv.name not in theirs and self.rules.variables.size(rv) > 1]


def roles_line(roles: Mapping[str, str]) -> str:
    """Return the line of a study that would declare these roles."""
    return f"ROLES = {json.dumps(dict(roles), ensure_ascii=False)}"


def check_roles(roles: object, models: Iterable[Any]) -> None:
    """Raise `InputError` unless the user's roles are valid.

    One set of roles serves all of a study's models, so each name must be in at least one.
    """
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
    """Return the free variables that PyMC makes of the gaps in observed ones."""
    observed_names = {rv.name for rv in model.observed_RVs}
    gaps = [rv for rv in model.free_RVs if rv.name.endswith("_unobserved")]
    return [rv for rv in gaps if rv.name.removesuffix("_unobserved") + "_observed" in observed_names]


def parts_of(model: Any, roles: Mapping[str, str], start: Mapping[Tensor, Array]) -> Parts:
    """Divide a model's free variables and Potentials by role.

    Parameters
    ----------
    model
        A `pm.Model` without predictions.
    roles
        The roles that are settled already, by name. The rules decide the rest.
    start
        Each free variable's starting value, on its unconstrained scale.

    Raises
    ------
    InputError
        If a Potential needs a role and has none, or if the prior would depend on a latent variable.
    """
    used = set(ancestors(density_inputs(model)))
    imputed = imputed_variables(model)
    missing = [rv for rv in imputed if rv not in used]
    likelihood_potentials, prior_potentials = _potentials_by_role(model, roles)

    rules = LatentRules(model, start, imputed, missing, likelihood_potentials)
    reason_of = rules.reasons(roles)
    latents = [rv for rv in model.free_RVs if rv in reason_of]
    parameters = [rv for rv in model.free_RVs if rv not in reason_of and rv not in missing]
    _check_prior_is_free_of_latents(parameters, prior_potentials, latents)
    reasons = {rv.name: reason for rv in latents if (reason := reason_of[rv]) is not None}
    return Parts(parameters, latents, reasons, missing, likelihood_potentials, prior_potentials, rules)


def _potentials_by_role(model: Any, roles: Mapping[str, str]) -> tuple[list[Tensor], list[Tensor]]:
    """Return the Potentials of the likelihood and those of the prior."""
    # Where nothing is observed, the data can only be in the Potentials.
    default = None if model.observed_RVs else "likelihood"

    def with_role(role: str | None) -> list[Tensor]:
        return [potential for potential in model.potentials if roles.get(potential.name, default) == role]

    if names := [potential.name for potential in with_role(None)]:
        raise InputError(
            f"The graph does not say whether the Potential {listing(names)} belongs to the likelihood or to the "
            f"prior, and the MLE depends on which. Add {roles_line(dict.fromkeys(names, 'likelihood'))} or "
            f"{roles_line(dict.fromkeys(names, 'prior'))} at the top level of the study (roles= in Python)."
        )
    return with_role("likelihood"), with_role("prior")


def _check_prior_is_free_of_latents(parameters: list[Tensor], potentials: list[Tensor], latents: list[Tensor]) -> None:
    for potential in potentials:
        if involved := [rv.name for rv in latents if rv in value_ancestors([potential])]:
            raise InputError(
                f"The Potential {potential.name} is called a prior, but it involves {listing(involved)}, whose "
                "distribution is part of the likelihood. Give it the role likelihood, or write it into that "
                "distribution."
            )
    for parameter in parameters:
        if involved := [rv.name for rv in latents if rv in value_ancestors(parameter.owner.inputs)]:
            raise InputError(
                f"{parameter.name} is called a parameter, but its prior depends on the latent {listing(involved)}. "
                "Give both one role."
            )


def maximised_effects(parts: Parts, other: Parts) -> list[str]:
    """Return the names of a model's parameters that look like effects which should have been integrated out.

    They are latent by the rules, and so were declared otherwise, or they divide the rows as a latent variable of the
    other model does. The two models are of the same observations. What is a parameter in both is left out.
    """
    names = []
    with interpreting():
        for rv in parts.vector_parameters_not_in(other):
            groups = parts.groups(rv)
            if parts.rules.reason(rv) or (groups.count > 1 and other.has_latent_for(groups)):
                names.append(rv.name)
    return names
