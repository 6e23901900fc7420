"""The latest draw of each group's effect on the outcome, and what its density says of a change in that."""

from dataclasses import dataclass, replace
from typing import Protocol, Self

import numpy as np
from scipy.special import gammaln, softmax

from workbench.common.arrays import Array
from workbench.likelihood.term import Point, summing_matrix

# The standard deviations that a frailty may have. Their prior is a standard half-normal.
_FRAILTY_SPREADS = np.linspace(0.025, 3, 120)


class GroupEffects(Protocol):
    """One number for each group, which is added to the linear predictor of its rows."""

    def log_ratio(self, groups: Array, changes: Array) -> Array:
        """Return what each of these changes would add to the log density of its group's effect."""

    def moved(self, groups: Array, changes: Array) -> Self:
        """Return the effects after these changes."""


@dataclass(frozen=True, eq=False)
class Intercepts:
    """Random intercepts. Given its group's other effects, the log density of one, b, is −½ precision·b² + pull·b."""

    precision: float
    residuals: Array  # precision·b − pull, at the present b

    def log_ratio(self, groups: Array, changes: Array) -> Array:
        return np.asarray(-changes * self.residuals[groups] - self.precision * changes**2 / 2)

    def moved(self, groups: Array, changes: Array) -> Self:
        by_group = np.bincount(groups, changes, len(self.residuals))
        return replace(self, residuals=self.residuals + self.precision * by_group)


@dataclass(frozen=True, eq=False)
class Frailties:
    """The logs of gamma variables with a mean of 1, which multiply their groups' hazards (Clayton, 1991)."""

    shape: float  # one over their variance
    logs: Array

    @classmethod
    def drawn(cls, shape: float, events: Array, expected: Array, rng: np.random.Generator) -> "Frailties":
        """Draw them, given each group's events and the number that a frailty of 1 would lead one to expect."""
        frailties = rng.standard_gamma(shape + events) / (shape + expected)
        return cls(shape, np.log(np.maximum(frailties, np.finfo(float).eps)))

    def log_ratio(self, groups: Array, changes: Array) -> Array:
        return np.asarray(self.shape * (changes - np.exp(self.logs[groups]) * np.expm1(changes)))

    def moved(self, groups: Array, changes: Array) -> Self:
        return replace(self, logs=self.logs + np.bincount(groups, changes, len(self.logs)))


def drawn_shape(events: Array, expected: Array, rng: np.random.Generator) -> float:
    """Draw the frailties' shape with themselves integrated out. Each group's events are then negative binomial."""
    counts, groups_with_count = np.unique(events, return_counts=True)
    log_posterior = -(_FRAILTY_SPREADS**2) / 2
    for i, shape in enumerate(_FRAILTY_SPREADS**-2):
        log_posterior[i] += groups_with_count @ (gammaln(shape + counts) - gammaln(shape) - counts * np.log(shape))
        log_posterior[i] -= (shape + events) @ np.log1p(expected / shape)
    return float(rng.choice(_FRAILTY_SPREADS, p=softmax(log_posterior)) ** -2)


@dataclass(frozen=True, eq=False)
class WithoutFrailties:
    """The log-likelihood of x with gamma frailties integrated out, where the log of a row's expected events is linear.

    With μ those events at a frailty of 1, it is Σ δ log μ over rows, less Σ (shape + Σδ) log(shape + Σμ) over groups.
    """

    design: Array
    offset: Array
    is_event: Array
    groups: Array
    shape: float

    def log_expected(self, x: Array) -> Array:
        """Return log μ in each row."""
        return np.asarray(self.offset + self.design @ x)

    def evaluate(self, x: Array, order: int) -> Point:
        log_expected = self.log_expected(x)
        expected = np.exp(log_expected)
        shapes = self.shape + np.bincount(self.groups, self.is_event)
        rates = self.shape + np.bincount(self.groups, expected)
        fitted = expected * (shapes / rates)[self.groups]
        slopes = summing_matrix(self.groups) @ (self.design * expected[:, None])
        hessian = slopes.T * (shapes / rates**2) @ slopes - self.design.T * fitted @ self.design
        value = float(self.is_event @ log_expected - shapes @ np.log(rates))
        return Point(x, value, (self.is_event - fitted) @ self.design, hessian)
