"""Whether new data sets can be drawn from a fit, as --simulate and the interval of a change point need."""

from workbench.common.arrays import random_stream
from workbench.formula.builder import regression_of
from workbench.graph.reading.model_graph import ModelGraph
from workbench.graph.reading.rereading import fed_by_outcomes
from workbench.inference.mle.maximum import Maximum
from workbench.size_limits import MAX_SIMULATED_ROWS


def why_no_data_can_be_drawn(graph: ModelGraph, maximum: Maximum) -> str | None:
    """Return the reason, if data like the observed cannot be drawn at this maximum."""
    model, regression = graph.compiled, regression_of(graph.declaration)
    if not model.kind.can_simulate:
        other = "a parametric family" if regression and regression.follow_up else "a random effect for the sets"
        return f"A {model.kind.name} leaves the baseline out, so no data can be drawn from it. Try {other}."
    if regression and regression.response.intervals:
        return "The times at which each row would have been examined are unknown, so like intervals cannot be drawn."
    if len(model.likelihood.terms) > len(model.outcomes):
        return "A Potential is part of the likelihood, and data cannot be drawn from one."
    if fed_by_outcomes(graph.parts.latents, graph.model):
        return "The distribution of a latent variable depends on an outcome, and a refit would keep the old one there."
    if any(outcome.family == "censored" and not outcome.has_common_limits for outcome in model.outcomes):
        return "Each row has its own censoring time, and those of the events are unknown, so like data cannot be drawn."
    if model.units.is_weighted and model.units.sample_size > MAX_SIMULATED_ROWS:
        return f"The weights stand for over {MAX_SIMULATED_ROWS:,} rows, which is the limit for drawing data."
    try:
        model.simulate(maximum.limit_point, random_stream(0, "trial"))
    except (NotImplementedError, ValueError):
        return "Its distribution has no way to draw data. Give the CustomDist a random= or dist= function."
    return None
