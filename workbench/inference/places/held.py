"""A model with its place held, to which the search, the profiles and the checks of any other model apply.

The place stays in x, so the model keeps its variables and its coordinates. Only its objective changes.
"""

from dataclasses import dataclass, replace
from typing import Any, cast

from workbench.common.arrays import Array
from workbench.inference.mle.maximum import Maximum
from workbench.inference.mle.search import maximise
from workbench.likelihood.likelihood_kinds import LikelihoodKind
from workbench.likelihood.model import CompiledModel, Variable
from workbench.likelihood.term import Objective
from workbench.optimize.objectives import Held


@dataclass(frozen=True, eq=False)
class HeldKind:
    """Any kind of likelihood with some coordinates held. It answers as that kind does, except about the objective."""

    kind: LikelihoodKind
    axes: Array
    values: Array

    # The rows' derivatives know nothing of the holding, so they must not stand for the objective.
    sums_rows = False
    can_subsample = False

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "kind":  # unpickling asks for these before there is a kind
            raise AttributeError(name)
        return getattr(self.kind, name)

    def objective(self, model: CompiledModel) -> Held:
        return Held(self.kind.objective(replace(model, kind=self.kind)), self.axes, self.values)

    def guide(self, objective: Objective, x: Array) -> Objective:
        if not isinstance(objective, Held):
            return objective
        return replace(objective, objective=self.kind.guide(objective.objective, x))

    def audited_part(self, model: CompiledModel, objective: Objective) -> Objective:
        return objective

    def quadrature_at(self, objective: Objective, x: Array) -> Any:
        return self.kind.quadrature_at(unheld(objective), x)

    def with_latents(self, model: CompiledModel, objective: Objective, x: Array) -> Array:
        return self.kind.with_latents(model, unheld(objective), x)


def unheld(objective: Objective) -> Objective:
    """Return the objective in which the place is free."""
    return objective.objective if isinstance(objective, Held) else objective


def released(model: CompiledModel) -> CompiledModel:
    """Return the model in which the place is free. It still starts from there."""
    kind: object = model.kind
    return replace(model, kind=kind.kind) if isinstance(kind, HeldKind) else model


def held_at(model: CompiledModel, axes: Array, x: Array) -> CompiledModel:
    """Return the model with these coordinates held at the values that they have in x."""
    start = model.start.copy()
    start[axes] = x[axes]
    parameters = tuple(_without_boundaries(variable, axes) for variable in model.parameters)
    kind = cast(LikelihoodKind, HeldKind(model.kind, axes, x[axes]))
    return replace(model, kind=kind, start=start, parameters=parameters)


def _without_boundaries(variable: Variable, axes: Array) -> Variable:
    """Return the variable with any of these coordinates marked as unbounded, since a held one reaches no boundary."""
    held = [int(axis) for axis in axes if axis in variable.coordinates]
    return replace(variable, unbounded=(*variable.unbounded, *held)) if held else variable


def maximum_at(model: CompiledModel, axes: Array, x: Array, seed: int, scatter: bool = False) -> Maximum:
    """Return the maximum with these coordinates held as they are in x, by the full search from x."""
    maximum = maximise(held_at(model, axes, x), seed, start=x, scatter=scatter)
    assert isinstance(maximum.objective, Held)
    # Rounding must not leave a whole number just short of itself.
    return replace(maximum, optimum=replace(maximum.optimum, x=maximum.objective.placed(maximum.x)))
