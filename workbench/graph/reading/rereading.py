"""Read a model's likelihood again, with other values fixed than at the first reading.

A term's design matrices hold whatever was fixed when its graph was read, so to change that takes a new reading. There
are two occasions. Where one outcome predicts another, new outcomes make a new design (`ChainedTerms`). And where latent
variables force the general path, holding them uncovers the design of the parameters (`with_latents_held`).
"""

from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.logprob.utils import replace_rvs_by_values
from pytensor.graph.replace import clone_replace

from workbench.common.arrays import Array
from workbench.graph.nodes import op_name, outputs_on, value_ancestors
from workbench.graph.pytensor_modes import Tensor, interpreting
from workbench.graph.reading.normalisation import log_density
from workbench.graph.roles.assignment import Parts
from workbench.graph.term_builder import TermBuilder
from workbench.likelihood.density import Density
from workbench.likelihood.term import Term


def fed_by_outcomes(rvs: list[Tensor], model: Any) -> bool:
    """Return whether an observed variable enters the distribution of any of these, as a mediator enters an outcome."""
    inputs = [v for rv in rvs for v in rv.owner.inputs]
    return not value_ancestors(inputs).isdisjoint(model.observed_RVs)


class ChainedTerms:
    """Builds the observed variables' terms for new outcomes, in a model where one outcome is in another's design.

    `lengths` has the number of rows of each term.
    """

    def __init__(self, model: Any, builder: TermBuilder, lengths: list[int]) -> None:
        self.start = builder.start
        self.row_by_row = builder.row_by_row
        self.lengths = lengths
        # Each observed variable has two placeholders: as a predictor of others, and as the outcome of its own term.
        observed = [builder.inspector.value(model.rvs_to_values[rv]) for rv in model.observed_RVs]
        self.as_predictors = [pt.tensor(dtype=values.dtype, shape=values.shape) for values in observed]
        self.as_outcomes = [pt.tensor(dtype=values.dtype, shape=values.shape or (1,)) for values in observed]
        value_of = model.rvs_to_values | dict(zip(model.observed_RVs, self.as_predictors, strict=True))
        self.graphs = []
        for rv, outcome in zip(model.observed_RVs, self.as_outcomes, strict=True):
            inputs = replace_rvs_by_values(
                rv.owner.inputs, rvs_to_values=value_of, rvs_to_transforms=model.rvs_to_transforms
            )
            distribution = outputs_on(rv.owner, inputs)[rv.index]
            self.graphs.append(log_density(distribution, outcome))

    def __call__(self, outcomes: list[Array]) -> tuple[Term, ...]:
        """Return a term for each observed variable, given the flattened values of them all."""
        builder = TermBuilder(self.start, self.row_by_row)
        predictors = {
            placeholder: pt.constant(_shaped_like(placeholder, values))
            for placeholder, values in zip(self.as_predictors, outcomes, strict=True)
        }
        for placeholder, values in zip(self.as_outcomes, outcomes, strict=True):
            builder.inspector.add_outcome(placeholder, _shaped_like(placeholder, values))
        with interpreting():
            graphs = clone_replace(self.graphs, predictors)
            return tuple(map(builder.log_density, graphs, self.as_outcomes, self.lengths))


def _shaped_like(variable: Tensor, values: Array) -> Array:
    return values.reshape(variable.type.shape).astype(variable.dtype)


def with_latents_held(
    model: Any, parts: Parts, start: dict[Tensor, Array], distributions: dict[Tensor, Tensor]
) -> Density | None:
    """Return the likelihood with the latent variables held at their start, or None unless it then goes row by row.

    Separation is a matter of this likelihood's design, whatever a Gaussian process adds to it. The bounded parameters,
    and those that scale the latent variables, are held too.

    Parameters
    ----------
    start
        Each value variable's starting value.
    distributions
        Each observed variable's distribution, with arguments that are graphs in the value variables.
    """
    unbounded = {rv for rv in parts.parameters if model.rvs_to_transforms[rv] is None}
    varying = unbounded - _multipliers_of_latents(model, parts)
    held_values = [model.rvs_to_values[rv] for rv in (*parts.parameters, *parts.latents) if rv not in varying]
    constants = {value: pt.constant(start[value]) for value in held_values}
    builder = TermBuilder(start)
    terms = []
    for rv, distribution in distributions.items():
        outcome = builder.outcome(np.atleast_1d(builder.inspector.value(model.rvs_to_values[rv])))
        logp = clone_replace(log_density(distribution, outcome), constants, rebuild_strict=False)
        terms.append(builder.log_density(logp, outcome))
    likelihood = Density(tuple(terms))
    return likelihood if likelihood.row_terms else None


def _multipliers_of_latents(model: Any, parts: Parts) -> set[Tensor]:
    """Return all that enters a factor whose fellow factor holds a latent variable."""

    def has_latents(variable: Tensor) -> bool:
        return not value_ancestors([variable]).isdisjoint(parts.latents)

    multipliers = []
    for variable in value_ancestors(model.observed_RVs, model.free_RVs):
        if op_name(variable) in ("Mul", "Dot", "TrueDiv"):
            factors = variable.owner.inputs
            for factor in factors:
                if any(has_latents(other) for other in factors if other is not factor):
                    multipliers.append(factor)
    return value_ancestors(multipliers)
