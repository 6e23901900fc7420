"""Whether a smaller model is nested in a larger one, where either has a place.

With its place held, each is an ordinary model. So it is enough to find a place at which the larger one reproduces the
smaller. It is looked for where the larger one has the smaller one's place, and where it fits only as well.
"""

from dataclasses import replace

import numpy as np

from workbench.common.arrays import Array
from workbench.inference.hypothesis.nesting import Nesting, nesting
from workbench.inference.mle.maximum import Maximum
from workbench.inference.places.held import released
from workbench.inference.places.kinks import with_knots_free
from workbench.inference.places.place_profile import PlaceProfile

_MOST_TRIED = 3  # places of each of the two sorts
_SAME_FIT = 1e-3  # in log-likelihood


def nesting_over_places(
    small: Maximum, of_small: PlaceProfile | None, large: Maximum, of_large: PlaceProfile | None, seed: int
) -> Nesting | None:
    """Return how the smaller model lies within the larger, or None if it could not be shown to.

    Each maximum comes with its model's profile over places, if it has one.
    """
    inner = _for_matching(small, of_small)
    if of_large is None:
        return nesting(inner, _for_matching(large, None), seed)
    for place in _promising_places(small, of_small, of_large):
        outer = large if place == of_large.best else of_large.maximum_at(place, seed)
        if outer.converged and (nested := nesting(inner, _for_matching(outer, of_large), seed)):
            return nested
    return None


def _for_matching(maximum: Maximum, profile: PlaceProfile | None) -> Maximum:
    """Return the maximum with its rows at hand. A jump's place has no slope, so it stays; a knot is free to move."""
    if profile is None:
        return with_knots_free(maximum) if maximum.held.size else maximum
    return replace(maximum, model=released(maximum.model))


def _promising_places(small: Maximum, of_small: PlaceProfile | None, of_large: PlaceProfile) -> list[int]:
    logliks = of_large.logliks
    best_first = np.argsort(-logliks, kind="stable")
    best_first = np.array([of_large.best, *best_first[best_first != of_large.best]])
    has_its_place = np.ones(len(logliks), bool) if of_small is None else _has_values(of_large, of_small)
    sharing = best_first[has_its_place[best_first]][:_MOST_TRIED]
    as_good = best_first[np.abs(logliks[best_first] - small.value) < _SAME_FIT][:_MOST_TRIED]
    return list(dict.fromkeys([*sharing[:1].tolist(), *as_good.tolist(), *sharing[1:].tolist()]))


def _has_values(of_large: PlaceProfile, of_small: PlaceProfile) -> Array:
    """Return which of the larger model's places have each of the smaller one's best values, on some axis."""
    has_all = np.ones(len(of_large.grid), bool)
    for value in of_small.grid.values[of_small.best]:
        has_it = np.zeros(len(of_large.grid), bool)
        for axis, column in zip(of_large.places.axes, of_large.grid.values.T, strict=True):
            has_it |= axis.cell_of(column) == axis.cell_of(value)
        has_all &= has_it
    return has_all
