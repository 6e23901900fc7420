"""The order of a run's findings. The other modules of this package write the sentences."""

from collections.abc import Iterator

from workbench.report.findings.cautions import cautions
from workbench.report.findings.disagreement import agreement
from workbench.report.findings.effect_findings import effect_findings
from workbench.report.findings.headline import asked_quantities, headline
from workbench.report.findings.model_support import model_descriptions, support
from workbench.report.findings.refit_findings import simulation_cautions, validation_finding
from workbench.report.findings.robust_errors import robust_findings
from workbench.report.findings.survival_findings import partial_likelihood_findings, survival_findings
from workbench.report.names.reading_order import for_reading
from workbench.results.records.run_results import Finding, Results


def findings(results: Results) -> tuple[Finding, ...]:
    """Return a run's findings, a paragraph each: first its results, and then its cautions."""
    results = for_reading(results)
    return (
        *(Finding(kind="result", text=text) for text in _result_paragraphs(results) if text),
        *(Finding(kind="caution", text=text) for text in (*cautions(results), *simulation_cautions(results))),
    )


def _result_paragraphs(results: Results) -> Iterator[str]:
    """Yield the paragraphs in order. One that has nothing to say is empty."""
    yield from effect_findings(results)
    yield from asked_quantities(results)
    yield model_descriptions(results)
    # Formulas are fitted for their effects, and a study's models for the choice among them.
    if any(model.regression for model in results.models):
        yield from headline(results)
        yield from support(results)
    else:
        yield from support(results)
        yield from headline(results)
    yield from survival_findings(results)
    yield from partial_likelihood_findings(results)
    yield validation_finding(results)
    yield agreement(results)
    yield from robust_findings(results)
