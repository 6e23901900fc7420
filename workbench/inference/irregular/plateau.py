"""This module decides whether a log-likelihood levels off along a line, as it does on the way to a boundary.

It walks outward until the gains have shrunk to nothing, which gives the limit. It then walks inward until the value
differs clearly from that limit, which shows where the plateau begins. The steps grow with the distance.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from workbench.optimize.convergence import LOGLIK_NOISE

NO_CHANGE = 1e-7  # a change in log-likelihood that counts as none

_MOST_OUTWARD_POINTS = 150
_AT_LIMIT = 1e-14  # a relative gain at which to go no further out
_NEAR_LIMIT = 1e-7  # a relative gain that still counts as levelling off
_WELL_INSIDE = 0.05  # a difference from the limit, in log-likelihood
_DEEPEST = 200  # the furthest to look inward


class Plateau(NamedTuple):
    """A stretch of a line over which the function reaches its limit."""

    distances: list[float]  # in ascending order: the first is well inside, and at the last the limit is reached
    limit: float
    noise: float  # the size of the last change, by which the limit is uncertain


def find_plateau(value_at: Callable[[float], float], least: float) -> Plateau | None:
    """Return the plateau that lies toward positive distances, or None if there is none as high as `least`."""
    outward = _walk_outward(value_at)
    has_levelled_off = outward.noise < _NEAR_LIMIT * (10 + abs(outward.limit))
    if not has_levelled_off or outward.limit < least - 3 * outward.noise - LOGLIK_NOISE:
        return None
    inward = _walk_inward(value_at, outward)
    if inward is None:
        return None
    return outward._replace(distances=inward + outward.distances)


def _walk_outward(value_at: Callable[[float], float]) -> Plateau:
    """Go on from 0 until the gains have shrunk to nothing, or have turned into noise and stopped shrinking."""
    distances = [0.0]
    value = value_at(0.0)
    change = np.inf
    while len(distances) < _MOST_OUTWARD_POINTS and change > _AT_LIMIT * (1 + abs(value)):
        distance = distances[-1] + _stride(distances[-1])
        further = value_at(distance)
        if not abs(further - value) < change:
            break
        distances.append(distance)
        change = abs(further - value)
        value = further
    return Plateau(distances, value, change)


def _walk_inward(value_at: Callable[[float], float], plateau: Plateau) -> list[float] | None:
    """Return the negative distances, in ascending order, that lead from well inside up to 0.

    Well inside is where the value differs clearly from the limit, or by half of all that this line can change it.
    The result is None if the value never differs, which means that the line leads off a plateau and not onto one.
    """
    distances = [0.0]
    values = [value_at(0.0)]
    while abs(values[-1] - plateau.limit) < _WELL_INSIDE and distances[-1] > -_DEEPEST:
        distances.append(distances[-1] - _stride(distances[-1]))
        values.append(value_at(distances[-1]))
    changes = np.array([abs(value - plateau.limit) for value in values if np.isfinite(value)])
    if changes.max() < max(NO_CHANGE, 10 * plateau.noise):
        return None
    deepest = int(np.argmax(changes >= min(_WELL_INSIDE, changes.max() / 2)))
    return distances[deepest:0:-1]


def _stride(distance: float) -> float:
    return max(1.0, abs(distance) / 5)
