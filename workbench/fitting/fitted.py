"""One model, fitted both ways."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from workbench.density.model import CompiledModel
from workbench.faults import Faults
from workbench.fitting.mle import MleFit
from workbench.formula.builder import RegressionDeclaration, declare
from workbench.formula.regression import Regression
from workbench.graph.modes import interpreting
from workbench.graph.reading import ModelGraph
from workbench.latent.structure import structure_of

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

    @property
    def has_groups(self) -> bool:
        """Whether its latents are effects of groups, and not a curve or a value for each row."""
        model = self.model
        if self.regression or not model.latents:
            return bool(model.latents)
        return 1 < int(structure_of(model).groups.of_latent.max()) < model.likelihood.length

    def with_rows_repeated(self) -> ModelGraph:
        """Each by its weight, for drawing data: every repeat needs an outcome of its own."""
        if self.model.likelihood.weights is None or self.regression is None:
            return self.graph
        with interpreting():
            return ModelGraph(declare(self.name, self.regression.repeated()))
