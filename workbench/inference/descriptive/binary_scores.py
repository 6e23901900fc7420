"""How well predicted risks match binary outcomes. A row may hold several events and non-events."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from workbench.common.arrays import Array
from workbench.likelihood.model import Outcome
from workbench.likelihood.rowwise.special import sigmoid
from workbench.likelihood.term import weighted
from workbench.optimize.batched_newton import batched_newton

_NEAR_THE_MARK = 0.7  # the log of expected over observed events
_SETTLED = 3e-4  # a step of a line, in log odds
_COLLINEAR = 1e-10  # the variance of x, as a share of its mean square
_TIED = 1e-12  # a relative difference of risks
_LEAST_RISK = 1e-16  # keeps the log odds finite


@dataclass(frozen=True, eq=False)
class Tally:
    events: Array
    others: Array

    @classmethod
    def of(cls, outcome: Outcome, weights: Array | None = None) -> "Tally":
        events = outcome.values
        if outcome.trials is None:  # a byte for each row, since a large table's memory is slow to claim
            others = (events == 0).view(np.int8) if events.dtype.kind == "i" else 1 - events
        else:
            others = outcome.trials - events
        return cls(events, others) if weights is None else cls(events * weights, others * weights)

    @property
    def total(self) -> Any:
        return self.events.sum(axis=-1) + self.others.sum(axis=-1)


def risks(outcome: Outcome, means: Array) -> Array:
    return means if outcome.trials is None else means / np.maximum(outcome.trials, 1)


def brier(risk: Array, tally: Tally) -> Any:
    """Of one set of risks, or of each row of them."""
    return (np.vecdot((1 - risk) ** 2, tally.events) + np.vecdot(risk**2, tally.others)) / tally.total


def cross_entropy(risk: Array, tally: Tally) -> float:
    return -float(
        (weighted(np.log(risk), tally.events).sum() + weighted(np.log1p(-risk), tally.others).sum()) / tally.total
    )


def _ties(ranked: Array) -> Array:
    """Where each run of equal risks starts. Equal rows can differ in the last digit, by their place in a product."""
    starts = np.ones(ranked.shape, bool)
    starts[..., 1:] = np.diff(ranked) > _TIED * ranked[..., 1:]
    return starts


def by_risk(risk: Array, tally: Tally) -> tuple[Array, Array, Array]:
    """The distinct risks in ascending order, with the events and the others at each."""
    order = np.argsort(risk)
    starts = np.flatnonzero(_ties(ranked := risk[order]))
    return ranked[starts], np.add.reduceat(tally.events[order], starts), np.add.reduceat(tally.others[order], starts)


def auc(risk: Array, tally: Tally) -> float:
    """The chance that an event has a higher risk than a non-event, a tie counting half."""
    if (
        len(risk) > 100_000
        and tally.events.dtype.kind == "i"
        and tally.total == len(risk)
        and (tally.events != tally.others).all()
    ):
        return _auc_of_single_rows(risk, tally.events)
    return float(aucs(risk[None], [Tally(tally.events[None], tally.others[None])])[0][0])


def _auc_of_single_rows(risk: Array, events: Array) -> float:
    """Sorting values is several times quicker than sorting indices, so each key's last bit marks an event."""
    keys = risk.view(np.int64) >> 11
    keys &= ~1
    keys |= events
    keys.sort()
    places = np.flatnonzero(keys.astype(np.uint8) & 1)
    # Among equal risks the non-events sort first, so every tie has so far counted in full.
    tied = places[keys[places - 1] == keys[places] - 1]
    ties = (tied - np.searchsorted(keys, keys[tied] - 1)) @ (np.searchsorted(keys, keys[tied], "right") - tied * 1.0)
    count = len(places)
    return float((places.sum() - count * (count - 1) / 2 - ties / 2) / np.float64(count * (len(keys) - count)))


def aucs(risk: Array, tallies: list[Tally]) -> list[Array]:
    """Of each row of risks, under each tally. One sort serves them all."""
    order = (np.argsort(risk) + risk.shape[1] * np.arange(len(risk))[:, None]).ravel()
    starts = np.flatnonzero(_ties(risk.ravel()[order].reshape(risk.shape)))
    firsts, found = np.searchsorted(starts, risk.shape[1] * np.arange(len(risk))), []
    for tally in tallies:
        events, others = (counts.ravel()[order] * 1.0 for counts in (tally.events, tally.others))
        if len(starts) < len(order):
            events, others = np.add.reduceat(events, starts), np.add.reduceat(others, starts)
        all_events, all_others = np.add.reduceat(events, firsts), np.add.reduceat(others, firsts)
        pairs = np.add.reduceat(events * (np.cumsum(others) - others / 2), firsts)
        found.append((pairs - all_events * (np.cumsum(all_others) - all_others)) / (all_events * all_others))
    return found


def left_out_auc(risk: Array, fitted: Array, tally: Tally) -> float:
    """Of leave-one-out risks. Like rows stay tied, since leaving out an event always ranks it below its twins."""
    groups, pairs = (
        np.unique(np.round(np.log(fitted), 10), return_inverse=True)[1],
        tally.events.sum() * tally.others.sum(),
    )
    within = np.bincount(groups, tally.events) * np.bincount(groups, tally.others)
    found = auc(risk, tally)
    for group in np.flatnonzero(within):
        rows = groups == group
        found += (0.5 - auc(risk[rows], Tally(tally.events[rows], tally.others[rows]))) * within[group] / pairs
    return found


def logistic_lines(x: Array, tally: Tally, *, unit_slope: bool = False) -> Array:
    """For each row of x, the intercept and slope of the outcomes' logistic regression on it; NaN if there are none.

    With `unit_slope`, x is an offset and only the intercept is fitted.
    """
    sizes = np.broadcast_to(tally.events + tally.others, x.shape)
    events, others = tally.events.sum(axis=-1), tally.others.sum(axis=-1)
    observed = np.column_stack(np.broadcast_arrays(events, np.vecdot(tally.events, x)))
    squares, claimed, free = x * x, np.vecdot(sigmoid(x), sizes), 1 if unit_slope else 2

    def derivatives(rows: Array | slice, line: Array) -> tuple[float, Array, Array]:
        own = x[rows]
        p = sigmoid(line[:, :1] + (own if unit_slope else line[:, 1:] * own))
        expected = sizes[rows] * p
        variance = expected * (1 - p)
        a, b, c = variance.sum(axis=1), np.vecdot(variance, own), np.vecdot(variance, squares[rows])
        score = observed[rows] - np.column_stack([expected.sum(axis=1), np.vecdot(expected, own)])
        # The log-likelihood is not wanted, and its logarithms would cost more than all the rest.
        return 0.0, score[:, :free], np.array([[a, b], [b, c]]).T[:, :free, :free]

    if unit_slope:
        start = np.log(events / others * np.vecdot(sigmoid(-x), sizes) / claimed)[:, None]
    else:  # from the line that the risks claim if they are near the mark overall, which saves most of the steps
        is_near = np.abs(np.log(claimed / events)) < _NEAR_THE_MARK
        start = np.column_stack([np.where(is_near, 0.0, np.log(events / others)), 1.0 * is_near])
    found = batched_newton(derivatives, start, _line_moves, tolerance=_SETTLED, steps=40, longest=1.0)
    lines = np.column_stack([found.x, np.ones(len(x))]) if unit_slope else found.x
    return np.where(found.settled[:, None], lines, np.nan)


def _line_moves(step: Array, information: Array) -> Array:
    """The change in the slope plus that in the mean log odds; NaN where x does not vary."""
    if step.shape[1] == 1:
        return np.where(information[:, 0, 0] > 0, np.abs(step[:, 0]), np.nan)
    (a, b), (_, c) = information.T
    moves = np.abs(step[:, 1]) + np.abs(step[:, 0] + step[:, 1] * b / a)
    return np.where(a * c - b * b > _COLLINEAR * a * c, moves, np.nan)


def calibration_slopes(risk: Array, tally: Tally) -> Array:
    """1 where the risks are as spread out as they should be, and less where they are too extreme."""
    risk = np.clip(risk, _LEAST_RISK, 1 - _LEAST_RISK)
    return logistic_lines(np.log(risk / (1 - risk)), tally)[:, 1]
