"""The likelihood, read again with other values held."""

from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.logprob.utils import replace_rvs_by_values
from pytensor.graph.replace import clone_replace

from workbench.common.arrays import Array
from workbench.graph.affine import op_name, value_ancestors
from workbench.graph.pytensor_modes import Tensor, interpreting
from workbench.graph.reading.normalisation import log_density
from workbench.graph.roles.assignment import Parts
from workbench.graph.term_builder import TermBuilder
from workbench.likelihood.density import Density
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


def with_latents_held(
    model: Any, parts: Parts, start: dict[Tensor, Array], distributions: dict[Tensor, Tensor]
) -> Density | None:
    """None unless it then goes row by row. The bounded parameters, and those that scale the latents, are held too."""
    moving = {rv for rv in parts.parameters if model.rvs_to_transforms[rv] is None} - _scales_of_latents(model, parts)
    values = (model.rvs_to_values[rv] for rv in (*parts.parameters, *parts.latents) if rv not in moving)
    held = {value: pt.constant(start[value]) for value in values}
    builder, terms = TermBuilder(start), []
    for rv, distribution in distributions.items():
        outcome = builder.outcome(np.atleast_1d(builder.inspector.value(model.rvs_to_values[rv])))
        logp = clone_replace(log_density(distribution, outcome), held, rebuild_strict=False)
        terms.append(builder.log_density(logp, outcome))
    return found if (found := Density(tuple(terms))).row_terms else None


def _scales_of_latents(model: Any, parts: Parts) -> set[Tensor]:
    def has_latents(variable: Tensor) -> bool:
        return not value_ancestors([variable]).isdisjoint(parts.latents)

    above = value_ancestors(model.observed_RVs, model.free_RVs)
    products = [v.owner.inputs for v in above if op_name(v) in ("Mul", "Dot", "TrueDiv")]
    return value_ancestors(v for own in products for v in own if any(has_latents(f) for f in own if f is not v))
