"""One model, fitted both ways."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

from workbench.common.faults import Faults
from workbench.fitting.frequentist.mle_fit import MleFit
from workbench.fitting.parameters import parameters_of
from workbench.formula.builder import RegressionDeclaration, declare
from workbench.formula.families.baseline_hazard import Baseline
from workbench.formula.regression import Regression
from workbench.formula.targets import Targets
from workbench.graph.pytensor_modes import interpreting
from workbench.graph.reading.model_graph import ModelGraph
from workbench.likelihood.marginal.structure import structure_of
from workbench.likelihood.model import CompiledModel
from workbench.likelihood.partial.cox import Cox

if TYPE_CHECKING:
    from workbench.fitting.bayesian.posterior_fit import PosteriorFit


@dataclass(frozen=True, eq=False)
class Fit:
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

    @cached_property
    def targets(self) -> Targets:
        """Of a formula. A Cox model has a baseline where its estimates are finite."""
        assert self.regression
        maximum, term = self.mle.maximum, self.model.likelihood.partial
        if not term or not isinstance(term.ranking, Cox) or not maximum or maximum.separation:
            return self.regression.targets
        if any(math.isinf(estimate.value) for estimate in self.mle.estimates):
            return self.regression.targets
        coefficients = parameters_of(self.model, self.regression).rows(maximum.x)
        return replace(self.regression.targets, baseline=Baseline.of(term.ranking, coefficients))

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
