"""How fixed predictions do on rows that had no part in the fit. The intervals reflect only those rows' sampling error.

Risks get the AUC, with the standard error of DeLong, DeLong and Clarke-Pearson (1988); the Brier and log scores; and
the calibration slope and intercept, from a logistic regression of the outcomes on the predicted log odds (Cox, 1958).
Other means get the least-squares line of the outcomes on them. A risk by some time is scored like any other, with the
rows weighted by the inverse of their probability of being uncensored (Graf and others, 1999).
"""

from dataclasses import dataclass, fields, replace
from typing import NamedTuple, Self

import numpy as np
from scipy.special import expit, log_expit, logit

from workbench.common.arrays import Array
from workbench.common.confidence import critical_z
from workbench.common.errors import InputError
from workbench.diagnostics.performance.risk_curves import RankedRisks, calibration_curve, decision_curves, roc_curve
from workbench.inference.descriptive.binary_scores import EventCounts, auc, logistic_lines
from workbench.inference.descriptive.time_to_event import KaplanMeier, concordance, concordance_error
from workbench.inference.mle.estimates import shifted_within
from workbench.likelihood.model import Range
from workbench.likelihood.partial.follow_up import FollowUp
from workbench.likelihood.sampling_units import SamplingUnits
from workbench.results.records.base import Interval, extended, none_if_nan, updated
from workbench.results.records.cohort_scores import CohortCurves, CohortScores
from workbench.results.records.report_data import Agreement

_GROUPS = 10
_NEAREST = 1e-15  # to 0 or 1, of a risk
_LARGEST_LOG_ODDS = 1e6
_ALIKE = 1e-10  # predictions that differ by less than this share of their size have no slope
_NO_GAP = 1e-6  # standard errors; a smaller gap between the means is rounding
_UNIT_INTERVAL = (0.0, 1.0)
_FREE_OF_PREVALENCE = ("auc", "calibration_slope")


@dataclass(frozen=True, eq=False)
class Cohort:
    """The outcomes of some rows and what was predicted of them. Each array has a value for each row."""

    outcomes: Array
    weights: Array | None = None
    means: Array | None = None  # of a binary outcome or a time, the risks
    trials: Array | None = None  # only a binary outcome has them
    log_odds: Array | None = None  # of the risks, where they are known more exactly
    log_densities: Array | None = None  # of any other outcome
    is_event: Array | None = None  # only a time has this and the rest
    ranking: Array | None = None  # higher where the event should come sooner
    entries: Array | None = None
    strata: Array | None = None
    is_competing: Array | None = None

    @property
    def units(self) -> SamplingUnits:
        return SamplingUnits(len(self.outcomes), self.weights)

    @property
    def arrays(self) -> dict[str, Array]:
        """Return the arrays that it has, by name."""
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        return {name: array for name, array in values.items() if array is not None}

    def take(self, rows: Array) -> Self:
        """Return the cohort of these rows alone."""
        return replace(self, **{name: array[rows] for name, array in self.arrays.items()})


class _Score(NamedTuple):
    value: float
    se: float = np.nan  # NaN where it gets no interval
    limits: Range | None = None


def cohort_scores(cohort: Cohort, confidence_level: float, case_control: bool) -> CohortScores:
    """Return the scores of any outcome but a time.

    Under `case_control`, the scores that depend on the share of events are null.
    """
    if cohort.trials is not None and cohort.means is not None:
        return _binary_scores(cohort, confidence_level, case_control)
    assert cohort.log_densities is not None
    z, units = critical_z(confidence_level), cohort.units
    log_score = _mean(cohort.log_densities, units.counts)
    record = CohortScores(
        n=round(units.sample_size),
        log_score=log_score.value,
        intervals=_intervals({"log_score": log_score}, z),
        level=confidence_level,
        curves=CohortCurves(),
    )
    if cohort.means is None:
        return record
    gap = _mean(cohort.outcomes - cohort.means, units.counts)
    if not abs(gap.value) > _NO_GAP * gap.se:
        gap = _Score(0.0, gap.se)
    slope = _least_squares_slope(cohort.outcomes, cohort.means, units)
    return updated(
        record,
        mean_observed=none_if_nan(units.mean(cohort.outcomes)),
        mean_predicted=none_if_nan(units.mean(cohort.means)),
        mean_gap=none_if_nan(gap.value),
        mean_slope=none_if_nan(slope.value),
        intervals=record.intervals | _intervals({"mean_gap": gap, "mean_slope": slope}, z),
        curves=CohortCurves(groups=_by_groups(cohort.outcomes, cohort.means, units.counts, z, is_risk=False)),
    )


def time_scores(cohort: Cohort, confidence_level: float, time: float | None) -> CohortScores:
    """Return the concordance and the log score of times to an event and, given a time, the scores of the risks by then.

    Raises
    ------
    InputError
        If no row is followed up to that time.
    """
    assert cohort.is_event is not None and cohort.ranking is not None
    units = cohort.units
    strata = None if cohort.strata is None else cohort.strata.astype(int)
    is_competing = None if cohort.is_competing is None else cohort.is_competing > 0
    follow_up = FollowUp(cohort.outcomes, cohort.is_event > 0, cohort.entries, strata, units.counts, is_competing)
    if time is not None and cohort.means is not None:
        scores = _scores_by_time(follow_up, cohort.means, units, time, confidence_level)
    else:
        scores = CohortScores(n=0, log_score=None, level=confidence_level)
    # The log score is that of the times themselves, and not of the risks.
    log_score = _Score(np.nan) if cohort.log_densities is None else _mean(cohort.log_densities, units.counts)
    intervals = {name: ends for name, ends in scores.intervals.items() if name != "log_score"}
    ranked = _Score(np.nan)
    if follow_up.events:
        error = concordance_error(follow_up, cohort.ranking)
        ranked = _Score(concordance(follow_up, cohort.ranking), error, _UNIT_INTERVAL)
    intervals |= _intervals({"log_score": log_score, "concordance": ranked}, critical_z(confidence_level))
    return updated(
        scores,
        n=round(units.sample_size),
        follow_up_events=round(follow_up.events),
        log_score=none_if_nan(log_score.value),
        concordance=none_if_nan(ranked.value),
        intervals=intervals,
    )


def _scores_by_time(
    follow_up: FollowUp, risks: Array, units: SamplingUnits, time: float, confidence_level: float
) -> CohortScores:
    """Score the risks on the rows whose fate by then is known. Each stands for those like it who were censored."""
    has_event = follow_up.is_event & (follow_up.stop <= time)
    is_event_free = (follow_up.stop >= time) & ~has_event
    if not is_event_free.any():
        raise InputError(
            f"No row is followed up to time {time:g}, so the risk by then cannot be checked. Choose an earlier --time."
        )
    # A row that has had a competing event is known never to have the event, and was not censored.
    to_any_event = follow_up.of_any_event
    is_known = to_any_event.is_event | is_event_free
    censoring = KaplanMeier.of_censoring(to_any_event)
    inverse_chances = 1 / censoring.at(np.minimum(follow_up.stop, time)[is_known], just_before=True)
    # Uneven weights are worth fewer rows. These add up to Kish's effective sample size, which the intervals then use.
    counts = units.counts[is_known]
    weights = counts * inverse_chances * (counts @ inverse_chances) / (counts @ inverse_chances**2)
    known = Cohort(has_event[is_known] * 1.0, weights, means=risks[is_known], trials=np.ones(len(weights)))
    return extended(
        _binary_scores(known, confidence_level, case_control=False),
        time=float(time),
        events=round(units.counts[has_event].sum()),
        mean_predicted=units.mean(risks),  # every row has a prediction, so this needs no weights for censoring
    )


def _binary_scores(cohort: Cohort, confidence_level: float, case_control: bool) -> CohortScores:
    assert cohort.means is not None and cohort.trials is not None
    z, counts = critical_z(confidence_level), cohort.units.counts
    tally = EventCounts(counts * cohort.outcomes, counts * (cohort.trials - cohort.outcomes))
    risk = np.clip(cohort.means, _NEAREST, 1 - _NEAREST)
    if cohort.log_odds is None:
        log_odds = logit(risk)
    else:
        log_odds = np.clip(cohort.log_odds, -_LARGEST_LOG_ODDS, _LARGEST_LOG_ODDS)
    scores = _scores_of_log_odds(log_odds, tally)
    curves = _risk_curves(risk, tally, z)
    if case_control:
        scores = {name: score if name in _FREE_OF_PREVALENCE else _Score(np.nan) for name, score in scores.items()}
        curves = CohortCurves(roc=curves.roc)
    return CohortScores(
        n=round(tally.total),
        events=round(tally.events.sum()),
        log_score=scores["log_score"].value,
        auc=scores["auc"].value,
        brier=scores["brier"].value,
        calibration_slope=scores["calibration_slope"].value,
        calibration_intercept=scores["calibration_intercept"].value,
        mean_observed=scores["mean_observed"].value,
        mean_predicted=scores["mean_predicted"].value,
        intervals=_intervals(scores, z),
        level=confidence_level,
        curves=curves,
    )


def _intervals(scores: dict[str, _Score], z: float) -> dict[str, Interval]:
    """Return the Wald interval of each score that has a standard error."""
    intervals = {}
    for name, score in scores.items():
        if score.se > 0:
            low, high = shifted_within(score.limits, np.array(score.value), np.array([-z, z]) * score.se)
            intervals[name] = (none_if_nan(low), none_if_nan(high))
    return intervals


def _mean(values: Array, counts: Array, limits: Range | None = None) -> _Score:
    """Return the mean of values that each occur so many times. One that never occurs may be infinite."""
    occurs = counts > 0
    values, counts = values[occurs], counts[occurs]
    mean = np.average(values, weights=counts)
    se = np.sqrt(np.average((values - mean) ** 2, weights=counts) / (counts.sum() - 1))
    return _Score(float(mean), float(se), limits)


def _least_squares_slope(y: Array, means: Array, units: SamplingUnits) -> _Score:
    """Return the slope of the outcomes on their predictions, with its robust standard error."""
    if not np.ptp(means) > _ALIKE * np.abs(means).max():
        return _Score(np.nan)
    counts = units.counts
    centred = means - units.mean(means)
    squares = counts @ centred**2
    slope = counts @ (centred * y) / squares
    residuals = y - units.mean(y) - slope * centred
    return _Score(float(slope), float(np.sqrt(counts @ (centred * residuals) ** 2) / squares))


def _scores_of_log_odds(eta: Array, tally: EventCounts) -> dict[str, _Score]:
    risk = expit(eta)
    sizes = tally.events + tally.non_events
    events_then_non_events = np.append(tally.events, tally.non_events)
    ranking = np.exp(np.arcsinh(eta))  # in the risks' order, and positive, and still apart where those round to 1

    def variances(log_odds: Array) -> Array:
        return np.asarray(sizes * expit(log_odds) * expit(-log_odds))

    intercept, slope = logistic_lines(eta[None], tally)[0]
    on_line = variances(intercept + slope * eta)
    slope_information = on_line @ (eta - on_line @ eta / on_line.sum()) ** 2
    shift = logistic_lines(eta[None], tally, unit_slope=True)[0, 0]
    return {
        "log_score": _mean(log_expit(np.append(eta, -eta)), events_then_non_events),
        "auc": _Score(auc(ranking, tally), _delong_error(RankedRisks.of(ranking, tally)), _UNIT_INTERVAL),
        "brier": _mean(np.append((1 - risk) ** 2, risk**2), events_then_non_events, _UNIT_INTERVAL),
        "calibration_slope": _Score(slope, slope_information**-0.5),
        "calibration_intercept": _Score(shift, variances(shift + eta).sum() ** -0.5),
        "mean_observed": _Score(tally.events.sum() / tally.total),
        "mean_predicted": _Score(np.average(risk, weights=sizes)),
    }


def _delong_error(ranked: RankedRisks) -> float:
    """Return the AUC's standard error, from how each event ranks among the non-events, and the reverse."""
    if not ranked.has_both_outcomes:
        return np.nan

    def error_of_mean_rank(counts: Array, among: Array) -> float:
        return _mean((np.cumsum(among) - among / 2) / among.sum(), counts).se

    of_events = error_of_mean_rank(ranked.events, among=ranked.non_events)
    of_non_events = error_of_mean_rank(ranked.non_events, among=ranked.events)
    return float(np.linalg.norm([of_events, of_non_events]))


def _risk_curves(risk: Array, tally: EventCounts, z: float) -> CohortCurves:
    is_event = np.repeat([1.0, 0.0], len(risk))
    groups = _by_groups(is_event, np.tile(risk, 2), np.append(tally.events, tally.non_events), z, is_risk=True)
    ranked = RankedRisks.of(risk, tally)
    if not ranked.has_both_outcomes:
        return CohortCurves(groups=groups)
    net_benefit, treat_all = decision_curves(ranked)
    smooth = calibration_curve(ranked) if len(ranked.risks) > _GROUPS else None
    return CohortCurves(
        groups=groups, roc=roc_curve(ranked), calibration=smooth, net_benefit=net_benefit, treat_all=treat_all
    )


def _by_groups(y: Array, means: Array, counts: Array, z: float, is_risk: bool) -> Agreement:
    """Return the observed and expected means in up to ten groups of similar predictions."""
    occurs = counts > 0
    y, means, counts = (values[occurs] for values in (y, means, counts))
    cuts = np.unique(means)[1:]
    if len(cuts) >= _GROUPS:
        cuts = np.quantile(means, np.arange(1, _GROUPS) / _GROUPS, method="inverted_cdf", weights=counts)
    group = np.unique(np.searchsorted(cuts, means, "right"), return_inverse=True)[1]
    sizes = np.bincount(group, counts)
    observed = np.bincount(group, counts * y) / sizes
    if is_risk:  # Wilson's interval
        centre = (sizes * observed + z**2 / 2) / (sizes + z**2)
        half_width = z * np.sqrt(sizes * observed * (1 - observed) + z**2 / 4) / (sizes + z**2)
    else:
        centre = observed
        half_width = z * np.sqrt(np.bincount(group, counts * (y - observed[group]) ** 2) / sizes / (sizes - 1))
    return Agreement(
        outcome="",
        labels=tuple(f"{size:,.0f}" for size in sizes),
        observed=tuple(observed),
        expected=tuple(np.bincount(group, counts * means) / sizes),
        low=tuple(centre - half_width),
        high=tuple(centre + half_width),
    )
