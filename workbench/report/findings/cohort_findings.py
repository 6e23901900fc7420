"""A saved fit on other rows: its findings, its table and its page."""

from collections.abc import Iterator

import numpy as np

from workbench.common.words import counted, listing, quoted
from workbench.report.names.numbers import ABSENT, brief, fixed, interval, level_text, percent, span
from workbench.report.names.reading_order import for_reading
from workbench.report.tables.model_tables import TextTable, table
from workbench.results.records.cohort_scores import CohortCurves, CohortScores
from workbench.results.records.run_results import Finding, Results

_ENOUGH_EVENTS = 100  # and as many non-events: the usual least for an external validation
_SCORES = {
    "concordance": ("Concordance", 3, "1"),
    "auc": ("AUC", 3, "1"),
    "brier": ("Brier score", 4, "0"),
    "calibration_slope": ("Calibration slope", 2, "1"),
    "calibration_intercept": ("Calibration intercept", 2, "0"),
    "log_score": ("Log score per observation", 3, ABSENT),
    "mean_observed": ("Observed mean", None, ABSENT),
    "mean_predicted": ("Predicted mean", None, ABSENT),
    "mean_gap": ("Observed − predicted", None, "0"),
    "mean_slope": ("Slope of observed on predicted", 2, "1"),
}


def _figures(scores: CohortScores, key: str) -> tuple[str, str]:
    value, ends, decimals = getattr(scores, key), scores.intervals.get(key), _SCORES[key][1]
    if decimals is None:
        return brief(value, ends), interval(ends)
    return fixed(value, decimals), span(ends, lambda end: fixed(end, decimals))


def score_table(scores: CohortScores) -> TextTable:
    rows = (
        [title, *_figures(scores, key), ideal]
        for key, (title, _, ideal) in _SCORES.items()
        if getattr(scores, key) is not None
    )
    return table(["Score", "Estimate", f"{level_text(scores.level)} interval", "Ideal"], rows)


def cohort_findings(scores: CohortScores) -> tuple[Finding, ...]:
    of_kind = _of_times if scores.follow_up_events is not None else _of_means if scores.events is None else _of_risks
    answers = [*_left_out(scores), *of_kind(scores)]
    return (
        *(Finding(kind="result", text=text) for text in answers),
        *(Finding(kind="caution", text=text) for text in _cautions(scores)),
    )


def _left_out(scores: CohortScores) -> Iterator[str]:
    if scores.unpredicted:
        events = "" if scores.unpredicted_events is None else f", with {counted(scores.unpredicted_events, 'event')}"
        yield (
            f"The fit has no finite prediction for {counted(scores.unpredicted, 'observation')}{events}, since it is "
            "separated or unidentified there. All that follows leaves those out, and so may flatter the model greatly."
        )


def _quoted(scores: CohortScores, key: str) -> str:
    value, ends = _figures(scores, key)
    return value if key not in scores.intervals else f"{value} ({level_text(scores.level)} interval {ends})"


def _side(scores: CohortScores, key: str, ideal: float, below: str, above: str, neither: str) -> str:
    """What the score's interval says."""
    low, high = scores.intervals.get(key, (None, None))
    return below if high is not None and high < ideal else above if low is not None and low > ideal else neither


def _slope(scores: CohortScores, key: str, things: str) -> str:
    low, high = scores.intervals.get(key, (None, None))
    if high is not None and high < 0:
        return f"the {things} run the wrong way"
    unclear = f"these rows do not show that the {things} are too extreme, or too alike"
    return _side(
        scores,
        key,
        1,
        f"the {things} are too extreme",
        f"the {things} are not spread out enough",
        unclear if low is not None else "it has no interval",
    )


def _of_times(scores: CohortScores) -> Iterator[str]:
    cohort = f"In {counted(scores.n, 'row')} with {counted(scores.follow_up_events or 0, 'event')}"
    yield f"{cohort}, " + (
        "no two times can be ranked."
        if scores.concordance is None
        else f"the concordance is {_quoted(scores, 'concordance')}."
    )
    if scores.competing is not None:
        yield f"The fit gives no risks to check, since other values of {scores.competing} may be competing events."
    elif scores.time is None:
        yield "That says nothing of whether the risks come true. To check those, add --time."
    else:
        yield f"What follows is of the risk by time {scores.time:g}, with the rows weighted for censoring."
        yield from _of_risks(scores)


def _of_risks(scores: CohortScores) -> Iterator[str]:
    cohort = f"In {counted(scores.n, 'observation')} with {counted(scores.events or 0, 'event')}"
    if scores.time is not None:
        cohort = f"Among the rows whose fate by then is known, with {counted(scores.events or 0, 'event')}"
    if scores.auc is not None:
        yield f"{cohort}, the AUC is {_quoted(scores, 'auc')}."
    if scores.mean_predicted is not None:
        share = (
            f"The average predicted risk is {percent(scores.mean_predicted, 1)}, and the observed one "
            f"{percent(scores.mean_observed, 1)}."
        )
        sides = "the risks are too high overall", "the risks are too low overall"
        meaning = _side(
            scores, "calibration_intercept", 0, *sides, "these rows do not show the risks to be off overall"
        )
        intercept = f" The calibration intercept is {_quoted(scores, 'calibration_intercept')}: {meaning}."
        yield share + intercept * (scores.calibration_intercept is not None)
    if scores.calibration_slope is not None:
        meaning = _slope(scores, "calibration_slope", "risks")
        yield f"The calibration slope is {_quoted(scores, 'calibration_slope')}: {meaning}."
    if scores.curves.net_benefit:
        yield _decisions(scores.curves)


def _decisions(curves: CohortCurves) -> str:
    assert curves.net_benefit and curves.treat_all
    thresholds = np.array(curves.net_benefit.x)
    is_better = np.array(curves.net_benefit.y) > np.maximum(curves.treat_all.y, 0) + 1e-6 * np.abs(
        curves.treat_all.y[0]
    )
    starts, stops = np.flatnonzero(np.diff(np.pad(is_better, 1))).reshape(-1, 2).T
    if not starts.size:
        return "At no threshold does acting on the model's risks do better, in these rows, than treating all or none."
    longest = int(np.argmax(stops - starts))
    ends = listing(
        dict.fromkeys(f"{100 * thresholds[i]:.6g}%" for i in (starts[longest], stops[longest] - 1)), last="to"
    )
    return (
        f"In these rows, acting on the model's risks does better than treating all or none at thresholds of {ends}"
        f"{', and at some others' * (len(starts) > 1)}."
    )


def _of_means(scores: CohortScores) -> Iterator[str]:
    yield f"In {counted(scores.n, 'observation')}, the mean log score is {_quoted(scores, 'log_score')}."
    if scores.mean_gap is not None:
        sides = "the predictions are too high overall", "the predictions are too low overall"
        meaning = _side(scores, "mean_gap", 0, *sides, "these rows do not show the predictions to be off overall")
        yield (
            f"The observed mean is {brief(scores.mean_observed)} and the predicted one {brief(scores.mean_predicted)}, "
            f"a gap of {_quoted(scores, 'mean_gap')}: {meaning}."
        )
    if scores.mean_slope is not None:
        meaning = _slope(scores, "mean_slope", "predictions")
        yield f"The slope of the outcomes on the predictions is {_quoted(scores, 'mean_slope')}: {meaning}."


def _cautions(scores: CohortScores) -> Iterator[str]:
    if scores.is_fitted_table:
        yield (
            "These seem to be the very rows that were fitted, so they test nothing. "
            "Give another cohort, or fit with --validate."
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
    if scores.events is None:
        return
    rarer = min(scores.events, scores.n - scores.events)
    kind = "event" if rarer == scores.events else "non-event"
    if not rarer:
        yield f"These rows have no {kind}, so there is no AUC and no calibration slope or intercept."
        return
    if scores.calibration_slope is None:
        yield "There is no calibration slope: the risks are all alike, or they separate these rows' outcomes."
    if rarer < _ENOUGH_EVENTS:
        yield f"With {counted(rarer, kind)}, where {_ENOUGH_EVENTS} are the usual least, every score is imprecise."


def model_words(scores: CohortScores, results: Results) -> str:
    model = results.model(scores.model)
    return "The model" if model.label and len(results.models) == 1 else quoted(model.label or model.name)


def cohort_page(scores: CohortScores, results: Results) -> str:
    from workbench.report.figures import canvas, cohort_figures
    from workbench.report.html.page import templates

    with canvas.house_style():
        return (
            templates()
            .get_template("cohort.html")
            .render(
                scores=scores,
                results=for_reading(results),
                name=model_words(scores, results),
                table_of_scores=score_table(scores),
                figures=cohort_figures.figures(scores),
                colours=canvas,
                level=level_text(scores.level),
            )
        )
