"""The sentences with which a report opens, written from the numbers."""

from dataclasses import dataclass

from workbench.report.cautions import cautions
from workbench.report.differences import agreement
from workbench.report.headline import headline_estimates
from workbench.report.prediction_tables import generalisation, simulation_findings
from workbench.report.support import leading_model, support
from workbench.results.records import Results


@dataclass(frozen=True)
class Findings:
    answers: list[str]
    cautions: list[str]


def findings(results: Results) -> Findings:
    answers = [
        *support(results),
        headline_estimates(results),
        generalisation(results, leading_model(results)),
        agreement(results),
    ]
    return Findings([answer for answer in answers if answer], [*cautions(results), *simulation_findings(results)])
