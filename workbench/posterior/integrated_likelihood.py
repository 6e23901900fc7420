"""The likelihood of one parameter u, with the other parameters z integrated out under their priors:

    m(u) = ∫ p(y | u, z) p(z | u) dz.

Under any prior on u, its posterior is that prior times m(u), however far from the draws that may lie.

At each of a few nodes, Newton's method finds the z that maximises the log of the integrand. That maximum f(u) comes
with two derivatives, so a quintic joins one node to the next. With I the information in z, Laplace's method gives

    log m(u) ≈ f(u) − ½ log det I(u).

Importance sampling then corrects it. Every node has the same standardised points, so that their noise largely cancels
from one node to the next, and it is only the changes in log m that matter. The points are in batches, whose
disagreement measures the noise that is left.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.special import logsumexp, stdtrit

from workbench.common.arrays import Array
from workbench.likelihood.term import Objective, Point
from workbench.optimize.curvature import Curvature
from workbench.optimize.line_search import take_step
from workbench.optimize.quasi_newton import chord_method
from workbench.posterior.samplers.proposal import Target
from workbench.results.records.prior_curves import IntegratedLikelihood

_BATCHES = 4
_LITTLE_NOISE = 0.2  # of one batch, from end to end of the curve
_FEWEST_NODES = 3

# Newton's method at one node
_MOST_STEPS = 12
_CONVERGED = 1e-3  # the Newton decrement
_LONGEST_BOUNDED_STEP = 2.0
_MOST_CHORD_STEPS = 6
_CONTRACTION = 0.7  # of the decrement at each of those
_LONGEST_CHORD_STEP = 10.0  # in SDs

# The walk from node to node
_FIRST_STEP = 2.5  # in posterior SDs
_GROWTH = 2.5  # of a step over the last
_MOST_HALVINGS = 6  # of a step, in search of a node that can be joined to the last
_MOST_ROUGHNESS = 0.05
_MOST_CHANGE_OF_SPREAD = 0.25  # in its log
_MOST_CHANGE_OF_CURVATURE = 1.5  # times the square of the step
_NEAR_THE_TOP = 5  # in the log-likelihood
_FAR_DOWN = 30  # the fall in the log-likelihood after which a walk may end
_FLAT = 1e-3  # a change in it, over as far again, that counts as none


class Effort(NamedTuple):
    """How much work one curve may take."""

    most_nodes: int  # that are tried on each side
    points: tuple[int, ...]  # at each node, in multiples of twice the batches; a later number is tried after noise


class Start(NamedTuple):
    """Where the posterior is, and how far from there the curve is wanted."""

    x: Array
    sd: float  # of u
    ends: tuple[float, float]


class _Node(NamedTuple):
    """The maximum over z at one u."""

    y: Array  # u, and then z
    tangent: Array  # dy/du
    value: float
    slope: float
    curvature: float
    covariance_factor: Array  # of z, triangular, so that it changes smoothly with u

    @property
    def u(self) -> float:
        return float(self.y[0])


@dataclass(frozen=True, eq=False)
class Integrand:
    """The log of p(y | u, z) p(z | u), where u = direction·x. As an objective it is a function of y = (u, z).

    Attributes
    ----------
    objective, target
        It as a function of x: with derivatives, and at many points at once. They may differ by a function of u.
    bounded
        Whether each coordinate of x reaches the boundary of a range as it goes to infinity.
    """

    objective: Objective
    target: Target
    direction: Array
    bounded: Array

    @cached_property
    def to_y(self) -> Array:
        """The matrix that takes x to y. In it, z is x without the coordinate on which u depends most."""
        pivot = np.abs(self.direction).argmax()
        return np.vstack([self.direction, np.delete(np.eye(len(self.direction)), pivot, axis=0)])

    @cached_property
    def to_x(self) -> Array:
        return np.linalg.inv(self.to_y)

    def evaluate(self, x: Array, order: int) -> Point:
        point = self.objective.evaluate(self.to_x @ x, order)._replace(x=x)
        if order > 0:
            point = point._replace(gradient=point.gradient @ self.to_x)
        if order > 1:
            point = point._replace(hessian=self.to_x.T @ point.hessian @ self.to_x)
        return point


def integrated_likelihood(
    integrand: Integrand, start: Start, effort: Effort, rng: np.random.Generator
) -> IntegratedLikelihood | None:
    """Return log m(u) as far toward the wanted ends as it can be followed, or None if that is no way at all."""
    first = _node_at(integrand, integrand.to_y @ start.x)
    if first is None:
        return None
    below, above = (_walk(integrand, first, end, start.sd, effort.most_nodes) for end in start.ends)
    nodes = [*reversed(below), first, *above]
    for count in effort.points:
        by_batch = _log_integrals(integrand, nodes, count, rng)
        if np.ptp(by_batch - by_batch.mean(axis=0), axis=1).max() < _LITTLE_NOISE:
            break
    is_usable = np.isfinite(by_batch).all(axis=0)
    kept = _unbroken_run(is_usable, len(below))
    nodes, by_batch = nodes[kept], by_batch[:, kept]
    if len(nodes) < _FEWEST_NODES:
        return None

    places = [node.u for node in nodes]
    log_integrals = logsumexp(by_batch, axis=0) - np.log(_BATCHES)
    # Where the maximum has levelled out, so has the rest, and a spline left to itself would swing on.
    ends = [(1, 0.0) if _is_flat(node, places[-1] - places[0]) else "not-a-knot" for node in (nodes[0], nodes[-1])]
    correction = CubicSpline(places, log_integrals, bc_type=tuple(ends))
    values = np.array([node.value for node in nodes]) + log_integrals
    return IntegratedLikelihood(
        nodes=tuple(places),
        values=tuple(values - values.max()),
        slopes=tuple([node.slope for node in nodes] + correction(places, 1)),
        curvatures=tuple([node.curvature for node in nodes] + correction(places, 2)),
        errors=tuple(tuple(errors) for errors in (by_batch - log_integrals).round(4)),
    )


def _node_at(integrand: Integrand, y: Array) -> _Node | None:
    """Return the maximum over z that Newton's method reaches from y, or None if it finds no regular one."""
    point: Point | None = integrand.evaluate(y, 2)
    for _ in range(_MOST_STEPS):
        if point is None or not point.finite:
            return None
        curvature = Curvature(-point.hessian[1:, 1:], point.precision)
        step = np.append(0.0, curvature.step(point.gradient[1:]))
        decrement = float(point.gradient @ step)
        if decrement < _CONVERGED:
            is_regular = not curvature.is_saddle and not curvature.is_flat.any()
            return _node_after(point, step, curvature) if is_regular else None
        longest = np.abs(integrand.to_x @ step)[integrand.bounded].max(initial=0.0)
        step /= max(1.0, longest / _LONGEST_BOUNDED_STEP)
        point = take_step(integrand, point, curvature, step, np.zeros(len(y), bool), decrement)
    return None


def _node_after(point: Point, step: Array, curvature: Curvature) -> _Node:
    """Return the node at the end of a last Newton step, which is too short to need an evaluation."""
    tangent = np.append(1.0, curvature.covariance @ point.hessian[1:, 0])
    upper = np.linalg.qr(curvature.covariance_factor.T, mode="r")
    return _Node(
        y=point.x + step,
        tangent=tangent,
        value=point.value + float(point.gradient @ step) / 2,
        slope=float(point.gradient @ tangent),
        curvature=float(point.hessian[0] @ tangent),
        covariance_factor=upper.T * np.sign(upper.diagonal()),
    )


def _walk(integrand: Integrand, first: _Node, end: float, sd: float, most_nodes: int) -> list[_Node]:
    """Return the nodes from the first toward one end. The steps grow, and are halved where the curve is rough."""
    nodes = [first]
    ahead: list[_Node] = []  # found, but too far to be joined to the last; the nearest is last
    step = np.copysign(_FIRST_STEP * sd, end - first.u)
    halvings = 0
    for _ in range(most_nodes):
        last = nodes[-1]
        found = _node_at(integrand, _head_start(integrand, last, step))
        if found:
            ahead.append(found)
        while ahead and _roughness(nodes[-1], ahead[-1], first.value) < _MOST_ROUGHNESS:
            nodes.append(ahead.pop())
        halvings = halvings + 1 if nodes[-1] is last else 0
        if halvings > _MOST_HALVINGS or _has_arrived(nodes, end):
            break
        if halvings:
            step /= 2
        elif ahead:
            step = (ahead[-1].u - nodes[-1].u) / 2
        else:
            step = _next_step(nodes[-2], nodes[-1], first.value)
    return nodes[1:]


def _head_start(integrand: Integrand, last: _Node, step: float) -> Array:
    """Return a guess at the node this far from the last. Gradients alone improve it, since a Hessian may cost many."""
    ascent = chord_method(
        lambda y: integrand.evaluate(y, 1).gradient,
        last.y + step * last.tangent,
        np.pad(last.covariance_factor, ((1, 0), (0, 0))),
        tolerance=_CONVERGED,
        steps=_MOST_CHORD_STEPS,
        contraction=_CONTRACTION,
        longest=_LONGEST_CHORD_STEP,
    )
    return ascent.point.x


def _roughness(one: _Node, other: _Node, top: float) -> float:
    """Return how much the posterior could depend on whether a cubic or a quintic joins two nodes.

    That is their largest gap in the log or, if the posterior is narrower than the step, the gap in slope over one SD.
    The quintic's own error is far smaller. The integral over z has no derivatives to join it by, so near the `top` of
    the curve a step is also rough if the curvature or the spread of z changes much, as in a funnel.
    """
    step = other.u - one.u
    chord = (other.value - one.value) / step
    of_cubic = np.array([3 * chord - 2 * one.slope - other.slope, one.slope + 2 * other.slope - 3 * chord]) * 2 / step
    curvatures = np.array([one.curvature, other.curvature])
    gap = step**2 * np.abs(curvatures - of_cubic).max() / 32
    sds_in_step = abs(step) * np.sqrt(np.abs(curvatures).min())
    roughness = float(gap / max(1.0, sds_in_step / 3))
    if max(one.value, other.value) < top - _NEAR_THE_TOP:
        return roughness
    changes = np.log(other.covariance_factor.diagonal() / one.covariance_factor.diagonal())
    of_spread = float(np.abs(changes).max(initial=0.0) / _MOST_CHANGE_OF_SPREAD) ** 3
    of_curvature = abs(other.curvature - one.curvature) * step**2 / _MOST_CHANGE_OF_CURVATURE
    return max(roughness, _MOST_ROUGHNESS * max(of_spread, of_curvature))


def _next_step(before: _Node, last: _Node, top: float) -> float:
    """Return the step that should be just smooth enough, since roughness grows about as the cube of a step."""
    room = _MOST_ROUGHNESS / max(_roughness(before, last, top), np.finfo(float).eps)
    return (last.u - before.u) * min(_GROWTH, 0.9 * float(np.cbrt(room)))


def _has_arrived(nodes: list[_Node], end: float) -> bool:
    """Return whether the walk is past its end, and the likelihood has either fallen away or levelled out."""
    first, last = nodes[0], nodes[-1]
    distance = abs(last.u - first.u)
    has_fallen = last.value < max(node.value for node in nodes) - _FAR_DOWN
    return distance >= abs(end - first.u) and (has_fallen or _is_flat(last, distance))


def _is_flat(node: _Node, distance: float) -> bool:
    return abs(node.slope) * distance + abs(node.curvature) * distance**2 < _FLAT


def _log_integrals(integrand: Integrand, nodes: list[_Node], count: int, rng: np.random.Generator) -> Array:
    """Return the log of the integral over z divided by the integrand's maximum, by batch and node."""
    size = len(integrand.direction) - 1
    if not size:
        return np.zeros((_BATCHES, len(nodes)))
    half, log_densities = _stratified_points(count // 2, size, rng)
    standardised = np.vstack([np.zeros(size), half, -half])  # opposite points cancel the effect of a skew
    points = np.vstack([node.y + np.pad(standardised @ node.covariance_factor.T, ((0, 0), (1, 0))) for node in nodes])
    totals = integrand.target.totals(points @ integrand.to_x.T).reshape(len(nodes), -1)
    log_weights = (totals[:, 1:] - totals[:, :1]).reshape(len(nodes), 2, -1) - log_densities
    by_batch = logsumexp(log_weights.reshape(len(nodes), 2, _BATCHES, -1), axis=(1, 3)).T
    return np.asarray(by_batch + [np.log(node.covariance_factor.diagonal()).sum() for node in nodes])


def _stratified_points(count: int, size: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """Return points with a Student's t on each axis, one batch after another, and their log density.

    Each batch is a Latin hypercube, which in one dimension is a quadrature rule. The tails are heavy, as those of a
    log SD are, but the more dimensions the more that costs, and so the lighter.
    """
    length = count // _BATCHES
    ranks = rng.random((_BATCHES, length, size)).argsort(axis=1)
    shares = (ranks + rng.random((_BATCHES, 1, size))) / length
    df = 1 + 2 * size
    points = stdtrit(df, shares.reshape(count, size))
    return points, -(df + 1) / 2 * np.log1p(points**2 / df).sum(axis=1)


def _unbroken_run(is_usable: Array, middle: int) -> slice:
    """Return the run of usable nodes that holds the middle one."""
    gaps = np.flatnonzero(~is_usable)
    return slice(gaps[gaps <= middle].max(initial=-1) + 1, gaps[gaps >= middle].min(initial=len(is_usable)))
