"""Guards for the profile of a likelihood that may have several modes.

A profile is followed by local searches, each starting from the last, and that can mislead in two ways.

- The profile is the highest of several branches, one for each mode of the other parameters. The branch that was
  followed may cross the cutoff while another is still inside. `higher_branch` looks for one.
- A stride may clear a valley, so that two points are inside the interval while values between them are rejected.
  `valley_between` looks for one.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from workbench.common.arrays import Array
from workbench.inference.irregular.boundary import Boundary
from workbench.inference.profile.profile_points import FEW_ROWS, NoMaximumError, ProfilePoint, ProfilePoints
from workbench.optimize.convergence import ROOT_TOLERANCE

_SPREAD_SHIFTS = (-5, -2.5, 0, 7)  # starts for the spreads, from the model's own on their unconstrained scale
_FEW_SPREADS = 2  # if more are shifted together, they land where a search is long and finds nothing
_RUN_OFF = 1000  # standard errors; a branch so far away is a separate part of the confidence region
_HALVINGS = 12  # the most, in a search for a valley
_CHORD_SHARES = (0.5, 0.21, 0.79)  # where a chord is tried, the likeliest place for a valley first
_CHORD_SLACK = 1e-3  # the deviance by which a chord may pass the cutoff, since it may end just there
_BETWEEN_SLACK = 1e-6  # the relative error allowed in a coordinate that should lie between two others
_BUMP = 0.1  # a rise of √D above both neighbours, which may be the side of a valley


class Bracket(NamedTuple):
    """Two points of a profile between which √D crosses the cutoff."""

    inside: ProfilePoint
    move: Array  # from `inside.onward` to where the quantity has the value of `outside`
    outside: ProfilePoint


def higher_branch(points: ProfilePoints, x: Array, last_inside: Array, z: float) -> ProfilePoint | None:
    """Return a point that is inside the interval at what seemed to be its end, or None if none is found.

    On few rows, a parameter of spread can have two maxima: a Poisson fit, say, and a very dispersed one.

    Parameters
    ----------
    x
        The parameters at that end.
    last_inside
        The maximiser at the nearest point that is known to be inside.
    """
    maximum, model = points.maximum, points.maximum.model
    is_other_spread = points.bounded & (np.arange(len(x)) != points.axis)
    if model.likelihood.length > FEW_ROWS or model.kind.is_costly or maximum.is_concave[is_other_spread].all():
        return None
    shifts: tuple[float, ...] = ()
    if is_other_spread.sum() <= _FEW_SPREADS:
        shifts = _SPREAD_SHIFTS
    elif model.likelihood.is_rowwise:
        shifts = (0,)
    starts = [last_inside, *(np.where(is_other_spread, model.start[: len(x)] + shift, x) for shift in shifts)]
    clearly_inside = z - ROOT_TOLERANCE
    highest = _highest_from(points, x, starts, (), clearly_inside)
    if highest is None or highest.root_deviance > clearly_inside:
        return None
    errors = np.linalg.norm(maximum.covariance_factor, axis=1)
    if maximum.is_regular and (np.abs(highest.maximiser - x) > _RUN_OFF * errors)[~points.bounded].any():
        # For example, the chance of a structural zero has become a step that picks out a few rows.
        points.has_second_part = True
        return None
    return highest


def valley_between(
    points: ProfilePoints, near: ProfilePoint, far: ProfilePoint, z: float, halvings: int = _HALVINGS
) -> Bracket | None:
    """Return a bracket of the cutoff if a value between two points inside the interval is rejected, or else None.

    The stretch is halved, the nearer half first, until each piece is smooth or has a chord that stays inside.
    """
    if points.barrier_within(z):  # a chord to a point at a barrier goes through it, and so can show nothing
        return None
    if points.is_unimodal or near is far or not halvings or chord_is_inside(points, near.maximiser, far.maximiser, z):
        return None
    shares = [0.5]
    if points.axis is None and halvings == _HALVINGS:
        shares = [*_shares_beside_zero(near.value, far.value), 0.5]
    for share in shares:
        move = share * (far.onward - near.onward)
        middle = _highest_from(points, near.onward + move, (None, near.maximiser, far.maximiser), near.boundaries, z)
        if middle is None or not (middle.value - near.value) * (far.value - middle.value) > 0:
            middle = None
        elif middle.root_deviance > z:
            points.has_second_part = True
            return Bracket(near, move, middle)
    # The last share was a half, so `middle` is now the midpoint.
    if middle is None or _is_smooth(near, middle, far, ~points.bounded):
        return None
    in_nearer_half = valley_between(points, near, middle, z, halvings - 1)
    return in_nearer_half or valley_between(points, middle, far, z, halvings - 1)


def chord_is_inside(points: ProfilePoints, near: Array, far: Array, z: float) -> bool:
    """Return whether the straight line between two points of the parameters keeps √D under z, where it is tried.

    The profile is at least as high as any such line, so this rules out a valley without a single search.
    """
    for share in _CHORD_SHARES:
        loglik = points.objective.evaluate(near + share * (far - near), 0).value
        if not 2 * (points.maximum.value - loglik) <= z**2 + _CHORD_SLACK:
            return False
    return True


def _shares_beside_zero(near: float, far: float) -> list[float]:
    """Return the shares of the way from one value to the other that lie just either side of zero, if zero is between.

    Next to zero a coefficient can take a curve's shape away, in a valley too narrow for halving to find.
    """
    at_zero = near / (near - far)
    if not 0 < at_zero < 1:
        return []
    return [0.999 * at_zero, at_zero + 0.001 * (1 - at_zero)]


def _highest_from(
    points: ProfilePoints, x: Array, starts: Sequence[Array | None], boundaries: tuple[Boundary, ...], z: float
) -> ProfilePoint | None:
    """Return the highest point at the quantity's value at x, from one start after another until one ends inside."""
    reached = []
    for start in starts:
        try:
            point = points.at(x, z, boundaries, start)
        except NoMaximumError:
            continue
        reached.append(point)
        if point.root_deviance <= z:
            break
    return min(reached, key=lambda point: point.root_deviance, default=None)


def _is_smooth(near: ProfilePoint, middle: ProfilePoint, far: ProfilePoint, is_judged: Array) -> bool:
    """Return whether the middle lies between the other two in the marked coordinates, with no bump in its deviance."""
    low, high = np.sort([near.maximiser, far.maximiser], axis=0)
    margin = _BETWEEN_SLACK * np.abs(middle.maximiser)
    is_between = (low - margin <= middle.maximiser) & (middle.maximiser <= high + margin)
    has_no_bump = middle.root_deviance < max(near.root_deviance, far.root_deviance) + _BUMP
    return bool(is_between[is_judged].all()) and has_no_bump
