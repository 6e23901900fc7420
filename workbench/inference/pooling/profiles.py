"""Combine the tables' profile likelihoods into one interval, as in Heinze, Ploner and Beyea (2013).

With r(β) the signed root of a table's profile deviance, Φ(r(β)) acts as a distribution function of β. The interval has
equal tails under the mean of those functions. Each r is interpolated between the points at which it is known.
"""

from collections.abc import Callable

import numpy as np
from scipy.optimize import brentq
from scipy.special import ndtr

from workbench.common.arrays import Array

type SignedRoots = Callable[[float], Array]  # each table's r, at one value of the quantity

_FAR = 1e3  # spans of the tables' own ends, beyond which an end is taken to be infinite


def roots_through_ends(estimates: Array, errors: Array, ends: Array, z: float) -> SignedRoots:
    """Return each table's r, given the two ends at which it is ∓z, by table and side.

    At u standard errors from the estimate, r is taken to be u / (1 + c·|u|), with a c for each side. That is exact to
    the second order for a profile that is skewed.
    """
    bends = 1 / z - errors[:, None] / np.abs(ends - estimates[:, None])

    def roots(value: float) -> Array:
        u = (value - estimates) / errors
        divisors = 1 + np.where(u < 0, bends[:, 0], bends[:, 1]) * np.abs(u)
        return np.where(divisors > 0, u / divisors, np.sign(u) * np.inf)

    return roots


def roots_through_knots(knots: Array, roots_at_knots: Array) -> SignedRoots:
    """Return each table's r, given by table the values at which it has these ascending roots. Some may be infinite.

    It is linear between finite knots. Toward an infinite one, it stays midway between the two roots.
    """

    def root(own: Array, value: float) -> float:
        above = int(np.searchsorted(own, value))
        if above in (0, len(own)):
            return np.inf if above else -np.inf
        width = own[above] - own[above - 1]
        share = (value - own[above - 1]) / width if np.isfinite(width) else 0.5
        return float(roots_at_knots[above - 1] + share * (roots_at_knots[above] - roots_at_knots[above - 1]))

    return lambda value: np.array([root(own, value) for own in knots])


def combined_ends(roots: SignedRoots, known: Array, z: float) -> tuple[float, float]:
    """Return the two ends, given some values, such as the tables' own ends, that show where to look for them."""
    finite = known[np.isfinite(known)]
    if not finite.size:
        return -np.inf, np.inf
    reach = _FAR * (np.ptp(finite) or 1.0)
    least, greatest = finite.min() - reach, finite.max() + reach

    def end(share: float) -> float:
        def excess(value: float) -> float:
            return float(ndtr(roots(value)).mean() - share)

        if excess(least) >= 0:
            return -np.inf
        return np.inf if excess(greatest) <= 0 else float(brentq(excess, least, greatest, xtol=1e-13 * reach))

    return end(ndtr(-z)), end(ndtr(z))
