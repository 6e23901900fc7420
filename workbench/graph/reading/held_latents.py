"""The likelihood with the latents held. Separation is a matter of its design, whatever a Gaussian process adds."""

from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.replace import clone_replace

from workbench.common.arrays import Array
from workbench.graph.affine import op_name, value_ancestors
from workbench.graph.pytensor_modes import Tensor
from workbench.graph.reading.normalisation import log_density
from workbench.graph.roles.assignment import Parts
from workbench.graph.term_builder import TermBuilder
from workbench.likelihood.density import Density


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
