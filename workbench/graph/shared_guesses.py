"""One guess for all of a run's models, where the role of many values with a fixed prior is in doubt.

The rule of a twentieth depends on a model's other parameters. Left to each model, it could integrate effects out of one
likelihood and maximise over them in the next, and the two could not be compared.
"""

from dataclasses import dataclass
from itertools import permutations

from workbench.graph.pytensor_modes import Tensor, interpreting
from workbench.graph.reading.model_graph import ModelGraph
from workbench.graph.roles.assignment import Parts
from workbench.graph.roles.incidence import Groups
from workbench.graph.roles.latent_rules import Reason
from workbench.inference.hypothesis.likelihood_ratio import why_incomparable

type _Roles = dict[tuple[str, str], str]  # by the names of a model and of its variable


@dataclass(frozen=True, eq=False)
class _Effects:
    """A variable of one model, and how its values divide the rows."""

    graph: ModelGraph
    name: str
    groups: Groups
    prior: str
    guess: str | None  # the model's own; None where no other parameter enters the rows, and it made none

    def matches(self, other: "_Effects") -> bool:
        """Whether these are the other's effects in another model, by the same name or by one that it does not use."""
        is_renamed = self.name not in other.graph.model.named_vars and other.name not in self.graph.model.named_vars
        if self.name != other.name and not is_renamed:
            return False
        if self.prior != other.prior or why_incomparable(self.graph.compiled, other.graph.compiled):
            return False
        return self.groups.equals(other.groups)


def shared_guesses(graphs: list[ModelGraph]) -> dict[str, dict[str, str]]:
    """By model, the roles that must change for the same effects to have one role throughout."""
    if len(graphs) < 2:
        return {}
    with interpreting():
        roles = _by_their_priors(graphs) | _by_a_spread_elsewhere(graphs)
    changes: dict[str, dict[str, str]] = {}
    for graph in graphs:
        latents = {rv.name for rv in graph.parts.latents}
        for (model, name), role in roles.items():
            if model == graph.declaration.name and (role == "latent") != (name in latents):
                changes.setdefault(model, {})[name] = role
    return changes


def _by_their_priors(graphs: list[ModelGraph]) -> _Roles:
    """Parameters if any model finds the prior vague: one that lacks a predictor understates what the rows say."""
    if not any(map(_own_guesses, graphs)):
        return {}
    in_doubt = [effects for graph in graphs if graph.compiled.is_differentiable for effects in _in_doubt(graph)]
    roles = {}
    for effects in in_doubt:
        guesses = {other.guess for other in in_doubt if other is effects or other.matches(effects)}
        role = "latent" if "latent" in guesses and "parameter" not in guesses else "parameter"
        roles[effects.graph.declaration.name, effects.name] = role
    return roles


def _by_a_spread_elsewhere(graphs: list[ModelGraph]) -> _Roles:
    """Latent if another model gives the same values a fitted spread: z[g] is tau·z[g], with tau at 1."""
    roles = {}
    for scaled, graph in permutations(graphs, 2):
        with_spread = {name for name, reason in scaled.parts.reasons.items() if reason is Reason.SHARED_SPREAD}
        for rv in (*graph.parts.parameters, *graph.parts.latents):
            is_open = rv in graph.parts.parameters or rv.name in _own_guesses(graph)
            if rv.name in with_spread and is_open and rv.name not in graph.declaration.roles:
                (theirs,) = (latent for latent in scaled.parts.latents if latent.name == rv.name)
                effects = _effects(graph, rv)
                # Slopes, which all enter every row, make one group.
                if len(effects.groups.sizes) > 1 and effects.matches(_effects(scaled, theirs)):
                    roles[graph.declaration.name, rv.name] = "latent"
    return roles


def _effects(graph: ModelGraph, rv: Tensor) -> _Effects:
    groups, prior = graph.parts.rules.incidence.groups(rv), str(graph.typesetter.distribution(rv))
    return _Effects(graph, rv.name, groups, prior, _own_guesses(graph).get(rv.name))


def _own_guesses(graph: ModelGraph) -> dict[str, str]:
    latents = [name for name, reason in graph.parts.reasons.items() if reason is Reason.OWN_ROWS]
    return dict.fromkeys(latents, "latent") | dict.fromkeys(graph.vague, "parameter")


def _in_doubt(graph: ModelGraph) -> list[_Effects]:
    rules, declared, guesses = graph.parts.rules, graph.declaration.roles, _own_guesses(graph)
    variables = [rv for rv in graph.parts.parameters if rv.name not in declared]
    variables += [rv for rv in graph.parts.latents if rv.name in guesses]
    with_few_rows = rules.with_few_rows_each(variables, declared)
    return [_effects(graph, rv) for rv in with_few_rows if rv.name in guesses or rules.stands_alone(rv)]


def disputed_effects(joint: Parts, marginal: ModelGraph) -> list[str]:
    """The names, in both models, of effects that one maximises over and the other integrates under a fixed prior."""
    by_rule = [name for name, reason in marginal.parts.reasons.items() if reason in (Reason.OWN_ROWS, Reason.BY_ROW)]
    in_doubt = [rv for rv in marginal.parts.latents if rv.name in (*by_rule, *marginal.declaration.guesses)]
    in_both = {rv.name for rv in marginal.parts.parameters}
    vectors = [rv for rv in joint.parameters if rv.name not in in_both and joint.rules.start[rv].size > 1]
    names = []
    with interpreting():
        for latent in in_doubt:
            groups = marginal.parts.rules.incidence.groups(latent)
            alike = [rv for rv in vectors if groups.equals(joint.rules.incidence.groups(rv))]
            has_same_name = any(rv.name == latent.name for rv in alike)
            # Fixed slopes beside the same groups' latent intercepts are no dispute.
            is_integrated = any(groups.equals(joint.rules.incidence.groups(rv)) for rv in joint.latents)
            if has_same_name:
                names.append(latent.name)
            elif alike and len(groups.sizes) > 1 and not is_integrated:
                names += [latent.name, *(rv.name for rv in alike)]
    return list(dict.fromkeys(names))
