"""The profile likelihood of one quantity, and the confidence interval that it gives.

For a quantity ψ = g(θ), the profile log-likelihood and its deviance are

    ℓₚ(ψ) = max {ℓ(θ) : g(θ) = ψ},        D(ψ) = 2 (ℓ(θ̂) − ℓₚ(ψ)).

At the true value D is approximately χ² on one degree of freedom (Wilks, 1938). So the interval runs outward from the
estimate, on each side, until √D reaches the normal quantile z. If √D never does, that end is the end of the range.

A parameter with a range of its own, such as an SD, is profiled on its unconstrained coordinate, and the ends are then
mapped to the scale on which it was declared. Throughout the package, `sign` is −1 for the lower end on the scale of
profiling, and +1 for the upper.
"""

from dataclasses import replace

import numpy as np

from workbench.common.arrays import Array
from workbench.inference.irregular.boundary import better_inside
from workbench.inference.mle.estimates import PointEstimate, on_declared_scale
from workbench.inference.mle.maximum import Maximum
from workbench.inference.profile.end_by_gradients import Region, end_by_gradients
from workbench.inference.profile.end_by_walking import end_by_walking
from workbench.inference.profile.end_of_infinite import end_of_infinite
from workbench.inference.profile.end_under_separation import end_under_separation
from workbench.inference.profile.multimodality import chord_is_inside, higher_branch
from workbench.inference.profile.profile_points import (
    HigherPointError,
    NoMaximumError,
    OutOfWorkError,
    ProfilePoint,
    ProfilePoints,
)
from workbench.likelihood.model import Transform

# For a drawn curve.
_CURVE_CENTRE = 0.5  # the greatest √D at which to start, where the estimate is a limit
_CURVE_FIRST_STRIDE = 0.5  # in standard errors, likewise
_CURVE_STRIDE_CHANGE = (0.5, 1.3)  # the least and the greatest ratio of one stride to the last
_CURVE_LEAST_RISE = 1e-9  # of √D between two points; it keeps a divisor from zero
_CURVE_FAR_OUT = 3  # on a bounded parameter's unconstrained scale, a distance beyond which the curve may level off
_CURVE_NEAR_LIMIT = 0.15  # a √D below which it may do so, where the estimate is a limit
_CURVE_FLAT = 0.01  # a change of deviance that would not show


class Profile:
    """The profile likelihood of one estimate.

    `interval` and `curve` raise `HigherPointError` if they meet a point above the maximum, which was then only a
    local one. The caller may search again from there.
    """

    def __init__(self, estimate: PointEstimate, maximum: Maximum) -> None:
        self.estimate = estimate
        self.maximum = maximum
        self.profiled = ProfilePoints(estimate, maximum)

    @property
    def has_second_part(self) -> bool:
        """Return whether the searches so far have met values that fit well, beyond a stretch that is rejected."""
        return self.profiled.has_second_part

    def interval(self, z: float) -> tuple[float, float]:
        """Return the ends, on the declared scale, of the stretch around the estimate in which √D is under z.

        An end is NaN if the search for it did not converge.
        """
        return self._declared_ends([self._end(sign, z) for sign in (-1, 1)])

    def quick_interval(self, z: float) -> tuple[float, float]:
        """Return those ends of the interval that can be found with no new Hessian, and NaN for any other."""
        ends = [self._quick_end(sign, z) for sign in (-1, 1)]
        return self._declared_ends([np.nan if x is None else self.profiled.value_at(x) for x in ends])

    def covers(self, x: Array, z: float) -> bool:
        """Return whether √D is at most z at the value that the quantity has at the parameters x."""
        maximum, points = self.maximum, self.profiled
        if maximum.is_regular and points.is_linear:
            # Any point with that value that fits well enough settles it, and the quadratic approximation's often does.
            target = points.quantity.evaluate(x, 1)
            path = maximum.covariance @ target.gradient
            guess = maximum.x + path * (target.value - points.at_maximum.value) / (path @ target.gradient)
            if maximum.objective.evaluate(guess, 0).value >= maximum.value - z**2 / 2:
                return True
        try:
            return points.at(x, z).root_deviance <= z
        except HigherPointError:
            return True
        except (NoMaximumError, OutOfWorkError):
            return False

    def curve(self, z: float, points: int) -> tuple[Array, Array]:
        """Return points of the profile for a figure, from the estimate outward until √D passes z.

        Parameters
        ----------
        points
            About how many to find on each side.

        Returns
        -------
        values, deviances
            The quantity's values on the declared scale, in ascending order, and D at each. Both are empty if no point
            could be found.
        """
        centre = self.profiled.at_maximum
        if not self.profiled.is_regular:
            try:
                centre, _ = self.profiled.point_near_limit(_CURVE_CENTRE)
            except (NoMaximumError, OutOfWorkError):
                return np.empty(0), np.empty(0)
        curve = [centre, *self._half_curve(centre, -1, z, points), *self._half_curve(centre, 1, z, points)]
        values = self.as_declared(np.array([point.value for point in curve]))
        deviances = np.array([point.deviance for point in curve])
        order = np.argsort(values)
        return values[order], deviances[order]

    def as_declared(self, values: Array) -> Array:
        """Return values that are on the scale of profiling, on the scale on which the quantity was declared."""
        if self.estimate.variable.transform is Transform.CIRCULAR:
            # An angle's interval may run past ±π, by up to half a turn each way.
            turns = np.clip(values - self.profiled.at_maximum.value, -np.pi, np.pi)
            return np.asarray(self.estimate.value + turns)
        if self.profiled.axis is None:
            return values
        return on_declared_scale(self.estimate, self.maximum, values)

    # The ends of an interval.

    def _end(self, sign: int, z: float) -> float:
        """Return one end on the scale of profiling, by the quickest method that applies, or NaN."""
        points = self.profiled
        if self.estimate.is_limit:
            return end_under_separation(self.estimate, self.maximum, points.quantity, sign, z)
        try:
            if not points.is_regular:
                return self._end_from_limit(sign, z)
            x = self._quick_end(sign, z)
            if x is None:
                return end_by_walking(points, points.at_maximum, sign, z, first_stride=z)
            if higher := higher_branch(points, x, x, z):
                return end_by_walking(points, higher, sign, z)
            return points.value_at(x)
        except (NoMaximumError, OutOfWorkError):
            return np.nan

    def _end_from_limit(self, sign: int, z: float) -> float:
        """Return one end for an estimate that is on a boundary, is infinite, or is not identified."""
        is_linear = self.profiled.is_linear
        if np.isnan(self.estimate.value):  # it could run off either way
            return sign * np.inf if is_linear else np.nan
        if is_linear and self.profiled.is_unimodal and self.maximum.is_large_and_only_separated:
            if sign * self.estimate.value > 0:
                return self.estimate.value
            x = end_of_infinite(self.maximum, self.profiled.quantity, sign, z)
            if x is not None:
                return self.profiled.value_at(x)
        inside, sign_of_limit = self.profiled.point_near_limit(z)
        if sign == sign_of_limit:
            return sign * np.inf if is_linear else self.estimate.value
        return end_by_walking(self.profiled, inside, sign, z)

    def _quick_end(self, sign: int, z: float) -> Array | None:
        """Return the parameters at one end if gradients alone find it, and nothing casts doubt on it."""
        maximum, points = self.maximum, self.profiled
        if points.barrier_within(z):  # the profile may have a higher branch there
            return None
        is_clear_of_separation = points.is_regular and points.is_unimodal and maximum.is_large_and_only_separated
        if not (maximum.is_regular or is_clear_of_separation or self._may_hold_boundaries()):
            return None
        region = Region(points.objective, maximum.value, maximum.x, maximum.covariance_factor)
        end = end_by_gradients(region, points.quantity, sign, z, reach=z)
        if end is None or not sign * (points.value_at(end.x) - points.at_maximum.value) > 0:
            return None
        if maximum.optimum.boundaries:
            at_end = replace(maximum.optimum, x=end.x, value=maximum.objective.evaluate(end.x, 0).value)
            if better_inside(maximum.objective, at_end):
                return None
        # A search that did not go directly may have jumped over values that the data reject.
        is_safe = points.is_unimodal or (end.is_direct and points.is_linear)
        if is_safe or chord_is_inside(points, maximum.x, end.x, z):
            return end.x
        return None

    def _may_hold_boundaries(self) -> bool:
        """Return whether to try the quick method with the parameters that are on a boundary held there.

        It is worth trying only for a costly likelihood, where the Hessians of a walk take longest.
        """
        maximum = self.maximum
        if maximum.separation or maximum.null_space.size or not self.profiled.is_linear:
            return False
        return maximum.model.kind.is_costly and all(boundary.is_single for boundary in maximum.optimum.boundaries)

    def _declared_ends(self, ends: list[float]) -> tuple[float, float]:
        """Return the two ends on the declared scale, in ascending order even if the transform is decreasing."""
        is_missing = np.isnan(ends)
        low, high = np.where(is_missing, np.nan, self.as_declared(np.where(is_missing, 0.0, ends)))
        axis = self.profiled.axis
        if axis is not None and self.estimate.gradient[axis] < 0:
            return float(high), float(low)
        return float(low), float(high)

    # A drawn curve.

    def _half_curve(self, centre: ProfilePoint, sign: int, z: float, count: int) -> list[ProfilePoint]:
        """Return about so many points on one side of the centre, spaced evenly in √D."""
        points = self.profiled
        wanted_rise = z / count
        stride = wanted_rise if points.is_regular else _CURVE_FIRST_STRIDE
        here = centre
        curve = []
        for _ in range(3 * count):
            try:
                trial = points.at(here.onward + sign * stride * points.heading(here.onward), z, here.boundaries)
            except (NoMaximumError, OutOfWorkError):
                break
            if not sign * (trial.value - here.value) > 0:
                break
            curve.append(trial)
            if trial.root_deviance > z or self._curve_has_levelled_off(centre, here, trial):
                break
            rise = max(abs(trial.root_deviance - here.root_deviance), _CURVE_LEAST_RISE)
            stride *= np.clip(wanted_rise / rise, *_CURVE_STRIDE_CHANGE)
            here = trial
        return curve

    def _curve_has_levelled_off(self, centre: ProfilePoint, near: ProfilePoint, far: ProfilePoint) -> bool:
        """Return whether the curve is flat between two points, on its way to the end of a range or to a limit."""
        is_far_out = self.profiled.axis is not None and abs(far.value - centre.value) > _CURVE_FAR_OUT
        is_near_limit = not self.profiled.is_regular and far.root_deviance < _CURVE_NEAR_LIMIT
        return (is_far_out or is_near_limit) and abs(far.deviance - near.deviance) < _CURVE_FLAT
