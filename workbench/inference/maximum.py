"""Find the maximum of a model's likelihood, and what kind of maximum it is."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from workbench.arrays import Array, stream
from workbench.density.density import Density
from workbench.density.extended import extended
from workbench.density.model import CompiledModel
from workbench.density.term import Objective, Point
from workbench.inference.concavity import concave_axes, has_one_maximum
from workbench.inference.curvature import Curvature
from workbench.inference.edges import Summit, climb, curvature_of
from workbench.inference.likelihood import likelihood_of
from workbench.inference.newton import newton
from workbench.inference.scan import Scan
from workbench.inference.separation import Separation, certain_rows, find_separation, separation_from_search
from workbench.inference.smoothness import stepped_axes
from workbench.inference.spikes import exact_share
from workbench.inference.starts import EXTRA_STARTS, prior_spread, scattered, usable_start
from workbench.latent.laplace import Marginal

type Search = Callable[[Objective, Array], list[Point]]

LARGE = 50_000  # rows, from which Newton starts at the maximum of a subsample
_SCANS = 6  # each from the best maximum so far
_COARSE = 1e-5  # standard errors in a last digit, from which a double is too short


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
    def noise(self) -> float:
        """How far rounding may move a log-likelihood near the maximum."""
        return 10 * self.summit.top.rounding + 1e-12 * abs(self.value)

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

    @cached_property
    def is_concave(self) -> Array:
        """In each coordinate."""
        return concave_axes(self.model)

    @cached_property
    def has_one_peak(self) -> bool:
        """Whether the model is a GLM, with or without random effects."""
        if self.model.latents:
            return bool((self.is_concave | self.model.bounded).all())
        return has_one_maximum(self.model)

    def with_latents(self, x: Array) -> Array:
        """These parameters, then any latents at their mode."""
        mode = self.objective.mode(x) if isinstance(self.objective, Marginal) else None
        return mode.x if mode else np.append(x, self.model.start[self.model.size :])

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
    searches = _Searches(model, small, objective)
    if search_path:
        searches.found.append(_from(model, objective, search_path[-1].x, search_path, anchor=start))
    is_simple = has_one_maximum(model)
    if not search_path or not (is_simple and searches.found[0].is_regular):
        searches.climb_from(start)
    is_costly = bool(model.latents) and model.likelihood.length >= LARGE
    if scatter and len(start):
        if not ((is_simple or is_costly) and searches.found[-1].certified):
            searches.scatter_about(start, rng)
        if not is_costly and not (is_simple and model.likelihood.length >= LARGE):
            searches.scan(rng)
    return _refined(searches.best)


class _Searches:
    """Climbs from several starts. On a large table each goes first on a subsample, and stops at a known maximum."""

    def __init__(self, model: CompiledModel, small: CompiledModel, objective: Objective) -> None:
        self.model, self.small, self.objective = model, small, objective
        self.found: list[Maximum] = []
        self._of_subsample: list[float] = []

    @property
    def best(self) -> Maximum:
        return _best(self.found)

    def climb_from(self, start: Array) -> None:
        nearer = start
        if self.small is not self.model:
            pilot = climb(self.small.likelihood, start, self.model.bounded, value_only=True)
            is_known = pilot.certified and any(abs(pilot.value - value) < 1e-4 for value in self._of_subsample)
            if is_known and self.best.certified:
                return
            self._of_subsample.append(pilot.value)
            nearer = _warmed(pilot, self.small, self.model, start)
        self.found.append(_from(self.model, self.objective, nearer, [], anchor=start))

    def scatter_about(self, start: Array, rng: np.random.Generator) -> None:
        spread, pilot = prior_spread(self.model), likelihood_of(self.small)
        for attempt in range(2 if self.model.latents else EXTRA_STARTS):
            self.climb_from(scattered(pilot, start, spread * (1.0, 0.3, 2.0)[attempt % 3], rng))

    def scan(self, rng: np.random.Generator) -> None:
        scan = Scan(self.model)
        for _ in range(_SCANS if scan.axes.size else 0):
            before = self.best
            for start in (*scan.along_axes(before.summit.inside), *scan.at_random(before.summit.inside, rng)):
                self.climb_from(start)
            if not self.best.value > before.value + 1e-3:
                break


def _refined(maximum: Maximum) -> Maximum:
    """Finished in extended precision, where rounding would show in the figures."""
    model = maximum.model
    is_coarse = maximum.is_regular and maximum.summit.top.rounding > _COARSE and not model.latents
    if not is_coarse or (likelihood := extended(model.likelihood, maximum.x)) is None:
        return maximum
    summit = climb(likelihood, maximum.x, model.bounded)
    if not summit.certified or summit.edges:
        return maximum
    summit = replace(summit, path=maximum.summit.path + summit.path[1:])
    return replace(maximum, model=replace(model, likelihood=likelihood), objective=likelihood, summit=summit)


def _thinned(model: CompiledModel) -> CompiledModel:
    if model.likelihood.length < LARGE or model.latents:
        return model
    return replace(model, likelihood=model.likelihood.thinned(max(10_000, model.likelihood.length // 60)))


def _warmed(summit: Summit, small: CompiledModel, model: CompiledModel, start: Array) -> Array:
    """From the subsample's maximum, steps on all rows with the subsample's Hessian: a gradient costs far less."""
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
    if exact_share(model, summit):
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


def _best(found: list[Maximum]) -> Maximum:
    """The first of the highest. An uncertified search that went higher still leaves no maximum to report."""
    bounded = [candidate for candidate in found if not candidate.spike and np.isfinite(candidate.value)]
    certified = max((candidate.value for candidate in bounded if candidate.certified), default=-np.inf)
    spikes = [candidate for candidate in found if candidate.spike and not candidate.value < certified + 1]
    # A mixture has a useful maximum away from its spikes. A curve that passes through every point has none.
    exact = [
        candidate for candidate in spikes if candidate.spike and exact_share(candidate.model, candidate.spike) == 1
    ]
    if exact or not bounded:
        return (exact or spikes or found)[0]
    spike = spikes[0].spike if spikes else None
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
