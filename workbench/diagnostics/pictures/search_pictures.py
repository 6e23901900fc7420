"""Figures for a student of the method: the search's path, each outcome's probability, and a separating direction."""

from collections.abc import Sequence
from itertools import takewhile

import numpy as np

from workbench.common.arrays import Array
from workbench.graph.backends.general_term import GraphTerm
from workbench.inference.mle.maximum import Maximum
from workbench.inference.mle.search import LARGE
from workbench.likelihood.model import Transform
from workbench.likelihood.term import Point
from workbench.optimize.newton import newton
from workbench.results.records.base import extended
from workbench.results.records.report_data import Chances, Climb, SearchPath, SeparationPlot, Surface

_MOST_POINTS = 400  # of the separated rows, and of the rest
_FEW_PARAMETERS = 4  # for a table of Newton's steps
_FEW_ROWS = 20  # for a table of each row's probability
_MOST_STEPS = 12
_ARRIVED = 1e-8  # in log-likelihood
_AT_THE_LIMIT = 1e-6  # in log-likelihood
_SURFACE_POINTS = 45  # along each axis
_COSTLY_SURFACE_POINTS = 21  # where each solves a differential equation


def search_path(maximum: Maximum) -> SearchPath:
    """Return the log-likelihood at each step of the search and, for a small model, Newton's steps and the surface."""
    model = maximum.model
    before_newton = _before_the_limit(maximum.search_path, maximum)
    path = [*before_newton, *_before_the_limit(maximum.optimum.path, maximum)]
    search = SearchPath(values=tuple(point.value for point in path), newton_from=len(before_newton))
    if model.size > _FEW_PARAMETERS or model.kind.is_costly or model.likelihood.length > LARGE:
        return search
    if model.discrete and not model.discrete.are_ranges_short and not maximum.is_regular:
        return search  # the surface would reach counts that are too large to sum
    climb = _climb(maximum)
    return extended(search, climb=climb, surface=_surface(maximum, path, climb) if model.size <= 2 else None)


def _before_the_limit(path: Sequence[Point], maximum: Maximum) -> list[Point]:
    """Leave out the last leap to a limit, which gains nothing and would squeeze the rest of the picture."""
    if maximum.is_regular:
        return list(path)
    return list(takewhile(lambda point: point.value < maximum.value - _AT_THE_LIMIT, path)) or list(path[:1])


def _surface(maximum: Maximum, path: list[Point], climb: Climb | None) -> Surface:
    """Return the log-likelihood over PyMC's own coordinates, on a grid that holds both paths and the maximum."""
    model = maximum.model
    points = np.array([point.x for point in path]) @ model.basis.T
    visited = np.vstack([points, np.transpose(climb.path)]) if climb else points
    errors = np.linalg.norm(model.basis @ maximum.covariance_factor, axis=1)
    reach = np.where(errors > 0, np.minimum(2.5 * errors, 4 + np.ptp(points, axis=0)), 0.0)
    centre = model.basis @ maximum.x if maximum.is_regular else points[-1]
    low = np.minimum(visited.min(axis=0), centre - reach)
    high = np.maximum(visited.max(axis=0), centre + reach)
    margin = np.where(high > low, 0.08 * (high - low), 1.0)
    has_solver = any(isinstance(term, GraphTerm) and term.solver_coordinates.size for term in model.likelihood.terms)
    axes = np.linspace(low - margin, high + margin, _COSTLY_SURFACE_POINTS if has_solver else _SURFACE_POINTS).T
    grid = np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, model.size)
    labels = tuple(
        label if variable.transform is Transform.IDENTITY else f"{label}, unconstrained"
        for variable in model.parameters
        for label in variable.labels[: len(variable.coordinates)]
    )
    drops = model.summed_model.likelihood.totals(model.from_pymc(grid)) - maximum.value
    return Surface(labels=labels, axes=tuple(axes), values=tuple(drops), path=tuple(points.T))


def _climb(maximum: Maximum) -> Climb | None:
    """Return the steps of Newton's method alone, from the model's start and with no other search before it."""
    model, objective = maximum.model, maximum.objective
    labels = [label for variable in model.parameters for label in variable.labels]
    path = newton(objective, model.start[: model.size], model.bounded).path[: _MOST_STEPS + 1]
    if len(labels) != model.size or len(path) < 2:
        return None
    arrivals = [step for step, point in enumerate(path) if abs(maximum.value - point.value) < _ARRIVED]
    if arrivals:
        path = path[: arrivals[0] + 1]
    points = np.array([point.x for point in path])
    gradients = np.linalg.solve(model.basis.T, np.transpose([objective.evaluate(x, 1).gradient for x in points]))
    return Climb(
        labels=tuple(labels),
        estimates=tuple(np.hstack([variable.values.rows(points) for variable in model.parameters]).T),
        path=tuple(model.to_pymc(points).T),
        gradients=tuple(gradients),
        values=tuple(point.value for point in path),
        is_transformed=bool(model.bounded.any()),
        has_arrived=bool(arrivals) and maximum.is_regular,
    )


def chances(maximum: Maximum) -> Chances | None:
    """Return each outcome's log probability at the MLE, where the data are a few counts with a row each."""
    model, likelihood = maximum.model, maximum.model.likelihood
    if len(model.outcomes) != 1 or len(likelihood.terms) != 1 or not model.kind.sums_rows or model.units.is_weighted:
        return None
    (outcome,) = model.outcomes
    if not outcome.is_count or not 1 < likelihood.length <= _FEW_ROWS or model.unnormalised_likelihood:
        return None
    logs = likelihood.rows(maximum.limit_point)
    return Chances(outcome=outcome.name, values=tuple(outcome.values), logs=tuple(logs.tolist()))


def separation_plot(maximum: Maximum) -> SeparationPlot | None:
    """Return the outcomes against their rows' positions along the separating direction, if there is one."""
    separation, model = maximum.separation, maximum.model
    if separation is None or not model.outcomes or not model.likelihood.is_rowwise:
        return None
    term, outcome = model.likelihood.row_terms[0], model.outcomes[0]
    direction = np.append(separation.direction, np.zeros(len(model.start) - model.size))
    moves = [np.broadcast_to(design(direction) - design(0 * direction), term.length) for design in term.designs]
    position = max(moves, key=lambda move: np.abs(move).max())  # of the linear predictor that moves most
    is_separated = separation.rows[: term.length]
    rows = np.concatenate([_thinned(is_separated), _thinned(~is_separated)])
    values = outcome.values if outcome.trials is None else outcome.values / np.maximum(outcome.trials, 1)
    return SeparationPlot(
        position=(position * is_separated)[rows], outcome=values[rows], separated=tuple(is_separated[rows].tolist())
    )


def _thinned(mask: Array) -> Array:
    rows = np.flatnonzero(mask)
    return rows[:: 1 + len(rows) // _MOST_POINTS]
