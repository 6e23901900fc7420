"""The method, for a student: the search's path, each outcome's probability, and the direction that separates."""

from itertools import takewhile

import numpy as np

from workbench.inference.mle.maximum import Maximum
from workbench.inference.mle.search import LARGE
from workbench.likelihood.model import Transform
from workbench.optimize.newton import newton
from workbench.results.records.base import extended
from workbench.results.records.report_data import Chances, Climb, SearchPath, SeparationPlot, Surface

_MOST_POINTS = 400
_FEW_PARAMETERS, _FEW_ROWS, _MOST_STEPS = 4, 20, 12
_ARRIVED = 1e-8  # in log-likelihood


def search_path(maximum: Maximum) -> SearchPath:
    # The last leap to a limit gains nothing, and would squeeze the rest of the picture.
    first, second = (
        list(takewhile(lambda point: maximum.is_regular or point.value < maximum.value - 1e-6, path)) or path[:1]
        for path in (maximum.search_path, maximum.optimum.path)
    )
    path = [*first, *second]
    model = maximum.model
    search = SearchPath(values=tuple(point.value for point in path), newton_from=len(first))
    if model.size > _FEW_PARAMETERS or model.latents or model.likelihood.length > LARGE:
        return search
    search = extended(search, climb=(climb := _climb(maximum)))
    if model.size > 2:
        return search
    points = np.array([point.x for point in path]) @ model.basis.T
    every = np.vstack([points, np.transpose(climb.path)]) if climb else points
    errors = np.linalg.norm(model.basis @ maximum.covariance_factor, axis=1)
    reach = np.where(errors > 0, np.minimum(2.5 * errors, 4 + np.ptp(points, axis=0)), 0.0)
    centre = model.basis @ maximum.x if maximum.is_regular else points[-1]
    low, high = np.minimum(every.min(axis=0), centre - reach), np.maximum(every.max(axis=0), centre + reach)
    margin = np.where(high > low, 0.08 * (high - low), 1.0)
    axes = np.linspace(low - margin, high + margin, 45).T
    grid = np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, model.size)
    labels = [
        variable.labels[i] + ("" if variable.transform is Transform.IDENTITY else ", unconstrained")
        for variable in model.parameters
        for i in range(len(variable.coordinates))
    ]
    drops = model.likelihood.totals(model.from_pymc(grid)) - maximum.value
    return extended(
        search, surface=Surface(labels=tuple(labels), axes=tuple(axes), values=tuple(drops), path=tuple(points.T))
    )


def _climb(maximum: Maximum) -> Climb | None:
    """With no find_MAP before it."""
    model, objective = maximum.model, maximum.objective
    labels = [label for variable in model.parameters for label in variable.labels]
    path = newton(objective, model.start[: model.size], model.bounded).path[: _MOST_STEPS + 1]
    if len(labels) != model.size or len(path) < 2:
        return None
    arrived = [i for i, point in enumerate(path) if abs(maximum.value - point.value) < _ARRIVED]
    path = path[: arrived[0] + 1] if arrived else path
    points = np.array([point.x for point in path])
    gradients = np.linalg.solve(model.basis.T, np.transpose([objective.evaluate(x, 1).gradient for x in points]))
    return Climb(
        labels=tuple(labels),
        estimates=tuple(np.hstack([variable.values.rows(points) for variable in model.parameters]).T),
        path=tuple(model.to_pymc(points).T),
        gradients=tuple(gradients),
        values=tuple(point.value for point in path),
        is_transformed=bool(model.bounded.any()),
        has_arrived=bool(arrived) and maximum.is_regular,
    )


def chances(maximum: Maximum) -> Chances | None:
    """Where there are a few counts, each of which is a row."""
    model, likelihood = maximum.model, maximum.model.likelihood
    if len(model.outcomes) != 1 or len(likelihood.terms) != 1 or model.latents or likelihood.weights is not None:
        return None
    (outcome,) = model.outcomes
    if not outcome.is_count or not 1 < likelihood.length <= _FEW_ROWS or model.unnormalised_likelihood:
        return None
    return Chances(
        outcome=outcome.name, values=tuple(outcome.values), logs=tuple(likelihood.rows(maximum.limit_point).tolist())
    )


def separation_plot(maximum: Maximum) -> SeparationPlot | None:
    separation, model = maximum.separation, maximum.model
    if separation is None or not model.outcomes or not model.likelihood.row_terms:
        return None
    term, outcome = model.likelihood.row_terms[0], model.outcomes[0]
    direction = np.append(separation.direction, np.zeros(len(model.start) - model.size))
    moves = [np.broadcast_to(design(direction) - design(0 * direction), term.length) for design in term.designs]
    position, separated = max(moves, key=lambda move: np.abs(move).max()), separation.rows[: term.length]
    rows = np.concatenate(
        [(part := np.flatnonzero(kind))[:: 1 + len(part) // _MOST_POINTS] for kind in (separated, ~separated)]
    )
    values = outcome.values if outcome.trials is None else outcome.values / np.maximum(outcome.trials, 1)
    return SeparationPlot(
        position=(position * separated)[rows], outcome=values[rows], separated=tuple(separated[rows].tolist())
    )
