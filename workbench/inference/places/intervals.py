"""Profile intervals where there is a place: its own confidence set, and the other quantities' intervals.

The profile of another quantity ψ is maximised over the place τ too. So with D(τ) the place's deviance, the values of ψ
that are not rejected at z² are the union, over the places with D(τ) < z², of ψ's intervals at z² − D(τ) with the place
held. A quadratic approximation shows which places reach furthest, and only their profiles are walked.
"""

from typing import NamedTuple

import numpy as np

from workbench.common.arrays import Array
from workbench.inference.mle.estimates import PointEstimate, estimates_of
from workbench.inference.mle.maximum import Maximum
from workbench.inference.places.held import maximum_at
from workbench.inference.places.place_profile import PlaceProfile
from workbench.inference.profile.profile_likelihood import Profile
from workbench.inference.profile.profile_points import HigherPointError
from workbench.likelihood.model import Range
from workbench.optimize.batched_ascent import covariance_factors

_MOST_FILLINGS = 4
_SLOPE_STEP = 1e-3  # in standard errors
_FEWEST_WALKED = 2  # places for each end, beside the best one
_MOST_WALKED = 25
_ERROR_MARGIN = 1.5  # times the approximation's worst error so far, within which a place may still reach furthest


class ConfidenceSet(NamedTuple):
    """The values of one axis that are not rejected."""

    ends: Range
    stretches: int  # more than 1 if rejected values lie between its ends


def with_ends_filled(profile: PlaceProfile, position: int, threshold: float) -> PlaceProfile:
    """Return the profile with any gaps in its grid filled at the two ends of an axis's confidence set."""
    for _ in range(_MOST_FILLINGS):
        for sign in (-1, 1):
            accepted = np.flatnonzero(profile.deviances <= threshold)
            outermost_last = np.lexsort((profile.logliks[accepted], sign * profile.grid.values[accepted, position]))
            profile = profile.filled_around(int(accepted[outermost_last[-1]]), position)
    return profile


def confidence_set(profile: PlaceProfile, position: int, threshold: float) -> ConfidenceSet:
    """Return the span of the values of an axis whose deviance is at most the threshold."""
    axis = profile.places.axes[position]
    values, deviances = profile.along(position)
    is_accepted = deviances <= threshold
    stretches = int(is_accepted[0]) + np.count_nonzero(is_accepted[1:] & ~is_accepted[:-1])
    return ConfidenceSet(axis.span(values[is_accepted][0], values[is_accepted][-1]), int(stretches))


def quadratic_paths(profile: PlaceProfile, estimate: PointEstimate, places: Array) -> Array:
    """Return, for each place, the move from its fit that raises a quantity most for a quadratic deviance of 1."""
    x, free = profile.fits.x[places], profile.fitter.free
    factors = np.zeros((len(places), x.shape[1], len(free)))
    factors[:, free] = covariance_factors(profile.fits.information[places])
    centres = _values(estimate, x)
    slopes = np.column_stack([_values(estimate, x + _SLOPE_STEP * factors[..., j]) - centres for j in range(len(free))])
    return np.asarray(np.matvec(factors, slopes / np.linalg.norm(slopes, axis=1)[:, None]))


def _values(estimate: PointEstimate, points: Array) -> Array:
    return estimate.variable.values.rows(points)[:, estimate.index]


class UnionOverPlaces:
    """Gives profile intervals with the place maximised over. `maximum` is the one at the profile's best place."""

    def __init__(self, profile: PlaceProfile, maximum: Maximum, seed: int) -> None:
        self.profile = profile
        self.maximum = maximum
        self.seed = seed
        self._maxima = {profile.best: maximum}

    def interval(self, estimate: PointEstimate, z: float) -> Range:
        """Return the least and the greatest value that is not rejected. An end that was not found is NaN.

        Raises
        ------
        HigherPointError
            If a walk comes upon a higher likelihood than the maximum's.
        """
        best = self.profile.best
        near = np.flatnonzero(self.profile.deviances < z**2)
        centres, guesses = self._approximate_ends(estimate, near, z)
        walked = {best: self._interval_at(best, estimate, z)}
        ends = []
        for side, sign in enumerate((-1, 1)):
            # With this sign, further out is higher.
            guess, reach = sign * guesses[side], np.abs(guesses[side] - centres)
            end, error = sign * walked[best][side], 0.0
            for count, i in enumerate(np.argsort(-guess)[:_MOST_WALKED]):
                if not end < np.inf:
                    break
                if count >= _FEWEST_WALKED and guess[i] + _ERROR_MARGIN * error * reach[i] < end:
                    continue
                place = int(near[i])
                if place not in walked:
                    walked[place] = self._interval_at(place, estimate, z)
                exact = sign * walked[place][side]
                end = float(np.maximum(end, exact))
                if np.isfinite(exact + guess[i]) and reach[i] > 0:
                    error = max(error, abs(exact - guess[i]) / reach[i])
            ends.append(sign * end)
        return ends[0], ends[1]

    def _approximate_ends(self, estimate: PointEstimate, places: Array, z: float) -> tuple[Array, Array]:
        """Return the quantity at these places' fits, and two rows with its ends if the likelihood were quadratic."""
        x = self.profile.fits.x[places]
        radii = np.sqrt(z**2 - self.profile.deviances[places])
        moves = radii[:, None] * quadratic_paths(self.profile, estimate, places)
        centres, lows, highs = (_values(estimate, points) for points in (x, x - moves, x + moves))
        # A place at which the approximation breaks down may reach any distance.
        return centres, np.array([np.where(np.isnan(lows), -np.inf, lows), np.where(np.isnan(highs), np.inf, highs)])

    def _interval_at(self, place: int, estimate: PointEstimate, z: float) -> Range:
        """Return the interval with the place held, for what its own deviance leaves of z². It may be empty."""
        if place not in self._maxima:
            self._maxima[place] = self.profile.maximum_at(place, self.seed)
        for _ in range(_MOST_FILLINGS):
            maximum = self._maxima[place]
            remaining = z**2 - max(2 * (self.maximum.value - maximum.value), 0.0)
            if remaining <= 0 or (maximum.spike is not None and not maximum.converged):
                return np.inf, -np.inf
            if not maximum.converged:
                break
            there = estimates_of(estimate.variable, maximum)[estimate.index]
            if there.se == 0:
                return there.value, there.value
            try:
                return Profile(there, maximum).interval(np.sqrt(remaining))
            except HigherPointError as higher:
                if maximum.objective.evaluate(higher.x, 0).value > self.maximum.value:
                    raise
                start = higher.x.copy()
                start[maximum.held] = maximum.x[maximum.held]
                self._maxima[place] = maximum_at(self.profile.model, maximum.held, start, self.seed)
        return np.nan, np.nan
