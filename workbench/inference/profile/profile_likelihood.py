"""The profile likelihood: the highest log-likelihood that each value of a quantity allows."""

from dataclasses import replace

import numpy as np
from scipy.optimize import brentq

from workbench.common.arrays import Array
from workbench.inference.hypothesis.likelihood_ratio import ZERO_STATISTIC
from workbench.inference.irregular.boundary import better_inside
from workbench.inference.mle.estimates import PointEstimate, State, declared, tidy
from workbench.inference.mle.maximum import Maximum
from workbench.inference.profile.end_by_gradients import quick_end
from workbench.inference.profile.end_under_separation import end_under_separation
from workbench.inference.profile.profile_points import (
    HigherPointError,
    LostError,
    OutOfWorkError,
    ProfilePoint,
    ProfilePoints,
)
from workbench.likelihood.model import Transform
from workbench.optimize.objectives import Linear
from workbench.optimize.tolerances import ROOT_TOLERANCE

_FAR_OUT = 5  # from the maximum, on a bounded parameter's unconstrained scale
_NEVER_REACHES = 0.003  # the deviance's slope out there, as a share of what is left to z²
_CREEPING = 1e-3  # a stride, as a share of the way from the maximum
_NOT_SHRINKING = 0.9  # a change in the quantity, as a share of the last
_WELL_INSIDE = 0.7  # the root of the deviance, as a share of z
_SLOW_RISE = 0.1  # of that root in a stride, as a share of what is left to z
_REMOTE = 100  # standard errors
_POLE = 1e4  # likewise
_LEVELLED_OFF = 0.02  # a rise of the deviance out there, as a share of what is left to z²
_CROSSING = 1e-8  # how closely an end is found, as a share of the stride
_JUST_BEYOND = 1e-6  # likewise a share of the stride
_LEAST_RISE = 1e-9  # of the root between a curve's points, as a divisor
_CURVE_FAR_OUT = 3  # as `_FAR_OUT`, for a drawn curve
_CURVE_NEAR_LIMIT = 0.15  # the root of the deviance
_CURVE_FLAT = 0.01  # a change of deviance


class Profile:
    def __init__(self, estimate: PointEstimate, maximum: Maximum) -> None:
        self.estimate, self.maximum, self.profiled = estimate, maximum, ProfilePoints(estimate, maximum)
        self.axis, self.quantity, self.at_maximum = self.profiled.axis, self.profiled.quantity, self.profiled.at_maximum

    def as_declared(self, levels: Array) -> Array:
        if self.estimate.variable.transform is Transform.CIRCULAR:  # it may run past ±π, by up to half a turn each way
            return np.asarray(self.estimate.value + np.clip(levels - self.at_maximum.level, -np.pi, np.pi))
        return levels if self.axis is None else declared(self.estimate, self.maximum, levels)

    def interval(self, z: float) -> tuple[float, float]:
        """Where the deviance is under z². An end that could not be certified is NaN."""
        return self._declared_ends([self.end(sign, z) for sign in (-1, 1)])

    def quick_interval(self, z: float) -> tuple[float, float]:
        """Only such ends as need no new Hessian."""
        ends = (self._quick_end(sign, z) for sign in (-1, 1))
        return self._declared_ends([np.nan if x is None else self.quantity.evaluate(x, 0).value for x in ends])

    def _declared_ends(self, levels: list[float]) -> tuple[float, float]:
        low, high = np.where(np.isnan(levels), np.nan, self.as_declared(np.where(np.isnan(levels), 0.0, levels)))
        falls = self.axis is not None and self.estimate.gradient[self.axis] < 0
        return (float(high), float(low)) if falls else (float(low), float(high))

    def covers(self, x: Array, z: float) -> bool:
        """Whether the interval holds the value that the quantity has at x."""
        if self.maximum.is_regular and isinstance(self.quantity, Linear):
            # Any point with that value that fits well enough settles it, and the parabola's usually does.
            maximum, there = self.maximum, self.quantity.evaluate(x, 1)
            along = maximum.covariance @ there.gradient
            guess = maximum.x + along * (there.value - self.at_maximum.level) / (along @ there.gradient)
            if maximum.objective.evaluate(guess, 0).value >= maximum.value - z**2 / 2:
                return True
        try:
            return self.profiled.at(x, z).root <= z
        except (LostError, OutOfWorkError, HigherPointError) as error:
            return isinstance(error, HigherPointError)

    def end(self, sign: int, z: float) -> float:
        if self.estimate.is_limit:
            return end_under_separation(self.estimate, self.maximum, self.quantity, sign, z)
        try:
            if self.estimate.state is not State.REGULAR:
                return self._end_from_limit(sign, z)
            quick = self._quick_end(sign, z)
            if quick is None:
                return self._walk(self.at_maximum, sign, z, z)
            higher = self.profiled.other_branch(quick, quick, z)
            return self._walk(higher, sign, z, 1.0) if higher else self.quantity.evaluate(quick, 0).value
        except (LostError, OutOfWorkError):
            return np.nan

    def _quick_end(self, sign: int, z: float) -> Array | None:
        """Where the way to it was not direct, it may lie beyond values that the data reject."""
        maximum = self.maximum
        if self.profiled.barrier_within(z):  # the profile may have a higher branch there
            return None
        end = quick_end(maximum, self.quantity, sign, z) if maximum.is_regular or self._may_hold_edges() else None
        if end is None or not sign * (self.quantity.evaluate(end.x, 0).value - self.at_maximum.level) > 0:
            return None
        if maximum.optimum.boundaries:
            there = replace(maximum.optimum, x=end.x, value=maximum.objective.evaluate(end.x, 0).value)
            if better_inside(maximum.objective, there):
                return None
        is_sure = self.profiled.is_connected or (end.is_direct and isinstance(self.quantity, Linear))
        return end.x if is_sure or self.profiled.chord_is_inside(self.maximum.x, end.x, z) else None

    def _may_hold_edges(self) -> bool:
        """With latents, where a walk's Hessians cost most, other parameters are first taken to stay on their bounds."""
        maximum = self.maximum
        is_plain = not maximum.separation and not maximum.null_space.size and isinstance(self.quantity, Linear)
        return is_plain and maximum.model.kind.is_costly and all(edge.is_single for edge in maximum.optimum.boundaries)

    def _walk(self, inside: ProfilePoint, sign: int, z: float, stride: float) -> float:
        """Stride outward until the deviance passes z² or levels off below it."""
        change, setbacks, still, faint, before = np.inf, 0, 0, 0, None
        for _ in range(90):
            move = self._along_profile(before, inside, sign * stride * self.profiled.heading(inside.x))
            try:
                trial = self.profiled.at(inside.x + move, z, inside.edges)
            except LostError:
                trial = None
            if trial is None or not sign * (trial.level - inside.level) > 0:
                if trial and trial.root <= z and self._is_at_pole(inside):
                    self.profiled.has_second_part = True
                    return sign * np.inf
                if still and setbacks > 1:
                    break
                stride, setbacks = stride / 4, setbacks + 1
                if setbacks > 25:
                    raise LostError
                continue
            bracket = (inside, move, trial) if trial.root > z else self.profiled.rejected_between(inside, trial, z)
            if bracket:
                end = self._crossing(*bracket, z)
                if isinstance(end, float):
                    return end
                before, inside, stride, still = None, end, 1.0, 0
                continue
            # Toward the end of a range the deviance closes on its limit exponentially, so what is left is known.
            is_far = (
                self.axis is not None
                and self.estimate.state is State.REGULAR
                and abs(trial.level - self.at_maximum.level) > _FAR_OUT
            )
            slope = abs(trial.root**2 - inside.root**2) / min(1.0, abs(trial.level - inside.level))
            if is_far and slope < _NEVER_REACHES * (z**2 - trial.root**2):
                return sign * np.inf
            # Strides that have shrunk to nothing before an obstacle change nothing, and are no plateau.
            is_creeping = (
                isinstance(self.quantity, Linear)
                and setbacks > 3
                and abs(trial.level - inside.level) < _CREEPING * abs(inside.level - self.at_maximum.level)
            )
            still = still + 1 if abs(trial.root**2 - inside.root**2) < ZERO_STATISTIC and not is_creeping else 0
            change, growing = abs(trial.level - inside.level), abs(trial.level - inside.level) > _NOT_SHRINKING * change
            # A plateau must hold over a long way, since the walk may have begun on one that ends.
            is_slow = trial.root < _WELL_INSIDE * z or trial.root - inside.root < _SLOW_RISE * (z - trial.root)
            stride *= 6 if still else 2 if is_slow else 1
            faint = faint + 1 if self._has_levelled_off(inside, trial, z) else 0
            before, inside = inside, trial
            if still == 5 or faint == 3:
                break
        else:
            raise LostError
        if isinstance(self.quantity, Linear) or growing or self._is_at_pole(inside):
            return sign * np.inf
        return float(tidy(np.array(inside.level), np.array(100 * abs(inside.level - self.at_maximum.level))))

    def _is_at_pole(self, point: ProfilePoint) -> bool:
        """As a ratio is where its denominator reaches zero. Just beyond, it comes back from the other infinity."""
        reach = abs(point.level - self.at_maximum.level) / self.estimate.se
        return not isinstance(self.quantity, Linear) and reach > _POLE

    def _along_profile(self, before: ProfilePoint | None, here: ProfilePoint, move: Array) -> Array:
        """As far as the move takes the quantity, but the way that the profile has just gone, where that may curve."""
        if before is None or self.maximum.has_one_peak or here.x is not here.best or here.edges:
            return move
        slope, secant = self.quantity.evaluate(here.x, 1).gradient, here.x - before.x
        factor = (slope @ move) / (slope @ secant)
        return factor * secant if 0 < factor < np.inf else move

    def _has_levelled_off(self, near: ProfilePoint, far: ProfilePoint, z: float) -> bool:
        """Whether going much further out, when already far, has used up next to none of the deviance that is left."""
        if self.estimate.state is not State.REGULAR or not isinstance(self.quantity, Linear) or self.axis is not None:
            return False
        reach, further = (abs(point.level - self.at_maximum.level) / self.estimate.se for point in (near, far))
        is_flat = abs(far.root**2 - near.root**2) < _LEVELLED_OFF * (z**2 - far.root**2)
        return reach > _REMOTE and further > 1.5 * reach and is_flat

    def _crossing(self, inside: ProfilePoint, move: Array, outside: ProfilePoint, z: float) -> float | ProfilePoint:
        """The end between two points of the profile or, if another branch is higher there, a point on that."""
        known = {0.0: inside, 1.0: outside}

        def excess(share: float) -> float:
            if share not in known:
                known[share] = self.profiled.at(inside.x + share * move, z, inside.edges)
            return known[share].root - z

        share = brentq(excess, 0.0, 1.0, xtol=_CROSSING)
        gap, nearest = excess(share), known[max(s for s in known if known[s].root <= z)]
        if bracket := self.profiled.rejected_between(inside, nearest, z):
            return self._crossing(*bracket, z)
        if higher := self.profiled.other_branch(inside.x + (share + _JUST_BEYOND) * move, nearest.best, z):
            return higher
        # Where the profile seems to jump, a search has missed a branch.
        if abs(gap) > ROOT_TOLERANCE + 2 * self.maximum.noise:
            raise LostError
        return known[share].level

    def _end_from_limit(self, sign: int, z: float) -> float:
        linear = isinstance(self.quantity, Linear)
        if np.isnan(self.estimate.value):  # either sign will do
            return sign * np.inf if linear else np.nan
        inside, outward = self.profiled.point_inside(z)
        if sign == outward:
            return sign * np.inf if linear else self.estimate.value
        return self._walk(inside, sign, z, 1.0)

    def curve(self, z: float, points: int) -> tuple[Array, Array]:
        """Declared values and their deviances, from the maximum outward until the root passes z."""
        regular = self.estimate.state is State.REGULAR
        try:
            centre = self.at_maximum if regular else self.profiled.point_inside(0.5)[0]
        except (LostError, OutOfWorkError):
            return np.empty(0), np.empty(0)
        found = [centre]
        for sign in (-1, 1):
            here, stride = centre, z / points if regular else 0.5
            for _ in range(3 * points):
                try:
                    trial = self.profiled.at(here.x + sign * stride * self.profiled.heading(here.x), z, here.edges)
                except (LostError, OutOfWorkError):
                    break
                if not sign * (trial.level - here.level) > 0:
                    break
                stride *= np.clip(z / points / max(abs(trial.root - here.root), _LEAST_RISE), 0.5, 1.3)
                is_limit = (self.axis is not None and abs(trial.level - centre.level) > _CURVE_FAR_OUT) or (
                    not regular and trial.root < _CURVE_NEAR_LIMIT
                )
                levels_off = is_limit and abs(trial.root**2 - here.root**2) < _CURVE_FLAT
                found.append(here := trial)
                if here.root > z or levels_off:
                    break
        values = self.as_declared(np.array([point.level for point in found]))
        order = np.argsort(values)
        return values[order], np.array([point.root**2 for point in found])[order]
