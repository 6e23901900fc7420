"""Write the columns of a spline or a polynomial as sums of powers, which a reader can compute by hand.

A spline of degree d is a polynomial plus a multiple of (x − k)₊ᵈ for each knot k, and of the lower powers too where a
knot is repeated. A natural or a restricted spline needs only a straight line, but has such a term at its outer knots
too. The multiples are found by interpolating the basis at more points than there are powers.
"""

from collections import Counter
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from workbench.common.arrays import Array
from workbench.formula.language import bases
from workbench.formula.language.syntax import Node
from workbench.formula.language.variables import Memory

_NEGLIGIBLE = 1e-9  # as a share of a column's largest value
_EXACT = 1e-7  # likewise
_POINTS_IN_RANGE = 200
_MOST_LOST = 10


class Power(NamedTuple):
    """(x − origin) to a power. One that is truncated is zero below its origin."""

    origin: float
    power: int
    is_truncated: bool = False

    def at(self, x: Array) -> Array:
        """Return its values."""
        values = (x - self.origin) ** self.power
        return np.where(x >= self.origin, values, 0.0) if self.is_truncated else values


CONSTANT = Power(0.0, 0)


def as_powers(call: Node, columns: int, memory: Memory) -> list[dict[Power, float]] | None:
    """Return each column of a basis as the multiples of its powers, or None if that cannot be done exactly."""
    learnt = [float(number) for number in memory.get(str(call), ())]
    if call.is_call("poly") and not learnt:  # the raw powers
        return [{Power(0.0, power): 1.0} for power in range(1, columns + 1)]
    if call.is_call("poly"):
        centre, spread = learnt[0], np.sqrt(learnt[3] / learnt[1])
        points = centre + spread * np.linspace(-2, 2, 2 * columns + 2)
        origin = _round_within(centre, spread)
        return _interpolated(partial(bases.polynomial, recurrence=learnt), _polynomial(origin, columns), points)
    if call.is_call("bs"):
        degree = columns - len(learnt[1:-1])
        origin = _round_within(learnt[0], learnt[-1] - learnt[0])
        powers = [*_polynomial(origin, degree), *_truncated(learnt[1:-1], degree)]
        return _interpolated(partial(bases.b_spline, knots=learnt, degree=degree), powers, _around(learnt, degree))
    if call.is_call("ns", "rcs"):
        basis = bases.natural_spline if call.is_call("ns") else bases.restricted_cubic
        powers = [*_polynomial(0.0, 1), *_truncated(learnt, 3)]
        return _interpolated(partial(basis, knots=learnt), powers, _around(learnt, 3))
    return None


def digits_lost(columns: list[dict[Power, float]], x: Array) -> int:
    """Return how many digits the powers cancel over the range of x, by which their multiples need more."""
    points = np.linspace(x.min(), x.max(), _POINTS_IN_RANGE)
    terms = [np.array([multiple * power.at(points) for power, multiple in column.items()]) for column in columns]
    worst = max(np.abs(of_column).max() / np.abs(of_column.sum(axis=0)).max() for of_column in terms)
    return int(np.clip(np.ceil(np.log10(worst)), 0, _MOST_LOST))


def _round_within(value: float, spread: float) -> float:
    """Return a round number that is near the value, as an origin that keeps the powers small."""
    return round(value, -int(np.floor(np.log10(spread)))) + 0.0


def _polynomial(origin: float, degree: int) -> list[Power]:
    return [CONSTANT, *(Power(origin, power) for power in range(1, degree + 1))]


def _truncated(knots: list[float], degree: int) -> list[Power]:
    repeats = Counter(knots)
    return [Power(knot, degree - lower, True) for knot in repeats for lower in range(min(repeats[knot], degree + 1))]


def _around(knots: list[float], degree: int) -> Array:
    """Return enough points between each two knots, and beyond the outer ones, to fix a polynomial there."""
    distinct = sorted(set(knots))
    edges = [2 * distinct[0] - distinct[1], *distinct, 2 * distinct[-1] - distinct[-2]]
    return np.concatenate([np.linspace(low, high, degree + 4)[1:-1] for low, high in pairwise(edges)])


def _interpolated(basis: Callable[[Array], Array], powers: list[Power], x: Array) -> list[dict[Power, float]] | None:
    wanted = basis(x)
    sizes = np.abs(wanted).max(axis=0)
    values = np.column_stack([power.at(x) for power in powers])
    scales = np.abs(values).max(axis=0)
    shares = np.linalg.lstsq(values / scales, wanted / sizes)[0]
    shares[np.abs(shares) < _NEGLIGIBLE] = 0.0
    if np.abs(values / scales @ shares - wanted / sizes).max() > _EXACT:
        return None
    multiples = shares / scales[:, None] * sizes
    return [
        {power: multiple for power, multiple in zip(powers, column, strict=True) if multiple}
        for column in multiples.T.tolist()
    ]
