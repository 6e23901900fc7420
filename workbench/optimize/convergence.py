"""This module says how an iteration ended, and holds the tolerances that mean the same in several modules.

Any other tolerance stands at the top of the module that uses it.
"""

from dataclasses import dataclass
from enum import Enum, auto

from workbench.common.arrays import Array
from workbench.likelihood.term import Point

TINY = 1e-300  # keeps a divisor from zero
ZERO_ENTRY = 1e-11  # an entry of a unit vector that is only rounding
LOGLIK_NOISE = 1e-9  # a difference of log-likelihoods that rounding can make
SAME_LOGLIK = 1e-6  # a difference of log-likelihoods that imperfect convergence can make
ROOT_TOLERANCE = 1e-3  # on the square root of a profile's deviance
ROUNDING_MARGIN = 10  # how far rounding may move a log-likelihood, in multiples of `Point.rounding`


def same_loglik(value: float) -> float:
    """Return how far two searches' log-likelihoods of about this size may differ, and still count as the same."""
    return SAME_LOGLIK * (1 + abs(value) / 100)


class Stop(Enum):
    """The reason for which an iteration stopped."""

    CONVERGED = auto()  # the method's test of convergence was met

    # Next to nothing is left to gain nearby, and yet the point is not known to be a maximum.
    CURVATURE_CHANGING = auto()  # as it does on the way to a supremum at infinity
    HEADING_FOR_BOUNDARY = auto()  # a bounded coordinate still takes long steps
    SADDLE = auto()  # the surface curves upward in some direction, though no higher point was found there
    UNCONFIRMED = auto()  # the iterations ran out here, or a later check cast doubt on the point

    # The point is not even stationary.
    NOT_FINITE = auto()  # the function or a derivative is infinite or undefined
    IMPRECISE = auto()  # the function's own error is too large for a maximum to be located
    NO_PROGRESS = auto()  # no step improved on the point
    ITERATION_LIMIT = auto()

    @property
    def is_stationary(self) -> bool:
        """Return whether the gain that is still to be had nearby is negligible."""
        return self not in (Stop.NOT_FINITE, Stop.IMPRECISE, Stop.NO_PROGRESS, Stop.ITERATION_LIMIT)


@dataclass(frozen=True, eq=False)
class Ascent:
    """Where an optimiser ended, and why."""

    point: Point
    stop: Stop
    path: list[Point]  # the points that it passed, without their derivatives
    step: Array  # the last step that it worked out, which shows where it was heading

    @property
    def converged(self) -> bool:
        """Return whether the iteration converged."""
        return self.stop is Stop.CONVERGED
