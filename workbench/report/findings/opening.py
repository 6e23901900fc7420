"""The order and the places of a run's findings. The other modules of this package write the sentences.

A report opens with the answer, in two or three sentences for each question, and then with the cautions. Every other
finding names the section of the page in which it stands, beside its table.
"""

from collections.abc import Iterable, Iterator

from workbench.report.findings.answers import answers, other_estimates
from workbench.report.findings.assumptions import assumptions
from workbench.report.findings.cautions import cautions
from workbench.report.findings.competing_findings import competing_findings
from workbench.report.findings.complete_case_findings import complete_case_findings
from workbench.report.findings.disagreement import agreement
from workbench.report.findings.effect_findings import effect_findings
from workbench.report.findings.imputation_findings import imputation_advice, imputation_answers, imputation_findings
from workbench.report.findings.meta_findings import methods_compared
from workbench.report.findings.model_support import disagreements, model_descriptions, support
from workbench.report.findings.observed_findings import observed_findings
from workbench.report.findings.references import reference_findings
from workbench.report.findings.refit_findings import simulation_cautions, validation_finding
from workbench.report.findings.robust_errors import robust_findings
from workbench.report.findings.subgroup_findings import subgroup_findings
from workbench.report.findings.survival_findings import partial_likelihood_findings
from workbench.report.findings.time_findings import interval_findings
from workbench.report.findings.weight_findings import weight_advice, weight_answers, weight_findings
from workbench.report.names.reading_order import for_reading
from workbench.results.records.base import updated
from workbench.results.records.run_results import Finding, Results


def findings(results: Results) -> tuple[Finding, ...]:
    """Return a run's findings, a paragraph each: the answer, the other results, the assumptions and the cautions."""
    results = for_reading(results)
    opening = (*answers(results), *imputation_answers(results), *weight_answers(results))
    return (
        *(Finding(kind="result", text=text) for text in opening if text),
        *_beside_tables(results),
        *assumptions(results),
        *(Finding(kind="caution", text=text) for text in (*cautions(results), *simulation_cautions(results))),
    )


def _beside_tables(results: Results) -> Iterator[Finding]:
    yield from _in_section("meta-analysis", methods_compared(results))
    yield from _in_section("answer", interval_findings(results))
    yield from _in_section("answer", effect_findings(results))
    yield from _in_section("answer", other_estimates(results))
    yield from _advice("answer", reference_findings(results))
    yield from _in_section("answer", [agreement(results)])
    yield from _advice("answer", robust_findings(results))
    yield from _in_section("imputation", complete_case_findings(results))
    yield from _in_section("imputation", imputation_findings(results))
    yield from _advice("imputation", imputation_advice(results))
    yield from _in_section("weights", weight_findings(results))
    yield from _advice("weights", weight_advice(results))
    yield from _in_section("subgroups", subgroup_findings(results))
    yield from _in_section("comparison", [model_descriptions(results)])
    yield from _in_section("comparison", support(results))
    yield from _advice("comparison", disagreements(results))
    yield from _in_section("survival", observed_findings(results))
    yield from _in_section("survival", competing_findings(results))
    yield from _in_section("models", partial_likelihood_findings(results))
    yield from _in_section("prediction", [validation_finding(results)])


def _advice(anchor: str, paragraphs: Iterable[str]) -> Iterator[Finding]:
    """Yield findings that explain the analysis to its author, and so are not among a paper's results."""
    return (updated(finding, is_advice=True) for finding in _in_section(anchor, paragraphs))


def _in_section(anchor: str, paragraphs: Iterable[str]) -> Iterator[Finding]:
    """Yield the paragraphs as findings of a section of `report.sections`. One that is empty has nothing to say."""
    return (Finding(kind="result", text=text, section=anchor) for text in paragraphs if text)
