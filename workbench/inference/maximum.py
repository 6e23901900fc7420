"""Find the maximum of a model's likelihood, and what kind of maximum it is."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from workbench.arrays import Array, stream
from workbench.density.density import Density
from workbench.density.model import CompiledModel
from workbench.density.term import Objective, Point
from workbench.inference.curvature import Curvature
from workbench.inference.edges import Summit, climb, curvature_of
from workbench.inference.likelihood import likelihood_of
from workbench.inference.newton import newton
from workbench.inference.separation import Separation, certain_rows, find_separation, separation_from_search
from workbench.inference.smoothness import stepped_axes
from workbench.inference.starts import EXTRA_STARTS, has_one_maximum, prior_spread, scattered, usable_start

type Search = Callable[[Objective, Array], list[Point]]

LARGE = 50_000  # rows, from which Newton starts at the maximum of a subsample


@dataclass(frozen=True, eq=False)
class Maximum:
    model: CompiledModel
    objective: Objective
    summit: Summit  # under separation, of the rows that are left
    search_path: list[Point]  # before Newton took over
    separation: Separation | None = None
    lower_maxima: tuple[float, ...] = ()
    spike: Summit | None = None  # a search that found the likelihood to be unbounded

    @property
    def x(self) -> Array:
        return self.summit.x

    @property
    def value(self) -> float:
        return self.summit.value

    @property
    def certified(self) -> bool:
        return self.summit.certified

    @property
    def remaining(self) -> Density:
        """The likelihood of the rows that separation has not made certain."""
        return _without(self.model, self.separation.rows).likelihood if self.separation else self.model.likelihood

    @property
    def far(self) -> Array:
        """A point at which every row has its fitted value, the separated ones too."""
        if self.separation is None:
            return self.x
        return self.x + 60 * self.separation.direction if self.separation.far is None else self.separation.far

    @cached_property
    def _curvature(self) -> tuple[Array, Array, Array]:
        return curvature_of(self.summit)

    @property
    def root(self) -> Array:
        return self._curvature[0]

    @property
    def flats(self) -> Array:
        """Directions along which the likelihood is flat at the maximum, including those that separation frees."""
        return self._curvature[1]

    @cached_property
    def covariance(self) -> Array:
        return self.root @ self.root.T

    @property
    def is_regular(self) -> bool:
        return self.certified and not (self.summit.edges or self.separation or self.flats.size)

    def moves_along(self, gradients: Array, directions: Array) -> Array:
        """Whether each quantity, given by a row of its gradient, changes along any of these directions."""
        scale = self._curvature[2]
        lengths = np.outer(np.linalg.norm(gradients / scale, axis=1), np.linalg.norm(directions.T * scale, axis=1))
        return np.asarray((np.abs(gradients @ directions) > 1e-6 * lengths).any(axis=1))

    @cached_property
    def inner_curvature(self) -> Curvature:
        """The information at a point where no edge and no separation has flattened the surface."""
        if not self.summit.edges and not self.separation:
            return Curvature.at(self.summit.top)
        point = self.objective.evaluate(self.summit.inside, 2)
        return Curvature.at(point) if point.finite else Curvature(np.eye(len(self.x)))

    @property
    def interior(self) -> Array:
        """The fit, with parameters on or near an edge moved well inside, where they are sure to matter."""
        errors = np.linalg.norm(self.root, axis=1)
        near_edge = self.model.bounded & ((errors > 2) | (errors == 0))
        return np.where(near_edge, self.model.start[: self.model.size], self.summit.inside)

    @cached_property
    def rank(self) -> int:
        """k: a direction that is flat only out at an edge, or in the limit of separation, still counts."""
        flats = self.flats.shape[1]
        if self.separation:
            flats -= self.separation.space.shape[1] - self.separation.aliased.shape[1]
        if self.summit.edges:
            flats = min(flats, int(self.inner_curvature.is_flat.sum()))
        return len(self.x) - max(flats, 0)


def maximise(
    model: CompiledModel, seed: int, search: Search | None = None, start: Array | None = None, scatter: bool = True
) -> Maximum:
    """`search` goes first if there is one. Newton always has the last word, since only it can certify a point."""
    objective, rng = likelihood_of(model), stream(seed, "starts")
    small = _thinned(model)
    start = usable_start(likelihood_of(small), model, rng) if start is None else start
    search_path = search(objective, start) if search and len(start) else []
    simple = has_one_maximum(model)

    found: list[Maximum] = []
    if search_path:
        found.append(_from(model, objective, search_path[-1].x, search_path, anchor=start))
    if not found or not (found[0].is_regular and simple):
        found.append(_from(model, objective, _warmed(small, model, start), [], anchor=start))
    is_costly = bool(model.latents) and model.likelihood.length >= LARGE
    if scatter and len(start) and not ((simple or is_costly) and found[-1].certified):
        spread, pilot = prior_spread(model), likelihood_of(small)
        for attempt in range(2 if model.latents else EXTRA_STARTS):
            other = scattered(pilot, start, spread * (1.0, 0.3, 2.0)[attempt % 3], rng)
            found.append(_from(model, objective, _warmed(small, model, other), [], anchor=other))
    return _best(found)


def _thinned(model: CompiledModel) -> CompiledModel:
    if model.likelihood.length < LARGE or model.latents:
        return model
    return replace(model, likelihood=model.likelihood.thinned(max(10_000, model.likelihood.length // 60)))


def _warmed(small: CompiledModel, model: CompiledModel, start: Array) -> Array:
    """The subsample's maximum, then steps on all rows with the subsample's Hessian: a gradient costs far less."""
    if small.likelihood is model.likelihood:
        return start
    summit = climb(small.likelihood, start, model.bounded, value_only=True)
    if not summit.certified or summit.edges or (curvature := Curvature.at(summit.top)).is_flat.any():
        return start
    x, best, last = summit.x, summit.x, np.inf
    for _ in range(8):
        gradient = model.likelihood.evaluate(x, 1).gradient
        step = curvature.step(gradient) * small.likelihood.total_weight / model.likelihood.total_weight
        if not (decrement := float(gradient @ step)) < last / 10:
            break
        best, x, last = x, x + step, decrement
        if decrement < 0.05:
            return x
    return best


def _from(model: CompiledModel, objective: Objective, start: Array, search_path: list[Point], anchor: Array) -> Maximum:
    summit = climb(objective, start, model.bounded)
    found = Maximum(model, objective, summit, search_path)
    if _is_spike(model, summit):
        return replace(found, summit=replace(summit, certified=False), spike=summit)
    on_bounds = all(edge.is_single and model.bounded[edge.axis] for edge in summit.edges)
    if (summit.certified and on_bounds and not found.flats.size) or not np.isfinite(summit.value):
        return found
    latents = np.zeros(len(model.start) - model.size)
    separation = find_separation(model, np.append(summit.x, latents), summit.level and not model.latents)
    if separation is None and summit.certified and stepped_axes(objective, summit, prior_spread(model)):
        return replace(found, summit=replace(summit, certified=False))
    if separation is None:
        return (_runaway(model, objective, anchor, summit) if not model.likelihood.row_terms else None) or found
    limit = climb(likelihood_of(_without(model, separation.rows)), anchor, model.bounded)
    if not limit.certified or limit.value < summit.value - 1e-6 * (1 + abs(summit.value)):
        return found
    # Wherever the search began, come back from far out along the freed directions: profiles start from here.
    x = limit.x - separation.space @ np.linalg.lstsq(separation.space, limit.x * ~model.bounded)[0]
    return Maximum(model, objective, replace(limit, x=x, path=summit.path), search_path, separation)


def _runaway(model: CompiledModel, objective: Objective, start: Array, summit: Summit) -> Maximum | None:
    """Separation where there is no design to inspect: Newton alone makes some rows certain, and never settles."""
    if model.latents or model.bounded.all() or not certain_rows(model, summit.x).any():
        return None
    ascent = newton(objective, start, model.bounded)
    rows = certain_rows(model, ascent.point.x)
    if ascent.settled or not ascent.level or not rows.any():
        return None
    moderate = next(point.x for point in ascent.path if point.value > ascent.point.value - 0.1)
    limit = climb(likelihood_of(_without(model, rows)), moderate, model.bounded)
    space = curvature_of(limit)[1]
    if not limit.certified or abs(limit.value - ascent.point.value) > 1e-6 or not space.size:
        return None
    separation = separation_from_search(model, limit.x, ascent.point.x, space)
    return Maximum(model, objective, replace(limit, path=ascent.path), [], separation)


def _without(model: CompiledModel, rows: Array) -> CompiledModel:
    return model.with_weights(model.likelihood.frequencies * ~rows)


def _is_spike(model: CompiledModel, summit: Summit) -> bool:
    """Whether some row's density has become narrower than the precision of the outcome itself."""
    if model.latents:
        return False
    for term, outcome in zip(model.likelihood.terms, model.outcomes, strict=False):
        if not outcome.is_mass.all() and term.length < LARGE * 20:
            width = 1e-11 * np.maximum(np.abs(outcome.values), np.abs(outcome.values).mean() or 1.0)
            if term.length == len(width) and np.any(term.rows(summit.x) > -np.log(width)):
                return True
    return False


def _best(found: list[Maximum]) -> Maximum:
    """The first of the highest. An uncertified search that went higher still leaves no maximum to report."""
    spike = next((candidate.spike for candidate in found if candidate.spike), None)
    bounded = [candidate for candidate in found if not candidate.spike and np.isfinite(candidate.value)]
    if not bounded:
        return replace(found[0], spike=spike)
    highest = max(candidate.value for candidate in bounded)
    tolerance = 1e-6 * (1 + abs(highest) / 100)
    top = [candidate for candidate in bounded if candidate.value > highest - tolerance]
    # Where the searches tie, the plainest verdict is the true one: the others ran onto a plateau.
    best = min(top, key=lambda c: (not c.certified, not c.separation, c.certified and not c.is_regular and -c.rank))
    if best.summit.edges or best.separation:
        best = next((c for c in top if c.certified and not c.search_path and c.rank == best.rank), best)
        best = replace(best, search_path=found[0].search_path)
    lower = {round(c.value, 3) for c in bounded if c.is_regular and c.value < highest - 1e-3}
    return replace(best, lower_maxima=tuple(sorted(lower, reverse=True)), spike=spike)
