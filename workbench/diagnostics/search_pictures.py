"""Where the search went: its path over the likelihood, and the direction that separates the rows."""

from itertools import takewhile

import numpy as np

from workbench.density.model import Transform
from workbench.inference.maximum import Maximum
from workbench.inference.search import LARGE
from workbench.results.exhibits import SearchPath, SeparationPlot, Surface

_MOST_POINTS = 400


def search_path(maximum: Maximum) -> SearchPath:
    # The last leap to a limit gains nothing, and would squeeze the rest of the picture.
    first, second = (
        list(takewhile(lambda point: maximum.is_regular or point.value < maximum.value - 1e-6, path)) or path[:1]
        for path in (maximum.search_path, maximum.optimum.path)
    )
    path = [*first, *second]
    model = maximum.model
    search = SearchPath(values=[point.value for point in path], newton_from=len(first))
    if model.size > 2 or model.latents or model.likelihood.length > LARGE:
        return search
    points = np.array([point.x for point in path]) @ model.basis.T
    errors = np.linalg.norm(model.basis @ maximum.root, axis=1)
    reach = np.where(errors > 0, np.minimum(2.5 * errors, 4 + np.ptp(points, axis=0)), 0.0)
    centre = model.basis @ maximum.x if maximum.is_regular else points[-1]
    low, high = np.minimum(points.min(axis=0), centre - reach), np.maximum(points.max(axis=0), centre + reach)
    margin = np.where(high > low, 0.08 * (high - low), 1.0)
    axes = np.linspace(low - margin, high + margin, 45).T
    grid = np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, model.size)
    labels = [
        variable.labels[i] + ("" if variable.transform is Transform.IDENTITY else ", unconstrained")
        for variable in model.parameters
        for i in range(len(variable.coordinates))
    ]
    drops = model.likelihood.totals(model.from_pymc(grid)) - maximum.value
    return search.adding(surface=Surface(labels=tuple(labels), axes=tuple(axes), values=drops, path=tuple(points.T)))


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
