"""The scores of prediction: what each is called, and how it is printed."""

from typing import NamedTuple

from workbench.common.words import UNNAMED_TABLE, quoted
from workbench.report.names.numbers import ABSENT, brief, fixed, interval, span
from workbench.results.records.cohort_scores import CohortScores
from workbench.results.records.run_results import Results


class ScoreFormat(NamedTuple):
    """How a score is printed."""

    title: str  # in which "{unit}" stands for a row, a set or an observation
    decimals: int | None  # None for a score in the outcome's own units
    ideal: str = ABSENT  # the value that perfect predictions would have


# By the score's field in the records `Validation` and `CohortScores`, in the order of a cohort's table.
SCORE_FORMATS = {
    "concordance": ScoreFormat("Concordance", 3, "1"),
    "auc": ScoreFormat("AUC", 3, "1"),
    "brier": ScoreFormat("Brier score", 4, "0"),
    "calibration_slope": ScoreFormat("Calibration slope", 2, "1"),
    "calibration_intercept": ScoreFormat("Calibration intercept", 2, "0"),
    "log_score": ScoreFormat("Log score per {unit}", 3),
    "mean_observed": ScoreFormat("Observed mean", None),
    "mean_predicted": ScoreFormat("Predicted mean", None),
    "mean_gap": ScoreFormat("Observed − predicted", None, "0"),
    "mean_slope": ScoreFormat("Slope of observed on predicted", 2, "1"),
}
_TITLES_OF_RISKS = {"mean_observed": "Observed risk", "mean_predicted": "Mean predicted risk"}


def score_title(field: str, unit: str, is_of_risks: bool) -> str:
    """Return the title of a score's row in a table."""
    if is_of_risks and field in _TITLES_OF_RISKS:
        return _TITLES_OF_RISKS[field]
    return SCORE_FORMATS[field].title.format(unit=unit)


def score_texts(scores: CohortScores, field: str) -> tuple[str, str]:
    """Return one of a cohort's scores and its interval."""
    value = getattr(scores, field)
    ends = scores.intervals.get(field)
    decimals = SCORE_FORMATS[field].decimals
    if decimals is None:
        return brief(value, ends), interval(ends)
    return fixed(value, decimals), span(ends, lambda end: fixed(end, decimals))


def cohort_title(scores: CohortScores, results: Results) -> str:
    """Return the title of a validation: which model was scored, and on what."""
    model = results.model(scores.model)
    subject = "The model" if model.label and len(results.models) == 1 else quoted(model.label or model.name)
    source = "these rows" if scores.source == UNNAMED_TABLE else scores.source
    return f"{subject} on {source}"
