"""Observed variables that feed one another, as a mediator feeds an outcome."""

from typing import Any

import pytensor.tensor as pt
from pymc.logprob.utils import replace_rvs_by_values
from pytensor.graph.replace import clone_replace

from workbench.common.arrays import Array
from workbench.graph.affine import value_ancestors
from workbench.graph.pytensor_modes import Tensor, interpreting
from workbench.graph.reading.normalisation import log_density
from workbench.graph.term_builder import TermBuilder
from workbench.likelihood.term import Term


def fed_by_outcomes(rvs: list[Tensor], model: Any) -> bool:
    return not value_ancestors([v for rv in rvs for v in rv.owner.inputs]).isdisjoint(model.observed_RVs)


class ChainedTerms:
    """The observed terms for other outcomes. One outcome is in another's design, so the graph is read afresh."""

    def __init__(self, model: Any, builder: TermBuilder, lengths: list[int]) -> None:
        self.start, self.row_by_row, self.lengths = builder.start, builder.row_by_row, lengths
        observed = [builder.inspector.value(model.rvs_to_values[rv]) for rv in model.observed_RVs]
        self.as_inputs = [pt.tensor(dtype=values.dtype, shape=values.shape) for values in observed]
        self.as_outcomes = [pt.tensor(dtype=values.dtype, shape=values.shape or (1,)) for values in observed]
        given = model.rvs_to_values | dict(zip(model.observed_RVs, self.as_inputs, strict=True))
        self.graphs = []
        for rv, outcome in zip(model.observed_RVs, self.as_outcomes, strict=True):
            inputs = replace_rvs_by_values(
                rv.owner.inputs, rvs_to_values=given, rvs_to_transforms=model.rvs_to_transforms
            )
            self.graphs.append(
                log_density(rv.owner.clone_with_new_inputs(inputs, strict=False).outputs[rv.index], outcome)
            )

    def __call__(self, outcomes: list[Array]) -> tuple[Term, ...]:
        builder = TermBuilder(self.start, self.row_by_row)
        known = {v: pt.constant(_shaped(values, v)) for v, values in zip(self.as_inputs, outcomes, strict=True)}
        for variable, values in zip(self.as_outcomes, outcomes, strict=True):
            builder.inspector.add_outcome(variable, _shaped(values, variable))
        with interpreting():
            graphs = clone_replace(self.graphs, known)
            return tuple(map(builder.log_density, graphs, self.as_outcomes, self.lengths))


def _shaped(values: Array, variable: Tensor) -> Array:
    return values.reshape(variable.type.shape).astype(variable.dtype)
