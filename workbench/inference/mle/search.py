"""Find the maximum of a model's likelihood, and what kind of maximum it is."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from workbench.common.arrays import Array, stream
from workbench.inference.irregular.barrier import Barrier
from workbench.inference.irregular.boundary import Optimum, Restricted, climb, curvature_of
from workbench.inference.irregular.limit import point_at_supremum
from workbench.inference.irregular.ridges import RidgeSearch
from workbench.inference.irregular.separation import (
    Separation,
    certain_rows,
    find_conditional_separation,
    find_separation,
    separation_from_search,
)
from workbench.inference.irregular.smoothness import stepped_axes
from workbench.inference.irregular.spikes import exact_share
from workbench.inference.mle.concavity import has_one_maximum
from workbench.inference.mle.maximum import Maximum
from workbench.inference.mle.scan import Scan
from workbench.inference.mle.starts import EXTRA_STARTS, prior_spread, scattered, usable_start
from workbench.likelihood.extended_precision import extended
from workbench.likelihood.model import CompiledModel
from workbench.likelihood.term import Objective, Point
from workbench.optimize.convergence import SAME_LOGLIK, same_loglik
from workbench.optimize.curvature import Curvature
from workbench.optimize.newton import newton
from workbench.optimize.quasi_newton import chord, secant

type Optimiser = Callable[[Objective, Array], list[Point]]

LARGE = 50_000  # rows, from which Newton starts at the maximum of a subsample
_SCANS = 6  # each from the best maximum so far
_COARSE = 1e-5  # standard errors in a last digit, from which a double is too short
_WARM = 0.05  # a Newton decrement from which Newton itself needs only a step or two
_CONTRACTION = 0.1  # of the decrement at each step, for the subsample's Hessian to be worth keeping
_SAME_PILOT = 1e-4  # in log-likelihood, between two maxima of the subsample
_DISTINCT = 1e-3  # in log-likelihood, between maxima that are reported apart
_NEAR, _ARRIVED = 0.01, 1e-6  # Newton decrements, by an updated Hessian
_SAME_PLACE = 0.05  # a squared distance, in standard errors
_NEAR_SUPREMUM = 0.1  # in log-likelihood


def maximise(
    model: CompiledModel,
    seed: int,
    search: Optimiser | None = None,
    start: Array | None = None,
    scatter: bool = True,
    scan: bool = True,
) -> Maximum:
    """`search` goes first if there is one. Newton always has the last word, since only it can certify a point."""
    objective, rng = model.objective(), stream(seed, "starts")
    small = _thinned(model)
    start = usable_start(objective if small is model else small.likelihood, model, rng) if start is None else start
    search_path = search(objective, start) if search and len(start) else []
    searches = _Searches(model, small, objective)
    if search_path:
        searches.found.append(_from(model, objective, search_path[-1].x, search_path, anchor=start))
    is_simple = has_one_maximum(model)
    if not search_path or not (is_simple and searches.found[0].is_regular):
        searches.climb_from(start)
    is_costly = model.kind.is_costly and model.likelihood.length >= LARGE
    if scatter and len(start):
        if not ((is_simple or is_costly) and searches.found[-1].converged):
            searches.scatter_about(start, rng)
        if scan and not is_costly and not (is_simple and model.likelihood.length >= LARGE):
            searches.scan(rng)
    barrier = searches.climb_to_barrier(start)
    best = _refined(_settled_on_ridge(searches.best))
    return replace(best, barrier=barrier) if barrier else best


class _Searches:
    """Climbs from several starts. Each goes first by a cheaper way if there is one, and stops at a known maximum."""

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
            is_known = pilot.converged and any(abs(pilot.value - value) < _SAME_PILOT for value in self._of_subsample)
            if is_known and self.best.converged:
                return
            self._of_subsample.append(pilot.value)
            nearer = _warmed(pilot, self.small, self.model, start)
        elif self.model.kind.is_costly and len(start):
            if self.found and self.best.is_regular and self._leads_to_best(start):
                return
            nearer = start if self.found else self._approached(start)
        self.found.append(_from(self.model, self.objective, nearer, [], anchor=start))

    def _leads_to_best(self, start: Array) -> bool:
        best = self.best
        end = secant(best.guide, best.guide.evaluate(start, 1), best.covariance, self.model.bounded, _NEAR)
        if end is None or end.value > best.value + _NEAR:
            return False
        return bool((gap := end.x - best.x) @ -best.optimum.point.hessian @ gap < _SAME_PLACE)

    def _approached(self, start: Array) -> Array:
        """On a large table, most of the way is gone with one Hessian."""
        if self.model.likelihood.length < LARGE or not (first := self.objective.evaluate(start, 2)).finite:
            return start
        end = secant(self.objective, first, Curvature.at(first).covariance, self.model.bounded, _ARRIVED)
        return start if end is None else end.x

    def scatter_about(self, start: Array, rng: np.random.Generator) -> None:
        spread, pilot = prior_spread(self.model), self.best.guide if self.small is self.model else self.small.likelihood
        for attempt in range(2 if self.model.kind.is_costly else EXTRA_STARTS):
            self.climb_from(scattered(pilot, start, spread * (1.0, 0.3, 2.0)[attempt % 3], rng))

    def scan(self, rng: np.random.Generator) -> None:
        scan = Scan(self.model, self.best.guide)
        for _ in range(_SCANS if scan.axes.size else 0):
            before = self.best
            for start in (*scan.along_axes(before.optimum.inside), *scan.at_random(before.optimum.inside, rng)):
                self.climb_from(start)
            if not self.best.value > before.value + _DISTINCT:
                break

    def climb_to_barrier(self, start: Array) -> Barrier | None:
        """Adds the supremum at which censored rows are made certain by their shape, and returns its barrier."""
        model = self.model
        separation = find_conditional_separation(model, np.pad(start, (0, len(model.start) - model.size)))
        if separation is None:
            return None
        if limit := _in_the_limit(model, self.objective, separation, start):
            self.found.append(limit)
        if not model.kind.sums_rows:
            return None
        height = limit.value if limit and limit.converged else np.inf
        return Barrier(separation.direction, separation.space, height)


def _settled_on_ridge(maximum: Maximum) -> Maximum:
    """The same maximum, but certified as flat if it lies on a curved ridge or at the end of one."""
    if not maximum.optimum.level or maximum.spike or maximum.is_at_barrier or not maximum.model.bounded.any():
        return maximum
    model, separation = maximum.model, maximum.separation
    objective = separation.limit_of(model).objective() if separation else maximum.objective
    optimum = RidgeSearch(objective, model.bounded, maximum.noise).settled(maximum.optimum)
    if optimum is maximum.optimum:
        return maximum
    if not maximum.converged and stepped_axes(objective, optimum, prior_spread(model)):  # level, but between two jumps
        return maximum
    reached = None if maximum.reached is None else maximum.reached + optimum.x - maximum.x
    return replace(maximum, optimum=optimum, reached=reached)


def _refined(maximum: Maximum) -> Maximum:
    """Finished in extended precision, where rounding would show in the figures."""
    model = maximum.model
    is_coarse = maximum.is_regular and maximum.optimum.point.rounding > _COARSE and model.kind.sums_rows
    if not is_coarse or (likelihood := extended(model.likelihood, maximum.x)) is None:
        return maximum
    optimum = climb(likelihood, maximum.x, model.bounded)
    if not optimum.converged or optimum.boundaries:
        return maximum
    optimum = replace(optimum, path=maximum.optimum.path + optimum.path[1:])
    return replace(maximum, model=replace(model, likelihood=likelihood), objective=likelihood, optimum=optimum)


def _thinned(model: CompiledModel) -> CompiledModel:
    if model.likelihood.length < LARGE or not model.kind.can_subsample:
        return model
    return replace(model, likelihood=model.likelihood.thinned(max(10_000, model.likelihood.length // 60)))


def _warmed(optimum: Optimum, small: CompiledModel, model: CompiledModel, start: Array) -> Array:
    """From the subsample's maximum, steps on all rows with the subsample's Hessian: a gradient costs far less."""
    if not optimum.converged or optimum.boundaries or (curvature := Curvature.at(optimum.point)).is_flat.any():
        return start
    root = curvature.covariance_factor * np.sqrt(small.likelihood.total_weight / model.likelihood.total_weight)
    return chord(
        lambda x: model.likelihood.evaluate(x, 1).gradient,
        optimum.x,
        root,
        tolerance=_WARM,
        steps=8,
        contraction=_CONTRACTION,
    )[0]


def _from(model: CompiledModel, objective: Objective, start: Array, search_path: list[Point], anchor: Array) -> Maximum:
    optimum = climb(objective, start, model.bounded)
    found = Maximum(model, objective, optimum, search_path)
    if exact_share(model, optimum):
        return replace(found, optimum=replace(optimum, converged=False), spike=optimum)
    on_bounds = all(edge.is_single and model.bounded[edge.axis] for edge in optimum.boundaries)
    if (optimum.converged and on_bounds and not found.null_space.size) or not np.isfinite(optimum.value):
        return found
    latents = np.zeros(len(model.start) - model.size)
    separation = find_separation(model, np.append(optimum.x, latents), optimum.level and model.kind.sums_rows)
    if separation is None and optimum.converged and stepped_axes(objective, optimum, prior_spread(model)):
        return replace(found, optimum=replace(optimum, converged=False))
    if separation is None:
        return (_runaway(model, objective, anchor, optimum) if not has_one_maximum(model) else None) or found
    limit = _in_the_limit(model, objective, separation, anchor, optimum)
    if limit is None or _falls_short(limit.value, optimum):
        return found
    return replace(limit, optimum=replace(limit.optimum, path=optimum.path), search_path=search_path)


def _falls_short(value: float, search: Optimum) -> bool:
    return value < search.value - SAME_LOGLIK * (1 + abs(search.value))


def _in_the_limit(
    model: CompiledModel, objective: Objective, separation: Separation, start: Array, search: Optimum | None = None
) -> Maximum | None:
    """The supremum under that separation. None if that search went higher, or the rows that are left have no maximum.

    Their maximum is the supremum only if the whole likelihood reaches it. Otherwise a barrier is in the way.
    """
    limit = climb(separation.limit_of(model).objective(), start, model.bounded)
    if not limit.converged or (search and _falls_short(limit.value, search)):
        return None
    # Wherever the search began, come back from far out along the freed directions: profiles start from here.
    x = limit.x - separation.space @ np.linalg.lstsq(separation.space, limit.x * ~model.bounded)[0]
    if any(outcome.cuts for outcome in model.outcomes):  # but not so far back that thresholds cross
        points = (x + distance * separation.direction for distance in (0, *2.0 ** np.arange(12)))
        x = next((point for point in points if np.isfinite(objective.evaluate(point, 0).value)), x)
    maximum = Maximum(model, objective, replace(limit, x=x), [], separation)
    tolerance = same_loglik(limit.value) + 2 * maximum.noise
    reached = point_at_supremum(model, objective, separation, x, limit.value, tolerance)
    if reached is None and search and abs(search.value - limit.value) <= tolerance:
        reached = search.x  # the way there is curved, as when ordered thresholds must spread out with a slope
    if reached is not None:
        return replace(maximum, reached=reached)
    # Beside latent variables a barrier is a step in the integrand, on which no rule of integration settles.
    return _at_barrier(model, objective, separation, limit.inside) if model.kind.sums_rows else None


def _at_barrier(model: CompiledModel, objective: Objective, separation: Separation, start: Array) -> Maximum:
    """The supremum at which the separated rows are only just certain. Its curvature is that of the other rows."""
    barrier = Barrier(separation.direction, separation.space)
    end = barrier.climb(objective, start, model.bounded)
    x = end.x - separation.space @ np.linalg.lstsq(separation.space, end.x * ~model.bounded)[0]
    free = np.setdiff1d(np.arange(len(x)), [axis for edge in end.boundaries for axis in (edge.axis, *edge.idle)])
    others = Restricted(separation.limit_of(model).objective(), x, free).evaluate(x[free], 2)
    if not end.level or not abs(others.value - end.value) <= same_loglik(end.value):
        return Maximum(model, objective, end, [])
    optimum = replace(end, x=x, converged=True, free=free, point=others)
    return Maximum(model, objective, optimum, [], separation, end.x, barrier, is_at_barrier=True)


def _runaway(model: CompiledModel, objective: Objective, start: Array, optimum: Optimum) -> Maximum | None:
    """Separation that no design shows: Newton alone makes some rows certain, and never settles."""
    if not model.kind.sums_rows or model.bounded.all() or not certain_rows(model, optimum.x).any():
        return None
    ascent = newton(objective, start, model.bounded)
    rows = certain_rows(model, ascent.point.x)
    if ascent.settled or not ascent.level or not rows.any():
        return None
    moderate = next(point.x for point in ascent.path if point.value > ascent.point.value - _NEAR_SUPREMUM)
    limit = climb(model.without_rows(rows).objective(), moderate, model.bounded)
    space = curvature_of(limit)[1]
    if not limit.converged or abs(limit.value - ascent.point.value) > SAME_LOGLIK or not space.size:
        return None
    separation = separation_from_search(model, limit.x, ascent.point.x, space)
    return Maximum(model, objective, replace(limit, path=ascent.path), [], separation, ascent.point.x)


def _best(found: list[Maximum]) -> Maximum:
    """The first of the highest. An uncertified search that went higher still leaves no maximum to report."""
    bounded = [candidate for candidate in found if not candidate.spike and np.isfinite(candidate.value)]
    certified = max((candidate.value for candidate in bounded if candidate.converged), default=-np.inf)
    spikes = [candidate for candidate in found if candidate.spike and not candidate.value < certified + 1]
    # A mixture has a useful maximum away from its spikes. A curve that passes through every point has none.
    exact = [
        candidate for candidate in spikes if candidate.spike and exact_share(candidate.model, candidate.spike) == 1
    ]
    if exact or not bounded:
        return (exact or spikes or found)[0]
    spike = spikes[0].spike if spikes else None
    highest = max(candidate.value for candidate in bounded)
    top = [candidate for candidate in bounded if candidate.value > highest - same_loglik(highest)]
    # Where the searches tie, the plainest verdict is the true one: the others ran onto a plateau.
    best = min(top, key=lambda c: (not c.converged, not c.separation, c.converged and not c.is_regular and -c.rank))
    if best.optimum.boundaries or best.separation:
        best = next((c for c in top if c.converged and not c.search_path and c.rank == best.rank), best)
        best = replace(best, search_path=found[0].search_path)
    lower = {round(c.value, 3) for c in bounded if c.is_regular and c.value < highest - _DISTINCT}
    ties = tuple(c.x for c in bounded if c is not best and c.is_regular and c.value >= highest - _DISTINCT)
    return replace(best, lower_maxima=tuple(sorted(lower, reverse=True)), ties=ties, spike=spike)
