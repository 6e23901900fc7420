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
