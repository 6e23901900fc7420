"""The summaries at a maximum that has a place held: a discrete parameter, a jump or a kink.

A place has no standard error, and nor has anything that is derived from it. The other standard errors hold the place
fixed. The profile intervals do not: `KinkSummariser` walks them with the knot free, and `PlaceSummariser` joins those
of all the places that fit nearly as well.
"""

from dataclasses import replace
from functools import cached_property
from typing import override

import numpy as np

from workbench.common.arrays import Array, random_stream
from workbench.common.errors import Faults
from workbench.common.progress import Progress
from workbench.fitting.drawing import why_no_data_can_be_drawn
from workbench.fitting.frequentist.place_verdict import has_no_effect
from workbench.fitting.frequentist.summariser import Ends, Summariser
from workbench.graph.reading.model_graph import ModelGraph
from workbench.inference.mle.estimates import PointEstimate, State, estimates_of
from workbench.inference.mle.maximum import Maximum
from workbench.inference.places.axes import Nature
from workbench.inference.places.intervals import UnionOverPlaces, confidence_set, with_ends_filled
from workbench.inference.places.kinks import with_knots_free
from workbench.inference.places.place_profile import PlaceProfile
from workbench.inference.places.threshold import Threshold, data_sets_for, thresholds
from workbench.inference.profile.profile_likelihood import Profile
from workbench.likelihood.model import Variable
from workbench.options import Options
from workbench.results.records.base import extended
from workbench.results.records.mle_results import Place

_MOST_PROBED = 400  # places at which a quantity is tried, to see whether it depends on them
_PROBE_DISTANCE = 0.1  # from the maximum, where a coefficient of zero could hide that it does
_SAME = 1e-12  # relative
_NEARER = 100  # the ratio of a count that rises for ever to the one at which the limits are read


class KinkSummariser(Summariser):
    """Summarises quantities at a maximum that lies on a kink."""

    @cached_property
    def free_maximum(self) -> Maximum:
        """Return the maximum from which profiles are walked."""
        return with_knots_free(self.maximum)

    def with_knots_free(self, estimate: PointEstimate) -> PointEstimate:
        """Return the same estimate at that maximum."""
        return estimates_of(estimate.variable, self.free_maximum)[estimate.index]

    @override
    def _has_profile(self, estimate: PointEstimate) -> bool:
        return super()._has_profile(self.with_knots_free(estimate))

    @override
    def _walk_profile(self, estimate: PointEstimate, z: float) -> Ends:
        return Profile(self.with_knots_free(estimate), self.free_maximum).interval(z)

    @override
    def place_records(self) -> dict[str, Place]:
        held = self.maximum.held
        return {
            label: Place(kind="kink")
            for variable in self.maximum.model.parameters
            for label, coordinate in zip(variable.labels, variable.coordinates, strict=False)
            if coordinate in held
        }


def estimates_at(variable: Variable, maximum: Maximum, over_places: PlaceProfile | None) -> list[PointEstimate]:
    """Return a variable's estimates at any maximum. Those that move with a held parameter have no standard error."""
    if over_places is not None:
        return _place_estimates(variable, maximum, over_places)
    return [
        replace(estimate, se=np.nan) if estimate.gradient[maximum.held].any() else estimate
        for estimate in estimates_of(variable, maximum)
    ]


def _place_estimates(variable: Variable, maximum: Maximum, profile: PlaceProfile) -> list[PointEstimate]:
    """Return a variable's estimates at the best place."""
    moves = _moves_with_place(variable, maximum, profile)
    estimates = [replace(each, se=np.nan) if moves[each.index] else each for each in estimates_of(variable, maximum)]
    for position, axis in enumerate(profile.places.axes):
        if axis.label in variable.labels and has_no_effect(profile, position):
            index = variable.labels.index(axis.label)
            estimates[index] = replace(estimates[index], value=np.nan)
    if profile.runaway is None:
        return estimates

    # A count rises for ever. What goes with it has a limit, which a fit at a much smaller count shows.
    counts = profile.grid.values[:, profile.runaway]
    nearer = np.argmax(np.where(counts <= counts.max() / _NEARER, profile.logliks, -np.inf))
    for estimate, before in zip(estimates, variable.values.rows(profile.fits.x[nearer]), strict=True):
        change = estimate.value - before
        if abs(change) > (estimate.se if estimate.se > 0 else abs(before) / 2):
            limit = 0.0 if abs(estimate.value) < abs(before) / 2 else np.sign(change) * np.inf
            estimates[estimate.index] = replace(estimate, value=float(limit), state=State.BOUNDARY, se=np.nan)
    return estimates


def _moves_with_place(variable: Variable, maximum: Maximum, profile: PlaceProfile) -> Array:
    """Return whether each element of a variable changes from place to place, with the other parameters fixed."""
    places = np.unique(np.linspace(0, len(profile.grid) - 1, _MOST_PROBED).astype(int))
    x = maximum.interior + random_stream(0, "places").uniform(-_PROBE_DISTANCE, _PROBE_DISTANCE, len(maximum.x))
    values = variable.values.rows(profile.fitter.placed(x, profile.grid.coordinates[[profile.best, *places]]))
    return np.asarray(~np.isclose(values, values[0], rtol=_SAME, atol=0, equal_nan=True).all(axis=0))


class PlaceSummariser(Summariser):
    """Summarises quantities at the best of a model's places.

    Attributes
    ----------
    over_places
        The profile likelihood over the places.
    thresholds
        Of each axis's confidence set. It is empty under --no-profile, or if their simulation broke.
    """

    def __init__(
        self,
        graph: ModelGraph,
        maximum: Maximum,
        over_places: PlaceProfile,
        parameters: list[PointEstimate],
        options: Options,
        faults: Faults,
        progress: Progress,
    ) -> None:
        super().__init__(maximum, parameters, options, faults)
        self.over_places = over_places
        self.thresholds: list[Threshold] = []
        if options.profile:
            self.thresholds = faults.attempt("the place's interval", lambda: self._thresholds(graph, progress)) or []
        for position, threshold in enumerate(self.thresholds):
            self.over_places = with_ends_filled(self.over_places, position, threshold.deviance)
        self._union = UnionOverPlaces(self.over_places, maximum, options.seed)
        self._positions = {axis.label: position for position, axis in enumerate(over_places.places.axes)}

    def _thresholds(self, graph: ModelGraph, progress: Progress) -> list[Threshold]:
        level = self.confidence_level
        can_draw = not self.maximum.model.units.is_weighted and not why_no_data_can_be_drawn(graph, self.maximum)
        count = data_sets_for(self.over_places, level) if can_draw else 0
        with progress.stage(f"{self.maximum.model.name}: the place's interval, by simulation", count) as advance:
            return thresholds(self.over_places, level, self.options.seed, can_draw, advance)

    @override
    def profile(self, estimate: PointEstimate, confidence_level: float, z: float | None = None) -> Ends | None:
        if estimate.label in self._positions:
            return self._interval_of_place(self._positions[estimate.label])
        if estimate.se > 0 or not _moves_with_place(estimate.variable, self.maximum, self.over_places)[estimate.index]:
            return super().profile(estimate, confidence_level, z)
        return self._image_of_set(estimate)

    def _interval_of_place(self, position: int) -> Ends | None:
        if not self.thresholds:
            return None
        return confidence_set(self.over_places, position, self.thresholds[position].deviance).ends

    def _image_of_set(self, estimate: PointEstimate) -> Ends | None:
        """Return the span of a function of a lone place over its confidence set. Any other has no known threshold."""
        profile = self.over_places
        if len(self.thresholds) != 1 or estimate.gradient[profile.fitter.free].any():
            return None
        (axis,), (threshold,) = profile.places.axes, self.thresholds
        accepted = profile.grid.values[profile.deviances <= threshold.deviance, 0]
        ends = np.array(axis.span(accepted.min(), accepted.max()))
        if not np.isfinite(ends).all():
            return None
        if not axis.is_whole:  # the ends themselves may lie outside the prior's range
            ends += np.array([1, -1]) * _SAME * np.ptp(ends)
        coordinates = profile.places.coordinates_of(np.append(accepted, ends)[:, None])
        points = profile.fitter.placed(self.maximum.x, coordinates)
        values = estimate.variable.values.rows(points)[:, estimate.index]
        points[:, profile.fitter.free] += _PROBE_DISTANCE
        if not np.array_equal(values, estimate.variable.values.rows(points)[:, estimate.index]):
            return None
        return float(values.min()), float(values.max())

    @override
    def _walk_profile(self, estimate: PointEstimate, z: float) -> Ends:
        low, high = self._union.interval(estimate, z)
        if estimate.state is State.BOUNDARY and not np.isnan([low, high]).any():
            return min(low, estimate.value), max(high, estimate.value)
        return low, high

    @override
    def place_records(self) -> dict[str, Place]:
        profile = self.over_places
        records = {}
        for position, axis in enumerate(profile.places.axes):
            record = Place(kind="discrete" if axis.is_whole else "jump")
            if axis.nature is Nature.FLAT:
                value = profile.grid.values[profile.best, position]
                record = extended(record, flat=axis.span(value, value))
            if self.thresholds:
                deviance, data_sets = self.thresholds[position]
                stretches = confidence_set(profile, position, deviance).stretches
                record = extended(record, threshold=deviance, data_sets=data_sets, stretches=stretches)
            records[axis.label] = record
        return records
