"""One model, fitted both ways."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from workbench.density.model import CompiledModel
from workbench.faults import Faults
from workbench.fitting.mle import MleFit, QuickPathError, fit_mle
from workbench.formula.builder import RegressionDeclaration, declare
from workbench.formula.regression import Regression
from workbench.graph.modes import interpreting
from workbench.graph.reading import ModelGraph
from workbench.graph.roles import roles_line
from workbench.inference.incidental import incidental_axes
from workbench.options import Options
from workbench.progress import Progress
from workbench.results.records import Incidental, Missing, ModelResult
from workbench.words import listing

if TYPE_CHECKING:
    from workbench.fitting.posterior import PosteriorFit


@dataclass(frozen=True, eq=False)
class Fitted:
    graph: ModelGraph
    mle: MleFit
    posterior: "PosteriorFit | None"
    faults: Faults

    @property
    def model(self) -> CompiledModel:
        return self.mle.annotated(self.graph.compiled)

    @property
    def name(self) -> str:
        return self.model.name

    @property
    def regression(self) -> Regression | None:
        declaration = self.graph.declaration
        return declaration.regression if isinstance(declaration, RegressionDeclaration) else None

    def with_rows_repeated(self) -> ModelGraph:
        """Each by its weight, for drawing data: every repeat needs an outcome of its own."""
        if self.model.likelihood.weights is None or self.regression is None:
            return self.graph
        with interpreting():
            return ModelGraph(declare(self.name, self.regression.repeated()))

    def record(self) -> ModelResult:
        maximum, outcomes = self.mle.maximum, self.model.outcomes
        missing = sum(rv.type.shape[0] or 0 for rv in self.graph.parts.missing)
        return ModelResult(
            name=self.name,
            n=self.model.observations,
            k=maximum.rank if maximum else None,
            family=outcomes[0].family if len(outcomes) == 1 else None,
            mle=self.mle.record,
        ).adding(
            posterior=self.posterior and self.posterior.record,
            incidental=maximum and self.faults.attempt("how many rows each parameter has", self._incidental),
            by_row=tuple(label for v in self.model.derived if v.is_by_row for label in v.labels) or None,
            repeats=self._repeats() or None,
            notes=self._notes() or None,
            missing=Missing(lost=missing, total=missing + sum(o.values.size for o in outcomes)) if missing else None,
        )

    def _incidental(self) -> Incidental | None:
        if not (axes := incidental_axes(self.model)):
            return None
        names = {j: label for v in self.model.parameters for j, label in zip(v.coordinates, v.labels, strict=False)}
        own, shared = (tuple(names[j] for j in part) for part in axes)
        return Incidental(count=len(own), examples=own[:2], shared=shared)

    def _repeats(self) -> tuple[str, ...]:
        names = {f"{v.name}_{part}" for v in self.model.parameters if v.declared for part in ("stds", "corr")}
        return tuple(label for v in self.model.derived if v.name in names for label in v.labels)

    def _notes(self) -> tuple[str, ...]:
        parts, roles, notes = self.graph.parts, self.graph.declaration.roles, []
        if taken := {name: reason for name, reason in parts.reasons.items() if name not in roles}:
            kinds = (f"{listing(n for n in taken if taken[n] is r)} ({r.value})" for r in dict.fromkeys(taken.values()))
            notes.append(
                f"Taken as latent, to be integrated out of the likelihood: {listing(kinds)}. "
                f"If that is wrong, add {roles_line({**roles, **dict.fromkeys(taken, 'parameter')})}."
            )
        if parts.missing:
            names = listing(rv.name.removesuffix("_unobserved") for rv in parts.missing)
            notes.append(
                f"The missing values of {names} are left out: they are not parameters, and n does not count them."
            )
        if completed := self.graph.missing_constants:
            notes.append(
                f"PyMC's density of {listing(completed)} lacks its normalising factor, which is put in here. "
                "Where an ICAR's sigma is free, that changes its posterior from pm.sample's."
            )
        if self.posterior and self.posterior.draws and not self.model.has_rows and self.model.observations != 1:
            notes.append("There is no LOO: the likelihood is one joint density, with no rows to leave out.")
        if not self.graph.builder.row_by_row and self.mle.maximum:
            notes.append(
                "The workbench's quick path failed its own check on this model, so PyTensor computed these figures. "
                "They are sound, and the fault is ours: please report it."
            )
        return tuple(notes)


def fit_both_ways(graph: ModelGraph, options: Options, progress: Progress) -> Fitted:
    def by_either_path() -> tuple[ModelGraph, MleFit]:
        try:
            return graph, fit_mle(graph, options, progress, faults)
        except QuickPathError:
            general = ModelGraph(graph.declaration, row_by_row=False)
            return general, fit_mle(general, options, progress, faults)

    faults = Faults()
    read, mle = faults.attempt("the maximum likelihood", by_either_path) or (graph, MleFit.failed(faults.said.pop()))
    if not options.sample:
        return Fitted(read, mle, None, faults)
    # ArviZ takes a second to import, which a run without a posterior is spared.
    from workbench.fitting.posterior import PosteriorFit, fit_posterior

    posterior = faults.attempt("the posterior", lambda: fit_posterior(read, mle, options, progress, faults))
    return Fitted(read, mle, posterior or PosteriorFit.withheld(faults.said.pop()), faults)
