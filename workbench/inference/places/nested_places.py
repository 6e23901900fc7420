"""Whether a smaller model is nested in a larger one, where either has a place.

With its place held, each is an ordinary model. So it is enough to find a place at which the larger one reproduces the
smaller. It is looked for where the larger one has the smaller one's place, where it fits only as well, and last where
it best fits data that are drawn from the smaller, which finds a date that the smaller one takes as known.

A smaller model that has a place must be reproduced at a second one too, since the larger may only have fixed the first.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

import numpy as np

from workbench.common.arrays import Array, random_stream
from workbench.inference.hypothesis.nesting import Nesting, nesting, trial_point
from workbench.inference.mle.maximum import Maximum
from workbench.inference.places.conditional_fits import ROUGH
from workbench.inference.places.held import released
from workbench.inference.places.kinks import with_knots_free
from workbench.inference.places.place_profile import PlaceProfile, collapsed, fitter_of

_MOST_TRIED = 3  # places of each of the three sorts
_SAME_FIT = 1e-3  # in log-likelihood
_DISTINCT = 0.1  # a deviance, at which a place is not just another name for the best one
_ROUNDS = 6  # after each of which the worse half of the places is dropped
_DATA_SETS = 4  # in a round
_EXAGGERATION = 3.0  # of a trial point's move, so that a known date has a clear jump in the data that are drawn


def nesting_over_places(
    small: Maximum, of_small: PlaceProfile | None, large: Maximum, of_large: PlaceProfile | None, seed: int
) -> Nesting | None:
    """Return how the smaller model lies within the larger, or None if it could not be shown to.

    Each maximum comes with its model's profile over places, if it has one.
    """
    if of_small is None:
        return _nesting_at(_for_matching(small, None), np.empty(0), large, of_large, seed)
    nested = _nesting_at(_for_matching(small, of_small), of_small.grid.values[of_small.best], large, of_large, seed)
    second = _runner_up(of_small)
    if nested is None or second is None:
        return nested
    at_second = _for_matching(of_small.maximum_at(second, seed), of_small)
    if at_second.converged and not _nesting_at(at_second, of_small.grid.values[second], large, of_large, seed):
        return None
    return nested


def _runner_up(profile: PlaceProfile) -> int | None:
    """Return the number of the best place that fits distinctly worse than the best of all, if there is one."""
    deviances = np.where(profile.deviances > _DISTINCT, profile.deviances, np.inf)
    return int(deviances.argmin()) if np.isfinite(deviances).any() else None


def _nesting_at(
    inner: Maximum, inner_place: Array, large: Maximum, of_large: PlaceProfile | None, seed: int
) -> Nesting | None:
    """Return how the smaller model at one place, which is empty if it has none, lies within the larger."""
    if of_large is None:
        return nesting(inner, _for_matching(large, None), seed)
    tried = set()
    for place in chain(_promising_places(inner, inner_place, of_large), _mimicking_places(inner, of_large, seed)):
        if place in tried:
            continue
        tried.add(place)
        outer = large if place == of_large.best else of_large.maximum_at(place, seed)
        if outer.converged and (nested := nesting(inner, _for_matching(outer, of_large), seed)):
            return nested
    return None


def _for_matching(maximum: Maximum, profile: PlaceProfile | None) -> Maximum:
    """Return the maximum with its rows at hand. A jump's place has no slope, so it stays; a knot is free to move."""
    if profile is None:
        return with_knots_free(maximum) if maximum.held.size else maximum
    return replace(maximum, model=released(maximum.model))


def _promising_places(inner: Maximum, inner_place: Array, of_large: PlaceProfile) -> list[int]:
    """Return a few of the larger model's places that hold the smaller one's, and a few that fit just as well as it."""
    logliks = of_large.logliks
    best_first = np.argsort(-logliks, kind="stable")
    best_first = np.array([of_large.best, *best_first[best_first != of_large.best]])
    sharing = best_first[_has_values(of_large, inner_place)[best_first]][:_MOST_TRIED]
    as_good = best_first[np.abs(logliks[best_first] - inner.value) < _SAME_FIT][:_MOST_TRIED]
    return [*sharing[:1].tolist(), *as_good.tolist(), *sharing[1:].tolist()]


def _has_values(profile: PlaceProfile, values: Array) -> Array:
    """Return which of a model's places have each of these values, on some axis."""
    has_all = np.ones(len(profile.grid), bool)
    for value in values:
        has_it = np.zeros(len(profile.grid), bool)
        for axis, column in zip(profile.places.axes, profile.grid.values.T, strict=True):
            has_it |= axis.cell_of(column) == axis.cell_of(value)
        has_all &= has_it
    return has_all


def _mimicking_places(inner: Maximum, of_large: PlaceProfile, seed: int) -> Iterator[int]:
    """Yield the few places of the larger model that best fit data sets drawn from the smaller, by successive halving.

    A place at which the smaller model is reproduced has the highest expected log-likelihood. It also fits the observed
    data at least as well, which rules many places out from the start.
    """
    rng = random_stream(seed, "nesting over places")
    places = np.flatnonzero(of_large.logliks > inner.value - _SAME_FIT)
    starts = of_large.fitter.restarts(of_large.fits)
    totals = np.zeros(len(of_large.grid))
    for _ in range(_ROUNDS):
        if len(places) <= _MOST_TRIED or not inner.model.outcomes:
            break
        for _ in range(_DATA_SETS):
            x = inner.interior + _EXAGGERATION * (trial_point(inner, rng) - inner.interior)
            try:
                model = of_large.model.with_outcomes(inner.model.simulate(x, rng))
            except (NotImplementedError, ValueError):  # a custom distribution may have no way to draw
                return
            fits = fitter_of(model, of_large.places.held).fit(starts[places], ROUGH)
            totals[places] += np.where(collapsed(model, fits), -np.inf, fits.value)
        places = places[np.argsort(-totals[places])[: max(len(places) // 2, _MOST_TRIED)]]
    yield from places[:_MOST_TRIED].tolist()
