"""The paragraphs of an export's methods, and the order of their sentences."""

from collections.abc import Callable, Iterator, Sequence

from workbench.common.words import listing, quoted
from workbench.report.export.methods.bayesian_methods import bayesian_methods
from workbench.report.export.methods.design_methods import design_methods, knot_methods
from workbench.report.export.methods.effect_methods import crude_methods, effect_methods
from workbench.report.export.methods.estimation import NO_MLE, comparison_methods, likelihood_methods
from workbench.report.export.methods.imputation_methods import imputation_methods
from workbench.report.export.methods.meta_methods import meta_estimation, meta_specification
from workbench.report.export.methods.models_fitted import models_fitted
from workbench.report.export.methods.participants import participants
from workbench.report.export.methods.partition_methods import partition_methods
from workbench.report.export.methods.refit_methods import refit_methods
from workbench.report.export.methods.subgroup_methods import subgroup_methods
from workbench.report.export.methods.survival_methods import survival_methods
from workbench.report.export.methods.time_model_methods import censoring_methods, modelled_time_methods
from workbench.report.export.methods.weight_methods import weight_methods
from workbench.report.export.performance import Cohort, validation_methods
from workbench.report.names.meta_words import MetaWords, main_meta_analyses
from workbench.report.tables.answer import answering
from workbench.results.records.model_results import ModelResult
from workbench.results.records.report_data import ModelReportData, ReportData
from workbench.results.records.run_results import Results

type _Writer = Callable[[Results, ModelResult, ModelReportData], Iterator[str]]


def methods(results: Results, report_data: ReportData, cohorts: Sequence[Cohort] = ()) -> dict[str, str]:
    """Return the paragraphs of methods by their headings. Both records must be in their reading order."""

    def of_main_models(writer: _Writer) -> Iterator[str]:
        return _of_main_models(results, report_data, writer)

    sentences = {
        "Studies" if main_meta_analyses(results) else "Participants": [*participants(results, report_data)],
        "Missing values": [*imputation_methods(results)],
        "Models": [*models_fitted(results, report_data), *knot_methods(results), *of_main_models(_specification)],
        "Estimation and tests": [*_no_estimates(results), *of_main_models(_estimation), *comparison_methods(results)],
        "Bayesian analysis": [*of_main_models(_bayesian_analysis)],
        "Computation": [*partition_methods(results)],
        "External validation": [*validation_methods(cohorts)],
        "Software": [_software(results)],
    }
    return {heading: " ".join(dict.fromkeys(texts)) for heading, texts in sentences.items() if texts}


def _specification(results: Results, model: ModelResult, model_data: ModelReportData) -> Iterator[str]:
    """Yield what a main model is, beyond its terms."""
    yield from design_methods(model)
    yield from censoring_methods(model)
    yield from meta_specification(model)


def _estimation(results: Results, model: ModelResult, model_data: ModelReportData) -> Iterator[str]:
    """Yield what was estimated of a main model and beside it, and how."""
    if meta := MetaWords.of(model):
        yield from meta_estimation(results, meta)
    else:
        yield from weight_methods(results, model)
        yield from likelihood_methods(results, model)
        yield from survival_methods(model)
        yield from crude_methods(model, model_data)
    yield from effect_methods(model)
    yield from modelled_time_methods(model)
    yield from subgroup_methods(model)
    yield from refit_methods(model)


def _bayesian_analysis(results: Results, model: ModelResult, model_data: ModelReportData) -> Iterator[str]:
    yield from bayesian_methods(results.model(model.name), model_data)  # as saved, even if it failed its checks


def _of_main_models(results: Results, report_data: ReportData, writer: _Writer) -> Iterator[str]:
    """Yield once what is true of all the main models, and the rest under each one's name."""
    by_model = {
        model.name: list(writer(results, model, report_data.models[results.position(model)]))
        for model in answering(results)
    }
    if not by_model:
        return
    first, *others = by_model.values()
    shared = [sentence for sentence in first if all(sentence in other for other in others)]
    yield from shared
    for name, sentences in by_model.items():
        if rest := [sentence for sentence in sentences if sentence not in shared]:
            yield f"In {quoted(name)}: {' '.join(rest)}"


def _no_estimates(results: Results) -> Iterator[str]:
    if not answering(results) and any(model.mle.loglik is None for model in results.models):
        yield NO_MLE


def _software(results: Results) -> str:
    versions = results.provenance.versions
    names = {"likelihood-workbench": "the likelihood workbench", "pymc": "PyMC", "python": "Python"}
    used = (f"{name} {versions[key]}" for key, name in names.items() if key in versions)
    return f"We used {listing(used)}, with the seed {results.provenance.seed}."
