"""How well predicted risks p match binary outcomes y.

    Brier's score    the mean of (y − p)²
    cross-entropy    the mean of −y log p − (1 − y) log(1 − p)
    AUC              P(an event has a higher risk than a non-event) + ½ P(they tie), which is Mann and Whitney's U
    calibration      the intercept and the slope of the logistic regression of y on logit p (Cox, 1958)

A row may hold several events and non-events, as a binomial or a weighted row does. The bootstrap scores many sets of
risks at once, so several functions take a matrix with one set in each of its rows.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from workbench.common.arrays import Array
from workbench.likelihood.model import CompiledModel, Outcome
from workbench.likelihood.rowwise.special import sigmoid
from workbench.likelihood.term import weighted
from workbench.optimize.batched_newton import batched_newton

_TIED = 1e-12  # a relative difference of risks
_MANY_ROWS = 100_000  # beyond which the AUC is worth a quicker sort
_NOISY_BITS = 11  # that sort drops so many last bits of a risk and reuses the next, to tie about as `_TIED` does
_SAME_ROW_DECIMALS = 10  # to which the logarithms of like rows' fitted risks agree
_LEAST_RISK = 1e-16  # keeps the log odds finite
_NEARLY_CALIBRATED = 0.7  # the log of expected over observed events
_LINE_CONVERGED = 3e-4  # a step of a calibration line, in log odds
_MOST_LINE_STEPS = 40
_COLLINEAR = 1e-10  # the variance of x, as a share of its mean square


@dataclass(frozen=True, eq=False)
class EventCounts:
    """The number of events in each row, and the number of non-events."""

    events: Array
    non_events: Array

    @classmethod
    def of(cls, outcome: Outcome, weights: Array | None = None) -> "EventCounts":
        """Return the counts of a Bernoulli or binomial outcome. Each row of a matrix of weights gives one set."""
        events = outcome.values
        if outcome.trials is not None:
            others = outcome.trials - events
        elif events.dtype.kind == "i":  # a byte for each row, since a large table's memory is slow to claim
            others = (events == 0).view(np.int8)
        else:
            others = 1 - events
        if weights is None:
            return cls(events, others)
        return cls(events * weights, others * weights)

    @property
    def total(self) -> Any:
        """Return the number of trials, or an array with that of each tally."""
        return self.events.sum(axis=-1) + self.non_events.sum(axis=-1)


class RiskTable(NamedTuple):
    """The distinct risks in ascending order, with the number of events and of non-events at each."""

    risks: Array
    events: Array
    non_events: Array


def risks(outcome: Outcome, means: Array) -> Array:
    """Return the risk of each trial, given the expected number of events in each row."""
    return means if outcome.trials is None else means / np.maximum(outcome.trials, 1)


def fitted_risks(model: CompiledModel, x: Array) -> tuple[Array, EventCounts]:
    """Return the risks of a model's one binary outcome, with what came of each. They are its rows', if it has those."""
    if known := model.kind.sums_of_checks:
        expected, events, non_events = known.by_risk[:, known.by_risk[1:].any(axis=0)]
        return expected / (events + non_events), EventCounts(events, non_events)
    (outcome,) = model.outcomes
    assert outcome.mean
    return risks(outcome, outcome.mean.rows(x)), EventCounts.of(outcome, model.units.weights)


def brier(risk: Array, tally: EventCounts) -> Any:
    """Return Brier's score of one set of risks, or an array with that of each row of risks."""
    return (np.vecdot((1 - risk) ** 2, tally.events) + np.vecdot(risk**2, tally.non_events)) / tally.total


def cross_entropy(risk: Array, tally: EventCounts) -> float:
    """Return minus the mean log probability that the risks gave to what happened."""
    loglik = weighted(np.log(risk), tally.events).sum() + weighted(np.log1p(-risk), tally.non_events).sum()
    return -float(loglik / tally.total)


# Discrimination.


def by_risk(risk: Array, tally: EventCounts) -> RiskTable:
    """Return the tally summed over rows of equal risk."""
    order = np.argsort(risk)
    ascending = risk[order]
    starts = np.flatnonzero(_starts_a_run(ascending))
    events = np.add.reduceat(tally.events[order], starts)
    others = np.add.reduceat(tally.non_events[order], starts)
    return RiskTable(ascending[starts], events, others)


def _starts_a_run(ascending: Array) -> Array:
    """Return where each run of equal risks starts. Like rows may differ by rounding, in a matrix product."""
    is_start = np.ones(ascending.shape, bool)
    is_start[..., 1:] = np.diff(ascending) > _TIED * ascending[..., 1:]
    return is_start


def auc(risk: Array, tally: EventCounts) -> float:
    """Return the chance that an event has a higher risk than a non-event, a tie counting half."""
    if len(risk) > _MANY_ROWS and _has_one_trial_in_each_row(tally):
        return _auc_of_single_trials(risk, tally.events)
    (of_each_set,) = aucs(risk[None], [EventCounts(tally.events[None], tally.non_events[None])])
    return float(of_each_set[0])


def _has_one_trial_in_each_row(tally: EventCounts) -> bool:
    if tally.events.dtype.kind != "i" or tally.total != len(tally.events):
        return False
    return bool((tally.events != tally.non_events).all())


def _auc_of_single_trials(risk: Array, events: Array) -> float:
    """Return the AUC from the sum of the events' ranks.

    Sorting values is several times quicker than sorting indices. So each risk's bits are read as an integer, which
    keeps their order, and the last bit is made to mark an event.
    """
    keys = risk.view(np.int64) >> _NOISY_BITS
    keys &= ~1
    keys |= events
    keys.sort()
    event_ranks = np.flatnonzero(keys.astype(np.uint8) & 1)
    # Among equal risks the non-events sort first, so the ranks count every tied pair in full.
    first_tied_events = event_ranks[keys[event_ranks - 1] == keys[event_ranks] - 1]
    tied_others = first_tied_events - np.searchsorted(keys, keys[first_tied_events] - 1)
    tied_events = np.searchsorted(keys, keys[first_tied_events], "right") - first_tied_events
    tied_pairs = tied_others @ tied_events.astype(float)
    count = len(event_ranks)
    concordant_pairs = event_ranks.sum() - count * (count - 1) / 2 - tied_pairs / 2
    return float(concordant_pairs / np.float64(count * (len(keys) - count)))


def aucs(risk: Array, tallies: list[EventCounts]) -> list[Array]:
    """Return, for each tally, the AUC of each row of risks. Each tally has the shape of `risk`. They share a sort."""
    # The sets of risks are each sorted, and then laid end to end.
    set_offsets = risk.shape[1] * np.arange(len(risk))
    order = (np.argsort(risk) + set_offsets[:, None]).ravel()
    run_starts = np.flatnonzero(_starts_a_run(risk.ravel()[order].reshape(risk.shape)))
    first_run_of_set = np.searchsorted(run_starts, set_offsets)
    by_tally = []
    for tally in tallies:
        events = tally.events.ravel()[order] * 1.0
        others = tally.non_events.ravel()[order] * 1.0
        if len(run_starts) < len(order):
            events = np.add.reduceat(events, run_starts)
            others = np.add.reduceat(others, run_starts)
        events_in_set = np.add.reduceat(events, first_run_of_set)
        others_in_set = np.add.reduceat(others, first_run_of_set)
        # The running sum of non-events takes in the earlier sets too, whose pairs are then taken off.
        pairs = np.add.reduceat(events * (np.cumsum(others) - others / 2), first_run_of_set)
        pairs_with_earlier_sets = events_in_set * (np.cumsum(others_in_set) - others_in_set)
        by_tally.append((pairs - pairs_with_earlier_sets) / (events_in_set * others_in_set))
    return by_tally


def left_out_auc(risk: Array, fitted: Array, tally: EventCounts) -> float:
    """Return the AUC of leave-one-out risks, with rows that have the same `fitted` risk kept tied.

    Leaving out an event always ranks it below the rows that are like it, which would bias the AUC downward.
    """
    _, group_of_row = np.unique(np.round(np.log(fitted), _SAME_ROW_DECIMALS), return_inverse=True)
    all_pairs = tally.events.sum() * tally.non_events.sum()
    pairs_in_group = np.bincount(group_of_row, tally.events) * np.bincount(group_of_row, tally.non_events)
    area = auc(risk, tally)
    for group in np.flatnonzero(pairs_in_group):
        rows = group_of_row == group
        area_in_group = auc(risk[rows], EventCounts(tally.events[rows], tally.non_events[rows]))
        area += (0.5 - area_in_group) * pairs_in_group[group] / all_pairs
    return area


# Calibration.


def calibration_slopes(risk: Array, tally: EventCounts) -> Array:
    """Return the calibration slope of each row of risks: 1 if they are spread as they should be, less if too widely."""
    risk = np.clip(risk, _LEAST_RISK, 1 - _LEAST_RISK)
    return logistic_lines(np.log(risk / (1 - risk)), tally)[:, 1]


def logistic_lines(x: Array, tally: EventCounts, *, unit_slope: bool = False) -> Array:
    """Return the logistic regression of the outcomes on each row of x.

    Parameters
    ----------
    x
        A matrix of predictors, usually log odds, with a row for each regression.
    unit_slope
        Whether x is an offset, so that only the intercept is fitted.

    Returns
    -------
    Array
        An intercept and a slope in each row. Both are NaN where there is no finite estimate.
    """
    trials = np.broadcast_to(tally.events + tally.non_events, x.shape)
    sufficient = np.column_stack(np.broadcast_arrays(tally.events.sum(axis=-1), np.vecdot(tally.events, x)))
    squares = x * x
    free = 1 if unit_slope else 2

    def derivatives(rows: Array | slice, lines: Array) -> tuple[float, Array, Array]:
        predictor = x[rows]
        p = sigmoid(lines[:, :1] + (predictor if unit_slope else lines[:, 1:] * predictor))
        expected = trials[rows] * p
        score = sufficient[rows] - np.column_stack([expected.sum(axis=1), np.vecdot(expected, predictor)])
        variance = expected * (1 - p)
        cross = np.vecdot(variance, predictor)
        information = np.array([[variance.sum(axis=1), cross], [cross, np.vecdot(variance, squares[rows])]]).T
        # The log-likelihood is not wanted, and its logarithms would cost more than all the rest.
        return 0.0, score[:, :free], information[:, :free, :free]

    start = _starting_lines(x, tally, trials, unit_slope)
    fit = batched_newton(
        derivatives, start, _step_sizes, tolerance=_LINE_CONVERGED, steps=_MOST_LINE_STEPS, longest=1.0
    )
    lines = np.column_stack([fit.x, np.ones(len(x))]) if unit_slope else fit.x
    return np.where(fit.converged[:, None], lines, np.nan)


def _starting_lines(x: Array, tally: EventCounts, trials: Array, unit_slope: bool) -> Array:
    """Return a start for each regression: an intercept, and a slope unless that is fixed."""
    events = tally.events.sum(axis=-1)
    others = tally.non_events.sum(axis=-1)
    expected_events = np.vecdot(sigmoid(x), trials)
    if unit_slope:  # the log of the observed odds over the expected
        return np.asarray(np.log(events / others * np.vecdot(sigmoid(-x), trials) / expected_events)[:, None])
    # Risks that are about right overall start from their own line, which saves most of the steps. Others start flat.
    is_near = np.abs(np.log(expected_events / events)) < _NEARLY_CALIBRATED
    return np.column_stack([np.where(is_near, 0.0, np.log(events / others)), is_near.astype(float)])


def _step_sizes(step: Array, information: Array) -> Array:
    """Return each step's change in the slope plus its change in the mean log odds, or NaN where x does not vary."""
    if step.shape[1] == 1:
        return np.where(information[:, 0, 0] > 0, np.abs(step[:, 0]), np.nan)
    (sum_w, sum_wx), (_, sum_wxx) = information.T  # w is each row's binomial variance
    sizes = np.abs(step[:, 1]) + np.abs(step[:, 0] + step[:, 1] * sum_wx / sum_w)
    return np.where(sum_w * sum_wxx - sum_wx * sum_wx > _COLLINEAR * sum_w * sum_wxx, sizes, np.nan)
