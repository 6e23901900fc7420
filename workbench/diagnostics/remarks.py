"""What a reader should know of how a model was read."""

from workbench.common.words import listing
from workbench.fitting.fit import Fit
from workbench.graph.reading.named_variables import MOST_DERIVED
from workbench.graph.roles.assignment import roles_line
from workbench.inference.checks.incidental import incidental_axes
from workbench.results.records.run_results import Incidental, Missing


def missing_outcomes(fit: Fit) -> Missing | None:
    lost = sum(rv.type.shape[0] or 0 for rv in fit.graph.parts.missing)
    return Missing(lost=lost, total=lost + sum(o.values.size for o in fit.model.outcomes)) if lost else None


def incidental_of(fit: Fit) -> Incidental | None:
    if not fit.mle.maximum or not (axes := incidental_axes(fit.mle.maximum)):
        return None
    names = {j: label for v in fit.model.parameters for j, label in zip(v.coordinates, v.labels, strict=False)}
    own, shared = (tuple(names[j] for j in part) for part in axes)
    return Incidental(count=len(own), examples=own[:2], shared=shared)


def repeats_of(fit: Fit) -> tuple[str, ...]:
    names = {f"{v.name}_{part}" for v in fit.model.parameters if v.declared for part in ("stds", "corr")}
    return tuple(label for v in fit.model.derived if v.name in names for label in v.labels)


def _on_predictions(fit: Fit) -> list[str]:
    names, notes = [rv.name for rv in fit.graph.predictions], []
    if not names:
        return []
    notes.append(
        f"Taken as {'a prediction' if len(names) == 1 else 'predictions'}, on which nothing observed depends: "
        f"{listing(names)}. A prediction has a posterior alone, and no part in the likelihood or in k."
    )
    reported = {variable.name: variable for variable in fit.model.derived}
    if left_out := [name for name in names if name not in reported]:
        notes.append(
            f"A prediction is reported only if it has a fixed number of values, up to {MOST_DERIVED:,}. For "
            f"{listing(left_out)}, pass run.draws() to pm.sample_posterior_predictive."
        )
    summaries = fit.posterior.record.derived if fit.posterior and fit.posterior.draws else {}
    firsts = {name: summaries.get(reported[name].labels[0]) for name in names if name in reported}
    if undrawn := [name for name, summary in firsts.items() if summary and summary.mean is None]:
        notes.append(
            f"The posterior of {listing(undrawn)} is withheld: PyMC has no way to draw from that distribution, or "
            "some draws put its arguments out of range. Give a CustomDist its dist= or random=, or tighten the priors."
        )
    return notes


def notes_of(fit: Fit) -> tuple[str, ...]:
    parts, roles, notes = fit.graph.parts, fit.graph.declaration.roles, []
    if taken := {name: reason for name, reason in parts.reasons.items() if name not in roles}:
        kinds = (f"{listing(n for n in taken if taken[n] is r)} ({r.value})" for r in dict.fromkeys(taken.values()))
        notes.append(
            f"Taken as latent, to be integrated out of the likelihood: {listing(kinds)}. "
            f"If that is wrong, add {roles_line({**roles, **dict.fromkeys(taken, 'parameter')})}."
        )
    if vague := fit.graph.vague:
        notes.append(
            f"Taken as parameters: {listing(vague)} (a guess: many values with a few rows each, but a fixed prior that "
            f"was not found to say much about them). If that is wrong, add "
            f"{roles_line({**roles, **dict.fromkeys(vague, 'latent')})}."
        )
    for name, role in fit.graph.declaration.guesses.items():
        taken_as, other_role = ("latent", "parameter") if role == "latent" else ("parameters", "latent")
        notes.append(
            f"Taken as {taken_as}: {name} (a guess, made once for all the models that have these effects, so that they "
            f"can be compared). If that is wrong, add {roles_line({**roles, name: other_role})}."
        )
    notes += _on_predictions(fit)
    if parts.missing:
        names = listing(rv.name.removesuffix("_unobserved") for rv in parts.missing)
        notes.append(f"The missing values of {names} are left out: they are not parameters, and n does not count them.")
    if completed := fit.graph.missing_constants:
        notes.append(
            f"PyMC's density of {listing(completed)} lacks its normalising factor, which is put in here. "
            "Where an ICAR's sigma is free, that changes its posterior from pm.sample's."
        )
    if fit.posterior and fit.posterior.draws and not fit.model.has_rows and fit.model.observations != 1:
        notes.append("There is no LOO: the likelihood is one joint density, with no rows to leave out.")
    if not fit.graph.builder.row_by_row and fit.mle.maximum:
        notes.append(
            "The workbench's quick path failed its own check on this model, so PyTensor computed these figures. "
            "They are sound, and the fault is ours: please report it."
        )
    return tuple(notes)
