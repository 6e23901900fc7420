"""How fixed predictions do on rows that had no part in the fit. The intervals are of those rows' chance alone."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit, log_expit, logit

from workbench.common.arrays import Array
from workbench.common.confidence import critical_z
from workbench.common.errors import InputError
from workbench.diagnostics.performance.risk_curves import calibration_curve, decision_curves, roc_curve
from workbench.inference.descriptive.binary_scores import Tally, auc, by_risk, logistic_lines
from workbench.inference.descriptive.time_to_event import KaplanMeier, concordance
from workbench.inference.mle.estimates import within
from workbench.likelihood.model import Range
from workbench.likelihood.partial.follow_up import FollowUp
from workbench.results.records.base import extended, updated
from workbench.results.records.cohort_scores import CohortCurves, CohortScores
from workbench.results.records.report_data import Agreement

_GROUPS = 10
_NEAREST = 1e-15  # to 0 or 1, of a risk
_FURTHEST = 1e6  # log odds
_ALIKE = 1e-10  # predictions, as a share of their size
_NO_GAP = 1e-6  # standard errors
_SHARE = (0.0, 1.0)

type Scored = tuple[float, float, Range | None]  # a score, its standard error and its range


@dataclass(frozen=True, eq=False)
class Cohort:
    outcomes: Array
    frequencies: Array
    means: Array | None = None  # of a binary outcome, the risks
    trials: Array | None = None  # only a binary outcome has them
    log_odds: Array | None = None  # of the risks, where they are known more exactly
    log_densities: Array | None = None  # of any other outcome
    is_event: Array | None = None  # of a time, and likewise the rest
    ranking: Array | None = None
    entries: Array | None = None
    strata: Array | None = None


def cohort_scores(cohort: Cohort, level: float, case_control: bool) -> CohortScores:
    """Under `case_control`, only what does not depend on the share of events."""
    z, y, weights, means = critical_z(level), cohort.outcomes, cohort.frequencies, cohort.means
    fields: dict[str, Any] = {"n": round(weights.sum())}
    if cohort.trials is not None and means is not None:
        tally, risk = Tally(weights * y, weights * (cohort.trials - y)), np.clip(means, _NEAREST, 1 - _NEAREST)
        fields = {"n": round(tally.total), "events": round(tally.events.sum())}
        log_odds = logit(risk) if cohort.log_odds is None else np.clip(cohort.log_odds, -_FURTHEST, _FURTHEST)
        scores, curves = _of_risks(log_odds, tally), _risk_curves(risk, tally, z)
        if case_control:
            scores = {k: v if k in ("auc", "calibration_slope") else (np.nan, np.nan, None) for k, v in scores.items()}
            curves = CohortCurves(roc=curves.roc)
    else:
        assert cohort.log_densities is not None
        scores = {"log_score": _mean(cohort.log_densities, weights)} | _of_means(y, means, weights)
        curves = CohortCurves(groups=None if means is None else _by_groups(y, means, weights, z, False))
    ends = {
        name: tuple(within(limits, np.array(value), np.array([-z, z]) * se))
        for name, (value, se, limits) in scores.items()
        if se > 0
    }
    fields |= {name: value for name, (value, _, _) in scores.items()}
    return CohortScores(**fields, intervals=ends, level=level, curves=curves)


def time_scores(cohort: Cohort, level: float, time: float | None) -> CohortScores:
    """The risks are scored on the rows whose fate by then is known, each standing for those like it who were lost."""
    assert cohort.is_event is not None and cohort.ranking is not None
    stop, weights, strata = (
        cohort.outcomes,
        cohort.frequencies,
        None if cohort.strata is None else cohort.strata.astype(int),
    )
    follow_up, found = (
        FollowUp(stop, cohort.is_event > 0, cohort.entries, strata, weights),
        CohortScores(n=0, log_score=None, level=level),
    )
    if time is not None and cohort.means is not None:
        has_event, curve = follow_up.is_event & (stop <= time), KaplanMeier.of_censoring(follow_up)
        if not (is_free := (stop >= time) & ~has_event).any():
            raise InputError(
                f"No row is followed up to time {time:g}, so the risk by then "
                "cannot be checked. Choose an earlier --time."
            )
        known = has_event | is_free
        shares = 1 / curve.at(np.minimum(stop, time)[known], just_before=True)
        # Uneven weights are worth fewer rows, and the intervals are of that number.
        worth = weights[known] * shares * (weights[known] @ shares) / (weights[known] @ shares**2)
        found = cohort_scores(
            Cohort(has_event[known] * 1.0, worth, cohort.means[known], np.ones(len(worth))), level, False
        )
        # Every row has a prediction, so only the outcomes are weighted for censoring.
        found = extended(
            found,
            time=time,
            events=round(weights[has_event].sum()),
            mean_predicted=float(np.average(cohort.means, weights=weights)),
        )
    intervals = {name: ends for name, ends in found.intervals.items() if name != "log_score"}
    log_score, error, _ = (
        (np.nan, np.nan, None) if cohort.log_densities is None else _mean(cohort.log_densities, weights)
    )
    intervals |= {"log_score": tuple(log_score + critical_z(level) * error * np.array([-1, 1]))} if error > 0 else {}
    c = concordance(follow_up, cohort.ranking) if follow_up.events else np.nan
    return updated(
        found,
        n=round(weights.sum()),
        follow_up_events=round(follow_up.events),
        log_score=None if np.isnan(log_score) else log_score,
        concordance=None if np.isnan(c) else c,
        intervals=intervals,
    )


def _mean(values: Array, weights: Array, limits: Range | None = None) -> Scored:
    values, weights = values[weights > 0], weights[weights > 0]
    mean = np.average(values, weights=weights)
    return float(mean), float(np.sqrt(np.average((values - mean) ** 2, weights=weights) / (weights.sum() - 1))), limits


def _of_means(y: Array, means: Array | None, weights: Array) -> dict[str, Scored]:
    if means is None:
        return {}
    centred = means - np.average(means, weights=weights)
    squares = weights @ centred**2 if np.ptp(means) > _ALIKE * np.abs(means).max() else np.nan
    slope = weights @ (centred * y) / squares
    residuals = y - np.average(y, weights=weights) - slope * centred
    gap, error, _ = _mean(y - means, weights)
    return {
        "mean_observed": (np.average(y, weights=weights), np.nan, None),
        "mean_predicted": (np.average(means, weights=weights), np.nan, None),
        "mean_gap": (gap if abs(gap) > _NO_GAP * error else 0.0, error, None),
        "mean_slope": (slope, np.sqrt(weights @ (centred * residuals) ** 2) / squares, None),
    }


def _of_risks(eta: Array, tally: Tally) -> dict[str, Scored]:
    both, risk, sizes = np.append(tally.events, tally.others), expit(eta), tally.events + tally.others
    ranking = np.exp(np.arcsinh(eta))  # in the risks' order, and positive, and still apart where those round to 1
    intercept, slope = logistic_lines(eta[None], tally)[0]
    shift = logistic_lines(eta[None], tally, unit_slope=True)[0, 0]
    variances, at_shift = (sizes * expit(line) * expit(-line) for line in (intercept + slope * eta, shift + eta))
    return {
        "log_score": _mean(log_expit(np.append(eta, -eta)), both),
        "auc": (auc(ranking, tally), _delong_error(*by_risk(ranking, tally)[1:]), _SHARE),
        "brier": _mean(np.append((1 - risk) ** 2, risk**2), both, _SHARE),
        "calibration_slope": (slope, (variances @ (eta - variances @ eta / variances.sum()) ** 2) ** -0.5, None),
        "calibration_intercept": (shift, at_shift.sum() ** -0.5, None),
        "mean_observed": (tally.events.sum() / tally.total, np.nan, None),
        "mean_predicted": (np.average(risk, weights=sizes), np.nan, None),
    }


def _delong_error(events: Array, others: Array) -> float:
    """From how each event ranks among the others, and each of those among the events (DeLong and others, 1988)."""
    if not events.any() or not others.any():
        return np.nan
    pairs = ((others, events), (events, others))
    return float(np.linalg.norm([_mean((np.cumsum(a) - a / 2) / a.sum(), b)[1] for a, b in pairs]))


def _risk_curves(risk: Array, tally: Tally, z: float) -> CohortCurves:
    ranked, is_event = by_risk(risk, tally), np.repeat([1.0, 0.0], len(risk))
    groups = _by_groups(is_event, np.tile(risk, 2), np.append(tally.events, tally.others), z, True)
    if not tally.events.any() or not tally.others.any():
        return CohortCurves(groups=groups)
    net_benefit, treat_all = decision_curves(*ranked)
    smooth = calibration_curve(*ranked) if len(ranked[0]) > _GROUPS else None
    return CohortCurves(
        groups=groups, roc=roc_curve(*ranked), calibration=smooth, net_benefit=net_benefit, treat_all=treat_all
    )


def _by_groups(y: Array, means: Array, weights: Array, z: float, is_risk: bool) -> Agreement:
    """Up to ten groups of like predictions. A risk's interval is Wilson's."""
    y, means, weights = (values[weights > 0] for values in (y, means, weights))
    shares = np.arange(1, _GROUPS) / _GROUPS
    cuts = np.unique(means)[1:]
    cuts = cuts if len(cuts) < _GROUPS else np.quantile(means, shares, method="inverted_cdf", weights=weights)
    group = np.unique(np.searchsorted(cuts, means, "right"), return_inverse=True)[1]
    sizes = np.bincount(group, weights)
    observed, expected = (np.bincount(group, weights * values) / sizes for values in (y, means))
    centre, reach = (
        observed,
        z * np.sqrt(np.bincount(group, weights * (y - observed[group]) ** 2) / sizes / (sizes - 1)),
    )
    if is_risk:
        centre = (sizes * observed + z**2 / 2) / (sizes + z**2)
        reach = z * np.sqrt(sizes * observed * (1 - observed) + z**2 / 4) / (sizes + z**2)
    labels = tuple(f"{size:,.0f}" for size in sizes)
    return Agreement(
        outcome="",
        labels=labels,
        observed=tuple(observed),
        expected=tuple(expected),
        low=tuple(centre - reach),
        high=tuple(centre + reach),
    )
