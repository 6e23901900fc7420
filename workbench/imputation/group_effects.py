"""The latest draw of each group's effect on the outcome, and what its density says of a change in that."""

from dataclasses import dataclass, replace
from typing import Protocol, Self

import numpy as np
from scipy.special import gammaln, softmax

from workbench.common.arrays import Array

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
    def drawn(cls, events: Array, expected: Array, rng: np.random.Generator) -> "Frailties":
        """Draw their variance and then themselves, given each group's events and those expected at a frailty of 1."""
        counts, groups_with_count = np.unique(events, return_counts=True)
        log_posterior = -(_FRAILTY_SPREADS**2) / 2
        for i, shape in enumerate(_FRAILTY_SPREADS**-2):  # given which the events are negative binomial
            log_posterior[i] += groups_with_count @ (gammaln(shape + counts) - gammaln(shape) - counts * np.log(shape))
            log_posterior[i] -= (shape + events) @ np.log1p(expected / shape)
        shape = rng.choice(_FRAILTY_SPREADS, p=softmax(log_posterior)) ** -2
        frailties = rng.standard_gamma(shape + events) / (shape + expected)
        return cls(shape, np.log(np.maximum(frailties, np.finfo(float).eps)))

    def log_ratio(self, groups: Array, changes: Array) -> Array:
        return np.asarray(self.shape * (changes - np.exp(self.logs[groups]) * np.expm1(changes)))

    def moved(self, groups: Array, changes: Array) -> Self:
        return replace(self, logs=self.logs + np.bincount(groups, changes, len(self.logs)))
