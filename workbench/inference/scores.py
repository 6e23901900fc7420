"""How well predicted risks match binary outcomes. A row may hold several events and non-events."""

from dataclasses import dataclass

import numpy as np
from scipy.special import xlog1py, xlogy

from workbench.arrays import Array
from workbench.density.model import Outcome


@dataclass(frozen=True, eq=False)
class Tally:
    events: Array
    others: Array

    @classmethod
    def of(cls, outcome: Outcome, weights: Array | None = None) -> "Tally":
        events, others = outcome.values, (1 if outcome.trials is None else outcome.trials) - outcome.values
        return cls(events, others) if weights is None else cls(events * weights, others * weights)

    @property
    def total(self) -> float:
        return float(self.events.sum() + self.others.sum())


def risks(outcome: Outcome, means: Array) -> Array:
    return means if outcome.trials is None else means / np.maximum(outcome.trials, 1)


def brier(risk: Array, tally: Tally) -> float:
    return float((1 - risk) ** 2 @ tally.events + risk**2 @ tally.others) / tally.total


def cross_entropy(risk: Array, tally: Tally) -> float:
    return -float(xlogy(tally.events, risk).sum() + xlog1py(tally.others, -risk).sum()) / tally.total


def by_risk(risk: Array, tally: Tally) -> tuple[Array, Array, Array]:
    """The distinct risks in ascending order, with the events and the others at each."""
    order = np.argsort(risk)
    ranked = risk[order]
    # Equal rows can differ in their last digits, by where they fall in a matrix product.
    starts = np.flatnonzero(np.append(True, np.diff(ranked) > 1e-12 * ranked[1:]))
    events, others = tally.events[order], tally.others[order]
    return ranked[starts], np.add.reduceat(events, starts, axis=-1), np.add.reduceat(others, starts, axis=-1)


def auc(risk: Array, tally: Tally) -> float:
    """The chance that an event has a higher risk than a non-event, a tie counting half."""
    _, events, others = by_risk(risk, tally)
    return float(np.float64(events @ (np.cumsum(others) - others / 2)) / (float(events.sum()) * float(others.sum())))
