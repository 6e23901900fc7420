"""Give the same effects the same role in all of a run's models, where that role is a guess.

Many values with a fixed prior are guessed to be latent, unless that prior says little beside the data (see
`workbench.inference.checks.prior_share`). How much the data say depends on a model's other parameters. Left to each
model, the guess could integrate the effects out of one likelihood and maximise over them in the next, and the two could
not be compared.
"""

from dataclasses import dataclass
from itertools import permutations
from typing import NamedTuple

from workbench.graph.pytensor_modes import Tensor, interpreting
from workbench.graph.reading.model_graph import ModelGraph
from workbench.graph.roles.assignment import Parts
from workbench.graph.roles.incidence import Groups
from workbench.graph.roles.latent_rules import Reason
from workbench.inference.hypothesis.likelihood_ratio import why_incomparable


class _Place(NamedTuple):
    """A variable of one model, by their names."""

    model: str
    variable: str


@dataclass(frozen=True, eq=False)
class _Effects:
    """A variable of one model, and how its values divide the rows."""

    graph: ModelGraph
    name: str
    groups: Groups
    prior: str
    guess: str | None  # The model makes no guess of its own where no other parameter enters the rows.

    @classmethod
    def of(cls, graph: ModelGraph, rv: Tensor) -> "_Effects":
        groups = graph.parts.groups(rv)
        prior = str(graph.typesetter.distribution(rv))
        return cls(graph, rv.name, groups, prior, _guesses_of(graph).get(rv.name))

    def matches(self, other: "_Effects") -> bool:
        """Return whether these are the same effects in another model, by the same name or one that it does not use."""
        is_renamed = self.name not in other.graph.model.named_vars and other.name not in self.graph.model.named_vars
        if self.name != other.name and not is_renamed:
            return False
        if self.prior != other.prior or why_incomparable(self.graph.compiled, other.graph.compiled):
            return False
        return self.groups.equals(other.groups)


def shared_guesses(graphs: list[ModelGraph]) -> dict[str, dict[str, str]]:
    """Return the roles that must change for the same effects to have one role throughout.

    The result maps a model's name to the new roles of its variables. A model that needs no change is left out.
    """
    if len(graphs) < 2:
        return {}
    with interpreting():
        roles = _roles_by_their_priors(graphs) | _roles_by_a_spread_elsewhere(graphs)
    changes: dict[str, dict[str, str]] = {}
    for graph in graphs:
        latents = {rv.name for rv in graph.parts.latents}
        for place, role in roles.items():
            present_role = "latent" if place.variable in latents else "parameter"
            if place.model == graph.declaration.name and role != present_role:
                changes.setdefault(place.model, {})[place.variable] = role
    return changes


def _roles_by_their_priors(graphs: list[ModelGraph]) -> dict[_Place, str]:
    """Make effects parameters if any model finds their prior vague, and otherwise latent if any model guessed so.

    The parameters win because a model that lacks a predictor understates what the rows say.
    """
    if not any(map(_guesses_of, graphs)):
        return {}
    in_doubt = [effects for graph in graphs if graph.compiled.is_differentiable for effects in _effects_in_doubt(graph)]
    roles = {}
    for effects in in_doubt:
        guesses = {other.guess for other in in_doubt if other is effects or other.matches(effects)}
        is_latent = "latent" in guesses and "parameter" not in guesses
        roles[_Place(effects.graph.declaration.name, effects.name)] = "latent" if is_latent else "parameter"
    return roles


def _roles_by_a_spread_elsewhere(graphs: list[ModelGraph]) -> dict[_Place, str]:
    """Make effects latent if another model gives them a fitted spread: z[g] is tau·z[g], with tau at 1."""
    roles = {}
    for scaled, graph in permutations(graphs, 2):
        with_spread = {rv.name: rv for rv in scaled.parts.latents_by(Reason.SHARED_SPREAD)}
        for rv in (*graph.parts.parameters, *graph.parts.latents):
            if rv.name not in with_spread or rv.name in graph.declaration.roles:
                continue
            if rv not in graph.parts.parameters and rv.name not in _guesses_of(graph):
                continue  # A firm rule has made it latent already.
            effects = _Effects.of(graph, rv)
            # Slopes all enter every row, so they make one group.
            if effects.groups.count > 1 and effects.matches(_Effects.of(scaled, with_spread[rv.name])):
                roles[_Place(graph.declaration.name, rv.name)] = "latent"
    return roles


def _guesses_of(graph: ModelGraph) -> dict[str, str]:
    """Return the roles that a model guessed by itself, by the variables' names."""
    latents = [rv.name for rv in graph.parts.latents_by(Reason.OWN_ROWS)]
    return dict.fromkeys(latents, "latent") | dict.fromkeys(graph.vague, "parameter")


def _effects_in_doubt(graph: ModelGraph) -> list[_Effects]:
    """Return the variables whose role the model guessed, and those for which it had no other parameter to go by."""
    rules = graph.parts.rules
    declared = graph.declaration.roles
    guesses = _guesses_of(graph)
    variables = [rv for rv in graph.parts.parameters if rv.name not in declared]
    variables += [rv for rv in graph.parts.latents if rv.name in guesses]
    with_few_rows = rules.with_few_rows_each(variables, declared)
    return [_Effects.of(graph, rv) for rv in with_few_rows if rv.name in guesses or rules.stands_alone(rv)]


def disputed_effects(joint: Parts, marginal: ModelGraph) -> list[str]:
    """Return the names, in both models, of effects that one maximises over and the other integrates out.

    Only effects with a fixed prior count, since either role is defensible for them. Compare `maximised_effects`, which
    explains an unidentified model, and names only that model's variables.

    Parameters
    ----------
    joint
        The parts of the model that may maximise over the effects.
    marginal
        The model, of the same observations, that may integrate them out.
    """
    by_weak_rule = marginal.parts.latents_by(Reason.OWN_ROWS, Reason.BY_ROW)
    in_doubt = [rv for rv in marginal.parts.latents if rv in by_weak_rule or rv.name in marginal.declaration.guesses]
    vectors = joint.vector_parameters_not_in(marginal.parts)
    names = []
    with interpreting():
        for latent in in_doubt:
            groups = marginal.parts.groups(latent)
            alike = [rv.name for rv in vectors if groups.equals(joint.groups(rv))]
            if latent.name in alike:
                names.append(latent.name)
            # Fixed slopes beside the same groups' latent intercepts are no dispute.
            elif alike and groups.count > 1 and not joint.has_latent_for(groups):
                names += [latent.name, *alike]
    return list(dict.fromkeys(names))
