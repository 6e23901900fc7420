"""This module finds the maximum of a model's likelihood, by climbing from several starts and keeping the best end.

1. Climb from the initial point.
2. Climb from random points around it, unless the model is like a GLM and the first climb converged, and from the peaks
   that a scan of the priors' range shows. A large table may be spared both.
3. Try the supremum at a barrier, which a climb would seldom come upon.
4. Choose the best, see whether it is on a ridge, and finish it in extended precision if rounding would show.

Every climb ends with Newton's method, since only that can confirm a maximum. `classification` says what kind it is.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from workbench.common.arrays import Array, random_stream
from workbench.inference.irregular.barrier import Barrier
from workbench.inference.irregular.boundary import Optimum, climb
from workbench.inference.irregular.separation import find_conditional_separation
from workbench.inference.irregular.spikes import exact_share
from workbench.inference.mle.class_swaps import with_likeliest_labelling
from workbench.inference.mle.classification import local_maximum, moved_onto_ridge, supremum_under
from workbench.inference.mle.concavity import has_one_maximum
from workbench.inference.mle.maximum import Maximum
from workbench.inference.mle.scan import Scan
from workbench.inference.mle.starts import prior_spread, scattered, starts_along_spreads, usable_start
from workbench.likelihood.density import Density
from workbench.likelihood.extended_precision import in_extended_precision
from workbench.likelihood.model import CompiledModel
from workbench.likelihood.term import Objective, Point
from workbench.optimize.convergence import same_loglik
from workbench.optimize.curvature import Curvature
from workbench.optimize.quasi_newton import bfgs, chord_method

type Optimiser = Callable[[Objective, Array], list[Point]]  # returns its path from a start

LARGE = 50_000  # the rows from which a table counts as large, and a climb begins on a subsample

_FEWEST_SUBSAMPLE_ROWS = 10_000
_ROWS_PER_SUBSAMPLE_ROW = 60
_MOST_CHORD_STEPS = 8
_CONTRACTION = 0.1  # of the Newton decrement at each step, for the subsample's Hessian to be worth keeping

_RANDOM_STARTS = 6
_RANDOM_STARTS_IF_COSTLY = 2
_SCATTER_WIDTHS = (1.0, 0.3, 2.0)  # in turn, as multiples of the priors' spread
_MOST_SCANS = 6  # each from the best maximum so far
_COARSE_ROUNDING = 1e-5  # the standard errors in a last digit from which a double is too short

# Differences of log-likelihood.
_SAME_ON_SUBSAMPLE = 1e-4  # between two maxima of the subsample
_DISTINCT = 1e-3  # between maxima that are reported apart
_SPIKE_HEIGHT = 1  # above the best converged maximum, for a spike to be reported

# Squared distances in standard errors, as Newton decrements are.
_WARM = 0.05  # from which Newton's method needs only a step or two
_NEAR = 0.01  # at which BFGS shows which maximum a climb is heading for
_ARRIVED = 1e-6  # at which BFGS hands over to Newton's method
_SAME_PLACE = 0.05  # between the ends of two climbs


def maximise(
    model: CompiledModel,
    seed: int,
    search: Optimiser | None = None,
    start: Array | None = None,
    scatter: bool = True,
    scan: bool = True,
) -> Maximum:
    """Return the highest maximum of the model's likelihood that is found.

    Parameters
    ----------
    seed
        The run's seed, for the random starts.
    search
        An optimiser to run first. Newton's method goes on from the end of its path.
    start
        The first start. By default it is the model's initial point.
    scatter
        Whether to try other starts than the first. Refits that begin near their maximum turn this off.
    scan
        Whether those other starts include the peaks of a scan.

    Returns
    -------
    A `Maximum`, even if every climb failed. Its `optimum.stop` then says why.
    """
    rng = random_stream(seed, "starts")
    climbs = _Climbs(model)
    if start is None:
        start = usable_start(climbs.subsample or climbs.objective, model, rng)

    if search is not None and len(start):
        climbs.climb_after(search, start)
    is_like_glm = has_one_maximum(model)
    if not (climbs.ends and is_like_glm and climbs.ends[0].is_regular):
        climbs.climb_from(start)

    if scatter and len(start):
        is_large = model.likelihood.length >= LARGE
        is_slow = is_large and model.kind.is_costly
        is_one_climb_enough = (is_like_glm or is_slow) and climbs.ends[-1].converged
        if not is_one_climb_enough:
            climbs.climb_from_random_starts(start, rng)
        for other in starts_along_spreads(model, climbs.best().x):
            climbs.ends.append(local_maximum(model, climbs.objective, other, [], first_start=other))
        if scan and not is_slow and not (is_like_glm and is_large):
            climbs.climb_from_scanned_peaks(rng)

    barrier = climbs.climb_to_barrier(start)
    best = _refined(moved_onto_ridge(climbs.best()))
    if scatter:
        best = with_likeliest_labelling(best)
    return best if barrier is None else replace(best, barrier=barrier)


class _Climbs:
    """The climbs of one search. Each goes first by a cheaper way if there is one, and stops at a known maximum."""

    def __init__(self, model: CompiledModel) -> None:
        self.model = model
        self.objective = model.objective()
        self.subsample = _subsample_of(model)
        self.ends: list[Maximum] = []
        self._subsample_maxima: list[float] = []

    def best(self) -> Maximum:
        """Return the best end so far."""
        return _best_of(self.ends)

    def climb_after(self, search: Optimiser, start: Array) -> None:
        """Run another optimiser, and climb on from the end of its path if it has one."""
        path = search(self.objective, start)
        if path:
            self.ends.append(local_maximum(self.model, self.objective, path[-1].x, path, first_start=start))

    def climb_from(self, start: Array) -> None:
        """Add the end of a climb from there, unless a cheaper climb shows that it is already known."""
        nearer = self._head_start(start)
        if nearer is not None:
            self.ends.append(local_maximum(self.model, self.objective, nearer, [], first_start=start))

    def climb_from_random_starts(self, centre: Array, rng: np.random.Generator) -> None:
        spread = prior_spread(self.model)
        cheap_objective = self.subsample or self.best().guide
        for attempt in range(_RANDOM_STARTS_IF_COSTLY if self.model.kind.is_costly else _RANDOM_STARTS):
            width = _SCATTER_WIDTHS[attempt % len(_SCATTER_WIDTHS)]
            self.climb_from(scattered(cheap_objective, centre, spread * width, rng))

    def climb_from_scanned_peaks(self, rng: np.random.Generator) -> None:
        """Scan around the best maximum, and again for as long as that leads to a higher one."""
        scan = Scan(self.model, self.best().guide)
        if not scan.axes.size:
            return
        for _ in range(_MOST_SCANS):
            before = self.best()
            centre = before.optimum.inside
            for start in (*scan.along_axes(centre), *scan.at_random(centre, rng)):
                self.climb_from(start)
            if not self.best().value > before.value + _DISTINCT:
                break

    def climb_to_barrier(self, start: Array) -> Barrier | None:
        """Add the supremum at which censored rows are made certain by their shape, and return its barrier, if any."""
        model = self.model
        separation = find_conditional_separation(model, np.pad(start, (0, len(model.start) - model.size)))
        if separation is None:
            return None
        supremum = supremum_under(separation, model, self.objective, start)
        if supremum is not None:
            self.ends.append(supremum)
        if model.kind.rows_have_latents:
            return None
        height = supremum.value if supremum is not None and supremum.converged else np.inf
        return Barrier(separation.direction, separation.space, height)

    def _head_start(self, start: Array) -> Array | None:
        """Return the point from which Newton's method should go on, or None if `start` leads to a known maximum."""
        if self.subsample is not None:
            return self._head_start_by_subsample(self.subsample, start)
        if not self.model.kind.is_costly or not len(start):
            return start
        if not self.ends:
            return self._head_start_by_bfgs(start)
        return None if self._leads_to_best(start) else start

    def _head_start_by_subsample(self, subsample: Density, start: Array) -> Array | None:
        pilot = climb(subsample, start, self.model.bounded, value_only=True)
        is_known = any(abs(pilot.value - value) < _SAME_ON_SUBSAMPLE for value in self._subsample_maxima)
        if pilot.converged and is_known and self.best().converged:
            return None
        self._subsample_maxima.append(pilot.value)
        warm_start = _warm_start(pilot, subsample, self.model.likelihood)
        return start if warm_start is None else warm_start

    def _head_start_by_bfgs(self, start: Array) -> Array:
        """Return a point most of the way to the maximum of a large table, which is reached with only one Hessian."""
        if self.model.likelihood.length < LARGE:
            return start
        first = self.objective.evaluate(start, 2)
        if not first.finite:
            return start
        ascent = bfgs(self.objective, first, Curvature.at(first).covariance, self.model.bounded, _ARRIVED)
        return ascent.point.x if ascent.converged else start

    def _leads_to_best(self, start: Array) -> bool:
        """Return whether the best maximum so far is regular, and BFGS goes to it from this start."""
        best = self.best()
        if not best.is_regular:
            return False
        ascent = bfgs(best.guide, best.guide.evaluate(start, 1), best.covariance, self.model.bounded, _NEAR)
        if not ascent.converged or ascent.point.value > best.value + _NEAR:
            return False
        gap = ascent.point.x - best.x
        return bool(gap @ -best.optimum.point.hessian @ gap < _SAME_PLACE)


def _subsample_of(model: CompiledModel) -> Density | None:
    """Return the likelihood of some random rows of a large table, or None if the whole must be used."""
    rows = model.likelihood.length
    if rows < LARGE or not model.kind.can_subsample:
        return None
    return model.likelihood.thinned(max(_FEWEST_SUBSAMPLE_ROWS, rows // _ROWS_PER_SUBSAMPLE_ROW))


def _warm_start(pilot: Optimum, subsample: Density, likelihood: Density) -> Array | None:
    """Return a point near the whole table's maximum, or None unless the subsample's maximum `pilot` is regular.

    The steps use all the rows' gradient with the subsample's Hessian, since a gradient costs far less.
    """
    if not pilot.converged or pilot.boundaries:
        return None
    curvature = Curvature.at(pilot.point)
    if curvature.is_flat.any():
        return None
    ascent = chord_method(
        lambda x: likelihood.evaluate(x, 1).gradient,
        pilot.x,
        curvature.covariance_factor * np.sqrt(subsample.total_weight / likelihood.total_weight),
        tolerance=_WARM,
        steps=_MOST_CHORD_STEPS,
        contraction=_CONTRACTION,
    )
    return ascent.point.x


def _refined(maximum: Maximum) -> Maximum:
    """Return the maximum finished in extended precision, if rounding would otherwise show in the figures."""
    model = maximum.model
    is_coarse = maximum.is_regular and maximum.optimum.point.rounding > _COARSE_ROUNDING
    if not is_coarse or not model.kind.sums_rows:
        return maximum
    likelihood = in_extended_precision(model.likelihood, maximum.x)
    if likelihood is None:
        return maximum
    optimum = climb(likelihood, maximum.x, model.bounded)
    if not optimum.converged or optimum.boundaries:
        return maximum
    optimum = replace(optimum, path=maximum.optimum.path + optimum.path[1:])
    return replace(maximum, model=replace(model, likelihood=likelihood), objective=likelihood, optimum=optimum)


# Choosing among the ends of the climbs.


def _best_of(ends: list[Maximum]) -> Maximum:
    """Return the end to report, with a record of the others.

    It is one of the highest even if that did not converge, since a lower maximum is then known not to be the maximum.
    """
    finite = [end for end in ends if end.spike is None and np.isfinite(end.value)]
    highest_converged = max((end.value for end in finite if end.converged), default=-np.inf)
    spikes = [end for end in ends if end.spike is not None and not end.value < highest_converged + _SPIKE_HEIGHT]
    # A mixture has a useful maximum away from its spikes. A curve that passes through every point has none.
    for end in spikes:
        if end.spike is not None and exact_share(end.model, end.spike) == 1:
            return end
    if not finite:
        return spikes[0] if spikes else ends[0]

    top = max(finite, key=lambda end: end.value)
    highest = top.value
    tied = [end for end in finite if end.value > highest - same_loglik(highest) - top.cancellation]
    best = _preferred(tied, search_path=ends[0].search_path)
    regular = [end for end in finite if end.is_regular]
    lower = {round(end.value, 3): end.x for end in regular if end.value < highest - _DISTINCT}
    lower_values = sorted(lower, reverse=True)
    return replace(
        best,
        lower_maxima=tuple(lower_values),
        lower_points=tuple(lower[value] for value in lower_values),
        ties=tuple(end.x for end in regular if end is not best and end.value >= highest - _DISTINCT),
        spike=spikes[0].spike if spikes else None,
    )


def _preferred(tied: list[Maximum], search_path: list[Point]) -> Maximum:
    """Return the one of several equally high ends that describes the maximum best. Among equals it is the first."""
    best = max(tied, key=_preference)
    if not best.optimum.boundaries and not best.separation:
        return best
    # A limit is taken from a climb by Newton's method alone, if one agrees. The other optimiser's path is still shown.
    by_newton_alone = (end for end in tied if end.converged and not end.search_path and end.rank == best.rank)
    return replace(next(by_newton_alone, best), search_path=search_path)


def _preference(end: Maximum) -> tuple[bool, bool, int]:
    """Return a key that is larger for the more trustworthy of two equally high ends.

    1. An end that converged comes before one that did not.
    2. Then one that found separation comes before one that did not.
    3. Then one that found a boundary or a flat direction comes before one that seems regular. Among those, the highest
       rank wins, since the others lost directions by running onto a plateau.
    """
    is_irregular = end.converged and not end.is_regular
    return end.converged, end.separation is not None, end.rank if is_irregular else 0
