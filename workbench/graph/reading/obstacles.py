"""Graphs that have a posterior, and no MLE that can be computed."""

from workbench.common.words import listing
from workbench.graph.backends.general_term import GraphTerm
from workbench.graph.observed_variables import family_of
from workbench.graph.roles.assignment import Parts
from workbench.graph.roles.latent_rules import Reason
from workbench.likelihood.density import Density
from workbench.size_limits import MAX_GENERAL_LATENTS

_PEAKED = ("laplace", "asymmetriclaplace", "triangular")


def obstacle_to_mle(parts: Parts, has_gradient: bool, joint: Density, size: int) -> tuple[str, str] | None:
    """The status and the reason. `joint` is of the outcomes and the latents; `size` counts the parameters."""
    if discrete := [rv.name for rv in (*parts.parameters, *parts.latents) if not rv.dtype.startswith("float")]:
        return "unsupported", (
            f"{listing(discrete)} {'is' if len(discrete) == 1 else 'are'} discrete, so the likelihood has no "
            "gradient or Hessian there. Use the posterior, or sum the discrete values out, as pm.Mixture does."
        )
    if not has_gradient:
        return "unsupported", (
            "An operation in this graph has no derivative, so no maximum can be certified. Use the posterior, "
            "or write the likelihood with PyTensor's own operations."
        )
    if local := [name for name, reason in parts.reasons.items() if reason is Reason.LOCAL_SCALE]:
        return "unsupported", (
            f"Each effect has a scale of its own in {listing(local)}, as in a shrinkage prior. Their joint "
            "distribution is far from normal, so they cannot be integrated out, and there is no MLE. Use the "
            "posterior."
        )
    if peaked := [rv.name for rv in parts.latents if family_of(rv) in _PEAKED]:
        return "unsupported", (
            f"The distribution of {listing(peaked)} has a sharp peak, where Laplace's approximation fails, so it "
            "cannot be integrated out. Use the posterior."
        )
    general = [term for term in joint.terms if isinstance(term, GraphTerm) and (term.coordinates >= size).any()]
    latents = listing(rv.name for rv in parts.latents)
    if any((term.coordinates >= size).sum() > MAX_GENERAL_LATENTS for term in general):
        return "unsupported", (
            f"{latents} has over {MAX_GENERAL_LATENTS:,} values, "
            f"the limit unless each row depends on them through a "
            "sum such as u[group]. Write the effects in that form, or use the posterior."
        )
    return None
