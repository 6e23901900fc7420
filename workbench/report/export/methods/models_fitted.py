"""The methods' sentences on which models were fitted, and which of them the estimates are from."""

from collections.abc import Iterator

from workbench.common.words import listing, quoted
from workbench.report.export.methods.long_lists import MOST_NAMES, in_clauses
from workbench.report.names.contrast_words import reference_levels
from workbench.report.names.method_names import aic_name
from workbench.report.names.model_labels import Outline
from workbench.report.tables.answer import answering
from workbench.results.main_models import meta_analysis_of
from workbench.results.records.model_results import ModelResult
from workbench.results.records.report_data import ModelReportData, ReportData
from workbench.results.records.run_results import Results

_MOST_MODELS = 6
_CLOSE_AIC = 2  # a model within this of the lowest AIC fits about as well


def models_fitted(results: Results, report_data: ReportData) -> Iterator[str]:
    """Yield what each model is, which gives the estimates, and the reference levels."""
    main_models = answering(results)
    if len(results.models) == 1:
        yield f"We fitted {_model_words(results.models[0], report_data.models[0])}."
    else:
        descriptions = [
            f"{quoted(model.name)} is {model.description or _model_words(model, model_data)}"
            for model, model_data in zip(results.models, report_data.models, strict=True)
        ]
        yield f"We fitted {len(descriptions)} models: {in_clauses(descriptions, _MOST_MODELS)}."
        if main_models:
            names = listing(quoted(model.name) for model in main_models)
            yield f"The main estimates are those of {names}{_why_chosen(results, main_models)}."
    references = dict.fromkeys(
        words for model in main_models if model.regression for words in reference_levels(model.regression)
    )
    if references:
        levels_were = "level was" if len(references) == 1 else "levels were"
        yield f"The reference {levels_were} {listing(references, MOST_NAMES)}."


def _model_words(model: ModelResult, model_data: ModelReportData) -> str:
    if model.regression:
        return Outline.of(model.regression).words(most_features=30)
    equations = [
        f"{equation.left} {equation.relation} {equation.right}"
        for equation in model_data.equations
        if equation.part in ("stochastic", "systematic", "latent", "potential")
    ]
    return f"the model {listing(equations, 6)}" if equations else "a model declared in PyMC"


def _why_chosen(results: Results, main_models: list[ModelResult]) -> str:
    """Return the clause that says that AIC chose the main models, or nothing if it did not."""
    if any(model.is_chosen for model in main_models):
        return ""
    # A meta-analysis with random effects is preferred to any without, whatever their AICs.
    if sum(bool(meta.groups) for meta in map(meta_analysis_of, results.models) if meta) == 1:
        return ""
    gaps = [model.rank.delta_aic if model.rank else None for model in main_models]
    if any(gap is None or gap >= _CLOSE_AIC for gap in gaps):
        return ""
    aic = aic_name(results)
    why = f"whose {aic} was within {_CLOSE_AIC} of the lowest" if any(gaps) else f"which had the lowest {aic}"
    return f", {why}; the intervals do not allow for that choice"
