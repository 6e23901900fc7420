"""An end of a profile interval by the general method: bracket the root of √D(ψ) = z, and then refine it.

The walk strides outward from a point inside the interval, and maximises over the other parameters at each stride.
Once a point is outside, Brent's method finds the crossing. Most of this module is for the walks that never get outside,
because the deviance D levels off below z² or the quantity runs off to infinity. The interval is then open on that side.

"The room" below is z² − D, the deviance that is still to be gained before the cutoff.
"""

from dataclasses import dataclass
from enum import Enum, auto

import numpy as np
from scipy.optimize import brentq

from workbench.common.arrays import Array
from workbench.inference.hypothesis.likelihood_ratio import ZERO_STATISTIC
from workbench.inference.mle.estimates import rounded_limit
from workbench.inference.profile.multimodality import Bracket, higher_branch, valley_between
from workbench.inference.profile.profile_points import NoMaximumError, ProfilePoint, ProfilePoints
from workbench.optimize.convergence import ROOT_TOLERANCE

# The length of a stride.
_MOST_STRIDES = 90
_MOST_SETBACKS = 25  # strides that fail, or that take the quantity no further out
_SHORTER_AFTER_SETBACK = 4
_LONGER_IF_FLAT = 6  # a plateau must hold over a long way, since the walk may have begun on one that ends
_LONGER_IF_SLOW = 2
_WELL_INSIDE = 0.7  # √D as a share of z, below which progress is slow
_SLOW_RISE = 0.1  # a stride's rise in √D as a share of what is left to z, likewise

# A plateau.
_FLAT_STRIDES = 5  # in a row that leave the deviance as it is, to make one
_CREEPING = 1e-3  # a stride as a share of the way from the maximum, so short that its flatness means nothing
_SETBACKS_BEFORE_CREEPING = 3
_REMOTE_STRIDES = 3  # in a row that are far out and nearly flat, which make one too
_REMOTE = 100  # standard errors from the estimate
_MUCH_FURTHER = 1.5  # a ratio of two such distances
_NEARLY_FLAT = 0.02  # a change of the deviance, as a share of the room
_NOT_SHRINKING = 0.9  # a change of the quantity as a share of the last, above which it is not closing on a limit

# Other ways for an interval to be open.
_FAR_OUT = 5  # from the maximum, on a bounded parameter's unconstrained scale
_NEVER_REACHES = 0.003  # the deviance's slope out there, as a share of the room
_POLE = 1e4  # standard errors from the estimate

# The crossing. Both are shares of the stride that holds it.
_CROSSING_TOLERANCE = 1e-8
_JUST_BEYOND = 1e-6


class _Stop(Enum):
    """Why a walk ends without having crossed the cutoff."""

    END_OF_RANGE = auto()  # a bounded parameter will reach the end of its range first
    POLE = auto()  # the quantity has passed through infinity
    PLATEAU = auto()  # the deviance has stopped rising


def end_by_walking(points: ProfilePoints, start: ProfilePoint, sign: int, z: float, first_stride: float = 1.0) -> float:
    """Return the first value beyond `start` at which √D reaches z, or the quantity's limit if there is none.

    Parameters
    ----------
    start
        A point inside the interval.
    sign
        −1 to walk toward lower values, and +1 toward higher.
    first_stride
        In standard errors.

    Raises
    ------
    NoMaximumError, OutOfWorkError
        If the profile cannot be followed so far.
    """
    walk = _Walk(points, sign, z, start, first_stride)
    for _ in range(_MOST_STRIDES):
        move, trial = walk.next_trial()
        if trial is None or not walk.is_further_out(trial):
            if reason := walk.stop_reason_at_obstacle(trial):
                return walk.open_end(reason)
            walk.shorten_stride()
        elif bracket := walk.bracket(move, trial):
            crossing = refine_crossing(points, bracket, z)
            if not isinstance(crossing, ProfilePoint):
                return crossing
            walk.restart_from(crossing)
        else:
            walk.advance_to(trial)
            if reason := walk.stop_reason():
                return walk.open_end(reason)
    raise NoMaximumError


def refine_crossing(points: ProfilePoints, bracket: Bracket, z: float) -> float | ProfilePoint:
    """Return the value within the bracket at which √D = z or, if another branch is still inside there, a point on that.

    Raises
    ------
    NoMaximumError
        If the profile seems to jump over the cutoff, which means that a search has missed a branch.
    """
    inside, move, outside = bracket
    point_at = {0.0: inside, 1.0: outside}  # by the share of the move

    def excess(share: float) -> float:
        if share not in point_at:
            point_at[share] = points.at(inside.onward + share * move, z, inside.boundaries)
        return point_at[share].root_deviance - z

    crossing = brentq(excess, 0.0, 1.0, xtol=_CROSSING_TOLERANCE)
    miss = excess(crossing)
    last_inside = point_at[max(share for share, point in point_at.items() if point.root_deviance <= z)]
    if earlier_bracket := valley_between(points, inside, last_inside, z):
        return refine_crossing(points, earlier_bracket, z)
    just_beyond = inside.onward + (crossing + _JUST_BEYOND) * move
    if higher := higher_branch(points, just_beyond, last_inside.maximiser, z):
        return higher
    if abs(miss) > ROOT_TOLERANCE + 2 * points.maximum.noise:
        raise NoMaximumError
    return point_at[crossing].value


@dataclass(eq=False)
class _Walk:
    """Where a walk has got to, and what it has seen on the way."""

    points: ProfilePoints
    sign: int
    z: float
    here: ProfilePoint  # the furthest point inside the interval
    stride: float  # the next, in standard errors
    previous: ProfilePoint | None = None  # the point before `here`, on the same branch
    setbacks: int = 0
    flat_strides: int = 0  # in a row
    remote_strides: int = 0  # in a row
    last_change: float = np.inf  # of the quantity, over the last stride
    is_diverging: bool = False  # whether that was about as large as the one before, or larger

    # Taking a stride.

    def next_trial(self) -> tuple[Array, ProfilePoint | None]:
        """Return the next move, and the point of the profile there, which is None if the search for it fails."""
        move = self._along_last_stride(self.sign * self.stride * self.points.heading(self.here.onward))
        try:
            return move, self.points.at(self.here.onward + move, self.z, self.here.boundaries)
        except NoMaximumError:
            return move, None

    def _along_last_stride(self, move: Array) -> Array:
        """Return a move that changes the quantity as much, but goes as the profile has just gone, if that may curve."""
        here = self.here
        has_run_off = here.onward is not here.maximiser
        if self.previous is None or self.points.maximum.has_one_peak or has_run_off or here.boundaries:
            return move
        gradient = self.points.quantity.evaluate(here.onward, 1).gradient
        secant = here.onward - self.previous.onward
        multiple = (gradient @ move) / (gradient @ secant)
        return multiple * secant if 0 < multiple < np.inf else move

    def is_further_out(self, trial: ProfilePoint) -> bool:
        return self.sign * (trial.value - self.here.value) > 0

    def bracket(self, move: Array, trial: ProfilePoint) -> Bracket | None:
        """Return a bracket of the cutoff if the trial is outside the interval, or a value on the way to it is."""
        if trial.root_deviance > self.z:
            return Bracket(self.here, move, trial)
        return valley_between(self.points, self.here, trial, self.z)

    def advance_to(self, trial: ProfilePoint) -> None:
        """Move on to a trial that is inside the interval, and choose the next stride."""
        self.flat_strides = self.flat_strides + 1 if self._is_flat_to(trial) else 0
        self.remote_strides = self.remote_strides + 1 if self._is_remote_and_nearly_flat_to(trial) else 0
        change = abs(trial.value - self.here.value)
        self.is_diverging = change > _NOT_SHRINKING * self.last_change
        self.last_change = change
        if self.flat_strides:
            self.stride *= _LONGER_IF_FLAT
        elif self._is_slow_to(trial):
            self.stride *= _LONGER_IF_SLOW
        self.previous = self.here
        self.here = trial

    def shorten_stride(self) -> None:
        """Prepare to try again after a setback, or raise `NoMaximumError` after too many."""
        self.stride /= _SHORTER_AFTER_SETBACK
        self.setbacks += 1
        if self.setbacks > _MOST_SETBACKS:
            raise NoMaximumError

    def restart_from(self, point: ProfilePoint) -> None:
        """Go on from a point on another branch of the profile."""
        self.previous = None
        self.here = point
        self.stride = 1.0
        self.flat_strides = 0

    def _is_slow_to(self, trial: ProfilePoint) -> bool:
        root = trial.root_deviance
        return root < _WELL_INSIDE * self.z or root - self.here.root_deviance < _SLOW_RISE * (self.z - root)

    def _is_flat_to(self, trial: ProfilePoint) -> bool:
        # Strides that have shrunk to nothing before an obstacle change nothing, and are no plateau.
        is_creeping = (
            self.points.is_linear
            and self.setbacks > _SETBACKS_BEFORE_CREEPING
            and abs(trial.value - self.here.value) < _CREEPING * self._distance(self.here)
        )
        return abs(trial.deviance - self.here.deviance) < ZERO_STATISTIC and not is_creeping

    def _is_remote_and_nearly_flat_to(self, trial: ProfilePoint) -> bool:
        """Return whether a coefficient that was already far out has gone much further, and used next to no room."""
        points = self.points
        if not points.is_regular or not points.is_linear or points.axis is not None:
            return False
        near = self._distance(self.here) / points.estimate.se
        far = self._distance(trial) / points.estimate.se
        is_nearly_flat = abs(trial.deviance - self.here.deviance) < _NEARLY_FLAT * (self.z**2 - trial.deviance)
        return near > _REMOTE and far > _MUCH_FURTHER * near and is_nearly_flat

    # Stopping short of the cutoff.

    def stop_reason(self) -> _Stop | None:
        """Return why the walk should end after the stride that it has just taken, or None if it should go on."""
        if self._will_reach_end_of_range():
            return _Stop.END_OF_RANGE
        if self.flat_strides == _FLAT_STRIDES or self.remote_strides == _REMOTE_STRIDES:
            return _Stop.PLATEAU
        return None

    def stop_reason_at_obstacle(self, trial: ProfilePoint | None) -> _Stop | None:
        """Return why the walk should end after a stride that got no further out, or None if it should try again."""
        if trial is not None and trial.root_deviance <= self.z and self._is_at_pole():
            # Just beyond a pole the quantity comes back from the other infinity, and there it still fits.
            self.points.has_second_part = True
            return _Stop.POLE
        if self.flat_strides and self.setbacks > 1:
            return _Stop.PLATEAU
        return None

    def open_end(self, reason: _Stop) -> float:
        """Return the end of an interval whose walk has stopped: infinity, unless a curved quantity has a limit."""
        if reason is not _Stop.PLATEAU or self.points.is_linear or self.is_diverging or self._is_at_pole():
            return self.sign * np.inf
        return float(rounded_limit(np.array(self.here.value), np.array(100 * self._distance(self.here))))

    def _will_reach_end_of_range(self) -> bool:
        """Return whether a bounded parameter is far out, with a deviance that will stay under the cutoff.

        Toward the end of a range the deviance closes on its limit exponentially, so its slope tells what is left.
        """
        here, previous = self.here, self.previous
        if previous is None or self.points.axis is None or not self.points.is_regular:
            return False
        slope = abs(here.deviance - previous.deviance) / min(1.0, abs(here.value - previous.value))
        return self._distance(here) > _FAR_OUT and slope < _NEVER_REACHES * (self.z**2 - here.deviance)

    def _is_at_pole(self) -> bool:
        """Return whether a curved quantity has all but reached infinity, as a ratio does when its denominator is 0."""
        return not self.points.is_linear and self._distance(self.here) / self.points.estimate.se > _POLE

    def _distance(self, point: ProfilePoint) -> float:
        """Return how far the quantity is there from its value at the maximum."""
        return abs(point.value - self.points.at_maximum.value)
