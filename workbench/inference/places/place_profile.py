"""The profile likelihood over places, and its maximum. With the place τ and the other parameters θ,

    ℓₚ(τ) = max over θ of ℓ(τ, θ).

1. Find ℓₚ roughly at every place of the grid, and exactly wherever it is near the top.
2. Run the full search at the best place, which certifies θ there and says what kind of maximum it is.
3. If that search goes higher, the first step found only a lesser mode in θ, so repeat it from the new one.
4. Where the grid has gaps, as in the long range of a population's size, fill them around the best place.

A place at which the likelihood is unbounded, as where a lone row has its own mean and spread, is left out.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from workbench.common.arrays import Array, random_stream
from workbench.inference.mle.maximum import Maximum
from workbench.inference.mle.starts import usable_start
from workbench.inference.places.axes import Grid, Nature, Places
from workbench.inference.places.conditional_fits import EXACT, ROUGH, ConditionalFitter, Fits
from workbench.inference.places.held import held_at, maximum_at
from workbench.likelihood.model import CompiledModel
from workbench.optimize.convergence import same_loglik

_NEAR_TOP = 12.0  # in log-likelihood
_CLEARLY_REJECTED = 12.0  # a deviance
_HIGHER = 1e-4  # a gain by the full search that shows another mode
_MOST_SEARCHES = 12
_FILLED = 31  # values between a place and its neighbours, in one round
_MOST_FILLINGS = 6
_COLLAPSED = 20.0  # how far a spread's coordinate is below its start, once it is as good as zero
_FAR_NOISE = 1e-5  # of the log-likelihood at the far end of a count's range


@dataclass(frozen=True, eq=False)
class PlaceProfile:
    """The fits at all the places of a grid.

    Attributes
    ----------
    model
        With its place free.
    is_unbounded
        Marks the places that are left out because the likelihood has no maximum there.
    """

    model: CompiledModel
    places: Places
    grid: Grid
    fits: Fits
    is_unbounded: Array

    @cached_property
    def fitter(self) -> ConditionalFitter:
        """Return a fitter of these data."""
        return fitter_of(self.model, self.places.held)

    @property
    def logliks(self) -> Array:
        """Return the profile log-likelihood of each place."""
        return np.where(self.is_unbounded, -np.inf, self.fits.value)

    @property
    def deviances(self) -> Array:
        """Return twice the drop of the profile log-likelihood at each place."""
        logliks = self.logliks
        return np.asarray(2 * (logliks.max() - logliks))

    @property
    def tied(self) -> Array:
        """Return the numbers of the places that are as good as the best."""
        logliks = self.logliks
        return np.flatnonzero(logliks >= logliks.max() - same_loglik(logliks.max()))

    def locates(self, position: int) -> bool:
        """Return whether the data clearly reject some values of an axis. Without a change they would reject none."""
        _, deviances = self.along(position)
        return bool(deviances[np.isfinite(deviances)].max() > _CLEARLY_REJECTED)

    @property
    def runaway(self) -> int | None:
        """Return the position of an axis along which the likelihood rises for ever, or None if there is none."""
        for position, axis in enumerate(self.places.axes):
            if axis.nature is Nature.COUNT and np.isinf(axis.limits[1]):
                _, deviances = self.along(position)
                if deviances[-1] < 2 * _FAR_NOISE < deviances[np.isfinite(deviances)].max():
                    return position
        return None

    @property
    def best(self) -> int:
        """Return the number of the best place. Of ties, it is the first at which the most parameters have an effect."""
        if (position := self.runaway) is not None:
            column = self.grid.values[:, position]
            return int(np.argmax(np.where(column == column.max(), self.logliks, -np.inf)))
        tied = self.tied
        if any(axis.nature is Nature.COUNT for axis in self.places.axes):  # its neighbours differ by very little
            tied = tied[self.logliks[tied] >= self.logliks.max() - EXACT]
        with_effect = np.count_nonzero(np.diagonal(self.fits.information[tied], axis1=1, axis2=2), axis=1)
        return int(tied[np.argmax(with_effect)])

    def along(self, position: int) -> tuple[Array, Array]:
        """Return one axis's values in ascending order, and the deviance of each with the other axes maximised over."""
        values, groups = np.unique(self.grid.values[:, position], return_inverse=True)
        deviances = np.full(len(values), np.inf)
        np.minimum.at(deviances, groups, self.deviances)
        return values, deviances

    def maximum_at(self, place: int, seed: int, scatter: bool = False) -> Maximum:
        """Return the maximum at a numbered place, by the full search."""
        (start,) = self.fitter.restarts(self.fits.take(np.array([place])))
        return maximum_at(self.model, self.places.held, start, seed, scatter)

    def filled_around(self, place: int, position: int) -> "PlaceProfile":
        """Return the profile with more places between this one and its neighbours on an axis, if any lie there."""
        axis, here = self.places.axes[position], self.grid.values[place]
        if axis.nature is Nature.FLAT:
            return self
        known = np.unique(self.grid.values[:, position])
        rank = np.searchsorted(known, here[position])
        between = np.linspace(known[max(rank - 1, 0)], known[min(rank + 1, len(known) - 1)], _FILLED + 2)[1:-1]
        between = np.setdiff1d(np.round(between) if axis.is_whole else between, known)
        if not between.size:
            return self
        values = np.tile(here, (len(between), 1))
        values[:, position] = between
        more = self.places.allowed(values)
        if not len(more):
            return self
        start = self.fitter.restarts(self.fits.take(np.array([place])))
        fits = self.fitter.fit(self.fitter.placed(start, more.coordinates), EXACT)
        return replace(
            self,
            grid=Grid(np.vstack([self.grid.values, more.values]), np.vstack([self.grid.coordinates, more.coordinates])),
            fits=Fits(*map(np.concatenate, zip(self.fits, fits, strict=True))),
            is_unbounded=np.append(self.is_unbounded, collapsed(self.model, fits)),
        )


def fitter_of(model: CompiledModel, held: Array) -> ConditionalFitter:
    """Return the fitter of a model's likelihood with these coordinates held."""
    return ConditionalFitter(model.objective(), held, model.start[: model.size], model.bounded)


def collapsed(model: CompiledModel, fits: Fits) -> Array:
    """Return which fits have a density that is still rising as a spread shrinks to nothing."""
    if all(outcome.is_mass.all() for outcome in model.outcomes) and model.outcomes:
        return np.zeros(len(fits.x), bool)
    has_fallen = (fits.x < model.start[: model.size] - _COLLAPSED)[:, model.bounded].any(axis=1)
    return np.asarray(has_fallen & ~fits.converged)


def profile_over_places(
    model: CompiledModel, places: Places, seed: int, start: Array | None = None
) -> tuple[PlaceProfile, Maximum]:
    """Return the profile likelihood over the places, and the maximum at the best of them, which may not have converged.

    `start` is a first start for the other parameters.
    """
    grid, fitter = places.grid, fitter_of(model, places.held)
    if start is None:
        start = _first_start(model, fitter, grid, seed)
    fits = fitter.fit_grid(grid, start, ROUGH)
    profile = PlaceProfile(model, places, grid, fits, collapsed(model, fits))
    for _ in range(_MOST_SEARCHES):
        profile = _filled(_polished(profile))
        best = profile.best
        maximum = profile.maximum_at(best, seed, scatter=True)
        if maximum.spike is not None and not maximum.converged and np.isfinite(profile.logliks).sum() > 1:
            profile.is_unbounded[best] = True
        elif maximum.converged and maximum.value > profile.fits.value[best] + _HIGHER:
            again = fitter.fit_grid(profile.grid, maximum.interior, ROUGH)
            again.value[collapsed(model, again)] = -np.inf
            profile.fits.improve(np.arange(len(profile.grid)), again)
            profile.fits.improve(np.array([best]), fitter.fit(maximum.x[None], EXACT))
            profile.fits.value[best] = maximum.value
        elif maximum.value < profile.fits.value[best] - _HIGHER:  # the move in from a boundary led to a lesser mode
            return profile, maximum_at(model, places.held, profile.fits.x[best], seed)
        else:
            return profile, maximum
    return profile, replace(maximum, optimum=maximum.optimum.unconfirmed())


def _first_start(model: CompiledModel, fitter: ConditionalFitter, grid: Grid, seed: int) -> Array:
    """Return a start for the other parameters at which the data are possible at some place, if one is found."""
    some, _ = grid.lattice(np.arange(len(grid)), _FILLED)
    starts = fitter.placed(fitter.default, grid.coordinates[some])
    for start in starts[::-1]:
        if fitter.objective.evaluate(start, 1).finite:
            return np.asarray(start)
    held = held_at(model, fitter.held, starts[len(starts) // 2])
    return usable_start(held.objective(), held, random_stream(seed, "starts"))


def _polished(profile: PlaceProfile) -> PlaceProfile:
    """Return the profile with its fits near the top made exact."""
    fits, fitter = profile.fits, profile.fitter
    near = np.flatnonzero(profile.logliks > profile.logliks.max() - _NEAR_TOP)
    if near.size:
        exact = fitter.fit(fits.x[near], EXACT)
        fits.value[near] = -np.inf  # since the rough value may be a little too high
        fits.improve(near, exact)
    return replace(profile, is_unbounded=profile.is_unbounded | collapsed(profile.model, fits))


def _filled(profile: PlaceProfile) -> PlaceProfile:
    """Return the profile with the gaps in its grid filled around its best place."""
    for _ in range(_MOST_FILLINGS):
        count = len(profile.grid)
        if not np.isfinite(profile.logliks).any() or profile.runaway is not None:
            break
        for position in range(len(profile.places.axes)):
            profile = profile.filled_around(profile.best, position)
        if len(profile.grid) == count:
            break
    return profile
