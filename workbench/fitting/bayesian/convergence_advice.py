"""Say why a posterior's draws cannot be trusted, with advice that applies to the model and to how it was sampled."""

from dataclasses import dataclass

from workbench.common.words import counted, listing
from workbench.formula.builder import RegressionDeclaration
from workbench.graph.nodes import is_continuous
from workbench.graph.observed_variables import family_of
from workbench.graph.pytensor_modes import Tensor
from workbench.graph.reading.model_graph import ModelGraph
from workbench.graph.roles.free_variables import FreeVariables, scales_of
from workbench.graph.roles.latent_rules import Reason
from workbench.likelihood.model import CompiledModel
from workbench.options import Options
from workbench.posterior.draws import LEAST_ESS, MOST_RHAT, Draws

_ADVISED_ACCEPTANCE = 0.995
_MOST_NAMED = 3  # variables
# Each of these is a location plus a scale times a standard variable, and so has a non-centred form.
_LOCATION_SCALE_FAMILIES = ("normal", "studentt", "laplace", "cauchy", "logistic", "mvnormal", "mvstudentt")
_SCALE_FAMILIES = ("zerosumnormal", "randomwalk")  # likewise, with no location


@dataclass(frozen=True)
class ModelForm:
    """The facts about how a model is written on which advice depends. Variables are given by name."""

    is_formula: bool = False  # so that its user can change the priors, but not the parametrisation
    centred: tuple[str, ...] = ()  # effects whose prior has a fitted spread, as u ~ Normal(0, τ)
    non_centred: tuple[str, ...] = ()  # effects that a fitted spread multiplies, as τ·z
    discrete: tuple[str, ...] = ()  # that are sampled, and not summed out

    @classmethod
    def of(cls, graph: ModelGraph, sampled: CompiledModel) -> "ModelForm":
        """Return the form of a declared model, given the model that its sampler saw."""
        if isinstance(graph.declaration, RegressionDeclaration):
            return cls(is_formula=True)
        variables = graph.parts.rules.variables
        with_spread = graph.parts.latents_by(Reason.SHARED_SPREAD)
        return cls(
            centred=tuple(rv.name for rv in graph.parts.latents if _is_centred_effect(rv, variables)),
            non_centred=tuple(rv.name for rv in with_spread if not variables.parents[rv]),
            discrete=tuple(rv.name for rv in graph.free if not is_continuous(rv) and not sampled.is_differentiable),
        )


def _is_centred_effect(rv: Tensor, variables: FreeVariables) -> bool:
    family = family_of(rv)
    if family in _LOCATION_SCALE_FAMILIES:
        return bool(variables.entering(scales_of(rv)))
    return family in _SCALE_FAMILIES and bool(variables.parents[rv])


def doubts_about(
    draws: Draws, form: ModelForm, options: Options, may_be_improper: bool, mode_count: int, missed_share: float = 0.0
) -> list[str]:
    """Return a sentence for each reason not to trust the draws, and then the advice. Sound draws have neither.

    `missed_share` is that of the posterior's mass in modes that the chains have hardly visited.
    """
    ess, rhat = draws.mixing
    doubts = []
    if may_be_improper:
        doubts.append("The posterior may not exist: a flat prior meets a likelihood that does not fall off.")
    if missed_share:
        doubts.append(f"About {missed_share:.0%} of the posterior lies where the chains have hardly been.")
    if rhat > MOST_RHAT:
        doubts.append(f"The chains disagree (R-hat {rhat:.3f}, above {MOST_RHAT}).")
    if ess < LEAST_ESS:
        doubts.append(f"The draws are worth only {ess:.0f} independent ones, where {LEAST_ESS} are needed.")
    if draws.divergences:
        doubts.append(
            f"{counted(draws.divergences, 'transition')} diverged, so part of the posterior may be unexplored."
        )
    if not doubts:
        return []

    # Only the deepest cause gets advice, since longer chains cure none of the first three.
    if may_be_improper:
        advice = "Use a proper prior."
    elif missed_share or (rhat > MOST_RHAT and mode_count > 1):
        advice = _on_modes(form, mode_count)
    elif draws.divergences:
        advice = _on_divergences(form, options.target_accept)
    else:
        advice = _on_slow_mixing(form, draws.chains.shape[1])
    return [*doubts, advice]


def _on_modes(form: ModelForm, mode_count: int) -> str:
    opening = f"The posterior has {mode_count} modes."
    if form.is_formula:
        return f"{opening} Simplify the formula, or use --prior to rule out those that are implausible."
    return (
        f"{opening} If they are relabellings of one another, order the parameters. If not, use priors that rule out "
        "those that are implausible."
    )


def _on_divergences(form: ModelForm, target_accept: float | None) -> str:
    priors = "tighter priors with --prior" if form.is_formula else "tighter priors"
    if target_accept is None or target_accept < _ADVISED_ACCEPTANCE:
        advice = f"Try --target-accept {_ADVISED_ACCEPTANCE}, or {priors}."
    else:
        advice = f"The steps are already short, so try {priors}."
    if form.is_formula:
        return advice
    if hierarchy := _on_hierarchy(form):
        return f"{advice} {hierarchy}"
    return (
        f"{advice} Look for a boundary at which the density drops to zero, as where the outcome's range depends on the "
        "parameters, and for parameters that the data can hardly tell apart."
    )


def _on_slow_mixing(form: ModelForm, chain_length: int) -> str:
    advice = f"Set --draws well above {chain_length} for longer chains"
    if form.is_formula:
        return f"{advice}, or set tighter priors with --prior."
    if form.discrete:
        names = listing(form.discrete, _MOST_NAMED)
        return f"{advice}. The values of {names} could not be summed out here, and discrete variables mix slowly."
    if hierarchy := _on_hierarchy(form):
        return f"{advice}. {hierarchy}"
    return f"{advice}, or tighten the priors of parameters that the data can hardly tell apart."


def _on_hierarchy(form: ModelForm) -> str:
    """Return the advice to write a hierarchy in its other form, which is empty for a model that has none."""
    if form.centred:
        names = listing(form.centred, _MOST_NAMED)
        return f"If the data say little about each value of {names}, try the non-centred form."
    if form.non_centred:
        names = listing(form.non_centred, _MOST_NAMED)
        return f"If the data say much about each value of {names}, try the centred form."
    return ""
