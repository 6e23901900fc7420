"""An export's paragraphs of results: the run's findings, in a paper's order."""

from workbench.report.findings.assumptions import SECTION as ASSUMPTIONS
from workbench.results.records.run_results import Results

# The sections of the page, after the answer. One that is not named here comes last.
_ORDER = (None, "meta-analysis", "survival", "answer", "subgroups", "models", "prediction", "comparison")


def results_text(results: Results) -> list[str]:
    """Return the answer, and then the findings that the page sets beside its tables."""
    findings = [finding for finding in results.findings if finding.kind == "result" and finding.section != ASSUMPTIONS]
    findings.sort(key=lambda finding: _ORDER.index(finding.section) if finding.section in _ORDER else len(_ORDER))
    return [finding.text for finding in findings]
