"""Check the likelihood that was maximised, before any figure is reported from it.

The quick row-by-row path rewrites PyMC's graph, and works out its own derivatives. So its values are compared with the
graph's, and the derivatives with finite differences of the values. A model that fails is read again without that path.
"""

from workbench.common.arrays import random_stream
from workbench.graph.reading.model_graph import ModelGraph
from workbench.inference.mle.maximum import Maximum
from workbench.optimize.derivative_check import derivatives_agree, gradient_agrees_aside

_JITTER = 0.1  # off the start, at which a coefficient of zero would hide a wrong column


class QuickPathError(Exception):
    """The row-by-row path failed its audit, so the model is to be read again without it."""


def passes_audit(graph: ModelGraph, maximum: Maximum) -> bool:
    """Return whether, at the maximum, the values are those of PyMC's graph and the derivatives those of the values."""
    model, x = maximum.model, maximum.optimum.inside
    if not graph.agrees_at(model.to_pymc(maximum.with_latents(x))):
        return False
    objective = model.kind.audited_part(model, maximum.objective)
    if objective is maximum.objective and maximum.is_regular:  # check the very Hessian that gives the standard errors
        point = maximum.optimum.point._replace(gradient=objective.evaluate(x, 1).gradient)
    else:
        point = objective.evaluate(x, 2)
    if maximum.is_regular and not model.kind.is_costly and not gradient_agrees_aside(objective, point):
        return False
    return derivatives_agree(objective, point)


def passes_audit_at_start(graph: ModelGraph) -> bool:
    """Return whether the values are those of PyMC's graph near the start, for a model that can have no maximum.

    LOO and the derived quantities still rest on those values.
    """
    x = graph.builder.x
    if graph.compiled.is_differentiable:  # a discrete variable must stay at a whole number
        x = x + random_stream(0, "audit").uniform(-_JITTER, _JITTER, len(x))
    return graph.agrees_at(x)
