"""Data for templates/prior.js: the parameters whose prior the reader can drag."""

from typing import Any

from workbench.levels import critical_z
from workbench.plain import plain
from workbench.report.lexicon import Lexicon
from workbench.results.exhibits import Exhibits, LivePrior, ModelExhibits
from workbench.results.leaders import answering_models
from workbench.results.records import ModelResult, Results


def live_prior_data(results: Results, exhibits: Exhibits) -> dict[str, Any] | None:
    """From the records as they were saved, since it shows the option that would refit."""
    leaders = [model.name for model in answering_models(results)]
    pairs = sorted(zip(results.models, exhibits.models, strict=True), key=lambda pair: pair[0].name not in leaders)
    items = [_item(model, shown, prior, len(pairs) > 1) for model, shown in pairs for prior in shown.live_priors]
    return {"level": results.level, "z": critical_z(results.level), "parameters": items} if items else None


def _item(model: ModelResult, shown: ModelExhibits, prior: LivePrior, is_one_of_many: bool) -> dict[str, Any]:
    label, regression, estimate = prior.label, model.regression, model.mle.parameters.get(prior.label)
    name, measure, has_null = label, label, prior.scale == "identity"
    if regression:
        lexicon = Lexicon(regression)
        name, coefficient = lexicon.parameter(label, False), lexicon.coefficient(label)
        measure = f"{lexicon.scale(coefficient[0])} coefficient".strip() if coefficient else name
        has_null &= bool(coefficient and coefficient[1])
    is_ratio = bool(regression and prior.scale == "identity" and label in (regression.ratios or {}))
    if regression and is_ratio:
        is_interaction = bool(coefficient and len(coefficient[1]) > 1)
        measure = f"ratio of {regression.ratio_name}s" if is_interaction else regression.ratio_name or measure
    profile = next((curves.profile for curves in shown.curves if curves.label == label), None)
    return prior.model_dump(mode="json") | {
        "label": plain(label),
        "name": plain(name + f" in {model.label or model.name}" * is_one_of_many),
        "measure": plain(measure),
        "isRatio": is_ratio,
        "hasNull": has_null,
        "isFormula": bool(regression),
        "higherIsBetter": bool(regression and is_ratio and regression.ratio_name == "time ratio"),
        "mle": [estimate.estimate, estimate.se] if estimate and estimate.se and has_null else None,
        "profile": profile and profile.model_dump(mode="json"),
    }
