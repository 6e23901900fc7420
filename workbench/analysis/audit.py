"""The product's check on itself, before a maximum is certified."""

import numpy as np

from workbench.arrays import Array
from workbench.graph.reading import ModelGraph
from workbench.inference.consistency import derivatives_agree
from workbench.inference.maximum import Maximum
from workbench.latent.laplace import Marginal


def passes_audit(graph: ModelGraph, maximum: Maximum) -> bool:
    """Whether the values are those of PyMC's own graph, and the derivatives those of the values."""
    model, x = maximum.model, maximum.summit.inside
    if not graph.builder.agrees_with_graphs(model.to_pymc(_with_latents(maximum, x))):
        return False
    objective = maximum.objective if model.latents else model.likelihood.first_chunks
    if objective is maximum.objective and maximum.is_regular:  # the very Hessian that gives the standard errors
        point = maximum.summit.top._replace(gradient=objective.evaluate(x, 1).gradient)
    else:
        point = objective.evaluate(x, 2)
    return derivatives_agree(objective, point)


def _with_latents(maximum: Maximum, x: Array) -> Array:
    model = maximum.model
    mode = maximum.objective.mode(x) if isinstance(maximum.objective, Marginal) else None
    return mode.x if mode else np.append(x, model.start[model.size :])
