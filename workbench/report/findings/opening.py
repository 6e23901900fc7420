"""The sentences with which a report opens, written from the numbers."""

from itertools import chain

from workbench.report.findings.cautions import cautions
from workbench.report.findings.disagreement import agreement
from workbench.report.findings.headline import asked_quantities, headline
from workbench.report.findings.model_support import models_in_words, support
from workbench.report.findings.effect_findings import effect_findings
from workbench.report.findings.robust_errors import sandwich_findings
from workbench.report.names.reading_order import for_reading
from workbench.report.tables.prediction_tables import generalisation, simulation_findings
from workbench.report.tables.survival_tables import survival_findings
from workbench.results.main_models import main_model
from workbench.results.records.run_results import Finding, Results


def findings(results: Results) -> tuple[Finding, ...]:
    results = for_reading(results)
    # Formulas are fitted for their effects, and a study's models for the choice among them.
    is_regression = any(model.regression for model in results.models)
    parts = (headline(results), support(results))[:: 1 if is_regression else -1]
    answers = [
        *effect_findings(results),
        *asked_quantities(results),
        models_in_words(results),
        *chain(*parts),
        *survival_findings(results),
        generalisation(results, main_model(results)),
        agreement(results),
        *sandwich_findings(results),
    ]
    return (
        *(Finding(kind="result", text=answer) for answer in answers if answer),
        *(Finding(kind="caution", text=text) for text in (*cautions(results), *simulation_findings(results))),
    )
