"""The highest profile likelihood over places in a simulated data set, without fitting every place.

A few places are all fitted. Of many, an even lattice is fitted first. Then its spacing is halved again and again, each
time around the best few places so far: a beam search. Each fit starts from that of the observed data at its place.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from workbench.common.arrays import Array
from workbench.inference.places.axes import Grid
from workbench.inference.places.conditional_fits import EXACT, ROUGH, ConditionalFitter
from workbench.inference.places.place_profile import PlaceProfile, collapsed, fitter_of
from workbench.likelihood.model import CompiledModel

_THOROUGH_CELLS = 500_000  # places × rows
_THOROUGH_PLACES = 128
_THOROUGH_BEAM = 6
_NEAR_EACH_END = 64  # places


class Breadth(NamedTuple):
    """How thorough a search is."""

    lattice: int  # the most places that are fitted first
    beam: int  # the places around which it then looks


@dataclass(frozen=True, eq=False)
class BeamSearch:
    """Searches new data sets over the places of a profile."""

    grid: Grid
    held: Array
    starts: Array
    information: Array
    is_unbounded: Array

    @classmethod
    def like(cls, profile: PlaceProfile) -> "BeamSearch":
        """Return the search that starts from this profile's fits."""
        starts = profile.fitter.restarts(profile.fits)
        # The information where a fit ended says nothing of a start that has been moved from there.
        is_moved = (starts != profile.fits.x).any(axis=1)
        information = np.where(is_moved[:, None, None], np.nan, profile.fits.information)
        return cls(profile.grid, profile.places.held, starts, information, profile.is_unbounded)

    @cached_property
    def _numbers(self) -> dict[tuple[int, ...], int]:
        return {tuple(ranks): number for number, ranks in enumerate(self.grid.ranks.tolist())}

    @cached_property
    def _near_ends(self) -> Array:
        """Return places of a lone axis that crowd towards its ends, where the profile of pure noise is roughest."""
        if len(self.held) > 1:
            return np.empty(0, int)
        in_order = np.argsort(self.grid.values[:, 0])
        offsets = np.geomspace(1, len(in_order), _NEAR_EACH_END).astype(int) - 1
        return np.union1d(in_order[offsets], in_order[::-1][offsets])

    def logliks(self, model: CompiledModel, regions: list[Array], breadth: Breadth, first: Array) -> Array:
        """Return the profile log-likelihood at each place that was fitted, and −∞ at the others.

        Each region, which numbers some places, is searched for its maximum. The places `first` are fitted in any case.
        """
        fitter = fitter_of(model, self.held)
        logliks = np.full(len(self.grid), -np.inf)
        is_tried = self.is_unbounded.copy()

        def fit(places: Array) -> bool:
            places = np.unique(places[~is_tried[places]])
            if places.size:
                logliks[places] = self._fit(model, fitter, places)
                is_tried[places] = True
            return bool(places.size)

        lattices = [self.grid.lattice(region, breadth.lattice) for region in regions]
        fit(np.concatenate([first, *(places for places, _ in lattices)]))
        for region, (_, spacing) in zip(regions, lattices, strict=True):
            stride = spacing // 2
            while stride:
                best = region[np.argsort(-logliks[region])[: breadth.beam]]
                is_new = fit(np.intersect1d(self._neighbours(best, stride), region))
                if stride > 1 or not is_new:  # the last stride goes on for as long as it finds new places
                    stride //= 2
        return logliks

    def highest(self, model: CompiledModel) -> float:
        """Return the maximum over all the places, for data that may have no change, or NaN if no fit succeeds.

        The profile may then peak anywhere, so every place is fitted unless that would be slow.
        """
        is_batched = fitter_of(model, self.held).is_batched
        lattice = _THOROUGH_CELLS // model.likelihood.length if is_batched else 0
        breadth = Breadth(max(lattice, _THOROUGH_PLACES), _THOROUGH_BEAM)
        everywhere = np.arange(len(self.grid))
        logliks = self.logliks(model, [everywhere], breadth, first=self._near_ends)
        best = np.argsort(-logliks)[:_THOROUGH_BEAM]
        fits = fitter_of(model, self.held).fit(self.starts[best[np.isfinite(logliks[best])]], EXACT)
        values = fits.value[~collapsed(model, fits) & np.isfinite(fits.value)]
        return float(values.max()) if values.size else np.nan

    def _fit(self, model: CompiledModel, fitter: ConditionalFitter, places: Array) -> Array:
        information = self.information[places]
        is_known = np.isfinite(information).all(axis=(1, 2)) & (not fitter.is_batched)
        logliks = np.empty(len(places))
        for is_included, known in ((is_known, information[is_known]), (~is_known, None)):
            if is_included.any():
                fits = fitter.fit(self.starts[places[is_included]], ROUGH, known)
                logliks[is_included] = np.where(collapsed(model, fits), -np.inf, fits.value)
        return logliks

    def _neighbours(self, places: Array, stride: int) -> Array:
        """Return the places that are so many ranks from one of these, along one axis."""
        moves = stride * np.eye(len(self.held), dtype=int)
        ranks = (self.grid.ranks[places][:, None] + np.vstack([moves, -moves])).reshape(-1, len(self.held))
        return np.array([self._numbers[key] for key in map(tuple, ranks.tolist()) if key in self._numbers], int)
