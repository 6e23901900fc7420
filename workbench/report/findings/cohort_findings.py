"""The findings of `workbench validate`: how well a saved fit discriminates and is calibrated on other rows."""

from collections.abc import Iterator

import numpy as np

from workbench.common.words import counted, listing
from workbench.report.names.numbers import brief, level_text, percent
from workbench.report.names.score_names import score_texts
from workbench.results.records.cohort_scores import CohortScores
from workbench.results.records.report_data import Curve
from workbench.results.records.run_results import Finding

_ENOUGH_EVENTS = 100  # and as many non-events: the usual minimum for an external validation
_ROUNDING = 1e-6  # a gain in net benefit below this share of treating all is a tie


def cohort_findings(scores: CohortScores) -> tuple[Finding, ...]:
    """Return a validation's findings, a paragraph each: first its results, and then its cautions."""
    if scores.follow_up_events is not None:
        performance = _times(scores)
    elif scores.events is not None:
        performance = _risks(scores)
    else:
        performance = _means(scores)
    return (
        *(Finding(kind="result", text=text) for text in (*_unpredicted(scores), *performance)),
        *(Finding(kind="caution", text=text) for text in (*_cautions(scores), *_few_events(scores))),
    )


def _unpredicted(scores: CohortScores) -> Iterator[str]:
    if scores.unpredicted:
        events = "" if scores.unpredicted_events is None else f", with {counted(scores.unpredicted_events, 'event')}"
        yield (
            f"The fit has no finite prediction for {counted(scores.unpredicted, 'observation')}{events}, since it is "
            "separated or unidentified there. All that follows leaves those out, and so may be far too optimistic."
        )


def _with_interval(scores: CohortScores, field: str) -> str:
    value, ends = score_texts(scores, field)
    return f"{value} ({level_text(scores.level)} interval {ends})" if field in scores.intervals else value


def _bias_meaning(scores: CohortScores, field: str, predictions: str) -> str:
    """Return what the interval of a score says, where the score is 0 for predictions that are right on average."""
    low, high = scores.intervals.get(field, (None, None))
    if high is not None and high < 0:
        return f"the {predictions} are too high overall"
    if low is not None and low > 0:
        return f"the {predictions} are too low overall"
    return f"these rows do not show the {predictions} to be off overall"


def _slope_meaning(scores: CohortScores, field: str, predictions: str) -> str:
    """Return what the interval of a calibration slope says."""
    low, high = scores.intervals.get(field, (None, None))
    if high is not None and high < 0:
        return f"the {predictions} run the wrong way"
    if high is not None and high < 1:
        return f"the {predictions} are too extreme"
    if low is None:
        return "it has no interval"
    if low > 1:
        return f"the {predictions} are not spread out enough"
    return f"these rows do not show that the {predictions} are too extreme, or too alike"


def _times(scores: CohortScores) -> Iterator[str]:
    cohort = f"In {counted(scores.n, 'row')} with {counted(scores.follow_up_events or 0, 'event')}"
    if scores.concordance is None:
        yield f"{cohort}, no two times can be ranked."
    else:
        yield f"{cohort}, the concordance is {_with_interval(scores, 'concordance')}."
    if scores.competing is not None:
        yield f"The fit gives no risks to check, since other values of {scores.competing} may be competing events."
    elif scores.time is None:
        yield "That says nothing of whether the risks come true. To check those, add --time."
    else:
        yield f"What follows is of the risk by time {scores.time:g}, with the rows weighted for censoring."
        yield from _risks(scores)


def _risks(scores: CohortScores) -> Iterator[str]:
    if scores.auc is not None:
        events = counted(scores.events or 0, "event")
        if scores.time is None:
            cohort = f"In {counted(scores.n, 'observation')} with {events}"
        else:
            cohort = f"Among the rows whose outcome by then is known, with {events}"
        yield f"{cohort}, the AUC is {_with_interval(scores, 'auc')}."
    if scores.mean_predicted is not None:
        text = (
            f"The average predicted risk is {percent(scores.mean_predicted, 1)}, and the observed one "
            f"{percent(scores.mean_observed, 1)}."
        )
        if scores.calibration_intercept is not None:
            meaning = _bias_meaning(scores, "calibration_intercept", "risks")
            text += f" The calibration intercept is {_with_interval(scores, 'calibration_intercept')}: {meaning}."
        yield text
    if scores.calibration_slope is not None:
        meaning = _slope_meaning(scores, "calibration_slope", "risks")
        yield f"The calibration slope is {_with_interval(scores, 'calibration_slope')}: {meaning}."
    if scores.curves.net_benefit and scores.curves.treat_all:
        yield _useful_thresholds(scores.curves.net_benefit, scores.curves.treat_all)


def _useful_thresholds(net_benefit: Curve, treat_all: Curve) -> str:
    """Return the longest stretch of thresholds at which the decision curve is above both treating all and none."""
    to_beat = np.maximum(treat_all.y, 0) + _ROUNDING * np.abs(treat_all.y[0])
    is_better = np.array(net_benefit.y) > to_beat
    changes = np.flatnonzero(np.diff(np.pad(is_better, 1)))
    starts, stops = changes[::2], changes[1::2]
    if not starts.size:
        return "At no threshold does acting on the model's risks do better, in these rows, than treating all or none."
    longest = int(np.argmax(stops - starts))
    ends = dict.fromkeys(f"{100 * net_benefit.x[i]:.6g}%" for i in (starts[longest], stops[longest] - 1))
    elsewhere = ", and at some others" if len(starts) > 1 else ""
    return (
        "In these rows, acting on the model's risks does better than treating all or none at thresholds of "
        f"{listing(ends, last='to')}{elsewhere}."
    )


def _means(scores: CohortScores) -> Iterator[str]:
    yield f"In {counted(scores.n, 'observation')}, the mean log score is {_with_interval(scores, 'log_score')}."
    if scores.mean_gap is not None:
        meaning = _bias_meaning(scores, "mean_gap", "predictions")
        yield (
            f"The observed mean is {brief(scores.mean_observed)} and the predicted one {brief(scores.mean_predicted)}, "
            f"a gap of {_with_interval(scores, 'mean_gap')}: {meaning}."
        )
    if scores.mean_slope is not None:
        meaning = _slope_meaning(scores, "mean_slope", "predictions")
        yield f"The slope of the outcomes on the predictions is {_with_interval(scores, 'mean_slope')}: {meaning}."


def _cautions(scores: CohortScores) -> Iterator[str]:
    if scores.is_fitted_table:
        yield (
            "These seem to be the very rows that were fitted, so they test nothing. "
            "Give another cohort or, if nothing is imputed or weighted, fit with --validate."
        )
    if scores.subset is not None:
        failing = "" if scores.outside_subset is None else f", and it fails for {scores.outside_subset:,} of them"
        yield (
            f"The model was fitted only to rows with {scores.subset}. These rows were not filtered by that "
            f"condition{failing}. Unless the aim is to try the model on other rows, filter the table first."
        )
    for name, share in scores.outside.items():
        yield f"In {percent(share)} of these rows, {name} lies outside the fitted rows' range. Check its units."
    if scores.case_control:
        yield (
            "A case-control sample's share of events is set by its design. So the Brier score, the log score, the "
            "calibration intercept and plot, and the decision curve are withheld."
        )
    if scores.log_score == -np.inf:
        yield "Some outcomes are impossible under this model, so the log score is −∞. Check how the outcome is coded."


def _few_events(scores: CohortScores) -> Iterator[str]:
    if scores.events is None:
        return
    rarer = min(scores.events, scores.n - scores.events)
    outcome = "event" if rarer == scores.events else "non-event"
    if not rarer:
        yield f"These rows have no {outcome}, so there is no AUC and no calibration slope or intercept."
        return
    if scores.calibration_slope is None:
        yield "There is no calibration slope: the risks are all alike, or they separate these rows' outcomes."
    if rarer < _ENOUGH_EVENTS:
        count = counted(rarer, outcome) + ("" if scores.time is None else f" by time {scores.time:g}")
        yield f"With {count}, where {_ENOUGH_EVENTS} is the usual minimum, every score is imprecise."
