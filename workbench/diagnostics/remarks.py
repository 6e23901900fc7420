"""What a reader should know of how a model was read."""

from workbench.fitting.fitted import Fitted
from workbench.graph.roles import roles_line
from workbench.inference.incidental import incidental_axes
from workbench.results.records import Incidental, Missing
from workbench.words import listing


def missing_outcomes(fit: Fitted) -> Missing | None:
    lost = sum(rv.type.shape[0] or 0 for rv in fit.graph.parts.missing)
    return Missing(lost=lost, total=lost + sum(o.values.size for o in fit.model.outcomes)) if lost else None


def incidental_of(fit: Fitted) -> Incidental | None:
    if not (axes := incidental_axes(fit.model)):
        return None
    names = {j: label for v in fit.model.parameters for j, label in zip(v.coordinates, v.labels, strict=False)}
    own, shared = (tuple(names[j] for j in part) for part in axes)
    return Incidental(count=len(own), examples=own[:2], shared=shared)


def repeats_of(fit: Fitted) -> tuple[str, ...]:
    names = {f"{v.name}_{part}" for v in fit.model.parameters if v.declared for part in ("stds", "corr")}
    return tuple(label for v in fit.model.derived if v.name in names for label in v.labels)


def notes_of(fit: Fitted) -> tuple[str, ...]:
    parts, roles, notes = fit.graph.parts, fit.graph.declaration.roles, []
    if taken := {name: reason for name, reason in parts.reasons.items() if name not in roles}:
        kinds = (f"{listing(n for n in taken if taken[n] is r)} ({r.value})" for r in dict.fromkeys(taken.values()))
        notes.append(
            f"Taken as latent, to be integrated out of the likelihood: {listing(kinds)}. "
            f"If that is wrong, add {roles_line({**roles, **dict.fromkeys(taken, 'parameter')})}."
        )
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
