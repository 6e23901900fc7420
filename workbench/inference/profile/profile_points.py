"""One point of a profile likelihood: ℓₚ(ψ) = max {ℓ(θ) : g(θ) = ψ}.

The constraint is met by elimination. One coordinate, the pivot, is solved for so that g keeps its value, and Newton's
method maximises over the others, any of which may end on a boundary. A value ψ is always given as a point x at which
g(x) = ψ, which is also where the search starts.
"""

from dataclasses import dataclass, replace

import numpy as np

from workbench.common.arrays import Array
from workbench.inference.irregular.barrier import Barrier
from workbench.inference.irregular.boundary import Boundary, Optimum, climb
from workbench.inference.irregular.smoothness import along_kink
from workbench.inference.mle.estimates import PointEstimate, State, coordinate_of
from workbench.inference.mle.maximum import Maximum
from workbench.likelihood.model import Transform, Variable
from workbench.likelihood.term import Objective, Point
from workbench.optimize.convergence import LOGLIK_NOISE, same_loglik
from workbench.optimize.objectives import Constrained, Element, Linear

FEW_ROWS = 300  # up to which a likelihood that is not concave is searched for second modes
_BOUNDED_PIVOT = 0.01  # the handicap of a bounded coordinate in the choice of a pivot, which must be free to move
_ABOVE_MAXIMUM = 1e-4  # a negative deviance that convergence error cannot explain
_WORK_AT_BARRIER = 20_000  # evaluations for one point; a path that settles takes a few hundred
_DISTANCES_TO_LIMIT = (0.0, *2.0 ** np.arange(-1, 30))  # tried in turn, until a point is inside the interval


class HigherPointError(Exception):
    """A profile went above the maximum, which was therefore only a local one. `x` is the higher point."""

    def __init__(self, x: Array) -> None:
        self.x = x


class NoMaximumError(Exception):
    """No maximum was found under a constraint, or the profile could not be followed."""


class OutOfWorkError(Exception):
    """The path to a barrier did not settle in the work allowed, so that the profile is not known there."""


@dataclass(frozen=True, eq=False)
class ProfilePoint:
    """The profile likelihood at one value of the quantity."""

    value: float  # ψ, on the scale of profiling
    root_deviance: float  # √D, where D is twice the fall in log-likelihood from the maximum
    maximiser: Array  # the parameters that fit best, given ψ
    onward: Array  # from where to look for the next point: the maximiser itself, unless that has run off
    boundaries: tuple[Boundary, ...] = ()  # to hold at the start of that search

    @property
    def deviance(self) -> float:
        return self.root_deviance**2


def quantity_of(variable: Variable, index: int, x: Array) -> Objective:
    """Return the function g that is held to profile one element of a variable.

    It is the element's own unconstrained coordinate where it has one, and otherwise its declared value. `x` is any
    point of the parameters.
    """
    if variable.transform in (Transform.ELEMENTWISE, Transform.CIRCULAR):
        return Linear((np.arange(len(x)) == variable.coordinates[index]).astype(float))
    element = Element(variable.values, index)
    if variable.transform is not Transform.IDENTITY:
        return element
    return Linear(element.evaluate(x, 1).gradient, element.evaluate(0 * x, 0).value)


class ProfilePoints:
    """The points of one estimate's profile, each computed when it is asked for.

    Attributes
    ----------
    quantity
        The function g.
    axis
        The unconstrained coordinate that alone determines the estimate through a transform, if there is one.
    is_regular
        Whether the estimate is finite, identified and inside its range. Other parameters need not be.
    is_unimodal
        Whether the profile is known to fall steadily on each side, so that no valley need be looked for.
    has_second_part
        Whether values were found to fit well beyond a stretch that is rejected. The searches for the ends set it.
    """

    def __init__(self, estimate: PointEstimate, maximum: Maximum) -> None:
        self.estimate = estimate
        self.maximum = maximum
        self.bounded = maximum.model.bounded
        self.axis = coordinate_of(estimate)
        self.quantity = quantity_of(estimate.variable, estimate.index, maximum.x)
        self.is_linear = isinstance(self.quantity, Linear)
        self.is_regular = estimate.state is State.REGULAR
        self.is_separated = estimate.state is State.SEPARATED
        self.objective = maximum.objective
        # Holding a finite estimate leaves the separated rows separable, so they can stay out. Not so behind a barrier.
        if maximum.separation and not self.is_separated and not maximum.barrier:
            self.objective = maximum.remaining_model.objective()
        self.is_unimodal = maximum.has_one_peak and (self.axis is not None or self.is_linear)
        self.has_second_part = False
        self.at_maximum = ProfilePoint(self.value_at(maximum.x), 0.0, maximum.x, maximum.x, maximum.optimum.boundaries)

    def value_at(self, x: Array) -> float:
        """Return g(x)."""
        return self.quantity.evaluate(x, 0).value

    def at(self, x: Array, z: float, boundaries: tuple[Boundary, ...] = (), start: Array | None = None) -> ProfilePoint:
        """Return the point of the profile at the value that the quantity has at x.

        Parameters
        ----------
        z
            The cutoff of interest. A √D above it may be overstated, since a barrier that lies wholly beyond z is not
            looked at.
        boundaries
            Those of a neighbouring point. The search begins with them held, and lets go of any that no longer bind.
        start
            Where the search begins, if not at x: a point that may be on another branch of the profile.

        Raises
        ------
        NoMaximumError, OutOfWorkError
            If the search does not converge.
        HigherPointError
            If it ends above the maximum.
        """
        constrained = self._constrained_to(x)
        boundaries = tuple(
            boundary
            for boundary in boundaries
            if boundary.is_single and constrained.pivot not in (boundary.axis, *boundary.idle)
        )
        start = x if start is None else self._adapted_to_spreads(constrained, start)
        optimum = self._maximise(constrained, start, boundaries, z)
        maximiser = constrained.project(optimum.x)
        if not optimum.is_stationary or maximiser is None:
            raise NoMaximumError
        deviance = 2 * (self.maximum.value - optimum.value)
        if deviance < -_ABOVE_MAXIMUM - LOGLIK_NOISE * abs(optimum.value) - 2 * self.maximum.noise:
            raise HigherPointError(maximiser)

        value = constrained.anchor.value
        root_deviance = float(np.sqrt(max(deviance, 0.0)))
        if optimum.converged and not self.is_separated:
            return ProfilePoint(value, root_deviance, maximiser, maximiser, optimum.boundaries)
        # Under separation the maximiser is far out, and a poor place from which to look for the next point.
        onward = x if optimum.boundaries else np.where(self.bounded, maximiser, x)
        return ProfilePoint(value, root_deviance, maximiser, onward, boundaries)

    def heading(self, x: Array) -> Array:
        """Return the move from x that raises the quantity by one standard error, by the quadratic approximation.

        It is shortened if need be, so that no bounded coordinate moves by more than 1.
        """
        maximum = self.maximum
        factor = maximum.covariance_factor if self.is_regular else maximum.inner_curvature.covariance_factor
        whitened_gradient = self.quantity.evaluate(x, 1).gradient @ factor
        move = factor @ (whitened_gradient / np.linalg.norm(whitened_gradient))
        return np.asarray(move / max(1.0, np.abs(move[self.bounded]).max(initial=0.0)))

    def point_near_limit(self, z: float) -> tuple[ProfilePoint, int]:
        """Return, for an estimate that is a limit, a finite point with √D under z and the sign of the way to the limit.

        The search starts where the likelihood still has a slope, and goes ever further toward the limit.
        """
        maximum, boundary = self.maximum, self.estimate.boundary
        if boundary:
            outward = boundary.direction
            start = maximum.x - boundary.depths[-1] * outward
        else:
            outward = maximum.separation.direction if maximum.separation else maximum.x
            start = maximum.x
        sign = 1 if self.quantity.evaluate(start, 1).gradient @ outward > 0 else -1
        direction = outward if boundary else sign * self.heading(start)
        other_boundaries = tuple(other for other in maximum.optimum.boundaries if other is not boundary)
        for distance in _DISTANCES_TO_LIMIT:
            point = self.at(start + distance * direction, z, other_boundaries)
            if point.root_deviance < z:
                return point, sign
        raise NoMaximumError

    def barrier_within(self, z: float) -> Barrier | None:
        """Return the likelihood's barrier, if some point of it may have √D under z."""
        barrier = self.maximum.barrier
        if barrier and barrier.height >= self.maximum.value - z**2 / 2:
            return barrier
        return None

    def _constrained_to(self, x: Array) -> Constrained:
        """Return the log-likelihood with g held at g(x). The pivot is the coordinate that moves g most easily."""
        anchor = self.quantity.evaluate(x, 1)
        leverage = np.abs(anchor.gradient) / self.maximum.inner_curvature.scale
        if not anchor.finite or not leverage.any():
            raise NoMaximumError
        pivot = int(np.argmax(leverage * np.where(self.bounded, _BOUNDED_PIVOT, 1.0)))
        return Constrained(self.objective, self.quantity, anchor, pivot)

    def _adapted_to_spreads(self, constrained: Constrained, start: Array) -> Array:
        """Return the start with its unbounded coordinates fitted to its bounded ones, such as spreads.

        Without this, a search from another branch would slide back to the branch that is already known.
        """
        held = (constrained.pivot, *np.flatnonzero(self.bounded))
        return climb(constrained, start, self.bounded, (), held, value_only=True).x

    def _maximise(self, constrained: Constrained, start: Array, boundaries: tuple[Boundary, ...], z: float) -> Optimum:
        """Return the supremum under the constraint, whether it is at a smooth maximum, on a kink or at a barrier."""
        optimum = climb(constrained, start, self.bounded, boundaries, (constrained.pivot,), value_only=True)
        if not optimum.is_stationary and not self.maximum.has_one_peak:
            optimum = along_kink(constrained, optimum, self.bounded, constrained.pivot) or optimum
        if barrier := self.barrier_within(z):
            return self._or_at_barrier(optimum, barrier, constrained)
        return optimum

    def _or_at_barrier(self, optimum: Optimum, barrier: Barrier, constrained: Constrained) -> Optimum:
        """Return the higher of that maximum and the supremum at the barrier, under the same constraint."""
        if optimum.is_stationary and optimum.value > barrier.height:
            return optimum
        if not barrier.leaves_alone(constrained.anchor.gradient[None]):
            return optimum
        if self.is_linear:
            rationed = replace(constrained, objective=_Rationed(self.objective, _WORK_AT_BARRIER))
        else:  # a curved constraint is solved at every step, which is most of the work
            rationed = replace(constrained, quantity=_Rationed(self.quantity, _WORK_AT_BARRIER))
        limit = barrier.climb(rationed, constrained.anchor.x, self.bounded, (constrained.pivot,))
        tolerance = same_loglik(limit.value)
        if limit.is_stationary:
            return optimum if optimum.value > limit.value + tolerance else limit
        # A path that did not settle, yet went higher, shows that the other maximum is not the profile's.
        return limit if limit.value > optimum.value + tolerance else optimum


@dataclass(eq=False)
class _Rationed:
    """An objective that may be evaluated only so often."""

    objective: Objective
    evaluations_left: int

    def evaluate(self, x: Array, order: int) -> Point:
        if not self.evaluations_left:
            raise OutOfWorkError
        self.evaluations_left -= 1
        return self.objective.evaluate(x, order)
