"""What a reader should know of how a model was read: the roles given to its variables, and what was left out."""

from collections.abc import Iterator

from workbench.common.words import listing
from workbench.fitting.fit import Fit
from workbench.graph.reading.model_graph import ModelGraph
from workbench.graph.reading.named_variables import MOST_REPORTED_VALUES
from workbench.graph.roles.assignment import roles_line
from workbench.inference.checks.incidental import incidental_axes
from workbench.results.records.check_results import Incidental
from workbench.results.records.model_results import Missing


def missing_outcomes(fit: Fit) -> Missing | None:
    """Return how many of a hand-written model's outcomes are missing, or None if none is."""
    lost = sum(rv.type.shape[0] or 0 for rv in fit.graph.parts.missing)
    if not lost:
        return None
    return Missing(lost=lost, total=lost + sum(outcome.values.size for outcome in fit.model.outcomes))


def incidental_of(fit: Fit) -> Incidental | None:
    """Return the parameters that rest on a few rows each, and the shared ones that they may bias, if there are any."""
    axes = incidental_axes(fit.mle.maximum) if fit.mle.maximum else None
    if not axes:
        return None
    label_of_axis = {
        axis: label
        for variable in fit.model.parameters
        for axis, label in zip(variable.coordinates, variable.labels, strict=False)
    }
    incidental, shared = (tuple(label_of_axis[axis] for axis in part) for part in axes)
    return Incidental(count=len(incidental), examples=incidental[:2], shared=shared)


def repeats_of(fit: Fit) -> tuple[str, ...]:
    """Return the labels of the SDs and correlations that PyMC derives from a Cholesky factor, and we report as such."""
    factors = [variable.name for variable in fit.model.parameters if variable.declared]
    names = {f"{factor}_{part}" for factor in factors for part in ("stds", "corr")}
    return tuple(label for variable in fit.model.derived if variable.name in names for label in variable.labels)


def notes_of(fit: Fit) -> tuple[str, ...]:
    """Return the notes on how the model was read, as sentences."""
    return (*_on_roles(fit.graph), *_on_predictions(fit), *_on_the_likelihood(fit))


def _on_roles(graph: ModelGraph) -> Iterator[str]:
    """Yield a note on each role that the user did not declare, with the line that would change it."""
    declared = graph.declaration.roles
    inferred = {name: reason for name, reason in graph.parts.reasons.items() if name not in declared}
    if inferred:
        by_reason = (
            f"{listing(name for name in inferred if inferred[name] is reason)} ({reason.value})"
            for reason in dict.fromkeys(inferred.values())
        )
        are_all_discrete = graph.discrete_ranges.keys() >= inferred.keys()
        yield (
            f"Taken as latent, to be {'summed' if are_all_discrete else 'integrated'} out of the likelihood: "
            f"{listing(by_reason)}. If that is wrong, add "
            f"{roles_line({**declared, **dict.fromkeys(inferred, 'parameter')})}."
        )
    if vague := graph.vague:
        yield (
            f"Taken as parameters: {listing(vague)} (a guess: many values with a few rows each, but a fixed prior that "
            "was not found to say much about them). If that is wrong, add "
            f"{roles_line({**declared, **dict.fromkeys(vague, 'latent')})}."
        )
    for name, role in graph.declaration.guesses.items():
        taken_as, other_role = ("latent", "parameter") if role == "latent" else ("parameters", "latent")
        yield (
            f"Taken as {taken_as}: {name} (a guess, made once for all the models that have these effects, so that they "
            f"can be compared). If that is wrong, add {roles_line({**declared, name: other_role})}."
        )


def _on_predictions(fit: Fit) -> Iterator[str]:
    names = [rv.name for rv in fit.graph.predictions]
    if not names:
        return
    yield (
        f"Taken as {'a prediction' if len(names) == 1 else 'predictions'}, on which nothing observed depends: "
        f"{listing(names)}. A prediction has a posterior alone, and no part in the likelihood or in k."
    )
    reported = {variable.name: variable for variable in fit.model.derived}
    if left_out := [name for name in names if name not in reported]:
        yield (
            f"A prediction is reported only if it has a fixed number of values, up to {MOST_REPORTED_VALUES:,}. For "
            f"{listing(left_out)}, pass run.draws() to pm.sample_posterior_predictive."
        )
    summaries = fit.posterior.record.derived if fit.posterior and fit.posterior.draws else {}
    first_elements = {name: summaries.get(reported[name].labels[0]) for name in names if name in reported}
    if undrawn := [name for name, summary in first_elements.items() if summary and summary.mean is None]:
        yield (
            f"The posterior of {listing(undrawn)} is withheld: PyMC has no way to draw from that distribution, or "
            "some draws put its arguments out of range. Give a CustomDist its dist= or random=, or tighten the priors."
        )


def _on_the_likelihood(fit: Fit) -> Iterator[str]:
    graph = fit.graph
    if graph.parts.missing:
        names = listing(rv.name.removesuffix("_unobserved") for rv in graph.parts.missing)
        yield f"The missing values of {names} are left out: they are not parameters, and n does not count them."
    if completed := graph.missing_constants:
        yield (
            f"PyMC's density of {listing(completed)} lacks its normalising factor, which is put in here. "
            "Where an ICAR's sigma is free, that changes its posterior from pm.sample's."
        )
    if fit.draws and not fit.model.has_rows and fit.model.observations != 1:
        yield "There is no LOO: the likelihood is one joint density, with no rows to leave out."
    if not graph.is_row_by_row and fit.mle.maximum:
        yield (
            "The workbench's quick path failed its own check on this model, so PyTensor computed these figures. "
            "They are sound, and the fault is ours: please report it."
        )
