"""The threshold of a place's confidence set, by the parametric bootstrap.

The set has the values whose deviance D(τ) = 2 (ℓₚ(τ̂) − ℓₚ(τ)) is at most a threshold. For the place of a jump, D at the
true value is not χ². It is the maximum of a two-sided random walk, whose law depends on the size of the jump (Hinkley,
1970). So data sets are drawn from the fit, and the threshold is the quantile of D at the place that they were drawn at.

The threshold is never below χ²'s. A jump that looks large gives a quantile of zero, but the true jump may be smaller.

Where no data can be drawn, or the refits would take too long, the limit for small jumps is used instead. There
P(D ≤ x) = (1 − exp(−x/2))², and larger jumps have smaller quantiles (Siegmund, 1988; Hansen, 2000).
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from workbench.common.arrays import random_stream
from workbench.common.confidence import critical_z
from workbench.inference.places.axes import Nature
from workbench.inference.places.beam import BeamSearch, Breadth
from workbench.inference.places.place_profile import PlaceProfile

_MOST_ROWS = 200_000
_MOST_SLOW_ROWS = 5000  # where each place is fitted by itself
_QUICK_CELLS = 20_000  # places × rows, which take no longer to fit than one place does
_FEWEST_BEYOND = 5  # data sets that are expected beyond the threshold
_MOST_DATA_SETS = 4999


class Threshold(NamedTuple):
    """The greatest deviance that is not rejected."""

    deviance: float
    data_sets: int  # from which it was found, or 0 if it is the limit's


class _Effort(NamedTuple):
    data_sets: int
    breadth: Breadth
    window: float  # a place whose observed deviance is above this has no real chance of being a data set's best


def thresholds(
    profile: PlaceProfile,
    confidence_level: float,
    seed: int,
    can_draw: bool,
    advance: Callable[[int], object] = lambda _: None,
) -> list[Threshold]:
    """Return the threshold of each axis. `advance` is told of each data set, which `data_sets_for` counts."""
    count = data_sets_for(profile, confidence_level) if can_draw else 0
    least = critical_z(confidence_level) ** 2
    if not count:
        of_jump = float(-2 * np.log1p(-np.sqrt(confidence_level)))
        return [Threshold(least if axis.nature is Nature.COUNT else of_jump, 0) for axis in profile.places.axes]

    effort, best, values = _effort(profile), profile.best, profile.grid.values
    # What the observed data rule out altogether, as a population smaller than a count, other data may well not.
    window = np.flatnonzero((profile.deviances <= effort.window) | np.isneginf(profile.fits.value))
    # For each axis, the places at which it has its true value.
    slices = [window[values[window, position] == value] for position, value in enumerate(values[best])]
    search = BeamSearch.like(profile)
    statistics = np.empty((count, len(slices)))
    for replicate in range(count):
        outcomes = profile.model.simulate(profile.fits.x[best], random_stream(seed, "places", replicate))
        model = profile.model.with_outcomes(outcomes)
        logliks = search.logliks(model, [window, *slices], effort.breadth, first=np.array([best]))
        statistics[replicate] = [2 * (logliks.max() - logliks[places].max()) for places in slices]
        advance(1)

    # The observed data count as one more data set, and a refit that failed counts as beyond any threshold.
    rank = min(int(np.ceil((count + 1) * confidence_level - 1e-9)), count)
    quantiles = np.sort(np.nan_to_num(statistics, nan=np.inf, posinf=np.inf), axis=0)[rank - 1]
    if not np.isfinite(quantiles).all():
        return thresholds(profile, confidence_level, seed, can_draw=False)
    return [Threshold(max(float(quantile), least), count) for quantile in quantiles]


def data_sets_for(profile: PlaceProfile, confidence_level: float) -> int:
    """Return how many data sets to draw, which is 0 if that would take too long."""
    most_rows = _MOST_ROWS if profile.fitter.is_batched else _MOST_SLOW_ROWS
    needed = round(_FEWEST_BEYOND / (1 - confidence_level)) - 1
    if profile.model.likelihood.length > most_rows or needed > _MOST_DATA_SETS:
        return 0
    return max(_effort(profile).data_sets, needed)


def _effort(profile: PlaceProfile) -> _Effort:
    is_smooth = all(axis.nature is Nature.COUNT for axis in profile.places.axes)
    if not profile.fitter.is_batched:
        return _Effort(99, Breadth(lattice=12, beam=1 if is_smooth else 2), window=30.0)
    if is_smooth:
        return _Effort(199, Breadth(lattice=64, beam=1), window=60.0)
    places_at_once = _QUICK_CELLS // profile.model.likelihood.length
    if places_at_once >= 32:
        return _Effort(399, Breadth(places_at_once, beam=4), window=60.0)
    return _Effort(199, Breadth(lattice=32, beam=3), window=60.0)
