"""The links between a family's parameter and its linear predictor η.

A mean over new groups is E[link⁻¹(η + u)], with u normal of variance v. That is exp(η + v/2) for the log link, and
Φ(η/√(1 + v)) for the probit. The logit and the cloglog have no closed form, and are integrated numerically.
"""

from collections.abc import Callable
from dataclasses import dataclass
from math import inf
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import special

from workbench.likelihood.rowwise.expression import ZERO, Expr, ExprMath, apply, constant

if TYPE_CHECKING:
    from workbench.likelihood.model import Range

_NODES = 0.3 * np.arange(-16, 17)  # of the trapezoid rule, for a standard normal
_NODE_WEIGHTS = special.softmax(-(_NODES**2) / 2)
_NEARLY_ZERO_RATE = constant(1e-30)


@dataclass(frozen=True)
class Link:
    """A link function, its inverse, and the inverse's average over a normal linear predictor."""

    forward: Callable[[Any], Any]  # of numbers
    inverse: Callable[[Any, Any], Any]  # given `pm.math` and a graph, or `ExprMath` and an expression
    range: "Range | None"  # of the inverse
    over_normal: Callable[[Expr, Expr], Expr]  # the mean of the inverse, given a normal predictor's mean and variance

    def averaged(self, eta: Expr, variance: Expr) -> Expr:
        """Return the mean of the inverse, over a normal predictor whose variance may be ZERO."""
        if variance is ZERO:
            inverse: Expr = self.inverse(ExprMath, eta)
            return inverse
        return self.over_normal(eta, variance)


def over_lognormal_rate(mean_at: Callable[[Expr], Expr], eta: Expr, variance: Expr) -> Expr:
    """Return the average of a hurdle's mean over a normal log rate, to a relative error under 1e-5 at any variance.

    The mean is its floor, at a rate of zero, plus the rate times a bounded factor. The rate moves the normal's mass up
    by its variance, so the nodes are put there, and only the bounded factor is left to the quadrature.
    """
    floor = mean_at(_NEARLY_ZERO_RATE)
    sd = ExprMath.sqrt(variance)
    centre = ExprMath.exp(eta + variance)
    total = ZERO
    for node, weight in zip(_NODES.tolist(), _NODE_WEIGHTS.tolist(), strict=True):
        excess = mean_at(centre * ExprMath.exp(sd * node)) - floor
        total += excess * ExprMath.exp(sd * -node) * weight
    return floor + total * ExprMath.exp(variance * -0.5)


LINKS = {
    "identity": Link(np.positive, lambda math, eta: eta, None, lambda eta, variance: eta),
    "log": Link(
        np.log,
        lambda math, eta: math.exp(eta),
        (0.0, inf),
        lambda eta, variance: ExprMath.exp(eta + variance * 0.5),
    ),
    "logit": Link(
        special.logit,
        lambda math, eta: math.invlogit(eta),
        (0.0, 1.0),
        lambda eta, variance: apply("blurred_logistic", 0, eta, variance),
    ),
    "probit": Link(
        special.ndtri,
        lambda math, eta: math.invprobit(eta),
        (0.0, 1.0),
        lambda eta, variance: ExprMath.invprobit(eta / ExprMath.sqrt(variance + 1)),
    ),
    "cloglog": Link(
        lambda p: np.log(-np.log1p(-p)),
        lambda math, eta: -math.expm1(-math.exp(eta)),
        (0.0, 1.0),
        lambda eta, variance: apply("blurred_gumbel", 0, eta, variance),
    ),
}
