"""Give a search for the maximum its status, with a message that names the cause and the next step.

`verdict` is for a search that converged: its status is ok, boundary, separated or unidentified. `failure` is for one
that did not: failed, or unsupported. The search has already found these conditions, and this module words them.
"""

import numpy as np

from workbench.common.arrays import Array
from workbench.common.words import counted, listing
from workbench.graph.reading.model_graph import ModelGraph
from workbench.inference.irregular.separation import certain_rows
from workbench.inference.irregular.smoothness import kinked_axes, stepped_axes
from workbench.inference.irregular.spikes import is_nearly_exact
from workbench.inference.mle.estimates import PointEstimate, State
from workbench.inference.mle.maximum import Maximum
from workbench.inference.mle.starts import prior_spread
from workbench.likelihood.model import CompiledModel, Transform
from workbench.results.records.mle_results import Status

_MOST_BOUNDARIES_DESCRIBED = 4
_MANY_LEVELS = 3  # that run off together, which suggests that their reference is the cause
_PERFECT_LOGLIK = -1e-4  # above this, a likelihood of probabilities is 1 for all purposes
_STEEP = 0.1  # a slope, as a share of the steepest, that gets a parameter named
_COLLAPSED = -10  # the fall from its start of a log spread that is on its way to zero

_AT_BARRIER = (
    "Those rows are free of risk only while their fitted times lie beyond their follow-up, and that holds the other "
    "estimates away from what the remaining rows would give. Their standard errors are those rows' alone and give "
    "no Wald interval, so read the profile intervals. Better, merge that stratum with another, or give it a term of "
    "its own in the main formula."
)
_AT_WEIGHTED_BARRIER = (
    "Those rows hold the other estimates away from what the remaining rows would give, which leaves no interval or "
    "test. Merge that stratum with another, or give it a term of its own in the main formula."
)
# What a distribution becomes as its shape goes to infinity, by a part of its name.
_LIMITING_DISTRIBUTIONS = {
    "negbinomial": ", where the counts have no more spread than a Poisson's",
    "betabinomial": ", where the counts have no more spread than a binomial's",
    "hurdlenegativebinomial": ", where the counts have no more spread than a Poisson's",
    "studentt": ", where the Student t is a normal",
}


def verdict(graph: ModelGraph, maximum: Maximum, estimates: list[PointEstimate]) -> tuple[Status, str | None]:
    """Return the status of a maximum that has converged, and a message if there is anything to say.

    Where several statuses apply, it is the gravest. The message covers them all, the gravest first.
    """
    by_state = {state: [estimate for estimate in estimates if estimate.state is state] for state in State}
    at_boundary = by_state[State.BOUNDARY]
    # An unconstrained coefficient that runs off to infinity may be separation which no design was there to show.
    runaway = [estimate for estimate in at_boundary if estimate.variable.transform is Transform.IDENTITY]
    is_separated_by_runaway = maximum.separation is None and bool(runaway) and _makes_rows_certain(maximum, runaway)

    statuses: list[Status] = []
    sentences = []
    if by_state[State.UNIDENTIFIED]:
        statuses.append("unidentified")
        sentences.append(_unidentified(maximum, by_state[State.UNIDENTIFIED]))
    if maximum.separation is not None or is_separated_by_runaway:
        statuses.append("separated")
        sentences.append(_separation(maximum, by_state[State.SEPARATED] or runaway))
        if maximum.is_at_barrier:
            sentences.append(_AT_WEIGHTED_BARRIER if maximum.model.weighting else _AT_BARRIER)
    if maximum.optimum.boundaries and not is_separated_by_runaway:
        statuses.append("boundary")
        sentences += _boundaries(graph, maximum, at_boundary)
    sentences += _cautions(maximum, by_state[State.REGULAR])

    status = statuses[0] if statuses else "ok"
    return status, " ".join(sentences) or None


def failure(maximum: Maximum) -> tuple[Status, str]:
    """Return the status of a search that did not converge, and the likeliest reason."""
    model, optimum = maximum.model, maximum.optimum
    if maximum.spike:
        return "failed", (
            f"{_unbounded(maximum)} There is no maximum to report. Use fewer parameters or more rows, and check that "
            "the outcome is not computed from a predictor."
        )
    if not optimum.point.finite:
        return _failure_to_start(model, optimum.x)
    integration = maximum.integration
    if integration and not integration.is_settled:
        return "failed", (
            "The search reached values at which the integral over the groups does not settle, even with "
            f"{integration.nodes} nodes. Their spread may be infinite, as it is when the outcome never varies within a "
            "group: then keep one row for each group, and drop the random effect. Otherwise use the posterior, or "
            "--integration laplace."
        )

    slopes = np.abs(maximum.objective.evaluate(optimum.x, 1).gradient)
    rough = stepped_axes(maximum.objective, optimum, prior_spread(model)) or kinked_axes(maximum.objective, optimum)
    if rough:
        return "unsupported", (
            f"The likelihood has a kink or a jump in {listing(names_at(model, np.array(rough)))} where it is highest, "
            "so there is no Hessian to confirm a maximum or to give standard errors. Use the posterior, or a smooth "
            "model."
        )
    steep = np.flatnonzero(slopes >= _STEEP * slopes.max())
    return "failed", (
        "The search did not converge: the log-likelihood is still changing in "
        f"{listing(names_at(model, steep))}. It may rise without limit. Use the posterior, simplify the model, or set "
        "initval near the values you expect."
    )


def _failure_to_start(model: CompiledModel, x: Array) -> tuple[Status, str]:
    """Return the verdict on a likelihood that was not finite at any starting point, of which x is one."""
    if model.laplace() is not None and (model.likelihood + model.latent_density).evaluate(model.start, 1).finite:
        return "unsupported", (
            f"{listing(variable.name for variable in model.latents)} cannot be integrated out: Laplace's approximation "
            "needs a smooth peak in their distribution given the parameters, and none was found. Use the posterior."
        )
    logliks = model.likelihood.rows(np.append(x, model.start[model.size :]))
    row_numbers = np.flatnonzero(~np.isfinite(logliks)) + 1
    if row_numbers.size:
        cause = f"The model cannot produce {'row' if len(row_numbers) == 1 else 'rows'} {listing(row_numbers, 5)}"
    else:
        cause = "The log-likelihood has no finite derivatives"
    return "failed", (
        f"{cause} at any starting point tried. Check the data for missing values and for outcomes outside the "
        "distribution's range, or set initval."
    )


def names_at(model: CompiledModel, axes: Array) -> list[str]:
    """Return the names of the parameters that move along these axes of the model's coordinates."""
    pymc_axes = np.flatnonzero(model.basis[:, axes].any(axis=1))
    return [variable.name for variable in model.parameters if np.isin(variable.coordinates, pymc_axes).any()]


def _labels(estimates: list[PointEstimate]) -> str:
    return listing(estimate.label for estimate in estimates)


# Unidentified.


def _unidentified(maximum: Maximum, estimates: list[PointEstimate]) -> str:
    """Return the message on a flat likelihood, which tells three causes apart."""
    curvature = maximum.inner_curvature
    from_pymc = np.linalg.inv(maximum.model.basis)
    information = (from_pymc.T @ curvature.information @ from_pymc).diagonal()  # of each of PyMC's own coordinates
    null_space_inside = curvature.directions[:, curvature.is_flat]
    is_at_limit = bool(maximum.optimum.boundaries or maximum.separation)

    unused = []  # the likelihood does not depend on them
    idle = []  # it ceases to depend on them at the limit that the maximum lies at
    confounded = []  # it depends on them only in combination
    for estimate in estimates:
        coordinates = estimate.variable.coordinates
        coordinate = coordinates[min(estimate.index, len(coordinates) - 1)]  # a simplex has one fewer than its elements
        if not information[coordinate]:
            unused.append(estimate)
        elif is_at_limit and not maximum.moves_along(estimate.gradient[None], null_space_inside)[0]:
            idle.append(estimate)
        else:
            confounded.append(estimate)

    sentences = ["The likelihood is flat in some direction."]
    if confounded:
        sentences.append(
            f"The data see {_labels(confounded)} only in combination, as with collinear columns, so "
            f"{'it has' if len(confounded) == 1 else 'they have'} no estimate. Drop or fix one of them."
        )
    if unused and maximum.held.size:  # it may be in the prior of a place, and learn from the data by way of that
        sentences.append(f"The likelihood does not depend on {_labels(unused)}, so see the posterior for that.")
    elif unused:
        sentences.append(
            f"The data say nothing of {_labels(unused)}, whose posterior is just the prior. Leave that out."
        )
    if idle:
        sentences.append(f"At the maximum, {_labels(idle)} no longer {'has' if len(idle) == 1 else 'have'} any effect.")
    return " ".join(sentences)


# Separated.


def _makes_rows_certain(maximum: Maximum, runaway: list[PointEstimate]) -> bool:
    """Return whether these infinite coefficients look like separation: several run off together, or a row is sure."""
    model = maximum.model
    if model.discrete:  # no row need be certain, where it is a latent class that is
        return True
    if model.kind.rows_have_latents or not all(outcome.is_mass.any() for outcome in model.outcomes):
        return False
    run_off_together = any(estimate.boundary and not estimate.boundary.is_single for estimate in runaway)
    return run_off_together or bool(certain_rows(model, maximum.x).any())


def _separation(maximum: Maximum, separated: list[PointEstimate]) -> str:
    is_complete, consequence = _extent_of_separation(maximum)
    infinite = [estimate for estimate in separated if np.isinf(estimate.value)]
    undetermined = [estimate for estimate in separated if np.isnan(estimate.value)]
    named = infinite or separated
    verb = "goes" if len(named) == 1 else "go"
    sign = "−" if all(estimate.value < 0 for estimate in named) else ""

    sentences = [
        f"{'Complete' if is_complete else 'Quasi-complete'} separation: the likelihood keeps rising as "
        f"{_labels(named)} {verb} to {sign}infinity, which {consequence}."
    ]
    if infinite and undetermined:
        sentences.append(f"That leaves {_labels(undetermined)} undetermined.")
    affected = {estimate.label for estimate in separated}
    factors = (term.labels for term in maximum.model.terms if len(term.labels) >= _MANY_LEVELS)
    if not is_complete and any(map(affected.issuperset, factors)):
        sentences.append(
            "If a factor's reference level has no event, or only events, all its levels run off: choose another with "
            "relevel()."
        )
    remedies = "" if maximum.model.weighting else "use the posterior or, in a logit, Firth's, or "
    sentences.append(
        f"No finite estimate or standard error exists for that. For a finite estimate {remedies}merge sparse levels."
    )
    return " ".join(sentences)


def _extent_of_separation(maximum: Maximum) -> tuple[bool, str]:
    """Return whether the separation is complete, and the words for what it does to the rows."""
    model, separation = maximum.model, maximum.separation
    is_perfect = maximum.value > _PERFECT_LOGLIK and all(outcome.is_mass.all() for outcome in model.outcomes)
    if model.discrete:
        return False, "takes a chance or a rate to its limit in some units, as when all of one kind are in one class"
    if model.kind.is_conditional:
        return is_perfect, "ranks some rows below every event that they are compared with, as when an arm has no event"

    is_certain = separation.rows if separation else certain_rows(model, maximum.x)
    certain, total = model.units.total(is_certain | is_perfect), model.units.sample_size
    is_complete = certain == total
    share = f"{certain:,.0f} of the {counted(total, 'row')}"
    if any(outcome.limits is not None and outcome.widths is None for outcome in model.outcomes):
        consequence = f"leaves {share} at no risk, since no row like them had an event"
    elif certain:
        consequence = f"predicts the outcome of {'every row' if is_complete else share} perfectly"
    elif separation and separation.saturated:
        consequence = (
            "takes one part of the model to its limit, as in an arm with no zeros, no count over 1 or no extra spread"
        )
    else:
        consequence = "rules out a category in rows that never have it"
    return is_complete, consequence


# On a boundary.


def _boundaries(graph: ModelGraph, maximum: Maximum, estimates: list[PointEstimate]) -> list[str]:
    if estimates:
        sentences = [_at_boundary(graph, maximum, estimate) for estimate in estimates[:_MOST_BOUNDARIES_DESCRIBED]]
    else:  # no one value is at a bound, as when two ordered values are equal
        names = names_at(maximum.model, np.array([boundary.axis for boundary in maximum.optimum.boundaries]))
        sentences = [f"Values of {listing(names)} have met, at the boundary of the range that their constraint allows."]
    if maximum.model.weighting:
        return [*sentences, "That leaves it no standard error and no interval."]
    return [*sentences, "That leaves no standard error, so read the one-sided profile interval."]


def _at_boundary(graph: ModelGraph, maximum: Maximum, estimate: PointEstimate) -> str:
    model = maximum.model
    label, variable = estimate.label, estimate.variable
    if np.isinf(estimate.value):
        sign = "−" if estimate.value < 0 else ""
        limit = "" if variable.transform is Transform.IDENTITY else _limiting_distribution(model)
        return f"The likelihood keeps rising as {label} goes to {sign}infinity{limit}."

    if variable.transform is Transform.ELEMENTWISE and not model.kind.rows_have_latents:
        inner = float(variable.values.rows(maximum.optimum.inside)[estimate.index])
        if graph.rises_beyond(variable, estimate.index, estimate.value, inner, maximum.x):
            return (
                f"{label} stops at {estimate.value:g} only because its prior, {variable.prior}, ends there: the "
                "likelihood goes on rising beyond. Widen the prior, unless that bound is a fact."
            )
    return f"The likelihood is highest with {label} at {estimate.value:g}, the end of its range."


def _limiting_distribution(model: CompiledModel) -> str:
    family = model.outcomes[0].family if model.outcomes else ""
    return next((clause for name, clause in _LIMITING_DISTRIBUTIONS.items() if name in family), "")


# What is worth saying whatever the status.


def _cautions(maximum: Maximum, regular_estimates: list[PointEstimate]) -> list[str]:
    cautions = []
    if maximum.swappable:
        cautions.append(_swappable(maximum))
    elif maximum.is_regular and (tie := _tied_maximum(maximum, regular_estimates)):
        cautions.append(tie)
    if maximum.lower_maxima:
        cautions.append(
            "Searches from several starts disagreed: they also found local maxima with log-likelihood "
            f"{listing((f'{value:.2f}' for value in maximum.lower_maxima), 4)}. This one, {maximum.value:.2f}, is the "
            "highest found, and a higher one may exist. Try other seeds, or set initval near the values you expect."
        )
    if maximum.spike:
        cautions.append(f"{_unbounded(maximum)} The estimates here are the best maximum away from such points.")
    if is_nearly_exact(maximum.model, maximum.x):
        cautions.append("The fit is all but exact. Check that the outcome is not computed from a predictor.")
    return cautions


def _swappable(maximum: Maximum) -> str:
    return (
        f"The classes of {listing(maximum.swappable)} can swap: renumbering them, with their parameters, leaves the "
        "likelihood as it is. So the data cannot say which class is which, and the estimates and intervals describe "
        "one labelling: the one that the priors favour, if they favour any. To fix the labels, order a parameter of "
        "the classes with pm.distributions.transforms.ordered, or give it bounds."
    )


def _tied_maximum(maximum: Maximum, estimates: list[PointEstimate]) -> str | None:
    """Return a message on another maximum of the same height, as where two rates or a mixture's labels can be swapped.

    It counts only if some estimate there differs by over half a standard error.
    """
    for x in maximum.ties:
        values_there = {variable: variable.values.rows(x) for variable in maximum.model.parameters}
        differences = []
        for estimate in estimates:
            value = float(values_there[estimate.variable][estimate.index])
            if abs(value - estimate.value) > estimate.se / 2 > 0:
                differences.append(f"{estimate.label} is {value:.4g}")
        if differences:
            return (
                f"Another maximum is just as high: there {listing(differences, 4)}. The data cannot choose between "
                "them, and the intervals describe this one alone. If you know which is meant, say so with bounds or an "
                "ordering."
            )
    return None


def _unbounded(maximum: Maximum) -> str:
    assert maximum.spike is not None
    model = maximum.model
    fallen = np.flatnonzero(maximum.spike.x - model.start[: len(maximum.x)] < _COLLAPSED)
    names = names_at(model, fallen[model.bounded[fallen]])
    spread = listing(names) if names else "the spread"
    return (
        f"The likelihood is unbounded: it rises without limit as {spread} shrinks to zero around observations that are "
        "fitted exactly."
    )
