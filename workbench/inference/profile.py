"""The profile likelihood: the highest log-likelihood that each value of a quantity allows."""

from dataclasses import replace

import numpy as np
from scipy.optimize import brentq

from workbench.arrays import Array
from workbench.density.model import Transform
from workbench.inference.constraint import Linear
from workbench.inference.edges import better_inside
from workbench.inference.estimates import PointEstimate, State, declared, tidy
from workbench.inference.maximum import Maximum
from workbench.inference.profile_end import quick_end
from workbench.inference.profile_points import HigherPointError, LostError, ProfilePoint, ProfilePoints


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
        try:
            return self.profiled.at(x).root <= z
        except (LostError, HigherPointError) as error:
            return isinstance(error, HigherPointError)

    def end(self, sign: int, z: float) -> float:
        try:
            if self.estimate.state is not State.REGULAR:
                return self._end_from_limit(sign, z)
            quick = self._quick_end(sign, z)
            if quick is None:
                return self._walk(self.at_maximum, sign, z, z)
            higher = self.profiled.other_branch(quick, quick, z)
            return self._walk(higher, sign, z, 1.0) if higher else self.quantity.evaluate(quick, 0).value
        except LostError:
            return np.nan

    def _quick_end(self, sign: int, z: float) -> Array | None:
        """Where the way to it was not direct, it may lie beyond values that the data reject."""
        maximum = self.maximum
        end = quick_end(maximum, self.quantity, sign, z) if maximum.is_regular or self._may_hold_edges() else None
        if end is None or not sign * (self.quantity.evaluate(end.x, 0).value - self.at_maximum.level) > 0:
            return None
        if maximum.optimum.edges:
            there = replace(maximum.optimum, x=end.x, value=maximum.objective.evaluate(end.x, 0).value)
            if better_inside(maximum.objective, there):
                return None
        is_sure = self.profiled.is_connected or (end.is_direct and isinstance(self.quantity, Linear))
        return end.x if is_sure or self.profiled.chord_is_inside(self.maximum.x, end.x, z) else None

    def _may_hold_edges(self) -> bool:
        """With latents, where a walk's Hessians cost most, other parameters are first taken to stay on their bounds."""
        maximum = self.maximum
        is_plain = not maximum.separation and not maximum.flats.size and isinstance(self.quantity, Linear)
        return (
            is_plain and not maximum.model.criterion.sums_rows and all(edge.is_single for edge in maximum.optimum.edges)
        )

    def _walk(self, inside: ProfilePoint, sign: int, z: float, stride: float) -> float:
        """Stride outward until the deviance passes z² or levels off below it."""
        change, setbacks, still, faint, before = np.inf, 0, 0, 0, None
        for _ in range(90):
            move = self._along_profile(before, inside, sign * stride * self.profiled.heading(inside.x))
            try:
                trial = self.profiled.at(inside.x + move, inside.edges)
            except LostError:
                trial = None
            if trial is None or not sign * (trial.level - inside.level) > 0:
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
                and abs(trial.level - self.at_maximum.level) > 5
            )
            slope = abs(trial.root**2 - inside.root**2) / min(1.0, abs(trial.level - inside.level))
            if is_far and slope < 0.003 * (z**2 - trial.root**2):
                return sign * np.inf
            # Strides that have shrunk to nothing before an obstacle change nothing, and are no plateau.
            is_creeping = (
                isinstance(self.quantity, Linear)
                and setbacks > 3
                and abs(trial.level - inside.level) < 1e-3 * abs(inside.level - self.at_maximum.level)
            )
            still = still + 1 if abs(trial.root**2 - inside.root**2) < 1e-6 and not is_creeping else 0
            change, growing = abs(trial.level - inside.level), abs(trial.level - inside.level) > 0.9 * change
            # A plateau must hold over a long way, since the walk may have begun on one that ends.
            stride *= (
                6 if still else 2 if trial.root < 0.7 * z or trial.root - inside.root < 0.1 * (z - trial.root) else 1
            )
            faint = faint + 1 if self._has_levelled_off(inside, trial, z) else 0
            before, inside = inside, trial
            if still == 5 or faint == 3:
                break
        else:
            raise LostError
        if isinstance(self.quantity, Linear) or growing:
            return sign * np.inf
        return float(tidy(np.array(inside.level), np.array(100 * abs(inside.level - self.at_maximum.level))))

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
        return reach > 100 and further > 1.5 * reach and abs(far.root**2 - near.root**2) < 0.02 * (z**2 - far.root**2)

    def _crossing(self, inside: ProfilePoint, move: Array, outside: ProfilePoint, z: float) -> float | ProfilePoint:
        """The end between two points of the profile or, if another branch is higher there, a point on that."""
        known = {0.0: inside, 1.0: outside}

        def excess(share: float) -> float:
            if share not in known:
                known[share] = self.profiled.at(inside.x + share * move, inside.edges)
            return known[share].root - z

        share = brentq(excess, 0.0, 1.0, xtol=1e-8)
        gap, nearest = excess(share), known[max(s for s in known if known[s].root <= z)]
        if bracket := self.profiled.rejected_between(inside, nearest, z):
            return self._crossing(*bracket, z)
        if higher := self.profiled.other_branch(inside.x + (share + 1e-6) * move, nearest.best, z):
            return higher
        if abs(gap) > 1e-3 + 2 * self.maximum.noise:  # the profile seems to jump, so a search has missed a branch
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
        except LostError:
            return np.empty(0), np.empty(0)
        found = [centre]
        for sign in (-1, 1):
            here, stride = centre, z / points if regular else 0.5
            for _ in range(3 * points):
                try:
                    trial = self.profiled.at(here.x + sign * stride * self.profiled.heading(here.x), here.edges)
                except LostError:
                    break
                if not sign * (trial.level - here.level) > 0:
                    break
                stride *= np.clip(z / points / max(abs(trial.root - here.root), 1e-9), 0.5, 1.3)
                is_limit = (self.axis is not None and abs(trial.level - centre.level) > 3) or (
                    not regular and trial.root < 0.15
                )
                levels_off = is_limit and abs(trial.root**2 - here.root**2) < 0.01
                found.append(here := trial)
                if here.root > z or levels_off:
                    break
        values = self.as_declared(np.array([point.level for point in found]))
        order = np.argsort(values)
        return values[order], np.array([point.root**2 for point in found])[order]
