"""Links between a mean and its linear predictor."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special


@dataclass(frozen=True)
class Link:
    forward: Callable[[Any], Any]
    inverse: Callable[[Any], Any]
    slope: Callable[[Any], Any]  # of the inverse
    in_graph: Callable[[Any, Any], Any]  # the inverse, given pm.math


LINKS = {
    "identity": Link(np.positive, np.positive, np.ones_like, lambda math, eta: eta),
    "log": Link(np.log, np.exp, np.exp, lambda math, eta: math.exp(eta)),
    "logit": Link(
        special.logit,
        special.expit,
        lambda eta: special.expit(eta) * special.expit(-eta),
        lambda math, eta: math.invlogit(eta),
    ),
    "probit": Link(
        special.ndtri,
        special.ndtr,
        lambda eta: np.exp(-(eta**2) / 2) / np.sqrt(2 * np.pi),
        lambda math, eta: math.invprobit(eta),
    ),
    "cloglog": Link(
        lambda p: np.log(-np.log1p(-p)),
        lambda eta: -np.expm1(-np.exp(eta)),
        lambda eta: np.exp(eta - np.exp(eta)),
        lambda math, eta: 1 - math.exp(-math.exp(eta)),
    ),
}
