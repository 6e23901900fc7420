"""The status of a maximum, and a message that names the cause and the next step."""

import numpy as np

from workbench.common.words import counted, listing
from workbench.graph.reading.model_graph import ModelGraph
from workbench.inference.irregular.separation import certain_rows
from workbench.inference.irregular.smoothness import kinked_axes, stepped_axes
from workbench.inference.irregular.spikes import is_nearly_exact
from workbench.inference.mle.estimates import PointEstimate, State
from workbench.inference.mle.maximum import Maximum
from workbench.inference.mle.starts import prior_spread
from workbench.likelihood.model import CompiledModel, Transform
from workbench.results.records.run_results import Status

_AT_BARRIER = (
    "Those rows are free of risk only while their fitted times lie beyond their follow-up, and that holds the other "
    "estimates away from what the remaining rows would give. Their standard errors are those rows' alone and give "
    "no Wald interval, so read the profile intervals. Better, merge that stratum with another, or give it a term of "
    "its own in the main formula."
)


def verdict(graph: ModelGraph, maximum: Maximum, estimates: list[PointEstimate]) -> tuple[Status, str | None]:
    """Where several statuses apply, the gravest; the message covers them all."""
    by_state = {state: [e for e in estimates if e.state is state] for state in State}
    runaway = [e for e in by_state[State.EDGE] if e.variable.transform is Transform.IDENTITY]
    separated = maximum.separation is not None or (bool(runaway) and _makes_rows_certain(maximum, runaway))
    status: Status = "ok"
    sentences = []
    if maximum.optimum.boundaries and not (separated and maximum.separation is None):
        status = "boundary"
        sentences += [_at_edge(graph, maximum, estimate) for estimate in by_state[State.EDGE][:4]] or [
            f"Values of {listing(_owners(maximum))} have met, at the edge of the range that their constraint allows."
        ]
        sentences.append("That leaves no standard error, so read the one-sided profile interval.")
    if separated:
        status = "separated"
        sentences.insert(0, _separation(maximum, by_state[State.SEPARATED] or runaway))
        if maximum.is_at_barrier:
            sentences.insert(1, _AT_BARRIER)
    if unseen := by_state[State.UNIDENTIFIED]:
        status = "unidentified"
        sentences.insert(0, _flatness(maximum, unseen))
    sentences += _twin(maximum, by_state[State.REGULAR]) if maximum.is_regular else []
    if maximum.lower_maxima:
        sentences.append(
            f"Searches from several starts disagreed: they also found local maxima with log-likelihood "
            f"{listing((f'{value:.2f}' for value in maximum.lower_maxima), 4)}. This one, {maximum.value:.2f}, is the "
            "highest found, and a higher one may exist. Try other seeds, or set initval near the values you expect."
        )
    if maximum.spike:
        sentences.append(f"{_unbounded(maximum)} The estimates here are the best maximum away from such points.")
    if is_nearly_exact(maximum.model, maximum.x):
        sentences.append("The fit is all but exact. Check that the outcome is not computed from a predictor.")
    return status, " ".join(sentences) or None


def _twin(maximum: Maximum, estimates: list[PointEstimate]) -> list[str]:
    """As where two rates, or a mixture's labels, can be swapped."""
    for x in maximum.ties:
        values = {variable: variable.values.rows(x) for variable in maximum.model.parameters}
        there = ((e, float(values[e.variable][e.index])) for e in estimates)
        if moved := [f"{e.label} is {value:.4g}" for e, value in there if abs(value - e.value) > e.se / 2 > 0]:
            return [
                f"Another maximum is just as high: there {listing(moved, 4)}. The data cannot choose between them, and "
                "the intervals describe this one alone. If you know which is meant, say so with bounds or an ordering."
            ]
    return []


def failure(maximum: Maximum) -> tuple[Status, str]:
    model, optimum = maximum.model, maximum.optimum
    if maximum.spike:
        return "failed", (
            f"{_unbounded(maximum)} There is no maximum to report. Use fewer parameters or more rows, and check that "
            "the outcome is not computed from a predictor."
        )
    if (
        not optimum.point.finite
        and model.latents
        and (model.likelihood + model.latent_density).evaluate(model.start, 1).finite
    ):
        return "unsupported", (
            f"{listing(variable.name for variable in model.latents)} cannot be integrated out: Laplace's approximation "
            "needs a smooth peak in their distribution given the parameters, and none was found. Use the posterior."
        )
    if not optimum.point.finite:
        rows = np.flatnonzero(~np.isfinite(model.likelihood.rows(np.append(optimum.x, model.start[model.size :])))) + 1
        cause = f"The model cannot produce {'row' if len(rows) == 1 else 'rows'} {listing(rows, 5)}"
        return "failed", (
            f"{cause if rows.size else 'The log-likelihood has no finite derivatives'} at any starting point tried. "
            "Check the data for missing values and for outcomes outside the distribution's range, or set initval."
        )
    if (found := maximum.integration) and not found.is_settled:
        return "failed", (
            f"The search reached values at which the integral over the groups does not settle, even with {found.nodes} "
            "nodes. Their spread may be infinite, as it is when the outcome never varies within a group: then keep one "
            "row for each group, and drop the random effect. Otherwise use the posterior, or --integration laplace."
        )
    gradient = maximum.objective.evaluate(optimum.x, 1).gradient
    if kinked := stepped_axes(maximum.objective, optimum, prior_spread(model)) or kinked_axes(
        maximum.objective, optimum
    ):
        return "unsupported", (
            f"The likelihood has a kink or a jump in {listing(names_at(model, np.array(kinked)))} where it is "
            f"highest, so "
            "there is no Hessian to certify a maximum or to give standard errors. Use the posterior, or a smooth model."
        )
    steepest = np.flatnonzero(np.abs(gradient) >= 0.1 * np.abs(gradient).max())
    return "failed", (
        f"The search ended without a certified maximum: the log-likelihood is not yet level in "
        f"{listing(names_at(model, steepest))}. It may rise without limit. Use the posterior, simplify the model, "
        f"or set "
        "initval near the values you expect."
    )


def names_at(model: CompiledModel, axes: np.ndarray) -> list[str]:
    own = np.flatnonzero(model.basis[:, axes].any(axis=1))
    return [variable.name for variable in model.parameters if np.isin(variable.coordinates, own).any()]


def _owners(maximum: Maximum) -> list[str]:
    return names_at(maximum.model, np.array([edge.axis for edge in maximum.optimum.boundaries]))


def _unbounded(maximum: Maximum) -> str:
    assert maximum.spike is not None
    fallen = np.flatnonzero(maximum.spike.x - maximum.model.start[: len(maximum.x)] < -10)
    names = names_at(maximum.model, fallen[maximum.model.bounded[fallen]])
    cause = f"as {listing(names)} shrinks to zero" if names else "as the spread shrinks to zero"
    return f"The likelihood is unbounded: it rises without limit {cause} around observations that are fitted exactly."


def _at_edge(graph: ModelGraph, maximum: Maximum, estimate: PointEstimate) -> str:
    label, variable = estimate.label, estimate.variable
    if np.isinf(estimate.value):
        family = maximum.model.outcomes[0].family if maximum.model.outcomes else ""
        limit = next(
            (text for key, text in _LIMITS.items() if key in family and variable.transform is not Transform.IDENTITY),
            "",
        )
        return f"The likelihood keeps rising as {label} goes to {'−' if estimate.value < 0 else ''}infinity{limit}."
    inner = float(variable.values.rows(maximum.optimum.inside)[estimate.index])
    by_prior = variable.transform is Transform.ELEMENTWISE and not maximum.model.latents
    if by_prior and graph.rises_beyond(variable, estimate.index, estimate.value, inner, maximum.x):
        return (
            f"{label} stops at {estimate.value:g} only because its prior, {variable.prior}, ends there: the "
            "likelihood goes on rising beyond. Widen the prior, unless that bound is a fact."
        )
    return f"The likelihood is highest with {label} at {estimate.value:g}, the end of its range."


_LIMITS = {
    "negbinomial": ", where the counts have no more spread than a Poisson's",
    "betabinomial": ", where the counts have no more spread than a binomial's",
    "hurdlenegativebinomial": ", where the counts have no more spread than a Poisson's",
    "studentt": ", where the Student t is a normal",
}


def _makes_rows_certain(maximum: Maximum, runaway: list[PointEstimate]) -> bool:
    """For a graph with no design to inspect: several coefficients run off together, or some outcome becomes sure."""
    model = maximum.model
    if model.latents or not all(outcome.is_mass.any() for outcome in model.outcomes):
        return False
    together = any(e.edge and not e.edge.is_single for e in runaway)
    return together or bool(certain_rows(model, maximum.x).any())


def _separation(maximum: Maximum, runaway: list[PointEstimate]) -> str:
    frequencies = maximum.model.likelihood.frequencies
    rows = maximum.separation.rows if maximum.separation else certain_rows(maximum.model, maximum.x)
    is_perfect = maximum.value > -1e-4 and all(outcome.is_mass.all() for outcome in maximum.model.outcomes)
    certain, total = frequencies @ (rows | is_perfect), frequencies.sum()
    kind = "Complete" if certain == total else "Quasi-complete"
    share = "every row" if certain == total else f"{certain:,.0f} of the {counted(total, 'row')}"
    gain = (
        f"predicts the outcome of {share} perfectly" if certain else "rules out a category in rows that never have it"
    )
    if not certain and maximum.separation and maximum.separation.saturated:
        gain = (
            "takes one part of the model to its limit, as in an arm with no zeros, no count over 1 or no extra spread"
        )
    if maximum.model.likelihood.partial:
        kind = "Complete" if is_perfect else "Quasi-complete"
        gain = "ranks some rows below every event that they are compared with, as when an arm has no event"
    elif any(outcome.limits is not None for outcome in maximum.model.outcomes):
        gain = f"leaves {certain:,.0f} of the {counted(total, 'row')} at no risk, since no row like them had an event"
    infinite, freed = [e for e in runaway if np.isinf(e.value)] or runaway, [e for e in runaway if np.isnan(e.value)]
    loose = f" That leaves {listing(e.label for e in freed)} undetermined." if freed and infinite is not runaway else ""
    return (
        f"{kind} separation: the likelihood keeps rising as {listing(e.label for e in infinite)} "
        f"{'goes' if len(infinite) == 1 else 'go'} to {'−' * all(e.value < 0 for e in infinite)}infinity, which {gain}."
        f"{loose} No finite estimate or standard error exists for that. For a finite estimate use the posterior or, in "
        "a logit, Firth's, or merge sparse levels."
    )


def _flatness(maximum: Maximum, unseen: list[PointEstimate]) -> str:
    to_own = np.linalg.inv(maximum.model.basis)
    information = (to_own.T @ maximum.inner_curvature.information @ to_own).diagonal()
    flat_inside = maximum.inner_curvature.directions[:, maximum.inner_curvature.is_flat]
    in_limit = bool(maximum.optimum.boundaries or maximum.separation)
    never, idle, together = list[str](), list[str](), list[str]()
    for estimate in unseen:
        coordinates = estimate.variable.coordinates
        if not information[coordinates[min(estimate.index, len(coordinates) - 1)]]:
            never.append(estimate.label)
        else:
            is_idle = in_limit and not maximum.moves_along(estimate.gradient[None], flat_inside)[0]
            (idle if is_idle else together).append(estimate.label)
    sentences = ["The likelihood is flat in some direction."]
    if together:
        sentences.append(
            f"The data see {listing(together)} only in combination, as with collinear columns, so "
            f"{'it has' if len(together) == 1 else 'they have'} no estimate. Drop or fix one of them."
        )
    if never:
        sentences.append(
            f"The data say nothing of {listing(never)}, whose posterior is just the prior. Leave that out."
        )
    if idle:
        sentences.append(f"At the maximum, {listing(idle)} no longer {'has' if len(idle) == 1 else 'have'} any effect.")
    return " ".join(sentences)
