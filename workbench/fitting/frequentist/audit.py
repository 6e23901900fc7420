"""The product's check on itself, before a maximum is certified."""

from workbench.common.arrays import random_stream
from workbench.graph.reading.model_graph import ModelGraph
from workbench.inference.mle.maximum import Maximum
from workbench.optimize.derivative_check import derivatives_agree


def passes_audit(graph: ModelGraph, maximum: Maximum) -> bool:
    """Whether the values are those of PyMC's own graph, and the derivatives those of the values."""
    model, x = maximum.model, maximum.optimum.inside
    if not graph.builder.agrees_with_graphs(model.to_pymc(maximum.with_latents(x))):
        return False
    objective = maximum.objective if model.latents else model.likelihood.first_chunks
    if objective is maximum.objective and maximum.is_regular:  # the very Hessian that gives the standard errors
        point = maximum.optimum.point._replace(gradient=objective.evaluate(x, 1).gradient)
    else:
        point = objective.evaluate(x, 2)
    return derivatives_agree(objective, point)


def passes_audit_at_start(graph: ModelGraph) -> bool:
    """Where there is no maximum: LOO and the derived quantities still rest on the rows' values."""
    x = graph.builder.x
    return graph.builder.agrees_with_graphs(
        x + graph.compiled.is_differentiable * random_stream(0, "audit").uniform(-0.1, 0.1, len(x))
    )
