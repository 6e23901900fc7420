"""Links between a family's parameter and its linear predictor."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from math import inf
from typing import Any

import numpy as np
from scipy import special

from workbench.density.expression import ZERO, Expr, ExprMath
from workbench.density.model import Range

# The trapezoid rule, which for a normal weight errs by under 1e-5 up to an SD of 6 on the logit scale.
_NODES = 0.3 * np.arange(-20, 21)
_NODE_WEIGHTS = special.softmax(-(_NODES**2) / 2)


@dataclass(frozen=True)
class Link:
    forward: Callable[[Any], Any]  # of numbers
    inverse: Callable[[Any, Any], Any]  # given `pm.math` and a graph, or `ExprMath` and an expression
    range: Range | None
    equivalent: Callable[[Expr, Expr], Expr] | None = None  # the predictor that has the `averaged` inverse

    def averaged(self, eta: Expr, variance: Expr) -> Expr:
        """The mean of the inverse, over a normal predictor."""
        if self.equivalent or variance is ZERO:
            found: Expr = self.inverse(ExprMath, self.equivalent(eta, variance) if self.equivalent else eta)
            return found
        return over_normal(partial(self.inverse, ExprMath), eta, variance)


def over_normal(function: Callable[[Expr], Expr], eta: Expr, variance: Expr) -> Expr:
    values = (function(eta + ExprMath.sqrt(variance) * float(node)) for node in _NODES)
    return sum((value * float(weight) for value, weight in zip(values, _NODE_WEIGHTS, strict=True)), ZERO)


LINKS = {
    "identity": Link(np.positive, lambda math, eta: eta, None, lambda eta, variance: eta),
    "log": Link(np.log, lambda math, eta: math.exp(eta), (0.0, inf), lambda eta, variance: eta + variance * 0.5),
    "logit": Link(special.logit, lambda math, eta: math.invlogit(eta), (0.0, 1.0)),
    "probit": Link(
        special.ndtri,
        lambda math, eta: math.invprobit(eta),
        (0.0, 1.0),
        lambda eta, variance: eta / ExprMath.sqrt(variance + 1),
    ),
    "cloglog": Link(lambda p: np.log(-np.log1p(-p)), lambda math, eta: -math.expm1(-math.exp(eta)), (0.0, 1.0)),
}
