"""One model, fitted both ways."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from workbench.analysis.checks import checks_of
from workbench.analysis.mle import MleFit, QuickPathError, fit_mle
from workbench.density.model import CompiledModel
from workbench.formula.builder import RegressionDeclaration
from workbench.formula.regression import Regression
from workbench.graph.reading import ModelGraph
from workbench.graph.roles import roles_line
from workbench.options import Options
from workbench.progress import Progress
from workbench.results.records import Missing, ModelResult
from workbench.words import listing

if TYPE_CHECKING:
    from workbench.analysis.posterior import PosteriorFit


@dataclass(frozen=True, eq=False)
class Fitted:
    graph: ModelGraph
    mle: MleFit
    posterior: "PosteriorFit | None"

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
            checks=maximum and checks_of(maximum),
            notes=self._notes() or None,
            missing=Missing(lost=missing, total=missing + sum(o.values.size for o in outcomes)) if missing else None,
        )

    def _notes(self) -> tuple[str, ...]:
        parts, notes = self.graph.parts, []
        if taken := parts.taken_as_latent:
            notes.append(
                f"Taken as latent and integrated out, since the prior depends on another free variable: "
                f"{listing(taken)}. "
                f"If that is wrong, add {roles_line(dict.fromkeys(taken, 'parameter'))}."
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
        if not self.graph.builder.row_by_row and self.mle.maximum:
            notes.append(
                "The workbench's quick path failed its own check on this model, so PyTensor computed these figures. "
                "They are sound, and the fault is ours: please report it."
            )
        return tuple(notes)


def fit_both_ways(graph: ModelGraph, options: Options, progress: Progress) -> Fitted:
    try:
        mle = fit_mle(graph, options, progress)
    except QuickPathError:
        graph = ModelGraph(graph.declaration, row_by_row=False)
        mle = fit_mle(graph, options, progress)
    if not options.sample:
        return Fitted(graph, mle, None)
    # ArviZ takes a second to import, which a run without a posterior is spared.
    from workbench.analysis.posterior import fit_posterior

    return Fitted(graph, mle, fit_posterior(graph, mle, options, progress))
