"""What an export says of how well a model predicts: on its own rows, corrected for optimism, and on other rows."""

from collections.abc import Iterator, Sequence
from pathlib import PurePath
from typing import NamedTuple

from workbench.common.words import UNNAMED_TABLE, counted, listing
from workbench.report.export.blocks import Picture, Table
from workbench.report.figures.cohort_figures import cohort_figures
from workbench.report.names.formula_words import formula_words
from workbench.report.names.measures import counted_rows
from workbench.report.names.numbers import ABSENT, fixed, level_text, percent
from workbench.report.names.score_names import SCORE_FORMATS, score_texts
from workbench.report.tables.model_effects import event_count
from workbench.report.tables.text_table import TextTable, compact_table
from workbench.results.records.cohort_scores import CohortScores
from workbench.results.records.model_results import ModelResult

_SCORES_IN_TEXT = {
    "concordance": "the concordance",
    "auc": "the AUC",
    "calibration_slope": "the calibration slope",
    "calibration_intercept": "the calibration intercept",
    "mean_slope": "the slope of the outcomes on the predictions",
}
_MOST_COHORTS_ACROSS = 2  # in one table


class Cohort(NamedTuple):
    """A validation of one of an export's models."""

    model: ModelResult
    scores: CohortScores
    name: str  # of its rows, as a sentence has it

    @property
    def time(self) -> str | None:
        """The time by which risks were scored, in words."""
        if self.scores.time is None or self.model.regression is None:
            return None
        return formula_words(self.model.regression).time(self.scores.time)


def cohorts_of(model: ModelResult, validations: Sequence[CohortScores]) -> list[Cohort]:
    """Return those of the validations that are of this model. The fitted rows are never called external."""
    validations = [scores for scores in validations if scores.model == model.name]
    external = [scores for scores in validations if not scores.is_fitted_table]
    cohorts = [Cohort(model, scores, "the development data") for scores in validations if scores.is_fitted_table]
    for number, scores in enumerate(external, 1):
        name = "the validation data" if len(external) == 1 else f"validation set {number}"
        if scores.source != UNNAMED_TABLE:
            name += f" ({PurePath(scores.source).stem})"
        cohorts.append(Cohort(model, scores, name))
    return cohorts


def validation_methods(cohorts: Sequence[Cohort]) -> Iterator[str]:
    """Yield how the model was scored on other rows."""
    if external := [cohort.name for cohort in cohorts if not cohort.scores.is_fitted_table]:
        yield f"The model was applied unchanged, with no recalibration, to {listing(external)}."
    for cohort in cohorts:
        if cohort.time:
            yield f"The risk by {cohort.time} was scored with inverse probability of censoring weights."
        if cohort.scores.calibration_intercept is not None:
            yield (
                "The calibration slope is from a logistic regression of the outcome on the predicted log odds. The "
                "calibration intercept was estimated with the slope held at 1."
            )


def bootstrap_results(model: ModelResult, of_model: str) -> Iterator[str]:
    """Yield a paragraph with the apparent scores and those that are corrected for optimism, if there are any."""
    bootstrap = model.validation
    if bootstrap is None:
        return
    phrases = []
    for field, name in _SCORES_IN_TEXT.items():
        if (corrected := getattr(bootstrap, field, None)) is not None:
            decimals = SCORE_FORMATS[field].decimals or 3
            apparent = fixed(bootstrap.apparent.get(field), decimals)
            phrases.append(f"{name} was {fixed(corrected, decimals)} (apparent {apparent})")
    if phrases:
        yield f"Corrected for optimism{of_model}, {listing(phrases)}."


def validation_results(cohort: Cohort, of_model: str) -> str:
    """Return a paragraph with a validation's size, its discrimination and its calibration."""
    scores = cohort.scores
    size = counted_rows(cohort.model.regression, scores.n)
    events = scores.events if scores.follow_up_events is None else scores.follow_up_events
    if events is not None:
        size += f" with {counted(events, 'event')}"
    sentences = [f"In {cohort.name}, {size} were scored{of_model}."]
    if scores.incomplete:
        sentences.append(f"We left out {counted(scores.incomplete, 'more row')} with a missing value.")
    if scores.unpredicted:
        sentences.append(f"We left out {scores.unpredicted:,} more for which the model has no finite prediction.")
    by_time = f" by {cohort.time}" if cohort.time else ""
    phrases = []
    for field, name in _SCORES_IN_TEXT.items():
        if getattr(scores, field) is not None:
            subject = name + by_time if field == "auc" else name
            phrases.append(f"{subject} was {_cell(scores, field, f'{level_text(scores.level)} CI ')}")
    if phrases:
        sentences.append(f"There, {listing(phrases)}.")
    if scores.events is not None and scores.mean_predicted is not None:
        sentences.append(
            f"The mean predicted risk{by_time} was {percent(scores.mean_predicted, 1)}, and the observed risk "
            f"{percent(scores.mean_observed, 1)}."
        )
    return " ".join(sentences)


def _cell(scores: CohortScores, field: str, interval_name: str = "") -> str:
    if getattr(scores, field) is None:
        return ABSENT
    value, ends = score_texts(scores, field)
    return f"{value} ({interval_name}{ends})" if field in scores.intervals else value


def performance_tables(model: ModelResult, cohorts: Sequence[Cohort], of_model: str) -> Iterator[Table]:
    """Yield the apparent and the corrected scores beside those on other rows, a few sets of rows to a table."""
    for start in range(0, max(len(cohorts), 1), _MOST_COHORTS_ACROSS):
        table = _performance_table(model, cohorts[start : start + _MOST_COHORTS_ACROSS])
        yield Table(f"Predictive performance{of_model}", table)


def _performance_table(model: ModelResult, cohorts: Sequence[Cohort]) -> TextTable:
    bootstrap = model.validation if model.validation and model.validation.resamples else None
    rows = []
    for field, score in SCORE_FORMATS.items():
        apparent = bootstrap.apparent.get(field) if bootstrap else getattr(model.checks, field, None)
        own = [fixed(value, score.decimals or 3) for value in (apparent, getattr(bootstrap, field, None))]
        cells = [*own, *(_cell(cohort.scores, field) for cohort in cohorts)]
        if set(cells) != {ABSENT}:
            rows.append([score.title.format(unit=model.unit), *cells])
    if not rows:
        return TextTable([], [])
    units = model.regression.units if model.regression else None
    sizes = [units.observations if units else model.n, *(cohort.scores.n for cohort in cohorts)]
    events = [event_count(model), *(item.scores.follow_up_events or item.scores.events for item in cohorts)]
    for title, (own_count, *counts) in (("Events", events), ("n", sizes)):
        if own_count is not None:
            rows.insert(0, [title, fixed(own_count, 0), "", *(fixed(count, 0) for count in counts)])
    headings = [f"In {cohort.name}, with {level_text(cohort.scores.level)} CI" for cohort in cohorts]
    notes = [" ".join(_notes_on_performance(model, cohorts))]
    return compact_table(["Measure", "Apparent", "Corrected for optimism", *headings], rows, notes=notes)


def _notes_on_performance(model: ModelResult, cohorts: Sequence[Cohort]) -> Iterator[str]:
    yield "Apparent performance is that on the rows that were fitted."
    if model.checks and model.checks.concordance is not None and model.checks.subsample:
        yield f"The concordance is of {model.checks.subsample:,} of them, taken at random."
    if model.validation and model.validation.resamples:
        yield f"It was corrected for optimism with {counted(model.validation.resamples, 'bootstrap refit')}."
    for cohort in cohorts:
        if cohort.time:
            yield f"In {cohort.name}, the AUC, Brier score, calibration and means are of the risk by {cohort.time}."
    if cohorts:
        yield "The intervals take the model as fixed, and the rows as independent."


def cohort_pictures(cohort: Cohort, of_model: str) -> Iterator[Picture]:
    """Yield a validation's calibration plot and its decision curve."""
    figures = cohort_figures(cohort.scores)
    of_risk = f" of the risk by {cohort.time}" if cohort.time else ""
    for panel in figures["calibration"]:
        smooth = ", and the line is a smooth curve" if cohort.scores.curves.calibration else ""
        caption = (
            f"Calibration{of_risk} in {cohort.name}{of_model}. The points are groups with like predictions, with their "
            f"{level_text(cohort.scores.level)} intervals{smooth}. The diagonal is perfect calibration."
        )
        yield Picture(caption, panel, [])
    for panel in figures["decision"]:
        caption = (
            f"Decision curve{of_risk} in {cohort.name}{of_model}: the net benefit of acting on the model (solid), of "
            "treating all (dashed) and of treating none (zero)."
        )
        yield Picture(caption, panel, [])
