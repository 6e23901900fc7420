"""The profile likelihood: the highest log-likelihood that each value of a quantity allows."""

from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import brentq

from workbench.arrays import Array
from workbench.density.model import Transform, Variable
from workbench.density.term import Objective
from workbench.inference.constraint import Constrained, Element, Linear
from workbench.inference.edges import Edge, climb
from workbench.inference.estimates import Estimate, State, coordinate_of, declared, tidy
from workbench.inference.likelihood import likelihood_of
from workbench.inference.maximum import Maximum

FEW_ROWS = 300
_HALVINGS = 12


class HigherPointError(Exception):
    """A profile went above the maximum, which was therefore only a local one."""

    def __init__(self, x: Array) -> None:
        self.x = x


class _LostError(Exception):
    """No maximum was found under a constraint."""


@dataclass(frozen=True, eq=False)
class Ridge:
    """A point of the profile."""

    level: float  # the quantity's value
    root: float  # of the deviance, twice the drop in log-likelihood
    x: Array  # from where to go on
    best: Array
    edges: tuple[Edge, ...] = ()


type Bracket = tuple[Ridge, Array, Ridge]  # a point inside the interval, a move from it, and the point outside there


def _is_smooth(near: Ridge, middle: Ridge, far: Ridge, judged: Array) -> bool:
    """Whether the middle lies between the other two, in its deviance and in those coordinates."""
    low, high = np.sort([near.best, far.best], axis=0)
    margin = 1e-6 * np.abs(middle.best)
    is_between = (low - margin <= middle.best) & (middle.best <= high + margin)
    return bool(is_between[judged].all()) and middle.root < max(near.root, far.root) + 0.1


def quantity_of(variable: Variable, index: int, x: Array) -> Objective:
    """What is held to profile that element: its own unconstrained coordinate, where it has one."""
    if variable.transform in (Transform.ELEMENTWISE, Transform.CIRCULAR):
        return Linear((np.arange(len(x)) == variable.coordinates[index]) * 1.0)
    element = Element(variable.values, index)
    return Linear(element.evaluate(x, 1).gradient) if variable.transform is Transform.IDENTITY else element


class Profile:
    def __init__(self, estimate: Estimate, maximum: Maximum) -> None:
        self.estimate, self.maximum, self.bounded = estimate, maximum, maximum.model.bounded
        self.axis = coordinate_of(estimate)
        self.quantity = quantity_of(estimate.variable, estimate.index, maximum.x)
        # Holding a finite estimate leaves the separated rows separable, so they can stay out.
        self.runs_off = estimate.state is State.SEPARATED
        keeps_all_rows = self.runs_off or not maximum.separation
        self.objective = (
            maximum.objective if keeps_all_rows else likelihood_of(replace(maximum.model, likelihood=maximum.remaining))
        )
        self.is_connected = maximum.has_one_peak and (self.axis is not None or isinstance(self.quantity, Linear))
        self.has_second_part = False  # whether values were found to fit well beyond a stretch that is rejected
        self.top = Ridge(self.quantity.evaluate(maximum.x, 0).value, 0.0, maximum.x, maximum.x, maximum.summit.edges)

    def as_declared(self, levels: Array) -> Array:
        if self.estimate.variable.transform is Transform.CIRCULAR:  # it may run past ±π, by up to half a turn each way
            return np.asarray(self.estimate.value + np.clip(levels - self.top.level, -np.pi, np.pi))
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
            return self.ridge(x).root <= z
        except (_LostError, HigherPointError) as error:
            return isinstance(error, HigherPointError)

    def end(self, sign: int, z: float) -> float:
        try:
            if self.estimate.state is not State.REGULAR:
                return self._end_from_limit(sign, z)
            quick = self._quick_end(sign, z)
            if quick is None:
                return self._walk(self.top, sign, z, z)
            higher = self._other_branch(quick, quick, z)
            return self._walk(higher, sign, z, 1.0) if higher else self.quantity.evaluate(quick, 0).value
        except _LostError:
            return np.nan

    def _quick_end(self, sign: int, z: float) -> Array | None:
        """From the quadratic's prediction, with the maximum's Hessian throughout: a step costs one gradient."""
        if not self.maximum.is_regular or not isinstance(self.quantity, Linear):
            return None
        root = self.maximum.root
        along = self.quantity.evaluate(self.maximum.x, 1).gradient @ root
        along *= sign / np.linalg.norm(along)
        position, last_error = z * along, np.inf
        for _ in range(25):
            point = self.maximum.objective.evaluate(self.maximum.x + root @ position, 1)
            gradient = point.gradient @ root
            slope = gradient @ along
            across = gradient - slope * along
            signed_root = np.sqrt(2 * (self.maximum.value - point.value) - across @ across)
            advance = (signed_root - z) * signed_root / slope
            error = advance**2 + across @ across
            if not (error < last_error / 2 and slope < 0):
                return None
            contraction = error / last_error
            position, last_error = position + across + advance * along, error
            if error < 1e-7 * min(1.0, 0.01 / max(contraction, 1e-9)):
                return np.asarray(self.maximum.x + root @ position)
        return None

    def _other_branch(self, x: Array, inner: Array, z: float) -> Ridge | None:
        """A point inside the interval at what seemed to be its end.

        On few rows, a parameter of spread can have two maxima: a Poisson fit, say, and a very dispersed one.
        """
        model, others = self.maximum.model, self.bounded & (np.arange(len(x)) != self.axis)
        if model.likelihood.length > FEW_ROWS or model.latents or self.maximum.is_concave[others].all():
            return None
        starts = (inner, *(np.where(others, model.start[: len(x)] + shift, x) for shift in (-5, -2.5, 0, 7)))
        found = self._highest(x, starts, (), z - 1e-3)
        return found if found and found.root <= z - 1e-3 else None

    def ridge(self, x: Array, edges: tuple[Edge, ...] = (), start: Array | None = None) -> Ridge:
        """The profile at the value that the quantity has at x, which is by default where the search for it starts."""
        anchor = self.quantity.evaluate(x, 1)
        leverage = np.abs(anchor.gradient) / self.maximum.inner_curvature.scale
        if not anchor.finite or not leverage.any():
            raise _LostError
        pivot = int(np.argmax(leverage * np.where(self.bounded, 0.01, 1.0)))
        constrained = Constrained(self.objective, self.quantity, anchor, pivot)
        edges = tuple(edge for edge in edges if edge.is_single and pivot not in (edge.axis, *edge.idle))
        if start is None:
            start = x
        else:  # the rest adapts to the given spread first, or the search would slide back to the branch that it knows
            start = climb(
                constrained, start, self.bounded, (), (pivot, *np.flatnonzero(self.bounded)), value_only=True
            ).x
        summit = climb(constrained, start, self.bounded, edges, (pivot,), value_only=True)
        best = constrained.project(summit.x)
        if not summit.level or best is None:
            raise _LostError
        deviance = 2 * (self.maximum.value - summit.value)
        if deviance < -1e-4 - 1e-9 * abs(summit.value) - 2 * self.maximum.noise:
            raise HigherPointError(best)
        # Under separation the best point is far out, and a poor place from which to look for the next.
        is_sound = summit.certified and not self.runs_off
        onward = best if is_sound else np.where(self.bounded & (not summit.edges), best, x)
        return Ridge(
            anchor.value, float(np.sqrt(max(deviance, 0.0))), onward, best, summit.edges if is_sound else edges
        )

    def heading(self, x: Array) -> Array:
        """The move from x that raises the quantity by one standard error, or a bounded coordinate by 1 if less."""
        maximum = self.maximum
        root = maximum.root if self.estimate.state is State.REGULAR else maximum.inner_curvature.root
        along = self.quantity.evaluate(x, 1).gradient @ root
        move = root @ (along / np.linalg.norm(along))
        return np.asarray(move / max(1.0, np.abs(move[self.bounded]).max(initial=0.0)))

    def _walk(self, inside: Ridge, sign: int, z: float, stride: float) -> float:
        """Stride outward until the deviance passes z² or levels off below it."""
        change, setbacks, still, faint, before = np.inf, 0, 0, 0, None
        for _ in range(90):
            move = self._along_ridge(before, inside, sign * stride * self.heading(inside.x))
            try:
                trial = self.ridge(inside.x + move, inside.edges)
            except _LostError:
                trial = None
            if trial is None or not sign * (trial.level - inside.level) > 0:
                if still and setbacks > 1:
                    break
                stride, setbacks = stride / 4, setbacks + 1
                if setbacks > 25:
                    raise _LostError
                continue
            bracket = (inside, move, trial) if trial.root > z else self._rejected_between(inside, trial, z)
            if bracket:
                end = self._crossing(*bracket, z)
                if isinstance(end, float):
                    return end
                before, inside, stride, still = None, end, 1.0, 0
                continue
            # Toward the end of a range the deviance closes on its limit exponentially, so what is left is known.
            is_far = (
                self.axis is not None and self.estimate.state is State.REGULAR and abs(trial.level - self.top.level) > 5
            )
            slope = abs(trial.root**2 - inside.root**2) / min(1.0, abs(trial.level - inside.level))
            if is_far and slope < 0.003 * (z**2 - trial.root**2):
                return sign * np.inf
            still = still + 1 if abs(trial.root**2 - inside.root**2) < 1e-6 else 0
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
            raise _LostError
        if isinstance(self.quantity, Linear) or growing:
            return sign * np.inf
        return float(tidy(np.array(inside.level), np.array(100 * abs(inside.level - self.top.level))))

    def _along_ridge(self, before: Ridge | None, here: Ridge, move: Array) -> Array:
        """As far as the move takes the quantity, but the way that the ridge has just gone, where that may curve."""
        if before is None or self.maximum.has_one_peak or here.x is not here.best or here.edges:
            return move
        slope, secant = self.quantity.evaluate(here.x, 1).gradient, here.x - before.x
        factor = (slope @ move) / (slope @ secant)
        return factor * secant if 0 < factor < np.inf else move

    def _has_levelled_off(self, near: Ridge, far: Ridge, z: float) -> bool:
        """Whether going much further out, when already far, has used up next to none of the deviance that is left."""
        if self.estimate.state is not State.REGULAR or not isinstance(self.quantity, Linear) or self.axis is not None:
            return False
        reach, further = (abs(ridge.level - self.top.level) / self.estimate.se for ridge in (near, far))
        return reach > 100 and further > 1.5 * reach and abs(far.root**2 - near.root**2) < 0.02 * (z**2 - far.root**2)

    def _crossing(self, inside: Ridge, move: Array, outside: Ridge, z: float) -> float | Ridge:
        """The end between two points of the profile or, if another branch is higher there, a point on that."""
        known = {0.0: inside, 1.0: outside}

        def excess(share: float) -> float:
            if share not in known:
                known[share] = self.ridge(inside.x + share * move, inside.edges)
            return known[share].root - z

        share = brentq(excess, 0.0, 1.0, xtol=1e-8)
        gap, nearest = excess(share), known[max(s for s in known if known[s].root <= z)]
        if bracket := self._rejected_between(inside, nearest, z):
            return self._crossing(*bracket, z)
        if higher := self._other_branch(inside.x + (share + 1e-6) * move, nearest.best, z):
            return higher
        if abs(gap) > 1e-3 + 2 * self.maximum.noise:  # the profile seems to jump, so a search has missed a branch
            raise _LostError
        return known[share].level

    def _rejected_between(self, near: Ridge, far: Ridge, z: float, halvings: int = _HALVINGS) -> Bracket | None:
        """Two points inside the interval may have values between them that are not: a stride can clear a valley."""
        if self.is_connected or near is far or not halvings or self._chord_is_inside(near, far, z):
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
        nearer = self._rejected_between(near, middle, z, halvings - 1)
        return nearer or self._rejected_between(middle, far, z, halvings - 1)

    def _highest(self, x: Array, starts: tuple[Array | None, ...], edges: tuple[Edge, ...], z: float) -> Ridge | None:
        """From one start after another, until one leads inside the interval."""
        found: list[Ridge] = []
        for start in starts:
            with suppress(_LostError):
                found.append(self.ridge(x, edges, start))
                if found[-1].root <= z:
                    break
        return min(found, key=lambda ridge: ridge.root, default=None)

    def _chord_is_inside(self, near: Ridge, far: Ridge, z: float) -> bool:
        points = (near.best + share * (far.best - near.best) for share in (0.5, 0.21, 0.79))
        return all(2 * (self.maximum.value - self.objective.evaluate(x, 0).value) <= z**2 + 1e-3 for x in points)

    def foothold(self, z: float) -> tuple[Ridge, int]:
        """For an estimate that is a limit: a point inside the interval, and the way from it to that limit."""
        maximum, edge = self.maximum, self.estimate.edge
        outward = edge.direction if edge else maximum.separation.direction if maximum.separation else maximum.x
        start = maximum.x - edge.depths[-1] * outward if edge else maximum.x
        sign = 1 if self.quantity.evaluate(start, 1).gradient @ outward > 0 else -1
        others = tuple(other for other in maximum.summit.edges if other is not edge)
        for distance in (0.0, *2.0 ** np.arange(-1, 30)):
            found = self.ridge(start + distance * (outward if edge else sign * self.heading(start)), others)
            if found.root < z:
                return found, sign
        raise _LostError

    def _end_from_limit(self, sign: int, z: float) -> float:
        linear = isinstance(self.quantity, Linear)
        if np.isnan(self.estimate.value):  # either sign will do
            return sign * np.inf if linear else np.nan
        inside, outward = self.foothold(z)
        if sign == outward:
            return sign * np.inf if linear else self.estimate.value
        return self._walk(inside, sign, z, 1.0)

    def curve(self, z: float, points: int) -> tuple[Array, Array]:
        """Declared values and their deviances, from the maximum outward until the root passes z."""
        regular = self.estimate.state is State.REGULAR
        try:
            centre = self.top if regular else self.foothold(0.5)[0]
        except _LostError:
            return np.empty(0), np.empty(0)
        found = [centre]
        for sign in (-1, 1):
            here, stride = centre, z / points if regular else 0.5
            for _ in range(3 * points):
                try:
                    trial = self.ridge(here.x + sign * stride * self.heading(here.x), here.edges)
                except _LostError:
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
        values = self.as_declared(np.array([ridge.level for ridge in found]))
        order = np.argsort(values)
        return values[order], np.array([ridge.root**2 for ridge in found])[order]
