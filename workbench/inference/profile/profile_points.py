"""Points of a profile: the maximum with one quantity held at a value, and what lies between two such points."""

from contextlib import suppress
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
from workbench.optimize.objectives import Constrained, Element, Linear
from workbench.optimize.tolerances import LOGLIK_NOISE, ROOT_TOLERANCE, same_loglik

FEW_ROWS = 300
_HALVINGS = 12
_FEW_SPREADS = 2  # more, moved together, land where a search is long and finds nothing
_BOUNDED_PIVOT = 0.01  # the handicap of a bounded coordinate, in the choice of one to solve for
_ABOVE_MAXIMUM = 1e-4  # a negative deviance that convergence error cannot explain
_CHORD_SLACK = 1e-3  # of deviance
_BETWEEN_SLACK = 1e-6  # relative, in a coordinate
_RUN_OFF = 1000  # standard errors
_BUMP = 0.1  # in the root of the deviance
_WORK_AT_BARRIER = 20_000  # evaluations for one point; a path that settles takes a few hundred


class HigherPointError(Exception):
    """A profile went above the maximum, which was therefore only a local one."""

    def __init__(self, x: Array) -> None:
        self.x = x


class LostError(Exception):
    """No maximum was found under a constraint."""


class OutOfWorkError(Exception):
    """The path to a barrier did not settle in the work allowed, so that the profile is not known there."""


@dataclass(eq=False)
class _Rationed:
    """An objective that may be evaluated only so often."""

    objective: Objective
    left: int

    def evaluate(self, x: Array, order: int) -> Point:
        if not self.left:
            raise OutOfWorkError
        self.left -= 1
        return self.objective.evaluate(x, order)


@dataclass(frozen=True, eq=False)
class ProfilePoint:
    """A point of the profile."""

    level: float  # the quantity's value
    root: float  # of the deviance, twice the drop in log-likelihood
    x: Array  # from where to go on
    best: Array
    edges: tuple[Boundary, ...] = ()


# A point inside the interval, a move from it, and the point outside there.
type Bracket = tuple[ProfilePoint, Array, ProfilePoint]


def quantity_of(variable: Variable, index: int, x: Array) -> Objective:
    """What is held to profile that element: its own unconstrained coordinate, where it has one."""
    if variable.transform in (Transform.ELEMENTWISE, Transform.CIRCULAR):
        return Linear((np.arange(len(x)) == variable.coordinates[index]) * 1.0)
    element = Element(variable.values, index)
    if variable.transform is not Transform.IDENTITY:
        return element
    return Linear(element.evaluate(x, 1).gradient, element.evaluate(0 * x, 0).value)


class ProfilePoints:
    """Of one estimate's profile."""

    def __init__(self, estimate: PointEstimate, maximum: Maximum) -> None:
        self.estimate, self.maximum, self.bounded = estimate, maximum, maximum.model.bounded
        self.axis = coordinate_of(estimate)
        self.quantity = quantity_of(estimate.variable, estimate.index, maximum.x)
        # Holding a finite estimate leaves the separated rows separable, so they can stay out. Not so behind a barrier.
        self.runs_off = estimate.state is State.SEPARATED
        keeps_all_rows = self.runs_off or not maximum.separation or maximum.barrier
        self.objective = maximum.objective if keeps_all_rows else maximum.remaining_model.objective()
        self.is_connected = maximum.has_one_peak and (self.axis is not None or isinstance(self.quantity, Linear))
        self.has_second_part = False  # whether values were found to fit well beyond a stretch that is rejected
        self.at_maximum = ProfilePoint(
            self.quantity.evaluate(maximum.x, 0).value, 0.0, maximum.x, maximum.x, maximum.optimum.boundaries
        )

    def barrier_within(self, z: float) -> Barrier | None:
        """The likelihood's barrier, if some point of it may have a deviance under z²."""
        barrier = self.maximum.barrier
        return barrier if barrier and barrier.height >= self.maximum.value - z**2 / 2 else None

    def at(self, x: Array, z: float, edges: tuple[Boundary, ...] = (), start: Array | None = None) -> ProfilePoint:
        """The profile at the value that the quantity has at x, which is by default where the search for it starts.

        A root above z may be overstated, since a barrier that lies wholly beyond z is not looked at.
        """
        anchor = self.quantity.evaluate(x, 1)
        leverage = np.abs(anchor.gradient) / self.maximum.inner_curvature.scale
        if not anchor.finite or not leverage.any():
            raise LostError
        pivot = int(np.argmax(leverage * np.where(self.bounded, _BOUNDED_PIVOT, 1.0)))
        constrained = Constrained(self.objective, self.quantity, anchor, pivot)
        edges = tuple(edge for edge in edges if edge.is_single and pivot not in (edge.axis, *edge.idle))
        if start is None:
            start = x
        else:  # the rest adapts to the given spread first, or the search would slide back to the branch that it knows
            start = climb(
                constrained, start, self.bounded, (), (pivot, *np.flatnonzero(self.bounded)), value_only=True
            ).x
        optimum = climb(constrained, start, self.bounded, edges, (pivot,), value_only=True)
        if not optimum.level and not self.maximum.has_one_peak:
            optimum = along_kink(constrained, optimum, self.bounded, pivot) or optimum
        if barrier := self.barrier_within(z):
            optimum = self._or_at_barrier(optimum, barrier, constrained)
        best = constrained.project(optimum.x)
        if not optimum.level or best is None:
            raise LostError
        deviance = 2 * (self.maximum.value - optimum.value)
        if deviance < -_ABOVE_MAXIMUM - LOGLIK_NOISE * abs(optimum.value) - 2 * self.maximum.noise:
            raise HigherPointError(best)
        # Under separation the best point is far out, and a poor place from which to look for the next.
        is_sound = optimum.converged and not self.runs_off
        onward = best if is_sound else np.where(self.bounded & (not optimum.boundaries), best, x)
        return ProfilePoint(
            anchor.value, float(np.sqrt(max(deviance, 0.0))), onward, best, optimum.boundaries if is_sound else edges
        )

    def _or_at_barrier(self, optimum: Optimum, barrier: Barrier, constrained: Constrained) -> Optimum:
        """The higher of that maximum and the supremum at the barrier, under the same constraint."""
        if optimum.level and optimum.value > barrier.height:
            return optimum
        if not barrier.leaves_alone(constrained.anchor.gradient[None]):
            return optimum
        # A curved constraint is solved at every step, which is most of the work.
        if isinstance(self.quantity, Linear):
            rationed = replace(constrained, objective=_Rationed(self.objective, _WORK_AT_BARRIER))
        else:
            rationed = replace(constrained, quantity=_Rationed(self.quantity, _WORK_AT_BARRIER))
        limit = barrier.climb(rationed, constrained.anchor.x, self.bounded, (constrained.pivot,))
        tolerance = same_loglik(limit.value)
        if limit.level:
            return optimum if optimum.value > limit.value + tolerance else limit
        # A path that did not settle, yet went higher, shows that the other maximum is not the profile's.
        return limit if limit.value > optimum.value + tolerance else optimum

    def heading(self, x: Array) -> Array:
        """The move from x that raises the quantity by one standard error, or a bounded coordinate by 1 if less."""
        maximum = self.maximum
        root = (
            maximum.covariance_factor
            if self.estimate.state is State.REGULAR
            else maximum.inner_curvature.covariance_factor
        )
        along = self.quantity.evaluate(x, 1).gradient @ root
        move = root @ (along / np.linalg.norm(along))
        return np.asarray(move / max(1.0, np.abs(move[self.bounded]).max(initial=0.0)))

    def other_branch(self, x: Array, inner: Array, z: float) -> ProfilePoint | None:
        """A point inside the interval at what seemed to be its end.

        On few rows, a parameter of spread can have two maxima: a Poisson fit, say, and a very dispersed one.
        """
        model, others = self.maximum.model, self.bounded & (np.arange(len(x)) != self.axis)
        if model.likelihood.length > FEW_ROWS or model.kind.is_costly or self.maximum.is_concave[others].all():
            return None
        shifts: tuple[float, ...] = ()
        if others.sum() <= _FEW_SPREADS:
            shifts = (-5, -2.5, 0, 7)
        elif model.likelihood.is_rowwise:
            shifts = (0,)
        starts = (inner, *(np.where(others, model.start[: len(x)] + shift, x) for shift in shifts))
        found = self._highest(x, starts, (), z - ROOT_TOLERANCE)
        if not found or found.root > z - ROOT_TOLERANCE:
            return None
        errors = np.linalg.norm(self.maximum.covariance_factor, axis=1)
        if self.maximum.is_regular and (np.abs(found.best - x) > _RUN_OFF * errors)[~self.bounded].any():
            self.has_second_part = True  # as where psi has become a step that picks out a few zeros
            return None
        return found

    def rejected_between(
        self, near: ProfilePoint, far: ProfilePoint, z: float, halvings: int = _HALVINGS
    ) -> Bracket | None:
        """Two points inside the interval may have values between them that are not: a stride can clear a valley."""
        if self.barrier_within(z):  # a chord to a point at a barrier goes through it, and so can show nothing
            return None
        if self.is_connected or near is far or not halvings or self.chord_is_inside(near.best, far.best, z):
            return None
        # Next to zero a coefficient can take a curve's shape away, in a valley too narrow for halving to find.
        at_zero = near.level / (near.level - far.level) if self.axis is None and halvings == _HALVINGS else np.nan
        for share in (*[0.999 * at_zero, at_zero + 0.001 * (1 - at_zero)] * bool(0 < at_zero < 1), 0.5):
            move = share * (far.x - near.x)
            middle = self._highest(near.x + move, (None, near.best, far.best), near.edges, z)
            if middle is None or not (middle.level - near.level) * (far.level - middle.level) > 0:
                middle = None
            elif middle.root > z:
                self.has_second_part = True
                return near, move, middle
        if middle is None or _is_smooth(near, middle, far, ~self.bounded):
            return None
        nearer = self.rejected_between(near, middle, z, halvings - 1)
        return nearer or self.rejected_between(middle, far, z, halvings - 1)

    def _highest(
        self, x: Array, starts: tuple[Array | None, ...], edges: tuple[Boundary, ...], z: float
    ) -> ProfilePoint | None:
        """From one start after another, until one leads inside the interval."""
        found: list[ProfilePoint] = []
        for start in starts:
            with suppress(LostError):
                found.append(self.at(x, z, edges, start))
                if found[-1].root <= z:
                    break
        return min(found, key=lambda point: point.root, default=None)

    def chord_is_inside(self, near: Array, far: Array, z: float) -> bool:
        points = (near + share * (far - near) for share in (0.5, 0.21, 0.79))
        return all(
            2 * (self.maximum.value - self.objective.evaluate(x, 0).value) <= z**2 + _CHORD_SLACK for x in points
        )

    def point_inside(self, z: float) -> tuple[ProfilePoint, int]:
        """For an estimate that is a limit: a point inside the interval, and the way from it to that limit."""
        maximum, edge = self.maximum, self.estimate.edge
        outward = edge.direction if edge else maximum.separation.direction if maximum.separation else maximum.x
        start = maximum.x - edge.depths[-1] * outward if edge else maximum.x
        sign = 1 if self.quantity.evaluate(start, 1).gradient @ outward > 0 else -1
        others = tuple(other for other in maximum.optimum.boundaries if other is not edge)
        for distance in (0.0, *2.0 ** np.arange(-1, 30)):
            found = self.at(start + distance * (outward if edge else sign * self.heading(start)), z, others)
            if found.root < z:
                return found, sign
        raise LostError


def _is_smooth(near: ProfilePoint, middle: ProfilePoint, far: ProfilePoint, judged: Array) -> bool:
    """Whether the middle lies between the other two, in its deviance and in those coordinates."""
    low, high = np.sort([near.best, far.best], axis=0)
    margin = _BETWEEN_SLACK * np.abs(middle.best)
    is_between = (low - margin <= middle.best) & (middle.best <= high + margin)
    return bool(is_between[judged].all()) and middle.root < max(near.root, far.root) + _BUMP
