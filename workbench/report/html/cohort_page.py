"""The page of `workbench validate`: a saved fit's scores and figures on other rows."""

from workbench.report.names.numbers import level_text
from workbench.report.names.reading_order import for_reading
from workbench.report.names.score_names import cohort_title
from workbench.report.tables.prediction_tables import cohort_table
from workbench.results.records.cohort_scores import CohortScores
from workbench.results.records.run_results import Results
from workbench.results.store.validation_pages import saved_validation


def cohort_page(scores: CohortScores, results: Results) -> str:
    """Return the page for these scores of a model in `results`."""
    # Matplotlib and Jinja are slow to load, and a validation that is only printed needs neither.
    from workbench.report.figures.canvas import house_style
    from workbench.report.figures.cohort_figures import cohort_figures
    from workbench.report.html.page import templates

    template = templates().get_template("cohort.html")
    with house_style():
        return template.render(
            title=cohort_title(scores, results),
            scores=scores,
            carried=saved_validation(scores, results).to_json(),
            results=for_reading(results),
            score_table=cohort_table(scores),
            figures=cohort_figures(scores),
            coverage=level_text(scores.level),
        )
