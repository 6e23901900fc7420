"""The sentences with which a report opens, written from the numbers."""

from workbench.report.cautions import cautions
from workbench.report.differences import agreement
from workbench.report.headline import asked_quantities, headline
from workbench.report.named_effects import effect_findings
from workbench.report.prediction_tables import generalisation, simulation_findings
from workbench.report.sandwich import sandwich_findings
from workbench.report.support import leading_model, support
from workbench.report.survival import survival_findings
from workbench.results.records import Finding, Results


def findings(results: Results) -> tuple[Finding, ...]:
    answers = [
        *effect_findings(results),
        *asked_quantities(results),
        *support(results),
        *headline(results),
        *survival_findings(results),
        generalisation(results, leading_model(results)),
        agreement(results),
        *sandwich_findings(results),
    ]
    return (
        *(Finding(kind="result", text=answer) for answer in answers if answer),
        *(Finding(kind="caution", text=text) for text in (*cautions(results), *simulation_findings(results))),
    )
