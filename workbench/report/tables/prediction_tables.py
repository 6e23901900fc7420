"""Tables of how well a model predicts: by the bootstrap, on another cohort, and as a points score.

The coverage of intervals in simulation is here too, since it also comes from refitting.
"""

import math

from workbench.report.names.numbers import ABSENT, fixed, level_text, percent
from workbench.report.names.quantity_names import short_name
from workbench.report.names.score_names import SCORE_FORMATS, ScoreFormat, score_texts, score_title
from workbench.report.tables.text_table import Cells, TextTable, compact_table, mark_model_based, model_heading
from workbench.results.records.check_results import Validation
from workbench.results.records.cohort_scores import CohortScores
from workbench.results.records.regression_results import Score
from workbench.results.records.run_results import Results

_DEFAULT_DECIMALS = 3
_TOTALS_IN_A_COLUMN = 16  # or more, if the columns would otherwise be too many
_MOST_COLUMNS_OF_TOTALS = 4


def validation_table(results: Results) -> TextTable:
    """Return each score on the fitted rows, its optimism by the bootstrap, and the corrected score."""
    rows = []
    for model in results.models:
        validation = model.validation
        if validation is None or not validation.resamples:
            continue
        rows += model_heading(results, model)
        for field, apparent in validation.apparent.items():
            if apparent is not None:
                rows.append(_validation_row(validation, field, apparent, model.unit))
    return compact_table(["Score", "Apparent", "Optimism", "Corrected", "MC error"], rows)


def _validation_row(validation: Validation, field: str, apparent: float, unit: str) -> Cells:
    score = SCORE_FORMATS.get(field, ScoreFormat(field, None))
    decimals = score.decimals or _DEFAULT_DECIMALS
    corrected = getattr(validation, field, None)
    optimism = None if corrected is None else apparent - corrected
    return [
        score.title.format(unit=unit),
        fixed(apparent, decimals),
        fixed(optimism, decimals),
        fixed(corrected, decimals),
        fixed(validation.errors.get(field), decimals + 1),
    ]


def cohort_table(scores: CohortScores) -> TextTable:
    """Return the scores of a saved fit on another cohort."""
    rows = [
        [score_title(field, "observation", scores.events is not None), *score_texts(scores, field), score.ideal]
        for field, score in SCORE_FORMATS.items()
        if getattr(scores, field) is not None
    ]
    return compact_table(["Score", "Estimate", f"{level_text(scores.level)} interval", "Ideal"], rows)


def coverage_table(results: Results, most_rows: int) -> TextTable:
    """Return how often each parameter's Wald and profile intervals held its true value in simulation."""
    rows = []
    for model in results.models:
        if model.simulation is None or not model.simulation.coverage:
            continue
        rows += model_heading(results, model)
        for label, coverage in list(model.simulation.coverage.items())[:most_rows]:
            wald = _coverage_cell(coverage.wald, coverage.wald_error)
            profile = _coverage_cell(coverage.profile, coverage.profile_error)
            rows.append([short_name(model, label), wald, profile])
    table = compact_table(["Parameter", "Wald covers", "Profile covers"], rows)
    return mark_model_based(table, results, "Wald", "Profile")


def _coverage_cell(share: float | None, error: float | None) -> str:
    return ABSENT if share is None else f"{percent(share, 1)} ± {fixed(100 * (error or 0), 1)}"


def points_table(score: Score) -> TextTable:
    """Return the points for each value of each predictor that earns any."""
    rows = []
    for item in score.items:
        if not any(item.points.values()):
            continue
        for position, (band, points) in enumerate(item.points.items()):
            rows.append([item.predictor if position == 0 else "", band, str(points)])
    return compact_table(["Predictor", "Value", "Points"], rows, text_columns=2)


def risk_by_points_table(score: Score) -> TextTable:
    """Return the risk at each total of points, in columns side by side.

    A total outside those of the fitted rows is an extrapolation, and is starred.
    """
    lowest, highest = score.totals_seen or (0, 0)
    entries = [
        [str(total) if lowest <= total <= highest else f"{total}*", percent(risk, 2 if risk < 0.01 else 1)]
        for total, risk in enumerate(score.risks)
    ]
    height = max(_TOTALS_IN_A_COLUMN, math.ceil(len(entries) / _MOST_COLUMNS_OF_TOTALS))
    columns = ["Total", "Risk"] * math.ceil(len(entries) / height)
    rows = []
    for first in range(min(height, len(entries))):
        cells = [cell for entry in entries[first::height] for cell in entry]
        rows.append(cells + [""] * (len(columns) - len(cells)))
    return TextTable(columns, rows, text_columns=0)
